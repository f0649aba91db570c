"""What a cluster tells of when its pods will end."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from statistics import median

from berth.errors import InputError
from berth.inputs import kinds, shapes
from berth.inputs.item import Item
from berth.inputs.workloads.job_progress import has_finished
from berth.model.meta import KubeObject, Model
from berth.model.pod import Pod
from berth.state.pod_table import NOT_STARTED, start_time
from berth.tools.explain.estimates.report import Basis
from berth.tools.simulate.pods import is_tied_to_its_node
from berth.tools.simulate.timing import DURATION, Timing, time_spent, time_to_deletion

_KUEUE_QUEUE, _KUEUE_LIMIT = "kueue.x-k8s.io/queue-name", "kueue.x-k8s.io/max-exec-time-seconds"
_SIGNS = [each.encode() for each in (DURATION, "activeDeadlineSeconds", "deletionTimestamp")]
# A pod that outlasts its grace period by more is held by a finalizer, or by a node that is down.
_SLOW_EXIT = 60.0


class _Terminated(Model, frozen=True):
    finished_at: str | None = None


class _State(Model, frozen=True):
    terminated: _Terminated = _Terminated()


class _Container(Model, frozen=True):
    state: _State = _State()


class _Status(Model, frozen=True):
    container_statuses: tuple[_Container, ...] = ()


class _Finished(Model, frozen=True):
    status: _Status = _Status()


class History:
    """How long the pods of each Job and CronJob have taken to succeed."""

    def __init__(self, items: Sequence[Item], succeeded: Sequence[Item]) -> None:
        jobs = [each.decode(shapes.Workload) for each in items if each.kind_id == kinds.JOB]
        cron_jobs = {job.key: _owner(job, "CronJob") for job in jobs}
        by_job, by_cron_job = defaultdict(list), defaultdict(list)
        for item in (each for each in succeeded if b"finishedAt" in each.json):
            if (job := _owner(pod := item.decode(Pod), "Job")) and (took := _run_time(pod, item)):
                by_job[job].append(took)
                by_cron_job[cron_jobs.get(job) or None].append(took)
        #: The median, for each unfinished Job that has one.
        self.of_jobs: dict[str, float] = {
            job.key: median(times)
            for job in jobs
            if not has_finished(job)
            and (times := by_job[job.key] or by_cron_job[cron_jobs[job.key]])
        }


class RunTimes(Timing):
    """Every pod is here already. One that has outlived its run time no longer has a known end."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._bases: dict[str, Basis] = {}
        #: By UID, the date at which a pod that has a node is expected to be done.
        self.expected: dict[str, float] = {}
        #: The keys of the pods that should have ended by now.
        self.overdue: set[str] = set()
        #: Those of the pods whose annotation cannot be read.
        self.unreadable: set[str] = set()

    def arrival(self, pod: Pod, item: Item) -> float:
        return 0.0

    def duration(self, pod: Pod, item: Item) -> float:
        try:
            if (stated := super().duration(pod, item)) < math.inf:
                return stated
        except InputError:
            self.unreadable.add(pod.key)
        if (usual := self._history.of_jobs.get(_owner(pod, "Job"))) is None:
            return math.inf
        self._bases[pod.key] = Basis.EARLIER_PODS
        # Earlier pods are no reason to expect that this one fails.
        return min(usual, pod.spec.active_deadline_seconds or math.inf)

    def time_left(self, pod: Pod, duration: float, now: float) -> float:
        if (left := duration - time_spent(pod, now)) < 0:
            self.overdue.add(pod.key)
            return math.inf
        if left < math.inf:
            self.expected[pod.uid] = now + left
        return left

    def grace_left(self, pod: Pod, now: float) -> float:
        if time_to_deletion(pod, now) < -_SLOW_EXIT:
            self.overdue.add(pod.key)
            return math.inf
        return super().grace_left(pod, now)

    def basis(self, pod: Pod, now: float) -> Basis:
        """For a pod that has just ended."""
        if pod.terminating:
            return Basis.GRACE_PERIOD
        if math.isclose(self.expected.get(pod.uid, math.inf), now, rel_tol=0, abs_tol=1e-3):
            return self._bases.get(pod.key, Basis.DURATION)
        return Basis.DEADLINE


class BestCase(RunTimes):
    """A pod whose run time is not known ends at once, unless it belongs to its node."""

    def duration(self, pod: Pod, item: Item) -> float:
        seconds = super().duration(pod, item)
        return seconds if seconds < math.inf or is_tied_to_its_node(pod) else 0.0

    def time_left(self, pod: Pod, duration: float, now: float) -> float:
        return Timing.time_left(self, pod, duration, now)

    def grace_left(self, pod: Pod, now: float) -> float:
        return 0.0


def with_kueue_limits(items: Sequence[Item]) -> Iterator[Item]:
    """Kueue stops a Job or a pod that has run for this long, as a deadline would."""
    sign = _KUEUE_LIMIT.encode()
    for item in items:
        is_limited = item.kind_id in (kinds.JOB, kinds.POD) and sign in item.json
        labels = item.decode(KubeObject).labels if is_limited else {}
        text = labels.get(_KUEUE_LIMIT, "") if _KUEUE_QUEUE in labels else ""
        if text.isascii() and text.isdigit() and len(text) < 10 and int(text):
            spec = (manifest := item.manifest()).setdefault("spec", {})
            spec["activeDeadlineSeconds"] = min(
                int(text), spec.get("activeDeadlineSeconds") or math.inf
            )
            yield Item.of(manifest, item.origin)
        else:
            yield item


def any_end_is_known(items: Sequence[Item], history: History) -> bool:
    for item in items:
        if item.kind_id not in (kinds.POD, kinds.JOB) or not any(s in item.json for s in _SIGNS):
            continue
        if item.kind_id == kinds.JOB:
            job = item.decode(shapes.Workload)
            if job.spec.active_deadline_seconds and not has_finished(job):
                return True
            continue
        pod = item.decode(Pod)
        if pod.terminating or pod.spec.active_deadline_seconds or DURATION in pod.annotations:
            return True
    return bool(history.of_jobs)


def _owner(owned: KubeObject, kind: str) -> str:
    owner = owned.metadata.controller
    is_of_kind = owner and (owner.api_version, owner.kind) == (kinds.JOB[0], kind)
    return f"{owned.namespace}/{owner.name}" if owner and is_of_kind else ""


def _run_time(pod: Pod, item: Item) -> float:
    """0 if it does not say."""
    with suppress(ValueError, InputError):
        containers = item.decode(_Finished).status.container_statuses
        ends = [datetime.fromisoformat(c.state.terminated.finished_at or "") for c in containers]
        if (started := start_time(pod)) != NOT_STARTED:
            return max(0.0, max(each.timestamp() for each in ends) - started)
    return 0.0
