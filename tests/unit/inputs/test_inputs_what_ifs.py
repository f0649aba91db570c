from collections import Counter
from itertools import islice

import pytest
from berth.inputs.workloads.eviction import MOVED_FROM

from berth.errors import InputError
from berth.inputs.files.unapplied import sample_workload
from berth.inputs.what_ifs import add_nodes, drain, lose_zone, more_replicas, scale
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
    write,
)

DEVICES = "resource.k8s.io/v1"
NODES = [make_node(name, labels={ZONE: f"zone-{name[0]}"}) for name in ("a1", "a2", "b1")]
DB = workload(
    "StatefulSet", "db", volumeClaimTemplates=[{"metadata": {"name": "data"}, "spec": claim_spec()}]
)


def web_pod(name, node, **meta):
    labels = {"app": "web", "pod-template-hash": "h"}
    return pod(name, meta=owned_by("ReplicaSet", "web-h", labels=labels, **meta), nodeName=node)


def nodes_of(inputs):
    return {name: each["spec"].get("nodeName") for name, each in of_kind(inputs, "Pod").items()}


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


def test_a_sample_pod_is_defaulted_against_the_cluster(tmp_path):
    high = manifest("scheduling.k8s.io/v1", "PriorityClass", "high", value=7)
    inputs = read(tmp_path, high, DB)
    web = workload("Deployment", "web", replicas=0, pods={"priorityClassName": "high"})

    added = sample_workload(inputs, write(tmp_path, web)).first

    assert [item.kind for item in added] == ["Deployment", "ReplicaSet", "Pod"]
    assert added[-1].manifest()["spec"]["priority"] == 7
    assert [i.name for i in sample_workload(inputs, write(tmp_path, DB))[0]] == [
        "db",
        "data-db-1",
        "db-1",
    ]
    with pytest.raises(InputError, match="holds 2 pods and workloads"):
        sample_workload(inputs, write(tmp_path, web, pod("a")))
    with pytest.raises(InputError, match="holds no Pod"):
        sample_workload(inputs, write(tmp_path, high))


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


def test_a_drain_moves_what_controllers_replace(tmp_path):
    def device_claim(name, *users, **meta):
        reserved = [{"resource": "pods", "name": user, "uid": user} for user in users]
        status = {"allocation": {}, "reservedFor": reserved}
        return manifest(DEVICES, "ResourceClaim", name, meta=meta, status=status)

    budget = {"selector": {"matchLabels": {"app": "web"}}, "maxUnavailable": 0}
    before = read(
        tmp_path,
        *NODES,
        web_pod("moves", "a1", uid="moves"),
        web_pod("elsewhere", "a2", uid="elsewhere"),
        pod("bare", nodeName="a1"),
        pod("daemon", meta=owned_by("DaemonSet", "d"), nodeName="a1"),
        pod("mirror", meta={"annotations": {"kubernetes.io/config.mirror": "x"}}, nodeName="a1"),
        device_claim("own", "moves", **owned_by("Pod", "moves")),
        device_claim("shared", "moves", "elsewhere"),
        manifest("v1", "PersistentVolumeClaim", "moves-scratch", meta=owned_by("Pod", "moves")),
        manifest("policy/v1", "PodDisruptionBudget", "strict", spec=budget),
    )

    after = drain(before, "a1")

    assert nodes_of(after) == {"elsewhere": "a2", "daemon": "a1", "mirror": "a1", "moves": None}
    assert nodes_of(before)["moves"] == "a1"
    assert of_kind(after, "Node")["a1"]["spec"]["unschedulable"]
    moved, claims = of_kind(after, "Pod")["moves"]["metadata"], of_kind(after, "ResourceClaim")
    assert moved["annotations"] == {MOVED_FROM: "a1"}
    assert claims["own"]["metadata"]["ownerReferences"][0]["uid"] == moved["uid"] != "moves"
    assert claims["own"]["status"] == {}
    assert [each["uid"] for each in claims["shared"]["status"]["reservedFor"]] == ["elsewhere"]
    assert not of_kind(after, "PersistentVolumeClaim")
    assert after.notes == [
        "PodDisruptionBudget default/strict allows no eviction: draining a1 would wait.",
        "Lost, since no controller replaces them: default/bare.",
    ]


