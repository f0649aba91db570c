"""Keeps two pods from claiming the same host port."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

from msgspec.structs import replace

from berth.framework import (
    NODES,
    PODS,
    Change,
    Column,
    Detail,
    Event,
    Hint,
    NodeInfo,
    Plugin,
    Pod,
    Point,
    Status,
    Suggestion,
)
from berth_plugins.common.advice import moving, some_pods, with_spec

_ANY_ADDRESS = "0.0.0.0"

# A protocol, a port and an address. With None for the address, it counts uses of any address.
HostPort = tuple[str, int, str | None]
HostPorts = tuple[HostPort, ...]


class NodePorts(Plugin):
    api_version = 1
    extension_points = {Point.PRE_FILTER, Point.FILTER}
    inputs = ()

    def filter_key(self, pod: Pod) -> HostPorts | None:
        return _host_ports(pod) or None

    def filter_column(self, wanted: HostPorts) -> Column:
        return self.cluster.pod_tally(_ports_in_use).weighted(dict.fromkeys(_rivals(wanted), 1))

    def rejection(self, wanted: HostPorts, code: int) -> Status:
        return Status.unschedulable("node(s) didn't have free ports for the requested pod ports")

    def explain_refusal(
        self, pod: Pod, status: Status, nodes: Sequence[NodeInfo]
    ) -> Iterator[Detail]:
        for port in dict.fromkeys(_host_ports(pod)):
            if holders := [each for node in nodes for each in _holders((port,), node)]:
                yield Detail(f"host port {port[1]}/{port[0]} is held by {some_pods(holders)}")

    def suggest_changes(self, pod: Pod, status: Status, node: NodeInfo) -> Iterator[Suggestion]:
        taken = sorted({port[1] for port in _host_ports(pod) if _holders((port,), node)})
        if taken:
            text = f"give up host port {', '.join(map(str, taken))}"
            risk = "whatever calls that port on the node would not reach the pod"
            yield Suggestion(text, 2, pod=partial(_without_ports, taken), risk=risk)
            yield from moving(_holders(_host_ports(pod), node), self.cluster)

    def hints(self) -> Sequence[Hint]:
        return [Hint(NODES, Change.ADDED), Hint(PODS, Change.DELETED, _frees_a_port)]


def _host_ports(pod: Pod) -> HostPorts:
    containers = pod.spec.containers
    if pod.spec.init_containers:
        containers += tuple([each for each in pod.spec.init_containers if each.is_sidecar])
    found: list[HostPort] = []
    for container in containers:
        for port in container.ports:
            if port.host_port > 0:
                found.append((port.protocol or "TCP", port.host_port, port.host_ip or _ANY_ADDRESS))
    return tuple(found)


def _ports_in_use(pod: Pod) -> dict[HostPort, int]:
    if not (ports := _host_ports(pod)):
        return {}
    return Counter([*ports, *((protocol, port, None) for protocol, port, _ in ports)])


def _rivals(wanted: HostPorts) -> list[HostPort]:
    return [
        (protocol, port, rival)
        for protocol, port, address in wanted
        for rival in ([None] if address == _ANY_ADDRESS else [address, _ANY_ADDRESS])
    ]


def _holders(wanted: HostPorts, node: NodeInfo) -> list[Pod]:
    rivals = set(_rivals(wanted))
    return [pod for pod in node.pods.values() if not rivals.isdisjoint(_ports_in_use(pod))]


def _without_ports(numbers: list[int], pod: Pod) -> Pod:
    containers, init_containers = (
        tuple(
            replace(each, ports=tuple(p for p in each.ports if p.host_port not in numbers))
            for each in group
        )
        for group in (pod.spec.containers, pod.spec.init_containers)
    )
    return with_spec(pod, containers=containers, init_containers=init_containers)


def _frees_a_port(pod: Pod, event: Event[Pod]) -> bool:
    freed = _ports_in_use(event.versions[0])
    return any(rival in freed for rival in _rivals(_host_ports(pod)))
