"""Checks rules, wherever they came from, against each other and against a cluster."""

import fnmatch
from collections.abc import Collection, Sequence
from difflib import get_close_matches
from itertools import combinations

from berth_plugins.hints.rules import Nodes, Rule, contradicts, describe
from berth_plugins.hints.vocabulary import Vocabulary
from berth_plugins.hints.wording import quoted

#: The sets of fields that each action may have. Those of `OPTIONAL` may be added to them.
FIELDS: dict[str, tuple[tuple[str, ...], ...]] = {
    "near": (("workload", "level"),),
    "away": (("workload", "level"),),
    "spread": (("level",),),
    "together": (("level",),),
    "cap": (
        ("count", "level"),
        ("percent", "level"),
        ("count", "label", "values"),
        ("percent", "label", "values"),
    ),
    "floor": (("count", "level"), ("count", "label", "values"), ("percent", "label", "values")),
    "alone": ((),),
    "prefer": (("label", "values"),),
    "avoid": (("label", "values"),),
    "order": (("choices",),),
    "split": (("choices",),),
    "balance": ((),),
    "pack": ((),),
    "cheap": ((),),
}
#: Each goes with another field.
OPTIONAL = {"namespace": "workload", "where": "label"}
MAX_CHOICES = 8
_MAX_COMPARED = 500


def check_rules(rules: Sequence[Rule], vocabulary: Vocabulary) -> str:
    """Why the rules cannot be followed in this cluster, or "" if they can."""
    for number, rule in enumerate(rules, 1):
        if problem := wrong_shape(rule) or _unknown_word(rule, vocabulary):
            return f"rule {number}: {problem}"
    for one, other in combinations(rules, 2):
        if contradicts(one, other):
            return f"{describe(one)!r} contradicts {describe(other)!r}. Remove one of them."
    return ""


def names_exist(rules: Sequence[Rule], vocabulary: Vocabulary) -> bool:
    """Whether the cluster has all that the rules name. It is quick, since it suggests nothing."""
    return all(
        _has_workload(rule, vocabulary)
        and rule.level in (None, "node", *vocabulary.levels)
        and not any(_absent(each, vocabulary) for each in _labelled(rule))
        for rule in rules
    )


def wrong_shape(rule: Rule) -> str:
    names = [name for name in Rule.__struct_fields__ if name not in ("action", "strength")]
    given = [name for name in names if getattr(rule, name)]
    needed = min(FIELDS[rule.action], key=lambda form: len({*form} ^ {*given}))
    for name in names:
        if name in needed and name not in given:
            return f"{rule.action} needs the field {name}. Add it."
        if name in given and OPTIONAL.get(name, name) not in needed:
            is_of_another_form = any(name in form for form in FIELDS[rule.action])
            beside = f" beside {' and '.join(needed)}" if is_of_another_form else ""
            return f"{rule.action} takes no {name}{beside}. Remove it."
    if rule.percent is not None and rule.percent >= 100:
        return "a percent is from 1 to 99. For all of the replicas, use prefer."
    if rule.action == "floor" and rule.level and rule.count == 1:
        return f"a replica is always in one {rule.level}. Use a count of 2 or more."
    for each in (*rule.where, *(rule.choices if rule.action == "order" else ())):
        if not (each.label and each.values) or each.count or each.share:
            return f"each of {'where' if rule.where else 'choices'} has a label and values alone."
    if len({each.label for each in rule.conditions}) < len(rule.conditions):
        return "a node has one value of a label. Give each of where another label."
    if rule.choices and not 2 <= len(rule.choices) <= MAX_CHOICES:
        return f"{rule.action} needs from 2 to {MAX_CHOICES} choices."
    return _wrong_split(rule.choices) if rule.action == "split" else _repeated(rule.choices)


def _wrong_split(choices: Sequence[Nodes]) -> str:
    if any(bool(each.label) != bool(each.values) for each in choices):
        return "a choice needs a label and values. Leave both out for all other nodes."
    if not all(each.label for each in choices[:-1]):
        return "only the last choice may stand for all other nodes. Move it there."
    if any(each.count and each.share for each in choices):
        return "a choice has a count or a share. Remove one."
    if len({each.share is None for each in choices if each.count is None}) > 1:
        return "some choices have a share and others have none. Give one to each."
    return _repeated(choices)


def _repeated(choices: Sequence[Nodes]) -> str:
    for earlier, later in combinations(choices, 2):
        if earlier.covers(later):
            return f"{quoted(' or '.join(later.values))} is in an earlier choice. Keep one."
    return ""


def _has_workload(rule: Rule, vocabulary: Vocabulary) -> bool:
    if rule.namespace is not None:
        return rule.workload in vocabulary.elsewhere.get(rule.namespace, ())
    return rule.workload is None or rule.workload in vocabulary.workloads


def _labelled(rule: Rule) -> list[Nodes]:
    return [each for each in (*rule.conditions, *rule.choices) if each.label]


def _absent(nodes: Nodes, vocabulary: Vocabulary) -> list[str]:
    known = vocabulary.labels.get(nodes.label or "", frozenset())
    return [
        value
        for value in nodes.values
        if value not in known and not ("*" in value and fnmatch.filter(known, value))
    ]


def _unknown_word(rule: Rule, vocabulary: Vocabulary) -> str:
    if not _has_workload(rule, vocabulary):
        name, fix = quoted(rule.workload), "Use the value of its pods' app label."
        if rule.namespace is not None:
            return f"there is no workload {name} in a namespace {quoted(rule.namespace)}. {fix}"
        fix = fix_for(rule.workload, vocabulary.workloads, fix)
        return f"this namespace has no workload {name}. {fix}"
    if rule.level not in (None, "node", *vocabulary.levels):
        label = f"topology.kubernetes.io/{rule.level}"
        return f"no node says which {rule.level} it is in. Label the nodes with {label}."
    for nodes in _labelled(rule):
        if (known := vocabulary.labels.get(nodes.label or "")) is None:
            fix = fix_for(nodes.label, vocabulary.labels, "See `kubectl get nodes --show-labels`.")
            return f"no node has the label {quoted(nodes.label)}. {fix}"
        for value in _absent(nodes, vocabulary):
            fix = fix_for(value, known, f"See `kubectl get nodes -L {nodes.label}`.")
            return f"no node has {quoted(value)} as its {nodes.label}. {fix}"
    return ""


def fix_for(word: object, known: Collection[str], otherwise: str = "") -> str:
    compared = sorted(known) if len(known) <= _MAX_COMPARED else []
    if similar := get_close_matches(str(word)[:100].lower(), compared, n=1, cutoff=0.7):
        return f"Did you mean {similar[0]!r}?"
    if otherwise and not 0 < len(known) <= 8:
        return otherwise
    return f"Use one of {', '.join(compared)}."
