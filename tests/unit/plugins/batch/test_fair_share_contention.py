"""Queues under contention: evictions at ceilings and by weight, and held quota."""

import pytest

from berth.testing import Harness, make_node, make_pod
from tests.support.gangs import VOLCANO, gang, pod_group
from tests.support.twins import lingering
from tests.unit.plugins.batch.test_fair_share import quota
from tests.unit.plugins.batch.test_fair_share_limits import QUEUE_NAME, marked, queue, queued

KAI = "scheduling.run.ai/v2"


def shared(*objects, nodes=(16,), **args):
    harness = Harness("FairShare", "Backfill", args={"FairShare": args})
    for number, cpu in enumerate(nodes):
        harness.put(make_node(f"n{number}", labels={"n": str(number)}, allocatable={"cpu": cpu}))
    harness.put(*objects)
    return harness


def joined(name, pods, **notes):
    notes[QUEUE_NAME] = name
    return [marked(p, annotations=p["metadata"].get("annotations", {}) | notes) for p in pods]


def pod(name, cpu, queue="q", **fields):
    return joined(queue, [make_pod(name, requests={"cpu": cpu}, **fields)])[0]


async def outcome(harness, *pods):
    """The names of those that are gone, and of those that wait."""
    await harness.settle()
    assert not harness.errors
    now = {each["metadata"]["name"]: harness.get(each) for each in pods}
    waiting = {name for name, each in now.items() if each and not each["spec"].get("nodeName")}
    return {name for name, each in now.items() if each is None}, waiting


def capped(cpu, name="q", **spec):
    return queue(name, capability={"cpu": cpu}, **spec)


@pytest.mark.parametrize(
    ("running", "cpu", "victims"),
    [
        ({"a": (2, 1), "b": (2, 0)}, 2, {"b"}),
        ({"a": (1, 0), "b": (2, 0), "c": (1, 0)}, 2, {"b"}),
        ({"a": (1, 0), "b": (2, 1), "c": (1, 0)}, 2, {"a", "c"}),
        ({"a": (1, 0), "b": (3, 1)}, 3, {"b"}),
        ({"a": (1, 0), "b": (3, 9)}, 2, set()),
    ],
)
async def test_an_urgent_pod_evicts_the_fewest_and_cheapest_at_its_ceiling(running, cpu, victims):
    pods = [pod(n, size, priority=rank, nodeName="n0") for n, (size, rank) in running.items()]
    pods += [pod("hot", cpu, priority=9), pod("other", 4, "r", priority=-1, nodeName="n0")]
    harness = shared(capped(4), queue("r"), *pods)

    assert await outcome(harness, *pods) == (victims, set() if victims else {"hot"})


@pytest.mark.parametrize(
    ("neighbour", "victims"),
    [
        (pod("near", 2, "r", nodeName="n1"), {"far", "near"}),
        (pod("near", 2, "q", nodeName="n1", priority=1), {"near"}),
        (pod("near", 2, "r", nodeName="n1", priority=9), set()),
    ],
)
async def test_it_evicts_for_a_node_too_or_else_not_at_all(neighbour, victims):
    ceiling = 4 if victims == {"near"} else 2
    pods = [pod("far", 2, nodeName="n0"), neighbour]
    pods.append(pod("hot", 2, priority=9, nodeSelector={"n": "1"}))
    harness = shared(capped(ceiling), queue("r"), *pods, nodes=(2, 2))

    assert await outcome(harness, *pods) == (victims, set() if victims else {"hot"})
    if not victims:
        harness.delete(neighbour)
        assert await outcome(harness, *pods) == ({"near", "far"}, set())


async def test_budgets_and_marks_protect_until_they_relent():
    budget = {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": "b", "namespace": "default"},
        "spec": {"selector": {"matchLabels": {"app": "a"}}},
    }
    pods = [
        pod("a", 1, nodeName="n0", labels={"app": "a"}),
        pod("b", 1, nodeName="n0", labels={"volcano.sh/preemptable": "false"}),
        pod("hot", 1, priority=9),
    ]
    harness = shared(capped(2), budget, *pods)
    assert await outcome(harness, *pods) == (set(), {"hot"})

    harness.put(budget | {"status": {"disruptionsAllowed": 1}})
    assert await outcome(harness, *pods) == ({"a"}, set())


async def test_a_profile_without_preemption_evicts_nobody():
    plugins = {
        "multiPoint": {"enabled": [{"name": "FairShare"}]},
        "postFilter": {"disabled": [{"name": "DefaultPreemption"}]},
    }
    harness = Harness(config={"profiles": [{"schedulerName": "berth", "plugins": plugins}]})
    pods = pod("a", 1, nodeName="n"), pod("hot", 1, priority=9)
    harness.put(make_node("n"), capped(1), *pods)

    assert await outcome(harness, *pods) == (set(), {"hot"})


