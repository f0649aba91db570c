"""Short ways to write the objects of operators for AI and batch work."""

from tests.support.inputs import manifest

JOB_SET, LWS = "jobset.sigs.k8s.io/", "leaderworkerset.sigs.k8s.io/"
EXCLUSIVE = "alpha.jobset.sigs.k8s.io/exclusive-topology"
TRAINER = "trainer.kubeflow.org/v1alpha1"


def template(cpu=1, notes=None, container="main", **spec):
    main = {"name": container, "image": "app", "resources": {"requests": {"cpu": str(cpu)}}}
    spec = {"schedulerName": "berth", "containers": [main], **spec}
    return {"metadata": {"annotations": notes or {}}, "spec": spec}


def _owner(api_version, kind, name, notes, spec):
    meta = {"namespace": "default", "annotations": notes or {}}
    return manifest(api_version, kind, name, meta=meta, spec=spec)


def replicated(name, replicas, size, pods=None, *, after=None, **job):
    """`after` maps other replicated jobs to the status that this one waits for."""
    spec = {"parallelism": size, "completions": size, "template": pods or template(), **job}
    waits = [{"name": other, "status": status} for other, status in (after or {}).items()]
    return {"name": name, "replicas": replicas, "template": {"spec": spec}, "dependsOn": waits}


def job_set(name, *jobs, notes=None, **spec):
    return _owner(
        "jobset.x-k8s.io/v1alpha2", "JobSet", name, notes, {"replicatedJobs": jobs, **spec}
    )


def leader_worker_set(name, replicas, size, *, notes=None, startup="LeaderCreated", **group):
    group = {"size": size, "workerTemplate": template(), **group}
    spec = {"replicas": replicas, "startupPolicy": startup, "leaderWorkerTemplate": group}
    return _owner("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", name, notes, spec)


def workers(name, replicas, **fields):
    return {"groupName": name, "replicas": replicas, "template": template(), **fields}


def ray_cluster(name, *groups, notes=None, **spec):
    spec |= {"headGroupSpec": {"template": template()}, "workerGroupSpecs": groups}
    return _owner("ray.io/v1", "RayCluster", name, notes, spec)


def training_job(kind, name, roles, *, notes=None, version="v1", **spec):
    """`roles` gives each one's replicas."""
    field = {"XGBoostJob": "xgb"}.get(kind, kind.removesuffix("Job").lower()) + "ReplicaSpecs"
    spec[field] = {role: {"replicas": n, "template": template()} for role, n in roles.items()}
    return _owner(f"kubeflow.org/{version}", kind, name, notes, spec)
