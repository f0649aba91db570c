"""Gangs that preempt, and gangs that are preempted."""

import pytest

from berth.testing import Harness, make_node, make_pod
from berth_plugins.batch.gangs.pod_groups import PodGroups
from tests.support.gangs import RACK, gang, nodes_of, racks, settled
from tests.support.twins import lingering


def gone(harness, pods):
    return [p["metadata"]["name"] for p in pods if harness.get(p) is None]


def low(name, node, cpu=4, priority=0):
    return make_pod(name, requests={"cpu": cpu}, nodeName=node, priority=priority)


@pytest.mark.parametrize(("size", "evicted"), [(2, ["x", "y"]), (3, [])])
async def test_a_gang_preempts_only_if_all_of_it_then_fits(size, evicted):
    running = [low("x", "a"), low("y", "b"), low("important", "c", priority=20)]
    pods = gang("g", size, cpu=4, priority=10)

    harness = await settled(*map(make_node, "abc"), *running, *pods)
    harness.advance(1)
    await harness.settle()

    assert gone(harness, running) == evicted
    assert all(nodes_of(harness, pods)) == any(nodes_of(harness, pods)) == bool(evicted)


async def test_room_is_held_for_every_member_while_victims_leave_and_no_more_are_evicted():
    harness = lingering(Harness())
    running = [low(f"in-{node}", node) for node in ("a0", "a1", "b0", "b1", "b2")]
    pods = gang("g", 3, cpu=4, priority=10, topology=RACK)
    harness.put(*racks(a=3, b=3), *running, *pods)

    async def leaving():
        await harness.settle()
        harness.advance(5)
        return [p for p in running if "deletionTimestamp" in (harness.get(p) or p)["metadata"]]

    assert await leaving() == running[:2]
    harness.delete(running[0])
    harness.put(
        rival := make_pod("rival", requests={"cpu": 1}, priority=10, preemptionPolicy="Never")
    )
    assert await leaving() == await leaving() == running[1:2]
    assert nodes_of(harness, [*pods, rival]) == [None] * 4

    harness.delete(running[1])
    await harness.settle()
    assert sorted(nodes_of(harness, pods)) == ["a0", "a1", "a2"]


def bound_gang(size, nodes, cpu, **spec):
    pods = gang("v", size, cpu, pods=len(nodes), **spec)
    return [
        pod | {"spec": pod["spec"] | {"nodeName": n}} for pod, n in zip(pods, nodes, strict=True)
    ]


@pytest.mark.parametrize(
    ("running", "evicted"),
    [
        (bound_gang(2, "ab", 4), 2),
        (bound_gang(1, "ab", 4), 1),
        # Two single pods are fewer than a gang of three, though each node has one member to lose.
        ([*bound_gang(3, "aab", 2), low("x", "b", 1), low("y", "b", 1)], ["x", "y"]),
        ([*bound_gang(2, "a", 4), bound_gang(2, "ab", 4, priority=20)[1]], 0),
    ],
)
async def test_a_victim_gang_is_counted_whole(running, evicted):
    urgent = make_pod("urgent", requests={"cpu": 2}, priority=10)

    harness = await settled(*map(make_node, "ab"), *running, urgent)

    assert evicted in (gone(harness, running), len(gone(harness, running)))
    assert len(harness.decisions[0].victims) == len(gone(harness, running))


async def test_an_eviction_that_is_under_way_leaves_a_gang_no_member_to_spare():
    running = bound_gang(2, "abc", 4)
    harness = await settled(*map(make_node, "abc"), *running)
    plugin = harness.plugin("Gang")
    pod_groups = plugin.cluster.shared(PodGroups)
    first, second, third = (each.pod for each in plugin.cluster.placements.values())
    preemptor = (await harness.schedule(make_pod("p"))).pod

    pod_groups.eviction_began([first])
    assert plugin.companions(preemptor, [second]) == [third]
    assert plugin.companions(preemptor, [first]) == []

    pod_groups.eviction_ended([first])
    assert plugin.companions(preemptor, [second]) == []


@pytest.mark.parametrize(("app", "evicted"), [("cache", []), ("other", ["x"])])
async def test_no_member_evicts_the_pod_that_another_must_run_beside(app, evicted):
    term = {"labelSelector": {"matchLabels": {"app": "cache"}}, "topologyKey": RACK}
    first, second = pods = gang("g", 2, cpu=4, priority=10)
    first["spec"]["affinity"] = {
        "podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}
    }
    victim = make_pod("x", requests={"cpu": 4}, nodeName="a1", labels={"app": app})
    stays = make_pod("y", nodeName="a0", labels={"app": "cache" if evicted else "other"})

    harness = await settled(*racks(a=2), victim, stays, first, second)
    harness.advance(5)
    await harness.settle()

    assert gone(harness, [victim, stays]) == evicted
    assert all(nodes_of(harness, pods)) == bool(evicted)


async def test_two_preemptors_do_not_both_take_a_gang_s_one_spare_member():
    running = bound_gang(2, "abc", 4)
    urgent = [make_pod(name, requests={"cpu": 4}, priority=10) for name in "pq"]

    harness = await settled(*map(make_node, "abc"), *running, *urgent)
    harness.advance(5)
    await harness.settle()

    assert all(nodes_of(harness, urgent))
    assert len(gone(harness, running)) == 3


@pytest.mark.parametrize("topology", [None, RACK])
async def test_a_member_that_is_replaced_while_victims_leave_gets_its_room_and_evicts_no_more(
    topology,
):
    harness = lingering(Harness())
    running = [low(f"in-a{n}", f"a{n}", priority=n) for n in range(3)]
    *pods, successor = gang("g", 2, cpu=4, pods=3, priority=10, topology=topology)
    pods[1]["spec"]["nodeSelector"] = {"kubernetes.io/hostname": "a1"}
    harness.put(*racks(a=3), *running, *pods)
    await harness.settle()
    harness.put(successor, make_pod("rival", requests={"cpu": 4}, preemptionPolicy="Never"))
    harness.delete(pods[0])

    for victim in running[:2]:
        harness.advance(10)
        await harness.settle()
        harness.delete(victim)
        await harness.settle()
        assert harness.node_of("rival") is None

    assert nodes_of(harness, [successor, pods[1]]) == ["a0", "a1"]
    assert "deletionTimestamp" not in harness.get(running[2])["metadata"]
