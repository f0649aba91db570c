"""The newest known version of every claim, and allocations that are not written yet."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple
from weakref import WeakValueDictionary

from berth.framework import Cluster, Pod, Signal
from berth_plugins.upstream.dynamic_resources.demand import Demands
from berth_plugins.upstream.dynamic_resources.inventory import Inventory
from berth_plugins.upstream.dynamic_resources.model import (
    FINALIZER,
    Allocation,
    DeviceId,
    Holding,
    ResourceClaim,
)
from berth_plugins.upstream.dynamic_resources.turns import Turns
from berth_plugins.upstream.dynamic_resources.waiters import ANY_DEVICE, Waiters

ClaimKey = tuple[str, str]


class Hold(NamedTuple):
    """An allocation that is not written yet."""

    allocation: Allocation
    #: One for each pod that was placed with it. Whichever comes first writes it.
    users: set[object]
    #: Whether more may join. A gang writes nothing until all its members are placed.
    is_open: bool


class Ledger:
    """One for all profiles. A device is taken from Reserve until its claim is known to be free."""

    def __init__(self, cluster: Cluster) -> None:
        self.inventory = Inventory(cluster)
        self.demands = Demands(cluster)
        self.turns = Turns()
        self.waiters = Waiters()
        self.signal = Signal()
        self.claims: dict[ClaimKey, ResourceClaim] = {}
        #: By the claim's UID.
        self.holds: dict[str, Hold] = {}
        #: The UIDs of the claims for extended resources that Berth is about to delete.
        self.doomed: set[str] = set()
        #: The claims that have each device, or a share of it.
        self.holders: dict[DeviceId, set[ClaimKey]] = {}
        #: Told of each change to `claims`, with the old and the new.
        self.followers: list[Callable[[ResourceClaim | None, ResourceClaim | None], None]] = []
        #: Rids the inventory of all that an `Outlook` has supposed.
        self.restore: Callable[[], None] = lambda: None
        #: By a pod's namespace and UID, the names of the claims for its extended resources.
        self._made_for: dict[tuple[str, str], set[str]] = {}
        self._awaited: dict[ClaimKey, list[asyncio.Future[None]]] = {}
        self._ahead_of_watch: set[ClaimKey] = set()
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def observe(self, key: ClaimKey, claim: ResourceClaim | None) -> None:
        """From the watch."""
        if key in self._ahead_of_watch:
            if claim is not None and _supersedes(self.claims[key], claim):
                return
            self._ahead_of_watch.remove(key)
        self._replace(key, claim)

    def learn(self, claim: ResourceClaim) -> None:
        """From a reply of the API server, which may be ahead of the watch or behind it."""
        key = key_of(claim)
        if key in self.claims and _supersedes(claim, self.claims[key]):
            self._ahead_of_watch.add(key)
            self._replace(key, claim)

    def latest(self, claim: ResourceClaim) -> ResourceClaim | None:
        known = self.claims.get(key_of(claim))
        return known if known is not None and known.uid == claim.uid else None

    def made_for(self, pod: Pod) -> list[ResourceClaim]:
        """The claims for its extended resources that are Berth's to delete."""
        names = sorted(self._made_for.get((pod.namespace, pod.uid), ()))
        return [
            each
            for each in (self.claims[pod.namespace, name] for name in names)
            if each.has_no_consumer_but(pod.uid)
            and (each.metadata.deletion_timestamp is None or FINALIZER in each.metadata.finalizers)
        ]

    def adoptable(self, namespace: str, pod_uid: str, name: str) -> ResourceClaim | None:
        """That claim, if it was made and allocated for the pod, and will stay."""
        claim = self.claims.get((namespace, name))
        if claim is None or claim.made_for != pod_uid or claim.status.allocation is None:
            return None
        return None if claim.uid in self.doomed or claim.metadata.deletion_timestamp else claim

    def doom(self, claims: list[ResourceClaim]) -> None:
        self.doomed |= {each.uid for each in claims}
        self.signal.bump()

    @contextmanager
    def next_change(self, keys: set[ClaimKey]) -> Iterator[asyncio.Future[None]]:
        """A future for the next new version, or the deletion, of one of these claims."""
        future: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        for key in keys:
            self._awaited.setdefault(key, []).append(future)
        try:
            yield future
        finally:
            for key in keys:
                self._awaited[key].remove(future)
                if not self._awaited[key]:
                    del self._awaited[key]

    def hold(
        self, claim: ResourceClaim, allocation: Allocation, user: object, *, is_open: bool
    ) -> None:
        if claim.uid not in self.holds:
            self.holds[claim.uid] = Hold(allocation, set(), is_open)
            self._exchange([], allocation.holdings(claim.uid))
        self.holds[claim.uid].users.add(user)

    def release(self, claim: ResourceClaim, user: object) -> None:
        if (hold := self.holds.get(claim.uid)) is None:
            return
        hold.users.discard(user)
        if not hold.users:
            del self.holds[claim.uid]
            self._exchange(hold.allocation.holdings(claim.uid), [])
            self.waiters.wake(key_of(claim))

    def hand_over(self, draft: ResourceClaim, claim: ResourceClaim) -> None:
        """Hold the draft's devices for the claim that was made from it. None comes free."""
        self.holds[claim.uid] = self.holds.pop(draft.uid)
        allocation = self.holds[claim.uid].allocation
        self.inventory.exchange(allocation.holdings(draft.uid), allocation.holdings(claim.uid))

    def lock(self, claim: ResourceClaim) -> asyncio.Lock:
        """For writing to a claim, so that the pods that share it do not conflict."""
        return self._locks.setdefault(claim.uid, asyncio.Lock())

    def _replace(self, key: ClaimKey, new: ResourceClaim | None) -> None:
        old = self.claims.get(key)
        if old is new:
            return
        self.restore()
        if old is not None:
            self.demands.forget(old)
        if new is None:
            del self.claims[key]
        else:
            self.claims[key] = new
        self._index(key, old, new)
        for tell in self.followers:
            tell(old, new)
        for future in self._awaited.get(key, ()):
            if not future.done():
                future.set_result(None)
        self._exchange(taken_by(old), taken_by(new))
        if new is not None and (old is None or _may_help(old, new)):
            self.waiters.wake(key)

    def _index(self, key: ClaimKey, old: ResourceClaim | None, new: ResourceClaim | None) -> None:
        for device in {each.device for each in taken_by(old)}:
            self.holders[device].remove(key)
            if not self.holders[device]:
                del self.holders[device]
        for each in taken_by(new):
            self.holders.setdefault(each.device, set()).add(key)
        if old is not None and old.made_for:
            (names := self._made_for[old.namespace, old.made_for]).remove(old.name)
            if not names:
                del self._made_for[old.namespace, old.made_for]
        if new is not None and new.made_for:
            self._made_for.setdefault((new.namespace, new.made_for), set()).add(new.name)

    def _exchange(self, returned: list[Holding], taken: list[Holding]) -> None:
        self.signal.bump()
        if self.inventory.exchange(returned, taken):
            self.waiters.wake(ANY_DEVICE)


def key_of(claim: ResourceClaim) -> ClaimKey:
    return claim.metadata.namespace, claim.metadata.name


def taken_by(claim: ResourceClaim | None) -> list[Holding]:
    allocation = claim and claim.status.allocation
    return allocation.holdings(claim.uid) if claim and allocation else []


def _supersedes(claim: ResourceClaim, other: ResourceClaim) -> bool:
    versions = int(claim.metadata.resource_version), int(other.metadata.resource_version)
    return claim.uid == other.uid and versions[0] > versions[1]


def _may_help(old: ResourceClaim, new: ResourceClaim) -> bool:
    return (
        old.uid != new.uid
        or old.metadata.owner_references != new.metadata.owner_references
        or old.status.allocation != new.status.allocation
        or old.status.devices != new.status.devices
        or not set(old.status.reserved_for) <= set(new.status.reserved_for)
    )
