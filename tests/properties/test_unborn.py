"""Random jobs whose leaders make their workers, beside plain pods, with restarts."""

from collections import Counter
from dataclasses import dataclass, field
from random import Random

import pytest

from berth.testing import Harness, make_node, make_pod
from tests.support.gangs import RACK
from tests.support.unborn import group, held, member

CPUS, TICK, TIMEOUT = 8, 20, 200


@dataclass
class Job:
    name: str
    group: dict
    leader: dict
    #: Those that are yet to be made, and how many of them never will be.
    unborn: list
    lost: int
    pods: list = field(default_factory=list)
    began: float | None = None


class World:
    def __init__(self, seed, plugins):
        self.random, self.plugins, self.time = Random(seed), plugins, 0
        self.nodes = [
            make_node(f"n{n}", labels={RACK: "aab"[n]}, allocatable={"cpu": CPUS}) for n in range(3)
        ]
        self.jobs, self.plain, self.made = [], [], 0
        self.harness = self.new_harness()
        self.harness.put(*self.nodes)

    def new_harness(self):
        harness = Harness(*self.plugins, args={"Gang": {"unbornTimeoutSeconds": TIMEOUT}})
        harness.advance(self.time)
        return harness

    def restart(self):
        owned = [each for job in self.jobs for each in (job.group, *job.pods)]
        objects = [self.harness.get(each) for each in (*self.nodes, *self.plain, *owned)]
        self.random.shuffle(objects)
        before, self.harness = held(self.harness), self.new_harness()
        self.harness.put(*objects)
        assert held(self.harness) == before

    def add_work(self):
        random, name = self.random, f"w{self.made}"
        self.made += 1
        if random.random() < 0.4:
            self.plain.append(make_pod(name, requests={"cpu": random.randint(1, 4)}))
            self.harness.put(self.plain[-1])
            return
        own = random.randint(1, 4)
        cpu = random.choice([1, own])
        count = random.randint(1, 12 // cpu - (cpu == 3))
        whole, leader = group(name, cpu=own + cpu * count), member(name, name, own)
        if random.random() < 0.5:
            whole["metadata"]["annotations"] = {"berth.scheduler/gang-topology": RACK}
        workers = [member(f"{name}-{n}", name, cpu) for n in range(count)]
        self.jobs.append(Job(name, whole, leader, workers, random.random() < 0.2, [leader]))
        self.harness.put(whole, leader)

    def is_bound(self, pod):
        return self.harness.node_of(pod["metadata"]["name"]) is not None

    async def tick(self):
        random, harness, born = self.random, self.harness, []
        for job in list(self.jobs):
            if job.began is None:
                continue
            is_done = self.time > job.began + TIMEOUT + TICK if job.lost else not job.unborn
            if is_done or random.random() < 0.03:
                assert not (is_done and f"default/{job.name}" in held(harness))
                harness.delete(*job.pods, job.group)
                self.jobs.remove(job)
                continue
            count = min(random.randint(2, 8), len(job.unborn) - job.lost)
            batch, job.unborn = job.unborn[:count], job.unborn[count:]
            harness.put(*batch)
            job.pods += batch
            born += batch
        for pod in [pod for pod in self.plain if self.is_bound(pod) and random.random() < 0.4]:
            harness.delete(pod)
            self.plain.remove(pod)
        await harness.settle()
        # No worker ever waits, so no two leaders can wait for each other.
        assert all(map(self.is_bound, born))
        self.time += TICK
        harness.advance(TICK)
        await harness.settle()
        for job in self.jobs:
            if job.began is None and self.is_bound(job.leader):
                job.began = self.time
        cluster, taken = harness.plugin("Gang").cluster, Counter()
        for pod, node_name in *cluster.placements.values(), *cluster.nominated.values():
            taken[node_name] += pod.requests["cpu"]
        assert max(taken.values(), default=0) <= CPUS * 1000
        assert not harness.errors


@pytest.mark.parametrize("seed", range(6))
async def test_leaders_never_deadlock_and_no_room_is_held_for_ever(seed):
    world = World(seed, ["FairShare", "Backfill"] if seed % 2 else [])
    for turn in range(300):
        if turn < 8:
            world.add_work()
            world.add_work()
        elif not (world.jobs or world.plain):
            break
        if world.random.random() < 0.1:
            world.restart()
        await world.tick()

    assert (world.jobs, world.plain) == ([], [])
    assert not world.harness.plugin("Gang").cluster.nominated
