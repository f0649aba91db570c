"""`berth explain -A`."""

import json
from dataclasses import replace

from berth.engine.rehearsal import Rehearsal
from berth.inputs.files.reader import read_inputs
from berth.inputs.item import Item
from berth.testing import make_node, make_pod
from berth.tools.explain.quota_causes import QuotaCauses
from tests.support import storage
from tests.support.explain import existing, placed, run
from tests.support.gangs import gang
from tests.support.inputs import claim_spec, manifest, owned_by, workload, write

GPU = "nvidia.com/gpu"


def replicas(name, count, **options):
    pods = [existing(make_pod(f"{name}-{number}", **options)) for number in range(count)]
    return [pod | {"metadata": pod["metadata"] | owned_by("ReplicaSet", name)} for pod in pods]


def causes(*objects, flags=("-A",)):
    result = run(objects, "-ojson", *flags)
    found = json.loads(result.stdout)
    assert result.exit_code == (not found["all_fit"])
    assert found["count"] == len({pod for each in found["causes"] for pod in each["pods"]})
    return found["causes"]


def summary(cause):
    change = cause["change"] or {}
    return cause["kind"], cause["count"], change.get("steps"), change.get("places")


def test_pods_whose_messages_differ_in_their_counts_have_one_cause():
    cluster = [make_node("a"), make_node("b", labels={"disk": "ssd"})]
    full = [placed(f"on-{name}", name, "4") for name in "ab"]
    anywhere = replicas("web", 3, requests={"cpu": 2})
    choosy = replicas("db", 2, requests={"cpu": 1}, nodeSelector={"disk": "ssd"})

    (cause,) = causes(*cluster, *full, *anywhere, *choosy)

    assert (cause["reasons"], cause["change"]["places"]) == (["Insufficient cpu"], 5)
    assert cause["workloads"] == {"default/replicaset/web": 3, "default/replicaset/db": 2}


def test_each_kind_of_cause_with_its_best_change():
    objects = [
        make_node("n"),
        make_node("off", unschedulable=True),
        *replicas("web", 7, requests={"cpu": 2}),
        *replicas("gated", 4, schedulingGates=[{"name": "example.com/quota"}]),
        *replicas("batch", 3, schedulerName="volcano"),
        *gang("short", 7)[:1],
    ]

    assert list(map(summary, causes(*objects))) == [
        ("unschedulable", 5, ["add 3 nodes like n"], 5),
        ("held", 4, ["remove the scheduling gates (example.com/quota)"], 4),
        ("other-scheduler", 3, ["set schedulerName to berth"], 3),
        ("fits", 2, None, None),
        ("gang", 1, None, None),
    ]
    text = run(objects, "-A").stdout
    assert "5 pods: Insufficient cpu" in text
    assert "Gentler, placing 2: uncordon off" in text


def test_of_changes_that_place_as_many_the_gentlest_is_best():
    cluster = [make_node(name, unschedulable=True) for name in "abc"]

    (cause,) = causes(*cluster, *replicas("web", 5, requests={"cpu": 1}))

    assert summary(cause) == ("unschedulable", 5, ["uncordon a", "uncordon b"], 5)


def test_a_missing_toleration_is_not_taken_for_a_lack_of_devices():
    taint = {"key": GPU, "effect": "NoSchedule"}
    cluster = [make_node("plain"), make_node("gpu", allocatable={GPU: 2}, taints=[taint])]
    forgetful = replicas("a", 2, requests={GPU: 1})
    greedy = replicas("b", 1, requests={GPU: 2}, tolerations=[{"key": GPU, "operator": "Exists"}])
    user = make_pod("user", nodeName="gpu", requests={GPU: 1})

    first, second = causes(*cluster, user, *forgetful, *greedy)

    assert first["reasons"] == [f"Insufficient {GPU}", "node(s) had untolerated taint(s)"]
    assert first["change"]["workload"] == "default/replicaset/a"
    assert second["reasons"] == [f"Insufficient {GPU}"]


