"""When a Volcano PodGroup that has no pods yet becomes Inqueue, and what it says until then."""

import pytest

from berth.testing import Harness, make_node, make_pod
from tests.support.gangs import VOLCANO, pod_group
from tests.support.unborn import member

CLASSES = [
    {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": name}}
    | {"value": 9, "preemptionPolicy": policy}
    for name, policy in [("urgent", "PreemptLowerPriority"), ("polite", "Never")]
]


def queue(name, **spec):
    for key in spec.keys() & {"capability", "deserved"}:
        spec[key] = {"cpu": spec[key]}
    return {"apiVersion": VOLCANO, "kind": "Queue", "metadata": {"name": name}, "spec": spec}


def group(name, queue, cpu, **spec):
    return pod_group(VOLCANO, name, minMember=1, queue=queue, minResources={"cpu": cpu}, **spec)


def running(queue, count, notes=None, **spec):
    notes = {"scheduling.volcano.sh/queue-name": queue, **(notes or {})}
    return [
        make_pod(f"{queue}{n}", requests={"cpu": 1}, annotations=notes, nodeName="n", **spec)
        for n in range(count)
    ]


async def loaded(*manifests, **args):
    harness = Harness("FairShare", args={"Gang": {"writeVolcanoPhases": True}, "FairShare": args})
    await phases(harness, make_node("n", allocatable={"cpu": 64}), *CLASSES, *manifests)
    return harness


async def phases(harness, *manifests, seconds=0):
    """Puts those that are new."""
    harness.put(*(each for each in manifests if not harness.get(each)))
    harness.advance(seconds)
    await harness.settle()
    assert not harness.errors
    return [(harness.get(each) or {}).get("status", {}).get("phase") for each in manifests]


@pytest.mark.parametrize(
    ("pods", "rank", "cpu", "phase"),
    [
        (running("lab", 4), "urgent", 4, "Inqueue"),
        (running("lab", 4), "urgent", 5, "Pending"),
        (running("lab", 4), "polite", 1, "Pending"),
        (running("lab", 4), "", 1, "Pending"),
        (running("lab", 4, priority=9), "urgent", 1, "Pending"),
        (running("lab", 4, {"volcano.sh/preemptable": "false"}), "urgent", 1, "Pending"),
    ],
)
async def test_an_urgent_group_counts_what_it_may_evict(pods, rank, cpu, phase):
    harness = await loaded(queue("lab", capability=4), *pods)

    assert await phases(harness, group("g", "lab", cpu, priorityClassName=rank)) == [phase]
    assert all(map(harness.get, pods))


async def test_its_pods_then_evict_and_no_victim_is_counted_twice():
    harness = await loaded(queue("lab", capability=4), *(pods := running("lab", 4)))
    groups = [group(name, "lab", 3, priorityClassName="urgent") for name in "ab"]
    assert await phases(harness, *groups) == ["Inqueue", "Pending"]

    await phases(harness, member("a-0", "a", 3))

    assert await phases(harness, *groups, seconds=5) == ["Running", "Pending"]
    assert sum(bool(harness.get(each)) for each in pods) == 1


async def test_it_is_admitted_once_the_victims_have_run_for_long_enough():
    harness = await loaded(queue("lab", capability=1), *running("lab", 1), minRunSeconds=60)
    urgent = group("g", "lab", 1, priorityClassName="urgent")

    assert await phases(harness, urgent) == ["Pending"]
    assert await phases(harness, urgent, seconds=61) == ["Inqueue"]


@pytest.mark.parametrize(
    ("red", "blue", "args", "admitted"),
    [
        ({"deserved": 4}, {"deserved": 4}, {}, 2),
        ({}, {"deserved": 2}, {}, 1),
        ({"deserved": 6}, {"deserved": 4}, {}, 1),
        ({"deserved": 4, "reclaimable": False}, {"deserved": 4}, {}, 0),
        ({}, {}, {}, 0),
        ({}, {}, {"reclaimByWeight": True}, 2),
    ],
)
async def test_a_group_counts_what_a_sibling_owes(red, blue, args, admitted):
    queues = queue("red", parent="top", **red), queue("blue", parent="top", **blue)
    harness = await loaded(queue("top", capability=8), *queues, *running("red", 8), **args)

    found = await phases(harness, *(group(name, "blue", 2) for name in "abc"))

    assert found == ["Inqueue"] * admitted + ["Pending"] * (3 - admitted)


@pytest.mark.parametrize(
    ("later", "phase"),
    [
        (group("g", "red", 4), "Pending"),
        (group("g", "red", 4, priorityClassName="urgent"), "Inqueue"),
        (group("g", "blue", 4), "Inqueue"),
        (group("g", "blue", 5), "Pending"),
    ],
)
async def test_a_group_that_does_not_run_yet_gives_way_as_its_pods_would(later, phase):
    queues = [queue(name, parent="top", deserved=4) for name in ("red", "blue")]
    harness = await loaded(queue("top", capability=8), *queues, group("first", "red", 8))

    assert await phases(harness, later) == [phase]


@pytest.mark.parametrize(
    ("spec", "reason", "saying"),
    [
        ({"minResources": {"cpu": 5}}, "OverQuota", "queue/lab would pass its ceiling of 4 cpu"),
        ({"queue": "other"}, "WaitingForQueue", "there is no Queue 'other'"),
        ({"minMember": -1}, "InvalidGang", "spec.minMember"),
        ({"minResources": {"cpu": "lots"}}, "InvalidGang", "spec.minResources[cpu]"),
    ],
)
async def test_a_group_that_waits_says_why_once_and_goes_on_when_mended(spec, reason, saying):
    waiting = pod_group(VOLCANO, "g", **{"queue": "lab"} | spec)
    harness = await loaded(queue("lab", capability=4), waiting, *(pods := running("lab", 2)))
    harness.delete(*pods)

    assert await phases(harness, waiting) == ["Pending"]
    (event,) = harness.events
    tables = {each.name: each.rows for each in harness.plugin("Gang").tables()}
    assert (event.reason, event.note) == (reason, tables["podgroups"][0]["reason"])
    assert saying in event.note

    harness.put(harness.get(waiting) | {"spec": {"queue": "lab"}})
    assert await phases(harness, waiting) == ["Inqueue"]
