"""Which gang a pod is in."""

from collections.abc import Mapping
from enum import Enum, auto
from hashlib import sha256
from typing import Any, NamedTuple, Protocol

from berth.framework import Cluster, Pod, Resource
from berth.framework.objects import KubeObject
from berth_plugins.batch.gangs.keys import (
    KAI_GROUP,
    KUEUE_GROUP,
    KUEUE_GROUP_SIZE,
    KUEUE_MARKS,
    KUEUE_PLACEMENTS,
    KUEUE_SET_GROUP,
    NAME,
    OWNED,
    REPLICATED_JOB,
    SIZE,
)
from berth_plugins.batch.gangs.objects import (
    COMPOSITES,
    KAI_GROUPS,
    NATIVE_GROUPS,
    SIG_GROUPS,
    VOLCANO_GROUPS,
    WORKLOADS,
    CompositePodGroup,
    NativePodGroup,
)

_SIG_LABEL = "scheduling.x-k8s.io/pod-group"
_VOLCANO_NAMES = ("scheduling.k8s.io/group-name", "scheduling.volcano.sh/group-name")
_VOLCANO_TASK = "volcano.sh/task-spec"
# The longest that Kubernetes allows an object's name to be.
_MAX_NAME = 253
#: Of subgroups within subgroups.
MAX_DEPTH = 8


class Source(Enum):
    ANNOTATIONS = auto()
    SIG = auto()
    VOLCANO = auto()
    NATIVE = auto()
    WORKLOAD = auto()
    KAI = auto()
    KUEUE = auto()
    OWNER = auto()

    @property
    def resources(self) -> tuple[Resource[Any], ...]:
        """Those that hold its groups."""
        return _RESOURCES.get(self, ())


_RESOURCES: dict[Source, tuple[Resource[Any], ...]] = {
    Source.SIG: (SIG_GROUPS,),
    Source.VOLCANO: (VOLCANO_GROUPS,),
    Source.NATIVE: NATIVE_GROUPS,
    Source.WORKLOAD: (WORKLOADS,),
    Source.KAI: (KAI_GROUPS,),
}


class Disruption(Enum):
    """Which members go when one is evicted."""

    SINGLE = auto()
    ALL = auto()
    #: All of them, unless the others are enough.
    BELOW_MINIMUM = auto()


class _GroupFields(Protocol):
    """Of a pod's spec, or a template's."""

    @property
    def scheduling_group(self) -> Any: ...

    @property
    def workload_ref(self) -> Any: ...


class GangKey(NamedTuple):
    namespace: str
    #: In a Workload: its name, the group's and any replica key, with slashes between them.
    name: str
    source: Source

    @property
    def object_name(self) -> str:
        return self.name.partition("/")[0] if self.source is Source.WORKLOAD else self.name

    def __str__(self) -> str:
        # What follows tells an owner's runs apart.
        name = self.name.partition("@")[0] if self.source is Source.OWNER else self.name
        if len(name) > _MAX_NAME:
            # The digest tells apart long names that begin alike.
            name = f"{name[:60]}...{sha256(name.encode()).hexdigest()[:12]}"
        return f"{self.namespace}/{name}"


def gang_key(pod: Pod) -> GangKey | None:
    meta, spec = pod.metadata, pod.spec
    # This is asked several times about every pod, and few are in a gang.
    if not (
        meta.annotations or spec.scheduling_group or spec.workload_ref or _SIG_LABEL in meta.labels
    ):
        return None
    if name := meta.annotations.get(OWNED):
        return GangKey(meta.namespace, name, Source.OWNER)
    return named_gang(meta.namespace, meta.labels, meta.annotations, spec) or _pod_set(pod)


def _pod_set(pod: Pod) -> GangKey | None:
    """What Kueue would have admitted as one, if the pod or its Job shows all of that."""
    meta = pod.metadata
    is_asked = KUEUE_GROUP_SIZE in meta.annotations or not KUEUE_PLACEMENTS.isdisjoint(
        meta.annotations
    )
    if not is_asked or not KUEUE_MARKS.isdisjoint(meta.labels):
        return None
    if name := meta.labels.get(KUEUE_GROUP):
        return GangKey(meta.namespace, name, Source.KUEUE)
    owner, is_part = meta.controller, REPLICATED_JOB in meta.labels
    if owner is None or owner.kind != "Job" or is_part or KUEUE_SET_GROUP in meta.annotations:
        return None
    return GangKey(meta.namespace, owner.name, Source.KUEUE)


def named_gang(
    namespace: str, labels: Mapping[str, str], annotations: Mapping[str, str], spec: _GroupFields
) -> GangKey | None:
    """The gang that these parts of a pod, or of a pod template, name."""
    if annotations:
        if NAME in annotations or SIZE in annotations:
            return GangKey(namespace, annotations.get(NAME, ""), Source.ANNOTATIONS)
        for annotation in _VOLCANO_NAMES:
            if name := annotations.get(annotation):
                return GangKey(namespace, name, Source.VOLCANO)
    if name := labels.get(_SIG_LABEL):
        return GangKey(namespace, name, Source.SIG)
    if spec.scheduling_group and (name := spec.scheduling_group.pod_group_name):
        return GangKey(namespace, name, Source.NATIVE)
    if (ref := spec.workload_ref) is None:
        name = annotations.get(KAI_GROUP)
        return GangKey(namespace, name, Source.KAI) if name else None
    name = f"{ref.name}/{ref.pod_group}/{ref.pod_group_replica_key}".removesuffix("/")
    return GangKey(namespace, name, Source.WORKLOAD)


def task_of(pod: Pod) -> str:
    return pod.annotations.get(_VOLCANO_TASK) or pod.labels.get(_VOLCANO_TASK, "")


def find_group(cluster: Cluster, key: GangKey) -> tuple[Resource[Any], KubeObject] | None:
    for resource in key.source.resources:
        if (found := cluster.objects(resource).get(key.object_name, key.namespace)) is not None:
            return resource, found
    return None


def disruption_of(cluster: Cluster, key: GangKey) -> Disruption:
    found = find_group(cluster, key)
    if found is None or not isinstance(group := found[1], NativePodGroup):
        return Disruption.BELOW_MINIMUM
    mode = mode_of(group)
    is_all = any(mode_of(each) is Disruption.ALL for each in ancestors(cluster, group))
    return Disruption.ALL if is_all else mode


def mode_of(group: NativePodGroup | CompositePodGroup) -> Disruption:
    default = group.default_disruption_mode if isinstance(group, NativePodGroup) else "Pod"
    mode = group.spec.disruption_mode or default
    names = {mode} if isinstance(mode, str) else {k for k, v in mode.items() if v is not None}
    if names & {"PodGroup", "all"}:
        return Disruption.ALL
    return Disruption.SINGLE if names & {"Pod", "single"} else Disruption.BELOW_MINIMUM


def ancestors(cluster: Cluster, group: NativePodGroup) -> list[CompositePodGroup]:
    """The outermost first. It stops at one that is missing, or once they are too many."""
    found: list[CompositePodGroup] = []
    name = group.spec.parent_composite_pod_group_name
    while name and len(found) < MAX_DEPTH:
        if (parent := cluster.objects(COMPOSITES).get(name, group.namespace)) is None:
            break
        found.insert(0, parent)
        name = parent.spec.parent_composite_pod_group_name
    return found
