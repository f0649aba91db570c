"""Draws the graph in Graphviz's language."""

import textwrap
from collections import defaultdict

from berth_plugins.hints.graph.model import (
    ConflictVertex,
    Edge,
    Graph,
    HintVertex,
    LabelVertex,
    PolicyVertex,
    RuleVertex,
    Vertex,
    WorkloadVertex,
)
from berth_plugins.hints.wording import printable, shortened

_GREEN, _AMBER, _RED, _GREY, _BLUE = "#c8e6c9", "#ffe9a8", "#ffc9c4", "#eeeeee", "#d3e5fa"
_HEAD = """digraph hints {
  graph [rankdir=LR, fontname=Helvetica, fontsize=12, labeljust=l, color=gray60]
  node [fontname=Helvetica, fontsize=11, style=filled, fillcolor=white]
  edge [fontname=Helvetica, fontsize=10, color=gray35]"""


def to_dot(graph: Graph) -> str:
    """It leaves out the edges that would only crowd it, and workloads and labels with no other."""
    edges = [each for each in graph.edges if each.kind not in ("runs_on", "asks")]
    joined = {end for each in edges for end in (each.source, each.target)}
    askers = {each.target: each.source for each in graph.edges if each.kind == "asks"}
    # A policy has a rule for each workload, and each is drawn after its workload.
    policies = {each.id: each.name for each in graph.vertices if isinstance(each, PolicyVertex)}
    boxes: dict[str, list[str]] = defaultdict(list)
    for vertex in graph.vertices:
        if vertex.id in joined or vertex.id in policies:
            box = "" if isinstance(vertex, LabelVertex) else vertex.namespace
            boxes[box].append(f'"{vertex.id}" [{_look(vertex)}]')
    lines = [_HEAD, *(f"  {each}" for each in boxes.pop("", ()))]
    for number, (namespace, members) in enumerate(sorted(boxes.items())):
        lines += [f"  subgraph cluster_{number} {{", f"    label={_text(namespace)}"]
        lines += [*(f"    {each}" for each in members), "  }"]
    for edge in edges:
        if edge.kind == "gives" and edge.source in policies:
            look = f"style=dashed, label={_text(policies[edge.source])}"
            lines.append(f'  "{askers[edge.target]}" -> "{edge.target}" [{look}]')
        else:
            lines.append(f'  "{edge.source}" -> "{edge.target}" [{_line(edge)}]')
    return "\n".join([*lines, "}", ""])


def _look(vertex: Vertex) -> str:
    match vertex:
        case WorkloadVertex(placed=None):
            return f"shape=box, style=dashed, label={_text(vertex.name)}"
        case WorkloadVertex():
            pods = f"{vertex.placed:,} placed" + f", {vertex.pending} pending" * bool(
                vertex.pending
            )
            shape, colour, texts = "box", _BLUE, [vertex.name, pods]
        case HintVertex(source="rules annotation", reason=""):
            # Its rules are drawn beside it.
            shape, colour, texts = "note", "white", [vertex.source]
        case HintVertex() | PolicyVertex():
            title = vertex.source if isinstance(vertex, HintVertex) else f"policy {vertex.name}"
            shape, colour = "note", _RED if vertex.reason else "white"
            texts = [title, vertex.text, vertex.reason and f"Refused: {vertex.reason}"]
        case RuleVertex(share=None):
            shape, colour, texts = "box", _GREY, [vertex.description, f"not judged: {vertex.note}"]
        case RuleVertex():
            is_half_met = 2 * vertex.met > vertex.judged
            colour = _GREEN if vertex.met == vertex.judged else _AMBER if is_half_met else _RED
            shape, texts = "box", [vertex.description, f"{vertex.met:,} of {vertex.judged:,} met"]
        case LabelVertex():
            nodes = f"{vertex.nodes:,} node{'s' * (vertex.nodes != 1)}"
            shape, colour, texts = "tab", "white", [vertex.key, vertex.value, nodes]
        case ConflictVertex():
            shape, colour, texts = "octagon", _RED, ["conflict"]
    style = ', style="filled,rounded"' * isinstance(vertex, RuleVertex)
    return f'shape={shape}{style}, fillcolor="{colour}", label={_text(*texts)}'


def _line(edge: Edge) -> str:
    if edge.kind == "involves":
        return "color=red3, dir=none, penwidth=2"
    return f'label="{edge.choice}"' if edge.choice else ""


def _text(*paragraphs: str) -> str:
    """A string that Graphviz shows as it is. It would expand backslashes and entities."""
    lines = [
        piece
        for paragraph in paragraphs
        for line in shortened(paragraph, 500).splitlines()
        # A Chinese character is twice as wide.
        for piece in textwrap.wrap(
            printable(line), 40 if line.isascii() else 24, break_on_hyphens=False
        )
    ]
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "\\n".join(each.translate(escapes) for each in lines) + '"'
