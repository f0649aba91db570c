"""Families of label values, and the workloads of other namespaces."""

import pytest

from berth.testing import make_node, make_pod
from berth_plugins.hints import live as live_module
from berth_plugins.hints.rules import Nodes
from berth_plugins.hints.selection import choice_numbers, selected
from tests.support.hints import ZONE, hinted, running, said, zoned


def by_name(cluster, column):
    values = column.values
    return {name: values[node.row] for name, node in cluster.nodes.items() if values[node.row]}


async def test_a_node_belongs_to_the_first_choice_that_selects_it():
    harness = zoned(make_node("bare"))
    cluster = harness.plugin("Hints").cluster
    ssd, anywhere, in_a = Nodes("disk", ("ssd",)), Nodes(ZONE, ("zone-*",)), Nodes(ZONE, ("*-a",))

    numbers = by_name(cluster, choice_numbers(cluster, [ssd, in_a, anywhere, Nodes()]))

    assert numbers == {"c1": 1, "a1": 2, "a2": 2, "b1": 3, "b2": 3, "c2": 3, "bare": 4}
    assert by_name(cluster, selected(cluster, [anywhere, ssd])) == {"c1": 1}
    assert by_name(cluster, selected(cluster, [Nodes("disk", ("nvme*",))])) == {}


def tenants():
    gated = make_pod("q", labels={"app": "q"}, namespace="team-a", schedulingGates=[{"name": "x"}])
    theirs = (running(name, "b1", namespace="streaming") for name in ("kafka", "kafka-secret"))
    return zoned(running("cache", "a1"), gated, *theirs)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("near kafka", set()),
        ("near kafka in Streaming.", {"streaming"}),
        ("和streaming命名空间的kafka放一起", {"streaming"}),
        ("靠近\uff54eam\uff0da的 q", {"team-a"}),
        ("streaming/kafka, q.team-a.svc", {"streaming", "team-a"}),
        ("cache.default", {"default"}),
        ("live-streaming, streamings, team, team-ab", set()),
    ],
)
async def test_a_wish_sees_only_the_namespaces_that_it_names(text, named):
    live = tenants().plugin("Hints").vocabulary
    known = {"default": {"cache"}, "streaming": {"kafka", "kafka-secret"}, "team-a": {"q"}}

    own, found = live.of("default"), live.of("default", text)

    assert (found.namespace, found.elsewhere) == ("default", {name: known[name] for name in named})
    for field in "labels", "terms", "workloads":
        assert getattr(found, field) is getattr(own, field)
    assert live.of("default") is own


async def test_unknown_words_push_no_namespace_out(monkeypatch):
    monkeypatch.setattr(live_module, "_MAX_NAMESPACES", 1)
    live = tenants().plugin("Hints").vocabulary
    own = live.of("default")

    assert live.of("default", "words that name nothing") is own
    assert live.of("default") is own


async def test_an_answer_is_forgotten_when_the_namespace_that_it_names_changes():
    harness, flink = tenants(), running("flink", "c1", namespace="jobs")
    rules, refused = "{action: near, workload: flink, namespace: jobs}", []

    for number, change in enumerate([lambda _: None, harness.put, harness.delete]):
        change(flink)
        decision = await harness.schedule(hinted(f"web-{number}", rules=rules))
        refused.append(bool(said(decision, "HintRefused")))

    assert refused == [True, False, True]
