"""Pods that stand for the members that a gang's controller has yet to make."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from msgspec.structs import replace

from berth.framework import Cluster, Pod
from berth.framework.objects import Container, ContainerPort, ObjectMeta, PodSpec, Resources
from berth_plugins.batch.gangs.terms import gang_key

#: For one gang. It keeps the record on the leader small.
MAX_STAND_INS = 2000
_UID_PREFIX = "unborn:"
# The labels that name a gang or a queue. Others may be what sets a leader apart.
_SHARED_LABELS = ("scheduling.x-k8s.io/", "kueue.x-k8s.io/", "kai.scheduler/queue")
_TASK = "volcano.sh/task-spec"


class Templates:
    """Get it from `cluster.shared`. It tells the exact members of gangs that have an owner."""

    def __init__(self, cluster: Cluster) -> None:
        #: A `stand_in` for each member of a pod's gang, if some are made only once the pod is
        #: bound. Otherwise none.
        self.expected: Callable[[Pod], Sequence[Pod]] = lambda pod: ()


def stand_in(leader: Pod, member: Pod) -> Pod:
    """`member` has the name of the pod to come, or that name without its random ending."""
    metadata = replace(
        member.metadata,
        namespace=leader.namespace,
        uid=_uid(leader, member.name),
        creation_timestamp=leader.metadata.creation_timestamp,
    )
    spec = replace(
        member.spec,
        scheduler_name=leader.spec.scheduler_name,
        priority=leader.spec.priority,
        preemption_policy=leader.spec.preemption_policy,
        scheduling_gates=(),
        # A claim that is made with its pod cannot be planned before it.
        volumes=tuple(each for each in member.spec.volumes if each.ephemeral is None),
        resource_claims=tuple(e for e in member.spec.resource_claims if e.resource_claim_name),
    )
    return Pod(metadata, spec)


def blank(leader: Pod) -> Pod:
    """A pod with only the leader's name, gang, queue and rank."""
    meta, own = leader.metadata, leader.spec
    metadata = ObjectMeta(
        meta.name,
        meta.namespace,
        meta.uid,
        creation_timestamp=meta.creation_timestamp,
        labels={key: text for key, text in meta.labels.items() if key.startswith(_SHARED_LABELS)},
        annotations={key: text for key, text in meta.annotations.items() if key != _TASK},
    )
    spec = PodSpec(
        scheduler_name=own.scheduler_name,
        priority=own.priority,
        priority_class_name=own.priority_class_name,
        preemption_policy=own.preemption_policy,
        active_deadline_seconds=own.active_deadline_seconds,
        scheduling_group=own.scheduling_group,
        workload_ref=own.workload_ref,
    )
    pod = Pod(metadata, spec)
    # Its gang may follow from its other labels, or its owner.
    return pod if gang_key(pod) == gang_key(leader) else Pod(meta, spec)


def asking(
    sample: Pod, name: str, amounts: Mapping[str, int], ports: tuple[ContainerPort, ...] = ()
) -> Pod:
    """A stand-in like a `blank`, with these requests."""
    resources = Resources(
        {key: f"{n}m" if key == "cpu" else n for key, n in amounts.items() if n and key != "pods"}
    )
    spec = replace(sample.spec, containers=(Container(resources=resources, ports=ports),))
    return Pod(replace(sample.metadata, name=name, uid=_uid(sample, name)), spec)


def _uid(leader: Pod, name: str) -> str:
    return f"{_UID_PREFIX}{leader.uid}:{name}"


def is_stand_in(pod: Pod) -> bool:
    return pod.metadata.uid.startswith(_UID_PREFIX)


def name_among(names: Collection[str], member: Pod) -> str | None:
    """The name of the member's stand-in."""
    return next((n for n in (member.name, member.name.rpartition("-")[0]) if n in names), None)


def missing(expected: Iterable[Pod], present: Iterable[Pod]) -> list[Pod]:
    left = {each.name: each for each in expected}
    for member in present:
        left.pop(name_among(left, member) or "", None)
    return list(left.values())
