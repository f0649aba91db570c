"""Which devices are taken, and which nodes are alike in what they have free."""

from collections import OrderedDict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from berth.framework import Cluster, Column, NodeInfo
from berth.framework.kernels import Ints
from berth_plugins.upstream.dynamic_resources.allocator import Stock
from berth_plugins.upstream.dynamic_resources.counters import Draw
from berth_plugins.upstream.dynamic_resources.model import (
    Amounts,
    DeviceId,
    DeviceTaint,
    DeviceTaintRule,
    Holding,
    ResourceSlice,
    Result,
    RuleSelector,
)
from berth_plugins.upstream.dynamic_resources.resource_slices import (
    Offer,
    ResourceSlices,
    SliceGroup,
    Taints,
)
from berth_plugins.upstream.dynamic_resources.steps import Meter
from berth_plugins.upstream.dynamic_resources.taints import TaintRules, tolerates
from berth_plugins.upstream.dynamic_resources.usage import SliceGroupUse, Usage

#: In place of a group's number, for a node that has changed since it was sorted.
UNSORTED = 1
_STEPS_PER_NODE = 10


class _State(NamedTuple):
    """What can change about a group of slices while it stays the same."""

    use: SliceGroupUse
    taints: Taints
    #: Of each of its counter sets.
    left: tuple[Amounts | None, ...]


@dataclass(slots=True)
class _Group:
    key: Hashable
    number: int
    #: That of the first member. Only what the key holds is true of the others.
    offer: Offer
    #: For each group of slices, or None if other nodes share it.
    states: list[_State | None]
    #: For each group of slices, the numbers that its counter sets have in the stock.
    sets: list[tuple[int, ...]]
    #: Once it has been asked for, and until a shared group of slices changes.
    stock: Stock | None = None
    members: int = 0


