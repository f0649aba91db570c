"""The pods of the Training Operator's jobs, and of the MPI Operator's."""

from typing import Literal

from berth.inputs import kinds
from berth.inputs.item import Item
from berth.inputs.workloads.operators.parts import Count, Made, Owner, Template, at_once, helper
from berth.model.meta import Model

PREFIX = "training.kubeflow.org/"
#: By kind, the field that holds its replicas.
FIELDS = {
    "PyTorchJob": "pytorchReplicaSpecs",
    "TFJob": "tfReplicaSpecs",
    "XGBoostJob": "xgbReplicaSpecs",
    "JAXJob": "jaxReplicaSpecs",
    "PaddleJob": "paddleReplicaSpecs",
    "MPIJob": "mpiReplicaSpecs",
}
_MASTERS = {"master", "chief", "launcher"}
_WAIT_FOR_MASTER = helper(
    "init-pytorch", {"cpu": "50m", "memory": "10Mi"}, {"cpu": "100m", "memory": "20Mi"}
)
_DELIVER_KUBECTL = helper(
    "kubectl-delivery", {"cpu": "100m", "memory": "512Mi", "ephemeral-storage": "5Gi"}
)


class _Replicas(Model, frozen=True):
    template: Template
    replicas: Count | None = None


class _Spec(Model, frozen=True):
    pytorch_replica_specs: dict[str, _Replicas] = {}
    tf_replica_specs: dict[str, _Replicas] = {}
    xgb_replica_specs: dict[str, _Replicas] = {}
    jax_replica_specs: dict[str, _Replicas] = {}
    paddle_replica_specs: dict[str, _Replicas] = {}
    mpi_replica_specs: dict[str, _Replicas] = {}
    launcher_creation_policy: Literal["AtStartup", "WaitForWorkersReady"] = "AtStartup"
    run_launcher_as_worker: bool = False


class _Job(Owner, frozen=True, kw_only=True):
    spec: _Spec


def _roles(item: Item, spec: _Spec) -> dict[str, _Replicas]:
    field = FIELDS[item.kind]
    found = getattr(spec, field.replace("ReplicaSpecs", "_replica_specs"))
    if not found:
        raise item.error(f"spec.{field}: missing. Give the job's replicas there.")
    return {role.lower(): each for role, each in found.items()}


def of_a_training_job(item: Item) -> Made:
    owner = item.decode(_Job)
    roles = _roles(item, owner.spec)
    operator = f"{owner.kind.lower()}-controller"
    has_master = not _MASTERS.isdisjoint(roles)
    first_leads = owner.kind in ("PyTorchJob", "TFJob", "JAXJob") and not has_master
    for role, each in roles.items():
        template, is_launcher = each.template, role == "launcher"
        if is_launcher:
            template = template.plus("initContainers", _DELIVER_KUBECTL)
        elif (owner.kind, role) == ("PyTorchJob", "worker") and has_master:
            template = template.plus("initContainers", _WAIT_FOR_MASTER)
        default = int(is_launcher or owner.kind != "MPIJob")
        for index in range(default if each.replicas is None else each.replicas):
            marks = {"operator-name": operator, "job-name": owner.name, "replica-type": role}
            marks |= {} if is_launcher else {"replica-index": str(index)}
            if role in _MASTERS or (first_leads and (role, index) == ("worker", 0)):
                marks["job-role"] = "master"
            name = f"{owner.name}-{role}" + ("" if is_launcher else f"-{index}")
            yield owner.child(kinds.POD, name, template.given(_labels(marks)))


def of_an_mpi_job(item: Item) -> Made:
    owner = item.decode(_Job)
    roles, first = _roles(item, owner.spec), int(owner.spec.run_launcher_as_worker)
    common = {"operator-name": "mpi-operator", "job-name": owner.name}
    if workers := roles.get("worker"):
        for index in range(workers.replicas or 0):
            labels = _labels(common | {"job-role": "worker", "replica-index": str(first + index)})
            name = f"{owner.name}-worker-{index}"
            yield owner.child(kinds.POD, name, workers.template.given(labels))
    if (launcher := roles.get("launcher")) is None:
        raise item.error("spec.mpiReplicaSpecs.Launcher: missing. Every MPIJob has one.")
    if owner.spec.launcher_creation_policy == "WaitForWorkersReady":
        yield at_once("the launcher", "the workers are ready")
    marks = common | {"job-role": "launcher"} | ({"replica-index": "0"} if first else {})
    spec = {"template": launcher.template.given(_labels(marks))}
    body = {"metadata": {"labels": {"app": owner.name}}, "spec": spec}
    yield owner.child(kinds.JOB, f"{owner.name}-launcher", body)


def _labels(marks: dict[str, str]) -> dict[str, str]:
    return {PREFIX + key: value for key, value in marks.items()}
