"""Moves a preference out of a zone, rack or region that is failing."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from berth.framework import Cluster, Column, NodeInfo
from berth.framework.kernels import Ints
from berth.framework.objects import Toleration
from berth_plugins.common.advice import some
from berth_plugins.common.heat import SharedHeat
from berth_plugins.common.taints import REPELLING, untolerated_column
from berth_plugins.hints import kernels

#: These say that a node is in trouble or on its way out, even to a pod that tolerates them.
_TROUBLE = (
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "ToBeDeletedByClusterAutoscaler",
    "karpenter.sh/disrupted",
)
_CORDON = "node.kubernetes.io/unschedulable"
_CAUSES = {
    kernels.NOT_READY: "not ready",
    kernels.CORDONED: "cordoned",
    kernels.TAINTED: "tainted",
    kernels.HOT: "hot",
}

Flags = NDArray[np.bool_]


def health_column(
    cluster: Cluster, tolerations: tuple[Toleration, ...], heat: SharedHeat, hot_above: float
) -> Column:
    """It holds until a node changes, or `heat.signal`."""
    taints = untolerated_column(cluster, tolerations, (*REPELLING, "PreferNoSchedule"))
    optional = [column or cluster.zeros for column in (taints, heat.index, heat.is_measured)]
    columns = [cluster.per_node(_reported_health), *optional]
    return cluster.derive(kernels.health, [round(hot_above * kernels.ONE)], columns)


def _reported_health(info: NodeInfo) -> int:
    node = info.node
    for condition in node.status.conditions:
        if condition.type == "Ready" and condition.status != "True":
            return kernels.NOT_READY
    keys = [taint.key for taint in node.spec.taints]
    if node.spec.unschedulable or _CORDON in keys:
        return kernels.CORDONED
    return kernels.TAINTED if any(key.startswith(_TROUBLE) for key in keys) else kernels.WELL


class Detour(NamedTuple):
    #: 1 for the nodes that may still earn something for the rule.
    eligible: Ints
    #: Whether they stand in for those that the rule asked for.
    is_substitute: bool
    #: Such as `zone-a is failing (nodes not ready), so the preference moved to zone-b`.
    story: str


class Domains:
    """The zones, racks or regions that a rule is about."""

    def __init__(
        self, cluster: Cluster, label: str, health: Column, parent_label: str | None, alike: Column
    ) -> None:
        """`alike` is not 0 for the nodes that are what the rule asks for in all other ways."""
        self._alike = alike
        self._health = health
        self._parents = cluster.label(parent_label) if parent_label else None
        self._ids = cluster.label(label)
        self._failing = cluster.derive(kernels.failing_domain, (), [health, self._ids])
        self._checked_at, self._any_fails = -1, False

    @property
    def failing(self) -> Flags:
        """By row."""
        return np.not_equal(self._failing.values, 0)

    def any_fails(self) -> bool:
        self._failing.refresh()
        if self._failing.changed_at != self._checked_at:
            self._checked_at = self._failing.changed_at
            self._any_fails = bool(np.count_nonzero(self._failing.values))
        return self._any_fails

    def healthy(self, candidates: Ints) -> Flags:
        return np.not_equal(candidates, 0) & np.not_equal(self._ids.values, 0) & ~self.failing

    def detour(self, preferred: Flags, healthy: Flags) -> Detour | None:
        """None if no preferred node is in a failing domain, or there is nowhere better to go."""
        failing = self.failing
        lost = preferred & failing
        if not (lost.any() and healthy.any()):
            return None
        kept = healthy & preferred
        is_substitute = not kept.any()
        target = self._nearest(healthy, lost) if is_substitute else kept
        states = np.bincount(self._health.values[failing], minlength=max(_CAUSES) + 1)
        causes = " or ".join(word for state, word in _CAUSES.items() if states[state]) or "tainted"
        failed, count = self._names(lost)
        story = (
            f"{failed} {'is' if count == 1 else 'are'} failing (nodes {causes}), "
            f"so the preference moved to {self._names(target)[0]}"
        )
        return Detour(target.astype(np.int64), is_substitute, story)

    def _nearest(self, healthy: Flags, lost: Flags) -> Flags:
        """Those in the same zone as the lost racks, or region as the lost zones, if any are."""
        if (alike := healthy & (self._alike.values != 0)).any():
            healthy = alike
        if self._parents is None:
            return healthy
        parents = self._parents.values
        near = healthy & (np.bincount(parents[lost], minlength=parents.size + 1)[parents] > 0)
        return near if near.any() else healthy

    def _names(self, nodes: Flags) -> tuple[str, int]:
        present = set(np.flatnonzero(np.bincount(self._ids.values[nodes])).tolist())
        names = sorted(name for name, number in self._ids.ids.items() if number in present)
        return some(names), len(names)
