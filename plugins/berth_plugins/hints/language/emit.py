"""The last step: turn the classifier's tags into rules, or say why there are none."""

from collections.abc import Iterator
from itertools import chain

from msgspec.structs import replace

from berth_plugins.hints.language import composites, refusals, tags
from berth_plugins.hints.language.reading import Found, Reading, RefusalError
from berth_plugins.hints.rules import Action, Rule, Understanding
from berth_plugins.hints.vocabulary import Vocabulary

_PLAIN: tuple[Action, ...] = ("prefer", "avoid")
_NARROWING = ("near", "together", "prefer", "order", "split", "pack")


def rules_from(reading: Reading, vocabulary: Vocabulary) -> Understanding:
    try:
        refusals.check_language(reading)
        found = sorted(_wishes(reading), key=lambda one: one.at)
        found += _caps_of_one(reading, found)
        rules = _merged([one.rule for one in found])
        refusals.check_contradictions(reading, found)
        refusals.check_words(reading, rules)
        refusals.check_rules(reading, found, vocabulary)
    except RefusalError as refusal:
        return Understanding(reason=str(refusal))
    return Understanding(rules)


def _wishes(reading: Reading) -> Iterator[Found]:
    for action, level in tags.ON_WORKLOAD:
        for thing in reading.tagged("workload", (action, level)):
            meaning, strength = thing.token.meaning, reading.strength(thing, level=level)
            assert meaning is not None
            rule = Rule(action, meaning.workload, level, strength=strength)
            yield Found(replace(rule, namespace=meaning.namespace), thing.at)
    for action in _PLAIN:
        for thing in reading.tagged("value", action):
            yield Found(composites.rule_about(action, [thing], reading), thing.at)
    for wish in tags.ON_TEXT:
        if reading.holds(wish, at := reading.carrier(wish)):
            yield Found(Rule(wish[0], level=wish[1], strength=reading.strength_of(wish)), at)
    parts = composites.conjunctions, composites.orders, composites.limits, composites.splits
    yield from chain.from_iterable(each(reading) for each in parts)


def _caps_of_one(reading: Reading, found: list[Found]) -> list[Found]:
    """ "At most one per node" is a spread, until another rule narrows where replicas spread."""
    if not any(rule.action in _NARROWING for rule, _ in found):
        return []
    scores = reading.scores.max(axis=0)
    return [
        Found(replace(rule, action="cap", count=1), at)
        for rule, at in found
        if rule.action == "spread" and scores[tags.COLUMN[tags.ONE_AT_MOST, rule.level]] > 0.5
    ]


def _merged(rules: list[Rule]) -> tuple[Rule, ...]:
    """A wish said twice is one rule, and so are the values that are preferred or avoided."""
    merged: list[Rule] = []
    for rule in rules:
        may_add = rule.action in _PLAIN and not rule.where
        for at, old in enumerate(merged):
            values = rule.values if may_add else old.values
            alike = replace(old, values=values, strength=rule.strength) == rule
            clash = {old.strength, rule.strength} == {"weak", "strong"}
            if alike and not (clash and old.values != rule.values):
                values = tuple(sorted({*old.values, *rule.values}))
                merged[at] = replace(old, values=values, strength=old.strength or rule.strength)
                break
        else:
            merged.append(rule)
    return tuple(merged)
