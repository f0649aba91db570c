"""Keeps pods off nodes whose taints they do not tolerate."""

import re
from collections.abc import Iterator, Sequence

from berth.framework import (
    NODES,
    Breach,
    Change,
    Column,
    Detail,
    Event,
    Hint,
    Input,
    Node,
    NodeInfo,
    Normalize,
    Plugin,
    Pod,
    Point,
    Status,
    Suggestion,
)
from berth.framework.objects import Taint, Toleration
from berth_plugins.common.advice import some_nodes
from berth_plugins.common.recent_columns import RecentColumns
from berth_plugins.common.taints import REPELLING, untolerated, untolerated_column
from berth_plugins.upstream import taint_advice

Tolerations = tuple[Toleration, ...]

# A cordon, a condition, an agent that restarts and an autoscaler's marks ask no pod to leave.
_PASSING = re.compile(
    r"^node\.(cloudprovider\.)?kubernetes\.io/|not-ready$|ClusterAutoscaler$|^karpenter\.sh/"
)


class TaintToleration(Plugin):
    api_version = 1
    extension_points = {Point.FILTER, Point.PRE_SCORE, Point.SCORE}
    also_listed_at = {Point.PRE_FILTER}
    inputs = (Input.NODE,)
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

    def breaches(self, pod: Pod) -> Iterator[Breach]:
        for effects, is_hard in (REPELLING, True), (["PreferNoSchedule"], False):
            column = untolerated_column(self.cluster, pod.spec.tolerations, effects, _lasts)
            if column is not None:
                counts = self.cluster.shared(RecentColumns).values(column)
                yield Breach("a taint that it does not tolerate", is_hard, counts)

    def explain_refusal(
        self, pod: Pod, status: Status, nodes: Sequence[NodeInfo]
    ) -> Iterator[Detail]:
        by_taint: dict[Taint, list[NodeInfo]] = {}
        for node in sorted(nodes, key=lambda each: len(each.node.spec.taints)):
            for taint in _in_the_way(pod, node):
                by_taint.setdefault(taint, []).append(node)
        for taint, tainted in sorted(by_taint.items(), key=lambda each: -len(each[1])):
            text = f"does not tolerate {taint_advice.spelt(taint)}, on {some_nodes(tainted)}"
            yield Detail(text, tainted[0])

    def suggest_changes(self, pod: Pod, status: Status, node: NodeInfo) -> Iterator[Suggestion]:
        for taint in _in_the_way(pod, node)[:1]:
            yield from taint_advice.changes(self.cluster, pod, taint, node)

    def hints(self) -> Sequence[Hint]:
        return [Hint(NODES, Change.ADDED | Change.TAINTS, _is_tolerated)]


def _lasts(key: str) -> bool:
    return not _PASSING.search(key)


def _in_the_way(pod: Pod, node: NodeInfo) -> list[Taint]:
    return [t for t in node.node.spec.taints if untolerated((t,), pod.spec.tolerations, REPELLING)]


def _is_tolerated(pod: Pod, event: Event[Node]) -> bool:
    node = event.new
    return node is not None and not untolerated(node.spec.taints, pod.spec.tolerations, REPELLING)
