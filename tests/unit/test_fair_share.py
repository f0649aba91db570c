"""FairShare on the real engine, in memory."""

from pathlib import Path

import yaml

from berth.testing import Harness, make_node, make_pod

BATCH = yaml.safe_load((Path(__file__).parents[2] / "config" / "batch.yaml").read_text())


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
