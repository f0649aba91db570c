from collections import Counter
from itertools import product

import numpy as np
import pytest

from berth.framework.objects import SpreadConstraint
from berth_plugins.upstream.topology_spread.excess import excess_with_one_more
from tests.support.moves import (
    PREFERRED,
    ZONE,
    anchor,
    apart,
    app,
    blocked,
    moved,
    near,
    node,
    plan,
    spread,
)

ZONES = [node(name, 16, zone=name) for name in "abc"]


@pytest.mark.parametrize("hard", [True, False])
@pytest.mark.parametrize(
    ("homes", "moves"), [("aaa", 2), ("aaabb", 1), ("aaaaaabbb", 3), ("aabb", 1), ("aabc", 0)]
)
def test_a_zone_that_came_back_is_filled_with_the_fewest_moves(homes, moves, hard):
    found = plan("spread", ZONES, app("web", *homes, **spread("web", hard=hard)))

    ends = Counter(moved(found).get(f"web-{n}", home) for n, home in enumerate(homes))
    assert len(found["moves"]) == moves
    assert max(ends.values()) - min(ends[each] for each in "abc") <= 1
    assert found["after"]["pods_against_a_rule"] == 0


@pytest.mark.parametrize("hard", [True, False])
def test_one_of_two_rivals_leaves(hard):
    found = plan("spread", ZONES[:2], app("web", "a", "a", **apart("web", hard=hard)))

    assert list(moved(found).values()) == ["b"]


def test_a_pod_leaves_for_the_sake_of_one_that_cannot():
    found = plan("spread", ZONES, anchor("a", **apart("web")), app("web", "a", "b"))

    assert list(moved(found)) == ["web-0"]
    assert "another pod's required anti-affinity" in found["moves"][0]["reason"]


@pytest.mark.parametrize("hard", [True, False])
def test_a_pod_joins_the_company_that_it_asked_for(hard):
    web = app("web", "a", "c", **near("anchor-c", hard=hard))

    assert moved(plan("spread", ZONES, anchor("c"), web)) == {"web-0": "c"}


def test_node_labels_that_have_changed_are_followed():
    wanted = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["c"]}]}
    liking = {"nodeAffinity": {PREFERRED: [{"weight": 1, "preference": wanted}]}}
    pods = app("must", "a", "b", nodeSelector={ZONE: "b"}), app("may", "a", "c", affinity=liking)

    assert moved(plan("spread", ZONES, *pods)) == {"must-0": "b", "may-0": "c"}


@pytest.mark.parametrize(
    ("key", "effect", "leaves"),
    [
        ("dedicated", "NoSchedule", True),
        ("dedicated", "PreferNoSchedule", True),
        ("node.kubernetes.io/unschedulable", "NoSchedule", False),
        ("node.cilium.io/agent-not-ready", "NoSchedule", False),
        ("DeletionCandidateOfClusterAutoscaler", "PreferNoSchedule", False),
    ],
)
def test_only_a_taint_that_lasts_makes_a_pod_leave(key, effect, leaves):
    tainted = node("t", taints=[{"key": key, "effect": effect}])

    assert bool(plan("spread", tainted, node("a"), app("web", "t", "a"))["moves"]) == leaves


def test_one_soft_rule_is_not_traded_for_another_but_yields_to_a_hard_one():
    def moves(hard):
        rules = spread("web", hard=hard) | near("anchor-a", hard=False)
        return len(plan("spread", ZONES[:2], anchor("a"), app("web", "a", "a", **rules))["moves"])

    assert (moves(hard=False), moves(hard=True)) == (0, 1)


def test_a_pod_with_no_better_node_is_named_with_its_rule():
    found = plan("spread", ZONES[0], node("b", 0, zone="b"), app("web", *"aa", **spread("web")))

    assert blocked(found)["web-0"] == (
        f"it goes against its spread over {ZONE}, "
        "but no better node can take it: 1 Insufficient cpu"
    )


def test_the_default_spread_of_the_system_moves_nothing():
    assert plan("spread", ZONES, app("web", *"a" * 12))["moves"] == []


@pytest.mark.parametrize(("skew", "min_domains"), [(1, 1), (2, 1), (1, 4)])
def test_the_excess_of_each_domain_is_that_of_trying_it(skew, min_domains):
    def excess(pods):
        fewest = min(pods) if len(pods) >= min_domains else 0
        return sum(max(each - fewest - skew, 0) for each in pods)

    constraint = SpreadConstraint(skew, ZONE, "DoNotSchedule", min_domains=min_domains)
    for pods in product(range(5), repeat=3):
        tried = [excess([n + (at == d) for at, n in enumerate(pods)]) for d in range(3)]

        *found, outside = excess_with_one_more(
            constraint, np.array([*pods, 7]), np.array([1, 2, 5, 0])
        )

        assert found == [each - min(tried) for each in tried]
        assert outside > max(found)
