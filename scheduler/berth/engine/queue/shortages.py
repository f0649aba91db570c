"""Pods that wait for room: when a pod leaves, those that would now fit are tried in their order.

Waking them all would cost a backlog's attempts for each pod that ends.
"""

from array import array
from bisect import bisect
from collections.abc import Callable, Collection, Hashable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

from berth.engine.queue.queued_pod import QueuedPodInfo
from berth.state.cluster_state import ClusterState
from berth.state.kernel import MATRIX, VECTOR, Ints, compiled
from berth.state.nodes import NodeInfo
from berth.state.store import Column

_MAX_RESOURCES = 8
_REMEMBERED_COLUMNS = 64


class Shortage(Struct, frozen=True):
    """Room without which a pod, or a group, cannot be placed."""

    #: What one pod needs of each resource, and how many such pods must fit.
    needs: tuple[tuple[str, int], ...]
    pods: int
    #: The rows of the nodes that count.
    rows: NDArray[np.bool_]
    #: The plugins that have ruled out the other nodes.
    gatekeepers: Collection[str]
    #: Placed pods of a priority below `reach` may be evicted, and nominated ones below `priority`.
    reach: float
    priority: int
    #: The numbers of the nodes' domains, if the pods must share one.
    domains: Column | None
    #: Gives the free room, by resource, that they may not use.
    withheld: Callable[[str], Column | None] | None


@dataclass(frozen=True)
class RoomOnNode:
    """How much of a resource a node could offer."""

    cluster: ClusterState
    resource: str
    reach: float
    priority: float

    def __call__(self, node: NodeInfo) -> int:
        pods = [pod for pod in node.pods.values() if pod.spec.priority >= self.reach]
        pods += [
            p for p in self.cluster.nominations.on(node.name) if p.spec.priority >= self.priority
        ]
        name = self.resource
        used = len(pods) if name == "pods" else sum([pod.requests.get(name, 0) for pod in pods])
        return max(node.allocatable.get(name, 0) - used, 0)


class _Pool(Struct, eq=False):
    """The shortages that differ only in their amounts, in the queue's order."""

    key: Hashable
    #: The first of them, which stands for all but in its amounts.
    sample: Shortage
    room: list[Column]
    #: The date at which none of them had room.
    lacked_at: int
    ranks: list[tuple[Any, ...]] = []
    #: For each, the number of pods and then the amounts.
    numbers: "array[int]" = field(default_factory=lambda: array("q"))

    def room_in(self, rows: Ints) -> tuple[Ints, Ints]:
        """For those of the nodes that count, sorted by domain: their room, and their domains."""
        rows = rows[rows < len(self.sample.rows)]
        rows = rows[self.sample.rows[rows]]
        if self.sample.domains is None:
            domains = np.zeros(len(rows), np.int64)
        else:
            ids = self.sample.domains.values
            rows = rows[ids[rows] != 0]
            rows = rows[np.argsort(ids[rows])]
            domains = ids[rows]
        room = np.stack([column.values[rows] for column in self.room], axis=1)
        for index, (name, _) in enumerate(self.sample.needs):
            if self.sample.withheld and (withheld := self.sample.withheld(name)) is not None:
                room[:, index] = np.maximum(room[:, index] - withheld.values[rows], 0)
        return room, domains


