"""The args of Hints."""

from typing import Annotated

from msgspec import Meta

from berth.framework import Args
from berth_plugins.common.prices import Price, PriceTable


class HintsArgs(Args, frozen=True):
    #: For `cheap`. With none, those of the profile's NodeCost are used.
    prices: tuple[Price, ...] = ()
    #: The heat above which a node counts against its zone.
    hot_threshold: Annotated[float, Meta(gt=0, le=1)] = 0.8

    def __post_init__(self) -> None:
        PriceTable(self.prices)
