"""Works out the tags that a classifier should give a labelled text."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import combinations
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from berth_plugins.hints.language import tags
from berth_plugins.hints.language.emit import rules_from
from berth_plugins.hints.language.reading import Reading, is_pause
from berth_plugins.hints.language.tags import COLUMN, OF_TEXT, OF_THINGS
from berth_plugins.hints.language.terms import recognise
from berth_plugins.hints.language.tokens import Amount, Token, things_in
from berth_plugins.hints.rules import LEVELS, Nodes, Rule, contradicts
from hint_training.corpus import Line
from hint_training.meaning import are_alike

#: A target that is neither right nor wrong.
EITHER = -1
Targets = NDArray[np.int8]


class Example(NamedTuple):
    tokens: list[Token]
    #: 1, 0 or `EITHER` for each token and tag. A tag of a thing or of the text needs only one of
    #: the tokens that have a 1.
    targets: Targets


def example_of(line: Line) -> Example:
    """If no tags would give the line's rules, as when a term is not known, it is to be refused."""
    example = _Labeller(line).example
    if not is_read_back(line, example):
        example.targets[:] = EITHER
        example.targets[:, COLUMN[tags.REFUSED]] = 1
    return example


def is_read_back(line: Line, example: Example) -> bool:
    """Whether a faultless classifier would find the line's rules, strengths aside."""
    if any(contradicts(*pair) for pair in combinations(line.rules, 2)):
        # It is refused, and for the right reason only if it has the tags of both rules.
        return True
    scores = np.maximum(example.targets, 0).astype(np.float32)
    found = rules_from(Reading(line.text, example.tokens, scores), line.vocabulary).rules
    wanted = [replace(each, strength=None) for each in line.rules]
    return are_alike(found, wanted, line.vocabulary)


