import itertools
import random

import pytest

from berth.testing import Harness, make_node
from berth.tools.simulate.host import MemoryHost
from berth_plugins.hints.insight import meter
from tests.support.hint_commands import CAPACITY, ZONE, answer, choice, hint, nodes, rule, workload

CPU = {"requests": {"cpu": 1}}
NEIGHBOURS = [*workload("cache", "a1"), *workload("queued", "-")]
NO_ZONE = make_node("x", labels={CAPACITY: "on-demand"})
TAINTED = make_node("d1", labels={ZONE: "zone-d"}, taints=[{"key": "k", "effect": "NoSchedule"}])


def report(*objects, flags=()):
    return answer("report", *flags, objects=[*nodes(), *itertools.chain(*objects)])


def policy(name, status=None, **spec):
    return {
        "apiVersion": "berth.scheduler/v1alpha1",
        "kind": "PlacementPolicy",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {"podSelector": {"matchLabels": {"app": "web"}}, **spec},
        "status": status or {},
    }


@pytest.mark.parametrize(
    ("asked", "places", "fields", "expected"),
    [
        (rule("near", "cache", "zone"), "a1 a2 b1 x -", {}, (2, 4)),
        (rule("near", "cache", "node"), "a1 a2 b1", {}, (1, 3)),
        (rule("near", "queued", "node"), "a1", {}, "no pod of queued has a node"),
        (rule("near", "web", "node"), "a1 a1 b1", {}, (2, 3)),
        (rule("away", "cache", "zone"), "a2 b1 c1 x", {}, (2, 4)),
        (rule("away", "web", "node"), "a1 a1 b1", {}, (1, 3)),
        (rule("away", "queued", "node"), "a1", {}, (1, 1)),
        (rule("spread", "node"), "a1 a1 a1 b1", {}, (2, 4)),
        (rule("spread", "zone"), "a1 a2 b1 c1", {}, (4, 4)),
        (rule("spread", "zone"), "a1 a2 b1 b2", {}, (3, 4)),
        (rule("spread", "zone"), "a1 a2 b1 b2", {"tolerations": [{"operator": "Exists"}]}, (2, 4)),
        (rule("spread", "node"), "a2 a2 b2 c2", {"nodeSelector": {CAPACITY: "spot"}}, (4, 4)),
        (rule("spread", "zone"), "a1 a2", {"nodeSelector": {ZONE: "zone-a"}}, "only one zone"),
        (rule("spread", "zone"), "a1 -", {}, "only one replica"),
        (rule("together", "zone"), "a1 b1 b2 x x x", {}, (2, 6)),
        (rule("prefer", CAPACITY, "spot"), "a1 a2 b2", {}, (2, 3)),
        (rule("avoid", ZONE, "zone-a", "zone-b"), "a1 b1 c1 x", {}, (2, 4)),
        (rule("balance"), "a2 b1 b2", CPU, (3, 3)),
        (rule("balance"), "a2 a2 a2 b1", CPU, (1, 4)),
        (rule("pack"), "a2 a2 a2 a2 b1", CPU, (5, 5)),
        (rule("pack"), "a2 a2 a2 b1 b1", CPU, (4, 5)),
        (rule("pack"), "a2 b1 b2 c1", CPU, (1, 4)),
        (rule("cheap"), "a2 a1 b1", CPU, (1, 3)),
        (rule("cheap"), "a2 b2 a1 b1 c1", {"requests": {"cpu": 3}}, (4, 5)),
        (rule("cheap"), "-", {}, "no pod has a node"),
    ],
)
def test_what_it_takes_to_meet_a_rule(asked, places, fields, expected):
    found = report([NO_ZONE, TAINTED], NEIGHBOURS, workload("web", places, asked, **fields))

    ((outcome,),) = [each["rules"] for each in found["hints"]]
    assert outcome["rule"] == asked
    if isinstance(expected, str):
        assert (outcome["share"], expected in outcome["note"]) == (None, True)
    else:
        assert (outcome["met"], outcome["judged"]) == expected
        assert outcome["share"] == pytest.approx(expected[0] / expected[1], abs=1e-4)


