"""What rebalancing does about hints."""

import json
import random

import pytest

from berth_plugins.hints.insight.survey import findings_on
from berth_plugins.hints.wishes import HINT, RULES
from berth_plugins.rebalance.names import Protection
from tests.support.hint_commands import rule
from tests.support.policy_plans import ZONE, Stage, moved, nodes, replicas

SIX = nodes("a1 a2 b1 b2 c1 c2")
ANY = {"allow": (Protection.ONLY_REPLICA,)}


def ruled(app, places, *rules, **fields):
    return replicas(app, places, annotations={RULES: json.dumps(rules)}, **fields)


def zones(stage, app):
    return "".join(sorted(node[0] for node in stage.places(app).elements()))


async def unmet(stage):
    """As `berth hint report` counts them."""
    surveyor = stage.harness.plugin("Hints").surveyor
    findings = await findings_on(await surveyor.cohorts(), surveyor.judge())
    return sum(each.judged - each.met for finding in findings for each in finding.rules)


@pytest.mark.parametrize(
    ("asked", "places", "after", "moves"),
    [
        (rule("spread", "zone"), "a1 a1 a2 a2 a2 b1", "aabbcc", 3),
        (rule("spread", "zone"), "a1 a1 b1 c1", "aabc", 0),
        (rule("together", "zone"), "a1 b1 b2 c1", "bbbb", 2),
        (rule("near", "cache", "zone"), "a1 b1 c1", "ccc", 2),
        (rule("near", "web", "zone"), "a1 a2 b1", "aaa", 1),
        (rule("prefer", ZONE, "b"), "a1 b1 c1", "bbb", 2),
        (rule("avoid", ZONE, "a", "c"), "a1 b1", "bb", 1),
        (rule("balance"), "a1 a1 a1", "aaa", 0),
    ],
)
async def test_spread_meets_a_rule_with_the_fewest_moves(asked, places, after, moves):
    stage = Stage(SIX, replicas("cache", "c2"), ruled("web", places, asked, cpu="1"))

    plan = await stage.settle("spread", **ANY)

    assert (zones(stage, "web"), len(plan.course.moves), plan.blocked) == (after, moves, {})


async def test_a_hint_in_words_moves_its_own_pods_and_not_those_that_it_names():
    web = replicas("web", "a1 a1 b1", annotations={HINT: "don't share a node with kafka"})
    stage = Stage(nodes("a1 b1"), web, replicas("kafka", "a1"))

    plan = await stage.settle("spread", **ANY)

    assert moved(plan) == {"web-0": "b1", "web-1": "b1"}
    assert plan.course.moves[0].reason == "for its hint 'different node from kafka'"
    assert (plan.before["pods_against_a_rule"], plan.after["pods_against_a_rule"]) == (2, 0)


async def test_a_placement_policy_is_met_too():
    policy = {
        "apiVersion": "berth.scheduler/v1alpha1",
        "kind": "PlacementPolicy",
        "metadata": {"name": "wide", "namespace": "default"},
        "spec": {"podSelector": {"matchLabels": {"app": "web"}}, "hint": "one replica per zone"},
    }
    stage = Stage(SIX, [policy], replicas("web", "a1 a1 a2"), replicas("api", "a1 a1"))

    await stage.settle("spread")

    assert (zones(stage, "web"), zones(stage, "api")) == ("abc", "aa")


async def test_no_pod_is_moved_into_a_failing_zone():
    failing = [*nodes("b1"), *nodes("b2", unschedulable=True)]
    stage = Stage(nodes("a1 c1"), failing, ruled("web", "a1 a1 a1", rule("spread", "zone")))

    await stage.settle("spread")

    assert zones(stage, "web") == "aac"


@pytest.mark.parametrize(
    ("hint", "in_use"),
    [("", 1), ("same node as cache", 2), ("spread over nodes", 2), ("not near cache", 2)],
)
async def test_pack_breaks_no_hint(hint, in_use):
    """The lone cache is the first pod to be lifted, before any hint that names it is read."""
    web = replicas("web", "b1 c1" if "spread" in hint else "b1 b1", annotations={HINT: hint})
    cache = replicas("cache", "a1")
    if "same" in hint:
        # Only the cache could leave, and `web` would be left without it.
        web = replicas("web", "a1", annotations={HINT: hint}, nodeSelector={ZONE: "a"})
        web += replicas("db", "b1", nodeSelector={ZONE: "b"})
    stage = Stage(nodes("a1 b1 c1"), cache, web)

    plan = await stage.settle("pack", **ANY)

    assert (plan.after["nodes_in_use"], await unmet(stage)) == (in_use, 0)


async def test_a_drain_keeps_a_pod_near_those_whose_hints_name_it():
    web = replicas("web", "b2 b2", cpu="1900m", annotations={HINT: "same zone as the cache"})
    stage = Stage(SIX, replicas("cache", "b1"), web)

    assert moved(await stage.plan("drain", nodes=("b1",), **ANY)) == {"cache-0": "b2"}


@pytest.mark.parametrize(
    ("asked", "blocked"), [("near", {"web-1", "web-2", "db-0"}), ("away", {"web-0", "db-0"})]
)
async def test_no_pods_hint_is_traded_for_anothers(asked, blocked):
    web = ruled("web", "a1 b1 b1", rule(asked, "db", "node"))
    for pod in web:
        pod["spec"]["nodeSelector"] = {ZONE: pod["spec"]["nodeName"][0]}
    stage = Stage(nodes("a1 b1"), web, ruled("db", "a1", rule("prefer", ZONE, "b")))

    plan = await stage.plan("spread", **ANY)

    assert (moved(plan), {each.partition("/")[2] for each in plan.blocked}) == ({}, blocked)


@pytest.mark.parametrize("seed", range(12))
async def test_moves_end_and_each_one_raises_what_the_report_counts(seed):
    dice, apps = random.Random(seed), ["u", "v", "w"]
    names, pods = [each["metadata"]["name"] for each in SIX], []
    for app in apps:
        level = [dice.choice(["node", "zone"]) for _ in range(4)]
        choices = [
            *(rule("spread", level[0]), rule("together", level[1])),
            *(rule("near", dice.choice(apps), level[2]), rule("away", dice.choice(apps), level[3])),
            rule("prefer", ZONE, dice.choice("abc")),
        ]
        places = " ".join(dice.choices(names, k=dice.randint(1, 5)))
        pods += ruled(app, places, *dice.sample(choices, dice.randint(1, 2)), cpu="500m")
    stage = Stage(SIX, pods)
    before = await unmet(stage)

    plan = await stage.settle("spread", **ANY)

    assert (plan.before["pods_against_a_rule"] == 0) == (before == 0)
    assert (after := await unmet(stage)) <= before - len(plan.course.moves)
    stage.make((await stage.plan("pack", **ANY)).course.moves)
    assert await unmet(stage) <= after
