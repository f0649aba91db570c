"""How Hints reads, remembers, refuses and reports."""

import json
import subprocess
import sys

import pytest
import yaml
from click.testing import CliRunner
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from berth.cli import main
from berth.telemetry.identity import TraceIdentity
from berth.telemetry.traces import Tracing
from berth_plugins.hints import interpreter, language, scorer
from berth_plugins.hints.rules import Rule, Understanding
from berth_plugins.hints.vocabulary import Term
from berth_plugins.hints.wishes import Wish
from perf.hints import outcome
from tests.support.hints import NAMES, hint_scores, hinted, running, said, zoned, zoned_node

GANG = "berth.scheduler/gang"


@pytest.fixture
def readings(monkeypatch):
    """The texts that were parsed, by a language whose every hint is the name of a workload."""
    texts = []

    def understand(text, vocabulary):
        texts.append(text)
        name = vocabulary.terms[text].workload if text in vocabulary.terms else text
        if name in vocabulary.workloads:
            return Understanding((Rule("near", name, "node"),))
        return Understanding(reason=f"there is no {text}")

    monkeypatch.setattr(language, "understand", understand)
    return texts


def events(harness):
    return [(each.regarding.name, each.type, each.reason, each.note) for each in harness.events]


async def test_a_pod_without_a_hint_is_scored_as_if_the_plugin_were_off():
    harness = zoned()

    decision = await harness.schedule(hinted(hint="  "))

    assert set(hint_scores(decision).values()) == {None}
    assert (decision.notes, harness.events) == ([], [])
    assert harness.plugin("Hints").vocabulary._node_values is None


def test_the_kernels_are_compiled_at_start_and_the_model_waits_for_a_hint():
    code = "import sys, berth.testing; berth.testing.Harness(); print(*sys.modules)"

    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()

    assert "berth_plugins.hints.kernels" in loaded
    assert "berth_plugins.batch.gangs.plugin" in loaded
    unneeded = "hints.language", "hints.insight.survey", "gangs.holds"
    assert {f"berth_plugins.{each}" for each in unneeded}.isdisjoint(loaded)


async def test_replicas_share_a_reading_and_each_gets_the_echo(readings):
    harness = zoned(running("cache", "b1"), *(hinted(f"w{n}", hint="cache") for n in range(3)))

    decisions = await harness.settle()

    echo = "Normal", "HintUnderstood", "The hint was understood as: same node as cache."
    assert [(each.node, each.attempt) for each in decisions] == [("b1", 1)] * 3
    assert events(harness) == [(f"w{n}", *echo) for n in range(3)]
    assert readings == ["cache"]


async def test_a_gangs_members_follow_their_hint(readings):
    members = [hinted(f"w{n}", hint="cache") for n in range(2)]
    for each in members:
        each["metadata"]["annotations"] |= {GANG: "pair", f"{GANG}-size": "2"}
    harness = zoned(running("cache", "b1"), *members)

    assert [(each.node, len(each.notes)) for each in await harness.settle()] == [("b1", 1)] * 2


async def test_an_app_that_is_deployed_at_once_knows_its_pending_parts(readings):
    harness = zoned(hinted("web", hint="cache"), hinted("cache", app="cache", priority=-1))

    await harness.settle()

    assert "HintRefused" not in [each.reason for each in harness.events]


async def test_a_refused_hint_is_a_warning_in_plain_text_and_changes_nothing(readings):
    harness = zoned()

    decision = await harness.schedule(hinted(hint="\x1b[2Jkafka\n" + "x" * 10**5))

    assert decision.candidates == (await zoned().schedule(hinted())).candidates
    ((_, kind, reason, note),) = events(harness)
    assert (kind, reason, len(note)) == ("Warning", "HintRefused", 1000)
    assert note.startswith(r"The hint was ignored: there is no \x1b[2Jkafka\nxxx")


async def test_answers_are_dropped_when_the_vocabulary_changes(readings):
    harness, cache = zoned(running("web", "a1")), running("cache", "b1")
    verdicts = []

    async def ask(text):
        decision = await harness.schedule(hinted(f"w{len(verdicts)}", hint=text))
        verdicts.append(decision.notes[0].reason)

    await ask("cache")
    harness.put(cache)
    await ask("cache")
    await ask("store")
    harness.plugin("Hints").vocabulary.set_terms({"store": Term(workload="cache")})
    await ask("store")
    harness.delete(cache)
    await ask("cache")

    assert verdicts == ["HintRefused", "HintUnderstood"] * 2 + ["HintRefused"]


