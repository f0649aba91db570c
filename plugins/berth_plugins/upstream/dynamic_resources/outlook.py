"""The devices as one pod must see them, where pods wait for others to give some up.

Those of supposed victims are free, and those that nominated pods will need are taken. Both follow
from pods and claims, so a restart loses nothing.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from enum import Enum, auto
from typing import NamedTuple

from berth.framework import Attempt, Cluster, Context, NodeInfo, Placement, Pod
from berth.framework.objects import ObjectMeta
from berth_plugins.batch.gangs.unborn.rooms import Rooms
from berth_plugins.upstream.dynamic_resources.allocator import (
    AllocationError,
    Pick,
    PoolError,
    allocate,
)
from berth_plugins.upstream.dynamic_resources.demand import UnsupportedError
from berth_plugins.upstream.dynamic_resources.ledger import ClaimKey, Ledger, key_of, taken_by
from berth_plugins.upstream.dynamic_resources.model import DeviceClass, Holding, ResourceClaim
from berth_plugins.upstream.dynamic_resources.needs import DeviceKey, NeedsReader
from berth_plugins.upstream.dynamic_resources.pod_claims import NotReadyError, PodClaims
from berth_plugins.upstream.dynamic_resources.releases import Fate, Releases
from berth_plugins.upstream.dynamic_resources.results import allocation_of
from berth_plugins.upstream.dynamic_resources.steps import Meter
from berth_plugins.upstream.dynamic_resources.waiters import ANY_DEVICE

#: A search in a what-if cannot pause, since the what-if would be over by its next turn.
STEPS_WITHOUT_PAUSE = 20_000
_REORDERINGS = 3


class Horizon(Enum):
    """Which allocated claims count as free."""

    NONE = auto()
    #: Those whose pods a transaction has evicted.
    SUPPOSED = auto()
    #: And those whose pods have gone.
    VACATED = auto()
    #: And those whose pods are on their way out.
    LEAVING = auto()


class _Promise(NamedTuple):
    node_name: str
    claims: Collection[ClaimKey] = ()
    holdings: tuple[Holding, ...] = ()
    is_unmet: bool = False
    is_stale: bool = False


class Outlook:
    """Get it from `cluster.shared`. It does nothing until a plugin calls `enable`."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._ledger = cluster.shared(Ledger)
        self._rooms = cluster.shared(Rooms)
        self.releases: Releases | None = None
        #: The profiles in which some plugin makes room among devices, or waits for it.
        self.profiles: set[str] = set()
        #: By profile.
        self.readers: dict[str, NeedsReader] = {}
        self.is_in_what_if = False
        self._focus: tuple[Pod, Horizon] | None = None
        #: By the UID of the nominated pod.
        self._promises: dict[str, _Promise] = {}
        # What the inventory has been told that is not so.
        self._freed: dict[ClaimKey, list[Holding]] = {}
        self._taken: dict[str, tuple[Holding, ...]] = {}

    def enable(self, context: Context) -> Releases:
        self.profiles.add(context.scheduler_name)
        if self.releases is None:
            self.releases = Releases(self._cluster, context.now)
            self._ledger.followers.append(self._claim_changed)
            self._ledger.restore = lambda: self._show((), {})
            self._rooms.listeners.append(lambda room: self.drop_void_promises())
            self._cluster.follow_pending(self._pending_changed)
        return self.releases

    def begin(self, attempt: Attempt) -> None:
        """A gang's member may count on vacated devices once it has a remedy, as none is bound."""
        horizon = Horizon.VACATED if self in attempt.data else Horizon.SUPPOSED
        self._focus = attempt.pod, horizon

    @contextmanager
    def what_if(self, pod: Pod, horizon: Horizon) -> Iterator[None]:
        before, self._focus, self.is_in_what_if = self._focus, (pod, horizon), True
        self._ledger.signal.bump()
        try:
            yield
        finally:
            self._focus, self.is_in_what_if = before, False
            self._ledger.signal.bump()

    def apply(self) -> None:
        """Bring the inventory in line with the pod in hand."""
        if self.releases is None or self._focus is None:
            return
        (pod, horizon), known = self._focus, self._promises
        unknown = [
            each
            for uid, each in self._cluster.nominated.items()
            if uid not in known or known[uid].is_stale or known[uid].node_name != each.node_name
        ]
        if unknown:
            self._promise_all(unknown)
        self._show(self._free_for(pod, horizon), self._promised_ahead_of(pod))

    def drop_void_promises(self) -> None:
        """Call it when a nomination may have ended or moved."""
        cluster = self._cluster
        for uid, promise in list(self._promises.items()):
            if cluster.nominated_node(uid) != promise.node_name and uid not in cluster.placements:
                self._drop(uid)

    def reconsider(self, pod: Pod | None = None) -> None:
        """Choose the devices again for one nominated pod, or for all."""
        for uid in list(self._promises) if pod is None else self._promises.keys() & {pod.uid}:
            self._promises[uid] = self._promises[uid]._replace(is_stale=True)

    def _free_for(self, pod: Pod, horizon: Horizon) -> set[ClaimKey]:
        assert self.releases is not None
        if horizon is Horizon.NONE:
            return set()
        free = set(self.releases.claims[Fate.SUPPOSED_GONE])
        if horizon is not Horizon.SUPPOSED:
            free.update(self.releases.vacated())
        if horizon is Horizon.LEAVING:
            free.update(self.releases.claims[Fate.LEAVES])
        # It will go on using a claim that it shares with its victims.
        return free.difference(PodClaims.of(pod).keys) if free else free

    def _promised_ahead_of(self, pod: Pod) -> dict[str, tuple[Holding, ...]]:
        known, priority = self._promises, pod.spec.priority
        ahead = {
            uid: promise
            for uid, (other, _) in self._cluster.nominated.items()
            if (promise := known.get(uid)) and promise.holdings and other.spec.priority >= priority
        }
        ahead.pop(pod.uid, None)
        if ahead and (groups := self._rooms.open_to(pod)):
            holder, nominated = self._rooms.held_for, self._cluster.nominated
            ahead = {
                uid: each for uid, each in ahead.items() if holder(nominated[uid].pod) not in groups
            }
        holdings = {uid: each.holdings for uid, each in ahead.items()}
        # What is kept for a claim that it shares is kept for it too.
        own = set(PodClaims.of(pod).keys) if ahead else set()
        for uid in [uid for uid, each in ahead.items() if not own.isdisjoint(each.claims)]:
            shared = set(map(_promised_for, own))
            holdings[uid] = tuple([each for each in holdings[uid] if each.claim_uid not in shared])
        return holdings

    def _promise_all(self, nominated: list[Placement]) -> None:
        """Each keeps its old devices until its turn, so that no earlier one can choose them."""
        known, new = self._promises, [e for e in nominated if e.pod.uid not in self._promises]

        def choose(some: list[Placement]) -> None:
            for pod, node_name in sorted(some, key=lambda each: -each.pod.spec.priority):
                known[pod.uid] = self._promise(pod, node_name)

        choose(nominated)
        # After a restart, one that had a choice may have taken all that would do for another.
        for _ in range(_REORDERINGS):
            if not 0 < sum(known[each.pod.uid].is_unmet for each in new) < len(new):
                return
            new.sort(key=lambda each: not known[each.pod.uid].is_unmet)
            for each in new:
                del known[each.pod.uid]
            choose(new)

    def _promise(self, pod: Pod, node_name: str) -> _Promise:
        node, reader = self._cluster.nodes.get(node_name), self.readers.get(pod.spec.scheduler_name)
        if node is None or reader is None or not reader.concerns(pod):
            return _Promise(node_name)
        holdings = None
        with suppress(NotReadyError, UnsupportedError, AllocationError, PoolError):
            holdings = self._choose(pod, node, reader)
        return _Promise(node_name, PodClaims.of(pod).keys, holdings or (), holdings is None)

    def _choose(self, pod: Pod, node: NodeInfo, reader: NeedsReader) -> tuple[Holding, ...] | None:
        inventory, meter = self._ledger.inventory, Meter(STEPS_WITHOUT_PAUSE)
        if (needs := reader.read(DeviceKey.of(pod), meter)) is None:
            return None
        claims, survey, plan, *_ = needs.search_on(node)
        if survey is None:
            return ()
        self._show(self._free_for(pod, Horizon.LEAVING), self._promised_ahead_of(pod))
        offer, picks = inventory.resource_slices.offer(node), list[Pick]()
        # The node's own devices come first, since fewer pods can use them.
        is_shared = [not each.spec.node_name for each in offer.resource_slices for _ in each.ids]
        order = sorted(range(len(is_shared)), key=is_shared.__getitem__)
        try:
            next(allocate(survey.demand, inventory.stock_in(offer).in_order(order), meter))
        except StopIteration as done:
            picks = [each._replace(device=order[each.device]) for each in done.value or ()]
        holdings: list[Holding] = []
        for number, claim in enumerate(claims):
            own = [each for each in picks if each.claim == number]
            key = ("", pod.uid) if plan and claim is claims[-1] else key_of(claim)
            allocation = allocation_of(claim, own, offer, _any_class, node.name)
            holdings += allocation.holdings(_promised_for(key))
        return tuple(holdings) if picks else None

    def _show(self, free: Collection[ClaimKey], taken: dict[str, tuple[Holding, ...]]) -> None:
        less: list[Holding] = []
        more: list[Holding] = []
        for key in sorted(self._freed.keys() ^ free):
            if key in self._freed:
                more += self._freed.pop(key)
            else:
                self._freed[key] = taken_by(self._ledger.claims[key])
                less += self._freed[key]
        if taken != self._taken:
            before, self._taken = self._taken, taken
            less += [h for uid, old in before.items() if taken.get(uid) != old for h in old]
            more += [h for uid, new in taken.items() if before.get(uid) != new for h in new]
        self._ledger.inventory.exchange(less, more)

    def _claim_changed(self, old: ResourceClaim | None, new: ResourceClaim | None) -> None:
        if not self._promises or (claim := new or old) is None:
            return
        pools = {each.device[:2] for each in set(taken_by(new)).difference(taken_by(old))}
        for uid, each in self._promises.items():
            is_contested = pools and any(held.device[:2] in pools for held in each.holdings)
            if each.is_unmet or is_contested or key_of(claim) in each.claims:
                self._promises[uid] = each._replace(is_stale=True)

    def _pending_changed(self, old: Pod | None, new: Pod | None) -> None:
        # It may have taken other devices than those that were kept for it.
        if old and not new:
            self._drop(old.uid)

    def _drop(self, uid: str) -> None:
        if (promise := self._promises.pop(uid, None)) and promise.holdings:
            self._ledger.waiters.wake(ANY_DEVICE)


def _promised_for(key: ClaimKey) -> str:
    """Stands for the claim's UID, so that pods which share it are promised its devices once."""
    return "/".join(("promise", *key))


def _any_class(name: str) -> DeviceClass:
    """A class adds only configuration to an allocation."""
    return DeviceClass(ObjectMeta(name))
