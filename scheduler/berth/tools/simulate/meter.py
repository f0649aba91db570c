"""Plays the metrics server, and takes the load and the plugins' measures as time passes."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any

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
        calls = (call for plugin in host.engine.plugins() for call in plugin.calls)
        self._has_readers = any(call.resource.kind == "NodeMetrics" for call in calls)
        self._next_reading = 0.0
        #: The time of the last reading, and that as objects write it.
        self._read_at: tuple[float, str] | None = None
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
        if not self._has_readers:
            return
        self._read_at = now, self._host.timestamp()
        cpu, memory = (self._used(name).astype(int).tolist() for name in ("cpu", "memory"))
        for name, row in self._rows.items():
            head = _head("NodeMetrics", self._read_at[1], name=name)
            self._host.store(head | _usage(cpu[row], memory[row]))

    def listed(self, resource: Resource[ObjectT]) -> list[ObjectT] | None:
        """PodMetrics are many, and seldom read, so they are made on demand. None for any other."""
        if resource.kind != "PodMetrics" or self._read_at is None:
            return None
        (time, taken), found = self._read_at, []
        for pod in self._host.pods():
            if pod.spec.node_name in self._rows and (pod.status.start_time or "") <= taken:
                head = _head(resource.kind, taken, name=pod.name, namespace=pod.namespace)
                usage = _usage(*(int(each.of(pod, time)) for each in self._demand.values()))
                found.append(msgspec.convert(head | {"containers": [usage]}, resource.model))
        return found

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

    def _learn_readings(self) -> bool:
        items = [each for each in self._items if each.kind == "PodMetrics"]
        for item in items:
            containers = item.manifest().get("containers") or ()
            for name, demand in self._demand.items():
                if (amounts := [_read(each, name) for each in containers]) and min(amounts) >= 0:
                    demand.learn_reading(item.key, sum(amounts))
        return bool(items)

    def _add_what_is_no_pods(self) -> None:
        """So that each node starts at its own reading."""
        items = (i for i in self._items if i.kind == "NodeMetrics" and i.name in self._rows)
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


def _head(kind: str, taken: str, **metadata: str) -> Manifest:
    head = {"apiVersion": "metrics.k8s.io/v1beta1", "kind": kind, "metadata": metadata}
    return head | {"timestamp": taken, "window": f"{_READING_SECONDS:g}s"}


def _usage(millicores: int, memory: int) -> Manifest:
    return {"usage": {"cpu": f"{millicores}m", "memory": str(memory)}}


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
