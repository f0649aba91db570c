"""One move under way: which pod replaces the old one, and how the move has ended."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from zlib import crc32

from msgspec.structs import replace

from berth.framework import Cluster, Pod
from berth.framework.objects import Container, ObjectMeta, PodSpec, Resources
from berth_plugins.rebalance.objects import Move, RebalancePlan, UnderWay
from berth_plugins.rebalance.workloads import Workload, Workloads, is_ready, workload_of


class Outcome(StrEnum):
    MOVED = "moved"
    #: Its workload was scaled down or deleted meanwhile.
    NOT_REPLACED = "not_replaced"
    TIMED_OUT = "timed_out"
    NOT_EVICTED = "not_evicted"


@dataclass(eq=False)
class Flight:
    plan: RebalancePlan
    record: UnderWay
    #: It holds the destination until the replacement exists.
    stand_in: Pod
    #: The pod that leaves, if it was there when this was made.
    pod: Pod | None
    #: The move's, unless that has stopped fitting. "" if no node does.
    to: str
    replacement: Pod | None = None
    #: Whether the replacement may be tried.
    is_cleared: bool = False
    #: Whether a drain had to let its nodes take pods again, for this one's sake.
    was_stranded: bool = False
    #: The pod that is nominated for this move, and its node.
    held: tuple[Pod, str] | None = None
    #: In seconds since the epoch.
    left_at: float | None = None
    bound_at: float | None = None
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

    def ending(self, workloads: Workloads, wall_time: float) -> tuple[Outcome, str] | None:
        pods, new = workloads.pods(self.workload), self.replacement
        is_late = wall_time >= self.record.deadline
        if new is not None and new.spec.node_name and (is_ready(new) or not self.record.was_ready):
            # The next wave may need the old pod's room.
            if self.move.uid in pods and not is_late:
                return None
            node, planned = new.spec.node_name, self.move.to
            instead = "" if node == planned else f", since {planned} could no longer take it"
            return Outcome.MOVED, f"moved from {self.move.source} to {node}{instead}"
        if self.left_at is not None and new is None and self._is_unwanted(workloads, pods):
            return Outcome.NOT_REPLACED, "was not replaced, since its workload has shrunk"
        if not is_late:
            return None
        if self.left_at is None:
            return Outcome.NOT_EVICTED, "was not evicted"
        if new is None:
            return Outcome.TIMED_OUT, "was not replaced in time"
        state = "become ready" if new.spec.node_name else "get a node"
        return Outcome.TIMED_OUT, f"was replaced by {new.name}, which did not {state} in time"

    def _is_new(self, pod: Pod) -> bool:
        meta, record, owner = pod.metadata, self.record, pod.metadata.controller
        if pod.terminating or meta.uid in self._early or not owner or owner.uid != record.owner:
            return False
        if owner.kind == "StatefulSet":
            return pod.key == self.move.pod and meta.uid != self.move.uid
        made = meta.creation_timestamp or ""
        return made > record.newest or (made == record.newest and _sum(pod) not in record.peers)

    def _is_unwanted(self, workloads: Workloads, pods: Mapping[str, Pod]) -> bool:
        own = [
            each
            for each in pods.values()
            if not each.terminating
            and (c := each.metadata.controller)
            and c.uid == self.record.owner
        ]
        if (sample := self.pod or next(iter(own), None)) is None:
            return False
        owner = workloads.owner_of(sample)
        return workloads.has_lost_its_owner(sample) or (
            owner is not None and len(own) >= owner.spec.replicas
        )


def record_for(move: Move, pod: Pod, cluster: Cluster, now: float, timeout: float) -> UnderWay:
    workloads, workload, owner = (
        cluster.shared(Workloads),
        workload_of(pod),
        pod.metadata.controller,
    )
    assert workload is not None
    assert owner is not None
    pods = workloads.pods(workload).values()
    newest = max(each.metadata.creation_timestamp or "" for each in pods)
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
    return Flight(plan, record, stand_in_for(model), placed and placed.pod, move.to)


def stand_in_for(pod: Pod) -> Pod:
    metadata = replace(pod.metadata, uid=f"moving:{pod.uid}", deletion_timestamp=None)
    return Pod(metadata, pod.spec)


def _sum(pod: Pod) -> int:
    return crc32(pod.uid.encode())
