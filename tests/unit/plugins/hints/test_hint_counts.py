"""Where orders, caps, floors and splits put replicas, beside the default scorers."""

import json
from collections import Counter

import pytest

from berth.testing import Harness, make_node
from tests.support.hints import CAPACITY, REGION, SERVICE, ZONE, hinted, running, said

GANG = "berth.scheduler/gang"
#: A zone, and s for spot or d for on-demand.
NAMES = [zone + kind for zone in "abc" for kind in "sd"]
SPOT, ON_DEMAND = ({"label": CAPACITY, "values": [each]} for each in ("spot", "on-demand"))
A, B, C = ({"label": ZONE, "values": [f"zone-{each}"]} for each in "abc")


def rule(action, nodes=(), *choices, **fields):
    given = {"choices": [nodes, *choices]} if choices else dict(nodes)
    return {"action": action, **given, **fields}


def strong(each):
    return each | {"strength": "strong"}


SEVENTY_THIRTY = rule("split", SPOT | {"share": 70}, ON_DEMAND | {"share": 30})
ONE_ON_DEMAND = rule("floor", ON_DEMAND, count=1)
IN_B = rule("prefer", B)
OVER_ZONES = rule("spread", level="zone")


def node(name, **spec):
    labels = {
        ZONE: f"zone-{name[0]}",
        REGION: "east" if name[0] == "c" else "west",
        CAPACITY: "spot" if name[1] == "s" else "on-demand",
    }
    return make_node(name, labels=labels, allocatable={"cpu": 100}, **spec)


def cluster(*objects, crowded="", cpu="95"):
    """The nodes whose names have a letter of `crowded` have that many of 100 cores taken."""
    harness = Harness()
    fillers = [running(f"x-{name}", name, cpu) for name in NAMES if {*name} & {*crowded}]
    harness.put(SERVICE, *map(node, NAMES), *fillers, *objects)
    return harness


def full(*names):
    return [running(f"full-{name}", name, "100") for name in names]


