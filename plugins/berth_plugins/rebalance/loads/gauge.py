"""Samples the live cluster's load, and keeps enough samples to tell heat from a spike."""

from collections import deque
from functools import cached_property

from berth.framework import Call, Context, Placement
from berth_plugins.common.heat import heat_of
from berth_plugins.load.args import HeatArgs
from berth_plugins.load.metrics_api import NODE_METRICS, POD_METRICS, read_metrics_api
from berth_plugins.load.prometheus import Prometheus
from berth_plugins.load.series import CPU, MEMORY, POD_CPU, POD_MEMORY, THROTTLING, Series
from berth_plugins.rebalance.loads.sample import USE, Departure, Loads, Sample, Sampler, owner_of

GAUGE_CALLS = (Call("list", NODE_METRICS), Call("list", POD_METRICS))

# metrics-server has nothing new sooner.
_FRESH_SECONDS = 15
_SAMPLES_KEPT = 6
# Longer than a reading can be old, with its window.
_REMEMBERED_SECONDS = 600


class Gauge:
    """Make it while the plugin is being built. Unless it must `follow`, it reads when asked."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._history: deque[Sample] = deque(maxlen=_SAMPLES_KEPT)
        self._last: Sample | None = None
        self._departures: deque[Departure] = deque()
        self._problem, self._is_needed = "", False
        context.cluster.follow_committed(self._placed_changed)

    def follow(self, context: Context, seconds: float) -> None:
        """Keep samples that span so long, from the source of that profile."""
        self._context, self._is_needed = context, True
        if seconds:
            # A turn can come late, so the span has some to spare.
            period = seconds / (_SAMPLES_KEPT - 1) * 1.05
            context.every(max(period, _FRESH_SECONDS), self._take_turn)

    async def loads(self) -> Loads:
        last, refusals = await self._fresh(), heat_of(self._context).refusals
        nodes = self._context.cluster.nodes.values()
        refused = [] if refusals is None else [n.name for n in nodes if refusals.values[n.row]]
        return Loads([*(e for e in self._history if e is not last), last], refused, self._problem)

    async def _take_turn(self) -> None:
        self._history.append(await self._take())

    async def _fresh(self) -> Sample:
        last = self._last
        if last is None or not 0 <= self._context.wall_time() - last.at < _FRESH_SECONDS:
            return await self._take()
        return last

    async def _take(self) -> Sample:
        series, problem = await self._read()
        if self._is_needed and problem != self._problem:
            event = "load source failed" if problem else "load source recovered"
            self._context.log(event, problem or "The source answers again.", warning=bool(problem))
        self._problem = problem
        cluster, now = self._context.cluster, self._context.wall_time()
        source = heat_of(self._context).source
        sampler = Sampler(series, now, source[1] if source else HeatArgs().max_age_seconds)
        while self._departures and self._departures[0].at < now - _REMEMBERED_SECONDS:
            self._departures.popleft()
        nodes = [each.node for each in cluster.nodes.values()] if series else []
        placed = list(cluster.placements.values()) if series else []
        self._last = await sampler.take(nodes, placed, list(self._departures), self._last)
        return self._last

    async def _read(self) -> tuple[dict[int, Series], str]:
        """What Prometheus does not give comes from metrics.k8s.io."""
        context, found, problems = self._context, dict[int, Series](), list[str]()
        if self._prometheus is not None:
            answer = await self._prometheus.read(context.wall_time())
            found = {each.signal: each for each in answer.series if each.names}
            problems.append(answer.problem)
        for of_pods, signals in (False, {CPU, MEMORY}), (True, {POD_CPU, POD_MEMORY}):
            if signals - found.keys() and (found or not of_pods):
                answer = await read_metrics_api(context.api, of_pods=of_pods)
                found = {each.signal: each for each in answer.series if each.names} | found
                problems.append(answer.problem)
        return found, " ".join(filter(None, dict.fromkeys(problems)))

    @cached_property
    def _prometheus(self) -> Prometheus | None:
        context, source = self._context, heat_of(self._context).source
        if source is None or not (source[0].is_prometheus and context.is_live):
            return None
        signals = CPU, MEMORY, THROTTLING, POD_CPU, POD_MEMORY
        return Prometheus(source[0], context.cluster, signals)

    def _placed_changed(self, old: Placement | None, new: Placement | None) -> None:
        if new is None and old and (last := self._last) and old.pod.uid in last.pods.places:
            use, now = last.pods[[old.pod.uid]][0, USE], self._context.wall_time()
            self._departures.append(Departure(now, old.node_name, owner_of(old.pod), use))
