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
        self._drains: dict[str, tuple[str, ...]] = {}
        self._given_up = set[str]()

    def follow(self, plans: Iterable[RebalancePlan], wall_time: float) -> None:
        avoided, self._drains = set[str](), {}
        for plan in plans:
            if plan.status.phase is Phase.RUNNING:
                avoided.update(plan.course.empties)
                if plan.spec.request.goal is GoalName.DRAIN:
                    self._drains[plan.uid] = plan.course.empties
            elif wall_time < plan.status.keep_empty_until:
                avoided.update(plan.status.emptied)
        self._given_up &= self._drains.keys()
        self._set(frozenset(avoided))

    def give_up(self, plan_uid: str) -> bool:
        """Let a drain's nodes take pods again. False if they did already."""
        if plan_uid not in self._drains or plan_uid in self._given_up:
            return False
        self._given_up.add(plan_uid)
        self._set(self.avoided)
        return True

    def _set(self, avoided: frozenset[str]) -> None:
        drains = (names for uid, names in self._drains.items() if uid not in self._given_up)
        before, draining = self.draining, frozenset[str]().union(*drains)
        if (draining, avoided) != (before, self.avoided):
            self.draining, self.avoided = draining, avoided
            self.signal.bump()
            if before - draining:
                self._on_opened()
