"""Which gang a pod is in, and what that gang asks for."""

from collections.abc import Mapping
from enum import Enum
from typing import Any, NamedTuple

from berth.framework import Cluster, KubeObject, Pod, Resource
from berth_plugins.gangs.objects import (
    NATIVE_GROUPS,
    SIG_GROUPS,
    VOLCANO_GROUPS,
    NativePodGroup,
    PodGroup,
)

NAME = "berth.scheduler/gang"
SIZE = "berth.scheduler/gang-size"
TOPOLOGY = "berth.scheduler/gang-topology"
_SIG_LABEL = "scheduling.x-k8s.io/pod-group"
_VOLCANO_NAMES = ("scheduling.k8s.io/group-name", "scheduling.volcano.sh/group-name")
_VOLCANO_TASK = "volcano.sh/task-spec"
_MAX_SIZE = 2**31 - 1


class Source(Enum):
    """The values are the resources that hold its groups."""

    ANNOTATIONS = ()
    SIG = (SIG_GROUPS,)
    VOLCANO = (VOLCANO_GROUPS,)
    NATIVE = NATIVE_GROUPS


class GangKey(NamedTuple):
    namespace: str
    name: str
    source: Source

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


class Terms(NamedTuple):
    size: int
    #: The node label whose value all members must share, or "".
    topology: str = ""
    tasks: Mapping[str, int] = {}
    #: The members that its own controller has seen succeed.
    succeeded: int = 0


class MalformedError(Exception):
    """A field of a user's object is not valid. Its text names the field and the fix."""


def gang_key(pod: Pod) -> GangKey | None:
    meta = pod.metadata
    if notes := meta.annotations:
        if NAME in notes or SIZE in notes:
            return GangKey(meta.namespace, notes.get(NAME, ""), Source.ANNOTATIONS)
        for annotation in _VOLCANO_NAMES:
            if name := notes.get(annotation):
                return GangKey(meta.namespace, name, Source.VOLCANO)
    if name := meta.labels.get(_SIG_LABEL):
        return GangKey(meta.namespace, name, Source.SIG)
    if (native := pod.spec.scheduling_group) is not None and native.pod_group_name:
        return GangKey(meta.namespace, native.pod_group_name, Source.NATIVE)
    return None


def task_of(pod: Pod) -> str:
    return pod.annotations.get(_VOLCANO_TASK) or pod.labels.get(_VOLCANO_TASK, "")


def find_group(cluster: Cluster, key: GangKey) -> tuple[Resource[Any], KubeObject] | None:
    resources: tuple[Resource[Any], ...] = key.source.value
    for resource in resources:
        if (found := cluster.objects(resource).get(key.name, key.namespace)) is not None:
            return resource, found
    return None


def terms_of(pod: Pod, group: KubeObject | None) -> Terms | None:
    """None if the group is no gang. Raises `MalformedError`."""
    topology = (group.annotations.get(TOPOLOGY) if group else "") or pod.annotations.get(
        TOPOLOGY, ""
    )
    if isinstance(group, NativePodGroup):
        if (gang := group.spec.scheduling_policy.gang) is None:
            return None
        levels = group.spec.scheduling_constraints.topology
        size = _count("spec.schedulingPolicy.gang.minCount", gang.min_count, least=1)
        return Terms(size, levels[0].key if levels else topology)
    if isinstance(group, PodGroup):
        return _pod_group_terms(group, topology)
    if not pod.annotations.get(NAME):
        raise MalformedError(f"the annotation {NAME} is missing or empty. Name the gang there")
    text = pod.annotations.get(SIZE, "").strip()
    is_number = text.isascii() and text.isdecimal() and len(text) < 20
    return Terms(_count(f"the annotation {SIZE}", int(text) if is_number else text, 1), topology)


def known_terms(cluster: Cluster, key: GangKey, pod: Pod) -> Terms | None:
    """None also if they are missing or malformed."""
    found = find_group(cluster, key)
    try:
        return terms_of(pod, found and found[1])
    except MalformedError:
        return None


def _pod_group_terms(group: PodGroup, topology: str) -> Terms:
    spec = group.spec
    if spec.network_topology and spec.network_topology.mode == "hard" and not topology:
        raise MalformedError(
            "spec.networkTopology needs Volcano's HyperNodes, which Berth does not read. "
            f"Name a node label in the annotation {TOPOLOGY}"
        )
    size = _count("spec.minMember", 0 if spec.min_member is None else spec.min_member)
    tasks = {
        task: _count(f"spec.minTaskMember[{task}]", least)
        for task, least in spec.min_task_member.items()
    }
    # Volcano ignores the tasks' minimums if they add up to more than the group's.
    return Terms(
        max(size, 1), topology, tasks if sum(tasks.values()) <= size else {}, group.status.succeeded
    )


def _count(field: str, value: object, least: int = 0) -> int:
    if type(value) is not int or not least <= value <= _MAX_SIZE:
        given = "is missing" if value in (None, "") else f"is {ascii(value)[:40]}"
        raise MalformedError(f"{field} {given}. Give a whole number from {least} up")
    return value
