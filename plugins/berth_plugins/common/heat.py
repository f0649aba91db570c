"""How other plugins of a profile read its heat. Importing this does not turn Heat on."""

from collections import defaultdict
from typing import TYPE_CHECKING

from berth.framework import Cluster, Column, Context, Signal

if TYPE_CHECKING:
    from berth_plugins.load.provider import MetricProvider


class SharedHeat:
    def __init__(self) -> None:
        #: Bumped when `index` is replaced. A plugin that reads it lists this among its `inputs`.
        self.signal = Signal()
        #: Each node's heat, in millionths, with the pods placed since the last sample.
        #: None if the profile does not enable Heat. Read it once all plugins are built.
        self.index: Column | None = None
        #: 1 where that comes from readings, and 0 where it comes from requests.
        self.is_measured: Column | None = None
        #: Not 0 where its filter refuses the node. None if it refuses none.
        self.refusals: Column | None = None
        #: Where its readings come from, and for how many seconds each holds.
        self.source: tuple[MetricProvider, float] | None = None


def heat_of(context: Context) -> SharedHeat:
    return context.cluster.shared(_by_profile)[context.scheduler_name]


def _by_profile(cluster: Cluster) -> defaultdict[str, SharedHeat]:
    return defaultdict(SharedHeat)
