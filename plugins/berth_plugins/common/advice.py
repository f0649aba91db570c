"""Wording and edits that the plugins' explanations share."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from msgspec.structs import replace

from berth.framework import Cluster, Node, NodeInfo, Pod, Suggestion
from berth.framework.objects import Requirement, Selector

_NAMED = 3
_MIRROR = "kubernetes.io/config.mirror"
_PLATFORM = ("kubernetes.io/os", "kubernetes.io/arch")
_BINARY_UNITS = (("Ti", 2**40), ("Gi", 2**30), ("Mi", 2**20), ("Ki", 2**10))

SpecifiedT = TypeVar("SpecifiedT", Pod, Node)


def with_spec(item: SpecifiedT, **fields: Any) -> SpecifiedT:
    return type(item)(item.metadata, replace(item.spec, **fields), item.status)


def some(names: Sequence[str]) -> str:
    more = len(names) - _NAMED
    return ", ".join(names[:_NAMED]) + (f" and {more:,} more" if more > 0 else "")


def some_nodes(nodes: Sequence[NodeInfo]) -> str:
    return some([node.name for node in nodes])


def some_pods(pods: Sequence[Pod]) -> str:
    return some([pod.key for pod in pods])


def in_bytes(amount: int) -> str:
    """Exactly, in the largest unit that needs at most two decimals."""
    for unit, size in _BINARY_UNITS:
        if amount >= size and amount * 100 % size == 0:
            return f"{amount / size:.2f}".rstrip("0").rstrip(".") + unit
    for unit, size in ("T", 10**12), ("G", 10**9), ("M", 10**6):
        if amount and amount % size == 0:
            return f"{amount // size}{unit}"
    return str(amount)


def spelt(selector: Selector) -> str:
    """As kubectl writes a selector."""
    return ", ".join(map(_spelt, selector)) or "any labels"


def _spelt(requirement: Requirement) -> str:
    key, values = requirement.key, ",".join(requirement.values)
    is_single = len(requirement.values) == 1
    return {
        "In": f"{key}={values}" if is_single else f"{key} in ({values})",
        "NotIn": f"{key}!={values}" if is_single else f"{key} notin ({values})",
        "Exists": key,
        "DoesNotExist": f"!{key}",
        "Gt": f"{key}>{values}",
        "Lt": f"{key}<{values}",
    }[requirement.operator]


def is_tied_to_node(pod: Pod) -> bool:
    """A DaemonSet's pod, or a static one."""
    owner = pod.metadata.controller
    return _MIRROR in pod.annotations or (owner is not None and owner.kind == "DaemonSet")


def is_movable(pod: Pod, cluster: Cluster) -> bool:
    """One that is tied to its node would come back. A nominated one is not there yet."""
    return not is_tied_to_node(pod) and pod.uid in cluster.placements


def platform_risk(cluster: Cluster, pod: Pod, node: NodeInfo) -> str:
    """For a node with an unusual operating system or architecture, which the pod did not select."""
    for key in _PLATFORM:
        if (own := node.labels.get(key)) and pod.spec.node_selector.get(key) != own:
            counts = Counter(each.labels.get(key) for each in cluster.nodes.values())
            if any(value and count > counts[own] for value, count in counts.items()):
                return f"the image may not run on {own}"
    return ""


def moving(pods: Sequence[Pod], cluster: Cluster) -> Iterator[Suggestion]:
    """The suggestion to take these pods off their nodes, if they can be."""
    if pods and all(is_movable(pod, cluster) for pod in pods):
        nodes = list(dict.fromkeys(cluster.placements[pod.uid].node_name for pod in pods))
        text = f"move {some_pods(pods)} off {some(nodes)}"
        yield Suggestion(text, 3 + (len(pods) - 1) / 4, without=tuple(pods))
