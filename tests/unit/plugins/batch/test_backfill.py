"""Room held for a large pod or a gang, on the simulator's clock."""

import pytest

from berth.testing import Harness, make_node, make_pod
from berth.tools.simulate.host import MemoryHost
from berth_plugins.batch.gangs.backfill import Backfill
from tests.support.device_preemption import Devices
from tests.support.devices import ask, make_class, make_slice
from tests.support.gangs import RACK, SIG, annotations, gang, racks
from tests.support.simulated import simulated, timed
from tests.support.unborn import GPU, group, member


def job(name, arrival, duration, *, deadline=None, cpu=1, **spec):
    limit = {"activeDeadlineSeconds": deadline} if deadline else {}
    pod = make_pod(name, requests={"cpu": cpu}, restartPolicy="Never", **limit, **spec)
    return timed(pod, arrival=str(arrival), duration=str(duration))


def whole_cluster(name="big", arrival=1, **options):
    return [timed(p, arrival=str(arrival), duration="50") for p in gang(name, 2, cpu=4, **options)]


async def waits(*pods, plugins=(Backfill,), **options):
    report = await simulated(*map(make_node, "ab"), *pods, plugins=plugins, **options)
    assert report.notes == []
    return {each.pod.partition("/")[2]: each.waited for each in report.placements}


async def test_a_stream_of_small_pods_starves_a_gang_unless_room_is_held():
    stream = [job(f"small-{n}", 10 * n, 35) for n in range(100)]

    starved, held = (
        await waits(*stream, *whole_cluster(), plugins=()),
        await waits(*stream, *whole_cluster()),
    )

    assert (starved["big-0"], held["big-0"]) == (1024, 34)
    assert None not in held.values()


@pytest.mark.parametrize(
    ("newcomer", "waited"),
    [
        ({"deadline": 900}, 0),
        ({"deadline": 901}, 950),
        ({}, 950),
        ({"priority": 5}, 0),
    ],
)
async def test_only_a_pod_that_ends_in_time_or_outranks_the_gang_may_use_the_room(newcomer, waited):
    running = job("running", 0, 1000, deadline=1000)

    found = await waits(running, *whole_cluster(), job("new", 100, 900, **newcomer))

    assert (found["new"], found["big-0"]) == (waited, 999)


async def test_with_no_known_end_only_short_deadlines_are_lent_the_room():
    pods = [job("short", 100, 300, deadline=300), job("long", 100, 301, deadline=301)]

    found = await waits(job("running", 0, 1000), *whole_cluster(), *pods)

    assert (found["short"], found["long"], found["big-0"]) == (0, 950, 999)


async def test_the_nodes_that_will_be_free_first_are_the_ones_held():
    busy = [
        job(f"on-{n}", 0, end, deadline=end, cpu=3, nodeName=n)
        for n, end in zip("abc", (900, 100, 200), strict=True)
    ]

    report = await simulated(
        *map(make_node, "abc"), *busy, *whole_cluster(), job("new", 5, 5000), plugins=[Backfill]
    )

    assert [(p.node in "bc", p.waited) for p in report.placements] == [
        (True, 199),
        (True, 199),
        (False, 0),
    ]


async def test_a_gang_that_could_never_fit_holds_nothing():
    found = await waits(job("running", 0, 100), *gang("huge", 3, cpu=4), job("new", 5, 10))

    assert (found["new"], found["huge-0"]) == (0, None)


async def test_gangs_take_turns_and_a_more_important_one_goes_first():
    stream = [job(f"small-{n}", 10 * n, 35) for n in range(60)]
    gangs = [
        *whole_cluster("first"),
        *whole_cluster("second", 2),
        *whole_cluster("urgent", 3, priority=5, preemptionPolicy="Never"),
    ]

    found = await waits(*stream, *gangs)

    assert [found[f"{name}-0"] for name in ("urgent", "first", "second")] == [32, 84, 133]


