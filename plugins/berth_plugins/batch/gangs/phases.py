"""Keeps the phase of those Volcano PodGroups that are Berth's. Their controllers wait on it."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from math import inf
from typing import NamedTuple

from berth.framework import ApiError, Cluster, Context, Table
from berth_plugins.batch.gangs.description import MalformedError
from berth_plugins.batch.gangs.objects import (
    VOLCANO_GROUPS,
    VOLCANO_JOBS,
    VOLCANO_SCHEDULER,
    PodGroup,
    VolcanoJob,
)
from berth_plugins.batch.gangs.pod_groups import Members
from berth_plugins.batch.gangs.reading import terms_in
from berth_plugins.batch.gangs.status_writer import StatusWriter, Write
from berth_plugins.batch.gangs.terms import GangKey, Source
from berth_plugins.batch.gangs.unborn.min_resources import min_resources
from berth_plugins.batch.gangs.unborn.promises import Promised, Promises
from berth_plugins.batch.gangs.unborn.room import Room
from berth_plugins.batch.gangs.unborn.rooms import Rooms

_LAPSE_SECONDS = 600.0
_NEW = ("", "Pending")


class Obstacle(NamedTuple):
    """Why a group is not `Inqueue`. Until it is, Volcano's job controller makes no pods for it."""

    reason: str
    message: str


class Phases(StatusWriter):
    source = Source.VOLCANO

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        # Whether a group is Berth's when nothing shows which scheduler its pods will name.
        self._takes_unclaimed = False
        #: What keeps a group from these amounts in its queue, beside those that are promised.
        self.obstacle_in_queue: Callable[
            [PodGroup, Mapping[str, int], Promised], Obstacle | None
        ] = lambda *_: None
        self._promises = Promises(cluster)
        self._without_room: dict[GangKey, PodGroup] = {}
        # For those with no pods to say why they wait: the group's UID, and its last Event.
        self._told: dict[GangKey, tuple[str, Obstacle]] = {}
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

    def tables(self) -> Iterator[Table]:
        rows = []
        for group in sorted(self._cluster.objects(VOLCANO_GROUPS), key=_age):
            key = GangKey(group.namespace, group.name, Source.VOLCANO)
            is_bare = group.status.phase in _NEW and key not in self._pod_groups.gangs
            is_ours = is_bare and self._contexts and self._is_ours(group, Members(key))
            if is_ours and (obstacle := self._obstacle(key, group)):
                queue, reason = group.spec.queue or None, _sentence(key, obstacle)
                rows.append({"gang": str(key), "queue": queue, "reason": reason})
        if rows:
            yield Table("podgroups", rows)

    def _held_room_changed(self, room: Room) -> None:
        self.review(room.key)
        self.room_changed()

    @property
    def _context(self) -> Context:
        return next(iter(self._contexts.values()))

    async def _look_again(self) -> None:
        self._will_look = False
        for key in sorted(self._without_room, key=lambda each: _age(self._without_room[each])):
            self.review(key)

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
        if group is None or group.status.phase not in _NEW:
            self._told.pop(key, None)
        if group is None or not self._is_ours(group, gang):
            return None
        phase = self._phase(group, gang)
        is_new = group.status.phase in _NEW and phase == "Inqueue" and not gang.placed
        if is_new and (obstacle := self._obstacle(key, group)):
            self._wait(key, group)
            if not gang.pending and self._told.get(key) != (group.uid, obstacle):
                return partial(self._tell, key, group, obstacle)
            phase = "Pending"
        return None if phase == group.status.phase else partial(self._write, key, group, phase)

    async def _tell(
        self, key: GangKey, group: PodGroup, obstacle: Obstacle, context: Context
    ) -> None:
        self._told[key] = group.uid, obstacle
        context.warn(VOLCANO_GROUPS, group, obstacle.reason, _sentence(key, obstacle))
        self.review(key)

    async def _write(self, key: GangKey, group: PodGroup, phase: str, context: Context) -> None:
        await _set_phase(group, phase, context)
        known = self._cluster.objects(VOLCANO_GROUPS).get(key.name, key.namespace)
        if phase == "Inqueue" and known is group:
            self._admitted[key] = group.metadata.resource_version
            self._note(key, group)

    def _note(self, key: GangKey, inqueue: PodGroup | None) -> None:
        if self._promises.note(key, inqueue, self._context.now() + _LAPSE_SECONDS):
            self.room_changed()

    def _obstacle(self, key: GangKey, group: PodGroup) -> Obstacle | None:
        try:
            terms_in(group)
            min_resources(group)
        except MalformedError as error:
            return Obstacle("InvalidGang", str(error))
        wanted, promised = (
            self._promises.lacking(key, group),
            self._promises.as_of(self._context.now()),
        )
        return self.obstacle_in_queue(group, wanted, promised)

    def _wait(self, key: GangKey, group: PodGroup) -> None:
        self._without_room[key] = group
        if self._wakes_at == inf and (time := self._promises.next_lapse()) < inf:
            self._wakes_at = time
            self._context.spawn(self._look_at(time))

    def _phase(self, group: PodGroup, gang: Members) -> str:
        phase, size = group.status.phase, group.spec.min_member
        size = max(size, 1) if type(size) is int else 1
        if not (gang.placed or gang.pending) and (
            phase == "Completed" or len(self._finished.succeeded(gang.key)) >= size
        ):
            return "Completed"
        if gang.bound and gang.bound >= self._finished.quorum(gang, size).least:
            return "Running"
        if gang.warned:
            return "Unknown"
        return "Inqueue" if phase in _NEW or not gang.placed else phase

    def _is_ours(self, group: PodGroup, gang: Members) -> bool:
        """Its Volcano Job tells, since Berth sees no pod that waits for another scheduler."""
        if (owner := group.metadata.controller) is not None:
            job = self._cluster.objects(VOLCANO_JOBS).get(owner.name, group.namespace)
            if job is not None and job.uid == owner.uid:
                return job.scheduler_names <= self._contexts.keys()
        is_ours = self._has_our_pods(gang)
        return self._takes_unclaimed if is_ours is None else is_ours


def _age(group: PodGroup) -> tuple[str, str]:
    return group.metadata.creation_timestamp or "", group.name


def _sentence(key: GangKey, obstacle: Obstacle) -> str:
    return f"gang {key} stays Pending: {obstacle.message.rstrip('.')}."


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
