"""What each node costs, for the map of `berth ui`."""

from contextlib import suppress
from typing import cast

from berth.framework import NodeFigure, NodeGauge
from berth_plugins.common.node_facts import BadAnnotationError, annotated_figure
from berth_plugins.common.prices import HOURLY_PRICE, PriceTable
from berth_plugins.cost.node_cost import NodeCostArgs

_NONE = f"No node has a price. Annotate nodes with {HOURLY_PRICE}, or give NodeCost its prices."


class HourlyPrice(NodeGauge):
    label = "Price an hour"

    async def read(self) -> NodeFigure:
        args = cast(NodeCostArgs, self.source.args("NodeCost") or NodeCostArgs())
        table, prices = PriceTable(args.prices), {}
        for name, info in self.source.cluster.nodes.items():
            price = None
            with suppress(BadAnnotationError):
                price = annotated_figure(info.node, HOURLY_PRICE)
            if (price := table.listed(info.node) if price is None else price) is not None:
                prices[name] = price
        return NodeFigure(prices, "" if prices else _NONE)
