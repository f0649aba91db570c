"""Turns rules into the columns that affinity uses too."""

from typing import NamedTuple

import numpy as np

from berth.framework import Column, Context, PodSelector
from berth.framework.objects import Toleration
from berth_plugins.common.heat import heat_of
from berth_plugins.common.kernels import domain_sum, look_up
from berth_plugins.common.node_facts import work_column
from berth_plugins.common.node_matching import node_name
from berth_plugins.common.shares import turn
from berth_plugins.hints import kernels
from berth_plugins.hints.args import HintsArgs
from berth_plugins.hints.costs import CoreCosts
from berth_plugins.hints.live import LiveVocabulary
from berth_plugins.hints.rules import LEVELS, Rule
from berth_plugins.hints.selection import choice_numbers, selected
from berth_plugins.hints.zones import Domains, Flags, health_column

_WAYS = {
    "near": kernels.SOME,
    "away": kernels.FEWEST,
    "spread": kernels.FEWEST,
    "together": kernels.MOST,
}
_NO_REPLICAS = "the pod has no label that tells which pods are its replicas"


class Subject(NamedTuple):
    """All that scoring needs of a pod."""

    namespace: str
    rules: tuple[Rule, ...]
    replicas: PodSelector | None
    #: Those that will be there once a rollout is over.
    lasting: PodSelector | None
    tolerations: tuple[Toleration, ...]


class Criterion(NamedTuple):
    rule: Rule
    way: int
    amounts: Column
    #: Not 0 for the nodes that may earn something.
    eligible: Column
    #: Set if the rule draws pods to zones, racks or regions, which may fail.
    domains: Domains | None = None
    #: The pods that `amounts` counts.
    pods: PodSelector | None = None
    #: Of a cap or a floor: ids for its domains, or 1 for the nodes that it names.
    groups: Column | None = None
    #: What nodes are scored by, if that is not `amounts`.
    ranks: Column | None = None

    @property
    def meeting(self) -> Flags:
        """By row, for a rule that is not about load or cost."""
        amounts = self.amounts.values
        if self.rule.choices:
            is_met = amounts < kernels.UNLISTED
        elif self.way == kernels.MOST:
            is_met = amounts >= amounts.max()
        else:
            is_met = (amounts != 0) == (self.way == kernels.SOME)
        return np.logical_and(is_met, self.eligible.values)


