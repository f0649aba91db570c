"""Which terms, and which pods, keep a pod off some nodes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from msgspec.structs import replace

from berth.framework import Cluster, Column, Detail, NodeInfo, Pod, Suggestion
from berth.framework.objects import PodAffinityTerm
from berth_plugins.common.advice import moving, some_pods, spelt, with_spec
from berth_plugins.upstream.inter_pod_affinity.terms import HeldTerm, Term, held_terms


@dataclass
class Obstacles:
    cluster: Cluster
    pod: Pod
    #: Not zero where the pod's affinity is met. None if it has none.
    company: Column | None
    #: For the pod's own anti-affinity, and for placed pods': the pods in each node's domain.
    avoided: dict[PodAffinityTerm, Column]
    repelling: dict[HeldTerm, Column]

    def details(self, nodes: Sequence[NodeInfo]) -> Iterator[Detail]:
        rows = [node.row for node in nodes]
        if self.company is not None and not self.company.values[rows].all():
            for term in self._needed:
                selector = Term(term, self.pod.namespace).pod_selector(self.cluster)
                total = int(self.cluster.count(selector).values.sum())
                yield Detail(f"must be with {_spelt(term)}; the term's namespaces have {total:,}")
        for term, column in self.avoided.items():
            if node := _least_crowded(column, nodes):
                rivals = some_pods(self._selected(term, node))
                yield Detail(f"must avoid {_spelt(term)}; for {node.name} that is {rivals}", node)
        for held, column in self.repelling.items():
            if node := _least_crowded(column, nodes):
                holders = some_pods(self._holders(held, node))
                text = (
                    f"other pods avoid {_spelt(held.term.spec)}; for {node.name} that is {holders}"
                )
                yield Detail(text, node)

    def changes(self, node: NodeInfo) -> Iterator[Suggestion]:
        if self.company is not None and not self.company.values[node.row]:
            for term in self._needed:
                text = f"make the affinity to {_spelt(term)} preferred, not required"
                risk = "the pod may not work away from those pods"
                yield Suggestion(text, 1.5, partial(_without, "pod_affinity", term), risk=risk)
        for term, column in self.avoided.items():
            if column.values[node.row]:
                text = f"make the anti-affinity to {_spelt(term)} preferred, not required"
                risk = "pods that are meant to be apart could fail together"
                yield Suggestion(
                    text, 0.75, partial(_without, "pod_anti_affinity", term), risk=risk
                )
                yield from moving(self._selected(term, node), self.cluster)
        for held, column in self.repelling.items():
            if column.values[node.row]:
                yield from moving(self._holders(held, node), self.cluster)

    @property
    def _needed(self) -> tuple[PodAffinityTerm, ...]:
        affinity = self.pod.spec.affinity
        return affinity.pod_affinity.required if affinity else ()

    def _selected(self, spec: PodAffinityTerm, node: NodeInfo) -> list[Pod]:
        selector = Term(spec, self.pod.namespace).pod_selector(self.cluster)
        near = self._pods_near(node, spec.topology_key, self.cluster.count(selector))
        return [pod for pod in near if selector.selects(pod.namespace, pod.labels)]

    def _holders(self, held: HeldTerm, node: NodeInfo) -> list[Pod]:
        counts = self.cluster.pod_tally(held_terms).column(held)
        near = self._pods_near(node, held.term.spec.topology_key, counts)
        return [pod for pod in near if held in held_terms(pod)]

    def _pods_near(self, node: NodeInfo, key: str, counts: Column) -> list[Pod]:
        domains = self.cluster.label(key).values.copy()
        rows = np.flatnonzero((domains == domains[node.row]) & (counts.values != 0)).tolist()
        return [pod for row in rows for pod in self.cluster.node_at(row).pods.values()]


def _least_crowded(column: Column, nodes: Sequence[NodeInfo]) -> NodeInfo | None:
    counts = column.values.tolist()
    return min((n for n in nodes if counts[n.row]), key=lambda n: counts[n.row], default=None)


def _spelt(term: PodAffinityTerm) -> str:
    labels = spelt(term.label_selector.requirements) if term.label_selector else "no selector"
    return f"pods with {labels} by {term.topology_key}"


def _without(kind: str, term: PodAffinityTerm, pod: Pod) -> Pod:
    if (affinity := pod.spec.affinity) is None:
        return pod
    rules = getattr(affinity, kind)
    rules = replace(
        rules, required=tuple([each for each in rules.required if _spelt(each) != _spelt(term)])
    )
    return with_spec(pod, affinity=replace(affinity, **{kind: rules}))
