"""What plugins share during one attempt, and its timeline."""

from collections.abc import Callable
from typing import NamedTuple

from berth.engine.cycle.results import Deferred
from berth.engine.decision import PluginTime
from berth.engine.failure import AttemptError, failed, pod_gone
from berth.engine.profile.profile import BindingCycle, Profile
from berth.engine.queue.queued_pod import QueuedPodInfo, QueueState
from berth.framework.attempt import Attempt
from berth.framework.points import Point

_MAX_DEFERRALS = 100


class Domain(NamedTuple):
    """Nodes that a group's member is confined to."""

    #: For messages, such as `rack=7`.
    name: str
    nodes: frozenset[str]


class CycleState(Attempt, kw_only=True):
    queued: QueuedPodInfo
    clock: Callable[[], float]
    started_at: float
    #: Each stage that has run, and when it ended.
    stages: tuple[tuple[Point, float], ...] = ()
    #: None unless this attempt's plugins are timed.
    plugin_times: list[PluginTime] | None = None
    #: The nodes that the pod's group is confined to.
    domain: Domain | None = None
    #: The plugins to call once a node is chosen, and how many have been called at Reserve.
    binding: BindingCycle
    reserved: int = 0
    deferrals: int = 0

    @property
    def profile(self) -> Profile:
        return self.queued.profile

    @property
    def seconds_queued(self) -> float:
        return self.started_at - self.queued.first_queued_at

    def obstacle(self) -> AttemptError | None:
        """Why the attempt cannot go on."""
        if self.queued.place is not QueueState.IN_FLIGHT:
            return pod_gone(Point.FILTER)
        return self.queued.fault

    async def work_off(self, deferred: Deferred) -> None:
        """A failure is kept as an `obstacle`."""
        try:
            if self.deferrals >= _MAX_DEFERRALS:
                raise RuntimeError(f"the pod stepped aside {self.deferrals} times")
            await deferred.work()
        except Exception as error:
            self.queued.fault = failed(deferred.point, deferred.plugin, error)

    def resume(self) -> None:
        """Start again after stepping aside. The time away counts towards Filter."""
        self.deferrals += 1
        self.stages = self.stages[:1]
        self.notes.clear()
        if self.queued.changed_in_flight:
            self.queued.changed_in_flight = False
            self.pod = self.queued.pod
            self.data.clear()

    def passed(self, point: Point) -> None:
        if not self.stages or self.stages[-1][0] is not point:
            self.stages += ((point, self.clock()),)

    def start_timing(self) -> float | None:
        """None unless this attempt's plugins are timed."""
        return None if self.plugin_times is None else self.clock()

    def time_plugin(self, point: Point, plugin: str, since: float) -> float:
        """Record a plugin's time. Returns the next plugin's start."""
        now = self.clock()
        if self.plugin_times is not None:
            self.plugin_times.append(PluginTime(point, plugin, now - since))
        return now
