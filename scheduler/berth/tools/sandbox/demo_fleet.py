"""What `berth demo --ui` adds, so that each view has something to show.

The sandbox runs no controllers, so this makes the ReplicaSets and pods that they would.
"""

from collections.abc import Iterator
from typing import NamedTuple

from berth.config.schema import API_VERSION, KIND
from berth.tools.sandbox.admin import Admin, Manifest
from berth.tools.sandbox.demo_cluster import GPU, node

CONFIGURATION = {
    "apiVersion": API_VERSION,
    "kind": KIND,
    "profiles": [
        {
            "schedulerName": "berth",
            "plugins": {"multiPoint": {"enabled": [{"name": "FairShare"}, {"name": "Backfill"}]}},
        }
    ],
}
_WEIGHTS = {"shop": "2", "research": "3", "data": "1"}
_HASH = "7d4b9"
#: Each has its nodes in a zone, their capacity type, and their price an hour.
_POOLS = {
    "general": (6, "on-demand", "0.19"),
    "batch": (4, "spot", "0.06"),
    "gpu": (2, "on-demand", "3.9"),
}
_ON_GPUS = {"tolerations": [{"key": GPU, "operator": "Exists"}]}


class App(NamedTuple):
    namespace: str
    name: str
    replicas: int
    requests: dict[str, str]
    #: Under `berth.scheduler/`.
    annotations: dict[str, str] = {}
    spec: Manifest = {}

    @property
    def template(self) -> Manifest:
        limits = {name: amount for name, amount in self.requests.items() if name == GPU}
        resources = {"requests": self.requests, "limits": limits}
        container = {"name": self.name, "image": self.name, "resources": resources}
        annotations = {f"berth.scheduler/{key}": text for key, text in self.annotations.items()}
        return {
            "metadata": {"labels": {"app": self.name}, "annotations": annotations},
            "spec": {"schedulerName": "berth", "containers": [container], **self.spec},
        }


def _gang(name: str, size: int, duration: str) -> App:
    annotations = {"gang": name, "gang-size": str(size), "duration": duration}
    return App(
        "research", name, size, {"cpu": "12", "memory": "12Gi", GPU: "4"}, annotations, _ON_GPUS
    )


APPS = (
    App(
        "shop",
        "postgres",
        2,
        {"cpu": "3", "memory": "12Gi"},
        {"hint": "needs a node to itself, never on spot"},
    ),
    App(
        "shop",
        "checkout",
        12,
        {"cpu": "750m", "memory": "2Gi"},
        {"hint": "same zone as postgres, at most 2 per node"},
    ),
    App(
        "shop",
        "storefront",
        24,
        {"cpu": "500m", "memory": "1Gi"},
        {"hint": "70% spot, 30% on-demand"},
    ),
    App("data", "kafka", 6, {"cpu": "2", "memory": "8Gi"}, {"hint": "spread over zones"}),
    App(
        "data",
        "etl",
        20,
        {"cpu": "1500m", "memory": "3Gi"},
        spec={"nodeSelector": {"pool": "batch"}},
    ),
    _gang("finetune", 4, "2h"),
    _gang("pretrain", 5, "12h"),
)


def nodes() -> Iterator[Manifest]:
    for zone in "abc":
        for pool, (count, capacity_type, price) in _POOLS.items():
            labels = {"pool": pool, "karpenter.sh/capacity-type": capacity_type}
            resources = {"cpu": "16", GPU: "4"} if pool == "gpu" else {"cpu": "4"}
            for number in range(1, count + 1):
                made = node(f"{pool}-{zone}{number}", f"zone-{zone}", labels, resources)
                made["metadata"]["annotations"] = {"berth.scheduler/hourly-price": price}
                yield made


def namespaces() -> Iterator[Manifest]:
    for name, weight in _WEIGHTS.items():
        meta = {"name": name, "annotations": {"berth.scheduler/weight": weight}}
        yield {"apiVersion": "v1", "kind": "Namespace", "metadata": meta}


async def deploy(admin: Admin, app: App) -> None:
    def made(kind: str, name: str, template: Manifest, **meta: object) -> Manifest:
        selector = {"matchLabels": template["metadata"]["labels"]}
        return {
            "apiVersion": "apps/v1",
            "kind": kind,
            "metadata": {"name": name, "namespace": app.namespace, **meta},
            "spec": {"replicas": app.replicas, "selector": selector, "template": template},
        }

    deployment = await admin.create(made("Deployment", app.name, app.template))
    template, name = app.template, f"{app.name}-{_HASH}"
    template["metadata"]["labels"]["pod-template-hash"] = _HASH
    replica_set = await admin.create(made("ReplicaSet", name, template, **_owned_by(deployment)))
    meta = {**template["metadata"], "namespace": app.namespace, **_owned_by(replica_set)}
    await admin.create_all(
        {"apiVersion": "v1", "kind": "Pod", **template, "metadata": meta | {"name": f"{name}-{n}"}}
        for n in range(app.replicas)
    )


async def start_pods(admin: Admin) -> None:
    """As their kubelets would."""
    for pod in await admin.list("Pod"):
        if pod["spec"].get("nodeName"):
            began = pod["metadata"]["creationTimestamp"]
            conditions = [*pod["status"]["conditions"], {"type": "Ready", "status": "True"}]
            status = {"phase": "Running", "startTime": began, "conditions": conditions}
            await admin.patch(pod, {"status": status}, "status")


def _owned_by(owner: Manifest) -> Manifest:
    reference = {key: owner[key] for key in ("apiVersion", "kind")} | {"controller": True}
    return {"ownerReferences": [reference | {k: owner["metadata"][k] for k in ("name", "uid")}]}
