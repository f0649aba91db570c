"""Whether its queue lets a Volcano PodGroup become `Inqueue`, which gets it its pods."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from berth.framework import Cluster, EvictionRule, Pod
from berth.framework.objects import ObjectMeta, PodSpec
from berth_plugins.batch.fair_share.ledger import Claimant, Ledger
from berth_plugins.batch.fair_share.limits import (
    OVER_QUOTA,
    Limit,
    excess,
    is_under,
    limits_on,
    over_ceiling,
)
from berth_plugins.batch.fair_share.quota_victims import Lack, relief_of
from berth_plugins.batch.fair_share.reclaim import eviction_rule
from berth_plugins.batch.fair_share.terms import QUEUE_PREFIX
from berth_plugins.batch.gangs.objects import QUEUE_NAME, PodGroup
from berth_plugins.batch.gangs.phases import Obstacle, Phases
from berth_plugins.batch.gangs.priority import priority_of
from berth_plugins.batch.gangs.terms import GangKey, Source
from berth_plugins.batch.gangs.unborn.promises import Promised
from berth_plugins.batch.gangs.unborn.stand_ins import asking
from berth_plugins.upstream.preemption.protection import Protection
from berth_plugins.upstream.preemption.waiters import Waiters

_Claims = list[tuple[Claimant, Mapping[str, int]]]


class _Evictable(NamedTuple):
    """One tenant's pods, each with what its leaving gives back."""

    pods: list[Pod]
    reliefs: list[Lack]
    total: Lack


class Enqueueing:
    """Get it from `cluster.shared`. The pods are checked again, so it errs towards admitting."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._ledger = cluster, cluster.shared(Ledger)
        self._phases, self._waiters = cluster.shared(Phases), cluster.shared(Waiters)
        self._protection = cluster.shared(Protection)
        # A backlog of groups has each tenant's pods read once, until an account changes.
        self._evictable: dict[Hashable, _Evictable] = {}
        self._version = -1

    def obstacle(
        self, group: PodGroup, wanted: Mapping[str, int], admitted: Promised
    ) -> Obstacle | None:
        """`admitted` is what the groups that are `Inqueue` have yet to ask for."""
        ledger, own = self._ledger, self._claimant(group)
        if group.spec.queue:
            lineage = ledger.root, *(each.terms for each in ledger.tenant(own.tenant).path)
            if refusal := next((each.refusal for each in lineage if each.refusal), None):
                return Obstacle(*refusal)
        limits = [e for e in limits_on(ledger, own.tenant, own.namespace) if e.terms.ceiling]
        if not (wanted and limits):
            return None
        claims = [(self._claimant(each), amounts) for each, amounts in admitted]
        whole = sum(
            (Counter(a) for each, a in claims if each.tenant == own.tenant), Counter(wanted)
        )
        if ledger.tenant(own.tenant).stays_within_guarantee(whole):
            claims = [(each, a) for each, a in claims if not self._is_borrowed(each, a, own)]
        claims += [(each, a) for each, a in ledger.promised.items() if each.gang != own.gang]
        lack = self._lack(own, wanted, limits, claims)
        if not lack or self._could_evict(group, own, whole, lack):
            return None
        name, resource = next(iter(lack))
        limit = next(each for each in limits if each.name == name)
        return Obstacle(OVER_QUOTA, over_ceiling(limit, resource))

    def _claimant(self, group: PodGroup) -> Claimant:
        tenant = QUEUE_PREFIX + group.spec.queue if group.spec.queue else group.namespace
        key = GangKey(group.namespace, group.name, Source.VOLCANO)
        return Claimant(tenant, group.namespace, priority_of(self._cluster, group)[0] or 0, key)

    def _is_borrowed(self, claimant: Claimant, amounts: Mapping[str, int], own: Claimant) -> bool:
        other, more = self._ledger.tenant(claimant.tenant), {k: -n for k, n in amounts.items()}
        is_lender = other.name != own.tenant and other.terms.is_reclaimable
        return is_lender and other.borrows(amounts, more)

    def _lack(
        self, own: Claimant, wanted: Mapping[str, int], limits: Sequence[Limit], claims: _Claims
    ) -> Lack:
        ledger, lack = self._ledger, Lack()
        firm = [(c, a) for c, a in claims if c.tenant != own.tenant or c.priority >= own.priority]
        for limit in limits:
            kept = [a for c, a in firm if is_under(ledger, limit.name, c.tenant, c.namespace)]
            lack.update({(limit.name, k): n for k, n in excess(limit, wanted, kept).items()})
        return lack

    def _could_evict(
        self, group: PodGroup, own: Claimant, whole: Mapping[str, int], lack: Lack
    ) -> bool:
        """Whether its pods will be able to evict enough. `whole` is what its tenant claims."""
        if priority_of(self._cluster, group)[1] == "Never":
            return False
        meta = ObjectMeta(namespace=own.namespace, annotations={QUEUE_NAME: group.spec.queue})
        pod = asking(Pod(meta, PodSpec(priority=own.priority)), "", whole)
        rule = eviction_rule(self._cluster, pod, at_ceiling=True)
        assert rule is not None
        self._waiters.add(pod, self._protection_ended, reclaims=True)
        others = [] if rule.only_lower else self._ledger.stayers.keys() - {own.tenant}
        pools = [self._pool(name, pod, rule, lack) for name in (own.tenant, *sorted(others))]
        if lack - sum((each.total for each in pools), Lack()):
            return False
        lack, taken = lack - pools[0].total, list[Pod]()
        for pool in pools[1:]:
            most = _most_allowed(rule, taken, pool.pods[: _fewest_for(lack, pool.reliefs)])
            taken += pool.pods[:most]
            for relief in pool.reliefs[:most]:
                lack -= relief
        return not lack

    def _pool(self, tenant: str, heir: Pod, rule: EvictionRule, lack: Lack) -> _Evictable:
        ledger = self._ledger
        if self._version != ledger.version:
            self._evictable, self._version = {}, ledger.version
        if (key := (tenant, rule.key, frozenset(lack))) in self._evictable:
            return self._evictable[key]
        pool = self._evictable[key] = _Evictable([], [], Lack())
        for priority, uids in sorted(ledger.stayers.get(tenant, {}).items()):
            for uid in () if rule.only_lower and priority >= heir.spec.priority else uids:
                pod = self._cluster.placements[uid].pod
                if not rule.may_evict(pod) or self._protection.covers(pod):
                    continue
                if relief := relief_of(ledger, pod, heir, lack):
                    pool.pods.append(pod)
                    pool.reliefs.append(relief)
                    pool.total.update(relief)
        return pool

    def _protection_ended(self, uid: str) -> None:
        self._evictable.clear()
        self._phases.room_changed()


def _fewest_for(lack: Lack, reliefs: Sequence[Lack]) -> int:
    for count, relief in enumerate(reliefs):
        if not lack:
            return count
        lack = lack - relief
    return len(reliefs)


def _most_allowed(rule: EvictionRule, taken: list[Pod], pods: list[Pod]) -> int:
    """How many of the first may go beside those that are taken."""
    return bisect_left(range(len(pods)), True, key=lambda n: not rule.allows(taken + pods[: n + 1]))
