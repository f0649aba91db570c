"""`berth hint parse --scores`."""

import json

import pytest

from tests.support.hint_commands import hint, nodes, rule, workload

CLUSTER = [*nodes(), *workload("web", "a1 b1"), *workload("cache", "c2")]


@pytest.mark.parametrize(
    ("words", "best"),
    [
        (["same zone as cache, and avoid spot"], {"c1"}),
        (["spread over zones", "--workload=web"], {"c1", "c2"}),
        (["spread over zones"], {"a1", "a2", "b1", "b2", "c1", "c2"}),
    ],
)
def test_the_best_nodes_are_those_for_the_workloads_next_pod(words, best):
    said = hint("parse", "--scores", "-ojson", *words, objects=CLUSTER)
    scores = json.loads(said.stdout)["scores"]

    assert len(scores) == 6
    assert {name for name, score in scores.items() if score > max(scores.values()) - 5} == best


def test_the_text_lists_nodes_by_score_and_a_refused_hint_has_none():
    said = hint("parse", "--scores", "use spot", "near flurbnax", objects=nodes())

    assert said.exit_code == 1
    assert "  100  a2, b2, c2\n    0  a1, b1, c1\nnear flurbnax\n  Refused" in said.stdout


def test_a_node_that_a_pod_has_to_itself_is_not_favoured():
    others = [*workload("web", "a2 b1 b2 c1 c2"), *workload("db", "a1", rule("alone"))]
    said = hint("parse", "--scores", "-ojson", "a node to itself", objects=[*nodes(), *others])

    assert [*json.loads(said.stdout)["scores"]][-1] == "a1"
