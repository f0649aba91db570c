"""The goal `load`, and what readings keep the other goals from doing."""

import json

import pytest
from aiohttp import web
from click.testing import CliRunner

from berth.cli import main
from berth.config.load import load_configuration
from berth.inputs.kinds import watched_by
from berth.inputs.snapshot.allow_list import AllowList
from berth.testing import make_node
from berth_plugins.rebalance.objects import PLANS
from tests.support.hot_nodes import NOW, Site, moves_of, planned, replica, under_disk_pressure
from tests.support.load import date, node_metrics, pod_metrics, serving
from tests.support.rebalancing import CONFIG
from tests.support.simulated import as_item

HOT = {"hot": {"a": 0.45, "b": 0.3, "c": 0.15}, "warm": {"d": 0.6}, "cool": {"e": 0.1}}
# The daemon samples, and its own turn to plan never comes.
FOLLOWING = {"Rebalance": {"goals": ["load"], "intervalSeconds": 10**6}}


def apart(app, key="kubernetes.io/hostname"):
    term = {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key}
    preferred = [{"weight": 1, "podAffinityTerm": term}]
    return {
        "affinity": {
            "podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}
        }
    }


async def minutes_pass(harness, site, minutes, **more):
    for _ in range(minutes):
        harness.advance(63)
        harness.put(*site.readings(at=harness.plugin("Rebalance").context.wall_time(), **more))
        await harness.settle()
    assert not harness.errors


async def test_one_move_relieves_a_node_and_leaves_the_load_most_even():
    plan = await planned(Site(HOT).harness())

    assert moves_of(plan) == {"a": "cool"}
    assert plan.course.moves[0].reason == "since hot uses 90% of its CPU"
    assert (plan.before["hot_nodes"], plan.after["hot_nodes"]) == (1, 0)
    assert (plan.before["highest_cpu_percent"], plan.after["highest_cpu_percent"]) == (90, 60)
    assert not plan.blocked


async def test_a_node_that_is_short_of_memory_loses_the_pod_that_uses_it():
    site = Site({"hot": {"busy": (0.5, 0.05), "big": (0.01, 0.45), "b": (0.01, 0.4)}, "x": {}})

    assert moves_of(await planned(site.harness())) == {"big": "x"}


@pytest.mark.parametrize("other", [(0.5, 0.1), (0.1, 0.7)])
async def test_no_node_is_made_hot_in_any_resource(other):
    site = Site({"hot": {"a": (0.6, 0.2), "b": (0.3, 0.2)}, "x": {"c": other}})
    plan = await planned(site.harness())

    assert not plan.course.moves
    assert plan.blocked["default/a"] == (
        "hot uses 90% of its CPU, but each node with room for it would go against the thresholds "
        "on load"
    )


@pytest.mark.parametrize(("small", "moves"), [(0.01, 0), (0.06, 2)])
async def test_a_node_that_stays_hot_loses_only_pods_that_matter(small, moves):
    site = Site({"hot": {"a": small, "b": small}, "x": {}}, rest={"hot": 0.98 - 2 * small})
    plan = await planned(site.harness())

    assert len(plan.course.moves) == moves
    assert all("would not help enough" in each for each in plan.blocked.values())


async def test_many_small_pods_move_if_together_they_cool_it_or_the_limit_is_reached():
    site = Site({"hot": {f"p{n}": 0.02 for n in range(12)}, "x": {}}, rest={"hot": 0.73})

    assert len((await planned(site.harness())).course.moves) == 9
    assert len((await planned(site.harness(), max_moves=3)).course.moves) == 3


async def test_evening_out_acts_below_the_absolute_threshold():
    site = Site({"x": {"a": 0.2, "b": 0.2, "c": 0.2}, "y": {"d": 0.2}, "z": {"e": 0.2}, "new": {}})

    assert not (await planned(site.harness())).course.moves
    assert moves_of(await planned(site.harness(), cpu_above_mean=16)) == {"a": "new"}


