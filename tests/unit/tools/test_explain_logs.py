"""`berth explain --logs`, on lines from the daemon's own logger."""

import gzip
import json
import logging

import pytest
import structlog
from click.testing import CliRunner

from berth.cli import main
from berth.config.load import load_configuration
from berth.telemetry import logs
from berth.telemetry.identity import identify
from berth.testing import make_node, make_pod
from berth.tools.simulate.host import MemoryHost
from tests.support.explain import existing, run

FORMATS = {"json": (False, False), "text": (True, False), "coloured": (True, True)}


class Lines(list):
    def info(self, line):
        self.append(line.decode() if isinstance(line, bytes) else line)


def web(uid):
    pod = existing(make_pod("web", requests={"cpu": 4}))
    return pod | {"metadata": pod["metadata"] | {"uid": uid}}


@pytest.fixture
async def log(monkeypatch, tmp_path):
    """One `web` waits, is bound and is preempted. A second then waits."""
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    monkeypatch.setattr(logging, "basicConfig", lambda **_: None)
    monkeypatch.setattr(logging, "captureWarnings", lambda _: None)
    host = MemoryHost(load_configuration(None))
    urgent = make_pod("web-2", requests={"cpu": 4}, priority=10)
    for each in (
        make_node("small", allocatable={"cpu": 1}),
        web("old"),
        make_node("n"),
        urgent,
        web("new"),
    ):
        host.store(each)
        host.time += 60
        await host.settle()
    await host.close()
    settings = structlog.get_config()

    def written(style="json"):
        lines, (console, colors) = Lines(), FORMATS[style]
        logs.configure_logging(lines, console=console, colors=colors, verbosity=0)
        monkeypatch.setattr(logs, "log", structlog.get_logger())
        logs.log.info("ready", note="default/web")
        for decision in host.decisions:
            logs.log_decision(decision, identify(decision.pod))
        return lines

    yield written
    structlog.configure(**settings)


def ask(data, *flags):
    data = data if isinstance(data, bytes) else "\n".join(data)
    arguments = ["explain", "--logs=-", *(flags or ["web", "-ojson"])]
    return CliRunner().invoke(main, arguments, input=data, catch_exceptions=False)


def nodes(found):
    return [[each["node"] for each in pod["decisions"]] for pod in found["logged"]]


@pytest.mark.parametrize("style", FORMATS)
@pytest.mark.parametrize("prefix", ["", "[pod/berth-1/berth] 2026-03-04T05:06:07.123456789Z "])
def test_each_format_gives_the_decisions_of_each_uid(log, style, prefix):
    lines = [prefix + each for each in log(style)]

    result = ask(lines)

    found = json.loads(result.stdout)
    assert (result.exit_code, nodes(found)) == (1, [[None, "n"], [None]])
    waited, bound = found["logged"][0]["decisions"]
    assert waited["message"].startswith("0/1 nodes are available: 1 Insufficient cpu.")
    assert (bound["feasible_nodes"], bound["top_nodes"][0]["node"]) == (1, "n")
    assert bound["replica"] == ("berth-1" if prefix else None)
    assert (bound["time"] is None) == (style != "json" and not prefix)
    assert "bound to n" in ask(lines, "web").stdout


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.encode("utf-8-sig"),
        lambda text: gzip.compress(text.encode()),
        lambda text: b"error: \xff\xfe {web\n" + b"[" * 5000 + b"web\n" + text.encode(),
        lambda text: "\n".join(reversed(text.split("\n") * 2)).encode(),
    ],
)
def test_however_the_file_was_saved(log, save):
    found = json.loads(ask(save("\n".join(log()))).stdout)

    assert nodes(found) == [[None, "n"], [None]]
    assert [(e["preemptor"], e["node"]) for e in found["evictions"]] == [("default/web-2", "n")]
    assert not any("Left out" in each for each in found["notes"])


@pytest.mark.parametrize("style", ["json", "text"])
def test_a_cut_line_is_named_and_spoils_no_other(log, style):
    ready, first, *rest = log(style)

    found = json.loads(ask([ready, first[:-40] + rest[0], *rest[1:]]).stdout)

    assert nodes(found) == [["n"], [None]]
    assert "1 line on this pod, cut short or reformatted. The first is stdin:2" in found["notes"][0]


@pytest.mark.parametrize(("uid", "subjects"), [("old", [True, False]), ("other", [False, False])])
def test_with_a_cluster_only_the_present_pods_decision_is_its_record(log, tmp_path, uid, subjects):
    lines = log()
    for name, part in ("a", lines[:2]), ("b", lines[2:]):
        (tmp_path / name).write_text("\n".join(part))

    result = run(
        [make_node("n"), web(uid)], "web", "-ojson", *(f"--logs={tmp_path / n}" for n in "ba")
    )

    found = json.loads(result.stdout)
    assert [each["is_subject"] for each in found["logged"]] == subjects
    assert (found["recorded"] or {}).get("node") == ("n" if uid == "old" else None)


def test_a_pod_that_the_logs_do_not_know(log):
    result = ask(log(), "shop/web")

    assert result.exit_code == 2
    assert "no decision on shop/web. They have default/web." in result.stderr
