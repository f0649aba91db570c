"""activeQ, backoffQ and unschedulableQ."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from math import inf
from typing import Any

from sortedcontainers import SortedList

from berth.engine.failure import failed, refused
from berth.engine.profile.profile import Profile
from berth.engine.profile.waker import Blocker, Waker
from berth.engine.queue.queued_pod import QueuedPodInfo, QueueState
from berth.engine.queue.ranked import RankedPods
from berth.engine.queue.shortages import Shortage
from berth.engine.queue.unschedulable import UnschedulableQueue
from berth.framework.attempt import Rejection
from berth.framework.events import Event
from berth.framework.points import Point
from berth.framework.status import Code, Status
from berth.model.node import NODES
from berth.model.pod import PODS, Pod
from berth.state.cluster_state import ClusterState

FLUSH_INTERVAL = 30.0
_FLUSH = "UnschedulableTimeout"
_MOST_OFFERS = 128
_ASLEEP = QueueState.UNSCHEDULABLE, QueueState.GATED


@dataclass(frozen=True, slots=True)
class QueueTimes:
    initial_backoff: float = 1.0
    max_backoff: float = 10.0
    #: A pod that no event has woken for this long is retried anyway.
    max_unschedulable: float = 300.0

    def backoff(self, failures: int) -> float:
        return min(self.initial_backoff * 2.0 ** min(failures - 1, 62), self.max_backoff)


class SchedulingQueue:
    """Every pending pod is in exactly one place, until `remove`."""

    def __init__(
        self,
        times: QueueTimes,
        clock: Callable[[], float],
        cluster: ClusterState,
        lane_of: Callable[[Pod], Hashable],
    ) -> None:
        self._on_change, on_error = cluster.pending_changed, cluster.on_error
        self._lane_of = lane_of
        self.closed_lanes: set[Hashable] = set()
        self._times = times
        self._clock = clock
        self._serials = count()
        self.entries: dict[str, QueuedPodInfo] = {}
        self.unschedulable = UnschedulableQueue(cluster)
        self._wakeups = self.unschedulable.wakeups
        self.sizes: Counter[QueueState] = Counter()
        #: How many pods each cause has moved into each queue.
        self.arrivals: Counter[tuple[str, QueueState]] = Counter()
        #: How often plugins have asked for pods to be woken.
        self.retries = 0
        #: How often a pod has gone from one place to another, other than by `take_first`.
        self.moves = 0
        self._on_error = on_error
        # The lines with a failed attempt since an event last woke any pod.
        self._cold_lines: set[Hashable] = set()
        self._active = RankedPods()
        self._backoff_by_rank = RankedPods()
        self._backoff_by_time: SortedList[tuple[float, int, QueuedPodInfo]] = SortedList()
        # Whether a pod has left since the last look for room, and whether that look found any.
        self._is_room_new = self._had_room = False
        #: The pods that were woken for room, and wait for their turn.
        self._offered: set[QueuedPodInfo] = set()
        # The pods of `retry_in_turn`, each with its condition, and the one that is awake.
        self._in_turn: dict[QueuedPodInfo, Callable[[Pod], bool]] = {}
        self._has_turn: QueuedPodInfo | None = None
        # How many retries in a row have found a node. As many more pods may be woken at once.
        self._streak = 0
        self._next_flush = clock() + FLUSH_INTERVAL if times.max_unschedulable < inf else inf

    def add(self, pod: Pod, profile: Profile) -> QueuedPodInfo:
        entry = self.entries[pod.uid] = QueuedPodInfo(
            pod, profile, self._clock(), next(self._serials)
        )
        self.sizes[QueueState.NOWHERE] += 1
        self._on_change(None, pod)
        self._admit(entry, "UnscheduledPodAdd")
        return entry

    def update(self, entry: QueuedPodInfo, pod: Pod) -> bool:
        """Returns whether the change bears on scheduling."""
        if scheduling_fields(entry.pod) == scheduling_fields(pod):
            entry.pod = pod
            return False
        self._leave_class(entry)
        old = entry.pod
        entry.set_pod(pod)
        self._on_change(old, pod)
        if entry.place is QueueState.IN_FLIGHT:
            entry.changed_in_flight = True
        else:
            self._admit(entry, "UnscheduledPodUpdate")
        return True

    def retry(self, uid: str) -> None:
        self.retries += 1
        if (entry := self.entries.get(uid)) is None:
            return
        if entry.place is QueueState.IN_FLIGHT:
            entry.changed_in_flight = True
        elif entry.place in _ASLEEP:
            self._admit(entry, "ForceActivate")
        elif entry.line is not None:
            # It may belong in another line by now.
            self._admit(entry, "")

    def retry_in_turn(self, uids: Iterable[str], is_wanted: Callable[[Pod], bool]) -> None:
        """Wake the first that is wanted, and the next once that has been given out."""
        self.retries += 1
        for uid in uids:
            if (entry := self.entries.get(uid)) and entry.place is QueueState.UNSCHEDULABLE:
                self._in_turn[entry] = is_wanted
            else:
                self.retry(uid)
        self._has_turn = None

    def remove(self, uid: str) -> QueuedPodInfo | None:
        entry = self.entries.pop(uid, None)
        if entry is not None:
            self._leave_class(entry)
            self._move(entry, QueueState.NOWHERE)
            self.sizes[QueueState.NOWHERE] -= 1
            self._on_change(entry.pod, None)
        return entry

    def head(self) -> QueuedPodInfo | None:
        """The first pod of activeQ."""
        if self._is_room_new or self._had_room:
            self._offer_room()
        if self._in_turn:
            self._offer_turn()
        return self._active.first(self.closed_lanes)

    def pop(self) -> QueuedPodInfo | None:
        """The next pod to try. Backoff only yields to other pods: it never leaves Berth idle."""
        closed = self.closed_lanes
        entry = self.head() or self._backoff_by_rank.first(closed)
        if entry is not None:
            if entry.line is not None:
                entry = self._head_of_best_line() or entry
            self.take(entry)
        return entry

    def _head_of_best_line(self) -> QueuedPodInfo | None:
        """Backoff costs a line its turn only after a failure, so that it cannot hog the engine."""
        active = self._active.heads(self.closed_lanes)
        backing_off = self._backoff_by_rank.heads(self.closed_lanes)
        heads = active + [e for e in backing_off if not active or e.line not in self._cold_lines]
        try:
            return min(heads, key=_turn)
        except Exception as error:
            self._on_error(error)
            return None

    def take(self, entry: QueuedPodInfo) -> None:
        """Begin an attempt, wherever the pod is."""
        self._move(entry, QueueState.IN_FLIGHT)
        entry.attempts += 1
        entry.changed_in_flight = False
        self._wakeups.listen(entry)

    def take_first(self, entries: Sequence[QueuedPodInfo]) -> int:
        """`take` these, for as long as they are the next. Returns how many were."""
        self.head()
        taken = 0
        for entry, following in zip(entries, self.peek(len(entries)), strict=False):
            if entry is not following:
                break
            entry.place, entry.changed_in_flight = QueueState.IN_FLIGHT, False
            entry.attempts += 1
            taken += 1
        if taken:
            self._active.remove_first(taken)
            self._offered.difference_update(entries[:taken] if self._offered else ())
            self._wakeups.listen(*entries[:taken])
            self.sizes[QueueState.ACTIVE] -= taken
            self.sizes[QueueState.IN_FLIGHT] += taken
        return taken

    def give_back(self, entries: Sequence[QueuedPodInfo]) -> None:
        """Undo `take_first`, for pods whose attempts have not begun."""
        for entry in entries:
            if entry.place is QueueState.IN_FLIGHT:
                entry.attempts -= 1
                self._admit(entry, "")

    def put_back(self, entry: QueuedPodInfo, blockers: list[Blocker]) -> None:
        """Put a pod to sleep, as if it had not been taken."""
        entry.attempts -= 1
        entry.blockers, entry.fault = blockers, None
        self._leave_class(entry)
        self._put_to_sleep(entry, QueueState.UNSCHEDULABLE)

    def hold_on(self, entry: QueuedPodInfo) -> Status | None:
        """Asks PreEnqueue again. A pod that it holds is gated, and so will be woken."""
        if (gate := self._gate(entry)) is not None and entry.place is not QueueState.GATED:
            self._admit(entry, "")
        return gate.status if gate else None

    def retry_rejected_by(self, waker: Waker) -> None:
        self.retries += 1
        self.unschedulable.shortages.look_everywhere()
        self.look_for_room()
        for entry in self._wakeups.blocked_by(waker):
            self._admit(entry, "ForceActivate")

    def look_for_room(self) -> None:
        """For when some has come free with no event."""
        self._is_room_new = True

    def peek(self, count: int) -> Iterator[QueuedPodInfo]:
        """The first pods of activeQ, up to one that needs an extender."""
        return self._active.peek(count, self.closed_lanes)

    def requeue(
        self,
        entry: QueuedPodInfo,
        blockers: list[Blocker],
        *,
        backs_off: bool,
        class_key: Hashable = None,
        shortage: Shortage | None = None,
        keeps_place: bool = False,
    ) -> None:
        """Take back a pod whose attempt failed. No blockers means an error, not a rejection."""
        self._cold_lines.add(entry.line)
        self._streak, entry.after_flush = 0, False
        if self.unschedulable.classes.key_of(entry) != class_key:
            self._leave_class(entry)
        if blockers:
            entry.rejections, entry.errors = entry.rejections + 1, 0
        else:
            entry.errors += 1
        entry.failed_at = self._clock()
        if not keeps_place:
            entry.queued_at = entry.failed_at
        entry.backoff_until = entry.failed_at + self._times.backoff(
            entry.errors or entry.rejections
        )
        # Giving up a reservation wakes other pods, so two such pods could wake each other forever.
        # A bulky pod is woken often, and each of its attempts is slow.
        entry.may_skip_backoff = bool(blockers) and not (backs_off or entry.pod.is_bulky)
        entry.blockers = blockers
        if not blockers or entry.changed_in_flight or self._wakeups.missed_wakeup(entry):
            self._admit(entry, "ScheduleAttemptFailure")
            return
        listens = self._put_to_sleep(
            entry, QueueState.UNSCHEDULABLE, "ScheduleAttemptFailure", class_key
        )
        if listens and shortage is not None:
            try:
                self.unschedulable.shortages.add(entry, shortage, _rank(entry))
            except Exception:
                # Its next attempt reports the QueueSort plugin's failure.
                self._admit(entry, "")

    def placed(self, entry: QueuedPodInfo) -> None:
        """The pod has a node, so there may be one for those that wait behind it."""
        if entry.attempts > 1:
            self._streak += 1
            self._leave_class(entry, heirs=1 if self._streak == 1 or entry.line else 2)

    def retry_passed_over(self) -> None:
        """So that the reasons of all waiting pods are up to date."""
        for entry in self.unschedulable.passed_over():
            self._admit(entry, "ForceActivate")

    def succeed(self, earlier: "SchedulingQueue") -> None:
        """Keep the pods' order and counts. Each gets a fresh try, as the rules have changed."""
        self.arrivals = earlier.arrivals.copy()
        for uid, entry in self.entries.items():
            if (old := earlier.entries.get(uid)) is not None:
                entry.first_queued_at, entry.queued_at = old.first_queued_at, old.queued_at
                entry.attempts, entry.failed_at = old.attempts, old.failed_at
                self._admit(entry, "")

    def oldest_wait(self) -> float:
        """Gated pods are not waiting for the scheduler."""
        now = self._clock()
        times = (
            e.first_queued_at for e in self.entries.values() if e.place is not QueueState.GATED
        )
        return now - min(times, default=now)

    def notify(self, event: Event[Any]) -> None:
        if event.old is not None and self.unschedulable.shortages:
            self._is_room_new |= _may_add_room(event)
        for entry in self._wakeups.woken_by(event):
            self._cold_lines.clear()
            action = "Add" if event.old is None else "Delete" if event.new is None else "Update"
            kind = "AssignedPod" if event.resource.kind == "Pod" else event.resource.kind
            self._admit(entry, kind + action)

    def next_deadline(self) -> float:
        if self._backoff_by_time:
            return min(self._backoff_by_time[0][0], self._next_flush)
        return self._next_flush

    def advance(self) -> None:
        """Do whatever has come due."""
        now = self._clock()
        while self._backoff_by_time and self._backoff_by_time[0][0] <= now:
            self._admit(self._backoff_by_time[0][-1], "BackoffComplete")
        if now >= self._next_flush:
            self._next_flush = now + FLUSH_INTERVAL
            cutoff = now - self._times.max_unschedulable
            for entry in [
                each for each, since in self.unschedulable.since.items() if since <= cutoff
            ]:
                self._admit(entry, _FLUSH)

    def _admit(self, entry: QueuedPodInfo, cause: str) -> None:
        """Put a pod where it can be tried, unless PreEnqueue holds it."""
        if entry.place is QueueState.GATED and not entry.attempts:
            # Time spent gated is not scheduling latency.
            entry.first_queued_at = self._clock()
        if entry.place in _ASLEEP:
            entry.after_flush = cause == _FLUSH
        self._move(entry, QueueState.NOWHERE)
        entry.fault = None
        entry.lane = self._lane_of(entry.pod)
        if gate := self._gate(entry):
            self._leave_class(entry)
            entry.blockers = [(entry.profile.wakers[gate.plugin], entry.pod.uid)]
            self._put_to_sleep(entry, QueueState.GATED, cause)
            return
        place = QueueState.BACKOFF if entry.backoff_until > self._clock() else QueueState.ACTIVE
        entry.line = None
        try:
            if (lines := entry.profile.lines) is not None:
                entry.line = lines.line(entry.pod)
            entry.rank = _rank(entry)
            self._move(entry, place, cause)
        except Exception as error:
            entry.fault = failed(Point.QUEUE_SORT, entry.profile.queue_sort[0], error)
            entry.line = None
            entry.rank = (0, (), entry.serial, entry)
            self._move(entry, place, cause)

    def _put_to_sleep(
        self, entry: QueuedPodInfo, place: QueueState, cause: str = "", class_key: Hashable = None
    ) -> bool:
        self._move(entry, place, cause)
        return self.unschedulable.add(entry, self._clock(), class_key)

    def _leave_class(self, entry: QueuedPodInfo, heirs: int = 1) -> None:
        if entry in self.unschedulable.classes.members:
            for heir in self.unschedulable.classes.leave(entry, heirs):
                self._admit(heir, "ForceActivate")

    def _offer_room(self) -> None:
        """Wake the first pods that would fit now. The others wait to see what those leave."""
        while self._is_room_new or (self._had_room and not self._offered):
            most = min(1 + self._streak, _MOST_OFFERS)
            ranks = self.unschedulable.shortages.with_room(most)
            self._is_room_new, self._had_room = False, bool(ranks)
            for entry in self._first_of(ranks, most):
                self._cold_lines.clear()
                self._admit(entry, "AssignedPodDelete")
                if _is_ready(entry):
                    self._offered.add(entry)

    def _offer_turn(self) -> None:
        while self._in_turn and not (self._has_turn and _is_ready(self._has_turn)):
            try:
                self._in_turn = {e: wants for e, wants in self._in_turn.items() if wants(e.pod)}
                first = self._first_of([*map(_rank, self._in_turn)], 1)
            except Exception as error:
                self._on_error(error)
                first = list(self._in_turn)
            for entry in first:
                self._cold_lines.clear()
                self._admit(entry, "ForceActivate")
                self._has_turn = entry

    def _first_of(self, ranks: list[tuple[Any, ...]], most: int) -> list[QueuedPodInfo]:
        ranks.sort()
        if not ranks or ranks[0][-1].line is None:
            return [rank[-1] for rank in ranks[:most]]
        # Each placement may change which line is next.
        heads = {rank[-1].line: rank[-1] for rank in reversed(ranks)}
        try:
            return [min(reversed(heads.values()), key=_rank_of_line)]
        except Exception as error:
            self._on_error(error)
            return [ranks[0][-1]]

    def _gate(self, entry: QueuedPodInfo) -> Rejection | None:
        for name, plugin in entry.profile.pre_enqueue:
            try:
                status = plugin.pre_enqueue(entry.pod)
            except Exception as error:
                entry.fault = failed(Point.PRE_ENQUEUE, name, error)
                break
            if isinstance(status, Status) and status.code is not Code.ERROR:
                return Rejection(name, status)
            if status is not None:
                entry.fault = refused(Point.PRE_ENQUEUE, name, status)
                break
        return None

    def _move(self, entry: QueuedPodInfo, place: QueueState, cause: str = "") -> None:
        self._take_out(entry)
        if place is QueueState.ACTIVE:
            self._active.add(entry)
        elif place is QueueState.BACKOFF:
            if entry.may_skip_backoff:
                self._backoff_by_rank.add(entry)
            self._backoff_by_time.add((entry.backoff_until, entry.serial, entry))
        self.sizes[entry.place] -= 1
        self.sizes[place] += 1
        self.moves += 1
        entry.place = place
        if cause:
            self.arrivals[cause, place] += 1

    def _take_out(self, entry: QueuedPodInfo) -> None:
        place = entry.place
        if place is QueueState.ACTIVE:
            self._active.remove(entry)
        elif place is QueueState.IN_FLIGHT:
            self._wakeups.stop_listening(entry)
        elif place is QueueState.BACKOFF:
            if entry.may_skip_backoff:
                self._backoff_by_rank.remove(entry)
            self._backoff_by_time.remove((entry.backoff_until, entry.serial, entry))
        elif place is not QueueState.NOWHERE:
            self.unschedulable.remove(entry)
            self._in_turn.pop(entry, None)
        if self._offered:
            self._offered.discard(entry)
        # The rank refers to the entry, and a cycle would wait for the garbage collector.
        if place is not QueueState.NOWHERE:
            entry.rank = ()


