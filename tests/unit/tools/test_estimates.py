"""When waiting pods start, in `berth queues` and `berth explain`."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from click.testing import CliRunner

from berth.cli import main
from berth.testing import make_node, make_pod
from berth.tools.explain.estimates.text import span
from perf.estimates import STREAMS, compare
from tests.support.gangs import annotations, gang, job
from tests.support.simulated import timed

NOW = datetime(2030, 1, 1, tzinfo=UTC)
GPU = "example.com/gpu"


def date(seconds):
    return f"{NOW + timedelta(seconds=seconds):%Y-%m-%dT%H:%M:%SZ}"


def running(name, cpu, node="n", *, ago=0, duration=None, **spec):
    pod = make_pod(name, nodeName=node, **{"requests": {"cpu": cpu}} | spec)
    pod["status"] = {"phase": "Running", "startTime": date(-ago)}
    return timed(pod, duration=duration) if duration else pod


def waiting(name, cpu, *, duration=None, **spec):
    pod = make_pod(name, **{"requests": {"cpu": cpu}} | spec)
    return timed(pod, duration=duration) if duration else pod


def owned(manifest, kind, name, api_version="batch/v1"):
    owner = {"apiVersion": api_version, "kind": kind, "name": name, "uid": name, "controller": True}
    manifest["metadata"]["ownerReferences"] = [owner]
    return manifest


def berth(objects, *arguments, output="json"):
    saved = {"apiVersion": "berth.scheduler/v1", "kind": "Snapshot", "takenAt": date(0)}
    result = CliRunner().invoke(
        main,
        [*arguments, "--from=-", f"-o{output}"],
        input=json.dumps(saved | {"items": objects}),
        catch_exceptions=False,
    )
    assert result.stdout, result.stderr
    return json.loads(result.stdout) if output == "json" else result.stdout


def estimate(*objects, flags=()):
    """For the pod `p`, on a node of 4 CPUs."""
    return berth([make_node("n"), *objects], "queues", *flags)["pod_estimates"]["default/p"]


def ends(found):
    return [(e["pod"].partition("/")[2], e["seconds"], e["basis"]) for e in found["waits_for"]]


@pytest.mark.parametrize(
    "stream", ["pods", "whole-node gangs", "mixed gangs, priorities", "batch.yaml, 3 tenants"]
)
def test_with_true_run_times_it_equals_the_rest_of_the_simulation(stream):
    pairs = compare(STREAMS[stream], nodes=6, jobs=30, seed=3)

    assert len({each.actual for each in pairs}) > 5
    assert [each.estimated for each in pairs] == [each.actual for each in pairs]


def test_a_duration_counts_from_the_pods_start_and_only_the_needed_ends_are_named():
    found = estimate(
        make_node("other", allocatable={"cpu": 1}),
        running("elsewhere", 1, "other", duration="1m"),
        running("idle", 0, duration="2m"),
        running("a", 2, ago=600, duration="1h"),
        running("b", 1, ago=600, duration="30m"),
        running("c", 1, duration="9h"),
        waiting("p", 3),
    )

    assert (found["seconds"], found["date"], found["is_latest"]) == (3000, date(3000), False)
    assert found["message"] == "in about 50m."
    assert ends(found) == [("a", 3000, "duration"), ("b", 1200, "duration")]


def test_a_deadline_gives_a_latest_time():
    found = estimate(running("a", 4, ago=100, activeDeadlineSeconds=700), waiting("p", 1))

    assert (found["message"], found["earliest_seconds"]) == ("in 10m at the latest.", 0)
    assert ends(found) == [("a", 600, "deadline")]


@pytest.mark.parametrize(
    "limit",
    [
        {"spec": {"activeDeadlineSeconds": 900}},
        {
            "metadata": {
                "labels": {
                    "kueue.x-k8s.io/queue-name": "q",
                    "kueue.x-k8s.io/max-exec-time-seconds": "900",
                }
            }
        },
    ],
)
def test_a_jobs_limit_ends_its_pods(limit):
    train = job("train", 1) | {"status": {"startTime": date(-300)}}
    train |= {part: train[part] | fields for part, fields in limit.items()}

    found = estimate(train, owned(running("t", 4), "Job", "train"), waiting("p", 1))

    assert (ends(found), found["is_latest"]) == ([("t", 600, "deadline")], True)


def test_only_what_is_left_of_a_grace_period_counts_and_a_stuck_pod_has_no_end():
    def leaving(seconds):
        pod = running("old", 4, terminationGracePeriodSeconds=300)
        pod["metadata"]["deletionTimestamp"] = date(seconds)
        return estimate(pod, waiting("p", 1))

    assert ends(leaving(100)) == [("old", 100, "grace-period")]
    assert (leaving(-900)["outlook"], leaving(-900)["in_the_way"]) == ("unknown", ["default/old"])


def test_earlier_runs_of_a_cron_job_give_a_run_time():
    def run(name, seconds):
        pod = owned(running(f"{name}-0", 4, ago=9000), "Job", name)
        state = {"terminated": {"finishedAt": date(seconds - 9000)}}
        pod["status"] |= {"phase": "Succeeded", "containerStatuses": [{"state": state}]}
        return [owned(job(name, 1), "CronJob", "nightly"), pod]

    found = estimate(
        *run("a", 500),
        *run("b", 600),
        *run("c", 5000),
        owned(job("now", 1), "CronJob", "nightly"),
        owned(running("now-0", 4, ago=200), "Job", "now"),
        waiting("p", 1),
    )

    assert (ends(found), found["is_latest"]) == ([("now-0", 400, "earlier-pods")], False)


def test_the_work_ahead_is_counted_and_named():
    first = [timed(pod, duration="1h") for pod in gang("first", 2, cpu=2)]
    objects = [make_node("n"), running("a", 4, duration="10m"), *first, *gang("second", 2, cpu=2)]

    found = berth(objects, "queues")
    text = berth(objects, "queues", output="text")

    one, two = (found["gang_estimates"][f"default/{name}"] for name in ("first", "second"))
    assert (one["seconds"], two["seconds"], found["pod_estimates"]) == (600, 4200, {})
    assert (two["pods_ahead"], two["ahead"]) == (2, ["gang default/first"])
    assert "default/second: in about 1h10m." in text
    assert "after default/first-0 on n, which ends in 1h10m, by its duration" in text
    assert "nothing else arrives" in text


def test_a_jobs_further_completions_take_their_turn():
    train = job("train", 1, completions=3, annotations={"berth.scheduler/duration": "10m"})
    train["spec"]["template"]["spec"]["priority"] = 5
    first = owned(running("t", 1, duration="10m", priority=5), "Job", "train")

    assert estimate(train, first, waiting("p", 4))["seconds"] == 1800


def test_unknown_never_and_held_are_told_apart():
    objects = [
        make_node("n", allocatable={GPU: 1}),
        running("short", 1, duration="1m"),
        owned(running("notebook", 1, requests={"cpu": 1, GPU: 1}), "ReplicaSet", "r", "apps/v1"),
        running("web", 1),
        waiting("blocked", 1, requests={"cpu": 1, GPU: 1}),
        waiting("huge", 5),
        waiting("gated", 1, schedulingGates=[{"name": "later"}]),
        *gang("short", 3, pods=2),
    ]

    found = berth(objects, "queues")

    found = found["pod_estimates"] | found["gang_estimates"]
    outlooks = {name.partition("/")[2]: each["outlook"] for name, each in found.items()}
    assert outlooks == {"blocked": "unknown", "huge": "never", "gated": "held", "short": "held"}
    assert found["default/blocked"]["in_the_way"] == ["default/notebook"]
    assert "Insufficient cpu" in found["default/huge"]["message"]


def test_a_pod_that_needs_a_server_beside_it_is_not_told_never():
    term = {
        "labelSelector": {"matchLabels": {"app": "db"}},
        "topologyKey": "kubernetes.io/hostname",
    }
    affinity = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}

    found = estimate(
        running("db", 1, labels={"app": "db"}),
        running("web", 2),
        running("short", 1, duration="1m"),
        waiting("p", 3, affinity=affinity),
    )

    assert found["outlook"] == "unknown"


def test_a_pod_with_no_known_end_makes_it_a_latest_time_only_if_it_is_in_the_way():
    sooner = estimate(
        running("web", 2),
        running("a", 2, duration="1h"),
        waiting("p", 2, duration="1m"),
        waiting("later", 2),
    )
    no_sooner = estimate(running("web", 1), running("a", 3, duration="1h"), waiting("p", 2))

    assert (sooner["message"], sooner["in_the_way"]) == ("in 1h at the latest.", ["default/web"])
    assert (no_sooner["message"], no_sooner["in_the_way"]) == ("in about 1h.", [])


def test_a_pod_past_its_run_time_or_with_an_unreadable_one_has_no_known_end():
    objects = [
        make_node("n"),
        running("late", 2, ago=7200, duration="1h"),
        running("odd", 2, duration="soon"),
        waiting("p", 4),
    ]

    found = berth(objects, "queues")

    assert found["pod_estimates"]["default/p"]["in_the_way"] == ["default/late", "default/odd"]
    assert [note for note in found["notes"] if "default/late" in note or "default/odd" in note] == [
        "These should have ended by now, so have no known end: default/late.",
        "Write berth.scheduler/duration like 90s or 1h30m. It was ignored on default/odd.",
    ]


def test_a_job_whose_deadline_passes_first_is_told_so():
    train = job("train", 1) | {"status": {"startTime": date(0)}}
    train["spec"]["activeDeadlineSeconds"] = 60

    found = estimate(running("a", 4, duration="1h"), train, owned(waiting("p", 1), "Job", "train"))

    assert (found["outlook"], found["seconds"]) == ("expires", None)


def test_it_is_skipped_bounded_and_can_be_turned_off():
    endless = [make_node("n"), running("a", 4), waiting("p", 1)]
    timely = [make_node("n"), running("a", 4, duration="1h"), waiting("p", 1)]

    limited = berth(timely, "explain", "p", "--estimate-seconds=1e-9")

    assert berth(endless, "explain", "p")["estimate"]["outlook"] == "skipped"
    assert berth(timely, "explain", "p", "--no-estimates")["estimate"] is None
    assert limited["estimate"]["outlook"] == "limit"
    assert any("--estimate-seconds" in note for note in limited["notes"])


def test_each_form_of_explain_gives_it(tmp_path):
    notes = annotations("train", 2) | {"berth.scheduler/duration": "1h"}
    (path := tmp_path / "job.json").write_text(json.dumps(job("train", 2, annotations=notes)))
    cluster = [make_node("n"), running("a", 4, duration="10m"), waiting("p", 3, duration="5m")]

    (applied,) = (new := berth(cluster, "explain", f"-f{path}"))["workloads"]
    (named,) = berth([*cluster, json.loads(path.read_text())], "explain", "job/train")["workloads"]
    (cause,) = berth(cluster, "explain", "-A")["causes"]

    assert new["estimate"]["seconds"] == applied["next"]["estimate"]["seconds"] == 900
    for workload in applied, named:
        assert [each["seconds"] for each in workload["estimates"].values()] == [900, 900]
    assert cause["estimates"]["default/p"] == berth(cluster, "explain", "p")["estimate"]
    for question, wait in ("p", "10m"), ("-A", "10m"), (f"-f{path}", "15m"):
        assert f"Start: in about {wait}." in berth(cluster, "explain", question, output="text")


@pytest.mark.parametrize(
    ("seconds", "text"), [(0.2, "1s"), (90, "1m30s"), (3601, "1h1m"), (90_000, "1d1h")]
)
def test_a_span_is_never_rounded_down(seconds, text):
    assert span(seconds) == text
