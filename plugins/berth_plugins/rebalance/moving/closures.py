"""The nodes that plans keep new pods off."""

from collections.abc import Callable, Iterable

from berth.framework import Signal
from berth_plugins.rebalance.names import GoalName
from berth_plugins.rebalance.objects import Phase, RebalancePlan


class Closures:
    """Only a drain refuses pods. Nobody should wait, or be preempted, for the sake of packing."""

    def __init__(self, on_opened: Callable[[], None]) -> None:
        self._on_opened = on_opened
        self.signal = Signal()
        #: These take no new pods.
        self.draining = frozenset[str]()
        #: These take only those that fit nowhere else.
        self.avoided = frozenset[str]()

    def follow(self, plans: Iterable[RebalancePlan], wall_time: float) -> None:
        before, draining, avoided = self.draining, set[str](), set[str]()
        for plan in plans:
            if plan.status.phase is Phase.RUNNING:
                avoided.update(plan.course.empties)
                if plan.spec.request.goal is GoalName.DRAIN:
                    draining.update(plan.course.empties, plan.spec.request.nodes or ())
            elif wall_time < plan.status.keep_empty_until:
                avoided.update(plan.status.emptied)
        if draining != before or avoided != self.avoided:
            self.draining, self.avoided = frozenset(draining), frozenset(avoided)
            self.signal.bump()
            if before - draining:
                self._on_opened()