def failing(zone):
    """Half of its nodes are unwell, and the other still has room."""
    return node(
        f"{zone}s", taints=[{"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}]
    )


def replicas(count, *rules, revision="1"):
    pods = [hinted(f"web-{revision}-{n}", rules=json.dumps(rules)) for n in range(count)]
    owner = {"kind": "ReplicaSet", "name": f"web-{revision}", "uid": revision, "controller": True}
    for each in pods:
        each["metadata"]["labels"]["pod-template-hash"] = revision
        each["metadata"]["ownerReferences"] = [owner | {"apiVersion": "apps/v1"}]
    return pods


async def place(harness, pods):
    harness.put(*pods)
    decisions = await harness.settle()
    assert [said(each, "HintRefused") for each in decisions] == [""] * len(pods)
    return [each.node for each in decisions]


def letters(nodes, wanted):
    """How many of the nodes have each name, or part of a name, that `wanted` lists."""
    return {part: sum(part in name for name in nodes) for part in wanted}


@pytest.mark.parametrize("crowded", ["", "s", "d", "a", "sd"])
@pytest.mark.parametrize(
    ("count", "rules", "wanted"),
    [
        (6, [rule("order", SPOT, ON_DEMAND)], {"s": 6}),
        (6, [rule("order", A, B), rule("order", ON_DEMAND, SPOT)], {"ad": 6}),
        (6, [rule("order", SPOT, ON_DEMAND), OVER_ZONES], {"as": 2, "bs": 2, "cs": 2}),
        (4, [rule("order", ON_DEMAND, SPOT), rule("cheap")], {"d": 4}),
        (12, [rule("cap", count=2)], dict.fromkeys(NAMES, 2)),
        (6, [rule("cap", count=2, level="zone")], {"a": 2, "b": 2, "c": 2}),
        (10, [rule("order", SPOT, ON_DEMAND), rule("floor", ON_DEMAND, percent=25)], {"d": 3}),
        (4, [rule("floor", SPOT, count=4, where=[A])], {"as": 4}),
        (10, [SEVENTY_THIRTY], {"s": 7, "d": 3}),
        (10, [SEVENTY_THIRTY, rule("avoid", C), rule("cheap")], {"s": 7, "c": 0}),
        (9, [rule("split", SPOT | {"share": 2}, {"share": 1}), OVER_ZONES], {"s": 6, "a": 3}),
        (6, [rule("split", A, B), rule("split", SPOT, ON_DEMAND)], {"a": 3, "b": 3, "s": 3}),
        (5, [rule("split", ON_DEMAND | {"count": 1}, SPOT)], {"d": 1, "s": 4}),
        (9, [rule("split", C | {"count": 1}, A | {"share": 3}, B | {"share": 1})], {"a": 6}),
        (10, [SEVENTY_THIRTY, rule("cap", count=2)], {"as": 2, "bs": 2, "cs": 2}),
    ],
)
async def test_replicas_land_as_asked_whichever_nodes_are_fuller(count, rules, wanted, crowded):
    nodes = await place(cluster(crowded=crowded), replicas(count, *rules))

    assert letters(nodes, wanted) == wanted


@pytest.mark.parametrize("crowded", ["", "a", "s", "d"])
@pytest.mark.parametrize(
    ("count", "rules", "wanted"),
    [
        (8, [rule("prefer", A), rule("cap", percent=50, level="zone")], {"a": 4}),
        (5, [rule("cheap"), rule("cap", SPOT, count=2)], {"s": 2}),
        (5, [strong(rule("prefer", SPOT)), ONE_ON_DEMAND | {"strength": "weak"}], {"d": 1}),
        (6, [rule("prefer", A), rule("floor", count=2, level="zone")], {"a": 5}),
        (10, [strong(rule("prefer", SPOT)), rule("cap", SPOT, percent=30)], {"s": 3}),
        (6, [rule("split", A | {"count": 1}, B | {"count": 2}), rule("prefer", C)], {"c": 3}),
    ],
)
async def test_a_limit_takes_from_a_preference_no_more_than_it_must(count, rules, wanted, crowded):
    nodes = await place(cluster(crowded=crowded, cpu="50"), replicas(count, *rules))

    assert letters(nodes, wanted) == wanted


@pytest.mark.parametrize(
    ("rules", "counts"),
    [
        ([rule("pack"), rule("cap", count=2)], [2, 2, 1]),
        ([rule("together"), rule("cap", count=3)], [3, 2]),
        ([rule("pack"), rule("floor", count=3)], [3, 1, 1]),
        ([rule("near", workload="x-as"), rule("cap", count=4)], [4, 1]),
        ([strong(rule("near", workload="x-as")), rule("cap", count=4)], [5]),
    ],
)
async def test_a_limit_beats_what_draws_replicas_to_one_node(rules, counts):
    nodes = await place(cluster(running("x-as", "as", "50")), replicas(5, *rules))

    assert sorted(Counter(nodes).values(), reverse=True) == counts


@pytest.mark.parametrize(
    ("taken", "rules", "wanted"),
    [
        (["as", "ad"], [rule("order", A, B, C)], {"b": 4}),
        (["as", "ad"], [rule("order", A, C)], {"c": 4}),
        (["as", "bs"], [rule("order", SPOT, ON_DEMAND), rule("avoid", C)], {"d": 4, "c": 0}),
        (["as", "ad"], [rule("split", A | {"share": 8}, C | {"share": 1})], {"c": 4}),
        (["as", "ad"], [rule("split", A | {"count": 2}, C)], {"c": 4}),
        (["as", "ad"], [rule("floor", A, count=2), rule("prefer", C)], {"c": 4}),
        (NAMES[2:], [rule("pack"), rule("cap", count=1)], {"as": 2, "ad": 2}),
    ],
)
async def test_without_room_for_the_best_a_replica_takes_the_next_best(taken, rules, wanted):
    nodes = await place(cluster(*full(*taken), crowded="b"), replicas(4, *rules))

    assert letters(nodes, wanted) == wanted


@pytest.mark.parametrize("idle", [rule("cap", count=3), rule("floor", count=2), ONE_ON_DEMAND])
async def test_a_limit_that_does_not_bind_changes_no_choice(idle):
    old = running("web-1", "ad", app="web"), running("web-2", "bd", app="web")

    async def ranking(*rules):
        harness = cluster(make_node("bare"), *old, crowded="s")
        decision = await harness.schedule(hinted(rules=json.dumps(rules)))
        return [each.node for each in decision.candidates]

    assert await ranking(rule("prefer", SPOT), idle) == await ranking(rule("prefer", SPOT))


@pytest.mark.parametrize(
    ("zones", "rules", "wanted", "moved_to"),
    [
        ("a", [rule("order", A, C)], {"c": 4}, "zone-c"),
        ("c", [rule("order", A, C)], {"a": 4}, ""),
        ("a", [rule("order", A, {"label": ZONE, "values": ["*-a"]})], {"b": 4}, "zone-b"),
        ("a", [rule("split", A | {"share": 9}, C | {"share": 1})], {"c": 4}, "zone-c"),
        ("a", [rule("floor", count=3, level="zone"), IN_B], {"b": 3}, "zone-b, zone-c"),
        ("a", [rule("cap", count=1, level="zone"), IN_B], {"b": 2, "c": 2}, "zone-c"),
        ("a", [rule("floor", A, count=1), rule("prefer", C)], {"c": 4}, "zone-b, zone-c"),
        ("a", [rule("prefer", ON_DEMAND, where=[A])], {"bd": 4}, "zone-b"),
    ],
)
async def test_a_rule_moves_on_from_a_failing_zone(zones, rules, wanted, moved_to):
    harness = cluster(*map(failing, zones))

    nodes = await place(harness, replicas(4, *rules))

    assert letters(nodes, wanted) == wanted
    story = said(harness.decisions[-1], "HintAdjusted")
    assert story.partition("so the preference moved to ")[2].rstrip(".") == moved_to


async def test_a_gangs_members_count_each_other():
    members = replicas(10, SEVENTY_THIRTY, rule("cap", count=3))
    for each in members:
        each["metadata"]["annotations"] |= {GANG: "ten", f"{GANG}-size": "10"}

    nodes = await place(cluster(crowded="s"), members)

    assert (letters(nodes, "s"), max(Counter(nodes).values())) == ({"s": 7}, 3)


@pytest.mark.parametrize(
    ("rules", "wanted"),
    [
        ([rule("prefer", SPOT), ONE_ON_DEMAND], {"d": 1}),
        ([rule("split", ON_DEMAND | {"count": 2}, SPOT)], {"d": 2}),
        ([rule("prefer", A), rule("floor", count=2, level="zone")], {"a": 5}),
        ([rule("pack"), rule("cap", count=1)], dict.fromkeys(NAMES, 1)),
        ([rule("near", workload="db", level="zone"), rule("cap", count=3)], {"as": 3, "ad": 3}),
        ([rule("prefer", SPOT), rule("cap", SPOT, count=6)], {"s": 6}),
    ],
)
async def test_a_rollout_that_surges_ends_as_the_rules_ask(rules, wanted):
    harness, old, nodes = cluster(running("db", "as")), replicas(6, *rules), []
    await place(harness, old)

    for new in replicas(6, *rules, revision="2"):
        nodes += await place(harness, [new])
        # As a ReplicaSet does, the newest goes first.
        harness.delete(old.pop())

    assert letters(nodes, wanted) == wanted


async def test_a_spread_is_even_once_a_rollout_is_over():
    spread, harness, nodes = rule("spread", level="node"), cluster(), []
    old = replicas(6, spread)
    old_on = dict(zip(await place(harness, old), old, strict=True))

    for new in replicas(6, spread, revision="2"):
        nodes += await place(harness, [new])
        harness.delete(old_on.pop(nodes[-1], None) or old_on.popitem()[1])

    assert sorted(nodes) == sorted(NAMES)


async def test_a_cap_counts_neither_old_revisions_nor_terminating_replicas():
    rules = rule("prefer", SPOT), rule("cap", SPOT, count=1)
    harness, (first, second, third) = cluster(), replicas(3, *rules, revision="2")
    await place(harness, replicas(1, *rules))

    nodes = await place(harness, [first]) + await place(harness, [second])
    leaving = harness.get(first)
    leaving["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z"
    harness.put(leaving)
    nodes += await place(harness, [third])

    assert [name[1] for name in nodes] == ["s", "d", "s"]


@pytest.mark.parametrize(
    ("asked", "story"),
    [
        (rule("order", A, B), "it is none of those nodes"),
        (rule("cap", count=2), "it already has 2 replicas"),
        (rule("cap", percent=50, level="zone"), "its zone already has 2 replicas"),
        (rule("cap", SPOT, count=2), "those nodes already have 2 replicas"),
        (ONE_ON_DEMAND, "it is none of those nodes, which have 0 replicas"),
        (rule("floor", count=2, level="zone"), "its zone already has 2 replicas"),
        (SEVENTY_THIRTY, "other nodes are further from their part"),
        (rule("alone"), "it has 2 other pods"),
        (rule("avoid", SPOT, where=[C]), "it is 'spot' and 'zone-c'"),
        (rule("prefer", SPOT, where=[A]), "it is 'zone-c'"),
    ],
)
async def test_a_strong_rule_that_is_not_met_draws_a_warning(asked, story):
    async def warning(*others):
        harness = cluster(*(running(f"web-{n}", "cs", app="web") for n in range(2)), *others)
        return said(await harness.schedule(hinted(rules=json.dumps(strong(asked)))), "HintNotMet")

    assert f": {story}" in await warning(*full(*set(NAMES) - {"cs"}))
    assert await warning() == ""


@pytest.mark.parametrize(
    "rules",
    [
        [rule("prefer", SPOT), ONE_ON_DEMAND],
        [rule("prefer", A), rule("floor", count=2, level="zone")],
        [rule("order", A, B), rule("floor", C, count=1)],
        [rule("cheap"), rule("cap", SPOT, percent=50)],
        [rule("pack"), rule("cap", count=2)],
        [rule("together"), rule("cap", count=2)],
        [rule("split", A, B), OVER_ZONES],
        [rule("avoid", C), rule("cap", percent=50, level="zone")],
    ],
)
async def test_a_pod_that_a_limit_sends_elsewhere_draws_none(rules):
    harness = cluster(running("db", "as", "50"))

    await place(harness, replicas(5, *map(strong, rules)))

    assert [said(each, "HintNotMet") for each in harness.decisions] == [""] * 5


async def test_a_limit_is_no_excuse_if_it_allows_what_was_asked():
    harness = cluster(*full("ad"))

    await place(harness, replicas(1, strong(rule("prefer", A)), ONE_ON_DEMAND))

    assert "goes against 'prefer" in said(harness.decisions[0], "HintNotMet")
