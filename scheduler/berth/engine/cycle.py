"""An attempt as the engine sees it."""

from collections.abc import Callable

from berth.engine.decision import Decision, ErrorCode, PluginTime
from berth.engine.entry import Entry
from berth.engine.failure import AttemptError
from berth.engine.profile import Keys
from berth.framework.attempt import Attempt
from berth.framework.points import Point


class Cycle(Attempt):
    __slots__ = (
        "clock",
        "decision",
        "entry",
        "narrowed",
        "profile",
        "reserved_plugins",
        "resumptions",
    )

    def __init__(
        self, entry: Entry, clock: Callable[[], float], revision: str, *, timed: bool
    ) -> None:
        super().__init__(entry.pod, entry.attempts)
        self.entry = entry
        self.profile = entry.profile
        self.clock = clock
        #: How many Reserve plugins have been called, and so must be undone.
        self.reserved_plugins = 0
        self.resumptions = 0
        #: Whether PreFilter left only some nodes.
        self.narrowed = False
        self.decision = Decision(
            entry.pod,
            entry.profile.name,
            revision,
            entry.attempts,
            entry.first_queued_at,
            entry.queued_at,
            started_at=clock(),
            plugin_times=[] if timed else None,
        )

    @property
    def keys(self) -> Keys:
        return self.entry.keys

    def resume(self) -> None:
        """Start again after stepping aside. The time away counts towards Filter."""
        self.resumptions += 1
        del self.decision.stages[1:]
        if self.entry.changed_in_flight:
            self.entry.changed_in_flight = False
            self.pod = self.entry.pod
            self.data.clear()

    def passed(self, point: Point) -> None:
        stages = self.decision.stages
        if not stages or stages[-1][0] is not point:
            stages.append((point, self.clock()))

    def record_failure(self, failure: AttemptError) -> None:
        decision = self.decision
        if all(point is not failure.stage for point, _ in decision.stages):
            self.passed(failure.stage)
        decision.pod = self.entry.pod
        decision.result = failure.result
        decision.message = str(failure)
        decision.error_code = failure.code
        decision.failed_stage = failure.stage
        decision.failed_plugins = failure.plugins
        if failure.code is ErrorCode.PLUGIN_ERROR:
            decision.exception = failure.__cause__
        decision.ended_at = self.clock()

    def time_plugin(self, point: Point, plugin: str, since: float) -> float:
        """Record a plugin's time if this attempt is timed. Returns the next plugin's start."""
        if (times := self.decision.plugin_times) is None:
            return since
        now = self.clock()
        times.append(PluginTime(point, plugin, now - since))
        return now
