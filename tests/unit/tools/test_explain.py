"""`berth explain` on files."""

import json

import pytest

from berth.testing import make_node, make_pod
from tests.support import storage
from tests.support.explain import GPU_TAINT, WEB, details, existing, explain, placed, run, steps
from tests.support.gangs import gang
from tests.support.live import configuration


def test_each_node_gets_every_reason_with_numbers_and_changes():
    found = explain(
        *(make_node(name) for name in ("n6", "n7")),
        make_node("gpu", allocatable={"cpu": 2}, taints=[GPU_TAINT]),
        placed("a", "n6", "3"),
        placed("b", "n7", "1600m"),
        make_pod("p", requests={"cpu": 3}),
    )

    assert {node["name"]: node["reasons"] for node in found["nodes"]} == {
        "n6": ["Insufficient cpu"],
        "n7": ["Insufficient cpu"],
        "gpu": ["node(s) had untolerated taint(s)", "Insufficient cpu"],
    }
    assert details(found) == [
        "needs 3 CPU, the most free is 2.4 on n7",
        "does not tolerate gpu=yes:NoSchedule, on gpu",
        "needs 3 CPU, the most free is 2 on gpu; even an empty node has only 2",
    ]
    assert steps(found)[0] == ["add a node like n7"]
    assert found["changes"][1] == {
        "steps": ["lower the pod's CPU request from 3 to 2.4"],
        "moved": [],
        "node": "n7",
        "feasible_nodes": 1,
        "moved_to": {},
        "kind": "pod",
        "risks": [],
        "places": None,
        "workload": None,
    }
    assert [each["moved"] for each in found["changes"]] == [[]] * len(found["changes"])
    assert sorted(found["unmovable"]) == ["default/a", "default/b"]


def moves(*objects):
    """For a pod of 4 CPU that only the node `n` can hold."""
    found = explain(make_node("n"), *objects, make_pod("p", requests={"cpu": 4}))
    return [each["moved_to"] for each in found["changes"] if each["moved"]]


def small(name, cpu, **options):
    return make_node(name, allocatable={"cpu": cpu}, **options)


def test_a_move_is_suggested_only_if_every_moved_pod_fits_elsewhere():
    a, b = placed("a", "n", "2"), placed("b", "n", "1")

    assert moves(a, b, small("x", 2), small("y", 1)) == [{"default/a": "x", "default/b": "y"}]
    assert moves(a, b, small("x", 2)) == []
    assert moves(a, small("x", 2, taints=[GPU_TAINT])) == []
    assert moves(a, small("x", 2), placed("humble", "x", "1", priority=-1)) == []


@pytest.mark.parametrize(("spare", "expected"), [("x", []), ("xy", [["x", "y"]])])
def test_moves_for_two_members_of_a_gang_do_not_count_on_the_same_room(spare, expected):
    first, second = gang("g", 2, cpu=4)
    first["metadata"]["name"] = "p"
    sizes = dict.fromkeys("mn", "4") | dict.fromkeys(spare, "100m")
    nodes = [make_node(name, allocatable={"cpu": cpu, "pods": 1}) for name, cpu in sizes.items()]

    found = explain(*nodes, placed("a", "m"), placed("b", "n"), first, second)

    only_moves = [c for c in found["changes"] if all(s.startswith("move") for s in c["steps"])]
    assert [sorted(each["moved_to"].values()) for each in only_moves] == expected


def test_a_gangs_member_is_not_moved_alone():
    assert moves(*gang("g", 1, nodeName="n"), small("x", 2)) == []


def test_a_pod_that_can_move_is_found_beside_one_that_cannot():
    objects = [
        *(make_node("n"), small("x", 2)),
        placed("pinned", "n", "1", nodeSelector={storage.HOST: "n"}),
        placed("free", "n", "1001m"),
        make_pod("p", requests={"cpu": "2500m"}),
    ]

    assert ["move default/free off n"] in steps(explain(*objects))
    assert "and there is room for default/free on x" in run(objects, "p").stdout


def test_a_move_within_the_zone_that_the_pod_avoids_is_no_help():
    zone = {storage.ZONE: "a"}
    term = {"topologyKey": storage.ZONE, "labelSelector": {"matchLabels": WEB}}
    shy = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}

    found = explain(
        *(make_node(name, labels=zone) for name in "nx"),
        placed("web", "n", labels=WEB),
        make_pod("p", affinity=shy),
    )

    assert found["unmovable"] == ["default/web"]
    assert not any(each["moved"] for each in found["changes"])


def test_changes_are_combined_when_one_is_not_enough():
    cordon = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
    found = explain(
        make_node("n", unschedulable=True, taints=[cordon, GPU_TAINT]),
        make_pod("p", requests={"cpu": 5, "memory": "33Gi"}, nodeSelector={"disk": "ssd"}),
    )

    assert steps(found)[0] == [
        "uncordon n",
        "tolerate gpu=yes:NoSchedule",
        "label n disk=ssd",
        "give n 5 CPU allocatable, up from 4",
        "give n 33Gi memory allocatable, up from 32Gi",
    ]


