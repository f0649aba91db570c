"""The report and rebalancing on orders, caps, floors, splits and a node to itself."""

import itertools
import json
import random

import numpy as np
import pytest

from berth.testing import Harness, make_node
from berth_plugins.common.shares import turn
from berth_plugins.hints.insight.allowances import of_split
from berth_plugins.hints.insight.survey import findings_on
from berth_plugins.hints.rules import Nodes
from berth_plugins.rebalance.names import Protection
from tests.support.hint_commands import CAPACITY, RULES, choice, rule
from tests.support.policy_plans import ZONE, Stage, moved, replicas

TYPE = "node.kubernetes.io/instance-type"
ANY = {"allow": (Protection.ONLY_REPLICA,)}
#: A zone, and s for spot or d for on-demand. Each has room for four of the pods.
NAMES = [zone + kind for zone in "abc" for kind in "sd"]
SPOT, ON_DEMAND = choice(CAPACITY, "s"), choice(CAPACITY, "d")
A, B, C = (choice(ZONE, each) for each in "abc")
IN_A, ON_SPOT = rule("prefer", ZONE, "a"), rule("prefer", CAPACITY, "s")
ONE_ON_DEMAND, TWO_A_NODE = rule("floor", CAPACITY, "d", count=1), rule("cap", "node", count=2)
HALF_A_ZONE, TWO_ZONES = rule("cap", "zone", percent=50), rule("floor", "zone", count=2)
SEVENTY_THIRTY = rule("split", SPOT | {"share": 70}, ON_DEMAND | {"share": 30})
ALONE, ONE_IN_C = rule("alone"), rule("floor", ZONE, "c", count=1)


def nodes(names=NAMES):
    def labels(name):
        kind = "r6i" if name[0] == "c" else "m5"
        return {ZONE: name[0], CAPACITY: name[1], TYPE: f"{kind}.{name[1]}"}

    return [make_node(name, labels=labels(name), allocatable={"cpu": 4}) for name in names]


def ruled(places, *rules, app="web", cpu="1", **fields):
    return replicas(app, places, cpu, annotations={RULES: json.dumps(rules)}, **fields)


async def met(stage):
    """For each rule, how many pods meet it and how many are judged."""
    surveyor = stage.harness.plugin("Hints").surveyor
    findings = await findings_on(await surveyor.cohorts(), surveyor.judge())
    return [(each.met, each.judged) for finding in findings for each in finding.rules]


