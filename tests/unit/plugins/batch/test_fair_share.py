"""FairShare on the real engine, in memory."""

import pytest
import yaml

from berth.testing import Harness, make_node, make_pod
from tests.support.gangs import VOLCANO, gang, pod_group
from tests.support.paths import ROOT
from tests.support.twins import lingering

BATCH = yaml.safe_load((ROOT / "config" / "batch.yaml").read_text())


def cluster(cpu, *objects):
    harness = Harness(config=BATCH)
    harness.put(make_node("n", allocatable={"cpu": cpu}), *objects)
    return harness


def namespace(name, weight):
    metadata = {"name": name, "annotations": {"berth.scheduler/weight": weight}}
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}


def quota(name, **spec):
    metadata = {"name": "quota", "namespace": name}
    return {
        "apiVersion": "scheduling.x-k8s.io/v1alpha1",
        "kind": "ElasticQuota",
        "metadata": metadata,
        "spec": spec,
    }


def pods(tenant, count):
    return [make_pod(f"p{n}", namespace=tenant, requests={"cpu": 1}) for n in range(count)]


async def running(harness, cpu):
    await harness.settle()
    assert not harness.errors
    (table,) = harness.plugin("FairShare").tables()
    return {row["tenant"]: round(row["use"] * cpu) for row in table.rows}


async def test_a_backlog_is_shared_by_weight():
    harness = cluster(20, namespace("b", "3"), *pods("a", 30), *pods("b", 30))
    assert await running(harness, 20) == {"a": 5, "b": 15}


async def test_a_ceiling_holds_and_a_bad_weight_harms_no_other():
    harness = cluster(20, quota("a", max={"cpu": 3}), namespace("b", "nan"))
    harness.put(*pods("a", 5), *pods("b", 5), *pods("c", 5))
    assert await running(harness, 20) == {"a": 3, "b": 0, "c": 5}


async def test_reclaim_stops_at_the_lenders_guarantee():
    harness = cluster(8, quota("a", min={"cpu": 5}), quota("b", min={"cpu": 5}), *pods("a", 8))
    assert await running(harness, 8) == {"a": 8, "b": 0}
    harness.put(*pods("b", 8))
    assert await running(harness, 8) == {"a": 5, "b": 3}


async def test_capacity_scheduling_reclaims_by_itself():
    on = {"enabled": [{"name": "CapacityScheduling"}]}
    plugins = {"preFilter": on, "reserve": on, "postFilter": on | {"disabled": [{"name": "*"}]}}
    harness = Harness(config={"profiles": [{"schedulerName": "berth", "plugins": plugins}]})
    harness.put(make_node("n"), quota("a", min={"cpu": 2}), quota("b", min={"cpu": 2}))
    for tenant in "ab":
        harness.put(*pods(tenant, 4))
        await harness.settle()
    (table,) = harness.plugin("CapacityScheduling").tables()
    assert [row["use"] for row in table.rows] == [0.5, 0.5]


