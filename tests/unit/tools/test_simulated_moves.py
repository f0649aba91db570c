"""The simulator plays the plans of a plugin that moves running pods."""

import json

import pytest
from click.testing import CliRunner

from berth.cli import main
from berth.framework import PODS, ApiError, Call, Plugin, Point
from berth.testing import make_node, make_pod
from berth_plugins.rebalance.objects import PLANS
from tests.support.hot_nodes import NOW, Site, replica
from tests.support.live import configuration
from tests.support.load import date, enabling
from tests.support.simulated import simulated

USE = "berth.scheduler/cpu-use"


@pytest.fixture
def berth(tmp_path):
    """Runs a command on manifests, with Rebalance enabled, and returns its JSON."""

    def run(command, manifests, *flags, **args):
        cluster, config = tmp_path / "cluster.json", tmp_path / "config.json"
        cluster.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": manifests}))
        config.write_text(json.dumps(configuration(**enabling("Rebalance", **args))))
        source = str(cluster) if command in ("simulate", "size") else f"--from={cluster}"
        words = [command, source, f"--config={config}", "-ojson", *flags]
        result = CliRunner().invoke(main, words, catch_exceptions=False)
        assert result.exit_code < 2, result.stderr
        assert "plugin failed" not in result.output.lower()
        return json.loads(result.stdout)

    return run


def budget(app, allowed):
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": app, "namespace": "default"},
        "spec": {"maxUnavailable": allowed, "selector": {"matchLabels": {"app": app}}},
        "status": {"disruptionsAllowed": allowed},
    }


def plan(goal, status=None, course=None, **request):
    spec = {"request": {"goal": goal, **request}} | ({"course": course} if course else {})
    head = {"apiVersion": PLANS.api_version, "kind": PLANS.kind, "metadata": {"name": "plan"}}
    return head | {"spec": spec, "status": status or {}}


def moves_in(report):
    return [(m["at"], m["pod"].partition("/")[2], m["from"], m["to"]) for m in report["moves"]]


def test_a_snapshots_readings_follow_the_pod_that_is_moved(berth):
    site = Site({"hot": {"a-1": 0.4, "a-2": 0.3}, "cool": {"a-3": 0.1}}, rest={"hot": 0.2})
    report = berth("simulate", site.manifests(), "--run-for=50m", goals=["load"])

    assert moves_in(report) == [(300, "a-1", "hot", "cool")]
    assert "since hot uses 90% of its CPU" in report["moves"][0]["message"]
    # It is at 90% until the old pod's grace period is over, and both are at 50% from then on.
    hottest = report["summary"]["load"]["cpu"]["hottest_percent"]
    assert hottest == pytest.approx((330 * 90 + 2670 * 50) / 3000)
    assert (report["ok"], report["notes"]) == (True, [])


def test_a_spike_moves_nothing_and_pods_of_kube_scheduler_move_too(berth):
    def moves(points):
        notes = {USE: points, "berth.scheduler/use-step": "1m"}
        pods = [
            replica(f"a-{n}", "x", annotations=notes, schedulerName="default-scheduler")
            for n in (1, 2)
        ]
        manifests = [make_node("x"), make_node("y"), *pods]
        return berth("simulate", manifests, "--run-for=20m", goals=["load"])["moves"]

    assert not moves("1.8,1.8,1.8,1")
    assert len(moves("1.8")) == 1


@pytest.mark.parametrize("kind", ["ReplicaSet", "StatefulSet"])
def test_a_stored_plan_is_played_to_its_end_wave_by_wave(berth, kind):
    pods = [replica(f"a-{n}", "x", terminationGracePeriodSeconds=45) for n in range(3)]
    for pod in pods:
        pod["metadata"]["ownerReferences"][0]["kind"] = kind
    spec = {"replicas": 3, "selector": {"matchLabels": {"app": "a"}}}
    template = make_pod("a", labels={"app": "a"}, requests={"cpu": "100m"})
    spec["template"] = {"metadata": {"labels": {"app": "a"}}, "spec": template["spec"]}
    metadata = {"name": "a", "namespace": "default", "uid": "a"}
    owner = {"apiVersion": "apps/v1", "kind": kind, "metadata": metadata, "spec": spec}
    cluster = [make_node("x"), make_node("y"), owner, *pods, budget("a", 1)]
    report = berth("simulate", [*cluster, plan("drain", nodes=["x"])])

    assert [(at, to) for at, _, _, to in moves_in(report)] == [(0, "y"), (45, "y"), (90, "y")]
    assert [each["pods"] for each in report["nodes"]] == [0, 3]
    assert report["ok"]
    assert "Stopped" not in str(report["notes"])


def test_the_run_waits_for_the_moves_that_let_a_pending_pod_in(berth):
    pods = [replica(f"a-{n}", node, cpu="2") for n, node in enumerate("xy")]
    manifests = [make_node("x"), make_node("y"), *pods, make_pod("big", requests={"cpu": 4})]

    assert not berth("simulate", manifests)["ok"]
    report = berth("simulate", manifests, goals=["defragment"], minPodAgeSeconds=0)
    assert (report["ok"], len(report["moves"])) == (True, 1)
    assert next(p["waited"] for p in report["placements"] if p["pod"] == "default/big") == 330


