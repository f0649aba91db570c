"""Room held for a gang, on the simulator's clock."""

import pytest

from berth.testing import Harness, make_node, make_pod
from berth_plugins.batch.gangs.backfill import Backfill
from tests.support.gangs import gang
from tests.support.simulated import simulated, timed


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
