"""Pods that have been promised a node, and wait for their victims to leave it."""

from collections.abc import Iterable
from typing import NamedTuple, Protocol

import numpy as np

from berth.model.pod import Pod
from berth.state.kernel import Ints
from berth.state.nodes import NodeRows, RowDates
from berth.state.pod_table import PodTable
from berth.state.store import Column
from berth.state.tally import SumColumn

# Raises priorities above 0, which marks an empty place in the table.
_PRIORITY_OFFSET = 2**32


class Placement(NamedTuple):
    pod: Pod
    node_name: str


class StandIns(Protocol):
    """Tells whose room it is that `context.nominate` holds for pods yet to be made."""

    def held_for(self, stand_in: Pod) -> str:
        """The name of a nominated pod's group, which may not change, or "" for other pods."""

    def open_to(self, pod: Pod) -> list[str]:
        """The names of the groups whose held room a pod may take."""


class Nominations:
    def __init__(self, nodes: NodeRows) -> None:
        self._nodes = nodes
        self.by_uid: dict[str, Placement] = {}
        self._by_node: dict[str, dict[str, Pod]] = {}
        self._dates = RowDates(nodes.store)
        self._table = PodTable(nodes, self._dates, self._pods_at)
        self._promised = Column(nodes.store)
        self.stand_ins: list[StandIns] = []

    def held_for(self, nominated: Pod) -> str:
        return next(filter(None, (each.held_for(nominated) for each in self.stand_ins)), "")

    def open_to(self, pod: Pod) -> list[str]:
        return [group for each in self.stand_ins for group in each.open_to(pod)]

    def on(self, node_name: str) -> Iterable[Pod]:
        return self._by_node.get(node_name, {}).values()

    def ahead_of(self, pod: Pod, node_name: str) -> list[Pod]:
        """The nominated pods whose room on this node the pod must leave free."""
        priority, uid = pod.spec.priority, pod.uid
        ahead = [p for p in self.on(node_name) if p.spec.priority >= priority and p.uid != uid]
        if ahead and (groups := self.open_to(pod)):
            return [each for each in ahead if self.held_for(each) not in groups]
        return ahead

    def add(self, pod: Pod, node_name: str) -> None:
        self.by_uid[pod.uid] = Placement(pod, node_name)
        self._by_node.setdefault(node_name, {})[pod.uid] = pod
        self.node_changed(node_name)

    def remove(self, uid: str) -> Placement | None:
        if (old := self.by_uid.pop(uid, None)) is not None:
            del self._by_node[old.node_name][uid]
            if not self._by_node[old.node_name]:
                del self._by_node[old.node_name]
            self.node_changed(old.node_name)
        return old

    def node_changed(self, node_name: str, *, leaving: bool = False) -> None:
        """Also for when a node is added, and just before one is removed."""
        if (node := self._nodes.by_name.get(node_name)) is not None:
            self._dates.set(node.row, self._nodes.store.tick(node.row))
            self._promised.values[node.row] = node_name in self._by_node and not leaving

    def rows(self) -> Ints:
        return np.flatnonzero(self._promised.values != 0)

    def held(self, pod: Pod, sums: list[SumColumn], rows: Ints) -> Ints:
        """`[sum, index in rows]`: what the pods that are `ahead_of` this one would add."""
        held = np.zeros((len(sums), len(rows)), np.int64)
        places = np.flatnonzero(self._promised.values[rows] != 0)
        if not len(places):
            return held
        promised = rows[places]
        counts = self._table.matrix(_rank, _rank, promised) >= _rank(pod)
        for group in self.open_to(pod):
            holders = self._table.matrix(StandIns, self._group_number, promised)[: len(counts)]
            counts[: len(holders)] &= holders != hash(group)
        if (own := self.by_uid.get(pod.uid)) and (node := self._nodes.by_name.get(own.node_name)):
            for index in np.flatnonzero(promised == node.row).tolist():
                uids = [each.uid for each in self._table.pods(node.row)]
                counts[uids.index(pod.uid), index] = False
        for index, column in enumerate(sums):
            amounts = self._table.matrix(column, column.amount_of, promised)
            depth = min(len(amounts), len(counts))
            held[index, places] = (amounts[:depth] * counts[:depth]).sum(axis=0)
        return held

    def _group_number(self, nominated: Pod) -> int:
        return hash(self.held_for(nominated))

    def _pods_at(self, row: int) -> Iterable[Pod]:
        node = self._nodes.by_row[row]
        return self.on(node.name) if node else ()


def _rank(pod: Pod) -> int:
    return pod.spec.priority + _PRIORITY_OFFSET
