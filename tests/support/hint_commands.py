"""A small cluster for `berth hint`, and a way to run it."""

import json

from click.testing import CliRunner

from berth.cli import main
from berth.testing import make_node, make_pod

HINT, RULES = "berth.scheduler/hint", "berth.scheduler/rules"
ZONE, CAPACITY = "topology.kubernetes.io/zone", "karpenter.sh/capacity-type"


def nodes():
    """a1, a2, b1, b2, c1 and c2. The letter is the zone, and those that end in 2 are spot."""
    kinds = {"1": "on-demand", "2": "spot"}
    return [
        make_node(zone + number, labels={ZONE: f"zone-{zone}", CAPACITY: kind})
        for zone in "abc"
        for number, kind in kinds.items()
    ]


def rule(action, *words, **fields):
    """`rule("near", "cache", "zone")`, `rule("spread", "node")` or `rule("avoid", KEY, "spot")`."""
    if action in ("order", "split"):
        return {"action": action, "choices": list(words), **fields}
    if action in ("prefer", "avoid") or (action in ("cap", "floor") and len(words) > 1):
        return {"action": action, **choice(*words), **fields}
    names = ("workload", "level") if action in ("near", "away") else ("level",)
    return {"action": action, **dict(zip(names, words, strict=False)), **fields}


def choice(label, *values, **fields):
    return {"label": label, "values": list(values), **fields}


def workload(name, places, *rules, hint=None, labels=None, image=None, **fields):
    """One pod on each of the nodes in `places`, where `-` is a pod that waits."""
    annotations = {RULES: json.dumps(rules)} if rules else {}
    annotations |= {HINT: hint} if hint else {}
    pods = []
    for number, node in enumerate(places.split()):
        given = {"labels": {"app": name, **(labels or {})}, "annotations": annotations, **fields}
        pod = make_pod(f"{name}-{number}", **given, **({} if node == "-" else {"nodeName": node}))
        pod["spec"]["containers"][0]["image"] = image or name
        pods.append(pod)
    return pods


def hint(*words, objects=None):
    """With `objects`, those are the cluster."""
    if objects is None:
        return CliRunner().invoke(main, ["hint", *map(str, words)], catch_exceptions=False)
    listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    words = ["hint", words[0], "--from", "-", *words[1:]]
    return CliRunner().invoke(main, words, input=listed, catch_exceptions=False)


def answer(*words, objects=None):
    result = hint(*words, "-o", "json", objects=objects)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)
