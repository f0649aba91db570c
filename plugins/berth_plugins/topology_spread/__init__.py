"""Spreads matching pods over zones, nodes or any other label's values."""

from berth_plugins.topology_spread.plugin import PodTopologySpread

__all__ = ["PodTopologySpread"]
