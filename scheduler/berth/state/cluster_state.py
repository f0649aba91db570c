"""The engine's side of the cluster: the changes that have really happened."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from msgspec import Struct

from berth.model.meta import KubeObject, Resource
from berth.model.node import Node
from berth.model.pod import Pod
from berth.model.versions import Feature, Features
from berth.state.cluster import Cluster
from berth.state.footprint import Footprint
from berth.state.nodes import NodeInfo
from berth.state.nominations import Placement
from berth.state.store import NO_ROW, Signal

T = TypeVar("T")
#: The first part of a key in `ClusterState.uncommitted`. For other objects it is the `Resource`.
PLACEMENT, NOMINATION, NODE = "placement", "nomination", "node"


class Edit(Struct, eq=False):
    """One change that an open transaction has made."""

    key: tuple[Hashable, Hashable]
    before: Any
    #: Sets what the key names to a value.
    write: Callable[[Any], object]
    #: Whether a real change has replaced it, so that it must not be undone.
    is_overtaken: bool = False


class ClusterState(Cluster):
    """`put_` and `remove_` methods record facts. A `Transaction` tries changes with `set_` ones."""

    def __init__(self, on_error: Callable[[Exception], None], features: Features) -> None:
        super().__init__(on_error, features)
        self.on_error = on_error
        self.store = self._store
        self.rows = self._rows
        self.nominations = self._nominations
        self.pod_tallies = self._pod_tallies
        self.nodes_signal = Signal()
        self.pods_signal = Signal()
        #: Bumped by any change that a run may depend on, other than to the pods on nodes.
        self.signal = self._signal
        self.signal.follow(self.nodes_signal)
        #: By UID, the placed pods that the API server has not shown on their nodes yet.
        self.assumed: dict[str, Footprint | None] = {}
        #: For each watched kind besides pods and nodes, who is told of the old and the new object.
        self.observers: dict[Resource[Any], list[Callable[[Any, Any], None]]] = {}
        #: Told of each nomination that has ended for good.
        self.on_nomination_ended: Callable[[Placement], None] = lambda nomination: None
        #: What open transactions have changed, each thing's earliest edit first.
        self.uncommitted: dict[tuple[Hashable, Hashable], list[Edit]] = {}
        # Pods whose node we have not seen yet, or any more.
        self._stranded: dict[str, dict[str, Pod]] = {}
        #: By UID, the pods that have run to a good end.
        self.succeeded: dict[str, Pod] = {}
        self._resizes_by_sums = Feature.RESIZE_BY_SUMS in features

    @property
    def evicted(self) -> list[Pod]:
        return [
            edits[0].before.pod
            for (kind, uid), edits in self.uncommitted.items()
            if kind == PLACEMENT and edits[0].before and uid not in self._placements
        ]

    @property
    def shared_parts(self) -> list[object]:
        """All that plugins have had built through `shared`."""
        return list(self._shared.values())

    def has_resource(self, name: str) -> bool:
        return name in self._allocatable.rows

    def known_pod(self, uid: str) -> Placement | None:
        """Where a pod really is, whatever open transactions have done with it."""
        edits = self.uncommitted and self.uncommitted.get((PLACEMENT, uid))
        return edits[0].before if edits else self._placements.get(uid)

    def known_pods(self) -> dict[str, Placement]:
        """Every `known_pod`, by UID."""
        known = dict(self._placements)
        for (kind, uid), edits in self.uncommitted.items():
            if kind == PLACEMENT:
                known.pop(str(uid), None)
                known |= {str(uid): edits[0].before} if edits[0].before else {}
        return known

    def put_pod(self, pod: Pod, node_name: str) -> None:
        """Count a pod against a node. One with no `spec.nodeName` is assumed there."""
        if self._resizes_by_sums:
            pod = pod.counted_by_sums()
        uid = pod.metadata.uid
        if (known := self.known_pod(uid)) is not None and known.node_name != node_name:
            self.remove_pod(uid)
            known = None
        self._commit_placement(uid, known, Placement(pod, node_name))

    def assume(self, pod: Pod, node_name: str, footprint: Footprint) -> None:
        """`put_pod`, for a pod that is on no node, and a node that exists."""
        uid, info = pod.metadata.uid, self._rows.by_name[node_name]
        self._placements[uid] = placement = Placement(pod, node_name)
        self.assumed[uid] = footprint
        info.pods[uid] = pod
        footprint.add_to(info.row, self._touch_pods(info.row))
        self._tell(self._placed_followers + self._committed_followers, None, placement)

    def remove_pod(self, uid: str) -> None:
        self._commit_placement(uid, self.known_pod(uid), None)

    def put_nomination(self, pod: Pod, node_name: str) -> None:
        self.remove_nomination(pod.uid)
        self.set_nomination(pod.uid, Placement(pod, node_name))

    def remove_nomination(self, uid: str) -> None:
        if self.uncommitted:
            self._overtake((NOMINATION, uid))
        if uid in self.nominations.by_uid and (old := self.set_nomination(uid, None)):
            self.on_nomination_ended(old)

    def put_node(self, node: Node) -> Node | None:
        """Add or update a node, and return what it was."""
        self._overtake((NODE, node.name))
        return self.set_node(node.name, node)

    def remove_node(self, name: str) -> Node | None:
        self._overtake((NODE, name))
        return self.set_node(name, None)

    def put_object(self, resource: Resource[Any], item: KubeObject) -> KubeObject | None:
        self._overtake((resource, item.key))
        return self.set_object(resource, item, item)

    def remove_object(self, resource: Resource[Any], item: KubeObject) -> KubeObject | None:
        self._overtake((resource, item.key))
        return self.set_object(resource, item, None)

    def put_succeeded(self, pod: Pod) -> None:
        old, self.succeeded[pod.uid] = self.succeeded.get(pod.uid), pod
        self._tell(self._succeeded_followers, old, pod)

    def remove_succeeded(self, uid: str) -> None:
        if (old := self.succeeded.pop(uid, None)) is not None:
            self._tell(self._succeeded_followers, old, None)

    def pending_changed(self, old: Pod | None, new: Pod | None) -> None:
        self._tell(self._pending_followers, old, new)

    def committed(self, old: Placement | None, new: Placement | None) -> None:
        self._tell(self._committed_followers, old, new)

    def set_placement(self, uid: str, new: Placement | None) -> None:
        old = self._placements.get(uid)
        if old is not None and new is not None and old.node_name != new.node_name:
            self.set_placement(uid, None)
            old = None
        if (either := new or old) is None:
            return
        if new is None:
            del self._placements[uid]
        else:
            self._placements[uid] = new
        counted = self.assumed.pop(uid, None)
        if new is not None and not new.pod.spec.node_name:
            self.assumed[uid] = None
        if (info := self._rows.by_name.get(name := either.node_name)) is not None:
            if new and counted and counted.is_that_of(new.pod, self._pod_tallies.values()):
                # Nearly always, a bind changes nothing that is counted.
                info.pods[uid] = new.pod
                self._touch_pods(info.row)
            else:
                self.replace_pod(info, old and old.pod, new and new.pod)
        elif new is not None:
            self._stranded.setdefault(name, {})[uid] = new.pod
        else:
            del self._stranded[name][uid]
            if not self._stranded[name]:
                del self._stranded[name]
        self._tell(self._placed_followers, old, new)

    def set_nomination(self, uid: str, new: Placement | None) -> Placement | None:
        old = self.nominations.remove(uid)
        if new is not None:
            self.nominations.add(*new)
        self.pods_signal.bump()
        self.signal.bump()
        for each in filter(None, (old, new)):
            self.revisit(each.node_name)
        for tally in self._pod_tallies.values():
            tally.replace(old and old.pod, new and new.pod, NO_ROW, 0)
        if old or new:
            self._tell(self._nominated_followers, old, new)
        return old

    def set_node(self, name: str, new: Node | None) -> Node | None:
        if (info := self.nodes.get(name)) is None:
            if new is not None:
                self._add_node(new)
            return None
        old = info.node
        if new is None:
            self._drop_node(info)
        else:
            info.node = new
            if not new.schedules_like(old):
                self._replace_node(info.row, old, new)
        return old

    def set_object(
        self, resource: Resource[Any], item: KubeObject, new: KubeObject | None
    ) -> KubeObject | None:
        table = self.objects(resource)
        old: KubeObject | None = table.remove(item) if new is None else table.put(new)
        if old is not None or new is not None:
            self._tell(self.observers.get(resource, []), old, new)
        return old

    def replace_pod(self, info: NodeInfo, old: Pod | None, new: Pod | None) -> None:
        """Change what a node's row counts."""
        if new is not None:
            info.pods[new.metadata.uid] = new
        elif old is not None:
            del info.pods[old.metadata.uid]
        date = self._touch_pods(info.row)
        for tally in self._pod_tallies.values():
            tally.replace(old, new, info.row, date)

    def _touch_pods(self, row: int) -> int:
        date = self.store.tick(row)
        self.rows.pod_dates.set(row, date)
        self.pods_signal.bump()
        return date

    def _commit_placement(self, uid: str, old: Placement | None, new: Placement | None) -> None:
        if not self.uncommitted or (PLACEMENT, uid) not in self.uncommitted:
            self.set_placement(uid, new)
        elif old and new and uid not in self._placements:
            # It stays evicted, and a rollback brings back this version.
            self.uncommitted[PLACEMENT, uid][0].before = new
        else:
            self._overtake((PLACEMENT, uid))
            self.set_placement(uid, new)
        if old is not None or new is not None:
            self.committed(old, new)

    def _overtake(self, key: tuple[Hashable, Hashable]) -> None:
        for edit in self.uncommitted.pop(key, ()):
            edit.is_overtaken = True

    def _add_node(self, node: Node) -> None:
        info = self.rows.add(node)
        self._replace_node(info.row, None, node)
        self.nominations.node_changed(node.name)
        for pod in self._stranded.pop(node.name, {}).values():
            self.replace_pod(info, None, pod)

    def _drop_node(self, info: NodeInfo) -> None:
        for pod in list(info.pods.values()):
            self.replace_pod(info, pod, None)
            self._stranded.setdefault(info.name, {})[pod.uid] = pod
        self._replace_node(info.row, info.node, None)
        self.nominations.node_changed(info.name, leaving=True)
        self.rows.remove(info)

    def _replace_node(self, row: int, old: Node | None, new: Node | None) -> None:
        date = self.rows.touch(row)
        self.nodes_signal.bump()
        for tally in self._node_tallies.values():
            tally.replace(old, new, row, date)
        self._tell(self._node_followers, old, new)

    def _tell(self, followers: list[Callable[[T, T], None]], old: T, new: T) -> None:
        for tell in followers:
            try:
                tell(old, new)
            except Exception as error:
                self.on_error(error)
