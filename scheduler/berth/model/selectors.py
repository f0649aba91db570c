"""Label selectors and node selectors."""

import re
from collections.abc import Mapping
from typing import Literal, NamedTuple

from berth.model.meta import Model

Operator = Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]

_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")


class Requirement(Model, frozen=True, cache_hash=True):
    key: str
    operator: Operator
    values: tuple[str, ...] = ()

    def accepts(self, value: str | None) -> bool:
        """Whether a label with this value, or None for no such label, meets the requirement."""
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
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


# Requirements that must all hold. An empty selector matches everything.
Selector = tuple[Requirement, ...]


def equal_to(labels: Mapping[str, str]) -> Selector:
    return tuple([Requirement(key, "In", (value,)) for key, value in sorted(labels.items())])


def matches(selector: Selector, labels: Mapping[str, str]) -> bool:
    for requirement in selector:  # noqa: SIM110 - all() is twice as slow, and this is hot
        if not requirement.accepts(labels.get(requirement.key)):
            return False
    return True


class LabelSelector(Model, frozen=True):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[Requirement, ...] = ()

    def __hash__(self) -> int:
        return hash((frozenset(self.match_labels.items()), self.match_expressions))

    @property
    def requirements(self) -> Selector:
        return equal_to(self.match_labels) + self.match_expressions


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
