"""Finds what a name, a role or a kind of node means in one cluster."""

import re
from collections.abc import Collection, Iterable, Mapping
from copy import copy
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Literal
from weakref import WeakKeyDictionary

from berth_plugins.hints.language.lexicon import Area, Kind, Role, lexicon
from berth_plugins.hints.language.names import Names, spelling_of
from berth_plugins.hints.language.text import atoms_of, parts_of, squash
from berth_plugins.hints.rules import Level
from berth_plugins.hints.vocabulary import Term, Vocabulary

#: Values that mean nothing without their key.
_YES = frozenset(("true", "yes", "enabled"))
_NO = frozenset(("false", "no", "none", "disabled", ""))
_FLAG_ENDINGS = ("present", "enabled", "available", "capable")
_OLD_KEYS = ("beta.kubernetes.io/", "failure-domain.beta.kubernetes.io/")
#: A label with more values than this names machines, not kinds of machine.
_MOST_KINDS = 200
_LISTED = 6
_LONGEST_RANGE = 200
#: An instance type's family and the mark after it: `r6i.`, `ecs.g7.`, `n2-`.
_FAMILY = re.compile(r"((?:[a-z]+\.)?([a-z]+\d[a-z0-9]*(?:-flex)?))([.-])([a-z]+-)?", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Meaning:
    sort: Literal["workload", "value", "level"]
    workload: str | None = None
    label: str | None = None
    values: tuple[str, ...] = ()
    #: Of a level, or of a value that is a place.
    level: Level | None = None
    #: What is wrong and how to put it right, if the cluster has no such thing or several.
    problem: str = ""
    #: The workloads that it could mean, if there are several.
    choices: frozenset[str] = frozenset()
    #: A workload's, if it is not the pod's.
    namespace: str | None = None


# A new vocabulary mostly has the sets of the last one, so only what changed is indexed again.
_workload_names = lru_cache(maxsize=64)(Names)
_many_values = lru_cache(maxsize=8)(Names)


class Index:
    def __init__(self, vocabulary: Vocabulary) -> None:
        # No reference to the vocabulary itself, which is this object's weak key.
        self._labels, self._levels = vocabulary.labels, vocabulary.levels
        self._level_of = {label: level for level, label in self._levels.items()}
        self._values: dict[str, Names] = {}
        self._labels_by_value: dict[str, list[str]] = {}
        self._labels_by_key: dict[str, list[str]] = {}
        self._large: list[str] = []
        self._words: set[str] = set()
        self._of_nodes: dict[Kind | Area, Meaning] = {}
        self._families: dict[str, Meaning] = {}
        for label in sorted(self._labels, key=self._precedence):
            self._add_label(label, frozenset(self._labels[label]))
        self._given_terms = vocabulary.terms
        self.terms: dict[tuple[str, ...], Term] = {}
        for words, term in sorted(vocabulary.terms.items()):
            if phrase := tuple(atom.text for atom in atoms_of(words)):
                self.terms[phrase] = term
                self._words.update(phrase)
        self.term_beginnings = {p[:length] for p in self.terms for length in range(1, len(p))}
        self._take_workloads(vocabulary)

    def adapted_to(self, vocabulary: Vocabulary) -> "Index":
        """Node labels and terms may be many, and all namespaces have the same."""
        is_alike = vocabulary.labels is self._labels and vocabulary.terms is self._given_terms
        if not is_alike or vocabulary.levels != self._levels:
            return Index(vocabulary)
        index = copy(self)
        index._take_workloads(vocabulary)
        return index

    def _take_workloads(self, vocabulary: Vocabulary) -> None:
        self._workloads = _workload_names(frozenset(vocabulary.workloads))
        self._roles: dict[Role, Meaning] = {}

    def known_words(self, words: set[str]) -> set[str]:
        found = (words & self._words) | (words & self._workloads.words)
        found |= self._workloads.by_spelling.keys() & words
        return found.union(*(words & self._values[label].words for label in self._large))

    def named(self, spelling: str, written: str) -> Meaning | None:
        """The workload or label value of that name, in the singular or the plural."""
        forms = (spelling, spelling + "s", spelling.removesuffix("s"))
        # "Zone as" is not the plural of `zone-a`.
        inflects = len(spelling) > 3 and len(written.split()[-1]) > 2
        for form in forms if inflects else forms[:1]:
            if names := self._workloads.by_spelling.get(form):
                return self._one_workload([written] if written in names else names)
            labels = self._labels_by_value.get(form, [])
            large = [label for label in self._large if form in self._values[label].by_spelling]
            if labels or large:
                return self._one_value(sorted(labels + large, key=self._precedence), form)
        return None

    def shortened(self, spelling: str) -> Meaning | None:
        """The workload whose name is this and a part such as `-service`."""
        if spelling not in self._workloads.words:
            return None
        by_spelling, generic = self._workloads.by_spelling, lexicon().generic_parts
        names = [name for part in generic for name in by_spelling.get(spelling + part, ())]
        return self._one_workload(names) if names else None

    def family(self, spelling: str) -> Meaning | None:
        return self._families.get(spelling) or self._families.get(spelling.rstrip("s"))

    def abbreviated(self, spelling: str, written: str) -> Meaning | None:
        """A family of instance types, or a zone by its ending, such as `1b`."""
        if family := self.family(spelling):
            return family
        if re.fullmatch(r"([a-z]+-?)?\d-?[a-z]|[a-z]{4,}-[a-z]", written):
            # `1e` is meant as a zone too, where there is a `1a`.
            is_like = any(tail[:-1] == spelling[:-1] for tail in self.tails("zone"))
            return self.place("zone", spelling) if is_like else None
        is_a_region = re.fullmatch(r"[a-z]{4,}-?\d", written) and spelling in self.tails("region")
        return self.place("region", spelling) if is_a_region else None

    def tails(self, level: Level) -> Mapping[str, list[str]]:
        label = self._levels.get(level)
        return self._values[label].by_tail if label in self._values else {}

    def labels_called(self, spelling: str) -> list[str]:
        return self._labels_by_key.get(spelling, [])

    def value_of(self, labels: list[str], spelling: str) -> Meaning | None:
        for label in labels:
            if values := self._values[label].by_spelling.get(spelling):
                return self.value(label, values)
        return None

    def value(self, label: str, values: Iterable[str]) -> Meaning:
        level = self._level_of.get(label)
        return Meaning("value", label=label, values=tuple(sorted(values)), level=level)

    def no_value(self, label: str | None) -> Meaning:
        if label is None:
            fix = "use a value that `kubectl get nodes --show-labels` lists"
            return Meaning("value", problem=f"matches no node's labels; {fix}")
        problem = f"is not a value of {label}; use one of {listed(self._labels[label])}"
        return Meaning("value", level=self._level_of.get(label), problem=problem)

    def no_workload(self) -> Meaning:
        names = self._workloads.names
        fix = f"use one of {listed(names)}" if names else "it has none yet"
        return Meaning("workload", problem=f"is not a workload in this namespace; {fix}")

    def place(self, level: Level, tail: str, regions: tuple[str, ...] = ()) -> Meaning:
        """What `zone b` or `rack 3` means. A zone's name starts with its region's."""
        label, names = self._levels.get(level), self.tails(level).get(tail, [])
        names = [name for name in names if name.startswith(regions or "")]
        if label is None or not names:
            return self.no_place(level)
        if len(names) > 1:
            return Meaning("value", level=level, problem=_several(names))
        return self.value(label, names)

    def no_place(self, level: Level) -> Meaning:
        if (label := self._levels.get(level, "")) not in self._labels:
            return Meaning("value", level=level, problem=no_level(level))
        problem = f"is not a {level} of this cluster; use one of {listed(self._labels[label])}"
        return Meaning("value", level=level, problem=problem)

    def level_like(self, first_part: str) -> Level | None:
        """The level whose names start so: `r9` is meant as a rack where there is an `r1`."""
        for level, label in sorted(self._levels.items()):
            if label in self._values and first_part + "1." in self._values[label].by_spelling:
                return level
        return None

    def between(self, label: str, first: str, last: str) -> Meaning:
        """The ends may differ only in their last number or letter."""
        (*stem, low), (*other_stem, high) = parts_of(first) or ("",), parts_of(last) or ("",)
        tails: list[str] = []
        if low.isdigit() and high.isdigit() and int(high) - int(low) < _LONGEST_RANGE:
            tails = [str(number) for number in range(int(low), int(high) + 1)]
        elif len(low) == len(high) == 1:
            tails = [chr(letter) for letter in range(ord(low), ord(high) + 1)]
        if stem != other_stem or not tails:
            problem = "is not a short range of names; list them, or give those nodes a label"
            return Meaning("value", level=self._level_of.get(label), problem=problem)
        known = self._values[label].by_spelling
        return self.value(label, (v for t in tails for v in known.get(squash([*stem, t]), ())))

    def resolve(self, entry: Role | Kind | Area | Term) -> Meaning:
        if isinstance(entry, Term):
            return self._term(entry)
        if isinstance(entry, Role):
            if entry not in self._roles:
                self._roles[entry] = self._role(entry)
            return self._roles[entry]
        if entry not in self._of_nodes:
            found = self._kind(entry) if isinstance(entry, Kind) else self._area(entry)
            self._of_nodes[entry] = found
        return self._of_nodes[entry]

    def _precedence(self, label: str) -> tuple[bool, bool, str]:
        return label not in self._level_of, label.startswith(_OLD_KEYS), label

    def _add_label(self, label: str, values: frozenset[str]) -> None:
        key = parts_of(label.rpartition("/")[2])
        for spelling in {spelling_of(label), squash(key)}:
            self._labels_by_key.setdefault(spelling, []).append(label)
        self._words.update(parts_of(label))
        if key[-2:] in (("instance", "type"), ("machine", "type")):
            self._add_families(label, values)
        if len(values) > _MOST_KINDS:
            self._values[label] = _many_values(values)
            self._large.append(label)
            return
        names = self._values[label] = Names(values)
        self._words |= names.words
        for spelling in names.by_spelling:
            if spelling in _YES:
                flag = squash(key[:-1] if key[1:] and key[-1] in _FLAG_ENDINGS else key)
                self._labels_by_value.setdefault(flag, []).append(label)
            elif spelling not in _NO and len(spelling) > 1 and re.search("[a-z]", spelling):
                self._labels_by_value.setdefault(spelling, []).append(label)

    def _add_families(self, label: str, values: frozenset[str]) -> None:
        """`r6i` is a family, `r6` takes in `r6g` too, and `r-series` every generation."""
        found: dict[str, set[str]] = {}
        for match in filter(None, map(_FAMILY.match, values)):
            whole, family, mark, shape = match.groups()
            series, generation, *_ = parts_of(family)
            for name in whole, family, f"{series}-series", f"{series}-family":
                found.setdefault(spelling_of(name), set()).add(f"{whole}{mark}*")
            found.setdefault(f"{series}{generation}.?", set()).add(f"{whole}{mark}*")
            if shape:
                found.setdefault(spelling_of(match[0]), set()).add(f"{match[0]}*")
        # With both `n2` and `n2d` in the cluster, `n2` is that family alone.
        for spelling in sorted(found, key=lambda each: each.endswith("?")):
            self._families.setdefault(spelling.rstrip("?"), self.value(label, found[spelling]))

    def _one_workload(self, names: Collection[str]) -> Meaning:
        if len(names) > 1:
            return Meaning("workload", problem=_several(names), choices=frozenset(names))
        return Meaning("workload", workload=next(iter(names)))

    def _one_value(self, labels: list[str], spelling: str) -> Meaning:
        def values(label: str) -> list[str]:
            by_spelling = self._values[label].by_spelling
            return by_spelling.get(spelling) or [
                v for v in self._labels[label] if v.lower() in _YES
            ]

        current = [label for label in labels if not label.startswith(_OLD_KEYS)]
        if labels[0] not in self._level_of and len(current) > 1:
            pairs = [f"{label}={min(values(label))}" for label in current]
            return Meaning("value", problem=_several(pairs))
        return self.value(labels[0], values(labels[0]))

    def _role(self, role: Role) -> Meaning:
        names, helpers = self._workloads, lexicon().helper_parts - role.members
        called = {name for key in role.names for name in names.by_spelling.get(key, ())}
        found = called or {
            name
            for member in role.members
            for name in names.by_part.get(member, ())
            if helpers.isdisjoint(parts_of(name))
        }
        return self._one_workload(found) if found else self.no_workload()

    def _kind(self, kind: Kind) -> Meaning:
        labels = [
            label
            for label in self._values
            if label not in self._large and label not in self._level_of
        ]
        for key, shapes in kind.patterns:
            for label in labels:
                if fnmatchcase(label.lower(), key) and (
                    values := _matching(self._labels[label], shapes.split())
                ):
                    return self.value(label, values)
        return self.no_value(None)

    def _area(self, area: Area) -> Meaning:
        label = self._levels.get("region", "")
        regions = _matching(self._labels.get(label, ()), area.regions)
        return self.value(label, regions) if regions else self.no_place("region")

    def _term(self, term: Term) -> Meaning:
        if term.workload is not None:
            known = term.workload in self._workloads.names
            return self._one_workload([term.workload]) if known else self.no_workload()
        if term.label is None:
            return Meaning("level", level=term.level or "node")
        if term.label not in self._labels:
            return self.no_value(None)
        values = set(term.values).intersection(self._labels[term.label])
        return self.value(term.label, values) if values else self.no_value(term.label)


_indexes: WeakKeyDictionary[Vocabulary, Index] = WeakKeyDictionary()
_latest = [Index(Vocabulary())]


def index_of(vocabulary: Vocabulary) -> Index:
    if (index := _indexes.get(vocabulary)) is None:
        index = _indexes[vocabulary] = _latest[0] = _latest[0].adapted_to(vocabulary)
    return index


def no_level(level: Level) -> str:
    return f"needs {level}s, and no node is labelled with one; name another level"


def listed(names: Collection[str]) -> str:
    more = f" and {len(names) - _LISTED} more" if len(names) > _LISTED + 1 else ""
    return ", ".join(_first_few(frozenset(names))[: _LISTED if more else None]) + more


@lru_cache(maxsize=16)
def _first_few(names: frozenset[str]) -> list[str]:
    return sorted(names)[: _LISTED + 1]


def _several(names: Collection[str]) -> str:
    return f"could mean any of {listed(names)}; write the one that you mean"


def _matching(values: Iterable[str], shapes: Collection[str]) -> list[str]:
    return [
        value
        for value in values
        if value.lower() not in _NO and any(fnmatchcase(value.lower(), shape) for shape in shapes)
    ]