def test_a_lower_request_allows_for_every_container_and_for_overhead():
    def container(name, cpu):
        return {"name": name, "image": "app", "resources": {"requests": {"cpu": cpu}}}

    pod = make_pod(
        "p",
        containers=[container("a", 2), container("b", 2)],
        initContainers=[container("c", 5)],
        overhead={"cpu": "250m"},
    )

    assert steps(explain(make_node("n"), existing(pod)))[-1] == [
        "lower the pod's CPU request from 5.25 to 4"
    ]


def test_a_gated_pod_is_explained_beyond_its_gate():
    gated = {"schedulingGates": [{"name": "example.com/quota"}]}

    held = explain(make_node("n"), make_pod("p", **gated))
    too_big = explain(make_node("n"), make_pod("p", requests={"cpu": 5}, **gated))

    assert (held["outcome"], held["node"], held["nodes"][0]["feasible"]) == ("held", None, True)
    assert held["message"] == "waiting for scheduling gates: [example.com/quota]"
    assert steps(held) == [["remove the scheduling gates (example.com/quota)"]]
    assert steps(too_big)[0] == [*steps(held)[0], "lower the pod's CPU request from 5 to 4"]


def test_a_missing_claim_hides_no_other_reason():
    found = explain(make_node("n", taints=[GPU_TAINT]), storage.pod_with("p", "data"))

    assert found["nodes"][0]["reasons"] == [
        'persistentvolumeclaim "data" not found',
        "node(s) had untolerated taint(s)",
    ]


def test_room_promised_to_another_schedulers_pod_is_not_free():
    promised = make_pod("first", requests={"cpu": 3}, schedulerName="other")

    found = explain(
        make_node("n"),
        existing(promised, nominatedNodeName="n"),
        make_pod("p", requests={"cpu": 2}),
    )

    assert details(found) == ["needs 2 CPU, the most free is 1 on n"]
    assert steps(found)[-1] == ["lower the pod's CPU request from 2 to 1"]
    assert "default/first on n" in found["notes"][0]


def test_a_bound_pod_is_ranked_as_if_it_were_not_there():
    found = explain(
        make_node("n"), make_node("big", allocatable={"cpu": 16}), placed("p", "n", "4")
    )

    assert (found["outcome"], found["node"]) == ("bound", "n")
    assert [(node["name"], node["feasible"]) for node in found["nodes"]] == [
        ("big", True),
        ("n", True),
    ]
    assert all(node["total"] == sum(node["scores"].values()) > 0 for node in found["nodes"])


def test_a_workload_is_explained_and_extenders_are_said_to_be_left_out(tmp_path):
    template = {"metadata": {"labels": WEB}, "spec": make_pod("p", requests={"cpu": 1})["spec"]}
    spec = {"selector": {"matchLabels": WEB}, "template": template}
    deployment = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}}
    extender = {"urlPrefix": "http://127.0.0.1:1", "filterVerb": "filter"}
    (tmp_path / "web.json").write_text(json.dumps(deployment | {"spec": spec}), "utf-16")
    (tmp_path / "config.json").write_text(json.dumps(configuration(extenders=[extender])))

    result = run([make_node("n")], f"-f{tmp_path}/web.json", f"--config={tmp_path}/config.json")

    assert result.exit_code == 0
    assert "fits on 1 of 1 node, and would go to n." in result.stdout
    assert "NodeResourcesFit" in result.stdout
    assert "extenders (1) were not consulted" in result.stdout
    assert "Its scheduler is berth, and this is how the profile default-scheduler" in result.stdout


def test_the_text_stays_short_and_stays_text():
    def taint(number):
        return {"key": f"team-{number}", "value": "[red]\x1b[2J", "effect": "NoSchedule"}

    nodes = [
        existing(make_node(f"n{n}", taints=[taint(n)]), allocatable={"pods": 1}) for n in range(300)
    ]

    result = run([*nodes, make_pod("p")], "p")

    assert len(result.stdout.splitlines()) < 30
    assert "[red]\\x1b[2J" in result.stdout
    assert "and 296 more, which -o json lists" in result.stdout


def test_a_cluster_with_no_nodes():
    assert explain(make_pod("p"))["message"] == "no nodes available to schedule pods"


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        ([], "Name a pod or a workload"),
        (["web-1", "-fx"], "but only one"),
        (["a/b/c/d"], "is not a name"),
        (["a/b/c"], "'b' is not a kind of workload"),
        (["deploy/web"], "no workload 'deploy/web'"),
        (["other/web-1", "-nshop"], "Remove -n"),
        (["-A", "-nshop"], "pass only -n"),
        (["-A", "--logs=x"], "Name one"),
        (["-f-"], "can read stdin"),
        (["default/deploy/web", "--logs=x"], "not for a workload"),
        (["web-1", "--logs=absent"], "cannot be read"),
        (["web-2"], "Did you mean 'web-1'?"),
        (["other/web-1"], "Did you mean 'default/web-1'?"),
        (["web-1", "--daemon=http://127.0.0.1:1"], "plain https address"),
        (["web-1", "--daemon-ca-file=x"], "need --daemon URL"),
        (["web-1", "--daemon=127.0.0.1:1", "--daemon-ca-file=absent"], "Pass a PEM certificate"),
    ],
)
def test_mistakes_exit_2_and_say_what_to_do(flags, problem):
    result = run([make_pod("web-1")], *flags)

    assert result.exit_code == 2
    assert problem in result.stderr
