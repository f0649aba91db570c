"""The hard rules of Queues and quotas that Berth does not implement, and so must not pass over.

Each function gives the rule and what to do about it, or "".
"""

from collections.abc import Iterable, Mapping
from typing import Any

from berth.framework.objects import KubeObject

KOORDINATOR = "quota.scheduling.koordinator.sh"
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_NODE_GROUP_LIMITS = "volcano.sh/nodegroup-resource-limits"
_NAMESPACES = f"{KOORDINATOR}/namespaces"
RULE_ANNOTATIONS = (_NODE_GROUP_LIMITS, _NAMESPACES)
_NOT_IMPLEMENTED = "which Berth does not implement"
# A ResourceQuota's names for what is not a pod's request.
_UNCOUNTED = ("limits.", "count/")


def queue_rule(queue: KubeObject, spec: Mapping[str, Any]) -> str:
    for kind in "nodeGroupAffinity", "nodeGroupAntiAffinity":
        if value_at(spec, "affinity", kind, _REQUIRED):
            return (
                f"spec.affinity.{kind} is a required rule, {_NOT_IMPLEMENTED}. Move it into the "
                "pods' node affinity, on the label volcano.sh/nodegroup-name"
            )
    if queue.annotations.get(_NODE_GROUP_LIMITS, "").strip() not in ("", "{}"):
        return (
            f"the annotation {_NODE_GROUP_LIMITS} sets ceilings by node group, "
            f"{_NOT_IMPLEMENTED}. Use spec.capability in its place"
        )
    if spec.get("dequeueStrategy") not in (None, "", "traverse"):
        return f"spec.dequeueStrategy asks for a strict order, {_NOT_IMPLEMENTED}. Make it traverse"
    if spec.get("extendClusters"):
        return f"spec.extendClusters sends jobs to other clusters, {_NOT_IMPLEMENTED}. Remove it"
    return ""


def quota_rule(quota: KubeObject) -> str:
    parent, tree = f"{KOORDINATOR}/parent", f"{KOORDINATOR}/tree-id"
    if quota.labels.get(parent, "") not in ("", "root", "koordinator-root-quota"):
        return f"the label {parent} nests quotas, {_NOT_IMPLEMENTED}. Use Volcano Queues for that"
    if quota.labels.get(tree):
        return f"the label {tree} ties it to some nodes, {_NOT_IMPLEMENTED}. Use node affinity"
    if quota.annotations.get(_NAMESPACES, "").strip() not in ("", "[]", f'["{quota.namespace}"]'):
        return (
            f"the annotation {_NAMESPACES} shares it among namespaces, {_NOT_IMPLEMENTED}. "
            "Give each its own"
        )
    return ""


def ceiling_rule(names: Iterable[str]) -> str:
    for name in names:
        if name.startswith(_UNCOUNTED):
            return (
                f"it limits {name[:317]!a}, and Berth counts only pods and their requests. "
                "Move that to a ResourceQuota"
            )
    return ""


def capacity_ceilings(names: Iterable[str]) -> dict[str, str]:
    """Volcano's `DIMENSION.deviceclass/CLASS`, by `deviceclass/CLASS`."""
    parts = ((name, *name.partition(".deviceclass/")) for name in names)
    return {f"deviceclass/{rest}": name[:317] for name, _, found, rest in parts if found}


def value_at(value: object, *path: str) -> object:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value
