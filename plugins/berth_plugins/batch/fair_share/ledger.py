"""Books what each tenant uses, waits for and is promised."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import NamedTuple

from berth.framework import Cluster, Group, Node, Placement, Pod
from berth_plugins.batch.fair_share.devices import CLAIMED_PREFIX, ClaimKey, Devices, claims_of
from berth_plugins.batch.fair_share.membership import tenant_name
from berth_plugins.batch.fair_share.shares import share_out
from berth_plugins.batch.fair_share.tenant import Standing, Tenant, add
from berth_plugins.batch.fair_share.tenant_tree import TenantTree
from berth_plugins.batch.fair_share.terms import (
    QUEUE_PREFIX,
    QUOTAS,
    is_queue,
    is_unpreemptible,
)
from berth_plugins.batch.gangs.terms import GangKey, gang_key

_ACCRUAL_SECONDS = 1.0
_FEW_TENANTS = 20
# A victim that is not seen to terminate by then has been spared.
_EVICTION_SECONDS = 60.0


class _Charge(NamedTuple):
    """For a pod, or for a claim, which counts once however many of a tenant's pods share it."""

    tenant: str
    namespace: str
    #: None for a pod that has no node.
    amounts: Mapping[str, int] | None
    is_leaving: bool = False
    claims: Iterable[ClaimKey] = ()
    priority: int = 0
    is_unpreemptible: bool = False


class Claimant(NamedTuple):
    """Pods that have the same right to their tenant's quota."""

    tenant: str
    namespace: str
    priority: int
    gang: GangKey | None


def work_of(pod: Pod) -> Hashable:
    return gang_key(pod) or pod.uid


