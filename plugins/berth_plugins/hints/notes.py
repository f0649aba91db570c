"""Joins what a pod's wishes were understood to mean, and says so."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from berth.framework import Note
from berth_plugins.hints.rules import Rule, Understanding, contradicts, describe, describe_all
from berth_plugins.hints.wording import printable, shortened

UNDERSTOOD, REFUSED, ADJUSTED = "HintUnderstood", "HintRefused", "HintAdjusted"
#: Of all wishes together. The first are kept.
MAX_RULES_IN_FORCE = 32
# An Event holds 1,024 bytes.
_LONGEST_NOTE = 1000


class Verdict(NamedTuple):
    rules: tuple[Rule, ...]
    notes: tuple[Note, ...]


@lru_cache(maxsize=256)
def verdict_on(answers: Sequence[tuple[str, Understanding]]) -> Verdict:
    """For each wish's origin and understanding, in order of precedence."""
    kept: list[Rule] = []
    notes: list[Note] = []
    for origin, understanding in answers:
        if not understanding.rules:
            notes.append(refusal(origin, understanding.reason))
            continue
        meaning = describe_all(understanding.rules)
        notes.append(note(UNDERSTOOD, f"The {origin} was understood as: {meaning}."))
        for rule in understanding.rules:
            if rival := next((each for each in kept if contradicts(each, rule)), None):
                text = f"{describe(rule)!r} was left out, as it contradicts {describe(rival)!r}."
                notes.append(note(ADJUSTED, text))
            elif not any(_are_alike(each, rule) for each in kept):
                kept.append(rule)
    if kept[MAX_RULES_IN_FORCE:]:
        notes.append(note(ADJUSTED, f"Only the first {MAX_RULES_IN_FORCE} rules were followed."))
    return Verdict(tuple(kept[:MAX_RULES_IN_FORCE]), tuple(notes))


def refusal(origin: str, reason: str) -> Note:
    return note(REFUSED, f"The {origin} was ignored: {reason.rstrip('.')}.")


def note(reason: str, text: str) -> Note:
    return Note(reason, shortened(printable(text), _LONGEST_NOTE), is_warning=reason == REFUSED)


def weighed(notes: Sequence[Note], of_rules: float, urgency: float) -> Sequence[Note]:
    """The last echo gains the factor on the plugin's weight, unless that is 1."""
    if of_rules in (0, 1) and urgency < 0.005:
        return notes
    last = max(place for place, each in enumerate(notes) if each.reason == UNDERSTOOD)
    factors = f"{of_rules:.2f} for the rules, {1 + urgency:.2f} for urgency"
    text = f"{notes[last].text} Weight x{of_rules * (1 + urgency):.2f} ({factors})."
    return [*notes[:last], Note(UNDERSTOOD, text), *notes[last + 1 :]]


def _are_alike(one: Rule, other: Rule) -> bool:
    """But for their strength."""
    return replace(one, strength=other.strength) == other
