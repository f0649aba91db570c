"""A RayCluster's pods, and the cluster of a RayJob or a RayService."""

from itertools import product
from typing import Any, Literal

from berth.inputs import kinds
from berth.inputs.item import Item, Manifest
from berth.inputs.limits import MAX_MADE_PODS
from berth.inputs.workloads.naming import short_hash
from berth.inputs.workloads.operators.parts import (
    Count,
    Made,
    Owner,
    Template,
    at_once,
    helper,
)
from berth.model.meta import Model

_AUTOSCALER = helper("autoscaler", {"cpu": "500m", "memory": "512Mi"})
_WAIT_FOR_HEAD = helper("wait-gcs-ready", {"cpu": "200m", "memory": "256Mi"})
_SUBMITTER = helper(
    "ray-job-submitter", {"cpu": "500m", "memory": "200Mi"}, {"cpu": "1", "memory": "1Gi"}
)


class _Head(Model, frozen=True):
    template: Template
    labels: dict[str, str] = {}


class _Workers(_Head, frozen=True, kw_only=True):
    group_name: str
    replicas: Count = 0
    min_replicas: Count = 0
    max_replicas: int = MAX_MADE_PODS
    num_of_hosts: Count = 1
    suspend: bool = False


class _Autoscaler(Model, frozen=True):
    resources: dict[str, Any] | None = None


class _ClusterSpec(Model, frozen=True):
    head_group_spec: _Head
    worker_group_specs: tuple[_Workers, ...] = ()
    enable_in_tree_autoscaling: bool = False
    autoscaler_options: _Autoscaler = _Autoscaler()


class _Cluster(Owner, frozen=True, kw_only=True):
    spec: _ClusterSpec


class _JobSpec(Model, frozen=True):
    ray_cluster_spec: _ClusterSpec | None = None
    cluster_selector: dict[str, str] = {}
    submission_mode: Literal["K8sJobMode", "HTTPMode", "InteractiveMode", "SidecarMode"] = (
        "K8sJobMode"
    )
    submitter_pod_template: Template | None = None


class _Job(Owner, frozen=True, kw_only=True):
    spec: _JobSpec


class _ServiceSpec(Model, frozen=True):
    ray_cluster_config: _ClusterSpec


class _Service(Owner, frozen=True, kw_only=True):
    spec: _ServiceSpec


def of_a_cluster(item: Item) -> Made:
    owner = item.decode(_Cluster)
    head = owner.spec.head_group_spec.template
    if owner.spec.enable_in_tree_autoscaling:
        yield "it has the workers that it starts with, since Ray's autoscaler is not played"
        given = owner.spec.autoscaler_options.resources
        head = head.plus(
            "containers", _AUTOSCALER | ({} if given is None else {"resources": given})
        )

    def pod(
        prefix: str, role: str, group: str, template: Template, labels: dict[str, str], seed: str
    ) -> Manifest:
        defaults = {
            "ray.io/is-ray-node": "yes",
            "ray.io/identifier": f"{owner.name}-{role}",
            "app.kubernetes.io/name": "kuberay",
            "app.kubernetes.io/created-by": "kuberay-operator",
        }
        own = {"ray.io/cluster": owner.name, "ray.io/node-type": role, "ray.io/group": group}
        body = template.given(defaults | template.metadata.labels | labels | own)
        return owner.child(kinds.POD, f"{prefix[:50]}-{role}-{seed}".lower(), body)

    seed = short_hash(owner.uid.encode(), 5)
    yield pod(owner.name, "head", "headgroup", head, owner.spec.head_group_spec.labels, seed)
    made = 0
    for group in (each for each in owner.spec.worker_group_specs if not each.suspend):
        name, hosts = group.group_name, group.num_of_hosts
        replicas = max(group.min_replicas, min(group.replicas, group.max_replicas))
        if replicas * hosts > MAX_MADE_PODS:
            raise item.error(f"spec.workerGroupSpecs: over {MAX_MADE_PODS:,} pods. Ask for fewer.")
        template = group.template.plus("initContainers", _WAIT_FOR_HEAD)
        for replica, host in product(range(replicas), range(hosts)):
            labels = group.labels | {"ray.io/worker-group-replica-index": str(replica)}
            if hosts > 1:
                labels["ray.io/worker-group-replica-name"] = f"{name}-{replica:05}"
                labels["ray.io/replica-host-index"] = str(host)
            yield pod(f"{owner.name}-{name}", "worker", name, template, labels, f"{made:05}")
            made += 1


def of_a_job(item: Item) -> Made:
    owner = item.decode(_Job)
    mode = owner.spec.submission_mode
    if not owner.spec.cluster_selector:
        if (known := owner.spec.ray_cluster_spec) is None:
            raise item.error("spec.rayClusterSpec: missing. Give it, or spec.clusterSelector.")
        spec = item.manifest()["spec"]["rayClusterSpec"]
        if mode == "SidecarMode":
            head = known.head_group_spec.template.plus("containers", _SUBMITTER)
            spec["headGroupSpec"]["template"] = head.given()
        yield _cluster(owner, spec)
    if mode == "K8sJobMode":
        yield at_once("the submitter", "the cluster is ready")
        default = Template({"containers": [_SUBMITTER], "restartPolicy": "Never"})
        template = (owner.spec.submitter_pod_template or default).given()
        body = {"metadata": {"labels": _origin(owner)}, "spec": {"template": template}}
        yield owner.child(kinds.JOB, owner.name, body)


def of_a_service(item: Item) -> Made:
    yield _cluster(item.decode(_Service), item.manifest()["spec"]["rayClusterConfig"])


def _cluster(owner: Owner, spec: Manifest) -> Manifest:
    meta = {"labels": owner.labels | _origin(owner), "annotations": owner.annotations}
    name = f"{owner.name}-{short_hash(owner.uid.encode(), 5)}"
    return owner.child(kinds.RAY_CLUSTER, name, {"metadata": meta, "spec": spec})


def _origin(owner: Owner) -> dict[str, str]:
    return {"ray.io/originated-from-cr-name": owner.name, "ray.io/originated-from-crd": owner.kind}
