"""The Jobs that CronJobs and KEDA's ScaledJobs would start."""

from collections.abc import Collection, Iterable, Iterator
from itertools import count, islice

from berth.inputs import kinds, shapes
from berth.inputs.item import Identity, Item, Manifest
from berth.inputs.limits import MAX_MADE_PODS
from berth.inputs.workloads.autoscalers import Bound, is_paused
from berth.inputs.workloads.job_progress import has_finished
from berth.inputs.workloads.owned_pods import OwnedPods, Owner
from berth.model.meta import KubeObject
from berth.phrases import counted, some


class Runs:
    """`edited` are the objects that a person gave. The others are only part of a cluster."""

    def __init__(
        self, items: Iterable[Item], owned: OwnedPods, edited: Collection[Identity], bound: Bound
    ) -> None:
        self._owned = owned
        #: By the object that starts them. They are not admitted yet.
        self.jobs: dict[Identity, list[Item]] = {}
        #: Running Jobs that a new run would not overlap, with no pods left to want.
        self.stopped: dict[Identity, Item] = {}
        self.notes: list[str] = []
        self._active: dict[Owner | None, list[Item]] = {}
        starters = [i for i in items if i.kind_id in kinds.STARTERS]
        for job in (i for i in owned.workloads.values() if starters and i.kind_id == kinds.JOB):
            if not has_finished(job.decode(shapes.Workload)):
                self._active.setdefault(owned.owner_of(job), []).append(job)
        for item in starters:
            is_edited = item.identity in edited
            if item.kind_id == kinds.SCALED_JOB and (is_edited or bound == "max"):
                self._run_scaled_job(item, bound)
            elif item.kind_id == kinds.CRON_JOB and is_edited:
                self._run_cron_job(item)
        if once := [
            i.key for i in starters if i.kind_id == kinds.CRON_JOB and i.identity in self.jobs
        ]:
            self.notes.insert(0, f"One run of each CronJob is counted, all at once: {some(once)}.")

    def _run_cron_job(self, item: Item) -> None:
        spec = item.decode(shapes.CronJob).spec
        if spec.suspend:
            self.notes.append(f"CronJob {item.key} is suspended, so it has no run.")
            return
        self.jobs[item.identity] = [next(self._jobs(item, item.manifest()["spec"]["jobTemplate"]))]
        for job in self._running(item) if spec.concurrency_policy in ("Forbid", "Replace") else ():
            manifest = job.manifest()
            manifest["spec"]["parallelism"] = 0
            self.stopped[job.identity] = Item.of(manifest, job.origin)
            self.notes.append(f"Job {job.key} is taken to end before its CronJob's next run.")

    def _run_scaled_job(self, item: Item, bound: Bound) -> None:
        if is_paused(item):
            self.notes.append(f"ScaledJob {item.key} is paused, so it starts no Job.")
            return
        spec = item.decode(shapes.ScaledJob).spec
        if (most := spec.max_replica_count) > MAX_MADE_PODS:
            raise item.error(f"spec.maxReplicaCount: over {MAX_MADE_PODS:,}. Ask for fewer.")
        running = len(self._running(item))
        wanted = most if bound == "max" else min(spec.min_replica_count, most)
        # One at least, or a template that fits nowhere would pass.
        new = max(wanted - running, 0 if bound == "max" and wanted else min(1, most))
        jobs = self._jobs(item, {"spec": item.manifest()["spec"]["jobTargetRef"]})
        self.jobs[item.identity] = list(islice(jobs, new))
        why = f"to reach its {bound}imum of {wanted:,}"
        if new > wanted - running:
            why = "since a pod must fit when there is work"
        if new:
            self.notes.append(f"ScaledJob {item.key} starts {counted(new, 'Job')}, {why}.")

    def _running(self, item: Item) -> list[Item]:
        return self._active.get((item.namespace, item.kind, item.name), [])

    def _jobs(self, item: Item, template: Manifest) -> Iterator[Item]:
        """Without end."""
        owner = {"apiVersion": item.api_version, "kind": item.kind, "name": item.name}
        owner |= {"uid": item.decode(KubeObject).uid}
        given = template.get("metadata", {})
        meta = {name: given.get(name, {}) for name in ("labels", "annotations")}
        meta |= {"namespace": item.namespace, "ownerReferences": [owner | {"controller": True}]}
        job = {"apiVersion": kinds.JOB[0], "kind": kinds.JOB[1], "spec": template["spec"]}
        for number in count(1):
            name = f"{item.name}-run" + (f"-{number}" if number > 1 else "")
            if (identity := (*kinds.JOB, item.namespace, name)) not in self._owned.taken:
                self._owned.taken.add(identity)
                yield Item.of(job | {"metadata": meta | {"name": name}}, item.origin)
