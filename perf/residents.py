"""Running pods as a busy cluster has them: Deployments of 50, each with selectors of its own.

Each is 3 to 4 kB of JSON before the API server adds its defaults and managed fields.
"""

import uuid
from collections.abc import Iterator
from hashlib import sha256

from perf.workloads import HOST, SCHEDULER_NAME, ZONE, Manifest, node_name

REPLICAS, ADDED_REPLICAS = 50, 10
_NAMESPACES = 100
_STARTED = "2026-01-01T00:00:00Z"
_CONDITIONS = "PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"


def namespaces() -> Iterator[Manifest]:
    for number in range(_NAMESPACES):
        yield {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": _namespace(number)}}


def owners(app: int) -> Iterator[Manifest]:
    """Its ReplicaSet and its Service."""
    metadata = {"name": _replica_set(app), "namespace": _namespace(app)}
    template = {"metadata": {"labels": _labels(app)}, "spec": _spec(app, "")}
    selector = {"matchLabels": _app_label(app) | {"pod-template-hash": _revision(app)}}
    spec = {"replicas": REPLICAS, "selector": selector, "template": template}
    yield {"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": metadata, "spec": spec}
    spec = {"selector": _app_label(app), "clusterIP": "None", "ports": [{"port": 8080}]}
    yield {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec}


def particulars(number: int, node_count: int) -> dict[str, str]:
    """What tells replicas apart. Each text is as long for one pod as for any other."""
    digest = sha256(str(number).encode()).hexdigest()
    return {
        "name": f"{_replica_set(number // REPLICAS)}-{number % REPLICAS:05}",
        "uid": str(uuid.UUID(digest[:32])),
        "node": node_name(number % node_count),
        "token": f"kube-api-access-{digest[32:37]}",
        "ip": f"10.{100 + number // 10_000}.{100 + number // 100 % 100}.{100 + number % 100}",
        "container": digest,
    }


def pod(number: int, node_count: int) -> Manifest:
    app, own = number // REPLICAS, particulars(number, node_count)
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": _replica_set(app)}
    metadata = {
        "name": own["name"],
        "namespace": _namespace(app),
        "uid": own["uid"],
        "labels": _labels(app),
        "annotations": {"prometheus.io/scrape": "true", "cni.example.com/address": own["ip"]},
        "ownerReferences": [owner | {"uid": str(uuid.UUID(int=app)), "controller": True}],
    }
    spec: Manifest = {**_spec(app, own["token"]), "nodeName": own["node"]}
    status = {
        "phase": "Running",
        "startTime": _STARTED,
        "podIP": own["ip"],
        "conditions": [
            {"type": each, "status": "True", "lastTransitionTime": _STARTED} for each in _CONDITIONS
        ],
        "containerStatuses": [_status(each, own["container"]) for each in spec["containers"]],
    }
    header = {"apiVersion": "v1", "kind": "Pod"}
    return header | {"metadata": metadata, "spec": spec, "status": status}


def scale_up(number: int) -> Manifest:
    """Pending pods: ten more replicas of one app after another."""
    app = number // ADDED_REPLICAS
    new = pod(app * REPLICAS, 1)
    del new["status"], new["spec"]["nodeName"], new["metadata"]["uid"]
    new["metadata"]["name"] = f"{_replica_set(app)}-new-{number}"
    new["spec"]["schedulerName"] = SCHEDULER_NAME
    return new


def _spec(app: int, token: str) -> Manifest:
    """A third of the apps spread by zone, a third repel their own kind, and half have a proxy."""
    containers = [_container("app", f"app-{app}:{_revision(app)}", 20 + app % 40, token)]
    if app % 2:
        containers.append(_container("proxy", "proxy:1.0", 10, token))
    volumes: list[Manifest] = [{"name": "config", "configMap": {"name": f"app-{app}"}}]
    if token:
        sources = [{"serviceAccountToken": {"path": "token"}}, {"configMap": {"name": "root-ca"}}]
        volumes.append({"name": token, "projected": {"sources": sources}})
    spec: Manifest = {"containers": containers, "volumes": volumes}
    spec["serviceAccountName"] = "default"
    peers = {"labelSelector": {"matchLabels": _app_label(app)}}
    if app % 3 == 0:
        spread = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "ScheduleAnyway"}
        spec["topologySpreadConstraints"] = [spread | peers]
    elif app % 3 == 1:
        terms = {"requiredDuringSchedulingIgnoredDuringExecution": [peers | {"topologyKey": HOST}]}
        spec["affinity"] = {"podAntiAffinity": terms}
    return spec


def _container(name: str, image: str, millicores: int, token: str) -> Manifest:
    mounts = [{"name": "config", "mountPath": "/etc/app"}]
    if token:
        mounts.append({"name": token, "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount"})
    probe = {"httpGet": {"path": "/healthz", "port": 8080}}
    return {
        "name": name,
        "image": f"registry.example.com/{image}",
        "ports": [{"containerPort": 8080}],
        "env": [{"name": f"SETTING_{n}", "value": f"value-of-{name}-{n}"} for n in range(6)],
        "resources": {
            "requests": {"cpu": f"{millicores}m", "memory": "256Mi"},
            "limits": {"memory": "512Mi"},
        },
        "readinessProbe": probe,
        "livenessProbe": probe,
        "volumeMounts": mounts,
    }


def _status(container: Manifest, identifier: str) -> Manifest:
    return {
        "name": container["name"],
        "image": container["image"],
        "imageID": f"{container['image']}@sha256:{sha256(container['image'].encode()).hexdigest()}",
        "containerID": f"containerd://{identifier}",
        "ready": True,
        "started": True,
        "restartCount": 0,
        "state": {"running": {"startedAt": _STARTED}},
        "resources": container["resources"],
        "allocatedResources": container["resources"]["requests"],
    }


def _namespace(app: int) -> str:
    return f"team-{app % _NAMESPACES:02}"


def _revision(app: int) -> str:
    return sha256(f"app {app}".encode()).hexdigest()[:10]


def _replica_set(app: int) -> str:
    return f"service-{app:04}-{_revision(app)}"


def _app_label(app: int) -> dict[str, str]:
    return {"app.kubernetes.io/name": f"service-{app:04}"}


def _labels(app: int) -> dict[str, str]:
    return _app_label(app) | {
        "app.kubernetes.io/part-of": f"product-{app // 20}",
        "environment": "production",
        "pod-template-hash": _revision(app),
    }
