"""Random tenants, quotas and gangs, in the simulator."""

import os
from collections import Counter
from itertools import count
from random import Random

import pytest

from berth.testing import Harness, make_node, make_pod
from berth.tools.simulate.simulation import Simulation
from tests.support.gangs import annotations, gang
from tests.support.simulated import simulated, timed
from tests.support.twins import lingering
from tests.unit.plugins.batch.test_fair_share import BATCH, cluster, namespace, quota, running
from tests.unit.plugins.batch.test_fair_share_limits import QUEUE_NAME, queue, queued


@pytest.mark.parametrize("seed", range(10))
async def test_no_ceiling_is_passed_no_gang_is_partial_and_no_tenant_starves(seed, monkeypatch):
    random, settle, peaks = Random(seed), Simulation.settle, Counter()
    ceilings = {name: random.randint(8, 20) for name in "abc"}
    objects = [make_node(f"n{n}") for n in range(6)]
    for name, ceiling in ceilings.items():
        objects += [
            namespace(name, str(random.randint(1, 9))),
            quota(name, min={"cpu": random.randint(0, 8)}, max={"cpu": ceiling}),
        ]
    for number in range(70):
        options = {"namespace": random.choice("aabc"), "priority": random.choice([0, 0, 5])}
        if random.random() < 0.3:
            pods = gang(f"g{number}", random.randint(2, 4), random.randint(1, 2), **options)
        else:
            pods = [make_pod(f"p{number}", requests={"cpu": random.randint(1, 3)}, **options)]
        times = {"arrival": str(random.randrange(300)), "duration": str(random.randint(40, 160))}
        objects += [timed(pod, **times) for pod in pods]

    async def settle_and_check(simulation):
        await settle(simulation)
        used, members = Counter(), Counter()
        for pod, _ in simulation.engine.cluster.placements.values():
            used[pod.namespace] += pod.requests["cpu"] // 1000
            if (name := pod.annotations.get("berth.scheduler/gang")) and not pod.terminating:
                members[name, int(pod.annotations["berth.scheduler/gang-size"])] += 1
        assert all(used[name] <= ceiling for name, ceiling in ceilings.items())
        assert all(count == size for (_, size), count in members.items())
        peaks["cpu"] = max(peaks["cpu"], used.total())

    monkeypatch.setattr(Simulation, "settle", settle_and_check)

    report = await simulated(*objects, config=BATCH, seed=seed)

    assert (report.notes, report.summary.pending) == ([], 0)
    assert peaks["cpu"] >= 20


async def test_a_light_tenant_is_served_throughout_a_heavy_ones_flood():
    flood = [make_pod(f"p{n}", namespace="heavy", requests={"cpu": 1}) for n in range(400)]
    trickle = [make_pod(f"p{n}", namespace="light", requests={"cpu": 1}) for n in range(10)]

    report = await simulated(
        *map(make_node, "ab"),
        namespace("heavy", "100"),
        *(timed(pod, duration="10") for pod in flood),
        *(timed(pod, arrival=str(5 + 40 * n), duration="10") for n, pod in enumerate(trickle)),
        config=BATCH,
    )

    assert max(each.waited for each in report.placements[400:]) <= 10


@pytest.mark.parametrize("seed", range(5))
async def test_a_queues_use_is_that_of_its_descendants_however_they_were_moved(seed):
    random, parents = Random(seed), dict.fromkeys("abcdef", "")
    own = {name: 2**n for n, name in enumerate(parents)}
    harness = cluster(64, *(queued(name, 1, cpu, nodeName="n")[0] for name, cpu in own.items()))
    harness.put(*map(queue, parents))

    def line_of(name):
        line = []
        while name and name not in line:
            line.append(name)
            name = parents[name]
        return None if name else line

    for _ in range(150):
        name = random.choice([*parents])
        parents[name] = random.choice(["", "", *parents])
        harness.put(queue(name, parent=parents[name]))
        lines = {each: line_of(each) for each in own}
        if all(lines.values()):
            expected = {f"queue/{q}": sum(own[x] for x in own if q in lines[x]) for q in own}
            assert await running(harness, 64) == expected


