"""What `cheap` compares."""

from berth.framework import Column, Context, NodeInfo
from berth_plugins.common.node_facts import CapacityType, capacity_type
from berth_plugins.common.prices import PriceTable, price_tables
from berth_plugins.hints.args import HintsArgs

#: What a core is taken to cost when no node has a price.
_NOMINAL_COSTS: dict[CapacityType, int] = {"spot": 3, "reserved": 6, "on-demand": 10}
_HIGHEST_COST = 2**60


class CoreCosts:
    def __init__(self, args: HintsArgs, context: Context) -> None:
        self._context = context
        self._cluster = context.cluster
        self._prices = PriceTable(args.prices) if args.prices else None
        self._costs = self._cluster.per_node(self._cost_of_a_core)

    def column(self) -> Column:
        """0 means unknown. It holds until a node changes."""
        return self._costs if self._costs.values.any() else self._cluster.per_node(_nominal_cost)

    def _cost_of_a_core(self, info: NodeInfo) -> int:
        """In billionths. A free node costs 1."""
        table = self._prices or self._cluster.shared(price_tables)[self._context.scheduler_name]
        if (price := table.price_of(info.node, self._context)) is None:
            return 0
        cost = price * 1e12 / max(info.allocatable.get("cpu", 0), 1)
        return min(max(round(cost), 1), _HIGHEST_COST)


def _nominal_cost(info: NodeInfo) -> int:
    return _NOMINAL_COSTS[capacity_type(info.node)]
