"""The strategies that go by how much of each node is requested. Arrays are `[resource, row]`."""

from functools import cached_property
from typing import TypeVar

import numpy as np

from berth.framework import Column, NodeInfo, Pod
from berth.framework.kernels import Ints
from berth_plugins.rebalance.descheduler import args
from berth_plugins.rebalance.descheduler.strategy import Mover, Strategy, cheapest_first
from berth_plugins.rebalance.planning.space import Flags, Floats

U = TypeVar("U", bound=args.UtilizationArgs)

# A node that is exactly at a threshold is not above it, however the division rounds.
_ROUNDING = 1e-9
_MEASURED = ("cpu", "memory")


class _Utilization(Strategy[U]):
    def percents(self, more: Pod | None = None) -> Floats:
        """0 of a resource that the node lacks."""
        requested = np.array([each.values for each in self._requested], np.float64)
        if more is not None:
            requests = {**self.draft.successor(more).requests, "pods": 1}
            requested += [[requests.get(name, 0)] for name in self.args.thresholds]
        if self.args.is_measured:
            self._measure(requested, more)
        return np.divide(100 * requested, self.size, out=requested * 0, where=self.size > 0)

    def _measure(self, amounts: Floats, more: Pod | None) -> None:
        """A pod with no reading of its own adds nothing, so it is not chosen for its use."""
        heatmap = self.draft.heatmap
        used = heatmap.shares() * heatmap.size
        if more is not None and (use := heatmap.use_of(more)) is not None:
            used += use[:, None]
        for place, name in enumerate(self.args.thresholds):
            if name in _MEASURED:
                amounts[place] = used[_MEASURED.index(name)]

    def column(self, percents: args.Percents) -> Floats:
        return np.array([[percents[name]] for name in self.args.thresholds], np.float64)

    def under(self, thresholds: Floats) -> Flags:
        return np.logical_and(self.scope, (self.percents() <= thresholds + _ROUNDING).all(axis=0))

    def is_due(self, under: Flags, mover: Mover) -> bool:
        """A plan that is under way has itself changed how many nodes are under the thresholds."""
        enough = max(self.args.number_of_nodes, 0) < under.sum() < self.scope.sum()
        return mover.is_confirming or bool(enough)

    def is_excluded(self, pod: Pod) -> bool:
        return pod.namespace in self.args.evictable_namespaces.exclude

    def in_order(self, pods: list[Pod]) -> list[Pod]:
        return sorted(pods, key=lambda pod: (pod.uid not in self.draft.steps, cheapest_first(pod)))

    @cached_property
    def size(self) -> Ints:
        # A column's values last only as long as it is held.
        columns = [self.draft.cluster.allocatable(name) for name in self.args.thresholds]
        return np.array([each.values for each in columns])

    @cached_property
    def _requested(self) -> list[Column]:
        return [self.draft.cluster.requested(name) for name in self.args.thresholds]


class Low(_Utilization[args.LowNodeUtilization]):
    fault = "its node is above targetThresholds"
    no_cure = "no node under the thresholds would stay within the targets with it"
    figure = "nodes_above_the_targets"

    async def run(self, mover: Mover) -> None:
        draft, self.per_node = self.draft, self.args.eviction_limits.node
        low, high = self._limits()
        if not self.is_due(under := self.under(low) & draft.is_open, mover):
            return
        excess = self._excess(high)
        for node in sorted(self.sources(), key=lambda each: -excess[each.row]):
            for pod in self.in_order(draft.occupants(node)) if excess[node.row] else ():
                if not self._excess(high)[node.row]:
                    break
                if self.evictor.selects(pod) and not self.is_excluded(pod):
                    await mover.move(self, pod, under & (self._excess(high, pod) == 0))

    async def amounts(self, pod: Pod) -> Floats:
        """What the pod adds, so one that requests nothing of what is short is not chosen."""
        high = self._high
        added: Floats = (self._excess(high, pod) - self._excess(high)).round(6)
        return added

    async def at_fault(self) -> list[str]:
        excess = self._excess(self._limits()[1])
        return [each.name for each in self.sources() if excess[each.row]]

    @cached_property
    def _high(self) -> Floats:
        return self._limits()[1]

    def _limits(self) -> tuple[Floats, Floats]:
        """Deviations are from the mean as it is now, which a move between unlike nodes shifts."""
        low, high = map(self.column, (self.args.thresholds, self.args.target_thresholds))
        if self.args.use_deviation_thresholds:
            counted = self.scope & (self.size > 0)
            total = (self.percents() * counted).sum(axis=1, keepdims=True)
            mean = total / np.maximum(counted.sum(axis=1, keepdims=True), 1)
            low, high = (mean - low).clip(0, 100), (mean + high).clip(0, 100)
        self._high = high
        return low, high

    def _excess(self, high: Floats, more: Pod | None = None) -> Floats:
        excess: Floats = (self.percents(more) - high - _ROUNDING).clip(0).sum(axis=0) * self.scope
        return excess


class High(_Utilization[args.HighNodeUtilization]):
    """A node gives up all its pods or none, since an autoscaler removes only an empty one."""

    fault = "its node is under the thresholds"
    no_cure = "no node is above them"
    figure = "nodes_under_the_thresholds"

    async def run(self, mover: Mover) -> None:
        draft, under = self.draft, self.under(self.column(self.args.thresholds))
        if not self.is_due(under, mover):
            return
        used = self.percents().sum(axis=0)
        for node in sorted(self.sources(), key=lambda each: used[each.row]):
            if under[node.row]:
                await draft.rehearsal.give_way()
                checkpoint = draft.transaction.checkpoint()
                if not await self._empty(node, mover, self.scope & ~under):
                    draft.transaction.rollback(checkpoint)

    async def amounts(self, pod: Pod) -> Ints:
        return np.where((self.percents(pod) <= self._ceiling).all(axis=0), 1, 0)

    async def harm(self, pod: Pod) -> Ints:
        """An empty node stays empty."""
        return np.where(self.scope & ~self.draft.nodes_in_use(), 1, 0)

    async def at_fault(self) -> list[str]:
        under = self.under(self.column(self.args.thresholds))
        return [each.name for each in self.sources() if under[each.row] and self._pods(each)]

    @cached_property
    def _ceiling(self) -> Floats:
        return self.column(self.args.thresholds) + _ROUNDING

    async def _empty(self, node: NodeInfo, mover: Mover, among: Flags) -> bool:
        draft, pods = self.draft, self._pods(node)
        for pod in pods:
            why = "its namespace is excluded" if self.is_excluded(pod) else ""
            if why := why or self.evictor.refusal(pod):
                draft.blocked.setdefault(pod.key, f"{self.fault}, but {why}")
                return False
        for pod in sorted(pods, key=lambda each: (-draft.space.bulk(each), each.key)):
            if not await mover.move(self, pod, among, node.name):
                return False
        return True

    def _pods(self, node: NodeInfo) -> list[Pod]:
        pods, names = self.draft.occupants(node), self.args.thresholds.keys()
        if self.args.eviction_modes:
            pods = [each for each in pods if not names.isdisjoint(each.requests)]
        return sorted(pods, key=lambda each: each.key)
