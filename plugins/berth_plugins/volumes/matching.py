"""How a pod's claims can be met on each node."""

from collections.abc import Sequence
from enum import IntFlag

import numpy as np

from berth.framework import Cluster, Ints, NodeInfo, Status
from berth_plugins.volumes.inventory import Choice, Inventory, want_of
from berth_plugins.volumes.objects import CLASSES, DRIVERS, EVERYWHERE, VOLUMES, Claim
from berth_plugins.volumes.places import Mask, Topology
from berth_plugins.volumes.shelf import NOTHING, Want


class Conflict(IntFlag):
    AFFINITY = 1
    NO_VOLUME = 2
    NO_SPACE = 4
    VOLUME_GONE = 8


_REASONS = {
    Conflict.AFFINITY: "node(s) didn't match PersistentVolume's node affinity",
    Conflict.NO_VOLUME: "node(s) didn't find available persistent volumes to bind",
    Conflict.NO_SPACE: "node(s) did not have enough free storage",
    Conflict.VOLUME_GONE: (
        "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)"
    ),
}


def status_of(code: int) -> Status:
    return Status.unresolvable(*[reason for flag, reason in _REASONS.items() if code & flag])


class Matching:
    """It holds only until anything changes."""

    def __init__(self, cluster: Cluster, claims: Sequence[Claim]) -> None:
        self._cluster = cluster
        self._inventory = cluster.shared(Inventory)
        self._within = cluster.shared(Topology).within
        self._width = cluster.live.values.size
        self._unbound = [claim for claim in claims if not claim.is_bound]
        # By the claim's name: the rows in which an existing volume meets it, and which one.
        self._matched: dict[str, Mask] = {}
        self._from_shelf: dict[str, Ints] = {}
        #: The `Conflict`s in each row, or None if there is none anywhere.
        self.conflicts = self._check_bound([claim for claim in claims if claim.is_bound])
        if self._unbound and (unmet := self._check_unbound()).any():
            self.conflicts = unmet if self.conflicts is None else self.conflicts | unmet

    def choices(self, node: NodeInfo) -> list[Choice]:
        """For a node that has no conflict."""
        found = []
        for claim in self._unbound:
            if claim.name not in self._matched or not self._matched[claim.name][node.row]:
                volume = None
            elif claim.name in self._from_shelf:
                shelf = self._inventory.volumes[claim.class_name]
                name = shelf.name_of(self._from_shelf[claim.name][node.row])
                volume = self._cluster.objects(VOLUMES).get(name)
            else:
                volume = self._inventory.promised_volume(claim)
            found.append(Choice(claim, volume, node.name))
        return found

    def _check_bound(self, claims: list[Claim]) -> Ints | None:
        codes: Ints | None = None
        for claim in claims:
            volume = self._cluster.objects(VOLUMES).get(claim.spec.volume_name)
            if volume is not None and volume.reach == EVERYWHERE:
                continue
            if codes is None:
                codes = np.zeros(self._width, np.int64)
            if volume is None:
                _blame(codes, np.ones(self._width, np.bool_), Conflict.VOLUME_GONE)
            else:
                _blame(codes, ~self._within(volume.reach), Conflict.AFFINITY)
        return codes

    def _check_unbound(self) -> Ints:
        codes = np.zeros(self._width, np.int64)
        pinned, free = [], []
        for claim in self._unbound:
            if (node_name := self._inventory.selected_node(claim)) is None:
                free.append(claim)
                continue
            pinned.append(claim)
            elsewhere = np.ones(self._width, np.bool_)
            if (node := self._cluster.nodes.get(node_name)) is not None:
                elsewhere[node.row] = False
            _blame(codes, elsewhere, Conflict.NO_VOLUME)
        free.sort(key=lambda claim: claim.size)
        self._match(free)
        for claim in pinned + free:
            self._check_provisioning(claim, codes)
        return codes

    def _match(self, claims: list[Claim]) -> None:
        by_class: dict[str, list[Claim]] = {}
        for claim in claims:
            if (volume := self._inventory.promised_volume(claim)) is not None:
                self._matched[claim.name] = self._within(volume.reach)
            elif self._inventory.volumes.get(claim.class_name):
                by_class.setdefault(claim.class_name, []).append(claim)
        for class_name, rivals in by_class.items():
            chosen = self._inventory.volumes[class_name].choose([want_of(c) for c in rivals])
            for claim, by_row in zip(rivals, chosen, strict=True):
                self._from_shelf[claim.name] = by_row
                self._matched[claim.name] = by_row != NOTHING

    def _check_provisioning(self, claim: Claim, codes: Ints) -> None:
        needed = ~self._matched.get(claim.name, np.zeros(self._width, np.bool_))
        storage_class = self._cluster.objects(CLASSES).get(claim.class_name)
        if storage_class is None or not (reach := storage_class.reach):
            _blame(codes, needed, Conflict.NO_VOLUME)
            return
        if reach != EVERYWHERE:
            _blame(codes, needed & ~self._within(reach), Conflict.NO_VOLUME)
        driver = self._cluster.objects(DRIVERS).get(storage_class.provisioner)
        if driver is not None and driver.spec.storage_capacity:
            if shelf := self._inventory.capacities.get(claim.class_name):
                needed &= shelf.choose([Want(claim.size)])[0] == NOTHING
            _blame(codes, needed, Conflict.NO_SPACE)


def _blame(codes: Ints, rows: Mask, conflict: Conflict) -> None:
    """The first conflict in a row stands."""
    codes += (rows & (codes == 0)) * conflict.value
