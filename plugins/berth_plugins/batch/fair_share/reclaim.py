"""Whom a pod may evict, where tenants have guarantees, weights or minimum run times."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence

from berth.framework import Cluster, EvictionRule, Pod
from berth_plugins.batch.fair_share.ledger import Ledger
from berth_plugins.batch.fair_share.min_run_times import MinRunTimes
from berth_plugins.batch.fair_share.tenant import add
from berth_plugins.batch.fair_share.terms import is_unpreemptible
from berth_plugins.batch.fair_share.weights import Weights
from berth_plugins.batch.gangs.terms import Disruption, disruption_of, gang_key
from berth_plugins.batch.gangs.unborn.room import Room
from berth_plugins.batch.gangs.unborn.stand_ins import is_stand_in
from berth_plugins.upstream.preemption.protection import SYSTEM_CRITICAL


def eviction_rule(cluster: Cluster, preemptor: Pod, *, at_ceiling: bool) -> EvictionRule | None:
    """Only a pod that stays within its guarantee or share reclaims, so no victim can strike back.

    At a ceiling, priority counts only within the pod's own tenant.
    """
    ledger, priority = cluster.shared(Ledger), preemptor.spec.priority
    if priority >= SYSTEM_CRITICAL:
        return None
    own, weights = ledger.tenant_of(preemptor), cluster.shared(Weights)
    others = [each for each in ledger.tenants.values() if each is not own]
    protected = frozenset(each.name for each in others if at_ceiling or each.terms.guarantee)
    may_reclaim = own.terms.guarantee or weights.applies_to(own)
    claimed = _claimed(ledger, preemptor) if may_reclaim else Counter()
    lenders: frozenset[str] = frozenset()
    if own.stays_within_guarantee(claimed):
        # A pod that is leaving anyway is the best victim of all.
        lenders = frozenset(
            each.name
            for each in others
            if each.terms.is_reclaimable and (each.borrows(each.used) or each.leaving["pods"])
        )
    givers = weights.givers(own, claimed) - lenders
    young, young_to_others = cluster.shared(MinRunTimes).young()
    spares = young or young_to_others or any(each.unpreemptible for each in (own, *others))
    if not (protected or lenders or givers or spares or at_ceiling):
        return None

    def is_outranked(pod: Pod, name: str) -> bool:
        return pod.spec.priority < priority and name not in protected

    def may_evict(pod: Pod) -> bool:
        name = ledger.name_of(pod)
        is_young = pod.uid in (young if name == own.name else young_to_others)
        if (is_young or is_unpreemptible(pod, name)) and not pod.terminating:
            return False
        if name in lenders:
            return pod.spec.priority < SYSTEM_CRITICAL
        # A more urgent victim would take its room back by priority.
        return is_outranked(pod, name) or (name in givers and pod.spec.priority <= priority)

    def is_taken_by_weight(pod: Pod) -> bool:
        return (name := ledger.name_of(pod)) in givers and not is_outranked(pod, name)

    loans = _Loans(cluster, ledger, own.name)

    def allows(victims: Sequence[Pod]) -> bool:
        return loans.are_all_borrowed(victims) and (
            not givers or weights.stay_ahead(own, claimed, victims, is_taken_by_weight)
        )

    # It matters whose pods are its own only where some are young.
    ages = (own.name, young, young_to_others) if young or young_to_others else None
    key = priority, lenders, givers, protected, ledger.moves, ages
    return EvictionRule(key, may_evict, allows, ledger.condemn, not (lenders or givers))


def is_promised_room(ledger: Ledger, pod: Pod, rival: Pod) -> bool:
    """Whether the pod stays within a guarantee that its rival has no part in."""
    shared = ledger.tenant_of(rival).path
    apart = [t for t in ledger.tenant_of(pod).path if t.terms.guarantee and t not in shared]
    wanted = _claimed(ledger, pod) if apart else {}
    return any(each.stays_within_guarantee(wanted) for each in apart)


def borrowed_rooms(ledger: Ledger, pod: Pod, rooms: Iterable[Room]) -> list[Room]:
    """Of those held for unborn members, the ones whose pods it could evict if they ran."""

    def is_borrowed(room: Room) -> bool:
        holder = ledger.tenant_of(room.leader)
        coming = sum(
            (a for each, a in ledger.promised.items() if each.tenant == holder.name), Counter[str]()
        )
        is_above = holder.borrows(pod.requests, {name: -amount for name, amount in coming.items()})
        return holder.terms.is_reclaimable and is_above

    if not ledger.tenant_of(pod).has_guarantee:
        return []
    return [
        each for each in rooms if is_promised_room(ledger, pod, each.leader) and is_borrowed(each)
    ]


def reclaimed_nodes(cluster: Cluster, ledger: Ledger, pod: Pod) -> set[str]:
    """Where less urgent pods wait for their guarantee, which priority may not take from them."""
    own, priority = ledger.tenant_of(pod), pod.spec.priority
    owed = {
        each.tenant
        for each, amounts in ledger.promised.items()
        if each.priority < priority
        and each.tenant != own.name
        and ledger.tenant(each.tenant).stays_within_guarantee(amounts)
    }
    if not owed or own.stays_within_guarantee(_claimed(ledger, pod)):
        return set()
    return {
        node_name
        for other, node_name in cluster.nominated.values()
        if other.spec.priority < priority
        and not is_stand_in(other)
        and ledger.name_of(other) in owed
    }


def _claimed(ledger: Ledger, pod: Pod) -> Counter[str]:
    """The demand of the pod or its gang, and of its tenant's pods that room is being made for."""
    total, name = ledger.demand_of_work(pod), ledger.name_of(pod)
    for each, amounts in ledger.promised_to_others(pod):
        if each.tenant == name:
            total.update(amounts)
    return total


class _Loans:
    """Weighs the sets of victims of one search, which meets the same pods again and again."""

    def __init__(self, cluster: Cluster, ledger: Ledger, own: str) -> None:
        self._cluster, self._ledger, self._own = cluster, ledger, own
        #: By UID: the pod's lenders, each with the gang or pod that goes as one; and what it holds.
        self._known: dict[str, tuple[list[tuple[str, Hashable]], dict[str, int]]] = {}

    def are_all_borrowed(self, victims: Sequence[Pod]) -> bool:
        """Each pod or gang must go while its tenant still holds more than its guarantee."""
        units: dict[tuple[str, Hashable], dict[str, int]] = defaultdict(dict)
        for pod in victims:
            keys, amounts = self._known.get(pod.uid) or self._read(pod)
            for key in keys:
                add(units[key], amounts, 1)
        taken: dict[str, dict[str, int]] = defaultdict(dict)
        for (name, _), amounts in units.items():
            if not self._ledger.tenant(name).borrows(amounts, taken[name]):
                return False
            add(taken[name], amounts, 1)
        return True

    def _read(self, pod: Pod) -> tuple[list[tuple[str, Hashable]], dict[str, int]]:
        ledger, shared = self._ledger, self._ledger.tenant(self._own).path
        gang = gang_key(pod)
        goes_alone = gang is None or disruption_of(self._cluster, gang) is Disruption.SINGLE
        keys: list[tuple[str, Hashable]] = [
            (each.name, pod.uid if goes_alone else gang)
            for each in ledger.tenant_of(pod).path
            if each.terms.guarantee and each not in shared and not ledger.is_leaving(pod)
        ]
        self._known[pod.uid] = keys, ledger.demand(pod, with_held_claims=True)
        return self._known[pod.uid]
