"""Assembles the rules that have several parts. Parts that do not add up are a doubt."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import groupby, pairwise

from msgspec.structs import replace

from berth_plugins.hints.language import tags
from berth_plugins.hints.language.reading import Found, Reading, RefusalError, Thing
from berth_plugins.hints.language.text import is_han
from berth_plugins.hints.language.tokens import Amount
from berth_plugins.hints.rules import Action, Nodes, Rule

#: The classes of what may stand between the values of one list. A term has none.
_IN_A_LIST = (
    "or",
    "and",
    "not",
    "comma",
    "with",
    "at",
    "article",
    "inside",
    "of",
    "somewhere",
    "any",
    "",
)
_LEAST_BARE_PERCENT = 10


def conjunctions(reading: Reading) -> Iterator[Found]:
    """As in "avoid the spot nodes in zone-c"."""
    groups: list[list[Thing]] = []
    mentions = reading.each_mention(reading.tagged("value", tags.JOINTLY))
    for label, alike in groupby(mentions, lambda thing: thing.nodes.label):
        run, last = list(alike), groups[-1] if groups else []
        # Two labels make one whole: "no spot in 1a, and no hdd in 1b".
        between = reading.tokens[last[-1].at : run[0].at] if last else ()
        is_parted = any(each.word_class in ("comma", "stop", "and", "or") for each in between)
        is_done = is_parted and len(_by_label(last)) > 1
        if not last or is_done or any(each.nodes.label == label for each in last):
            groups.append([])
        groups[-1] += run
    seen = {each.nodes for group in groups[:-1] for each in group}
    if groups[1:] and seen.issuperset(each.nodes for each in groups[-1]):
        # "No spot in 1a. Other spot is fine."
        groups.pop()
    for group in groups:
        if not 2 <= len(_by_label(group)) <= 3:
            reading.doubts.append(group[0].at)
        yield Found(rule_about("avoid", group, reading), group[0].at)


def orders(reading: Reading) -> Iterator[Found]:
    ranks = [reading.tagged("value", rank) for rank in tags.RANKS]
    if not (things := [thing for rank in ranks for thing in rank]):
        return
    # "Spot then on-demand, and zone-a then zone-b" has an order for each label.
    is_several = any(len(_by_label(rank)) > 1 for rank in ranks)
    for own in _by_label(things) if is_several else [things]:
        ats = {thing.at for thing in own}
        places = [[thing for thing in rank if thing.at in ats] for rank in ranks]
        while not places[-1]:
            places.pop()
        if len(places) < 2 or not all(each and _is_a_list(each, reading) for each in places):
            reading.doubts.append(own[0].at)
        else:
            choices, strength = tuple(map(_union, places)), reading.strength(*own)
            yield Found(Rule("order", choices=choices, strength=strength), min(ats))


def limits(reading: Reading) -> Iterator[Found]:
    for action, level in tags.LIMITS:
        numbers = reading.tagged("amount", (action, level))
        if level is None:
            yield from _limits_on_values(action, numbers, reading)
            continue
        if len({(_amount(each).is_share) for each in numbers}) < len({*map(_amount, numbers)}):
            # "2-3 per node".
            reading.doubts.append(numbers[0].at)
        for number in numbers:
            rule = Rule(action, level=level, strength=reading.strength(number, level=level))
            rule = _limited(rule, number, reading)
            if rule.action == "cap" and rule.count == 1:
                rule = replace(rule, action="spread", count=None)
            yield Found(rule, number.at)


def _limits_on_values(action: Action, numbers: list[Thing], reading: Reading) -> Iterator[Found]:
    values = reading.tagged("value", action)
    reading.doubts += [each.at for each in values if _is_negated(each, reading)]
    if len(numbers) > 1 and len(numbers) == len(values):
        for value, number in zip(values, numbers, strict=True):
            yield Found(_limited(rule_about(action, [value], reading), number, reading), value.at)
    elif len(numbers) == 1 and values:
        is_of_each = reading.clause_has(numbers[0].at, "each")
        for group in [[each] for each in values] if is_of_each else [values]:
            yield Found(
                _limited(rule_about(action, group, reading), numbers[0], reading), group[0].at
            )
    elif action == "floor" and len(values) == 1 and not numbers:
        # "Keep a replica on on-demand".
        yield Found(replace(rule_about(action, values, reading), count=1), values[0].at)
    else:
        reading.doubts += [each.at for each in (*numbers, *values)]


def _is_negated(value: Thing, reading: Reading) -> bool:
    """As in "at most 2 outside zone-a". A limit has no way to say that, and means its opposite."""
    clause = reading.clauses[value.at]
    before = [each.word_class for each in reading.tokens[clause.start : value.at]]
    while before and before[-1] in ("at", "of", "article"):
        before.pop()
    # Chinese puts "outside" after the place.
    after = (each.word for each in reading.tokens[value.at + 1 : min(value.at + 3, clause.stop)])
    is_outside = any(word and word.word_class == "away" and is_han(word.lemma) for word in after)
    return is_outside or before[-1:] in (["not"], ["away"])


def _limited(rule: Rule, number: Thing, reading: Reading) -> Rule:
    value, is_share = _amount(number)
    is_strict = bool(number.scores[tags.COLUMN[tags.STRICT]] > 0.5)
    step = is_strict * (1 if rule.action == "floor" else -1)
    if is_share:
        # So that one replica of three meets both "at most a third" and "at least a third".
        rounded = math.ceil if rule.action == "cap" else math.floor
        return replace(rule, percent=rounded(100 * value) + step)
    if value.denominator > 1:
        reading.doubts.append(number.at)
    return replace(rule, count=int(value) + step)


def splits(reading: Reading) -> Iterator[Found]:
    shared, counted, rest = (reading.tagged("value", each) for each in tags.PORTIONS)
    shares, counts = (reading.tagged("amount", each) for each in tags.PORTIONS[:2])
    if not (things := [*shared, *counted, *rest, *shares, *counts]):
        return
    at, last = min(thing.at for thing in things), max(thing.at for thing in things)
    by_count, by_share = _paired(counted, counts, reading), _paired(shared, shares, reading)
    if by_count is None or by_share is None or not (by_count or by_share):
        reading.doubts.append(at)
        return
    choices = [replace(nodes, count=int(amount.value)) for nodes, amount in by_count]
    left = _union(rest) if rest else None
    if by_share:
        choices += _shares(by_share, left, bool(shares), reading.words(at, last))
    elif left:
        choices.append(left)
    is_whole = all(not amount.is_share and amount.value.denominator == 1 for _, amount in by_count)
    if is_whole and len(choices) == 1 and counted:
        yield Found(replace(rule_about("floor", counted, reading), count=choices[0].count), at)
    elif len(choices) < 2 or not is_whole or len(_by_label(rest)) > 1:
        reading.doubts.append(at)
    else:
        yield Found(Rule("split", choices=tuple(choices), strength=reading.strength(*things)), at)


def _paired(
    values: list[Thing], numbers: list[Thing], reading: Reading
) -> list[tuple[Nodes, Amount]] | None:
    """They go together in the order of the text. One number, or none, is the same for each."""
    groups, amounts = [[each] for each in values], [_amount(each) for each in numbers]
    is_of_each = any(reading.clause_has(each.at, "each", "evenly") for each in numbers)
    is_even = len(amounts) == 1 and (is_of_each or amounts[0].value * len(values) == 1)
    if not amounts or is_even:
        amounts = (amounts or [Amount(Fraction(1))]) * len(values)
    elif len(groups) > len(amounts):
        # "Half in zone-a or zone-b, and half in zone-c".
        groups = groups[:1]
        for last, value in pairwise(values):
            if _is_a_list([last, value], reading):
                groups[-1].append(value)
            else:
                groups.append([value])
    if len(groups) != len(amounts) or (numbers and not values):
        return None
    return [(_union(group), amount) for group, amount in zip(groups, amounts, strict=True)]


def _shares(
    pairs: list[tuple[Nodes, Amount]], rest: Nodes | None, has_numbers: bool, words: str
) -> list[Nodes]:
    nodes, weights = [each for each, _ in pairs], [amount.value for _, amount in pairs]
    is_bare = has_numbers and not any(amount.is_share for _, amount in pairs)
    if rest and is_bare and len(pairs) == 1 and 1 < weights[0] < _LEAST_BARE_PERCENT:
        # "Twice as many on spot as on on-demand".
        nodes, weights = [*nodes, rest], [*weights, Fraction(1)]
    elif has_numbers and (rest or not is_bare):
        # In "70% spot and 30 on-demand", both are percentages.
        if any(not each.is_share and each.value < _LEAST_BARE_PERCENT for _, each in pairs):
            return []
        weights = [each.value / (1 if each.is_share else 100) for _, each in pairs]
        left = 1 - sum(weights, Fraction(0))
        # Three times 33% is all of them.
        is_all = abs(left) <= Fraction(len(pairs) - 1, 100)
        if (left < 0 and not is_all) or (rest and is_all):
            raise RefusalError(f"the shares in {words} add up to more than the whole; lower one")
        if not is_all:
            nodes, weights = [*nodes, rest or Nodes()], [*weights, left]
        if all((100 * each).denominator == 1 for each in weights):
            weights = [100 * each for each in weights]
    elif rest:
        return []
    scale = math.lcm(*(each.denominator for each in weights))
    return [replace(n, share=int(w * scale)) for n, w in zip(nodes, weights, strict=True)]


def rule_about(action: Action, things: Sequence[Thing], reading: Reading) -> Rule:
    """The values of one label are alternatives, and the labels must all fit."""
    first, *others = map(_union, _by_label(things))
    strength = reading.strength(*things)
    return Rule(action, None, None, first.label, first.values, strength, where=tuple(others))


def _by_label(things: Sequence[Thing]) -> list[list[Thing]]:
    found: dict[str | None, list[Thing]] = {}
    for thing in things:
        found.setdefault(thing.nodes.label, []).append(thing)
    return list(found.values())


def _union(things: Sequence[Thing]) -> Nodes:
    values = {value for thing in things for value in thing.nodes.values}
    return Nodes(things[0].nodes.label, tuple(sorted(values)))


def _is_a_list(things: Sequence[Thing], reading: Reading) -> bool:
    between = reading.tokens[things[0].at : things[-1].at]
    return len(_by_label(things)) == 1 and all(
        each.word_class in _IN_A_LIST and not each.amount for each in between
    )


def _amount(thing: Thing) -> Amount:
    assert thing.token.amount is not None
    return thing.token.amount
