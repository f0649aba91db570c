"""The engine: objects go in; bindings to carry out and decisions come out."""

from collections import deque
from collections.abc import Coroutine
from functools import partial
from typing import Any, Protocol

from berth.config.load import Configuration
from berth.engine import binding
from berth.engine.choosing import Chooser
from berth.engine.context import PluginContext
from berth.engine.cycle import Cycle
from berth.engine.decision import Decision, ErrorCode, Result
from berth.engine.entry import Place
from berth.engine.failure import AttemptError
from berth.engine.permits import WaitingRoom
from berth.engine.profile import Profile
from berth.engine.queue import QueueTimes, SchedulingQueue
from berth.engine.wakeups import NO_NODES, Blocker
from berth.framework.api import Api
from berth.framework.events import Event
from berth.framework.plugin import Plugin
from berth.framework.points import Point
from berth.model.meta import KubeObject, Resource
from berth.model.node import NODES, Node
from berth.model.pod import PODS, Pod
from berth.state.cluster import ClusterState

_TIMED_ATTEMPTS = 10


class Host(Protocol):
    """What runs the engine: the daemon, or the test harness."""

    @property
    def api(self) -> Api: ...

    def now(self) -> float:
        """Monotonic seconds."""

    def wake(self) -> None:
        """There may be new work for `Engine.step`, or an earlier deadline."""

    def decided(self, decision: Decision) -> None: ...

    def plugin_failed(self, error: Exception) -> None:
        """A plugin raised where no attempt could be failed for it."""


