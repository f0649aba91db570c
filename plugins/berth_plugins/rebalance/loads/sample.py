"""One look at the sources, with each node's use split among its pods."""

import asyncio
import math
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from itertools import repeat
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from berth.framework import Node, Placement, Pod, some
from berth.framework.objects import NOT_STARTED, start_time
from berth_plugins.load.node_facts import capacity_of
from berth_plugins.load.series import (
    CPU,
    MEMORY,
    POD_CPU,
    POD_MEMORY,
    THROTTLING,
    Floats,
    Series,
)
from berth_plugins.rebalance.workloads import is_ready

#: The columns of `Sample.nodes`. `REST` is the use that is no pod's. `BEGAN` and `TAKEN` are the
#: ends of the time that the reading is a mean of. Amounts are millicores and bytes.
USE, REST, THROTTLED, BEGAN, TAKEN = slice(0, 2), slice(2, 4), 4, 5, 6
#: The columns of `Sample.pods` are `USE`, and this one of the states below.
STATE = 2
#: Too new for the readings to show in full; given a share of its node's reading; or read itself.
NEW, GUESSED, MEASURED = 0, 1, 2

# How long a new pod takes to reach its usual use.
_STARTUP_SECONDS = 30
_LEAST_REQUESTS = 100, 200 * 2**20
_PODS_AT_ONCE = 500


class Table:
    """Rows of numbers by name. A name that it lacks has NaNs."""

    def __init__(self, names: Sequence[str], rows: Floats) -> None:
        self.places = dict(zip(names, range(len(names)), strict=True))
        self.rows: Floats = np.vstack([rows, np.full(rows.shape[1], math.nan)])

    def __getitem__(self, names: Sequence[str]) -> Floats:
        return self.rows[self.places_of(names)]

    def places_of(self, names: Sequence[str]) -> NDArray[np.intp]:
        return np.fromiter(map(self.places.get, names, repeat(-1)), np.intp, len(names))


class Sample(NamedTuple):
    #: In seconds since the epoch.
    at: float
    #: By name, those that have a valid and recent reading.
    nodes: Table
    #: By UID.
    pods: Table
    #: By controller, the most that one of its pods uses, or did before it left.
    busiest: Mapping[Hashable, tuple[float, float]]


class Loads(NamedTuple):
    #: The oldest first.
    samples: Sequence[Sample] = ()
    #: The nodes that Heat's filter refuses. A rehearsal's own Heat has no readings.
    refused: Collection[str] = ()
    #: Why a source could not be read, or "".
    problem: str = ""

    def notes(self, node_names: Collection[str]) -> Iterator[str]:
        """What the readings lack."""
        measured = self.samples[-1].nodes.places if self.samples else {}
        if self.problem:
            yield self.problem
        if not measured:
            yield (
                "No node has a recent reading of its load, so only disk pressure can move a pod. "
                "Readings come from metrics-server or Heat's Prometheus. Files need NodeMetrics "
                "and PodMetrics, which `berth snapshot --config` saves if it enables Rebalance."
            )
        elif blind := sorted(each for each in node_names if each not in measured):
            yield f"These nodes have no recent reading, so they are left out: {some(blind)}."


class Departure(NamedTuple):
    """A pod has gone, and its node's reading may still show it."""

    at: float
    node_name: str
    owner: Hashable
    use: Floats


