"""Turns rules into the columns that affinity uses too."""

from typing import NamedTuple

from berth.framework import Column, Context, PodSelector
from berth.framework.objects import NodeSelectorTerm, Requirement, Toleration
from berth_plugins.common.heat import heat_of
from berth_plugins.common.kernels import domain_sum
from berth_plugins.common.node_matching import matching_weight
from berth_plugins.hints import kernels
from berth_plugins.hints.args import HintsArgs
from berth_plugins.hints.costs import CoreCosts
from berth_plugins.hints.live import LiveVocabulary
from berth_plugins.hints.rules import LEVELS, Rule
from berth_plugins.hints.zones import Domains, health_column

_WAYS = {
    "near": kernels.SOME,
    "away": kernels.FEWEST,
    "spread": kernels.FEWEST,
    "together": kernels.MOST,
}


class Subject(NamedTuple):
    """All that scoring needs of a pod."""

    namespace: str
    rules: tuple[Rule, ...]
    replicas: PodSelector | None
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
        cluster = self._cluster
        match rule.action:
            case "balance":
                return Criterion(rule, kernels.SOME, cluster.live, cluster.live)
            case "pack":
                return Criterion(rule, kernels.BUSIEST, self._fullness(), cluster.live)
            case "cheap":
                costs = self._costs.column()
                return Criterion(rule, kernels.CHEAPEST, costs, costs)
            case "prefer" | "avoid":
                return self._by_label(rule, subject)
        return self._by_pods(rule, subject)

    def _by_label(self, rule: Rule, subject: Subject) -> Criterion:
        cluster = self._cluster
        term = NodeSelectorTerm((Requirement(rule.label or "", "In", rule.values),))
        matching = matching_weight(cluster, [(1, term)])
        if rule.action == "avoid":
            return Criterion(rule, kernels.NONE, matching, cluster.live)
        domains = self.domains(rule, subject.namespace, subject.tolerations)
        return Criterion(rule, kernels.SOME, matching, cluster.live, domains)

    def _by_pods(self, rule: Rule, subject: Subject) -> Criterion | str:
        cluster, level = self._cluster, rule.level or "node"
        pods = subject.replicas
        if rule.workload is not None:
            pods = self._vocabulary.pods_of(subject.namespace, rule.workload)
        if pods is None:
            return "the pod has no label that tells which pods are its replicas"
        counts, eligible = cluster.count(pods), cluster.live
        if level != "node":
            if (label := self._vocabulary.of(subject.namespace).levels.get(level)) is None:
                return f"no node says which {level} it is in"
            counts = cluster.derive(domain_sum, (), [counts, cluster.label(label)])
            # A node in no zone may be in any, so it is neither away from others nor an empty zone.
            eligible = cluster.label(label)
        domains = self.domains(rule, subject.namespace, subject.tolerations)
        return Criterion(rule, _WAYS[rule.action], counts, eligible, domains, pods)

    def domains(
        self, rule: Rule, namespace: str, tolerations: tuple[Toleration, ...]
    ) -> Domains | None:
        """The zones, racks or regions that the rule draws pods to."""
        labels = self._vocabulary.of(namespace).levels
        level = rule.level or {label: each for each, label in labels.items()}.get(rule.label or "")
        if level is None or level == "node" or rule.action in ("away", "avoid"):
            return None
        above = (labels[each] for each in LEVELS[LEVELS.index(level) + 1 :] if each in labels)
        hot_above = self._args.hot_threshold
        health = health_column(self._cluster, tolerations, self._heat, hot_above)
        return Domains(self._cluster, labels[level], health, next(above, None))

    def _fullness(self) -> Column:
        cluster = self._cluster
        pairs = [(cluster.requested(n), cluster.allocatable(n)) for n in ("cpu", "memory", "pods")]
        return cluster.derive(kernels.fullness, (), [column for pair in pairs for column in pair])
