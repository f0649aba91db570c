"""Turns a hint in plain English or Chinese into rules, or refuses it."""

import re

from berth_plugins.hints.rules import Level, Rule, Strength, Understanding
from berth_plugins.hints.vocabulary import Vocabulary

__all__ = ["MAX_HINT_LENGTH", "understand", "warm_up"]

#: In characters.
MAX_HINT_LENGTH = 500

_LEVELS: dict[Level, str] = {"rack": "rack|机架", "zone": "zone|可用区", "region": "region|地域"}


def warm_up() -> None:
    """Load now what the first hint would otherwise wait for."""


def understand(text: str, vocabulary: Vocabulary) -> Understanding:
    if len(text) > MAX_HINT_LENGTH:
        return Understanding(reason=f"it is longer than {MAX_HINT_LENGTH} characters; shorten it")
    rules: list[Rule] = []
    for clause in filter(str.strip, re.split(r"[,;\uff0c\u3002]", text.lower())):
        found = _read(clause, vocabulary)
        if not found:
            return Understanding(reason=f'"{clause.strip()}" is not a wish about placement')
        rules += found
    return Understanding(tuple(rules), "" if rules else "it is empty")


def _read(clause: str, vocabulary: Vocabulary) -> list[Rule]:
    def has(pattern: str) -> bool:
        return re.search(pattern, clause) is not None

    words = set(re.findall(r"[a-z0-9-]+", clause.replace("缓存", " cache ")))
    strength: Strength | None = None
    if has("if you can|if possible|尽量|最好"):
        strength = "weak"
    elif has("must|never|必须|千万"):
        strength = "strong"
    negated = has(r"\b(not|no|never|avoid|away|off)\b|不要|别|远离")
    level: Level = next((level for level, names in _LEVELS.items() if has(names)), "node")
    rules = [
        Rule("away" if negated else "near", workload=name, level=level, strength=strength)
        for name in sorted(words & vocabulary.workloads)
    ]
    rules += [
        Rule("avoid" if negated else "prefer", label=label, values=named, strength=strength)
        for label, values in sorted(vocabulary.labels.items())
        if (named := tuple(sorted(words & values)))
    ]
    if rules:
        return rules
    if has("spread|分散|打散"):
        return [Rule("spread", level=level, strength=strength)]
    if has("together|一起"):
        return [Rule("together", level=level, strength=strength)]
    if has("cheap|便宜"):
        return [Rule("cheap", strength=strength)]
    if has("pack|装箱"):
        return [Rule("pack", strength=strength)]
    return [Rule("balance", strength=strength)] if has("idle|loaded|空闲") else []
