"""A manifest that is applied over a cluster: would its pods come to run?"""

from functools import partial

import pytest
from click.testing import CliRunner

from berth.cli import main
from berth.testing import make_node
from tests.support.changes import (
    STORED,
    UNREADY,
    asking,
    nodes_of,
    problems,
    replicas_on,
    report_of,
    run,
    running,
    web,
)
from tests.support.inputs import claim_spec, manifest, owned_by, pod, read, workload, write

#: It has 4 CPUs.
NODE = make_node("n")
THREE = [make_node(name) for name in "abc"]
ONE_A_NODE = {
    "affinity": {
        "podAntiAffinity": {
            "requiredDuringSchedulingIgnoredDuringExecution": [
                {
                    "topologyKey": "kubernetes.io/hostname",
                    "labelSelector": {"matchLabels": {"app": "web"}},
                }
            ]
        }
    }
}


@pytest.fixture
def simulate(tmp_path):
    return partial(report_of, tmp_path)


def rolling(field="strategy", **limits):
    return {field: {"rollingUpdate": limits}}


updating = partial(rolling, "updateStrategy")


def outcome(report):
    (rollout,) = report["rollouts"]
    fields = "state", "updated", "old", "most_pods", "fewest_available"
    assert report["ok"] == (rollout["state"] != "stuck")
    return tuple(rollout[each] for each in fields)


def requested(report):
    return report["summary"]["utilisation"]["cpu"]["requested"]


@pytest.mark.parametrize(
    ("kind", "cpu", "spec", "expected"),
    [
        ("Deployment", "64", {}, ("stuck", 0, 3, 4, 3)),
        ("Deployment", "500m", {}, ("finished", 3, 0, 4, 3)),
        ("Deployment", "1100m", {}, ("stuck", 0, 3, 4, 3)),
        ("Deployment", "1100m", {"strategy": {"type": "Recreate"}}, ("finished", 3, 0, 3, 0)),
        ("Deployment", "2", {"strategy": {"type": "Recreate"}}, ("stuck", 2, 0, 3, 0)),
        ("Deployment", "1100m", rolling(maxSurge=0), ("finished", 3, 0, 3, 2)),
        ("Deployment", "100m", rolling(maxSurge="100%"), ("finished", 3, 0, 6, 3)),
        ("Deployment", "2", rolling(maxSurge=0, maxUnavailable="67%"), ("stuck", 2, 0, 3, 1)),
        ("Deployment", "64", {"paused": True}, ("paused", 0, 3, 3, 3)),
        ("Deployment", "500m", {"replicas": 1}, ("finished", 1, 0, 3, 1)),
        ("Deployment", "500m", {"replicas": 0}, ("finished", 0, 0, 3, 0)),
        # The old ReplicaSet grows first, and takes the room.
        ("Deployment", "100m", {"replicas": 4} | rolling(maxUnavailable=0), ("stuck", 0, 4, 5, 3)),
        ("StatefulSet", "1100m", {}, ("finished", 3, 0, 3, 2)),
        ("StatefulSet", "2", {}, ("stuck", 1, 1, 3, 2)),
        ("StatefulSet", "2", updating(partition=2), ("finished", 1, 2, 3, 2)),
        ("StatefulSet", "2", updating(maxUnavailable=2), ("stuck", 1, 1, 3, 1)),
        ("StatefulSet", "2", {"replicas": 2}, ("finished", 2, 0, 3, 1)),
        ("StatefulSet", "2", {"updateStrategy": {"type": "OnDelete"}}, ("paused", 0, 3, 3, 3)),
        ("Rollout", "500m", {"strategy": {"canary": {}}}, ("finished", 3, 0, 4, 3)),
        ("Rollout", "500m", {"strategy": {"blueGreen": {}}}, ("stuck", 2, 3, 6, 3)),
        ("Rollout", "300m", {"strategy": {"blueGreen": {}}}, ("finished", 3, 0, 6, 3)),
        (
            "Rollout",
            "500m",
            {"strategy": {"canary": {"trafficRouting": {"istio": {}}}}},
            ("stuck", 2, 3, 6, 3),
        ),
    ],
)
def test_an_edited_template_is_rolled_out_by_its_strategy(simulate, kind, cpu, spec, expected):
    report = simulate([NODE, *running("nnn", kind)], web(kind, cpu, **spec))

    assert outcome(report) == expected


