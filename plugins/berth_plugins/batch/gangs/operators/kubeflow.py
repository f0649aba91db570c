"""A job of Kubeflow's Training Operator or MPI Operator is a gang of its replicas."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial

from berth.framework import Pod
from berth.framework.objects import KubeObject, Model
from berth_plugins.batch.gangs.description import Part, Path, Terms
from berth_plugins.batch.gangs.operators.owners import Asked, Demand, Owner, owner_kind
from berth_plugins.batch.gangs.operators.templates import Template

_PREFIX = "training.kubeflow.org/"
LABEL, _OPERATOR = f"{_PREFIX}job-name", f"{_PREFIX}operator-name"
_TYPE, _ROLE = f"{_PREFIX}replica-type", f"{_PREFIX}job-role"
_LEADERS = {"master", "chief", "launcher"}


class _Replicas(Model, frozen=True):
    replicas: int | None = None


class _MpiReplicas(_Replicas, frozen=True):
    template: Template = Template()


class _Scheduling(Model, frozen=True):
    min_available: int = 0


class _RunPolicy(Model, frozen=True):
    scheduling_policy: _Scheduling = _Scheduling()


class _Elastic(Model, frozen=True):
    min_replicas: int | None = None


class _Spec(Model, frozen=True):
    pytorch_replica_specs: dict[str, _Replicas] = {}
    tf_replica_specs: dict[str, _Replicas] = {}
    xgb_replica_specs: dict[str, _Replicas] = {}
    jax_replica_specs: dict[str, _Replicas] = {}
    paddle_replica_specs: dict[str, _Replicas] = {}
    mpi_replica_specs: dict[str, _MpiReplicas] = {}
    run_policy: _RunPolicy = _RunPolicy()
    elastic_policy: _Elastic = _Elastic()
    launcher_creation_policy: str = ""


@dataclass(frozen=True)
class _Parts:
    sizes: Mapping[str, int]

    def __call__(self, pod: Pod) -> Path:
        return (Part(role := _role_of(pod), self.sizes.get(role, 0)),)


class TrainingJob(KubeObject, frozen=True):
    spec: _Spec = _Spec()

    @cached_property
    def replicas(self) -> dict[str, int]:
        spec, found = self.spec, {}
        for role, each in {
            **spec.pytorch_replica_specs,
            **spec.tf_replica_specs,
            **spec.xgb_replica_specs,
            **spec.jax_replica_specs,
            **spec.paddle_replica_specs,
            **spec.mpi_replica_specs,
        }.items():
            default = int(not spec.mpi_replica_specs or role.lower() == "launcher")
            found[role.lower()] = default if each.replicas is None else max(each.replicas, 0)
        return found

    def terms(self, *, without: str = "") -> Terms:
        sizes, least = dict(self.replicas), self.spec.elastic_policy.min_replicas
        if least is not None and "worker" in sizes:
            sizes["worker"] = max(min(least, sizes["worker"]), 0)
        size = sum(sizes.values())
        if (available := self.spec.run_policy.scheduling_policy.min_available) > 0:
            size, sizes = min(available, sum(self.replicas.values())), dict(self.replicas)
            if size < sum(sizes.values()):
                # Any members will do, but for the one that starts the others.
                sizes = {role: min(count, 1) for role, count in sizes.items() if role in _LEADERS}
        size -= sizes.pop(without, 0)
        parts = sum(map(bool, sizes.values()))
        return Terms(max(size, 1), min_parts=parts, path_of=_Parts(sizes), are_parts_implied=True)


_TRAINED = {
    kind: owner_kind("kubeflow.org/v1", kind, TrainingJob)
    for kind in ("PyTorchJob", "TFJob", "XGBoostJob", "JAXJob", "PaddleJob", "MPIJob")
}
_MPI_JOBS = owner_kind("kubeflow.org/v2beta1", "MPIJob", TrainingJob)
TRAINING_JOBS = (*_TRAINED.values(), _MPI_JOBS)


def owner_of(pod: Pod, kind: str) -> Owner | None:
    if pod.labels.get(_OPERATOR) == "mpi-operator" and kind in ("MPIJob", "Job"):
        # The launcher belongs to a Job, so it does not have the owner's UID.
        return Owner(_MPI_JOBS, pod.labels[LABEL], "", _demand)
    if kind not in _TRAINED or (owner := pod.metadata.controller) is None:
        return None
    return Owner(_TRAINED[kind], owner.name, owner.uid, _demand)


def _role_of(pod: Pod) -> str:
    return pod.labels.get(_TYPE) or pod.labels.get(_ROLE, "")


def _demand(asked: Asked, found: TrainingJob) -> Demand:
    is_present = any(owner and owner.kind == "Job" for owner in asked.gang.owners)
    if is_present or found.spec.launcher_creation_policy != "WaitForWorkersReady":
        return Demand(found.terms())
    if not asked.is_new:
        return Demand(found.terms(without="launcher"))
    return Demand(found.terms(), partial(_launcher, found))


def _launcher(found: TrainingJob) -> Iterator[Pod]:
    labels = {_OPERATOR: "mpi-operator", LABEL: found.name, _ROLE: "launcher"}
    for role, each in found.spec.mpi_replica_specs.items():
        if role.lower() == "launcher":
            yield each.template.pod(f"{found.name}-launcher", labels)
