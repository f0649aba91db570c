"""Whether the node that was chosen for a pod goes against one of its rules."""

from collections.abc import Sequence

from berth.framework import Cluster, Column, NodeInfo, Pod
from berth.framework.kernels import Ints
from berth_plugins.hints.criteria import Criterion
from berth_plugins.hints.kernels import ONE, UNLISTED
from berth_plugins.hints.precedence import LIMITS, PULLS, RANKING
from berth_plugins.hints.rules import PACKED, SLACK, Rule
from berth_plugins.hints.usable import Flags, UsableNodes


class Breaches:
    """Ask before the pod counts against its node. See docs/internals/algorithms.md."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._usable = UsableNodes(cluster)

    def of(
        self, pod: Pod, node: NodeInfo, judged: Criterion, bounds: Sequence[Criterion], load: Column
    ) -> str:
        """What is wrong with the node, or "". The rules of `bounds` chose their nodes first."""
        rule, row, amounts = judged.rule, node.row, judged.amounts.values
        here, place = int(amounts[row]), "it" if rule.level == "node" else f"its {rule.level}"
        if rule.action in RANKING and not amounts.any():
            return ""
        if rule.level is not None and not judged.eligible.values[row]:
            return f"it does not say which {rule.level} it is in"
        if rule.action in ("balance", "pack", "cheap"):
            return self._of_load_or_cost(pod, node, judged, bounds, load.values)
        if self._was_overruled(pod, node, judged, bounds):
            return ""
        match rule.action:
            case "prefer" | "avoid" if bool(here) != (rule.action == "prefer"):
                return _labels_of(node, rule)
            case "near" if not here and (amounts.any() or not _is_one_of(pod, judged)):
                return f"{place} has no pod of {rule.workload}"
            case "away" if here:
                return f"{place} has {_count(here, 'pod')} of {rule.workload}"
            case "together" if here < amounts.max():
                return f"another {rule.level} has more of the replicas"
            case "spread" if here and (
                rule.level == "node" or here > self._fewest(pod, node, judged, bounds)
            ):
                return f"{place} already has {_count(here, 'replica')}"
            case "alone" if here:
                return f"it has {_count(here, 'other pod')}"
            case "order" | "split" if here == UNLISTED:
                return "it is none of those nodes"
            case "split" if here:
                return "other nodes are further from their part of the replicas"
            case "cap" | "floor" if here:
                return self._of_count(node, judged, place)
        return ""

    def _was_overruled(
        self, pod: Pod, node: NodeInfo, judged: Criterion, bounds: Sequence[Criterion]
    ) -> bool:
        """Whether the pod's own limits keep it off every node that meets the rule."""
        limits = [each for each in bounds if each.rule.action in LIMITS]
        if not limits or judged.rule.action not in (*PULLS, "near"):
            return False
        meeting = judged.meeting
        return bool(meeting.any() and not _no_worse(meeting, node, limits).any())

    def _of_count(self, node: NodeInfo, judged: Criterion, place: str) -> str:
        assert judged.pods is not None
        assert judged.groups is not None
        rule, replicas = judged.rule, self._cluster.count(judged.pods).values
        groups = judged.groups.values
        held = int(replicas[groups == (1 if rule.label else groups[node.row])].sum())
        if rule.action == "floor" and rule.label:
            return f"it is none of those nodes, which have {_count(held, 'replica')}"
        if rule.label:
            return f"those nodes already have {_count(held, 'replica')}"
        if 100 * held < (rule.percent or 0) * (replicas.sum() + 1):
            # Less than one replica too many: no three can be half in each of two zones.
            return ""
        return f"{place} already has {_count(held, 'replica')}"

    def _fewest(
        self, pod: Pod, node: NodeInfo, judged: Criterion, bounds: Sequence[Criterion]
    ) -> int:
        rivals = self._rivals(pod, node, bounds) & (judged.eligible.values != 0)
        for bound in bounds:
            if bound.rule.action not in RANKING and (within := rivals & bound.meeting).any():
                rivals = within
        return int(judged.amounts.values[rivals].min())

    def _of_load_or_cost(
        self, pod: Pod, node: NodeInfo, judged: Criterion, bounds: Sequence[Criterion], load: Ints
    ) -> str:
        row, amounts = node.row, judged.amounts.values
        if judged.rule.action == "balance":
            mean = load[self._rivals(pod, node, bounds)].mean()
            story = f"it is {load[row] / ONE:.0%} loaded, and the mean is {mean / ONE:.0%}"
            return story if load[row] > mean + SLACK * ONE else ""
        if judged.rule.action == "pack":
            busiest = amounts[_no_worse(self._cluster.feasible.values != 0, node, bounds)].max()
            is_loose = amounts[row] < min(PACKED * ONE, busiest - SLACK * ONE)
            return f"a node that is {busiest / ONE:.0%} full has room" if is_loose else ""
        if not amounts[row]:
            return "it has no price"
        cheapest = amounts[self._rivals(pod, node, bounds) & (amounts != 0)].min()
        return "other nodes cost less" if cheapest < amounts[row] * (1 - SLACK) else ""

    def _rivals(self, pod: Pod, node: NodeInfo, bounds: Sequence[Criterion]) -> Flags:
        usable = self._usable.of(pod)
        usable[node.row] = True
        return _no_worse(usable, node, bounds)


def _no_worse(nodes: Flags, node: NodeInfo, bounds: Sequence[Criterion]) -> Flags:
    """Those that no ranking rule puts after the node."""
    for bound in bounds:
        if bound.rule.action in RANKING:
            nodes = nodes & (bound.amounts.values <= bound.amounts.values[node.row])
    return nodes


def _labels_of(node: NodeInfo, rule: Rule) -> str:
    """The first that `prefer` finds wanting, or all that `avoid` goes by."""
    unmet = [each for each in rule.conditions if not each.selects(node.labels)]
    keys = [each.label or "" for each in unmet[:1] or rule.conditions]
    if keys[0] not in node.labels:
        return f"it has no label {keys[0]}"
    return f"it is {' and '.join(repr(node.labels[key]) for key in keys)}"


def _is_one_of(pod: Pod, judged: Criterion) -> bool:
    """The first pod of a workload that wants to be near itself has none to be near."""
    return judged.pods is not None and judged.pods.selects(pod.namespace, pod.labels)


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
