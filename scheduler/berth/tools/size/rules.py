"""The rules between pods that the solver is told of. Leaving one out only weakens the bound.

A pod's fields suggest each rule, and the engine is asked whether the pod's profile enforces it.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from berth.model.constraints import Affinity, PodAffinityRules, PodAffinityTerm, SpreadConstraint
from berth.model.pod import Container, ContainerPort, Pod, PodSpec
from berth.model.selectors import LabelSelector, Selector, equal_to, matches
from berth.tools.size.survey import Replicas, Survey, alone


class Conflict(NamedTuple):
    """No pod of the first groups shares a node with another pod of the second."""

    these: frozenset[int]
    those: frozenset[int]


class Cap(NamedTuple):
    """No more than so many pods of these groups are placed in one domain."""

    groups: frozenset[int]
    topology_key: str
    most: int


class Tie(NamedTuple):
    """A pod affinity or a spread. It guides a packing of a given fleet, and bounds nothing."""

    groups: frozenset[int]
    topology_key: str
    #: The groups that these must be beside, or None for a spread.
    partners: frozenset[int] | None = None
    max_skew: int = 0


@dataclass
class Rules:
    conflicts: list[Conflict] = field(default_factory=list)
    caps: list[Cap] = field(default_factory=list)
    ties: list[Tie] = field(default_factory=list)


class RuleFinder:
    def __init__(self, survey: Survey, staying: Sequence[int]) -> None:
        """`staying` has the numbers of the nodes that every fleet has."""
        self._survey, self._groups = survey, survey.groups
        self._staying = np.isin(np.arange(len(survey.nodes)), staying)
        self._enforced: dict[tuple[str, str], bool] = {}
        self._labels: dict[str, np.ndarray] = {}
        self._by_label: dict[tuple[str, str], list[int]] = defaultdict(list)
        for number, group in enumerate(self._groups):
            for pair in group.pods[0].label_pairs:
                self._by_label[pair].append(number)
        fixed = (pod for node in survey.nodes for pod in node.pods.values())
        self._fixed = Counter((pod.namespace, pod.label_pairs) for pod in fixed)

    async def find(self) -> Rules:
        ports: dict[tuple[str, int], set[int]] = defaultdict(set)
        terms: dict[tuple[str, PodAffinityTerm], set[int]] = defaultdict(set)
        spreads: dict[tuple[str, SpreadConstraint, Selector], set[int]] = defaultdict(set)
        wishes: dict[tuple[str, PodAffinityTerm], set[int]] = defaultdict(set)
        for number, group in enumerate(self._groups):
            pod = group.pods[0]
            for term in pod.spec.affinity.pod_affinity.required if pod.spec.affinity else ():
                wishes[pod.namespace, term].add(number)
            for port in (port for each in pod.spec.containers for port in each.ports):
                is_everywhere = port.host_port > 0 and port.host_ip in ("", "0.0.0.0")
                if is_everywhere and await self._enforces(group, "ports"):
                    ports[port.protocol or "TCP", port.host_port].add(number)
            for term in pod.spec.affinity.pod_anti_affinity.required if pod.spec.affinity else ():
                if await self._enforces(group, "anti-affinity"):
                    terms[pod.namespace, term].add(number)
            for each in pod.spec.topology_spread_constraints:
                is_hard = each.when_unsatisfiable == "DoNotSchedule"
                if is_hard and each.label_selector and await self._enforces(group, "spread"):
                    own = {
                        key: pod.labels[key] for key in each.match_label_keys if key in pod.labels
                    }
                    selector = each.label_selector.requirements + equal_to(own)
                    spreads[pod.namespace, each, selector].add(number)
        rules = Rules([Conflict(frozenset(each), frozenset(each)) for each in ports.values()])
        for (namespace, term), owners in terms.items():
            self._add_anti_affinity(rules, namespace, term, frozenset(owners))
        for (namespace, constraint, selector), owners in spreads.items():
            self._add_spread(rules, namespace, constraint, selector, frozenset(owners))
        for (namespace, term), owners in wishes.items():
            if partners := self._selected(namespace, term) - owners:
                rules.ties.append(Tie(frozenset(owners), term.topology_key, partners))
        return rules

    def _add_anti_affinity(
        self, rules: Rules, home: str, term: PodAffinityTerm, owners: frozenset[int]
    ) -> None:
        matched = self._selected(home, term)
        # On a node without the label, the term keeps nothing apart.
        unlabelled = self._values(term.topology_key) == ""
        if not any((self._groups[each].fits & unlabelled).any() for each in owners):
            # Another profile might not enforce the term, and put a matched pod beside an owner.
            profiles = {self._groups[each].pods[0].spec.scheduler_name for each in owners}
            bound = (n for n in matched if self._groups[n].pods[0].spec.scheduler_name in profiles)
            rules.conflicts.append(Conflict(owners, frozenset(bound)))
        rules.caps.append(Cap(owners & matched, term.topology_key, 1))

    def _add_spread(
        self,
        rules: Rules,
        home: str,
        constraint: SpreadConstraint,
        selector: Selector,
        owners: frozenset[int],
    ) -> None:
        """With k domains that surely count and n pods, none gets over (n + (k - 1) skew) / k."""
        matched = {n for n in self._matching(selector) if self._groups[n].pods[0].namespace == home}
        fixed = (ns == home and matches(selector, dict(labels)) for ns, labels in self._fixed)
        if not selector or not (capped := owners & matched) or any(fixed):
            return
        if len({_node_rules(self._groups[each].pods[0]) for each in capped}) > 1:
            return
        pods, skew = sum(len(self._groups[each].pods) for each in matched), constraint.max_skew
        values, fits = self._values(constraint.topology_key), self._groups[min(capped)].fits
        domains = max(len(set(values[fits & self._staying])), constraint.min_domains, 1)
        if (most := max(skew, (pods + (domains - 1) * skew) // domains)) < pods:
            rules.caps.append(Cap(frozenset(capped), constraint.topology_key, most))
        rules.ties.append(Tie(frozenset(capped), constraint.topology_key, max_skew=skew))

    def _selected(self, home: str, term: PodAffinityTerm) -> frozenset[int]:
        """At least these: a selector of namespaces only adds to those that are listed."""
        if term.label_selector is None:
            return frozenset()
        namespaces = term.namespaces or (() if term.namespace_selector else (home,))
        is_everywhere = term.namespace_selector == LabelSelector()
        return frozenset(
            each
            for each in self._matching(term.label_selector.requirements)
            if is_everywhere or self._groups[each].pods[0].namespace in namespaces
        )

    def _matching(self, selector: Selector) -> Iterator[int]:
        single = [
            (r.key, r.values[0]) for r in selector if r.operator == "In" and len(r.values) == 1
        ]
        near = [self._by_label.get(pair, []) for pair in single] or [[*range(len(self._groups))]]
        return (n for n in min(near, key=len) if matches(selector, self._groups[n].pods[0].labels))

    def _values(self, key: str) -> np.ndarray:
        if key not in self._labels:
            self._labels[key] = np.array([node.labels.get(key, "") for node in self._survey.nodes])
        return self._labels[key]

    async def _enforces(self, group: Replicas, rule: str) -> bool:
        """Whether an otherwise empty pod is kept off a node by a rule of that kind."""
        pod, survey = group.pods[0], self._survey
        if (key := (pod.spec.scheduler_name, rule)) in self._enforced or not group.fits.any():
            return self._enforced.get(key, False)
        node = survey.nodes[number := int(np.flatnonzero(group.fits)[-1])]
        meta, label = replace(pod.metadata, labels={"probe": "size"}), next(iter(node.labels), "")
        spec = replace(alone(pod).spec, containers=(), affinity=None)
        if rule == "ports":
            spec = replace(spec, containers=(Container(ports=(ContainerPort(1),)),))
        elif rule == "anti-affinity":
            term = PodAffinityTerm(label, LabelSelector(meta.labels))
            spec = replace(spec, affinity=Affinity(pod_anti_affinity=PodAffinityRules((term,))))
        before = (await survey.fits(probe := Pod(meta, spec, pod.status)))[number]
        if rule == "spread":
            probe = alone(probe, [SpreadConstraint(1, "no such label", "DoNotSchedule")])
        transaction = survey.rehearsal.transaction
        checkpoint = transaction.checkpoint()
        twin = PodSpec(containers=spec.containers)
        transaction.place(Pod(replace(meta, uid="probe"), twin), node.name)
        self._enforced[key] = bool(before and not (await survey.fits(probe))[number])
        transaction.rollback(checkpoint)
        return self._enforced[key]


def _node_rules(pod: Pod) -> tuple[object, ...]:
    """What decides the domains that count for it."""
    spec = pod.spec
    affinity = spec.affinity and spec.affinity.node_affinity
    selector = frozenset(spec.node_selector.items())
    return selector, affinity, spec.tolerations, spec.topology_spread_constraints
