"""Nobody is evicted in vain for a device, and no pod waits that an eviction would help."""

from itertools import combinations
from random import Random

import pytest

from berth.testing import make_node
from tests.support.device_preemption import Devices
from tests.support.devices import API, DRIVER, ask, devices_of, make_class, make_device, make_slice

NODES, KINDS = "abc", "xy"


def _ask(kind, count):
    return ask(f'device.attributes["{DRIVER}"].kind == "{kind}"', count=count)


def _has_room(cluster, kinds, node, kind, count, without):
    """The reference: a device is free once all the pods of its claim are among those."""
    taken = {
        device
        for claim in cluster.all(API, "ResourceClaim")
        for device in devices_of(claim) or ()
        if not {each["name"] for each in claim["status"]["reservedFor"]} <= without
    }
    reached = [name for name in kinds if name[0] in (node, "-") and name not in taken]
    return sum(kinds[name] == kind for name in reached) >= count


async def _busy_cluster(random):
    cluster, kinds = Devices(), {}
    cluster.put(make_class(), *(make_node(name, labels={"name": name}) for name in NODES))
    for pool in NODES + "-" * random.randrange(2):
        own = {f"{pool}{n}": random.choice(KINDS) for n in range(random.randint(2, 4))}
        devices = [make_device(name, kind=kind) for name, kind in own.items()]
        cluster.put(make_slice(pool, devices, **({"allNodes": True} if pool == "-" else {})))
        kinds |= own
    priorities, claims = {}, []
    for number in range(14):
        name, priority = f"r{number}", random.choice([0, 1, 2, 20])
        claim = random.choice(claims) if claims and number % 4 == 3 else None
        wanted = _ask(random.choice(KINDS), random.choice([1, 1, 2]))
        pod = await cluster.add(
            name, wanted, claim=claim, priority=priority, preemptionPolicy="Never"
        )
        if not cluster.node_of(name):
            cluster.delete(pod)
        else:
            priorities[name] = priority
            claims.append(claim or name)
    return cluster, kinds, priorities


@pytest.mark.parametrize("seed", range(8))
async def test_a_pod_evicts_only_what_it_needs_and_does_whenever_that_would_help(seed):
    random = Random(seed)
    cluster, kinds, priorities = await _busy_cluster(random)
    for number in range(3):
        wanted, before = (random.choice(KINDS), random.randint(1, 3)), cluster.restarted()
        nodes, earlier = random.choice([NODES, random.choice(NODES)]), set(cluster.victims())
        where = {} if nodes == NODES else {"nodeSelector": {"name": nodes}}
        lower = {name for name, each in priorities.items() if each < 9}

        pod = await cluster.add(name := f"hot{number}", _ask(*wanted), priority=9, **where)
        await cluster.deallocate()

        victims, node = set(cluster.victims()) - earlier, cluster.node_of(name)
        assert bool(node) == any(_has_room(before, kinds, n, *wanted, lower) for n in nodes)
        assert victims <= lower if node else not victims
        for fewer in combinations(victims, len(victims) - 1) if victims else ():
            assert not _has_room(before, kinds, node, *wanted, set(fewer))
        if not node:
            cluster.delete(pod)


@pytest.mark.parametrize("seed", range(8))
async def test_in_a_burst_each_pod_evicts_once_and_then_runs(seed):
    random = Random(seed)
    cluster, _, _ = await _busy_cluster(random)
    for number in range(6):
        wanted = _ask(random.choice(KINDS), random.randint(1, 2))
        await cluster.add(f"hot{number}", wanted, priority=9)
        await cluster.add(f"thief{number}", preemptionPolicy="Never", priority=9)
    earlier = []
    if seed % 2:
        earlier, cluster = cluster.decisions, cluster.restarted()
        await cluster.settle()
    await cluster.deallocate()

    preemptors = [each.pod.name for each in (*earlier, *cluster.decisions) if each.victims]
    assert len(preemptors) == len(set(preemptors))
    assert all(map(cluster.node_of, preemptors))
    given = [d for each in cluster.all(API, "ResourceClaim") for d in devices_of(each) or ()]
    assert len(given) == len(set(given))
    assert cluster.errors == []