@pytest.mark.parametrize(
    ("rules", "places", "meeting", "moves"),
    [
        ([rule("prefer", TYPE, "r6i.*")], "cs cd as", [2], 1),
        ([rule("avoid", CAPACITY, "s", where=[C])], "cs cd as", [2], 1),
        ([rule("near", "kafka", "zone", namespace="streaming")], "as bs cd", [1], 2),
        ([rule("away", "kafka", "node", namespace="streaming")], "bd bs", [1], 1),
        ([rule("order", A, B)], "as bs cs", [1], 2),
        ([rule("order", A, B)], "as as as as ad ad ad bs bs", [8], 1),
        ([rule("order", A, B, C)], "as as as as ad ad ad bs cs", [8], 1),
        ([rule("order", A, B)], "as as as as ad ad ad ad bs cs", [9], 1),
        ([rule("order", A, B), rule("avoid", CAPACITY, "d")], "as as as as bs", [5, 5], 0),
        ([rule("order", SPOT, ON_DEMAND), rule("order", A, B)], "as as as as bs", [5, 5], 0),
        ([rule("order", A, C), ALONE], "as ad cs", [3, 3], 0),
        ([TWO_A_NODE], "as as as as ad ad ad", [4], 3),
        ([HALF_A_ZONE], "as as ad bs", [3], 1),
        ([HALF_A_ZONE], "as ad bs", [2], 1),
        ([HALF_A_ZONE, rule("avoid", ZONE, "c")], "as ad bs", [3, 3], 0),
        ([rule("cap", CAPACITY, "s", percent=30)], "as as bs ad", [2], 2),
        ([rule("cap", CAPACITY, "s", count=1, where=[A])], "as as bs", [2], 1),
        ([rule("floor", "zone", count=3)], "as as ad ad", [2], 2),
        ([TWO_ZONES], "as as ad bs", [4], 0),
        ([rule("floor", CAPACITY, "d", percent=30)], "as as bs ad", [3], 1),
        ([rule("floor", CAPACITY, "d", count=3)], "ad bd", [2], 0),
        ([SEVENTY_THIRTY], "as as as as bs bs bs bs cs cs", [7], 3),
        ([SEVENTY_THIRTY], "as as as ad ad", [5], 0),
        ([SEVENTY_THIRTY], "as as as as ad", [5], 0),
        ([rule("split", A, B)], "as as bs cs", [3], 1),
        ([rule("split", ON_DEMAND | {"count": 1}, SPOT)], "ad bd cd as", [2], 2),
        ([rule("split", A | {"count": 1}, B | {"count": 2})], "as as as cs", [2], 2),
        ([rule("split", C | {"share": 1}, {"share": 2})], "as bs cs cd cd cd", [4], 2),
        ([ALONE], "as as ad bd", [1], 2),
        ([ON_SPOT, ONE_ON_DEMAND], "as bs ad", [3, 3], 0),
        ([ON_SPOT, ONE_ON_DEMAND], "as bs cs", [3, 2], 1),
        ([ON_SPOT, ONE_ON_DEMAND], "as ad ad cd", [2, 4], 2),
        ([ON_SPOT, ONE_ON_DEMAND, rule("order", A, B)], "as as ad", [3, 3, 3], 0),
        ([IN_A, ONE_IN_C], "as as as bs", [3, 3], 1),
        ([IN_A, TWO_ZONES], "as bs cs", [2, 3], 1),
        ([IN_A, TWO_A_NODE], "as as as as bs", [4, 3], 2),
        ([rule("order", A, B), TWO_A_NODE], "as as ad ad bs", [5, 5], 0),
        ([rule("order", A, B), ONE_IN_C], "as cs cs", [2, 3], 1),
        ([rule("together", "node"), TWO_A_NODE], "as as as as", [4, 2], 2),
        (
            [rule("together", "zone"), ONE_IN_C],
            "as as as bs cs",
            [4, 5],
            1,
        ),
        ([rule("pack"), TWO_A_NODE], "as as ad ad bd bd", [6, 6], 0),
        ([rule("pack"), TWO_A_NODE], "as ad bd bd", [3, 4], 0),
    ],
)
async def test_the_pods_that_meet_a_rule_and_the_moves_to_meet_it(rules, places, meeting, moves):
    kafka = replicas("kafka", "bd", "0", namespace="streaming")
    stage = Stage(nodes(), kafka, ruled(places, *rules))
    total = len(places.split())
    assert await met(stage) == [(each, total) for each in meeting]

    plan = await stage.settle("spread", **ANY)

    assert (len(plan.course.moves), plan.blocked) == (moves, {})
    assert not moves or await met(stage) == [(total, total)] * len(rules)


async def test_a_limit_excuses_a_dear_node():
    capacity = {"s": "spot", "d": "on-demand"}
    priced = [make_node(name, labels={CAPACITY: capacity[name[1]]}) for name in NAMES]
    rules = rule("cheap"), rule("cap", CAPACITY, "spot", count=2)

    assert await met(Stage(priced, ruled("as ad bd cd", *rules))) == [(3, 4), (4, 4)]


async def test_a_limit_beats_a_preference_whose_other_nodes_are_full():
    stage = Stage(nodes(), replicas("db", "ad", "4"), ruled("as as as", IN_A, TWO_A_NODE))

    plan = await stage.settle("spread")

    assert [each.reason for each in plan.course.moves] == [
        "for its hint 'at most 2 replicas per node'"
    ]
    assert await met(stage) == [(2, 3), (3, 3)]


async def test_a_cap_that_cannot_be_met_is_exceeded_evenly_whatever_is_preferred():
    stage = Stage(nodes(["as", "bd"]), ruled("as as as as as bd", IN_A, TWO_A_NODE, cpu="100m"))

    await stage.settle("spread")

    assert stage.places("web") == {"as": 3, "bd": 3}


async def test_room_that_a_move_leaves_is_offered_in_the_same_plan():
    leaving = ruled("as", rule("avoid", ZONE, "a"), app="db", cpu="4")
    stage = Stage(nodes(["as", "bs", "cs"]), leaving, ruled("bs", rule("order", A, B)))

    assert moved(await stage.settle("spread", **ANY)) == {"db-0": "cs", "web-0": "as"}


