"""Builds the graph from a survey of the cluster."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from hashlib import sha256
from itertools import groupby
from typing import cast
from urllib.parse import quote

import msgspec

from berth.framework import Cluster
from berth.framework.commands import ClusterView
from berth_plugins.hints.graph.conflicts import ConflictFinder
from berth_plugins.hints.graph.demands import values_of
from berth_plugins.hints.graph.model import (
    ConflictVertex,
    Edge,
    EdgeKind,
    Graph,
    HintVertex,
    LabelVertex,
    PolicyVertex,
    RuleVertex,
    Vertex,
    WorkloadVertex,
)
from berth_plugins.hints.insight.cohorts import Cohort
from berth_plugins.hints.insight.survey import Finding, findings_on
from berth_plugins.hints.plugin import Hints
from berth_plugins.hints.policies.objects import POLICIES, PlacementPolicy
from berth_plugins.hints.policies.status import origin_of
from berth_plugins.hints.rules import Rule, describe


async def build_graph(view: ClusterView, namespace: str = "") -> Graph:
    """Of one namespace, or of all. `view` is of the plugin Hints.

    Of other namespaces it has only the names that the rules give.
    """
    plugin = cast(Hints, view.plugin)
    surveyor = plugin.surveyor
    refused = {policy.key: reason for policy, reason in await surveyor.refused_policies(namespace)}
    cohorts = await surveyor.cohorts(view.pending, namespace=namespace, everyone=True)
    judge = surveyor.judge(is_whole=view.is_whole)
    levels = plugin.vocabulary.of(namespace).levels
    builder = _Builder(view.cluster, [key for level, key in levels.items() if level != "node"])
    for policy in view.cluster.objects(POLICIES):
        if namespace in ("", policy.namespace):
            builder.add_policy(policy, refused.get(policy.key, ""))
    for name, group in groupby(cohorts, lambda each: each.namespace):
        finder = ConflictFinder(name, list(group), plugin.vocabulary)
        builder.add_namespace(finder, await findings_on(finder.cohorts, judge))
    return Graph(
        namespace=namespace,
        vertices=[each for _, each in sorted(builder.vertices.items())],
        edges=[each for _, each in sorted(builder.edges.items())],
        notes=[*view.notes],
    )


class _Builder:
    def __init__(self, cluster: Cluster, level_labels: Sequence[str]) -> None:
        self.vertices: dict[str, Vertex] = {}
        self.edges: dict[str, Edge] = {}
        self._cluster, self._level_labels = cluster, level_labels
        #: Ids, by namespace and origin.
        self._policies: dict[tuple[str, str], str] = {}
        self._node_counts = cache(self._count_nodes)
        for key in level_labels:
            for value in self._node_counts(key):
                self._label(key, value)

    def add_policy(self, policy: PlacementPolicy, reason: str) -> None:
        namespace, spec = policy.namespace, policy.spec
        text = spec.hint or json.dumps(spec.rules, ensure_ascii=False)
        own = self._policies[namespace, origin_of(policy)] = _id("policy", namespace, policy.name)
        self._add(PolicyVertex(own, namespace, policy.name, spec.pod_selector, text, reason))

    def add_namespace(self, finder: ConflictFinder, findings: Iterable[Finding]) -> None:
        namespace = finder.namespace
        for name, cohorts in groupby(finder.cohorts, lambda each: each.workload):
            self._add_workload(namespace, name, list(cohorts))
        asked: dict[tuple[str, Rule | None], list[str]] = defaultdict(list)
        for finding in findings:
            for vertex in self._add_wish(finding):
                asked[finding.workload, vertex.rule].append(vertex.id)
                self._add_names(vertex, finder)
        for conflict, facts in finder.proofs().items():
            targets = [
                target
                for fact in facts
                for target in (asked[fact] or [_id("workload", namespace, fact.workload)])
            ]
            own = _id("conflict", namespace, _digest(sorted(targets)))
            self._add(ConflictVertex(own, namespace, conflict.message))
            for target in targets:
                self._join(own, "involves", target)

    def _add_workload(self, namespace: str, name: str, cohorts: Sequence[Cohort]) -> None:
        cluster, own = self._cluster, _id("workload", namespace, name)
        placed = [cluster.placements[uid].node_name for each in cohorts for uid in each.placed]
        pending = sum(each.pending for each in cohorts)
        scheduler = max(cohorts, key=lambda each: each.size).sample.spec.scheduler_name
        # A rule of another namespace may have named it already.
        self.vertices[own] = WorkloadVertex(own, namespace, name, len(placed), pending, scheduler)
        rules = {rule for each in cohorts for _, answer in each.answers for rule in answer.rules}
        named = {each.label for rule in rules for each in (*rule.conditions, *rule.choices)}
        keys = {*self._level_labels, *filter(None, named)}
        homes = [cluster.nodes[node].labels for node in placed if node in cluster.nodes]
        pairs = Counter((key, labels[key]) for labels in homes for key in keys if key in labels)
        for pair, pods in pairs.items():
            self._join(own, "runs_on", self._label(*pair), pods=pods)

    def _add_wish(self, finding: Finding) -> Iterable[RuleVertex]:
        namespace, name = finding.namespace, finding.workload
        workload, pods = _id("workload", namespace, name), finding.placed + finding.pending
        if wish := self._policies.get((namespace, finding.source)):
            self._join(wish, "selects", workload, pods=pods)
        else:
            wish = _id("hint", namespace, name, _digest([finding.source, finding.text]))
            self._add(HintVertex(wish, namespace, finding.source, finding.text, finding.reason))
            self._join(workload, "has_hint", wish, pods=pods)
        for each in finding.rules:
            own = _id("rule", namespace, name, _digest([wish, each.rule]))
            outcome = each.met, each.judged, each.share, each.note
            self._add(
                vertex := RuleVertex(own, namespace, describe(each.rule), each.rule, *outcome)
            )
            self._join(wish, "gives", own)
            self._join(workload, "asks", own)
            yield vertex

    def _add_names(self, vertex: RuleVertex, finder: ConflictFinder) -> None:
        rule = vertex.rule
        if rule.workload is not None:
            namespace = rule.namespace or vertex.namespace
            # In another namespace, the workloads that answer to a name are not ours to show.
            members = finder.members_named(rule)
            for name in {each.workload for each in members} or [rule.workload]:
                named = WorkloadVertex(_id("workload", namespace, name), namespace, name)
                self._join(vertex.id, "names", self._add(named))
        for choice, nodes in [*((None, c) for c in rule.conditions), *enumerate(rule.choices, 1)]:
            if nodes.label is not None:
                for value in values_of(nodes, self._node_counts(nodes.label)):
                    self._join(vertex.id, "names", self._label(nodes.label, value), choice=choice)

    def _label(self, key: str, value: str) -> str:
        own = f"label/{quote(key)}={quote(value, safe='')}"
        return self._add(LabelVertex(own, key, value, self._node_counts(key)[value]))

    def _count_nodes(self, key: str) -> Counter[str]:
        nodes = self._cluster.nodes.values()
        return Counter(node.labels[key] for node in nodes if key in node.labels)

    def _add(self, vertex: Vertex) -> str:
        return self.vertices.setdefault(vertex.id, vertex).id

    def _join(self, source: str, kind: EdgeKind, target: str, **counts: int | None) -> None:
        own = f"{source}:{kind}:{target}"
        self.edges.setdefault(own, Edge(kind, own, source, target, **counts))


def _id(*parts: str) -> str:
    return "/".join(quote(each, safe="") for each in parts)


def _digest(value: object) -> str:
    return sha256(msgspec.json.encode(value)).hexdigest()[:16]
