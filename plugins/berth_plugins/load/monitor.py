"""Samples a source, and works out how loaded each node is, with or without a reading."""

import asyncio
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from berth.framework import Context, Node
from berth.framework.kernels import Ints
from berth_plugins.load.coverage import Coverage
from berth_plugins.load.forecast import Forecaster
from berth_plugins.load.metrics_api import read_metrics_api
from berth_plugins.load.newcomers import Estimate, Newcomers
from berth_plugins.load.node_facts import capacity_of
from berth_plugins.load.prometheus import Prometheus
from berth_plugins.load.provider import MetricProvider
from berth_plugins.load.readings import Readings
from berth_plugins.load.series import LATENCY, RESOURCES, Flags, Floats, Series

_NODES_AT_ONCE = 200
# In a cluster that is nearly empty, use over requests says more of the nodes than of the pods.
_LEAST_USE, _MOST_USE = 0.1, 2.0


@dataclass(frozen=True)
class Sampling:
    provider: MetricProvider
    signals: Collection[int]
    estimate: Estimate
    max_age: float
    #: How long a new pod takes to reach its usual use.
    startup: float
    #: Whether a pod then shows by degrees, over the window that a reading averages.
    shows_by_degrees: bool = True
    #: The seconds of latency that count as 1.
    full_latency: float = 1.0
    forecaster: Forecaster | None = None
    horizon: float = 0.0


class Picture(NamedTuple):
    """The cluster's load at one sample. Arrays are `[signal, row]`."""

    #: Whether there is a reading that is recent enough.
    is_measured: Flags
    #: From 0 to 1: the reading or its forecast. Without one, it is what the node's pods ask for
    #: at `use_of_estimate`, or 0 for a signal that pods do not request.
    levels: Floats
    #: For each resource, how much of the estimates of a node's pods its level stands for.
    covered: Floats
    #: For each resource, what the measured nodes use for each unit that is estimated.
    use_of_estimate: tuple[float, ...]
    #: Why the source could not be read, or "".
    problem: str


