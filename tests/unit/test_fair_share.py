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
