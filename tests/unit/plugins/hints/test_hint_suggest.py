import itertools
import json

import pytest

from berth_plugins.hardware.network.objects import GROUP_LABEL, WORKLOAD_LABEL
from berth_plugins.hints.cli import phrases
from berth_plugins.hints.rules import Rule, Understanding
from tests.support.hint_commands import (
    CAPACITY,
    HINT,
    RULES,
    ZONE,
    answer,
    choice,
    hint,
    nodes,
    rule,
    workload,
)


def advice(*objects, words=("web",)):
    return answer("suggest", *words, objects=[*nodes(), *itertools.chain(*objects)])


def suggested(*objects):
    return [(each["basis"], each["outcome"]["rule"]) for each in advice(*objects)["suggestions"]]


def test_replicas_in_one_place_are_told_to_spread_unless_they_ask_not_to():
    by_node, by_zone = [("crowding", rule("spread", level)) for level in ("node", "zone")]

    assert suggested(workload("web", "a1 a1")) == [by_node, by_zone]
    assert suggested(workload("web", "a1 a2")) == [by_zone]
    assert suggested(workload("web", "a1 a1", rule("together", "zone"))) == [by_node]
    assert suggested(workload("web", "a1 a1", rule("pack"))) == []
    assert suggested(workload("web", "a1 b1")) == suggested(workload("web", "a1")) == []


def test_what_others_ask_of_it_is_mirrored():
    fan = workload("fan", "a1", rule("near", "web", "zone"))
    foe = workload("foe", "c1", rule("away", "web", "node", strength="strong"))

    assert suggested(workload("web", "a1 b1"), fan, foe) == [
        ("neighbour", rule("near", "fan", "zone", strength="weak")),
        ("neighbour", rule("away", "foe", "node", strength="strong")),
    ]


def test_only_rules_that_work_for_similar_workloads_and_exist_here_are_copied():
    rules = rule("avoid", CAPACITY, "spot"), rule("spread", "zone"), rule("near", "vault", "zone")
    twin = workload("site", "a1 a1", *rules, image="host:5000/nginx:2", namespace="other")
    stranger = workload("batch", "a2", rule("cheap"), image="host:5000/spark")
    vault = workload("vault", "a1", namespace="other")

    found = advice(workload("web", "a2 b1", image="host:5000/nginx:1"), twin, stranger, vault)

    (only,) = found["suggestions"]
    assert (only["outcome"]["rule"], only["outcome"]["share"]) == (rules[0], 0.5)
    assert "other/site (the same image), where 2 of 2 pods meet it" in only["reason"]


def test_an_app_groups_dependencies_are_suggested():
    def member(name, places):
        return workload(name, places, labels={GROUP_LABEL: "shop", WORKLOAD_LABEL: f"s-{name}"})

    needs = {
        "workload": {"selector": "s-web"},
        "dependencies": [{"workload": {"selector": "s-db"}}],
    }
    group = {
        "apiVersion": "appgroup.diktyo.x-k8s.io/v1alpha1",
        "kind": "AppGroup",
        "metadata": {"name": "shop"},
        "spec": {"workloads": [needs]},
    }

    found = suggested([group], member("web", "a1 b1"), member("db", "a1 b1"), member("ads", "c1"))

    assert found == [("dependency", rule("near", "db", "zone"))]


def test_an_unmet_rule_is_relaxed_to_the_level_that_holds():
    tight = rule("near", "cache", "node")
    cache = workload("cache", "a1 b1")

    (only,) = advice(workload("web", "a2 b2", tight), cache)["suggestions"]

    assert (only["replaces"], only["outcome"]["rule"]) == (tight, rule("near", "cache", "zone"))
    assert suggested(workload("web", "a2 c2", tight), cache) == []


def test_a_suggestion_makes_no_conflict_and_those_there_are_shown():
    web = workload("web", "a1 a1", rule("near", "cache", "zone"))
    unrelated = (
        workload("x", "c1", rule("near", "y", "node")),
        workload("y", "c1", rule("away", "x", "node")),
    )

    found = advice(web, workload("cache", "a2", rule("away", "web", "zone")), *unrelated)

    assert [each["outcome"]["rule"] for each in found["suggestions"]] == [rule("spread", "node")]
    assert [each["workloads"] for each in found["conflicts"]] == [["cache", "web"]]


