"""Rebalance: carries out RebalancePlans, and keeps new pods off the nodes that they empty."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from berth.framework import (
    MAX_SCORE,
    NODES,
    PODS,
    Call,
    Change,
    Column,
    Context,
    Event,
    Hint,
    NodeInfo,
    Plugin,
    Pod,
    Point,
    Reading,
    Status,
)
from berth_plugins.rebalance.args import RebalanceArgs
from berth_plugins.rebalance.descheduler.evictor import WATCHES
from berth_plugins.rebalance.loads.gauge import GAUGE_CALLS
from berth_plugins.rebalance.moving.runner import Runner
from berth_plugins.rebalance.objects import PLANS
from berth_plugins.rebalance.quotas import QUOTAS
from berth_plugins.rebalance.workloads import OWNERS, is_part_of_its_node
from berth_plugins.upstream.preemption.budgets import BUDGETS

_DRAINING = Status.unresolvable("node(s) were being drained by a RebalancePlan")
_STEERED = Status.unresolvable(
    "it replaces a pod that is being moved, and its node is not free yet"
)


@dataclass(frozen=True)
class _ByName:
    names: frozenset[str]
    if_named: int
    otherwise: int

    def __call__(self, node: NodeInfo) -> int:
        return self.if_named if node.name in self.names else self.otherwise


class Rebalance(Plugin):
    api_version = 1
    extension_points = {Point.PRE_ENQUEUE, Point.FILTER, Point.SCORE}
    inseparable = extension_points
    args_type = RebalanceArgs
    watches = (PLANS, BUDGETS, QUOTAS, *OWNERS.values(), *WATCHES)
    calls = (Call("evict", PODS), Call("patch", PLANS, "status"), *GAUGE_CALLS)
    # Above all other scorers together, so that an emptied node is a pod's last resort.
    default_weight = 10_000

    def __init__(self, args: RebalanceArgs, context: Context) -> None:
        super().__init__(args, context)
        self.runner = self.cluster.shared(Runner)
        self.runner.join(context, args)
        self._closures, self._flights = self.runner.closures, self.runner.flights
        self.inputs = (self._closures.signal,)

    @classmethod
    def calls_with(cls, args: RebalanceArgs) -> Sequence[Call]:
        own_plans = (Call("create", PLANS), Call("delete", PLANS)) if args.goals else ()
        return (*cls.calls, *own_plans)

    def observe(self, event: Event[Any]) -> None:
        self.runner.observe(event)

    def pre_enqueue(self, pod: Pod) -> Status | None:
        return _STEERED if self._flights.holds_back(pod) else None

    def filter_key(self, pod: Pod) -> bool | None:
        return None if is_part_of_its_node(pod) else True

    score_key = filter_key

    def filter_column(self, key: bool) -> Column | None:
        names = self._closures.draining
        return self.cluster.per_node(_ByName(names, 1, 0)) if names else None

    def rejection(self, key: bool, code: int) -> Status:
        return _DRAINING

    def score_column(self, key: bool) -> Column | None:
        names = self._closures.avoided
        return self.cluster.per_node(_ByName(names, 0, MAX_SCORE)) if names else None

    def hints(self) -> Sequence[Hint]:
        return [Hint(NODES, Change.ADDED)]

    def readings(self) -> Iterator[Reading]:
        flights = self._flights
        text = "Moves whose destination is held, or whose replacement is not ready yet."
        yield Reading("berth_rebalance_moves_under_way", text, {}, len(flights))
        for outcome, count in flights.outcomes.items():
            text = "Moves that have ended since the configuration was loaded."
            yield Reading("berth_rebalance_moves", text, {"outcome": outcome.value}, count)
