"""What each tenant uses, waits for and is owed."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from math import exp
from typing import Any

from berth.framework import NAMESPACES, Cluster, Context, KubeObject, Placement, Pod, Resource
from berth_plugins.fair_share.terms import (
    QUEUES,
    QUOTAS,
    Terms,
    queue_terms,
    quota_terms,
    weight_of,
)
from berth_plugins.gangs.objects import VOLCANO_GROUPS
from berth_plugins.gangs.terms import MalformedError, Source, gang_key

_QUEUE_NAME = "scheduling.volcano.sh/queue-name"


@dataclass(eq=False)
class Tenant:
    name: str
    terms: Terms
    #: Its ancestors, the highest first, and then itself. The accounts include descendants' pods.
    path: list["Tenant"] = field(default_factory=list)
    used: Counter[str] = field(default_factory=Counter)
    pending: int = 0
    debt: float = 0.0
    share: float = 0.0
    dominant: tuple[float, str] | None = None


def demand(pod: Pod) -> dict[str, int]:
    return {name: amount for name, amount in pod.requests.items() if amount} | {"pods": 1}


class Ledger:
    """One for all profiles."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.tenants: dict[str, Tenant] = {}
        self.warn: Callable[[Resource[Any], KubeObject, str], None] = lambda *_: None
        self.is_stale = False
        self._pending: dict[str, Pod] = {}
        self._charged: dict[str, tuple[Tenant, dict[str, int] | None]] = {}
        self._capacity: dict[str, int] = {}
        self._accrued_at: float | None = None
        cluster.follow_placed(self._placed_changed)
        cluster.follow_pending(self._pending_changed)

    def name_of(self, pod: Pod) -> str:
        queue = pod.annotations.get(_QUEUE_NAME)
        if (key := gang_key(pod)) and key.source is Source.VOLCANO:
            group = self._cluster.objects(VOLCANO_GROUPS).get(key.name, key.namespace)
            queue = (group.spec.queue if group else "") or queue
        return f"queue/{queue}" if queue else pod.namespace

    def tenant(self, name: str) -> Tenant:
        if self.is_stale:
            self._rebuild()
        return self.tenants.get(name) or self._open(name)

    def use(self, tenant: Tenant) -> tuple[float, str]:
        """Its largest fraction of any resource, and which that is."""
        if tenant.dominant is None:
            for name in tenant.used.keys() - self._capacity.keys():
                if total := int(self._cluster.allocatable(name).values.sum()):
                    self._capacity[name] = total
            parts = [
                (n / self._capacity[r], r)
                for r, n in tenant.used.items()
                if n and r in self._capacity
            ]
            tenant.dominant = max(parts, default=(0.0, ""))
        return tenant.dominant

    def accrue(self, context: Context, window: float) -> None:
        """Debt is the mean shortfall against siblings while pods wait, fading over the window."""
        if self.is_stale:
            self._rebuild()
        now = context.now()
        kept = 1.0 if self._accrued_at is None else exp((self._accrued_at - now) / window)
        self._accrued_at = now
        self._capacity.clear()
        families: dict[str, list[Tenant]] = defaultdict(list)
        for tenant in sorted(self.tenants.values(), key=lambda each: len(each.path)):
            tenant.dominant, tenant.share = None, 0.0
            tenant.debt *= kept
            if tenant.pending or tenant.used["pods"]:
                families[tenant.terms.parent].append(tenant)
        for parent, siblings in families.items():
            weights = sum(each.terms.weight for each in siblings)
            uses = sum(self.use(each)[0] for each in siblings)
            for each in siblings:
                part = each.terms.weight / weights
                each.share = part * (self.tenants[parent].share if parent else 1.0)
                if each.pending and not each.terms.refusal:
                    shortfall = part * uses - self.use(each)[0]
                    each.debt = max(each.debt + (1 - kept) * shortfall, 0.0)

    def is_due(self, now: float) -> bool:
        return self._accrued_at is None or now - self._accrued_at >= 1

    def _rebuild(self) -> None:
        earlier, self.tenants, self._charged, self.is_stale = self.tenants, {}, {}, False
        for uid in [*self._cluster.placements, *self._pending]:
            self._recharge(uid)
        for quota in self._cluster.objects(QUOTAS):
            self.tenant(quota.namespace)
        for name in earlier.keys() & self.tenants.keys():
            self.tenants[name].debt = earlier[name].debt

    def _open(self, name: str, below: tuple[str, ...] = ()) -> Tenant:
        terms = self._terms(name)
        if terms.parent in (*below, name):
            terms = Terms(refusal=("InvalidQuota", f"{name} is its own ancestor. Fix spec.parent"))
        tenant = Tenant(name, terms)
        if parent := terms.parent:
            tenant.path += (self.tenants.get(parent) or self._open(parent, (*below, name))).path
        tenant.path.append(tenant)
        self.tenants[name] = tenant
        return tenant

    def _terms(self, name: str) -> Terms:
        objects = self._cluster.objects
        resource: Resource[Any] = QUEUES
        item: KubeObject | None = None
        try:
            if name.startswith("queue/"):
                item = queue = objects(QUEUES).get(name.removeprefix("queue/"))
                if queue is None and name != "queue/default":
                    return Terms(refusal=("WaitingForQueue", f"{name!a} does not exist"))
                return queue_terms(queue) if queue else Terms()
            resource, item = NAMESPACES, objects(NAMESPACES).get(name)
            terms = Terms(weight_of(item) if item else 1.0)
            for number, quota in enumerate(objects(QUOTAS).in_namespace(name)):
                resource, item = QUOTAS, quota
                if number:
                    raise MalformedError("the namespace has several ElasticQuotas. Keep one")
                terms = quota_terms(quota)._replace(weight=terms.weight)
            return terms
        except MalformedError as error:
            assert item is not None
            message = f"{resource.kind} {item.name}: {error}"
            self.warn(resource, item, message)
            return Terms(refusal=("InvalidQuota", message))

    def _placed_changed(self, old: Placement | None, new: Placement | None) -> None:
        if placement := new or old:
            self._recharge(placement.pod.uid)

    def _pending_changed(self, old: Pod | None, new: Pod | None) -> None:
        if new is not None:
            self._pending[new.uid] = new
            self._recharge(new.uid)
        elif old is not None:
            self._pending.pop(old.uid, None)
            self._recharge(old.uid)

    def _recharge(self, uid: str) -> None:
        if self.is_stale:
            return
        if charge := self._charged.pop(uid, None):
            _book(*charge, -1)
        placement = self._cluster.placements.get(uid)
        if pod := placement.pod if placement else self._pending.get(uid):
            self._charged[uid] = self.tenant(self.name_of(pod)), demand(pod) if placement else None
            _book(*self._charged[uid], 1)


def _book(tenant: Tenant, amounts: dict[str, int] | None, sign: int) -> None:
    for each in tenant.path:
        if amounts is None:
            each.pending += sign
        else:
            each.dominant = None
            for name, amount in amounts.items():
                each.used[name] += sign * amount