class _Labeller:
    def __init__(self, line: Line) -> None:
        self._tokens = tokens = recognise(line.text, line.vocabulary)
        self._targets = targets = np.zeros((len(tokens), len(tags.TAGS)), np.int8)
        self.example = Example(tokens, targets)
        marks = [{*line.marks[each.start : each.end]} for each in tokens]
        self._asks = [at for at, mark in enumerate(marks) if mark != {"["}]
        is_lost = [not mark.isdisjoint(("{", "{?")) for mark in marks]
        targets[:, COLUMN[tags.REMARK]] = [mark == {"["} for mark in marks]
        targets[:, COLUMN[tags.LOST]] = is_lost
        targets[:, COLUMN[tags.UNKNOWN]] = ["{?" in mark for mark in marks]
        targets[[is_pause(each) for each in tokens], COLUMN[tags.REMARK]] = EITHER
        #: Each thing's mentions outside remarks, or else all of them, since "it" may point there.
        self._things = [[*filter(self._asks.__contains__, t)] or t for t in things_in(tokens)]
        self._numbers = [at for at in self._asks if tokens[at].amount]
        if not line.rules:
            # The label does not say what the rest of a refused text asks for.
            targets[:, OF_THINGS] = targets[:, OF_TEXT] = EITHER
            targets[:, COLUMN[tags.REFUSED]] = is_lost if any(is_lost) else 1
            # That the cluster lacks a term is found by looking it up. No wording shows it.
            if absent := [at for at in self._asks if is_lost[at] and _is_absent(tokens[at], line)]:
                targets[:, [COLUMN[tags.REFUSED], COLUMN[tags.LOST], COLUMN[tags.UNKNOWN]]] = EITHER
                targets[absent, COLUMN[tags.IGNORED]] = 0
            return
        for rule in line.rules:
            self._label(rule)
        for mentions in things_in(tokens):
            targets[mentions, COLUMN[tags.IGNORED]] = not targets[mentions, OF_THINGS].any()

    def _label(self, rule: Rule) -> None:
        action, level = rule.action, rule.level
        if level and (action, rule.count) == ("cap", 1):
            self._targets[self._asks, COLUMN[tags.ONE_AT_MOST, level]] = 1
            action = "spread"
        if (action, level) in tags.ON_TEXT:
            self._targets[self._asks, COLUMN[action, level]] = 1
            if rule.strength:
                self._targets[self._asks, COLUMN[rule.strength, (action, level)]] = 1
            return
        for mentions, tag in self._parts(rule):
            self._targets[mentions, COLUMN[tag]] = 1
            if rule.strength:
                for each in [level] if level else LEVELS[:1]:
                    self._targets[mentions, COLUMN[rule.strength, each]] = 1

    def _parts(self, rule: Rule) -> Iterator[tuple[list[int], object]]:
        for mentions in self._things:
            meaning = self._tokens[mentions[0]].meaning
            named = meaning and (meaning.namespace, meaning.workload)
            if rule.workload and named == (rule.namespace, rule.workload):
                yield mentions, (rule.action, rule.level)
        tag = tags.JOINTLY if rule.action == "avoid" and rule.where else rule.action
        yield from ((self._mentions(nodes), tag) for nodes in rule.conditions)
        if rule.action == "order":
            yield from zip(map(self._mentions, rule.choices), tags.RANKS, strict=False)
        elif rule.action == "split":
            yield from self._portions(rule.choices)
        elif rule.action in ("cap", "floor"):
            yield from self._limit(rule)

    def _limit(self, rule: Rule) -> Iterator[tuple[list[int], object]]:
        if not (found := self._with_limit(rule, 0)):
            found = self._with_limit(rule, 1 if rule.action == "cap" else -1)
            yield found[:1], tags.STRICT
        # Of "2 per node and 2 per zone", the first number is taken by then.
        free = [at for at in found if not self._targets[at, : COLUMN[tags.STRICT]].any()]
        yield (free or found)[:1], (rule.action, rule.level)

    def _portions(self, choices: Sequence[Nodes]) -> Iterator[tuple[list[int], object]]:
        total, numbers = sum(each.share or 0 for each in choices), list(self._numbers)
        is_even = len({each.share for each in choices}) == 1
        has_parts = any(self._amount(at).is_share for at in numbers)
        taken: list[tuple[Nodes, list[int]]] = []
        for choice in sorted(filter(self._mentions, choices), key=self._mentions):
            share = Fraction(choice.share or 0, total or 1)
            # 70% may be written 70, or 7 as in 七三开.
            forms = [Amount(share, True), *(Amount(share * n) for n in (total, 10, 100))]
            forms = [Amount(Fraction(choice.count))] if choice.count else forms
            forms += [Amount(Fraction(choice.share or 0, 100), True)]
            if has_parts and not choice.count:
                forms = [each for each in forms if each.is_share or each.value >= 10]
            found = [at for at in numbers if self._amount(at) in forms][:1]
            numbers = [at for at in numbers if at not in found]
            taken.append((choice, found))
        has_numbers = any(found for choice, found in taken if choice.share)
        for choice, found in taken:
            tag = "count" if choice.count else "share"
            is_rest = not (found or choice.count) and (not choice.share or has_numbers)
            is_each = is_even and choice.share and not self._says_rest()
            yield self._mentions(choice), "rest" if is_rest and not is_each else tag
            yield found, tag

    def _says_rest(self) -> bool:
        return any(self._tokens[at].word_class == "rest" for at in self._asks)

    def _mentions(self, nodes: Nodes) -> list[int]:
        """Of "an A100, or else any GPU", each choice has the mention that is all of it."""
        meanings = [(self._tokens[each[0]].meaning, each) for each in self._things]
        named = [(Nodes(m.label, m.values), each) for m, each in meanings if m and m.label]
        within = [(other, each) for other, each in named if nodes.covers(other)]
        exact = [each for other, each in within if other.values == nodes.values]
        asked = [each for _, each in within if each[0] in self._asks]
        return [at for each in exact or asked or [e for _, e in within] for at in each]

    def _with_limit(self, rule: Rule, step: int) -> list[int]:
        """The numbers that are this far from the rule's."""
        if rule.percent:
            percents = ((at, _percent(self._amount(at))) for at in self._numbers)
            return [at for at, each in percents if abs(each - rule.percent - step) < 1]
        wanted = Amount(Fraction((rule.count or 0) + step))
        return [at for at in self._numbers if self._amount(at) == wanted]

    def _amount(self, at: int) -> Amount:
        return self._tokens[at].amount or Amount(Fraction(-1))


def _is_absent(token: Token, line: Line) -> bool:
    if token.meaning is None:
        return False
    is_named = "{?" in line.marks[token.start : token.end]
    is_level = token.sort == "level" and token.meaning.level not in line.vocabulary.levels
    return is_level or (is_named and bool(token.meaning.problem))


def _percent(amount: Amount) -> Fraction:
    return 100 * amount.value if amount.is_share else Fraction(-1)
