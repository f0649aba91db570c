"""Reads load from metrics.k8s.io, which metrics-server serves."""

import asyncio
import math
from collections.abc import Sequence
from datetime import datetime
from functools import cached_property
from typing import Any

import numpy as np

from berth.framework import Api, ApiError, GaugedCluster, Resource
from berth.framework.objects import (
    NANO,
    KubeObject,
    Model,
    Quantity,
    parse_duration,
    parse_quantity,
)
from berth_plugins.load.series import CPU, MEMORY, POD_CPU, POD_MEMORY, Answer, Series

_PARSED_AT_ONCE = 250
# metrics-server's own manifests scrape this often.
_USUAL_WINDOW = 15.0
_FIXES = {
    403: " Allow Berth to list {}.metrics.k8s.io.",
    404: " Install metrics-server, or read from Prometheus.",
}


class _Metrics(KubeObject, frozen=True):
    timestamp: str = ""
    window: str = ""

    def used(self, resource: str) -> float:
        raise NotImplementedError

    @cached_property
    def numbers(self) -> tuple[float, float, float, float]:
        """Millicores, bytes, the time and the window. What cannot be read is NaN."""
        try:
            taken = datetime.fromisoformat(self.timestamp).timestamp()
        except ValueError:
            taken = math.nan
        try:
            window = parse_duration(self.window)
        except ValueError:
            window = _USUAL_WINDOW
        return self.used("cpu") * 1000, self.used("memory"), taken, window


class NodeMetrics(_Metrics, frozen=True):
    usage: dict[str, Quantity] = {}

    def used(self, resource: str) -> float:
        return _amount(self.usage.get(resource, ""))


class _ContainerMetrics(Model, frozen=True):
    usage: dict[str, Quantity] = {}


class PodMetrics(_Metrics, frozen=True):
    containers: tuple[_ContainerMetrics, ...] = ()

    def used(self, resource: str) -> float:
        amounts = [_amount(each.usage.get(resource, "")) for each in self.containers]
        return sum(amounts) if amounts else math.nan


_VERSION = "metrics.k8s.io/v1beta1"
NODE_METRICS = Resource(
    _VERSION, "NodeMetrics", "nodes", NodeMetrics, optional=True, cluster_wide=True, polled=True
)
POD_METRICS = Resource(_VERSION, "PodMetrics", "pods", PodMetrics, optional=True, polled=True)


async def read_metrics_api(api: Api | GaugedCluster, *, of_pods: bool = False) -> Answer:
    resource: Resource[Any] = POD_METRICS if of_pods else NODE_METRICS
    try:
        items: Sequence[_Metrics] = await api.list(resource)
    except ApiError as error:
        fix = _FIXES.get(error.status, "").format(resource.plural)
        return Answer((), f"metrics.k8s.io cannot be read ({error}).{fix}")
    numbers, names = np.empty((len(items), 4)), list[str]()
    for start in range(0, len(items), _PARSED_AT_ONCE):
        if start:
            await asyncio.sleep(0)
        part = slice(start, start + _PARSED_AT_ONCE)
        numbers[part] = [each.numbers for each in items[part]]
        names += (each.key if of_pods else each.metadata.name for each in items[part])
    *amounts, times, windows = numbers.T
    signals = (POD_CPU, POD_MEMORY) if of_pods else (CPU, MEMORY)
    return Answer(
        [
            Series(signal, names, values, times, windows, is_amount=True)
            for signal, values in zip(signals, amounts, strict=True)
        ]
    )


def _amount(quantity: Quantity) -> float:
    text = str(quantity)
    try:
        # metrics-server's forms. No two are alike, so they would flush `parse_quantity`'s cache.
        if text.endswith("n"):
            return float(text[:-1]) / NANO
        if text.endswith("Ki"):
            return float(text[:-2]) * 1024
        return parse_quantity(text) / NANO
    except (ValueError, OverflowError):
        return math.nan
