"""`berth queues`, the plugins' tables and readings, and explanations of gangs."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner
from prometheus_client import generate_latest

from berth.cli import main
from berth.engine.reports import tables_of
from berth.framework import Plugin, Point, Reading, Table
from berth.telemetry.metrics import Metrics
from berth.testing import Harness, make_node, make_pod
from tests.integration.test_gangs import job
from tests.support.gangs import RACK, annotations, gang, racks
from tests.support.live import configuration

BATCH = Path(__file__).parents[2] / "config" / "batch.yaml"
GATED = {"schedulingGates": [{"name": "admission"}]}


@pytest.fixture
def berth(tmp_path):
    def save(name, content):
        (tmp_path / name).write_text(json.dumps(content))
        return str(tmp_path / name)

    def run(command, objects, *flags):
        path = save("cluster.json", {"apiVersion": "v1", "kind": "List", "items": objects})
        source = path if command == "simulate" else f"--from={path}"
        flags = [save(f"{f['kind']}.json", f) if isinstance(f, dict) else f for f in flags]
        result = CliRunner().invoke(main, [command, source, *flags], catch_exceptions=False)
        assert result.stdout, result.stderr
        return json.loads(result.stdout) if "json" in flags else result.stdout

    return run


def test_gangs_are_listed_in_the_queues_order_with_reasons_and_the_hold(berth):
    plugins = {"multiPoint": {"enabled": [{"name": "Backfill"}]}}
    config = configuration(profiles=[{"schedulerName": "berth", "plugins": plugins}])
    *free, last = gang("partly", 2)
    objects = [
        make_node("n"),
        make_pod("running", requests={"cpu": 3}, nodeName="n", priority=9),
        *gang("gated", 2, **GATED),
        *gang("short", 3, pods=2),
        *gang("[red]\x1b", 1),
        *free,
        last | {"spec": last["spec"] | GATED},
        *gang("urgent", 3, priority=5),
    ]

    tables = berth("queues", objects, "--config", config, "-o", "json")["tables"]
    text = berth("queues", objects, "--config", config)

    expected = [
        (1, 0, "urgent", "1 of the 3 members that it needs fit"),
        (2, 3, "short", "not all exist yet"),
        (3, 5, "[red]\x1b", "room held for a waiting gang"),
        (4, 6, "partly", "waits for its member partly-1"),
        (None, None, "gated", "admission"),
    ]
    for row, (place, ahead, name, saying) in zip(tables["gangs"], expected, strict=True):
        assert (row["place"], row["pods_ahead"], row["gang"]) == (place, ahead, f"default/{name}")
        assert saying in row["reason"]
        assert saying in text
    assert tables["holds"] == [{"gang": "default/urgent", "nodes": ["n"], "free_in_seconds": None}]
    assert "[red]\\x1b" in text
    assert "\x1b" not in text


def test_with_fair_share_the_tenant_that_uses_less_goes_first(berth):
    objects = [
        make_node("n"),
        make_pod("running", requests={"cpu": 3}, nodeName="n"),
        *gang("early", 2),
        *gang("late", 2, namespace="other"),
    ]

    tables = berth("queues", objects, f"--config={BATCH}", "-o", "json")["tables"]

    assert [row["gang"] for row in tables["gangs"]] == ["other/late", "default/early"]
    tenants = {row["tenant"]: (row["use"], row["debt"]) for row in tables["tenants"]}
    assert tenants == {"default": (0.75, None), "other": (0, None)}


def test_a_simulation_reports_the_gangs_left_waiting(berth):
    objects = [make_node("n"), *gang("first", 3), *gang("second", 3)]

    (row,) = berth("simulate", objects, "-o", "json")["tables"]["gangs"]

    assert (row["gang"], row["waiting"]) == ("default/second", 3)
    assert "Waiting gangs" in berth("simulate", objects)


class Reporter(Plugin):
    api_version = 1
    extension_points = {Point.PRE_FILTER}
    given = ()

    def pre_filter(self, attempt):
        return None

    def readings(self):
        return self.given

    def tables(self):
        yield Table("mine", [{"not JSON": object()}])


@pytest.mark.parametrize(
    "given",
    [
        None,
        [Reading("scheduler_pending_pods", "", {}, 77)],
        [Reading("berth_failed_attempts_total", "", {}, 77)],
        [Reading("no spaces", "", {}, 77)],
        [Reading("mine", "", {"label": 1}, 77)],
        [Reading("mine", "", {"label": "\ud800"}, 77)],
        [Reading("mine", "", {}, "many")],
    ],
)
async def test_a_bad_reading_is_logged_once_and_spoils_no_scrape(given):
    harness, errors = Harness(Reporter), []
    harness.plugin("Reporter").given = given
    metrics = Metrics(harness._engine, dict, errors.append)

    scrapes = [generate_latest(metrics.registry).decode() for _ in range(2)]

    assert 'berth_gangs{state="waiting"} 0.0' in scrapes[1]
    assert " 77.0" not in scrapes[1]
    assert len(errors) == 1


async def test_readings_follow_a_reload_and_a_series_counts_once():
    metrics, reloaded = Metrics(Harness()._engine, dict, pytest.fail), Harness(Reporter)
    reloaded.plugin("Reporter").given = [Reading("mine", "", {}, value) for value in (1, 2)]

    metrics.follow(reloaded._engine)

    lines = generate_latest(metrics.registry).decode().splitlines()
    assert [line for line in lines if line.startswith("mine")] == ["mine 1.0"]


async def test_a_bad_table_costs_no_other():
    errors = []

    assert tables_of(Harness(Reporter)._engine, errors.append) == {"gangs": []}
    assert "Reporter.tables" in str(errors[0])


def test_a_job_that_is_a_gang_is_explained_whole(berth):
    def explain(size):
        workload = job("train", size, annotations=annotations("train", size))
        return berth("explain", [make_node("n")], "-f", workload, "-o", "json")

    fits, too_large = explain(4), explain(5)

    assert (fits["outcome"], len(fits["gang"]["placements"])) == ("fits", 4)
    assert (too_large["gang"]["needed"], len(too_large["gang"]["placements"])) == (5, 4)
    assert too_large["groups"][0]["reasons"][0]["reasons"] == ["Insufficient cpu"]


def test_changes_are_enough_for_the_whole_gang(berth):
    nodes = [make_node(name) for name in "abc"]
    for node in nodes[1:]:
        node["spec"] = {"unschedulable": True}
    objects = [*nodes, *gang("g", 3, cpu=4)]

    found = berth("explain", objects, "g-0", "-o", "json")
    text = berth("explain", objects, "g-0")

    assert ["uncordon b", "uncordon c"] in [sorted(each["steps"]) for each in found["changes"]]
    assert text.startswith("default/g-0 waits, since gang default/g cannot be placed.")
    assert "3 waiting, 3 needed, 1 with room, on a." in text


def test_a_member_that_does_not_get_its_best_node_is_told_why(berth):
    sizes = {"large": 5, "small": 4}
    nodes = [make_node(name, allocatable={"cpu": cpus}) for name, cpus in sizes.items()]
    objects = [*nodes, *gang("g", 2, cpu=3)]

    found = [berth("explain", objects, name, "-o", "json") for name in ("g-0", "g-1")]

    is_told = {each["node"]: "for this pod alone" in " ".join(each["notes"]) for each in found}
    assert is_told == {"large": False, "small": True}


def test_a_change_to_the_pod_is_made_to_its_like_and_within_the_domain(berth):
    nodes = racks(a=3, b=1)
    for node in nodes[:3]:
        node["spec"] = {"taints": [{"key": "gpu", "effect": "NoSchedule"}]}

    found = berth("explain", [*nodes, *gang("g", 3, cpu=4, topology=RACK)], "g-0", "-o", "json")

    (step,) = found["changes"][0]["steps"]
    assert "tolerat" in step
    assert found["changes"][0]["feasible_nodes"] == 3
