"""Moves the pods that break a rule of their own, or of another pod's, to where they do not."""

import heapq
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from berth.framework import Breach, Pod
from berth_plugins.rebalance.goals.goal import OVER_THE_LIMIT, Goal
from berth_plugins.rebalance.objects import Course
from berth_plugins.rebalance.planning.draft import HARD, Draft, Step, weighed
from berth_plugins.rebalance.planning.relocation import by_score


class Spread(Goal):
    """Each move leaves the rules better off in all, so no pod is ever moved back."""

    def __init__(self, draft: Draft) -> None:
        super().__init__(draft)
        #: By UID, the pods that break a rule: the rule, and the most that a move could gain.
        self._broken: dict[str, tuple[str, int]] = {}
        #: Those that are under a rule. None until they have been looked for.
        self._suspects: list[Pod] | None = None
        self._in_use = draft.nodes_in_use()

    async def plan(self) -> None:
        draft = self.draft
        while await self._round():
            while await self._round():
                pass
            # A pod that had no better choice may have one, now that others have left room.
            known = set(self._broken)
            if not [p for p in self._suspects or () if p.uid not in known and await self._judge(p)]:
                break
        for pod in map(draft.pods.__getitem__, list(self._broken)):
            if await self._judge(pod):
                obstacle = OVER_THE_LIMIT if self._is_full else "no better node can take it"
                rule, why = self._broken[pod.uid][0], draft.why_fixed(pod) or obstacle
                draft.blocked[pod.key] = f"it goes against {rule}, but {why}"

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
        if self._suspects is None or self.draft.dropped:
            self._suspects = self._suspects or await self._under_rules()
            for pod in self._suspects:
                await self._judge(pod)
        return {"pods_against_a_rule": len(self._broken)}

    @property
    def _is_full(self) -> bool:
        return len(self.draft.steps) == self.draft.request.max_moves

    async def _round(self) -> bool:
        """Whether it has moved a pod."""
        draft, has_moved, by_workload = self.draft, False, defaultdict(list)
        for uid in sorted(self._broken, key=lambda uid: -self._broken[uid][1]):
            if not draft.why_fixed(pod := draft.pods[uid]):
                by_workload[draft.workload(pod)].append(pod)
            await draft.rehearsal.give_way()
        for pods in by_workload.values():
            has_moved |= await self._improve(pods)
        return has_moved

    async def _under_rules(self) -> list[Pod]:
        """Replicas are under the same rules, so one is asked for all."""
        draft, has_rules, found = (
            self.draft,
            dict[object, bool](),
            defaultdict[tuple[str, ...], list[Pod]](list),
        )
        for pod in draft.pods.values():
            await draft.rehearsal.give_way()
            meta = pod.metadata
            if pod.spec.scheduler_name in draft.setting.profiles:
                key = meta.controller or meta.uid, pod.label_pairs, *meta.annotations.items()
                if key not in has_rules:
                    has_rules[key] = bool(await draft.rehearsal.breaches(pod))
                if has_rules[key]:
                    found[draft.workload(pod) or (pod.key,)].append(pod)
        return [pod for each in sorted(found) for pod in found[each]]

    async def _judge(self, pod: Pod) -> bool:
        """Whether it breaks a rule where it is by now."""
        draft, checkpoint = self.draft, self.draft.transaction.checkpoint()
        row = draft.lift(pod).row
        is_broken = self._note(pod, row, await draft.rehearsal.breaches(pod))
        draft.transaction.rollback(checkpoint)
        return is_broken

    def _note(self, pod: Pod, row: int, breaches: list[Breach]) -> bool:
        if not (broken := [each for each in breaches if each.amounts[row] > 0]):
            self._broken.pop(pod.uid, None)
            return False
        most = sum(int(each.amounts[row]) * (HARD if each.is_hard else 1) for each in broken)
        self._broken[pod.uid] = max(broken, key=lambda each: each.is_hard).rule, most
        return True

    async def _improve(self, replicas: list[Pod]) -> bool:
        """The move that helps most goes first, or it would take two in place of one."""
        heap = [(-self._broken[pod.uid][1], place) for place, pod in enumerate(replicas)]
        has_moved = False
        while heap and not self._is_full:
            place = heapq.heappop(heap)[1]
            gain = await self._try(replicas[place], at_least=-heap[0][0] if heap else 1)
            if gain is None:
                has_moved = True
            elif gain > 0:
                heapq.heappush(heap, (-gain, place))
        return has_moved

    async def _try(self, pod: Pod, at_least: int) -> int | None:
        """None if it has moved the pod. Otherwise how much a move could help."""
        draft, checkpoint = self.draft, self.draft.transaction.checkpoint()
        left, gain = draft.lift(pod), 0
        breaches = await draft.rehearsal.breaches(pod)
        if self._note(pod, left.row, breaches) and (gain := self._broken[pod.uid][1]) >= at_least:
            options = await draft.options(pod, left)
            # Rules that it does not break may forbid its move, but are no reason for one.
            broken = [each.amounts for each in breaches if each.amounts[left.row] > 0]
            helpful = options.helpful & np.any([each < each[left.row] for each in broken], axis=0)
            gain = int(options.relief[helpful].max(initial=0))
        if gain < at_least:
            draft.transaction.rollback(checkpoint)
            return gain
        rows = helpful & (options.relief == gain)
        # An empty node may be on its way out, so it is taken only if no other is as good.
        in_use = rows & self._in_use
        row = await by_score(draft)(pod, options, in_use if in_use.any() else rows)
        self._in_use[row] = True
        rule = next(each.rule for each in breaches if each.amounts[row] < each.amounts[left.row])
        draft.put(
            pod, draft.cluster.node_at(row), f"for {rule}", "/".join(draft.workload(pod) or ())
        )
        self._note(pod, row, breaches)
        return None