class Monitor:
    """A row of zeros, as a new node has, leaves the node to be judged by its pods' estimates."""

    def __init__(self, context: Context, sampling: Sampling) -> None:
        cluster = self._cluster = context.cluster
        self._context = context
        self._sampling = sampling
        self._readings = Readings(sampling.max_age)
        self._newcomers = Newcomers(context, sampling.estimate, sampling.startup)
        self._prometheus = None
        if sampling.provider.is_prometheus:
            self._prometheus = Prometheus(sampling.provider, cluster, sampling.signals)
        self._covering: Floats = np.empty((len(RESOURCES), 0))
        #: By resource, each node's size, and the sum of its pods' estimates.
        self.capacity = [cluster.node_tally(capacity_of).column(name) for name in RESOURCES]
        self.estimated = [cluster.pod_tally(sampling.estimate).column(name) for name in RESOURCES]
        #: What was last published. `covered` is by resource.
        self._columns = [cluster.new_column() for _ in range(2 + len(RESOURCES))]
        self.level, self.is_measured, *self.covered = self._columns
        self.coverage = Coverage(context)
        cluster.node_tally(_own_name).listen(self._note_node)

    def publish(self, picture: Picture, level: Floats, is_measured: Flags) -> None:
        arrays: list[Floats] = [level, is_measured.astype(float), *picture.covered]
        for column, values in zip(self._columns, arrays, strict=True):
            column.fill(np.rint(values).astype(np.int64))
        self.coverage.note(is_measured, picture.problem)

    async def sample(self) -> Picture:
        context = self._context
        self._newcomers.is_listing = False
        if self._prometheus is not None and context.is_live:
            answer = await self._prometheus.read(context.wall_time())
        else:
            answer = await read_metrics_api(context.api)
        for series in answer.series:
            if series.signal in self._sampling.signals:
                await self._forecast(series.signal, self._record(series))
                await asyncio.sleep(0)
        now = context.wall_time()
        await self._work_out_cover(now)
        return self._picture(now, answer.problem)

    def _note_node(self, name: str, present: bool) -> None:
        if not present:
            row = self._cluster.nodes[name].row
            self._readings.clear(row)
            self._covering[:, row : row + 1] = 0
            for column in self._columns:
                column.set(row, 0)

    def _record(self, series: Series) -> Ints:
        nodes, signal = self._cluster.nodes, series.signal
        rows = np.array([info.row if (info := nodes.get(n)) else -1 for n in series.names], int)
        values = series.values
        if series.is_amount:
            size = self.capacity[signal].values[rows]
            values = values / np.where(size > 0, size, np.nan)
        elif signal == LATENCY:
            values = values / self._sampling.full_latency
        good = (rows >= 0) & np.isfinite(values) & (values >= 0)
        self._readings.widen(len(self._cluster.live.values))
        return self._readings.record(
            signal,
            rows[good],
            np.minimum(values[good], 1),
            series.times[good],
            series.windows[good],
            self._context.wall_time(),
        )

    async def _forecast(self, signal: int, rows: Ints) -> None:
        readings, sampling = self._readings, self._sampling
        rows = rows[~np.isnan(readings.spacing[signal, rows])]
        if sampling.forecaster is None or not rows.size:
            return
        steps = max(round(sampling.horizon / max(readings.spacing[signal, rows].mean(), 1)), 1)
        predict = partial(sampling.forecaster.predict, readings.history[signal, rows], steps)
        readings.expected[signal, rows] = await self._context.compute(predict)

    async def _work_out_cover(self, now: float) -> None:
        """Pods that come later add to `estimated` alone, so they count with no further work."""
        readings, nodes = self._readings, self._cluster.nodes
        self._covering = np.array([each.values for each in self.estimated], float)
        readings.widen(width := self._covering.shape[1])
        usable = readings.usable(now)[: len(RESOURCES)]
        taken_at = np.where(usable, readings.taken_at[: len(RESOURCES)], now).min(axis=0).tolist()
        usable &= self._sampling.shows_by_degrees
        windows = np.where(usable, readings.window[: len(RESOURCES)], 0).max(axis=0).tolist()
        names = list(self._newcomers.by_node)
        for start in range(0, len(names), _NODES_AT_ONCE):
            if start:
                await asyncio.sleep(0)
            part = [nodes.get(name) for name in names[start : start + _NODES_AT_ONCE]]
            found = [node for node in part if node is not None and node.row < width]
            if rows := [node.row for node in found]:
                unseen = [
                    self._newcomers.unseen(n.name, taken_at[n.row], windows[n.row]) for n in found
                ]
                estimated = np.array([each.values[rows] for each in self.estimated])
                self._covering[:, rows] = np.maximum(estimated - np.array(unseen).T, 0)

    def _picture(self, now: float, problem: str) -> Picture:
        readings, covered = self._readings, self._covering
        is_measured = readings.usable(now)
        levels = np.where(is_measured, readings.expected, 0)
        uses = []
        for signal, column in enumerate(self.capacity):
            measured, size = is_measured[signal], column.values[: covered.shape[1]]
            use = 1.0
            if not measured.any():
                # Every pod then counts by its estimate, from the moment it comes until it goes.
                covered[signal] = 0
            elif (asked := covered[signal, measured].sum()) > 0:
                used = (readings.latest[signal] * size)[measured].sum()
                use = min(max(float(used / asked), _LEAST_USE), _MOST_USE)
            guess = np.minimum(use * covered[signal] / np.maximum(size, 1), 1)
            levels[signal] = np.where(measured, levels[signal], guess)
            uses.append(use)
        return Picture(is_measured, levels, covered, tuple(uses), problem)


def _own_name(node: Node) -> Mapping[str, int]:
    return {node.name: 1}
