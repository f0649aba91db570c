"""What a cohort's rule makes of each node, for the report and for rebalancing alike."""

from typing import NamedTuple

import numpy as np

from berth.framework import Cluster, Pod, PodSelector
from berth.framework.kernels import Ints
from berth_plugins.common.node_facts import work_column
from berth_plugins.common.recent_columns import RecentColumns
from berth_plugins.hints.insight import allowances
from berth_plugins.hints.insight.cohorts import Cohort
from berth_plugins.hints.live import LiveVocabulary
from berth_plugins.hints.precedence import LIMITS, bounds, in_order
from berth_plugins.hints.rules import Rule
from berth_plugins.hints.selection import choice_numbers, selected
from berth_plugins.hints.usable import UsableNodes


class Case(NamedTuple):
    """A rule, with its names looked up."""

    rule: Rule
    cohort: Cohort
    #: The node label of its level. With None, each node is a domain.
    label: str | None
    #: The pods that it counts, if it goes by labels.
    counted: PodSelector | None

    @property
    def counts_itself(self) -> bool:
        pod = self.cohort.sample
        return self.counted is not None and self.counted.selects(pod.namespace, pod.labels)

    @property
    def bounding(self) -> list[Rule]:
        """The cohort's rules that the scheduler heeds first, if this one yields to them.

        Any rule may yield to a cap, a floor or a split, but only an order to the other kinds.
        """
        rule, rules = self.rule, in_order(dict.fromkeys([*self.cohort.rules, self.rule]))
        earlier = [each for each in rules[: rules.index(rule)] if bounds(each, rule)]
        if rule.action == "order":
            return earlier
        return [] if rule.action in LIMITS else [e for e in earlier if e.action in LIMITS]


class Cases:
    """Arrays are by row, and are copies."""

    def __init__(self, cluster: Cluster, columns: RecentColumns) -> None:
        self._cluster, self._live = cluster, cluster.shared(LiveVocabulary)
        self.values, self.usable = columns.values, UsableNodes(cluster).of

    def of(self, cohort: Cohort, rule: Rule) -> Case | str:
        """Text says why there is nothing to judge."""
        label, counted, level = None, None, rule.level or "node"
        if level != "node" and not (label := self._live.of(cohort.namespace).levels.get(level)):
            return f"no node says which {level} it is in"
        if rule.workload is not None:
            counted = self._live.pods_of(rule.namespace or cohort.namespace, rule.workload)
        elif (rule.level or rule.action in LIMITS) and (counted := cohort.replicas) is None:
            return "no label tells which pods are its replicas"
        return Case(rule, cohort, label, counted)

    def domains(self, case: Case) -> Ints:
        """An id for each node's domain, or 0 if it is in none."""
        if case.label is None:
            return np.arange(1, self._cluster.live.values.size + 1)
        return self.values(self._cluster.label(case.label))

    def counts(self, case: Case) -> Ints:
        """For `alone`, that is all pods but the nodes' own."""
        cluster = self._cluster
        return self.values(cluster.count(case.counted) if case.counted else work_column(cluster))

    def allowance(self, case: Case, replicas: Ints, total: int) -> allowances.Allowance:
        rule, cluster = case.rule, self._cluster
        if rule.action == "split":
            numbers = self.values(choice_numbers(cluster, rule.choices))
            return allowances.of_split(rule.choices, numbers, total)
        if rule.level is None:
            return allowances.on_nodes(rule, self._selected(rule), total)
        is_open = self.usable(case.cohort.sample)
        if rule.action == "spread":
            is_open |= replicas > 0
        else:
            for each in case.cohort.rules:
                if each.action == "avoid" and bounds(each, rule):
                    is_open &= self._selected(each) == 0
        return allowances.over_domains(rule, self.domains(case), is_open, total)

    def misses(self, case: Case) -> Ints:
        """For one more pod, 0 where it would meet the rule. An order gives each choice's rank."""
        rule = case.rule
        if rule.action in ("prefer", "avoid"):
            return self._selected(rule) ^ (rule.action == "prefer")
        if rule.action == "order":
            numbers = self.values(choice_numbers(self._cluster, rule.choices))
            return np.where(numbers > 0, numbers - 1, len(rule.choices))
        on_nodes = self.counts(case)
        if rule.action in ("spread", *LIMITS):
            allowance = self.allowance(case, on_nodes, int(on_nodes.sum()) + 1)
            if rule.action != "spread" or on_nodes.any():
                return allowance.misses(allowance.held(on_nodes))
        counts = by_domain(on_nodes, domains := self.domains(case))
        if rule.action in ("away", "alone"):
            unmet = counts > 0
        elif not on_nodes.any():
            return np.zeros_like(domains)
        else:
            unmet = counts == 0 if rule.action == "near" else counts < counts.max()
        unmet[0] = True
        return unmet[domains].astype(np.int64)

    def room(self, pod: Pod) -> Ints:
        """How many more such pods each node could take."""
        room = np.where(self.usable(pod), 2**31, 0)
        for name, amount in {**pod.requests, "pods": 1}.items():
            if amount > 0:
                allocatable, requested = self.amounts(name)
                room = np.minimum(room, np.maximum(allocatable - requested, 0) // amount)
        return room

    def amounts(self, resource: str) -> tuple[Ints, Ints]:
        """What is allocatable, and what is requested."""
        cluster = self._cluster
        return self.values(cluster.allocatable(resource)), self.values(cluster.requested(resource))

    def _selected(self, rule: Rule) -> Ints:
        return self.values(selected(self._cluster, rule.conditions))


def by_domain(amounts: Ints, domains: Ints) -> Ints:
    sums = np.bincount(domains, amounts).astype(np.int64)
    sums[0] = 0
    return sums