async def test_an_empty_node_is_a_last_resort_and_one_just_emptied_is_none():
    site = Site({"hot": {"a": 0.5, "b": 0.4}, "used": {"c": 0.3}, "empty": {}})
    assert moves_of(await planned(site.harness())) == {"b": "used"}

    site.use["c"] = 0.7, 0.01
    harness = site.harness()
    assert set(moves_of(await planned(harness)).values()) == {"empty"}

    harness.put(ended_plan(emptied=["empty"], at=NOW - 100))
    assert not (await planned(harness)).course.moves


def ended_plan(at, emptied=(), moves=()):
    return {
        "apiVersion": PLANS.api_version,
        "kind": PLANS.kind,
        "metadata": {"name": "earlier"},
        "spec": {"request": {"goal": "pack"}, "course": {"moves": moves}},
        "status": {"phase": "Succeeded", "emptied": emptied, "keepEmptyUntil": at + 900},
    }


async def test_it_breaks_no_rule_that_is_met():
    layout = {"hot": {"a-1": 0.5, "b": 0.35}, "cool": {"a-2": 0.1}}
    specs = {"a": apart("a"), "b": {"nodeSelector": {"kubernetes.io/hostname": "hot"}}}

    assert moves_of(await planned(Site(layout).harness()))
    plan = await planned(Site(layout, specs=specs).harness())
    assert not plan.course.moves
    assert "anti-affinity" in plan.blocked["default/a-1"]


@pytest.mark.parametrize(
    "readings",
    [
        {"at": NOW - 181},
        {"without": ["hot"]},
        {"without": ["cool", "warm"]},
        {"without": ["a", "b", "c"]},
    ],
)
async def test_stale_or_missing_readings_move_nothing(readings):
    assert not (await planned(Site(HOT).harness(**readings))).course.moves


@pytest.mark.parametrize("text", ["lots", "-1", "", "1e300", "nann"])
async def test_a_reading_that_is_not_valid_is_missing(text):
    harness = Site(HOT).harness()
    harness.put(node_metrics("cool", text, at=NOW), pod_metrics("c", text, at=NOW))

    assert not (await planned(harness)).course.moves


async def test_pods_readings_make_no_node_hot_that_its_own_shows_to_be_cool():
    harness = Site(HOT).harness()
    harness.put(node_metrics("hot", 0.5, at=NOW))

    assert not (await planned(harness)).course.moves


async def test_a_new_pods_requests_make_no_node_hot_but_keep_pods_off_it():
    site = Site({"x": {"a": 0.3, "b": 0.3}, "y": {"c": 0.1}})
    new = replica("new", "x", cpu="3") | {"status": {"startTime": date(NOW - 5)}}
    harness = site.harness()
    harness.put(new)
    assert not (await planned(harness)).course.moves

    site.rest["x"], new["spec"]["nodeName"] = 0.3, "y"
    harness = site.harness()
    assert moves_of(await planned(harness))
    harness.put(new)
    assert not (await planned(harness)).course.moves


async def test_only_heat_that_has_lasted_counts():
    site = Site(HOT)
    harness = site.harness(args=FOLLOWING)
    await harness.settle()
    await minutes_pass(harness, site, 4)
    assert not (await planned(harness, hot_for=300)).course.moves
    await minutes_pass(harness, site, 1)
    assert moves_of(await planned(harness, hot_for=300)) == {"a": "cool"}

    site.use["a"] = 0.1, 0.01
    await minutes_pass(harness, site, 1)
    site.use["a"] = 0.45, 0.01
    await minutes_pass(harness, site, 5)
    assert not (await planned(harness, hot_for=300)).course.moves
    assert (await planned(harness)).course.moves
    await minutes_pass(harness, site, 1)
    assert (await planned(harness, hot_for=300)).course.moves


async def test_a_source_that_repeats_one_reading_shows_nothing_lasting():
    harness = Site(HOT).harness(args={"Rebalance": FOLLOWING["Rebalance"] | {"hotForSeconds": 60}})
    for _ in range(8):
        await harness.settle()
        harness.advance(15)

    assert not (await planned(harness, hot_for=60)).course.moves