async def test_queues_share_by_level_and_a_missing_one_takes_no_pod():
    harness = cluster(16)
    for name, spec in {
        "a": {},
        "b": {},
        "x": {"parent": "b", "weight": 3},
        "y": {"parent": "b"},
    }.items():
        kind = {"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "Queue"}
        harness.put(kind | {"metadata": {"name": name}, "spec": spec})
    for name in "axyz":
        for pod in pods(name, 16):
            pod["metadata"]["annotations"]["scheduling.volcano.sh/queue-name"] = name
            harness.put(pod)
    wanted = {"a": 8, "b": 8, "x": 6, "y": 2, "z": 0}
    assert await running(harness, 16) == {f"queue/{name}": n for name, n in wanted.items()}


async def test_shares_are_of_each_tenants_dominant_resource():
    hungry = [
        make_pod(f"m{n}", namespace="b", requests={"cpu": 1, "memory": "8Gi"}) for n in range(9)
    ]
    harness = cluster(8, *pods("a", 9), *hungry)

    placed = [each.pod.namespace for each in await harness.settle() if each.node]

    assert (placed.count("a"), placed.count("b")) == (5, 3)


def debt_of(harness, tenant):
    (table,) = harness.plugin("FairShare").tables()
    return next(row["debt"] for row in table.rows if row["tenant"] == tenant)


async def test_a_tenant_that_waited_catches_up_and_its_debt_slides_out_of_the_window():
    first = pods("a", 60)
    harness = cluster(20, *first)
    await harness.settle()
    harness.advance(3600)
    harness.put(*pods("b", 40))
    await harness.settle()
    assert debt_of(harness, "b") == 0

    harness.advance(360)
    assert debt_of(harness, "b") == pytest.approx(0.5 * 360 / 600)
    harness.delete(*first[:20])
    assert await running(harness, 20) == {"a": 7, "b": 13}

    harness.advance(600)
    assert (debt_of(harness, "b"), debt_of(harness, "a")) == (0, pytest.approx(0.15))


async def test_a_tenant_in_backoff_keeps_its_turn():
    first = pods("a", 4)
    harness = cluster(4, *first)
    await harness.settle()
    await harness.schedule(pods("b", 1)[0])

    harness.delete(first[0])
    harness.put(make_pod("fresh", namespace="a", requests={"cpu": 1}))

    assert await running(harness, 4) == {"a": 3, "b": 1}


@pytest.mark.parametrize("lenders_guarantee", [5, 1])
async def test_slow_victims_are_not_reclaimed_twice_over(lenders_guarantee):
    quotas = quota("a", min={"cpu": lenders_guarantee}), quota("b", min={"cpu": 4})
    harness, borrowed = lingering(cluster(0, *quotas)), pods("a", 8)
    harness.put(*(make_node(f"n{n}", allocatable={"cpu": 1}) for n in range(8)), *borrowed)
    await harness.settle()

    harness.put(*pods("b", 8))
    for _ in range(3):
        await harness.settle()
        harness.advance(10)

    leaving = [pod for pod in borrowed if "deletionTimestamp" in harness.get(pod)["metadata"]]
    assert len(leaving) == min(8 - lenders_guarantee, 4)


async def test_a_gang_over_its_ceiling_places_no_member_and_asks_for_no_nodes():
    harness = cluster(8, quota("default", max={"cpu": 3}), *gang("g", 4))
    assert {(each.node, each.condition) for each in await harness.settle()} == {(None, "OverQuota")}
    assert "would pass its ceiling of 3 cpu" in harness.decisions[-1].message

    harness.put(quota("default", max={"cpu": 4}))
    assert await running(harness, 8) == {"default": 4}


@pytest.mark.parametrize(
    ("bad", "saying"),
    [
        (namespace("a", "-1"), "berth.scheduler/weight is '-1'"),
        (quota("a", max={"cpu": ["lots"]}), "spec.max['cpu']"),
        (quota("a", min={"cpu": 2}, max={"cpu": 1}), "above its ceiling"),
    ],
)
async def test_a_malformed_object_gets_an_event_and_its_pods_a_message(bad, saying):
    harness = cluster(4, bad, *pods("a", 1))
    (decision,) = await harness.settle()

    assert (decision.condition, saying in decision.message) == ("InvalidQuota", True)
    assert [(each.resource.kind, each.type) for each in harness.events] == [
        (bad["kind"], "Warning")
    ]

    harness.delete(bad)
    assert await running(harness, 4) == {"a": 1}


async def test_a_pod_group_is_admitted_and_charged_only_once_its_queue_is_open():
    queue = {"apiVersion": VOLCANO, "kind": "Queue", "metadata": {"name": "q"}, "spec": {}}
    group = pod_group(VOLCANO, "g", minMember=1, queue="q")
    pod = make_pod("p", requests={"cpu": 1}, annotations={"scheduling.k8s.io/group-name": "g"})
    harness = cluster(4, queue | {"status": {"state": "Closed"}}, pod, group)
    assert (await harness.settle())[-1].condition == "QueueClosed"
    assert harness.get(group)["status"] == {"phase": "Pending"}

    harness.put(queue)

    assert await running(harness, 4) == {"queue/q": 1}
    assert harness.get(group)["status"] == {"phase": "Running"}


async def test_capacity_scheduling_lends_no_more_than_the_sum_of_the_guarantees():
    harness = Harness("CapacityScheduling")
    harness.put(
        make_node("n"), quota("a", min={"cpu": 1}), quota("b", min={"cpu": 2}), *pods("a", 4)
    )

    decisions = await harness.settle()

    assert sorted(each.condition for each in decisions) == ["", "", "", "OverQuota"]
    big = await harness.schedule(make_pod("big", namespace="c", requests={"cpu": 4}))
    assert big.message.count("preemption:") == 1


async def test_a_surplus_that_was_saved_still_delays_a_debt():
    text = '{"version":1,"debts":{"b":[[-300,0,-150]]}}'
    metadata = {"namespace": "kube-system", "name": "berth-debts"}
    saved = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}
    harness = cluster(20, saved | {"data": {"debts.json": text}}, *pods("a", 20))
    await harness.settle()
    harness.put(*pods("b", 1))
    await harness.settle()

    harness.advance(300)

    assert debt_of(harness, "b") == 0
