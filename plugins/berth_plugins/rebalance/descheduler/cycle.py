"""Runs a policy's strategies on a draft, and finds each pod that they choose a node."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from berth.framework import NodeInfo, Pod
from berth.framework.objects import Selector, matches
from berth_plugins.rebalance.descheduler import args, renewals, utilization, violations
from berth_plugins.rebalance.descheduler.evictor import Evictor
from berth_plugins.rebalance.descheduler.policy import Policy
from berth_plugins.rebalance.descheduler.strategy import Amounts, Strategy
from berth_plugins.rebalance.planning.draft import Draft
from berth_plugins.rebalance.planning.relocation import by_score
from berth_plugins.rebalance.planning.space import Flags

# Only deviation thresholds, whose mean shifts with the moves, could keep the rounds from ending.
_MOST_ROUNDS = 20


class Cycle:
    """No strategy's move may undo another's, so it can go round until a round moves nothing."""

    def __init__(self, draft: Draft, policy: Policy, over_the_limit: str) -> None:
        self._draft, self._policy, self._over_the_limit = draft, policy, over_the_limit
        scope = self._matching(policy.nodes)
        for node in draft.cluster.nodes.values():
            conditions = node.node.status.conditions
            scope[node.row] &= all(c.status == "True" for c in conditions if c.type == "Ready")
        self._strategies: list[Strategy[Any]] = []
        self._targets: dict[Evictor, Flags] = {}
        for given, asked in policy.strategies:
            evictor = Evictor(asked, draft)
            self._targets[evictor] = self._matching(
                args.node_selector(asked.node_selector if asked.node_fit else "")
            )
            known = scope & draft.heatmap.is_measured if given.is_measured else scope
            self._strategies += (each(given, evictor, draft, known) for each in _parts(given))
        self._is_read = False
        self._in_use = draft.nodes_in_use()
        self._spent = Counter[Hashable]()
        self._decided: Mapping[str, str] = {}
        self.is_confirming = False

    async def strategies(self) -> list[Strategy[Any]]:
        for strategy in () if self._is_read else self._strategies:
            await strategy.read()
        self._is_read = True
        return self._strategies

    async def run(self) -> None:
        draft = self._draft
        for _ in range(_MOST_ROUNDS):
            before = dict(draft.steps)
            draft.blocked.clear()
            for strategy in await self.strategies():
                await strategy.run(self)
            if draft.steps == before or (self.is_confirming and self._is_all_confirmed):
                break
        for step in draft.steps.values():
            draft.blocked.pop(step.pod.key, None)

    async def confirm(self, decided: Mapping[str, str]) -> None:
        """Make those of these moves, given by UID and node, that a strategy still calls for."""
        self._decided, self.is_confirming = decided, True
        await self.run()
        self._draft.blocked.clear()

    async def move(
        self, strategy: Strategy[Any], pod: Pod, among: Flags | None = None, purpose: str = ""
    ) -> bool:
        draft = self._draft
        if self.is_confirming and (pod.uid not in self._decided or pod.uid in draft.steps):
            return False
        await draft.rehearsal.give_way()
        checkpoint, left = draft.transaction.checkpoint(), draft.lift(pod)
        amounts, found = await strategy.amounts(pod), ""
        if amounts[left.row] > 0:
            why = strategy.evictor.refusal(pod) or self._capped(strategy, pod)
            row = why or await self._choose(strategy, pod, left, amounts, among)
            if isinstance(row, int):
                self._put(strategy, pod, draft.cluster.node_at(row), purpose)
                return True
            found = row
        draft.transaction.rollback(checkpoint)
        if found:
            draft.blocked.setdefault(pod.key, f"{strategy.fault}, but {found}")
        return False

    @property
    def _is_all_confirmed(self) -> bool:
        return len(self._draft.steps) == len(self._decided)

    async def _choose(
        self,
        strategy: Strategy[Any],
        pod: Pod,
        left: NodeInfo,
        amounts: Amounts,
        among: Flags | None,
    ) -> int | str:
        """A row for a lifted pod, or why there is none."""
        draft = self._draft
        better = (amounts < amounts[left.row]) & (draft.cluster.live.values != 0)
        better[draft.cluster.nodes[pod.spec.node_name].row] = False
        cures = better & draft.is_open & self._targets[strategy.evictor]
        if self.is_confirming:
            row = draft.cluster.nodes[self._decided[pod.uid]].row
            return row if cures[row] else strategy.no_cure
        if among is not None:
            better, cures = better & among, cures & among
        if not cures.any():
            return "no better node is open to it" if better.any() else strategy.no_cure
        options = await draft.options(pod, left)
        if not (rows := cures & (options.fits if strategy.is_hard else options.harmless)).any():
            draft.transaction.place(pod, left.name)
            return await draft.why_nowhere(pod, cures)
        for other in self._strategies:
            if other is not strategy and (harm := await other.harm(pod)) is not None:
                if (fair := rows & (harm <= harm[left.row])).any():
                    rows = fair
                elif not (strategy.is_hard or strategy.is_once):
                    return f"each node with room for it would go against {other.name}"
        rows &= amounts == amounts[rows].min()
        # An empty node may be on its way out, so it is taken only if no other is as good.
        in_use = rows & self._in_use & (options.harm == options.harm[rows].min())
        return await by_score(draft)(pod, options, in_use if in_use.any() else rows)

    def _put(self, strategy: Strategy[Any], pod: Pod, node: NodeInfo, purpose: str) -> None:
        draft = self._draft
        self._in_use[node.row] = True
        if (step := draft.steps.get(pod.uid)) is not None:
            draft.put(pod, node, step.reason, step.purpose)
            return
        spent = [key for key, _, _ in self._caps(strategy, pod)]
        self._spent.update(spent)
        draft.transaction.on_rollback(partial(self._spent.subtract, spent))
        draft.put(pod, node, f"for {strategy.name}", purpose or pod.key)

    def _capped(self, strategy: Strategy[Any], pod: Pod) -> str:
        draft = self._draft
        if pod.uid in draft.steps:
            return ""
        if len(draft.steps) == draft.request.max_moves:
            return self._over_the_limit
        earlier = draft.setting.earlier
        for key, limit, name in self._caps(strategy, pod):
            # A plan that is made again has spent its caps on the pods that it chose at first.
            if self._spent[key] >= limit or (earlier and pod.uid not in earlier):
                return f"the policy's {name} is {limit:,}"
        return ""

    def _caps(self, strategy: Strategy[Any], pod: Pod) -> list[tuple[Hashable, int, str]]:
        """Those that a move of the pod counts against, each with its limit and its field."""
        policy, node = self._policy, pod.spec.node_name
        caps: list[tuple[Hashable, int | None, str]] = [
            ("", policy.total, "maxNoOfPodsToEvictTotal"),
            (("node", node), policy.per_node, "maxNoOfPodsToEvictPerNode"),
            (("namespace", pod.namespace), policy.per_namespace, "maxNoOfPodsToEvictPerNamespace"),
            ((strategy, node), strategy.per_node, "evictionLimits.node"),
        ]
        return [(key, limit, name) for key, limit, name in caps if limit is not None]

    def _matching(self, selector: Selector) -> Flags:
        flags, nodes = np.zeros_like(self._draft.is_open), self._draft.cluster.nodes.values()
        flags[[each.row for each in nodes if matches(selector, each.labels)]] = True
        return flags


def _parts(given: args.StrategyArgs) -> Iterator[type[Strategy[Any]]]:
    """A hard rule and a soft one are a part each."""
    match given:
        case args.RemovePodsViolatingNodeTaints():
            yield violations.NodeTaints
            if given.include_prefer_no_schedule:
                yield violations.SoftNodeTaints
        case args.RemovePodsViolatingNodeAffinity():
            for kind in dict.fromkeys(given.node_affinity_type):
                is_hard = kind.startswith("required")
                yield (
                    violations.RequiredNodeAffinity if is_hard else violations.PreferredNodeAffinity
                )
        case args.RemovePodsViolatingTopologySpreadConstraint():
            for action in sorted(set(given.constraints or ["DoNotSchedule"])):
                yield violations.Spread if action == "DoNotSchedule" else violations.SoftSpread
        case _:
            yield _WHOLE[type(given)]


_WHOLE: dict[type[args.StrategyArgs], type[Strategy[Any]]] = {
    args.RemovePodsViolatingInterPodAntiAffinity: violations.AntiAffinity,
    args.RemoveDuplicates: violations.Duplicates,
    args.RemovePodsHavingTooManyRestarts: renewals.Restarts,
    args.PodLifeTime: renewals.LifeTime,
    args.LowNodeUtilization: utilization.Low,
    args.HighNodeUtilization: utilization.High,
}
