"""The members of each gang, kept in step with the cluster."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import islice

from berth.framework import Cluster, Placement, Pod
from berth.framework.objects import OwnerReference
from berth_plugins.batch.gangs.keys import OF_THE_GANG
from berth_plugins.batch.gangs.terms import GangKey, gang_key
from berth_plugins.common.counters import count_down

#: Those of a member's annotations that speak for its whole gang.
Claim = frozenset[tuple[str, str]]


@dataclass(eq=False)
class Members:
    key: GangKey
    #: In the queue, oldest first. A pod stays here until its bind is done.
    pending: dict[str, Pod] = field(default_factory=dict)
    #: Bound or reserved, and neither terminating nor being evicted.
    placed: dict[str, Placement] = field(default_factory=dict)
    #: How many of `placed` the API server has confirmed.
    bound: int = 0
    #: How many are in both `pending` and `placed`.
    being_bound: int = 0
    #: How many entries of `pending` and `placed` each controller has. None stands for bare pods.
    owners: Counter[OwnerReference | None] = field(default_factory=Counter)
    #: How many pending members make each claim.
    claims: Counter[Claim] = field(default_factory=Counter)
    #: The UIDs of the members that have changed since a `Roster` looked, if one follows the gang.
    touched: set[str] | None = None
    #: Whether only a search has brought it about, so that it goes when that is undone.
    is_tentative: bool = True
    #: Why it waits, as of its last attempt.
    reason: str = ""
    #: One member's UID, with the reason and the message of its last failure.
    failure: tuple[str, str, str] | None = None
    #: Whether its last attempt was one to place it, after which its members may hold room.
    was_tried: bool = False
    #: Whether an attempt has looked for levels or subgroups for it.
    has_topology: bool = False
    #: Whether enough members have been bound at once.
    was_whole: bool = False
    #: When a member last joined the queue. None until the next attempt dates it.
    grew_at: float | None = None
    #: The pending members that have been told that others are missing.
    awaiting_members: set[str] = field(default_factory=set)
    #: The bound members that have been told that the gang is incomplete.
    warned: set[str] = field(default_factory=set)

    @property
    def waiting(self) -> int:
        return len(self.pending) - self.being_bound

    def one_to_wake(self) -> list[str]:
        """The UID of a member that would bring the others in, if there is one."""
        free = (uid for uid, pod in self.pending.items() if not pod.spec.scheduling_gates)
        return list(islice(free, 1))

    def touch(self, pod: Pod) -> None:
        if self.touched is not None:
            self.touched.add(pod.uid)

    def unplaced(self) -> list[Pod]:
        return [pod for uid, pod in self.pending.items() if uid not in self.placed]


class PodGroups:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.gangs: dict[GangKey, Members] = {}
        #: Told when a member is bound or leaves, but not of a reservation.
        self.listeners: list[Callable[[Members], None]] = []
        # For each bound member that is a victim, how many evictions of it are under way.
        self._victims = Counter[str]()
        cluster.follow_pending(self._pending_changed)
        cluster.follow_placed(self._placed_changed)
        cluster.follow_committed(self._committed)

    def eviction_began(self, victims: Iterable[Pod]) -> None:
        """They count as gone at once, or two preemptors could each take a gang's last spare."""
        for pod in filter(_is_bound_member, victims):
            self._placed_changed(placement := self._cluster.placements.get(pod.uid), None)
            self._committed(placement, None)
            self._victims[pod.uid] += 1

    def eviction_ended(self, victims: Iterable[Pod]) -> None:
        for pod in filter(_is_bound_member, victims):
            count_down(self._victims, pod.uid)
            self._placed_changed(None, placement := self._cluster.placements.get(pod.uid))
            self._committed(None, placement)

    def _pending_changed(self, old: Pod | None, new: Pod | None) -> None:
        old_key = None if old is None else gang_key(old)
        new_key = None if new is None else gang_key(new)
        if old_key is None and new_key is None:
            return
        if new and new_key:
            gang = self._members(new_key)
            gang.being_bound += new.uid in gang.placed and new.uid not in gang.pending
            if new_key != old_key:
                gang.grew_at = None
            gang.pending[new.uid], gang.is_tentative = new, False
            gang.touch(new)
            gang.claims[claim_of(new)] += 1
            gang.owners[new.metadata.controller] += 1
        if old and old_key:
            gang = self.gangs[old_key]
            gang.touch(old)
            count_down(gang.claims, claim_of(old))
            count_down(gang.owners, old.metadata.controller)
            if new_key != old_key:
                del gang.pending[old.uid]
                gang.awaiting_members.discard(old.uid)
                gang.being_bound -= old.uid in gang.placed
            self.changed(gang)

    def _placed_changed(self, old: Placement | None, new: Placement | None) -> None:
        if old and (old_key := self._counted_in(old.pod)):
            gang, pod = self.gangs[old_key], old.pod
            del gang.placed[pod.uid]
            gang.touch(pod)
            gang.being_bound -= pod.uid in gang.pending
            gang.bound -= bool(pod.spec.node_name)
            count_down(gang.owners, pod.metadata.controller)
            if gang.is_tentative and not gang.placed:
                del self.gangs[old_key]
        if new and (new_key := self._counted_in(new.pod)):
            gang, pod = self._members(new_key), new.pod
            gang.placed[pod.uid] = new
            gang.touch(pod)
            gang.being_bound += pod.uid in gang.pending
            gang.bound += bool(pod.spec.node_name)
            gang.owners[pod.metadata.controller] += 1

    def _committed(self, old: Placement | None, new: Placement | None) -> None:
        if not self.gangs:
            return
        new_key = new and self._counted_in(new.pod)
        if new and new_key and new.pod.spec.node_name:
            self.changed(self._members(new_key))
        if old and (old_key := self._counted_in(old.pod)) and (gang := self.gangs.get(old_key)):
            if new_key != old_key:
                gang.warned.discard(old.pod.uid)
            if old.pod.spec.node_name or not (gang.placed or gang.pending):
                self.changed(gang)

    def _counted_in(self, pod: Pod) -> GangKey | None:
        key = gang_key(pod)
        return None if key is None or pod.terminating or pod.uid in self._victims else key

    def _members(self, key: GangKey) -> Members:
        if key not in self.gangs:
            self.gangs[key] = Members(key)
        return self.gangs[key]

    def changed(self, gang: Members) -> None:
        gang.is_tentative = False
        for listener in self.listeners:
            listener(gang)
        if not gang.placed:
            gang.was_whole = False
            gang.warned.clear()
            if not gang.pending:
                del self.gangs[gang.key]


def _is_bound_member(pod: Pod) -> bool:
    return bool(pod.spec.node_name) and gang_key(pod) is not None


def claim_of(pod: Pod) -> Claim:
    notes = pod.annotations
    return frozenset((key, notes[key].strip()) for key in OF_THE_GANG if notes.get(key))
