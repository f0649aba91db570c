"""`berth simulate`, as a user runs it."""

import json

import pytest
import yaml
from click.testing import CliRunner

from berth.cli import main
from berth.testing import make_node, make_pod
from tests.support.live import configuration
from tests.support.storage import ZONE

SPREAD = {
    "maxSkew": 1,
    "topologyKey": ZONE,
    "whenUnsatisfiable": "DoNotSchedule",
    "labelSelector": {"matchLabels": {"app": "web"}},
}


def deployment(replicas, **spec):
    pod = make_pod("", requests={"cpu": 1}, **spec)
    template = {"metadata": {"labels": {"app": "web"}}, "spec": pod["spec"]}
    selector = {"matchLabels": {"app": "web"}}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "web"},
        "spec": {"replicas": replicas, "selector": selector, "template": template},
    }


@pytest.fixture
def simulate(tmp_path):
    def run(manifests, *flags):
        nodes = [make_node(zone, labels={ZONE: zone}) for zone in "ab"]
        (tmp_path / "in.yaml").write_text(yaml.safe_dump_all([*nodes, *manifests]))
        return CliRunner().invoke(main, ["simulate", str(tmp_path / "in.yaml"), *flags])

    return run


def report_of(result):
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


@pytest.mark.parametrize(
    ("flags", "placed", "pending"),
    [
        ([], 8, 2),
        (["--add-nodes=a=1"], 10, 0),
        (["--drain=a"], 4, 6),
        (["--drain=a", "--add-nodes=a=2"], 10, 0),
        (["--lose-zone=b"], 4, 6),
        (["--scale=deploy/web=3"], 3, 0),
    ],
)
def test_what_ifs(simulate, flags, placed, pending):
    summary = report_of(simulate([deployment(10)], "-o", "json", *flags))["summary"]

    assert (summary["placed"], summary["pending"]) == (placed, pending)


def test_a_lost_zone_still_counts_for_a_hard_spread(simulate):
    web = deployment(4, topologySpreadConstraints=[SPREAD])

    report = report_of(simulate([web], "--lose-zone=b", "-o", "json"))

    assert report["summary"]["placed"] == 1
    assert "topology spread" in report["placements"][-1]["message"]


def test_further_replicas_evict_nobody_and_are_not_in_the_report(simulate):
    humble = make_pod("humble", requests={"cpu": 2}, nodeName="a", priority=-1)

    report = report_of(simulate([humble, deployment(1)], "--fit=deployment/web", "-o", "json"))

    assert report["fit"]["more_replicas"] == 5
    assert report["fit"]["message"] == "0/2 nodes are available: 2 Insufficient cpu."
    assert report["summary"]["utilisation"]["cpu"]["requested"] == 3000


def test_each_workload_to_fit_is_counted_alone(simulate):
    big = deployment(0) | {"metadata": {"name": "big"}}
    big["spec"]["template"]["spec"] = make_pod("", requests={"cpu": 3})["spec"]
    flags = "--fit=deploy/web", "--fit=deploy/big"

    report = report_of(simulate([deployment(1), big], *flags, "-o", "json"))
    text = simulate([deployment(1), big], *flags).stdout

    counts = [(each["workload"], each["more_replicas"]) for each in report["fits"]]
    assert counts == [("deploy/web", 7), ("deploy/big", 2)]
    assert report["fit"] == report["fits"][-1]
    assert "deploy/web that fit: 7" in text
    assert "deploy/big that fit: 2" in text


def test_the_table_keeps_text_from_files_as_text(simulate):
    gated = make_pod("gated", schedulingGates=[{"name": "[bold]\x1b[2J"}])

    result = simulate([deployment(9), gated], "--fit=deploy/web")

    assert "Placed 8 of 10 pods. 2 of 2 nodes are in use." in result.stdout
    assert "[bold]\\x1b[2J" in result.stdout
    assert "a: 4, b: 4" in result.stdout
    assert "More replicas of deploy/web that fit: 0" in result.stdout


def test_extenders_are_left_out_with_a_note(simulate, tmp_path):
    extender = {"urlPrefix": "http://127.0.0.1:1", "filterVerb": "filter"}
    (tmp_path / "config.json").write_text(json.dumps(configuration(extenders=[extender])))

    result = simulate([deployment(1)], f"--config={tmp_path / 'config.json'}", "-o", "json")

    assert report_of(result)["summary"]["placed"] == 1
    assert "extenders were not asked" in result.stderr


@pytest.mark.parametrize(
    "flag", ["--add-nodes=a", "--drain=c", "--fit=deploy/wbe", "--lose-zone=z", "--run-for=0s"]
)
def test_a_bad_what_if_exits_2(simulate, flag):
    result = simulate([deployment(1)], flag)

    assert (result.exit_code, result.stdout) == (2, "")
    assert "Error: " in result.stderr
