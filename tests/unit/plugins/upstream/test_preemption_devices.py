"""Preemption for devices that claims hold. The tests play the claim controller."""

import pytest

from berth.testing import make_node, make_pod
from tests.support.device_preemption import ARGS, Devices
from tests.support.devices import (
    ATTRIBUTES,
    Slow,
    ask,
    claiming,
    devices_of,
    make_class,
    make_shared,
    make_slice,
    mig_slices,
    profile,
    share,
)
from tests.support.gangs import SIG, annotations


async def with_gpus(*plugins, args=ARGS, **counts):
    cluster = Devices(*plugins, args=args)
    nodes = [make_node(name, labels={"name": name}) for name in counts]
    cluster.put(make_class(), *nodes, *(make_slice(*each) for each in counts.items() if each[1]))
    return cluster


def on(name):
    return {"nodeSelector": {"name": name}}


@pytest.mark.parametrize("plugins", [(), ("Backfill",)])
async def test_without_the_arg_nobody_is_evicted_for_a_device(plugins):
    cluster = await with_gpus(*plugins, args={}, a=1)
    await cluster.add("low")

    await cluster.add("hot", priority=9)

    assert (cluster.victims(), cluster.node_of("hot")) == ([], None)


async def test_the_fewest_and_least_important_holders_go():
    cluster = await with_gpus(a=4, b=4)
    cluster.put(make_pod("has-no-device", nodeName="b", priority=-5))
    for name, count, priority in ("a1", 2, 3), ("a2", 2, 3), ("b1", 1, 1), ("b2", 3, 2):
        await cluster.add(name, ask(count=count), priority=priority, **on(name[0]))

    await cluster.add("hot", ask(count=2), priority=9)
    await cluster.deallocate()

    assert (cluster.victims(), cluster.node_of("hot")) == (["b2"], "b")


@pytest.mark.parametrize(("priority", "victims"), [(2, ["first", "second"]), (9, [])])
async def test_a_shared_claim_is_freed_only_with_all_its_pods(priority, victims):
    cluster = await with_gpus(a=1)
    await cluster.add("first")
    await cluster.add("second", claim="first", priority=priority)

    await cluster.add("hot", priority=5)

    assert cluster.victims() == victims


@pytest.mark.parametrize("reason", ["another consumer", "no finalizer"])
async def test_nobody_is_evicted_from_a_claim_that_would_stay_allocated(reason):
    cluster = await with_gpus(a=1)
    await cluster.add("low")
    claim = cluster.claim("low")
    if reason == "no finalizer":
        claim["metadata"]["finalizers"] = []
    else:
        other = {"apiGroup": "example.com", "resource": "jobs", "name": "j", "uid": "j"}
        claim["status"]["reservedFor"].append(other)
    cluster.put(claim)

    await cluster.add("hot", priority=9)

    assert cluster.victims() == []


async def test_only_the_partitions_in_the_way_go():
    cluster = await with_gpus(a=0)
    cluster.put(*mig_slices("a"))
    for name, part in ("left", "4g"), ("right", "3g"):
        await cluster.add(name, profile(part))

    await cluster.add("hot", profile("4g"), priority=9)
    await cluster.deallocate()

    assert cluster.victims() == ["left"]
    assert devices_of(cluster.claim("hot")) == ["gpu0-4g-0"]


async def test_shares_go_until_enough_capacity_is_free():
    cluster = await with_gpus(a=0)
    cluster.put(make_slice("a", [make_shared("d0")]))
    for priority in range(4):
        await cluster.add(f"p{priority}", share("4Gi"), priority=priority)

    await cluster.add("hot", share("6Gi"), priority=9)
    await cluster.deallocate()

    assert (cluster.victims(), cluster.node_of("hot")) == (["p0", "p1"], "a")


async def test_an_extended_resource_preempts_and_is_preempted():
    cluster, gpu = await with_gpus(a=1), {"example.com/gpu": 1}
    cluster.put(make_class(extendedResourceName="example.com/gpu"))
    await cluster.schedule(make_pod("low", requests=gpu))

    await cluster.schedule(make_pod("hot", requests=gpu, priority=9))
    await cluster.deallocate()

    assert (cluster.victims(), cluster.node_of("hot")) == (["low"], "a")


async def test_the_victim_may_be_on_another_node_that_reaches_the_device():
    cluster = await with_gpus(a=0, b=0)
    cluster.put(make_slice("fabric", 1, allNodes=True))
    await cluster.add("low", **on("a"))

    await cluster.add("hot", priority=9, **on("b"))
    await cluster.deallocate()

    assert (cluster.victims(), cluster.node_of("hot")) == (["low"], "b")