class Ledger(TenantTree):
    """One for all profiles."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        #: What all pods hold; those in Volcano's Queues; and those in any Queue, by namespace.
        self.in_use: Counter[str] = Counter()
        self.in_any_queue: Counter[str] = Counter()
        self.in_queues: dict[str, Counter[str]] = {}
        #: What the nominated pods will hold, stand-ins for a gang's future members among them.
        self.promised: dict[Claimant, Counter[str]] = {}
        #: The UIDs of the pods that are leaving, and of the others by tenant and priority.
        self.leavers: dict[str, None] = {}
        self.stayers: dict[str, dict[int, dict[str, None]]] = {}
        #: By UID, when each pending pod came.
        self.pending_since: dict[str, float] = {}
        #: The group of the pod that was last at PreFilter.
        self.group: Group | None = None
        #: How often a placed pod has changed tenant.
        self.moves = 0
        #: Called when quota comes free though no pod has left.
        self.on_room: list[Callable[[], None]] = []
        self.now: Callable[[], float] = lambda: 0.0
        self.window = 600.0
        self._devices = Devices(cluster)
        self._pending: dict[str, Pod] = {}
        self._charges: dict[str, _Charge] = {}
        #: For each claim, the charges of the placed pods that use it, by UID.
        self._users: dict[ClaimKey, dict[str, _Charge]] = {}
        self._claim_charges: dict[ClaimKey, dict[str, _Charge]] = {}
        self._promises: dict[str, tuple[Claimant, dict[str, int]]] = {}
        self._members: tuple[Group | None, dict[str, frozenset[tuple[str, int]]]] = None, {}
        self._condemned: dict[str, float] = {}
        self._allocatable: Counter[str] = Counter()
        self._accrued_at: float | None = None
        self._changes = 0
        cluster.follow_placed(self._placed_changed)
        cluster.follow_committed(self._committed)
        cluster.follow_nominated(self._nominated_changed)
        cluster.follow_pending(self._pending_changed)
        cluster.follow_nodes(self._node_changed)

    def name_of(self, pod: Pod) -> str:
        return tenant_name(self._cluster, pod)

    def claimant(self, pod: Pod) -> Claimant:
        return Claimant(self.name_of(pod), pod.namespace, pod.spec.priority, gang_key(pod))

    def tenant_of(self, pod: Pod) -> Tenant:
        return self.tenant(self.name_of(pod))

    def is_leaving(self, pod: Pod) -> bool:
        return pod.terminating or pod.uid in self._condemned

    def condemn(self, victims: Iterable[Pod]) -> None:
        """The watch shows an eviction only after the next one may have been planned."""
        for victim in victims:
            self._condemned[victim.uid] = self.now()
            self.recharge(victim.uid)

    def has_quota(self, namespace: str) -> bool:
        return bool(self._cluster.objects(QUOTAS).in_namespace(namespace))

    def pending_in(self, tenant: Tenant) -> list[str]:
        """With those of its descendants."""
        uids = self._pending if tenant.pending else ()
        return [uid for uid in uids if tenant in self.tenant(self._charges[uid].tenant).path]

    def total_of(self, resource: str) -> int:
        return self._allocatable[resource] + self._devices.total_of(resource)

    def demand(self, pod: Pod, *, with_held_claims: bool = False) -> dict[str, int]:
        """What placing the pod would add to its tenant's account."""
        amounts = self._devices.requested_by(pod, None)
        for key in claims_of(pod):
            if with_held_claims or self.name_of(pod) not in self._claim_charges.get(key, ()):
                add(amounts, self._devices.amounts(key), 1)
        return amounts

    def demand_of_work(self, pod: Pod, *, whole: bool = False) -> Counter[str]:
        """With that of the members that its group needs, and unless `whole`, has not placed yet."""
        total, group = Counter(self.demand(pod)), self.group
        if group is None or group.needed < 2:
            return total
        if self._members[0] is not group:
            shapes = {each.uid: frozenset(self.demand(each).items()) for each in group.members}
            self._members = group, shapes
        shapes = self._members[1]
        if pod.uid not in shapes:
            return total
        placed = () if whole else shapes.keys() & self._cluster.placements.keys()
        others = [shape for uid, shape in shapes.items() if uid != pod.uid and uid not in placed]
        for shape, count in Counter(others[: max(group.needed - len(placed) - 1, 0)]).items():
            add(total, dict(shape), count)
        return total

    def promised_to_others(self, pod: Pod) -> list[tuple[Claimant, Mapping[str, int]]]:
        """Not what is promised to the pod or to its gang."""
        if not self.promised:
            return []
        gang, (own, amounts) = gang_key(pod), self._promises.get(pod.uid, (None, {}))
        return [
            (each, total - Counter(amounts) if each == own else total)
            for each, total in self.promised.items()
            if gang is None or each.gang != gang
        ]

    def freed_by(self, pod: Pod, heir: Pod) -> dict[str, int]:
        """What its tenant gets back if it leaves. A claim that another pod uses stays."""
        charge = self._charges[pod.uid]
        amounts = dict(charge.amounts or {})
        for key in charge.claims:
            if len(self._users[key]) == 1 and key not in claims_of(heir):
                add(amounts, self._devices.amounts(key), 1)
        return amounts

    def standing(self, tenant: Tenant) -> Standing:
        if tenant.standing is None:
            (use, resource), terms = self.dominant(tenant.used), tenant.terms
            rank = not tenant.is_owed, -terms.priority, (use - tenant.debt.value) / terms.weight
            tenant.standing = Standing(use, resource, rank)
        return tenant.standing

    def dominant(self, used: Mapping[str, int]) -> tuple[float, str]:
        """The largest fraction of any resource, and that resource."""
        parts = [
            (amount / totals[name], name)
            for totals in (self._allocatable, self._devices.totals)
            for name in used.keys() & totals.keys()
            if totals[name] and (amount := used[name] - used.get(CLAIMED_PREFIX + name, 0))
        ]
        return max(parts, default=(0.0, ""))

    def accrue(self, *, at_once: bool = False) -> None:
        """Book the time that has passed, at the accounts as they stood. Call it before a change."""
        self._recharge_claims(self._devices.remeasured())
        now, since = self.now(), self._accrued_at
        if not at_once and since is not None:
            # It visits every tenant, so with many of them it waits for about as many changes.
            is_paid_for = self._changes >= len(self.tenants) - _FEW_TENANTS
            if now - since < max(_ACCRUAL_SECONDS, 0 if is_paid_for else self.window / 4):
                return
        self._accrued_at, self._changes = now, 0
        self.version += 1
        shortfalls = share_out(self.tenants, lambda each: self.standing(each).use)
        for tenant in self.tenants.values():
            tenant.debt.advance(
                now if since is None else since, now, shortfalls.get(tenant, 0), self.window
            )
            tenant.standing = None
        self._tidy(now)

    def recharge(self, uid: str) -> None:
        old, new = self._charges.pop(uid, None), self._charge_for(uid)
        self._changes += 1
        if uid in self._promises:
            self._promise(uid)
        if old is not None:
            self._index(uid, old, is_present=False)
            self._book(old, -1)
            for key in old.claims:
                del self._users[key][uid]
        if new is not None:
            self._charges[uid] = new
            self._index(uid, new, is_present=True)
            self._book(new, 1)
            for key in new.claims:
                self._users.setdefault(key, {})[uid] = new
        self._recharge_claims({key for each in (old, new) if each for key in each.claims})
        self.moves += bool(old and new and old.amounts and old.tenant != new.tenant)

    def recharge_namespace(self, namespace: str) -> list[str]:
        """Returns the UIDs of its pods."""
        uids = [uid for uid, charge in self._charges.items() if charge.namespace == namespace]
        for uid in uids:
            self.recharge(uid)
        self.recharge_promises(namespace)
        return uids

    def recharge_promises(self, namespace: str) -> None:
        """Stand-ins have no charge of their own, and may be listed before their PodGroup."""
        if any(each.namespace == namespace for each in self.promised):
            for uid in [
                u for u, (each, _) in self._promises.items() if each.namespace == namespace
            ]:
                self._promise(uid)

    def claim_changed(self, key: ClaimKey) -> None:
        if self._recharge_claims([key]):
            self.tell_of_room()

    def classes_changed(self) -> None:
        for uid, (pod, _) in self._cluster.placements.items():
            if any("/" in name for name in pod.requests):
                self.recharge(uid)
        self._recharge_claims(list(self._users))
        self.tell_of_room()

    def _committed(self, old: Placement | None, new: Placement | None) -> None:
        if old is not None and new is None:
            # A victim that was not bound yet goes back to the queue, and may be placed again.
            self._condemned.pop(old.pod.uid, None)

    def _nominated_changed(self, old: Placement | None, new: Placement | None) -> None:
        if nomination := new or old:
            self._promise(nomination.pod.uid)

    def _promise(self, uid: str) -> None:
        self.version += 1
        if (old := self._promises.pop(uid, None)) is not None:
            add(self.promised[old[0]], old[1], -1)
            if not self.promised[old[0]]:
                del self.promised[old[0]]
        if (new := self._cluster.nominated.get(uid)) is not None:
            claimant, amounts = self._promises[uid] = self.claimant(new.pod), self.demand(new.pod)
            add(self.promised.setdefault(claimant, Counter()), amounts, 1)

    def _index(self, uid: str, charge: _Charge, *, is_present: bool) -> None:
        if charge.amounts is None:
            return
        by_priority = self.stayers.setdefault(charge.tenant, {})
        uids = self.leavers if charge.is_leaving else by_priority.setdefault(charge.priority, {})
        if is_present:
            uids[uid] = None
        else:
            del uids[uid]
        if not by_priority.get(charge.priority, True):
            del by_priority[charge.priority]
        if not by_priority:
            del self.stayers[charge.tenant]

    def tell_of_room(self) -> None:
        for callback in self.on_room:
            callback()

    def _recharge_claims(self, keys: Iterable[ClaimKey]) -> bool:
        """Returns whether one now counts for less."""
        has_shrunk = False
        for key in filter(self._users.__contains__, keys):
            users = self._users[key].values()
            amounts = self._devices.amounts(key) if users else Counter()
            for old in self._claim_charges.pop(key, {}).values():
                self._book(old, -1)
                has_shrunk |= not Counter(old.amounts) <= amounts
            if not users:
                del self._users[key]
                continue
            staying = {each.tenant for each in users if not each.is_leaving}
            charges = self._claim_charges[key] = {}
            for name in {each.tenant for each in users}:
                charges[name] = _Charge(name, key[0], amounts, name not in staying)
                self._book(charges[name], 1)
        return has_shrunk

    def _charge_for(self, uid: str) -> _Charge | None:
        if (placement := self._cluster.placements.get(uid)) is not None:
            pod = placement.pod
            name, is_leaving = self.name_of(pod), self.is_leaving(pod)
            amounts = self._devices.requested_by(pod, self._cluster.nodes.get(placement.node_name))
            rights = pod.spec.priority, is_unpreemptible(pod, name)
            return _Charge(name, pod.namespace, amounts, is_leaving, claims_of(pod), *rights)
        waiting = self._pending.get(uid)
        return _Charge(self.name_of(waiting), waiting.namespace, None) if waiting else None

    def _book(self, charge: _Charge, sign: int) -> None:
        path, amounts = self.tenant(charge.tenant).path, charge.amounts
        if amounts is None:
            for each in path:
                each.pending += sign
            return
        self.version += 1
        for each in path:
            each.standing = None
            add(each.used, amounts, sign)
            if charge.is_leaving:
                add(each.leaving, amounts, sign)
            if charge.is_unpreemptible:
                add(each.unpreemptible, amounts, sign)
        add(self.in_use, amounts, sign)
        if charge.tenant.startswith(QUEUE_PREFIX):
            add(self.in_any_queue, amounts, sign)
        if is_queue(charge.tenant):
            add(queued := self.in_queues.setdefault(charge.namespace, Counter()), amounts, sign)
            if not queued:
                del self.in_queues[charge.namespace]

    def _tidy(self, now: float) -> None:
        for uid, when in list(self._condemned.items()):
            if now - when > _EVICTION_SECONDS:
                del self._condemned[uid]
                self.recharge(uid)
        self.forget_idle()

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        add(self._allocatable, old.allocatable if old else {}, -1)
        add(self._allocatable, new.allocatable if new else {}, 1)
        self._changes += len(self.tenants)
        self.version += 1

    def _placed_changed(self, old: Placement | None, new: Placement | None) -> None:
        if placement := new or old:
            self.accrue()
            self.recharge(placement.pod.uid)

    def _pending_changed(self, old: Pod | None, new: Pod | None) -> None:
        self.accrue()
        if new is not None:
            self._pending[new.uid] = new
            self.pending_since.setdefault(new.uid, self.now())
            self.recharge(new.uid)
        elif old is not None:
            self._pending.pop(old.uid, None)
            self.pending_since.pop(old.uid, None)
            self.recharge(old.uid)
