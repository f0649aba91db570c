"""The search for devices that meet a demand on one node. It knows nothing of the cluster.

Sets of devices are bit masks over the node's devices, in order. The search is a generator that
pauses whenever its `Meter` runs out, so that the caller decides how long it may go on.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from operator import add, gt
from typing import NamedTuple

from berth_plugins.dynamic_resources.demand import ACROSS_CLAIMS, Demand, Option
from berth_plugins.dynamic_resources.model import Attribute
from berth_plugins.dynamic_resources.selection import Meter, Selection, Steps, select
from berth_plugins.dynamic_resources.traits import Traits

MAX_DEVICES_PER_CLAIM = 32
_STEPS_TO_START = 5

#: By shared device, how much is consumed of each of its capacities.
Used = Mapping[int, tuple[int, ...]]
_Mark = tuple[int, int, int, int, Used]


class Stock(NamedTuple):
    """The devices that one node can reach."""

    devices: tuple[Traits, ...]
    taken: int
    used: Used = {}
    #: A pool, as `driver/pool`, some of whose slices are missing.
    incomplete_pool: str = ""
    #: A pool whose devices are left out, and the device name that it repeats.
    invalid_pool: tuple[str, str] | None = None

    def in_order(self, order: Sequence[int]) -> "Stock":
        """The same stock, with `order[n]` as its device n."""
        return self._replace(
            devices=tuple([self.devices[old] for old in order]),
            taken=sum([(self.taken >> old & 1) << new for new, old in enumerate(order)]),
            used={new: self.used[old] for new, old in enumerate(order) if old in self.used},
        )


class Pick(NamedTuple):
    claim: int
    request: int
    option: int
    device: int


class AllocationError(Exception):
    """Something is wrong with a claim, class or pool. Its text leaves the names to be filled in."""

    def __init__(self, text: str, claim: int, device: int | None = None) -> None:
        super().__init__(text)
        self._claim = claim
        self.device = device

    def describe(self, claims: Sequence[str], device: str) -> str:
        return str(self).replace("<claim>", claims[self._claim]).replace("<device>", device)


def allocate(demand: Demand, stock: Stock, meter: Meter) -> Steps[list[Pick] | None]:
    """The first allocation in order of claims, requests, options and devices, or None."""
    return _Search(demand, stock, meter).run()


class _Search:
    def __init__(self, demand: Demand, stock: Stock, meter: Meter) -> None:
        self._demand = demand
        self._stock = stock
        self._meter = meter
        self._selections: dict[Option, Selection] = {}
        self._unusable = sum(1 << i for i, each in enumerate(stock.devices) if not each.usable)
        self._picks: list[Pick] = []
        self._used = stock.used
        # These two leave out shared devices, which a later request may pick again.
        self._picked = 0
        self._picked_by_claim = [0] * len(demand)
        # By claim and constraint. One that wants distinct values has an entry for each.
        self._matched: dict[Hashable, Attribute] = {}
        self._kinds: dict[int, Hashable] = {}

    def run(self) -> Steps[list[Pick] | None]:
        self._meter.left -= _STEPS_TO_START
        for claim, requests in enumerate(self._demand):
            least = 0
            for options in requests:
                for option in options:
                    selection = yield from select(option, self._stock.devices, self._meter)
                    # So, as upstream, "all devices" leaves out those that are too full.
                    selection.selected &= ~self._too_full(selection)
                    self._selections[option] = selection
                least += min([self._size(claim, option) for option in options])
            if least > MAX_DEVICES_PER_CLAIM:
                raise AllocationError(
                    f"claim <claim>: number of requested devices {least} exceeds the claim limit "
                    f"of {MAX_DEVICES_PER_CLAIM}",
                    claim,
                )
        return self._picks if (yield from self._meet(0, 0)) else None

    def _too_full(self, selection: Selection) -> int:
        full = 0
        for device, share in selection.shares.items():
            if (used := self._used.get(device)) is not None:
                self._meter.left -= 1
                limits = self._stock.devices[device].capacities.limits
                full |= any(map(gt, map(add, used, share), limits)) << device
        return full

    def _size(self, claim: int, option: Option) -> int:
        if option.amount is not None:
            return option.amount
        stock, selection = self._stock, self._selections[option]
        asks = f"{_about(option)}: asks for all devices, but resource pool"
        if stock.incomplete_pool:
            raise AllocationError(
                f"{asks} {stock.incomplete_pool} is currently being updated", claim
            )
        if stock.invalid_pool:
            raise AllocationError(f"{asks} {stock.invalid_pool[0]} is currently invalid", claim)
        if selection.errors:
            raise AllocationError(next(iter(selection.errors.values())), claim)
        return selection.selected.bit_count()

    def _meet(self, claim: int, request: int) -> Steps[bool]:
        """Meet this request and all that follow it."""
        while claim < len(self._demand) and request == len(self._demand[claim]):
            claim, request = claim + 1, 0
        if claim == len(self._demand):
            return True
        room = MAX_DEVICES_PER_CLAIM - sum([pick.claim == claim for pick in self._picks])
        for number, option in enumerate(self._demand[claim][request]):
            size = self._size(claim, option)
            if not 0 < size <= room:
                continue
            selection = self._selections[option]
            busy = self._stock.taken | self._picked
            closed = self._picked_by_claim[claim] if option.admin_access else busy
            closed |= self._too_full(selection)
            candidates = (selection.selected | selection.failed) & ~(closed | self._unusable)
            place = Pick(claim, request, number, 0)
            if option.amount is None:
                found = yield from self._take_all(place, option, candidates)
            else:
                found = yield from self._take(place, option, candidates, size)
            if found:
                return True
        return False

    def _take(self, place: Pick, option: Option, candidates: int, wanted: int) -> Steps[bool]:
        if not wanted:
            return (yield from self._meet(place.claim, place.request + 1))
        selection, meter = self._selections[option], self._meter
        dead_ends: set[Hashable] = set()
        for device in _members(candidates):
            meter.left -= 2
            if meter.left <= 0:
                yield
            if selection.failed >> device & 1:
                raise AllocationError(selection.errors[device], place.claim)
            if candidates.bit_count() < wanted and not candidates & selection.failed:
                break
            # The order within a request means nothing, so later picks come from later devices.
            candidates ^= 1 << device
            if dead_ends and self._kind(device) in dead_ends:
                continue
            mark = self._mark(place.claim)
            if self._pick(place, option, device) and (
                yield from self._take(place, option, candidates, wanted - 1)
            ):
                return True
            self._undo(place.claim, mark)
            dead_ends.add(self._kind(device))
        if self._stock.invalid_pool:
            pool, name = self._stock.invalid_pool
            text = f"pool {pool.partition('/')[2]} is invalid: duplicate device name {name}"
            raise AllocationError(text, place.claim)
        return False

    def _take_all(self, place: Pick, option: Option, candidates: int) -> Steps[bool]:
        mark = self._mark(place.claim)
        for device in _members(self._selections[option].selected):
            self._meter.left -= 1
            if not candidates >> device & 1:
                break
            if not self._pick(place, option, device):
                problem = (
                    "cannot add device <device> because a claim constraint would not be satisfied"
                )
                raise AllocationError(f"{_about(option)}: {problem}", place.claim, device)
        else:
            if self._meter.left <= 0:
                yield
            if (yield from self._meet(place.claim, place.request + 1)):
                return True
        self._undo(place.claim, mark)
        return False

    def _pick(self, place: Pick, option: Option, device: int) -> bool:
        """Add a device, unless a constraint forbids it. Either way, `_undo` takes it back."""
        attributes = self._stock.devices[device].attributes
        for number, name in option.constraints:
            value = attributes.get(name)
            if number == ACROSS_CLAIMS:
                if value is not None and self._matched.setdefault(name, value) != value:
                    return False
            elif value is None or self._matched.setdefault((place.claim, number), value) != value:
                return False
        for number, name in option.distinct:
            value = attributes.get(name)
            if value is None or (place.claim, number, value) in self._matched:
                return False
            self._matched[place.claim, number, value] = value
        self._picks.append(Pick(place.claim, place.request, place.option, device))
        if (share := self._selections[option].shares.get(device)) is None:
            self._picked |= 1 << device
            self._picked_by_claim[place.claim] |= 1 << device
        else:
            used = self._used.get(device)
            self._used = {**self._used, device: tuple(map(add, used, share)) if used else share}
        return True

    def _mark(self, claim: int) -> _Mark:
        by_claim = self._picked_by_claim[claim]
        return len(self._picks), len(self._matched), self._picked, by_claim, self._used

    def _undo(self, claim: int, mark: _Mark) -> None:
        picks, matched, self._picked, self._picked_by_claim[claim], self._used = mark
        del self._picks[picks:]
        while len(self._matched) > matched:
            self._matched.popitem()

    def _kind(self, device: int) -> Hashable:
        """Equal for devices that no request can tell apart: where one fails, so would the other."""
        if device not in self._kinds:
            self._meter.left -= len(self._selections)
            traits = self._stock.devices[device]
            attributes, capacities = traits.attributes, traits.capacities
            self._kinds[device] = tuple(
                (
                    selection.selected >> device & 1,
                    selection.failed >> device & 1,
                    capacities.shareable and capacities,
                    *[attributes.get(name) for _, name in option.constraints + option.distinct],
                )
                for option, selection in self._selections.items()
            )
        busy = (self._stock.taken | self._picked) >> device & 1
        return self._kinds[device], busy, self._used.get(device)


def _about(option: Option) -> str:
    return f"claim <claim>, request {option.name.rpartition('/')[2]}"


def _members(devices: int) -> Iterator[int]:
    while devices:
        lowest = devices & -devices
        yield lowest.bit_length() - 1
        devices ^= lowest
