"""The engine: objects go in; work to carry out and decisions come out."""

from collections import deque
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager
from functools import partial

from berth.config.load import Configuration
from berth.engine.actions.gang.action import GangAction
from berth.engine.actions.pod import PodAction
from berth.engine.actions.runs import MAX_PODS, RunAction
from berth.engine.binding.binder import Binder
from berth.engine.binding.recorder import Recorder
from berth.engine.context import PluginContext
from berth.engine.cycle.choosing import Chooser
from berth.engine.events import EventHandlers
from berth.engine.extenders.consulting import Extenders
from berth.engine.extenders.protocol import Extender, ExtenderLink
from berth.engine.host import Host, Tasks
from berth.engine.periodic import Periodic
from berth.engine.profile.profile import Profile
from berth.engine.profile.waker import Waker
from berth.engine.queue.nominator import Nominator
from berth.engine.queue.queued_pod import QueueState
from berth.engine.queue.scheduling_queue import QueueTimes, SchedulingQueue
from berth.engine.rehearsal import Rehearsal
from berth.engine.replica import Pace, SilentHost, dismantle, replicate
from berth.engine.timers import Timers
from berth.errors import InputError
from berth.framework.plugin import Plugin
from berth.model.pod import Pod
from berth.state.cluster_state import ClusterState
from berth.state.kernel import Ints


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
        self._host, self._link, self._seed = host, link, seed
        file = configuration.file
        if file.extenders and link is None:
            raise InputError("extenders can be called only by `berth run`. Remove them.")
        times = QueueTimes(
            file.pod_initial_backoff_seconds, file.pod_max_backoff_seconds, max_unschedulable
        )
        #: Coroutines for the host to run, many at once.
        self.tasks: Tasks = deque()
        self.periodic = Periodic()
        self._timers = Timers(host.now, host.wake)
        self.cluster = cluster = ClusterState(host.plugin_failed, configuration.features)
        self._extenders = extenders = Extenders(
            [Extender(each, link) for each in file.extenders if link], cluster, self._timers
        )
        self.queue = queue = SchedulingQueue(times, host.now, cluster, extenders.lane_of)
        self.nominator = nominator = Nominator(host, cluster, queue)
        recorder = Recorder(host, queue, nominator, configuration.revision)
        self._binder = binder = Binder(
            host, cluster, queue, nominator, recorder, extenders, self.tasks
        )
        self.events = EventHandlers(host, cluster, queue, binder.waiting)
        self.profiles = {
            spec.name: Profile(spec, cluster, partial(self._context, spec.name))
            for spec in configuration.profiles
        }
        self.periodic.is_closed = True
        self.events.serve(self.profiles)
        chooser = Chooser(cluster, extenders, host.now, seed, candidates)
        self._gangs = GangAction(host, queue, nominator, chooser, binder, recorder, self.tasks)
        self._pods = PodAction(host, queue, chooser, binder, recorder, self._gangs, self.tasks)
        self._runs = RunAction(host, queue, chooser, binder)

    @property
    def binds_due(self) -> int:
        return self._binder.binds_due

    @property
    def committed(self) -> int:
        return self._binder.committed

    def plugins(self) -> Iterator[Plugin]:
        for profile in self.profiles.values():
            yield from profile.plugins.values()

    def next_deadline(self) -> float:
        """When `advance` next has something to do."""
        timed = self.queue, self._binder.waiting, self._timers, self._pods.rest
        return min(each.next_deadline() for each in timed)

    def timeouts(self) -> set[float]:
        """When each of the plugins' waits ends, such as that for a hold to lapse."""
        return self._timers.deadlines()

    def advance(self) -> None:
        """Act on the passing of time, and on answers from Permit plugins."""
        self.queue.advance()
        self._timers.advance()
        self._pods.rest.advance()
        self._binder.advance()

    def step(self, most: int = MAX_PODS) -> bool:
        """Do the next short piece of deciding, for at most so many pods. False if there is none.

        The host is woken when a worker has finished.
        """
        began, rest = self._host.now(), self._pods.rest
        if self._runs.is_under_way:
            was_ready = self._runs.finish()
        elif self._gangs.floor:
            was_ready = (
                (not rest.is_on and self._gangs.step(is_idle=False))
                or self._pods.step()
                or (not rest.is_on and self._gangs.step(is_idle=True))
            )
        else:
            is_next = not self._pods.has_resumable
            was_ready = (is_next and self._runs.start(most)) or self._pods.step()
        rest.after_step(self._host.now() - began)
        return was_ready

    def free_memory(self) -> bool:
        """Call it every few seconds. Returns whether the columns now take much less."""
        for profile in self.profiles.values():
            for stage in *profile.filters, *profile.scorers:
                stage.forget_bulky_pods()
        return self.cluster.store.shrink()

    def interrupt(self) -> None:
        """Roll back an open group, and waits at Permit. Cancelling a task does so for PreBind."""
        self._runs.drop()
        self._gangs.interrupt()
        self._binder.interrupt()

    def succeed(self, earlier: "Engine") -> None:
        """Take over each pending pod's history from an engine that has stopped."""
        self.queue.succeed(earlier.queue)
        self.nominator.reset(earlier.nominator.node_of)

    @asynccontextmanager
    async def rehearse(self) -> AsyncIterator[Rehearsal]:
        """A copy of this engine. It shares the event loop, and gives way to this one."""
        host, pace = self._host, Pace(self._host.now, self._is_busy)
        copy = Engine(self.configuration, SilentHost(host), link=self._link, seed=self._seed)
        if self.events.fallback is not None:
            copy.events.fallback = copy.profiles[self.events.fallback.name]
        try:
            await replicate(self.cluster, self.queue, (copy.events, copy.cluster), pace.give_way)
            yield Rehearsal(copy, host.now, self._seed, pace)
        finally:
            for task in copy.tasks:
                task.close()
        await dismantle(copy.cluster, [*copy.plugins(), copy.queue, copy], pace.give_way)

    async def suppose(self, pod: Pod, without: Iterable[Pod]) -> Ints:
        self._gangs.make_way()
        return await Rehearsal(self, self._host.now, self._seed).scores(pod, list(without))

    def _is_busy(self) -> bool:
        return self.binds_due > 0 or self.queue.sizes[QueueState.ACTIVE] > 0

    def _context(self, scheduler_name: str, plugin_name: str, waker: Waker) -> PluginContext:
        return PluginContext(
            scheduler_name,
            plugin_name,
            self.cluster,
            self._host.api,
            self._extenders.unchecked_resources,
            self._host,
            waker,
            self.queue,
            self.nominator,
            self.events,
            self._binder,
            self._timers,
            self.periodic,
            self.tasks,
            self,
        )
