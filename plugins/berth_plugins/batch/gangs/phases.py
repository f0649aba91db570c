"""Keeps the phase of those Volcano PodGroups that are Berth's. Their controllers wait on it."""

from collections.abc import Callable, Mapping
from functools import partial
from math import inf

from berth.framework import ApiError, Cluster, Context
from berth_plugins.batch.gangs.objects import (
    VOLCANO_GROUPS,
    VOLCANO_JOBS,
    VOLCANO_SCHEDULER,
    PodGroup,
    VolcanoJob,
)
from berth_plugins.batch.gangs.pod_groups import Members
from berth_plugins.batch.gangs.status_writer import StatusWriter, Write
from berth_plugins.batch.gangs.terms import GangKey, Source
from berth_plugins.batch.gangs.unborn.promises import Promised, Promises
from berth_plugins.batch.gangs.unborn.room import Room
from berth_plugins.batch.gangs.unborn.rooms import Rooms

_LAPSE_SECONDS = 600.0


class Phases(StatusWriter):
    source = Source.VOLCANO

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        # Whether a group is Berth's when nothing shows which scheduler its pods will name.
        self._takes_unclaimed = False
        #: A group that is not admitted gets no pods from Volcano's job controller.
        self.may_admit: Callable[[PodGroup], bool] = lambda group: True
        #: Whether its queue and the ancestors have room for these amounts, beside those promised.
        self.has_room: Callable[[PodGroup, Mapping[str, int], Promised], bool] = lambda *_: True
        self._promises = Promises(cluster)
        self._without_room: dict[GangKey, PodGroup] = {}
        # The versions that were made `Inqueue`, until the watch shows the result.
        self._admitted: dict[GangKey, str] = {}
        self._will_look = False
        self._wakes_at = inf
        cluster.shared(Rooms).listeners.append(self._held_room_changed)

    def serve(self, context: Context, *, takes_unclaimed: bool = False) -> None:
        super().serve(context)
        self._takes_unclaimed |= takes_unclaimed or context.scheduler_name == VOLCANO_SCHEDULER

    def job_changed(self, job: VolcanoJob) -> None:
        # Older releases give the group the job's own name.
        for name in f"{job.name}-{job.uid}", job.name:
            self.review(GangKey(job.namespace, name, Source.VOLCANO))

    def room_changed(self) -> None:
        """Call it when a queue may have gained room."""
        if self._without_room and not self._will_look:
            self._will_look = True
            self._context.spawn(self._look_again())

    def _held_room_changed(self, room: Room) -> None:
        self.review(room.key)
        self.room_changed()

    @property
    def _context(self) -> Context:
        return next(iter(self._contexts.values()))

    async def _look_again(self) -> None:
        self._will_look = False
        for key in sorted(self._without_room, key=self._age):
            self.review(key)

    def _age(self, key: GangKey) -> tuple[str, str]:
        return self._without_room[key].metadata.creation_timestamp or "", key.name

    async def _look_at(self, time: float) -> None:
        await self._context.sleep(time - self._context.now())
        self._wakes_at = inf
        self.room_changed()

    def _change(self, gang: Members) -> Write | None:
        key = gang.key
        group = self._cluster.objects(VOLCANO_GROUPS).get(key.name, key.namespace)
        self._without_room.pop(key, None)
        if group is not None and self._admitted.get(key) == group.metadata.resource_version:
            return None
        self._admitted.pop(key, None)
        self._note(key, group if group and group.status.phase == "Inqueue" else None)
        if group is None or not self._is_ours(group, gang):
            return None
        phase = self._phase(group, gang)
        return None if phase == group.status.phase else partial(self._write, key, group, phase)

    async def _write(self, key: GangKey, group: PodGroup, phase: str, context: Context) -> None:
        await _set_phase(group, phase, context)
        known = self._cluster.objects(VOLCANO_GROUPS).get(key.name, key.namespace)
        if phase == "Inqueue" and known is group:
            self._admitted[key] = group.metadata.resource_version
            self._note(key, group)

    def _note(self, key: GangKey, inqueue: PodGroup | None) -> None:
        if self._promises.note(key, inqueue, self._context.now() + _LAPSE_SECONDS):
            self.room_changed()

    def _fits(self, key: GangKey, group: PodGroup) -> bool:
        if not (wanted := self._promises.lacking(key, group)):
            return True
        if self.has_room(group, wanted, self._promises.as_of(self._context.now())):
            return True
        self._without_room[key] = group
        if self._wakes_at == inf and (time := self._promises.next_lapse()) < inf:
            self._wakes_at = time
            self._context.spawn(self._look_at(time))
        return False

    def _phase(self, group: PodGroup, gang: Members) -> str:
        phase, size = group.status.phase, group.spec.min_member
        size = max(size, 1) if type(size) is int else 1
        if not (gang.placed or gang.pending) and (
            phase == "Completed" or len(self._finished.succeeded(gang.key)) >= size
        ):
            return "Completed"
        is_new = phase in ("", "Pending")
        is_held_back = is_new and not gang.placed
        if is_held_back and not (self.may_admit(group) and self._fits(gang.key, group)):
            return phase
        if gang.bound and gang.bound >= self._finished.quorum(gang, size).least:
            return "Running"
        if gang.warned:
            return "Unknown"
        return "Inqueue" if is_new or not gang.placed else phase

    def _is_ours(self, group: PodGroup, gang: Members) -> bool:
        """Its Volcano Job tells, since Berth sees no pod that waits for another scheduler."""
        if (owner := group.metadata.controller) is not None:
            job = self._cluster.objects(VOLCANO_JOBS).get(owner.name, group.namespace)
            if job is not None and job.uid == owner.uid:
                return job.scheduler_names <= self._contexts.keys()
        is_ours = self._has_our_pods(gang)
        return self._takes_unclaimed if is_ours is None else is_ours


async def _set_phase(group: PodGroup, phase: str, context: Context) -> None:
    patch = {
        "metadata": {"resourceVersion": group.metadata.resource_version},
        "status": {"phase": phase},
    }
    try:
        await context.api.patch(VOLCANO_GROUPS, group, patch, subresource="status")
    except ApiError as error:
        if error.status != 404:
            raise
        # Older releases define no status subresource.
        await context.api.patch(VOLCANO_GROUPS, group, patch)
