"""Heat: scores and filters nodes by a weighted sum of their measured load."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import astuple

from berth.framework import (
    NODES,
    PODS,
    Call,
    Change,
    Column,
    Context,
    Detail,
    Hint,
    NodeInfo,
    Plugin,
    Pod,
    Point,
    Reading,
    Status,
)
from berth.framework.objects import parse_amount
from berth_plugins.common.heat import heat_of
from berth_plugins.load import kernels
from berth_plugins.load.adaptive import State, Tuner, normalised
from berth_plugins.load.args import HeatArgs
from berth_plugins.load.forecast import make_forecaster
from berth_plugins.load.kernels import ONE
from berth_plugins.load.metrics_api import NODE_METRICS
from berth_plugins.load.monitor import Monitor, Picture, Sampling
from berth_plugins.load.node_facts import disk_pressure_since
from berth_plugins.load.series import RESOURCES, SIGNALS, Flags, Floats

# However little the running pods use of their requests, a new one may be unlike them.
_LEAST_USE_OF_A_NEW_POD = 0.7
_LONG_AGO = -(2**62)
_IS_RESOURCE = np.arange(len(SIGNALS)) < len(RESOURCES)
_REFUSALS = {
    kernels.TOO_HOT: Status.unresolvable("node(s) were above the heat threshold"),
    kernels.UNDER_DISK_PRESSURE: Status.unresolvable("node(s) had long been under disk pressure"),
}


@dataclass(frozen=True)
class _RequestsOr:
    cpu: int
    memory: int

    def __call__(self, pod: Pod) -> Mapping[str, int]:
        requests = pod.requests
        return {
            "cpu": requests.get("cpu") or self.cpu,
            "memory": requests.get("memory") or self.memory,
        }


class Heat(Plugin):
    api_version = 1
    extension_points = {Point.FILTER, Point.SCORE}
    args_type = HeatArgs
    calls = (Call("list", NODE_METRICS),)
    args: HeatArgs

    def __init__(self, args: HeatArgs, context: Context) -> None:
        super().__init__(args, context)
        defaults = args.default_requests
        self._estimate = _RequestsOr(*map(parse_amount, RESOURCES, (defaults.cpu, defaults.memory)))
        self._configured = np.array(astuple(args.weights))
        sampling = Sampling(
            args.metric_provider,
            np.flatnonzero(self._configured).tolist(),
            self._estimate,
            args.max_age_seconds,
            args.pod_startup_seconds,
            full_latency=args.full_latency_seconds,
            forecaster=make_forecaster(args.forecast) if args.forecast_seconds else None,
            horizon=args.forecast_seconds,
        )
        self._monitor = Monitor(context, sampling)
        self._tuner = None
        if args.policy == "adaptive":
            window, rebalances = args.adaptive_window_seconds, args.max_consecutive_rebalances
            self._tuner = Tuner(self._configured, window, rebalances)
        self._filters = args.threshold is not None or args.disk_pressure_seconds is not None
        self._shared = heat_of(context)
        self._shared.is_measured = self._monitor.is_measured
        self._shared.source = args.metric_provider, args.max_age_seconds
        self.inputs = (self._shared.signal,)
        self._weights = normalised(self._configured * _IS_RESOURCE)
        self._derive(usual=0.0, uses=[1.0] * len(RESOURCES))
        context.every(args.interval_seconds, self._sample)

    @classmethod
    def calls_with(cls, args: HeatArgs) -> Sequence[Call]:
        return () if args.metric_provider.is_prometheus else cls.calls

    def filter_key(self, pod: Pod) -> bool | None:
        """A DaemonSet's pod has no other node to go to."""
        if not self._filters:
            return None
        owner = pod.metadata.controller
        return None if owner is not None and owner.kind == "DaemonSet" else True

    def filter_column(self, key: bool) -> Column:
        return self._refusals

    def rejection(self, key: bool, code: int) -> Status:
        return _REFUSALS[code]

    def hints(self) -> Sequence[Hint]:
        return [
            Hint(NODES, Change.ADDED | Change.UPDATED),
            Hint(PODS, Change.DELETED | Change.RESOURCES),
        ]

    def score_key(self, pod: Pod) -> tuple[int, ...]:
        return tuple(self._estimate(pod).values())

    def score_column(self, asks: tuple[int, ...]) -> Column:
        target = max(round(self.args.target * ONE), 1) if self.args.strategy == "Pack" else 0
        params = [target, self._gains[0], asks[0], self._gains[1], asks[1]]
        return self.cluster.derive(
            kernels.heat_score, params, [self._index, *self._monitor.capacity]
        )

    def explain_refusal(
        self, pod: Pod, status: Status, nodes: Sequence[NodeInfo]
    ) -> Iterator[Detail]:
        if status == _REFUSALS[kernels.TOO_HOT]:
            heat = self._index.values
            coolest = min(nodes, key=lambda node: (heat[node.row], node.name))
            found = f"the least is {heat[coolest.row] / ONE:.2f} on {coolest.name}"
            yield Detail(f"heat may be at most {self.args.threshold:g}, {found}", coolest)
        else:
            yield Detail(f"DiskPressure has lasted {self.args.disk_pressure_seconds} s or more")

    def readings(self) -> Iterator[Reading]:
        yield from self._monitor.coverage.readings()
        labels = {"profile": self.context.scheduler_name}
        for signal, weight in zip(SIGNALS, self._weights, strict=True):
            text = "Each signal's share of the heat index."
            yield Reading("berth_heat_weight", text, labels | {"signal": signal}, weight)
        if (heat := self._index.values[self.cluster.live.values != 0] / ONE).size:
            for name, value in ("min", heat.min()), ("mean", heat.mean()), ("max", heat.max()):
                text = "The heat of the nodes, from 0 to 1."
                yield Reading("berth_heat_index", text, labels | {"of_nodes": name}, value)
        if self._tuner is not None:
            for state in State:
                text, holds = "1 for the adaptive policy's state.", state is self._tuner.state
                yield Reading("berth_adaptive_state", text, labels | {"state": state.value}, holds)

    async def _sample(self) -> None:
        picture = await self._monitor.sample()
        measured, levels = picture.is_measured, picture.levels
        counts = measured.sum(axis=1)
        means = (levels * measured).sum(axis=1) / np.maximum(counts, 1)
        self._weigh(_IS_RESOURCE | (counts > 0), means if counts.any() else None)
        # A node that lacks a signal which pods do not request is taken to be like the others.
        usual = np.where(_IS_RESOURCE, 0, means)
        departures = np.where(measured | _IS_RESOURCE[:, None], levels - usual[:, None], 0)
        self._publish(picture, self._weights @ departures, float(self._weights @ usual))

    def _publish(self, picture: Picture, departure: Floats, usual: float) -> None:
        weighed = np.flatnonzero(self._configured[: len(RESOURCES)])
        is_measured: Flags = np.logical_and.reduce(picture.is_measured[weighed])
        refused = self._refusals.values != 0 if self._filters else None
        self._monitor.publish(picture, departure * ONE, is_measured)
        self._derive(usual, picture.use_of_estimate)
        if refused is not None and (refused & (self._refusals.values == 0)).any():
            self.context.retry_rejected()

    def _weigh(self, exists: Flags, pressure: Floats | None) -> None:
        if (tuner := self._tuner) is None:
            self._weights = normalised(self._configured * exists)
            return
        before = tuner.state
        tuner.observe(self.context.now(), pressure)
        self._weights = normalised(tuner.weights * exists)
        if tuner.state is not before:
            self.context.log(
                "adaptive policy",
                f"{before.value} -> {tuner.state.value}",
                state=tuner.state.value,
                weights=dict(zip(SIGNALS, self._weights.round(3).tolist(), strict=True)),
                consecutive_rebalances=tuner.in_a_row,
            )

    def _derive(self, usual: float, uses: Sequence[float]) -> None:
        """What is the same for all nodes is in the kernels' params, so the columns are new ones."""
        cluster, monitor, args = self.cluster, self._monitor, self.args
        self._gains = [
            round(ONE * self._weights[signal] * max(use, _LEAST_USE_OF_A_NEW_POD))
            for signal, use in enumerate(uses)
        ]
        resources = zip(monitor.estimated, monitor.covered, monitor.capacity, strict=True)
        columns = [monitor.level, *(each for three in resources for each in three)]
        self._index = cluster.derive(
            kernels.heat_index, [round(usual * ONE), *self._gains], columns
        )
        pressed_since, too_long = cluster.zeros, 0
        if args.disk_pressure_seconds is not None:
            pressed_since = cluster.per_node(_pressed_since)
            too_long = int(self.context.wall_time()) - args.disk_pressure_seconds
        params = [round((args.threshold or 1) * ONE), too_long]
        columns = [self._index, monitor.is_measured, pressed_since]
        self._refusals = cluster.derive(kernels.heat_refusal, params, columns)
        self._shared.index = self._index
        self._shared.refusals = self._refusals if self._filters else None
        self._shared.signal.bump()


def _pressed_since(node: NodeInfo) -> int:
    """Seconds since the epoch, or 0 for a node without disk pressure."""
    if (since := disk_pressure_since(node.node)) is None:
        return 0
    return _LONG_AGO if math.isnan(since) else int(since) or _LONG_AGO
