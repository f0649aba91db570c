"""What nodes really use, for the map of `berth ui`."""

import time
from typing import ClassVar, cast

from berth.framework import NodeFigure, NodeGauge
from berth_plugins.load.args import HeatArgs
from berth_plugins.load.metrics_api import NODE_METRICS, read_metrics_api
from berth_plugins.load.prometheus import Prometheus
from berth_plugins.load.series import CPU, MEMORY, RESOURCES, Answer

_NONE = "No node has a recent reading. Install metrics-server, or give Heat a Prometheus address."


class _Use(NodeGauge):
    """From the source that Heat or TargetLoadPacking is configured with, or else metrics.k8s.io."""

    is_share = True
    kinds = (NODE_METRICS,)
    signal: ClassVar[int]

    async def read(self) -> NodeFigure:
        answer, nodes, values = await self._answer(), self.source.cluster.nodes, {}
        args = cast(HeatArgs, self.source.args("Heat") or HeatArgs())
        oldest = time.time() - args.max_age_seconds if self.source.is_live else 0
        for series in (each for each in answer.series if each.signal == self.signal):
            for name, value, taken in zip(series.names, series.values, series.times, strict=True):
                size = (
                    nodes[name].node.allocatable.get(RESOURCES[self.signal]) if name in nodes else 0
                )
                if size and not taken < oldest:
                    values[name] = float(value / size if series.is_amount else value)
        return NodeFigure(values, answer.problem or ("" if values else _NONE))

    async def _answer(self) -> Answer:
        source = self.source
        args = cast(HeatArgs, source.args("Heat") or source.args("TargetLoadPacking") or HeatArgs())
        if source.is_live and args.metric_provider.is_prometheus:
            prometheus = Prometheus(args.metric_provider, source.cluster, [self.signal])
            return await prometheus.read(time.time())
        return await read_metrics_api(source)


class CpuUse(_Use):
    label, signal = "Measured CPU", CPU


class MemoryUse(_Use):
    label, signal = "Measured memory", MEMORY
