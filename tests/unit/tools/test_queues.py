"""Gangs and tenants in `berth queues`, `simulate` and `explain`."""

import json

import pytest
from click.testing import CliRunner

from berth.cli import main
from berth.engine.actions.gang import backtracking, search
from berth.testing import make_node, make_pod
from tests.support.gangs import RACK, VOLCANO, annotations, gang, job, pod_group, racks
from tests.support.live import configuration
from tests.support.paths import ROOT
from tests.support.trees import tight_problem

BATCH = ROOT / "config" / "batch.yaml"
GATED = {"schedulingGates": [{"name": "admission"}]}


@pytest.fixture
def berth(tmp_path):
    def save(name, content):
        (tmp_path / name).write_text(json.dumps(content))
        return str(tmp_path / name)

    def run(command, objects, *flags):
        path = save("cluster.json", {"apiVersion": "v1", "kind": "List", "items": objects})
        source = path if command == "simulate" else f"--from={path}"
        flags = [save(f"{f['kind']}.json", f) if isinstance(f, dict) else f for f in flags]
        result = CliRunner().invoke(main, [command, source, *flags], catch_exceptions=False)
        assert result.stdout, result.stderr
        return json.loads(result.stdout) if "json" in flags else result.stdout

    return run


def test_gangs_are_listed_in_the_queues_order_with_reasons_and_the_hold(berth):
    plugins = {"multiPoint": {"enabled": [{"name": "Backfill"}]}}
    config = configuration(profiles=[{"schedulerName": "berth", "plugins": plugins}])
    *free, last = gang("partly", 2)
    objects = [
        make_node("n"),
        make_pod("running", requests={"cpu": 3}, nodeName="n", priority=9),
        *gang("gated", 2, **GATED),
        *gang("short", 3, pods=2),
        *gang("[red]\x1b", 1),
        *free,
        last | {"spec": last["spec"] | GATED},
        *gang("urgent", 3, priority=5),
    ]

    tables = berth("queues", objects, "--config", config, "-o", "json")["tables"]
    text = berth("queues", objects, "--config", config)

    expected = [
        (1, 0, "urgent", "1 of the 3 members that it needs fit"),
        (2, 3, "short", "not all exist yet"),
        (3, 5, "[red]\x1b", "room held for a waiting gang"),
        (4, 6, "partly", "waits for its member partly-1"),
        (None, None, "gated", "admission"),
    ]
    for row, (place, ahead, name, saying) in zip(tables["gangs"], expected, strict=True):
        assert (row["place"], row["pods_ahead"], row["gang"]) == (place, ahead, f"default/{name}")
        assert saying in row["reason"]
        assert saying in text
    held = {"gang": "default/urgent", "pod": None, "nodes": ["n"], "free_in_seconds": None}
    assert tables["holds"] == [held]
    assert "[red]\\x1b" in text
    assert "\x1b" not in text


def test_with_fair_share_the_tenant_that_uses_less_goes_first(berth):
    objects = [
        make_node("n"),
        make_pod("running", requests={"cpu": 3}, nodeName="n"),
        *gang("early", 2),
        *gang("late", 2, namespace="other"),
    ]

    tables = berth("queues", objects, f"--config={BATCH}", "-o", "json")["tables"]

    assert [row["gang"] for row in tables["gangs"]] == ["other/late", "default/early"]
    tenants = {row["tenant"]: (row["use"], row["debt"]) for row in tables["tenants"]}
    assert tenants == {"default": (0.75, None), "other": (0, None)}


def test_a_simulation_reports_the_gangs_left_waiting(berth):
    objects = [make_node("n"), *gang("first", 3), *gang("second", 3)]

    (row,) = berth("simulate", objects, "-o", "json")["tables"]["gangs"]

    assert (row["gang"], row["waiting"]) == ("default/second", 3)
    assert "Waiting gangs" in berth("simulate", objects)