@pytest.mark.parametrize("is_gone", [False, True])
async def test_a_pod_that_has_just_moved_counts_on_its_new_node_alone(is_gone):
    site = Site(
        {"x": {"a-1": 0.5, "b": 0.2, "c": 0.2}, "y": {"d": 0.15}, "z": {"e": 0.25}},
        rest={"z": 0.6},
    )
    harness = site.harness(args=FOLLOWING)
    await harness.settle()
    harness.advance(20)
    old = site.pods["a-1"]
    old["metadata"]["deletionTimestamp"] = date(NOW + 50)
    harness.put(old, replica("a-2", "y") | {"status": {"startTime": date(NOW + 20)}})
    if is_gone:
        harness.delete(old, pod_metrics("a-1", 0))
    plan = await planned(harness)

    # By the readings x is hot, and y has room for e.
    assert plan.before["hot_nodes"] == 1
    assert moves_of(plan) == {"e": "x"}
    assert plan.after["highest_cpu_percent"] == 65
    harness.put(make_node("x", unschedulable=True))
    assert not (await planned(harness)).course.moves


async def test_a_command_does_not_trust_a_reading_from_before_the_last_plan_ended():
    move = {"pod": "default/gone", "uid": "gone", "from": "hot", "to": "warm", "wave": 1}
    for ended_at, is_trusted in (NOW - 5, False), (NOW - 20, True):
        harness = Site(HOT).harness()
        harness.put(ended_plan(ended_at, moves=[move]))
        assert bool((await planned(harness)).course.moves) == is_trusted


@pytest.mark.parametrize(("since", "moves"), [(NOW - 601, 2), (NOW - 300, 0), (None, 0)])
async def test_lasting_disk_pressure_needs_no_readings(since, moves):
    site = Site({"full": {"a": 0.1, "b": 0.1}, "new": {"c": 0.1}, "x": {"d": 0.5}})
    site.nodes["full"] = under_disk_pressure("full", since)
    site.nodes["new"] = under_disk_pressure("new", NOW - 10)
    plan = await planned(site.harness(at=NOW - 1000))

    assert list(moves_of(plan).values()) == ["x"] * moves


async def test_the_rest_of_a_plan_is_given_up_once_the_readings_change():
    site = Site(HOT)
    course = (await planned(site.harness())).course
    assert not (await planned(site.harness(), course=course)).problem

    site.use["e"] = 0.5, 0.01
    assert (await planned(site.harness(), course=course)).problem == "cool would become hot"
    checked = await planned(site.harness(without=["cool"]), course=course)
    assert checked.problem == "hot or cool has no recent reading"
    site.use["b"] = 0.1, 0.01
    assert (await planned(site.harness(), course=course)).problem == "hot is no longer hot"


@pytest.mark.parametrize(("without", "freed"), [("", 0), ("ab", 0), ("xy", 1)])
async def test_pack_makes_no_node_hot_where_there_are_readings(without, freed):
    site = Site({"x": {"a": 0.5}, "y": {"b": 0.4}})

    assert len((await planned(site.harness(without=without), "pack")).course.empties) == freed
    assert len((await planned(site.harness(without=without), "pack", cpu=99)).course.empties) == 1


async def test_spread_and_defragment_make_no_node_hot():
    site = Site(
        {"x": {"a-1": 0.3, "a-2": 0.3}, "y": {"b": 0.6}},
        specs={"a": apart("a") | {"cpu": "1"}, "b": {"cpu": "2"}},
    )
    harness = site.harness()
    harness.put(replica("large", "", cpu="3") | {"status": {}})

    for goal in "spread", "defragment":
        assert not (await planned(harness, goal)).course.moves
        assert (await planned(harness, goal, cpu=100)).course.moves


