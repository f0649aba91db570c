"""Plays the operators for the objects that have no pods yet."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import NamedTuple

from berth.errors import InputError
from berth.inputs import kinds
from berth.inputs.admission.admit import Admission
from berth.inputs.files.strict.check import FieldCheck
from berth.inputs.files.uncounted import KEEPS_ITS_PODS
from berth.inputs.inputs import Uncounted
from berth.inputs.item import Identity, Item, Manifest
from berth.inputs.limits import MAX_MADE_PODS
from berth.inputs.workloads.operators import (
    job_set,
    kubeflow,
    leader_worker_set,
    ray,
    train_job,
    volcano,
)
from berth.inputs.workloads.operators.parts import Made, UncountableError
from berth.inputs.workloads.operators.webhooks import JOB_SET, LWS
from berth.model.meta import KubeObject, Model

_ENDED = {"Completed", "Complete", "Succeeded", "Failed", "Aborted", "Terminated"}
_OWN_CONTROLLERS = {
    *("", "jobset.sigs.k8s.io/jobset-controller", "ray.io/kuberay-operator"),
    *("kubeflow.org/training-operator", "kubeflow.org/mpi-operator"),
    "trainer.kubeflow.org/trainjob-controller",
}


class _Operator(NamedTuple):
    make: Callable[[Item], Made]
    #: The label in which its pods have its name.
    label: str


class _RunPolicy(Model, frozen=True):
    suspend: bool = False
    managed_by: str = ""


class _Spec(_RunPolicy, frozen=True):
    run_policy: _RunPolicy = _RunPolicy()


class _Condition(Model, frozen=True):
    type: str = ""
    status: str = ""


class _Phase(Model, frozen=True):
    phase: str = ""


class _Status(Model, frozen=True):
    conditions: tuple[_Condition, ...] = ()
    job_deployment_status: str = ""
    state: _Phase | str = ""


class _Operated(KubeObject, frozen=True):
    spec: _Spec = _Spec()
    status: _Status = _Status()

    @property
    def has_ended(self) -> bool:
        status = self.status
        states = [each.type for each in status.conditions if each.status == "True"]
        states += status.job_deployment_status, getattr(status.state, "phase", "")
        return self.metadata.deletion_timestamp is not None or not _ENDED.isdisjoint(states)


class Operators:
    def __init__(self, items: Sequence[Item], admission: Admission, fields: FieldCheck) -> None:
        self._items, self._admission, self._fields = items, admission, fields
        #: By the object at their top, admitted.
        self.made: dict[Identity, list[Item]] = {}
        self.uncounted: list[Uncounted] = []
        self._total = 0
        trained = _Operator(kubeflow.of_a_training_job, f"{kubeflow.PREFIX}job-name")
        self._operators = dict.fromkeys(kinds.TRAINING_JOBS, trained) | {
            kinds.MPI_JOB: trained._replace(make=kubeflow.of_an_mpi_job),
            kinds.JOB_SET: _Operator(job_set.jobs, f"{JOB_SET}jobset-name"),
            kinds.TRAIN_JOB: _Operator(
                partial(train_job.job_set, find=self._find), f"{JOB_SET}jobset-name"
            ),
            kinds.LEADER_WORKER_SET: _Operator(leader_worker_set.stateful_sets, f"{LWS}name"),
            kinds.RAY_CLUSTER: _Operator(ray.of_a_cluster, "ray.io/cluster"),
            kinds.RAY_JOB: _Operator(ray.of_a_job, ""),
            kinds.RAY_SERVICE: _Operator(ray.of_a_service, ""),
            kinds.VOLCANO_JOB: _Operator(volcano.pods, "volcano.sh/job-name"),
        }

    def play(self, identity: Identity, *, is_stored: bool) -> None:
        """Raises `InputError`, unless an API server has accepted the object."""
        item = self._known[identity]
        try:
            if (item.namespace, self._operators[item.kind_id].label, item.name) in self._labels:
                raise UncountableError(KEEPS_ITS_PODS)
            self.made[identity] = list(self._below(item, item, is_stored))
        except UncountableError as error:
            self.uncounted.append(Uncounted(*identity, str(error)))
        except InputError as error:
            if not is_stored:
                raise
            problem = str(error).removeprefix(str(item.error(""))).rstrip(".")
            self.uncounted.append(Uncounted(*identity, f"it is not valid: {problem}"))

    def items(self) -> list[Item]:
        """Each object is followed by what its operator makes."""
        return [each for item in self._items for each in (item, *self.made.get(item.identity, ()))]

    def _below(self, top: Item, item: Item, is_stored: bool) -> Iterator[Item]:
        found, notes, assumed = item.decode(_Operated), self._admission.notes, dict[str, None]()
        policies = found.spec, found.spec.run_policy
        if others := {each.managed_by for each in policies} - _OWN_CONTROLLERS:
            raise UncountableError(f"it is managed by {others.pop()}")
        if found.has_ended or any(each.suspend for each in policies):
            state = "has ended" if found.has_ended else "is suspended"
            notes[f"{top.kind} {top.key} {state}, so it has no pods."] = None
            return
        for each in self._operators[item.kind_id].make(item):
            if isinstance(each, str):
                assumed[each] = None
                continue
            yield (made := self._admitted(top, each, is_stored))
            if made.kind_id in self._operators:
                yield from self._below(top, made, is_stored)
        if assumed:
            notes[f"In {top.kind} {top.key}, {'; '.join([*assumed][:5])}."] = None

    def _admitted(self, top: Item, manifest: Manifest, is_stored: bool) -> Item:
        item = Item.of(manifest, top.origin)
        if self._find(item.identity):
            raise UncountableError(f"its {item.kind} {item.name} is in the input already")
        self._total += 1
        if self._total > MAX_MADE_PODS:
            raise top.error(f"operators would make over {MAX_MADE_PODS:,} objects. Ask for fewer.")
        try:
            self._fields.check(item.json, item.kind_id, top.origin, stored=is_stored)
            self._known[item.identity] = item = self._admission.admit(item)
        except InputError as error:
            problem = str(error).removeprefix(str(item.error("")))
            raise top.error(f"in its {item.kind} {item.name}: {problem}") from error
        return item

    def _find(self, identity: Identity) -> Item | None:
        return self._known.get(identity)

    @cached_property
    def _known(self) -> dict[Identity, Item]:
        return {item.identity: item for item in self._items}

    @cached_property
    def _labels(self) -> set[tuple[str, str, str]]:
        """A dump may have pods without the Jobs and StatefulSets that would show their owners."""
        keys = {each.label for each in self._operators.values()} - {""}
        quoted = [f'"{key}"'.encode() for key in keys]
        pods = (
            i for i in self._items if i.kind_id == kinds.POD and any(k in i.json for k in quoted)
        )
        labelled = ((each.namespace, each.decode(KubeObject).labels) for each in pods)
        return {
            (space, key, labels[key]) for space, labels in labelled for key in keys & labels.keys()
        }