def test_a_moved_pod_ends_when_it_would_have(berth):
    notes = {"berth.scheduler/duration": "1h"}
    pods = [
        replica(f"a-{n}", node, annotations=notes) | {"status": {}} for n, node in enumerate("xy")
    ]
    report = berth(
        "simulate", [make_node("x"), make_node("y"), *pods], "--run-for=2h", goals=["pack"]
    )

    assert [each["at"] for each in report["moves"]] == [600]
    assert report["summary"]["makespan"] == 3600


def test_the_report_shows_no_move_half_made(berth):
    pods = [replica(f"a-{n}", node) for n, node in enumerate("xy")]
    report = berth(
        "simulate", [make_node("x"), make_node("y"), *pods], "--run-for=600s", goals=["pack"]
    )

    assert len(report["moves"]) == 1
    assert sorted(each["pods"] for each in report["nodes"]) == [0, 2]


def evicting(again):
    class Mover(Plugin):
        api_version = 1
        extension_points = {Point.PRE_ENQUEUE}
        calls = (Call("evict", PODS),)
        statuses = []

        def __init__(self, args, context):
            super().__init__(args, context)
            context.every(10 if again else 10**6, self._evict_all)

        def pre_enqueue(self, pod):
            return None

        async def _evict_all(self):
            for pod, _ in list(self.cluster.placements.values()):
                try:
                    await self.context.api.evict(pod)
                except ApiError as error:
                    self.statuses.append(error.status)

    return Mover


async def test_a_budget_refuses_an_eviction():
    pods, mover = [replica(f"a-{n}", "x") for n in range(3)], evicting(again=False)
    report = await simulated(make_node("x"), *pods, budget("a", 2), plugins=[mover])

    assert (len(report.moves), mover.statuses) == (2, [429])


@pytest.mark.parametrize("others", [[], [make_pod("huge", requests={"cpu": 99})]])
async def test_a_run_ends_although_pods_would_move_for_ever(others):
    report = await simulated(make_node("x"), replica("a-1", "x"), *others, plugins=[evicting(True)])

    assert len(report.moves) == 4


def in_mid_plan():
    """A drain of x has evicted a-1, whose replacement a-3 waits. A Job's pod ends in an hour."""
    old = replica("a-1", "x", cpu="1")
    old["metadata"]["deletionTimestamp"] = date(NOW + 20)
    new = replica("a-3", "", cpu="1") | {"status": {}}
    new["metadata"]["creationTimestamp"] = "2023-11-14T22:13:10Z"
    timed = replica("b-1", "y", cpu="1", activeDeadlineSeconds=3600)
    timed["status"]["startTime"] = date(NOW)
    moves = [
        {"pod": f"default/a-{n}", "uid": f"a-{n}", "from": "x", "to": "y", "wave": n}
        for n in (1, 2)
    ]
    record = {"move": moves[0], "beganAt": NOW - 10, "deadline": NOW + 320, "wasReady": True}
    record |= {"workload": "ReplicaSet/a", "owner": "a", "requests": {"cpu": 1000}}
    status = {"phase": "Running", "wave": 1, "underWay": [record]}
    running = plan("drain", status, {"moves": moves, "empties": ["x"]}, nodes=["x"])
    nodes = [make_node(n, labels={"node.kubernetes.io/instance-type": "m"}) for n in "xy"]
    for node in nodes:
        node["metadata"]["annotations"] = {"berth.scheduler/hourly-price": "1"}
    late = make_pod("late", requests={"cpu": 4})
    return [*nodes, old, replica("a-2", "x", cpu="1"), new, timed, late, running]


def test_a_snapshot_in_mid_plan_is_played_on(berth):
    report = berth("simulate", in_mid_plan())
    nodes = {each["pod"]: each["node"] for each in report["placements"]}

    assert moves_in(report) == [(20, "a-2", "x", "y")]
    assert nodes == {"default/a-3": "y", "default/a-2": "y", "default/late": "x"}


def test_size_leaves_plans_out(berth):
    assert berth("size", in_mid_plan()) == berth("size", in_mid_plan()[:-1], goals=["pack"])


@pytest.mark.parametrize("containers", [None, [{}], [{"usage": {"cpu": "lots", "memory": "-1"}}]])
def test_a_pod_whose_reading_is_not_valid_uses_its_requests(berth, containers):
    *others, last = Site({"x": {"a-1": 0.4, "a-2": 0.1}}).manifests(without=["x"])
    report = berth("simulate", [*others, last | {"containers": containers}])

    assert report["summary"]["load"]["cpu"]["mean_percent"] == 42.5


def test_explain_and_its_estimates_know_of_a_plan(berth):
    answer = berth("explain", in_mid_plan(), "late")
    ends = [(each["pod"], each["seconds"]) for each in answer["estimate"]["waits_for"]]

    assert "being drained by a RebalancePlan" in str(answer["groups"])
    assert (answer["estimate"]["seconds"], ends) == (50, [("default/a-2", 50), ("default/a-1", 20)])
