"""Seeded sizing problems, and their exact optimum by a program with a variable for each node."""

import random
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import highspy

Manifest = dict[str, Any]

ZONE, HOST, GPU = "topology.kubernetes.io/zone", "kubernetes.io/hostname", "nvidia.com/gpu"
ZONES = ("a", "b", "c")
#: The millicores and MiB of the one DaemonSet.
DAEMON = 200, 256
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
# A family's GiB for each CPU, and its price for each. These are made up, in the usual proportions.
_FAMILIES = {"c": (2, 0.0425), "m": (4, 0.048), "r": (8, 0.063)}


@dataclass(frozen=True)
class Type:
    name: str
    cpu: int
    memory: int
    gpus: int
    price: float
    family: str


@dataclass(frozen=True)
class App:
    name: str
    replicas: int
    cpu: int
    memory: int
    gpus: int = 0
    #: "apart" for one on each node, "spread" for evenly over three zones, or "family".
    rule: str = ""
    #: An app that must be in the same zone.
    near: str = ""


@dataclass
class Case:
    types: list[Type]
    apps: list[App]
    #: Present nodes, each as its type, its zone and the names of its pods' apps.
    present: list[tuple[Type, str, list[str]]] = field(default_factory=list)

    def catalog(self) -> list[Manifest]:
        return [node(f"{t.name}-{zone}", t, zone) for t, zone in product(self.types, ZONES)]

    def manifests(self) -> list[Manifest]:
        requests = {"cpu": f"{DAEMON[0]}m", "memory": f"{DAEMON[1]}Mi"}
        spec = {"containers": [_container(requests)], "tolerations": [{"operator": "Exists"}]}
        found, apps = [_workload("DaemonSet", "agent", spec)], {a.name: a for a in self.apps}
        for app in self.apps:
            found.append(_workload("ReplicaSet", app.name, _pod_spec(app), replicas=app.replicas))
        for number, (kind, zone, names) in enumerate(self.present):
            found.append(node(name := f"node-{number}", kind, zone))
            found.append(_pod(f"agent-{number}", "DaemonSet", "agent", spec, name))
            for place, app in enumerate(apps[each] for each in names):
                pod = f"{app.name}-{number}-{place}"
                found.append(_pod(pod, "ReplicaSet", app.name, _pod_spec(app), name))
        return found


def node(name: str, kind: Type, zone: str) -> Manifest:
    labels = {"node.kubernetes.io/instance-type": kind.name, "family": kind.family}
    room = {"cpu": f"{kind.cpu}m", "memory": f"{kind.memory}Mi", "pods": "110", GPU: kind.gpus}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {
            "name": name,
            "labels": labels | {ZONE: zone, HOST: name},
            "annotations": {"berth.scheduler/hourly-price": str(kind.price)},
        },
        "spec": {"taints": [{"key": GPU, "effect": "NoSchedule"}] if kind.gpus else []},
        "status": {"allocatable": room},
    }


def _container(requests: dict[str, Any]) -> Manifest:
    limits = {GPU: requests[GPU]} if GPU in requests else {}
    return {"name": "main", "image": "app", "resources": {"requests": requests, "limits": limits}}


def _workload(kind: str, name: str, spec: Manifest, **fields: int) -> Manifest:
    template = {"metadata": {"labels": {"app": name}}, "spec": spec}
    whole = {"selector": {"matchLabels": {"app": name}}, "template": template, **fields}
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": whole}


