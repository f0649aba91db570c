"""The engine: objects go in; work to carry out and decisions come out."""

from asyncio import CancelledError
from collections import deque
from collections.abc import Coroutine
from functools import partial
from typing import Any

from berth.config.load import Configuration
from berth.engine import binding
from berth.engine.choosing import Chooser
from berth.engine.context import PluginContext, Services
from berth.engine.cycle import Cycle
from berth.engine.decision import ErrorCode, Result
from berth.engine.entry import Place
from berth.engine.extender_protocol import Extender, ExtenderLink
from berth.engine.extenders import Extenders
from berth.engine.failure import AttemptError, SteppedAsideError, failed, interrupted, pod_gone
from berth.engine.host import Host
from berth.engine.intake import Intake
from berth.engine.permits import WaitingRoom
from berth.engine.profile import Profile
from berth.engine.queue import QueueTimes, SchedulingQueue
from berth.engine.timers import Timers
from berth.engine.wakeups import ANY_EVENT, NO_NODES, Blocker
from berth.errors import InputError
from berth.framework.points import Point
from berth.framework.status import StepAside
from berth.state.cluster_state import ClusterState

_TIMED_ATTEMPTS = 10
MAX_STEPS_ASIDE = 100


class Engine:
    def __init__(
        self,
        configuration: Configuration,
        host: Host,
        *,
        link: ExtenderLink | None = None,
        seed: int = 0,
        candidates: int = 3,
        max_unschedulable: float = QueueTimes().max_unschedulable,
    ) -> None:
        self.configuration = configuration
        self._host = host
        self._clock = host.now
        file = configuration.file
        if file.extenders and link is None:
            raise InputError("extenders can be called only by `berth run`. Remove them.")
        times = QueueTimes(
            file.pod_initial_backoff_seconds, file.pod_max_backoff_seconds, max_unschedulable
        )
        #: Coroutines for the host to run, many at once.
        self.tasks: deque[Coroutine[Any, Any, None]] = deque()
        #: Pods that are past Permit and not yet bound, less those that wait in PreBind.
        self.binds_due = 0
        #: Attempts that are past PreBind. These must run to their end, unlike other tasks.
        self.committed = 0
        self.cluster = ClusterState(host.plugin_failed)
        self._timers = Timers(host.now, host.wake)
        extenders = [Extender(each, link) for each in file.extenders] if link else []
        self._extenders = Extenders(extenders, self.cluster, self._timers, host.plugin_failed)
        self.queue = SchedulingQueue(times, host.now, host.plugin_failed, self._extenders.lane_of)
        self._waiting = WaitingRoom(host.now)
        self._chooser = Chooser(self.cluster, self._extenders, seed, candidates)
        unchecked = {
            resource.name
            for extender in file.extenders
            for resource in extender.managed_resources
            if resource.ignored_by_scheduler
        }
        services = Services(
            host, self.cluster, self.queue, self._waiting, self._timers, self._start, unchecked
        )
        self.profiles = {
            spec.name: Profile(spec, self.cluster, partial(PluginContext, services, spec.name))
            for spec in configuration.profiles
        }
        self.intake = Intake(host, self.cluster, self.queue, self._waiting, self.profiles)
        self._returned: deque[Cycle] = deque()
        self._attempts = 0

    def next_deadline(self) -> float:
        """When `advance` next has something to do."""
        return min(each.next_deadline() for each in (self.queue, self._waiting, self._timers))

    def advance(self) -> None:
        """Act on the passing of time, and on answers from Permit plugins."""
        self.queue.advance()
        self._timers.advance()
        for cycle, failure in self._waiting.settled():
            if failure is None:
                self._start_binding(cycle)
            else:
                self._fail(cycle, failure)

    def step(self) -> bool:
        """Decide on the next pod, as far as Permit. False if no pod is ready."""
        cycle = self._next_cycle()
        if cycle is None:
            return False
        try:
            if cycle.entry.place is not Place.IN_FLIGHT:
                raise pod_gone(Point.FILTER)
            if cycle.entry.fault is not None:
                raise cycle.entry.fault
            cycle.nominated_node = self.cluster.nominated_node(cycle.pod.metadata.uid)
            cycle.node_name = self._chooser.choose(cycle)
            self.queue.leave_flock(cycle.entry)
            self.intake.assume(cycle.pod, cycle.node_name)
            binding.reserve(cycle)
            waits = binding.permit(cycle)
        except StepAside as request:
            self._step_aside(cycle, request)
        except AttemptError as failure:
            self._fail(cycle, failure)
        else:
            if waits:
                self._waiting.hold(cycle, waits)
            else:
                self._start_binding(cycle)
        return True

    def interrupt(self) -> None:
        """Roll back the attempts that wait at Permit. Cancelling a task does so for PreBind."""
        for cycle in self._waiting.empty():
            self._fail(cycle, interrupted(Point.PERMIT))

    def succeed(self, earlier: "Engine") -> None:
        """Take over each pending pod's history from an engine that has stopped."""
        self.queue.succeed(earlier.queue)
        self.intake.reset_nominations(lambda pod: earlier.cluster.nominated_node(pod.uid))

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        self.tasks.append(work)
        self._host.wake()

    def _next_cycle(self) -> Cycle | None:
        if self._returned:
            # It was at the head of the queue when it stepped aside, and keeps that place.
            cycle = self._returned.popleft()
            self.queue.closed_lanes.discard(cycle.entry.lane)
            cycle.resume()
            return cycle
        if (entry := self.queue.pop()) is None:
            return None
        self._attempts += 1
        timed = self._attempts % _TIMED_ATTEMPTS == 1
        return Cycle(entry, self._clock, self.configuration.revision, timed=timed)

    def _step_aside(self, cycle: Cycle, request: StepAside) -> None:
        if cycle.entry.lane:
            # Extenders keep state of their own, and expect one pod at a time.
            self.queue.closed_lanes.add(cycle.entry.lane)
        self.tasks.append(self._work_aside(cycle, request))

    async def _work_aside(self, cycle: Cycle, request: StepAside) -> None:
        try:
            if cycle.resumptions >= MAX_STEPS_ASIDE:
                raise RuntimeError(f"the pod stepped aside {cycle.resumptions} times")
            await request.work()
        except Exception as error:
            by = request if isinstance(request, SteppedAsideError) else None
            point, plugin = (by.point, by.plugin) if by else (Point.FILTER, "extenders")
            cycle.entry.fault = failed(point, plugin, error)
        self._returned.append(cycle)
        self._host.wake()

    def _start_binding(self, cycle: Cycle) -> None:
        if cycle.profile.permit:
            cycle.passed(Point.PERMIT)
        self.binds_due += 1
        self.tasks.append(self._bind(cycle))

    async def _bind(self, cycle: Cycle) -> None:
        try:
            await self._pre_bind(cycle)
            self.committed += 1
            try:
                await self._commit(cycle)
            finally:
                self.committed -= 1
        except AttemptError as failure:
            self._fail(cycle, failure)

    async def _pre_bind(self, cycle: Cycle) -> None:
        # PreBind may wait for minutes, and must not hold up other decisions.
        self.binds_due -= 1
        self._host.wake()
        try:
            await binding.pre_bind(cycle)
        except CancelledError:
            self._fail(cycle, interrupted(Point.PRE_BIND))
            raise
        self._check_still_wanted(cycle)

    async def _commit(self, cycle: Cycle) -> None:
        # Nor must an extender hold them up.
        if not (self._extenders.all and await self._extenders.bind(cycle)):
            self.binds_due += 1
            try:
                await binding.bind(cycle)
            finally:
                self.binds_due -= 1
                self._host.wake()
        cycle.passed(Point.BIND)
        self.queue.remove(cycle.pod.metadata.uid)
        cycle.decision.node = cycle.node_name
        await binding.post_bind(cycle, self._host.plugin_failed)
        cycle.decision.ended_at = self._clock()
        self._host.decided(cycle.decision)

    def _check_still_wanted(self, cycle: Cycle) -> None:
        if cycle.entry.place is not Place.IN_FLIGHT:
            raise pod_gone(Point.BIND)
        if cycle.node_name not in self.cluster.nodes:
            message = f"node {cycle.node_name} was deleted before the pod was bound"
            raise AttemptError(Result.ERROR, ErrorCode.NODE_GONE, Point.BIND, message)

    def _fail(self, cycle: Cycle, failure: AttemptError) -> None:
        entry, decision, uid = cycle.entry, cycle.decision, cycle.pod.uid
        binding.unreserve(cycle, self._host.plugin_failed)
        if uid in self.intake.assumed:
            self.intake.release(uid)
        decision.abandoned = (
            entry.place is not Place.IN_FLIGHT or failure.code is ErrorCode.INTERRUPTED
        )
        if not decision.abandoned:
            if failure.code is ErrorCode.NODE_UNAVAILABLE or failure.code is ErrorCode.POD_REJECTED:
                self.intake.nominate(entry.pod, cycle.nominated_node)
            decision.nominated_node = self.cluster.nominated_node(uid)
            self.queue.requeue(
                entry,
                _blockers(cycle, failure),
                had_reserved=bool(cycle.node_name),
                may_flock=failure.code is ErrorCode.NODE_UNAVAILABLE
                and not (decision.nominated_node or cycle.narrowed),
            )
        cycle.record_failure(failure)
        self._host.decided(decision)
        self._host.wake()


def _blockers(cycle: Cycle, failure: AttemptError) -> list[Blocker]:
    if failure.result is Result.ERROR:
        return []
    if not failure.plugins:
        return [(NO_NODES, None)]
    # A filter's key stands for the pod only where the filter itself refused it.
    by_filter = failure.stage is Point.FILTER
    keys = {stage.name: key for stage, key in cycle.keys.filters} if by_filter else {}
    wakers = cycle.profile.wakers
    # An extender gives no hints.
    blockers = [
        (wakers[name], keys.get(name, cycle.pod.uid)) if name in wakers else (ANY_EVENT, None)
        for name in failure.plugins
    ]
    return list(dict.fromkeys(blockers))
