import pytest

from berth.testing import make_pod
from berth_plugins.rebalance.names import Protection
from tests.support.moves import app, blocked, budget, moved, node, plan

UNREADY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "False"}]}
SCRATCH = [{"name": "scratch", "emptyDir": {}}]
SAFE = "cluster-autoscaler.kubernetes.io/safe-to-evict"
CLAIM = {"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": 1}}}}


def drained(*objects, flags=(), goal="drain", **options):
    cluster = [node("a"), node("b", 16), app("other", "b"), *objects]
    return plan(goal, cluster, app("web", "a", "b", **options), flags=["--nodes=a", *flags])


def owner(name="web", kind="ReplicaSet", replicas=2, status=None, meta=None, **pods):
    spec = {"containers": [{"name": "main", "image": "app"}], **pods}
    template = {"metadata": {"labels": {"app": name}}, "spec": spec}
    return {
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": {"name": name, "namespace": "default", "uid": name, **(meta or {})},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": {"app": name}},
            "template": template,
        },
        "status": status or {},
    }


EVERYTHING = [f"--allow={name}" for name in Protection]


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"kind": ""}, "no controller"),
        ({"schedulerName": "default-scheduler"}, "the scheduler default-scheduler"),
        ({"annotations": {"berth.scheduler/gang": "g", "berth.scheduler/gang-size": "2"}}, "gang"),
        ({"annotations": {"scheduling.k8s.io/group-name": "g"}}, "gang"),
        ({"annotations": {SAFE: "false"}}, SAFE),
        ({"annotations": {"karpenter.sh/do-not-disrupt": "true"}}, "do-not-disrupt"),
        ({"annotations": {"descheduler.alpha.kubernetes.io/prefer-no-eviction": "false"}}, "no-ev"),
        ({"annotations": {"scheduling.koordinator.sh/eviction-cost": "2147483647"}}, "cost"),
        ({"annotations": {"volcano.sh/preemptable": "false"}}, "not preemptible"),
        ({"resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}]}, "ResourceClaim"),
    ],
)
def test_no_flag_moves_these(options, reason):
    found = drained(flags=EVERYTHING, **options)

    assert found["moves"] == []
    assert reason in blocked(found)["web-0"]


@pytest.mark.parametrize(
    "options", [{"kind": "DaemonSet"}, {"annotations": {"kubernetes.io/config.mirror": "x"}}]
)
def test_a_nodes_own_pods_neither_move_nor_block(options):
    found = drained(flags=EVERYTHING, **options)

    assert (found["moves"], found["blocked"]) == ([], [])


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"volumes": SCRATCH}, "LocalStorage"),
        ({"volumes": [{"name": "logs", "hostPath": {"path": "/var/log"}}]}, "LocalStorage"),
        ({"volumes": [{"name": "x", "ephemeral": {"volumeClaimTemplate": CLAIM}}]}, "LocalStorage"),
        ({"priority": 2_000_000_000}, "SystemCritical"),
        ({"kind": "Job"}, "Jobs"),
        ({"kind": "CloneSet"}, "OtherControllers"),
    ],
)
def test_these_move_once_their_protection_is_lifted_by_name(options, name):
    others = [each for each in EVERYTHING if name not in each]

    assert blocked(drained(flags=others, **options))["web-0"].endswith(f"({name})")
    assert moved(drained(flags=[f"--allow={name}"], **options)) == {"web-0": "b"}


@pytest.mark.parametrize(
    ("notes", "moves"),
    [
        ({SAFE: "true"}, True),
        ({f"{SAFE}-local-volumes": "cache, scratch"}, True),
        ({f"{SAFE}-local-volumes": "cache"}, False),
        ({"descheduler.alpha.kubernetes.io/evict": ""}, True),
    ],
)
def test_an_owner_may_give_up_local_storage(notes, moves):
    assert bool(drained(volumes=SCRATCH, annotations=notes)["moves"]) == moves


@pytest.mark.parametrize(("value", "moves"), [("2h", False), ("30m", True), ("soon", True)])
def test_karpenters_protection_may_last_for_a_time(value, moves):
    clock = app("clock", "b", status={"startTime": "2026-01-01T01:00:00Z"})
    options = {"annotations": {"karpenter.sh/do-not-disrupt": value}}

    found = drained(clock, status={"startTime": "2026-01-01T00:00:00Z"}, **options)

    assert bool(found["moves"]) == moves


