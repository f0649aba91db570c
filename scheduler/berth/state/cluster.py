"""The cluster as plugins read it."""

import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar, cast

from berth.model.meta import ObjectT, Resource
from berth.model.node import Node
from berth.model.pod import Pod
from berth.model.selectors import PodSelector
from berth.model.versions import Features
from berth.state.derived import Derived
from berth.state.kernel import Kernel
from berth.state.node_columns import Categories, NodeColumn, ValueT
from berth.state.nodes import NodeInfo, NodeRows
from berth.state.nominations import Nominations, Placement, StandIns
from berth.state.objects import ObjectTable
from berth.state.pod_counts import LabelSet, PodCounts, Weigh, WeighedColumn, group_of
from berth.state.pod_table import PodTable
from berth.state.store import NO_ROW, Column, ColumnStore, OwnColumn, Signal
from berth.state.tally import ItemT, Tally

T = TypeVar("T")


class Cluster(ABC):
    """Nodes, the pods on them and other watched objects, as plugins see them.

    Asking twice for the same column gives the same column, with the values that it already has.
    """

    def __init__(self, on_error: Callable[[Exception], None], features: Features) -> None:
        self._on_error = on_error
        #: What its version of Kubernetes does. If that changes, the plugins are built anew.
        self.features = features
        self._store = ColumnStore()
        self._signal = Signal()
        self._rows = NodeRows(self._store)
        self._placements: dict[str, Placement] = {}
        self._nominations = Nominations(self._rows)
        self._pod_tallies: dict[Callable[..., Any], Tally[Pod, Any]] = {}
        self._node_tallies: dict[Callable[..., Any], Tally[Node, Any]] = {}
        self._objects: dict[Resource[Any], ObjectTable[Any]] = {}
        self._placed_followers: list[Callable[[Placement | None, Placement | None], None]] = []
        self._committed_followers: list[Callable[[Placement | None, Placement | None], None]] = []
        self._nominated_followers: list[Callable[[Placement | None, Placement | None], None]] = []
        self._pending_followers: list[Callable[[Pod | None, Pod | None], None]] = []
        self._succeeded_followers: list[Callable[[Pod | None, Pod | None], None]] = []
        self._node_followers: list[Callable[[Node | None, Node | None], None]] = []
        self._shared: dict[Callable[..., Any], Any] = {}
        self._columns: weakref.WeakValueDictionary[Hashable, Column] = weakref.WeakValueDictionary()
        # Unlike pods each make several, and a WeakValueDictionary would double their cost.
        self._derived: dict[Hashable, weakref.ref[Derived]] = {}
        self._counts = PodCounts(self.pod_tally(group_of))
        self._allocatable = self.node_tally(_allocatable)
        self._requested = self.pod_tally(_requested)
        #: 1 in the rows that hold a node.
        self.live = self._rows.live
        #: 0 everywhere.
        self.zeros = Column(self._store)
        #: 1 for the nodes that passed every filter. Only scorers may read it.
        self.feasible = Column(self._store)
        #: A hash of each node's name, for breaking ties in a way that does not depend on rows.
        self.name_hash = self._rows.name_hash
        self.pod_table = PodTable(self._rows, self._rows.pod_dates, self._pods_at)

    @property
    def nodes(self) -> Mapping[str, NodeInfo]:
        return self._rows.by_name

    @property
    def placements(self) -> Mapping[str, Placement]:
        """Every bound or reserved pod, by UID."""
        return self._placements

    @property
    def nominated(self) -> Mapping[str, Placement]:
        """The pending pods for which room is held, by UID."""
        return self._nominations.by_uid

    @property
    @abstractmethod
    def evicted(self) -> Sequence[Pod]:
        """The running pods that the search under way has taken off their nodes."""

    def nominated_node(self, uid: str) -> str:
        """The node on which room is held for a pending pod, or ""."""
        nomination = self._nominations.by_uid.get(uid)
        return nomination.node_name if nomination else ""

    def add_stand_ins(self, stand_ins: StandIns) -> None:
        """Let a group's members take the room that is held for it, and tell other pods of it."""
        self._nominations.stand_ins.append(stand_ins)

    def node_at(self, row: int) -> NodeInfo:
        return self._rows.at(row)

    def objects(self, resource: Resource[ObjectT]) -> ObjectTable[ObjectT]:
        """The objects of a kind that the plugin `watches`."""
        if resource not in self._objects:
            self._objects[resource] = ObjectTable()
            self._signal.follow(self._objects[resource].signal)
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
        return self._column_of(describe, Categories, lambda: Categories(self._rows, describe))

    def per_node(self, compute: Callable[[NodeInfo], int], *, reads_pods: bool = False) -> Column:
        """`compute(node)`, called again for a node when it changes, or its pods if it reads them.

        Equal functions, such as one bound method or equal frozen dataclasses, share a column.
        """
        dates = self._rows.pod_dates if reads_pods else self._rows.node_dates
        return self._column_of(compute, reads_pods, lambda: NodeColumn(self._rows, dates, compute))

    def new_column(self) -> OwnColumn:
        """A column of zeros, for numbers that come from neither nodes nor pods."""
        return OwnColumn(self._store)

    def revisit(self, node_name: str) -> None:
        """Treat a node's pods as changed, because something else that belongs to the node has."""
        if (info := self._rows.by_name.get(node_name)) is not None:
            self._rows.pod_dates.set(info.row, self._store.tick(info.row))

    def count(self, selector: PodSelector) -> Column:
        """How many of each node's pods the selector matches."""
        return self._counts.column(selector)

    def weigh_pods(self, weigh: Weigh) -> WeighedColumn:
        """A new column: the total of `weigh(namespace, labels)` over each node's pods."""
        return self._counts.weighed(weigh)

    def derive(self, kernel: Kernel, params: Sequence[int], columns: Sequence[Column]) -> Column:
        """A kernel's output. It is computed when it is needed, and kept up to date."""
        key = (kernel, params := tuple(params), *[column.slot for column in columns])
        if (known := self._derived.get(key)) is None or (column := known()) is None:
            column = Derived(kernel, params, tuple(columns), self.live)
            self._derived[key] = weakref.ref(column)
            column.clean_up = partial(self._forget_derived, key)
        return column

    def pod_tally(self, amounts: Callable[[Pod], Mapping[ItemT, int]]) -> Tally[Pod, ItemT]:
        """Sums of `amounts(pod)` over each node's pods, kept from now on."""
        if amounts not in self._pod_tallies:
            tally = Tally(self._store, amounts, self._on_error, of_pods=True)
            self._pod_tallies[amounts] = tally
            self._signal.bump()
            for pod, _ in self._nominations.by_uid.values():
                tally.replace(None, pod, NO_ROW, 0)
            for info in self.nodes.values():
                for pod in info.pods.values():
                    tally.replace(None, pod, info.row, self._store.clock)
        return self._pod_tallies[amounts]

    def node_tally(self, amounts: Callable[[Node], Mapping[ItemT, int]]) -> Tally[Node, ItemT]:
        """`amounts(node)` for each node, kept from now on."""
        if amounts not in self._node_tallies:
            tally = Tally(self._store, amounts, self._on_error, of_pods=False)
            self._node_tallies[amounts] = tally
            for info in self.nodes.values():
                tally.replace(None, info.node, info.row, self._store.clock)
        return self._node_tallies[amounts]

    def follow_placed(self, tell: Callable[[Placement | None, Placement | None], None]) -> None:
        """Hear of each change to `placements`, with the old and the new, for sums and indexes.

        That includes what Berth only tries, and then each change that undoes it. Ask while the
        plugin is being built, when there are no pods yet.
        """
        self._placed_followers.append(tell)

    def follow_committed(self, tell: Callable[[Placement | None, Placement | None], None]) -> None:
        """The same for real changes alone, after `follow_placed`, for what cannot be undone."""
        self._committed_followers.append(tell)

    def follow_nominated(self, tell: Callable[[Placement | None, Placement | None], None]) -> None:
        """Like `follow_placed`, for the changes to `nominated`."""
        self._nominated_followers.append(tell)

    def follow_pending(self, tell: Callable[[Pod | None, Pod | None], None]) -> None:
        """The same for the pods in the queue. One stays there, though placed, until it is bound."""
        self._pending_followers.append(tell)

    def follow_succeeded(self, tell: Callable[[Pod | None, Pod | None], None]) -> None:
        """The same for the pods that have run to a good end, until they are deleted."""
        self._succeeded_followers.append(tell)

    def follow_nodes(self, tell: Callable[[Node | None, Node | None], None]) -> None:
        """The same for the changes to nodes that bear on scheduling, from now on."""
        self._node_followers.append(tell)

    def label_sets(self, namespace: str) -> list[LabelSet]:
        """The labels of a namespace's placed pods, once for all replicas that are alike."""
        return self._counts.label_sets(namespace)

    def follow_label_sets(self, tell: Callable[[str, LabelSet, bool], None]) -> None:
        """`tell(namespace, labels, present)` as `label_sets` gains or loses one, from now on."""
        self._counts.followers.append(tell)

    def shared(self, build: Callable[["Cluster"], T]) -> T:
        """`build(cluster)`, called once however many plugins and profiles ask."""
        if build not in self._shared:
            self._shared[build] = build(self)
        return cast(T, self._shared[build])

    def _forget_derived(self, key: Hashable) -> None:
        if (known := self._derived.get(key)) is not None and known() is None:
            del self._derived[key]

    def _pods_at(self, row: int) -> Collection[Pod]:
        info = self._rows.by_row[row]
        return info.pods.values() if info else ()

    def _column(self, key: Hashable, build: Callable[[], T]) -> T:
        column = self._columns.get(key)
        if column is None:
            column = self._columns[key] = cast(Column, build())
        return cast(T, column)

    def _column_of(self, function: Hashable, kind: Hashable, build: Callable[[], T]) -> T:
        # With the function itself in the key, an object that holds the column of one of its own
        # methods could never be freed.
        key = (kind, hash(function))
        column = self._columns.get(key)
        if not isinstance(column, NodeColumn) or column.function != function:
            column = self._columns[key] = cast(NodeColumn, build())
        return cast(T, column)


def _allocatable(node: Node) -> Mapping[str, int]:
    return node.allocatable


def _requested(pod: Pod) -> Mapping[str, int]:
    return {**pod.requests, "pods": 1}
