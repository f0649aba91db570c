"""Keeps the condition that says whether a native PodGroup has been scheduled."""

from datetime import UTC, datetime
from functools import partial
from typing import Any

import msgspec

from berth.framework import Context, Pod, Resource
from berth_plugins.batch.gangs.objects import NativePodGroup
from berth_plugins.batch.gangs.pod_groups import Members
from berth_plugins.batch.gangs.reading import known_terms
from berth_plugins.batch.gangs.status_writer import StatusWriter, Write
from berth_plugins.batch.gangs.terms import Source, find_group, gang_key
from berth_plugins.common.conditions import Condition

# As with kube-scheduler, a group that has not been tried has no condition.
_NOT_TRIED = ("WaitingForGangMembers", "WaitingForGroupMembers", "WaitingForPodGroup")
_ERRORS = ("SchedulerError", "InvalidGang", "UnsupportedRule")
_MAX_MESSAGE = 1024


class Conditions(StatusWriter):
    source = Source.NATIVE

    def note_failure(self, pod: Pod, reason: str, message: str) -> None:
        if pod.spec.scheduling_group is None or reason in _NOT_TRIED:
            return
        if (key := gang_key(pod)) is None or (gang := self._pod_groups.gangs.get(key)) is None:
            return
        # One member speaks for the group, since each may have a message of its own.
        speaker = gang.failure[0] if gang.failure else ""
        if speaker == pod.uid or speaker not in gang.pending:
            reason = "SchedulerError" if reason in _ERRORS else "Unschedulable"
            # Cut into words, as the writer would change a message with a very long one.
            words = (word[:253] for word in message[:_MAX_MESSAGE].split())
            gang.failure = pod.uid, reason, " ".join(words)
            self.review(key)

    def _change(self, gang: Members) -> Write | None:
        found = find_group(self._cluster, gang.key)
        if found is None or not isinstance(group := found[1], NativePodGroup):
            return None
        kind, generation = group.scheduled_condition, group.metadata.generation
        shown = next((each for each in group.status.conditions if each.type == kind), None)
        if (shown and shown.status == "True") or not self._has_our_pods(gang):
            return None
        if self._is_scheduled(gang):
            wanted = Condition(kind, "True", "Scheduled", "", generation)
        elif gang.failure is not None and gang.failure[0] in gang.pending:
            wanted = Condition(kind, "False", *gang.failure[1:], generation)
        else:
            return None
        if shown and shown.status == wanted.status:
            wanted = msgspec.structs.replace(
                wanted, last_transition_time=shown.last_transition_time
            )
        return None if wanted == shown else partial(_set_condition, found[0], group, wanted)

    def _is_scheduled(self, gang: Members) -> bool:
        succeeded = self._finished.succeeded(gang.key)
        some = next((each.pod for each in gang.placed.values()), None) or next(
            iter(succeeded), None
        )
        if some is None:
            return False
        terms = known_terms(self._cluster, gang.key, some)
        size = terms.size if terms else 1
        least = self._finished.quorum(gang, size).least
        return gang.bound >= max(least, 1) or gang.bound + len(succeeded) >= size


async def _set_condition(
    resource: Resource[Any], group: NativePodGroup, condition: Condition, context: Context
) -> None:
    now = datetime.fromtimestamp(context.wall_time(), UTC)
    conditions = [each for each in group.status.conditions if each.type != condition.type]
    # The API server wants every condition to have a message, even an empty one.
    blank = {"message": "", "lastTransitionTime": f"{now:%FT%TZ}"}
    listed = [blank | each for each in msgspec.to_builtins([*conditions, condition])]
    patch = {
        "metadata": {"resourceVersion": group.metadata.resource_version},
        "status": {"conditions": listed},
    }
    await context.api.patch(resource, group, patch, subresource="status")
