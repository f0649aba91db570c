"""A simulation goes on while a plugin's time-out could still let a pod in."""

from berth.testing import make_node, make_pod
from tests.support.gangs import VOLCANO, gang, pod_group
from tests.support.simulated import simulated, timed

TOLERATION = "preemption-toleration.scheduling.x-k8s.io"


def enabling(*names):
    plugins = {"multiPoint": {"enabled": [{"name": name} for name in names]}}
    return {"profiles": [{"schedulerName": "berth", "plugins": plugins}]}


def cpu_pod(name, cpu, **options):
    return make_pod(name, requests={"cpu": cpu}, **{"restartPolicy": "Never"} | options)


def shielded(name, cpu, hours):
    """A pod that cannot be preempted for so long, with its class."""
    notes = {
        f"{TOLERATION}/minimum-preemptable-priority": "1000",
        f"{TOLERATION}/toleration-seconds": str(hours * 3600),
    }
    meta = {"name": name, "annotations": notes}
    return [
        {
            "apiVersion": "scheduling.k8s.io/v1",
            "kind": "PriorityClass",
            "metadata": meta,
            "value": 1,
        },
        cpu_pod(name, cpu, nodeName="n", priorityClassName=name, priority=1),
    ]


def waits(report):
    return {each.pod.partition("/")[2]: each.waited for each in report.placements}


async def test_it_waits_for_each_minimum_run_time_beside_a_hold_that_never_ends():
    report = await simulated(
        make_node("n", labels={"pool": "a"}),
        make_node("other", labels={"pool": "b"}),
        *shielded("first", 2, hours=5),
        *shielded("second", 2, hours=12),
        cpu_pod("urgent", 4, priority=5, nodeSelector={"pool": "a"}),
        cpu_pod("endless", 3, nodeName="other"),
        *gang("stuck", 2, cpu=2, nodeSelector={"pool": "b"}),
        config=enabling("PreemptionToleration", "Backfill"),
    )

    assert waits(report) == {"urgent": 12 * 3600 + 30, "stuck-0": None, "stuck-1": None}


async def test_a_hold_that_lapses_lets_a_pod_in_and_is_not_followed_for_ever():
    report = await simulated(
        make_node("n"),
        cpu_pod("endless", 2, nodeName="n"),
        *gang("stuck", 2, cpu=2),
        cpu_pod("small", 1),
        config=enabling("Backfill"),
    )

    assert waits(report)["small"] == 3600
    assert max(each.attempts for each in report.placements) < 30


async def test_room_for_members_that_never_come_is_given_up():
    report = await simulated(
        make_node("n"),
        pod_group(VOLCANO, "app", minMember=1, minResources={"cpu": "4"}),
        cpu_pod("driver", 1, annotations={"scheduling.k8s.io/group-name": "app"}),
        timed(cpu_pod("other", 2), arrival="1s"),
    )

    assert waits(report)["other"] > 60


async def test_a_running_pods_duration_counts_from_its_start():
    def started(pod, time):
        return pod | {"status": {"startTime": f"2030-01-01T{time}:00Z"}}

    report = await simulated(
        make_node("n"),
        started(timed(cpu_pod("old", 4, nodeName="n"), duration="1h"), "10:00"),
        started(cpu_pod("newest", 0, nodeName="n"), "10:45"),
        cpu_pod("next", 1),
    )

    assert waits(report) == {"next": 900}


async def test_a_hold_that_lets_nobody_in_is_reported_as_it_began():
    report = await simulated(
        make_node("n"),
        cpu_pod("endless", 2, nodeName="n"),
        *gang("stuck", 2, cpu=2),
        config=enabling("Backfill"),
    )

    assert [row["gang"] for row in report.tables["holds"]] == ["default/stuck"]
    assert (report.summary.makespan, report.placements[0].attempts < 30) == (0, True)
