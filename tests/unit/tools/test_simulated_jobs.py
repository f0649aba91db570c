"""Deadlines, Jobs' completions, and pods that have succeeded, from files to the answer."""

import json

import pytest
from click.testing import CliRunner

from berth.cli import main
from berth.testing import make_node, make_pod
from tests.support import gangs, storage
from tests.support.explain import explain
from tests.support.inputs import write
from tests.support.simulated import timed

DURATION = "berth.scheduler/duration"
NOON = "2030-01-01T12:00:00Z"
NEXT = make_pod("next", requests={"cpu": 4})


@pytest.fixture
def simulate(tmp_path):
    def run(*objects, flags=(), status=0):
        path = write(tmp_path, make_node("n"), *objects)
        result = CliRunner().invoke(main, ["simulate", path, *flags, "-o", "json"])
        assert result.exit_code == status, result.output
        return json.loads(result.stdout) if status == 0 else result.stderr

    return run


def job(parallelism, completions, duration=None, *, gang=False, pods=None, **spec):
    notes = gangs.annotations("j", parallelism) if gang else {}
    made = gangs.job("j", parallelism, completions, annotations=notes)
    notes |= {DURATION: duration} if duration else {}
    made["spec"]["template"]["spec"] |= pods or {}
    return made | {"metadata": made["metadata"] | {"uid": "j"}, "spec": made["spec"] | spec}


def member(name, phase, **spec):
    pod = make_pod(name, requests={"cpu": 1}, annotations=gangs.annotations("j", 4), **spec)
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "j", "uid": "j", "controller": True}
    pod["metadata"]["ownerReferences"] = [owner]
    return gangs.ended(pod, phase)


def starts(report):
    return [p["waited"] is not None and p["arrived_at"] + p["waited"] for p in report["placements"]]


def test_a_deadline_ends_a_pod_that_has_no_duration(simulate):
    running = make_pod("run", requests={"cpu": 4}, nodeName="n", activeDeadlineSeconds=1800)

    assert starts(simulate(running, NEXT)) == [1800]


def test_a_deadline_counts_from_the_pods_start_and_time_from_the_snapshot(simulate):
    running = make_pod("run", requests={"cpu": 4}, nodeName="n", activeDeadlineSeconds=1800)
    running["status"] = {"startTime": NOON}
    snapshot = {"apiVersion": "berth.scheduler/v1", "kind": "Snapshot", "items": [running]}

    assert starts(simulate(snapshot | {"takenAt": "2030-01-01T12:20:00Z"}, NEXT)) == [600]
    assert starts(simulate(snapshot | {"takenAt": "2030-01-01T13:00:00Z"}, NEXT)) == [0]
    assert starts(simulate(snapshot | {"takenAt": ""}, NEXT)) == [1800]


def test_a_distant_deadline_does_not_hold_up_the_answer(simulate):
    running = make_pod("run", nodeName="n", activeDeadlineSeconds=2**31 - 1)
    quiet = simulate(running, make_pod("fits"))
    (stuck,) = simulate(running, make_pod("p", requests={"cpu": 5}))["placements"]

    assert quiet["summary"]["makespan"] == 0
    assert stuck["node"] is None


def test_a_jobs_own_deadline_ends_its_pods_running_or_not(simulate):
    report = simulate(job(5, 9, activeDeadlineSeconds=300), timed(NEXT, arrival="1s"))

    assert starts(report) == [0, 0, 0, 0, False, 300]
    assert report["placements"][4]["message"].startswith("its Job failed while it waited.")
    assert report["notes"] == [
        "Jobs that failed, since they passed activeDeadlineSeconds: default/j."
    ]


def test_a_pod_that_runs_past_its_deadline_is_retried_until_its_job_fails(simulate):
    doomed = job(1, 1, "1h", pods={"activeDeadlineSeconds": 100}, backoffLimit=2)

    report = simulate(doomed)

    assert report["summary"]["makespan"] == 100 + 10 + 100 + 20 + 100
    assert "passed backoffLimit" in report["notes"][0]


@pytest.mark.parametrize("mode", ["NonIndexed", "Indexed"])
def test_a_gang_job_of_ten_finishes_in_waves_of_four(simulate, mode):
    report = simulate(job(4, 10, "60s", gang=True, completionMode=mode))

    assert starts(report) == [0] * 4 + [60] * 4 + [120] * 2
    assert len({each["pod"] for each in report["placements"]}) == 10
    assert (report["summary"]["makespan"], report["notes"]) == (180, [])
    assert report["summary"]["utilisation"]["cpu"]["percent"] == 50


def test_completions_that_never_start_are_not_left_out_in_silence(simulate):
    (note,) = simulate(job(4, 10))["notes"]

    assert note.startswith("Completions that did not start")
    assert "default/j (6)" in note


def test_a_job_that_only_happens_to_run_goes_on_while_the_clock_does(simulate):
    background = job(1, 1000, pods={"activeDeadlineSeconds": 100})
    running = member("j-0", "Running", nodeName="n", activeDeadlineSeconds=100)
    del running["metadata"]["annotations"]

    assert starts(simulate(background, running)) == []
    assert starts(simulate(background, running, flags=["--run-for=250s"])) == [100, 200]


def test_too_many_completions_are_refused(simulate):
    assert "spec.completions" in simulate(job(1, 2**31 - 1, "1s"), status=2)


@pytest.mark.parametrize("evidence", ["pods", "status", "applied again"])
def test_a_dump_in_the_last_wave_needs_only_that_wave(simulate, evidence):
    plain = job(4, 10, gang=True)
    advanced = plain | {"status": {"succeeded": 8}}
    objects = {
        "pods": [plain, *(member(f"done-{n}", "Succeeded", nodeName="n") for n in range(8))],
        "status": [advanced],
        "applied again": [advanced, plain],
    }[evidence]

    report = simulate(*objects)
    found = explain(make_node("n"), *objects, member("p", "Pending"), member("q", "Pending"))

    assert starts(report) == [0, 0]
    assert report["summary"]["utilisation"]["cpu"]["percent"] == 50
    assert (found["node"], found["gang"]["needed"]) == ("n", 2)


def test_a_job_that_is_applied_over_a_finished_one_runs_again(simulate):
    done = {"succeeded": 2, "conditions": [{"type": "Complete", "status": "True"}]}

    assert starts(simulate(job(2, 2) | {"status": done}, job(2, 2))) == [0, 0]


def test_a_later_file_may_say_that_a_pod_has_finished(simulate):
    running = make_pod("run", requests={"cpu": 4}, nodeName="n")

    assert starts(simulate(running, gangs.ended(running, "Failed"), NEXT)) == [0]


def test_a_new_node_has_the_local_storage_of_the_one_it_is_like(simulate):
    report = simulate(
        storage.storage_class("fast", storage.DRIVER),
        storage.csi_driver(),
        storage.capacity("pool", "fast", {storage.HOST: "n"}, "1Gi"),
        *(storage.pod_with(name, storage.ephemeral("fast")) for name in "abc"),
        flags=["--add-nodes=n=1"],
    )

    assert sorted(str(each["node"]) for each in report["placements"]) == ["None", "n", "n-new-1"]


@pytest.mark.parametrize("end", [{"annotations": {DURATION: "1h"}}, {"activeDeadlineSeconds": 60}])
def test_with_keep_running_no_pod_ends_to_make_room(simulate, end):
    busy = make_pod("busy", requests={"cpu": 4}, nodeName="n", **end)

    assert simulate(busy, NEXT)["summary"]["pending"] == 0
    assert simulate(busy, NEXT, flags=["--keep-running"])["summary"]["pending"] == 1