@pytest.mark.parametrize("topology", [None, "n"])
@pytest.mark.parametrize(("size", "victims"), [(2, {"old-0", "old-1", "old-2"}), (4, set())])
async def test_a_gang_evicts_a_whole_gang_and_only_if_it_then_runs(size, victims, topology):
    new = joined("q", gang("new", size, priority=9, topology=topology))
    pods = [*joined("q", gang("old", 3, nodeName="n0")), pod("top", 1, priority=9, nodeName="n0")]
    harness = shared(capped(4), *pods, *new)

    gone, waiting = await outcome(harness, *pods, *new)

    assert (gone, len(waiting)) == (victims, 0 if victims else size)


@pytest.mark.parametrize("size", [1, 2])
async def test_a_sibling_takes_back_its_guarantee_and_keeps_the_freed_quota(size):
    lent = queued("a", 4, nodeName="n0", priority=100)
    owed = joined("b", gang("b", 2) if size == 2 else [make_pod("b-0", requests={"cpu": 2})])
    queues = (
        capped(4, "top"),
        queue("a", parent="top"),
        queue("b", parent="top", deserved={"cpu": 2}),
    )
    harness = lingering(shared(*queues, *lent, *owed))
    await harness.settle()
    victims = [each for each in lent if harness.get(each)["metadata"].get("deletionTimestamp")]
    assert len(victims) == 2

    replacement = pod("again", 1, "a", priority=100)
    harness.delete(victims[0])
    harness.put(replacement)
    assert "again" in (await outcome(harness, replacement))[1]
    harness.delete(victims[1])

    gone, waiting = await outcome(harness, replacement, *lent, *owed)
    assert (len(gone), waiting) == (2, {"again"})


async def test_a_more_urgent_replacement_does_not_take_a_reclaimed_node():
    lent, again = queued("a", 2, nodeName="n0", priority=100), pod("again", 1, "a", priority=100)
    owed = pod("owed", 2, "b")
    harness = lingering(shared(queue("a"), queue("b", deserved={"cpu": 2}), *lent, owed, nodes=[2]))
    await harness.settle()
    harness.put(again)
    for victim in lent:
        harness.delete(victim)
        await harness.settle()

    assert await outcome(harness, owed, again) == (set(), {"again"})


@pytest.mark.parametrize("large", [[pod("big", 4)], joined("q", gang("big", 4))])
async def test_large_work_is_not_starved_of_quota(large):
    running = queued("q", 4, nodeName="n0")
    harness = shared(capped(4), *running, *large)
    await harness.settle()
    for turn in range(8):
        harness.advance(30)
        running.append(pod(f"s{turn}", 1))
        harness.put(running[-1])
        harness.delete(running.pop(0))
        if not (await outcome(harness, *large))[1]:
            return
    pytest.fail("it never ran")


@pytest.mark.parametrize(
    ("fields", "seconds"), [({}, 3600), ({"nodeSelector": {"n": "none"}}, 0)], ids=["met", "never"]
)
async def test_a_hold_lapses_and_work_that_no_node_takes_gets_none(fields, seconds):
    first, second = pod("first", 1), pod("second", 1)
    harness = shared(capped(4), pod("lasting", 1, nodeName="n0"), pod("big", 4, **fields), first)
    await harness.settle()
    harness.advance(60)
    harness.delete(first)
    await harness.settle()
    decision = await harness.schedule(second)
    assert ("held for pod default/big" in decision.message) == bool(seconds)

    harness.advance(seconds)
    assert await outcome(harness, second) == (set(), set())


@pytest.mark.parametrize(
    ("red", "args", "blues"),
    [
        ({}, {"reclaimByWeight": True}, 4),
        ({"weight": 3}, {"reclaimByWeight": True}, 2),
        ({"reclaimable": False}, {"reclaimByWeight": True}, 0),
        ({"priority": 1}, {"reclaimByWeight": True}, 0),
        ({"deserved": {"cpu": 7}}, {"reclaimByWeight": True}, 1),
        ({}, {}, 0),
    ],
)
async def test_queues_give_back_by_weight(red, args, blues):
    pods = [*queued("red", 8, nodeName="n0"), *queued("blue", 8)]
    harness = shared(queue("red", **red), queue("blue"), *pods, nodes=[8], **args)

    gone, waiting = await outcome(harness, *pods)

    assert (len(gone), len(waiting)) == (blues, 8 - blues)


async def test_a_gang_reclaims_only_if_all_of_it_is_within_its_share():
    pods = [*queued("red", 4, nodeName="n0"), *joined("blue", gang("g", 5))]
    harness = shared(queue("red"), queue("blue"), *pods, nodes=[8], reclaimByWeight=True)

    assert (await outcome(harness, *pods))[0] == set()


async def test_the_queue_with_the_higher_priority_goes_first():
    pods = [*queued("a", 4), *queued("b", 3)]
    harness = shared(queue("a"), queue("b", priority=1), *pods, nodes=[4])

    assert (await outcome(harness, *pods))[1] == {"a1", "a2", "a3"}


