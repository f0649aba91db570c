"""The engine's implementation of what plugins are given."""

import asyncio
import weakref
from collections.abc import Awaitable, Callable, Collection, Coroutine, Iterable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from berth.engine.binding.binder import Binder
from berth.engine.events import EventHandlers
from berth.engine.failure import refused
from berth.engine.host import EventRecord, Host, LogRecord, Tasks
from berth.engine.periodic import Periodic, PeriodicTask
from berth.engine.profile.waker import Waker
from berth.engine.queue.nominator import Nominator
from berth.engine.queue.scheduling_queue import SchedulingQueue
from berth.engine.timers import Timers
from berth.framework.api import Api
from berth.framework.points import Point
from berth.framework.rehearsal import Rehearsal
from berth.framework.reports import Span
from berth.framework.status import Status
from berth.model.meta import KubeObject, Resource
from berth.model.pod import Pod
from berth.state.cluster import Cluster
from berth.state.kernel import Ints

T = TypeVar("T")


class WhatIfs(Protocol):
    """The engine."""

    def rehearse(self) -> AbstractAsyncContextManager[Rehearsal]: ...

    async def suppose(self, pod: Pod, without: Iterable[Pod]) -> Ints: ...


@dataclass(eq=False)
class PluginContext:
    scheduler_name: str
    plugin_name: str
    cluster: Cluster
    api: Api
    unchecked_resources: Collection[str]
    _host: Host
    _waker: Waker
    _queue: SchedulingQueue
    _nominator: Nominator
    _events: EventHandlers
    _binder: Binder
    _timers: Timers
    _periodic: Periodic
    _tasks: Tasks
    _what_ifs: WhatIfs

    @property
    def is_live(self) -> bool:
        return self._host.is_live

    def now(self) -> float:
        return self._host.now()

    def wall_time(self) -> float:
        return self._host.wall_time()

    async def wait(self, awaited: asyncio.Future[Any], seconds: float) -> bool:
        return await self._timers.wait(awaited, seconds)

    async def sleep(self, seconds: float) -> None:
        await self.wait(asyncio.Future(), seconds)

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        async def guarded() -> None:
            try:
                await work
            except Exception as error:
                self._host.plugin_failed(error)

        task = guarded()
        # If it is dropped before it starts, Python would warn that the work was never awaited.
        weakref.finalize(task, work.close).atexit = False
        self._tasks.append(task)
        self._host.wake()

    def every(self, seconds: float, work: Callable[[], Awaitable[None]]) -> None:
        if not seconds > 0:
            raise ValueError(f"context.every needs a time above 0, not {seconds}")
        if self._periodic.is_closed:
            raise RuntimeError("context.every can be called only while the plugin is being built")
        self._periodic.tasks.append(PeriodicTask(self._host, seconds, work))

    async def compute(self, work: Callable[[], T]) -> T:
        return await self._host.compute(work)

    def rehearse(self) -> AbstractAsyncContextManager[Rehearsal]:
        return self._what_ifs.rehearse()

    async def suppose(self, pod: Pod, without: Iterable[Pod] = ()) -> Ints:
        return await self._what_ifs.suppose(pod, without)

    def trace(
        self, span: Span, event: str, message: str, *, warning: bool = False, **fields: object
    ) -> None:
        origin = self.scheduler_name, self.plugin_name
        self._host.remark(LogRecord(*origin, event, message, warning, fields, span))

    def log(self, event: str, message: str, *, warning: bool = False, **fields: object) -> None:
        remark = LogRecord(self.scheduler_name, self.plugin_name, event, message, warning, fields)
        self._host.remark(remark)

    def retry(self, uid: str) -> None:
        self._queue.retry(uid)
        self._host.wake()

    def retry_in_turn(self, uids: Iterable[str], is_wanted: Callable[[Pod], bool]) -> None:
        self._queue.retry_in_turn(uids, is_wanted)
        self._host.wake()

    def nominate(self, pod: Pod, node_name: str) -> None:
        self._nominator.nominate(pod, node_name)
        self._host.wake()

    def reprioritize(self, uid: str) -> None:
        self._events.reprioritize(uid)

    def retry_rejected(self) -> None:
        self._queue.retry_rejected_by(self._waker)
        self._host.wake()

    def record_event(
        self, pod: Pod, reason: str, action: str, note: str, related: Pod | None = None
    ) -> None:
        notice = EventRecord(pod, self.scheduler_name, "Normal", reason, action, note, related)
        self._host.announce(notice)

    def warn(self, resource: Resource[Any], item: KubeObject, reason: str, note: str) -> None:
        notice = EventRecord(item, self.scheduler_name, "Warning", reason, "Scheduling", note)
        self._host.announce(notice._replace(resource=resource))

    def allow(self, uid: str) -> bool:
        self._host.wake()
        return self._binder.waiting.allow(uid, self.plugin_name)

    def reject(self, uid: str, reason: str) -> bool:
        self._host.wake()
        failure = refused(Point.PERMIT, self.plugin_name, Status.unschedulable(reason))
        return self._binder.waiting.reject(uid, failure)

    def preempt(self, uid: str) -> bool:
        self._host.wake()
        return self._binder.preempt(uid, self.plugin_name)
