"""Seeded clusters whose placement has decayed, for perf.rebalance."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from random import Random

from berth.inputs.item import Manifest
from berth.testing import make_node, make_pod

ZONE, ZONES = "topology.kubernetes.io/zone", 3
_HOSTNAME = "kubernetes.io/hostname"


@dataclass(frozen=True)
class Shape:
    nodes: int
    #: Of a node, in millicores and Mi.
    cpu: int
    memory: int
    #: The share of the CPU that is requested.
    fill: float
    #: What a pod may ask for.
    pod_cpus: tuple[int, ...]
    most_replicas: int


SHAPES = {
    "small": Shape(36, 8000, 32768, 0.455, (250, 500, 1000, 1000, 1500, 2000, 3000), 6),
    "medium": Shape(120, 16000, 65536, 0.55, (100, 250, 500, 1000, 1000, 2000, 4000), 12),
    "large": Shape(1000, 32000, 131072, 0.6, (100, 100, 250, 250, 500, 500, 1000, 2450), 18),
}


@dataclass
class App:
    name: str
    cpu: int
    memory: int
    #: One replica a node at most, and an even spread over the zones.
    keeps_apart: bool
    spreads: bool
    #: The number of each replica's node, whose zone is that modulo `ZONES`.
    homes: list[int] = field(default_factory=list)


def make_apps(shape: Shape, seed: int, *, zones: int = ZONES) -> list[App]:
    """Each pod is on the emptiest of a few nodes that its rules allow, in the first `zones`."""
    random, apps = Random(seed), list[App]()
    cpu, memory = [0] * shape.nodes, [0] * shape.nodes
    left = shape.fill * shape.nodes * shape.cpu * zones / ZONES
    while left > 0:
        size = random.choice(shape.pod_cpus)
        asked = size * random.choice((1, 2, 2, 4, 4, 6))
        app = App(f"app-{len(apps)}", size, asked, random.random() < 0.5, random.random() < 0.5)
        for _ in range(random.randint(2, shape.most_replicas)):
            counts = Counter(each % ZONES for each in app.homes)
            fewest = min(counts[each] for each in range(zones))
            allowed = [
                node
                for node in random.sample(range(shape.nodes), min(shape.nodes, 40))
                if node % ZONES < zones
                and not (app.keeps_apart and node in app.homes)
                and not (app.spreads and counts[node % ZONES] > fewest)
                and cpu[node] + app.cpu <= shape.cpu
                and memory[node] + app.memory <= shape.memory
            ]
            if allowed and (left > 0 or len(app.homes) < 2):
                app.homes.append(node := min(allowed[:6], key=cpu.__getitem__))
                cpu[node], memory[node] = cpu[node] + app.cpu, memory[node] + app.memory
                left -= app.cpu
        apps.append(app)
    return apps


def manifests(shape: Shape, apps: list[App]) -> Iterator[Manifest]:
    size = {"cpu": f"{shape.cpu}m", "memory": f"{shape.memory}Mi"}
    for number in range(shape.nodes):
        node = make_node(f"n{number}", labels={ZONE: f"z{number % ZONES}"}, allocatable=size)
        yield node | {"metadata": node["metadata"] | {"uid": f"n{number}"}}
    for app in apps:
        yield from _app(app)


def _app(app: App) -> Iterator[Manifest]:
    labels, rules = {"app": app.name}, dict[str, object]()
    selector = {"labelSelector": {"matchLabels": labels}}
    if app.keeps_apart:
        terms = [selector | {"topologyKey": _HOSTNAME}]
        required = {"requiredDuringSchedulingIgnoredDuringExecution": terms}
        rules["affinity"] = {"podAntiAffinity": required}
    if app.spreads:
        spread = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
        rules["topologySpreadConstraints"] = [{**selector, **spread}]
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app.name, "uid": app.name}
    requests = {"cpu": f"{app.cpu}m", "memory": f"{app.memory}Mi"}
    for number, node in enumerate(app.homes):
        pod = make_pod(name := f"{app.name}-{number}", labels=labels, requests=requests)
        pod["metadata"] |= {"uid": name, "ownerReferences": [owner | {"controller": True}]}
        pod["spec"] |= {"nodeName": f"n{node}", **rules}
        yield pod
    yield {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": app.name, "namespace": "default"},
        "spec": {"maxUnavailable": 1, "selector": {"matchLabels": labels}},
        "status": {"disruptionsAllowed": 1, "expectedPods": len(app.homes)},
    }
