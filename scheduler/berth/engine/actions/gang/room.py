"""Counts how many members and subgroups could fit in some nodes. The counts never fall short."""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from berth.engine.actions.gang.prospects import Kind, Mask, resized
from berth.engine.actions.gang.tree import Branch
from berth.engine.queue.shortages import RoomOnNode
from berth.framework.groups import Level
from berth.state.cluster_state import ClusterState
from berth.state.kernel import Ints

#: More than any group has members.
PLENTY = 2**31
#: The number of no domain.
NOWHERE = -1


class Parts(NamedTuple):
    """Some nodes, divided into `size` parts."""

    rows: Ints
    #: For each row, the number of its part.
    numbers: Ints
    size: int

    @classmethod
    def whole(cls, rows: Ints) -> "Parts":
        return cls(rows, np.zeros(len(rows), np.int64), 1)

    def sums(self, values: Ints | Mask) -> Ints:
        return np.bincount(self.numbers, values, self.size).astype(np.int64)


class Layout:
    """The nodes and their domains, as they were when the search began."""

    def __init__(self, cluster: ClusterState, width: int) -> None:
        self._cluster, self.width = cluster, width
        self.rows = np.flatnonzero(resized(cluster.live.values, width))
        self.names = list(cluster.rows.names)
        self._ids: dict[Level, Ints] = {}

    def ids(self, level: Level) -> Ints:
        if level not in self._ids:
            self._ids[level] = resized(level.ids.values, self.width)
        return self._ids[level]

    def rows_of(self, names: Collection[str]) -> list[int]:
        nodes = filter(None, map(self._cluster.nodes.get, names))
        return [each.row for each in nodes if each.row < self.width]

    def pin(self, branch: Branch, level: Level) -> int:
        """The domain that has most of its placed members, or `NOWHERE`. 0 if none is placed."""
        if not (rows := self.rows_of(branch.nodes)):
            return 0
        found = Counter(self.ids(level)[rows].tolist())
        return max(found.keys() - {0}, key=lambda each: (found[each], -each), default=NOWHERE)

    def divide(self, parts: Parts, level: Level, only: int = 0) -> tuple[Parts, Ints]:
        """By domain, leaving out nodes that are in none. Also the part that each new one is in."""
        ids = self.ids(level)[parts.rows]
        kept = ids == only if only else ids != 0
        domains, numbers = np.unique(ids[kept], return_inverse=True)
        pairs, numbers = np.unique(
            parts.numbers[kept] * len(domains) + numbers, return_inverse=True
        )
        return Parts(parts.rows[kept], numbers, len(pairs)), pairs // max(len(domains), 1)


class Room:
    def __init__(
        self,
        cluster: ClusterState,
        layout: Layout,
        kinds: Collection[Kind],
        rights: tuple[float, float] | None = None,
    ) -> None:
        """With `rights`, a reach and a priority, it has the room of the pods that could leave."""
        self._layout = layout
        names = list(dict.fromkeys(name for kind in kinds for name, _ in kind.needs))
        solitary = [kind for kind in kinds if kind.is_solitary]
        # A kind that wants a node to itself needs the one unit of a resource of its own.
        rows = [_free(cluster, name, rights) for name in names] + [cluster.live.values] * len(
            solitary
        )
        #: By resource and row.
        self.free = np.array([resized(each, layout.width) for each in rows], np.int64)
        self.free = np.maximum(self.free.reshape(len(rows), layout.width), 0)
        self.needs = {
            kind: np.array(
                [
                    *(dict(kind.needs).get(name, 0) for name in names),
                    *(k is kind for k in solitary),
                ],
                np.int64,
            )
            for kind in kinds
        }
        self.open: dict[Kind, Mask] = {k: k.now if rights is None else k.ever for k in kinds}

    def take(self, kind: Kind, node_name: str, pods: int) -> None:
        for row in self._layout.rows_of([node_name]):
            self.free[:, row] -= pods * self.needs[kind]

    def slots(self, kind: Kind, rows: Ints) -> Ints:
        """How many members of the kind each node could take."""
        slots: Ints = self.open[kind][rows] * PLENTY
        for resource in np.flatnonzero(needs := self.needs[kind]):
            slots = np.minimum(slots, self.free[resource, rows] // needs[resource])
        return slots.clip(0)

    def pods(self, branch: Branch, parts: Parts) -> Ints:
        """How many of its members each part could take."""
        each = (
            np.minimum(parts.sums(self.slots(k, parts.rows)), n) for k, n in branch.offered.items()
        )
        return sum(each, np.zeros(parts.size, np.int64))

    def copies(
        self, branch: Branch, parts: Parts, *, is_confined: bool = False, is_ideal: bool = False
    ) -> Ints:
        """How many like it each part could take.

        If `is_confined`, each part is within one domain. If `is_ideal`, preferred levels bind.
        """
        if not branch.size:
            return np.full(parts.size, PLENTY)
        level = (branch.terms.preferred if is_ideal else None) or branch.terms.required
        if level and not is_confined:
            domains, owners = self._layout.divide(parts, level, self._layout.pin(branch, level))
            inside = self.copies(branch, domains, is_confined=True, is_ideal=is_ideal)
            return Parts(owners, owners, parts.size).sums(inside)
        slots = {kind: self.slots(kind, parts.rows) for kind in branch.offered}
        sums = {kind: parts.sums(each) for kind, each in slots.items()}
        nothing = np.zeros(parts.size, np.int64)
        usable = sum((np.minimum(sums[k], n) for k, n in branch.offered.items()), nothing)
        limits = [(usable >= branch.size) * (sum(sums.values(), nothing) // branch.size)]
        limits += (sums[kind] // count for kind, count in branch.certain.items())
        if len(branch.certain) > 1:
            limits += self._by_resource(branch, parts, np.any([*slots.values()], axis=0))
        whole = nothing
        for alike in branch.alike_children():
            copies = self.copies(alike[0], parts, is_ideal=is_ideal)
            whole = whole + np.minimum(copies, len(alike))
            limits += [copies // needed] if (needed := sum(c.is_needed for c in alike)) else []
        most: Ints = np.min([*limits, (whole >= branch.needed_children) * PLENTY], axis=0)
        return most

    def _by_resource(self, branch: Branch, parts: Parts, is_usable: Mask) -> list[Ints]:
        # As floats, since sums of bytes may overflow. The margin keeps rounding on the safe side.
        demand = np.sum([self.needs[k] * float(n) for k, n in branch.certain.items()], axis=0)
        limits = []
        for resource in np.flatnonzero(demand):
            free = np.maximum(self.free[resource, parts.rows], 0) * is_usable
            ratio = np.bincount(parts.numbers, free, parts.size) / demand[resource]
            limits.append(np.minimum(ratio * (1 + 1e-9), PLENTY).astype(np.int64))
        return limits


def _free(cluster: ClusterState, resource: str, rights: tuple[float, float] | None) -> Ints:
    allocatable = cluster.allocatable(resource)
    if rights is None or rights[0] == -np.inf:
        requested = cluster.requested(resource)
        return allocatable.values - requested.values
    if rights[0] == np.inf:
        return allocatable.values.copy()
    column = cluster.per_node(RoomOnNode(cluster, resource, *rights), reads_pods=True)
    return column.values.copy()
