from tests.support.moves import (
    ZONE,
    anchor,
    apart,
    app,
    blocked,
    budget,
    moved,
    node,
    plan,
    run,
    wave_sizes,
)

POOLS = [node("old", 16, labels={"pool": "old"}), node("new", 16, labels={"pool": "new"})]
OLD = ["--nodes", "pool=old"]


def test_a_workload_moves_one_pod_a_wave_beside_the_others():
    found = plan("drain", POOLS, app("web", *["old"] * 3), app("api", "old", "old"), flags=OLD)

    assert wave_sizes(found) == [2, 2, 1]
    assert (found["before"]["pods_to_drain"], found["after"]["pods_to_drain"]) == (5, 0)


def test_several_move_at_once_on_request_as_far_as_the_budget_allows():
    cluster = [POOLS, app("web", *["old"] * 6), budget("web", maxUnavailable=2)]

    assert wave_sizes(plan("drain", cluster, flags=[*OLD, "--per-workload=4"])) == [2, 2, 2]


def test_the_longest_chain_begins_first_under_a_budget_that_workloads_share():
    shared = {"labels": {"tier": "web"}}
    short = [app(name, "old", "new", cpu=2, **shared) for name in "abc"]
    cluster = [POOLS, short, app("long", *["old"] * 3, **shared)]

    found = plan("drain", cluster, budget("tier", shared["labels"], maxUnavailable=2), flags=OLD)

    assert wave_sizes(found) == [2, 2, 2]


def test_a_wave_has_a_limit():
    pods = [app(name, "old", "new") for name in "abc"]

    assert wave_sizes(plan("drain", POOLS, pods, flags=[*OLD, "--max-moves-per-wave=2"])) == [2, 1]


def test_what_can_move_does_and_the_rest_makes_it_exit_1():
    pods = anchor("old"), app("web", "old", "new"), app("huge", "old", "new", cpu=10)

    found = plan("drain", POOLS, *pods, flags=OLD)

    assert moved(found) == {"web-0": "new"}
    assert blocked(found) == {
        "anchor-old-0": "no controller would make it again",
        "huge-0": "no other node can take it: 1 Insufficient cpu",
    }
    assert run([POOLS, *pods], "--goal=drain", *OLD).exit_code == 1


def test_cordoned_nodes_are_drained_by_default_and_soft_rules_give_way():
    web = app("web", "a", "b", **apart("web", hard=False))

    assert moved(plan("drain", node("a", unschedulable=True), node("b"), web)) == {"web-0": "b"}
    assert "No node is cordoned" in plan("drain", node("a"), node("b"), web)["notes"][0]


def test_a_pod_may_stay_in_the_zone_that_it_keeps_its_replicas_out_of():
    nodes = node("a1", zone="a"), node("a2", zone="a"), node("b1", 16, zone="b")

    found = plan("drain", *nodes, app("db", "a1", "b1", **apart("db", ZONE)), flags=["--nodes=a1"])

    assert moved(found) == {"db-0": "a2"}