@pytest.mark.parametrize(
    ("cpu", "spec", "expected"),
    [
        ("3500m", {}, ("finished", 3, 0, 3, 2)),
        ("5", {}, ("stuck", 0, 2, 3, 2)),
        ("5", updating(maxUnavailable="50%"), ("stuck", 0, 1, 3, 1)),
        ("3", updating(maxSurge=1, maxUnavailable=0), ("finished", 3, 0, 4, 3)),
        ("3500m", updating(maxSurge=1, maxUnavailable=0), ("stuck", 0, 3, 4, 3)),
        ("5", {"updateStrategy": {"type": "OnDelete"}}, ("paused", 0, 3, 3, 3)),
        (
            "1",
            {"pods": {"nodeSelector": {"kubernetes.io/hostname": "b"}}},
            ("finished", 1, 0, 3, 0),
        ),
    ],
)
def test_a_daemon_set_is_rolled_out_node_by_node(simulate, cpu, spec, expected):
    report = simulate([*THREE, *running("abc", "DaemonSet")], web("DaemonSet", cpu, **spec))

    assert outcome(report) == expected


@pytest.mark.parametrize(
    ("cpu", "said"), [("2", "There is no room to surge"), ("64", "even with its old pods gone")]
)
def test_a_stuck_rollout_says_whether_its_own_pods_are_in_the_way(simulate, cpu, said):
    cluster = [*THREE, *running("abc", pods=ONE_A_NODE)]

    report = simulate(cluster, web(cpu=cpu, pods=ONE_A_NODE))

    message = "the rollout is stuck at 0 of 3 replicas, with 3 old pods left"
    assert problems(report) == [("stuck", "default/Deployment/web", message)]
    why, pod = report["problems"][0]["causes"]
    assert said in why
    assert "1 extra and 0 unavailable" in why
    assert "0/3 nodes are available" in pod
    assert requested(report) == 3000


@pytest.mark.parametrize(("policy", "state"), [("OrderedReady", "stuck"), ("Parallel", "finished")])
def test_an_unready_pod_holds_up_an_ordered_stateful_set(simulate, policy, state):
    stored, first, *others = running("nnn", "StatefulSet")

    report = simulate(
        [NODE, stored, first | {"status": UNREADY}, *others],
        web("StatefulSet", "500m", podManagementPolicy=policy),
    )

    assert outcome(report)[0] == state
    assert ("waits for web-0" in report["rollouts"][0]["message"]) == (state == "stuck")


def test_a_stateful_set_keeps_its_claims_through_a_rollout(simulate):
    claims = [{"metadata": {"name": "data"}, "spec": claim_spec()}]
    on_c = {"key": "kubernetes.io/hostname", "operator": "In", "values": ["c"]}
    affinity = {"required": {"nodeSelectorTerms": [{"matchExpressions": [on_c]}]}}
    bound = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
    storage = [
        manifest("v1", "PersistentVolume", "disk", spec={"nodeAffinity": affinity}),
        manifest(
            "v1",
            "PersistentVolumeClaim",
            "data-web-0",
            meta=bound,
            spec=claim_spec(volumeName="disk"),
        ),
    ]

    report = simulate(
        [*THREE, *storage, pod("crowd", nodeName="c", **asking(2)), *running("c", "StatefulSet")],
        web("StatefulSet", "2", volumeClaimTemplates=claims),
    )

    assert nodes_of(report) == {"web-0": "c"}


