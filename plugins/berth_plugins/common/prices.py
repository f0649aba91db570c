"""What a node costs by the hour."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from typing import Annotated

from msgspec import Meta

from berth.framework import NODES, Args, Cluster, Context, FieldError, Node
from berth_plugins.common.node_facts import (
    INSTANCE_TYPE,
    MAX_FIGURE,
    REGION,
    BadAnnotationError,
    CapacityType,
    annotated_figure,
    capacity_type,
)

HOURLY_PRICE = "berth.scheduler/hourly-price"


class Price(Args, frozen=True):
    """A field that is left out matches every node."""

    hourly: Annotated[float, Meta(ge=0, le=MAX_FIGURE)]
    instance_type: str | None = None
    capacity_type: CapacityType | None = None
    region: str | None = None


class PriceTable:
    def __init__(self, prices: Sequence[Price] = ()) -> None:
        """Raises `FieldError`, with a path that starts at `prices`."""
        self._hourly: dict[tuple[str | None, ...], float] = {}
        for index, each in enumerate(prices):
            key = each.instance_type, each.capacity_type, each.region
            if key in self._hourly:
                problem = "an earlier price has the same instanceType, capacityType and region."
                raise FieldError(f"prices[{index}]", f"{problem} Keep one.")
            self._hourly[key] = each.hourly

    def price_of(self, node: Node, context: Context | None = None) -> float | None:
        """From the node's annotation, else the most specific entry. None if it is not known."""
        try:
            if (price := annotated_figure(node, HOURLY_PRICE)) is not None:
                return price
        except BadAnnotationError as error:
            if context is not None:
                context.warn(NODES, node, error.REASON, str(error))
        facts = node.labels.get(INSTANCE_TYPE), capacity_type(node), node.labels.get(REGION)
        keys = product(*((fact, None) for fact in facts))
        return next((self._hourly[key] for key in keys if key in self._hourly), None)


def price_tables(cluster: Cluster) -> defaultdict[str, PriceTable]:
    """For `cluster.shared`: NodeCost's table by profile, for other plugins to read."""
    return defaultdict(PriceTable)