def _may_add_room(event: Event[Any]) -> bool:
    """A node's growth counts, as the filter that refused a pod there may have no hint for it."""
    old, new = event.versions[0], event.versions[-1]
    if event.resource is PODS:
        return event.new is None or new.requests != old.requests
    return event.resource is NODES and new.allocatable != old.allocatable


def _is_ready(entry: QueuedPodInfo) -> bool:
    is_backing_off = entry.place is QueueState.BACKOFF and entry.may_skip_backoff
    return entry.place is QueueState.ACTIVE or is_backing_off


def _rank(entry: QueuedPodInfo) -> tuple[Any, ...]:
    return 1, entry.profile.queue_sort[1].sort_key(entry), entry.serial, entry


def _rank_of_line(entry: QueuedPodInfo) -> Any:
    assert entry.profile.lines is not None
    return entry.profile.lines.line_rank(entry.line)


def _turn(entry: QueuedPodInfo) -> tuple[Any, ...]:
    return _rank_of_line(entry), entry.place is QueueState.BACKOFF, entry.rank


def scheduling_fields(pod: Pod) -> tuple[object, ...]:
    """What can change a pod's fate. The condition that Berth itself writes cannot."""
    meta, status = pod.metadata, pod.status
    claims = status.resource_claim_statuses, status.extended_resource_claim_status
    return pod.spec, meta.labels, meta.annotations, meta.owner_references, claims