@pytest.mark.parametrize(("restarts", "waited"), [("Never", 3596), ("Always", 296)])
async def test_a_hold_that_is_never_met_lapses_and_sooner_behind_a_server(restarts, waited):
    server = make_pod("server", requests={"cpu": 1}, nodeName="a", restartPolicy=restarts)

    found = await waits(
        server, *whole_cluster(), job("new", 5, 10), job("keeps-the-clock-going", 4000, 1)
    )

    assert (found["new"], found["big-0"]) == (waited, None)


async def test_a_hold_is_no_nomination_and_ends_with_its_gang():
    harness, pods = Harness("Backfill"), gang("big", 2, cpu=4)
    harness.put(*map(make_node, "ab"), make_pod("x", requests={"cpu": 1}, nodeName="a"), *pods)
    await harness.settle()
    refused = await harness.schedule(make_pod("small", requests={"cpu": 1}))

    assert refused.rejections == {"node(s) had room held for a waiting gang": 2}
    for decision in harness.decisions[:2]:
        assert decision.message.endswith("Room is held for it.")
        assert (decision.nominated_node, decision.condition, decision.victims) == ("", "", ())

    harness.delete(*pods)
    await harness.settle()
    assert harness.node_of("small")


def stream(prefix="small", **spec):
    return [job(f"{prefix}-{n}", 5 * n, 33, **spec) for n in range(60)]


def holds_of(harness):
    (table,) = harness.plugin("Backfill").tables()
    return {(row["gang"] or row["pod"]).partition("/")[2]: row["nodes"] for row in table.rows}


def running(name, node, cpu=1, **spec):
    return make_pod(name, requests={"cpu": cpu}, nodeName=node, restartPolicy="Never", **spec)


@pytest.mark.parametrize("spec", [{}, {"priority": 5, "preemptionPolicy": "Never"}])
async def test_a_stream_of_small_pods_starves_a_large_one_unless_room_is_held(spec):
    pods = [*stream(), job("big", 11, 50, cpu=4, **spec)]

    starved, held = await waits(*pods, plugins=()), await waits(*pods)

    assert starved["big"] > 290
    assert held["big"] <= 33
    assert None not in held.values()


async def test_large_pods_take_their_turns_by_age():
    large = [job(f"big-{n}", 11 + n, 20, cpu=4 - n / 10) for n in range(4)]

    found = await waits(*stream(), *large)

    starts = [11 + n + found[f"big-{n}"] for n in range(4)]
    assert starts == sorted(starts)
    assert starts[-1] <= 11 + 33 + 3 * 20


async def test_a_pod_that_could_never_fit_or_waits_for_replicas_takes_no_hold_from_another():
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "w", "uid": "w"}
    server = make_pod("server", requests={"cpu": 1}, nodeName="a")
    server["metadata"]["ownerReferences"] = [owner | {"controller": True}]
    harness = Harness("Backfill")
    harness.put(make_node("a"), server, running("batch", "a", 2))

    for name, cpu in ("huge", 5), ("behind-the-server", 4), ("large", 3):
        await harness.schedule(make_pod(name, requests={"cpu": cpu}))

    assert holds_of(harness) == {"large": ["a"]}


@pytest.mark.parametrize(("most", "holders"), [(8, ["a-1", "b-1"]), (1, ["a-1"])])
async def test_each_pool_of_nodes_has_one_hold(most, holders):
    harness = Harness("Backfill", args={"Backfill": {"maxHolds": most}})
    for node in racks(a=2, b=2):
        harness.put(node, running(name := node["metadata"]["name"], name))
    for pool in "ab":
        for number, cpu in (1, 4), (2, 3.5):
            selector = {RACK: pool}
            harness.put(make_pod(f"{pool}-{number}", requests={"cpu": cpu}, nodeSelector=selector))

    await harness.settle()

    assert sorted(holds_of(harness)) == holders


async def test_a_pod_gets_its_turn_on_a_node_that_another_pool_shares():
    tolerant = {"tolerations": [{"operator": "Exists"}]}
    others = [job(f"other-{n}", 1 + 10 * n, 20, cpu=4) for n in range(20)]
    pods = [job("first", 0, 30), *others, job("odd", 2, 20, cpu=3.5, **tolerant)]

    report = await simulated(make_node("a"), *pods, plugins=[Backfill])

    assert next(each.waited for each in report.placements if each.pod == "default/odd") == 48


