"""Reads the labelled texts in `corpus/`, whose notation `corpus/README.md` gives."""

import hashlib
import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace as changed
from fractions import Fraction
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from berth.framework.commands import read_yaml
from berth_plugins.hints.language.tags import TAGS
from berth_plugins.hints.language.terms import recognise
from berth_plugins.hints.language.text import DATA
from berth_plugins.hints.rules import LEVELS, Nodes, Rule, Strength
from berth_plugins.hints.vocabulary import Vocabulary

CORPUS = Path(__file__).with_name("corpus")
_MARKUP = re.compile(r"(\{\??|[\[\]}])")
_STRENGTHS: dict[str, Strength] = {"!": "strong", "?": "weak"}


class Line(NamedTuple):
    text: str
    #: For each character, the bracket that it stands in, or "".
    marks: list[str]
    #: With none, it should be refused.
    rules: tuple[Rule, ...]
    vocabulary: Vocabulary


def files() -> list[Path]:
    return sorted(CORPUS.glob("*/*.txt"))


def lines(folder: Path) -> Iterator[Line]:
    """Those of one language."""
    for path in sorted(folder.glob("*.txt")):
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
            try:
                yield read_line(line, path.stem)
            except ValueError as error:
                raise ValueError(f"{path}:{number}: {error}") from error


def digest() -> str:
    """Changes with the data that training reads and the tags, whatever the line endings."""
    paths = [*(DATA / f"{name}.yaml" for name in ("dictionary", "spelling", "words")), *files()]
    texts = [repr(TAGS), *(path.read_text(encoding="utf-8") for path in paths)]
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()


def corpus_words() -> str:
    """The text of `CORPUS_WORDS`. A word that is there once may be a typo."""
    text = "\n".join(path.read_text(encoding="utf-8") for path in files()).lower()
    counts = Counter(re.findall(r"[a-z]+", text))
    return "".join(f"{word}\n" for word in sorted(counts) if counts[word] > 1)


def read_line(line: str, cluster: str) -> Line:
    marked, arrow, label = line.rpartition(" => ")
    if not arrow:
        raise ValueError("it has no ' => '")
    text, marks, opened = "", list[str](), [""]
    for piece in _MARKUP.split(marked):
        if piece in ("[", "{", "{?"):
            opened.append(piece)
        elif piece in ("]", "}"):
            if opened.pop()[:1] + piece not in ("[]", "{}"):
                raise ValueError("the brackets do not match")
        else:
            text, marks = text + piece, marks + [opened[-1]] * len(piece)
    if opened != [""]:
        raise ValueError("the brackets do not match")
    vocabulary, namespaces = _cluster(cluster)
    named = set(re.findall(r"[a-z0-9]+(?:-[a-z0-9]+)*", text.lower())) & namespaces.keys()
    if named:
        vocabulary = changed(vocabulary, elsewhere={name: namespaces[name] for name in named})
    clauses = [] if label.strip() == "no" else label.split(";")
    return Line(text, marks, tuple(_rule(c, cluster) for c in clauses), vocabulary)


@cache
def _cluster(name: str) -> tuple[Vocabulary, dict[str, frozenset[str]]]:
    def split(listed: dict[str, str]) -> dict[str, frozenset[str]]:
        return {key: frozenset(names.split()) for key, names in listed.items()}

    cluster = read_yaml(CORPUS / "clusters.yaml")[name]
    labels, workloads = split(cluster["labels"]), frozenset(cluster["workloads"].split())
    levels = {level: level for level in LEVELS if level in labels or level == "node"}
    return Vocabulary(workloads, labels, levels), split(cluster["namespaces"])


def _rule(clause: str, cluster: str) -> Rule:
    head, _, rest = clause.strip().partition(" ")
    action: Any = head.rstrip("!?")
    rule = Rule(action, strength=_STRENGTHS.get(head[-1:]))
    first, _, last = rest.partition(" ")
    match action:
        case "near" | "away" if last in LEVELS:
            namespace, _, workload = first.rpartition("/")
            return replace(rule, workload=workload, namespace=namespace or None, level=last)
        case "spread" | "together" if rest in LEVELS:
            return replace(rule, level=rest)
        case "prefer" | "avoid":
            return _about(rule, rest, cluster)
        case "cap" | "floor":
            field = "percent" if first.endswith("%") or "/" in first else "count"
            amount = round(Fraction(first.rstrip("%")) * (100 if "/" in first else 1))
            rule = replace(rule, **{field: amount})
            return replace(rule, level=last) if last in LEVELS else _about(rule, last, cluster)
        case "order":
            return replace(rule, choices=tuple(_nodes(each, cluster) for each in rest.split(">")))
        case "split" if match := re.fullmatch(r"(\d+)x (\S+) / rest", rest):
            return _about(replace(rule, action="floor", count=int(match[1])), match[2], cluster)
        case "split":
            return replace(rule, choices=_choices(rest, cluster))
        case "alone" | "balance" | "pack" | "cheap" if not rest:
            return rule
    raise ValueError(f"{clause.strip()!r} is not a rule")


def _about(rule: Rule, names: str, cluster: str) -> Rule:
    first, *others = (_nodes(each, cluster) for each in names.split("&"))
    return replace(rule, label=first.label, values=first.values, where=tuple(others))


def _choices(text: str, cluster: str) -> tuple[Nodes, ...]:
    parts = [each.strip().partition(" ")[::2] for each in text.split(" / ")]
    numbers = [amount for amount, _ in parts if amount[-1].isdigit() or amount[-1] == "%"]
    shares = {each: Fraction(each.rstrip("%")) for each in numbers}
    total = sum(shares[each] for each in numbers)
    shares["rest"] = Fraction(1 if total < 1 else 100) - total
    scale = math.lcm(*(each.denominator for each in shares.values()))
    choices = []
    for amount, names in parts:
        nodes = _nodes(names, cluster) if names else Nodes()
        if amount.endswith("x"):
            choices.append(replace(nodes, count=int(amount[:-1])))
        else:
            choices.append(replace(nodes, share=int(shares[amount] * scale) if numbers else None))
    return tuple(choices)


@cache
def _nodes(names: str, cluster: str) -> Nodes:
    found = [recognise(name.strip(), _cluster(cluster)[0]) for name in names.split(",")]
    meanings = [tokens[0].meaning for tokens in found if len(tokens) == 1 and tokens[0].meaning]
    labels = {each.label for each in meanings}
    if len(meanings) < len(found) or len(labels) > 1 or None in labels:
        raise ValueError(f"{names.strip()!r} are not values of one label")
    return Nodes(labels.pop(), tuple(sorted({v for each in meanings for v in each.values})))
