"""An attempt as the engine sees it."""

from collections.abc import Callable

from berth.engine.decision import Decision, PluginTime
from berth.engine.entry import Entry
from berth.framework.attempt import Attempt
from berth.framework.points import Point


class Cycle(Attempt):
    __slots__ = ("clock", "decision", "entry", "profile", "reserved_plugins")

    def __init__(self, entry: Entry, clock: Callable[[], float], *, timed: bool) -> None:
        super().__init__(entry.pod, entry.attempts)
        self.entry = entry
        self.profile = entry.profile
        self.clock = clock
        #: How many Reserve plugins have been called, and so must be undone.
        self.reserved_plugins = 0
        self.decision = Decision(
            entry.pod,
            entry.profile.name,
            entry.attempts,
            entry.first_queued_at,
            entry.queued_at,
            started_at=clock(),
            plugin_times=[] if timed else None,
        )

    def passed(self, point: Point) -> None:
        self.decision.stages.append((point, self.clock()))

    def time_plugin(self, point: Point, plugin: str, since: float) -> float:
        """Record a plugin's time if this attempt is timed. Returns the next plugin's start."""
        if (times := self.decision.plugin_times) is None:
            return since
        now = self.clock()
        times.append(PluginTime(point, plugin, now - since))
        return now
