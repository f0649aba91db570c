"""InterPodAffinity."""

from collections.abc import Iterator, Sequence
from typing import Annotated

from msgspec import Meta, Struct

from berth.framework import (
    NAMESPACES,
    NODES,
    PODS,
    Args,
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
    PodAffinityTerm,
    PodSelector,
    Point,
    Status,
    Suggestion,
)
from berth_plugins.common.kernels import domain_sum, first_unmet, labelled_total, weighted_sum
from berth_plugins.inter_pod_affinity import kernels
from berth_plugins.inter_pod_affinity.advice import Obstacles
from berth_plugins.inter_pod_affinity.terms import (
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
    preferences: tuple[tuple[int, PodAffinityTerm], ...]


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
        self.inputs = (NAMESPACES, self._held.signal)

    def filter_key(self, pod: Pod) -> Demands:
        if (affinity := pod.spec.affinity) is None:
            return Demands(pod.metadata.namespace, pod.label_pairs)
        required = affinity.pod_affinity.required, affinity.pod_anti_affinity.required
        return Demands(pod.metadata.namespace, pod.label_pairs, *required)

    def filter_column(self, demands: Demands) -> Column | None:
        """The code is the place of the first check that fails, in upstream's order."""
        company = [self._company(demands)] if demands.affinity else []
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
        return _REPELS if place <= len(demands.anti_affinity) else _REPELLED

    def score_key(self, pod: Pod) -> Wishes | None:
        own = preferences(pod.spec.affinity) if pod.spec.affinity else ()
        if not own and self.args.ignore_preferred_terms_of_existing_pods:
            return None
        return Wishes(pod.metadata.namespace, pod.label_pairs, own)

    def score_column(self, wishes: Wishes) -> Column | None:
        weights = [weight for weight, _ in wishes.preferences]
        columns = [self._near(Term(term, wishes.namespace)) for _, term in wishes.preferences]
        hard_weight = self.args.hard_pod_affinity_weight
        columns += self._held_near(
            {
                held: weight
                for held in self._held.selecting(wishes.namespace, wishes.labels)
                if (weight := hard_weight if held.role is Role.REQUIRES else held.weight)
            }
        )
        weights += [1] * (len(columns) - len(weights))
        return self.cluster.derive(weighted_sum, weights, columns) if columns else None

    def explain_refusal(
        self, pod: Pod, status: Status, nodes: Sequence[NodeInfo]
    ) -> Iterator[Detail]:
        return self._obstacles(pod).details(nodes)

    def suggest_changes(self, pod: Pod, status: Status, node: NodeInfo) -> Iterator[Suggestion]:
        return self._obstacles(pod).changes(node)

    def _obstacles(self, pod: Pod) -> Obstacles:
        demands = self.filter_key(pod)
        held = self._held.selecting(demands.namespace, demands.labels)
        return Obstacles(
            self.cluster,
            pod,
            company=self._company(demands) if demands.affinity else None,
            avoided={t: self._near(Term(t, pod.namespace)) for t in demands.anti_affinity},
            repelling={h: self._held_near({h: 1})[0] for h in held if h.role is Role.REPELS},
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

    def _held_near(self, weights: dict[HeldTerm, int]) -> list[Column]:
        """The weight of these placed pods' terms in each node's domain, for each topology key."""
        by_key: dict[str, dict[HeldTerm, int]] = {}
        for held, weight in weights.items():
            by_key.setdefault(held.term.spec.topology_key, {})[held] = weight
        return [self._in_domain(self._held.tally.weighted(w), key) for key, w in by_key.items()]

    def _in_domain(self, amounts: Column, topology_key: str) -> Column:
        return self.cluster.derive(domain_sum, (), [amounts, self.cluster.label(topology_key)])

    def _company(self, demands: Demands) -> Column:
        cluster = self.cluster
        terms = [Term(term, demands.namespace) for term in demands.affinity]
        counts = cluster.count(_all_of([term.pod_selector(cluster) for term in terms]))
        keys = [term.topology_key for term in demands.affinity]
        columns = [c for key in keys for c in (cluster.label(key), self._in_domain(counts, key))]
        if all(term.selects(demands.namespace, dict(demands.labels), cluster) for term in terms):
            columns += [
                cluster.derive(labelled_total, (), [counts, cluster.label(key)]) for key in keys
            ]
        return cluster.derive(kernels.has_company, [len(terms)], columns)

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


def _all_of(selectors: list[PodSelector]) -> PodSelector:
    """A pod counts towards required affinity only if it matches every term."""
    limited = [each.namespaces for each in selectors if each.namespaces is not None]
    namespaces = frozenset.intersection(*limited) if limited else None
    return PodSelector(namespaces, tuple([r for each in selectors for r in each.labels]))
