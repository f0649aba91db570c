"""Rules that users write directly: reading them, and checking any rules against a cluster."""

import json
from collections.abc import Collection, Sequence
from difflib import get_close_matches
from itertools import combinations
from typing import Any, get_args

import yaml

from berth_plugins.hints.rules import (
    LEVELS,
    Action,
    Rule,
    Strength,
    Understanding,
    contradicts,
    describe,
)
from berth_plugins.hints.vocabulary import Vocabulary

MAX_RULES_LENGTH = 4096
MAX_RULES = 16
_MAX_DEPTH = 3
_MAX_COMPARED = 500
_EXAMPLE = "[{action: spread, level: zone}]"
# It reads every scalar as text, so that a label's value may be `true` or `1.10`.
_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)

#: What each action needs. `level` may be left out when written, and is then `node`.
_FIELDS: dict[str, tuple[str, ...]] = {
    "near": ("workload", "level"),
    "away": ("workload", "level"),
    "spread": ("level",),
    "together": ("level",),
    "prefer": ("label", "values"),
    "avoid": ("label", "values"),
    "balance": (),
    "pack": (),
    "cheap": (),
}
_CHOICES = {"action": get_args(Action), "level": LEVELS, "strength": get_args(Strength)}


class RulesError(ValueError):
    """Its text names the cause and the fix."""


def read_rules(text: str, vocabulary: Vocabulary) -> Understanding:
    """From YAML or JSON. It never raises."""
    try:
        rules = rules_from(_load(text))
    except RulesError as error:
        return Understanding(reason=str(error))
    problem = check_rules(rules, vocabulary)
    return Understanding(reason=problem) if problem else Understanding(rules)


def rules_from(written: object) -> tuple[Rule, ...]:
    """From a decoded list of mappings, or one mapping. Raises `RulesError`."""
    items = [written] if isinstance(written, dict) else written
    if not isinstance(items, list | tuple) or not items:
        raise RulesError(f"there is no list of rules. Write one such as {_EXAMPLE}.")
    if len(items) > MAX_RULES:
        raise RulesError(f"there are {len(items)} rules. Keep at most {MAX_RULES}.")
    rules = []
    for number, item in enumerate(items, 1):
        try:
            rules.append(_rule_from(item))
        except RulesError as error:
            raise RulesError(f"rule {number}: {error}") from None
    return tuple(dict.fromkeys(rules))


def check_rules(rules: Sequence[Rule], vocabulary: Vocabulary) -> str:
    """Why the rules cannot be followed in this cluster, or "" if they can."""
    for number, rule in enumerate(rules, 1):
        if problem := _wrong_shape(rule) or _unknown_word(rule, vocabulary):
            return f"rule {number}: {problem}"
    for one, other in combinations(rules, 2):
        if contradicts(one, other):
            return f"{describe(one)!r} contradicts {describe(other)!r}. Remove one of them."
    return ""


def quoted(value: object, longest: int = 60) -> str:
    """Short, and with control characters made visible."""
    text = str(value)
    return repr(text if len(text) <= longest else f"{text[: longest - 3]}...")


def _load(text: str) -> object:
    if len(text) > MAX_RULES_LENGTH:
        raise RulesError(f"it has {len(text):,} characters. Keep to {MAX_RULES_LENGTH:,}.")
    text = text.removeprefix("\ufeff")
    try:
        # JSON may be indented with tabs, which YAML forbids.
        return json.loads(text, object_pairs_hook=_mapping, parse_int=str, parse_float=str)
    except (json.JSONDecodeError, RecursionError):
        pass
    try:
        return _from_yaml(text)
    except (yaml.YAMLError, UnicodeError) as error:
        problem = getattr(error, "problem", None) or "it has a character that YAML forbids"
        fix = f"Write a list such as {_EXAMPLE}."
        raise RulesError(f"it is not valid YAML or JSON ({problem}). {fix}") from None


