"""The cluster and the workloads that every benchmark uses."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

from berth.testing import make_node, make_pod
from perf import devices, storage

Manifest = dict[str, Any]

ZONE, HOST = "topology.kubernetes.io/zone", "kubernetes.io/hostname"
SCHEDULER_NAME = "berth"
URGENT: Manifest = {
    "apiVersion": "scheduling.k8s.io/v1",
    "kind": "PriorityClass",
    "metadata": {"name": "urgent"},
    "value": 10,
}
_REPLICAS = 50
_REQUESTS = {"cpu": "100m", "memory": "500Mi"}


def nodes(count: int) -> Iterator[Manifest]:
    """4 CPUs, 32Gi and 110 pods each, in three zones."""
    for number in range(count):
        node = make_node(node_name(number), labels={ZONE: f"zone-{number % 3}"})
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


def affinity(number: int) -> Manifest:
    """One app, whose pods must share a zone."""
    rules = {"requiredDuringSchedulingIgnoredDuringExecution": [_peers(0, ZONE)]}
    return _replica(number, app=0, affinity={"podAffinity": rules})


def preferred_affinity(number: int) -> Manifest:
    """One app, whose pods would like to share a host."""
    term = {"weight": 1, "podAffinityTerm": _peers(0, HOST)}
    rules = {"preferredDuringSchedulingIgnoredDuringExecution": [term]}
    return _replica(number, app=0, affinity={"podAffinity": rules})


def node_affinity(number: int) -> Manifest:
    """Pods that need one of two zones."""
    zones = {"key": ZONE, "operator": "In", "values": ["zone-0", "zone-1"]}
    return _needing(number, {"matchExpressions": [zones]})


def daemonset(number: int) -> Manifest:
    """Each pinned to a node of its own, as the DaemonSet controller does it."""
    name = {"key": "metadata.name", "operator": "In", "values": [node_name(number)]}
    return _needing(number, {"matchFields": [name]})


def _oversized(node_count: int, pod_count: int) -> Iterator[Manifest]:
    """Their names put each behind one pod that fits, in the list that a scheduler starts from."""
    for number in range(pod_count):
        yield make_pod(f"{_name(number)}-big", requests={"cpu": "9", "memory": "500Mi"})


def gangs(size: int, number: int) -> Manifest:
    """The pods of `basic`, in gangs."""
    notes = {"berth.scheduler/gang": f"g{number // size}", "berth.scheduler/gang-size": str(size)}
    return make_pod(_name(number), requests=_REQUESTS, annotations=notes)


def preemptor(number: int) -> Manifest:
    """Pods of 3 CPUs, each of which must evict three others."""
    requests = {"cpu": "3", "memory": "500Mi"}
    return make_pod(_name(number), requests=requests, priorityClassName="urgent")


def _full_nodes(node_count: int, pod_count: int) -> Iterator[Manifest]:
    yield URGENT
    for number in range(4 * node_count):
        yield make_pod(
            f"victim-{number:06}",
            requests={"cpu": "900m", "memory": "500Mi"},
            nodeName=node_name(number // 4),
            # No kubelet would finish a slower deletion.
            terminationGracePeriodSeconds=0,
        )


class Workload(NamedTuple):
    pod: Callable[[int], Manifest]
    #: What else must exist, for so many nodes and pods.
    objects: Callable[[int, int], Iterable[Manifest]] | None = None
    events_per_pod: int = 1
    #: The length of the backlog. It is shorter where kube-scheduler would take minutes.
    pods_per_node: float = 1


WORKLOADS = {
    **{make.__name__: Workload(make) for make in (basic, unique, anti, ha)},
    "affinity": Workload(affinity, pods_per_node=0.4),
    "preferred-affinity": Workload(preferred_affinity, pods_per_node=0.4),
    "node-affinity": Workload(node_affinity, pods_per_node=0.4),
    "daemonset": Workload(daemonset),
    "preemption": Workload(preemptor, _full_nodes, events_per_pod=5, pods_per_node=0.1),
    "volumes": Workload(storage.pod, storage.objects, pods_per_node=0.4),
    "unschedulable": Workload(basic, _oversized, events_per_pod=2, pods_per_node=0.2),
    "devices": Workload(devices.pod, devices.objects, pods_per_node=0.1),
    # Its spans would fill the SDK's queue four times, so that export must keep up.
    "long": Workload(basic, pods_per_node=3),
    **{f"gangs-{n}": Workload(partial(gangs, n)) for n in (8, 1000)},
}


def node_name(number: int) -> str:
    return f"node-{number:05}"


def _name(number: int) -> str:
    return f"pod-{number:06}"


def _labels(number: int) -> dict[str, str]:
    return {"app": f"app-{number // _REPLICAS}"}


def _peers(number: int, topology_key: str) -> Manifest:
    return {"labelSelector": {"matchLabels": _labels(number)}, "topologyKey": topology_key}


def _replica(number: int, app: int | None = None, **spec: Any) -> Manifest:
    labels = _labels(number if app is None else app * _REPLICAS)
    return make_pod(_name(number), labels=labels, requests=_REQUESTS, **spec)


def _needing(number: int, term: Manifest) -> Manifest:
    rules = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    return make_pod(_name(number), requests=_REQUESTS, affinity={"nodeAffinity": rules})
