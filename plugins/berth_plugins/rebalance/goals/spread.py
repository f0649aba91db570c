"""Moves the pods that break a rule of their own, or of another pod's, to where they do not."""

import heapq
from collections.abc import Sequence

import numpy as np

from berth.framework import Breach, Pod
from berth_plugins.rebalance.goals.goal import OVER_THE_LIMIT, Goal
from berth_plugins.rebalance.objects import Course
from berth_plugins.rebalance.planning.draft import Draft, Step, weighed
from berth_plugins.rebalance.planning.relocation import by_score


class Spread(Goal):
    """Each move leaves the rules better off in all, so no pod is ever moved back."""

    def __init__(self, draft: Draft) -> None:
        super().__init__(draft)
        #: The pods that broke a rule at the start.
        self._suspects: list[Pod] | None = None
        self._in_use = draft.nodes_in_use()

    async def plan(self) -> None:
        draft, pods = self.draft, self._suspects or []
        movable = [each for each in pods if not draft.why_fixed(each)]
        while await self._round(movable):
            pass
        for pod in pods:
            if broken := await self._broken(pod):
                draft.blocked[pod.key] = f"it goes against {broken[0].rule}, but " + (
                    draft.why_fixed(pod)
                    or (OVER_THE_LIMIT if self._is_full else "no better node can take it")
                )

    async def outdated(self, rest: Sequence[Step], course: Course) -> str:
        """By their sum, since the waves may have changed the order of the moves."""
        draft, gains = self.draft, dict[str, int]()
        for pod, to, _, purpose in rest:
            left, node = draft.lift(pod), draft.cluster.nodes[to]
            breaches = await draft.rehearsal.breaches(draft.successor(pod))
            gain = weighed(draft.is_open, breaches, left.row).relief[node.row]
            gains[purpose] = gains.get(purpose, 0) + int(gain)
            draft.put(pod, node)
        vain = (step.pod.key for step in rest if gains[step.purpose] <= 0)
        return next((f"moving {pod} would no longer help" for pod in vain), "")

    async def figures(self) -> dict[str, float]:
        pods = await self._under_rules() if self._suspects is None else self._suspects
        found = [each for each in pods if await self._broken(each)]
        if self._suspects is None:
            self._suspects = found
        return {"pods_against_a_rule": len(found)}

    @property
    def _is_full(self) -> bool:
        return len(self.draft.steps) == self.draft.request.max_moves

    async def _under_rules(self) -> list[Pod]:
        """Replicas are under the same rules, so one is asked for all."""
        draft, has_rules, found = self.draft, dict[object, bool](), []
        for pod in draft.pods.values():
            meta = pod.metadata
            if pod.spec.scheduler_name in draft.setting.profiles:
                key = meta.controller or meta.uid, pod.label_pairs, *meta.annotations.items()
                if key not in has_rules:
                    has_rules[key] = bool(await draft.rehearsal.breaches(pod))
                found += [pod] * has_rules[key]
        return sorted(found, key=lambda each: each.key)

    async def _broken(self, pod: Pod) -> list[Breach]:
        draft, checkpoint = self.draft, self.draft.transaction.checkpoint()
        row = draft.lift(pod).row
        breaches = await draft.rehearsal.breaches(pod)
        draft.transaction.rollback(checkpoint)
        return sorted((b for b in breaches if b.amounts[row] > 0), key=lambda b: not b.is_hard)

    async def _round(self, pods: list[Pod]) -> bool:
        """The move that helps most goes first, or it would take two in place of one."""
        heap, has_moved = [(-np.inf, place) for place in range(len(pods))], False
        while heap and not self._is_full:
            place = heapq.heappop(heap)[1]
            gain = await self._try(pods[place], at_least=-heap[0][0] if heap else 0)
            if gain is None:
                has_moved = True
            elif gain > 0:
                heapq.heappush(heap, (-gain, place))
        return has_moved

    async def _try(self, pod: Pod, at_least: float) -> int | None:
        """None if it has moved the pod. Otherwise how much a move would help."""
        draft, checkpoint = self.draft, self.draft.transaction.checkpoint()
        left = draft.lift(pod)
        options = await draft.options(pod, left)
        rows = options.helpful
        if (gain := int(options.relief[rows].max(initial=0))) < max(at_least, 1):
            draft.transaction.rollback(checkpoint)
            return gain
        rows &= options.relief == gain
        # An empty node may be on its way out, so it is taken only if no other is as good.
        row = await by_score(draft)(
            pod, options, in_use if (in_use := rows & self._in_use).any() else rows
        )
        self._in_use[row] = True
        breaches = await draft.rehearsal.breaches(pod)
        rule = next(b.rule for b in breaches if b.amounts[row] < b.amounts[left.row])
        owner = pod.metadata.controller
        draft.put(pod, draft.cluster.node_at(row), f"for {rule}", owner.uid if owner else "")
        return None
