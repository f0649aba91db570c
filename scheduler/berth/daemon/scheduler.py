"""Runs the engine on the event loop."""

import asyncio
import time
from collections.abc import Callable
from functools import partial

import structlog

from berth.config.load import Configuration
from berth.daemon.caches import EngineSink
from berth.daemon.extender_link import HttpExtenderLink
from berth.daemon.held_pods import HeldPods
from berth.daemon.periodic_tasks import PeriodicTasks
from berth.daemon.reporter import Reporter
from berth.daemon.workers import T, Workers
from berth.engine.decision import Decision, ErrorCode
from berth.engine.engine import Engine
from berth.engine.failure import AttemptError
from berth.engine.host import EventRecord, LogRecord
from berth.engine.queue.queued_pod import QueueState
from berth.kube.conditions import ConditionWriter
from berth.kube.events import EventRecorder
from berth.kube.quarantine import Quarantine
from berth.kube.throttle import MAX_IN_FLIGHT, Priority
from berth.kube.writer import Writer
from berth.model.pod import Pod
from berth.telemetry.history import History
from berth.telemetry.metrics import Metrics
from berth.telemetry.output import LineWriter
from berth.telemetry.traces import Tracing

log = structlog.get_logger()

_SLICE_SECONDS = 0.002
_AHEAD_RECHECK = 0.2
_SETTLE_INTERVAL = 0.005


