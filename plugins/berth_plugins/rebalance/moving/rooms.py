"""Holds the room that a plan makes for pending pods, while it is being made."""

from collections.abc import Iterable

from berth.framework import Context, Pod
from berth_plugins.rebalance.moving.bell import Bell
from berth_plugins.rebalance.moving.holds import Holds, stand_in_for
from berth_plugins.rebalance.objects import RebalancePlan, Room
from berth_plugins.rebalance.workloads import Workloads


class Rooms:
    """A stand-in has it at first, since a failed attempt would end the pod's own nomination."""

    def __init__(self, context: Context, holds: Holds, on_change: Bell) -> None:
        self._context, self._holds, self._on_change = context, holds, on_change
        self._pending = context.cluster.shared(Workloads).pending
        #: By the pending pod's UID: its room, and whichever pod is nominated there.
        self._held: dict[str, tuple[Room, Pod]] = {}
        context.cluster.follow_pending(self._pending_changed)

    @property
    def holders(self) -> list[Pod]:
        return [holder for _, holder in self._held.values()]

    def follow(self, running: Iterable[RebalancePlan]) -> None:
        """A pod gets its room, and is woken, once the moves that make it have ended."""
        wanted: dict[str, tuple[Room, str, bool]] = {}
        for plan in (each for each in running if each.course.rooms):
            placed = self._context.cluster.placements
            unfinished = {each.purpose for each in plan.course.moves if each.uid in placed}
            unfinished.update(each.move.purpose for each in plan.status.under_way)
            for room in (each for each in plan.course.rooms if each.uid in self._pending):
                wanted[room.uid] = room, plan.name, room.purpose not in unfinished
        for uid, (room, holder) in list(self._held.items()):
            if uid not in wanted or wanted[uid][::2] != (room, holder.uid == uid):
                self._holds.release(self._held.pop(uid)[1])
        for uid, (room, plan_name, is_made) in wanted.items():
            if uid not in self._held:
                pod = self._pending[uid]
                self._held[uid] = room, holder = room, pod if is_made else stand_in_for(pod)
                self._holds.take(holder, room.node, plan_name)
                self._context.retry(holder.uid)

    def _pending_changed(self, old: Pod | None, new: Pod | None) -> None:
        if new is None and old is not None and old.metadata.uid in self._held:
            self._holds.release(self._held.pop(old.uid)[1])
            self._on_change.ring()