async def test_a_pod_is_alone_beside_its_nodes_own_pods():
    agents = replicas("agent", "as ad bs", kind="DaemonSet")
    stage = Stage(nodes(NAMES[:3]), agents, replicas("db", "ad"), ruled("as ad", ALONE))
    assert await met(stage) == [(1, 2)]

    assert moved(await stage.settle("spread", **ANY)) == {"web-1": "bs"}


@pytest.mark.parametrize(("places", "others"), [("as as bs bs", ""), ("as as", "as bs")])
async def test_with_no_empty_node_a_pod_does_not_trade_one_crowd_for_another(places, others):
    stage = Stage(nodes(["as", "bs"]), replicas("db", others), ruled(places, ALONE))

    plan = await stage.plan("spread", **ANY)

    assert (moved(plan), len(plan.blocked)) == ({}, len(places.split()))


@pytest.mark.parametrize(
    ("goal", "fields"),
    [
        ("pack", {}),
        ("spread", {}),
        ("drain", {"nodes": ("bs",)}),
        ("drain", {"nodes": ("as", "bs")}),
    ],
)
async def test_no_move_ends_a_pods_being_alone(goal, fields):
    db = ruled("bs bs", IN_A, app="db", cpu="1500m")
    fixed = replicas("fixed", "cs", "1", nodeSelector={ZONE: "c"})
    stage = Stage(nodes(["as", "bs", "bd", "cs"]), db, fixed, ruled("as", ALONE, cpu="100m"))

    plan = await stage.settle(goal, **ANY, **fields)

    assert await met(stage) == [(0, 2), (1, 1)]
    assert plan.after.get("pods_to_drain", 0) == 0
    assert set(moved(plan)) >= (set() if goal == "spread" else {"db-0", "db-1"})


@pytest.mark.parametrize(("movable", "expected"), [(True, {"db"}), (False, {"web"})])
async def test_defragment_ends_it_only_if_it_must(movable, expected):
    (big,) = replicas("big", "as", "3900m")
    del big["spec"]["nodeName"], big["status"]
    db = replicas("db", "bs cs", "1", kind="ReplicaSet" if movable else "DaemonSet")
    stage = Stage(nodes(["as", "bs", "cs"]), ruled("as", ALONE, cpu="200m"), db, [big])

    plan = await stage.plan("defragment", **ANY)

    assert {name.partition("-")[0] for name in moved(plan)} == expected


@pytest.mark.parametrize(
    ("rules", "in_use"),
    [([], 1), ([TWO_A_NODE], 2), ([rule("floor", "zone", count=3)], 3), ([SEVENTY_THIRTY], 2)],
)
async def test_pack_keeps_to_a_limit(rules, in_use):
    stage = Stage(nodes(), ruled("as bs cs ad", *rules))

    plan = await stage.settle("pack")

    assert (plan.after["nodes_in_use"], await met(stage)) == (in_use, [(4, 4)] * len(rules))


def liking(label, value):
    term = {"matchExpressions": [{"key": label, "operator": "In", "values": [value]}]}
    terms = [{"weight": 100, "preference": term}]
    return {
        "affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": terms}}
    }


def reasons(plan):
    return {pod.partition("/")[2]: reason for pod, reason in plan.blocked.items()}


ALL_ON_SPOT, OFF_SPOT = "as as bs bs cs cs", rule("avoid", CAPACITY, "s")
LIKES_SPOT = liking(CAPACITY, "s")


@pytest.mark.parametrize(
    ("asked", "moves"),
    [
        (ONE_ON_DEMAND, 1),
        (OFF_SPOT, 6),
        (rule("cap", CAPACITY, "s", count=4), 2),
        (rule("order", ON_DEMAND, SPOT), 6),
        (SEVENTY_THIRTY, 2),
        (rule("spread", "node"), 3),
    ],
)
async def test_a_hint_wins_over_a_preferred_affinity(asked, moves):
    stage = Stage(nodes(), ruled(ALL_ON_SPOT, asked, cpu="100m", **LIKES_SPOT))
    assert await stage.problem_of("spread", (await stage.plan("spread")).course) == ""

    plan = await stage.settle("spread")

    assert (len(moved(plan)), plan.blocked, await met(stage)) == (moves, {}, [(6, 6)])
    assert (plan.before["pods_against_a_rule"], plan.after["pods_against_a_rule"]) == (moves, 0)
    assert all(each.reason.startswith("for its hint") for each in plan.course.moves)


