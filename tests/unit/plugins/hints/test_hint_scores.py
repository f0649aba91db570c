"""Where hints put pods, beside the default scorers."""

import math
from collections import Counter

import pytest

from berth.testing import Harness, make_node, make_pod
from tests.support.hints import (
    CAPACITY,
    NAMES,
    SERVICE,
    ZONE,
    hint_scores,
    hinted,
    running,
    said,
    zoned,
    zoned_node,
)
from tests.support.load import date, node_metrics

SSD = "{action: prefer, label: disk, values: [ssd]}"
SPOT = f"{{action: prefer, label: {CAPACITY}, values: [spot]}}"
NEAR_CACHE = "{action: near, workload: cache, level: zone}"
IN_ZONE_A = f"{{action: prefer, label: {ZONE}, values: [zone-a]}}"


def strength(rule, word):
    return f"{rule[:-1]}, strength: {word}}}"


def half_full(*names):
    return [running(f"filler-{name}", name, "2") for name in names]


def replicas(*names):
    return [running(f"web-{name}", name, app="web") for name in names]


def but(*names):
    return [name for name in NAMES if name not in names]


@pytest.mark.parametrize(
    ("rule", "others", "wanted"),
    [
        ("{action: near, workload: cache}", [running("cache", "b1")], ["b1"]),
        (NEAR_CACHE, [running("cache", "b1")], ["b1", "b2"]),
        ("{action: away, workload: db, level: region}", [running("db", "a1")], ["c1", "c2"]),
        ("{action: together}", [], ["a2"]),
        ("{action: together, level: zone}", [], ["a1", "a2"]),
        (SSD, [], ["c1"]),
        ("{action: avoid, label: disk, values: [hdd]}", [], ["c1"]),
        ("{action: cheap}", [], ["b2"]),
        ("{action: pack}", [], ["c2"]),
    ],
)
async def test_a_plain_rule_wins_over_an_emptier_node_and_default_spreading(rule, others, wanted):
    cluster = [SERVICE, *others, *half_full(*wanted), *replicas(*wanted)]

    plain = await zoned(*cluster).schedule(hinted())
    decision = await zoned(*cluster).schedule(hinted(rules=rule))

    assert plain.node not in wanted
    assert decision.node in wanted


@pytest.mark.parametrize(
    ("rule", "cluster", "wanted"),
    [
        ("{action: spread}", [*half_full("b1"), *replicas(*but("b1"))], "b1"),
        ("{action: balance}", [SERVICE, *half_full(*but("a1")), *replicas("a1", "a2")], "a1"),
    ],
)
async def test_spread_and_balance_win_too(rule, cluster, wanted):
    plain = await zoned(*cluster).schedule(hinted())
    decision = await zoned(*cluster).schedule(hinted(rules=rule))

    assert plain.node != decision.node == wanted


async def test_replicas_spread_evenly_over_unequal_zones():
    harness = zoned(*half_full("a1", "a2"), *(zoned_node(f"b{n}") for n in range(3, 9)))
    harness.put(*(hinted(f"w{n}", rules="{action: spread, level: zone}") for n in range(12)))

    zones = Counter(decision.node[0] for decision in await harness.settle())

    assert zones == {"a": 4, "b": 4, "c": 4}


@pytest.mark.parametrize(
    ("rule", "spread", "counts"),
    [
        (NEAR_CACHE, "", [3, 3]),
        ("{action: together, level: zone}", "", [3, 3]),
        (NEAR_CACHE, "strong", [1] * 6),
    ],
)
async def test_a_spread_keeps_within_rules_that_are_as_strong(rule, spread, counts):
    harness = zoned(running("cache", "c1"))
    rules = f"[{strength('{action: spread}', spread)}, {rule}]"
    harness.put(*(hinted(f"w{n}", rules=rules) for n in range(6)))

    nodes = Counter(decision.node for decision in await harness.settle())

    assert list(nodes.values()) == counts
    assert len({name[0] for name in nodes}) == len(counts) // 2


async def test_a_hint_never_overrides_a_hard_rule():
    decision = await zoned().schedule(
        hinted(rules=strength(SSD, "strong"), nodeSelector={ZONE: "zone-a"})
    )

    assert hint_scores(decision) == {"a1": 0, "a2": 0}


