"""Pods that stand for the members that a gang's controller has yet to make."""

from collections.abc import Callable, Collection, Iterable, Sequence

from msgspec.structs import replace

from berth.framework import Cluster, Pod

_UID_PREFIX = "unborn:"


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
        uid=f"{_UID_PREFIX}{leader.uid}:{member.name}",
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