async def test_a_move_is_given_up_once_its_hint_is_met_without_it():
    stage = Stage(nodes(), ruled(ALL_ON_SPOT, ONE_ON_DEMAND, **LIKES_SPOT))
    course = (await stage.plan("spread")).course
    stage.harness.put(ruled(f"{ALL_ON_SPOT} cd", ONE_ON_DEMAND, **LIKES_SPOT)[-1])

    assert (await stage.problem_of("spread", course)).endswith("would no longer help")


@pytest.mark.parametrize("against", ["affinity", "taint"])
@pytest.mark.parametrize(
    ("strength", "taken", "wins"), [(None, "1", True), ("weak", "3", False), (None, "3600m", False)]
)
async def test_it_wins_only_where_it_would_for_a_new_pod(against, strength, taken, wins):
    spot, on_demand = nodes(["as", "ad"])
    if against == "taint":
        on_demand["spec"]["taints"] = [{"key": "k", "effect": "PreferNoSchedule"}]
    others = [spot, on_demand, *replicas("agent", "ad", taken, kind="DaemonSet")]
    asked = OFF_SPOT | ({"strength": strength} if strength else {})
    fields = LIKES_SPOT if against == "affinity" else {}
    old, (new,) = (ruled("as", asked, cpu="100m", **fields) for _ in range(2))
    del new["spec"]["nodeName"], new["status"], new["metadata"]["creationTimestamp"]
    harness = Harness()
    harness.put(*others)

    plan = await Stage(others, old).settle("spread", **ANY)

    assert ((await harness.schedule(new)).node == "ad", bool(moved(plan))) == (wins, wins)
    rival = "its preferred node affinity" if fields else "a taint that it does not tolerate"
    obstacles = [each.partition(", but ")[2] for each in plan.blocked.values()]
    assert obstacles == [f"each better node with room for it would go against {rival}"] * (not wins)


@pytest.mark.parametrize(
    ("rules", "fields", "obstacle"),
    [
        ([], {"nodeSelector": {CAPACITY: "s"}}, "didn't match Pod's node affinity/selector"),
        ([rule("away", "db", "node")], {}, "go against its hint 'different node from db'"),
        ([], {"cpu": "2"}, "no better node can take it: 3 Insufficient cpu"),
    ],
)
async def test_a_blocked_pod_is_told_what_forbids_its_move(rules, fields, obstacle):
    web = ruled(ALL_ON_SPOT, ONE_ON_DEMAND, ON_SPOT, *rules, **fields)
    stage = Stage(nodes(), web, replicas("db", "ad bd cd", "3"))

    (reason,) = (await stage.plan("spread")).blocked.values()

    assert reason.startswith("it goes against its hint 'at least 1")
    assert reason.endswith(obstacle)


@pytest.mark.parametrize(
    ("rules", "places", "homes"),
    [
        ([ONE_ON_DEMAND], ALL_ON_SPOT, "as"),
        ([TWO_A_NODE], "as as as as bs bs bs cs", "as as bs"),
        ([SEVENTY_THIRTY], "as bs ad ad bd bd", "ad ad"),
        ([rule("floor", "zone", count=3)], "as as bs bs bs", "bs"),
        ([rule("spread", "zone")], "as as as as as bs", "as as as"),
        ([ON_SPOT, ONE_ON_DEMAND], "as ad ad ad", "ad ad"),
        ([IN_A, ONE_ON_DEMAND], "as as as bs", "bs"),
    ],
)
async def test_only_the_fewest_pods_that_must_move_are_counted(rules, places, homes):
    stage = Stage(nodes(), ruled(places, *rules, kind="Job"))

    plan = await stage.plan("spread")

    assert sorted(stage.pods[name]["spec"]["nodeName"] for name in reasons(plan)) == homes.split()
    unmet = max(judged - pods for pods, judged in await met(stage))
    assert plan.before["pods_against_a_rule"] == plan.after["pods_against_a_rule"] == unmet