def test_gangs_that_lack_the_same_thing_are_one_cause():
    (cause,) = causes(make_node("n"), *gang("a", 2, cpu=4), *gang("b", 3, cpu=4))

    assert (cause["kind"], cause["reasons"], cause["count"]) == ("gang", ["Insufficient cpu"], 5)
    assert cause["change"]["places"] == 5


def test_preemption_that_is_possible_or_under_way():
    leaving = existing(placed("leaving", "a", "4", priority=-1))
    leaving["metadata"]["deletionTimestamp"] = "2025-01-01T00:00:00Z"
    nominated = existing(make_pod("first", requests={"cpu": 4}), nominatedNodeName="a")

    possible, under_way = causes(
        *map(make_node, "ab"),
        *(leaving, nominated, placed("humble", "b", "4", priority=-1)),
        *replicas("web", 3, requests={"cpu": 2}),
    )

    assert possible["preemption"] == {"places": 2, "victims": ["default/humble"]}
    assert (under_way["kind"], under_way["pods"]) == ("preempting", ["default/first"])


def test_pods_that_a_quota_never_let_be_created():
    quota = manifest("v1", "ResourceQuota", "few", spec={"hard": {"pods": "1"}})

    found = causes(make_node("n"), quota, workload("Deployment", "web", replicas=4))

    assert list(map(summary, found)) == [
        ("quota", 3, ["raise pods in the quota few from 1 to 4"], 3),
        ("fits", 1, None, None),
    ]


def test_a_manifests_claims_are_made_as_a_controller_would():
    pod = make_pod(
        "p",
        volumes=[
            {
                "name": "v",
                "ephemeral": {"volumeClaimTemplate": {"spec": claim_spec(storageClassName="fast")}},
            }
        ],
    )
    fast = storage.storage_class("fast", "disks.example.com", "Immediate")

    assert [each["kind"] for each in causes(make_node("n"), fast, pod)] == ["fits"]


def test_one_namespace_is_reported_and_all_compete():
    first = make_pod("first", requests={"cpu": 4})
    own = make_pod("own", namespace="shop", requests={"cpu": 1})

    (cause,) = causes(make_node("n"), first, own, flags=["-nshop"])

    assert (cause["kind"], cause["pods"]) == ("unschedulable", ["shop/own"])


def test_nothing_pending():
    result = run([make_node("n"), placed("p", "n")], "-A")

    assert (result.exit_code, result.stdout.splitlines()[0]) == (0, "No pod is pending.")


def test_replicas_that_do_not_fit_are_asked_about_once(monkeypatch):
    asked, place = [], Rehearsal.place
    monkeypatch.setattr(Rehearsal, "place", lambda *given: asked.append(1) or place(*given))

    def attempts(count):
        asked.clear()
        pods = replicas(
            "web", count, nodeSelector={"kubernetes.io/os": "plan9"}, requests={"cpu": 4}
        )
        for number, pod in enumerate(pods):
            pod["spec"]["volumes"] = [{"name": f"kube-api-access-{number}", "projected": {}}]
        assert causes(make_node("n"), *pods)[0]["count"] == count
        return len(asked)

    assert attempts(300) == attempts(3) > 0


def test_a_tenant_who_asks_for_endless_replicas_does_not_stop_the_answer(monkeypatch, tmp_path):
    monkeypatch.setattr("berth.tools.explain.quota_causes._MAX_LACKING", 5)
    odd = {"namespace": "odd"}
    endless = existing(workload("Deployment", "endless", meta=odd, replicas=2_000_000_000))
    quota = manifest("v1", "ResourceQuota", "few", meta=odd, spec={"hard": {"pods": "2"}})
    cluster = [make_node("n"), quota, *replicas("web", 1, namespace="shop", requests={"cpu": 9})]
    snapshot = read_inputs([write(tmp_path, *cluster)], ())
    inputs = replace(snapshot, items=[*snapshot.items, Item.of(endless, "the cluster")])

    everywhere, own = QuotaCauses(inputs, ""), QuotaCauses(inputs, "shop")

    assert len(everywhere.refused) == 3
    assert everywhere.notes == ["Only 5 of the pods that Deployment odd/endless lacks are tried."]
    assert (own.refused, own.notes) == ({}, [])
