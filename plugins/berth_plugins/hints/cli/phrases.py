"""Puts rules into words, and offers only words that are read back as those rules."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal

from berth_plugins.hints.language import understand
from berth_plugins.hints.rules import Rule
from berth_plugins.hints.vocabulary import Vocabulary

Language = Literal["en", "zh"]

_WORDINGS: dict[Language, dict[str, tuple[str, ...]]] = {
    "en": {
        "near": ("same {level} as {workload}", "run in the same {level} as {workload}"),
        "away": ("not in the same {level} as {workload}", "avoid the {level} of {workload}"),
        "spread": ("spread the replicas over {level}s", "spread across {level}s"),
        "together": ("keep the replicas together in one {level}",),
        "prefer": ("prefer {values} nodes", "prefer nodes with {label}={values}"),
        "avoid": ("avoid {values} nodes", "avoid nodes with {label}={values}"),
        "balance": ("prefer lightly loaded nodes",),
        "pack": ("pack onto busy nodes",),
        "cheap": ("prefer cheap nodes",),
    },
    "zh": {
        "near": ("和 {workload} 放在同一个{level}",),
        "away": ("不要和 {workload} 放在同一个{level}",),
        "spread": ("把副本分散到不同{level}",),
        "together": ("把副本一起放在同一个{level}",),
        "prefer": ("用 {values} 节点", "用 {label}={values} 的节点"),
        "avoid": ("不要用 {values} 节点", "不要用 {label}={values} 的节点"),
        "balance": ("用空闲的节点",),
        "pack": ("装箱到繁忙的节点",),
        "cheap": ("用便宜的节点",),
    },
}
_HEDGES = {"en": "{} if possible", "zh": "尽量{}"}
#: What the start of a wording becomes when it insists. The first that matches is used.
_INSISTING = {
    "en": {"not": "never", "prefer": "must use", "same": "must be in the same", "": "must "},
    "zh": {"不要": "千万不要", "": "必须"},
}
# These say nothing without their label.
_BARE_VALUE = re.compile(r"true|false|yes|no|enabled|disabled|[0-9.]*")
_LEVELS = {"node": "节点", "rack": "机架", "zone": "可用区", "region": "地域"}
_OR = {"en": " or ", "zh": " 或 "}
_COMMA = {"en": ", ", "zh": "\uff0c"}


def language_of(text: str) -> Language:
    return "zh" if any("\u4e00" <= each <= "\u9fff" for each in text) else "en"


def phrase(rules: Sequence[Rule], vocabulary: Vocabulary, language: Language) -> str | None:
    """None if no wording that was tried is read back exactly."""

    def means(text: str, meant: Sequence[Rule]) -> bool:
        return set(understand(text, vocabulary).rules) == set(meant)

    clauses = []
    for rule in rules:
        clause = next((each for each in _wordings(rule, language) if means(each, [rule])), None)
        if clause is None:
            return None
        clauses.append(clause)
    texts = (joint.join(clauses) for joint in (_COMMA[language], "; "))
    return next((text for text in texts if means(text, rules)), None)


def _wordings(rule: Rule, language: Language) -> Iterator[str]:
    level = _LEVELS[rule.level or "node"] if language == "zh" else rule.level
    values = _OR[language].join(rule.values)
    workload = f"{rule.namespace}/{rule.workload}" if rule.namespace else rule.workload
    is_bare = any(map(_BARE_VALUE.fullmatch, rule.values))
    for wording in _WORDINGS[language][rule.action][is_bare:]:
        if rule.strength == "weak":
            wording = _HEDGES[language].format(wording)
        elif rule.strength == "strong":
            start = next(each for each in _INSISTING[language] if wording.startswith(each))
            wording = _INSISTING[language][start] + wording.removeprefix(start)
        if level == "node":
            wording = wording.replace("in the same", "on the same").replace("in one", "on one")
        yield wording.format(level=level, workload=workload, label=rule.label, values=values)
