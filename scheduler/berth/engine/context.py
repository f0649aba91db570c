"""The engine's implementation of what plugins are given."""

import asyncio
from collections.abc import Callable, Collection, Coroutine
from dataclasses import dataclass
from typing import Any

from berth.engine.failure import refused
from berth.engine.host import Host, Notice
from berth.engine.permits import WaitingRoom
from berth.engine.queue import SchedulingQueue
from berth.engine.timers import Timers
from berth.framework.points import Point
from berth.framework.status import Status
from berth.model.pod import Pod
from berth.state.cluster import Cluster


@dataclass(frozen=True)
class Services:
    """The parts of the engine that contexts reach."""

    host: Host
    cluster: Cluster
    queue: SchedulingQueue
    waiting: WaitingRoom
    timers: Timers
    start: Callable[[Coroutine[Any, Any, None]], None]
    unchecked_resources: Collection[str]


class PluginContext:
    def __init__(self, services: Services, scheduler_name: str, plugin_name: str) -> None:
        self._services = services
        self.plugin_name = plugin_name
        self.scheduler_name = scheduler_name
        self.cluster = services.cluster
        self.api = services.host.api
        self.unchecked_resources = services.unchecked_resources

    def now(self) -> float:
        return self._services.host.now()

    async def wait(self, awaited: asyncio.Future[Any], seconds: float) -> bool:
        return await self._services.timers.wait(awaited, seconds)

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        async def guarded() -> None:
            try:
                await work
            except Exception as error:
                self._services.host.plugin_failed(error)

        self._services.start(guarded())

    def retry(self, uid: str) -> None:
        self._services.queue.retry(uid)
        self._services.host.wake()

    def record_event(
        self, pod: Pod, reason: str, action: str, note: str, related: Pod | None = None
    ) -> None:
        notice = Notice(pod, self.scheduler_name, "Normal", reason, action, note, related)
        self._services.host.announce(notice)

    def allow(self, uid: str) -> bool:
        self._services.host.wake()
        return self._services.waiting.allow(uid, self.plugin_name)

    def reject(self, uid: str, reason: str) -> bool:
        self._services.host.wake()
        failure = refused(Point.PERMIT, self.plugin_name, Status.unschedulable(reason))
        return self._services.waiting.reject(uid, failure)
