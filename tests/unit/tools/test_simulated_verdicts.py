"""`berth simulate` as a gate: its exit status, and what its report leads with."""

import pytest

from berth.testing import make_node
from tests.support.changes import STORED, asking, nodes_of, problems, report_of, run, running, web
from tests.support.inputs import manifest, pod, workload

#: It has 4 CPUs.
NODE = make_node("n")
OPERATORS = [
    manifest("postgresql.cnpg.io/v1", "Cluster", f"db-{n}", spec={"instances": 3})
    for n in range(40)
]


def test_the_report_leads_with_the_verdict_and_the_worst_workload(tmp_path):
    db = workload("StatefulSet", "db", pods=asking(64))

    result = run(tmp_path, [NODE], web(replicas=5), db)

    lines = [line for line in result.stdout.splitlines() if line[:1].strip()]
    assert result.exit_code == 0
    assert lines[:4] == [
        "Does not fit: 2 problems.",
        "default/StatefulSet/db: 0 of 1 replicas",
        "default/Deployment/web: 4 of 5 replicas",
        "Placed 4 of 6 pods. 1 of 1 nodes are in use.",
    ]


@pytest.mark.parametrize(("is_tied", "causes"), [(True, 2), (False, 1)])
def test_a_rule_is_named_that_a_lack_of_room_would_hide(tmp_path, is_tied, causes):
    zones = [{"key": "zone", "operator": "In" if is_tied else "NotIn", "values": ["gone"]}]
    affinity = {"required": {"nodeSelectorTerms": [{"matchExpressions": zones}]}}
    bound = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
    cluster = [
        NODE,
        pod("full", nodeName="n", **asking(4)),
        manifest("v1", "PersistentVolume", "disk", spec={"nodeAffinity": affinity}),
        manifest("v1", "PersistentVolumeClaim", "c", meta=bound, spec={"volumeName": "disk"}),
    ]
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "c"}}]

    (problem,) = report_of(tmp_path, cluster, pod("db", volumes=volumes, **asking(1)))["problems"]

    assert len(problem["causes"]) == causes
    assert ("PersistentVolume's node affinity" in problem["causes"][-1]) == is_tied


@pytest.mark.parametrize("output", ["table", "json", "markdown"])
@pytest.mark.parametrize(("replicas", "status"), [(4, 0), (5, 1)])
def test_check_gates_in_every_format(tmp_path, output, replicas, status):
    result = run(tmp_path, [NODE], web(replicas=replicas), flags=["--check", "-o", output])

    assert result.exit_code == status


@pytest.mark.parametrize(
    ("patterns", "ok"),
    [
        ([], False),
        (["already-pending"], False),
        (["already-pending", "*/Cluster/*"], True),
        (["default/Pod/old", "uncounted"], True),
    ],
)
def test_known_problems_can_be_ignored_and_stay_in_the_report(tmp_path, patterns, ok):
    cluster = [NODE, pod("old", meta=STORED, **asking(64))]

    report = report_of(
        tmp_path, cluster, web(), OPERATORS[0], flags=[f"--ignore={p}" for p in patterns]
    )

    assert report["ok"] == ok
    assert [each[0] for each in problems(report)] == ["already-pending", "uncounted"]


def test_a_new_pod_does_not_hide_behind_one_that_was_pending(tmp_path):
    stored, waiting = running([""], cpu="64")
    waiting["metadata"] = waiting["metadata"] | STORED
    flags = ["--ignore=already-pending"]

    assert report_of(tmp_path, [NODE, stored, waiting], flags=flags)["ok"]
    assert not report_of(tmp_path, [NODE, stored, waiting], web(cpu="64", replicas=2), flags=flags)[
        "ok"
    ]


def test_a_victim_that_finds_no_other_node_fails_the_check(tmp_path):
    report = report_of(tmp_path, [NODE, *running("nnnn")], pod("urgent", priority=9, **asking(1)))

    assert nodes_of(report) == {"urgent": "n"}
    assert problems(report) == [("pending", "default/Deployment/web", "3 of 4 replicas")]


@pytest.mark.parametrize("output", ["table", "markdown"])
def test_every_object_that_is_not_counted_is_named(tmp_path, output):
    result = run(tmp_path, [NODE], *OPERATORS, flags=["--check", "-o", output])

    assert result.exit_code == 1
    assert "Cannot tell" in result.stdout.splitlines()[0]
    assert all(f"Cluster/db-{number}" in result.stdout for number in range(40))


def test_an_empty_file_is_not_a_change_that_fits(tmp_path):
    (empty := tmp_path / "after.yaml").touch()

    assert problems(report_of(tmp_path, [NODE], flags=[str(empty)]))[0][0] == "uncounted"


def test_a_quota_refuses_pods_until_others_end(tmp_path):
    quota = manifest("v1", "ResourceQuota", "q", spec={"hard": {"requests.cpu": "1"}})
    job = workload("Job", "batch", pods=asking(1), parallelism=3, completions=3)
    job["spec"]["template"]["metadata"]["annotations"] = {"berth.scheduler/duration": "1m"}

    refused = report_of(tmp_path, [NODE, quota], web(replicas=3), flags=["--fit=deploy/web"])
    in_turn = report_of(tmp_path, [NODE, quota], job)

    assert [refused["summary"][key] for key in ("placed", "pending", "refused")] == [1, 0, 2]
    assert problems(refused) == [("refused", "default/Deployment/web", "1 of 3 replicas")]
    assert (refused["fit"]["more_replicas"], "exceeded quota" in refused["fit"]["message"]) == (
        0,
        True,
    )
    assert ([p["waited"] for p in in_turn["placements"]], in_turn["ok"]) == ([0, 60, 120], True)


def test_a_namespace_is_given_to_manifests_that_have_none(tmp_path):
    named = workload("Deployment", "web", meta={"namespace": "other"})

    report = report_of(tmp_path, [NODE], web(), named, flags=["-n", "shop", "--scale=deploy/web=2"])

    assert {each["workload"]: each["running"] for each in report["workloads"]} == {
        "shop/Deployment/web": 2,
        "other/Deployment/web": 1,
    }


def test_markdown_keeps_text_from_files_in_code_spans(tmp_path):
    name = "a`b|c<img>@team\n# [x](y)"

    result = run(tmp_path, [NODE], workload("Job", name, pods=asking(64)), flags=["-o", "markdown"])

    span = "`` default/Job/a`b|c<img>@team\\n# [x](y) ``"
    assert f"- **{span}**: 0 of 1 replicas" in result.stdout
    assert "| " + span.replace("|", "\\|") + " | 0 of 1 |" in result.stdout
    assert [line for line in result.stdout.splitlines() if line.startswith("#")] == [
        "### Berth: Does not fit: 1 problem."
    ]
