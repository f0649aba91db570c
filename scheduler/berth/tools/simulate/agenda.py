"""What is to happen later, on the virtual clock."""

import heapq
import math
from collections.abc import Callable
from itertools import count


class Agenda:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock, self._serials = clock, count()
        self._actions: list[tuple[float, int, Callable[[], object], bool]] = []
        #: How many actions the run goes on for, even with no pod pending.
        self.awaited = 0

    @property
    def next_time(self) -> float:
        return self._actions[0][0] if self._actions else math.inf

    def after(
        self, delay: float, action: Callable[[], object], *, is_awaited: bool = False
    ) -> None:
        self.awaited += is_awaited
        due = self._clock() + delay
        heapq.heappush(self._actions, (due, next(self._serials), action, is_awaited))

    def play(self, until: float = 0.0) -> bool:
        """Do all that is due by now, or by that time. Returns whether anything was."""
        until, was_due = max(until, self._clock()), False
        while self._actions and self.next_time <= until:
            was_due = True
            _, _, action, is_awaited = heapq.heappop(self._actions)
            self.awaited -= is_awaited
            action()
        return was_due