class Inventory:
    """Sorts nodes into numbered groups, so that one search answers for a whole group.

    Members have like devices of their own, with the same ones taken or tainted and as much left of
    their counters, and reach the same shared slices. What is taken from a shared slice is no part
    of that, so taking it moves no node.
    """

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.resource_slices = ResourceSlices()
        self.usage = Usage()
        self.rules = TaintRules(cluster)
        self._groups: dict[Hashable, _Group] = {}
        self._by_number: dict[int, _Group] = {}
        self._by_row: dict[int, _Group] = {}
        self._by_shared_slice_group: dict[SliceGroup, set[int]] = {}
        self._free_numbers: list[int] = []
        self._numbers = Column(cluster.zeros.store)
        self._unsorted: OrderedDict[int, NodeInfo] = OrderedDict()
        self._is_live: Column | None = None
        self._shared_slices_changed = False
        self.clock = 0
        #: When each group's stock last changed, or 0 if its number is not in use.
        self.dates: Ints = np.zeros(16, np.int64)

    @property
    def has_shared_slices(self) -> bool:
        return bool(self._by_shared_slice_group)

    def put_slice(self, name: str, item: ResourceSlice | None) -> None:
        for slice_group in dict.fromkeys(
            self.resource_slices.put(name, item.spec if item else None)
        ):
            self._revisit(slice_group.spec.node_name)
            if not slice_group.spec.node_name:
                self._shared_slices_changed = True
                self._touch(slice_group)

    def put_rule(self, name: str, item: DeviceTaintRule | None) -> None:
        self._retaint(self.rules.put(name, item))

    def put_class(self, name: str) -> None:
        self._retaint(self.rules.naming(name))

    def exchange(self, returned: Iterable[Holding], taken: Iterable[Holding]) -> bool:
        """Returns whether some device, or a share of one, became free."""
        filled, freed = self.usage.add(taken), self.usage.remove(returned)
        changed = []
        for device in (*freed, *filled):
            changed += self.resource_slices.set_held(device, self.usage.is_held(device))
        for slice_group in dict.fromkeys(changed):
            self._touch(slice_group)
        return bool(freed)

    def taint_against(self, result: Result) -> DeviceTaint | None:
        """One that its device has now, and that it does not tolerate."""
        for slice_group in self.resource_slices.holding(result.device_id):
            index = slice_group.ids.index(result.device_id)
            for taint, devices in self.rules.on(slice_group, Meter()):
                if devices >> index & 1 and not tolerates(result.tolerations, taint):
                    return taint
        return None

    def is_overdrawn(self, device: DeviceId) -> bool:
        return self.usage.is_overdrawn(device, self.resource_slices.holding(device))

    def sort(self, meter: Meter) -> bool:
        """Put the nodes that changed in their groups, and update `dates`. True if none is left."""
        self._find_changes()
        while self._unsorted and meter.left > 0:
            row, node = self._unsorted.popitem(last=False)
            self._numbers.values[row] = self._regroup(node, meter)
        return not self._unsorted

    def group_numbers(self) -> Ints:
        """Each row's group, or `UNSORTED`, or 0 in spare rows."""
        numbers: Ints = self._find_changes() * self._numbers.values
        return numbers

    def stock(self, number: int, meter: Meter | None = None) -> Stock:
        group = self._by_number[number]
        if group.stock is None:
            group.stock = self._stock_of(group.offer, group.states, group.sets, meter or Meter())
        return group.stock

    def stock_in(self, offer: Offer) -> Stock:
        """As it is now, whether or not its node has been sorted."""
        return self._stock_of(offer, [None] * len(offer.resource_slices), _sets_of(offer), Meter())

    def _stock_of(
        self,
        offer: Offer,
        states: Sequence[_State | None],
        sets: Sequence[tuple[int, ...]],
        meter: Meter,
    ) -> Stock:
        taken = offset = 0
        used: dict[int, tuple[int, ...]] = {}
        taints: dict[DeviceTaint, int] = {}
        draws: dict[int, Draw] = {}
        left: dict[int, Amounts | None] = {}
        for slice_group, own, numbers in zip(offer.resource_slices, states, sets, strict=True):
            state = own or self._state(slice_group, meter)
            taken |= state.use.taken << offset
            used |= {offset + device: amounts for device, amounts in state.use.used}
            for taint, marked in state.taints:
                taints[taint] = taints.get(taint, 0) | marked << offset
            left.update(zip(numbers, state.left, strict=True))
            for device, draw in enumerate(slice_group.draws, offset):
                if draw:
                    draws[device] = tuple([(numbers[n], amounts) for n, amounts in draw])
            offset += len(slice_group.ids)
        meter.left -= len(draws) // 2 + len(taints)
        return Stock(
            tuple([each for slice_group in offer.resource_slices for each in slice_group.devices]),
            taken,
            used,
            bool(offer.incomplete_pool),
            bool(offer.invalid_pool),
            tuple(taints.items()),
            draws,
            {number: None if each is None else dict(each) for number, each in left.items()},
        )

    def _state(self, slice_group: SliceGroup, meter: Meter) -> _State:
        left = tuple(map(slice_group.counters.left, slice_group.sets))
        return _State(self.usage.of(slice_group), self.rules.on(slice_group, meter), left)

    def _find_changes(self) -> Ints:
        """Returns 1 for the rows that have a node."""
        if self._is_live is None:
            self._is_live = self._cluster.per_node(self._mark)
        elif self._shared_slices_changed:
            for node in self._cluster.nodes.values():
                self._mark(node)
        self._shared_slices_changed = False
        return self._is_live.values

    def _mark(self, node: NodeInfo) -> int:
        self._unsorted[node.row] = node
        self._numbers.values[node.row] = UNSORTED
        return 1

    def _revisit(self, node_name: str) -> None:
        # Scorers that read the inventory hear of the change this way.
        self._cluster.revisit(node_name)
        if self._is_live is not None and (node := self._cluster.nodes.get(node_name)):
            self._mark(node)

    def _retaint(self, rules: Iterable[RuleSelector]) -> None:
        for rule in rules:
            for slice_group in self.resource_slices.under(rule):
                # Otherwise nothing has read its taints since it was last touched.
                if slice_group.taints is not None:
                    slice_group.taints = None
                    self._touch(slice_group)

    def _touch(self, slice_group: SliceGroup) -> None:
        if slice_group.spec.node_name:
            self._revisit(slice_group.spec.node_name)
        elif numbers := self._by_shared_slice_group.get(slice_group):
            self.clock += 1
            self.dates[list(numbers)] = self.clock
            for number in numbers:
                self._by_number[number].stock = None

    def _regroup(self, node: NodeInfo, meter: Meter) -> int:
        offer = self.resource_slices.offer(node, meter)
        own = [each for each in offer.resource_slices if each.spec.node_name]
        meter.left -= _STEPS_PER_NODE + sum([len(e.ids) + 2 * len(e.draws) for e in own]) // 4
        states = [
            self._state(each, meter) if each.spec.node_name else None
            for each in offer.resource_slices
        ]
        contents = [(e.devices, e.draws) if e.spec.node_name else e for e in offer.resource_slices]
        sets = _sets_of(offer)
        key = (*contents, *states, *sets, bool(offer.incomplete_pool), bool(offer.invalid_pool))
        group = self._groups.get(key) or self._open(key, offer, states, sets)
        group.members += 1
        if (old := self._by_row.get(node.row)) is not None:
            old.members -= 1
            if not old.members:
                self._close(old)
        self._by_row[node.row] = group
        return group.number

    def _open(
        self, key: Hashable, offer: Offer, states: list[_State | None], sets: list[tuple[int, ...]]
    ) -> _Group:
        number = self._free_numbers.pop() if self._free_numbers else len(self._groups) + 2
        group = _Group(key, number, offer, states, sets)
        self._groups[key] = self._by_number[number] = group
        if number == len(self.dates):
            self.dates = np.concatenate([self.dates, np.zeros_like(self.dates)])
        self.clock += 1
        self.dates[number] = self.clock
        for slice_group in offer.resource_slices:
            if not slice_group.spec.node_name:
                self._by_shared_slice_group.setdefault(slice_group, set()).add(number)
        return group

    def _close(self, group: _Group) -> None:
        del self._groups[group.key], self._by_number[group.number]
        self._free_numbers.append(group.number)
        self.dates[group.number] = 0
        for slice_group in group.offer.resource_slices:
            if not slice_group.spec.node_name:
                self._by_shared_slice_group[slice_group].remove(group.number)
                if not self._by_shared_slice_group[slice_group]:
                    del self._by_shared_slice_group[slice_group]


def _sets_of(offer: Offer) -> list[tuple[int, ...]]:
    numbers: dict[Hashable, int] = {}
    return [
        tuple([numbers.setdefault((each.counters, name), len(numbers)) for name in each.sets])
        for each in offer.resource_slices
    ]
