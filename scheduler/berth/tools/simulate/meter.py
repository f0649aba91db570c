"""Plays the metrics server, and takes the load and the plugins' measures as time passes."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from berth.errors import InputError
from berth.framework.reports import Floats, Measure
from berth.inputs.item import Item, Manifest
from berth.model.meta import ObjectT, Resource
from berth.model.node import Node
from berth.model.pod import Pod
from berth.model.quantity import parse_amount
from berth.tools.simulate.demand import USE, Demand
from berth.tools.simulate.host import MemoryHost
from berth.tools.simulate.measures import installed_measures, notes_on_measures
from berth.tools.simulate.report import Load
from berth.tools.simulate.summary import is_tenant

# metrics-server's usual resolution.
_READING_SECONDS = 15.0
_OVERLOADED_PERCENT = 80.0
_OF_NODES, _OF_PODS = "NodeMetrics", "PodMetrics"


class _Reading(NamedTuple):
    time: float
    date: str
    #: By resource and node.
    used: list[Floats]
    listed: dict[Resource[Any], list[Any]]


class Meter:
    """A `SimulatedCluster`. Make it once the nodes are loaded."""

    def __init__(self, host: MemoryHost, items: Sequence[Item], serving: Sequence[str]) -> None:
        self._host, self._items = host, items
        self.notes = notes_on_measures()
        self.nodes = [host.engine.cluster.nodes[name].node for name in serving]
        self._rows = {node.name: row for row, node in enumerate(self.nodes)}
        self._is_counting = False
        self._tenants = np.zeros(len(self.nodes), int)
        self._demand = {name: Demand(name, len(self.nodes)) for name in USE}
        self._next_reading = 0.0
        self._reading: _Reading | None = None
        self._has_pod_readings = self._learn_readings()
        #: By resource or measure, and then by time.
        self._load: dict[str, dict[float, Any]] = {}
        self._samples: dict[str, dict[float, Any]] = {}
        self._measures: dict[str, Measure] = {}
        for name, measure in installed_measures().items():
            if made := self._guarded(name, partial(measure, self)):
                self._measures[name] = made

    @property
    def next_reading(self) -> float:
        return self._next_reading if self._is_load_modelled else math.inf

    @property
    def _is_load_modelled(self) -> bool:
        return bool(self.nodes) and any(each.is_modelled for each in self._demand.values())

    def learn(self, pod: Pod, item: Item) -> None:
        for demand in self._demand.values():
            demand.learn(pod, item)

    def publish_if_due(self) -> None:
        now = self._host.time
        if now < self.next_reading:
            return
        self._next_reading = (now // _READING_SECONDS + 1) * _READING_SECONDS
        self._reading = _Reading(now, self._host.timestamp(), [*map(self._used, USE)], {})

    def listed(self, resource: Resource[ObjectT]) -> list[ObjectT] | None:
        """The last reading, as objects that are made on demand. None for any other kind."""
        if (reading := self._reading) is None or resource.kind not in (_OF_NODES, _OF_PODS):
            return None
        if resource not in reading.listed:
            made = self._of_pods(reading) if resource.kind == _OF_PODS else self._of_nodes(reading)
            common = {"timestamp": reading.date, "window": f"{_READING_SECONDS:g}s"}
            reading.listed[resource] = [msgspec.convert(e | common, resource.model) for e in made]
        return reading.listed[resource]

    def sample(self) -> None:
        """Call it whenever time has moved or pods have."""
        now = self._host.time
        for name in USE if self._is_load_modelled else ():
            percent = self.percent_used(name)
            overloaded = 100 * (percent > _OVERLOADED_PERCENT).mean()
            figures = percent.mean(), percent.std(), percent.max(), overloaded
            self._load.setdefault(name, {})[now] = figures
        for name, value in self._read(over_time=True).items():
            if value is not None:
                self._samples.setdefault(name, {})[now] = (value,)

    def results(self, end: float) -> dict[str, Any]:
        """Fields of the summary. Means are from the start to `end`."""
        load = {name: Load(*means) for name, means in _means(self._load, end)}
        means = {name: mean for name, (mean,) in _means(self._samples, end)}
        return {"load": load, **means, **self._read(over_time=False)}

    def objects(self, resource: Resource[ObjectT]) -> list[ObjectT]:
        kind, api_version = resource.kind, resource.api_version
        items = (i for i in self._items if i.kind == kind and i.api_version == api_version)
        return [item.decode(resource.model) for item in items]

    def placements(self) -> Iterator[tuple[Pod, Node]]:
        for info in self._host.engine.cluster.nodes.values():
            yield from ((pod, info.node) for pod in info.pods.values() if not pod.terminating)

    def in_use(self) -> NDArray[np.bool_]:
        self._count_pods()
        return self._tenants > 0

    def percent_used(self, resource: str) -> Floats:
        percent: Floats = 100 * self._used(resource) / self._allocatable[resource]
        return percent

    def note(self, text: str) -> None:
        self.notes.append(text)

    @cached_property
    def _allocatable(self) -> dict[str, Floats]:
        return {
            name: np.array([max(node.allocatable.get(name, 0), 1) for node in self.nodes], float)
            for name in USE
        }

    def _used(self, resource: str) -> Floats:
        """A node gives no more than it has."""
        self._count_pods()
        return self._demand[resource].at(self._host.time).clip(0, self._allocatable[resource])

    def _read(self, *, over_time: bool) -> dict[str, Any]:
        due = [(name, each) for name, each in self._measures.items() if each.over_time == over_time]
        return {name: self._guarded(name, each.read) for name, each in due}

    def _guarded(self, name: str, work: Callable[[], Any]) -> Any:
        """A measure that fails has no value, and harms no other."""
        try:
            return work()
        except InputError:
            raise
        except Exception as error:
            self.note(f"The measure {name} failed: {type(error).__name__}: {error}")
            self._measures.pop(name, None)
            self._samples.pop(name, None)
            return None

    def _count_pods(self) -> None:
        """Most runs have nothing to measure, so counting starts with the first question."""
        if not self._is_counting:
            self._is_counting = True
            self._host.pod_listeners.append(self._changed)
            for pod in self._host.pods():
                self._changed(None, pod)
            if self._has_pod_readings:
                self._add_what_is_no_pods()

    def _of_nodes(self, reading: _Reading) -> Iterator[Manifest]:
        for name, row in self._rows.items():
            yield {"metadata": {"name": name}} | _usage(*(each[row] for each in reading.used))

    def _of_pods(self, reading: _Reading) -> Iterator[Manifest]:
        for pod in self._host.pods():
            if pod.spec.node_name in self._rows and (pod.status.start_time or "") <= reading.date:
                usage = _usage(*(each.of(pod, reading.time) for each in self._demand.values()))
                metadata = {"name": pod.name, "namespace": pod.namespace}
                yield {"metadata": metadata, "containers": [usage]}

    def _learn_readings(self) -> bool:
        items = [each for each in self._items if each.kind == _OF_PODS]
        for item in items:
            if not isinstance(containers := item.manifest().get("containers"), list):
                continue
            for name, demand in self._demand.items():
                if (amounts := [_read(each, name) for each in containers]) and min(amounts) >= 0:
                    demand.learn_reading(item.key, sum(amounts))
        return bool(items)

    def _add_what_is_no_pods(self) -> None:
        """So that each node starts at its own reading."""
        items = (i for i in self._items if i.kind == _OF_NODES and i.name in self._rows)
        readings = {self._rows[each.name]: each.manifest() for each in items}
        for name, demand in self._demand.items():
            used = demand.at(0)
            read = np.array([_read(readings.get(row, {}), name) for row in range(len(used))])
            demand.add_steady(np.where(read >= 0, read - used, 0))

    def _changed(self, old: Pod | None, new: Pod | None) -> None:
        for pod, sign in (old, -1), (new, 1):
            if pod is not None and (row := self._rows.get(pod.spec.node_name)) is not None:
                self._tenants[row] += sign * is_tenant(pod)
                for demand in self._demand.values():
                    demand.count(pod, row, sign)


def _usage(millicores: float, memory: float) -> Manifest:
    return {"usage": {"cpu": f"{int(millicores)}m", "memory": str(int(memory))}}


def _read(metrics: Manifest, resource: str) -> int:
    """Below 0 if there is no valid reading."""
    try:
        return parse_amount(resource, metrics["usage"][resource])
    except (KeyError, TypeError, ValueError):
        return -1


def _means(series: dict[str, dict[float, Any]], end: float) -> Iterator[tuple[str, list[float]]]:
    """Each sample is some numbers, which hold until the next."""
    for name, samples in series.items():
        if times := [time for time in samples if time <= end]:
            spans = np.diff([*times, end]) if end > times[0] else [1.0]
            figures = zip(*(samples[time] for time in times), strict=True)
            yield name, [round(float(np.average(each, None, spans)), 3) for each in figures]
