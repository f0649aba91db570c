"""What each tenant uses, waits for and is owed."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from berth.framework import Cluster, Placement, Pod
from berth_plugins.fair_share.tenant import Standing, Tenant, demand
from berth_plugins.fair_share.terms import QUEUE_PREFIX, Terms, read_terms
from berth_plugins.gangs.objects import VOLCANO_GROUPS
from berth_plugins.gangs.terms import Source, gang_key

_QUEUE_NAME = "scheduling.volcano.sh/queue-name"
_ACCRUAL_SECONDS = 1.0
# A victim that is not seen to terminate by then has been spared.
_EVICTION_SECONDS = 60.0


class _Charge(NamedTuple):
    tenant: Tenant
    #: None while it has no node.
    pod: Pod | None
    is_leaving: bool = False


class Ledger:
    """One for all profiles."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.tenants: dict[str, Tenant] = {}
        self.now: Callable[[], float] = lambda: 0.0
        self.window = 600.0
        self._pending: dict[str, Pod] = {}
        self._charges: dict[str, _Charge] = {}
        self._condemned: dict[str, float] = {}
        self._capacity: dict[str, int] = {}
        self._accrued_at: float | None = None
        cluster.follow_placed(self._placed_changed)
        cluster.follow_pending(self._pending_changed)

    def name_of(self, pod: Pod) -> str:
        queue = pod.annotations.get(_QUEUE_NAME)
        if (key := gang_key(pod)) and key.source is Source.VOLCANO:
            group = self._cluster.objects(VOLCANO_GROUPS).get(key.name, key.namespace)
            queue = (group.spec.queue if group else "") or queue
        return QUEUE_PREFIX + queue if queue else pod.namespace

    def tenant(self, name: str) -> Tenant:
        return self.tenants.get(name) or self._open(name)

    def tenant_of(self, pod: Pod) -> Tenant:
        return self.tenant(self.name_of(pod))

    def is_leaving(self, pod: Pod) -> bool:
        return pod.terminating or pod.uid in self._condemned

    def condemn(self, victims: Iterable[Pod]) -> None:
        """The watch shows an eviction only after the next one may have been planned."""
        for victim in victims:
            self._condemned[victim.uid] = self.now()
            self.recharge(victim.uid)

    def reread(self, name: str) -> None:
        """Call when an object that gives a tenant's terms has changed."""
        tenant, terms = self.tenant(name), read_terms(self._cluster, name)
        if terms.parent == tenant.terms.parent:
            tenant.terms, tenant.standing = terms, None
            return
        earlier, self.tenants = self.tenants, {}
        uids, self._charges = list(self._charges), {}
        for each in earlier.values():
            self.tenant(each.name).debt = each.debt
        for uid in uids:
            self.recharge(uid)

    def standing(self, tenant: Tenant) -> Standing:
        if tenant.standing is None:
            parts = [
                (amount / total, name)
                for name, amount in tenant.used.items()
                if amount and (total := self._total(name))
            ]
            use, resource = max(parts, default=(0.0, ""))
            guarantee = tenant.terms.guarantee
            is_owed = any(guarantee.values()) and all(
                tenant.used[name] < least for name, least in guarantee.items() if least
            )
            rank = not is_owed, (use - tenant.debt.value) / tenant.terms.weight
            tenant.standing = Standing(use, resource, rank)
        return tenant.standing

    def accrue(self, *, at_once: bool = False) -> None:
        """Book the time that has passed, at the accounts as they stood. Call it before a change."""
        now, since = self.now(), self._accrued_at
        if not at_once and since is not None and now - since < _ACCRUAL_SECONDS:
            return
        self._accrued_at = now
        self._capacity.clear()
        families: dict[str, list[Tenant]] = defaultdict(list)
        for tenant in sorted(self.tenants.values(), key=lambda each: len(each.path)):
            tenant.standing, tenant.share = None, 0.0
            if tenant.pending or tenant.used["pods"]:
                families[tenant.terms.parent].append(tenant)
        shortfalls: dict[Tenant, float] = {}
        for parent, siblings in families.items():
            whole = self.tenants[parent].share if parent else 1.0
            weights = sum(each.terms.weight for each in siblings)
            for each in siblings:
                each.share = whole * each.terms.weight / weights
            shortfalls |= self._shortfalls(siblings)
        for tenant in self.tenants.values():
            tenant.debt.advance(
                now if since is None else since, now, shortfalls.get(tenant, 0), self.window
            )
            tenant.standing = None
        self._tidy(now)

    def recharge(self, uid: str) -> None:
        if charge := self._charges.pop(uid, None):
            _book(charge, -1)
        if (placement := self._cluster.placements.get(uid)) is not None:
            pod = placement.pod
            self._charges[uid] = _Charge(self.tenant_of(pod), pod, self.is_leaving(pod))
        elif uid in self._pending:
            self._charges[uid] = _Charge(self.tenant_of(self._pending[uid]), None)
        else:
            return
        _book(self._charges[uid], 1)

    def _shortfalls(self, siblings: list[Tenant]) -> dict[Tenant, float]:
        """Among those that wait, and those that hold more than one of them for their weight."""
        uses = {each: self.standing(each).use for each in siblings}
        waiting = [each for each in siblings if each.pending and not each.terms.refusal]
        if not waiting:
            return {}
        lowest = min(uses[each] / each.terms.weight for each in waiting)
        rivals = [each for each in siblings if uses[each] / each.terms.weight >= lowest]
        level = sum(uses[each] for each in rivals) / sum(each.terms.weight for each in rivals)
        return {each: level * each.terms.weight - uses[each] for each in waiting}

    def _tidy(self, now: float) -> None:
        for uid, when in list(self._condemned.items()):
            if now - when > _EVICTION_SECONDS:
                del self._condemned[uid]
                self.recharge(uid)
        parents = {each.terms.parent for each in self.tenants.values()}
        for name, each in list(self.tenants.items()):
            is_promised = each.terms.guarantee or each.terms.ceiling or name in parents
            if not (each.pending or each.used["pods"] or each.debt.value or is_promised):
                del self.tenants[name]

    def _total(self, resource: str) -> int:
        # A zero is not kept, since the nodes may only be yet to arrive.
        if not self._capacity.get(resource):
            self._capacity[resource] = int(
                self._cluster.allocatable(resource).values.sum(dtype=float)
            )
        return self._capacity[resource]

    def _open(self, name: str, below: tuple[str, ...] = ()) -> Tenant:
        terms = read_terms(self._cluster, name)
        if terms.parent in (*below, name):
            terms = Terms(refusal=("InvalidQuota", f"{name} is its own ancestor. Fix spec.parent"))
        tenant = Tenant(name, terms)
        if parent := terms.parent:
            tenant.path += (self.tenants.get(parent) or self._open(parent, (*below, name))).path
        tenant.path.append(tenant)
        self.tenants[name] = tenant
        return tenant

    def _placed_changed(self, old: Placement | None, new: Placement | None) -> None:
        if placement := new or old:
            if not self._cluster.is_supposing:
                self.accrue()
            self.recharge(placement.pod.uid)

    def _pending_changed(self, old: Pod | None, new: Pod | None) -> None:
        self.accrue()
        if new is not None:
            self._pending[new.uid] = new
            self.recharge(new.uid)
        elif old is not None:
            self._pending.pop(old.uid, None)
            self.recharge(old.uid)


def _book(charge: _Charge, sign: int) -> None:
    amounts = demand(charge.pod) if charge.pod else {}
    for each in charge.tenant.path:
        each.pending += sign * (charge.pod is None)
        for name, amount in amounts.items():
            each.standing = None
            each.used[name] += sign * amount
            each.leaving[name] += sign * amount * charge.is_leaving
