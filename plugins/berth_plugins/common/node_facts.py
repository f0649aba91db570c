"""What a node's labels and annotations say about how it is bought, and whether it is in use."""

import math
from typing import Literal

from berth.framework import Cluster, Column, Node, NodeInfo, Pod
from berth_plugins.common.advice import is_tied_to_node

CapacityType = Literal["on-demand", "spot", "reserved"]

#: Stands for `capacity_type` wherever a label is asked for, whichever cloud's label a node has.
CAPACITY_TYPE = "berth.scheduler/capacity-type"
INSTANCE_TYPE = "node.kubernetes.io/instance-type"
REGION = "topology.kubernetes.io/region"
ZONE = "topology.kubernetes.io/zone"
#: The most that an annotation or an arg may give as a price or a power.
MAX_FIGURE = 1e9

_NAMES: dict[str, CapacityType] = {"spot": "spot", "on-demand": "on-demand", "reserved": "reserved"}
_CAPACITY_LABELS: dict[str, dict[str, CapacityType]] = {
    CAPACITY_TYPE: _NAMES,
    "karpenter.sh/capacity-type": _NAMES,
    "eks.amazonaws.com/capacityType": {
        "SPOT": "spot",
        "ON_DEMAND": "on-demand",
        "CAPACITY_BLOCK": "reserved",
    },
    "cloud.google.com/gke-spot": {"true": "spot"},
    "cloud.google.com/gke-preemptible": {"true": "spot"},
    "kubernetes.azure.com/scalesetpriority": {"spot": "spot"},
}
_KEPT_BY = ("cluster-autoscaler.kubernetes.io/scale-down-disabled", "karpenter.sh/do-not-disrupt")


class BadAnnotationError(ValueError):
    """Its text is the note of a Warning Event."""

    REASON = "InvalidAnnotation"

    def __init__(self, key: str, text: str, fix: str) -> None:
        shown = text if len(text) <= 80 else f"{text[:77]}..."
        super().__init__(f"The annotation {key} is ignored, as {shown!r} is not valid. {fix}")


def capacity_type(node: Node) -> CapacityType:
    """On-demand unless a label says otherwise, since some clouds label only the other kinds."""
    for key, meanings in _CAPACITY_LABELS.items():
        if meaning := meanings.get(node.labels.get(key, "")):
            return meaning
    return "on-demand"


def label_value(node: Node, key: str) -> str | None:
    return capacity_type(node) if key == CAPACITY_TYPE else node.labels.get(key)


def annotated_figure(node: Node, key: str) -> float | None:
    """None without the annotation. Raises `BadAnnotationError`."""
    if (text := node.annotations.get(key)) is None:
        return None
    try:
        figure = float(text)
    except ValueError:
        figure = math.nan
    if not 0 <= figure <= MAX_FIGURE:
        raise BadAnnotationError(key, text, f"Use a plain number from 0 to {MAX_FIGURE:,.0f}.")
    return figure


def sleep_columns(cluster: Cluster) -> list[Column]:
    """Two columns, which are both 0 for a node that could be removed or switched off."""
    return [work_column(cluster), cluster.per_node(_is_kept)]


def work_column(cluster: Cluster) -> Column:
    """How many of each node's pods are work."""
    return cluster.pod_tally(_work).column("work")


def is_work(pod: Pod) -> bool:
    """It is neither on its way out nor a part of its node, as a DaemonSet's pod is."""
    return not (pod.terminating or is_tied_to_node(pod))


def _work(pod: Pod) -> dict[str, int]:
    return {"work": 1} if is_work(pod) else {}


def _is_kept(info: NodeInfo) -> int:
    node = info.node
    return capacity_type(node) == "reserved" or "true" in map(node.annotations.get, _KEPT_BY)
