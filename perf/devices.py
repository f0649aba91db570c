"""Pods that each claim one of a node's eight GPUs."""

from collections.abc import Iterable
from typing import Any

from berth.testing import make_pod

Manifest = dict[str, Any]

_DRIVER = "gpu.example.com"
_DEVICES_PER_NODE = 8
_SELECTOR = (
    f'device.driver == "{_DRIVER}" && '
    f'device.capacity["{_DRIVER}"].memory.compareTo(quantity("40Gi")) >= 0'
)


def objects(node_count: int, pod_count: int) -> Iterable[Manifest]:
    """What must exist before the pods do."""
    yield _object(
        "DeviceClass", {"name": "gpu"}, {"selectors": [{"cel": {"expression": _SELECTOR}}]}
    )
    for number in range(node_count):
        yield _slice(f"node-{number:05}")
    request = {"name": "gpu", "exactly": {"deviceClassName": "gpu"}}
    for number in range(pod_count):
        metadata = {"name": _name(number), "namespace": "default"}
        yield _object("ResourceClaim", metadata, {"devices": {"requests": [request]}})


def pod(number: int) -> Manifest:
    """One GPU each, through a claim of its own."""
    return make_pod(
        _name(number),
        requests={"cpu": "100m", "memory": "500Mi"},
        resourceClaims=[{"name": "gpu", "resourceClaimName": _name(number)}],
    )


def _name(number: int) -> str:
    return f"pod-{number:06}"


def _slice(node: str) -> Manifest:
    # As with real drivers, a serial number makes every device unlike every other.
    devices = [
        {
            "name": f"gpu-{index}",
            "attributes": {"index": {"int": index}, "uuid": {"string": f"{node}-{index}"}},
            "capacity": {"memory": {"value": "80Gi"}},
        }
        for index in range(_DEVICES_PER_NODE)
    ]
    pool = {"name": node, "generation": 1, "resourceSliceCount": 1}
    spec = {"driver": _DRIVER, "nodeName": node, "pool": pool, "devices": devices}
    return _object("ResourceSlice", {"name": node}, spec)


def _object(kind: str, metadata: Manifest, spec: Manifest) -> Manifest:
    return {"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": metadata, "spec": spec}
