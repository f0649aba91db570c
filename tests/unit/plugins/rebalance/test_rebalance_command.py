import json

import pytest

from berth.inputs.item import Item
from berth.inputs.snapshot.allow_list import AllowList
from tests.support.inputs import KINDS
from tests.support.moves import anchor, app, blocked, flat, moved, node, plan, run

CLUSTER = [node("a"), node("b"), node("c"), anchor("c", 4), app("web", "a", "a", "b")]


def test_the_text_has_the_waves_the_figures_and_what_is_in_the_way():
    lines = [" ".join(each.split()) for each in run(CLUSTER, "--goal=pack").stdout.splitlines()]

    assert lines[0] == "1 move in 1 wave"
    assert {
        "1 default/web-2 b a to empty b",
        "Nodes in use 3 2",
        "default/anchor-c-0: no controller would make it again",
    } <= set(lines)


@pytest.mark.parametrize("goal", ["pack", "spread", "defragment", "drain"])
@pytest.mark.parametrize("cluster", [[node("a")], [node("a"), app("lost", "gone", "gone")]])
def test_with_nothing_to_move_it_exits_0(goal, cluster):
    result = run(cluster, f"--goal={goal}")

    assert (result.exit_code, result.stdout.splitlines()[0]) == (0, "Nothing to move.")


def test_a_cluster_that_only_kube_scheduler_serves_gets_a_preview():
    found = plan(
        "pack", node("a"), node("b"), app("web", *"aab", schedulerName="default-scheduler")
    )

    assert moved(found) == {"web-2": "a"}
    assert "in place of default-scheduler" in found["notes"][0]


def test_a_namespace_limits_which_pods_move():
    cluster = [node("a"), node("b", 8), app("web", "a", "b"), app("db", "a", "b", namespace="x")]

    found = plan("drain", cluster, flags=["--nodes=a", "-n", "x"])

    assert (moved(found), list(blocked(found))) == ({"db-0": "b"}, ["web-0"])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--goal=pack", "--apply"], "cannot be used with --from"),
        (["--goal=pack", "--pod=web-0"], "--pod is for --goal defragment"),
        (["--goal=defragment", "--pod=web-9"], "Did you mean 'default/web-"),
        (["--goal=drain", "--nodes=pool=x"], "no node with the label"),
        (["--goal=pack", "-n", "defualt"], "Did you mean 'default'"),
        (["--goal=pack", "--timeout=soon"], "Write it like"),
    ],
)
def test_a_mistake_exits_2_with_its_fix(flags, message):
    result = run(CLUSTER, *flags)

    assert (result.exit_code, message in result.stderr) == (2, True), result.output


def test_a_snapshot_keeps_what_protects_a_pod():
    notes = {"descheduler.alpha.kubernetes.io/prefer-no-eviction": ""}
    scratch = [{"name": "scratch", "hostPath": {"path": "/private"}}]
    pods = app("x", *"ab", annotations=notes), app("y", *"ab", volumes=scratch)
    cluster, allowed = flat([node("a"), node("b"), *pods]), AllowList(KINDS)

    kept = [allowed.trim(Item.of(each, "test")) for each in cluster]

    assert not any(b"/private" in each for each in kept)
    assert len(plan("pack", [*map(json.loads, kept)])["blocked"]) == 4
