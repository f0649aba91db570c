"""Which nodes can reach a piece of storage."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from berth.framework import (
    Cluster,
    Ints,
    NodeInfo,
    NodeSelectorTerm,
    Selector,
    SelectorIndex,
    matches,
)
from berth_plugins.common.node_matching import matching_weight
from berth_plugins.volumes.objects import Reach

Mask = NDArray[np.bool_]

_HELD_LABELS = 32


class Topology:
    """Get it from `cluster.shared`."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        # Holding the label columns spares a visit to every node when they are next needed.
        self._hold_label = lru_cache(_HELD_LABELS)(cluster.label)

    def within(self, reach: Reach) -> Mask:
        """By row."""
        cluster = self._cluster
        if () in reach:
            return np.ones(cluster.live.values.size, np.bool_)
        for selector in reach:
            for each in selector:
                self._hold_label(each.key)
        column = matching_weight(cluster, [(1, NodeSelectorTerm(each)) for each in reach])
        found: Mask = column.values != 0
        return found


class Places:
    """Numbers each distinct reach from 1, and knows the ones that each node is in.

    A new place costs one kernel, and a changed node a look-up by its labels.
    """

    def __init__(self, cluster: Cluster) -> None:
        self._topology = cluster.shared(Topology)
        self._numbers: dict[Reach, int] = {}
        self._selectors: SelectorIndex[tuple[int, Selector]] = SelectorIndex()
        self._table: Ints = np.zeros((1, 0), np.int64)
        self._live = cluster.live
        # Reading this column runs `_locate` for the nodes that have changed.
        self._located = cluster.per_node(self._locate)

    def __len__(self) -> int:
        return len(self._numbers)

    def by_row(self) -> Ints:
        """`[n, row]` is the n-th place that the node is in, or 0."""
        self._grow(0, self._live.values.size)
        self._located.refresh()
        return self._table

    def number(self, reach: Reach) -> int:
        if reach not in self._numbers:
            rows = np.flatnonzero(self._topology.within(reach))
            depths = np.count_nonzero(self.by_row()[:, rows], axis=0)
            self._grow(int(depths.max(initial=0)) + 1, 0)
            number = self._table[depths, rows] = self._numbers[reach] = len(self._numbers) + 1
            for selector in reach:
                self._selectors.add((number, selector), [""], selector)
        return self._numbers[reach]

    def _locate(self, node: NodeInfo) -> int:
        candidates = self._selectors.candidates("", tuple(node.labels.items()))
        numbers = {number for number, selector in candidates if matches(selector, node.labels)}
        self._grow(len(numbers), 0)
        self._table[:, node.row] = [*numbers, *[0] * (len(self._table) - len(numbers))]
        return 0

    def _grow(self, depth: int, width: int) -> None:
        deeper, wider = depth - self._table.shape[0], width - self._table.shape[1]
        if deeper > 0 or wider > 0:
            self._table = np.pad(self._table, ((0, max(deeper, 0)), (0, max(wider, 0))))