class Engine:
    def __init__(
        self,
        configuration: Configuration,
        host: Host,
        *,
        seed: int = 0,
        candidates: int = 3,
        max_unschedulable: float = QueueTimes().max_unschedulable,
    ) -> None:
        self._host = host
        self._clock = host.now
        file = configuration.file
        times = QueueTimes(
            file.pod_initial_backoff_seconds, file.pod_max_backoff_seconds, max_unschedulable
        )
        self.cluster = ClusterState(host.plugin_failed)
        self.queue = SchedulingQueue(times, host.now, host.plugin_failed)
        self.waiting = WaitingRoom(host.now)
        self.chooser = Chooser(self.cluster, seed, candidates)
        self.profiles = {
            spec.name: Profile(spec, self.cluster, partial(self._context, spec.name))
            for spec in configuration.profiles
        }
        #: The kinds of object to feed in, besides pods and nodes, and who observes each.
        self.watched: dict[Resource[Any], list[Plugin]] = {}
        for profile in self.profiles.values():
            for plugin in profile.plugins.values():
                for resource in plugin.watches:
                    self.watched.setdefault(resource, []).append(plugin)
        #: Coroutines for the host to run, many at once.
        self.tasks: deque[Coroutine[Any, Any, None]] = deque()
        #: Pods that are past Permit and not yet bound, less those that wait in PreBind.
        self.binds_due = 0
        #: The UIDs of the pods that count against a node that the API server has not confirmed.
        self.assumed: set[str] = set()
        self._attempts = 0

    def put(self, resource: Resource[Any], item: KubeObject) -> None:
        """An object was added or has changed."""
        if isinstance(item, Pod):
            self._put_pod(item)
        elif isinstance(item, Node):
            old = self.cluster.put_node(item)
            if old is None or not item.schedules_like(old):
                self.queue.notify(Event(NODES, old, item))
        else:
            self._announce(Event(resource, self.cluster.objects(resource).put(item), item))
        self._host.wake()

    def delete(self, resource: Resource[Any], item: KubeObject) -> None:
        if isinstance(item, Pod):
            self._withdraw(item.uid)
            self._release(item.uid)
        elif isinstance(item, Node):
            if (node := self.cluster.remove_node(item.name)) is not None:
                self.queue.notify(Event(NODES, node, None))
        elif (old := self.cluster.objects(resource).remove(item)) is not None:
            self._announce(Event(resource, old, None))
        self._host.wake()

    def next_deadline(self) -> float:
        """When `advance` next has something to do."""
        return min(self.queue.next_deadline(), self.waiting.next_deadline())

    def advance(self) -> None:
        """Act on the passing of time, and on answers from Permit plugins."""
        self.queue.advance()
        for cycle, failure in self.waiting.settled():
            if failure is None:
                self._start_binding(cycle)
            else:
                self._fail(cycle, failure)

    def step(self) -> bool:
        """Decide on the next pod, as far as Permit. False if no pod is ready."""
        entry = self.queue.pop()
        if entry is None:
            return False
        cycle = Cycle(entry, self._clock, timed=self._attempts % _TIMED_ATTEMPTS == 0)
        self._attempts += 1
        try:
            if entry.fault is not None:
                raise entry.fault
            self._assume(cycle, self.chooser.choose(cycle))
            binding.reserve(cycle)
            waits = binding.permit(cycle)
        except AttemptError as failure:
            self._fail(cycle, failure)
            return True
        if waits:
            self.waiting.hold(cycle, waits)
        else:
            self._start_binding(cycle)
        return True

    def _context(self, profile: str, plugin: str) -> PluginContext:
        host = self._host
        return PluginContext(
            plugin, profile, self.cluster, host.api, host.now, self.waiting, host.wake
        )

    def _announce(self, event: Event[Any]) -> None:
        for plugin in self.watched.get(event.resource, ()):
            try:
                plugin.observe(event)
            except Exception as error:
                self._host.plugin_failed(error)
        self.queue.notify(event)

    def _put_pod(self, pod: Pod) -> None:
        uid, node_name = pod.metadata.uid, pod.spec.node_name
        if pod.status.phase in ("Succeeded", "Failed"):
            self.delete(PODS, pod)
        elif node_name:
            self._withdraw(uid)
            placed = self.cluster.placements.get(uid)
            if placed is not None and placed.node_name != node_name:
                self._release(uid)
            self.assumed.discard(uid)
            self.queue.notify(Event(PODS, self.cluster.put_pod(pod, node_name), pod))
        elif pod.terminating:
            self._withdraw(uid)
        elif (entry := self.queue.entries.get(uid)) is not None:
            self.queue.update(entry, pod)
        elif uid not in self.assumed and (profile := self.profiles.get(pod.spec.scheduler_name)):
            self.queue.add(pod, profile)

    def _withdraw(self, uid: str) -> None:
        """The pod no longer needs a node."""
        if self.queue.remove(uid) is not None and len(self.waiting):
            self.waiting.reject(uid, _pod_gone(Point.PERMIT))

    def _assume(self, cycle: Cycle, node_name: str) -> None:
        cycle.node_name = node_name
        self.assumed.add(cycle.pod.metadata.uid)
        self.cluster.put_pod(cycle.pod, node_name)
        self.queue.notify(Event(PODS, None, cycle.pod))

    def _release(self, uid: str) -> None:
        self.assumed.discard(uid)
        if (pod := self.cluster.remove_pod(uid)) is not None:
            self.queue.notify(Event(PODS, pod, None))

    def _start_binding(self, cycle: Cycle) -> None:
        if cycle.profile.permit:
            cycle.passed(Point.PERMIT)
        self.binds_due += 1
        self.tasks.append(self._bind(cycle))

    async def _bind(self, cycle: Cycle) -> None:
        try:
            # PreBind may wait for minutes, and must not hold up other decisions.
            self.binds_due -= 1
            self._host.wake()
            await binding.pre_bind(cycle)
            self._check_still_wanted(cycle)
            self.binds_due += 1
            try:
                await binding.bind(cycle)
            finally:
                self.binds_due -= 1
                self._host.wake()
        except AttemptError as failure:
            self._fail(cycle, failure)
            return
        self.queue.remove(cycle.pod.metadata.uid)
        cycle.decision.node = cycle.node_name
        await binding.post_bind(cycle, self._host.plugin_failed)
        cycle.decision.ended_at = self._clock()
        self._host.decided(cycle.decision)

    def _check_still_wanted(self, cycle: Cycle) -> None:
        if cycle.entry.place is not Place.IN_FLIGHT:
            raise _pod_gone(Point.BIND)
        if cycle.node_name not in self.cluster.nodes:
            message = f"node {cycle.node_name} was deleted before the pod was bound"
            raise AttemptError(Result.ERROR, ErrorCode.NODE_GONE, Point.BIND, message)

    def _fail(self, cycle: Cycle, failure: AttemptError) -> None:
        entry, decision = cycle.entry, cycle.decision
        binding.unreserve(cycle, self._host.plugin_failed)
        if cycle.pod.uid in self.assumed:
            self._release(cycle.pod.uid)
        decision.abandoned = entry.place is not Place.IN_FLIGHT
        if not decision.abandoned:
            self.queue.requeue(entry, _blockers(cycle, failure), had_reserved=bool(cycle.node_name))
        if all(point is not failure.stage for point, _ in decision.stages):
            cycle.passed(failure.stage)
        # Views compare the condition that they would write with the pod's newest.
        decision.pod = entry.pod
        decision.result = failure.result
        decision.message = str(failure)
        decision.error_code = failure.code
        decision.failed_stage = failure.stage
        decision.failed_plugins = failure.plugins
        if failure.code is ErrorCode.PLUGIN_ERROR:
            decision.exception = failure.__cause__
        decision.ended_at = self._clock()
        self._host.decided(decision)
        self._host.wake()


def _pod_gone(stage: Point) -> AttemptError:
    message = "the pod was deleted, or bound by someone else, during the attempt"
    return AttemptError(Result.ERROR, ErrorCode.POD_GONE, stage, message)


def _blockers(cycle: Cycle, failure: AttemptError) -> list[Blocker]:
    if failure.result is Result.ERROR:
        return []
    if not failure.plugins:
        return [(NO_NODES, None)]
    # A filter's key stands for the pod only where the filter itself refused it.
    by_filter = failure.stage is Point.FILTER
    keys = {stage.name: key for stage, key in cycle.entry.keys.filters} if by_filter else {}
    wakers = cycle.profile.wakers
    return [(wakers[name], keys.get(name, cycle.pod.uid)) for name in failure.plugins]