async def test_churn_causes_no_storm_of_readings_and_no_stale_rule(readings):
    cache = running("cache", "b1")
    harness = zoned(cache)
    for number in range(20):
        harness.put(running(f"job-{number}", "a1"))
        assert (await harness.schedule(hinted(f"w{number}", hint="cache", cpu="0"))).node == "b1"
    assert len(readings) == interpreter.MAX_READINGS

    harness.advance(interpreter.PERIOD_SECONDS)
    await harness.schedule(hinted("later", hint="cache"))
    assert len(readings) == interpreter.MAX_READINGS + 1

    harness.delete(cache)
    for number in range(2 * interpreter.MAX_READINGS):
        harness.put(running(f"more-{number}", "a1"))
        assert said(await harness.schedule(hinted(f"x{number}", hint="cache")), "HintRefused")
    harness.put(cache)
    assert (await harness.schedule(hinted("last", hint="cache"))).node == "b1"


async def test_what_is_remembered_is_bounded(readings, monkeypatch):
    monkeypatch.setattr(interpreter, "MAX_REMEMBERED", 2)
    monkeypatch.setattr(scorer, "MAX_PLANS", 2)
    harness = zoned(running("web", "a1"), *(running(name, name) for name in NAMES))

    for number, name in enumerate([*NAMES, "c2", "a1"]):
        assert (await harness.schedule(hinted(f"w{number}", hint=name))).node == name

    assert readings == [*NAMES, "a1"]
    assert len(harness.plugin("Hints")._scorer._plans) == 2


@pytest.mark.parametrize("broken", [(language, "understand"), (scorer.Scorer, "score")])
async def test_a_fault_does_not_fail_the_pod(readings, monkeypatch, broken):
    monkeypatch.setattr(*broken, lambda *_: 1 / 0)
    harness = zoned(running("cache", "b1"))

    decision = await harness.schedule(hinted(hint="cache"))

    assert (decision.attempt, decision.node in NAMES) == (1, True)
    assert "Its log says why" in said(decision, "HintRefused")
    assert "ZeroDivisionError" in harness.remarks[0].message


async def test_a_pods_own_rules_come_before_those_of_other_sources():
    harness = zoned(running("db", "b2"))
    shared = Rule("away", "db", "zone"), Rule("cheap")
    harness.plugin("Hints").sources.append(lambda pod: [Wish("policy", rules=shared)])

    decision = await harness.schedule(hinted(rules="{action: near, workload: db}"))

    assert decision.node == "b2"
    assert "The policy was understood as" in said(decision, "HintUnderstood")
    assert said(decision, "HintAdjusted").startswith("'different zone from db' was left out")


async def test_the_attempts_span_has_the_echo():
    decision = await zoned().schedule(hinted(rules="{action: cheap}"))
    tracing = Tracing(exporter := InMemorySpanExporter())

    tracing.record(decision, TraceIdentity(1, 2, None))
    tracing.close(timeout=30)

    (span,) = [each for each in exporter.get_finished_spans() if each.name == "attempt"]
    assert span.attributes["berth.notes"] == (f"HintUnderstood: {decision.notes[0].text}",)


def test_simulate_and_explain_show_what_became_of_rules(tmp_path):
    good = hinted("good", rules="[{action: cheap, strength: strong}]")
    bad = [hinted(f"bad-{n}", rules="{action: near, workload: '[red]x'}") for n in range(3)]
    file = tmp_path / "cluster.yaml"
    file.write_text(yaml.safe_dump_all([*map(zoned_node, NAMES), good, *bad]))

    simulated = CliRunner().invoke(main, ["simulate", str(file), "-o", "json"])
    explained = CliRunner().invoke(main, ["explain", "good", "--from", str(file)])

    (note,) = json.loads(simulated.stdout)["notes"]
    assert "default/bad-0, default/bad-1 and 1 more: The rules annotation was ignored" in note
    assert "no workload '[red]x'" in note
    assert "would go to b2" in explained.stdout
    assert "cheap nodes (strong). Weight x2.00 (2.00 for the rules, 1.00" in explained.stdout


async def test_wishes_that_strand_pods_as_hard_rules_strand_none_as_hints():
    hard, hint = [await outcome(form, nodes=12, apps=1, replicas=5) for form in ("hard", "hint")]

    # Three nodes meet every wish. The figures: pending, in the zone, alone on a node, off spot.
    assert (hard, hint) == ([2, 3, 3, 3], [0, 5, 1, 5])