def test_annotations_policies_and_refusals_are_all_listed():
    good = {"podSelector": {"matchLabels": {"app": "web"}}, "rules": [rule("cheap")]}
    history = {"revisions": [{"revision": 1, "spec": good, "rules": [rule("cheap")]}]}
    policies = [
        policy("apart", rules=[rule("away", "cache", "zone"), rule("spread", "zone")]),
        policy("edited", history, hint="sing a song"),
    ]
    web = workload("web", "a2 b1 -", hint="same zone as cache")
    leaving = workload("old", "a1", rule("pack"))
    leaving[0]["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    others = (
        workload("odd", "a1", hint="sing a song"),
        workload("far", "a1", rule("pack"), namespace="x"),
    )

    found = report(NEIGHBOURS, web, policies, leaving, *others)["hints"]

    assert [
        (h["workload"], h["source"], h["placed"], h["pending"], [r["share"] for r in h["rules"]])
        for h in found
    ] == [
        ("odd", "hint", 1, 0, []),
        ("web", "hint", 2, 1, [0.5]),
        ("web", "PlacementPolicy apart", 2, 1, [None, 1.0]),
        ("web", "PlacementPolicy edited", 2, 1, [0.5]),
        ("", "PlacementPolicy edited", 0, 0, []),
    ]
    assert [bool(each["reason"]) for each in found] == [True, False, False, False, True]
    assert [each["namespace"] for each in report(*others, flags=["-A"])["hints"]] == [
        "default",
        "x",
    ]


def test_the_table_keeps_names_and_hints_as_text():
    odd = workload("[red]\x1b[2J", "a1", hint="\x1b[2J\n[bold]sing")
    web = workload("web", "a1 a1 b1", rule("spread", "node"))

    printed = hint("report", objects=[*nodes(), *odd, *web]).stdout

    assert "66% (2 of 3)" in printed
    assert "is refused" in printed
    assert "[bold]sing" in printed
    assert printed.replace("\n", "").isprintable()


def near(name, level):
    return rule("near", name, level)


def away(name, level):
    return rule("away", name, level)


SPOT, NO_SPOT = rule("prefer", CAPACITY, "spot"), rule("avoid", CAPACITY, "spot")
IN_A, IN_B = rule("prefer", ZONE, "zone-a"), rule("prefer", ZONE, "zone-b")


@pytest.mark.parametrize(
    ("a", "b", "c", "single", "involved"),
    [
        ([near("b", "node")], [away("a", "node")], [], "", "ab"),
        ([near("b", "node")], [away("a", "zone")], [], "", "ab"),
        ([near("b", "zone")], [away("a", "node")], [], "", ""),
        ([near("b", "node")], [near("c", "zone")], [away("a", "zone")], "", "abc"),
        ([near("b", "node")], [near("c", "zone")], [away("a", "node")], "", ""),
        ([near("b", "node"), near("c", "node")], [away("c", "node")], [], "", "ab"),
        ([near("b", "node")], [], [near("b", "node"), away("a", "node")], "", ""),
        ([near("b", "node")], [], [near("b", "node"), away("a", "node")], "b", "abc"),
        ([near("b", "node"), rule("spread", "zone")], [], [], "b", "ab"),
        ([near("b", "zone"), rule("spread", "node")], [], [], "b", ""),
        ([near("b", "zone"), rule("spread", "zone")], [], [], "", ""),
        ([near("b", "zone"), rule("spread", "zone")], [rule("together", "zone")], [], "", "ab"),
        ([near("b", "node"), SPOT], [NO_SPOT], [], "", "ab"),
        ([near("b", "zone"), SPOT], [NO_SPOT], [], "", ""),
        ([near("b", "zone"), IN_A], [IN_B], [], "", "ab"),
    ],
)
def test_conflicts_across_workloads(a, b, c, single, involved):
    asks = {"a": a, "b": b, "c": c}
    pods = [workload(name, "a1" if name in single else "a1 b1", *asks[name]) for name in asks]

    found = report(*pods)["conflicts"]

    assert ["".join(each["workloads"]) for each in found] == [involved] * bool(involved)


def test_no_conflict_is_claimed_among_rules_that_some_placement_meets():
    """Each namespace gets a random placement, and then rules that hold in it."""
    chance, pods, asked = random.Random(1), [], 0
    for number in range(40):
        homes = {n: chance.choices(["a1", "a2", "b1"], k=chance.randint(1, 2)) for n in "pqrst"}
        for name, own in homes.items():
            rules = []
            for level, width in ("node", 2), ("zone", 1):
                domains = {each: {node[:width] for node in homes[each]} for each in homes}
                mine, others = domains[name], [each for each in homes if each != name]
                rules += [near(each, level) for each in others if mine <= domains[each]]
                rules += [away(each, level) for each in others if not mine & domains[each]]
                if len(own) > 1:
                    rules.append(rule("together" if len(mine) == 1 else "spread", level))
            asked += len(rules)
            pods += workload(name, " ".join(own), *rules, namespace=f"n{number}")

    found = report(pods, flags=["-A"])

    assert [r["share"] for each in found["hints"] for r in each["rules"]] == [1] * asked
    assert found["conflicts"] == []