async def test_pods_of_one_size_hold_nothing_until_another_size_comes():
    harness = Harness("Backfill")
    harness.put(make_node("a"), running("r", "a"))
    harness.put(*(make_pod(f"big-{n}", requests={"cpu": 4}) for n in range(3)))
    await harness.settle()
    assert holds_of(harness) == {}

    harness.advance(60)
    refused = await harness.schedule(make_pod("small", requests={"cpu": 1}))

    assert holds_of(harness) == {"big-0": ["a"]}
    assert refused.rejections == {"node(s) had room held for a waiting pod": 1}


async def test_a_holder_that_comes_to_wait_for_its_quota_gives_up_the_room():
    harness = Harness("FairShare", "Backfill")
    harness.put(make_node("a"), running("r", "a"), first := running("s", "a"), *gang("g", 4))
    await harness.settle()
    await harness.schedule(make_pod("other", namespace="team", requests={"cpu": 1}))
    metadata, spec = {"name": "quota", "namespace": "default"}, {"max": {"cpu": 1}}
    harness.put({"apiVersion": SIG, "kind": "ElasticQuota", "metadata": metadata, "spec": spec})

    harness.delete(first)
    await harness.settle()

    assert (holds_of(harness), harness.node_of("other", "team")) == ({}, "a")


@pytest.mark.parametrize("size", [2, 32])
async def test_the_hold_lies_within_the_gangs_topology(size):
    harness = Harness("Backfill")
    for number, node in enumerate(racks(a=size - 1, b=size + 2)):
        # The rack that is too small will be free first.
        deadline = 100 + number
        harness.put(node, running(n := node["metadata"]["name"], n, activeDeadlineSeconds=deadline))

    harness.put(*gang("g", size, cpu=4, topology=RACK))
    await harness.settle()

    assert sorted(holds_of(harness)["g"]) == sorted(f"b{number}" for number in range(size))


