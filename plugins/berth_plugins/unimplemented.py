"""Default plugins that Berth lacks so far.

Configuration files may name them. A pod that needs storage or devices stays pending and is told
why, since placing it blindly could leave it unable to start.
"""

from collections.abc import Sequence

from berth.framework import Args, Attempt, Diagnosis, Hint, Plugin, Point, Status


class _Absent(Plugin):
    api_version = 1

    def hints(self) -> Sequence[Hint]:
        return ()


class VolumeFilter(_Absent):
    extension_points = {Point.PRE_FILTER}

    def pre_filter(self, attempt: Attempt) -> Status | None:
        if any(volume.claim or volume.ephemeral for volume in attempt.pod.spec.volumes):
            return Status.unresolvable("Berth cannot place pods with PersistentVolumeClaims yet")
        return None


class VolumeBindingArgs(Args, frozen=True):
    bind_timeout_seconds: int = 600


class VolumeBinding(VolumeFilter):
    args_type = VolumeBindingArgs


class DynamicResourcesArgs(Args, frozen=True):
    filter_timeout: str = "10s"


class DynamicResources(_Absent):
    extension_points = {Point.PRE_FILTER}
    args_type = DynamicResourcesArgs

    def pre_filter(self, attempt: Attempt) -> Status | None:
        if attempt.pod.spec.resource_claims:
            return Status.unresolvable("Berth cannot place pods with ResourceClaims yet")
        return None


class DefaultPreemptionArgs(Args, frozen=True):
    min_candidate_nodes_percentage: int = 10
    min_candidate_nodes_absolute: int = 100


class DefaultPreemption(_Absent):
    extension_points = {Point.POST_FILTER}
    args_type = DefaultPreemptionArgs

    def post_filter(self, attempt: Attempt, diagnosis: Diagnosis) -> None:
        return None
