"""The APIs that define gangs. Numbers are read loosely, so that a bad one can be reported."""

from typing import Any

from berth.framework import KubeObject, Model, Resource


class _NetworkTopology(Model, frozen=True):
    mode: str = "hard"


class _Spec(Model, frozen=True):
    min_member: Any = None
    # The rest are Volcano's.
    min_task_member: dict[str, Any] = {}
    queue: str = ""
    network_topology: _NetworkTopology | None = None


class _Status(Model, frozen=True):
    phase: str = ""
    succeeded: int = 0


class PodGroup(KubeObject, frozen=True):
    spec: _Spec = _Spec()
    status: _Status = _Status()


class _GangPolicy(Model, frozen=True):
    min_count: Any = None


class _Policy(Model, frozen=True):
    gang: _GangPolicy | None = None


class _Topology(Model, frozen=True):
    key: str = ""


class _Constraints(Model, frozen=True):
    topology: tuple[_Topology, ...] = ()


class _NativeSpec(Model, frozen=True):
    scheduling_policy: _Policy = _Policy()
    scheduling_constraints: _Constraints = _Constraints()


class NativePodGroup(KubeObject, frozen=True):
    spec: _NativeSpec = _NativeSpec()


def _pod_groups(api_version: str, model: type[KubeObject]) -> Resource[Any]:
    return Resource(api_version, "PodGroup", "podgroups", model, optional=True)


SIG_GROUPS: Resource[PodGroup] = _pod_groups("scheduling.x-k8s.io/v1alpha1", PodGroup)
VOLCANO_GROUPS: Resource[PodGroup] = _pod_groups("scheduling.volcano.sh/v1beta1", PodGroup)
NATIVE_GROUPS: tuple[Resource[NativePodGroup], ...] = tuple(
    _pod_groups(f"scheduling.k8s.io/{version}", NativePodGroup)
    for version in ("v1beta1", "v1alpha2")
)
