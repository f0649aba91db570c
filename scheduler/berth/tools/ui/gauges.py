"""Reads the figures that installed packages offer for each node, such as its price."""

import asyncio
import math
import time
from collections.abc import Iterator, Sequence
from importlib.metadata import entry_points
from typing import Any

from berth.config.load import Configuration
from berth.framework.gauges import NodeFigure, NodeGauge
from berth.framework.plugin import Args
from berth.model.meta import ObjectT, Resource
from berth.state.cluster_state import ClusterState
from berth.tools.ui.feeds import Feed
from berth.tools.ui.picture import Picture

ENTRY_POINT_GROUP = "berth.gauges"
#: metrics-server measures this often.
_KEPT_SECONDS = 15.0


def installed_gauges() -> tuple[dict[str, type[NodeGauge]], list[str]]:
    """By name, with a sentence for each that cannot be loaded."""
    found, notes = {}, []
    for entry in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda each: each.name):
        try:
            if not issubclass(gauge := entry.load(), NodeGauge):
                raise TypeError("it must be a subclass of berth.framework.NodeGauge")
            found[entry.name] = gauge
        except Exception as error:
            notes.append(f"The gauge {entry.name} is left out: {error}. Repair its package.")
    return found, notes


class Gauges:
    """A `GaugedCluster`. A gauge is read only while a page shades by it."""

    def __init__(
        self,
        gauges: dict[str, type[NodeGauge]],
        configuration: Configuration,
        feed: Feed,
        picture: Picture,
    ) -> None:
        self._types, self._configuration = gauges, configuration
        self._feed, self._picture, self.is_live = feed, picture, feed.is_live
        self.cluster = ClusterState(_raise, configuration.features)
        self._read: dict[str, tuple[float, NodeFigure]] = {}
        self._lock = asyncio.Lock()

    def offered(self) -> Iterator[dict[str, object]]:
        for name, gauge in self._types.items():
            yield {"name": name, "label": gauge.label, "is_share": gauge.is_share}

    async def read(self, name: str) -> NodeFigure | None:
        if name not in self._types:
            return None
        async with self._lock:
            self._follow_nodes()
            if name not in self._read or self._read[name][0] < time.monotonic():
                self._read[name] = time.monotonic() + _KEPT_SECONDS, await self._figure(name)
            return self._read[name][1]

    def args(self, plugin: str) -> Args | None:
        profiles = self._configuration.profiles
        return next((p.plugins[plugin].args for p in profiles if plugin in p.plugins), None)

    async def list(self, resource: Resource[ObjectT]) -> Sequence[ObjectT]:
        return await self._feed.list(resource)

    async def _figure(self, name: str) -> NodeFigure:
        try:
            values, problem = await self._types[name](self).read()
        except Exception as error:
            return NodeFigure({}, f"The gauge {name} failed: {error!r}")
        known = self._picture.nodes
        values = {n: round(v, 4) for n, v in values.items() if n in known and math.isfinite(v)}
        return NodeFigure(values, problem)

    def _follow_nodes(self) -> None:
        nodes, held = self._picture.nodes, self.cluster.nodes
        gone = held.keys() - nodes.keys()
        new = [n for name, n in nodes.items() if name not in held or held[name].node is not n]
        for name in gone:
            self.cluster.remove_node(name)
        for node in new:
            self.cluster.put_node(node)
        if gone or new:
            self._read.clear()


def kinds_of(gauges: dict[str, type[NodeGauge]]) -> Sequence[Resource[Any]]:
    return [kind for each in gauges.values() for kind in each.kinds]


def _raise(error: Exception) -> None:
    raise error
