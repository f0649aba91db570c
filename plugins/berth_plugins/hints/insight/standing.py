"""What moving a running pod would do to the hints that are met, as `judge.py` counts them.

A move that gains in one amount and loses in none is better by the first rule that it changes, in
the scheduler's order, so moves come to an end. Rules about load and cost are left out.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial

import numpy as np

from berth.framework import Breach, Cluster, Pod
from berth.framework.kernels import Ints
from berth.framework.objects import SelectorIndex
from berth_plugins.common.breaches import Culprits, HintBreach
from berth_plugins.common.node_facts import is_work
from berth_plugins.common.recent_columns import RecentColumns
from berth_plugins.hints.criteria import Criteria
from berth_plugins.hints.insight.cases import Case, Cases, by_domain
from berth_plugins.hints.insight.cohorts import Cohort, paced
from berth_plugins.hints.insight.judge import Judge, whole_pods
from berth_plugins.hints.precedence import LIMITS, in_order
from berth_plugins.hints.rules import Rule, describe
from berth_plugins.hints.weights import BASE_WEIGHTS

#: More than a rule that yields can miss by, so a gain by one that comes first makes up for it.
_FIRST = 16


@dataclass(eq=False)
class _Held:
    """A rule, and the pods that have it."""

    case: Case
    uids: set[str] = field(default_factory=set)


class Standing:
    """It holds while pods only move."""

    def __init__(
        self, cluster: Cluster, cohorts: Sequence[Cohort], criteria: Criteria, judge: Judge
    ) -> None:
        self._cluster, self._cases = cluster, Cases(cluster, cluster.shared(RecentColumns))
        self._domains, self._judge = lru_cache(maxsize=64)(criteria.domains), judge
        #: By UID, a pod's rules, each with those that it yields to.
        self._own: dict[str, dict[_Held, tuple[list[Rule], Culprits]]] = {}
        self._counting: SelectorIndex[_Held] = SelectorIndex()
        self._alone: _Held | None = None
        merged: dict[object, _Held] = {}
        for cohort in cohorts:
            own: dict[_Held, tuple[list[Rule], Culprits]] = {}
            for rule in in_order(cohort.rules):
                case = self._cases.of(cohort, rule)
                if isinstance(case, str) or rule.action in ("balance", "pack", "cheap"):
                    continue
                # A policy may draw a thousand workloads to one.
                key = (rule, case.counted, case.counts_itself) if rule.workload else case
                held = merged.setdefault(key, _Held(case))
                own[held] = case.bounding, partial(self._culprits, case)
                held.uids.update(cohort.placed)
                if rule.action == "alone" and is_work(cohort.sample):
                    self._alone = self._alone or _Held(case._replace(rule=Rule("alone")))
                    self._alone.uids.update(cohort.placed)
            self._own |= dict.fromkeys(cohort.placed, own)
        for held in merged.values():
            if (counted := held.case.counted) is not None:
                self._counting.add(held, counted.namespaces, counted.labels)

    def breaches(self, pod: Pod) -> Iterator[Breach]:
        """Only a pod's own hints call for its move. Those of others may forbid it."""
        own = self._own.get(pod.metadata.uid, {})
        faults: dict[Rule, Ints] = {}
        for held, (bounding, culprits) in own.items():
            rule, misses = held.case.rule, self._cases.misses(held.case)
            earlier = {each: faults[each] for each in bounding if each in faults}
            first = sum(earlier.values())
            misses = np.where(first, misses, misses - self._best(rule, pod, misses, earlier))
            faults[rule] = np.maximum(misses, 0)
            amounts = (first * _FIRST + misses) * BASE_WEIGHTS[rule.strength]
            yield HintBreach.of(f"its hint {describe(rule)!r}", amounts, faults[rule], culprits)
            if domains := self._domains(rule, pod.namespace, pod.spec.tolerations):
                # A new pod would keep out of there, so none is moved there.
                name = f"its hint {describe(rule)!r}, which avoids failing places"
                yield HintBreach.of(name, domains.failing.astype(np.int64) - 1)
        for held in self._counting_it(pod):
            if held not in own or held.case.rule.workload:
                name = f"another pod's hint {describe(held.case.rule)!r}"
                for amounts in self._for_others(held, pod):
                    yield HintBreach.of(name, amounts - amounts.max())

    async def _culprits(self, case: Case, pods: Sequence[Pod]) -> Sequence[Pod]:
        """As many as the report counts, from the groups of nodes that have most too many."""
        async for tally in paced(self._judge.running_tally(case.cohort, case.rule)):
            fewest = tally.judged - whole_pods(tally.met)
        if case.rule.action not in ("spread", *LIMITS):
            return pods[:fewest]
        cluster, replicas = self._cluster, self._cases.counts(case)
        allowance = self._cases.allowance(case, replicas, int(replicas.sum()))
        held = allowance.held(replicas)
        surplus, taken, claims = held - allowance.seated(held), Counter[int](), {}
        for pod in pods:
            group = allowance.groups[cluster.nodes[cluster.placements[pod.uid].node_name].row]
            claims[pod.uid] = surplus[group] - taken[group]
            taken[group] += 1
        return sorted(pods, key=lambda each: -claims[each.uid])[:fewest]

    def _counting_it(self, pod: Pod) -> Iterator[_Held]:
        for held in self._counting.candidates(pod.namespace, pod.label_pairs):
            assert held.case.counted is not None
            if held.case.counted.selects(pod.namespace, pod.labels):
                yield held
        if self._alone is not None and is_work(pod):
            yield self._alone

    def _best(self, rule: Rule, pod: Pod, misses: Ints, earlier: Mapping[Rule, Ints]) -> int:
        """By how much the pod may miss the rule and still meet it, given those it yields to."""
        worst = len(rule.choices) if rule.action == "order" else 1
        best = worst - 1
        limits = [faults for each, faults in earlier.items() if each.action in LIMITS]
        if limits and rule.action not in ("spread", "alone"):
            wanted = self._cases.usable(pod) & (misses < worst)
            best += bool(wanted.any() and np.any(limits, axis=0)[wanted].all())
        if rule.action != "order":
            return best
        rivals = self._cases.room(pod) > 0
        for each in earlier.values():
            rivals &= each <= each[rivals].min(initial=each.max())
        return int(misses[rivals].min(initial=best))

    def _for_others(self, held: _Held, pod: Pod) -> list[Ints]:
        """For a pod that the rule counts. It decides for those who have no other such neighbour."""
        case, cluster = held.case, self._cluster
        if case.rule.workload is None and case.rule.action != "alone":
            return [self._cases.misses(case)]
        domains = self._cases.domains(case)
        placed = filter(None, map(cluster.placements.get, held.uids - {pod.uid}))
        nodes = filter(None, (cluster.nodes.get(each.node_name) for each in placed))
        holders = np.bincount(np.array([each.row for each in nodes], np.int64), None, domains.size)
        decided = by_domain(holders, domains) > 0
        if case.rule.action != "alone":
            decided &= by_domain(self._cases.counts(case), domains) == case.counts_itself
        # No pod's hint is traded for another's. The domains are ranked in both directions, so a
        # move from one of them to another loses in one ranking.
        rankings = decided.cumsum(), decided[::-1].cumsum()[::-1]
        sign = -1 if case.rule.action == "near" else 1
        return [(sign * ranks * decided)[domains] for ranks in rankings]
