"""Clusters of running pods, and `berth rebalance` on them."""

import json
from collections import Counter

from click.testing import CliRunner

from berth.cli import main
from berth.testing import make_node, make_pod

ZONE, HOST, GPU = "topology.kubernetes.io/zone", "kubernetes.io/hostname", "nvidia.com/gpu"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def node(name, cpu=4, zone=None, *, labels=None, notes=None, gpus=0, **spec):
    labels = {**({ZONE: zone} if zone else {}), **(labels or {})}
    made = make_node(name, labels=labels, allocatable={"cpu": cpu, GPU: gpus}, **spec)
    made["metadata"]["annotations"] = notes or {}
    return made


def app(name, *homes, cpu=1, gpus=0, kind="ReplicaSet", status=None, labels=None, **options):
    """A replica on each of these nodes, named NAME-0 and so on."""
    version = "batch/v1" if kind == "Job" else "apps/v1"
    owner = {"apiVersion": version, "kind": kind, "name": name, "uid": name, "controller": True}
    pods = []
    for number, home in enumerate(homes):
        pod = make_pod(
            f"{name}-{number}",
            labels={"app": name, **(labels or {})},
            requests={"cpu": cpu, **({GPU: gpus} if gpus else {})},
            nodeName=home,
            **options,
        )
        pod["metadata"] |= {"uid": f"{name}-{number}", "ownerReferences": [owner] if kind else []}
        pod["spec"]["containers"][0]["resources"]["limits"] = {GPU: gpus} if gpus else {}
        pods.append(pod | {"status": status or {}})
    return pods


def anchor(home, cpu=1, **options):
    """A pod that cannot move."""
    return app(f"anchor-{home}", home, cpu=cpu, kind="", **options)


def term(name, key=HOST):
    return {"labelSelector": {"matchLabels": {"app": name}}, "topologyKey": key}


def keeping(kind, name, key=HOST, *, hard=True):
    terms = [term(name, key) if hard else {"weight": 10, "podAffinityTerm": term(name, key)}]
    return {"affinity": {kind: {REQUIRED if hard else PREFERRED: terms}}}


def apart(name, key=HOST, *, hard=True):
    return keeping("podAntiAffinity", name, key, hard=hard)


def near(name, key=HOST, *, hard=True):
    return keeping("podAffinity", name, key, hard=hard)


def spread(name, key=ZONE, *, hard=True, **more):
    when = "DoNotSchedule" if hard else "ScheduleAnyway"
    constraint = {"maxSkew": 1, "whenUnsatisfiable": when, **term(name, key), **more}
    return {"topologySpreadConstraints": [constraint]}


def budget(name, selector=None, **spec):
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {"selector": {"matchLabels": selector or {"app": name}}, **spec},
    }


def flat(objects):
    return [one for each in objects for one in (flat(each) if isinstance(each, list) else [each])]


def run(objects, *flags):
    listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": flat(objects)})
    return CliRunner().invoke(main, ["rebalance", "--from=-", *flags], input=listed)


def plan(goal, *objects, flags=()):
    result = run(objects, f"--goal={goal}", "-o", "json", *flags)
    assert result.stdout, result.output or result.exception
    return json.loads(result.stdout)


def moved(found):
    """By a pod's name, its new node."""
    return {each["pod"].partition("/")[2]: each["to"] for each in found["moves"]}


def blocked(found):
    return {each["pod"].partition("/")[2]: each["reason"] for each in found["blocked"]}


def wave_sizes(found):
    return list(Counter(each["wave"] for each in found["moves"]).values())


def after(objects, found):
    """The cluster once the plan has been carried out."""
    homes = moved(found) | {each["pod"].partition("/")[2]: each["node"] for each in found["rooms"]}
    return [
        each | {"spec": each["spec"] | {"nodeName": homes[each["metadata"]["name"]]}}
        if each["kind"] == "Pod" and each["metadata"]["name"] in homes
        else each
        for each in flat(objects)
    ]
