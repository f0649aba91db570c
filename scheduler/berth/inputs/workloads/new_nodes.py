"""Copies of a node, as they would be on joining the cluster."""

from collections.abc import Iterator, Sequence

from berth.inputs import kinds
from berth.inputs.admission.admit import Admission
from berth.inputs.item import Item, Manifest
from berth.inputs.shapes import ResidentSlice
from berth.inputs.workloads.controllers import Controller
from berth.inputs.workloads.daemon_pods import pinned
from berth.inputs.workloads.naming import free_name, named, sibling_of
from berth.inputs.workloads.owned_pods import OwnedPods
from berth.model.constraints import Taint
from berth.model.node import Node

_HOSTNAME = "kubernetes.io/hostname"
# Taints that tell of a node's present state, not of its kind.
_PASSING_TAINTS = (
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "ToBeDeletedByClusterAutoscaler",
    "DeletionCandidateOfClusterAutoscaler",
    "karpenter.sh/disrupted",
)


def belongings(items: Sequence[Item], node: Item) -> list[Item]:
    """Its CSINode, and the ResourceSlices and CSIStorageCapacities of its own devices and disks."""
    own = _per_host_labels(node).items()
    return _own_slices(items, node.name) + [
        item
        for item in items
        if (item.kind_id == kinds.CSI_NODE and item.name == node.name)
        or (item.kind_id == kinds.STORAGE_CAPACITY and own & _topology(item.manifest()).items())
    ]


def _own_slices(items: Sequence[Item], node: str) -> list[Item]:
    """With their pools' counters, whichever nodes those name. A copy of a pool needs them."""
    pools: dict[tuple[str, str], list[tuple[Item, set[str]]]] = {}
    for item in items:
        if item.kind_id == kinds.DEVICE_SLICE:
            spec = item.decode(ResidentSlice).spec
            nodes = {each.node_name or spec.node_name for each in spec.devices}
            pools.setdefault((spec.driver, spec.pool.name), []).append((item, nodes))
    return [
        item
        for slices in pools.values()
        if any(nodes == {node} for _, nodes in slices)
        for item, nodes in slices
        if nodes <= {node}
    ]


def _topology(capacity: Manifest) -> dict[str, str]:
    labels: dict[str, str] = capacity.get("nodeTopology", {}).get("matchLabels", {})
    return labels


def _per_host_labels(node: Item) -> dict[str, str]:
    """CSI drivers have labels of their own that name the host."""
    labels = node.decode(Node).labels
    return {
        key: value
        for key, value in labels.items()
        if value in (node.name, labels.get(_HOSTNAME))
        and key.lower().endswith(("node", "nodename", "hostname", "host"))
    }


def lasting_taints(node: Node) -> tuple[Taint, ...]:
    return tuple(each for each in node.spec.taints if not each.key.startswith(_PASSING_TAINTS))


def copy_of_node(original: Item, name: str) -> Item:
    node = original.manifest()
    labels, status = node["metadata"].get("labels", {}), node.get("status", {})
    per_host = dict.fromkeys(_per_host_labels(original), name)
    taints = node.get("spec", {}).get("taints", ())
    node["metadata"] = {
        "labels": labels | per_host | {_HOSTNAME: name},
        "annotations": node["metadata"].get("annotations", {}),
    }
    node["spec"] = {"taints": [t for t in taints if not t["key"].startswith(_PASSING_TAINTS)]}
    kept = "capacity", "allocatable", "declaredFeatures"
    node["status"] = {key: status[key] for key in kept if key in status}
    node["status"]["conditions"] = [{"type": "Ready", "status": "True"}]
    return named(node, name, original.origin)


def copy_for_node(original: Item, copy: Item, like: str) -> Item:
    manifest, node = original.manifest(), copy.name
    annotations = manifest["metadata"].get("annotations", {})
    manifest["metadata"] = {"labels": manifest["metadata"].get("labels", {})}
    if original.kind_id == kinds.CSI_NODE:
        # One of them lists the in-tree plugins that the node has migrated.
        manifest["metadata"]["annotations"] = annotations
        return named(manifest, node, original.origin)
    if original.kind_id == kinds.STORAGE_CAPACITY:
        manifest["metadata"]["namespace"] = original.namespace
        topology = _topology(manifest)
        topology |= {key: node for key in _per_host_labels(copy) if key in topology}
        return named(manifest, f"{node}-{original.name}", original.origin)
    spec = manifest["spec"]
    pool = spec["pool"]["name"]
    spec["pool"]["name"] = node if pool == like else f"{node}/{pool}"
    for each in spec, *(spec.get("devices") or ()):
        each |= {"nodeName": node} if each.get("nodeName") else {}
    return named(manifest, f"{node}-{original.name}", original.origin)


def daemons_for(
    nodes: Sequence[Item], like: str, owned: OwnedPods, admission: Admission
) -> Iterator[Item]:
    """A DaemonSet that is not in the input is known by its pod on the node `like`."""
    models = [each.decode(Node) for each in nodes]
    for workload in owned.workloads.values():
        if workload.kind_id == kinds.DAEMON_SET:
            yield from Controller(workload, owned, admission).daemons(models)
    copied = set(owned.workloads)
    for item, pod in owned.pods:
        owner = pod.metadata.controller
        if pod.spec.node_name != like or owner is None or owner.kind != "DaemonSet":
            continue
        if (key := (item.namespace, owner.kind, owner.name)) not in copied:
            copied.add(key)
            sibling = sibling_of(item)
            for node in nodes:
                name = free_name(owned, sibling, node.name)
                yield named(pinned(sibling, node.name), name, item.origin)