@pytest.mark.parametrize("language", ["en", "zh"])
def test_the_annotation_that_it_offers_is_read_back_as_meant(language):
    own = rule("avoid", CAPACITY, "spot")
    objects = [
        *workload("web", "a1 a2", own),
        *workload("cache", "c1", rule("away", "web", "zone")),
    ]

    found = advice(objects, words=["deploy/web", "--language", language])

    text = found["annotations"][HINT]
    assert (found["annotations"][RULES], text.isascii()) == (None, language == "en")
    parsed = answer("parse", text, objects=[*nodes(), *objects])["rules"]
    meant = [own, rule("spread", "zone"), rule("away", "cache", "zone")]
    assert sorted(parsed, key=str) == sorted(meant, key=str)


def test_rules_are_offered_when_no_wording_is_read_back(monkeypatch):
    monkeypatch.setattr(phrases, "understand", lambda *_: Understanding((Rule("pack"),)))

    found = advice(workload("web", "a1 a2"))

    assert [each["hint"] for each in found["suggestions"]] == [None]
    assert json.loads(found["annotations"][RULES]) == [rule("spread", "zone")]


def test_the_text_gives_reasons_and_an_annotation():
    printed = hint("suggest", "web", objects=[*nodes(), *workload("web", "a1 a2")]).stdout

    assert "All 2 pods are in the zone zone-a" in printed
    assert f'{HINT}: "spread' in printed


@pytest.mark.parametrize(
    ("name", "said"),
    [("wbe-shop", "Did you mean 'web-shop'?"), ("far", "-n other"), ("other/far", "with -n")],
)
def test_an_unknown_workload_gets_a_fix(name, said):
    objects = [*nodes(), *workload("web-shop", "a1"), *workload("far", "a1", namespace="other")]

    result = hint("suggest", name, objects=objects)

    assert (result.exit_code, said in result.stderr) == (2, True)


SPOT, ON_DEMAND = choice(CAPACITY, "spot"), choice(CAPACITY, "on-demand")
ZONE_ORDER = rule("order", choice(ZONE, "zone-a"), choice(ZONE, "zone-b"))


@pytest.mark.parametrize(
    ("own", "copied", "is_offered"),
    [
        (rule("split", SPOT, ON_DEMAND), rule("prefer", CAPACITY, "spot"), False),
        (rule("prefer", CAPACITY, "on-demand"), rule("order", SPOT, ON_DEMAND), False),
        (rule("split", SPOT, ON_DEMAND), rule("together", "node"), False),
        (rule("floor", "zone", count=2), rule("prefer", ZONE, "zone-a"), False),
        (rule("alone"), rule("pack"), False),
        (rule("alone"), rule("order", SPOT, ON_DEMAND), True),
        (rule("cheap"), rule("cap", "node", count=2), True),
    ],
)
def test_no_suggestion_meddles_with_an_order_or_a_limit(own, copied, is_offered):
    twin = workload("site", "a2 a2", copied, image="web")

    found = advice(workload("web", "b1 c2", own), twin)

    assert [each["outcome"]["rule"] for each in found["suggestions"]] == [copied] * is_offered
    if written := found["annotations"].get(RULES):
        assert json.loads(written) == [own, copied]


def test_crowding_that_an_order_or_a_cap_allows_is_left_alone():
    assert suggested(workload("web", "a1 a1", ZONE_ORDER, rule("cap", "node", count=2))) == []


def test_a_workload_of_another_namespace_is_not_taken_for_a_local_one():
    far = workload("web", "a1", namespace="shop")
    fan = workload("fan", "a1", rule("near", "web", "zone", namespace="shop"), image="web")

    assert suggested(workload("web", "a1 b1"), far, fan) == []


def test_a_rule_about_another_namespace_is_relaxed_and_keeps_its_namespace():
    kafka = workload("kafka", "a1 b1", namespace="streaming")
    asked = rule("near", "kafka", "node", namespace="streaming")

    found = advice(workload("web", "a2 b2", asked), kafka)

    assert [each["outcome"]["rule"] for each in found["suggestions"]] == [asked | {"level": "zone"}]
    assert any("streaming" in (each or "") for each in found["annotations"].values())


@pytest.mark.parametrize(("asked", "count"), [(rule("cheap"), 1), (rule("alone"), 0)])
def test_no_workload_is_sent_to_the_node_of_one_that_asks_to_be_alone(asked, count):
    twin = workload("site", "a1", rule("near", "db", "node"), image="web")

    found = suggested(workload("web", "b1 c1"), workload("db", "a1", asked), twin)

    assert found == [("similar", rule("near", "db", "node"))] * count