@pytest.mark.parametrize("ceiling", [1, 9])
@pytest.mark.parametrize("where", ["arg", "parent", "pod"])
async def test_a_pod_runs_for_its_minimum_time(where, ceiling):
    notes = {"berth.scheduler/min-run-time": "100s"} if where == "parent" else {}
    labels = {"volcano.sh/cooldown-time": "100s"} if where == "pod" else {}
    pods = pod("young", 1, nodeName="n0", labels=labels), pod("hot", 1, priority=9)
    queues = marked(queue("top"), annotations=notes), capped(ceiling, parent="top")
    harness = shared(*queues, *pods, nodes=[1], minRunSeconds=100 * (where == "arg"))
    await harness.settle()

    harness.advance(99)
    assert await outcome(harness, *pods) == (set(), {"hot"})
    harness.advance(2)
    assert await outcome(harness, *pods) == ({"young"}, set())


async def test_kais_queues_limit_their_pods_and_their_descendants():
    def kai(name, limit, **spec):
        resources = {"cpu": {"quota": 0, "limit": limit}, "memory": {"quota": -1, "limit": -1}}
        return queue(name, resources=resources, **spec) | {"apiVersion": KAI}

    pods = [
        make_pod(f"{name}{n}", requests={"cpu": 1}, labels={"kai.scheduler/queue": name})
        for name in "abz"
        for n in range(3)
    ]
    queues = kai("top", 4000), kai("a", 1000, parentQueue="top"), kai("b", -1, parentQueue="top")

    _, waiting = await outcome(shared(*queues, *pods), *pods)

    assert waiting == {"a1", "a2", "z0", "z1", "z2"}


async def test_kueues_work_is_exempt_only_where_a_namespace_has_a_local_queue():
    notes = {"kueue.x-k8s.io/workload": "w"}
    admitted = make_pod("admitted", requests={"cpu": 2}, annotations=notes)
    own = make_pod("own", requests={"cpu": 1})
    harness = shared(quota("default", max={"cpu": 1}), admitted)
    assert (await outcome(harness, admitted))[1] == {"admitted"}

    harness.put(pod_group("kueue.x-k8s.io/v1beta2", "main") | {"kind": "LocalQueue"})
    await harness.settle()
    harness.put(own)
    assert await outcome(harness, admitted, own) == (set(), set())


async def test_a_pod_group_is_admitted_once_every_ancestor_has_room():
    running = pod("running", 2, "b", nodeName="n0")
    groups = [pod_group(VOLCANO, n, queue="a", minMember=1, minResources={"cpu": 2}) for n in "xy"]
    harness = Harness("FairShare")
    harness.plugin("FairShare")._phases.serve(harness.plugin("Gang").context, takes_unclaimed=True)
    queues = capped(5, "top"), queue("a", parent="top"), queue("b", parent="top")
    harness.put(make_node("n0"), *queues, running, *groups)

    async def phases():
        await harness.settle()
        return [harness.get(each).get("status", {}).get("phase") for each in groups]

    assert await phases() == ["Inqueue", "Pending"]
    harness.delete(running)
    assert await phases() == ["Inqueue", "Inqueue"]


async def test_kais_non_preemptible_pods_stay_and_borrow_nothing():
    labels = {"kai.scheduler/queue": "a"}
    pods = [
        make_pod("kept", requests={"cpu": 1}, labels=labels, priority=100, nodeName="n0"),
        make_pod("beyond", requests={"cpu": 1}, labels=labels, priority=200),
        make_pod("borrower", requests={"cpu": 1}, labels=labels, priority=50),
    ]
    own = queue("a", resources={"cpu": {"quota": 1000, "limit": -1}}) | {"apiVersion": KAI}
    harness = shared(own, *pods, nodes=[4])

    assert await outcome(harness, *pods) == (set(), {"beyond"})

    large = make_pod("large", requests={"cpu": 4}, priority=300)
    harness.put(large)
    assert await outcome(harness, *pods, large) == (set(), {"beyond", "large"})


async def test_a_backlog_at_a_ceiling_sleeps_until_some_of_it_fits():
    running = queued("q", 10, nodeName="n0")
    backlog = [pod(f"w{n}", f"{4001 + n}m") for n in range(10)]
    backlog += joined("q", [member for n in range(10) for member in gang(f"g{n}", 4)])
    harness = shared(capped(10), *running, *backlog)
    await harness.settle()

    for each in running[:3]:
        harness.delete(each)
        assert await harness.settle() == []
    harness.delete(running[3])
    assert sum(bool(each.node) for each in await harness.settle()) == 4


async def test_a_large_gang_evicts_one_pod_for_each_member():
    pods = [*queued("q", 100, nodeName="n0"), *joined("q", gang("g", 70, priority=9))]
    harness = shared(capped(100), *pods, nodes=[100])
    await harness.settle()
    harness.advance(10)

    gone, waiting = await outcome(harness, *pods)

    assert (len(gone), waiting) == (70, set())