async def test_a_drain_prefers_a_cool_node_and_takes_a_hot_one_if_it_must():
    site = Site({"x": {"a": 0.4, "b": 0.4}, "y": {"c": 0.3}, "z": {}}, rest={"z": 0.7})

    assert len(moves_of(await planned(site.harness(), "drain", nodes=("x",)))) == 2
    site.use["b"] = 0.01, 0.01
    assert moves_of(await planned(site.harness(), "drain", nodes=("x",)))["a"] == "y"


async def test_no_pod_is_sent_to_a_node_that_heat_refuses():
    site = Site({"x": {"a": 0.05}, "y": {"b": 0.6}})
    harness = site.harness("Heat", args={"Heat": {"threshold": 0.5, "weights": {"cpu": 1}}})
    await harness.settle()
    plan = await planned(harness, "drain", nodes=("x",))

    assert plan.blocked == {
        "default/a": "each node with room for it would go against Heat's filter"
    }


async def test_prometheus_gives_throttling_and_pods_use(monkeypatch):
    site, waiting = Site({"x": {"a": 0.3, "b": 0.3}, "y": {"c": 0.1}}), {"x": 0.4, "y": 0.0}

    async def answer(request):
        query = (await request.post())["query"]
        is_memory = "memory" in query
        if "container" in query:
            size = 32 * 2**30 if is_memory else 4
            found = [
                ({"namespace": "default", "pod": n}, size * use[is_memory])
                for n, use in site.use.items()
            ]
        elif "pressure" in query:
            found = [({"instance": f"{name}:9100"}, share) for name, share in waiting.items()]
        else:
            found = [({"node": name}, site.load(name)[is_memory]) for name in site.nodes]
        result = [{"metric": labels, "value": [NOW, str(value)]} for labels, value in found]
        return web.json_response({"data": {"result": result}})

    async def plan():
        provider = {"type": "Prometheus", "address": f"http://{address}"}
        harness = site.harness("Heat", args={"Heat": {"metricProvider": provider}}, at=0)
        monkeypatch.setattr(harness._host, "is_live", True)
        return await planned(harness)

    async with serving(answer) as address:
        (move,) = (await plan()).course.moves
        assert (move.source, move.to) == ("x", "y")
        assert move.reason == "since x uses 60% of its CPU, and is throttled 40% of the time"

        # It would be no better off there.
        site.use["c"] = 0.35, 0.01
        assert not (await plan()).course.moves
        site.use["c"], waiting["y"] = (0.1, 0.01), 0.3
        assert not (await plan()).course.moves


def command(tmp_path, manifests, *flags):
    path = tmp_path / "cluster.json"
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": manifests}))
    flags = "--goal=load", f"--from={path}", "--allow=OnlyReplica", "-ojson", *flags
    return CliRunner().invoke(main, ["rebalance", *flags], catch_exceptions=False)


def test_the_command_reads_files_and_says_what_it_lacks(tmp_path):
    site = Site(HOT)

    def answer(manifests, *flags):
        found = json.loads(command(tmp_path, manifests, *flags).stdout)
        return [each["pod"] for each in found["moves"]], " ".join(found["notes"])

    assert answer(site.manifests()) == (["default/a"], "")
    assert answer(site.manifests(), "--hot-cpu=95") == ([], "")
    assert "so they are left out: warm." in answer(site.manifests(without=["warm"]))[1]
    moves, notes = answer(site.manifests(without=[*site.nodes, *site.pods]))
    assert not moves
    assert "No node has a recent reading" in notes


def test_a_snapshot_keeps_the_readings(tmp_path):
    kept = AllowList(watched_by(load_configuration(CONFIG)))
    trimmed = [json.loads(kept.trim(as_item(each))) for each in Site(HOT).manifests()]

    assert len(json.loads(command(tmp_path, trimmed).stdout)["moves"]) == 1


@pytest.mark.parametrize("flag", ["--hot-cpu=0.8", "--hot-memory=nan", "--hot-disk-pressure=soon"])
def test_a_threshold_that_makes_no_sense_is_refused(tmp_path, flag):
    result = command(tmp_path, Site(HOT).manifests(), flag)

    assert result.exit_code == 2
    assert "--hot" in result.stderr
