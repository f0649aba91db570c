"""Upstream's SchedulingCSIPVs workload: every pod has a claim of its own, bound to a CSI volume."""

from collections.abc import Iterable
from typing import Any

from berth.testing import make_pod

Manifest = dict[str, Any]

_DRIVER, _CLASS = "ebs.csi.aws.com", "csi"
_VOLUMES_PER_NODE = 39
_SHARED = {"accessModes": ["ReadOnlyMany"], "storageClassName": _CLASS}
_SIZE = {"storage": "1Gi"}


def objects(node_count: int, pod_count: int) -> Iterable[Manifest]:
    """What must exist besides the nodes and the pods."""
    yield _manifest("storage.k8s.io/v1", "StorageClass", {"name": _CLASS}, provisioner=_DRIVER)
    for number in range(node_count):
        name = f"node-{number:05}"
        driver = {"name": _DRIVER, "nodeID": name, "allocatable": {"count": _VOLUMES_PER_NODE}}
        yield _manifest("storage.k8s.io/v1", "CSINode", {"name": name}, spec={"drivers": [driver]})
    for number in range(pod_count):
        volume, claim = f"pv-{number:06}", {"namespace": "default", "name": _claim_name(number)}
        source = {"driver": _DRIVER, "volumeHandle": volume}
        yield _manifest(
            "v1",
            "PersistentVolume",
            {"name": volume},
            spec={**_SHARED, "capacity": _SIZE, "csi": source, "claimRef": claim},
        )
        yield _manifest(
            "v1",
            "PersistentVolumeClaim",
            {**claim, "annotations": {"pv.kubernetes.io/bind-completed": "yes"}},
            spec={**_SHARED, "resources": {"requests": _SIZE}, "volumeName": volume},
        )


def pod(number: int) -> Manifest:
    """One bound CSI claim each."""
    volume = {"name": "data", "persistentVolumeClaim": {"claimName": _claim_name(number)}}
    requests = {"cpu": "100m", "memory": "500Mi"}
    return make_pod(f"pod-{number:06}", requests=requests, volumes=[volume])


def _claim_name(number: int) -> str:
    return f"pvc-{number:06}"


def _manifest(api_version: str, kind: str, metadata: Manifest, **fields: Any) -> Manifest:
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}