@pytest.mark.parametrize(
    ("newer", "flags", "is_rolled_out"),
    [
        (asking("1000m"), [], False),
        (asking("1", imagePullPolicy=""), [], False),
        (asking("1"), ["--restart=deploy/web"], True),
        (asking("1", "app:2"), [], True),
        (asking("1", env=[{"name": "MODE", "value": "new"}]), [], True),
        (asking("1", resources={"requests": {"cpu": 1}, "limits": {"cpu": 2}}), [], True),
    ],
)
def test_any_change_to_a_template_needs_room_to_surge(simulate, newer, flags, is_rolled_out):
    cluster = [NODE, pod("other", nodeName="n", **asking(1)), *running("nnn")]

    report = simulate(cluster, web(pods=newer), flags=flags)

    assert [each["state"] for each in report["rollouts"]] == ["stuck"] * is_rolled_out


@pytest.mark.parametrize("meta", [STORED, {}], ids=["dump", "manifest"])
@pytest.mark.parametrize("env", [[], [{"name": "A", "value": ""}]])
def test_taking_a_field_away_is_a_change(simulate, meta, env):
    before = web(meta=meta, replicas=1, pods=asking("1", env=[{"name": "A", "value": "1"}]))

    report = simulate([NODE, before, *replicas_on("n")], web(pods=asking("1", env=env)))

    assert outcome(report)[:3] == ("finished", 1, 0)


def test_an_ordered_stateful_set_does_not_grow_past_an_unready_pod(simulate):
    stored, first = running("n", "StatefulSet")

    report = simulate([NODE, stored, first | {"status": UNREADY}], web("StatefulSet", replicas=3))

    assert nodes_of(report) == {"web-1": None, "web-2": None}


def test_pods_alone_show_that_a_template_has_changed(simulate):
    injected = {"name": "proxy", "image": "proxy"}
    pods = replicas_on("nnn")
    for each in pods:
        each["spec"]["containers"].append(injected)

    assert outcome(simulate([NODE, *pods], web(cpu="64"))) == ("stuck", 0, 3, 4, 3)
    unchanged = simulate([NODE, *pods], web())
    assert (unchanged["rollouts"], requested(unchanged)) == ([], 3000)
    assert "pass --restart" in unchanged["notes"][-1]


def replica_set(name, cpu, replicas=0):
    made = workload("ReplicaSet", "web", pods=asking(cpu), replicas=replicas)
    labels = {"pod-template-hash": name.partition("-")[2]}
    meta = owned_by("Deployment", "web", labels=labels, namespace="default")
    return made | {"metadata": meta | {"name": name}}


def as_snapshot(folder, *objects, kinds=()):
    items = [item.manifest() for item in read(folder, *objects).items]
    return [
        {"apiVersion": "berth.scheduler/v1", "kind": "Snapshot", "kinds": kinds, "items": items}
    ]


def test_an_earlier_manifest_shows_a_change_that_a_snapshot_cannot(tmp_path):
    cluster = as_snapshot(tmp_path, NODE, replica_set("web-old", "1", 3), *running("nnn"))
    before, after = (web(pods=asking("1", env=[{"name": "A", "value": v}])) for v in "12")

    assert report_of(tmp_path, cluster, before, before)["rollouts"] == []
    assert outcome(report_of(tmp_path, cluster, before, after)) == ("finished", 3, 0, 4, 3)


def test_a_manifest_is_a_change_even_before_its_snapshot(tmp_path):
    cluster = as_snapshot(tmp_path, NODE, *running("nnn"))

    assert outcome(report_of(tmp_path, [web(cpu="64")], *cluster)) == ("stuck", 0, 3, 4, 3)


