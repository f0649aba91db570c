"""Coscheduling: Gang, for profiles that were written for scheduler-plugins."""

from typing import Annotated

from msgspec import Meta

from berth.framework import Point
from berth_plugins.batch.gangs.plugin import Gang, GangArgs
from berth_plugins.upstream.priority_sort import PrioritySort


class CoschedulingArgs(GangArgs, frozen=True):
    permit_waiting_time_seconds: Annotated[int, Meta(ge=0)] | None = None
    pod_group_backoff_seconds: Annotated[int, Meta(ge=0)] | None = None
    pod_group_reject_percentage: Annotated[int, Meta(ge=0, le=100)] | None = None

    def without_effect(self) -> dict[str, str]:
        whole = "Berth places a gang whole, so no member waits for another to fit."
        settings = {
            "permitWaitingTimeSeconds": (self.permit_waiting_time_seconds, whole),
            "podGroupRejectPercentage": (self.pod_group_reject_percentage, whole),
            "podGroupBackoffSeconds": (
                self.pod_group_backoff_seconds,
                "a gang backs off as a pod does.",
            ),
        }
        return {field: why for field, (value, why) in settings.items() if value is not None}


class Coscheduling(Gang, PrioritySort):
    extension_points = {Point.QUEUE_SORT, *Gang.extension_points}
    also_listed_at = {
        Point.PRE_FILTER,
        Point.POST_FILTER,
        Point.RESERVE,
        Point.PERMIT,
        Point.POST_BIND,
    }
    args_type = CoschedulingArgs
