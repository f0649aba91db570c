"""Reads the rules that users write directly, in YAML or JSON."""

import json
from typing import Any, get_args

import yaml

from berth_plugins.hints.checks import FIELDS, check_rules, fix_for, wrong_shape
from berth_plugins.hints.plain_yaml import TextLoader, problem_in
from berth_plugins.hints.rules import (
    LEVELS,
    Action,
    Rule,
    Strength,
    Understanding,
)
from berth_plugins.hints.vocabulary import Vocabulary
from berth_plugins.hints.wording import quoted

MAX_RULES_LENGTH = 4096
MAX_RULES = 16
_MAX_DEPTH = 3
_EXAMPLE = "[{action: spread, level: zone}]"

_CHOICES = {"action": get_args(Action), "level": LEVELS, "strength": get_args(Strength)}


class _RulesError(ValueError):
    """Its text names the cause and the fix."""


def read_rules(text: str, vocabulary: Vocabulary) -> Understanding:
    """From YAML or JSON. It never raises."""
    try:
        rules = _rules_from(_load(text))
    except _RulesError as error:
        return Understanding(reason=str(error))
    problem = check_rules(rules, vocabulary)
    return Understanding(reason=problem) if problem else Understanding(rules)


def _rules_from(written: object) -> tuple[Rule, ...]:
    """From a decoded list of mappings, or one mapping. Raises `_RulesError`."""
    items = [written] if isinstance(written, dict) else written
    if not isinstance(items, list | tuple) or not items:
        raise _RulesError(f"there is no list of rules. Write one such as {_EXAMPLE}.")
    if len(items) > MAX_RULES:
        raise _RulesError(f"there are {len(items)} rules. Keep at most {MAX_RULES}.")
    rules = []
    for number, item in enumerate(items, 1):
        try:
            rules.append(_rule_from(item))
        except _RulesError as error:
            raise _RulesError(f"rule {number}: {error}") from None
    return tuple(dict.fromkeys(rules))


def _load(text: str) -> object:
    if len(text) > MAX_RULES_LENGTH:
        raise _RulesError(f"it has {len(text):,} characters. Keep to {MAX_RULES_LENGTH:,}.")
    text = text.removeprefix("\ufeff")
    try:
        # JSON may be indented with tabs, which YAML forbids.
        return json.loads(text, object_pairs_hook=_mapping, parse_int=str, parse_float=str)
    except (json.JSONDecodeError, RecursionError):
        pass
    try:
        return _from_yaml(text)
    except (yaml.YAMLError, UnicodeError) as error:
        problem = problem_in(error)
        fix = f"Write a list such as {_EXAMPLE}."
        raise _RulesError(f"it is not valid YAML or JSON ({problem}). {fix}") from None


def _from_yaml(text: str) -> object:
    """Built from events, so that nothing is expanded or nested before it can be refused."""
    open_lists: list[list[Any]] = [[]]
    for event in yaml.parse(text, TextLoader):
        if isinstance(event, yaml.AliasEvent):
            raise _RulesError(f"it uses the alias {quoted(event.anchor)}. Write the value out.")
        if isinstance(event, yaml.ScalarEvent):
            open_lists[-1].append(event.value)
        elif isinstance(event, yaml.CollectionStartEvent):
            if len(open_lists) > _MAX_DEPTH:
                raise _RulesError(f"it is nested too deeply. Write a list such as {_EXAMPLE}.")
            open_lists.append([])
        elif isinstance(event, yaml.CollectionEndEvent):
            items = open_lists.pop()
            is_mapping = isinstance(event, yaml.MappingEndEvent)
            pairs = zip(map(str, items[::2]), items[1::2], strict=False)
            open_lists[-1].append(_mapping(list(pairs)) if is_mapping else items)
    documents = [each for each in open_lists[0] if each != ""]
    if len(documents) > 1:
        raise _RulesError(f"it holds {len(documents)} documents. Put the rules in one list.")
    return documents[0] if documents else None


def _mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise _RulesError(f"{quoted(key)} appears twice in a rule. Start each rule with '- '.")
        mapping[key] = value
    return mapping


def _rule_from(item: object) -> Rule:
    if not isinstance(item, dict):
        raise _RulesError(f"{quoted(item)} is not a mapping. Write a list such as {_EXAMPLE}.")
    fields: dict[str, Any] = {}
    for name, value in item.items():
        if name not in Rule.__struct_fields__:
            raise _RulesError(
                f"{quoted(name)} is not a field. {fix_for(name, Rule.__struct_fields__)}"
            )
        if value in (None, "", []):
            continue
        if name == "values":
            listed = value if isinstance(value, list | tuple) else [value]
            fields[name] = tuple(sorted({_text(name, each) for each in listed}))
        else:
            fields[name] = _text(name, value)
        if name in _CHOICES and value not in _CHOICES[name]:
            raise _RulesError(
                f"there is no {name} {quoted(value)}. {fix_for(value, _CHOICES[name])}"
            )
    if "action" not in fields:
        raise _RulesError(f"it has no action. Use one of {', '.join(FIELDS)}.")
    if "level" in FIELDS[fields["action"]]:
        fields.setdefault("level", "node")
    rule = Rule(**fields)
    if problem := wrong_shape(rule):
        raise _RulesError(problem)
    return rule


def _text(name: str, value: object) -> str:
    if isinstance(value, bool | int):
        return str(value).lower()
    if not isinstance(value, str):
        raise _RulesError(f"{quoted(value)} is not allowed in {name}. Use plain text.")
    return value
