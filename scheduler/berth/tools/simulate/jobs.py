"""Plays the Job controller: further completions, retries, and a Job's own deadline."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from berth.inputs import kinds, shapes
from berth.inputs.admission.admit import Admission
from berth.inputs.item import Item
from berth.inputs.limits import MAX_MADE_PODS
from berth.inputs.workloads.controllers import Controller, Replica
from berth.inputs.workloads.job_progress import pods_wanted
from berth.inputs.workloads.owned_pods import OwnedPods
from berth.model.pod import Pod
from berth.phrases import some
from berth.tools.simulate.host import Address, MemoryHost

_FIRST_BACKOFF, _LONGEST_BACKOFF = 10, 600


@dataclass(eq=False)
class Job:
    item: Item
    model: shapes.Workload
    succeeded: int
    failed: int
    #: By key, its pods that have not ended, even if they are yet to arrive.
    active: dict[str, Pod] = field(default_factory=dict)
    #: On the virtual clock.
    fails_at: float = math.inf
    has_failed: bool = False
    #: Whether the question is about it. Other Jobs only happen to be running.
    is_followed: bool = False
    replicas: Iterator[Replica] | None = None

    @property
    def lacks(self) -> int:
        wanted = 0 if self.has_failed else pods_wanted(self.model, self.succeeded)
        return max(0, wanted - len(self.active))

    @property
    def unstarted(self) -> int:
        """The completions that wait for its present pods to end."""
        if self.has_failed or not (self.active and pods_wanted(self.model, self.succeeded)):
            return 0
        return max(0, (self.model.spec.completions or 0) - self.succeeded - len(self.active))


class Jobs:
    """`items` are the cluster's objects, without the pods that have succeeded."""

    def __init__(self, host: MemoryHost, items: Sequence[Item]) -> None:
        self._host, self._items = host, items
        self._jobs: dict[str, Job] = {}
        self._by_pod: dict[str, Job] = {}
        self._failures: dict[str, list[str]] = {}
        for item in items:
            if item.kind_id == kinds.JOB:
                model = item.decode(shapes.Workload)
                self._jobs[item.key] = Job(item, model, model.status.succeeded, model.status.failed)

    def of(self, pod: Pod) -> Job | None:
        owner = pod.metadata.controller if self._jobs else None
        if owner is None or (owner.api_version, owner.kind) != kinds.JOB:
            return None
        return self._jobs.get(f"{pod.namespace}/{owner.name}")

    def deadlines(self) -> Iterator[Job]:
        """Sets `fails_at`. Call it once, when the pods that are there at the start have joined."""
        for job in self._jobs.values():
            if job.active and (seconds := job.model.spec.active_deadline_seconds):
                with suppress(ValueError):
                    started = datetime.fromisoformat(job.model.status.start_time or "").timestamp()
                    job.fails_at = max(0.0, min(started - self._host.epoch, 0.0) + seconds)
                yield job

    def join(self, job: Job, pod: Pod, arrival: float, *, is_followed: bool) -> None:
        job.active[pod.key], self._by_pod[pod.key] = pod, job
        if seconds := job.model.spec.active_deadline_seconds:
            job.fails_at = min(job.fails_at, arrival + seconds)
        job.is_followed |= is_followed

    def forget(self, key: str) -> None:
        """Its controller has removed a pod."""
        if job := self._by_pod.pop(key, None):
            job.active.pop(key, None)

    def check_size(self, job: Job) -> None:
        if job.unstarted > MAX_MADE_PODS:
            raise job.item.error(f"spec.completions: over {MAX_MADE_PODS:,}. Ask for fewer.")

    def succeed(self, job: Job, pod: Pod) -> Iterator[Item]:
        """The pods that it makes next. Each must join before the one after it is asked for."""
        del job.active[pod.key]
        job.succeeded += 1
        if job.lacks and job.replicas is None:
            job.replicas = Controller(job.item, self._owned, self._admission).replicas()
        status: dict[str, object] = {
            "succeeded": job.succeeded,
            "active": len(job.active) + job.lacks,
        }
        if not status["active"]:
            status["completionTime"] = self._host.timestamp()
            status["conditions"] = [{"type": "Complete", "status": "True"}]
        self._host.amend(Address(*job.item.identity), {"status": status})
        while job.replicas is not None and job.lacks:
            yield next(job.replicas)[-1]

    def retry_after(self, job: Job) -> float | None:
        """One of its pods has failed. None if that was one too many."""
        job.failed += 1
        if job.failed > job.model.spec.backoff_limit:
            return None
        return min(_FIRST_BACKOFF << min(job.failed - 1, 10), _LONGEST_BACKOFF)

    def survives_eviction(self, job: Job) -> bool:
        """A Job with a policy for failures is taken to have one that allows for evictions."""
        is_within_limit = self.retry_after(job) is not None
        return not job.has_failed and (is_within_limit or _has_failure_rules(job))

    def fail(self, job: Job, why: str) -> list[Pod]:
        """Returns the pods to end."""
        pods, job.active = list(job.active.values()), {}
        if pods:
            job.has_failed = True
            self._failures.setdefault(why, []).append(job.item.key)
            failed = {"active": 0, "conditions": [{"type": "Failed", "status": "True"}]}
            self._host.amend(Address(*job.item.identity), {"status": failed})
        return pods

    def notes(self) -> Iterator[str]:
        for why, keys in self._failures.items():
            yield f"Jobs that failed, since they passed {why}: {some(keys)}."
        followed = [job for job in self._jobs.values() if job.is_followed]
        if behind := [f"{job.item.key} ({job.unstarted:,})" for job in followed if job.unstarted]:
            yield (
                f"Completions that did not start, as earlier pods had not ended: {some(behind)}. "
                "A pod ends only if it has a node, and a berth.scheduler/duration or a deadline."
            )
        if ruled := [job.item.key for job in followed if _has_unplayed_rules(job)]:
            yield (
                "successPolicy, podFailurePolicy and backoffLimitPerIndex are not played, so "
                f"these Jobs may end at another time: {some(ruled)}."
            )

    @cached_property
    def _owned(self) -> OwnedPods:
        return OwnedPods(self._items)

    @cached_property
    def _admission(self) -> Admission:
        return Admission(self._items, ())


def _has_failure_rules(job: Job) -> bool:
    spec = job.model.spec
    return spec.pod_failure_policy is not None or spec.backoff_limit_per_index is not None


def _has_unplayed_rules(job: Job) -> bool:
    return bool(job.succeeded and job.model.spec.success_policy is not None) or (
        job.failed > job.model.status.failed and _has_failure_rules(job)
    )
