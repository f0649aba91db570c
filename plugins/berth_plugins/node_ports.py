"""Keeps two pods from claiming the same host port."""

from collections import Counter
from collections.abc import Sequence

from berth.framework import NODES, PODS, Change, Column, Event, Hint, Plugin, Pod, Point, Status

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

    def hints(self) -> Sequence[Hint]:
        return [Hint(NODES, Change.ADDED), Hint(PODS, Change.DELETED, _frees_a_port)]


def _host_ports(pod: Pod) -> HostPorts:
    containers = pod.spec.containers
    if pod.spec.init_containers:
        containers += tuple([each for each in pod.spec.init_containers if each.is_sidecar])
    found: HostPorts = ()
    for container in containers:
        for port in container.ports:
            if port.host_port > 0:
                found += ((port.protocol or "TCP", port.host_port, port.host_ip or _ANY_ADDRESS),)
    return found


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


def _frees_a_port(pod: Pod, event: Event[Pod]) -> bool:
    freed = _ports_in_use(event.versions[0])
    return any(rival in freed for rival in _rivals(_host_ports(pod)))
