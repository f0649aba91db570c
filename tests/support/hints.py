"""A small cluster for hints, and pods that have them."""

from berth.testing import Harness, make_node, make_pod
from berth_plugins.hints.wishes import HINT, RULES

ZONE, REGION = "topology.kubernetes.io/zone", "topology.kubernetes.io/region"
CAPACITY = "karpenter.sh/capacity-type"
NAMES = ("a1", "a2", "b1", "b2", "c1", "c2")
# With it, the default profile spreads the pods of `web` by itself.
SERVICE = {
    "apiVersion": "v1",
    "kind": "Service",
    "metadata": {"name": "web", "namespace": "default"},
    "spec": {"selector": {"app": "web"}},
}


def zoned_node(name, **spec):
    """Zones a and b share a region. b2 is spot, and c1 has the one SSD."""
    labels = {
        ZONE: f"zone-{name[0]}",
        REGION: "east" if name[0] == "c" else "west",
        CAPACITY: "spot" if name == "b2" else "on-demand",
        "disk": "ssd" if name == "c1" else "hdd",
    }
    return make_node(name, labels=labels, **spec)


def running(name, node, cpu="0", app=None, **fields):
    labels = {"app": app or name}
    return make_pod(name, labels=labels, requests={"cpu": cpu}, nodeName=node, **fields)


def hinted(name="web", *, rules=None, hint=None, app="web", cpu="100m", **fields):
    notes = {key: text for key, text in ((RULES, rules), (HINT, hint)) if text is not None}
    return make_pod(name, labels={"app": app}, annotations=notes, requests={"cpu": cpu}, **fields)


def zoned(*objects, plugins=(), **args):
    harness = Harness(*plugins, args=args)
    harness.put(*map(zoned_node, NAMES), *objects)
    return harness


def hint_scores(decision):
    return {each.node: each.scores.get("Hints") for each in decision.candidates}


def said(decision, reason):
    return " ".join(note.text for note in decision.notes if note.reason == reason)
