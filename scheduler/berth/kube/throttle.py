"""Decides which write goes next, and when."""

import asyncio
import time
from collections import deque
from enum import IntEnum

MAX_IN_FLIGHT = 32
# On a busy API server each request waits behind the others in flight. Urgent pods tend to come in
# company, so after one the other writes leave the server some room.
_IN_FLIGHT_BESIDE_URGENT, _URGENCY_SECONDS = 8, 1.0
#: Fewer than that, so that urgent binds never shut the other writes out.
MAX_URGENT = 6
_DEFAULT_BURST = 100


class Priority(IntEnum):
    #: The bind of a pod that outranks those whose binds wait.
    URGENT = 0
    BIND = 1
    STATUS = 2
    EVENT = 3


class Throttle:
    """Bounds the requests in flight, and their rate if `qps` is above 0."""

    def __init__(self, qps: float = 0, burst: int = 0) -> None:
        self._qps = qps
        self._burst = self._tokens = float(burst or _DEFAULT_BURST)
        self._refilled_at = time.monotonic()
        self._closed_until = 0.0
        self._urgency: asyncio.TimerHandle | None = None
        self._in_flight = 0
        self._waiting: list[deque[asyncio.Future[None]]] = [deque() for _ in Priority]
        self._timer: asyncio.TimerHandle | None = None

    def queued(self, priority: Priority) -> int:
        return len(self._waiting[priority])

    async def acquire(self, priority: Priority) -> None:
        if priority is Priority.URGENT:
            if self._urgency is not None:
                self._urgency.cancel()
            self._urgency = asyncio.get_running_loop().call_later(_URGENCY_SECONDS, self._calm_down)
        if not any(self._waiting[: priority + 1]) and self._take(priority):
            return
        turn = asyncio.get_running_loop().create_future()
        self._waiting[priority].append(turn)
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.release()
            raise

    def release(self) -> None:
        self._in_flight -= 1
        self._admit()

    def close_for(self, seconds: float) -> None:
        """Obey a 429: nothing goes out for a while."""
        self._closed_until = max(self._closed_until, time.monotonic() + seconds)

    def _admit(self) -> None:
        for priority, queue in enumerate(self._waiting):
            while queue:
                if queue[0].cancelled():
                    queue.popleft()
                elif self._take(priority):
                    queue.popleft().set_result(None)
                else:
                    return

    def _take(self, priority: int) -> bool:
        yields = self._urgency is not None and priority != Priority.URGENT
        if self._in_flight >= (_IN_FLIGHT_BESIDE_URGENT if yields else MAX_IN_FLIGHT):
            return False
        now = time.monotonic()
        wait = self._closed_until - now
        if self._qps > 0:
            self._tokens = min(self._burst, self._tokens + (now - self._refilled_at) * self._qps)
            self._refilled_at = now
            wait = max(wait, (1 - self._tokens) / self._qps)
        if wait > 0:
            if self._timer is None:
                self._timer = asyncio.get_running_loop().call_later(max(wait, 0.001), self._reopen)
            return False
        self._tokens -= 1
        self._in_flight += 1
        return True

    def _reopen(self) -> None:
        self._timer = None
        self._admit()

    def _calm_down(self) -> None:
        self._urgency = None
        self._admit()
