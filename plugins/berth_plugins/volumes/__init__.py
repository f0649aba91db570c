"""Storage is not implemented: a pod with claims stays pending, and is told why."""

from collections.abc import Sequence

from berth.framework import Args, Attempt, Hint, Plugin, Point, Status
from berth.framework import Diagnosis as Diagnosis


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


VolumeRestrictions = VolumeZone = NodeVolumeLimits = VolumeFilter