class Scheduler:
    """The engine's host."""

    is_live = True

    def __init__(
        self,
        configuration: Configuration,
        writer: Writer,
        output: LineWriter,
        tracing: Tracing | None,
        link: HttpExtenderLink,
        *,
        qps: float,
        seed: int,
        max_unschedulable: float,
        history: int,
    ) -> None:
        self.history = History(history)
        self.periodic_tasks = PeriodicTasks()
        self.quarantine = Quarantine()
        self.api = writer
        self.link = link
        self.now, self.wall_time = time.monotonic, time.time
        self._work = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()
        self._crash: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        # A decision ages while its bind waits, so the pods already decided are a moment's work.
        self._lead = 3 * MAX_IN_FLIGHT if qps <= 0 else min(3 * MAX_IN_FLIGHT, int(qps / 4) + 2)
        self._ahead = False
        self.paused = False
        #: When an attempt last ended.
        self.decided_at = self.now()
        self.new_engine = partial(
            Engine, host=self, link=link, seed=seed, max_unschedulable=max_unschedulable
        )
        self._workers = Workers(configuration.file.parallelism)
        self.engine = self.new_engine(configuration)
        self._held = HeldPods(self.engine.queue, self._is_held)
        self.events = EventRecorder(writer)
        self.conditions = ConditionWriter(writer, self._still_pending)
        self.metrics = Metrics(
            self.engine,
            lambda: {"log_line": output.dropped, "event": self.events.dropped},
            self.plugin_failed,
        )
        self.reporter = Reporter(
            self.history, self.metrics, tracing, self.events, self.conditions, self.quarantine
        )

    @property
    def owes_work(self) -> bool:
        """Whether pods wait for Berth itself, and not for an answer from outside."""
        engine = self.engine
        has_work = engine.binds_due > 0 or engine.queue.sizes[QueueState.ACTIVE] > 0
        return has_work and not (self.api.calls or self.link.calls)

    def sink_of(self, engine: Engine) -> EngineSink:
        """Where the watches deliver, for this engine or for the next."""
        return engine.events

    @property
    def has_idle_worker(self) -> bool:
        return self._workers.has_idle

    def compute(self, work: Callable[[], T]) -> asyncio.Future[T]:
        return self._workers.submit(work)

    def wake(self) -> None:
        # Waiting until many binds have ended makes for long runs.
        if not self._ahead or self._writes_due() <= self._lead // 2 or self._next_is_urgent():
            self._work.set()

    def decided(self, decision: Decision) -> None:
        self.decided_at = decision.ended_at
        self.reporter.decided(decision, more_to_come=self.api.calls > 0)

    def report_unreadable_pods(self) -> None:
        """From now on, tell their owners. The engine never sees these pods."""
        self.quarantine.on_pending_pod = self._report_unreadable
        for pod, problem in self.quarantine.pending_pods.values():
            self._report_unreadable(pod, problem)

    def _report_unreadable(self, pod: Pod, problem: str) -> None:
        if pod.spec.scheduler_name in self.engine.profiles and not pod.terminating:
            self.reporter.unreadable(pod, problem)

    def announce(self, notice: EventRecord) -> None:
        self.reporter.announce(notice)

    def remark(self, remark: LogRecord) -> None:
        origin = {"profile": remark.profile, "plugin": remark.plugin, "message": remark.message}
        if remark.span is not None:
            origin |= self.reporter.trace(remark, remark.span)
        (log.warning if remark.is_warning else log.info)(
            remark.event, **{**remark.fields, **origin}
        )

    async def nominate(self, pod: Pod, node_name: str, is_due: Callable[[], bool]) -> Pod | None:
        return await self.conditions.nominate(pod, node_name, is_due)

    def nomination_lost(self, pod: Pod) -> None:
        self.conditions.clear_nomination(self._still_pending(pod.uid) or pod)

    def plugin_failed(self, error: Exception) -> None:
        if isinstance(error, AttemptError) and error.code is ErrorCode.EXTENDER_FAILED:
            log.warning("extender skipped", error=str(error))
        else:
            log.error("plugin failed", error=str(error), exc_info=error.__cause__ or error)

    async def decide_forever(self) -> None:
        loop = asyncio.get_running_loop()
        timer: asyncio.TimerHandle | None = None
        timer_at = float("-inf")
        try:
            while True:
                self._work.clear()
                if self._crash.done():
                    self._crash.result()
                if self._decide_for_a_slice():
                    await asyncio.sleep(0)
                    continue
                now, deadline = self.now(), self.engine.next_deadline()
                if self._ahead:
                    # A PreBind write that finishes wakes nobody.
                    deadline = min(deadline, now + _AHEAD_RECHECK)
                # The loop's timers count whole milliseconds, so one may fire just before its time.
                if deadline < timer_at or timer_at <= now + 0.002:
                    if timer is not None:
                        timer.cancel()
                    timer_at = max(deadline, now + 0.001)
                    timer = loop.call_later(timer_at - now, self._work.set)
                await self._work.wait()
        finally:
            if timer is not None:
                timer.cancel()

    async def pause(self) -> None:
        """Decide no more, and wait for the binds and other requests that are under way."""
        self.paused = True
        engine = self.engine
        while engine.tasks or engine.binds_due or engine.committed or self.api.calls:
            self._start_tasks()
            await asyncio.sleep(_SETTLE_INTERVAL)

    def resume(self) -> None:
        self.paused = False
        self._work.set()

    async def retire_engine(self) -> None:
        """Straight after `pause`: roll back the attempts that still wait. It cannot be resumed."""
        self.engine.interrupt()
        await self._cancel_tasks()
        # Unreserve may have writes of its own to make.
        self._start_tasks()
        await asyncio.sleep(0)
        await self.pause()

    def replace_engine(self, engine: Engine) -> None:
        self._drop_tasks()
        engine.succeed(self.engine)
        self.engine = engine
        self._held = HeldPods(engine.queue, self._is_held)
        self.metrics.follow(engine)
        self._workers.close()
        self._workers = Workers(engine.configuration.file.parallelism)

    async def flush(self) -> None:
        self.reporter.flush()
        await self.conditions.outbox.drained()
        await self.events.outbox.drained()

    async def close(self) -> None:
        await self.periodic_tasks.close()
        await self._cancel_tasks()
        self._drop_tasks()
        self.reporter.flush()
        self._workers.close()

    def _drop_tasks(self) -> None:
        for task in self._tasks:
            task.cancel()
        while self.engine.tasks:
            self.engine.tasks.popleft().close()

    async def _cancel_tasks(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _decide_for_a_slice(self) -> bool:
        """Returns whether time ran out before the work did."""
        engine = self.engine
        engine.advance()
        stop_at, out_of_time = self.now() + _SLICE_SECONDS, False
        while not (out_of_time or self.paused) and self._may_decide() and self._step():
            out_of_time = self.now() > stop_at
        self._ahead = self._is_ahead()
        self._start_tasks()
        return out_of_time

    def _step(self) -> bool:
        if self._held or self.api.binds_held:
            return self._held.set_next_aside() or self.engine.step(most=1)
        return self.engine.step(most=max(self._lead - self._writes_due(), 1))

    def _is_held(self, namespace: str) -> bool:
        return self.api.binds_held_in(namespace) >= self._lead

    def _may_decide(self) -> bool:
        return not self._is_ahead() or self._next_is_urgent()

    def _is_ahead(self) -> bool:
        """Short of the whole lead, or each bind that ends during a run would start a run of one."""
        return self._writes_due() >= self._lead - self._lead // 4

    def _next_is_urgent(self) -> bool:
        """A pod that outranks those whose binds wait need not wait for them, within reason."""
        head = self.engine.queue.head()
        return (
            head is not None
            and self.api.is_urgent(head.pod)
            and self._writes_due() < 2 * self._lead
        )

    def _writes_due(self) -> int:
        # The second counts PreBind's writes too, less the most that evictions and Events can add.
        queued = self.api.throttle.queued(Priority.BIND) - MAX_IN_FLIGHT
        return max(self.engine.binds_due - self.api.binds_held, queued)

    def _start_tasks(self) -> None:
        while self.engine.tasks:
            task = asyncio.create_task(self.engine.tasks.popleft())
            self._tasks.add(task)
            task.add_done_callback(self._task_ended)

    def _task_ended(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        # Plugins' failures are handled inside. Anything else may have left a reservation behind,
        # and only a restart is sure to clear it.
        if not task.cancelled() and (error := task.exception()) and not self._crash.done():
            self._crash.set_exception(error)
            self._work.set()

    def _still_pending(self, uid: str) -> Pod | None:
        if (entry := self.engine.queue.entries.get(uid)) is not None:
            return entry.pod
        unreadable = self.quarantine.pending_pods.get(uid)
        return unreadable[0] if unreadable else None
