"""What each node costs, for the map of `berth ui`."""

from typing import cast

from berth.framework import NodeFigure, NodeGauge
from berth_plugins.common.prices import HOURLY_PRICE, PriceTable
from berth_plugins.cost.node_cost import NodeCostArgs

_NONE = f"No node has a price. Annotate nodes with {HOURLY_PRICE}, or give NodeCost its prices."


class HourlyPrice(NodeGauge):
    label = "Price an hour"

    async def read(self) -> NodeFigure:
        args = cast(NodeCostArgs, self.source.args("NodeCost") or NodeCostArgs())
        table, prices = PriceTable(args.prices), {}
        for name, info in self.source.cluster.nodes.items():
            if (price := table.price_of(info.node)) is not None:
                prices[name] = price
        return NodeFigure(prices, "" if prices else _NONE)
