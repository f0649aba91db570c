"""Finds the rules that no placement could meet together."""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from msgspec import Struct

from berth_plugins.hints.insight.cohorts import Cohort
from berth_plugins.hints.live import WORKLOAD_LABELS, LiveVocabulary
from berth_plugins.hints.rules import LEVELS, Level, Rule, describe

#: Some pods: a cohort, or all those that a name in a rule stands for.
Vertex = Cohort | str


class Fact(NamedTuple):
    workload: str
    #: None says that the workload has only one pod.
    rule: Rule | None

    def __str__(self) -> str:
        if self.rule is None:
            return f"{self.workload} has one replica"
        return f"{self.workload} asks for {describe(self.rule)!r}"


Proof = tuple[Fact, ...]


class Conflict(Struct, frozen=True):
    namespace: str
    workloads: tuple[str, ...]
    message: str


class ConflictFinder:
    """For the workloads of one namespace."""

    def __init__(self, namespace: str, cohorts: Sequence[Cohort], live: LiveVocabulary) -> None:
        self.namespace, self.cohorts = namespace, cohorts
        self.vocabulary = live.of(namespace)
        #: By each name that a rule may use.
        self.members: dict[str, list[Cohort]] = {}
        for cohort in cohorts:
            for key in WORKLOAD_LABELS:
                name = cohort.sample.labels.get(key)
                if name and live.label_of(namespace, name) == key:
                    self.members.setdefault(name, []).append(cohort)

    def conflicts(self, instead: Mapping[Cohort, Sequence[Rule]] = {}) -> list[Conflict]:
        """Sets of rules that no placement meets in full. `instead` replaces some cohorts' rules."""
        rules = {cohort: instead.get(cohort, cohort.rules) for cohort in self.cohorts}
        found: dict[frozenset[Fact], Conflict] = {}
        for level in LEVELS:
            for proof in _Ties(level, rules, self.members).contradictions(self._labels_at(level)):
                facts = list(dict.fromkeys(proof))
                workloads = tuple(sorted({fact.workload for fact in facts}))
                message = f"These cannot all hold: {'; '.join(map(str, facts))}."
                found.setdefault(frozenset(facts), Conflict(self.namespace, workloads, message))
        return list(found.values())

    def _labels_at(self, level: Level) -> set[str]:
        """The labels for which this is the largest domain whose nodes surely have one value."""
        larger = {key for each, key in self.vocabulary.levels.items() if each != "node"}
        if level == "node":
            return set(self.vocabulary.labels) - larger
        return {self.vocabulary.levels[level]} if level in self.vocabulary.levels else set()


class _Ties:
    """What follows at one level if every rule is met. Levels nest, so a node implies its zone.

    An edge from A to B says that each domain with a pod of A holds a pod of B.
    """

    def __init__(
        self,
        level: Level,
        rules: Mapping[Cohort, Sequence[Rule]],
        members: Mapping[str, Sequence[Cohort]],
    ) -> None:
        self._level, self._members = level, members
        self._asks = [(cohort, rule) for cohort, own in rules.items() for rule in own]
        self._into: dict[Vertex, list[tuple[Vertex, Proof]]] = defaultdict(list)
        self._followers: dict[Vertex, dict[Vertex, Proof]] = {}
        #: Those whose pods all lie in one domain.
        self._confined: dict[Vertex, Proof] = {}
        for name, cohorts in members.items():
            self._into[name] += [(cohort, ()) for cohort in cohorts]
            if len(cohorts) == 1:
                self._into[cohorts[0]].append((name, ()))
        for cohort in (each for each in rules if each.size == 1):
            self._confined[cohort] = (Fact(cohort.workload, None),)
        for cohort, rule in self._asks:
            if rule.level not in LEVELS[: LEVELS.index(level) + 1]:
                continue
            if rule.action == "together":
                self._confined.setdefault(cohort, (Fact(cohort.workload, rule),))
            elif rule.action == "near" and (target := self._other(cohort, rule)):
                self._into[target].append((cohort, (Fact(cohort.workload, rule),)))
        self._confine_followers()

    def contradictions(self, labels: set[str]) -> Iterator[Proof]:
        by_label: dict[str, list[tuple[Cohort, Rule]]] = defaultdict(list)
        for cohort, rule in self._asks:
            fact = Fact(cohort.workload, rule)
            if rule.label in labels:
                by_label[rule.label or ""].append((cohort, rule))
            elif rule.level != self._level:
                continue
            elif rule.action == "spread" and cohort.size > 1 and cohort in self._confined:
                yield fact, *self._confined[cohort]
            elif rule.action == "away" and (name := self._other(cohort, rule)):
                meeting = self._meeting(cohort, name)
                if meeting is not None:
                    yield fact, *meeting
        for asks in by_label.values():
            for (one, first), (other, second) in combinations(asks, 2):
                is_clash = one is not other and (
                    _excludes(first, second) or _excludes(second, first)
                )
                if is_clash and (meeting := self._meeting(one, other)) is not None:
                    yield Fact(one.workload, first), Fact(other.workload, second), *meeting

    def _other(self, cohort: Cohort, rule: Rule) -> str | None:
        """The workload that the rule names, unless it has no pods or takes in the cohort itself."""
        members = self._members.get(rule.workload or "", ())
        return rule.workload if members and cohort not in members else None

    def _confine_followers(self) -> None:
        """What follows pods that lie in one domain lies there too, so each of those has it near."""
        queue, reverse = deque(self._confined), []
        while queue:
            leader = queue.popleft()
            for follower, why in self._into.get(leader, ()):
                proof = (*why, *self._confined[leader])
                reverse.append((follower, leader, proof))
                if follower not in self._confined:
                    self._confined[follower] = proof
                    queue.append(follower)
        for follower, leader, proof in reverse:
            self._into[follower].append((leader, proof))

    def _meeting(self, one: Vertex, other: Vertex) -> Proof | None:
        """Why some domain must hold pods of both, if one must."""
        first, second = self._followers_of(one), self._followers_of(other)
        proofs = [(*why, *second[each]) for each, why in first.items() if each in second]
        return min(proofs, key=len, default=None)

    def _followers_of(self, leader: Vertex) -> dict[Vertex, Proof]:
        if (found := self._followers.get(leader)) is None:
            found = self._followers[leader] = {leader: ()}
            queue = deque(found)
            while queue:
                for follower, why in self._into.get(ahead := queue.popleft(), ()):
                    if follower not in found:
                        found[follower] = (*why, *found[ahead])
                        queue.append(follower)
        return found


def _excludes(wanted: Rule, other: Rule) -> bool:
    """Whether no node that `wanted` prefers suits the other rule on that label."""
    if wanted.action != "prefer":
        return False
    shared = set(wanted.values) & set(other.values)
    return not shared if other.action == "prefer" else shared == set(wanted.values)