def test_a_job_that_is_a_gang_is_explained_whole(berth):
    def explain(size):
        workload = job("train", size, annotations=annotations("train", size))
        return berth("explain", [make_node("n")], "-f", workload, "-o", "json")

    fits, too_large = explain(4), explain(5)

    assert (fits["outcome"], len(fits["gang"]["placements"])) == ("fits", 4)
    assert (too_large["gang"]["needed"], len(too_large["gang"]["placements"])) == (5, 4)
    assert too_large["groups"][0]["reasons"][0]["reasons"] == ["Insufficient cpu"]


def test_changes_are_enough_for_the_whole_gang(berth):
    nodes = [make_node(name) for name in "abc"]
    for node in nodes[1:]:
        node["spec"] = {"unschedulable": True}
    objects = [*nodes, *gang("g", 3, cpu=4)]

    found = berth("explain", objects, "g-0", "-o", "json")
    text = berth("explain", objects, "g-0")

    assert ["uncordon b", "uncordon c"] in [sorted(each["steps"]) for each in found["changes"]]
    assert text.startswith("default/g-0 waits, since gang default/g cannot be placed.")
    assert "3 waiting, 3 needed, 1 with room, on a." in text


def test_a_member_that_does_not_get_its_best_node_is_told_why(berth):
    sizes = {"large": 5, "small": 4}
    nodes = [make_node(name, allocatable={"cpu": cpus}) for name, cpus in sizes.items()]
    objects = [*nodes, *gang("g", 2, cpu=3)]

    found = [berth("explain", objects, name, "-o", "json") for name in ("g-0", "g-1")]

    is_told = {each["node"]: "for this pod alone" in " ".join(each["notes"]) for each in found}
    assert is_told == {"large": False, "small": True}


def test_a_change_to_the_pod_is_made_to_its_like_and_within_the_domain(berth):
    nodes = racks(a=3, b=1)
    for node in nodes[:3]:
        node["spec"] = {"taints": [{"key": "gpu", "effect": "NoSchedule"}]}

    found = berth("explain", [*nodes, *gang("g", 3, cpu=4, topology=RACK)], "g-0", "-o", "json")

    more_nodes, toleration, *_ = found["changes"]
    assert more_nodes["steps"] == ["add 2 nodes like b0"]
    assert (toleration["steps"], toleration["feasible_nodes"]) == (["tolerate gpu:NoSchedule"], 3)


@pytest.mark.parametrize(
    ("priority", "year", "holder"), [(0, 2022, "first"), (0, 2020, "second"), (5, 2022, "second")]
)
def test_only_the_gang_that_has_the_hold_is_told_so(berth, priority, year, holder):
    def created(pods, year):
        stamp = {"creationTimestamp": f"{year}-01-01T00:00:00Z"}
        return [pod | {"metadata": pod["metadata"] | stamp} for pod in pods]

    objects = [
        make_node("n"),
        make_pod("running", requests={"cpu": 3}, nodeName="n", priority=9),
        *created(gang("first", 2, cpu=2), 2021),
        *created(gang("second", 2, cpu=2, priority=priority), year),
        make_pod("small", requests={"cpu": 1}),
    ]

    def message(pod):
        return berth("explain", objects, pod, f"--config={BATCH}", "-o", "json")["message"]

    for name in "first", "second":
        for member in f"{name}-0", f"{name}-1":
            assert ("Room is held for it." in message(member)) == (name == holder)
    assert "room held for a waiting gang" in message("small")


def serving(**sizes):
    """A gang of whole-node pods, with each subgroup in one rack."""
    pods = []
    for name, size in sizes.items():
        notes = annotations("serve", sum(sizes.values())) | {
            "berth.scheduler/subgroup": name,
            "berth.scheduler/subgroup-size": str(size),
            "berth.scheduler/subgroup-topology": RACK,
        }
        pods += [
            make_pod(f"{name}-{n}", requests={"cpu": 4}, annotations=notes) for n in range(size)
        ]
    return pods


def test_the_level_that_falls_short_leads_the_explanation(berth):
    objects = [*racks(a=3, b=3), *serving(prefill=1, decode=4)]

    found = berth("explain", objects, "prefill-0", "-o", "json")["gang"]
    lines = berth("explain", objects, "prefill-0").splitlines()

    assert found["shortfall"] == "the best rack has 3 of the 4 nodes that decode needs"
    assert (found["subgroups"], found["search_limit_reached"]) == ({}, False)
    assert lines[1] == "The best rack has 3 of the 4 nodes that decode needs."