def test_the_only_ready_replica_stays_and_the_unready_one_may_go():
    cluster = [node("a"), node("b"), app("web", "a"), app("web", "b", "a", status=UNREADY)[1]]

    found = plan("drain", cluster, flags=["--nodes=a"])

    assert moved(found) == {"web-1": "b"}
    assert blocked(found)["web-0"].endswith("only ready replica (OnlyReplica)")


@pytest.mark.parametrize("goal", ["pack", "drain"])
def test_a_ready_pod_stays_while_a_replica_is_not_ready(goal):
    sick = app("web", *"bbb", status=UNREADY)[2]

    assert "not ready (Unsettled)" in blocked(drained(sick, goal=goal))["web-0"]
    assert moved(drained(sick, goal=goal, flags=["--allow=Unsettled"])) == {"web-0": "b"}


@pytest.mark.parametrize(
    ("name", "hard", "moves"), [("cpu", 2, False), ("cpu", 3, True), ("requests.storage", 0, True)]
)
def test_a_pod_stays_if_a_quota_would_refuse_its_replacement(name, hard, moves):
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "spec": {"hard": {name: hard}}}
    quota["metadata"] = {"name": "team", "namespace": "default", "resourceVersion": "1"}
    quota["status"] = {"hard": {name: hard}, "used": {name: 3}}

    assert bool(drained(quota)["moves"]) == moves


def test_a_pod_stays_if_its_template_now_asks_for_a_node_that_there_is_not():
    assert "node affinity" in blocked(drained(owner(nodeSelector={"pool": "new"})))["web-0"]


def test_a_pod_that_would_come_back_as_another_version_stays():
    updating = owner(kind="StatefulSet", status={"updateRevision": "new"})

    def found(revision):
        return drained(updating, kind="StatefulSet", labels={"controller-revision-hash": revision})

    assert "being rolled out" in blocked(found("old"))["web-0"]
    assert moved(found("new")) == {"web-0": "b"}


@pytest.mark.parametrize(
    ("controller", "reason"),
    [
        (owner(nodeName="a"), "its template names its node"),
        (owner(meta={"deletionTimestamp": "2026-01-01T00:00:00Z"}), "no controller"),
        (owner("other", replicas=1), "no controller"),
    ],
)
def test_the_controller_must_be_there_and_leave_the_node_to_berth(controller, reason):
    assert reason in blocked(drained(controller, flags=EVERYTHING))["web-0"]


@pytest.mark.parametrize(
    ("budgets", "reason"),
    [
        ([budget("web", minAvailable=2)], "PodDisruptionBudget default/web allows no disruption"),
        (
            [budget(name, {"app": "web"}, maxUnavailable=1) for name in "xy"],
            "PodDisruptionBudgets x, y all cover it, and an eviction allows only one",
        ),
    ],
)
def test_a_pod_that_the_eviction_api_would_refuse_is_not_planned(budgets, reason):
    assert blocked(drained(budgets, flags=EVERYTHING)) == {"web-0": reason}


@pytest.mark.parametrize(("mode", "moves"), [("ReadWriteOnce", 0), ("ReadWriteMany", 2)])
def test_pods_that_share_a_disk_stay_together(mode, moves):
    spec = {"accessModes": [mode], "volumeName": "disk"}
    meta = {"name": "data", "annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
    claim = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": meta, "spec": spec}
    disk = {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "disk"}}
    pods = app("db", *"aa", volumes=[{"name": "x", "persistentVolumeClaim": {"claimName": "data"}}])

    found = plan("drain", node("a"), node("b"), claim, disk, pods, flags=["--nodes=a"])

    assert len(found["moves"]) == moves


@pytest.mark.parametrize(("priority", "moves"), [(0, True), (1, False)])
def test_a_pod_stays_if_a_more_important_one_would_take_its_quota(priority, moves):
    why = {"type": "PodScheduled", "status": "False", "reason": "OverQuota"}
    waiting = make_pod("waiting", priority=priority) | {"status": {"conditions": [why]}}

    assert bool(drained(waiting)["moves"]) == moves


def test_a_drain_takes_only_the_unready_pod_that_an_ordered_set_would_make_next():
    ordered = owner(kind="StatefulSet", replicas=3)
    ordered["spec"]["podManagementPolicy"] = "OrderedReady"
    pods = app("web", *"aab", kind="StatefulSet", status=UNREADY)

    found = plan("drain", node("a"), node("b"), ordered, pods, flags=["--nodes=a"])

    assert (moved(found), list(blocked(found))) == ({"web-0": "b"}, ["web-1"])
