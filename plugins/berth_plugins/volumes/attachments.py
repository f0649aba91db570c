"""Which disks each node has attached, and how many more it can take."""

from collections.abc import Hashable
from functools import partial
from typing import Any, NamedTuple

from berth.framework import Cluster, Column, DiskSources, Event, NodeInfo, Pod
from berth_plugins.volumes.claims import ClaimName, ClaimNames, claim_names
from berth_plugins.volumes.index import Index
from berth_plugins.volumes.objects import (
    ATTACHMENTS,
    CLAIMS,
    CLASSES,
    CSI_NODES,
    VOLUMES,
    Claim,
    CsiNode,
    PersistentVolume,
    VolumeAttachment,
)

_UNLIMITED = 2**40

_EBS, _GCE, _AZURE = "ebs.csi.aws.com", "pd.csi.storage.gke.io", "disk.csi.azure.com"
_CINDER, _PORTWORX = "cinder.csi.openstack.org", "pxd.portworx.com"
_MIGRATED_PROVISIONERS = {
    "kubernetes.io/aws-ebs": _EBS,
    "kubernetes.io/gce-pd": _GCE,
    "kubernetes.io/azure-disk": _AZURE,
    "kubernetes.io/cinder": _CINDER,
    "kubernetes.io/portworx-volume": _PORTWORX,
}


class Disk(NamedTuple):
    """What takes up one of a driver's places on a node."""

    driver: str
    handle: str
    #: Stands in for the handle of a disk that has yet to be made.
    claim: ClaimName | None = None


class Sources(NamedTuple):
    """The volumes of a pod that may be disks."""

    claims: ClaimNames
    inline: tuple[Disk, ...]


def disk_of(source: DiskSources) -> Disk | None:
    """In-tree volumes count against the CSI driver that they have migrated to."""
    if source.csi is not None and source.csi.volume_handle:
        return Disk(source.csi.driver, source.csi.volume_handle)
    if source.ebs is not None:
        return Disk(_EBS, source.ebs.volume_id.rpartition("/")[2])
    if source.gce is not None:
        return Disk(_GCE, source.gce.pd_name)
    if source.azure is not None:
        return Disk(_AZURE, source.azure.disk_uri)
    if source.cinder is not None:
        return Disk(_CINDER, source.cinder.volume_id)
    if source.portworx is not None:
        return Disk(_PORTWORX, source.portworx.volume_id)
    return None


def sources_of(pod: Pod) -> Sources | None:
    if not pod.spec.volumes:
        return None
    inline: tuple[Disk, ...] = ()
    for volume in pod.spec.volumes:
        if volume.claim is None and (disk := disk_of(volume)) is not None:
            inline += (disk,)
    claims = claim_names(pod)
    return Sources(claims, inline) if claims or inline else None


def _in_use(pod: Pod) -> dict[Hashable, int]:
    sources = sources_of(pod)
    return dict.fromkeys(sources.claims + sources.inline, 1) if sources else {}


