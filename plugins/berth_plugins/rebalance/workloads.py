"""Each workload's pods, and what its controller would make in place of one."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from msgspec.structs import replace

from berth.framework import Cluster, Placement, Pod, Resource
from berth.framework.objects import (
    Container,
    KubeObject,
    Model,
    PodStatus,
    Quantity,
    Resources,
    parse_quantity,
)
from berth_plugins.common.pod_facts import controller_name

MIRROR = "kubernetes.io/config.mirror"


class _TemplateContainer(Model, frozen=True):
    name: str = ""
    resources: Resources = Resources()


class _TemplateSpec(Model, frozen=True):
    node_name: str = ""
    node_selector: dict[str, str] = {}
    containers: tuple[_TemplateContainer, ...] = ()


class _Template(Model, frozen=True):
    spec: _TemplateSpec = _TemplateSpec()


class _Ordinals(Model, frozen=True):
    start: int = 0


class _OwnerSpec(Model, frozen=True):
    replicas: int = 1
    pod_management_policy: str = ""
    template: _Template = _Template()
    ordinals: _Ordinals = _Ordinals()
    min_ready_seconds: int = 0

    @property
    def ordinal_range(self) -> range:
        """Those of a StatefulSet's pods."""
        return range(self.ordinals.start, self.ordinals.start + self.replicas)


class _OwnerStatus(Model, frozen=True):
    update_revision: str = ""


class Owner(KubeObject, frozen=True):
    spec: _OwnerSpec = _OwnerSpec()
    status: _OwnerStatus = _OwnerStatus()


#: The controllers that are known to replace a pod, by API version and kind.
OWNERS: dict[tuple[str, str], Resource[Any]] = {
    (version, kind): Resource(version, kind, f"{kind.lower()}s", Owner)
    for version, kind in (
        ("apps/v1", "ReplicaSet"),
        ("apps/v1", "StatefulSet"),
        ("v1", "ReplicationController"),
    )
}


class Workload(NamedTuple):
    """A Deployment's ReplicaSets are one."""

    namespace: str
    #: As `Kind/name`.
    name: str


def workload_of(pod: Pod) -> Workload | None:
    if (owner := pod.metadata.controller) is None:
        return None
    return Workload(pod.metadata.namespace, f"{owner.kind}/{controller_name(pod)}")


def is_part_of_its_node(pod: Pod) -> bool:
    """Such a pod never moves, and keeps no node from being empty."""
    owner = pod.metadata.controller
    return MIRROR in pod.metadata.annotations or (
        owner is not None and owner.kind in ("DaemonSet", "Node")
    )


def is_ready(pod: Pod) -> bool:
    """A pod that was written by hand has no conditions, and is taken to be."""
    if not pod.spec.node_name or pod.terminating:
        return False
    ready = pod.condition("Ready")
    return ready.status == "True" if ready else not pod.status.conditions


class Workloads:
    """Get it from `cluster.shared`. It follows what really happens, and no transaction."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        #: By UID. A pod stays here until its bind is done.
        self.pending: dict[str, Pod] = {}
        self._pending: dict[Workload, dict[str, Pod]] = {}
        self._placed: dict[Workload, dict[str, Pod]] = {}
        cluster.follow_pending(self._pending_changed)
        cluster.follow_committed(self._placed_changed)

    def pods(self, workload: Workload) -> Mapping[str, Pod]:
        """By UID, with those that are pending or terminating."""
        return {**self._pending.get(workload, {}), **self._placed.get(workload, {})}

    def is_placed(self, workload: Workload, uid: str) -> bool:
        return uid in self._placed.get(workload, ())

    def owner_of(self, pod: Pod) -> Owner | None:
        reference = pod.metadata.controller
        if reference is None or not (kind := OWNERS.get((reference.api_version, reference.kind))):
            return None
        found: Owner | None = self._cluster.objects(kind).get(reference.name, pod.namespace)
        return found

    def min_ready_seconds(self, pod: Pod) -> int:
        owner = self.owner_of(pod)
        return owner.spec.min_ready_seconds if owner else 0

    def has_lost_its_owner(self, pod: Pod) -> bool:
        """Files that hold no object of the owner's kind say nothing about it."""
        reference = pod.metadata.controller
        if reference is None or not (kind := OWNERS.get((reference.api_version, reference.kind))):
            return False
        if (owner := self.owner_of(pod)) is None:
            return next(iter(self._cluster.objects(kind)), None) is not None
        return owner.metadata.deletion_timestamp is not None

    def successor(self, pod: Pod) -> Pod:
        """Its replacement as far as that can be known, under the same name and UID."""
        spec, owner = pod.spec, self.owner_of(pod)
        # A pod that was resized in place comes back at the size of its template.
        asked = {each.name: each for each in owner.spec.template.spec.containers} if owner else {}
        containers = tuple([_at_least(each, asked.get(each.name)) for each in spec.containers])
        # A claim that is made with its pod cannot be planned before it.
        volumes = tuple([each for each in spec.volumes if each.ephemeral is None])
        spec = replace(spec, node_name="", containers=containers, volumes=volumes)
        # A ReplicaSet of its own does not replace its pods when its template changes.
        if owner and (selector := owner.spec.template.spec.node_selector):
            spec = replace(spec, node_selector=spec.node_selector | selector)
        return Pod(pod.metadata, spec, _NOT_STARTED)

    def _pending_changed(self, old: Pod | None, new: Pod | None) -> None:
        if new is not None:
            self.pending[new.metadata.uid] = new
        elif old is not None:
            del self.pending[old.metadata.uid]
        _file(self._pending, old, new)

    def _placed_changed(self, old: Placement | None, new: Placement | None) -> None:
        _file(self._placed, old and old.pod, new and new.pod)


_NOT_STARTED = PodStatus()


def _file(index: dict[Workload, dict[str, Pod]], old: Pod | None, new: Pod | None) -> None:
    if old is not None and (workload := workload_of(old)) and (pods := index.get(workload)):
        pods.pop(old.metadata.uid, None)
        if not pods:
            del index[workload]
    if new is not None and (workload := workload_of(new)):
        index.setdefault(workload, {})[new.metadata.uid] = new


def _at_least(container: Container, template: _TemplateContainer | None) -> Container:
    own = container.resources.requests
    if template is None or (asked := template.resources.requests) == own:
        return container
    larger: dict[str, Quantity] = {
        name: max(amount, own.get(name, 0), key=parse_quantity) for name, amount in asked.items()
    }
    return replace(container, resources=replace(container.resources, requests=own | larger))
