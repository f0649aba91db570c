"""Settles how many pods each workload wants, before any is made."""

from collections.abc import Collection, Mapping

from berth.inputs import kinds
from berth.inputs.admission.admit import Admission
from berth.inputs.inputs import Uncounted
from berth.inputs.item import Identity, Item
from berth.inputs.workloads.autoscalers import Autoscalers
from berth.inputs.workloads.edits import Edits
from berth.inputs.workloads.expansion import Change
from berth.inputs.workloads.owned_pods import OwnedPods
from berth.inputs.workloads.runs import Runs
from berth.inputs.workloads.workload_refs import scaled_down


class Scaling:
    """`edited` are the objects that a person gave. `stored` has workloads as the cluster does."""

    def __init__(
        self,
        items: list[Item],
        changes: dict[Identity, Change],
        edited: Collection[Identity],
        stored: Mapping[Identity, Item],
        admission: Admission,
    ) -> None:
        self.items, self.changes = items, changes
        self._edited, self._stored, self._admission = edited, stored, admission
        self._owned = OwnedPods(items)
        self._scaled: dict[Identity, Item] = {}
        #: Workloads that the files give by way of another object, such as a CronJob's Job.
        self.implied: set[Identity] = set()
        self.uncounted: list[Uncounted] = []

    def play(self, edits: Edits, namespace: str) -> None:
        owned, notes = self._owned, self._admission.notes
        runs = Runs(self.items, owned, self._edited, edits.autoscale)
        jobs = {key: list(map(self._admission.admit, made)) for key, made in runs.jobs.items()}
        for key, made in jobs.items():
            owned.workloads |= {(job.namespace, job.kind, job.name): job for job in made}
            self.changes |= {
                job.identity: Change(is_stored=key not in self._edited) for job in made
            }
            self.implied.update(job.identity for job in made if key in self._edited)
        self._scale(runs.stopped)
        self._scale(self._with_running_replicas())
        self._scale(scaled_down(owned, self._stored, notes))
        self._scale(held := edits.scaled(owned, namespace))
        scalers = Autoscalers(self.items, owned, self._edited, self._stored, edits.autoscale, held)
        self._scale(scalers.scaled)
        self.implied |= scalers.reached
        self.uncounted = scalers.uncounted
        notes |= dict.fromkeys([*runs.notes, *scalers.notes])
        for identity in edits.restarted(owned, namespace):
            self.changes[identity] = Change(is_restarted=True)
        if jobs:
            self.items = [x for i in self.items for x in (i, *jobs.get(i.identity, ()))]
        if self._scaled:
            self.items = [self._scaled.get(each.identity, each) for each in self.items]

    def _scale(self, workloads: Mapping[Identity, Item]) -> None:
        self._scaled |= workloads
        for identity, item in workloads.items():
            self._owned.workloads[item.namespace, item.kind, item.name] = item
            self.changes.setdefault(identity, Change(is_stored=True))

    def _with_running_replicas(self) -> dict[Identity, Item]:
        """A manifest without `replicas` leaves the number, which only the pods may show."""
        found: dict[Identity, Item] = {}
        for item in self._owned.workloads.values():
            if item.identity not in self.changes or item.kind_id in (kinds.JOB, kinds.DAEMON_SET):
                continue
            if "replicas" not in (manifest := item.manifest())["spec"]:
                pods = self._owned.pods_of(item)
                running = sum(pod.metadata.deletion_timestamp is None for _, pod in pods)
                manifest["spec"]["replicas"] = running
                found |= {item.identity: Item.of(manifest, item.origin)} if running > 1 else {}
        return found
