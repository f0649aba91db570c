"""The graph's vertices and edges. Their JSON is public: see docs/guides/hint-graph.md."""

from typing import Literal

from msgspec import Struct

from berth.framework.objects import LabelSelector
from berth_plugins.hints.rules import Rule


class _Vertex(Struct, frozen=True, tag_field="kind"):
    #: It follows from what the vertex stands for, and never from where pods are.
    id: str


class WorkloadVertex(_Vertex, frozen=True, tag="workload"):
    namespace: str
    name: str
    #: None for a name in a rule that has no pods, or whose namespace the graph does not cover.
    placed: int | None = None
    pending: int | None = None
    #: The one that most of its pods name. Only Berth follows hints.
    scheduler: str | None = None


class HintVertex(_Vertex, frozen=True, tag="hint"):
    """An annotation of a workload's pods."""

    namespace: str
    #: `hint` or `rules annotation`.
    source: str
    text: str
    #: Why it is refused, or "".
    reason: str


class PolicyVertex(_Vertex, frozen=True, tag="policy"):
    """As it was last edited. If that is refused, its edges are those of the revision in force."""

    namespace: str
    name: str
    selector: LabelSelector
    text: str
    reason: str


class RuleVertex(_Vertex, frozen=True, tag="rule"):
    """One rule of one hint or policy, for one workload: a row of `berth hint report`."""

    namespace: str
    description: str
    rule: Rule
    #: As in `RuleOutcome`.
    met: int
    judged: int
    share: float | None
    note: str


class LabelVertex(_Vertex, frozen=True, tag="label"):
    """One value of a node label."""

    key: str
    value: str
    nodes: int


class ConflictVertex(_Vertex, frozen=True, tag="conflict"):
    namespace: str
    message: str


Vertex = WorkloadVertex | HintVertex | PolicyVertex | RuleVertex | LabelVertex | ConflictVertex
EdgeKind = Literal["has_hint", "selects", "gives", "asks", "names", "runs_on", "involves"]


class Edge(Struct, frozen=True, omit_defaults=True):
    kind: EdgeKind
    id: str
    source: str
    target: str
    #: How many of the workload's pods have the hint or policy, or run on such nodes.
    pods: int | None = None
    #: Which of an order's or a split's choices names the label, from 1.
    choice: int | None = None


class Graph(Struct, kw_only=True):
    version: int = 1
    #: "" for all.
    namespace: str
    #: Both are sorted by id.
    vertices: list[Vertex]
    edges: list[Edge]
    notes: list[str] = []
