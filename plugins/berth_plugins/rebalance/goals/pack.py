"""Empties as many nodes as it can, the dearest first."""

import math
from collections.abc import Iterable, Sequence
from itertools import groupby

import numpy as np

from berth.framework import NodeInfo, Pod
from berth_plugins.rebalance.goals.goal import OVER_THE_LIMIT, Goal
from berth_plugins.rebalance.objects import Course
from berth_plugins.rebalance.planning.draft import Draft, Options, Step, follows_others
from berth_plugins.rebalance.planning.relocation import Effort, Relocation
from berth_plugins.rebalance.planning.space import Flags, Floats
from berth_plugins.rebalance.workloads import Workload

_KEPT = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
# For each pod. Nodes of one price and size are all tried with the first, and then with the second.
_EFFORTS = Effort(extras=1, ejections=10), Effort(extras=24, ejections=150)
# Of empty nodes, by price and size.
_KINDS_TRIED = 4
# Beyond any slack, so that a node which may be emptied later gets a pod only as a last resort.
_LIKELY_TO_GO = 1000


class Pack(Goal):
    def __init__(self, draft: Draft) -> None:
        super().__init__(draft)
        self._relocation = Relocation(draft, self._pick, draft.nodes_in_use())
        self._penalty: Floats = np.zeros(len(draft.is_open))
        #: What the nodes' own pods request.
        self._staying = draft.space.size - draft.space.free()
        self._stuck: set[Workload | None] = set()
        #: By node, the pod that could not leave it, and why.
        self._obstacles: dict[str, tuple[str, str]] = {}

    async def plan(self) -> None:
        draft, nodes = self.draft, await self._candidates()
        tiers = [list(tier) for _, tier in groupby(nodes, self._tier)]
        for place, tier in enumerate(tiers):
            later = [node for each in tiers[place + 1 :] for node in each]
            for effort in _EFFORTS:
                tier = tiers[place] = await self._round(self._in_order(tier), later, effort)
        await self._fill_empty_nodes([node for tier in tiers for node in tier])
        await self._relocation.spare_extras()
        draft.blocked |= dict(self._obstacles.values())

    async def outdated(self, rest: Sequence[Step], course: Course) -> str:
        draft, moving = self.draft, {each.pod.uid for each in rest}
        for name in {each.pod.spec.node_name for each in rest}.intersection(course.empties):
            for pod in draft.occupants(draft.cluster.nodes[name]):
                if pod.uid not in moving:
                    return f"{pod.key} has come to {name}"
        return ""

    @property
    def may_find_more(self) -> bool:
        kinds = set(map(self._tier, self.draft.cluster.nodes.values()))
        return bool(self.draft.blocked) or len(kinds) > 1

    def empties(self, course: Course) -> Iterable[str]:
        return course.empties

    async def _candidates(self) -> list[NodeInfo]:
        draft, found = self.draft, []
        asked = draft.request.nodes
        for name in draft.cluster.nodes if asked is None else draft.cluster.nodes.keys() & asked:
            node = draft.cluster.nodes[name]
            pods = draft.occupants(node)
            if node.node.annotations.get(_KEPT) == "true":
                draft.blocked |= {p.key: f"its node has the annotation {_KEPT}" for p in pods[:1]}
            elif fixed := {pod.key: why for pod in pods if (why := draft.why_fixed(pod))}:
                draft.blocked |= fixed
            elif pods:
                found.append(node)
                self._staying[:, node.row] -= sum(map(draft.space.demand, pods))
            await draft.rehearsal.give_way()
        return self._in_order(found)

    async def _fill_empty_nodes(self, kept: list[NodeInfo]) -> None:
        """One that is larger or cheaper gets pods, if fewer nodes or less money are then in use."""
        draft, among, prices = self.draft, self._relocation.among, self.draft.setting.prices
        empty = map(draft.cluster.node_at, np.flatnonzero(draft.is_open & ~among).tolist())
        in_vain = set[tuple[float, int]]()
        tiers = {each: self._tier(each) for each in kept}
        for node in sorted(empty, key=lambda each: (-self._tier(each)[1], each.name)):
            if (tier := self._tier(node)) in in_vain or len(in_vain) == _KINDS_TRIED:
                continue
            worse = [each for each in kept if tiers[each][0] < tier[0] or tiers[each][1] < tier[1]]
            checkpoint, obstacles = draft.transaction.checkpoint(), dict(self._obstacles)
            among[node.row] = True
            freed = set(worse) - set(await self._round(self._in_order(worse), [], _EFFORTS[0]))
            saved = sum(prices.get(each.name, 0) for each in freed) - prices.get(node.name, 0)
            if freed and saved >= 0 and (saved > 0 or len(freed) > 1):
                kept = [each for each in kept if each not in freed]
                continue
            draft.transaction.rollback(checkpoint)
            among[node.row], self._obstacles = False, obstacles
            in_vain.add(tier)

    def _tier(self, node: NodeInfo) -> tuple[float, int]:
        """At one price the small go first, as more of them can."""
        space = self.draft.space
        size = max(float(space.weights @ space.size[:, node.row]), 1e-9)
        return -self.draft.setting.prices.get(node.name, 0), round(2 * math.log2(size))

    def _in_order(self, nodes: list[NodeInfo]) -> list[NodeInfo]:
        draft, space = self.draft, self.draft.space
        used = space.weights @ (space.size - space.free())

        def order(node: NodeInfo) -> tuple[object, ...]:
            moves = sum(uid in draft.pods and uid not in draft.steps for uid in node.pods)
            return self._tier(node), moves, used[node.row], node.name

        return sorted(nodes, key=order)

    async def _round(
        self, nodes: list[NodeInfo], later: list[NodeInfo], effort: Effort
    ) -> list[NodeInfo]:
        """Returns those that stay."""
        draft, space, kept = self.draft, self.draft.space, []
        rows = np.array([each.row for each in (*nodes, *later)], np.int64)
        # The cluster loses a node's free room, and its pods take as much again elsewhere.
        free = space.free().clip(0) * (self._relocation.among & draft.is_open)
        losses = free[:, rows] + (space.size - space.free() - self._staying)[:, rows]
        slack = free.sum(axis=1) + 1e-9
        for place, node in enumerate(nodes):
            if (losses[:, place] <= slack).all():
                likely = (losses[:, place:].cumsum(axis=1) <= slack[:, None]).all(axis=0).sum()
                self._penalty[:] = 0
                self._penalty[rows[place : place + likely]] = np.arange(likely, 0, -1)
                if await self._empty(node, effort):
                    slack -= losses[:, place]
                    continue
            kept.append(node)
        return kept

    async def _empty(self, node: NodeInfo, effort: Effort) -> bool:
        draft, checkpoint = self.draft, self.draft.transaction.checkpoint()
        pods = draft.in_moving_order(draft.occupants(node))
        if not draft.may_move(unmoved := [each for each in pods if each.uid not in draft.steps]):
            self._obstacles[node.name] = unmoved[0].key, OVER_THE_LIMIT
            return False
        draft.close(node)
        # A workload that has failed once may well have a rule against every node. That is quickly
        # seen, and saves moving the others first.
        suspects = [each for each in pods if draft.workload(each) in self._stuck]
        tied = {each.uid for each in suspects if not await self._relocation.has_a_chance(each)}
        pods.sort(key=lambda each: each.uid not in tied or follows_others(each))
        for pod in pods:
            step = draft.steps.get(pod.uid)
            why = (step.reason, step.purpose) if step else (f"to empty {node.name}", node.name)
            if not await self._relocation.move(pod, *why, effort):
                reason = await draft.why_nowhere(pod, self._relocation.among)
            elif not draft.may_move():
                reason = OVER_THE_LIMIT
            else:
                continue
            draft.transaction.rollback(checkpoint)
            self._obstacles[node.name] = pod.key, reason
            self._stuck.add(draft.workload(pod))
            return False
        self._obstacles.pop(node.name, None)
        return True

    async def _pick(self, pod: Pod, options: Options, rows: Flags) -> int:
        slack = self.draft.space.slack(self.draft.successor(pod))
        return int(np.where(rows, slack + _LIKELY_TO_GO * self._penalty, np.inf).argmin())
