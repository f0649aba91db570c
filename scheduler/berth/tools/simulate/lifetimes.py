"""Plays the kubelets: when pods arrive, start and end, and what their Jobs then do."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

from berth.inputs.item import Item, Manifest
from berth.inputs.progress import REPORT_EVERY, Progress
from berth.model.pod import PODS, Pod
from berth.tools.simulate.agenda import Agenda
from berth.tools.simulate.budgets import Budgets
from berth.tools.simulate.host import Address, MemoryHost, has_finished
from berth.tools.simulate.jobs import Job, Jobs
from berth.tools.simulate.pods import Pods
from berth.tools.simulate.report import Fate
from berth.tools.simulate.timing import Timing, time_to_deadline

_JOB_FAILED = "its Job has failed, since evictions count against backoffLimit"


class Lifetimes:
    """It loads the pods among `items`, so make it once the other objects are loaded."""

    def __init__(
        self,
        host: MemoryHost,
        items: Sequence[Item],
        agenda: Agenda,
        timing: Timing,
        on_new_pod: Callable[[Pod, Item], None],
        budgets: Budgets,
        progress: Progress | None,
    ) -> None:
        self._host, self._agenda, self._timing = host, agenda, timing
        self._on_new_pod = on_new_pod
        self.pods = Pods(host, items, self._is_given_up)
        self._durations: dict[str, float] = {}
        #: The UIDs of the running pods at whose end a followed Job makes another pod.
        self.awaited: set[str] = set()
        #: The keys of the pods that the cluster itself had, with no node.
        self.were_pending: set[str] = set()
        #: The schedulers that have placed a pod which a kubelet runs.
        self.schedulers: set[str] = set()
        #: When the last pod that is known to end does so.
        self.makespan = 0.0
        self._add_pods(items, budgets, progress)
        self.pods.on_retire = self.jobs.forget
        host.pod_listeners.append(self._pod_changed)

    def _add_pods(self, items: Sequence[Item], budgets: Budgets, progress: Progress | None) -> None:
        unfinished, running, pending = [], [], []
        for number, item in enumerate(items):
            if item.kind != PODS.kind:
                unfinished.append(item)
                continue
            if progress and number % REPORT_EVERY == 0:
                progress("Loading pods", number)
            if has_finished(pod := item.decode(Pod)):
                self._host.load(item, pod)
                continue
            unfinished.append(item)
            self._learn(pod, item)
            if pod.spec.node_name:
                self._host.load(item, pod)
                running.append(pod)
            elif not pod.terminating:
                pending.append((pod, item, self._timing.arrival(pod, item)))
        self.schedulers = {p.spec.scheduler_name for p in running if p.status.phase == "Running"}
        budgets.start(pod for pod, _, _ in pending)
        self.jobs = Jobs(self._host, unfinished)
        for pod in running:
            if not pod.terminating and (job := self.jobs.of(pod)):
                self.jobs.join(job, pod, 0.0, is_followed=pod.key in self._durations)
        for pod, _, arrival in pending:
            self.pods.ask_for(pod, arrival)
            self.were_pending.update([pod.key] if pod.metadata.resource_version else ())
            if job := self.jobs.of(pod):
                self.jobs.join(job, pod, arrival, is_followed=True)
        for job in self.jobs.deadlines() if self._timing.has_ends else ():
            self._agenda.after(job.fails_at, partial(self._fail, job, "activeDeadlineSeconds"))
        # Only now is the date known, from which their deadlines count.
        for pod in running:
            self.start(pod)
        arrivals = defaultdict(list)
        for pod, item, arrival in sorted(pending, key=lambda each: _age(each[0])):
            arrivals[arrival].append((pod, item))
        for arrival, pods in arrivals.items():
            self._agenda.after(arrival, partial(self._arrive, pods), is_awaited=True)

    def _learn(self, pod: Pod, item: Item) -> None:
        if pod.metadata.annotations:
            self._on_new_pod(pod, item)
        if (seconds := self._timing.duration(pod, item)) < math.inf:
            self._durations[pod.key] = seconds

    def _arrive(self, pods: list[tuple[Pod, Item]]) -> None:
        for pod, item in pods:
            if not ((job := self.jobs.of(pod)) and job.has_failed):
                self.pods.create(item, pod)

    def start(self, pod: Pod) -> None:
        """It has a node."""
        if pod.terminating:
            if (grace := self._timing.grace_left(pod, self._host.wall_time())) < math.inf:
                self._agenda.after(grace, partial(self._expire, pod))
            return
        if job := self.jobs.of(pod):
            job.is_followed |= pod.key in self.pods.asked_for
        may_end = job or self._durations or pod.spec.active_deadline_seconds
        if not (may_end and self._timing.has_ends):
            return
        now = self._host.wall_time()
        left = self._timing.time_left(pod, self._durations.get(pod.key, math.inf), now)
        deadline = time_to_deadline(pod, now)
        if (seconds := min(left, deadline)) < math.inf:
            # With no duration, the deadline is all that is known of how long its work takes.
            succeeds = left == math.inf or left <= deadline
            self._agenda.after(seconds, partial(self._finish, pod, succeeds=succeeds))
            if job and job.is_followed and (job.unstarted or not succeeds):
                self.jobs.check_size(job)
                self.awaited.add(pod.uid)
        end = min(self._host.time + seconds, job.fails_at if job else math.inf)
        if end < math.inf and (left < math.inf or pod.key in self.pods.placements):
            self.makespan = max(self.makespan, end)

    def carry_over(self, pod: Pod) -> float:
        """How long a pod that is being moved has left. A Job's begins again, and no other does."""
        if pod.key not in self._durations or self.jobs.of(pod):
            return self._durations.get(pod.key, math.inf)
        left = self._timing.time_left(pod, self._durations[pod.key], self._host.wall_time())
        self._durations[pod.key] = left
        return left

    def _finish(self, pod: Pod, *, succeeds: bool) -> None:
        placed, address = self._host.engine.cluster.placements.get(pod.uid), Address.in_(PODS, pod)
        if (
            placed is None
            or placed.pod.terminating
            or not (manifest := self._host.manifest(address))
        ):
            return
        if placement := self.pods.placements.get(pod.key):
            placement.fate = Fate.FINISHED
        job = self.jobs.of(pod)
        if succeeds:
            self._host.amend(address, {"status": {"phase": "Succeeded"}})
            if job:
                self._go_on(job, pod)
            return
        self._remove(pod)
        if job and (seconds := self.jobs.retry_after(job)) is not None:
            self._agenda.after(seconds, partial(self._retry, job, manifest), is_awaited=True)
        elif job:
            self._fail(job, "backoffLimit, as their pods ran past their deadlines")

    def _go_on(self, job: Job, done: Pod) -> None:
        for item in self.jobs.succeed(job, done):
            self.make(item)

    def make(self, item: Item) -> None:
        """A controller makes a new pod."""
        self._learn(pod := item.decode(Pod), item)
        if job := self.jobs.of(pod):
            self.jobs.join(job, pod, self._host.time, is_followed=False)
        if not pod.spec.node_name:
            self.pods.ask_for(pod, self._host.time)
        self.pods.create(item, pod)
        if pod.spec.node_name:
            self.start(pod)

    def _retry(self, job: Job, failed: Manifest) -> None:
        if not job.has_failed:
            self.pods.replace(failed)

    def _fail(self, job: Job, why: str) -> None:
        for pod in self.jobs.fail(job, why):
            placement = self.pods.placements.get(pod.key)
            if placement and placement.node:
                placement.fate = Fate.FINISHED
            elif placement:
                placement.message = f"its Job failed while it waited. {placement.message}".strip()
            self._remove(pod)

    def _is_given_up(self, evicted: Pod) -> bool:
        """An eviction is a failure to the pod's Job, and one too many ends all its pods."""
        if (job := self.jobs.of(evicted)) is None or self.jobs.survives_eviction(job):
            return False
        for pod in self.jobs.fail(job, "backoffLimit, as their pods were evicted"):
            self._remove(pod)
            self.pods.end(pod, Fate.LOST, _JOB_FAILED)
        return True

    def _remove(self, pod: Pod) -> None:
        self.pods.delete(pod.namespace, pod.name)

    def _expire(self, pod: Pod) -> Manifest | None:
        """A pod's grace period is over. None if it has gone, though another may have its name."""
        manifest = self._host.manifest(Address.in_(PODS, pod))
        if manifest is None or manifest["metadata"].get("uid", pod.uid) != pod.uid:
            return None
        self._remove(pod)
        return manifest

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if new is None and old is not None:
            self.awaited.discard(old.uid)

    def preempted(self, pod: Pod, preemptor: str) -> None:
        """Its grace period is over."""
        if (manifest := self._expire(pod)) is None:
            return
        node, owner = manifest["spec"].get("nodeName"), pod.metadata.controller
        if owner is None or owner.kind == "Node":
            message = f"preempted by {preemptor} on node {node}"
            placement = self.pods.end(pod, Fate.PREEMPTED, message)
        elif self._is_given_up(pod):
            return
        else:
            placement = self.pods.replace(manifest)
        placement.moved_from = node


def _age(pod: Pod) -> tuple[bool, str]:
    """The oldest first, and those with no creation time last."""
    created = pod.metadata.creation_timestamp
    return not created, created or ""
