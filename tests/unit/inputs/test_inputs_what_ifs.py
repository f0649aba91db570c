from collections import Counter

import pytest

from berth.inputs.what_ifs import add_nodes, more_replicas
from berth.inputs.workloads.rollouts import outcome_of
from berth.testing import make_node
from tests.support.inputs import (
    ZONE,
    claim_spec,
    manifest,
    of_kind,
    owned_by,
    pod,
    read,
    workload,
)

DEVICES = "resource.k8s.io/v1"
DB = workload(
    "StatefulSet", "db", volumeClaimTemplates=[{"metadata": {"name": "data"}, "spec": claim_spec()}]
)


def web_pod(name, node, **meta):
    labels = {"app": "web", "pod-template-hash": "h"}
    return pod(name, meta=owned_by("ReplicaSet", "web-h", labels=labels, **meta), nodeName=node)


def test_workloads_make_only_the_pods_that_are_missing(tmp_path):
    finished = workload("Job", "finished") | {"status": {"succeeded": 1}}
    indexed = workload("Job", "indexed", parallelism=9, completions=5, completionMode="Indexed")
    inputs = read(
        tmp_path,
        workload("Deployment", "web", replicas=3),
        web_pod("running", "a1"),
        web_pod("leaving", "a1", deletionTimestamp="2025-01-01T00:00:00Z"),
        workload("StatefulSet", "db", replicas=3),
        pod("db-1"),
        workload("ReplicaSet", "adopter", replicas=2),
        pod("orphan", meta={"labels": {"app": "adopter"}}),
        workload("Job", "suspended", suspend=True),
        finished,
        indexed | {"status": {"succeeded": 3, "completedIndexes": "0-1,3"}},
    )

    names = Counter(name.rpartition("-")[0] or name for name in of_kind(inputs, "Pod"))
    (replica_set,) = set(of_kind(inputs, "ReplicaSet")) - {"adopter"}
    given = {"running": 1, "leaving": 1, "orphan": 1}
    assert names == given | {replica_set: 2, "db": 3, "adopter": 1, "indexed-2": 1, "indexed-4": 1}
    again = read(tmp_path, *(item.manifest() for item in inputs.items))
    assert [item.manifest() for item in again.items] == [item.manifest() for item in inputs.items]


@pytest.mark.parametrize(
    ("rule", "allowed"),
    [
        ({"minAvailable": 1}, 2),
        ({"minAvailable": "30%"}, 1),
        ({"maxUnavailable": "30%"}, 1),
        ({}, 0),
    ],
)
def test_a_budget_gets_a_status(tmp_path, rule, allowed):
    spec = {"selector": {"matchLabels": {"app": "web"}}, **rule}
    pods = [web_pod(f"p{n}", node) for n, node in enumerate(["a1", "a1", "a1", ""])]

    inputs = read(tmp_path, manifest("policy/v1", "PodDisruptionBudget", "b", spec=spec), *pods)

    assert of_kind(inputs, "PodDisruptionBudget")["b"]["status"]["disruptionsAllowed"] == allowed


def test_a_class_that_a_dump_lacks_is_known_by_its_pods(tmp_path):
    running = pod("running", priorityClassName="high", priority=7, preemptionPolicy="Never")

    inputs = read(tmp_path, pod("new", priorityClassName="high"), running)

    spec = of_kind(inputs, "Pod")["new"]["spec"]
    assert (spec["priority"], spec["preemptionPolicy"]) == (7, "Never")


def test_added_nodes_come_with_devices_limits_and_daemons(tmp_path):
    taints = [
        {"key": key, "effect": "NoSchedule"} for key in ("gpu", "node.kubernetes.io/not-ready")
    ]
    pool = {"name": "a1", "generation": 1, "resourceSliceCount": 1}
    devices = {"driver": "d", "nodeName": "a1", "pool": pool, "devices": [{"name": "gpu-0"}]}
    before = read(
        tmp_path,
        make_node("a1", labels={ZONE: "a", "csi/node": "a1"}, taints=taints, unschedulable=True),
        manifest("storage.k8s.io/v1", "CSINode", "a1", spec={"drivers": [{"name": "d"}]}),
        manifest(DEVICES, "ResourceSlice", "gpus", spec=devices),
        workload(
            "DaemonSet", "agent", pods={"tolerations": [{"key": "gpu", "operator": "Exists"}]}
        ),
        workload("DaemonSet", "intolerant"),
        pod("logs-x", meta=owned_by("DaemonSet", "logs"), nodeName="a1"),
    )

    after = add_nodes(add_nodes(before, "a1", 1), "a1", 1)

    names = ["a1", "a1-new-1", "a1-new-2"]
    assert list(of_kind(after, "Node")) == list(of_kind(after, "CSINode")) == names
    new = of_kind(after, "Node")[names[2]]
    per_host = dict.fromkeys(["kubernetes.io/hostname", "csi/node"], names[2])
    assert new["metadata"]["labels"] == {ZONE: "a", **per_host}
    assert new["spec"] == {"taints": taints[:1]}
    slices = [each["spec"] for each in of_kind(after, "ResourceSlice").values()]
    assert [(each["nodeName"], each["pool"]["name"]) for each in slices] == [(n, n) for n in names]
    daemons = [
        (name.partition("-")[0], [node for node in names[1:] if node in str(each["spec"])])
        for name, each in of_kind(after, "Pod").items()
        if "nodeName" not in each["spec"]
    ]
    assert sorted(daemons) == [(name, [node]) for name in ("agent", "logs") for node in names[1:]]


def test_further_replicas_come_with_their_claims(tmp_path):
    replicas = more_replicas(read(tmp_path, DB), "sts/db", "default")

    assert [item.name for item in next(replicas)] == ["data-db-1", "db-1"]


def test_nodes_of_a_type_are_like_its_commonest_pool(tmp_path):
    labels = {ZONE: "a", "node.kubernetes.io/instance-type": "m5"}
    odd = make_node("a0", labels=labels, taints=[{"key": "db", "effect": "NoSchedule"}])
    plain = [make_node(name, labels=labels) for name in ("a1", "a2")]

    after = add_nodes(read(tmp_path, odd, *plain), "m5", 2)

    assert after.added_nodes == {"a1-new-1", "a1-new-2"}


def test_the_outcome_of_a_rollout_is_its_net_change(tmp_path):
    newer = workload("Deployment", "web", replicas=3, pods={"nodeSelector": {"pool": "new"}})

    outcome = outcome_of(read(tmp_path, web_pod("x", "a1"), web_pod("y", ""), newer))

    assert sorted(pod.name for pod in outcome.gone) == ["x", "y"]
    assert [made[-1].manifest()["spec"]["nodeSelector"] for made in outcome.made] == [
        {"pool": "new"}
    ] * 3