def random_queues(random):
    """Two levels, with ceilings, guarantees and weights."""
    ceilings = {
        "top": random.randint(8, 14),
        "a": random.randint(6, 10),
        "c": random.randint(6, 16),
    }
    queues = []
    for name in "top", "a", "b", "c":
        spec = {"weight": random.randint(1, 3), "parent": "top" if name in "ab" else ""}
        if name in ceilings:
            spec["capability"] = {"cpu": ceilings[name]}
        if name != "top" and random.random() < 0.4:
            spec["deserved"] = {"cpu": random.randint(1, 4)}
        queues.append(queue(name, **spec))
    return ceilings, queues


def random_job(random, name):
    size, priority = random.choice([1, 1, 2, 3]), random.choice([0, 0, 5])
    requests = {"cpu": random.randint(1, 2), "memory": f"{random.choice([1, 1, 4])}Gi"}
    notes = (annotations(name, size) if size > 1 else {}) | {QUEUE_NAME: random.choice("abc")}
    options = {"requests": requests, "annotations": notes, "priority": priority}
    return [make_pod(f"{name}-{n}", **options) for n in range(size)]


@pytest.mark.parametrize("seed", range(int(os.environ.get("BERTH_QUEUE_SEEDS", "8"))))
async def test_reclaims_come_to_rest_and_none_is_in_vain(seed):
    """Victims leave one at a time, and their jobs come back as a controller would bring them."""
    random = Random(seed)
    ceilings, queues = random_queues(random)
    harness = lingering(Harness(config=BATCH, seed=seed))
    harness.put(*queues, *(make_node(n, allocatable={"cpu": 5, "memory": "8Gi"}) for n in "xyz"))
    jobs, serials = {}, count()

    def state_of(pod):
        now = harness.get(pod)
        is_leaving = now is None or now["metadata"].get("deletionTimestamp")
        return "leaving" if is_leaving else "running" if now["spec"].get("nodeName") else "waiting"

    async def come_to_rest():
        for _ in range(60):
            await harness.settle()
            harness.advance(11)
            await harness.settle()
            assert not harness.errors
            used = Counter()
            for pod, _ in harness.plugin("FairShare").cluster.placements.values():
                name = pod.annotations[QUEUE_NAME]
                used.update(dict.fromkeys([name, "top" * (name in "ab")], pod.requests["cpu"]))
            assert all(used[name] <= 1000 * ceiling for name, ceiling in ceilings.items())
            assert all(len(set(map(state_of, pods))) == 1 for pods in jobs.values())
            if not (evicted := [n for n, pods in jobs.items() if state_of(pods[0]) == "leaving"]):
                return
            job = random.choice(evicted)
            harness.delete(*jobs.pop(job))
            name = f"{job.partition('.')[0]}.{next(serials)}"
            jobs[name] = random_job(Random(f"{seed}/{job.partition('.')[0]}"), name)
            harness.put(*jobs[name])
        pytest.fail("the evictions go on")

    for number in range(14):
        jobs[f"j{number}"] = random_job(Random(f"{seed}/j{number}"), f"j{number}")
        harness.put(*jobs[f"j{number}"])
        before = len(harness.decisions)
        await come_to_rest()
        news = harness.decisions[before:]
        evictors = {v.uid: each.pod.uid for each in reversed(news) for v in each.victims}
        assert set(evictors.values()) <= {each.pod.uid for each in news if each.node}
    while jobs:
        running = [name for name, pods in jobs.items() if state_of(pods[0]) == "running"]
        assert running, "there is room, and nothing runs"
        harness.delete(*jobs.pop(random.choice(running)))
        await come_to_rest()