def test_a_split_has_a_seat_for_each_replica_that_the_scheduler_deals_out():
    dice = random.Random(0)
    for _ in range(30):
        shares = [dice.choice([1, 2, 3, 30, 70, 999]) for _ in range(dice.randint(2, 8))]
        numbers = np.arange(1, len(shares) + 1)
        store = np.array([0 * numbers, numbers])
        params = np.array([len(shares) + 1, *itertools.chain(*zip(numbers, shares, strict=True))])
        for total in range(1, 60):
            turns = np.empty_like(numbers)
            turn.run(params, store, np.array([0, 1]), turns)
            allowance = of_split([Nodes(share=each) for each in shares], numbers, total)
            store[0, dice.choice(np.flatnonzero(turns == turns.max()))] += 1

            assert allowance.own.sum() + allowance.pool == total
            assert allowance.seated(allowance.held(store[0])).sum() == pytest.approx(total)


def any_rule(dice, apps):
    level, zones = dice.choice(["node", "zone"]), dice.sample([A, B, C], 2)
    amount = dice.choice([{"count": dice.randint(1, 3)}, {"percent": dice.choice([30, 50])}])
    shares = [each | {"share": dice.randint(1, 3)} for each in (SPOT, ON_DEMAND)]
    choices = [
        *(rule("order", *zones), rule("order", SPOT, ON_DEMAND), ALONE, IN_A, ON_SPOT),
        *(rule("cap", level, **amount), rule("cap", CAPACITY, "s", **amount)),
        *(rule("floor", level, count=2), rule("floor", CAPACITY, "d", **amount)),
        *(rule("split", *shares), rule("split", zones[0] | {"count": 1}, zones[1])),
        *(rule("spread", level), rule("together", level), rule("avoid", CAPACITY, "s", where=[C])),
        *(rule(each, dice.choice(apps), level) for each in ("near", "away")),
    ]
    return dice.choice(choices) | dice.choice([{}, {}, {"strength": "strong"}])


@pytest.mark.parametrize("seed", range(16))
async def test_moves_end_and_the_report_agrees_with_them(seed):
    dice, apps, pods = random.Random(seed), ["u", "v"], []
    seats = dice.sample(NAMES * 4, 12)
    for app in apps:
        places = " ".join(seats.pop() for _ in range(dice.randint(2, 6)))
        pods += ruled(places, *(any_rule(dice, apps) for _ in range(dice.randint(1, 3))), app=app)
    stage = Stage(nodes(), pods)

    async def is_all_met():
        return all(pods == judged for pods, judged in await met(stage))

    was_all_met = await is_all_met()
    plan = await stage.settle("spread", **ANY)

    assert (plan.before["pods_against_a_rule"] == 0) == was_all_met
    assert ((await stage.plan("spread", **ANY)).blocked == {}) == await is_all_met()


@pytest.mark.parametrize("seed", [*range(10), 42, 189, 232, 398])
async def test_moves_end_when_hints_and_other_soft_rules_pull_apart(seed):
    dice, apps, pods = random.Random(seed), ["u", "v"], []
    seats = dice.sample(NAMES * 4, 12)
    for app in apps:
        places = " ".join(seats.pop() for _ in range(dice.randint(2, 6)))
        fields = liking(*dice.choice([(CAPACITY, "s"), (CAPACITY, "d"), (ZONE, "a")]))
        term = {"labelSelector": {"matchLabels": {"app": dice.choice(apps)}}, "topologyKey": ZONE}
        fields["affinity"][dice.choice(["podAffinity", "podAntiAffinity"])] = {
            "preferredDuringSchedulingIgnoredDuringExecution": [
                {"weight": 50, "podAffinityTerm": term}
            ]
        }
        rules = [any_rule(dice, apps) for _ in range(dice.randint(1, 3))]
        pods += ruled(places, *rules, app=app, cpu="500m", **fields)
    stage = Stage(nodes(), pods)
    course = (await stage.plan("spread", **ANY)).course
    assert await stage.problem_of("spread", course, **ANY) == ""

    plan = await stage.settle("spread", **ANY)

    again = await stage.plan("spread", **ANY)
    assert again.before["pods_against_a_rule"] == plan.after["pods_against_a_rule"]
    assert len(plan.blocked) <= len(again.blocked) == again.before["pods_against_a_rule"]
