"""Which kinds of object are read."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

from berth.config.load import Configuration
from berth.framework.plugin import Args, Plugin
from berth.model.meta import KubeObject, Resource
from berth.model.node import NODES
from berth.model.pod import PODS

#: An API version and a kind.
KindId = tuple[str, str]

POD, NODE, NAMESPACE = ("v1", "Pod"), ("v1", "Node"), ("v1", "Namespace")
DEPLOYMENT, REPLICA_SET = ("apps/v1", "Deployment"), ("apps/v1", "ReplicaSet")
STATEFUL_SET, DAEMON_SET = ("apps/v1", "StatefulSet"), ("apps/v1", "DaemonSet")
CONTROLLER, JOB = ("v1", "ReplicationController"), ("batch/v1", "Job")
CRON_JOB, ARGO_ROLLOUT = ("batch/v1", "CronJob"), ("argoproj.io/v1alpha1", "Rollout")
PRIORITY_CLASS = ("scheduling.k8s.io/v1", "PriorityClass")
RUNTIME_CLASS = ("node.k8s.io/v1", "RuntimeClass")
LIMIT_RANGE, BUDGET = ("v1", "LimitRange"), ("policy/v1", "PodDisruptionBudget")
VOLUME_CLAIM, VOLUME = ("v1", "PersistentVolumeClaim"), ("v1", "PersistentVolume")
STORAGE_CLASS, CSI_NODE = ("storage.k8s.io/v1", "StorageClass"), ("storage.k8s.io/v1", "CSINode")
ATTACHMENT = ("storage.k8s.io/v1", "VolumeAttachment")
STORAGE_CAPACITY = ("storage.k8s.io/v1", "CSIStorageCapacity")
DEVICE_CLAIM = ("resource.k8s.io/v1", "ResourceClaim")
DEVICE_CLAIM_TEMPLATE = ("resource.k8s.io/v1", "ResourceClaimTemplate")
DEVICE_SLICE = ("resource.k8s.io/v1", "ResourceSlice")
DEVICE_CLASS = ("resource.k8s.io/v1", "DeviceClass")
QUOTA, HPA = ("v1", "ResourceQuota"), ("autoscaling/v2", "HorizontalPodAutoscaler")
SCALED_OBJECT, SCALED_JOB = ("keda.sh/v1alpha1", "ScaledObject"), ("keda.sh/v1alpha1", "ScaledJob")
NODE_POOL = ("karpenter.sh/v1", "NodePool")
JOB_SET = ("jobset.x-k8s.io/v1alpha2", "JobSet")
LEADER_WORKER_SET = ("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet")
RAY_CLUSTER, RAY_JOB = ("ray.io/v1", "RayCluster"), ("ray.io/v1", "RayJob")
RAY_SERVICE, MPI_JOB = ("ray.io/v1", "RayService"), ("kubeflow.org/v2beta1", "MPIJob")
TRAINING_JOBS = tuple(
    ("kubeflow.org/v1", f"{each}Job")
    for each in ("PyTorch", "TF", "XGBoost", "JAX", "Paddle", "MPI")
)
TRAIN_JOB = ("trainer.kubeflow.org/v1alpha1", "TrainJob")
RUNTIMES = ((TRAIN_JOB[0], "TrainingRuntime"), (TRAIN_JOB[0], "ClusterTrainingRuntime"))
VOLCANO_JOB = ("batch.volcano.sh/v1alpha1", "Job")
VOLCANO_GROUP = ("scheduling.volcano.sh/v1beta1", "PodGroup")
SIG_GROUP = ("scheduling.x-k8s.io/v1alpha1", "PodGroup")

WORKLOADS = (DEPLOYMENT, REPLICA_SET, CONTROLLER, STATEFUL_SET, JOB, DAEMON_SET, ARGO_ROLLOUT)
#: Those that replace their pods when their template changes.
ROLLING = (DEPLOYMENT, STATEFUL_SET, DAEMON_SET, ARGO_ROLLOUT)
AUTOSCALERS = (HPA, SCALED_OBJECT)
#: Those that start Jobs.
STARTERS = (CRON_JOB, SCALED_JOB)
#: Those whose operators are played. Files may hold them, but only plugins have them listed.
OPERATED = (
    *(JOB_SET, LEADER_WORKER_SET, RAY_CLUSTER, RAY_JOB, RAY_SERVICE),
    *(*TRAINING_JOBS, MPI_JOB, TRAIN_JOB, VOLCANO_JOB),
)

#: A kind that is not here is taken to live in a namespace.
CLUSTER_WIDE = frozenset(
    {
        *(kind for _, kind in (NODE, NAMESPACE, PRIORITY_CLASS, RUNTIME_CLASS, VOLUME)),
        *(kind for _, kind in (STORAGE_CLASS, CSI_NODE, ATTACHMENT, DEVICE_SLICE, NODE_POOL)),
        *("CSIDriver", "DeviceClass", "DeviceTaintRule", "NodeMetrics", "VolumeAttributesClass"),
        "ClusterTrainingRuntime",
    }
)
_OLDER_VERSIONS = {
    DEVICE_CLAIM_TEMPLATE: ("resource.k8s.io/v1beta2",),
    HPA: ("autoscaling/v1", "autoscaling/v2beta2", "autoscaling/v2beta1"),
}


def _supporting(api_version: str, kind: str) -> Resource[KubeObject]:
    plural = kind.lower() + ("es" if kind.endswith("s") else "s")
    older = _OLDER_VERSIONS.get((api_version, kind), ())
    return Resource(api_version, kind, plural, KubeObject, optional=True, older_versions=older)


#: What defaults and workloads need, whatever the plugins watch.
SUPPORTING = tuple(
    _supporting(*each)
    for each in (
        NAMESPACE,
        *(PRIORITY_CLASS, RUNTIME_CLASS, LIMIT_RANGE, STORAGE_CLASS, DEVICE_CLAIM_TEMPLATE),
        *(*WORKLOADS, *STARTERS, *AUTOSCALERS, QUOTA, NODE_POOL),
    )
)


def watched_by(*configurations: Configuration) -> list[Resource[Any]]:
    """With the kinds that plugins list in place of watching."""
    watched = (kind for each, args in _plugins(configurations) for kind in each.watches_with(args))
    return list(dict.fromkeys([*watched, *listed_by(*configurations)]))


def listed_by(*configurations: Configuration) -> list[Resource[Any]]:
    calls = (call for plugin, _ in _plugins(configurations) for call in plugin.calls)
    return list(dict.fromkeys(call.resource for call in calls if call.method == "list"))


def _plugins(configurations: Collection[Configuration]) -> Iterator[tuple[type[Plugin], Args]]:
    for spec in (spec for each in configurations for spec in each.profiles):
        yield from spec.plugins.values()


def wanted(kinds: Collection[Resource[Any]]) -> dict[KindId, list[Resource[Any]]]:
    """Every kind to read, pods last. Plugins may each have a model of their own for one kind."""
    found: dict[KindId, list[Resource[Any]]] = {}
    resources: list[Resource[Any]] = [NODES, *SUPPORTING, *kinds, PODS]
    for resource in dict.fromkeys(resources):
        found.setdefault((resource.api_version, resource.kind), []).append(resource)
    found[POD] = found.pop(POD)
    return found


def newest_of(by_kind: Iterable[Collection[Resource[Any]]]) -> dict[KindId, KindId]:
    """For each older version of a kind, the one that its objects are held as."""
    resources = [resource for each in by_kind for resource in each]
    own = {(each.api_version, each.kind) for each in resources}
    return {
        (older, each.kind): (each.api_version, each.kind)
        for each in resources
        for older in each.older_versions
        if (older, each.kind) not in own
    }
