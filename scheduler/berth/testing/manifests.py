"""Short ways to write nodes and pods."""

from collections.abc import Mapping
from typing import Any

from berth.inputs.item import Manifest

SCHEDULER_NAME = "berth"


def make_node(
    name: str,
    *,
    labels: Mapping[str, str] | None = None,
    allocatable: Mapping[str, str | int] | None = None,
    **spec: Any,
) -> Manifest:
    """A node with 4 CPUs, 32Gi and room for 110 pods. Other keywords are fields of its spec."""
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name, **(labels or {})}},
        "spec": spec,
        "status": {"allocatable": {"cpu": 4, "memory": "32Gi", "pods": 110, **(allocatable or {})}},
    }


def make_pod(
    name: str,
    *,
    namespace: str = "default",
    labels: Mapping[str, str] | None = None,
    annotations: Mapping[str, str] | None = None,
    requests: Mapping[str, str | int] | None = None,
    **spec: Any,
) -> Manifest:
    """A pod of one container, for the `berth` profile. Other keywords are fields of its spec."""
    container = {"name": "main", "image": "app", "resources": {"requests": dict(requests or {})}}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": name,
            "namespace": namespace,
            "labels": dict(labels or {}),
            "annotations": dict(annotations or {}),
        },
        "spec": {"schedulerName": SCHEDULER_NAME, "containers": [container], **spec},
    }
