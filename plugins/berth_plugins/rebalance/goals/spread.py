"""Moves the pods that break a rule of their own, or of another pod's, to where they do not."""

import heapq
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from berth.framework import Breach, Pod
from berth_plugins.common.breaches import Culprits, HintBreach, culprits_of, faults_of
from berth_plugins.rebalance.goals.goal import OVER_THE_LIMIT, Goal
from berth_plugins.rebalance.objects import Course
from berth_plugins.rebalance.planning.draft import HARD, Draft, Options, Step, weighed
from berth_plugins.rebalance.planning.relocation import by_score
from berth_plugins.rebalance.planning.space import Flags


class _Broken(NamedTuple):
    #: The rules that a pod breaks, hard ones and then hints first.
    rules: list[tuple[str, Culprits | None]]
    #: The most that a move could gain.
    most: int


class Spread(Goal):
    """Each move gains in hard rules, or else in hints, or else in the rest, so moves end."""

    def __init__(self, draft: Draft) -> None:
        super().__init__(draft)
        #: By UID, the pods that break a rule.
        self._broken: dict[str, _Broken] = {}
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
            await self._judge(pod)
        for uid, rule in (await self._at_fault()).items():
            why = draft.why_fixed(pod := draft.pods[uid]) or await self._obstacle(pod, rule)
            draft.blocked[pod.key] = f"it goes against {rule}, but {why}"

    async def outdated(self, rest: Sequence[Step], course: Course) -> str:
        """By each workload's sum, since the waves may have changed the order of the moves."""
        draft = self.draft
        for purpose in await self._vain(rest):
            # Its gain may have gone to another workload's move, which the waves put after it.
            steps = [each for each in rest if each.purpose == purpose]
            for pod, *_ in steps:
                draft.lift(pod)
                draft.put(pod, draft.cluster.nodes[pod.spec.node_name])
            if await self._vain(steps):
                return f"moving {steps[0].pod.key} would no longer help"
        return ""

    async def _vain(self, steps: Sequence[Step]) -> list[str]:
        """Make the moves, and return the purposes that gain neither in all nor in hints."""
        draft, gains = self.draft, defaultdict[str, list[int]](lambda: [0, 0])
        for pod, to, _, purpose in steps:
            left, node = draft.lift(pod), draft.cluster.nodes[to]
            breaches = await draft.rehearsal.breaches(draft.successor(pod))
            for kind, rules in enumerate([breaches, _hints(breaches)]):
                relief = weighed(draft.is_open, rules, left.row).relief
                gains[purpose][kind] += int(relief[node.row])
            draft.put(pod, node)
        return [purpose for purpose, each in gains.items() if max(each) <= 0]

    async def figures(self) -> dict[str, float]:
        if self._suspects is None or self.draft.dropped:
            self._suspects = self._suspects or await self._under_rules()
            for pod in self._suspects:
                await self._judge(pod)
        return {"pods_against_a_rule": len(await self._at_fault())}

    async def _at_fault(self) -> dict[str, str]:
        """By UID, a rule that the pod must move for. If six miss a floor of 1, only one must."""
        draft, found = self.draft, dict[str, str]()
        shared = defaultdict[Culprits, list[Pod]](list)
        for uid, broken in self._broken.items():
            for rule, culprits in broken.rules:
                if culprits is None:
                    found.setdefault(uid, rule)
                else:
                    shared[culprits].append(draft.pods[uid])
        for culprits, pods in sorted(shared.items(), key=lambda each: len(each[1])):
            # One move may serve two rules, and a protected pod is not in the way if another can go.
            pods.sort(key=lambda e: (e.uid not in found, bool(draft.why_fixed(e)), e.key))
            for pod in await culprits(pods):
                rules = self._broken[pod.uid].rules
                found[pod.uid] = next(rule for rule, its in rules if its in (None, culprits))
            await draft.rehearsal.give_way()
        return found

    async def _obstacle(self, pod: Pod, rule: str) -> str:
        if self._is_full:
            return OVER_THE_LIMIT
        draft, checkpoint = self.draft, self.draft.transaction.checkpoint()
        row, better = draft.lift(pod).row, np.zeros_like(draft.is_open)
        for each in await draft.rehearsal.breaches(pod):
            if each.rule == rule and (faults := faults_of(each))[row] > 0:
                better |= faults < faults[row]
        draft.transaction.rollback(checkpoint)
        return await draft.why_nowhere(pod, better, are_better=True)

    @property
    def _is_full(self) -> bool:
        return len(self.draft.steps) == self.draft.request.max_moves

    async def _round(self) -> bool:
        """Whether it has moved a pod."""
        draft, has_moved, by_workload = self.draft, False, defaultdict(list)
        for uid in sorted(self._broken, key=lambda uid: -self._broken[uid].most):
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
        broken = [each for each in breaches if each.amounts[row] > 0]
        if not (broken := [each for each in broken if not self._yields(each, breaches, row)]):
            self._broken.pop(pod.uid, None)
            return False
        most = sum(int(each.amounts[row]) * (HARD if each.is_hard else 1) for each in broken)
        broken.sort(key=lambda each: (not each.is_hard, culprits_of(each) is None))
        rules = [(each.rule, culprits_of(each)) for each in broken if faults_of(each)[row] > 0]
        self._broken[pod.uid] = _Broken(rules, most)
        return True

    def _yields(self, breach: Breach, breaches: list[Breach], row: int) -> bool:
        """Whether it is a soft rule that the pod could meet only at the cost of its own hints."""
        own = [each for each in breaches if culprits_of(each)]
        if not own or breach.is_hard or isinstance(breach, HintBreach):
            return False
        better = self.draft.is_open & (breach.amounts < breach.amounts[row])
        return bool(better.any() and not weighed(better, own, row).harmless.any())

    async def _improve(self, replicas: list[Pod]) -> bool:
        """The move that helps most goes first, or it would take two in place of one."""
        heap = [(-self._broken[pod.uid].most, place) for place, pod in enumerate(replicas)]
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
        if self._note(pod, left.row, breaches) and (gain := self._broken[pod.uid].most) >= at_least:
            options = await draft.options(pod, left)
            if not (helpful := options.helpful & _mending(breaches, left.row)).any():
                options, helpful = await self._for_hints(pod, options, _hints(breaches), left.row)
            gain = int(options.relief[helpful].max(initial=0))
        if gain < at_least:
            draft.transaction.rollback(checkpoint)
            return gain
        rows = helpful & (options.relief == gain)
        # An empty node may be on its way out, so it is taken only if no other is as good.
        in_use = rows & self._in_use
        row = await by_score(draft)(pod, options, in_use if in_use.any() else rows)
        self._in_use[row] = True
        gaining = [each for each in breaches if each.amounts[row] < each.amounts[left.row]]
        rule = min(gaining, key=lambda each: (not each.is_hard, culprits_of(each) is None)).rule
        draft.put(
            pod, draft.cluster.node_at(row), f"for {rule}", "/".join(draft.workload(pod) or ())
        )
        self._note(pod, row, breaches)
        return None

    async def _for_hints(
        self, pod: Pod, options: Options, hints: list[Breach], row: int
    ) -> tuple[Options, Flags]:
        """The moves that give up other soft rules for a hint, as the scheduler would."""
        by_hints, mending = weighed(options.fits, hints, row), _mending(hints, row)
        if (rows := by_hints.helpful & mending).any():
            new = self.draft.successor(pod)
            # A hint weighs more the longer its pod has waited, and a replacement has not.
            new = Pod(replace(new.metadata, creation_timestamp=None), new.spec, new.status)
            scores = await self.draft.rehearsal.scores(new)
            rows &= scores > scores[~mending].max()
        return options._replace(relief=by_hints.relief), rows


def _hints(breaches: list[Breach]) -> list[Breach]:
    return [each for each in breaches if isinstance(each, HintBreach)]


def _mending(breaches: list[Breach], row: int) -> Flags:
    """Rules that a pod does not break may forbid its move, but are no reason for one."""
    broken = [each.amounts for each in breaches if each.amounts[row] > 0]
    return np.asarray(np.any([each < each[row] for each in broken], axis=0))
