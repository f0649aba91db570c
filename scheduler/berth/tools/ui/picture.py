"""What the map draws: the nodes, and the pods on them. It holds no engine, so it loads quickly."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from heapq import nsmallest
from typing import Any

from msgspec import Struct

from berth.inputs.workloads.owned_pods import workload_of
from berth.model.meta import KubeObject, Resource
from berth.model.node import Node
from berth.model.pod import Pod
from berth.tools.simulate.host import has_finished
from berth.tools.simulate.usage import is_down

_ALWAYS = ("cpu", "memory", "pods")
#: These bound the size of a reply.
_MOST_RESOURCES, _MOST_LABELS, _MOST_FOUND, _MOST_PODS = 12, 500, 30, 1000
_APP_LABELS = ("app.kubernetes.io/name", "app")


class Tile(Struct, array_like=True):
    """A node on the map. The amounts are in the order of `Tiles.resources`."""

    name: str
    #: Its value of the label that nodes are grouped by.
    group: str | None
    #: `down`, `cordoned` or "".
    state: str
    allocatable: list[int]
    requested: list[int]


class Tiles(Struct):
    version: int
    #: If false, `tiles` has only the nodes that have changed.
    is_whole: bool
    tiles: list[Tile]
    resources: list[str]
    #: The nodes' label keys, the commonest first. None if they have not changed.
    labels: list[str] | None
    pods: int
    pending: int


class Picture:
    """A reflector's sink, for nodes and pods."""

    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}
        self._pods: dict[str, Pod] = {}
        #: By node, or under "" for the pending pods.
        self._on: defaultdict[str, dict[str, Pod]] = defaultdict(dict)
        self._of: defaultdict[str, dict[str, Pod]] = defaultdict(dict)
        self._requested: dict[str, Counter[str]] = {}
        self._labels, self._offered = Counter[str](), Counter[str]()
        self._resources = list(_ALWAYS)
        #: It counts changes. The others say when a node last changed, when any node's object did,
        #: and when a change last came that a list of changed nodes cannot tell.
        self._version = self._nodes_changed_at = self._reshaped_at = 1
        self._changed_at: dict[str, int] = {}

    def put(self, resource: Resource[Any], item: KubeObject) -> None:
        if isinstance(item, Node):
            if not ((old := self.nodes.get(item.name)) and old.schedules_like(item)):
                self._set_node(item.name, item)
        elif isinstance(item, Pod):
            self._set_pod(item.key, None if has_finished(item) else item)

    def delete(self, resource: Resource[Any], item: KubeObject) -> None:
        if isinstance(item, Node):
            self._set_node(item.name, None)
        else:
            self._set_pod(item.key, None)

    def become(self, nodes: Iterable[Node], pods: Iterable[Pod]) -> None:
        for name, node in (dict.fromkeys(self.nodes) | {n.name: n for n in nodes}).items():
            self._set_node(name, node)
        for key, pod in (dict.fromkeys(self._pods) | {p.key: p for p in pods}).items():
            self._set_pod(key, pod)

    def tiles(self, label: str, since: int) -> Tiles:
        """`since` is the version that the page has, or 0."""
        if (resources := self._shown_resources()) != self._resources:
            self._resources, self._reshaped_at = resources, self._tick()
        is_whole = not self._reshaped_at <= since <= self._version
        names = [name for name in self.nodes if is_whole or self._changed_at[name] > since]
        has_new_labels = is_whole or self._nodes_changed_at > since
        return Tiles(
            self._version,
            is_whole,
            [self._tile(self.nodes[name], label) for name in names],
            self._resources,
            _commonest(self._labels, _MOST_LABELS) if has_new_labels else None,
            len(self._pods),
            len(self._on.get("", ())),
        )

    def node(self, name: str) -> dict[str, object] | None:
        """With its pods, the largest first."""
        if (node := self.nodes.get(name)) is None:
            return None

        def size(pod: Pod) -> float:
            shares = (
                n / (node.allocatable.get(name) or n or 1) for name, n in pod.requests.items()
            )
            return max(shares, default=0)

        pods = self._on.get(name, {}).values()
        return {
            "name": name,
            "state": _state(node),
            "labels": node.labels,
            "taints": node.spec.taints,
            "allocatable": node.allocatable,
            "requested": self._requested_on(name),
            "pods": [*map(_row, nsmallest(_MOST_PODS, pods, lambda pod: (-size(pod), pod.key)))],
            "pods_total": len(pods),
        }

    def workload(self, name: str) -> dict[str, object] | None:
        """With its pods, the pending ones first, and how many each node has."""
        if (pods := self._of.get(name)) is None:
            return None
        first = nsmallest(_MOST_PODS, pods.values(), lambda pod: (pod.spec.node_name, pod.key))
        nodes = Counter(pod.spec.node_name for pod in pods.values())
        return {
            "name": name,
            "pending": nodes.pop("", 0),
            "nodes": nodes,
            "pods": [*map(_row, first)],
            "pods_total": len(pods),
        }

    def search(self, text: str) -> dict[str, list[str]]:
        """The shortest names that hold the text."""
        text = text.strip().lower()
        return {
            kind: nsmallest(_MOST_FOUND, (n for n in names if text in n), lambda n: (len(n), n))
            for kind, names in (
                ("workloads", self._of),
                ("nodes", self.nodes),
                ("pods", self._pods),
            )
        }

    def requests_of(self, key: str) -> Mapping[str, int]:
        return {**pod.requests, "pods": 1} if (pod := self._pods.get(key)) else {}

    def _tick(self) -> int:
        self._version += 1
        return self._version

    def _set_node(self, name: str, new: Node | None) -> None:
        for node, sign in (self.nodes.pop(name, None), -1), (new, 1):
            if node is not None:
                self._labels.update(dict.fromkeys(node.labels, sign))
                self._offered.update({each: sign for each, n in node.allocatable.items() if n})
        self._nodes_changed_at = self._changed_at[name] = self._tick()
        if new is None:
            self._reshaped_at = self._changed_at.pop(name)
        else:
            self.nodes[name] = new

    def _set_pod(self, key: str, new: Pod | None) -> None:
        old = self._pods.pop(key, None)
        if old is not None:
            for index, name in (self._on, old.spec.node_name), (self._of, workload_name(old)):
                del index[name][key]
                if not index[name]:
                    del index[name]
        if new is not None:
            self._pods[key] = new
            self._on[new.spec.node_name][key] = self._of[workload_name(new)][key] = new
        if old and new and (old.spec.node_name, old.requests) == (new.spec.node_name, new.requests):
            return
        self._tick()
        for name in (pod.spec.node_name for pod in (old, new) if pod is not None):
            self._requested.pop(name, None)
            if name in self.nodes:
                self._changed_at[name] = self._version

    def _requested_on(self, name: str) -> Counter[str]:
        if (total := self._requested.get(name)) is None:
            pods = self._on.get(name, {})
            total = self._requested[name] = Counter(pods=len(pods))
            for pod in pods.values():
                for resource, amount in pod.requests.items():
                    total[resource] += amount
        return total

    def _shown_resources(self) -> list[str]:
        """Devices go before the rest if there is no room for all."""
        others = sorted((+self._offered).keys() - _ALWAYS, key=lambda n: ("gpu" not in n, n))
        return [*_ALWAYS, *others][:_MOST_RESOURCES]

    def _tile(self, node: Node, label: str) -> Tile:
        requested = self._requested_on(node.name)
        return Tile(
            node.name,
            node.labels.get(label),
            _state(node),
            [node.allocatable.get(each, 0) for each in self._resources],
            [requested[each] for each in self._resources],
        )


def workload_name(pod: Pod) -> str:
    """As the commands take it. Pods with no controller go by their app label, if they have one."""
    if (owner := workload_of(pod)) is not None:
        return "/".join(owner).lower()
    app = next(filter(None, map(pod.labels.get, _APP_LABELS)), None)
    return f"{pod.namespace}/app={app}".lower() if app else f"{pod.namespace}/pod/{pod.name}"


def _row(pod: Pod) -> dict[str, object]:
    return {
        "pod": pod.key,
        "workload": workload_name(pod),
        "node": pod.spec.node_name,
        "requests": {name: pod.requests[name] for name in sorted(pod.requests)[:_MOST_RESOURCES]},
        "is_terminating": pod.terminating,
    }


def _state(node: Node) -> str:
    return "down" if is_down(node) else "cordoned" if node.spec.unschedulable else ""


def _commonest(counts: Counter[str], most: int) -> list[str]:
    return nsmallest(most, +counts, lambda key: (-counts[key], key))
