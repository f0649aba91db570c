"""The affinity terms, a pod's own and those of others, that its node decides."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from berth.framework import Breach, Cluster, Column, Pod
from berth.framework.kernels import Ints
from berth_plugins.common.recent_columns import RecentColumns
from berth_plugins.upstream.inter_pod_affinity.terms import HeldTerm, HeldTerms, Role, held_terms

# The filter still holds a pod to all of its terms.
_MOST_TERMS = 100


def affinity_breaches(cluster: Cluster, pod: Pod) -> Iterator[Breach]:
    values, placed = cluster.shared(RecentColumns).values, cluster.shared(HeldTerms)

    def by_domain(amounts: Column, domains: Ints) -> Ints:
        sums = np.bincount(domains, values(amounts)).astype(np.int64)
        sums[0] = 0
        return sums

    for held in islice(held_terms(pod), _MOST_TERMS):
        domains = values(cluster.label(held.term.spec.topology_key))
        near = by_domain(cluster.count(held.term.pod_selector(cluster)), domains)
        # With no such pod anywhere, no node is better than another.
        amounts = near if _repels(held) else (near == 0) * near.any()
        yield _breach("its", held, amounts[domains])
    for held in islice(placed.selecting(pod.namespace, pod.label_pairs), _MOST_TERMS):
        domains = values(cluster.label(held.term.spec.topology_key))
        amounts = by_domain(placed.tally.column(held), domains)
        if not _repels(held):
            near = by_domain(cluster.count(held.term.pod_selector(cluster)), domains)
            alone = amounts * (near == 0)
            amounts = alone.max() - alone
        yield _breach("another pod's", held, amounts[domains])


def _repels(held: HeldTerm) -> bool:
    return held.role is Role.REPELS or held.weight < 0


def _breach(whose: str, held: HeldTerm, amounts: Ints) -> Breach:
    is_hard = held.role is not Role.PREFERS
    kind = f"{'required' if is_hard else 'preferred'} {'anti-' * _repels(held)}affinity"
    rule = f"{whose} {kind} by {held.term.spec.topology_key}"
    return Breach(rule, is_hard, amounts * (abs(held.weight) or 1))
