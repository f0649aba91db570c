"""Gives the members of a native PodGroup, or of Volcano's or KAI's, the group's priority."""

from typing import Any

from berth.framework import Cluster, Context, Event, Pod, Resource
from berth.framework.objects import KubeObject
from berth_plugins.batch.gangs.objects import KaiPodGroup, NativePodGroup, PodGroup
from berth_plugins.batch.gangs.pod_groups import PodGroups
from berth_plugins.batch.gangs.terms import GangKey, Source, find_group, gang_key

# Higher priorities are the system's. Admission guards their use by pods, but not by PodGroups.
_HIGHEST_USER_PRIORITY = 1_000_000_000


class PriorityClass(KubeObject, frozen=True):
    value: int = 0
    preemption_policy: str = "PreemptLowerPriority"


PRIORITY_CLASSES = Resource(
    "scheduling.k8s.io/v1",
    "PriorityClass",
    "priorityclasses",
    PriorityClass,
    optional=True,
    cluster_wide=True,
    auxiliary=True,
)


class GroupPriorities:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._classes = context.cluster.objects(PRIORITY_CLASSES)
        self._pod_groups = context.cluster.shared(PodGroups)

    def applied_to(self, pod: Pod) -> Pod:
        if (key := gang_key(pod)) is None or pod.spec.priority > _HIGHEST_USER_PRIORITY:
            return pod
        found = self._find(key)
        value, policy = priority_of(self._context.cluster, found and found[1])
        return pod.with_priority(
            pod.spec.priority if value is None else value,
            "Never" if policy == "Never" else pod.spec.preemption_policy,
        )

    def warn_of_a_missing_class(self, key: GangKey) -> None:
        found = self._find(key)
        name, value, _ = _asked_by(found and found[1])
        if found and name and value is None and not self._classes.get(name):
            note = (
                f"Berth sees no PriorityClass named {name[:253]!r}, so the pods keep their own "
                "priority. Create it, or let Berth's account list and watch priorityclasses."
            )
            self._context.warn(*found, "UnknownPriorityClass", note)

    def group_changed(self, key: GangKey, event: Event[Any]) -> None:
        if _asked_by(event.old) != _asked_by(event.new):
            self._reapply(key)

    def class_changed(self, name: str) -> None:
        for key in list(self._pod_groups.gangs):
            if (found := self._find(key)) and _asked_by(found[1])[0] == name:
                self._reapply(key)

    def _find(self, key: GangKey) -> tuple[Resource[Any], KubeObject] | None:
        has_priority = key.source in (Source.VOLCANO, Source.NATIVE, Source.KAI)
        return find_group(self._context.cluster, key) if has_priority else None

    def _reapply(self, key: GangKey) -> None:
        if (gang := self._pod_groups.gangs.get(key)) is not None:
            for uid in [*gang.pending, *gang.placed]:
                self._context.reprioritize(uid)


def priority_of(cluster: Cluster, group: KubeObject | None) -> tuple[int | None, str]:
    """And its preemption policy. None and "" leave the pods their own."""
    name, value, policy = _asked_by(group)
    if value is None and (named := cluster.objects(PRIORITY_CLASSES).get(name)):
        value, policy = named.value, policy or named.preemption_policy
    return None if value is None else min(value, _HIGHEST_USER_PRIORITY), policy


def _asked_by(group: KubeObject | None) -> tuple[str, int | None, str]:
    """A class's name, and the priority and the policy if admission has filled those in."""
    if isinstance(group, NativePodGroup):
        return group.spec.priority_class_name, group.spec.priority, group.spec.preemption_policy
    if isinstance(group, PodGroup | KaiPodGroup):
        return group.spec.priority_class_name, None, ""
    return "", None, ""
