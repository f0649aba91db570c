"""What training reads. Fitting itself needs PyTorch, which the tests do without."""

from random import Random

import numpy as np
import pytest

from berth_plugins.hints.language import network, tags
from berth_plugins.hints.language.lexicon import CORPUS_WORDS
from berth_plugins.hints.rules import Nodes, Rule
from hint_training import corpus
from hint_training.batches import batches, feature_rows
from hint_training.examples import example_of, is_read_back
from hint_training.meaning import are_alike
from hint_training.variations import Variations
from tests.unit.plugins.hints.test_hint_language import CLUSTER

TYPE = "node.kubernetes.io/instance-type"


def tagged(line):
    example = example_of(corpus.read_line(line, "aws"))
    return [[tags.TAGS[at] for at in np.flatnonzero(row == 1)] for row in example.targets]


def test_the_weights_are_those_of_todays_data():
    fix = "run python -m hint_training"
    assert {member.digest for member in network.built_in().members} == {corpus.digest()}, fix
    assert CORPUS_WORDS.read_text(encoding="utf-8") == corpus.corpus_words(), fix


@pytest.mark.parametrize("path", corpus.files(), ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_the_right_tags_give_nearly_every_label(path):
    written = path.read_text(encoding="utf-8").splitlines()[::40]
    lines = [corpus.read_line(each, path.stem) for each in written]

    assert np.mean([is_read_back(each, example_of(each)) for each in lines]) > 0.97


def test_tags_are_worked_out_from_the_label():
    assert tagged("[cheaper:] 30% spot, rest reserved => split! 30 spot / rest reserved")[1:] == [
        ["remark"],
        ["share", ("strong", "node")],
        ["share", ("strong", "node")],
        [],
        [],
        ["rest", ("strong", "node")],
    ]
    assert tagged("below 3 a node => cap 2 node")[1] == [("cap", "node"), "strict"]
    assert tagged("under half on spot => cap 49% spot")[1] == [("cap", None), "strict"]
    assert tagged("max 1/zone => cap 1 zone")[0] == [("spread", "zone"), ("one at most", "zone")]
    assert tagged("spot {tonight} => no") == [[], ["refused", "lost"]]


def test_a_label_that_no_tags_would_give_teaches_a_refusal():
    assert tagged("the usual => prefer spot") == [["refused"], ["refused"]]


def test_variations_keep_each_tag_on_its_level_and_batches_keep_every_text():
    lines = [
        "[It is chatty,] same zone as redis => near redis zone",
        "spot first, then reserved[, it is only a batch job] => order spot > reserved",
    ]
    examples = [example_of(corpus.read_line(each, "aws")) for each in lines]
    varied, levels = list(Variations(examples * 50, Random(0))), set()

    for example in varied:
        said = {t.meaning.level for t in example.tokens if t.sort == "level"}
        asked = (example.targets == 1).any(axis=0)
        assert {wish[1] for wish in tags.ON_WORKLOAD if asked[tags.COLUMN[wish]]} == said
        assert (example.targets[:, tags.COLUMN["first"]] == 1).sum() <= 1
        levels |= said
    assert levels == {"rack", "zone", "region"}
    made = batches(varied, feature_rows(varied), np.random.default_rng(0))
    assert sum(len(each.targets) for each in made) == 100


@pytest.mark.parametrize(
    ("line", "problem"),
    [("near [it => no", "brackets"), ("near it => naer it", "'naer it' is not a rule")],
)
def test_a_slip_in_the_corpus_names_its_line(tmp_path, line, problem):
    (tmp_path / "aws.txt").write_text(f"use spot => prefer spot\n{line}\n")
    with pytest.raises(ValueError, match=rf"aws\.txt:2: .*{problem}"):
        list(corpus.lines(tmp_path))


def split(*shares):
    racks = zip(("r1", "r2"), shares, strict=True)
    return Rule("split", choices=tuple(Nodes("rack", (rack,), share=n) for rack, n in racks))


@pytest.mark.parametrize(
    ("wanted", "found", "right"),
    [
        ([Rule("pack")], [Rule("pack", strength="weak")], True),
        ([Rule("pack", strength="weak")], [Rule("pack")], False),
        ([Rule("pack")], [Rule("pack"), Rule("cheap")], False),
        ([], [Rule("pack")], False),
        ([], [], True),
        ([split(70, 30)], [split(7, 3)], True),
        ([split(70, 30)], [split(30, 70)], False),
        ([Rule("cap", level="node", count=2)], [Rule("cap", level="node", count=3)], False),
        (
            [Rule("prefer", label=TYPE, values=("r6i.*",))],
            [Rule("prefer", label=TYPE, values=("r6i.large",))],
            False,
        ),
    ],
)
def test_a_text_is_right_only_if_all_its_rules_are(wanted, found, right):
    assert are_alike(found, wanted, CLUSTER) == right
