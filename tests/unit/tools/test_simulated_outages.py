"""Drains, upgrades, removed nodes and lost zones."""

from functools import partial

import pytest

from berth.testing import make_node
from tests.support.changes import (
    UNREADY,
    asking,
    budget,
    nodes_of,
    problems,
    replicas_on,
    report_of,
    run,
    running,
    web,
)
from tests.support.inputs import ZONE, manifest, owned_by, pod, workload

#: Each has 4 CPUs.
NODES = [
    make_node(name, labels={ZONE: name[0], "node.kubernetes.io/instance-type": "m5"})
    for name in ("a1", "a2", "b1")
]
SPREAD = {
    "topologySpreadConstraints": [
        {
            "maxSkew": 1,
            "topologyKey": ZONE,
            "whenUnsatisfiable": "DoNotSchedule",
            "labelSelector": {"matchLabels": {"app": "web"}},
        }
    ]
}


@pytest.fixture
def simulate(tmp_path):
    return partial(report_of, tmp_path)


def drains(report):
    return {d["node"]: (d["state"], d["evicted"], len(d["blocked"])) for d in report["drains"]}


def test_a_drain_moves_what_controllers_replace(simulate):
    cluster = [
        *NODES[:2],
        *replicas_on(["a1", "a2"]),
        pod("bare", nodeName="a1"),
        pod("daemon", meta=owned_by("DaemonSet", "d"), nodeName="a1"),
        pod("mirror", meta={"annotations": {"kubernetes.io/config.mirror": "x"}}, nodeName="a1"),
    ]

    report = simulate(cluster, flags=["--drain=a1"])

    assert [(p["pod"], p["node"], p["moved_from"]) for p in report["placements"]] == [
        ("default/web-0", "a2", "a1")
    ]
    assert [(each["pods"], each["in_service"]) for each in report["nodes"]] == [
        (2, False),
        (2, True),
    ]
    assert problems(report) == [("lost", "default/Pod/bare", "lost")]
    assert "--force" in report["problems"][0]["causes"][0]


@pytest.mark.parametrize(
    ("rule", "cpu", "expected", "said"),
    [
        ({"maxUnavailable": 1}, "1", ("finished", 2, 0), ""),
        ({"minAvailable": "50%"}, "1", ("finished", 2, 0), ""),
        # The first replacement finds no node, so the budget never recovers.
        ({"maxUnavailable": 1}, "2", ("blocked", 1, 1), "needs 3 of 4 pods ready, and has 3"),
        ({"maxUnavailable": "50%"}, "2", ("finished", 2, 0), ""),
        ({"maxUnavailable": 0}, "1", ("blocked", 0, 2), "can never spare one"),
        ({"minAvailable": "80%"}, "1", ("blocked", 0, 2), "can never spare one"),
        ({}, "1", ("blocked", 0, 2), "no minAvailable or maxUnavailable"),
    ],
)
def test_a_budget_follows_the_pods(simulate, rule, cpu, expected, said):
    cluster = [*NODES[:2], budget(**rule), *replicas_on(["a1", "a1", "a2", "a2"], cpu=cpu)]

    report = simulate(cluster, flags=["--drain=a1"])

    assert drains(report) == {"a1": expected}
    for blocked in report["drains"][0]["blocked"]:
        assert blocked["budgets"] == ["default/web"]
        assert said in blocked["message"]
        assert problems(report)[0][:2] == ("blocked", "Node/a1")


@pytest.mark.parametrize(
    ("status", "rule", "state"),
    [
        (UNREADY, {"minAvailable": 2}, "blocked"),
        (UNREADY, {"minAvailable": 1}, "finished"),
        (UNREADY, {"minAvailable": 2, "unhealthyPodEvictionPolicy": "AlwaysAllow"}, "finished"),
        ({"phase": "Pending"}, {"minAvailable": 2}, "finished"),
    ],
)
def test_a_pod_that_is_not_ready_has_rules_of_its_own(simulate, status, rule, state):
    first, second = replicas_on(["a1", "a2"])

    report = simulate(
        [*NODES, budget(**rule), first | {"status": status}, second], flags=["--drain=a1"]
    )

    assert drains(report)["a1"][0] == state


def test_a_crashing_pod_elsewhere_uses_up_the_budget(simulate):
    first, second = replicas_on(["a1", "a2"])
    cluster = [*NODES, budget(maxUnavailable=1), first, second | {"status": UNREADY}]

    assert drains(simulate(cluster, flags=["--drain=a1"])) == {"a1": ("blocked", 0, 1)}


