"""A histogram that only the event loop touches.

prometheus-client's takes two locks for each observation, and a decision makes a dozen.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate

from prometheus_client.core import HistogramMetricFamily, Metric
from prometheus_client.registry import Collector, CollectorRegistry
from prometheus_client.utils import floatToGoString


class Histogram(Collector):
    def __init__(
        self,
        registry: CollectorRegistry,
        name: str,
        text: str,
        labels: Sequence[str],
        bounds: Sequence[float],
    ) -> None:
        self._name, self._text, self._labels, self._bounds = name, text, labels, bounds
        # For each set of label values: the buckets' own counts, and then the sum.
        self._series: defaultdict[tuple[str, ...], list[float]] = defaultdict(
            lambda: [0.0] * (len(bounds) + 2)
        )
        if not labels:
            _ = self._series[()]
        registry.register(self)

    def observe(self, value: float, *labels: str) -> None:
        series = self._series[labels]
        series[bisect_left(self._bounds, value)] += 1
        series[-1] += value

    def collect(self) -> Iterator[Metric]:
        family = HistogramMetricFamily(self._name, self._text, labels=self._labels)
        bounds = [*map(floatToGoString, self._bounds), "+Inf"]
        for labels, (*counts, total) in self._series.items():
            family.add_metric(labels, list(zip(bounds, accumulate(counts), strict=True)), total)
        yield family