class Attachments:
    """Get it from `cluster.shared`, and pass it the events of `WATCHED`."""

    WATCHED = (CLAIMS, VOLUMES, CLASSES, CSI_NODES, ATTACHMENTS)

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._claims, self._volumes = cluster.objects(CLAIMS), cluster.objects(VOLUMES)
        self._claims_of_volume: Index[str, ClaimName] = Index()
        self._volumes_of_disk: Index[Disk, str] = Index()
        self._limited_nodes: Index[str, str] = Index()
        self._attached_to_node: Index[str, tuple[str, str, str]] = Index()
        self._nodes_of_volume: Index[str, tuple[str, str]] = Index()
        self._room: dict[str, Column] = {}
        self._last_event: Event[Any] | None = None

    def disks(self, sources: Sources) -> list[Disk]:
        found = [disk for name in sources.claims if (disk := self._disk_for(name)) is not None]
        return [*found, *sources.inline]

    def is_limited(self, driver: str) -> bool:
        return bool(self._limited_nodes[driver])

    def room(self, driver: str) -> Column:
        """How many more of a driver's disks each node can take."""
        if driver not in self._room:
            compute = partial(self._room_on, driver)
            self._room[driver] = self._cluster.per_node(compute, reads_pods=True)
        return self._room[driver]

    def users(self, disk: Disk) -> Column:
        """Not zero on the nodes where a pod has this disk, by whatever name."""
        names: list[Hashable] = [disk.claim or disk]
        for volume in self._volumes_of_disk[disk]:
            names += self._claims_of_volume[volume]
        return self._cluster.pod_tally(_in_use).weighted(dict.fromkeys(names, 1))

    def nodes_counting(self, event: Event[Any]) -> list[str]:
        """The nodes whose room an event may have changed."""
        old, new, item = event.old, event.new, event.versions[0]
        if old is not None and new is not None and _what_counts(old) == _what_counts(new):
            return []
        if isinstance(item, Claim):
            return self._nodes_using(ClaimName(item.name, item.namespace))
        if isinstance(item, PersistentVolume):
            nodes = [node for node, _ in self._nodes_of_volume[item.name]]
            for claim in self._claims_of_volume[item.name]:
                nodes += self._nodes_using(claim)
            return nodes
        if isinstance(item, VolumeAttachment):
            return [each.spec.node_name for each in event.versions]
        return [item.name] if isinstance(item, CsiNode) else list(self._cluster.nodes)

    def observe(self, event: Event[Any]) -> None:
        # Each profile's plugin passes on the same event.
        if event is self._last_event:
            return
        self._last_event = event
        if event.old is not None:
            self._file(event.old, present=False)
        if event.new is not None:
            self._file(event.new, present=True)
        if event.resource is CSI_NODES:
            self._room = {name: room for name, room in self._room.items() if self.is_limited(name)}
        if self._room:
            for node_name in self.nodes_counting(event):
                self._cluster.revisit(node_name)

    def _file(self, item: object, *, present: bool) -> None:
        if isinstance(item, Claim) and item.spec.volume_name:
            name = ClaimName(item.name, item.namespace)
            self._claims_of_volume.set(item.spec.volume_name, name, present=present)
        elif isinstance(item, PersistentVolume) and (disk := disk_of(item.spec)):
            self._volumes_of_disk.set(disk, item.name, present=present)
        elif isinstance(item, CsiNode):
            for driver in item.limits:
                self._limited_nodes.set(driver, item.name, present=present)
        elif isinstance(item, VolumeAttachment):
            node, volume = item.spec.node_name, item.spec.source.persistent_volume_name
            entry = item.spec.attacher, volume, item.name
            self._attached_to_node.set(node, entry, present=present)
            self._nodes_of_volume.set(volume, (node, item.name), present=present)

    def _nodes_using(self, claim: ClaimName) -> list[str]:
        rows = self._cluster.pod_tally(_in_use).rows.get(claim, ())
        # Nominated pods are under a negative row.
        return [self._cluster.node_at(row).name for row in rows if row >= 0]

    def _disk_for(self, name: ClaimName) -> Disk | None:
        if (claim := self._claims.get(*name)) is None:
            return None
        if (volume := self._volumes.get(claim.spec.volume_name)) is not None:
            return disk_of(volume.spec)
        if (storage_class := self._cluster.objects(CLASSES).get(claim.class_name)) is None:
            return None
        provisioner = storage_class.provisioner
        return Disk(_MIGRATED_PROVISIONERS.get(provisioner, provisioner), "", name)

    def _room_on(self, driver: str, node: NodeInfo) -> int:
        csi_node = self._cluster.objects(CSI_NODES).get(node.name)
        if csi_node is None or (limit := csi_node.limits.get(driver)) is None:
            return _UNLIMITED
        disks: set[Disk] = set()
        for pod in node.pods.values():
            if sources := sources_of(pod):
                disks.update(self.disks(sources))
        for attacher, volume_name, _ in self._attached_to_node[node.name]:
            volume = self._volumes.get(volume_name)
            if volume is not None and volume.spec.csi is not None:
                disks.add(Disk(attacher, volume.spec.csi.volume_handle))
        return limit - sum([disk.driver == driver for disk in disks])


def _what_counts(item: Any) -> object:
    if isinstance(item, Claim):
        return item.spec.volume_name, item.class_name
    if isinstance(item, PersistentVolume):
        return disk_of(item.spec)
    return item.spec if isinstance(item, CsiNode | VolumeAttachment) else item.provisioner