def test_a_drain_that_needs_more_evictions_than_a_budget_allows_says_so(tmp_path):
    spec = {"selector": {"matchLabels": {"app": "web"}}, "maxUnavailable": 1}
    budget = manifest("policy/v1", "PodDisruptionBudget", "b", spec=spec)
    pods = web_pod("p", "a1"), web_pod("q", "a1"), web_pod("r", "a2")
    before = read(tmp_path, *NODES, *pods, budget)

    assert "allows 1 of 2 evictions at once" in drain(before, "a1").notes[0]
    assert drain(before, "a2").notes == []


def test_a_lost_zone_keeps_its_nodes(tmp_path):
    patient = pod("patient", nodeName="a2", tolerations=[{"operator": "Exists"}])
    pods = [web_pod(f"on-{node}", node) for node in ("a1", "a2", "b1")]

    after = lose_zone(read(tmp_path, *NODES, *pods, patient), "zone-a")

    assert nodes_of(after) == {"on-a1": None, "on-a2": None, "on-b1": "b1", "patient": "a2"}
    taints = {name: len(n["spec"].get("taints", ())) for name, n in of_kind(after, "Node").items()}
    assert taints == {"a1": 2, "a2": 2, "b1": 0}
    assert "default/patient" in after.notes[0]


def test_scaling_up_and_down(tmp_path):
    pods = [
        web_pod(name, node) for name, node in {"x": "a1", "y": "a1", "z": "b1", "p": ""}.items()
    ]
    inputs = read(tmp_path, workload("Deployment", "web", replicas=4), *pods)
    stateful = scale(read(tmp_path, DB), "default/sts/db", 3)

    assert len(nodes_of(scale(inputs, "deployments.apps/web", 7))) == 7
    assert nodes_of(scale(inputs, "deploy/web", 2)) == {"x": "a1", "z": "b1"}
    assert list(nodes_of(stateful)) == ["db-0", "db-1", "db-2"]
    smaller = scale(stateful, "StatefulSet/db", 1)
    assert list(nodes_of(smaller)) == ["db-0"]
    assert [
        [item.name for item in each] for each in islice(more_replicas(smaller, "sts/db"), 3)
    ] == [
        ["db-1"],
        ["db-2"],
        ["data-db-3", "db-3"],
    ]


@pytest.mark.parametrize(
    ("change", "arguments", "message"),
    [
        (add_nodes, ("a11", 1), "no node 'a11'. Did you mean 'a1'"),
        (add_nodes, ("a1", 10**9), "Give 0 to 50,000"),
        (drain, ("other",), "no node 'other'. It has: a1, a2, b1"),
        (lose_zone, ("zone_b",), "Did you mean 'zone-b'"),
        (scale, ("web", 1), "not KIND/NAME"),
        (scale, ("deploymnt/web", 1), "Did you mean 'deployment'"),
        (
            scale,
            ("deploy/web", 1),
            "several namespaces. Choose: x/deployment/web, y/deployment/web",
        ),
        (scale, ("x/deploy/web", -1), "Give 0 to"),
        (more_replicas, ("deploy/db",), "statefulset/db"),
        (more_replicas, ("ds/agent",), "a pod for each node"),
    ],
)
def test_a_wrong_name_gets_a_suggestion(tmp_path, change, arguments, message):
    webs = [workload("Deployment", "web", meta={"namespace": name}) for name in "xy"]
    inputs = read(tmp_path, *NODES, *webs, DB, workload("DaemonSet", "agent"))

    with pytest.raises(InputError, match=message):
        change(inputs, *arguments)