@pytest.mark.parametrize(("policy", "placed"), [("OrderedReady", 0), ("Parallel", 3)])
def test_a_gang_cannot_be_made_one_pod_at_a_time(simulate, policy, placed):
    gang = web("StatefulSet", replicas=3, podManagementPolicy=policy)
    annotations = {"berth.scheduler/gang": "g", "berth.scheduler/gang-size": "3"}
    gang["spec"]["template"]["metadata"]["annotations"] = annotations

    assert simulate([NODE], gang)["summary"]["placed"] == placed


def test_a_job_whose_template_changes_is_made_again(simulate):
    stored = workload("Job", "web", meta=STORED, pods=asking(1))
    stored["spec"]["template"]["metadata"]["labels"]["job-name"] = "web"
    cluster = [NODE, stored, *replicas_on("n", "Job")]

    assert simulate(cluster, workload("Job", "web", pods=asking(1)))["rollouts"] == []
    report = simulate(cluster, workload("Job", "web", pods=asking(64)))
    assert outcome(report)[:3] == ("stuck", 0, 0)
    assert "its spec.template has changed" in report["notes"][0]


@pytest.mark.parametrize(
    ("newer", "said"),
    [
        (web(pods={"schedulerName": "defualt"}), "the schedulerName defualt"),
        (web(pods={"nodeName": "n"}), "has a nodeName"),
        (web(pods={"runtimeClassName": "gone"}), "no RuntimeClass is named 'gone'"),
        (web() | {"spec": web()["spec"] | {"selector": {}}}, "its spec.selector has changed"),
    ],
)
def test_what_the_cluster_would_not_run_is_named(tmp_path, newer, said):
    stored, one = running("n")
    objects = NODE, stored, one | {"status": {"phase": "Running"}}
    cluster = as_snapshot(tmp_path, *objects, kinds=["node.k8s.io/v1/RuntimeClass"])

    assert said in run(tmp_path, cluster, newer).stderr


def test_a_claim_must_keep_to_a_limit_range(tmp_path):
    limit = limit_range(type="PersistentVolumeClaim", max={"storage": "500Mi"})
    claims = [{"metadata": {"name": "data"}, "spec": claim_spec()}]

    result = run(tmp_path, [NODE, limit], web("StatefulSet", volumeClaimTemplates=claims))

    assert "requests.storage: LimitRange r allows at most 500Mi" in result.stderr


def test_a_rollout_in_a_snapshot_goes_on_once_it_has_room(tmp_path):
    stored, *old = running("nnn")
    stored["spec"]["template"]["spec"] = asking(2)
    meta = owned_by("ReplicaSet", "web-new", labels={"app": "web", "pod-template-hash": "new"})
    waiting = pod("web-new-0", meta=meta, **asking(2))
    sets = replica_set("web-old", "1", 3), replica_set("web-new", "2", 1)
    cluster = as_snapshot(tmp_path, NODE, stored, *sets, *old, waiting)

    assert [each[0] for each in problems(report_of(tmp_path, cluster))] == ["already-pending"]
    assert outcome(report_of(tmp_path, cluster, flags=["--add-nodes=n=1"])) == (
        "finished",
        3,
        0,
        4,
        3,
    )


def test_a_rollback_to_an_earlier_template_is_a_rollout(simulate):
    sets = replica_set("web-old", "1"), replica_set("web-older", "500m")

    report = simulate([NODE, *sets, *running("nnn")], web(cpu="500m"))

    assert outcome(report) == ("finished", 3, 0, 4, 3)
    assert all(name.startswith("web-older-") for name in nodes_of(report))


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "ReplicaSet"])
def test_fewer_replicas_make_room_for_others(simulate, kind):
    cluster, other = [NODE, *running("nnn", kind)], pod("other", **asking(3))

    by_manifest = simulate(cluster, web(kind, replicas=1), other)
    by_flag = simulate(cluster, other, flags=[f"--scale={kind}/web=1"])

    for report in by_manifest, by_flag:
        assert (nodes_of(report), requested(report), report["rollouts"]) == (
            {"other": "n"},
            4000,
            [],
        )


