"""A hint is refused if it asks for more than its rules carry."""

from itertools import combinations, permutations

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from berth_plugins.hints.checks import check_rules
from berth_plugins.hints.language import tags, understand
from tests.support.hints import hinted, said, zoned
from tests.support.paths import DATA
from tests.unit.plugins.hints.test_hint_language import CLUSTER, read

CASES = yaml.safe_load((DATA / "qualified_hints.yaml").read_bytes())


@pytest.mark.parametrize("text", [text for texts in CASES["lost"].values() for text in texts])
def test_what_no_rule_carries_refuses_the_hint_and_is_named(text):
    found = understand(text, CLUSTER)

    assert not found.rules
    assert found.reason.split('"')[1].removesuffix("...") in text


@pytest.mark.parametrize(("text", "rules"), CASES["carried"].items())
def test_the_same_words_are_accepted_where_nothing_is_lost(text, rules):
    assert read(text) == rules


def variants(template):
    """With each number, each order of the values, and each of the words between bars."""
    if "{n}" in template:
        return [template.format(n=n) for n in ("20", "30", "70") if "%" in template] or [
            template.format(n=n) for n in (2, 3, 4)
        ]
    if "{0}" in template:
        return [template.format(*each) for each in permutations(["r1", "r2", "r3"])]
    before, words, after = template.split("~")
    return [before + each + after for each in words.split("|")]


@pytest.mark.parametrize("template", CASES["unlike"])
def test_texts_that_differ_in_a_number_an_order_or_a_negation_are_not_read_alike(template):
    readings = {text: frozenset(understand(text, CLUSTER).rules) for text in variants(template)}
    accepted = [text for text, rules in readings.items() if rules]

    assert accepted
    assert [(a, b) for a, b in combinations(accepted, 2) if readings[a] == readings[b]] == []


@pytest.mark.parametrize(
    ("hint", "words"),
    [
        ("use ssd until Friday", '"until Friday" asks for something that no rule carries'),
        ("周五之前用固态", "规则无法表达"),
    ],
)
async def test_the_pod_hears_what_was_not_carried(hint, words):
    assert words in said(await zoned().schedule(hinted(hint=hint)), "HintRefused")


@settings(max_examples=400, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(CASES["pieces"].split()), min_size=1, max_size=9), st.randoms())
def test_any_tags_give_sound_rules_or_a_reason(pieces, random):
    def guesses(tokens):
        scores = np.zeros((len(tokens), len(tags.TAGS)), np.float32)
        scores[:, tags.COLUMN[tags.IGNORED]] = 1
        kinds = random.choice([tags.RANKS[:2], tags.PORTIONS, tags.ON_VALUE, ("cap", "floor")])
        for row in scores:
            for tag in random.choice(kinds), random.choice([*tags.LIMITS, *[tags.STRICT] * 20]):
                row[tags.COLUMN[tag]] = random.random() < 0.8
        return scores

    found = understand(" ".join(pieces), CLUSTER, guesses)

    assert bool(found.rules) != bool(found.reason)
    assert not any(check_rules([each], CLUSTER) for each in found.rules)
