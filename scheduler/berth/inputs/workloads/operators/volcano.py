"""A Volcano Job's PodGroup and pods."""

from typing import Any

from berth.inputs import kinds
from berth.inputs.item import Item, Manifest
from berth.inputs.workloads.operators.parts import (
    Count,
    Made,
    Owner,
    Size,
    Template,
    at_once,
    claim_volume,
)
from berth.model.meta import Model

_TASK, _PARTITION, _PREEMPTABLE = (
    f"volcano.sh/{each}" for each in ("task-spec", "partition-id", "preemptable")
)


class _Partitions(Model, frozen=True):
    partition_size: Size
    min_partitions: Count = 0
    network_topology: dict[str, Any] | None = None


class _Dependencies(Model, frozen=True):
    name: tuple[str, ...] = ()


class _Task(Model, frozen=True):
    template: Template
    name: str = ""
    replicas: Count = 0
    min_available: Count | None = None
    partition_policy: _Partitions | None = None
    depends_on: _Dependencies = _Dependencies()

    @property
    def least(self) -> int:
        parts = self.partition_policy
        if self.min_available is not None:
            return self.min_available
        return (parts.min_partitions * parts.partition_size if parts else 0) or self.replicas


class _Volume(Model, frozen=True):
    volume_claim_name: str = ""
    volume_claim: dict[str, Any] = {}


class _Spec(Model, frozen=True):
    tasks: tuple[_Task, ...]
    min_available: Count = 0
    scheduler_name: str = ""
    priority_class_name: str = ""
    queue: str = ""
    network_topology: dict[str, Any] | None = None
    volumes: tuple[_Volume, ...] = ()


class _Job(Owner, frozen=True, kw_only=True):
    spec: _Spec


def pods(item: Item) -> Made:
    owner = item.decode(_Job)
    spec, group, queue = owner.spec, f"{owner.name}-{owner.uid}", owner.spec.queue or "default"
    tasks = {each.name or f"default{number}": each for number, each in enumerate(spec.tasks)}
    if len(tasks) < len(spec.tasks):
        raise item.error("spec.tasks: two have one name. Rename one.")
    terms = {
        "minMember": spec.min_available or sum(each.least for each in spec.tasks),
        "minTaskMember": {name: each.least for name, each in tasks.items()},
        "queue": queue,
        "priorityClassName": spec.priority_class_name,
        "networkTopology": spec.network_topology,
        "subGroupPolicy": [
            _policy(n, t.partition_policy) for n, t in tasks.items() if t.partition_policy
        ],
    }
    meta = {"labels": owner.labels, "annotations": owner.annotations}
    body = {"metadata": meta, "spec": {key: value for key, value in terms.items() if value}}
    yield owner.child(kinds.VOLCANO_GROUP, group, body)
    volumes: dict[str, Manifest] = {}
    for number, volume in enumerate(spec.volumes):
        claim = volume.volume_claim_name or f"{owner.name}-pvc-{number}"
        volumes[claim] = claim_volume(f"{owner.name}-{number}", claim)
        if not volume.volume_claim_name:
            yield owner.child(kinds.VOLUME_CLAIM, claim, {"spec": volume.volume_claim})
    defaults = {
        "schedulerName": spec.scheduler_name or "volcano",
        "priorityClassName": spec.priority_class_name,
    }
    for name, task in tasks.items():
        yield from (at_once(name, f"{each} is ready") for each in task.depends_on.name)
        template = task.template.plus("volumes", *volumes.values())
        fields = {
            key: value for key, value in defaults.items() if value and not template.spec.get(key)
        }
        for index in range(task.replicas):
            marks = {_TASK: name, "volcano.sh/task-index": str(index)}
            marks |= {"volcano.sh/job-name": owner.name, "volcano.sh/queue-name": queue}
            labels = marks | {"volcano.sh/job-namespace": owner.namespace}
            notes = marks | {"scheduling.k8s.io/group-name": group}
            for own, given in (labels, owner.labels), (notes, owner.annotations):
                own |= {_PREEMPTABLE: given[_PREEMPTABLE]} if _PREEMPTABLE in given else {}
            if task.partition_policy:
                labels[_PARTITION] = str(index // task.partition_policy.partition_size)
            body = template.given(labels, notes, **fields)
            yield owner.child(kinds.POD, f"{owner.name}-{name}-{index}", body)


def _policy(task: str, parts: _Partitions) -> Manifest:
    return {
        "name": task,
        "subGroupSize": parts.partition_size,
        "minSubGroups": parts.min_partitions,
        "labelSelector": {"matchLabels": {_TASK: task}},
        "matchLabelKeys": [_PARTITION],
    } | ({} if parts.network_topology is None else {"networkTopology": parts.network_topology})
