"""Which claims the claim controller will deallocate, once their pods have gone."""

from collections.abc import Callable, Iterable
from enum import IntEnum

from berth.framework import Cluster, Placement, Pod
from berth_plugins.upstream.dynamic_resources.ledger import ClaimKey, Ledger, key_of
from berth_plugins.upstream.dynamic_resources.model import FINALIZER, Consumer, ResourceClaim

# The controller takes milliseconds. After this long, something that Berth cannot see has the claim.
_PATIENCE_SECONDS = 120.0


class Fate(IntEnum):
    """Of a consumer. A claim has the lowest of its consumers'."""

    STAYS = 0
    #: Terminating, or about to be deleted.
    LEAVES = 1
    #: Evicted in a transaction.
    SUPPOSED_GONE = 2
    GONE = 3


class Releases:
    """Make it while a plugin is being built."""

    def __init__(self, cluster: Cluster, now: Callable[[], float]) -> None:
        self._cluster, self._now = cluster, now
        self._ledger = cluster.shared(Ledger)
        #: The claims of each fate but the first, and since when they have had it.
        self.claims: dict[Fate, dict[ClaimKey, float]] = {fate: {} for fate in list(Fate)[1:]}
        self._fates: dict[ClaimKey, Fate] = {}
        self._by_consumer: dict[str, set[ClaimKey]] = {}
        # These three hold UIDs.
        self._placed: set[str] = set()
        self._pending: set[str] = set()
        self._condemned: set[str] = set()
        cluster.follow_placed(self._tried)
        cluster.follow_committed(self._committed)
        cluster.follow_pending(self._pending_changed)
        self._ledger.followers.append(self._claim_changed)

    def vacated(self) -> list[ClaimKey]:
        """The claims that wait only for the controller."""
        cutoff = self._now() - _PATIENCE_SECONDS
        return [key for key, since in self.claims[Fate.GONE].items() if since > cutoff]

    def condemn(self, victims: Iterable[Pod]) -> None:
        """The watch will show them as terminating only later."""
        for uid in [each.uid for each in victims if each.uid in self._placed]:
            self._condemned.add(uid)
            self._review_claims_of(uid)

    def spare(self, victim: Pod) -> None:
        self._condemned.discard(victim.uid)
        self._review_claims_of(victim.uid)

    def _tried(self, old: Placement | None, new: Placement | None) -> None:
        if either := new or old:
            self._review_claims_of(either.pod.metadata.uid)

    def _committed(self, old: Placement | None, new: Placement | None) -> None:
        if new is not None and has_claims(new.pod):
            self._placed.add(new.pod.uid)
        elif new is None and old is not None:
            self._placed.discard(old.pod.uid)
            self._condemned.discard(old.pod.uid)
            self._review_claims_of(old.pod.uid)

    def _pending_changed(self, old: Pod | None, new: Pod | None) -> None:
        if either := new or old:
            (self._pending.add if new else self._pending.discard)(either.uid)
            self._review_claims_of(either.uid)

    def _claim_changed(self, old: ResourceClaim | None, new: ResourceClaim | None) -> None:
        for claim, is_new in (old, False), (new, True):
            for each in claim.status.reserved_for if claim else ():
                assert claim is not None
                keys = self._by_consumer.setdefault(each.uid, set())
                (keys.add if is_new else keys.discard)(key_of(claim))
                if not keys:
                    del self._by_consumer[each.uid]
        if either := new or old:
            self._review(key_of(either))

    def _review_claims_of(self, uid: str) -> None:
        for key in self._by_consumer.get(uid, ()):
            self._review(key)

    def _review(self, key: ClaimKey) -> None:
        claim, fate = self._ledger.claims.get(key), Fate.STAYS
        if claim is not None and is_released_with_its_pods(claim):
            fate = Fate.GONE
            for each in claim.status.reserved_for:
                if not (fate := min(fate, self._fate_of(each))):
                    break
        if fate != (before := self._fates.pop(key, Fate.STAYS)):
            self.claims.get(before, {}).pop(key, None)
            self.claims.get(fate, {})[key] = self._now()
            self._ledger.signal.bump()
        if fate:
            self._fates[key] = fate

    def _fate_of(self, consumer: Consumer) -> Fate:
        # A pod that goes back to the queue keeps its devices.
        if (uid := consumer.uid) in self._pending:
            return Fate.STAYS
        if (placed := self._cluster.placements.get(uid)) is None:
            return Fate.SUPPOSED_GONE if uid in self._placed else Fate.GONE
        return Fate.LEAVES if placed.pod.terminating or uid in self._condemned else Fate.STAYS


def has_claims(pod: Pod) -> bool:
    return bool(pod.spec.resource_claims or pod.status.extended_resource_claim_status)


def is_released_with_its_pods(claim: ResourceClaim) -> bool:
    """The controller acts only when it removes the last consumer, and knows only pods."""
    consumers, owner = claim.status.reserved_for, claim.metadata.controller
    if claim.status.allocation is None or not consumers:
        return False
    if any((each.api_group, each.resource) != ("", "pods") for each in consumers):
        return False
    # It leaves alone an allocation that no scheduler made, but an owner takes its claim along.
    return FINALIZER in claim.metadata.finalizers or bool(
        owner and claim.is_reserved_for(owner.uid)
    )
