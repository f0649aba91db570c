"""Families of label values, and the workloads of other namespaces."""

import pytest

from berth.testing import make_node, make_pod
from berth_plugins.hints import live as live_module
from berth_plugins.hints.policies.writer import RETRY_SECONDS
from berth_plugins.hints.rules import Nodes
from berth_plugins.hints.selection import choice_numbers, selected
from tests.support.hints import ZONE, hint_scores, hinted, running, said, zoned
from tests.support.policies import make_policy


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


@pytest.mark.parametrize(("action", "nodes"), [("near", "b"), ("away", "ac")])
async def test_a_rule_follows_the_workload_of_the_namespace_that_it_names(action, nodes):
    harness = tenants()
    harness.put(running("kafka", "a1"), running("load", "a2", "1"), running("more", "c1", "1"))
    rules = f"{{action: {action}, workload: kafka, namespace: streaming, level: zone}}"
    harness.put(*(hinted(f"web-{n}", rules=rules) for n in range(4)))

    assert {each.node[0] for each in await harness.settle()} == set(nodes)


async def test_a_refusal_lists_no_name_of_another_namespace():
    harness = tenants()

    for number, fields in enumerate(["kafka-secrt, namespace: streaming", "kafka-secrt"]):
        rules = f"{{action: near, workload: {fields}}}"
        refusal = said(await harness.schedule(hinted(f"web-{number}", rules=rules)), "HintRefused")
        assert ("kafka-secrt" in refusal, "kafka-secret" in refusal) == (True, False)


async def test_a_policy_that_waits_for_a_workload_elsewhere_is_accepted_when_it_comes():
    policy = make_policy(rules=[{"action": "near", "workload": "flink", "namespace": "jobs"}])
    harness, verdicts = zoned(policy), []

    for arrivals in [], [], [running("flink", "c1", namespace="jobs")]:
        harness.put(*arrivals)
        harness.advance(RETRY_SECONDS)
        await harness.settle()
        verdicts.append(harness.get(policy)["status"]["conditions"][0]["status"])

    assert verdicts == ["False", "False", "True"]
    assert (await harness.schedule(hinted())).node == "c1"


@pytest.mark.parametrize("many", [1, 128])
async def test_a_family_takes_in_a_value_that_comes_later(monkeypatch, many):
    monkeypatch.setattr("berth_plugins.hints.selection.MANY_VALUES", many)

    def typed(name, kind):
        return [make_node(name, labels={"type": kind}), running(f"x-{name}", name, "2")]

    first, rules = typed("one", "r6i.large"), "{action: prefer, label: type, values: r6i.*}"
    harness = zoned(*first, make_node("other", labels={"type": "r6id.large"}))
    assert (await harness.schedule(hinted("web-1", rules=rules))).node == "one"

    harness.delete(*first)
    harness.put(*typed("two", "r6i.metal"))

    assert (await harness.schedule(hinted("web-2", rules=rules))).node == "two"


async def test_where_narrows_a_rule_to_the_nodes_that_have_both():
    rules = f"{{action: avoid, label: disk, values: hdd, where: {{label: {ZONE}, values: zone-c}}}}"

    scores = hint_scores(await zoned().schedule(hinted(rules=rules)))

    assert [name for name, score in scores.items() if not score] == ["c2"]
