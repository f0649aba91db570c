"""How full the cluster is, over time and by node."""

from collections import Counter, defaultdict
from collections.abc import Collection
from itertools import pairwise
from statistics import pstdev

from berth.model.node import ZONE, Node
from berth.model.pod import Pod
from berth.tools.simulate.host import MemoryHost
from berth.tools.simulate.report import NodeUse, Sample, Utilisation

_MAX_SAMPLES = 400


def is_down(node: Node) -> bool:
    return any(each.type == "Ready" and each.status != "True" for each in node.status.conditions)


def in_service(node: Node) -> bool:
    return not (is_down(node) or node.spec.unschedulable)


class Usage:
    """Make it once the nodes are loaded, and before the pods."""

    def __init__(self, host: MemoryHost, serving: Collection[str]) -> None:
        self._cluster, self._serving = host.engine.cluster, set(serving)
        self._allocatable: Counter[str] = Counter()
        for name in self._serving:
            self._allocatable.update(self._cluster.nodes[name].allocatable)
        self._resources = sorted(name for name, total in self._allocatable.items() if total > 0)
        self._by_node = {name: defaultdict[str, int](int) for name in self._cluster.nodes}
        self._requested = defaultdict[str, int](int)
        self._samples: list[Sample] = []
        host.pod_listeners.append(self._changed)

    def sample(self, at: float, pending: int) -> None:
        percent = {
            name: _percent(self._requested[name], self._allocatable[name])
            for name in self._resources
        }
        if self._samples and self._samples[-1].at == at:
            self._samples.pop()
        self._samples.append(Sample(at, pending, percent))

    def timeline(self) -> list[Sample]:
        """Thinned by time and not by count, so that a jump stays where it happened."""
        if len(self._samples) <= _MAX_SAMPLES:
            return self._samples
        first, *later = self._samples
        width = (later[-1].at - first.at) / (_MAX_SAMPLES - 2)
        last_in_slot = {(each.at - first.at) // width: each for each in later}
        return [first, *last_in_slot.values()]

    def nodes(self) -> list[NodeUse]:
        return [
            NodeUse(
                name,
                info.labels.get(ZONE, ""),
                name in self._serving,
                self._by_node[name]["pods"],
                {
                    resource: _percent(self._by_node[name][resource], total)
                    for resource, total in sorted(info.allocatable.items())
                    if total > 0
                },
            )
            for name, info in self._cluster.nodes.items()
        ]

    def utilisation(self, nodes: list[NodeUse]) -> dict[str, Utilisation]:
        return {
            name: Utilisation(
                self._requested[name],
                self._allocatable[name],
                self._samples[-1].percent[name],
                max(sample.percent[name] for sample in self._samples),
                round(self._mean(name), 2),
                round(
                    pstdev(n.percent[name] for n in nodes if n.in_service and name in n.percent), 2
                ),
            )
            for name in self._resources
        }

    def _mean(self, resource: str) -> float:
        samples = self._samples
        if len(samples) == 1:
            return samples[0].percent[resource]
        area = sum(a.percent[resource] * (b.at - a.at) for a, b in pairwise(samples))
        return area / (samples[-1].at - samples[0].at)

    def _changed(self, old: Pod | None, new: Pod | None) -> None:
        if old is not None and old.spec.node_name:
            self._count(old, -1)
        if new is not None and new.spec.node_name:
            self._count(new, 1)

    def _count(self, pod: Pod, sign: int) -> None:
        if (held := self._by_node.get(node := pod.spec.node_name)) is None:
            return
        allocatable = self._cluster.nodes[node].allocatable
        for totals in (held, self._requested) if node in self._serving else (held,):
            totals["pods"] += sign
            for name, amount in pod.requests.items():
                # Otherwise it has devices of a class, which are in no node's allocatable.
                if "/" not in name or allocatable.get(name):
                    totals[name] += sign * amount


def _percent(part: int, whole: int) -> float:
    return round(100 * part / whole, 2)