def test_scaling_down_takes_the_cheapest_pod_and_then_a_crowded_one(simulate):
    stored, *pods = running("aabc")
    cost = {"annotations": {"controller.kubernetes.io/pod-deletion-cost": "-1"}}
    pods[3] = pods[3] | {"metadata": pods[3]["metadata"] | cost}

    report = simulate([*THREE, stored, *pods], flags=["--scale=deploy/web=2"])

    assert [each["pods"] for each in report["nodes"]] == [1, 1, 0]


@pytest.mark.parametrize(("hard", "state"), [("3", "stuck"), ("3500m", "finished")])
def test_a_quota_must_have_room_for_the_surge(simulate, hard, state):
    quota = manifest("v1", "ResourceQuota", "q", spec={"hard": {"requests.cpu": hard}})

    report = simulate([NODE, quota, *running("nnn")], web(cpu="500m"))

    assert outcome(report)[0] == state
    assert ("exceeded quota: q" in str(report["problems"])) == (state == "stuck")


def test_what_ifs_apply_along_with_a_rollout(simulate):
    cluster, newer = [NODE, make_node("other"), *running("nnn")], web(cpu="500m")

    assert requested(simulate(cluster, newer, flags=["--scale=deployment/web=1"])) == 500
    for flag in "--drain=n", "--remove=n":
        report = simulate(cluster, newer, flags=[flag])
        assert (outcome(report)[:3], requested(report)) == (("finished", 3, 0), 1500)
        assert list(nodes_of(report).values()) == ["other"] * 3
    assert simulate(cluster, newer, flags=["--fit=deploy/web"])["fit"]["more_replicas"] == 13


def test_a_daemon_set_forgets_a_node_that_is_removed(simulate):
    cluster = [*THREE, *running("abc", "DaemonSet")]

    report = simulate(cluster, web("DaemonSet", "2"), flags=["--remove=a", "--add-nodes=b=2"])

    assert outcome(report)[:3] == ("finished", 4, 0)


def limit_range(**limit):
    return manifest("v1", "LimitRange", "r", spec={"limits": [{"type": "Container", **limit}]})


@pytest.mark.parametrize(
    ("limit", "said"),
    [
        ({"default": {"cpu": "500m"}}, "requests.cpu: 1 is above a LimitRange's default limit"),
        ({"min": {"cpu": 2}}, "requests.cpu: LimitRange r needs at least 2"),
        ({"max": {"cpu": 2}, "default": {"cpu": 3}}, "limits.cpu: LimitRange r allows at most 2"),
        ({"default": {"cpu": 3}, "maxLimitRequestRatio": {"cpu": 2}}, "up to 2 times the request"),
        ({"type": "Pod", "min": {"cpu": "1500m"}}, "at least 1500m for a whole pod"),
        ({"type": "Pod", "max": {"cpu": 2}}, "at most 2 for a whole pod. Set it"),
    ],
)
@pytest.mark.parametrize("earlier", [[], running("n", cpu="2")], ids=["new", "changed"])
def test_pods_that_a_limit_range_would_refuse_do_not_fit(tmp_path, limit, said, earlier):
    result = run(tmp_path, [NODE, limit_range(**limit), *earlier], web())

    assert result.exit_code == 2
    assert said in result.stderr


def test_a_dump_opens_though_one_of_its_workloads_can_get_no_pods(simulate):
    broken = workload("Deployment", "web", meta=STORED, pods={"priorityClassName": "gone"})

    report = simulate([NODE, broken], pod("other", **asking(1)))

    assert nodes_of(report) == {"other": "n"}
    assert "no PriorityClass is named 'gone'" in report["notes"][-1]


def test_a_pipe_that_brings_nothing_is_not_a_chart_that_fits(tmp_path):
    result = CliRunner().invoke(main, ["simulate", write(tmp_path, NODE), "-"], input="")

    assert result.exit_code == 2
    assert "stdin: no Kubernetes objects" in result.stderr
