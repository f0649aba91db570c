"""Reads the rules that users write directly, in YAML or JSON."""

import re
from typing import Any, get_args

import yaml
from msgspec.structs import replace

from berth.framework.commands import InputError, is_null, yaml_tree
from berth_plugins.hints.checks import FIELDS, check_rules, fix_for, wrong_shape
from berth_plugins.hints.rules import (
    LEVELS,
    Action,
    Nodes,
    Rule,
    Strength,
    Understanding,
)
from berth_plugins.hints.vocabulary import Vocabulary
from berth_plugins.hints.wording import quoted

MAX_RULES_LENGTH = 4096
MAX_RULES = 16
_MAX_DEPTH = 5
# Each is matched against every value of its label.
_MAX_FAMILIES = 16
_EXAMPLE = "[{action: spread, level: zone}]"

_CHOICES = {"action": get_args(Action), "level": LEVELS, "strength": get_args(Strength)}
_NUMBER = re.compile(r"[1-9][0-9]{0,5}")
# A label's value has neither `?` nor `[`, which would be read as patterns.
_VALUE = re.compile(r"[^?\[]*")


def read_rules(text: str, vocabulary: Vocabulary) -> Understanding:
    """From YAML or JSON. It never raises."""
    try:
        rules = _rules_from(_load(text))
    except InputError as error:
        return Understanding(reason=str(error))
    rules = tuple(
        replace(rule, namespace=None) if rule.namespace == vocabulary.namespace else rule
        for rule in rules
    )
    problem = check_rules(rules, vocabulary)
    return Understanding(reason=problem) if problem else Understanding(rules)


def _rules_from(written: object) -> tuple[Rule, ...]:
    """From a list of mappings, or one mapping."""
    items = [written] if isinstance(written, dict) else written
    if not isinstance(items, list) or not items:
        raise InputError(f"there is no list of rules. Write one such as {_EXAMPLE}.")
    if len(items) > MAX_RULES:
        raise InputError(f"there are {len(items)} rules. Keep at most {MAX_RULES}.")
    rules = []
    for number, item in enumerate(items, 1):
        try:
            rules.append(_rule_from(item))
        except InputError as error:
            raise InputError(f"rule {number}: {error}") from None
    named = (each for rule in rules for each in (*rule.conditions, *rule.choices))
    if sum("*" in value for each in named for value in each.values) > _MAX_FAMILIES:
        raise InputError(f"too many values have a *. Keep to {_MAX_FAMILIES}.")
    return tuple(dict.fromkeys(rules))


def _load(text: str) -> object:
    if len(text) > MAX_RULES_LENGTH:
        raise InputError(f"it has {len(text):,} characters. Keep to {MAX_RULES_LENGTH:,}.")
    try:
        # JSON may be indented with tabs, which YAML allows only between brackets.
        tree = yaml_tree(text.lstrip("\t").rstrip(), max_depth=_MAX_DEPTH, aliases=False)
    except InputError as error:
        raise InputError(f"{error} Write a list such as {_EXAMPLE}.") from None
    return _spelt(tree)


def _spelt(node: yaml.Node | None) -> object:
    """Every value is text as it was written, since a label's value may be `no` or `1.10`."""
    if isinstance(node, yaml.SequenceNode):
        return [_spelt(each) for each in node.value]
    if not isinstance(node, yaml.MappingNode):
        return node and node.value
    mapping: dict[str, object] = {}
    for key, value in node.value:
        if (name := str(_spelt(key))) in mapping:
            raise InputError(f"{quoted(name)} appears twice in a rule. Start each rule with '- '.")
        mapping[name] = None if is_null(value) else _spelt(value)
    return mapping


def _rule_from(item: object) -> Rule:
    fields = _fields(item, Rule.__struct_fields__)
    if "action" not in fields:
        raise InputError(f"it has no action. Use one of {', '.join(FIELDS)}.")
    if "level" in FIELDS[fields["action"]][0] and "label" not in fields:
        fields.setdefault("level", "node")
    # Beside choices, a label is that of each choice that has values and names none.
    label = fields.pop("label", None) if "choices" in fields else None
    for name in fields.keys() & {"choices", "where"}:
        fields[name] = tuple(_nodes_from(each, label) for each in fields[name])
    rule = Rule(**fields)
    if problem := wrong_shape(rule):
        raise InputError(problem)
    return rule


def _nodes_from(item: object, label: str | None) -> Nodes:
    written = item if isinstance(item, dict) else {"values": item}
    fields = _fields(written, Nodes.__struct_fields__)
    return Nodes(**({"label": label} | fields if "values" in fields else fields))


def _fields(item: object, names: tuple[str, ...]) -> dict[str, Any]:
    if not isinstance(item, dict):
        raise InputError(f"{quoted(item)} is not a mapping. Write a list such as {_EXAMPLE}.")
    fields: dict[str, Any] = {}
    for name, value in item.items():
        if name not in names:
            raise InputError(f"{quoted(name)} is not a field. {fix_for(name, names)}")
        if value not in (None, "", []):
            fields[name] = _field(name, value)
    return fields


def _field(name: str, value: object) -> object:
    listed = value if isinstance(value, list) else [value]
    if name in ("choices", "where"):
        return listed
    if name == "values":
        return tuple(sorted({_value(_text(name, each)) for each in listed}))
    text = _text(name, value)
    if name in _CHOICES and text not in _CHOICES[name]:
        raise InputError(f"there is no {name} {quoted(text)}. {fix_for(text, _CHOICES[name])}")
    if name not in ("count", "percent", "share"):
        return text
    if not _NUMBER.fullmatch(digits := text if name == "count" else text.removesuffix("%")):
        raise InputError(f"{quoted(text)} is not a {name}. Use a whole number from 1 to 999999.")
    return int(digits)


def _value(text: str) -> str:
    if not _VALUE.fullmatch(text):
        raise InputError(f"{quoted(text)} is no label's value. For a family, use *, as in r6i.*")
    return text


def _text(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise InputError(f"{quoted(value)} is not allowed in {name}. Use plain text.")
    return value
