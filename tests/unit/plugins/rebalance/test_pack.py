import pytest

from tests.support.moves import (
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


def price(hourly):
    return {"notes": {"berth.scheduler/hourly-price": str(hourly)}}


def test_the_node_with_the_fewest_pods_is_emptied():
    found = plan("pack", node("a"), node("b"), app("web", "a", "a", "a", "b"))

    assert (moved(found), found["empties"]) == ({"web-3": "a"}, ["b"])
    assert (found["before"], found["after"]) == ({"nodes_in_use": 2}, {"nodes_in_use": 1})


def test_the_dearest_goes_first_though_it_takes_more_moves():
    nodes = node("a", **price(3)), node("b", **price(1))

    found = plan("pack", *nodes, app("web", "a", "a", "a", "b"))

    assert found["empties"] == ["a"]
    assert (found["before"]["hourly_price_in_use"], found["after"]["hourly_price_in_use"]) == (4, 1)


def test_with_no_prices_two_small_nodes_go_rather_than_one_large():
    nodes = node("large", 8), node("a"), node("b")

    assert plan("pack", *nodes, app("web", "large", *"aabb"))["empties"] == ["a", "b"]


@pytest.mark.parametrize(
    ("cpu", "hourly", "empties"),
    [(4, 1, []), (6, 1, []), (16, 3, []), (16, 2, ["a", "b"]), (4, 0.5, ["a"])],
)
def test_an_empty_node_is_filled_only_if_that_saves_nodes_or_money(cpu, hourly, empties):
    nodes = node("a", **price(1)), node("b", **price(1)), node("empty", cpu, **price(hourly))
    pods = app("web", "a", "b", cpu=3), app("small", "a", "b", cpu="100m")

    found = plan("pack", *nodes, *pods)

    assert (found["empties"], len(found["moves"])) == (empties, 2 * len(empties))


def test_a_daemon_sets_pod_keeps_no_node_in_use():
    pods = app("web", "a", "a", "b"), app("agent", "a", "b", kind="DaemonSet")

    found = plan("pack", node("a"), node("b"), *pods)

    assert (moved(found), found["blocked"]) == ({"web-2": "a"}, [])


def test_a_pod_makes_way_in_an_earlier_wave_for_one_that_needs_its_room():
    nodes = node("a"), node("b"), node("c"), node("far", 3, labels={"pool": "far"})
    held = anchor("a"), anchor("b", 2), anchor("far", 0)

    found = plan("pack", *nodes, *held, app("big", "c", "far", cpu=3), app("small", "a", "b"))

    assert [(m["pod"], m["to"], m["wave"]) for m in found["moves"]] == [
        ("default/small-0", "b", 1),
        ("default/big-0", "a", 2),
    ]
    assert found["moves"][0]["reason"] == "to make room for default/big-0"


@pytest.mark.parametrize("hard", [True, False])
@pytest.mark.parametrize("rule", [apart, spread])
def test_packing_breaks_no_rule_that_is_met(rule, hard):
    nodes = node("a", zone="x"), node("b", zone="y")

    found = plan("pack", *nodes, app("web", "a", "b", **rule("web", ZONE, hard=hard)))

    assert found["moves"] == []
    assert (
        ZONE in blocked(found)["web-0"] if not hard else "didn't match" in blocked(found)["web-0"]
    )


def test_a_pod_stays_with_the_one_that_needs_its_company():
    nodes = node("a", zone="x"), node("b", zone="y"), node("c", 1, zone="x")
    follower = anchor("c", **near("db", ZONE))

    found = plan("pack", *nodes, anchor("b"), follower, app("db", "a", "b"))

    assert found["moves"] == []
    assert "another pod's required affinity" in blocked(found)["db-0"]


def test_a_node_that_the_autoscaler_keeps_is_not_emptied():
    kept = node("b", notes={"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"})

    assert plan("pack", node("a"), kept, app("web", "a", "a", "b"))["empties"] == ["a"]


@pytest.mark.parametrize(
    "leaving",
    [
        {"unschedulable": True},
        {"taints": [{"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}]},
    ],
)
def test_a_pod_that_tolerates_everything_goes_to_no_node_that_is_leaving(leaving):
    web = app("web", "a", "b", tolerations=[{"operator": "Exists"}])

    assert plan("pack", node("a", **leaving), anchor("a"), node("b"), web)["moves"] == []


def test_a_limit_on_moves_leaves_no_node_half_emptied():
    cluster = [node("big", 16), anchor("big"), node("a"), node("b"), app("web", *"aabb")]

    found = plan("pack", cluster, flags=["--max-moves=3"])

    assert (len(found["moves"]), found["empties"]) == (2, ["a"])
    assert "the plan may have no more moves" in blocked(found).values()


def test_a_pod_that_was_resized_down_is_planned_at_the_size_of_its_template():
    container = {"name": "main", "image": "app", "resources": {"requests": {"cpu": 3}}}
    template = {"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [container]}}
    spec = {"replicas": 2, "selector": {"matchLabels": {"app": "web"}}, "template": template}
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "spec": spec}
    owner["metadata"] = {"name": "web", "namespace": "default", "uid": "web"}
    cluster = [node("a"), node("b"), anchor("a"), app("web", "a", "b")]

    assert moved(plan("pack", cluster)) == {"web-1": "a"}
    assert moved(plan("pack", cluster, owner)) == {}


@pytest.mark.parametrize("goal", ["pack", "drain"])
def test_a_pod_follows_the_one_that_it_must_be_with_a_wave_later(goal):
    pods = app("cache", "a", "c"), app("web", "a", "c", cpu=2, **near("cache"))

    found = plan(
        goal, node("a"), node("b", 8), node("c", 3), anchor("b"), *pods, flags=["--nodes=a"]
    )

    assert [(m["pod"], m["to"], m["wave"]) for m in found["moves"]] == [
        ("default/cache-0", "b", 1),
        ("default/web-0", "b", 2),
    ]