class Criteria:
    """What it gives holds until `version_in` the pod's namespace changes."""

    def __init__(self, args: HintsArgs, context: Context, vocabulary: LiveVocabulary) -> None:
        self._args = args
        self._cluster = context.cluster
        self._vocabulary = vocabulary
        self._heat = heat_of(context)
        self._costs = CoreCosts(args, context)

    def version_in(self, namespace: str) -> int:
        # The vocabulary follows nodes and pods only once it has been asked for.
        self._vocabulary.of(namespace)
        return self._vocabulary.changes + self._heat.signal.version

    def load(self, subject: Subject) -> Column:
        """One minus each node's headroom."""
        if any(rule.action == "pack" for rule in subject.rules):
            # Or the other rules would draw the pod to the very nodes that `pack` is to keep empty.
            return self._cluster.zeros
        return self._heat.index or self._fullness()

    def of(self, rule: Rule, subject: Subject) -> Criterion | str:
        """Text says why the rule can have no effect."""
        cluster, eligible = self._cluster, self._cluster.live
        if rule.level is not None and rule.level != "node":
            if (label := self._vocabulary.of(subject.namespace).levels.get(rule.level)) is None:
                return f"no node says which {rule.level} it is in"
            # A node in no zone may be in any, so it is neither away from others nor an empty zone.
            eligible = cluster.label(label)
        domains = self.domains(rule, subject.namespace, subject.tolerations)
        match rule.action:
            case "balance":
                return Criterion(rule, kernels.SOME, eligible, eligible)
            case "pack":
                return Criterion(rule, kernels.BUSIEST, self._fullness(), eligible)
            case "cheap":
                costs = self._costs.column()
                return Criterion(rule, kernels.CHEAPEST, costs, costs)
            case "prefer" | "avoid":
                way = kernels.SOME if rule.action == "prefer" else kernels.NONE
                return Criterion(rule, way, selected(cluster, rule.conditions), eligible, domains)
            case "alone":
                return Criterion(rule, kernels.FEWEST, work_column(cluster), eligible)
            case "order":
                places = [kernels.UNLISTED, *range(len(rule.choices))]
                line = cluster.derive(look_up, places, [choice_numbers(cluster, rule.choices)])
                return Criterion(rule, kernels.FEWEST, line, eligible, domains)
            case "split" | "cap" | "floor":
                return self._limit(rule, subject, eligible, domains)
        pods = subject.replicas
        if rule.workload is not None:
            pods = self._vocabulary.pods_of(rule.namespace or subject.namespace, rule.workload)
        if pods is None:
            return _NO_REPLICAS
        counts, ranks = self._counts(pods, rule, eligible), None
        if rule.action == "spread" and subject.lasting is not None and subject.lasting != pods:
            lasting = self._counts(subject.lasting, rule, eligible)
            ranks = cluster.derive(kernels.lasting_first, (), [lasting, counts])
        return Criterion(rule, _WAYS[rule.action], counts, eligible, domains, pods, ranks=ranks)

    def _counts(self, pods: PodSelector, rule: Rule, eligible: Column) -> Column:
        counts = self._cluster.count(pods)
        if rule.level == "node":
            return counts
        return self._cluster.derive(domain_sum, (), [counts, eligible])

    def _limit(
        self, rule: Rule, subject: Subject, eligible: Column, domains: Domains | None
    ) -> Criterion | str:
        """Its amounts are 0 where the next replica may go, and so everywhere unless it binds."""
        if subject.lasting is None:
            return _NO_REPLICAS
        cluster, pods = self._cluster, subject.lasting
        replicas, count, percent = cluster.count(pods), rule.count or 0, rule.percent or 0
        if rule.action == "split":
            return Criterion(rule, kernels.FEWEST, self._line(rule, replicas), eligible, domains)
        groups = selected(cluster, rule.conditions) if rule.label else eligible
        if rule.level == "node":
            groups = cluster.categories(node_name)
        if rule.action == "floor":
            kernel = kernels.under_floor if rule.label else kernels.too_few_domains
        else:
            # With a level, or no domain could take the first replica.
            kernel, count = kernels.over_cap, count or int(not rule.label)
        amounts = cluster.derive(kernel, [count, percent], [replicas, groups])
        return Criterion(rule, kernels.FEWEST, amounts, eligible, domains, pods, groups)

    def _line(self, split: Rule, replicas: Column) -> Column:
        cluster, choices = self._cluster, split.choices
        numbers, params = choice_numbers(cluster, choices), [len(choices) + 1]
        for number, each in enumerate(choices, 1):
            params += () if each.count else (number, each.share or 1)
        turns = cluster.derive(turn, params, [replicas, numbers])
        counts = [each.count or 0 for each in choices]
        return cluster.derive(kernels.place_in_line, counts, [replicas, numbers, turns])

    def domains(
        self, rule: Rule, namespace: str, tolerations: tuple[Toleration, ...]
    ) -> Domains | None:
        """The zones, racks or regions that the rule draws pods to."""
        labels = self._vocabulary.of(namespace).levels
        named = {each.label for each in (*rule.conditions, *rule.choices)}
        levels = (each for each in LEVELS[1:] if each in labels and labels[each] in named)
        level = rule.level or next(levels, "node")
        repels = rule.action in ("away", "avoid") or (rule.action == "cap" and rule.label)
        if level == "node" or level not in labels or repels:
            return None
        above = (labels[each] for each in LEVELS[LEVELS.index(level) + 1 :] if each in labels)
        hot_above = self._args.hot_threshold
        health = health_column(self._cluster, tolerations, self._heat, hot_above)
        others = [each for each in rule.conditions if each.label != labels[level]]
        alike = selected(self._cluster, others)
        return Domains(self._cluster, labels[level], health, next(above, None), alike)

    def _fullness(self) -> Column:
        cluster = self._cluster
        pairs = [(cluster.requested(n), cluster.allocatable(n)) for n in ("cpu", "memory", "pods")]
        return cluster.derive(kernels.fullness, (), [column for pair in pairs for column in pair])
