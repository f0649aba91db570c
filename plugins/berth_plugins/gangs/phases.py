"""Keeps the phase of Volcano's PodGroups, which its job controller waits on."""

from collections.abc import Callable

from berth.framework import ApiError, Cluster, Context
from berth_plugins.gangs.objects import VOLCANO_GROUPS, PodGroup
from berth_plugins.gangs.roster import Members, Roster
from berth_plugins.gangs.terms import GangKey, Source

_RETRY_SECONDS = 5.0


class Phases:
    """One writer for all profiles."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._roster = cluster.shared(Roster)
        self._contexts: dict[str, Context] = {}
        self._due: dict[GangKey, None] = {}
        # The groups whose last member has just finished.
        self._ended: set[GangKey] = set()
        self._is_writing = False
        #: A group that is not admitted gets no pods from Volcano's job controller.
        self.may_admit: Callable[[PodGroup], bool] = lambda group: True
        self._roster.listeners.append(self.members_changed)

    def serve(self, context: Context) -> None:
        self._contexts.setdefault(context.scheduler_name, context)

    def members_changed(self, gang: Members) -> None:
        if gang.key.source is Source.VOLCANO:
            if gang.finished and not (gang.placed or gang.pending):
                self._ended.add(gang.key)
            self.review(gang.key)

    def review(self, key: GangKey) -> None:
        if not self._contexts or self._change(key) is None:
            self._ended.discard(key)
            return
        self._due[key] = None
        if not self._is_writing:
            self._is_writing = True
            context = next(iter(self._contexts.values()))
            context.spawn(self._write_next(context))

    def _change(self, key: GangKey) -> tuple[PodGroup, str] | None:
        if (group := self._cluster.objects(VOLCANO_GROUPS).get(key.name, key.namespace)) is None:
            return None
        phase = self._phase(group, key)
        return None if phase == group.status.phase else (group, phase)

    def _phase(self, group: PodGroup, key: GangKey) -> str:
        gang, phase, size = self._roster.gangs.get(key), group.status.phase, group.spec.min_member
        if phase in ("", "Pending") and not (gang and gang.placed) and not self.may_admit(group):
            return phase
        if gang is None or not self._is_ours(gang):
            if key in self._ended and phase == "Running":
                return "Completed"
            return "Inqueue" if phase in ("", "Pending") else phase
        if gang.bound and gang.bound + gang.finished >= (size if type(size) is int else 1):
            return "Running"
        if gang.warned:
            return "Unknown"
        return "Inqueue" if phase in ("", "Pending") or not gang.placed else phase

    def _is_ours(self, gang: Members) -> bool:
        some = next(iter(gang.placed.values()), None)
        return bool(gang.pending) or (
            some is not None and some.pod.spec.scheduler_name in self._contexts
        )

    async def _write_next(self, context: Context) -> None:
        key = next(iter(self._due))
        del self._due[key]
        try:
            if (change := self._change(key)) is not None:
                await _set_phase(context, *change)
            self._ended.discard(key)
        except ApiError as error:
            if error.outcome_unknown or error.status == 401:
                await context.sleep(_RETRY_SECONDS)
                self._due[key] = None
            # After a conflict, the newer version arrives and is reviewed.
            elif error.status not in (404, 409):
                raise
        finally:
            self._is_writing = bool(self._due)
            if self._due:
                context.spawn(self._write_next(context))


async def _set_phase(context: Context, group: PodGroup, phase: str) -> None:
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
