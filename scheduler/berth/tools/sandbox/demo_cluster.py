"""The demo's nodes and workloads."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from berth.model.node import ZONE
from berth.tools.sandbox.admin import Manifest

_HOST = "kubernetes.io/hostname"
GPU = "nvidia.com/gpu"


class Workload(NamedTuple):
    name: str
    replicas: int
    wish: str
    requests: dict[str, str]
    spec: dict[str, Any]
    #: Whether the wish is given to Berth in those very words.
    is_hint: bool = False

    def pods(self) -> Iterator[Manifest]:
        limits = {name: amount for name, amount in self.requests.items() if name == GPU}
        resources = {"requests": self.requests, "limits": limits}
        container = {"name": self.name, "image": self.name, "resources": resources}
        hint = {"annotations": {"berth.scheduler/hint": self.wish}} if self.is_hint else {}
        meta = {"namespace": "default", "labels": {"app": self.name}, **hint}
        for number in range(self.replicas):
            name = f"{self.name}-{number}"
            yield {
                "apiVersion": "v1",
                "kind": "Pod",
                "metadata": {"name": name, **meta},
                "spec": {"schedulerName": "berth", "containers": [container], **self.spec},
            }


def _pods_of(app: str, topology_key: str) -> Manifest:
    return {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": topology_key}


def _required(kind: str, app: str, topology_key: str) -> Manifest:
    rules = {"requiredDuringSchedulingIgnoredDuringExecution": [_pods_of(app, topology_key)]}
    return {"affinity": {kind: rules}}


WORKLOADS = (
    Workload(
        "db",
        3,
        "one replica a zone, on SSDs",
        {"cpu": "1500m", "memory": "8Gi"},
        {"nodeSelector": {"disk": "ssd"}, **_required("podAntiAffinity", "db", ZONE)},
    ),
    Workload(
        "cache",
        2,
        "on the same node as a db",
        {"cpu": "500m", "memory": "2Gi"},
        _required("podAffinity", "db", _HOST),
    ),
    Workload(
        "web",
        6,
        "spread evenly over the zones",
        {"cpu": "500m", "memory": "512Mi"},
        {
            "topologySpreadConstraints": [
                {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", **_pods_of("web", ZONE)}
            ]
        },
    ),
    Workload(
        "train",
        1,
        "a GPU, whose node is tainted",
        {"cpu": "2", "memory": "8Gi", GPU: "1"},
        {"tolerations": [{"key": GPU, "operator": "Exists"}]},
    ),
    Workload(
        "api",
        2,
        "same zone as train, and avoid ssd",
        {"cpu": "250m", "memory": "256Mi"},
        {},
        is_hint=True,
    ),
    Workload("report", 1, "6 CPUs, and no toleration", {"cpu": "6", "memory": "4Gi"}, {}),
)


def nodes() -> Iterator[Manifest]:
    for zone in "abc":
        yield node(f"node-{zone}1", f"zone-{zone}", {"disk": "ssd"}, {"cpu": "4"})
        yield node(f"node-{zone}2", f"zone-{zone}", {"disk": "hdd"}, {"cpu": "4"})
    yield node("node-gpu", "zone-a", {}, {"cpu": "16", GPU: "2"})


def node(name: str, zone: str, labels: dict[str, str], resources: dict[str, str]) -> Manifest:
    allocatable = {"memory": "16Gi", "pods": "110", **resources}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {_HOST: name, ZONE: zone, **labels}},
        "spec": {"taints": [{"key": GPU, "effect": "NoSchedule"}] if GPU in resources else []},
        "status": {
            "capacity": allocatable,
            "allocatable": allocatable,
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    }
