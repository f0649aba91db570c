"""Label selectors and node selectors."""

import re
from collections.abc import Callable, Mapping
from functools import cached_property, lru_cache, partial
from typing import Literal, NamedTuple

from berth.model.meta import Model

Operator = Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]

_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")
_TERM = re.compile(
    r"""\s*(?: !\s*(?P<absent>[\w./-]+) | (?P<key>[\w./-]+)
        (?: \s*(?P<sign>==?|!=)\s*(?P<value>[\w.-]*)
          | \s+(?P<word>in|notin)\s*\((?P<values>[\w.,\s-]*)\) )? )
        \s*(?:,(?!\s*$)|$)""",
    re.VERBOSE,
)
# Up to this many values, or requirements, are quickest gone through one by one.
_FEW = 16


class Requirement(Model, frozen=True, cache_hash=True):
    key: str
    operator: Operator
    values: tuple[str, ...] = ()

    def accepts(self, value: str | None) -> bool:
        """Whether a label with this value, or None for no such label, meets the requirement."""
        match self.operator:
            case "In" | "NotIn":
                values = self.values if len(self.values) <= _FEW else _value_set(self)
                return (value in values) == (self.operator == "In")
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        if value is None or len(self.values) != 1:
            return False
        if not (_INTEGER.fullmatch(value) and _INTEGER.fullmatch(self.values[0])):
            return False
        difference = int(value) - int(self.values[0])
        return difference > 0 if self.operator == "Gt" else difference < 0


@lru_cache(maxsize=16)
def _value_set(requirement: Requirement) -> frozenset[str]:
    return frozenset(requirement.values)


# Requirements that must all hold. An empty selector matches everything.
Selector = tuple[Requirement, ...]


def equal_to(labels: Mapping[str, str]) -> Selector:
    return tuple([Requirement(key, "In", (value,)) for key, value in sorted(labels.items())])


def parse_selector(text: str) -> Selector | None:
    """As kubectl's `-l` takes it. None if the text is no selector."""
    found, position = [], 0
    while position < len(text):
        if (term := _TERM.match(text, position)) is None:
            return None
        operator: Operator = "DoesNotExist" if term["absent"] else "Exists"
        values: tuple[str, ...] = ()
        if relation := term["sign"] or term["word"]:
            operator = "NotIn" if relation in ("!=", "notin") else "In"
            values = tuple(map(str.strip, (term["value"] or term["values"] or "").split(",")))
        found.append(Requirement(term["absent"] or term["key"], operator, values))
        position = term.end()
    return tuple(found)


def matches(selector: Selector, labels: Mapping[str, str]) -> bool:
    for requirement in selector:  # noqa: SIM110 - all() is twice as slow, and this is hot
        if not requirement.accepts(labels.get(requirement.key)):
            return False
    return True


def matcher(selector: Selector) -> Callable[[Mapping[str, str]], bool]:
    """`matches` for a label selector, in a time that a long one does not lengthen."""
    if len(selector) <= _FEW:
        return partial(matches, selector)
    needed = {each.key for each in selector if not each.accepts(None)}
    allowed: dict[str, set[str]] = {}
    barred: dict[str, set[str]] = {}
    for each in selector:
        if each.operator == "NotIn":
            barred.setdefault(each.key, set()).update(each.values)
        elif each.operator in ("In", "DoesNotExist"):
            allowed[each.key] = set(each.values) & allowed.get(each.key, set(each.values))

    def matches_all(labels: Mapping[str, str]) -> bool:
        return needed <= labels.keys() and not any(
            value in barred.get(key, ()) or (key in allowed and value not in allowed[key])
            for key, value in labels.items()
        )

    return matches_all


class LabelSelector(Model, frozen=True, gc=True, dict=True):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[Requirement, ...] = ()

    def __hash__(self) -> int:
        return hash((frozenset(self.match_labels.items()), self.match_expressions))

    @cached_property
    def requirements(self) -> Selector:
        return equal_to(self.match_labels) + self.match_expressions

    def matches(self, labels: Mapping[str, str]) -> bool:
        selector = self.requirements
        return matches(selector, labels) if len(selector) <= _FEW else self._matcher(labels)

    @cached_property
    def _matcher(self) -> Callable[[Mapping[str, str]], bool]:
        return matcher(self.requirements)


class PodSelector(NamedTuple):
    """Pods by label, in some namespaces or, with None, in all."""

    namespaces: frozenset[str] | None
    labels: Selector
    include_terminating: bool = True

    def selects(self, namespace: str, labels: Mapping[str, str], terminating: bool = False) -> bool:
        return (
            (self.include_terminating or not terminating)
            and (self.namespaces is None or namespace in self.namespaces)
            and matches(self.labels, labels)
        )


class NodeSelectorTerm(Model, frozen=True):
    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()

    def matches(self, node_name: str, labels: Mapping[str, str]) -> bool:
        """A term that asks for nothing matches nothing."""
        return (
            bool(self.match_expressions or self.match_fields)
            and matches(self.match_expressions, labels)
            and matches(self.match_fields, {"metadata.name": node_name})
        )


class NodeSelector(Model, frozen=True):
    node_selector_terms: tuple[NodeSelectorTerm, ...] = ()

    def matches(self, node_name: str, labels: Mapping[str, str]) -> bool:
        return any(term.matches(node_name, labels) for term in self.node_selector_terms)
