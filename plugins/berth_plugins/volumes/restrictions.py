"""Keeps pods from sharing a disk, or a ReadWriteOncePod claim, that only one may use."""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from berth.framework import (
    NODES,
    PODS,
    Attempt,
    Change,
    Column,
    Detail,
    Event,
    Hint,
    NodeInfo,
    Plugin,
    Pod,
    Point,
    Status,
    Suggestion,
)
from berth_plugins.common.advice import moving, some_pods
from berth_plugins.common.kernels import first_unmet, labelled_total
from berth_plugins.volumes.claims import (
    ClaimName,
    ClaimNames,
    claim_names,
    existing_claims,
    is_own_claim,
    not_found,
)
from berth_plugins.volumes.objects import CLAIMS

_REJECTIONS = (
    Status.unschedulable("node(s) had no available disk"),
    Status.unschedulable(
        "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode "
        "already in-use by another pod"
    ),
)


class Mount(NamedTuple):
    disk: tuple[str, ...]
    read_only: bool


Mounts = tuple[Mount, ...]
Uses = tuple[Mounts, ClaimNames]


class VolumeRestrictions(Plugin):
    api_version = 1
    extension_points = {Point.PRE_FILTER, Point.FILTER}
    watches = (CLAIMS,)
    inputs = (CLAIMS,)

    def pre_filter(self, attempt: Attempt) -> Status | None:
        for volume in attempt.pod.spec.volumes:
            if volume.claim is not None:
                name = volume.claim.claim_name
                if self.cluster.objects(CLAIMS).get(name, attempt.pod.namespace) is None:
                    return not_found("persistentvolumeclaim", name)
        return None

    def filter_key(self, pod: Pod) -> Uses | None:
        if not pod.spec.volumes:
            return None
        mounts, names = _mounts(pod), claim_names(pod, ephemeral=False)
        return (mounts, names) if mounts or names else None

    def filter_column(self, uses: Uses) -> Column | None:
        cluster, rivals, exclusive = self.cluster, _rivals(uses[0]), self._exclusive(uses[1])
        if not rivals and not exclusive:
            return None
        tally = cluster.pod_tally(_in_use)
        disks = users = cluster.zeros
        if rivals:
            disks = tally.weighted(dict.fromkeys(rivals, 1))
        if exclusive:
            by_node = tally.weighted(dict.fromkeys(exclusive, 1))
            users = cluster.derive(labelled_total, [], [by_node, cluster.live])
        return cluster.derive(first_unmet, [0, 0], [disks, users])

    def rejection(self, uses: Uses, code: int) -> Status:
        return _REJECTIONS[code - 1]

    def explain_refusal(
        self, pod: Pod, status: Status, nodes: Sequence[NodeInfo]
    ) -> Iterator[Detail]:
        if users := self._users(pod, nodes):
            yield Detail(f"the volume is in use by {some_pods(users)}")

    def suggest_changes(self, pod: Pod, status: Status, node: NodeInfo) -> Iterator[Suggestion]:
        return moving(self._users(pod, [node]), self.cluster)

    def _users(self, pod: Pod, nodes: Sequence[NodeInfo]) -> list[Pod]:
        disks = set(_rivals(_mounts(pod)))
        claims = set(self._exclusive(claim_names(pod, ephemeral=False)))
        on_these = [other for node in nodes for other in node.pods.values()] if disks else []
        anywhere = [each.pod for each in self.cluster.placements.values()] if claims else []
        users = [other for other in on_these if not disks.isdisjoint(_in_use(other))]
        users += [other for other in anywhere if not claims.isdisjoint(_in_use(other))]
        return list({each.uid: each for each in users}.values())

    def hints(self) -> Sequence[Hint]:
        return [
            # The pods of a deleted node stop counting as users of their claims.
            Hint(NODES, Change.ADDED | Change.DELETED),
            Hint(PODS, Change.DELETED, self._frees_a_volume),
            Hint(CLAIMS, Change.ADDED, is_own_claim),
        ]

    def _exclusive(self, names: ClaimNames) -> list[ClaimName]:
        return [
            ClaimName(claim.name, claim.namespace)
            for claim in existing_claims(self.cluster, names)
            if "ReadWriteOncePod" in claim.spec.access_modes
        ]

    def _frees_a_volume(self, pod: Pod, event: Event[Pod]) -> bool:
        if not (freed := _in_use(event.versions[0])):
            return False
        wanted = [*_rivals(_mounts(pod)), *self._exclusive(claim_names(pod, ephemeral=False))]
        return any(each in freed for each in wanted)


def _mounts(pod: Pod) -> Mounts:
    found: Mounts = ()
    for volume in pod.spec.volumes:
        if volume.gce is not None:
            found += (Mount(("gce", volume.gce.pd_name), volume.gce.read_only),)
        elif volume.ebs is not None:
            # Not even readers can share an EBS volume.
            found += (Mount(("ebs", volume.ebs.volume_id), read_only=False),)
        elif volume.iscsi is not None:
            found += (Mount(("iscsi", volume.iscsi.iqn), volume.iscsi.read_only),)
        elif (rbd := volume.rbd) is not None:
            # One monitor in common means the same Ceph cluster.
            for monitor in rbd.monitors:
                found += (Mount(("rbd", monitor, rbd.pool, rbd.image), rbd.read_only),)
    return found


def _rivals(mounts: Mounts) -> list[Mount]:
    writers = [Mount(each.disk, read_only=False) for each in mounts]
    return writers + [Mount(each.disk, read_only=True) for each in mounts if not each.read_only]


def _in_use(pod: Pod) -> dict[Hashable, int]:
    if not pod.spec.volumes:
        return {}
    return dict.fromkeys(_mounts(pod) + claim_names(pod, ephemeral=False), 1)