async def gauges(harness):
    plugin = harness.plugin("Hints")
    await plugin.cluster.shared(meter.Meter).refresh()
    return {(each.name, *each.labels.values()): each.value for each in plugin.readings()}


async def test_gauges_are_bounded_and_keep_the_least_met(monkeypatch):
    monkeypatch.setattr("berth_plugins.hints.insight.gauges.MAX_SERIES", 2)
    harness = Harness()
    harness.put(*nodes(), *workload("plain", "a1"))
    assert await gauges(harness) == {}

    for name, places in ("good", "a1 b1"), ("fair", "a1 a2"), ("poor", "a2 b2"):
        harness.put(*workload(name, places, NO_SPOT))
    harness.put(*workload("odd", "a1 a2", hint="sing a song"))

    assert await gauges(harness) == {
        ("berth_hint_met_ratio", "default", "poor", "avoid", "", CAPACITY): 0,
        ("berth_hint_met_ratio", "default", "fair", "avoid", "", CAPACITY): 0.5,
        ("berth_hint_refused_pods", "default", "odd"): 2,
        ("berth_hint_rule_pods", "avoid", "met"): 3,
        ("berth_hint_rule_pods", "avoid", "unmet"): 3,
        ("berth_hint_rule_pods", "avoid", "unjudged"): 0,
        ("berth_hint_series_omitted",): 1,
    }


async def test_gauges_name_a_rules_namespace_and_all_its_labels():
    harness, spot = Harness(), choice(CAPACITY, "spot")
    rules = (
        rule("near", "kafka", "zone", namespace="streaming"),
        rule("order", choice(ZONE, "zone-a"), spot),
        rule("cap", "node", count=1),
    )
    harness.put(*nodes(), *workload("web", "a1 b1 b1 b1", *rules))
    assert ("berth_hint_refused_pods", "default", "web") in await gauges(harness)

    harness.put(*workload("kafka", "b2", namespace="streaming"))

    found = await gauges(harness)
    assert {key[3:]: value for key, value in found.items() if key[0].endswith("ratio")} == {
        ("near", "zone", "streaming/kafka"): 0.75,
        ("order", "", f"{ZONE},{CAPACITY}"): 0.25,
        ("cap", "node", ""): 0.5,
    }


async def test_gauges_follow_the_vocabulary_and_read_a_few_texts_a_round(monkeypatch):
    monkeypatch.setattr(meter, "TEXTS_A_ROUND", 1)
    harness = Harness()
    harness.put(*nodes(), *workload("one", "a1", hint="same zone as ledger"))
    harness.put(*workload("two", "b1", hint="same node as ledger"))

    async def workloads_in(name):
        return [key[2] for key in await gauges(harness) if key[0] == f"berth_hint_{name}"]

    assert await workloads_in("refused_pods") == ["one"]
    assert await workloads_in("refused_pods") == ["one", "two"]
    harness.put(*workload("ledger", "a1"))
    assert await workloads_in("met_ratio") == ["one"]
    assert await workloads_in("met_ratio") == ["two", "one"]


async def test_the_daemon_surveys_only_hinted_clusters_and_rests_in_between(monkeypatch):
    monkeypatch.setattr(MemoryHost, "is_live", True)
    monkeypatch.setattr(meter, "SECONDS_A_RULE", 3)
    harness, (pod,) = Harness(), workload("web", "a2", NO_SPOT)

    async def ratios(ticks):
        seen = []
        for _ in range(ticks):
            await harness.settle()
            harness.advance(meter.TICK_SECONDS)
            readings = harness.plugin("Hints").readings()
            seen.append(next((r.value for r in readings if r.name.endswith("ratio")), None))
        return seen

    harness.put(*nodes(), pod)
    assert await ratios(2) == [None, 0]
    harness.put(*workload("web", "a1", NO_SPOT))
    assert await ratios(4) == [0, 0, 0, 1]

    harness.put(*workload("web", "a1"))
    monkeypatch.setattr(meter.Meter, "refresh", None)
    assert await ratios(6) == [None] * 6
    assert harness.errors == []
