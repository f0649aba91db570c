"""The cluster: what plugins read, and what the engine changes."""

import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar, cast

from berth.model.meta import ObjectT, Resource
from berth.model.node import Node
from berth.model.pod import Pod
from berth.model.selectors import PodSelector
from berth.state.derived import Derived
from berth.state.kernel import Kernel
from berth.state.node_columns import Categories, NodeColumn, ValueT
from berth.state.nodes import NodeInfo, NodeRows
from berth.state.objects import ObjectTable
from berth.state.pod_counts import PodCounts, group_of
from berth.state.store import Column, ColumnStore, Signal
from berth.state.tally import ItemT, Tally

T = TypeVar("T")


class Placement(NamedTuple):
    pod: Pod
    node_name: str


class Cluster:
    """Nodes, the pods on them and other watched objects, as plugins see them.

    Asking twice for the same column gives the same column, with the values that it already has.
    """

    def __init__(self, on_error: Callable[[Exception], None]) -> None:
        self._on_error = on_error
        self._store = ColumnStore()
        self._rows = NodeRows(self._store)
        self._placements: dict[str, Placement] = {}
        self._pod_tallies: dict[Callable[..., Any], Tally[Pod, Any]] = {}
        self._node_tallies: dict[Callable[..., Any], Tally[Node, Any]] = {}
        self._objects: dict[Resource[Any], ObjectTable[Any]] = {}
        self._shared: dict[Callable[..., Any], Any] = {}
        self._columns: weakref.WeakValueDictionary[Hashable, Column] = weakref.WeakValueDictionary()
        self._counts = PodCounts(self.pod_tally(group_of))
        self._allocatable = self.node_tally(_allocatable)
        self._requested = self.pod_tally(_requested)
        #: 1 in the rows that hold a node.
        self.live = self._rows.live
        #: 0 everywhere.
        self.zeros = Column(self._store)
        #: 1 for the nodes that passed every filter. Only scorers may read it.
        self.feasible = Column(self._store)

    @property
    def nodes(self) -> Mapping[str, NodeInfo]:
        return self._rows.by_name

    @property
    def placements(self) -> Mapping[str, Placement]:
        """Every bound or reserved pod, by UID."""
        return self._placements

    def node_at(self, row: int) -> NodeInfo:
        return self._rows.at(row)

    def objects(self, resource: Resource[ObjectT]) -> ObjectTable[ObjectT]:
        """The objects of a kind that the plugin `watches`."""
        if resource not in self._objects:
            self._objects[resource] = ObjectTable()
        return self._objects[resource]

    def allocatable(self, resource_name: str) -> Column:
        return self._allocatable.column(resource_name)

    def requested(self, resource_name: str) -> Column:
        """The sum of the requests of each node's pods. `pods` counts them."""
        return self._requested.column(resource_name)

    def label(self, key: str) -> Categories[str]:
        """An id for each node's value of a label, and 0 where it has none."""
        return self._column(key, lambda: Categories(self._rows, lambda node: node.labels.get(key)))

    def categories(self, describe: Callable[[NodeInfo], ValueT | None]) -> Categories[ValueT]:
        """An id for each distinct `describe(node)`, which may not read the node's pods."""
        return self._column((Categories, describe), lambda: Categories(self._rows, describe))

    def per_node(self, compute: Callable[[NodeInfo], int]) -> Column:
        """`compute(node)`, which may not read the node's pods."""
        rows = self._rows
        return self._column(compute, lambda: NodeColumn(rows, rows.node_dates, compute))

    def count(self, selector: PodSelector) -> Column:
        """How many of each node's pods the selector matches."""
        return self._counts.column(selector)

    def derive(self, kernel: Kernel, params: Sequence[int], columns: Sequence[Column]) -> Column:
        """A kernel's output. It is computed when it is needed, and kept up to date."""
        key = (kernel, tuple(params), tuple([column.slot for column in columns]))
        column = self._columns.get(key)
        if column is None:
            column = self._columns[key] = Derived(kernel, params, columns, self.live)
        return column

    def pod_tally(self, amounts: Callable[[Pod], Mapping[ItemT, int]]) -> Tally[Pod, ItemT]:
        """Sums of `amounts(pod)` over each node's pods, kept from now on."""
        if amounts not in self._pod_tallies:
            tally = self._pod_tallies[amounts] = Tally(self._store, amounts, self._on_error)
            for info in self.nodes.values():
                for pod in info.pods.values():
                    tally.replace(None, pod, info.row, self._store.clock)
        return self._pod_tallies[amounts]

    def node_tally(self, amounts: Callable[[Node], Mapping[ItemT, int]]) -> Tally[Node, ItemT]:
        """`amounts(node)` for each node, kept from now on."""
        if amounts not in self._node_tallies:
            tally = self._node_tallies[amounts] = Tally(self._store, amounts, self._on_error)
            for info in self.nodes.values():
                tally.replace(None, info.node, info.row, self._store.clock)
        return self._node_tallies[amounts]

    def shared(self, build: Callable[["Cluster"], T]) -> T:
        """`build(cluster)`, called once however many plugins and profiles ask."""
        if build not in self._shared:
            self._shared[build] = build(self)
        return cast(T, self._shared[build])

    def _column(self, key: Hashable, build: Callable[[], T]) -> T:
        column = self._columns.get(key)
        if column is None:
            column = self._columns[key] = cast(Column, build())
        return cast(T, column)


