"""Makes new examples from written ones, in ways that leave their meaning known."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import groupby
from random import Random

import numpy as np

from berth_plugins.hints.language import tags
from berth_plugins.hints.language.lexicon import Word
from berth_plugins.hints.language.reading import is_pause
from berth_plugins.hints.language.tags import COLUMN, OF_TEXT
from berth_plugins.hints.language.tokens import Token
from berth_plugins.hints.rules import LEVELS, Level
from hint_training.examples import EITHER, Example

#: How often an example loses a remark, gains one, and has its levels changed.
_CUT, _REMARK, _RELEVEL = 0.2, 0.25, 0.4
#: How often it is joined to any other, and to one about the same thing, which may contradict it.
_JOIN, _REPEAT = 0.25, 0.05
#: How often the workload's own name is changed for another, and how often one is put in front.
_RENAME, _NAME = 0.5, 0.08
_MOST_TOKENS, _LONGEST_NAME = 64, 8
_PAUSES = (Word(",", "comma"), Word(",", "comma"), Word(";", "stop"), Word(".", "stop"))
#: A text has one rule of each of these kinds at most.
_ONCE = (
    [COLUMN[each] for each in tags.RANKS],
    [COLUMN[each] for each in tags.PORTIONS],
    [COLUMN[tags.JOINTLY]],
    *([COLUMN[each]] for each in tags.ON_TEXT),
)


class Variations:
    """For the examples of one language."""

    def __init__(self, examples: Sequence[Example], random: Random) -> None:
        self._examples, self._random = examples, random
        self._remarks = [
            Example(each.tokens[span], each.targets[span])
            for each in examples
            for span in _remarks(each)
            if _stands_alone(each, span) and not _mentions(each.tokens[span])
        ]
        self._names = [
            Example(each.tokens[span], each.targets[span])
            for each in examples
            for span in _own_names(each)
            if span.start == 0
        ]
        self._naming: defaultdict[object, list[Example]] = defaultdict(list)
        for each in examples:
            for meaning in _named(each):
                self._naming[meaning].append(each)

    def __iter__(self) -> Iterator[Example]:
        chance, choice = self._random.random, self._random.choice
        for example in self._examples:
            if self._names and chance() < _RENAME and (spans := list(_own_names(example))):
                example = _replaced(example, choice(spans), choice(self._names))
            elif self._names and chance() < _NAME:
                example = _replaced(example, slice(0, 0), choice(self._names))
            if chance() < _CUT and (spans := list(_remarks(example))):
                example = _without(example, choice(spans))
            elif chance() < _REMARK:
                example = self._joined(example, choice(self._remarks))
            if chance() < _JOIN:
                example = self._joined(example, choice(self._examples))
            elif chance() < _REPEAT and (named := _named(example)):
                example = self._joined(example, choice(self._naming[choice(named)]))
            if chance() < _RELEVEL:
                example = _relevelled(example, ("node", *self._random.sample(LEVELS[1:], 3)))
            yield example

    def _joined(self, one: Example, other: Example) -> Example:
        is_long = len(one.tokens) + len(other.tokens) > _MOST_TOKENS
        has = [(each.targets == 1).any(axis=0) for each in (one, other)]
        common = _mentions(one.tokens) & _mentions(other.tokens)
        if (
            is_long
            or (common and not common <= {*_named(one)} & {*_named(other)})
            or any(has[0][columns].any() and has[1][columns].any() for columns in _ONCE)
        ):
            return one
        first, second = self._random.sample([one, other], 2)
        pause = [] if is_pause(first.tokens[-1]) else [Token(0, 0, self._random.choice(_PAUSES))]
        between = np.zeros((len(pause), len(tags.TAGS)), np.int8)
        between[:, COLUMN[tags.REMARK]] = EITHER
        targets = np.concatenate([first.targets, between, second.targets])
        return Example([*first.tokens, *pause, *second.tokens], targets)


def _mentions(tokens: Sequence[Token]) -> set[object]:
    return {token.meaning for token in tokens if token.is_mention}


def _named(example: Example) -> list[object]:
    """The workloads and values in a rule of their own."""
    is_plain = (example.targets[:, : COLUMN[tags.JOINTLY]] == 1).any(axis=1)
    return [example.tokens[at].meaning for at in np.flatnonzero(is_plain)]


def _remarks(example: Example) -> Iterator[slice]:
    """Those that no wish points into."""
    start, targets = 0, example.targets
    for is_remark, run in groupby(targets[:, COLUMN[tags.REMARK]] != 0):
        span = slice(start, start := start + len(list(run)))
        is_named = (targets[span, : COLUMN[tags.IGNORED]] != 0).any()
        is_named = is_named and bool(_mentions(example.tokens[span]))
        has_words = (targets[span, COLUMN[tags.REMARK]] == 1).any()
        if is_remark and has_words and not is_named and span != slice(0, len(targets)):
            yield span


def _stands_alone(example: Example, span: slice) -> bool:
    """It is a sentence or clause of its own, and not the subject or the purpose of a wish."""
    tokens = example.tokens
    opens = span.start == 0 and is_pause(tokens[span.stop - 1])
    closes = span.stop == len(tokens) and is_pause(tokens[span.start])
    is_bare = not (example.targets[span, OF_TEXT] == 1).any()
    return (opens or closes) and is_bare and span.stop - span.start > 2


def _own_names(example: Example) -> Iterator[slice]:
    """Short remarks that run on into the wish, as "the invoice renderer" does."""
    for span in _remarks(example):
        first = span.start + is_pause(example.tokens[span.start])
        tokens = example.tokens[first : span.stop]
        is_plain = not any(is_pause(each) or each.is_mention for each in tokens)
        runs_on = span.stop < len(example.tokens) and 0 < len(tokens) <= _LONGEST_NAME
        if is_plain and runs_on and not (example.targets[span, OF_TEXT] == 1).any():
            yield slice(first, span.stop)


def _replaced(example: Example, span: slice, new: Example) -> Example:
    tokens = [*example.tokens[: span.start], *new.tokens, *example.tokens[span.stop :]]
    parts = example.targets[: span.start], new.targets, example.targets[span.stop :]
    return Example(tokens, np.concatenate(parts))


def _without(example: Example, span: slice) -> Example:
    tokens = example.tokens
    if span.start > 0 and span.stop < len(tokens) and is_pause(tokens[span.stop - 1]):
        span = slice(span.start, span.stop - 1)
    return Example(tokens[: span.start] + tokens[span.stop :], np.delete(example.targets, span, 0))


def _relevelled(example: Example, order: tuple[Level, ...]) -> Example:
    """Each level becomes the one that has its place in `order`."""
    tokens = [
        replace(token, meaning=replace(meaning, level=order[LEVELS.index(meaning.level)]))
        if (meaning := token.meaning) and meaning.level
        else token
        for token in example.tokens
    ]
    return Example(tokens, example.targets[:, _old_columns(order)])


@cache
def _old_columns(order: tuple[Level, ...]) -> list[int]:
    levels: dict[object, Level] = dict(zip(order, LEVELS, strict=True))

    def old(tag: object) -> object:
        return tuple(map(old, tag)) if isinstance(tag, tuple) else levels.get(tag, tag)

    return [COLUMN[old(tag)] for tag in tags.TAGS]
