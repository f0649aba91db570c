"""Finds the rules that no placement could meet together."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, product
from typing import NamedTuple

from msgspec import Struct

from berth_plugins.common.node_facts import is_work
from berth_plugins.hints.graph.demands import Demand, clash, demands_of, needs_two_domains
from berth_plugins.hints.insight.cohorts import Cohort
from berth_plugins.hints.live import WORKLOAD_LABELS, LiveVocabulary
from berth_plugins.hints.precedence import LIMITS, bounds, in_order
from berth_plugins.hints.rules import LEVELS, Level, Rule, describe

#: A workload's name, and its namespace if that is another.
Name = tuple[str, str | None]
#: Some pods: a cohort, or all those that a name in a rule stands for.
Vertex = Cohort | Name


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

    def members_named(self, rule: Rule) -> Sequence[Cohort]:
        """There are none if it names another namespace."""
        is_local = rule.namespace in (None, self.namespace)
        return self.members.get(rule.workload or "", ()) if is_local else ()

    def conflicts(self, instead: Mapping[Cohort, Sequence[Rule]] = {}) -> list[Conflict]:
        """Sets of rules that no placement meets in full. `instead` replaces some cohorts' rules."""
        return list(self.proofs(instead))

    def proofs(self, instead: Mapping[Cohort, Sequence[Rule]] = {}) -> dict[Conflict, Proof]:
        """Each conflict, with the facts that its message gives."""
        sharing = Counter(cohort.replicas for cohort in self.cohorts)
        asks = [
            (cohort, rule)
            for cohort in self.cohorts
            for rule in _unyielding(instead.get(cohort, cohort.rules), cohort.size)
            # A limit is about all of the replicas, which a rollout puts in several cohorts.
            if rule.action not in LIMITS or (cohort.replicas and sharing[cohort.replicas] == 1)
        ]
        demands: dict[Demand, list[int]] = defaultdict(list)
        for number, (cohort, rule) in enumerate(asks):
            for demand in demands_of(rule, cohort.size, self.vocabulary.labels):
                demands[demand].append(number)
        found: dict[frozenset[Fact], Proof] = {}
        for level, clashes in self._clashes(demands).items() if asks else ():
            ties = _Ties(level, asks, self)
            for proof in (*ties.contradictions(), *ties.meetings(clashes)):
                found.setdefault(frozenset(proof), tuple(dict.fromkeys(proof)))
        return {self._conflict(facts): facts for facts in found.values()}

    def _conflict(self, facts: Proof) -> Conflict:
        workloads = tuple(sorted({fact.workload for fact in facts}))
        message = f"These cannot all hold: {'; '.join(map(str, facts))}."
        return Conflict(self.namespace, workloads, message)

    def _clashes(self, demands: Mapping[Demand, Sequence[int]]) -> dict[Level, list["_Clash"]]:
        """The demands that no one node meets, each pair under the largest domain that cannot."""
        levels = self.vocabulary.levels
        # The labels that have one value throughout such a domain.
        fixed = {
            level: {levels[each] for each in LEVELS[place:] if each in levels}
            for place, level in enumerate(LEVELS)
        } | {"node": set(self.vocabulary.labels)}
        clashes: dict[Level, list[_Clash]] = {level: [] for level in LEVELS}
        for one, other in combinations(demands, 2):
            if (one.of_all or other.of_all) and clash(one, other, fixed["node"]):
                level = next(each for each in LEVELS[::-1] if clash(one, other, fixed[each]))
                if not other.of_all:
                    one, other = other, one
                pairs = product(demands[one], demands[other])
                clashes[level] += [_Clash(*pair, one.of_all) for pair in pairs]
        return clashes


class _Clash(NamedTuple):
    """Two asks, by number, that no domain suits both. The second is about all of its pods."""

    first: int
    second: int
    first_is_of_all: bool


def _unyielding(rules: Sequence[Rule], size: int) -> Iterator[Rule]:
    """Without those that a pod may go against for the sake of its cap, floor or split."""
    ordered = in_order(rules)
    for rule in rules:
        limits = (
            each
            for each in ordered[: ordered.index(rule)]
            if each.action in LIMITS and (each.action != "cap" or (each.count or 0) < size)
        )
        if rule.action in LIMITS or not any(bounds(each, rule) for each in limits):
            yield rule


class _Ties:
    """What follows at one level if every rule is met. Levels nest, so a node implies its zone.

    An edge from A to B says that each domain with a pod of A holds a pod of B.
    """

    def __init__(
        self, level: Level, asks: Sequence[tuple[Cohort, Rule]], finder: ConflictFinder
    ) -> None:
        self._level, self._asks, self._finder = level, asks, finder
        self._into: dict[Vertex, list[tuple[Vertex, Proof]]] = defaultdict(list)
        self._followers: dict[Vertex, dict[Vertex, Proof]] = {}
        #: Those whose pods all lie in one domain.
        self._confined: dict[Vertex, Proof] = {}
        for name, cohorts in finder.members.items():
            self._into[name, None] += [(cohort, ()) for cohort in cohorts]
            if len(cohorts) == 1:
                self._into[cohorts[0]].append(((name, None), ()))
        for cohort in (each for each in finder.cohorts if each.size == 1):
            self._confined[cohort] = (Fact(cohort.workload, None),)
        for cohort, rule in asks:
            if rule.level not in LEVELS[: LEVELS.index(level) + 1]:
                continue
            if rule.action == "together":
                self._confined.setdefault(cohort, (Fact(cohort.workload, rule),))
            elif rule.action == "near" and (target := self._other(cohort, rule)):
                self._into[target].append((cohort, (Fact(cohort.workload, rule),)))
        self._confine_followers()

    def contradictions(self) -> Iterator[Proof]:
        """Between the rules that keep pods apart at this level and those that tie them."""
        for cohort, rule in self._asks:
            fact = Fact(cohort.workload, rule)
            if ("node" if rule.action == "alone" else rule.level) != self._level:
                continue
            if needs_two_domains(rule, cohort.size) and cohort in self._confined:
                yield fact, *self._confined[cohort]
            if rule.action == "away" and (name := self._other(cohort, rule)):
                if (meeting := self._meeting(cohort, name)) is not None:
                    yield fact, *meeting
            elif rule.action == "alone":
                guests = (
                    why
                    for each, why in self._followers_of(cohort).items()
                    if isinstance(each, Cohort) and each is not cohort and is_work(each.sample)
                )
                yield from ((fact, *why) for why in guests)

    def meetings(self, clashes: Sequence[_Clash]) -> Iterator[Proof]:
        """Between rules about node labels, of pods that must share a domain."""
        for *numbers, is_of_all in sorted(clashes):
            (one, first), (other, second) = (self._asks[each] for each in numbers)
            # Some of its pods meet the other's only if all of them do.
            why = self._meeting(one, other) if is_of_all else self._followers_of(other).get(one)
            if one is not other and why is not None:
                facts = Fact(one.workload, first), Fact(other.workload, second)
                yield *(facts if numbers[0] < numbers[1] else facts[::-1]), *why

    def _other(self, cohort: Cohort, rule: Rule) -> Name | None:
        """The workload that the rule names, unless it has no pods or takes in the cohort itself.

        Of one in another namespace nothing is used but its name, so that no message tells more.
        """
        name = rule.workload or ""
        if rule.namespace not in (None, cohort.namespace):
            return name, rule.namespace
        members = self._finder.members_named(rule)
        return (name, None) if members and cohort not in members else None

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