class ClusterState(Cluster):
    """The engine's side of the cluster."""

    def __init__(self, on_error: Callable[[Exception], None]) -> None:
        super().__init__(on_error)
        self.store = self._store
        self.rows = self._rows
        self.nodes_signal = Signal()
        self.pods_signal = Signal()
        # Pods whose node we have not seen yet, or any more.
        self._stranded: dict[str, dict[str, Pod]] = {}

    def put_node(self, node: Node) -> Node | None:
        """Add or update a node, and return what it was."""
        info = self.nodes.get(node.name)
        if info is None:
            info = self.rows.add(node)
            self._replace_node(info.row, None, node)
            for pod in self._stranded.pop(node.name, {}).values():
                self._replace_pod(info, None, pod)
            return None
        old, info.node = info.node, node
        if not node.schedules_like(old):
            self._replace_node(info.row, old, node)
        return old

    def remove_node(self, name: str) -> Node | None:
        info = self.nodes.get(name)
        if info is None:
            return None
        for pod in list(info.pods.values()):
            self._replace_pod(info, pod, None)
            self._stranded.setdefault(name, {})[pod.uid] = pod
        self._replace_node(info.row, info.node, None)
        self.rows.remove(info)
        return info.node

    def put_pod(self, pod: Pod, node_name: str) -> Pod | None:
        """Count a pod against a node, and return the version of it that was counted there."""
        uid = pod.metadata.uid
        before = self._placements.get(uid)
        if before is not None and before.node_name != node_name:
            self.remove_pod(uid)
            before = None
        old = before.pod if before else None
        self._placements[uid] = Placement(pod, node_name)
        if (info := self._rows.by_name.get(node_name)) is not None:
            self._replace_pod(info, old, pod)
        else:
            self._stranded.setdefault(node_name, {})[uid] = pod
        return old

    def remove_pod(self, uid: str) -> Pod | None:
        if (placement := self._placements.pop(uid, None)) is None:
            return None
        pod, node_name = placement
        if (info := self.nodes.get(node_name)) is not None:
            self._replace_pod(info, pod, None)
        else:
            del self._stranded[node_name][uid]
            if not self._stranded[node_name]:
                del self._stranded[node_name]
        return pod

    def _replace_node(self, row: int, old: Node | None, new: Node | None) -> None:
        date = self.rows.touch(row)
        self.nodes_signal.bump()
        for tally in self._node_tallies.values():
            tally.replace(old, new, row, date)

    def _replace_pod(self, info: NodeInfo, old: Pod | None, new: Pod | None) -> None:
        if new is not None:
            info.pods[new.metadata.uid] = new
        elif old is not None:
            del info.pods[old.metadata.uid]
        row = info.row
        date = self.store.tick(row)
        self.rows.pod_dates.set(row, date)
        self.pods_signal.bump()
        for tally in self._pod_tallies.values():
            tally.replace(old, new, row, date)


def _allocatable(node: Node) -> Mapping[str, int]:
    return node.allocatable


def _requested(pod: Pod) -> Mapping[str, int]:
    return {**pod.requests, "pods": 1}