@pytest.mark.parametrize(
    ("kind", "budgets", "said"),
    [
        ("Deployment", [budget(minAvailable=0), budget("too", minAvailable=0)], "allows only one"),
        ("Job", [budget(maxUnavailable=1)], "needs a whole number as minAvailable"),
    ],
)
def test_budgets_that_the_api_server_cannot_apply_block_a_drain(simulate, kind, budgets, said):
    report = simulate([*NODES, *budgets, *replicas_on(["a1"], kind)], flags=["--drain=a1"])

    assert said in report["drains"][0]["blocked"][0]["message"]


@pytest.mark.parametrize("flag", ["--drain=a1", "--remove=a1", "--lose-zone=a"])
@pytest.mark.parametrize(("retries", "left"), [(1, 0), (2, 3)])
def test_evictions_count_against_the_backoff_limit_of_a_job(simulate, flag, retries, left):
    job, pods = workload("Job", "web", parallelism=3, backoffLimit=retries), []
    for each in replicas_on(["a1", "a1", "b1"], "Job"):
        each["metadata"]["ownerReferences"][0]["apiVersion"] = "batch/v1"
        pods.append(each)

    report = simulate([*NODES, job, *pods], flags=[flag])

    assert problems(report) == [("lost", "default/Job/web", "0 of 3 replicas")] * (not left)
    assert sum(each["pods"] for each in report["nodes"]) == left


def test_more_replicas_unblock_a_drain(simulate):
    cluster = [*NODES, budget(minAvailable=1), *running(["a1"])]

    assert not simulate(cluster, flags=["--drain=a1"])["ok"]
    assert simulate(cluster, web(replicas=2), flags=["--drain=a1"])["ok"]


@pytest.mark.parametrize(("policy", "node"), [("OrderedReady", None), ("Parallel", "a2")])
def test_a_stateful_set_replaces_its_pods_in_order(simulate, policy, node):
    stored, first, second = running(["a1", "a1"], "StatefulSet", podManagementPolicy=policy)
    first["spec"]["nodeSelector"] = {"kubernetes.io/hostname": "a1"}

    report = simulate([*NODES[:2], stored, first, second], flags=["--drain=a1"])

    assert nodes_of(report) == {"web-0": None, "web-1": node}


def test_a_drain_brings_out_the_new_template_of_a_stateful_set(simulate):
    newer = web("StatefulSet", "64", updateStrategy={"type": "OnDelete"})
    cluster = [*NODES, budget(maxUnavailable=1), *running(["a1", "a1"], "StatefulSet")]

    assert simulate(cluster, newer)["ok"]
    assert drains(simulate(cluster, newer, flags=["--drain=a1"])) == {"a1": ("blocked", 1, 1)}


def test_a_replacement_must_pass_a_quota_that_has_shrunk(simulate):
    quota = manifest("v1", "ResourceQuota", "q", spec={"hard": {"pods": "1"}})

    report = simulate([*NODES, quota, *replicas_on(["a1", "a2"])], flags=["--drain=a1"])

    assert problems(report) == [("refused", "default/Deployment/web", "1 of 2 replicas")]


def test_an_upgrade_needs_only_one_node_to_spare(simulate):
    cluster = [*NODES, budget(maxUnavailable=1), *replicas_on(["a1", "a2"], cpu="3")]

    upgraded = simulate(cluster, flags=["--upgrade=node.kubernetes.io/instance-type=m5"])

    assert upgraded["ok"]
    assert [each["node"] for each in upgraded["drains"]] == ["a1", "a2", "b1"]
    assert all(each["in_service"] and each["pods"] <= 1 for each in upgraded["nodes"])
    assert not simulate(cluster, flags=[f"--drain={ZONE}=a"])["ok"]


def test_an_upgrade_names_the_pods_that_wait_for_their_node(simulate):
    report = simulate([NODES[0], *replicas_on(["a1"])], flags=["--upgrade=a1"])

    assert (report["drains"][0]["pending"], nodes_of(report)) == (
        ["default/web-0"],
        {"web-0": "a1"},
    )


def test_a_selector_leaves_the_added_nodes_in_service(simulate):
    flags = ["--add-nodes=m5=3", "--drain=node.kubernetes.io/instance-type in (m5, m6)"]

    report = simulate([*NODES, *replicas_on(["a1", "a2", "b1"], cpu="3")], flags=flags)

    assert sorted(nodes_of(report).values()) == ["a1-new-1", "b1-new-1", "b1-new-2"]


