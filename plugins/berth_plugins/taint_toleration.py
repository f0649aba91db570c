"""Keeps pods off nodes whose taints they do not tolerate."""

from collections.abc import Sequence

from berth.framework import (
    NODES,
    Change,
    Column,
    Event,
    Hint,
    Input,
    Node,
    Normalize,
    Plugin,
    Pod,
    Point,
    Status,
    Toleration,
)
from berth_plugins.common.taints import REPELLING, untolerated, untolerated_column

Tolerations = tuple[Toleration, ...]


class TaintToleration(Plugin):
    api_version = 1
    extension_points = {Point.FILTER, Point.PRE_SCORE, Point.SCORE}
    inputs = (Input.NODE,)
    runs_in_worker = True
    normalize = Normalize.REVERSED

    def filter_key(self, pod: Pod) -> Tolerations:
        return pod.spec.tolerations

    score_key = filter_key

    def filter_column(self, tolerations: Tolerations) -> Column | None:
        return untolerated_column(self.cluster, tolerations, REPELLING)

    def rejection(self, tolerations: Tolerations, code: int) -> Status:
        return Status.unresolvable("node(s) had untolerated taint(s)")

    def score_column(self, tolerations: Tolerations) -> Column:
        counts = untolerated_column(self.cluster, tolerations, ["PreferNoSchedule"])
        return counts or self.cluster.zeros

    def hints(self) -> Sequence[Hint]:
        return [Hint(NODES, Change.ADDED | Change.TAINTS, _is_tolerated)]


def _is_tolerated(pod: Pod, event: Event[Node]) -> bool:
    node = event.new
    return node is not None and not untolerated(node.spec.taints, pod.spec.tolerations, REPELLING)
