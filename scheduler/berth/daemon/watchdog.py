"""Notices when scheduling has wedged."""

import asyncio
import sys
import threading
import time
import traceback

import structlog

from berth.daemon.scheduler import Scheduler
from berth.telemetry.status import DaemonStatus

log = structlog.get_logger()

_INTERVAL = 0.25


class Watchdog:
    """An outage of the API server or of an extender is no wedge, since no restart would cure it."""

    def __init__(self, scheduler: Scheduler, status: DaemonStatus, max_stall: float) -> None:
        self._scheduler = scheduler
        self._status = status
        self._max_stall = max_stall
        self._turned_at = time.monotonic()
        self.healthy = True

    async def run(self) -> None:
        stop, scheduler = threading.Event(), self._scheduler
        arguments = stop, threading.get_ident()
        threading.Thread(target=self._watch_loop, args=arguments, daemon=True).start()
        idle_at = self._turned_at = time.monotonic()
        try:
            while True:
                await asyncio.sleep(_INTERVAL)
                now = time.monotonic()
                scheduler.metrics.loop_lag.observe(max(0.0, now - self._turned_at - _INTERVAL))
                self._turned_at = now
                if scheduler.paused or not (self._status.leading and scheduler.owes_work):
                    idle_at = now
                stalled_for = now - max(idle_at, scheduler.decided_at)
                if self.healthy and stalled_for > self._max_stall:
                    fix = "Look for a plugin whose hook never returns."
                    log.error("scheduling has stalled", seconds=round(stalled_for), fix=fix)
                self.healthy = stalled_for <= self._max_stall
        finally:
            stop.set()

    def _watch_loop(self, stop: threading.Event, loop_thread: int) -> None:
        """A blocked loop answers no probe. This says where it is, before the kubelet kills it."""
        reported = 0.0
        while not stop.wait(1):
            turned_at = self._turned_at
            seconds = time.monotonic() - turned_at
            if seconds > min(self._max_stall, 10) and turned_at != reported:
                reported = turned_at
                stack = traceback.format_stack(sys._current_frames().get(loop_thread))
                log.error("event loop blocked", seconds=round(seconds), stack="".join(stack))