def _from_yaml(text: str) -> object:
    """Built from events, so that nothing is expanded or nested before it can be refused."""
    open_lists: list[list[Any]] = [[]]
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.AliasEvent):
            raise RulesError(f"it uses the alias {quoted(event.anchor)}. Write the value out.")
        if isinstance(event, yaml.ScalarEvent):
            open_lists[-1].append(event.value)
        elif isinstance(event, yaml.CollectionStartEvent):
            if len(open_lists) > _MAX_DEPTH:
                raise RulesError(f"it is nested too deeply. Write a list such as {_EXAMPLE}.")
            open_lists.append([])
        elif isinstance(event, yaml.CollectionEndEvent):
            items = open_lists.pop()
            is_mapping = isinstance(event, yaml.MappingEndEvent)
            pairs = zip(map(str, items[::2]), items[1::2], strict=False)
            open_lists[-1].append(_mapping(list(pairs)) if is_mapping else items)
    documents = [each for each in open_lists[0] if each != ""]
    if len(documents) > 1:
        raise RulesError(f"it holds {len(documents)} documents. Put the rules in one list.")
    return documents[0] if documents else None


def _mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise RulesError(f"{quoted(key)} appears twice in a rule. Start each rule with '- '.")
        mapping[key] = value
    return mapping


def _rule_from(item: object) -> Rule:
    if not isinstance(item, dict):
        raise RulesError(f"{quoted(item)} is not a mapping. Write a list such as {_EXAMPLE}.")
    fields: dict[str, Any] = {}
    for name, value in item.items():
        if name not in Rule.__struct_fields__:
            raise RulesError(f"{quoted(name)} is not a field. {_fix(name, Rule.__struct_fields__)}")
        if value in (None, "", []):
            continue
        if name == "values":
            listed = value if isinstance(value, list | tuple) else [value]
            fields[name] = tuple(sorted({_text(name, each) for each in listed}))
        else:
            fields[name] = _text(name, value)
        if name in _CHOICES and value not in _CHOICES[name]:
            raise RulesError(f"there is no {name} {quoted(value)}. {_fix(value, _CHOICES[name])}")
    if "action" not in fields:
        raise RulesError(f"it has no action. Use one of {', '.join(_FIELDS)}.")
    if "level" in _FIELDS[fields["action"]]:
        fields.setdefault("level", "node")
    rule = Rule(**fields)
    if problem := _wrong_shape(rule):
        raise RulesError(problem)
    return rule


def _text(name: str, value: object) -> str:
    if isinstance(value, bool | int):
        return str(value).lower()
    if not isinstance(value, str):
        raise RulesError(f"{quoted(value)} is not allowed in {name}. Use plain text.")
    return value


def _wrong_shape(rule: Rule) -> str:
    for name in "workload", "level", "label", "values":
        is_needed, is_given = name in _FIELDS[rule.action], bool(getattr(rule, name))
        if is_needed and not is_given:
            return f"{rule.action} needs the field {name}. Add it."
        if is_given and not is_needed:
            return f"{rule.action} takes no {name}. Remove it."
    return ""


def _unknown_word(rule: Rule, vocabulary: Vocabulary) -> str:
    if rule.workload is not None and rule.workload not in vocabulary.workloads:
        fix = _fix(rule.workload, vocabulary.workloads, "Use the value of its pods' app label.")
        return f"this namespace has no workload {quoted(rule.workload)}. {fix}"
    if rule.level not in (None, "node", *vocabulary.levels):
        label = f"topology.kubernetes.io/{rule.level}"
        return f"no node says which {rule.level} it is in. Label the nodes with {label}."
    if rule.label is None:
        return ""
    if (known := vocabulary.labels.get(rule.label)) is None:
        fix = _fix(rule.label, vocabulary.labels, "See `kubectl get nodes --show-labels`.")
        return f"no node has the label {quoted(rule.label)}. {fix}"
    for value in rule.values:
        if value not in known:
            fix = _fix(value, known, f"See `kubectl get nodes -L {rule.label}`.")
            return f"no node has {quoted(value)} as its {rule.label}. {fix}"
    return ""


def _fix(word: object, known: Collection[str], otherwise: str = "") -> str:
    compared = sorted(known) if len(known) <= _MAX_COMPARED else []
    if similar := get_close_matches(str(word)[:100].lower(), compared, n=1, cutoff=0.7):
        return f"Did you mean {similar[0]!r}?"
    if otherwise and not 0 < len(known) <= 8:
        return otherwise
    return f"Use one of {', '.join(compared)}."
