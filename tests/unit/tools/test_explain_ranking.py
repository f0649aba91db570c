"""The order and the variety of suggested changes."""

import pytest

from berth.testing import make_node, make_pod
from tests.support.explain import WEB, explain, placed, steps
from tests.support.storage import ZONE

ARCH = "kubernetes.io/arch"


def tainted(name, key, value="", **options):
    taint = {"key": key, "value": value, "effect": "NoSchedule"}
    return make_node(name, taints=[taint], **options)


def kinds(found):
    """By the first word of each change of one step."""
    return {c["steps"][0].split()[0]: c["kind"] for c in found["changes"] if len(c["steps"]) == 1}


def test_the_cluster_comes_first_then_room_then_the_pod_and_last_what_may_break_it():
    found = explain(
        *(tainted(key, key) for key in ("arm64", "gpu", "windows")),
        make_node("full"),
        make_node("off", unschedulable=True),
        make_node("small", allocatable={"cpu": 1}),
        placed("other", "full", "1"),
        make_pod("p", requests={"cpu": "3500m"}),
    )

    assert [(each["kind"], *each["steps"]) for each in found["changes"]][:4] == [
        ("cluster", "uncordon off"),
        ("capacity", "move default/other off full"),
        ("capacity", "add a node like full"),
        ("pod", "lower the pod's CPU request from 3.5 to 3"),
    ]
    assert [bool(each["risks"]) for each in found["changes"]] == [False] * 4 + [True]


def test_an_uncordon_is_not_crowded_out_by_edits_to_the_pod():
    rule = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
    spread = [rule | {"labelSelector": {"matchLabels": WEB}}]
    here = {ZONE: "a", "cap": "od"}

    found = explain(
        *(tainted(key, key, labels=here) for key in ("arm64", "gpu")),
        make_node("spot", labels=here | {"cap": "spot"}),
        make_node("z", labels=here, unschedulable=True),
        make_node("b", labels=here | {ZONE: "b"}),
        placed("web", "b", labels=WEB),
        make_pod("p", labels=WEB, nodeSelector={"cap": "od"}, topologySpreadConstraints=spread),
    )

    assert steps(found)[0] == ["uncordon z"]
    assert sum(each[0].startswith("tolerate") for each in steps(found)) == 1


@pytest.mark.parametrize(
    ("key", "value", "pod", "tolerate", "remove"),
    [
        ("maintenance", "", {}, "pod", "cluster"),
        ("pharmacy", "alarm", {}, "pod", "cluster"),
        ("dedicated", "search", {}, "pod", "risky"),
        (ARCH, "arm64", {}, "risky", "risky"),
        (ARCH, "arm64", {"nodeSelector": {ARCH: "arm64"}}, "pod", "risky"),
        ("os", "windows", {}, "risky", "risky"),
        ("node-role.kubernetes.io/control-plane", "", {}, "risky", "risky"),
        ("cloud.google.com/gke-spot", "true", {}, "risky", "risky"),
        ("nvidia.com/gpu", "", {}, "risky", "risky"),
        ("nvidia.com/gpu", "", {"requests": {"nvidia.com/gpu": 1}}, "pod", "risky"),
        ("ToBeDeletedByClusterAutoscaler", "1700000000", {}, None, None),
    ],
)
def test_a_taint_is_judged_by_what_it_is_for(key, value, pod, tolerate, remove):
    node = tainted("n", key, value, labels={ARCH: "arm64"}, allocatable={"nvidia.com/gpu": 1})

    found = kinds(explain(node, make_pod("p", **pod)))

    assert (found.get("tolerate"), found.get("remove")) == (tolerate, remove)


def test_a_taint_that_pods_tolerate_by_name_is_there_on_purpose():
    resident = placed("db", "n", tolerations=[{"key": "pool", "operator": "Exists"}])

    assert kinds(explain(tainted("n", "pool"), resident, make_pod("p")))["remove"] == "risky"


def test_an_unusual_architecture_is_a_risk_whatever_the_taint_is_called():
    usual = [make_node(name, labels={ARCH: "amd64"}, allocatable={"cpu": 1}) for name in "ab"]
    odd = tainted("n", "pool", labels={ARCH: "arm64"})

    found = explain(*usual, odd, make_pod("p", requests={"cpu": 4}))

    change = next(each for each in found["changes"] if each["node"] == "n")
    assert change["risks"] == ["the image may not run on arm64"]


@pytest.mark.parametrize(
    ("requests", "kind"),
    [({"cpu": 5}, "pod"), ({"cpu": 8}, "risky"), ({"memory": "40Gi"}, "risky")],
)
def test_only_a_small_cut_to_a_request_is_harmless(requests, kind):
    assert kinds(explain(make_node("n"), make_pod("p", requests=requests)))["lower"] == kind


def test_a_label_that_tells_nodes_apart_is_not_a_cheap_fix():
    pod = make_pod("p", nodeSelector={"disk": "ssd"})

    assert kinds(explain(make_node("n"), pod))["label"] == "cluster"
    assert kinds(explain(make_node("n", labels={"disk": "hdd"}), pod))["label"] == "risky"


@pytest.mark.parametrize(("kind", "is_enough"), [("DaemonSet", False), ("ReplicaSet", True)])
def test_a_new_node_runs_the_daemons_too(kind, is_enough):
    resident = placed("agent", "n", "2")
    owner = {"apiVersion": "apps/v1", "kind": kind, "name": "a", "uid": "a", "controller": True}
    resident["metadata"]["ownerReferences"] = [owner]

    found = explain(make_node("n"), resident, make_pod("p", requests={"cpu": 3}))

    assert (["add a node like n"] in steps(found)) == is_enough
