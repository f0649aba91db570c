"""A text with what the classifier says of it, and the words to quote when it is refused."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from berth_plugins.hints.language import tags
from berth_plugins.hints.language.tags import COLUMN, Floats
from berth_plugins.hints.language.text import quote
from berth_plugins.hints.language.tokens import Token, things_in
from berth_plugins.hints.rules import Level, Nodes, Rule, Strength

#: A tag is taken above the first and dropped below the second. In between, the hint is refused.
SURE, UNLIKELY = 0.6, 0.35
EXAMPLE = 'such as "same zone as the cache" or "spread over nodes"'
_MARKED = 0.35


class RefusalError(Exception):
    pass


class Found(NamedTuple):
    rule: Rule
    #: The token that carries it.
    at: int


class Thing(NamedTuple):
    """A workload, some values or a number that has a tag, at the token that carries the tag."""

    at: int
    token: Token
    #: Of all its mentions, the highest for each tag.
    scores: Floats

    @property
    def nodes(self) -> Nodes:
        assert self.token.meaning is not None
        return Nodes(self.token.meaning.label, self.token.meaning.values)


class Reading:
    def __init__(self, text: str, tokens: Sequence[Token], scores: Floats) -> None:
        self.text, self.tokens, self.scores = text, tokens, scores
        self.things = things_in(tokens)
        self.clauses = _clauses(tokens)
        #: Tokens about which the classifier is unsure, or that fit into no rule.
        self.doubts: list[int] = []
        #: The tokens of the things that are in a rule.
        self.used: set[int] = set()

    def tagged(self, sort: str, tag: object) -> list[Thing]:
        """In the order of the text."""
        return sorted(self._tagged(sort, tag), key=lambda thing: thing.at)

    def _tagged(self, sort: str, tag: object) -> Iterator[Thing]:
        for mentions in self.things:
            if self.tokens[mentions[0]].sort == sort:
                at = max(mentions, key=lambda each: self.scores[each, COLUMN[tag]])
                if self.holds(tag, at):
                    self.used.update(mentions)
                    token = self.tokens[at]
                    if token.meaning and token.meaning.problem:
                        raise RefusalError(f"{self.words(at, at)} {token.meaning.problem}")
                    yield Thing(at, token, self.scores[mentions].max(axis=0))

    def each_mention(self, things: Sequence[Thing]) -> list[Thing]:
        """Those outside remarks, in the order of the text."""
        found = [
            thing._replace(at=at)
            for thing in things
            for at, token in enumerate(self.tokens)
            if token.meaning == thing.token.meaning and (at == thing.at or not self.is_remark(at))
        ]
        return sorted(found, key=lambda thing: thing.at)

    def holds(self, tag: object, at: int) -> bool:
        probability = self.scores[at, COLUMN[tag]]
        if UNLIKELY <= probability < SURE:
            self.doubts.append(at)
        return bool(probability >= SURE)

    def carrier(self, tag: object) -> int:
        return int(self.scores[:, COLUMN[tag]].argmax())

    def is_remark(self, at: int) -> bool:
        return bool(self.scores[at, COLUMN[tags.REMARK]] > 0.5)

    def clause_has(self, at: int, *classes: str) -> bool:
        return any(self.tokens[each].word_class in classes for each in self.clauses[at])

    def strength(self, *things: Thing, level: Level | None = None) -> Strength | None:
        columns = (COLUMN[each, level or "node"] for each in tags.STRENGTHS)
        return _stronger(*(max(each.scores[column] for each in things) for column in columns))

    def strength_of(self, wish: tags.Wish) -> Strength | None:
        return _stronger(*(self.scores[:, COLUMN[each, wish]].max() for each in tags.STRENGTHS))

    def run(self, at: int, tag: str) -> str:
        """The words around a token that share its tag, or else its clause."""
        column, clause = self.scores[:, COLUMN[tag]], self.clauses[at]
        tagged = column > max(column[at] / 2, 0.1)
        if not tagged[at] or is_pause(self.tokens[at]):
            return self.clause(at)
        first = last = at
        while first > clause.start and tagged[first - 1]:
            first -= 1
        while last + 1 < clause.stop and tagged[last + 1]:
            last += 1
        return self.words(first, last)

    def clause(self, at: int) -> str:
        return self.words(self.clauses[at].start, self.clauses[at].stop - 1)

    def words(self, first: int, last: int) -> str:
        last -= last > first and is_pause(self.tokens[last])
        return quote(self.text[self.tokens[first].start : self.tokens[last].end])


def is_pause(token: Token) -> bool:
    return token.word_class in ("comma", "stop")


def _stronger(weak: float, strong: float) -> Strength | None:
    if max(weak, strong) < _MARKED:
        return None
    return "weak" if weak > strong else "strong"


def _clauses(tokens: Sequence[Token]) -> list[range]:
    """For each token, those between the same two pauses."""
    clauses: list[range] = []
    for at, token in enumerate(tokens, 1):
        if is_pause(token) or at == len(tokens):
            clauses += [range(len(clauses), at)] * (at - len(clauses))
    return clauses