def test_a_removed_node_takes_its_zone_and_its_daemons_with_it(simulate):
    cluster = [NODES[0], NODES[2], budget(maxUnavailable=0), workload("DaemonSet", "agent")]
    cluster += replicas_on(["a1", "b1"], **SPREAD)

    removed = simulate(cluster, flags=[f"--remove={ZONE}!=a"])

    assert (removed["ok"], [(n["name"], n["pods"]) for n in removed["nodes"]]) == (
        True,
        [("a1", 3)],
    )
    assert problems(simulate(cluster, flags=["--lose-zone=b"])) == [
        ("pending", "default/Deployment/web", "1 of 2 replicas")
    ]


def test_a_pod_that_tolerates_a_lost_node_for_ever_is_down(simulate):
    patient = replicas_on(["a2"], "StatefulSet", name="db", tolerations=[{"operator": "Exists"}])

    report = simulate([*NODES, *replicas_on(["a1", "b1"]), *patient], flags=["--lose-zone=a"])

    assert nodes_of(report) == {"web-0": "b1"}
    assert problems(report) == [("lost", "default/StatefulSet/db", "0 of 1 replicas")]


def test_a_moved_pod_gets_a_device_though_its_template_is_not_in_the_dump(simulate):
    def device(kind, name, **fields):
        return manifest("resource.k8s.io/v1", kind, name, **fields)

    def gpu_on(node):
        pool = {"name": node, "generation": 1, "resourceSliceCount": 1}
        spec = {"driver": "d", "nodeName": node, "pool": pool, "devices": [{"name": "gpu"}]}
        return device("ResourceSlice", node, spec=spec)

    (user,) = replicas_on(["a1"], resourceClaims=[{"name": "g", "resourceClaimTemplateName": "t"}])
    user["metadata"] = user["metadata"] | {"uid": "web-0"}
    user["status"] = {"resourceClaimStatuses": [{"name": "g", "resourceClaimName": "own"}]}
    results = [{"request": "r", "driver": "d", "pool": "a1", "device": "gpu"}]
    claim = device(
        "ResourceClaim",
        "own",
        meta=owned_by("Pod", "web-0"),
        spec={"devices": {"requests": [{"name": "r", "exactly": {"deviceClassName": "gpu"}}]}},
        status={"allocation": {"devices": {"results": results}}},
    )
    cluster = [
        *NODES,
        device("DeviceClass", "gpu", spec={}),
        gpu_on("a1"),
        gpu_on("b1"),
        claim,
        user,
    ]

    (moved,) = simulate(cluster, flags=["--drain=a1"])["placements"]

    assert moved["devices"] == ["b1/gpu"]


@pytest.mark.parametrize(
    ("flag", "said"),
    [
        ("--drain=other", "no node 'other'. It has: a1, a2, b1"),
        (f"--drain={ZONE}=c", f"{ZONE} is one of a, b"),
        (f"--remove={ZONE}s!=a", f"Did you mean '{ZONE}'"),
        ("--upgrade=a in b", "no node's name and no label selector"),
        (f"--drain={ZONE}=a,", "no node's name and no label selector"),
        ("--drain=", "no node ''"),
        ("--lose-zone=c", "no zone 'c'"),
        ("--add-nodes=m55=1", "Did you mean 'm5'"),
        ("--add-nodes=a1=999999", "Give 0 to 50,000"),
        ("--scale=web=1", "not KIND/NAME"),
        ("--scale=deploymnt/web=1", "Did you mean 'deployment'"),
        ("--scale=deploy/web=1", "several namespaces. Choose: x/deployment/web, y/deployment/web"),
        ("--scale=x/deploy/web=999999999", "Give 0 to"),
        ("--fit=deploy/once", "job/once"),
        ("--fit=ds/agent", "a pod for each node"),
        ("--restart=job/once", "has no rollouts"),
        ("--namespace=Shop", "not a namespace's name"),
    ],
)
def test_a_wrong_name_gets_a_suggestion(tmp_path, flag, said):
    webs = [workload("Deployment", "web", meta={"namespace": name}) for name in "xy"]
    others = workload("Job", "once", pods=asking(1)), workload("DaemonSet", "agent")

    result = run(tmp_path, [*NODES, *webs, *others], flags=[flag])

    assert result.exit_code == 2
    assert said in result.stderr
