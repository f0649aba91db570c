"""Which Queues hold so much for their weight that they must give some to a sibling."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence

from berth.framework import Cluster, Context, Placement, Pod
from berth_plugins.batch.fair_share.ledger import Ledger
from berth_plugins.batch.fair_share.tenant import Tenant
from berth_plugins.batch.fair_share.terms import is_queue

# Shares that differ by less are equal.
_ROUNDING = 1e-12


class Weights:
    """Get it from `cluster.shared`.

    A Queue gives only while it stays at or above the taker, so it can never take the room back.
    """

    def __init__(self, cluster: Cluster) -> None:
        self._ledger = cluster.shared(Ledger)
        self._context: Context | None = None
        self._givers: dict[Hashable, frozenset[str]] = {}
        self._version = -1
        #: By tenant and demand, the UIDs of the pods that found nobody to take from.
        self._dormant: dict[tuple[str, frozenset[tuple[str, int]]], dict[str, None]] = {}
        self._keys: dict[str, tuple[str, frozenset[tuple[str, int]]]] = {}
        self._is_due = False
        cluster.follow_committed(self._committed)
        cluster.follow_pending(self._pending_changed)

    def enable(self, context: Context) -> None:
        self._context = context

    def applies_to(self, tenant: Tenant) -> bool:
        return self._context is not None and is_queue(tenant.name)

    def givers(self, own: Tenant, wanted: Mapping[str, int]) -> frozenset[str]:
        """The Queues that are ahead of this one even once it has what it wants."""
        if not self.applies_to(own):
            return frozenset()
        if self._version != self._ledger.version:
            self._givers, self._version = {}, self._ledger.version
        if (key := (own.name, frozenset(wanted.items()))) not in self._givers:
            levels: dict[Tenant, float] = {}
            found = []
            for other in list(self._ledger.tenants.values()):
                if other.used and (pair := _siblings(own, other)) and _gives(other, *pair):
                    mine, theirs = pair
                    if mine not in levels:
                        levels[mine] = self._level_with(mine, wanted)
                    level = self._ledger.standing(theirs).use / theirs.terms.weight
                    if level - _allowance(mine, theirs) > levels[mine] + _ROUNDING:
                        found.append(other.name)
            self._givers[key] = frozenset(found)
        return self._givers[key]

    def may_take(self, pod: Pod) -> bool:
        own = self._ledger.tenant_of(pod)
        return self.applies_to(own) and bool(self.givers(own, self._ledger.demand(pod)))

    def stay_ahead(
        self,
        own: Tenant,
        wanted: Mapping[str, int],
        victims: Sequence[Pod],
        is_given: Callable[[Pod], bool],
    ) -> bool:
        """Whether each Queue that gives a pod is still level with the taker without the victims."""
        ledger, giving = self._ledger, set()
        lost: dict[tuple[Tenant, Tenant], Counter[str]] = defaultdict(Counter)
        for pod in victims:
            if not ledger.is_leaving(pod) and (pair := _siblings(own, ledger.tenant_of(pod))):
                lost[pair].update(ledger.demand(pod, with_held_claims=True))
                if is_given(pod):
                    giving.add(pair)
        for mine, theirs in giving:
            left = ledger.dominant(theirs.used - theirs.leaving - lost[mine, theirs])[0]
            level = left / theirs.terms.weight - _allowance(mine, theirs)
            if level < self._level_with(mine, wanted) - _ROUNDING:
                return False
        return True

    def wake_when_behind(self, pod: Pod) -> None:
        """For a pod that failed. Its Queue may fall behind with no room coming free for it."""
        own = self._ledger.tenant_of(pod)
        self._forget(pod.uid)
        if self.applies_to(own) and not self.may_take(pod):
            key = self._keys[pod.uid] = own.name, frozenset(self._ledger.demand(pod).items())
            self._dormant.setdefault(key, {})[pod.uid] = None

    def review(self) -> None:
        if self._context is not None and self._dormant and not self._is_due:
            self._is_due = True
            self._context.spawn(self._wake(self._context))

    async def _wake(self, context: Context) -> None:
        self._is_due = False
        for (name, demand), uids in list(self._dormant.items()):
            if self.givers(self._ledger.tenant(name), dict(demand)):
                context.retry_in_turn(list(uids), self.may_take)

    def _level_with(self, tenant: Tenant, wanted: Mapping[str, int]) -> float:
        used = tenant.used - tenant.leaving + Counter(wanted)
        return self._ledger.dominant(used)[0] / tenant.terms.weight

    def _committed(self, old: Placement | None, new: Placement | None) -> None:
        if old is None or new is None:
            self.review()

    def _pending_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old is not None and new is None:
            self._forget(old.uid)

    def _forget(self, uid: str) -> None:
        if (key := self._keys.pop(uid, None)) is not None:
            del self._dormant[key][uid]
            if not self._dormant[key]:
                del self._dormant[key]


def _siblings(own: Tenant, other: Tenant) -> tuple[Tenant, Tenant] | None:
    """The two, or their ancestors, that have one parent."""
    return next(((a, b) for a, b in zip(own.path, other.path, strict=False) if a is not b), None)


def _gives(other: Tenant, mine: Tenant, theirs: Tenant) -> bool:
    is_reclaimable = is_queue(other.name) and other.terms.is_reclaimable
    return is_reclaimable and theirs.terms.priority <= mine.terms.priority


def _allowance(mine: Tenant, theirs: Tenant) -> float:
    """Room that a Queue was given to catch up with is not taken away again."""
    return max(theirs.debt.value / theirs.terms.weight - mine.debt.value / mine.terms.weight, 0)
