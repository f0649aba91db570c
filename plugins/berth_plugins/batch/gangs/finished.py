"""Which members a gang need no longer wait for, read from its Jobs and its succeeded pods.

A failed member never counts: the gang is whole only with its replacement.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from berth.framework import Cluster, Event, Pod
from berth.framework.objects import OwnerReference
from berth_plugins.batch.gangs.jobs import JOBS, Job
from berth_plugins.batch.gangs.pod_groups import Members, PodGroups
from berth_plugins.batch.gangs.terms import GangKey, Source, gang_key
from berth_plugins.common.counters import count_down


class Quorum(NamedTuple):
    """How many members must run together now: the gang's size, less those that are done."""

    size: int
    #: Smaller if its controller may be in a last, short wave, and Berth cannot ask it.
    least: int


@dataclass
class _Record:
    succeeded: dict[str, Pod] = field(default_factory=dict)
    owners: Counter[OwnerReference | None] = field(default_factory=Counter)
    #: By UID, the Jobs whose template names the gang.
    jobs: dict[str, Job] = field(default_factory=dict)


class Finished:
    def __init__(self, cluster: Cluster) -> None:
        self._jobs = cluster.objects(JOBS)
        self._pod_groups = cluster.shared(PodGroups)
        self._records: dict[GangKey, _Record] = {}
        #: Told of each gang whose succeeded pods or Jobs change, even one with no members left.
        self.listeners: list[Callable[[GangKey], None]] = []
        # By their controller's UID, the gangs of pending pods. A webhook may have named those.
        self._waiting: dict[str, Counter[GangKey]] = {}
        cluster.follow_succeeded(self._succeeded_changed)
        cluster.follow_pending(self._pending_changed)

    def succeeded(self, key: GangKey) -> Collection[Pod]:
        record = self._records.get(key)
        return record.succeeded.values() if record else ()

    def one_succeeded(self, key: GangKey, uid: str) -> Pod | None:
        record = self._records.get(key)
        return record.succeeded.get(uid) if record else None

    def quorum(self, gang: Members, size: int) -> Quorum:
        record = self._records.get(gang.key) or _Record()
        of_members = [owner and self._job(gang.key, owner) for owner in gang.owners]
        jobs, by_job = record.jobs | {job.uid: job for job in of_members if job}, Counter[str]()
        # Pods of a controller that has members now, of none, and of what may be an earlier run.
        own = bare = others = 0
        for owner, count in record.owners.items():
            if owner is not None and (job := self._job(gang.key, owner)) is not None:
                jobs[job.uid], by_job[job.uid] = job, count
            elif owner is not None and (owner in gang.owners or gang.key.source is Source.OWNER):
                own += count
            elif owner is None:
                bare += count
            elif gang.placed:
                others += count
        current = _of_this_run(jobs.values())
        expected = sum(job.wave(by_job[job.uid]) for job in current)
        # Each whole gang's worth of succeeded pods is a wave, or a run, that is over.
        unseen = size - sum(job.first_wave for job in current) - bare % size
        surely_unseen = unseen - own - others % size
        has_begun = gang.bound or any(job.status.succeeded for job in current)
        is_held_up = any(job.is_halted for job in jobs.values())
        if has_begun and current and all(of_members) and not is_held_up:
            # The rest of the gang did exist, so its Jobs have been deleted, as finished ones are.
            surely_unseen = 0
        return Quorum(
            min(size, expected + max(unseen - own % size, 0)),
            min(size, expected + max(surely_unseen, 0)),
        )

    def job_changed(self, event: Event[Job]) -> None:
        old, new = event.old, event.new
        if old is not None and old.gang in self._records:
            self._records[old.gang].jobs.pop(old.uid, None)
        if new is not None and new.gang is not None:
            self._records.setdefault(new.gang, _Record()).jobs[new.uid] = new
        if old and new and _progress(old) == _progress(new):
            return
        waiting = self._waiting.get(event.versions[0].uid, ())
        self._changed([*(job.gang for job in event.versions), *waiting])

    def _job(self, key: GangKey, owner: OwnerReference) -> Job | None:
        job = self._jobs.get(owner.name, key.namespace)
        return job if job is not None and job.uid == owner.uid else None

    def _pending_changed(self, old: Pod | None, new: Pod | None) -> None:
        if new and (key := gang_key(new)) and (owner := new.metadata.controller):
            self._waiting.setdefault(owner.uid, Counter())[key] += 1
        if old and (key := gang_key(old)) and (owner := old.metadata.controller):
            count_down(self._waiting[owner.uid], key)
            if not self._waiting[owner.uid]:
                del self._waiting[owner.uid]

    def _succeeded_changed(self, old: Pod | None, new: Pod | None) -> None:
        old_key, new_key = (gang_key(pod) if pod else None for pod in (old, new))
        if old and old_key:
            record = self._records[old_key]
            del record.succeeded[old.uid]
            count_down(record.owners, old.metadata.controller)
        if new and new_key:
            record = self._records.setdefault(new_key, _Record())
            record.succeeded[new.uid] = new
            record.owners[new.metadata.controller] += 1
        for pod, key in (old, old_key), (new, new_key):
            if pod and key and (gang := self._pod_groups.gangs.get(key)):
                gang.touch(pod)
        self._changed([old_key, new_key])

    def _changed(self, keys: Iterable[GangKey | None]) -> None:
        for key in dict.fromkeys(filter(None, keys)):
            if (record := self._records.get(key)) and not (record.succeeded or record.jobs):
                del self._records[key]
            if (gang := self._pod_groups.gangs.get(key)) is not None:
                self._pod_groups.changed(gang)
            for listener in self.listeners:
                listener(key)


def _of_this_run(jobs: Collection[Job]) -> list[Job]:
    """A Job that was complete before the running ones were made only shares the gang's name."""
    jobs = [job for job in jobs if not job.is_halted]
    running = [job for job in jobs if job.status.completion_time is None]
    if not running:
        return []
    began = min(job.metadata.creation_timestamp or "" for job in running)
    return [job for job in jobs if (job.status.completion_time or began) >= began]


def _progress(job: Job) -> object:
    ends = bool(job.status.succeeded), job.status.completion_time
    return job.gang, job.first_wave, job.wave(0), job.is_halted, ends