def _pod(name: str, kind: str, app: str, spec: Manifest, on: str) -> Manifest:
    owner = {"apiVersion": "apps/v1", "kind": kind, "name": app, "uid": app, "controller": True}
    meta = {"name": name, "labels": {"app": app}, "ownerReferences": [owner]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": meta, "spec": spec | {"nodeName": on}}


def _pod_spec(app: App) -> Manifest:
    requests = {"cpu": f"{app.cpu}m", "memory": f"{app.memory}Mi"}
    spec: Manifest = {"containers": [_container(requests | ({GPU: app.gpus} if app.gpus else {}))]}
    own = {"labelSelector": {"matchLabels": {"app": app.name}}}
    if app.gpus:
        spec["tolerations"] = [{"key": GPU, "operator": "Exists"}]
    if app.near:
        term = {"labelSelector": {"matchLabels": {"app": app.near}}, "topologyKey": ZONE}
        spec["affinity"] = {"podAffinity": {_REQUIRED: [term]}}
    if app.rule == "apart":
        spec["affinity"] = {"podAntiAffinity": {_REQUIRED: [own | {"topologyKey": HOST}]}}
    elif app.rule == "spread":
        rule = {"maxSkew": 1, "minDomains": 3, "whenUnsatisfiable": "DoNotSchedule"}
        spec["topologySpreadConstraints"] = [own | rule | {"topologyKey": ZONE}]
    elif app.rule == "family":
        spec["nodeSelector"] = {"family": "m"}
    return spec


def _types(rng: random.Random, sizes: list[tuple[str, int]]) -> list[Type]:
    found = []
    for family, cpus in sizes:
        memory, price = _FAMILIES[family]
        hourly = round(cpus * price * rng.uniform(0.93, 1.07), 3)
        found.append(Type(f"{family}{cpus}", cpus * 1000, cpus * memory * 1024, 0, hourly, family))
    return [*found, Type("g1", 8000, 32768, 1, 0.75, "g"), Type("g4", 32000, 131072, 4, 2.7, "g")]


def small(seed: int) -> Case:
    """20 to 50 pods, for about ten nodes."""
    rng = random.Random(seed)
    others = [each for each in product(_FAMILIES, (4, 8, 16)) if each != ("m", 8)]
    apps = []
    for number, rule in enumerate(rng.sample(["", "", "apart", "spread", "family", "near"], 5)):
        cpu = rng.choice([250, 500, 1000, 1500, 2000, 3000])
        memory = cpu * rng.choice([1, 2, 4, 6]) * 1024 // 1000
        replicas = rng.randint(2, 5) if rule == "apart" else rng.randint(3, 10)
        near = "app-0" if rule == "near" and number else ""
        apps.append(App(f"app-{number}", replicas, cpu, memory, 0, rule, near))
    apps.append(App("train", rng.randint(1, 5), 4000, 16384, rng.choice([1, 1, 2])))
    return Case(_types(rng, [("m", 8), *rng.sample(others, 3)]), apps)


def large(seed: int, pods: int, nodes: int = 0) -> Case:
    """Apps of 100 pods on average. With `nodes`, they run on that many, which are part empty."""
    rng = random.Random(seed)
    types = _types(rng, list(product(_FAMILIES, (8, 16, 32))))
    apps: list[App] = []
    while (left := pods - sum(each.replicas for each in apps)) > 0:
        rule = rng.choices(["", "apart", "spread", "family", "gpu"], [66, 10, 15, 7, 2])[0]
        replicas = min(
            left, rng.randint(3, 40) if rule in ("apart", "gpu") else rng.randint(10, 220)
        )
        cpu = rng.choice([100, 200, 250, 500, 500, 750, 1000, 1500, 2000, 4000]) // (
            2 if nodes else 1
        )
        memory = int(cpu * rng.choice([1, 2, 3, 4, 6, 8]) * 1.024)
        apps.append(App(f"app-{len(apps)}", replicas, cpu, memory, int(rule == "gpu"), rule))
    case = Case(types, apps)
    kinds = [each for each in types if each.cpu == 32000]
    for number in range(nodes):
        kind = kinds[-1] if number % 25 == 0 else rng.choice(kinds[1:-1])
        case.present.append((kind, ZONES[number % 3], []))
    free = [[kind.cpu - DAEMON[0], kind.memory - DAEMON[1], kind.gpus] for kind, *_ in case.present]
    for app in sorted(apps, key=lambda each: -each.cpu) if nodes else ():
        for replica in range(app.replicas):
            for number in (rng.randrange(nodes // 3) * 3 + replica % 3 for _ in range(200)):
                (kind, _, names), need = case.present[number], (app.cpu, app.memory, app.gpus)
                if (
                    _may_run(app, kind)
                    and all(wanted <= has for wanted, has in zip(need, free[number], strict=True))
                    and not (app.rule == "apart" and app.name in names)
                ):
                    free[number] = [has - n for n, has in zip(need, free[number], strict=True)]
                    names.append(app.name)
                    break
    return case


def _may_run(app: App, kind: Type) -> bool:
    return bool(app.gpus) == bool(kind.gpus) and (app.rule != "family" or kind.family == "m")


def optimum(case: Case, ceiling: float, seconds: float) -> float | None:
    """The price of the best packing of pending pods, if it is proven in time. It shares no code
    with `berth size`. `ceiling` is the price of some fleet that is known to do.
    """
    program = highspy.Highs()  # type: ignore[no-untyped-call]
    program.silent()
    program.setOptionValue("time_limit", seconds)
    program.setOptionValue("threads", 1)
    in_zone: dict[tuple[str, str], list[Any]] = {(a.name, z): [] for a in case.apps for z in ZONES}
    for kind, zone in product(case.types, ZONES):
        apps, earlier = [app for app in case.apps if _may_run(app, kind)], None
        for _ in range(min(sum(app.replicas for app in apps), int(ceiling / kind.price + 1e-6))):
            used = program.addBinary(obj=kind.price)
            if earlier is not None:
                program.addConstr(used <= earlier)
            earlier, counts = used, [program.addIntegral() for _ in apps]
            for app, count in zip(apps, counts, strict=True):
                program.addConstr(count <= (1 if app.rule == "apart" else app.replicas) * used)
                in_zone[app.name, zone].append(count)
            for name, taken in ("cpu", DAEMON[0]), ("memory", DAEMON[1]), ("gpus", 0):
                total = sum(getattr(a, name) * n for a, n in zip(apps, counts, strict=True))
                program.addConstr(total <= (getattr(kind, name) - taken) * used)
    for app in case.apps:
        totals = [program.qsum(in_zone[app.name, zone]) for zone in ZONES]
        program.addConstr(program.qsum(totals) == app.replicas)
        for zone, total in zip(ZONES, totals, strict=True):
            if app.rule == "spread":
                program.addConstr(total <= -(-app.replicas // 3))
                program.addConstr(total >= app.replicas // 3)
            if app.near:
                program.addConstr(total <= app.replicas * program.qsum(in_zone[app.near, zone]))
    program.run()
    is_proven = program.getModelStatus() == highspy.HighsModelStatus.kOptimal
    return round(program.getObjectiveValue(), 6) if is_proven else None
