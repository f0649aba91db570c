"""The JobSet that Kubeflow Trainer makes of a TrainJob and its runtime."""

from collections.abc import Callable
from typing import Any

from berth.inputs import kinds
from berth.inputs.item import Identity, Item, Manifest
from berth.inputs.workloads.operators.job_set import JobSetSpec
from berth.inputs.workloads.operators.parts import Count, Made, Meta, Owner, UncountableError
from berth.model.meta import Model

_STEP = "trainer.kubeflow.org/trainjob-ancestor-step"
# Earlier releases had these in place of runtimePatches.
_OVERRIDES = ("podSpecOverrides", "podTemplateOverrides")


class _Reference(Model, frozen=True):
    name: str
    kind: str = "ClusterTrainingRuntime"


class _Trainer(Model, frozen=True):
    num_nodes: Count | None = None
    image: str = ""
    resources_per_node: dict[str, Any] = {}


class _Patch(Model, frozen=True):
    training_runtime_spec: dict[str, Any] = {}


class _JobSpec(Meta, frozen=True, kw_only=True):
    runtime_ref: _Reference
    trainer: _Trainer = _Trainer()
    runtime_patches: tuple[_Patch, ...] = ()


class _Job(Owner, frozen=True, kw_only=True):
    spec: _JobSpec


class _Mpi(Model, frozen=True):
    run_launcher_as_node: bool = False


class _Policy(Model, frozen=True):
    num_nodes: Count = 1
    mpi: _Mpi | None = None


class _JobSetTemplate(Model, frozen=True):
    spec: JobSetSpec
    metadata: Meta = Meta()


class _GroupPolicy(Model, frozen=True):
    coscheduling: Model | None = None
    volcano: dict[str, Any] | None = None


class _RuntimeSpec(Model, frozen=True):
    template: _JobSetTemplate
    ml_policy: _Policy | None = None
    pod_group_policy: _GroupPolicy = _GroupPolicy()


class _Runtime(Model, frozen=True):
    spec: _RuntimeSpec


def job_set(item: Item, find: Callable[[Identity], Item | None]) -> Made:
    owner = item.decode(_Job)
    kind, name = owner.spec.runtime_ref.kind, owner.spec.runtime_ref.name
    runtime = find(
        (item.api_version, kind, "" if kind in kinds.CLUSTER_WIDE else item.namespace, name)
    )
    if runtime is None:
        raise UncountableError(f"its {kind} {name} is not in the input")
    if field := next(filter(item.manifest()["spec"].get, _OVERRIDES), None):
        raise UncountableError(f"Berth does not read its spec.{field}")
    runtime.decode(_Runtime)
    written = runtime.manifest()["spec"]
    for patch in owner.spec.runtime_patches:
        written = _merged(written, patch.training_runtime_spec)
    spec = Item.of(item.manifest() | {"spec": written}, item.origin).decode(_Runtime).spec
    jobs = written["template"]["spec"]["replicatedJobs"]
    _size(jobs, spec, owner.spec.trainer)
    meta = {
        "labels": spec.template.metadata.labels | owner.spec.labels,
        "annotations": spec.template.metadata.annotations | owner.spec.annotations,
    }
    group: Manifest = {"minMember": sum(_pods(job) for job in jobs)}
    marks: Manifest = {}
    if (volcano := spec.pod_group_policy.volcano) is not None:
        marks = {"annotations": {"scheduling.k8s.io/group-name": owner.name}}
        group |= volcano | {
            "queue": meta["annotations"].get("scheduling.volcano.sh/queue-name", "default")
        }
        for pod in (job["template"]["spec"]["template"]["spec"] for job in jobs):
            group |= {key: pod[key] for key in ("priorityClassName",) if key in pod}
        yield owner.child(kinds.VOLCANO_GROUP, owner.name, {"spec": group})
    elif spec.pod_group_policy.coscheduling is not None:
        marks = {"labels": {"scheduling.x-k8s.io/pod-group": owner.name}}
        yield owner.child(kinds.SIG_GROUP, owner.name, {"spec": group})
    for job in (each["template"]["spec"] for each in jobs):
        job["template"] = _merged(job["template"], {"metadata": marks})
    yield owner.child(kinds.JOB_SET, owner.name, written["template"] | {"metadata": meta})


def _size(jobs: list[Manifest], runtime: _RuntimeSpec, trainer: _Trainer) -> None:
    policy, asked = runtime.ml_policy, trainer.num_nodes
    mpi = policy.mpi if policy else None
    for job, known in zip(jobs, runtime.template.spec.replicated_jobs, strict=True):
        spec, step = job["template"]["spec"], known.template.metadata.labels.get(_STEP)
        pods, trains = spec.get("parallelism", 1), step == "trainer"
        if trains and policy:
            pods = policy.num_nodes
        if asked is not None and mpi and known.name == "node":
            pods = max(asked - 1, 1) if mpi.run_launcher_as_node else asked
        elif asked is not None and trains and not mpi:
            pods = asked
        spec |= {"parallelism": pods, "completions": pods}
        job |= {"replicas": 1} if step else {}
        is_sized = (trains and policy) or (
            mpi and mpi.run_launcher_as_node and known.name == "node"
        )
        for container in spec["template"]["spec"].get("containers", ()):
            if container.get("name") == "node":
                given = trainer.resources_per_node if is_sized else {}
                container["resources"] = _merged(container.get("resources", {}), given)
                container |= {"image": trainer.image} if trains and trainer.image else {}


def _pods(job: Manifest) -> int:
    """A count that is no number is reported from the Job."""
    return count if isinstance(count := job["template"]["spec"]["parallelism"], int) else 0


def _merged(old: Any, new: Any) -> Any:
    """As a strategic merge does it: lists of named entries by name, and other lists whole."""
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: _merged(old.get(key), value) for key, value in new.items()}
    if isinstance(old, list) and isinstance(new, list) and all(map(_is_named, old + new)):
        return list(_merged(*({e["name"]: e for e in each} for each in (old, new))).values())
    return new


def _is_named(entry: object) -> bool:
    return isinstance(entry, dict) and isinstance(entry.get("name"), str)
