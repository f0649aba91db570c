"""Empties as many nodes as it can, the dearest first."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from berth.framework import NodeInfo, Pod
from berth_plugins.rebalance.goals.goal import OVER_THE_LIMIT, Goal
from berth_plugins.rebalance.objects import Course
from berth_plugins.rebalance.planning.draft import Draft, Options, Step
from berth_plugins.rebalance.planning.relocation import Relocation
from berth_plugins.rebalance.planning.space import Flags, Floats

_KEPT = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
# How many pods of other nodes may move so that one node can be emptied.
_MOST_EXTRAS = 4
# Beyond any slack, so that a node which may be emptied later gets a pod only as a last resort.
_LIKELY_TO_GO = 1000


class Pack(Goal):
    def __init__(self, draft: Draft) -> None:
        super().__init__(draft)
        self._relocation = Relocation(draft, self._pick, draft.nodes_in_use())
        self._penalty: Floats = np.zeros(len(draft.is_open))

    async def plan(self) -> None:
        """It goes round until no node gives way, so that a second plan finds nothing."""
        draft, nodes = self.draft, await self._candidates()
        while kept := await self._round(nodes):
            if len(kept) == len(nodes):
                break
            nodes = self._in_order(kept)
        await self._relocation.spare_extras()
        for step in draft.steps.values():
            draft.blocked.pop(step.pod.key, None)

    async def outdated(self, rest: Sequence[Step], course: Course) -> str:
        draft, moving = self.draft, {each.pod.uid for each in rest}
        for name in {each.pod.spec.node_name for each in rest}.intersection(course.empties):
            for pod in draft.occupants(draft.cluster.nodes[name]):
                if pod.uid not in moving:
                    return f"{pod.key} has come to {name}"
        return ""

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
            await draft.rehearsal.give_way()
        return self._in_order(found)

    def _in_order(self, nodes: list[NodeInfo]) -> list[NodeInfo]:
        """At one price the small go first, as more of them can, then those with few pods."""
        draft, space = self.draft, self.draft.space
        sizes, used = space.weights @ space.size, space.weights @ (space.size - space.free())

        def order(node: NodeInfo) -> tuple[float, int, int, float, str]:
            moves = sum(each.metadata.uid not in draft.steps for each in draft.occupants(node))
            size = round(2 * math.log2(max(sizes[node.row], 1e-9)))
            return -draft.setting.prices.get(node.name, 0), size, moves, used[node.row], node.name

        return sorted(nodes, key=order)

    async def _round(self, nodes: list[NodeInfo]) -> list[NodeInfo]:
        """Returns those that stay."""
        draft, space, kept = self.draft, self.draft.space, []
        rows = np.array([each.row for each in nodes], np.int64)
        free, losses = space.free().clip(0), np.zeros((len(space.weights), len(nodes)))
        for place, node in enumerate(nodes):
            # The cluster loses its free room, and its pods take as much again elsewhere.
            losses[:, place] = free[:, node.row] * draft.is_open[node.row]
            losses[:, place] += sum(map(space.demand, draft.occupants(node)))
            await draft.rehearsal.give_way()
        slack = free[:, self._relocation.among & draft.is_open].sum(axis=1) + 1e-9
        for place, node in enumerate(nodes):
            if (losses[:, place] <= slack).all():
                likely = (losses[:, place:].cumsum(axis=1) <= slack[:, None]).all(axis=0).sum()
                self._penalty[:] = 0
                self._penalty[rows[place : place + likely]] = _LIKELY_TO_GO * np.arange(
                    likely, 0, -1
                )
                if await self._empty(node):
                    slack -= losses[:, place]
                    continue
            kept.append(node)
        return kept

    async def _empty(self, node: NodeInfo) -> bool:
        draft, checkpoint = self.draft, self.draft.transaction.checkpoint()
        pods = sorted(draft.occupants(node), key=draft.space.bulk, reverse=True)
        most = len(draft.steps) + len(pods) + _MOST_EXTRAS
        draft.close(node)
        for place, pod in enumerate(pods):
            spare = most - len(draft.steps) - (len(pods) - place)
            if not await self._move(pod, node, min(spare, _MOST_EXTRAS)):
                draft.transaction.rollback(checkpoint)
                return False
        return True

    async def _move(self, pod: Pod, node: NodeInfo, most_extras: int) -> bool:
        draft, step = self.draft, self.draft.steps.get(pod.uid)
        why = (step.reason, step.purpose) if step else (f"to empty {node.name}", node.name)
        if not await self._relocation.move(pod, *why, most_extras):
            reason = await draft.why_nowhere(pod, self._relocation.among)
        elif draft.is_over_the_limit:
            reason = OVER_THE_LIMIT
        else:
            return True
        if step is None:
            draft.blocked[pod.key] = reason
        return False

    async def _pick(self, pod: Pod, options: Options, rows: Flags) -> int:
        slack = self.draft.space.slack(self.draft.successor(pod))
        return int(np.where(rows, slack + self._penalty, np.inf).argmin())
