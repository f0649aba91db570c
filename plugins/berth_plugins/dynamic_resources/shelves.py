"""ResourceSlices, and which of them a node can reach."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from berth.framework import NodeInfo
from berth_plugins.dynamic_resources.model import DeviceId, ResourceSlice, SliceSpec
from berth_plugins.dynamic_resources.traits import traits_of

_EVERYWHERE = ()


class Shelf:
    """One version of one slice."""

    __slots__ = ("devices", "ids", "name", "pool", "spec")

    def __init__(self, item: ResourceSlice) -> None:
        spec = self.spec = item.spec
        self.name = item.name
        self.pool = spec.driver, spec.pool.name
        self.ids = [DeviceId(*self.pool, each.name) for each in spec.devices]
        self.devices = tuple([traits_of(spec.driver, each) for each in spec.devices])

    def reaches(self, node: NodeInfo) -> bool:
        selector = self.spec.node_selector
        return selector is None or selector.matches(node.name, node.labels)


class Offer(NamedTuple):
    """What a node can reach, in the order in which it is searched. See `allocator.Stock`."""

    shelves: tuple[Shelf, ...]
    incomplete_pool: str
    invalid_pool: tuple[str, str] | None

    def numbers_of(self, devices: Sequence[DeviceId]) -> list[int]:
        ids = [each for shelf in self.shelves for each in shelf.ids] if devices else []
        return [ids.index(each) for each in devices if each in ids]

    def locate(self, device: int) -> tuple[Shelf, DeviceId]:
        for shelf in self.shelves:
            if device < len(shelf.ids):
                return shelf, shelf.ids[device]
            device -= len(shelf.ids)
        raise IndexError("the node has no such device")


class Shelves:
    def __init__(self) -> None:
        self.by_name: dict[str, Shelf] = {}
        self._by_pool: dict[Hashable, dict[str, Shelf]] = {}
        self._by_anchor: dict[Hashable, dict[str, Shelf]] = {}

    def add(self, shelf: Shelf) -> None:
        self.by_name[shelf.name] = shelf
        for index, key in self._places(shelf):
            index.setdefault(key, {})[shelf.name] = shelf

    def remove(self, shelf: Shelf) -> None:
        del self.by_name[shelf.name]
        for index, key in self._places(shelf):
            del index[key][shelf.name]
            if not index[key]:
                del index[key]

    def holding(self, device: DeviceId) -> list[Shelf]:
        return [each for each in self._by_pool.get(device[:2], {}).values() if device in each.ids]

    def offer(self, node: NodeInfo) -> Offer:
        near: dict[str, Shelf] = {}
        for anchor in node.name, _EVERYWHERE, *node.labels.items():
            if anchor in self._by_anchor:
                near |= self._by_anchor[anchor]
        reached = [each for each in near.values() if each.reaches(node)]
        reached.sort(key=lambda each: (each.pool, each.name))
        shelves: list[Shelf] = []
        incomplete, invalid = "", None
        for pool, members in groupby(reached, lambda each: each.pool):
            current = _newest(list(members))
            if len(current) != current[0].spec.pool.resource_slice_count:
                incomplete = "/".join(pool)
            if repeated := _repeated_name(current):
                invalid = "/".join(pool), repeated
            else:
                shelves += current
        return Offer(tuple(shelves), incomplete, invalid)

    def _places(self, shelf: Shelf) -> list[tuple[dict[Hashable, dict[str, Shelf]], Hashable]]:
        anchors = [(self._by_anchor, each) for each in _anchors(shelf.spec)]
        return [(self._by_pool, shelf.pool), *anchors]


def _anchors(spec: SliceSpec) -> Iterable[Hashable]:
    """Node names or label pairs, one of which every node that reaches the slice has."""
    if spec.shared_counters:
        return ()
    if spec.node_name:
        return (spec.node_name,)
    if spec.node_selector is None:
        # Otherwise its devices name their own nodes, which is an alpha feature.
        return (_EVERYWHERE,) if spec.all_nodes else ()
    anchors: set[Hashable] = set()
    for term in spec.node_selector.node_selector_terms:
        listed = next((each for each in term.match_expressions if each.operator == "In"), None)
        anchors.update([(listed.key, v) for v in listed.values] if listed else [_EVERYWHERE])
    return anchors


def _newest(pool: list[Shelf]) -> list[Shelf]:
    generation = max([each.spec.pool.generation for each in pool])
    return [each for each in pool if each.spec.pool.generation == generation]


def _repeated_name(pool: list[Shelf]) -> str:
    # The API server refuses a repeat within one slice.
    if len(pool) == 1:
        return ""
    counts = Counter([each.device for shelf in pool for each in shelf.ids])
    return next((name for name, count in counts.items() if count > 1), "")
