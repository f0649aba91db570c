"""Holds each gang's room by nominating stand-ins, and keeps its record and its time."""

import asyncio
from collections.abc import Callable, Iterable

from berth.framework import PODS, ApiError, Cluster, Context, Placement, Pod
from berth_plugins.batch.gangs.pod_groups import PodGroups
from berth_plugins.batch.gangs.terms import GangKey, find_group, gang_key
from berth_plugins.batch.gangs.unborn import record
from berth_plugins.batch.gangs.unborn.record import Record
from berth_plugins.batch.gangs.unborn.room import Room
from berth_plugins.batch.gangs.unborn.stand_ins import asking, blank

_RETRY_SECONDS = 5.0
_FEW_SEATS, _SECONDS_A_SEAT = 64, 0.001


class Rooms:
    """Get it from `cluster.shared`. A standby builds the same from its watches."""

    _context: Context

    def __init__(self, cluster: Cluster) -> None:
        self._pod_groups = cluster.shared(PodGroups)
        self._profiles: set[str] = set()
        #: Those that still hold something.
        self.held: dict[GangKey, Room] = {}
        #: Told of a room that is new, has shrunk or has ended.
        self.listeners: list[Callable[[Room], None]] = []
        #: Which of some rooms a pod's guarantee lets it take.
        self.lent_by: Callable[[Pod, Iterable[Room]], list[Room]] = lambda pod, rooms: []
        # By the leader's UID, even once ended, so that a late copy of its record revives nothing.
        self._by_leader: dict[str, Room] = {}
        self._stand_ins: dict[tuple[GangKey, str], Pod] = {}
        self._holders: dict[str, str] = {}
        self._unwritten: dict[Room, None] = {}
        self._is_writing = self._is_timing = False
        self._alarm: asyncio.Future[None] | None = None
        cluster.follow_committed(self._committed)
        cluster.add_stand_ins(self)

    def serve(self, context: Context) -> None:
        self._context = context
        self._profiles.add(context.scheduler_name)

    def of(self, pod: Pod) -> Room | None:
        """The room of the pod's own gang."""
        return self.held.get(key) if self.held and (key := gang_key(pod)) else None

    def led_by(self, pod: Pod) -> Room | None:
        return self._by_leader.get(pod.uid)

    def held_for(self, stand_in: Pod) -> str:
        return self._holders.get(stand_in.uid, "")

    def open_to(self, pod: Pod) -> list[str]:
        """Its own gang's, and those that another tenant has borrowed from its guarantee."""
        rooms = [
            *filter(None, [self.of(pod)]),
            *(self.lent_by(pod, self.held.values()) if self.held else ()),
        ]
        return [f"gang {each.key}" for each in rooms]

    def open(self, key: GangKey, leader: Pod, written: Record) -> None:
        self.end(key, "Replaced")
        room = self._by_leader[leader.uid] = self.held[key] = Room(key, leader, written)
        gang, changed = self._pod_groups.gangs.get(key), list(room.seats)
        # Berth may have stopped before it had recorded these.
        for pod, node_name in gang.placed.values() if gang else ():
            if pod.spec.node_name and room.seats and not room.has_seated(pod):
                room.seat(pod, node_name)
                self._write_later(room)
        self._changed(room, changed)
        if not self._is_timing:
            self._is_timing = True
            self._context.spawn(self._keep_time())
        self._ring()

    def end(self, key: GangKey, reason: str) -> None:
        if (room := self.held.get(key)) is not None:
            self._changed(room, room.end(reason))
            self._write_later(room)

    def _committed(self, old: Placement | None, new: Placement | None) -> None:
        if self.held and (either := new or old) and (room := self.of(either.pod)):
            room.expect(either.pod.uid, None if new is None or new.pod.spec.node_name else new)
        if new is None or new.pod.metadata.deletion_timestamp:
            if old and self._by_leader and (room := self._by_leader.pop(old.pod.uid, None)):
                self._unwritten.pop(room, None)
                self._changed(room, room.end("LeaderGone"))
            return
        pod = new.pod
        if not pod.spec.node_name or (key := gang_key(pod)) is None:
            return
        if (written := self._news_on(pod, old)) is not None:
            self.open(key, pod, written)
        elif (room := self.held.get(key)) is not None and not room.has_seated(pod):
            self._changed(room, room.seat(pod, new.node_name))
            self._write_later(room)

    def _news_on(self, pod: Pod, old: Placement | None) -> Record | None:
        """A record that another Berth has written, and that is ahead of what this one knows."""
        shown = pod.condition(record.CONDITION)
        if shown is None or pod.spec.scheduler_name not in self._profiles:
            return None
        if old and old.pod.spec.node_name and old.pod.condition(record.CONDITION) == shown:
            return None
        if (written := record.read(pod)) is None:
            return None
        if (room := self.led_by(pod)) is None:
            return written if written.seats else None
        return written if room.is_behind(written) else None

    def _changed(self, room: Room, names: Iterable[str]) -> None:
        sample = blank(room.leader)
        for name in names:
            if (old := self._stand_ins.pop((room.key, name), None)) is not None:
                self._context.nominate(old, "")
                del self._holders[old.uid]
            if (seat := room.seats.get(name)) is not None:
                pod = asking(sample, name, seat.requests, seat.ports)
                self._stand_ins[room.key, name], self._holders[pod.uid] = pod, f"gang {room.key}"
                self._context.nominate(pod, seat.node)
        if not room.seats and self.held.get(room.key) is room:
            del self.held[room.key]
            self._ring()
        for listener in self.listeners:
            listener(room)

    def _ring(self) -> None:
        if self._alarm is not None and not self._alarm.done():
            self._alarm.set_result(None)

    async def _keep_time(self) -> None:
        try:
            # All objects are listed by now, and some may have been deleted while no Berth ran.
            for key in [key for key in self.held if key.source.resources]:
                if find_group(self._context.cluster, key) is None:
                    self.end(key, "GroupDeleted")
            while self.held:
                first = min(self.held.values(), key=lambda room: room.until)
                self._alarm = asyncio.Future()
                seconds = first.until - self._context.wall_time()
                if seconds <= 0 or not await self._context.wait(self._alarm, seconds):
                    self._time_out(first)
        finally:
            self._is_timing = False

    def _time_out(self, room: Room) -> None:
        if self.held.get(room.key) is room:
            note = f"Room is no longer held for gang {room.key}: its members did not come in time."
            self._context.warn(PODS, room.leader, "GangTimedOut", note)
            self.end(room.key, "TimedOut")

    def _write_later(self, room: Room) -> None:
        self._unwritten[room] = None
        if not self._is_writing:
            self._is_writing = True
            self._context.spawn(self._write_all())

    async def _write_all(self) -> None:
        try:
            while self._unwritten:
                del self._unwritten[room := next(iter(self._unwritten))]
                if self.led_by(room.leader) is room:
                    await self._write(room)
                if (seats := len(room.seats)) > _FEW_SEATS:
                    # Or a large gang would write its large record once for each member.
                    await self._context.sleep(seats * _SECONDS_A_SEAT)
        finally:
            self._is_writing = False

    async def _write(self, room: Room) -> None:
        try:
            await record.write(self._context.api, room.leader, room.record(), room.reason)
        except ApiError as error:
            if error.outcome_unknown or error.status in (401, 429):
                await self._context.sleep(_RETRY_SECONDS)
                self._unwritten[room] = None
            # These mean that the leader is gone, or is another pod of the same name.
            elif error.status not in (404, 409, 422):
                self._context.log("cannot record held room", str(error), warning=True)