@pytest.mark.parametrize(("rule", "weight"), [("weak", 5), ("", 10), ("strong", 20)])
async def test_a_rule_counts_for_its_base_weight_times_the_headroom(rule, weight):
    harness = zoned(running("cache", "b1", "3"), running("other", "b2", "1"))

    decision = await harness.schedule(hinted(rules=strength(NEAR_CACHE, rule)))

    assert hint_scores(decision) == dict.fromkeys(NAMES, 0) | {"b1": 25 * weight, "b2": 75 * weight}


async def test_headroom_is_what_heat_leaves_if_it_is_on():
    heat = {"weights": {"cpu": 1}, "forecastSeconds": 0}
    readings = [node_metrics(name, 0.7 if name == "a1" else 0.1) for name in NAMES]
    harness = zoned(*readings, plugins=["Heat"], Heat=heat)

    scores = hint_scores(await harness.schedule(hinted(rules=IN_ZONE_A)))

    assert (scores["a1"], scores["a2"], scores["b1"]) == (300, 900, 0)


async def test_pack_is_not_undone_by_the_headroom_of_other_rules():
    harness = zoned(running("one", "a1", "3500m"), running("two", "b1", "3600m"))

    decision = await harness.schedule(hinted(rules=f"[{{action: pack}}, {IN_ZONE_A}]"))

    assert decision.node == "a1"


@pytest.mark.parametrize(
    ("priority", "hours", "urgency"),
    [
        (-5, 0, 0),
        (2 * 10**9, 0, 0.2),
        (0, 3, 0.8 * math.log(4)),
        (0, -3, 0),
        (10**9, 10**5, 0.2 + 0.8 * math.log(25)),
    ],
)
async def test_urgency_multiplies_the_weight(priority, hours, urgency):
    pod = hinted(rules=SSD, priority=priority)
    pod["metadata"]["creationTimestamp"] = date(-hours * 3600)

    decision = await zoned().schedule(pod)

    assert hint_scores(decision)["c1"] == 100 * round(10 * (1 + urgency))
    assert (f"{1 + urgency:.2f} for urgency" in said(decision, "HintUnderstood")) == (urgency > 0)


async def test_time_in_the_queue_counts_as_waiting():
    harness = Harness()
    await harness.schedule(hinted(rules=SSD))
    harness.advance(3600)
    harness.put(zoned_node("c1"))

    (decision,) = await harness.settle()

    assert hint_scores(decision) == {"c1": 1600}


@pytest.mark.parametrize(("ssd", "spot", "node"), [("strong", "", "c1"), ("weak", "", "b2")])
async def test_the_stronger_of_two_rules_that_no_node_can_both_meet_wins(ssd, spot, node):
    rules = f"[{strength(SSD, ssd)}, {strength(SPOT, spot)}]"

    assert (await zoned().schedule(hinted(rules=rules))).node == node


async def test_topsis_prefers_a_compromise_that_a_sum_would_not():
    def node(name, *labels):
        return make_node(name, labels=dict.fromkeys(labels, "y"))

    harness = Harness()
    harness.put(node("strong", "p"), node("three", "q", "r", "s"), node("none"))
    rules = [f"{{action: prefer, label: {key}, values: y}}" for key in "pqrs"]
    rules[0] = strength(rules[0], "strong")

    scores = hint_scores(await harness.schedule(hinted(rules=f"[{', '.join(rules)}]")))

    # By a sum it would be 2 against 3. The distances are 2 and the root of 3.
    closeness, weight = 2 / (2 + math.sqrt(3)), round(10 * math.sqrt(7))
    expected = {"strong": closeness, "three": 1 - closeness, "none": 0}
    assert scores == {name: round(100 * each) * weight for name, each in expected.items()}


@pytest.mark.parametrize("owner", ["Hints", "NodeCost"])
async def test_cheap_goes_by_the_price_of_a_core(owner):
    prices = {"prices": [{"hourly": 1.0}, {"capacityType": "spot", "hourly": 0.8}]}
    big = zoned_node("c2", allocatable={"cpu": 16})
    big["metadata"]["annotations"] = {"berth.scheduler/hourly-price": "2"}
    harness = zoned(big, plugins={owner} - {"Hints"}, **{owner: prices})

    scores = hint_scores(await harness.schedule(hinted(rules="{action: cheap}")))

    assert (scores["c2"], scores["b2"], scores["a1"]) == (1000, 390, 250)


