"""Scores the feasible nodes by a pod's rules."""

import math
from collections import OrderedDict
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from berth.framework import MAX_SCORE, Column, Context, NodeInfo, Pod
from berth.framework.kernels import Ints
from berth_plugins.common.topsis import topsis
from berth_plugins.hints import kernels
from berth_plugins.hints.args import HintsArgs
from berth_plugins.hints.breaches import Breaches
from berth_plugins.hints.criteria import Criteria, Criterion, Subject
from berth_plugins.hints.guard import GUARD_WEIGHT
from berth_plugins.hints.live import LiveVocabulary, replicas_of
from berth_plugins.hints.precedence import LIMITS, RANKING, bounds, in_order
from berth_plugins.hints.rules import Rule, describe
from berth_plugins.hints.weights import BASE_WEIGHTS, PLAIN_WEIGHT
from berth_plugins.hints.zones import Detour

# Each holds a few columns, of 40 kB at 5,000 nodes.
MAX_PLANS = 64


class Scores(NamedTuple):
    #: It holds until the next pod is scored.
    column: Column
    #: How many times as much the rules weigh as one plain rule.
    weight: float
    #: The same for the whole column, which may also keep the pod off guarded nodes.
    emphasis: float
    #: A sentence for each rule that was not followed as it stands.
    adjustments: list[str]


class _Plan:
    def __init__(self, subject: Subject, source: Criteria) -> None:
        self.version = source.version_in(subject.namespace)
        self.load = source.load(subject)
        self.criteria: list[Criterion] = []
        self.idle: list[str] = []
        for rule in in_order(subject.rules):
            if isinstance(found := source.of(rule, subject), str):
                self.idle.append(_no_effect(rule, found))
            else:
                self.criteria.append(found)
        self.weights = np.array([BASE_WEIGHTS[c.rule.strength] for c in self.criteria], np.int64)
        #: For each criterion, the places of the earlier ones within whose nodes it is judged.
        self.bounds = [
            [place for place in range(own) if bounds(self.criteria[place].rule, each.rule)]
            for own, each in enumerate(self.criteria)
        ]
        self.ranking = [at for at, each in enumerate(self.criteria) if each.rule.action in RANKING]


class Scorer:
    def __init__(self, args: HintsArgs, context: Context, vocabulary: LiveVocabulary) -> None:
        self._cluster = context.cluster
        self._criteria = Criteria(args, context, vocabulary)
        self._breaches = Breaches(context.cluster)
        self._plans: OrderedDict[Subject, _Plan] = OrderedDict()
        self._scores: Column | None = None

    def score(self, pod: Pod, rules: tuple[Rule, ...], guarded: Column | None) -> Scores:
        plan, adjustments = self._plan(pod, rules), []
        scores = self._scores = self._scores or self._cluster.new_column()
        feasible = self._cluster.feasible.values
        candidates = feasible if guarded is None else _off_guarded(plan, feasible, guarded.values)
        table = np.zeros((len(plan.criteria), scores.values.size), np.int32)
        idle = [place for place in plan.ranking if not plan.criteria[place].amounts.values.any()]
        is_strict = len(idle) < len(plan.ranking)
        active = [place for place in range(len(table)) if place not in idle]
        for own in active:
            criterion, rivals = plan.criteria[own], candidates
            for place in plan.bounds[own]:
                earned = table[place] // MAX_SCORE if is_strict else table[place]
                rivals = kernels.those_with_merit(rivals, earned)
            # A count holds however full its nodes are, and the other rules must weigh the same.
            is_flat = is_strict and criterion.rule.action != "balance"
            load = self._cluster.zeros if is_flat else plan.load
            among = rivals if is_strict else candidates
            if said := _judge(criterion, load, candidates, among, rivals, table[own]):
                adjustments.append(said)
        table, weights = (table[active], plan.weights[active]) if idle else (table, plan.weights)
        length = math.hypot(*weights.tolist())
        points = _combined(table, weights, length)
        weight = emphasis = length / PLAIN_WEIGHT
        if candidates is not feasible:
            emphasis += GUARD_WEIGHT
            points = (points * weight + MAX_SCORE * GUARD_WEIGHT) / emphasis * (candidates != 0)
        scores.values[:] = points + 0.5
        return Scores(scores, weight, emphasis, plan.idle + adjustments)

    def breaches(self, pod: Pod, rules: tuple[Rule, ...], node: NodeInfo) -> dict[Rule, str]:
        """The strong rules that the node goes against, and how."""
        plan, found = self._plan(pod, rules), {}
        for criterion, places in zip(plan.criteria, plan.bounds, strict=True):
            if criterion.rule.strength == "strong":
                earlier = [plan.criteria[place] for place in places]
                if story := self._breaches.of(pod, node, criterion, earlier, plan.load):
                    found[criterion.rule] = story
        return found

    def _plan(self, pod: Pod, rules: tuple[Rule, ...]) -> _Plan:
        actions = {rule.action for rule in rules}
        lasting = replicas_of(pod, lasting=True) if actions & {*LIMITS, "spread"} else None
        replicas = replicas_of(pod) if actions & {"spread", "together"} else None
        subject = Subject(pod.metadata.namespace, rules, replicas, lasting, pod.spec.tolerations)
        # The old plan lives until the new one is made, so their columns keep their values.
        plan = self._plans.get(subject)
        if plan is None or plan.version != self._criteria.version_in(subject.namespace):
            plan = self._plans[subject] = _Plan(subject, self._criteria)
            if len(self._plans) > MAX_PLANS:
                self._plans.popitem(last=False)
        self._plans.move_to_end(subject)
        return plan


