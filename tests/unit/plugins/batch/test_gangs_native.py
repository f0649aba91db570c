"""Kubernetes' own PodGroups, and the Workloads of 1.35."""

import json

import pytest

from berth.inputs.item import Item
from berth.inputs.snapshot.allow_list import AllowList
from berth.testing import Harness, make_node, make_pod
from berth_plugins.batch.gangs import Gang
from tests.support.gangs import RACK, ended, job, last_words, nodes_of, pod_group, racks, settled
from tests.unit.plugins.batch.test_fair_share import quota
from tests.unit.plugins.upstream.test_preemption_toleration import tolerant

ALPHA, BETA = "scheduling.k8s.io/v1alpha2", "scheduling.k8s.io/v1beta1"
BASIC = {"basic": {}}


def at_least(count):
    return {"gang": {"minCount": count}}


def group(policy, version=BETA, **spec):
    return pod_group(version, "g", schedulingPolicy=policy, **spec)


def members(count, cpu=1, **spec):
    spec |= {"requests": {"cpu": cpu}, "schedulingGroup": {"podGroupName": "g"}}
    return [make_pod(f"g-{n}", **spec) for n in range(count)]


def victims(harness):
    return sorted(pod.name for each in harness.decisions for pod in each.victims)


def conditions(harness, manifest):
    listed = harness.get(manifest).get("status", {}).get("conditions", ())
    return [(each["type"], each["status"], each["reason"]) for each in listed]


def version_of(harness, manifest):
    return harness.get(manifest)["metadata"]["resourceVersion"]


HIGH = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "value": 100}
HIGH["metadata"] = {"name": "high"}


@pytest.mark.parametrize("policy", [BASIC, at_least(2)])
@pytest.mark.parametrize(
    ("spec", "preempts"),
    [
        ({}, False),
        ({"priority": 100}, True),
        ({"priorityClassName": "high"}, True),
        ({"priorityClassName": "high", "priority": 1}, False),
        ({"priority": 100, "preemptionPolicy": "Never"}, False),
    ],
)
async def test_members_preempt_with_their_groups_priority(policy, spec, preempts):
    running = make_pod("running", nodeName="n", requests={"cpu": 4}, priority=50)

    harness = await settled(make_node("n"), running, HIGH, *members(2), group(policy, **spec))

    assert nodes_of(harness, members(2)) == ["n" if preempts else None] * 2


async def test_a_groups_priority_protects_its_members():
    rival = make_pod("rival", requests={"cpu": 4}, priority=50)

    harness = await settled(
        make_node("n"), *members(2, nodeName="n"), group(BASIC, priority=100), rival
    )

    assert (victims(harness), harness.node_of("rival")) == ([], None)


@pytest.mark.parametrize(
    ("version", "policy", "mode", "count"),
    [
        (BETA, at_least(2), {"all": {}}, 4),
        (BETA, BASIC, {"all": {}}, 4),
        (BETA, at_least(4), {"single": {}}, 1),
        (BETA, at_least(4), None, 1),
        (ALPHA, at_least(2), "PodGroup", 4),
        (ALPHA, BASIC, "PodGroup", 4),
        (ALPHA, at_least(4), "Pod", 1),
        (ALPHA, at_least(4), None, 4),
        (ALPHA, at_least(2), None, 1),
    ],
)
async def test_the_disruption_mode_says_who_goes_with_a_victim(version, policy, mode, count):
    pods = members(4, cpu=2, nodeName="a")[:2] + members(4, cpu=2, nodeName="b")[2:]
    spec = {"disruptionMode": mode} if mode else {}
    urgent = make_pod("urgent", requests={"cpu": 2}, priority=9)

    harness = await settled(*map(make_node, "ab"), group(policy, version, **spec), *pods, urgent)

    assert len(victims(harness)) == count
    assert harness.node_of("urgent")


async def test_members_that_go_singly_are_reclaimed_only_down_to_their_guarantee():
    quotas = quota("default", min={"cpu": 3}), quota("other", min={"cpu": 4})
    claimant = make_pod("claimant", namespace="other", requests={"cpu": 2})
    objects = make_node("n"), *quotas, group(BASIC), *members(4, nodeName="n"), claimant

    assert victims(await settled(*objects, plugins=["FairShare"])) == []


@pytest.mark.parametrize("policy", [BASIC, at_least(3)])
@pytest.mark.parametrize(
    ("version", "kind"), [(ALPHA, "PodGroupScheduled"), (BETA, "PodGroupInitiallyScheduled")]
)
async def test_the_condition_turns_true_once_and_stays(policy, version, kind):
    mine, pods = group(policy, version), members(3, cpu=8)
    harness = await settled(make_node("small"), mine, *pods)
    assert conditions(harness, mine) == [(kind, "False", "Unschedulable")]
    assert "Insufficient cpu" in harness.get(mine)["status"]["conditions"][0]["message"]

    harness.put(make_node("large", allocatable={"cpu": 24}))
    await harness.settle()
    assert conditions(harness, mine) == [(kind, "True", "Scheduled")]

    written = version_of(harness, mine)
    harness.delete(*pods)
    harness.put(*members(3, cpu=99))
    await harness.settle()
    assert (version_of(harness, mine), harness.errors) == (written, [])