def not_ready(name):
    node = zoned_node(name)
    node["status"]["conditions"] = [{"type": "Ready", "status": "Unknown"}]
    return node


def tainted(name, key, effect="NoSchedule"):
    return zoned_node(name, taints=[{"key": key, "effect": effect}])


@pytest.mark.parametrize("rule", [NEAR_CACHE, IN_ZONE_A, "{action: together, level: zone}"])
@pytest.mark.parametrize(
    ("trouble", "cause"),
    [
        ([not_ready("a1"), not_ready("a2")], "not ready"),
        ([tainted("a2", "node.kubernetes.io/disk-pressure")], "tainted"),
        ([zoned_node("a2", unschedulable=True)], "cordoned"),
        ([tainted("a2", "node.kubernetes.io/unschedulable")], "cordoned"),
        ([not_ready("a1"), zoned_node("a2", unschedulable=True)], "not ready or cordoned"),
        ([tainted(name, "repairs", "PreferNoSchedule") for name in ("a1", "a2")], "tainted"),
        ([node_metrics("a1", 0.9), node_metrics("a2", 0.85)], "hot"),
    ],
)
async def test_the_preference_leaves_a_failing_zone_for_one_in_its_region(rule, trouble, cause):
    readings = [node_metrics(name, 0.5 if name[0] == "b" else 0.1) for name in NAMES]
    heat = {"weights": {"cpu": 1}, "forecastSeconds": 0}
    others = running("cache", "a1"), *replicas("a1")
    harness = zoned(*others, *readings, *trouble, plugins=["Heat"], Heat=heat)

    decision = await harness.schedule(hinted(rules=rule))

    story = f"zone-a is failing (nodes {cause}), so the preference moved to zone-b."
    assert decision.node in ("b1", "b2")
    assert said(decision, "HintAdjusted").endswith(story)


async def test_the_preference_returns_when_the_zone_recovers():
    harness = zoned()
    placed = []
    for number, make in enumerate([zoned_node, not_ready, zoned_node]):
        harness.put(make("a1"), make("a2"))
        decision = await harness.schedule(hinted(f"web-{number}", rules=IN_ZONE_A))
        placed.append((decision.node[0], bool(said(decision, "HintAdjusted"))))

    assert placed == [("a", False), ("b", True), ("a", False)]


@pytest.mark.parametrize(
    "nodes",
    [
        [tainted("a2", "gpu"), tainted("a3", "gpu")],
        [not_ready("a3")],
        [not_ready(name) for name in NAMES],
    ],
    ids=["a pool of its own", "a minority", "nowhere to go"],
)
async def test_the_preference_stays(nodes):
    decision = await zoned(*nodes).schedule(hinted(rules=IN_ZONE_A))

    assert (decision.node[0], said(decision, "HintAdjusted")) == ("a", "")


async def test_a_failing_zone_is_no_place_to_spread_to():
    harness = zoned(not_ready("a1"), not_ready("a2"))
    harness.put(*(hinted(f"w{n}", rules="{action: spread, level: zone}") for n in range(4)))

    assert Counter(decision.node[0] for decision in await harness.settle()) == {"b": 2, "c": 2}


async def test_a_spread_does_not_miss_a_zone_of_control_plane_nodes():
    harness = zoned(tainted("d1", "node-role.kubernetes.io/control-plane"))

    decision = await harness.schedule(hinted(rules="{action: spread, level: zone}"))

    assert [note.reason for note in decision.notes] == ["HintUnderstood"]


async def test_a_rule_that_can_have_no_effect_says_why():
    harness = zoned(hinted("cache", app="cache", schedulingGates=[{"name": "later"}]))
    rules = f"[{NEAR_CACHE}, {{action: spread}}]"

    decision = await harness.schedule(
        make_pod("bare", annotations={"berth.scheduler/rules": rules})
    )

    assert "no pod of cache has a node yet" in said(decision, "HintAdjusted")
    assert "no label that tells which pods are its replicas" in said(decision, "HintAdjusted")