def _off_guarded(plan: _Plan, feasible: Ints, guarded: Ints) -> Ints:
    """`feasible` itself, if leaving out the guarded nodes would leave a rule none that meets it."""
    is_feasible = feasible != 0
    is_open = is_feasible & (guarded == 0)
    if not 0 < np.count_nonzero(is_open) < np.count_nonzero(is_feasible):
        return feasible
    for each in plan.criteria:
        if _outranks_guard(each.rule):
            meeting = each.meeting
            if (meeting & is_feasible).any() and not (meeting & is_open).any():
                return feasible
    return np.asarray(is_open, np.int64)


def _outranks_guard(rule: Rule) -> bool:
    if rule.action in ("spread", "together"):
        return rule.strength == "strong"
    return rule.strength != "weak" and rule.action not in ("balance", "pack", "cheap", "alone")


def _judge(
    criterion: Criterion,
    load: Column,
    candidates: Ints,
    among: Ints,
    rivals: Ints,
    out: NDArray[np.int32],
) -> str:
    """Fill `out`, with 0 outside `among`, and say if the rule was not followed as it stands."""
    rule, way, amounts = (
        criterion.rule,
        criterion.way,
        (criterion.ranks or criterion.amounts).values,
    )
    eligible, said = criterion.eligible.values, ""
    if among is not candidates:
        eligible = eligible * among
    if detour := _detour(criterion, among, rivals):
        eligible, said = detour.eligible, f"For {describe(rule)!r}: {detour.story}."
        if detour.is_substitute:
            way, amounts = kernels.SOME, eligible
    elif rule.action == "near" and not np.count_nonzero(amounts):
        said = _no_effect(rule, f"no pod of {rule.workload} has a node yet")
    kernels.merits(way, amounts, eligible, load.values, candidates, rivals, out)
    return said


def _detour(criterion: Criterion, among: Ints, rivals: Ints) -> Detour | None:
    rule, domains = criterion.rule, criterion.domains
    if domains is None or not domains.any_fails():
        return None
    amounts, healthy = criterion.amounts.values, domains.healthy(among)
    if rule.action not in RANKING:
        # A spread wants no zone in particular, so it misses none that the pod cannot use.
        return domains.detour((rivals if rule.action == "spread" else amounts) != 0, healthy)
    # Those that come no later than the best healthy node.
    preferred = amounts <= amounts[healthy].min(initial=amounts.max())
    if rule.choices:
        preferred &= criterion.meeting
    return domains.detour(preferred & (rivals != 0) if rule.level else preferred, healthy)


def _combined(table: NDArray[np.int32], weights: Ints, length: float) -> NDArray[Any]:
    if len(table) < 2:
        return np.asarray(table[0]) if len(table) else np.zeros(table.shape[1])
    ranking = topsis(table, weights)
    # Closeness always reaches for 1. This keeps a slight lead from becoming a full one.
    span = math.hypot(*((ranking.ideal - ranking.worst) * weights).tolist())
    return np.asarray(ranking.closeness * (span / length))


def _no_effect(rule: Rule, why: str) -> str:
    return f"{describe(rule)!r} had no effect, as {why}."
