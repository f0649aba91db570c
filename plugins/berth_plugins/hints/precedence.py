"""Which of a pod's rules choose their nodes first, so that the others choose among those."""

from collections.abc import Iterable

from berth_plugins.hints.rules import Rule
from berth_plugins.hints.weights import BASE_WEIGHTS

#: They count replicas.
LIMITS = frozenset({"cap", "floor", "split"})
#: They put the nodes in a line, and have no say while all are level.
RANKING = LIMITS | {"order", "alone"}
#: A limit is an exception to these, however strong they are.
PULLS = frozenset({"prefer", "together", "order", "cheap", "pack", "balance"})

_FIRST = ("avoid", "away", "cap", "floor", "split", "near")
_THEN = ("prefer", "together", "alone", "order")
_BOUNDING = (*_FIRST, *_THEN)


def in_order(rules: Iterable[Rule]) -> list[Rule]:
    def key(rule: Rule) -> tuple[bool, int, int]:
        place = _BOUNDING.index(rule.action) if rule.action in _BOUNDING else len(_BOUNDING)
        return rule.action not in _FIRST, -BASE_WEIGHTS[rule.strength], place

    return sorted(rules, key=key)


def bounds(earlier: Rule, rule: Rule) -> bool:
    """`same zone as the cache, spread over nodes` means over the nodes of that zone."""
    if earlier.action in LIMITS and rule.action in PULLS:
        return True
    return (
        earlier.action in _BOUNDING
        and (rule.action == "spread" or rule.action in RANKING or earlier.action in RANKING)
        and BASE_WEIGHTS[earlier.strength] >= BASE_WEIGHTS[rule.strength]
    )
