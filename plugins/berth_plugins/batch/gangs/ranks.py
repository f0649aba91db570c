"""A member's place among its peers. Neighbouring ranks exchange the most data."""

import re
from collections.abc import Sequence

from berth.framework import Pod
from berth_plugins.batch.gangs.description import number_in
from berth_plugins.batch.gangs.keys import REPLICATED_JOB
from berth_plugins.batch.gangs.terms import task_of

_INDEX_LABELS = ("kai.scheduler/pod-index-label", "kueue.x-k8s.io/pod-index-label")
_INDEXES = (
    "batch.kubernetes.io/job-completion-index",
    # Before the pod index, which for a leader is the number of its group.
    "leaderworkerset.sigs.k8s.io/worker-index",
    "apps.kubernetes.io/pod-index",
    "training.kubeflow.org/replica-index",
    "ray.io/replica-host-index",
    "volcano.sh/task-index",
    "kueue.x-k8s.io/pod-group-pod-index",
)
JOB_INDEX = "jobset.sigs.k8s.io/job-index"
_REPLICAS = (JOB_INDEX, "ray.io/worker-group-replica-index")
_ROLES = (REPLICATED_JOB, "training.kubeflow.org/replica-type", "ray.io/group")
# The names of their pods end in random characters, which may be digits.
_UNNUMBERED = ("Job", "ReplicaSet", "ReplicationController", "DaemonSet", "RayCluster")
_DIGITS = "0123456789"
_NUMBER = re.compile(r"([0-9]{1,18})")

Rank = tuple[str, int, float, str, str]


def index_of(pod: Pod) -> int | None:
    """Its number among the pods of its Job, or of whatever else made it."""
    labels, notes = pod.labels, pod.annotations
    for key in *filter(None, map(notes.get, _INDEX_LABELS)), *_INDEXES:
        if (text := labels.get(key) or notes.get(key)) and (index := number_in(text)) is not None:
            return index
    if (owner := pod.metadata.controller) is not None and owner.kind in _UNNUMBERED:
        return None
    return number_in(pod.name[len(pod.name.rstrip(_DIGITS)) :])


def replica_of(pod: Pod) -> int:
    """The number of its Job in a JobSet, or of its replica in a Ray group."""
    return number_in(next(filter(None, map(pod.labels.get, _REPLICAS)), "")) or 0


def role_of(pod: Pod) -> str:
    """Equal for the pods of one template. It is "" for bare pods that name no role."""
    owner = pod.metadata.controller
    role = next(filter(None, map(pod.labels.get, _ROLES)), "") or task_of(pod)
    return role or (owner.name if owner else "")


def in_order(members: Sequence[Pod]) -> list[Pod]:
    """By priority, then the largest, which are the hardest to fit, and then by rank."""
    largest: dict[str, int] = {}
    for pod in members:
        for name, amount in pod.requests.items():
            largest[name] = max(largest.get(name, 1), amount)

    def precedence(pod: Pod) -> tuple[int, float, Rank]:
        size = sum(amount / largest[name] for name, amount in pod.requests.items())
        return -pod.original.spec.priority, -size, rank_of(pod)

    return sorted(members, key=precedence)


def rank_of(pod: Pod) -> Rank:
    if (index := index_of(pod)) is None:
        age = pod.metadata.creation_timestamp or ""
        return role_of(pod), replica_of(pod), float("inf"), age, pod.name
    return role_of(pod) or pod.name.rstrip(_DIGITS), replica_of(pod), index, "", pod.name


def in_natural_order(name: str) -> list[str | int]:
    """So that workers-2 comes before workers-10."""
    return [int(each) if odd % 2 else each for odd, each in enumerate(_NUMBER.split(name))]