class Shortages:
    def __init__(self, cluster: ClusterState) -> None:
        self._cluster = cluster
        self._pools: dict[Hashable, _Pool] = {}
        self._waiting: dict[QueuedPodInfo, tuple[_Pool, tuple[Any, ...]]] = {}
        # Filling one visits every pod.
        self._column: Callable[[RoomOnNode], Column] = lru_cache(_REMEMBERED_COLUMNS)(
            lambda room: cluster.per_node(room, reads_pods=True)
        )

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def __iter__(self) -> Iterator[QueuedPodInfo]:
        return iter(self._waiting)

    def lasts(self, shortage: Shortage) -> bool:
        """If not, something else is in the way, or room has come free since the attempt."""
        names = [name for name, _ in shortage.needs]
        if len(names) > _MAX_RESOURCES or not all(map(self._cluster.has_resource, names)):
            return False
        room = self._pool_for(shortage).room_in(np.flatnonzero(shortage.rows))
        return not _with_room(np.array([_numbers_of(shortage)]), *room).size

    def add(self, queued: QueuedPodInfo, shortage: Shortage, rank: tuple[Any, ...]) -> None:
        """For one that `lasts`. The rank ends with the pod."""
        pool = self._pool_for(shortage)
        self._pools[pool.key], self._waiting[queued] = pool, (pool, rank)
        place, numbers = bisect(pool.ranks, rank), array("q", _numbers_of(shortage))
        pool.ranks.insert(place, rank)
        pool.numbers[place * len(numbers) : place * len(numbers)] = numbers

    def discard(self, queued: QueuedPodInfo) -> None:
        if (found := self._waiting.pop(queued, None)) is None:
            return
        pool, rank = found
        place, width = bisect(pool.ranks, rank) - 1, 1 + len(pool.room)
        del pool.ranks[place], pool.numbers[place * width : (place + 1) * width]
        if not pool.ranks:
            del self._pools[pool.key]

    def look_everywhere(self) -> None:
        """For when room may have come free on nodes that have not changed."""
        for pool in self._pools.values():
            pool.lacked_at = 0

    def with_room(self, most: int) -> list[tuple[Any, ...]]:
        """The ranks of those that have room now: each pool's first `most`, or all with lines."""
        found: list[tuple[Any, ...]] = []
        for pool in self._pools.values():
            numbers = np.frombuffer(pool.numbers, np.int64).reshape(len(pool.ranks), -1)
            # One pod can have found room only on a node that has changed. A group may need all.
            since = 0 if numbers[:, 0].max() > 1 else pool.lacked_at
            rows = np.flatnonzero(self._cluster.rows.pod_dates.values > since)
            places = _with_room(numbers, *pool.room_in(rows))
            if not places.size:
                pool.lacked_at = self._cluster.store.clock
            has_lines = pool.ranks[0][-1].line is not None
            found += map(pool.ranks.__getitem__, places[: None if has_lines else most].tolist())
        return found

    def _pool_for(self, shortage: Shortage) -> _Pool:
        cluster, rights = self._cluster, (shortage.reach, shortage.priority)
        names = tuple([name for name, _ in shortage.needs])
        key = names, rights, shortage.domains, shortage.withheld, shortage.rows.tobytes()
        if (pool := self._pools.get(key)) is None:
            room = [self._column(RoomOnNode(cluster, name, *rights)) for name in names]
            pool = _Pool(key, shortage, room, cluster.store.clock)
        return pool


def _numbers_of(shortage: Shortage) -> list[int]:
    return [shortage.pods, *(amount for _, amount in shortage.needs)]


@compiled(VECTOR(MATRIX, MATRIX, VECTOR))
def _with_room(shortages: Ints, room: Ints, domains: Ints) -> Ints:
    """The places of the `shortages` that one domain's `room[node, resource]` would end."""
    places, found = np.empty(len(shortages), np.int64), 0
    # In a full cluster few nodes have room for even the least that any pod needs.
    least = np.full(room.shape[1], 2**62, np.int64)
    for place in range(len(shortages)):
        for resource in range(room.shape[1]):
            least[resource] = min(least[resource], shortages[place, 1 + resource])
    nodes, count = np.empty(len(room), np.int64), 0
    for node in range(len(room)):
        nodes[count], has_some = node, True
        for resource in range(room.shape[1]):
            has_some &= room[node, resource] >= least[resource]
        count += has_some
    for place in range(len(shortages) if count else 0):
        lacking, domain = 0, -1
        for node in nodes[:count]:
            if domains[node] != domain:
                lacking, domain = shortages[place, 0], domains[node]
            fitting = lacking
            for resource in range(room.shape[1]):
                fitting = min(fitting, room[node, resource] // shortages[place, 1 + resource])
            lacking -= fitting
            if not lacking:
                places[found] = place
                found += 1
                break
    return places[:found]