@pytest.mark.parametrize("members", [1, 2])
async def test_work_that_lacks_only_devices_gets_each_that_comes_free(members):
    cluster = Devices("Backfill", args={})
    cluster.put(make_class(), make_node("a"), make_slice("a", 2))
    first = [await cluster.add(f"r{n}", restartPolicy="Never") for n in range(2)]
    notes = annotations("g", 2) if members == 2 else {}
    for number in range(members):
        await cluster.add(f"big-{number}", ask(count=2 // members), annotations=notes)

    for number, pod in enumerate(first):
        await cluster.add(f"small-{number}")
        cluster.advance(60)
        cluster.delete(pod)
        await cluster.deallocate()

    assert (cluster.node_of("big-0"), cluster.victims()) == ("a", [])


async def test_a_member_takes_the_room_that_was_kept_for_it_on_a_held_node():
    harness = Harness("Backfill")
    harness.put(make_node("n"), running("r", "n"), group("a", cpu=3), member("leader", "a", 1))
    await harness.settle()
    await harness.schedule(make_pod("big", requests={"cpu": 2}))
    await harness.schedule(make_pod("small", requests={"cpu": 1}))
    assert holds_of(harness) == {"big": ["n"]}

    assert (await harness.schedule(member("worker", "a", 2))).node == "n"


async def test_members_get_the_devices_that_were_kept_for_them():
    cluster = Devices("Backfill", args={})
    cluster.put(make_class(extendedResourceName=GPU), make_node("n"), make_slice("n", 2))
    cluster.put(group("a", cpu=2, **{GPU: 2}), member("leader", "a", 1))
    await cluster.settle()
    worker = member("worker", "a", 1)
    worker["spec"]["containers"][0]["resources"]["requests"][GPU] = "2"

    await cluster.add("other")

    assert ((await cluster.schedule(worker)).node, cluster.node_of("other")) == ("n", None)


@pytest.mark.parametrize(("waiting", "held"), [(1, "a"), (2, "b")])
async def test_several_large_pods_drain_a_further_node_and_keep_to_it(waiting, held):
    harness, first = Harness("Backfill"), running("first", "b", 2)
    harness.put(*map(make_node, "ab"), running("large", "a", 4), first, running("second", "b", 2))
    harness.put(*(make_pod(f"big-{n}", requests={"cpu": 4}) for n in range(waiting)))
    await harness.schedule(make_pod("other", requests={"cpu": 3}))
    assert holds_of(harness) == {"big-0": [held]}

    harness.put(make_node("c"), running("c1", "c", 2), running("c2", "c", 2))
    harness.advance(60)
    harness.delete(first)
    await harness.settle()

    assert waiting == 1 or holds_of(harness) == {"big-0": ["b"]}


async def test_a_newer_pod_of_the_same_size_does_not_take_the_holders_room():
    harness, last = Harness("Backfill"), running("last", "a")
    harness.put(make_node("a"), last, make_pod("old", requests={"cpu": 4}))
    await harness.schedule(make_pod("small", requests={"cpu": 1}))

    harness.delete(last)
    await harness.schedule(make_pod("new", requests={"cpu": 4}))

    assert (harness.node_of("old"), harness.node_of("new")) == ("a", None)


async def test_the_holders_message_has_the_hold_as_a_sentence_of_its_own():
    harness, small = Harness("Backfill"), make_pod("small", requests={"cpu": 2})
    harness.put(make_node("n"), make_pod("x", requests={"cpu": 3}, nodeName="n"))
    harness.put(make_pod("large", requests={"cpu": 4}), small)

    assert (await harness.settle())[0].message.endswith("incoming pod. Room is held for it.")


async def test_a_holder_keeps_its_place_ahead_of_later_pods():
    running = [job("x", 0, 1000, deadline=1000, cpu=4), job("y", 0, 100, deadline=2000, cpu=4)]
    later = [job(f"s{n}", 2 + n, 5000) for n in range(4)]
    ending = job("z", 0, 50, cpu=0)

    found = await waits(*running, ending, job("large", 1, 10, cpu=4), *later)

    assert found["large"] == 99


def record_on(harness, pods):
    conditions = (c for p in pods for c in harness.get(p).get("status", {}).get("conditions", ()))
    return next((c for c in conditions if c["type"] == "berth.scheduler/HoldingRoom"), None)


async def passing(harness, *seconds):
    for each in seconds:
        harness.advance(each)
        await harness.settle()
    assert not harness.errors
    return [
        (row["gang"] or row["pod"], row["nodes"])
        for row in next(harness.plugin("Backfill").tables()).rows
    ]


@pytest.mark.parametrize("large", [[job("big", 0, 9, cpu=4)], gang("big", 2, 2)])
async def test_a_new_engine_resumes_a_hold_until_the_same_time(large, monkeypatch):
    monkeypatch.setattr(MemoryHost, "is_live", True)
    cluster = [make_node("a"), job("x", 0, 9, cpu=3, nodeName="a")]
    before, rival = Harness("Backfill"), job("rival", 0, 9, cpu=3)
    before.put(*cluster, *large, rival)
    assert await passing(before, 0, 1) == [("default/big", ["a"])]

    harness = Harness("Backfill")
    harness.advance(3000)
    harness.put(*cluster, job("small", 0, 9), rival, *map(before.get, large))
    assert await passing(harness, 0, 599) == [("default/big", ["a"])]
    assert harness.node_of("small") is None

    assert "default/big" not in dict(await passing(harness, 2, 1))
    assert record_on(harness, large)["status"] == "False"


@pytest.mark.parametrize(
    "message",
    ["{", '{"version":2,"since":9000}', '{"version":1,"since":1,"amounts":{"cpu":{"a":4000}}}'],
)
async def test_a_record_that_is_damaged_or_has_lapsed_holds_nothing(message):
    condition = {"type": "berth.scheduler/HoldingRoom", "status": "True", "message": message}
    large = job("big", 0, 9, cpu=4) | {"status": {"conditions": [condition]}}
    harness = Harness("Backfill")
    harness.advance(9000)
    harness.put(make_node("a"), job("x", 0, 9, cpu=3, nodeName="a"), job("small", 0, 9), large)

    await passing(harness, 0)

    assert harness.node_of("small") == "a"
