"""Holds the room that a plan makes for pending pods, while it is being made."""

from collections.abc import Collection, Iterable

from berth.framework import Context, Pod
from berth_plugins.rebalance.moving.bell import Bell
from berth_plugins.rebalance.moving.flight import stand_in_for
from berth_plugins.rebalance.objects import Room
from berth_plugins.rebalance.workloads import Workloads


class Rooms:
    """A stand-in has it at first, since a failed attempt would end the pod's own nomination."""

    def __init__(self, context: Context, on_change: Bell) -> None:
        self._context, self._on_change = context, on_change
        self._pending = context.cluster.shared(Workloads).pending
        #: By the pending pod's UID: its room, and whichever pod is nominated there.
        self._held: dict[str, tuple[Room, Pod]] = {}
        context.cluster.follow_pending(self._pending_changed)

    def __len__(self) -> int:
        return len(self._held)

    @property
    def holders(self) -> list[Pod]:
        return [holder for _, holder in self._held.values()]

    def follow(self, rooms: Iterable[Room]) -> None:
        wanted = {each.uid: each for each in rooms if each.uid in self._pending}
        for uid in [uid for uid, (room, _) in self._held.items() if wanted.get(uid) != room]:
            self._release(uid)
        for uid, room in wanted.items():
            holder = self._held.setdefault(uid, (room, stand_in_for(self._pending[uid])))[1]
            if holder.uid != uid:
                self._context.nominate(holder, room.node)

    def hand_over(self, unfinished: Collection[str]) -> None:
        """Give each pod its room, and wake it, unless its purpose is one of these."""
        for uid, (room, holder) in list(self._held.items()):
            if holder.uid != uid and room.purpose not in unfinished:
                self._context.nominate(holder, "")
                self._held[uid] = room, self._pending[uid]
                self._context.nominate(self._pending[uid], room.node)
                self._context.retry(uid)

    def _release(self, uid: str) -> None:
        room, holder = self._held.pop(uid)
        if self._context.cluster.nominated_node(holder.uid) == room.node:
            self._context.nominate(holder, "")

    def _pending_changed(self, old: Pod | None, new: Pod | None) -> None:
        if new is None and old is not None and old.metadata.uid in self._held:
            self._release(old.uid)
            self._on_change.ring()