async def test_retries_and_a_restart_write_nothing_new_though_members_fail_differently():
    mine, pods = group(BASIC), [members(1, cpu=8)[0], members(2, nodeSelector={"a": "b"})[1]]
    other = {"type": "DisruptionTarget", "status": "False", "reason": "None", "message": ""}
    other["lastTransitionTime"] = "2030-01-01T00:00:00Z"
    harness = await settled(make_node("n"), mine | {"status": {"conditions": [other]}}, *pods)
    written = version_of(harness, mine)
    assert harness.get(mine)["status"]["conditions"][0] == other

    harness.advance(400)
    assert len(await harness.settle()) == 2
    assert version_of(harness, mine) == written

    restarted = Harness()
    restarted.put(make_node("n"), harness.get(mine), *pods)
    before = version_of(restarted, mine)
    await restarted.settle()
    assert version_of(restarted, mine) == before


BOUND = members(2, nodeName="n")


@pytest.mark.parametrize(
    ("pods", "expected"),
    [
        (BOUND, [("True", "Scheduled")]),
        ([*map(ended, BOUND)], [("True", "Scheduled")]),
        ([BOUND[0], members(2, cpu=8)[1]], [("False", "Unschedulable")]),
        (members(1), []),
        ([], []),
        (members(2, nodeName="n", schedulerName="default-scheduler"), []),
    ],
)
async def test_a_new_leader_works_the_condition_out_for_its_own_groups(pods, expected):
    harness = await settled(make_node("n"), *pods, mine := group(at_least(2)))

    assert [each[1:] for each in conditions(harness, mine)] == expected


@pytest.mark.parametrize("policy", [BASIC, at_least(1)])
@pytest.mark.parametrize(
    "rule", [{"resourceClaims": [{"name": "gpus"}]}, {"schedulingConstraints": {"topology": [{}]}}]
)
async def test_a_rule_that_berth_lacks_shows_on_the_pod_and_the_group(policy, rule):
    harness = await settled(make_node("n"), mine := group(policy, **rule), *members(1))

    (decision,) = harness.decisions
    assert (decision.node, decision.condition) == (None, "InvalidGang")
    assert f"spec.{next(iter(rule))}" in decision.message
    assert conditions(harness, mine) == [("PodGroupInitiallyScheduled", "False", "SchedulerError")]


@pytest.mark.parametrize("policy", [BASIC, at_least(1)])
@pytest.mark.parametrize(("count", "rack"), [(1, "a"), (2, "b"), (4, "c")])
async def test_the_tightest_domain_that_holds_the_most_members_is_chosen(policy, count, rack):
    mine = group(policy, schedulingConstraints={"topology": [{"key": RACK}]})

    harness = await settled(*racks(a=1, b=2, c=3), mine, *(pods := members(count, cpu=4)))

    assert [node[0] for node in nodes_of(harness, pods) if node] == [rack] * min(count, 3)


def workload(**policies):
    groups = [{"name": name, "policy": policy} for name, policy in policies.items()]
    return pod_group("scheduling.k8s.io/v1alpha1", "w", podGroups=groups) | {"kind": "Workload"}


def in_workload(name, count, replica=""):
    reference = {"name": "w", "podGroup": name, "podGroupReplicaKey": replica}
    spec = {"requests": {"cpu": 1}, "workloadRef": reference}
    return [make_pod(f"{name}{replica}-{n}", **spec) for n in range(count)]


async def test_each_replica_of_a_workloads_group_is_a_gang():
    first, second = in_workload("workers", 3, "a"), in_workload("workers", 3, "b")
    driver, stray = in_workload("driver", 1), in_workload("typo", 1)
    harness = await settled(
        make_node("n", allocatable={"cpu": 5}), *first, *second, *driver, *stray
    )
    assert {each.condition for each in harness.decisions} == {"WaitingForPodGroup"}
    assert "has no Workload of scheduling.k8s.io" in harness.decisions[0].message

    harness.put(workload(driver=BASIC, workers=at_least(3)))
    await harness.settle()

    assert nodes_of(harness, first + second + driver) == ["n"] * 3 + [None] * 3 + ["n"]
    assert "spec.podGroups has none named 'typo'" in last_words(harness, stray)[0].message


async def test_a_jobs_last_wave_in_a_workload_need_not_be_whole():
    (pod,), work = in_workload("workers", 1), job("j", 3, 4)
    work["spec"]["template"]["spec"]["workloadRef"] = pod["spec"]["workloadRef"]
    work["status"] = {"succeeded": 3}

    harness = await settled(make_node("n"), workload(workers=at_least(3)), work, pod)

    assert nodes_of(harness, [pod]) == ["n"]


@pytest.mark.parametrize(
    "manifest",
    [
        group(at_least(2), disruptionMode={"all": {}}, priority=0, resourceClaims=[{"name": "c"}]),
        group(at_least(2), ALPHA, disruptionMode="PodGroup", priorityClassName="high"),
        workload(workers=at_least(3)),
        tolerant(),
    ],
)
def test_a_snapshot_keeps_what_decides_a_groups_fate(manifest):
    assert json.loads(AllowList(Gang.watches).trim(Item.of(manifest, "test"))) == manifest
