"""One move under way: which pod replaces the old one, and how the move has ended."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from zlib import crc32

from berth.framework import Cluster, Pod
from berth.framework.objects import Container, ObjectMeta, PodSpec, Resources
from berth_plugins.rebalance.moving.holds import stand_in_for
from berth_plugins.rebalance.objects import Move, RebalancePlan, UnderWay
from berth_plugins.rebalance.workloads import (
    OWNERS,
    Owner,
    Workload,
    Workloads,
    is_ready,
    workload_of,
)


class Outcome(StrEnum):
    MOVED = "moved"
    #: Its replacement had to go back to the node that it left.
    RETURNED = "returned"
    #: Its workload was scaled down or deleted meanwhile.
    NOT_REPLACED = "not_replaced"
    TIMED_OUT = "timed_out"
    NOT_EVICTED = "not_evicted"


@dataclass(eq=False)
class Flight:
    plan: RebalancePlan
    record: UnderWay
    #: The replacement as far as it can be known, with the old pod's name and UID.
    original: Pod
    #: It holds the destination until the replacement exists.
    stand_in: Pod
    #: The pod that leaves, if it was there when this was made.
    pod: Pod | None
    #: The move's, unless that has stopped fitting. "" if no node does.
    to: str
    #: In seconds since the epoch, when it is given up if the old pod has not left.
    leave_by: float
    replacement: Pod | None = None
    #: Whether the replacement may be tried.
    is_cleared: bool = False
    #: On the engine's clock, since when no node would take the replacement.
    nowhere_since: float | None = None
    #: Whether that has lasted so long that its plan had to stop.
    was_stranded: bool = False
    #: The pod that is nominated for this move.
    holder: Pod | None = None
    #: In seconds since the epoch.
    left_at: float | None = None
    bound_at: float | None = None
    ready_at: float | None = None
    outcome: Outcome | None = None
    message: str = ""
    #: Pods that came while the old one was still running, and so replace nothing.
    _early: set[str] = field(default_factory=set)

    @property
    def move(self) -> Move:
        return self.record.move

    @property
    def workload(self) -> Workload:
        return Workload(self.move.pod.partition("/")[0], self.record.workload)

    def look(self, pods: Mapping[str, Pod], taken: Collection[str], wall_time: float) -> None:
        """`pods` are its workload's. One watch brings a pod's deletion before its replacement."""
        old = pods.get(self.move.uid)
        if old is not None and not old.terminating:
            self._early.update(uid for uid, each in pods.items() if self._is_new(each))
            return
        self.left_at = self.left_at or wall_time
        known = self.replacement and pods.get(self.replacement.uid)
        if known is None or known.terminating:
            new = (p for p in pods.values() if p.uid not in taken and self._is_new(p))
            known = min(new, key=lambda each: each.spec.node_name != self.to, default=None)
            self.is_cleared, self.bound_at = False, None
        self.replacement = known
        if known is not None and known.spec.node_name:
            self.bound_at = self.bound_at or wall_time

    def ending(self, cluster: Cluster, wall_time: float) -> tuple[Outcome, str] | None:
        pods, new = cluster.shared(Workloads).pods(self.workload), self.replacement
        is_late = wall_time >= (self.leave_by if self.left_at is None else self.record.deadline)
        is_up = self._is_available(cluster, wall_time) or not self.record.was_ready
        if new is not None and new.spec.node_name and is_up:
            # The next wave may need the old pod's room.
            if self.move.uid in pods:
                stuck = f"is still terminating on {self.move.source}"
                return (Outcome.TIMED_OUT, stuck) if is_late else None
            node, planned = new.spec.node_name, self.move.to
            if node == self.move.source:
                return Outcome.RETURNED, f"is back on {node}, since {planned} could not take it"
            instead = "" if node == planned else f", since {planned} could no longer take it"
            return Outcome.MOVED, f"moved from {self.move.source} to {node}{instead}"
        if self.left_at is not None and new is None and self._is_unwanted(cluster, pods):
            return Outcome.NOT_REPLACED, "was not replaced, since its workload has shrunk"
        if not is_late:
            return None
        if self.left_at is None:
            return Outcome.NOT_EVICTED, "was not evicted"
        if new is None:
            return Outcome.TIMED_OUT, "was not replaced in time"
        state = "become ready" if new.spec.node_name else "get a node"
        return Outcome.TIMED_OUT, f"was replaced by {new.name}, which did not {state} in time"

    def _is_available(self, cluster: Cluster, wall_time: float) -> bool:
        if (new := self.replacement) is None or not is_ready(new):
            self.ready_at = None
            return False
        self.ready_at = self.ready_at or wall_time
        return wall_time >= self.ready_at + cluster.shared(Workloads).min_ready_seconds(new)

    def _is_new(self, pod: Pod) -> bool:
        meta, record = pod.metadata, self.record
        if meta.uid in self._early or not self._is_owned(pod):
            return False
        if record.workload.startswith("StatefulSet/"):
            return pod.key == self.move.pod and meta.uid != self.move.uid
        made = meta.creation_timestamp or ""
        return made > record.newest or (made == record.newest and _sum(pod) not in record.peers)

    def _is_unwanted(self, cluster: Cluster, pods: Mapping[str, Pod]) -> bool:
        """Of a controller whose kind is not watched, nothing is known."""
        kind, uid = self.record.workload.partition("/")[0], self.record.owner
        resource = next((each for each in OWNERS.values() if each.kind == kind), None)
        reference, namespace = self.original.metadata.controller, self.workload.namespace
        if resource is None or (reference and reference.api_version != resource.api_version):
            return False
        owners = cluster.objects(resource)
        near = (
            [owners.get(reference.name, namespace)] if reference else owners.in_namespace(namespace)
        )
        owner: Owner | None = next((each for each in near if each and each.uid == uid), None)
        if owner is None or owner.metadata.deletion_timestamp:
            return True
        if kind == "StatefulSet":
            ordinal = self.move.pod.rpartition("-")[2]
            return not ordinal.isdecimal() or int(ordinal) not in owner.spec.ordinal_range
        return sum(self._is_owned(each) for each in pods.values()) >= owner.spec.replicas

    def _is_owned(self, pod: Pod) -> bool:
        owner = pod.metadata.controller
        return not pod.terminating and owner is not None and owner.uid == self.record.owner


def record_for(move: Move, pod: Pod, cluster: Cluster, now: float, timeout: float) -> UnderWay:
    workloads = cluster.shared(Workloads)
    workload, owner = workload_of(pod), pod.metadata.controller
    assert workload is not None
    assert owner is not None
    pods = workloads.pods(workload).values()
    newest = max(each.metadata.creation_timestamp or "" for each in pods)
    timeout += workloads.min_ready_seconds(pod)
    return UnderWay(
        move,
        began_at=now,
        deadline=now + timeout + pod.spec.termination_grace_period_seconds,
        workload=workload.name,
        owner=owner.uid,
        requests=workloads.successor(pod).requests,
        priority=pod.spec.priority,
        was_ready=is_ready(pod),
        newest=newest,
        peers=tuple(_sum(p) for p in pods if (p.metadata.creation_timestamp or "") == newest),
    )


def flight_for(plan: RebalancePlan, record: UnderWay, cluster: Cluster) -> Flight:
    move, placed = record.move, cluster.placements.get(record.move.uid)
    if placed is not None:
        model = cluster.shared(Workloads).successor(placed.pod)
    else:
        amounts = {k: f"{n}m" if k == "cpu" else str(n) for k, n in record.requests.items()}
        spec = PodSpec(
            (Container(resources=Resources({**amounts})),),
            scheduler_name=plan.spec.scheduler_name,
            priority=record.priority,
        )
        namespace, _, name = move.pod.partition("/")
        model = Pod(ObjectMeta(name, namespace, move.uid), spec)
    return Flight(
        plan, record, model, stand_in_for(model), placed and placed.pod, move.to, record.deadline
    )


def _sum(pod: Pod) -> int:
    return crc32(pod.uid.encode())
