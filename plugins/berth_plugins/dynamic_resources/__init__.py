"""Devices are not implemented: a pod with claims stays pending, and is told why."""

from collections.abc import Sequence

from berth.framework import Args, Attempt, Hint, Plugin, Point, Status
from berth.framework import Diagnosis as Diagnosis


class _Absent(Plugin):
    api_version = 1

    def hints(self) -> Sequence[Hint]:
        return ()


class DynamicResourcesArgs(Args, frozen=True):
    filter_timeout: str = "10s"


class DynamicResources(_Absent):
    extension_points = {Point.PRE_FILTER}
    args_type = DynamicResourcesArgs

    def pre_filter(self, attempt: Attempt) -> Status | None:
        if attempt.pod.spec.resource_claims:
            return Status.unresolvable("Berth cannot place pods with ResourceClaims yet")
        return None
