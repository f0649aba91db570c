"""InterPodAffinity."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Annotated, Any

from msgspec import Meta, Struct

from berth.framework import (
    NODES,
    PODS,
    Args,
    Attempt,
    Breach,
    Change,
    Column,
    Context,
    Detail,
    Event,
    Hint,
    NodeInfo,
    Normalize,
    Plugin,
    Pod,
    PodSelector,
    Point,
    Status,
    Suggestion,
)
from berth.framework.objects import NAMESPACES, PodAffinityTerm
from berth_plugins.common.kernels import (
    domain_sum,
    first_unmet,
    if_labelled,
    labelled_total,
    weighted_sum,
)
from berth_plugins.common.node_keys import NodeKeys
from berth_plugins.upstream.inter_pod_affinity import kernels
from berth_plugins.upstream.inter_pod_affinity.advice import Obstacles
from berth_plugins.upstream.inter_pod_affinity.breaches import affinity_breaches
from berth_plugins.upstream.inter_pod_affinity.many_terms import MANY, ManyTerms, Weighted
from berth_plugins.upstream.inter_pod_affinity.terms import (
    HeldTerm,
    HeldTerms,
    Role,
    Term,
    held_terms,
    preferences,
)

_ALONE = Status.unresolvable("node(s) didn't match pod affinity rules")
_REPELS = Status.unschedulable("node(s) didn't match pod anti-affinity rules")
_REPELLED = Status.unschedulable("node(s) didn't satisfy existing pods anti-affinity rules")
# The most terms of one kind that an explanation goes through.
_SHOWN = 100


class InterPodAffinityArgs(Args, frozen=True):
    hard_pod_affinity_weight: Annotated[int, Meta(ge=0, le=100)] = 1
    ignore_preferred_terms_of_existing_pods: bool = False


class Demands(Struct, frozen=True):
    namespace: str
    labels: tuple[tuple[str, str], ...]
    affinity: tuple[PodAffinityTerm, ...] = ()
    anti_affinity: tuple[PodAffinityTerm, ...] = ()


class Wishes(Struct, frozen=True):
    namespace: str
    labels: tuple[tuple[str, str], ...]
    preferences: Weighted


class InterPodAffinity(Plugin):
    api_version = 1
    extension_points = {Point.PRE_FILTER, Point.FILTER, Point.PRE_SCORE, Point.SCORE}
    args_type = InterPodAffinityArgs
    watches = (NAMESPACES,)
    normalize = Normalize.MIN_MAX
    args: InterPodAffinityArgs

    def __init__(self, args: InterPodAffinityArgs, context: Context) -> None:
        super().__init__(args, context)
        self._held = self.cluster.shared(HeldTerms)
        self._node_keys = self.cluster.shared(NodeKeys)
        self._many = ManyTerms(context)
        self.inputs = (NAMESPACES, self._held.signal, self._node_keys.signal)

    def observe(self, event: Event[Any]) -> None:
        if event.describe() & (Change.ADDED | Change.DELETED | Change.LABELS):
            self._many.namespace_changed(event.versions[0].name)

    def skips(self, pod: Pod) -> bool:
        if (affinity := pod.spec.affinity) is None:
            return True
        near, away = affinity.pod_affinity, affinity.pod_anti_affinity
        preferred = len(near.preferred) + len(away.preferred)
        return max(len(near.required), len(away.required), preferred) <= MANY

    def pre_filter(self, attempt: Attempt) -> None:
        if (affinity := attempt.pod.spec.affinity) is None:
            return
        near, away, columns = affinity.pod_affinity, affinity.pod_anti_affinity, []
        if len(near.required) > MANY:
            columns.append(self._many.selected_by_all(attempt.pod.namespace, near.required))
        if len(away.required) > MANY:
            columns += self._many.by_key(attempt.pod.namespace, _once(away.required)).values()
        if len(near.preferred) + len(away.preferred) > MANY:
            columns += self._many.by_key(attempt.pod.namespace, preferences(affinity)).values()
        if columns:
            self._many.prepare(attempt, columns)

    def filter_key(self, pod: Pod) -> Demands:
        if (affinity := pod.spec.affinity) is None:
            return Demands(pod.metadata.namespace, pod.label_pairs)
        required = affinity.pod_affinity.required, affinity.pod_anti_affinity.required
        return Demands(pod.metadata.namespace, pod.label_pairs, *required)

    def filter_column(self, demands: Demands) -> Column | None:
        """The code is the place of the first check that fails, in upstream's order."""
        company = [self._company(demands)] if demands.affinity else []
        if len(demands.anti_affinity) > MANY:
            rivals = [self._weight_near(demands.namespace, _once(demands.anti_affinity))]
        else:
            rivals = [self._near(Term(term, demands.namespace)) for term in demands.anti_affinity]
        repelling = self._held.selecting(demands.namespace, demands.labels)
        rivals += self._held_near({held: 1 for held in repelling if held.role is Role.REPELS})
        if not company and not rivals:
            return None
        wanted = [1] * len(company) + [0] * len(rivals)
        return self.cluster.derive(first_unmet, wanted, company + rivals)

    def rejection(self, demands: Demands, code: int) -> Status:
        place = code - bool(demands.affinity)
        if place == 0:
            return _ALONE
        own = len(demands.anti_affinity)
        return _REPELS if place <= (1 if own > MANY else own) else _REPELLED

    def score_key(self, pod: Pod) -> Wishes | None:
        own = preferences(pod.spec.affinity) if pod.spec.affinity else ()
        if not own and self.args.ignore_preferred_terms_of_existing_pods:
            return None
        return Wishes(pod.metadata.namespace, pod.label_pairs, own)

    def score_column(self, wishes: Wishes) -> Column | None:
        home, cluster = wishes.namespace, self.cluster
        # Weights are added node by node first, so that each topology key takes one sum by domain.
        by_key: dict[str, list[tuple[int, Column]]] = {}
        if len(wishes.preferences) > MANY:
            by_key = {k: [(1, c)] for k, c in self._many.by_key(home, wishes.preferences).items()}
        else:
            for weight, term in wishes.preferences:
                counts = cluster.count(Term(term, home).pod_selector(cluster))
                by_key.setdefault(term.topology_key, []).append((weight, counts))
        hard_weight = self.args.hard_pod_affinity_weight
        held = {
            held: weight
            for held in self._held.selecting(home, wishes.labels)
            if (weight := hard_weight if held.role is Role.REQUIRES else held.weight)
        }
        for key, column in self._held_by_key(held).items():
            by_key.setdefault(key, []).append((1, column))
        if not (by_key or wishes.preferences):
            return None
        return self._total([(1, self._in_domain(self._total(c), k)) for k, c in by_key.items()])

    def breaches(self, pod: Pod) -> Iterator[Breach]:
        return affinity_breaches(self.cluster, pod)

    def explain_refusal(
        self, pod: Pod, status: Status, nodes: Sequence[NodeInfo]
    ) -> Iterator[Detail]:
        return self._obstacles(pod).details(nodes)

    def suggest_changes(self, pod: Pod, status: Status, node: NodeInfo) -> Iterator[Suggestion]:
        return self._obstacles(pod).changes(node)

    def _obstacles(self, pod: Pod) -> Obstacles:
        demands = self.filter_key(pod)
        held = self._held.selecting(demands.namespace, demands.labels)
        keys = self._node_keys.labels
        own = (term for term in demands.anti_affinity if term.topology_key in keys)
        avoided = ((term, self._near(Term(term, pod.namespace))) for term in own)
        repelling = (
            (each, column)
            for each in held
            if each.role is Role.REPELS
            for column in self._held_near({each: 1})
        )
        return Obstacles(
            self.cluster,
            pod,
            company=self._company(demands) if demands.affinity else None,
            avoided=dict(islice((each for each in avoided if each[1].values.any()), _SHOWN)),
            repelling=dict(islice(repelling, _SHOWN)),
        )

    def hints(self) -> Sequence[Hint]:
        return [
            Hint(PODS, Change.ADDED | Change.DELETED | Change.LABELS, self._concerns),
            Hint(NODES, Change.ADDED | Change.DELETED | Change.LABELS),
            Hint(NAMESPACES, Change.ADDED | Change.DELETED | Change.LABELS),
        ]

    def _near(self, term: Term) -> Column:
        """The pods that a term selects in each node's domain."""
        counts = self.cluster.count(term.pod_selector(self.cluster))
        return self._in_domain(counts, term.spec.topology_key)

    def _weight_near(self, home: str, terms: Weighted) -> Column:
        """The total of `_near` over many terms, each with its weight."""
        by_key = self._many.by_key(home, terms)
        return self._total([(1, self._in_domain(each, key)) for key, each in by_key.items()])

    def _held_near(self, weights: dict[HeldTerm, int]) -> list[Column]:
        """The weight of these placed pods' terms in each node's domain, for each topology key."""
        return [self._in_domain(column, key) for key, column in self._held_by_key(weights).items()]

    def _held_by_key(self, weights: dict[HeldTerm, int]) -> dict[str, Column]:
        by_key: dict[str, dict[HeldTerm, int]] = {}
        for held, weight in weights.items():
            if (key := held.term.spec.topology_key) in self._node_keys.labels:
                by_key.setdefault(key, {})[held] = weight
        return {key: self._held.tally.weighted(each) for key, each in by_key.items()}

    def _in_domain(self, amounts: Column, topology_key: str) -> Column:
        # Where each node is a domain, a placement changes one row.
        kernel = if_labelled if self._node_keys.tells_nodes_apart(topology_key) else domain_sum
        return self.cluster.derive(kernel, (), [amounts, self.cluster.label(topology_key)])

    def _total(self, parts: list[tuple[int, Column]]) -> Column:
        if len(parts) == 1 and parts[0][0] == 1:
            return parts[0][1]
        return self.cluster.derive(weighted_sum, [w for w, _ in parts], [c for _, c in parts])

    def _company(self, demands: Demands) -> Column:
        cluster = self.cluster
        terms = [Term(term, demands.namespace) for term in demands.affinity]
        keys = list(dict.fromkeys(term.topology_key for term in demands.affinity))
        if not all(key in self._node_keys.labels for key in keys):
            return cluster.zeros
        counts: Column
        if len(terms) > MANY:
            counts = self._many.selected_by_all(demands.namespace, demands.affinity)
        else:
            counts = cluster.count(_all_of([term.pod_selector(cluster) for term in terms]))
        columns = [c for key in keys for c in (cluster.label(key), self._in_domain(counts, key))]
        labels = dict(demands.labels)
        if all(term.selects(demands.namespace, labels, cluster) for term in terms):
            columns += [
                cluster.derive(labelled_total, (), [counts, cluster.label(key)]) for key in keys
            ]
        return cluster.derive(kernels.has_company, [len(keys)], columns)

    def _concerns(self, pod: Pod, event: Event[Pod]) -> bool:
        demands, cluster = self.filter_key(pod), self.cluster
        # An arrival can only bring company. A departure can also make the pod first of its kind.
        own = demands.affinity if event.old is None else demands.affinity + demands.anti_affinity
        if any(
            Term(term, pod.namespace).selects(other.namespace, other.labels, cluster)
            for term in own
            for other in event.versions
        ):
            return True
        return event.new is None and any(
            held.role is Role.REPELS and held.term.selects(pod.namespace, pod.labels, cluster)
            for held in held_terms(event.versions[0])
        )


def _once(terms: tuple[PodAffinityTerm, ...]) -> Weighted:
    return tuple([(1, term) for term in terms])


def _all_of(selectors: list[PodSelector]) -> PodSelector:
    """A pod counts towards required affinity only if it matches every term."""
    limited = [each.namespaces for each in selectors if each.namespaces is not None]
    namespaces = frozenset.intersection(*limited) if limited else None
    return PodSelector(namespaces, tuple([r for each in selectors for r in each.labels]))
