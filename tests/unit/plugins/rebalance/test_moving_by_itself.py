"""The plans that the daemon makes."""

from berth.framework import ApiError
from berth.testing import make_node
from tests.support.bench import Bench


def scattered(**args):
    """Each of four nodes has one pod, and one would hold them all."""
    bench = Bench(**{"goals": ["pack"], "intervalSeconds": 60, "minPodAgeSeconds": 0} | args)
    bench.add_nodes(a=4, b=4, c=4, d=4)
    bench.deploy("web", "a", "b")
    bench.deploy("api", "c", "d")
    return bench


async def test_without_goals_nothing_moves():
    bench = Bench()
    bench.add_nodes(a=4, b=4)
    bench.deploy("web", "a", "b")

    await bench.run(3600, step=300)

    assert bench.plans == bench.evicted == []


async def test_it_plans_once_an_interval_and_leaves_a_settled_cluster_alone():
    bench = scattered()

    await bench.run(55, step=5)
    assert bench.plans == []
    await bench.run(300, step=5)

    (plan,) = bench.plans
    assert (plan["status"]["phase"], len(bench.evicted), len(bench.nodes())) == ("Succeeded", 3, 1)
    await bench.assert_sound()


async def test_limits_spread_the_moves_over_plans_and_waves():
    bench = scattered(maxMoves=2, maxMovesPerWave=1)

    await bench.run(200, step=5)

    statuses = [each["status"] for each in bench.plans]
    assert [(each["moved"], each["wave"]) for each in statuses] == [(2, 2), (1, 1)]
    await bench.assert_sound()


async def test_young_pods_are_left_alone():
    bench = scattered(minPodAgeSeconds=600)

    await bench.run(570, step=30)
    assert bench.plans == []

    await bench.until(lambda: bench.evicted)
    await bench.assert_sound()


async def test_it_begins_only_in_a_window_and_begins_no_wave_after_it():
    window = {"start": "09:10", "end": "09:12", "days": ["Mon"]}
    bench = scattered(windows=[window], timeZone="Asia/Tokyo", maxMovesPerWave=1)
    bench.starts = False

    await bench.run(590, step=10)
    assert bench.plans == []
    await bench.run(140, step=10)
    bench.starts = True

    status = await bench.end_of(*bench.plans)
    assert (status["moved"], status["message"]) == (1, "Stopped, since its time window has closed.")
    await bench.assert_sound()


async def test_a_node_where_a_replacement_never_became_ready_is_sent_no_more_until_it_does():
    bench = Bench(goals=["drain"], intervalSeconds=60, minPodAgeSeconds=0, maxMovesPerWave=1)
    bench.put(make_node("old", unschedulable=True), make_node("broken"))
    bench.deploy("web", "old", "old")
    bench.deploy("api", "old", "old")
    bench.starts = False

    await bench.run(900, step=15)

    assert (len(bench.evicted), len(bench.plans)) == (1, 1)
    bench.starts = True
    await bench.until(lambda: bench.nodes() == {"broken": 4})
    await bench.assert_sound()


async def test_it_keeps_its_last_ten_plans_and_everybody_elses():
    bench = scattered(goals=["drain"], intervalSeconds=5, keepEmptySeconds=0)
    theirs = bench.submit("spread")
    seen = {}

    for _ in range(13):
        name = next(iter(bench.nodes()))
        bench.host.amend(("v1", "Node", "", name), {"spec": {"unschedulable": True}})
        await bench.until(lambda: name not in bench.nodes() and bench.is_settled())  # noqa: B023
        await bench.run(1)
        bench.add_nodes(**{name: 4})
        seen |= dict.fromkeys(each["metadata"]["name"] for each in bench.plans)

    kept = [each["metadata"]["name"] for each in bench.plans]
    assert (len(seen), kept) == (14, [theirs["metadata"]["name"], *[*seen][-11:]])


async def test_it_says_when_it_may_not_create_a_plan():
    async def refuse(*_):
        raise ApiError(404, "not found")

    bench = scattered()
    bench.host.create = refuse

    await bench.run(70, step=10)

    (remark,) = bench.remarks
    assert (remark.is_warning, bench.evicted) == (True, [])
    assert "manifests/chart/crds" in remark.message
