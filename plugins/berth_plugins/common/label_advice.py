"""Which of a rule's requirements nodes miss, and the changes that would meet them."""

from collections.abc import Iterator, Sequence
from functools import partial

from msgspec.structs import replace

from berth.framework import Cluster, Detail, Node, NodeInfo, Pod, Suggestion
from berth.framework.objects import NodeSelectorTerm, Selector
from berth_plugins.common.advice import some, some_nodes, spelt, with_spec
from berth_plugins.common.node_matching import NodeRule

_NAME = "metadata.name"
# These state facts about the machine, so changing them would not make it suitable.
_FACTS = ("kubernetes.io", "k8s.io", _NAME)


def unmet(rule: NodeRule, node: NodeInfo) -> Selector:
    """Of the labels, and of the affinity term that the node comes nearest to."""
    terms = rule.affinity.node_selector_terms if rule.affinity else ()
    selectors = [term.match_expressions + term.match_fields for term in terms]
    by_term = [_missed(each, node) for each in selectors if each]
    return _missed(rule.labels, node) + min(by_term, key=len, default=())


def details(rule: NodeRule, nodes: Sequence[NodeInfo], asker: str) -> Iterator[Detail]:
    if _is_void(rule):
        yield Detail(f"{asker} requires only empty node selector terms, which match no node")
    by_miss: dict[Selector, list[NodeInfo]] = {}
    for node in nodes:
        if missed := unmet(rule, node):
            by_miss.setdefault(missed, []).append(node)
    for missed, missing in sorted(by_miss.items(), key=lambda each: len(each[0])):
        found = {
            f"no {key}" if (value := _value(key, node)) is None else f"{key}={value}"
            for key in {each.key for each in missed}
            for node in missing
        }
        text = f"{asker} needs {spelt(missed)}; found {some(sorted(found))}"
        yield Detail(text if len(by_miss) == 1 else f"{text}, on {some_nodes(missing)}", missing[0])


def relaxing(rule: NodeRule, node: NodeInfo) -> Iterator[Suggestion]:
    if _is_void(rule):
        yield Suggestion("remove the empty required node affinity", pod=partial(_relaxed, ()))
    elif missed := unmet(rule, node):
        text = f"stop requiring {spelt(missed)} of the node"
        cost = 1 + (len(missed) - 1) / 2
        risk = "the pod may depend on what it requires"
        if any(each.key.endswith(("kubernetes.io/os", "kubernetes.io/arch")) for each in missed):
            cost, risk = cost + 3, "the image may not run on this platform"
        yield Suggestion(text, cost, pod=partial(_relaxed, missed), risk=risk)


def relabelling(cluster: Cluster, missed: Selector, node: NodeInfo) -> Iterator[Suggestion]:
    labels: dict[str, str | None] = {}
    for each in missed:
        if each.key.partition("/")[0].endswith(_FACTS) or each.operator in ("Gt", "Lt"):
            return
        wanted = each.operator in ("In", "Exists")
        labels[each.key] = next(iter(each.values), "") if wanted else None
    if labels:
        edits = " ".join(f"{k}-" if v is None else f"{k}={v}" for k, v in labels.items())
        # A label that no node has was probably forgotten. One that is in use tells nodes apart.
        in_use = any(key in each.labels for each in cluster.nodes.values() for key in labels)
        risk = "the label may not be true of this node, and other pods rely on it" if in_use else ""
        text = f"label {node.name} {edits}"
        yield Suggestion(text, 2.5, node=partial(_labelled, labels), risk=risk)


def _is_void(rule: NodeRule) -> bool:
    affinity = rule.affinity
    return affinity is not None and set(affinity.node_selector_terms) <= {NodeSelectorTerm()}


def _value(key: str, node: NodeInfo) -> str | None:
    return node.name if key == _NAME else node.labels.get(key)


def _missed(selector: Selector, node: NodeInfo) -> Selector:
    return tuple([each for each in selector if not each.accepts(_value(each.key, node))])


def _labelled(changes: dict[str, str | None], node: Node) -> Node:
    labels = {key: value for key, value in {**node.labels, **changes}.items() if value is not None}
    return Node(replace(node.metadata, labels=labels), node.spec, node.status)


def _relaxed(dropped: Selector, pod: Pod) -> Pod:
    pairs = {(each.key, each.values) for each in dropped if each.operator == "In"}
    labels = {k: v for k, v in pod.spec.node_selector.items() if (k, (v,)) not in pairs}
    affinity = pod.spec.affinity
    if affinity is not None and (required := affinity.node_affinity.required) is not None:
        terms = tuple(
            NodeSelectorTerm(
                tuple(each for each in term.match_expressions if each not in dropped),
                tuple(each for each in term.match_fields if each not in dropped),
            )
            for term in required.node_selector_terms
            if term != NodeSelectorTerm()
        )
        # An empty term would match no node, where the intent is any.
        is_met = not terms or NodeSelectorTerm() in terms
        left = None if is_met else replace(required, node_selector_terms=terms)
        affinity = replace(affinity, node_affinity=replace(affinity.node_affinity, required=left))
    return with_spec(pod, node_selector=labels, affinity=affinity)
