"""Plans under seeded streams of mishaps."""

import os
from random import Random

import pytest

from berth.framework import ApiError
from berth.testing import make_node
from tests.support.bench import Bench

SEEDS = range(int(os.environ.get("BERTH_MOVING_SEEDS", "4")))
NODES = [f"n{number}" for number in range(6)]


def scattered(random):
    bench = Bench()
    bench.add_nodes(**dict.fromkeys(NODES, 8))
    for app in "abcd":
        kind, priority = random.choice(["ReplicaSet", "StatefulSet"]), random.choice([1, 1, 5])
        homes = random.sample(NODES, random.randint(2, 4))
        bench.deploy(app, *homes, kind=kind, cpu=random.randint(1, 2), priority=priority)
    goal = random.choice(["pack", "drain", "defragment"])
    if goal == "defragment":
        bench.add_pod("large", 8, priority=1, preemptionPolicy="Never")
    return bench, bench.submit(goal, **{"nodes": NODES[:2]} if goal == "drain" else {})


async def harmless_mishap(bench, random, second):
    bench.starts, bench.stops = random.random() < 0.6, random.random() < 0.5
    match random.randrange(8):
        case 0:
            await bench.restart(is_reload=random.random() < 0.5)
        case 1:
            bench.eviction_errors.append(ApiError(random.choice([0, 409, 429, 504]), "not now"))
        case 2:
            bench.add_pod(f"rival-{second}", random.randint(1, 8), priority=1)


@pytest.mark.parametrize("seed", SEEDS)
async def test_each_evicted_pod_lands_where_it_was_meant_to(seed):
    bench, plan = scattered(random := Random(seed))

    for second in range(25):
        await bench.run(1)
        await harmless_mishap(bench, random, second)

    bench.starts = bench.stops = True
    status = await bench.end_of(plan)
    lines = [each.fields for each in bench.remarks if each.event == "move"]
    landed = [each for each in lines if each["outcome"] != "not_evicted"]
    assert all(each["node"] == each["planned_node"] for each in landed)
    assert status.get("moved", 0) == len(bench.evicted) == len({each["pod"] for each in landed})
    await bench.assert_sound()


@pytest.mark.parametrize("seed", SEEDS)
async def test_nothing_is_left_behind_whatever_happens(seed):
    bench, plan = scattered(random := Random(seed))
    # Replicas are lost and added here for other reasons than moves.
    bench.per_workload = 9

    for second in range(25):
        await bench.run(1)
        await harmless_mishap(bench, random, second)
        match random.randrange(10):
            case 0:
                bench.put(make_node(random.choice(NODES), unschedulable=True))
            case 1:
                bench.add_pod(f"urgent-{second}", random.randint(1, 8), priority=9)
            case 2:
                bench.scale(random.choice("abcd"), random.randint(0, 5))
            case 3:
                bench.delete(plan)
                plan = bench.submit("drain", name=f"at-{second}", nodes=random.sample(NODES, 2))

    bench.starts = bench.stops = True
    bench.add_nodes(spare=1000)
    # An eviction that got no answer keeps its hold for a minute.
    await bench.run(60, step=20)
    await bench.end_of(plan)
    await bench.assert_sound()