class Sampler(NamedTuple):
    #: By signal.
    series: Mapping[int, Series]
    now: float
    max_age: float

    async def take(
        self,
        nodes: Sequence[Node],
        placed: Sequence[Placement],
        departures: Sequence[Departure],
        last: Sample | None,
    ) -> Sample:
        table = await self._nodes(nodes)
        rest, rows, busiest = table.rows[:, REST], [], dict[Hashable, tuple[float, float]]()
        for gone in departures:
            if (place := table.places.get(gone.node_name)) is not None:
                began, taken = table.rows[place, [BEGAN, TAKEN]]
                rest[place] -= gone.use * np.clip((gone.at - began) / max(taken - began, 1), 0, 1)
            _note(busiest, gone.owner, *gone.use.tolist())
        readings = self._readings(POD_CPU), self._readings(POD_MEMORY)
        for start in range(0, len(placed), _PODS_AT_ONCE):
            rows.append(self._pods(placed[start : start + _PODS_AT_ONCE], readings, table, last))
            await asyncio.sleep(0)
        pods = np.vstack([np.empty((0, STATE + 1)), *rows])
        _share_out(rest, pods, table.places_of([each.node_name for each in placed]))
        for number, (each, (cpu, memory, state)) in enumerate(
            zip(placed, pods.tolist(), strict=True)
        ):
            if state != NEW:
                _note(busiest, owner_of(each.pod), cpu, memory)
            if number % (4 * _PODS_AT_ONCE) == 0:
                await asyncio.sleep(0)
        uids = [each.pod.metadata.uid for each in placed]
        return Sample(self.now, table, Table(uids, pods), busiest)

    async def _nodes(self, nodes: Sequence[Node]) -> Table:
        """All of their use is `REST` so far."""
        names, rows = [each.name for each in nodes], np.empty((len(nodes), TAKEN + 1))
        sizes = np.array([[*capacity_of(each).values()] for each in nodes], float).reshape(-1, 2)
        await asyncio.sleep(0)
        for signal in MEMORY, CPU:
            values, began, taken = self._readings(signal)[names].T
            is_amount = signal not in self.series or self.series[signal].is_amount
            rows[:, signal] = values if is_amount else values * sizes[:, signal]
        rows[:, REST] = rows[:, USE] = np.minimum(rows[:, USE], sizes)
        rows[:, THROTTLED] = np.nan_to_num(self._readings(THROTTLING)[names][:, 0])
        rows[:, BEGAN], rows[:, TAKEN] = began, taken
        known = np.flatnonzero(np.isfinite(rows).all(axis=1) & (sizes > 0).all(axis=1))
        return Table([names[each] for each in known.tolist()], rows[known])

    def _readings(self, signal: int) -> Table:
        """Each value, or NaN if it is stale or not valid, and when its window began and ended."""
        if (series := self.series.get(signal)) is None:
            return Table((), np.empty((0, 3)))
        values, taken = series.values, np.fmin(series.times, self.now)
        is_good = (values >= 0) & (values < 2**60) & (taken >= self.now - self.max_age)
        columns = np.where(is_good, values, math.nan), taken - series.windows, taken
        return Table(series.names, np.column_stack(columns))

    def _pods(
        self,
        placed: Sequence[Placement],
        readings: tuple[Table, Table],
        nodes: Table,
        last: Sample | None,
    ) -> Floats:
        """One that is `GUESSED` has its requests so far."""
        keys = [each.pod.key for each in placed]
        (cpu, began, taken), (memory, _, _) = (each[keys].T for each in readings)
        started = np.array([start_time(each.pod) for each in placed], float)
        started[started == NOT_STARTED] = -math.inf
        of_nodes = nodes[[each.node_name for each in placed]][:, BEGAN]
        is_settled = started + _STARTUP_SECONDS <= np.fmin(began, of_nodes)
        rows = np.column_stack([cpu, memory, np.where(is_settled, MEASURED, NEW)])
        # A reading from before it started is of an earlier pod of that name.
        for place in np.flatnonzero(np.isnan(cpu + memory) | (taken < started)).tolist():
            pod = placed[place].pod
            if pod.terminating and last is not None and pod.uid in last.pods.places:
                rows[place] = last.pods[[pod.uid]]
            elif is_settled[place] and is_ready(pod) and not math.isnan(of_nodes[place]):
                rows[place] = *requests_of(pod), GUESSED
            else:
                rows[place] = 0, 0, NEW
        return rows


def owner_of(pod: Pod) -> Hashable:
    meta = pod.metadata
    return (meta.namespace, owner.kind, owner.name) if (owner := meta.controller) else meta.uid


def requests_of(pod: Pod) -> tuple[int, int]:
    requests, (cpu, memory) = pod.requests, _LEAST_REQUESTS
    return requests.get("cpu") or cpu, requests.get("memory") or memory


def _share_out(rest: Floats, pods: Floats, places: NDArray[np.intp]) -> None:
    """Take the pods' use out of their nodes'. Those with no reading share what is left."""
    is_guessed = pods[:, STATE] == GUESSED
    np.subtract.at(rest, places[~is_guessed], pods[~is_guessed, USE])
    rest[:] = rest.clip(0)
    asked, places = np.zeros_like(rest), places[is_guessed]
    np.add.at(asked, places, pods[is_guessed, USE])
    pods[is_guessed, USE] *= np.nan_to_num(rest[places] / np.maximum(asked[places], 1))
    rest[asked > 0] *= 0


def _note(
    busiest: dict[Hashable, tuple[float, float]], owner: Hashable, cpu: float, memory: float
) -> None:
    most = busiest.get(owner, (0, 0))
    busiest[owner] = max(cpu, most[0]), max(memory, most[1])
