"""Takes pods off hot nodes, to nodes that stay cool."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from berth.framework import NodeInfo, Pod
from berth_plugins.load.series import CPU, Flags, Floats
from berth_plugins.rebalance.goals.goal import OVER_THE_LIMIT, Goal
from berth_plugins.rebalance.objects import Course
from berth_plugins.rebalance.planning.draft import Draft, Step
from berth_plugins.rebalance.planning.relocation import by_score

# Of what a node is over by. If it stays hot, a pod that would take less off it is left in peace.
_WORTH_A_MOVE = 0.2
_MOST_BLOCKED = 3
_RESOURCES = ("CPU", "memory")


class _Choice(NamedTuple):
    #: The share of the node's excess that leaves with the pod.
    relief: float
    is_preferred: bool
    #: How much the squares of the two nodes' distances from the mean fall.
    gain: float
    pod: Pod
    row: int


class Load(Goal):
    """No pod moves twice, since its new node is not hot."""

    def __init__(self, draft: Draft) -> None:
        super().__init__(draft)
        self._map, asked = draft.heatmap, draft.request.thresholds
        self._evens_out = bool(asked.cpu_above_mean or asked.memory_above_mean)
        self._in_use = draft.nodes_in_use()

    async def plan(self) -> None:
        """A node that has been relieved may have room for another's pod, so it goes round."""
        draft, moves = self.draft, -1
        while moves < (moves := len(draft.steps)):
            self._map.set_limits()
            for node, hot in self._hot_nodes():
                if self._map.is_long_pressed[node.row]:
                    await self._clear(node)
                else:
                    await self._relieve(node, hot)
        for node, hot in self._hot_nodes():
            await self._explain(node, hot)

    async def outdated(self, rest: Sequence[Step], course: Course) -> str:
        nodes = self.draft.cluster.nodes
        for step in rest:
            row = nodes[source := step.pod.spec.node_name].row
            if self._map.is_long_pressed[row]:
                continue
            if not self._map.is_measured[[row, nodes[step.to].row]].all():
                return f"{source} or {step.to} has no recent reading"
            if not (self._map.excess(row) > 0).any():
                return f"{source} is no longer hot"
        return ""

    async def figures(self) -> dict[str, float]:
        heatmap = self._map
        figures: dict[str, float] = {"hot_nodes": len(self._hot_nodes())}
        if heatmap.is_measured.any():
            cpu, memory = 100 * heatmap.shares()[:, heatmap.is_measured]
            figures["highest_cpu_percent"] = round(float(cpu.max()), 1)
            figures["highest_memory_percent"] = round(float(memory.max()), 1)
            figures["cpu_deviation"] = round(float(cpu.std()), 1)
        return figures

    @property
    def _is_full(self) -> bool:
        return len(self.draft.steps) == self.draft.request.max_moves

    def _hot_nodes(self) -> list[tuple[NodeInfo, Flags]]:
        """The worst first, each with the resources that it is hot in."""
        heatmap, asked = self._map, self.draft.request.nodes
        hot, is_pressed = heatmap.hot(), heatmap.is_long_pressed
        worst = (heatmap.shares() * hot).max(axis=0) + is_pressed
        rows = np.flatnonzero(hot.any(axis=0) | is_pressed).tolist()
        nodes = sorted(map(self.draft.cluster.node_at, rows), key=lambda n: (-worst[n.row], n.name))
        return [(n, hot[:, n.row]) for n in nodes if asked is None or n.name in asked]

    async def _clear(self, node: NodeInfo) -> None:
        """No reading says which pod fills the disk, and the kubelet's evictions heed no budget."""
        draft = self.draft
        for pod in sorted(draft.occupants(node), key=draft.space.bulk, reverse=True):
            if draft.why_fixed(pod) or self._is_full:
                continue
            checkpoint = draft.transaction.checkpoint()
            options = await draft.options(pod, draft.lift(pod))
            if not options.harmless.any():
                draft.transaction.rollback(checkpoint)
                continue
            row = await by_score(draft)(pod, options, self._preferred(options.harmless))
            self._put(pod, row, f"since {node.name} is under disk pressure", pod.key)

    async def _relieve(self, node: NodeInfo, hot: Flags) -> None:
        """The largest pod that has somewhere to go leaves first, which makes the fewest moves."""
        draft, heatmap = self.draft, self._map
        pods = {
            pod.uid: (pod, use)
            for pod in draft.occupants(node)
            if (use := heatmap.use_of(pod)) is not None and not draft.why_fixed(pod)
        }
        reason, in_vain_from = f"since {self._state(node, hot)}", None
        while (excess := heatmap.excess(node.row).clip(0) * hot).any() and not self._is_full:
            if (choice := await self._choose(node, excess, pods)) is None:
                if in_vain_from is not None:
                    draft.transaction.rollback(in_vain_from)
                return
            if choice.relief >= _WORTH_A_MOVE:
                in_vain_from = None
            elif in_vain_from is None:
                in_vain_from = draft.transaction.checkpoint()
            del pods[choice.pod.uid]
            draft.lift(choice.pod)
            self._put(choice.pod, choice.row, reason, node.name)

    async def _choose(
        self, node: NodeInfo, excess: Floats, pods: dict[str, tuple[Pod, Floats]]
    ) -> _Choice | None:
        """Of the moves that relieve it most, the one that leaves the load most even."""
        draft, heatmap, over = self.draft, self._map, excess > 0
        size, mean = heatmap.size[over], heatmap.mean.mean(axis=0)[over, None]
        above, hopes = heatmap.shares()[over] - mean, []
        for pod, use in pods.values():
            await draft.rehearsal.give_way()
            step = use[over, None] / size
            own, shed = above[:, node.row, None], step[:, node.row, None]
            gains = (own**2 - (own - shed) ** 2 + above**2 - (above + step) ** 2).sum(axis=0)
            rows = heatmap.is_measured & draft.is_open & ~heatmap.would_overheat(pod)
            # Else throttling that a pod brings on itself would chase it from node to node.
            rows &= (above + step < own).all(axis=0)
            relief = float(np.minimum(use[over] / excess[over], 1).mean())
            if relief > 0 and rows.any():
                hopes.append((relief, gains[rows].max(), pod.key, pod, rows, gains))
        best = None
        for relief, most, _, pod, rows, gains in sorted(hopes, key=lambda e: (-e[0], -e[1], e[2])):
            if best is not None and (relief, True, most) <= best[:3]:
                break
            checkpoint = draft.transaction.checkpoint()
            rows = rows & (await draft.options(pod, draft.lift(pod))).harmless
            draft.transaction.rollback(checkpoint)
            if rows.any():
                row = int(np.where(self._preferred(rows), gains, -np.inf).argmax())
                choice = _Choice(relief, self._evens_out or self._in_use[row], gains[row], pod, row)
                best = choice if best is None or choice[:3] > best[:3] else best
        return best

    def _preferred(self, rows: Flags) -> Flags:
        """An empty node may be on its way out. Unless it evens out, that is a last resort."""
        in_use: Flags = rows & self._in_use
        return in_use if in_use.any() and not self._evens_out else rows

    def _put(self, pod: Pod, row: int, reason: str, purpose: str) -> None:
        was_in_use = self._in_use[row]
        self.draft.transaction.on_rollback(lambda: self._in_use.put(row, was_in_use))
        self._in_use[row] = True
        self.draft.put(pod, self.draft.cluster.node_at(row), reason, purpose)

    def _state(self, node: NodeInfo, hot: Flags) -> str:
        heatmap, shares = self._map, self._map.shares()[:, node.row]
        if heatmap.is_long_pressed[node.row]:
            return f"{node.name} is under disk pressure"
        parts = (f"{shares[each]:.0%} of its {_RESOURCES[each]}" for each in np.flatnonzero(hot))
        state, throttled = f"{node.name} uses {' and '.join(parts)}", heatmap.throttling(node.row)
        if hot[CPU] and 100 * throttled > self.draft.request.thresholds.throttling:
            return f"{state}, and is throttled {throttled:.0%} of the time"
        return state

    async def _explain(self, node: NodeInfo, hot: Flags) -> None:
        """Why its busiest pods stay, or under disk pressure all of them."""
        draft, heatmap = self.draft, self._map
        is_pressed, pods = heatmap.is_long_pressed[node.row], draft.occupants(node)
        uses = {each.uid: heatmap.use_of(each) for each in pods}

        def share(pod: Pod) -> float:
            use = uses[pod.uid]
            return 0 if use is None else float((use / heatmap.size[:, node.row]) @ hot)

        pods.sort(key=lambda each: (-share(each), each.key))
        for pod in pods if is_pressed else pods[:_MOST_BLOCKED]:
            why = draft.why_fixed(pod) or (OVER_THE_LIMIT if self._is_full else "")
            if not (why or is_pressed) and uses[pod.uid] is None:
                why = "it has no settled reading of its own use"
            if not why:
                among = np.ones_like(draft.is_open) if is_pressed else heatmap.is_measured
                checkpoint = draft.transaction.checkpoint()
                can_go = ((await draft.options(pod, draft.lift(pod))).harmless & among).any()
                draft.transaction.rollback(checkpoint)
                why = (
                    "moving it would not help enough"
                    if can_go
                    else await draft.why_nowhere(pod, among)
                )
            draft.blocked[pod.key] = f"{self._state(node, hot)}, but {why}"
