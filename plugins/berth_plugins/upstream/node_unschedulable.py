"""Keeps pods off cordoned nodes."""

from collections.abc import Iterator, Sequence

from berth.framework import (
    NODES,
    Change,
    Column,
    Detail,
    Event,
    Hint,
    Input,
    Node,
    NodeInfo,
    Plugin,
    Pod,
    Point,
    Status,
    Suggestion,
)
from berth.framework.objects import Taint
from berth_plugins.common.advice import some_nodes, with_spec

_CORDON = Taint("node.kubernetes.io/unschedulable", "NoSchedule")


class NodeUnschedulable(Plugin):
    api_version = 1
    extension_points = {Point.FILTER}
    also_listed_at = {Point.PRE_FILTER}
    inputs = (Input.NODE,)

    def filter_key(self, pod: Pod) -> bool | None:
        for toleration in pod.spec.tolerations:
            if toleration.tolerates(_CORDON):
                return None
        return True

    def filter_column(self, key: bool) -> Column | None:
        cordons = self.cluster.node_tally(_cordons)
        return cordons.column(_CORDON) if cordons.rows else None

    def rejection(self, key: bool, code: int) -> Status:
        return Status.unresolvable("node(s) were unschedulable")

    def explain_refusal(
        self, pod: Pod, status: Status, nodes: Sequence[NodeInfo]
    ) -> Iterator[Detail]:
        yield Detail(f"cordoned: {some_nodes(nodes)}")

    def suggest_changes(self, pod: Pod, status: Status, node: NodeInfo) -> Iterator[Suggestion]:
        yield Suggestion(f"uncordon {node.name}", 1, node=_uncordoned)

    def hints(self) -> Sequence[Hint]:
        return [Hint(NODES, Change.ADDED | Change.TAINTS, _is_open)]


def _cordons(node: Node) -> dict[Taint, int]:
    return {_CORDON: 1} if node.spec.unschedulable else {}


def _uncordoned(node: Node) -> Node:
    taints = tuple([each for each in node.spec.taints if each != _CORDON])
    return with_spec(node, unschedulable=False, taints=taints)


def _is_open(pod: Pod, event: Event[Node]) -> bool:
    return event.new is not None and not event.new.spec.unschedulable
