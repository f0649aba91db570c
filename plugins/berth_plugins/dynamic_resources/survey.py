"""One demand, judged on every group of nodes, a bounded number of steps at a time."""

import asyncio
import math
from collections import OrderedDict
from collections.abc import Sequence

import numpy as np

from berth.framework import Column, Context, Ints, NodeInfo
from berth_plugins.dynamic_resources.allocator import AllocationError, Pick, Stock, allocate
from berth_plugins.dynamic_resources.demand import Demand
from berth_plugins.dynamic_resources.first_fit import search_for
from berth_plugins.dynamic_resources.inventory import Inventory
from berth_plugins.dynamic_resources.selection import Meter, Steps

FITS, NO_FIT, UNDECIDED, TIMED_OUT = range(4)
#: This plus a group's number is the code of an error in that group.
ERROR = 4

_INLINE_STEPS = 2000
_STEPS_PER_TURN = 500


class Survey:
    def __init__(
        self, demand: Demand, inventory: Inventory, context: Context, timeout: float
    ) -> None:
        self._demand = demand
        self._allocate = search_for(demand)
        self._inventory = inventory
        self._context = context
        self._timeout = timeout or math.inf
        self._meter = Meter()
        self._seen_until = 0
        self._retry_at = math.inf
        self._column = Column(context.cluster.zeros.store)
        # The rest is by group number. A search is None until its first step.
        self._codes: Ints = np.zeros(0, np.int64)
        self._searches: OrderedDict[int, Steps[list[Pick] | None] | None] = OrderedDict()
        self._deadlines: OrderedDict[int, float] = OrderedDict()
        self._picks: dict[int, list[Pick]] = {}
        self._errors: dict[int, AllocationError] = {}

    def column(self) -> Column:
        """Each node's code. It holds until the cluster changes."""
        if self._retry_at <= self._context.now():
            # A search may have run out of time only because Berth was busy.
            self._retry_at = math.inf
            self._open(np.flatnonzero(self._codes == TIMED_OUT))
        groups = self._catch_up()
        self._search(_INLINE_STEPS)
        self._column.values[:] = self._codes[groups]
        self._column.void()
        return self._column

    def picks(self, node: NodeInfo, preferred: Sequence[int]) -> list[Pick] | None:
        """The devices that the demand would get on the node as it is now."""
        group = int(self._catch_up()[node.row])
        self._search(_INLINE_STEPS)
        picks = self._picks.get(group)
        if picks is None or not preferred or [each.device for each in picks] == preferred:
            return picks
        return self._picks_starting_with(preferred, self._inventory.stock(group)) or picks

    def describe_error(self, code: int, claims: Sequence[str]) -> str:
        group = code - ERROR
        error, device = self._errors[group], ""
        if error.device is not None:
            row = int(np.argmax(self._inventory.group_numbers() == group))
            offer = self._inventory.shelves.offer(self._context.cluster.node_at(row))
            device = str(offer.locate(error.device)[1])
        return error.describe(claims, device)

    async def finish(self, turn: asyncio.Lock) -> None:
        """Decide the open groups, taking turns with the event loop and with other surveys."""
        deadline = self._context.now() + self._timeout
        if len(self._deadlines) < len(self._searches):
            for group in self._searches:
                self._deadlines.setdefault(group, deadline)
        while self._deadlines:
            async with turn:
                self._catch_up()
                self._search(_STEPS_PER_TURN)
                now = self._context.now()
                self._expire(now)
                if now >= deadline or not self._deadlines:
                    return
                await asyncio.sleep(0)

    def _picks_starting_with(self, preferred: Sequence[int], stock: Stock) -> list[Pick] | None:
        """None if the search is slow in that order, or meets an error."""
        order = list(dict.fromkeys([*preferred, *range(len(stock.devices))]))
        try:
            next(allocate(self._demand, stock.in_order(order), Meter(_INLINE_STEPS)))
        except StopIteration as done:
            return [each._replace(device=order[each.device]) for each in done.value or ()] or None
        except AllocationError:
            pass
        return None

    def _catch_up(self) -> Ints:
        inventory = self._inventory
        groups = inventory.group_numbers()
        if self._seen_until != inventory.clock:
            if missing := len(inventory.dates) - len(self._codes):
                self._codes = np.concatenate([self._codes, np.zeros(missing, np.int64)])
            self._open(np.flatnonzero(inventory.dates > self._seen_until))
            self._seen_until = inventory.clock
        elif not len(self._codes):
            self._codes = np.zeros_like(inventory.dates)
        return groups

    def _open(self, groups: Ints) -> None:
        self._codes[groups] = UNDECIDED
        for group in groups.tolist():
            self._searches[group] = None
            self._picks.pop(group, None)
            self._errors.pop(group, None)

    def _search(self, steps: int) -> None:
        """A search that pauses goes to the back, so that a hard group starves no easy one."""
        self._meter.left = steps
        while self._searches and self._meter.left > 0:
            group, search = next(iter(self._searches.items()))
            if not self._inventory.dates[group]:
                self._decide(group, NO_FIT)
                continue
            search = search or self._allocate(self._inventory.stock(group), self._meter)
            # Should it raise something unforeseen, it starts afresh next time.
            self._searches[group] = None
            try:
                next(search)
            except StopIteration as done:
                if done.value is not None:
                    self._picks[group] = done.value
                self._decide(group, NO_FIT if done.value is None else FITS)
            except AllocationError as error:
                self._errors[group] = error.with_traceback(None)
                self._decide(group, ERROR + group)
            else:
                self._searches[group] = search
                self._searches.move_to_end(group)

    def _expire(self, now: float) -> None:
        while self._deadlines:
            group, deadline = next(iter(self._deadlines.items()))
            if deadline > now:
                return
            self._decide(group, TIMED_OUT)
            self._retry_at = now + max(self._timeout, 1.0)

    def _decide(self, group: int, code: int) -> None:
        self._codes[group] = code
        del self._searches[group]
        self._deadlines.pop(group, None)
