"""The cluster and the workloads that every benchmark uses."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

from berth.testing import make_node, make_pod
from perf import devices, storage

Manifest = dict[str, Any]

ZONE, HOST = "topology.kubernetes.io/zone", "kubernetes.io/hostname"
SCHEDULER_NAME = "berth"
_REPLICAS = 50
_REQUESTS = {"cpu": "100m", "memory": "500Mi"}


def nodes(count: int) -> Iterator[Manifest]:
    """4 CPUs, 32Gi and 110 pods each, in three zones."""
    for number in range(count):
        node = make_node(_node_name(number), labels={ZONE: f"zone-{number % 3}"})
        node["status"]["capacity"] = node["status"]["allocatable"]
        yield node


def basic(number: int) -> Manifest:
    """Identical pods."""
    return make_pod(_name(number), requests=_REQUESTS)


def unique(number: int) -> Manifest:
    """No two requests alike."""
    requests = {"cpu": f"{100 + number % 97}m", "memory": f"{500 * 1024 + number}Ki"}
    return make_pod(_name(number), requests=requests)


def anti(number: int) -> Manifest:
    """Apps of 50 replicas, with required anti-affinity by host."""
    rules = {"requiredDuringSchedulingIgnoredDuringExecution": [_peers(number, HOST)]}
    return _replica(number, affinity={"podAntiAffinity": rules})


def ha(number: int) -> Manifest:
    """Apps of 50: hard spread by zone, soft spread by host, preferred anti-affinity by zone."""
    term = {"weight": 100, "podAffinityTerm": _peers(number, ZONE)}
    return _replica(
        number,
        affinity={"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [term]}},
        topologySpreadConstraints=[
            {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", **_peers(number, ZONE)},
            {"maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway", **_peers(number, HOST)},
        ],
    )


def gangs(size: int, number: int) -> Manifest:
    """The pods of `basic`, in gangs."""
    notes = {"berth.scheduler/gang": f"g{number // size}", "berth.scheduler/gang-size": str(size)}
    return make_pod(_name(number), requests=_REQUESTS, annotations=notes)


def preemptor(number: int) -> Manifest:
    """Pods of 3 CPUs, each of which must evict three others."""
    requests = {"cpu": "3", "memory": "500Mi"}
    return make_pod(_name(number), requests=requests, priorityClassName="urgent")


def _full_nodes(node_count: int, pod_count: int) -> Iterator[Manifest]:
    header = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass"}
    yield header | {"metadata": {"name": "urgent"}, "value": 10}
    for number in range(4 * node_count):
        yield make_pod(
            f"victim-{number:06}",
            requests={"cpu": "900m", "memory": "500Mi"},
            nodeName=_node_name(number // 4),
            # No kubelet would finish a slower deletion.
            terminationGracePeriodSeconds=0,
        )


class Workload(NamedTuple):
    pod: Callable[[int], Manifest]
    #: What else must exist, for so many nodes and pods.
    objects: Callable[[int, int], Iterable[Manifest]] | None = None
    events_per_pod: int = 1
    #: The backlog is this many times shorter, since each pod takes more writes.
    divisor: int = 1
    #: Whether it needs something that only Berth has.
    is_berths_own: bool = False


WORKLOADS = {
    **{make.__name__: Workload(make) for make in (basic, unique, anti, ha)},
    **{f"gangs-{n}": Workload(partial(gangs, n), is_berths_own=True) for n in (8, 1000)},
    "preemption": Workload(preemptor, _full_nodes, events_per_pod=5, divisor=5),
    "volumes": Workload(storage.pod, storage.objects),
    "devices": Workload(devices.pod, devices.objects, divisor=5),
}


def _node_name(number: int) -> str:
    return f"node-{number:05}"


def _name(number: int) -> str:
    return f"pod-{number:06}"


def _labels(number: int) -> dict[str, str]:
    return {"app": f"app-{number // _REPLICAS}"}


def _peers(number: int, topology_key: str) -> Manifest:
    return {"labelSelector": {"matchLabels": _labels(number)}, "topologyKey": topology_key}


def _replica(number: int, **spec: Any) -> Manifest:
    return make_pod(_name(number), labels=_labels(number), requests=_REQUESTS, **spec)
