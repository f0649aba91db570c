"""The GPUs of every node, as columns."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from berth.framework import Cluster, Column, NodeInfo
from berth_plugins.common.node_matching import NodeRule
from berth_plugins.dynamic_resources.capacity import Capacities
from berth_plugins.dynamic_resources.ledger import Ledger
from berth_plugins.dynamic_resources.model import DeviceId
from berth_plugins.dynamic_resources.selectors import selector
from berth_plugins.dynamic_resources.traits import Traits
from berth_plugins.gpu_packing.kernels import GPU, MAX_GPUS, MAX_ROOMS, ROOM_COLUMNS, packed

_SPARE_MODELS = 32

#: What a node's first GPU has to give, or the name of its extended resource, or None for no GPU.
GpuModel = Capacities | str | None


class Place(NamedTuple):
    """The nodes where a pod could run, if they were empty."""

    rule: NodeRule | None = None
    #: CEL expressions, all of which one of the node's GPUs must meet.
    selectors: tuple[str, ...] = ()


class _Gpus(NamedTuple):
    idle: int = 0
    #: Of the devices that are partly used, in rising order.
    rooms: Sequence[int] = ()
    devices: Sequence[tuple[int, DeviceId]] = ()
    traits: Collection[Traits] = ()


class Fleet:
    def __init__(self, cluster: Cluster, resources: Sequence[str], drivers: Sequence[str]) -> None:
        self._cluster = cluster
        self._resources = resources
        self._drivers = drivers
        self._inventory = cluster.shared(Ledger).inventory
        self._numbers: dict[GpuModel, int] = {None: 0}
        # By row. Refreshing `_model` fills it, so that must come before any column that reads it.
        self._gpus: dict[int, _Gpus] = {}
        self._model = cluster.per_node(self._visit, reads_pods=True)
        rooms = [partial(self._rooms, each) for each in range(ROOM_COLUMNS)]
        #: The kernels' columns, before those of places.
        self.columns = [
            *(
                column(resource)
                for resource in ("cpu", "memory")
                for column in (cluster.allocatable, cluster.requested)
            ),
            self._model,
            cluster.per_node(self._idle, reads_pods=True),
            *(cluster.per_node(each, reads_pods=True) for each in rooms),
        ]

    @property
    def is_cluttered(self) -> bool:
        """Models keep their numbers for good, so a fleet that has seen too many is replaced."""
        return len(self._numbers) > len(self._cluster.nodes) + _SPARE_MODELS

    def models(self) -> Collection[GpuModel]:
        """In the order of their numbers. It also brings the fleet up to date."""
        self._model.refresh()
        return self._numbers.keys()

    def column_of(self, place: Place) -> Column:
        """Call `models` before reading it."""
        # A slice that changes counts as a change to its node's pods.
        return self._cluster.per_node(_Member(self, place), reads_pods=bool(place.selectors))

    def devices_with(self, rooms: Sequence[int], node: NodeInfo) -> list[DeviceId]:
        """A different device for each room."""
        found: list[DeviceId] = []
        for wanted in rooms:
            devices = self._gpus[node.row].devices
            found += [each for room, each in devices if room == wanted and each not in found][:1]
        return found

    def has_gpu_that_meets(self, node: NodeInfo, expressions: Sequence[str]) -> bool:
        checks = [selector(each) for each in expressions]
        return any(
            all(check.accepts(device) for check in checks) for device in self._gpus[node.row].traits
        )

    def _visit(self, node: NodeInfo) -> int:
        model, self._gpus[node.row] = self._from_slices(node) or self._from_resources(node)
        return self._numbers.setdefault(model, len(self._numbers))

    def _from_slices(self, node: NodeInfo) -> tuple[GpuModel, _Gpus] | None:
        devices: list[tuple[int, DeviceId]] = []
        traits: dict[Traits, None] = {}
        for shelf in self._inventory.shelves.offer(node).shelves:
            if not shelf.spec.node_name or shelf.spec.driver not in self._drivers:
                continue
            use = self._inventory.usage.of(shelf)
            used = dict(use.used)
            for index, device in enumerate(shelf.devices):
                if device.usable:
                    traits[device] = None
                    if not use.taken >> index & 1:
                        room = _room(device.capacities, used[index]) if index in used else GPU
                        devices.append((room, shelf.ids[index]))
        if not traits:
            return None
        idle = min(sum([room == GPU for room, _ in devices]), MAX_GPUS)
        rooms = sorted([room for room, _ in devices if 0 < room < GPU])[-MAX_ROOMS:]
        return next(iter(traits)).capacities, _Gpus(idle, rooms, devices, traits)

    def _from_resources(self, node: NodeInfo) -> tuple[GpuModel, _Gpus]:
        for name in self._resources:
            if total := node.allocatable.get(name):
                requested = sum([pod.requests.get(name, 0) for pod in node.pods.values()])
                return name, _Gpus(min(max(total - requested, 0), MAX_GPUS))
        return None, _Gpus()

    def _idle(self, node: NodeInfo) -> int:
        return self._gpus[node.row].idle

    def _rooms(self, column: int, node: NodeInfo) -> int:
        return packed(self._gpus[node.row].rooms, column)


@dataclass(frozen=True, slots=True)
class _Member:
    fleet: Fleet
    place: Place

    def __call__(self, node: NodeInfo) -> int:
        rule, selectors = self.place
        return (rule is None or rule.accepts(node.node)) and (
            not selectors or self.fleet.has_gpu_that_meets(node, selectors)
        )


def _room(capacities: Capacities, used: Sequence[int]) -> int:
    """Of its scarcest capacity. Rooms round up and sizes down, so what fits always seems to."""
    pairs = zip(used, capacities.limits, strict=True)
    room = min([GPU - GPU * part // limit for part, limit in pairs if limit > 0], default=GPU)
    return min(max(room, 0), GPU - 1)