def test_a_gang_that_fits_shows_each_subgroups_domain(berth):
    objects = [*racks(a=2, b=3), *serving(prefill=2, decode=3)]

    found = berth("explain", objects, "prefill-0", "-o", "json")["gang"]

    assert found["subgroups"] == {"prefill": [f"{RACK}=a"], "decode": [f"{RACK}=b"]}
    assert f"  decode: in {RACK}=b" in berth("explain", objects, "prefill-0")


def test_a_search_that_reaches_its_limit_does_not_say_that_nothing_fits(berth, monkeypatch):
    monkeypatch.setattr(backtracking, "_AT_ONCE", 20)
    monkeypatch.setattr(backtracking, "_LEAST_SHARE", 40)
    monkeypatch.setattr(search, "Budget", lambda: backtracking.Budget(visits=40))
    case = tight_problem(1, 8)
    for pod in case.root.pods:
        pod["metadata"]["annotations"] = annotations("g", case.needed)

    found = berth("explain", [*case.nodes, *case.root.pods], "p0", "-o", "json")
    text = berth("explain", [*case.nodes, *case.root.pods], "p0")

    assert found["gang"]["search_limit_reached"]
    assert "reached its limit" in text.splitlines()[0]
    assert "does not fit" not in text


@pytest.mark.parametrize(("cpu", "fits"), [(4, True), (5, False)])
def test_stand_ins_for_pods_yet_to_be_made_are_not_shown_as_pods(berth, cpu, fits):
    objects = [
        make_node("n"),
        pod_group(VOLCANO, "app", minMember=1, minResources={"cpu": str(cpu)}),
        make_pod(
            "driver", requests={"cpu": 1}, annotations={"scheduling.k8s.io/group-name": "app"}
        ),
    ]

    found = berth("explain", objects, "driver", "-o", "json")
    text = berth("explain", objects, "driver")

    shown = found["gang"]
    assert (shown["waiting"], shown["needed"], [*shown["placements"]]) == (1, 1, ["default/driver"])
    assert (shown["unborn"], shown["unborn_nodes"]) == (1, ["n"] * fits)
    assert (shown["stopped_at"], shown["is_stopped_at_unborn"]) == (None, not fits)
    assert ("those of a pod yet to be made" in text) != fits
    assert fits or any("add a node" in step for e in found["changes"] for step in e["steps"])


def test_a_pod_group_that_waits_for_its_queue_is_listed_though_it_has_no_pods(berth):
    plugins = {"multiPoint": {"enabled": [{"name": "FairShare"}]}}
    config = configuration(profiles=[{"schedulerName": "volcano", "plugins": plugins}])
    lab = {"apiVersion": VOLCANO, "kind": "Queue", "metadata": {"name": "lab"}}
    objects = [
        make_node("n"),
        *(pod_group(VOLCANO, f"g{n}", queue="lab", minResources={"cpu": n}) for n in (1, 3)),
        lab | {"spec": {"capability": {"cpu": 2}}},
    ]

    (row,) = berth("queues", objects, "--config", config, "-o", "json")["tables"]["podgroups"]
    text = berth("queues", objects, "--config", config)

    assert (row["gang"], row["queue"]) == ("default/g3", "lab")
    assert "g3 stays Pending: queue/lab would pass its ceiling of 2 cpu." in text
    assert "No gang is waiting" not in text


def test_a_bound_leader_is_explained_by_its_own_requests(berth):
    notes = {"scheduling.k8s.io/group-name": "app"}
    objects = [
        make_node("n"),
        pod_group(VOLCANO, "app", minMember=1, minResources={"cpu": "4"}),
        make_pod("driver", requests={"cpu": 1}, annotations=notes, nodeName="n"),
        make_pod("other", requests={"cpu": 2}, nodeName="n"),
    ]
    for each in objects:
        each["metadata"] |= {"resourceVersion": "1", "uid": each["metadata"]["name"]}

    text = berth("explain", objects, "driver")

    assert "n is in place 1 of 1." in text
    assert "Insufficient" not in text
