"""The args of Hints."""

from typing import Annotated

from msgspec import Meta

from berth.framework import Args
from berth_plugins.common.prices import Price, PriceTable
from berth_plugins.hints.policies.terms import DEFAULT_CONFIG_MAP, terms_resources


class HintsArgs(Args, frozen=True):
    #: For `cheap`. With none, those of the profile's NodeCost are used.
    prices: tuple[Price, ...] = ()
    #: The heat above which a node counts against its zone.
    hot_threshold: Annotated[float, Meta(gt=0, le=1)] = 0.8
    #: `NAMESPACE/NAME` of the operator's own terms, or "" for none.
    terms_config_map: str = DEFAULT_CONFIG_MAP

    def __post_init__(self) -> None:
        PriceTable(self.prices)
        terms_resources(self.terms_config_map)
