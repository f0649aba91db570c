"""What moving a running pod would do to the hints that are met, as `judge.py` counts them.

A move that gains in one amount and loses in none raises the report's count of pods that meet their
rules, so moves come to an end. Rules about load and cost have no such count, and are left out.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from berth.framework import Breach, Cluster, Pod, PodSelector
from berth.framework.kernels import Ints
from berth.framework.objects import SelectorIndex
from berth_plugins.common.recent_columns import RecentColumns
from berth_plugins.hints.criteria import Criteria
from berth_plugins.hints.insight.cohorts import Cohort
from berth_plugins.hints.live import LiveVocabulary
from berth_plugins.hints.rules import Rule, describe
from berth_plugins.hints.usable import UsableNodes
from berth_plugins.hints.weights import BASE_WEIGHTS


@dataclass(eq=False)
class _Held:
    """A rule, and the pods that have it."""

    rule: Rule
    sample: Pod
    #: The node label that it goes by. With None, each node is a domain.
    label: str | None
    #: The pods that it counts, and whether those that have it are among them.
    counted: PodSelector | None
    counts_itself: bool
    uids: set[str] = field(default_factory=set)


class Standing:
    """It holds while pods only move."""

    def __init__(self, cluster: Cluster, cohorts: Sequence[Cohort], criteria: Criteria) -> None:
        self._cluster, self._live = cluster, cluster.shared(LiveVocabulary)
        self._values, self._usable = cluster.shared(RecentColumns).values, UsableNodes(cluster)
        self._domains = lru_cache(maxsize=64)(criteria.domains)
        self._own: dict[str, list[_Held]] = {}
        self._counting: SelectorIndex[_Held] = SelectorIndex()
        merged: dict[object, _Held] = {}
        for cohort in cohorts:
            own = []
            for new in filter(None, (self._held(cohort, rule) for rule in cohort.rules)):
                # A policy may draw a thousand workloads to one.
                key = (new.rule, new.counted, new.counts_itself) if new.rule.workload else new
                own.append(merged.setdefault(key, new))
                own[-1].uids.update(cohort.placed)
            self._own |= dict.fromkeys(cohort.placed, own)
        for held in merged.values():
            if held.counted is not None:
                self._counting.add(held, held.counted.namespaces, held.counted.labels)

    def breaches(self, pod: Pod) -> Iterator[Breach]:
        """Only a pod's own hints call for its move. Those of others may forbid it."""
        own = self._own.get(pod.metadata.uid, ())
        for held in own:
            rule, amounts = held.rule, self._amounts(held)
            yield Breach(f"its hint {describe(rule)!r}", False, amounts * _weight(held))
            if domains := self._domains(rule, pod.namespace, pod.spec.tolerations):
                # A new pod would keep out of there, so none is moved there.
                name = f"its hint {describe(rule)!r}, which avoids failing places"
                yield Breach(name, False, domains.failing.astype(np.int64) - 1)
        for held in self._counting.candidates(pod.namespace, pod.label_pairs):
            assert held.counted is not None
            is_told = held in own and not held.rule.workload
            if not is_told and held.counted.selects(pod.namespace, pod.labels):
                name = f"another pod's hint {describe(held.rule)!r}"
                for amounts in self._for_others(held, pod):
                    yield Breach(name, False, amounts - amounts.max())

    def _held(self, cohort: Cohort, rule: Rule) -> _Held | None:
        pod, levels = cohort.sample, self._live.of(cohort.namespace).levels
        if rule.action in ("prefer", "avoid"):
            return _Held(rule, pod, rule.label, None, False)
        counted = cohort.replicas
        if rule.workload is not None:
            counted = self._live.pods_of(cohort.namespace, rule.workload)
        if rule.level is None or rule.level not in levels or counted is None:
            return None
        label = None if rule.level == "node" else levels[rule.level]
        return _Held(rule, pod, label, counted, counted.selects(pod.namespace, pod.labels))

    def _amounts(self, held: _Held) -> Ints:
        """By row, 1 if a pod that has the rule would add to those that do not meet it."""
        rule, domains = held.rule, self._domains_of(held)
        if held.counted is None:
            ids = self._cluster.label(held.label or "").ids
            matches = np.isin(domains, [ids[each] for each in rule.values if each in ids])
            return np.where(matches == (rule.action == "prefer"), 0, 1)
        on_nodes = self._values(self._cluster.count(held.counted))
        counts = _by_domain(on_nodes, domains)
        if rule.action == "away":
            unmet = counts > 0
        elif not on_nodes.any():
            return np.zeros_like(domains)
        elif rule.action == "near":
            unmet = counts == 0
        elif rule.action == "together":
            unmet = counts < counts.max()
        else:
            is_open = counts > 0
            is_open[domains[self._usable.of(held.sample)]] = True
            each, spare = divmod(int(counts.sum()) + 1, max(int(is_open[1:].sum()), 1))
            unmet = counts >= each + (np.count_nonzero(counts > each) < spare)
        unmet[0] = True
        return unmet[domains].astype(np.int64)

    def _for_others(self, held: _Held, pod: Pod) -> list[Ints]:
        """For a pod that the rule counts. It decides for those who have no other such neighbour."""
        if held.rule.workload is None:
            return [self._amounts(held)]
        assert held.counted is not None
        cluster, domains = self._cluster, self._domains_of(held)
        placed = filter(None, map(cluster.placements.get, held.uids - {pod.uid}))
        nodes = filter(None, (cluster.nodes.get(each.node_name) for each in placed))
        holders = np.bincount(np.array([each.row for each in nodes], np.int64), None, domains.size)
        counts = _by_domain(self._values(cluster.count(held.counted)), domains)
        decided = (_by_domain(holders, domains) > 0) & (counts == held.counts_itself)
        # No pod's hint is traded for another's. The domains are ranked in both directions, so a
        # move from one of them to another loses in one ranking.
        rankings = decided.cumsum(), decided[::-1].cumsum()[::-1]
        sign = 1 if held.rule.action == "away" else -1
        return [(sign * ranks * decided)[domains] for ranks in rankings]

    def _domains_of(self, held: _Held) -> Ints:
        """An id for each node's domain, or 0 if it is in none."""
        if held.label is None:
            return np.arange(1, self._cluster.live.values.size + 1)
        return self._values(self._cluster.label(held.label))


def _by_domain(amounts: Ints, domains: Ints) -> Ints:
    sums = np.bincount(domains, amounts).astype(np.int64)
    sums[0] = 0
    return sums


def _weight(held: _Held) -> int:
    return BASE_WEIGHTS[held.rule.strength]
