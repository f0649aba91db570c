"""Follows gangs until they are whole, and reports the bound members of those that are not."""

from berth.framework import PODS, Context
from berth_plugins.batch.gangs.finished import Finished
from berth_plugins.batch.gangs.phases import Phases
from berth_plugins.batch.gangs.pod_groups import Members, PodGroups
from berth_plugins.batch.gangs.reading import known_terms
from berth_plugins.batch.gangs.unborn.room import Room
from berth_plugins.batch.gangs.unborn.rooms import Rooms

# Time for the watch to confirm binds, and for a controller to replace a member.
_GRACE_SECONDS = 10.0


class Progress:
    def __init__(self, context: Context, pod_groups: PodGroups, phases: Phases) -> None:
        self._context = context
        self._pod_groups = pod_groups
        self._phases = phases
        self._finished = context.cluster.shared(Finished)
        self._rooms = context.cluster.shared(Rooms)
        self._rooms.listeners.append(self._room_changed)
        self._will_look = False
        pod_groups.listeners.append(self._members_changed)

    def note_failure(self, gang: Members, message: str) -> None:
        gang.reason = message
        if gang.bound <= len(gang.warned) or gang.key in self._rooms.held:
            return
        for uid, (pod, _) in gang.placed.items():
            if pod.spec.node_name and uid not in gang.warned:
                gang.warned.add(uid)
                note = f"This pod is bound, but gang {gang.key} is not complete: {message}"
                self._context.warn(PODS, pod, "GangIncomplete", note)
        self._phases.members_changed(gang)

    def _room_changed(self, room: Room) -> None:
        if not room.seats and (gang := self._pod_groups.gangs.get(room.key)):
            self._members_changed(gang)

    def _members_changed(self, gang: Members) -> None:
        lacking = self._lacking(gang)
        is_whole = lacking is not None and lacking <= 0
        gang.was_whole |= is_whole
        if self._is_stranded(gang):
            if not self._will_look:
                self._will_look = True
                self._context.spawn(self._report_stranded())
        elif is_whole or not gang.pending:
            # Members that waited for the others can now go singly.
            for pod in gang.unplaced() if gang.reason else ():
                self._context.retry(pod.uid)
            gang.reason, gang.was_tried = "", False
            gang.warned.clear()
        elif gang.reason and not gang.being_bound:
            # What held the gang back may have been the member that left, or changed.
            for uid in gang.one_to_wake():
                self._context.retry(uid)

    def _lacking(self, gang: Members) -> int | None:
        """How many more must be bound. None if none is placed, or its size is not known."""
        some = next(iter(gang.placed.values()), None)
        terms = known_terms(self._context.cluster, gang.key, some.pod) if some else None
        return self._finished.quorum(gang, terms.size).least - gang.bound if terms else None

    def _is_stranded(self, gang: Members) -> bool:
        """Whether it is partly bound, with no member left whose attempt would report that."""
        if gang.pending or gang.was_whole or gang.key in self._rooms.held:
            return False
        if (self._lacking(gang) or 0) <= len(gang.placed) - gang.bound:
            return False
        spec = next(iter(gang.placed.values())).pod.spec
        return spec.scheduler_name == self._context.scheduler_name

    async def _report_stranded(self) -> None:
        await self._context.sleep(_GRACE_SECONDS)
        self._will_look = False
        for gang in filter(self._is_stranded, self._pod_groups.gangs.values()):
            self.note_failure(gang, "its other members are gone. Create them, or delete this pod.")


def state_of(gang: Members) -> str:
    if gang.warned:
        return "incomplete"
    return "waiting" if gang.waiting and (gang.reason or not gang.placed) else "placed"
