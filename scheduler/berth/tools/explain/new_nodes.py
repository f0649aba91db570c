"""Nodes that could be added: copies of present ones, with all that comes with a node."""

from functools import cached_property
from itertools import count
from typing import Any, NamedTuple

from msgspec.structs import replace

from berth.inputs import kinds
from berth.inputs.item import Item
from berth.inputs.workloads.new_nodes import belongings, copy_for_node, copy_of_node
from berth.model.meta import KubeObject, Resource
from berth.model.node import Node
from berth.model.pod import Pod
from berth.state.transaction import Transaction
from berth.tools.simulate.host import Address, MemoryHost


class NewNode(NamedTuple):
    like: str
    node: Node
    #: Its CSINode, devices and local storage.
    objects: list[tuple[Resource[Any], KubeObject]]
    daemons: list[Pod]

    def join(self, transaction: Transaction) -> None:
        transaction.add_node(self.node)
        for resource, item in self.objects:
            transaction.put(resource, item)
        for pod in self.daemons:
            transaction.place(pod, self.node.name)


class NewNodes:
    def __init__(self, host: MemoryHost) -> None:
        self._host = host
        self._originals: dict[str, tuple[Item, list[Item]]] = {}
        self._like: dict[str, str] = {}

    def like(self, name: str) -> NewNode | None:
        """Under a name that is free now. None for a control-plane node, which runs static pods."""
        host, name = self._host, self._like.get(name, name)
        nodes = host.engine.cluster.nodes
        manifest = host.manifest(Address(*kinds.NODE, "", name))
        if manifest is None or "node-role.kubernetes.io/control-plane" in nodes[name].labels:
            return None
        if name not in self._originals:
            original = Item.of(manifest, "the cluster")
            self._originals[name] = original, belongings(self._attachments, original)
        original, attachments = self._originals[name]
        free = next(each for n in count(1) if (each := f"{name}-new-{n}") not in nodes)
        self._like[free] = name
        copy = copy_of_node(original, free)
        objects = [
            (resource, item.decode(resource.model))
            for item in (copy_for_node(each, copy, name) for each in attachments)
            for resource in host.watched.get(item.kind_id, ())
        ]
        daemons = [_sibling(pod, free) for pod in nodes[name].pods.values() if _is_daemon(pod)]
        return NewNode(name, copy.decode(Node), objects, daemons)

    @cached_property
    def _attachments(self) -> list[Item]:
        return [
            Item.of(manifest, "the cluster")
            for kind in (kinds.CSI_NODE, kinds.DEVICE_SLICE, kinds.STORAGE_CAPACITY)
            for manifest in self._host.manifests(kind).values()
        ]


def _is_daemon(pod: Pod) -> bool:
    """A static pod is owned by its node."""
    owner = pod.metadata.controller
    return owner is not None and owner.kind in ("DaemonSet", "Node") and not pod.terminating


def _sibling(pod: Pod, node: str) -> Pod:
    meta = replace(pod.metadata, name=f"{pod.name}-{node}", uid=f"{pod.uid}/{node}")
    return Pod(meta, replace(pod.spec, node_name=node), pod.status)
