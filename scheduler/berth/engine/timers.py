"""Time-outs on the engine's own clock."""

import asyncio
from collections.abc import Callable
from itertools import count
from typing import Any

from sortedcontainers import SortedList


class Timers:
    def __init__(self, clock: Callable[[], float], wake: Callable[[], None]) -> None:
        self._clock = clock
        self._wake = wake
        self._serials = count()
        self._alarms: SortedList[tuple[float, int, asyncio.Future[None]]] = SortedList()

    async def wait(self, awaited: asyncio.Future[Any], seconds: float) -> bool:
        rang: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        alarm = (self._clock() + seconds, next(self._serials), rang)
        self._alarms.add(alarm)
        self._wake()
        try:
            await asyncio.wait([awaited, rang], return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._alarms.discard(alarm)
        return awaited.done()

    def next_deadline(self) -> float:
        return self._alarms[0][0] if self._alarms else float("inf")

    def deadlines(self) -> set[float]:
        return {alarm[0] for alarm in self._alarms}

    def advance(self) -> None:
        while self._alarms and self._alarms[0][0] <= self._clock():
            self._alarms.pop(0)[2].set_result(None)