async def test_a_budget_sends_the_preemptor_to_a_dearer_victim():
    cluster = await with_gpus(a=1, b=1)
    budget = {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": "kept", "namespace": "default"},
        "spec": {"selector": {"matchLabels": {"app": "kept"}}},
        "status": {"disruptionsAllowed": 0},
    }
    cluster.put(budget)
    await cluster.add("cheap", labels={"app": "kept"})
    await cluster.add("dear", priority=5)

    await cluster.add("hot", priority=9)

    assert cluster.victims() == ["dear"]


@pytest.mark.parametrize("restarts", [False, True])
async def test_until_the_deallocation_nobody_else_goes_and_no_other_pod_takes_a_device(restarts):
    cluster = await with_gpus(a=3, b=2)
    for name in "a1", "a2":
        await cluster.add(name, **on("a"))
    await cluster.add("b1", ask(count=2), priority=1)
    await cluster.add("hot", ask(count=2), priority=9)
    (victim,) = cluster.victims()
    if restarts:
        cluster = cluster.restarted(version="1.36")

    cluster.put(make_node("wakes-it"))
    cluster.advance(60)
    await cluster.add("thief", **on("a"))
    assert cluster.victims() == ([] if restarts else [victim])
    assert (cluster.node_of("hot"), cluster.node_of("thief")) == (None, None)

    await cluster.deallocate()
    assert (cluster.node_of("hot"), cluster.node_of("thief")) == ("a", None)


@pytest.mark.parametrize("why", ["it is deleted", "it can no longer run"])
async def test_a_device_that_was_kept_for_a_preemptor_goes_to_another_pod_if(why):
    cluster = await with_gpus(a=2)
    await cluster.add("low")
    hot = await cluster.add("hot", ask(count=2), priority=9)
    await cluster.add("next")
    assert cluster.node_of("next") is None

    if why == "it is deleted":
        cluster.delete(hot)
    else:
        cluster.put(claiming("hot", priority=9, **on("nowhere")))
    await cluster.settle()

    assert cluster.node_of("next") == "a"


async def test_a_device_whose_pod_has_ended_is_waited_for_but_not_for_ever():
    cluster = await with_gpus(a=1, b=1)
    ended, _ = await cluster.add("ended"), await cluster.add("low")
    cluster.delete(ended)

    await cluster.add("hot", priority=9)
    assert cluster.victims() == []

    cluster.advance(400)
    await cluster.settle()
    assert cluster.victims() == ["low"]


@pytest.mark.parametrize(("size", "victims"), [(3, 3), (4, 0)])
async def test_a_gang_preempts_only_if_every_member_gets_a_device(size, victims):
    cluster = await with_gpus(a=2, b=2)
    for number, priority in enumerate([0, 0, 0, 20]):
        await cluster.add(f"r{number}", priority=priority)

    for number in range(size):
        await cluster.add(f"g{number}", priority=9, annotations=annotations("g", size))
    await cluster.deallocate()

    assert len(cluster.victims()) == victims
    assert sum(cluster.node_of(f"g{number}") is not None for number in range(size)) == victims


async def test_a_pod_that_is_being_bound_becomes_a_victim_once_it_is():
    cluster = await with_gpus(Slow, a=1)
    await cluster.add("slow")
    await cluster.add("hot", priority=9)
    assert cluster.victims() == []

    cluster.plugin("Slow").context.allow(cluster.get(make_pod("slow"))["metadata"]["uid"])
    await cluster.settle()
    await cluster.deallocate()

    assert (cluster.victims(), cluster.node_of("hot")) == (["slow"], "a")


async def test_a_tenant_reclaims_a_device_from_a_pod_that_outranks_it():
    cluster = await with_gpus("FairShare", a=2)
    spec = {"min": {"gpu.deviceclass.resource.k8s.io/devices": 1}}
    for name in "default", "owner":
        metadata = {"name": "quota", "namespace": name}
        cluster.put({"apiVersion": SIG, "kind": "ElasticQuota", "metadata": metadata, "spec": spec})
    await cluster.add("kept", priority=9)
    await cluster.add("borrower", priority=5)

    await cluster.add("mine", namespace="owner")
    await cluster.deallocate()

    assert (cluster.victims(), cluster.node_of("mine", "owner")) == (["borrower"], "a")


@pytest.mark.parametrize("restarts", [False, True])
async def test_a_preemptor_with_a_choice_leaves_another_the_only_device_that_it_can_use(restarts):
    cluster = await with_gpus(a=3)
    first, second, third = (ask(f"{ATTRIBUTES}.index == {index}") for index in range(3))
    await cluster.add("dear", first, priority=1)
    await cluster.add("cheap", second)
    await cluster.add("any", ask(f"{ATTRIBUTES}.index < 2"), priority=9)
    await cluster.add("choosy", first, priority=9)
    if restarts:
        cluster = cluster.restarted()

    await cluster.add("bystander", third)
    await cluster.deallocate()

    assert [devices_of(cluster.claim(name)) for name in ("any", "choosy")] == [["d1"], ["d0"]]
