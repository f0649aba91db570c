"""Places that are named by a level and a letter or number: `zone b`, `racks 1 to 3`."""

import re

from berth_plugins.hints.language.amounts import NUMERALS
from berth_plugins.hints.language.cluster import Index, Meaning
from berth_plugins.hints.language.text import is_han, squash
from berth_plugins.hints.language.tokens import Token
from berth_plugins.hints.rules import Level

_NUMBERS = {word: str(number) for word, number in NUMERALS.items() if number <= 12}
_NUMBER_SIGNS = ("号", "#", "number", "第")
_RANGE_SIGNS = ("through", "thru", "~", "-", "至", "to", "到")
_ITEM = re.compile(r"(?<!\S)(\d)[.、)]\s*(?=[^\d\s])")
_LIST_CLASSES = ("and", "or", "comma", "with")
#: After these, a level is any one of its kind: "give each node a replica".
_GENERAL = ("each", "same", "one", "different", "across")
#: Before these, a number counts something: "rack r1, 2 replicas".
_COUNTED = ("replica", "article", "each", "setting", "hardware", "much", "different", "service")
#: "A" is an article unless one of these follows, or nothing does.
_AFTER_A_NAME = (
    *_LIST_CLASSES,
    *("stop", "mark", "if", "hedge", "please", "only", "but", "because", "of", "at", "firmly"),
    *("be", "as", "not", "except", "purpose", "instead", "prefer", "than"),
    *("fallback", "across"),
)


def name_places(text: str, tokens: list[Token], index: Index) -> list[Token]:
    """Turn each level that has a name beside it, and the names listed with it, into values."""
    reader = _Reader(text, tokens, index)
    steps = reader.join_level, reader.extend_list, reader.name_letter, reader.join_region
    for step in (*steps, reader.join_range):
        at = 0
        while at < len(tokens):
            at = step(at) + 1
    return tokens


class _Reader:
    """Each step looks at one token, may merge its neighbours into it, and says where it now is."""

    def __init__(self, text: str, tokens: list[Token], index: Index) -> None:
        self._text, self._tokens, self._index = text, tokens, index

    def join_level(self, at: int) -> int:
        level = self._level(at, "level")
        if level is None:
            return at
        first = at + 1 + (self._lemma(at + 1) in _NUMBER_SIGNS[1:3])
        tail, last = self._name(first)
        has_name = bool(tail) and self._follows_as_name(at, first, last)
        has_name = has_name and self._could_name(level, tail)
        for other in (at + 1, at - 1):
            named = self._level(other, "value")
            if named and has_name and (named == "region" != level or self._repeats(other, at)):
                continue
            # People say "zone" for a region and the reverse, but "zone-a nodes" are nodes.
            if named == level or (named and other < at and {named, level} == {"zone", "region"}):
                meaning = self._tokens[other].meaning
                return self._merge(min(at, other), max(at, other), meaning)
        if has_name:
            last += self._lemma(last + 1) == "号"
            return self._merge(at, last, self._index.place(level, tail))
        return self._join_name_before(at, level)

    def _follows_as_name(self, at: int, first: int, last: int) -> bool:
        if self._text[self._tokens[at].end : self._tokens[first].start] in ("-", "_"):
            return True
        if self._names_the_next(at, last) or self._numbers_an_item(first):
            return False
        before = {
            self._class(at - 1),
            self._class(at - 2) if self._class(at - 1) == "article" else "",
        }
        is_general = not before.isdisjoint(_GENERAL) and self._lemma(at - 1) != "else"
        if is_general and not self._tokens[at].detail:
            return False
        lemma = self._lemma(first)
        if lemma in _NUMBERS:
            return self._lemma(last + 1) == "号" or (lemma.isascii() and self._ends_name(last))
        if lemma.isdigit():
            return self._class(last + 1) not in _COUNTED or self._lemma(last + 1) in ("a", "the")
        return lemma != "i"

    def _repeats(self, value: int, at: int) -> bool:
        """In "rack 1 rack 2", the second "rack" begins another place."""
        level = self._text[self._tokens[at].start : self._tokens[at].end]
        return value < at and self._text.startswith(level, self._tokens[value].start)

    def _names_the_next(self, at: int, last: int) -> bool:
        """In "A区B区", each name stands before its level."""
        after = last + 1 + (self._lemma(last + 1) == "号")
        named_before = self._lemma(at - 1) == "号" or _is_short_name(self._lemma(at - 1))
        chinese = is_han(self._text[self._tokens[at].start])
        return chinese and named_before and self._level(after, "level") == self._level(at, "level")

    def _numbers_an_item(self, at: int) -> bool:
        """In "1. spread over racks 2. no spot", there is no rack 2."""
        items = list(_ITEM.finditer(self._text))
        in_order = all(item[1] == str(count) for count, item in enumerate(items, 1))
        listed = in_order and len(items) > 1 and not self._text[: items[0].start()].strip()
        return listed and any(item.start() == self._tokens[at].start for item in items)

    def _join_name_before(self, at: int, level: Level) -> int:
        last = at - 1
        counted = self._class(last) == "several" and self._lemma(last - 1) != "第"
        last -= counted
        last -= counted and self._class(last) == "this"
        numbered = self._lemma(last) == "号"
        last -= numbered or (self._lemma(last) in ("个", "台") and self._lemma(last - 2) == "第")
        first = last - 1 if self._name(last - 1)[1] == last else last
        tail = self._name(first)[0]
        if ordinal := self._lemma(first - 1) == "第":
            first -= 1
        chinese = is_han(self._text[self._tokens[at].start])
        lettered = tail[-1:].isalpha() and (chinese or tail not in ("a", "i"))
        if not tail or not (numbered or ordinal or lettered):
            return at
        at = self._merge(first, at, self._index.place(level, tail))
        earlier = at - 1
        while self._class(earlier) in _LIST_CLASSES or self._lemma(earlier) in _RANGE_SIGNS:
            last = earlier - 1
            first = last - (self._lemma(last) == "号")
            other = self._name(first)[0]
            if not other or other[-1].isalpha() != lettered or (other == "a" and not chinese):
                break
            self._merge(first, last, self._index.place(level, other))
            at, earlier = at - (last - first), first - 1
        return at

    def extend_list(self, at: int) -> int:
        level = self._level(at, "value")
        link = at + 1
        if level is None or not self._links(link):
            return at
        first = link + 1 + (self._class(link) == "comma" and self._links(link + 1))
        first += self._class(first) == "not"
        tail, last = self._name(first)
        if not tail or self._lemma(first) in (*_NUMBERS, "i"):
            return at
        lettered = self._text[self._tokens[at].start : self._tokens[at].end]
        if not tail[-1].isalpha():
            fits = bool(re.search(r"\d", lettered)) and self._class(last + 1) not in _COUNTED
            fits = fits and self._level(last + 1, "level") is None
        else:
            fits = tail != "a" or self._ends_name(last)
        if fits and self._could_name(level, tail):
            self._merge(first, last, self._index.place(level, tail))
        return at

    def name_letter(self, at: int) -> int:
        """As in "b first, then c", where something else shows that zones are meant."""
        if self._is_a_zones_letter(at):
            others = (each for each in range(len(self._tokens)) if each != at)
            if any(self._is_a_zones_letter(each) or self._is_of_zones(each) for each in others):
                self._merge(at, at, self._index.place("zone", self._lemma(at)))
        return at

    def join_region(self, at: int) -> int:
        """As in "杭州 H 区": the region only says which zone is meant."""
        if self._level(at, "value") != "region" or self._level(at + 1, "value") != "zone":
            return at
        region, zone = (self._tokens[each].meaning for each in (at, at + 1))
        assert region is not None
        assert zone is not None
        token = self._tokens[at + 1]
        if letters := re.findall(r"\b[a-z]\b", self._text[token.start : token.end].lower(), re.A):
            zone = self._index.place("zone", letters[-1], region.values)
        is_within = all(each.startswith(region.values) for each in zone.values)
        return self._merge(at, at + 1, zone) if is_within else at

    def _is_a_zones_letter(self, at: int) -> bool:
        letter, token = self._lemma(at), self._tokens[at]
        if len(letter) != 1 or not letter.isalpha() or letter not in self._index.tails("zone"):
            return False
        if re.search(r"[\w'-]{2}", self._text[token.start : token.end + 1], re.A):
            return False
        if re.search(r"\w['-]?$", self._text[: token.start][-2:], re.A):
            return False
        is_counted = at + 1 < len(self._tokens) and (
            self._tokens[at + 1].amount is not None or self._class(at + 1) == "number"
        )
        ends = self._ends_name(at) and self._class(at + 1) not in ("not", "must")
        return letter not in ("a", "i") or ends or is_counted

    def _is_of_zones(self, at: int) -> bool:
        meaning = self._tokens[at].meaning
        return meaning is not None and meaning.level in ("zone", "region")

    def _could_name(self, level: Level, tail: str) -> bool:
        """Where zones have letters, "per zone 3" is a number of something."""
        tails = self._index.tails(level)
        return not tails or any(each.endswith(".") == tail.endswith(".") for each in tails)

    def join_range(self, at: int) -> int:
        if not self._level(at, "value") or self._level(at, "value") != self._level(at + 2, "value"):
            return at
        low, high = self._tokens[at].meaning, self._tokens[at + 2].meaning
        assert low is not None
        assert high is not None
        sign = self._lemma(at + 1)
        moves = self._class(at - 1) in ("from", "prefer") and sign in ("to", "到")
        if sign not in _RANGE_SIGNS or moves or not (low.label and high.label):
            return at
        between = self._index.between(low.label, low.values[0], high.values[0])
        # Two neighbours need no range, and "1a to 1b" may be a ratio.
        is_a_pair = len(between.values) <= 2 and sign in ("to", "到")
        return at if is_a_pair else self._merge(at, at + 2, between)

    def _name(self, at: int) -> tuple[str, int]:
        """The squashed letter, number or pair of both that starts here, and its last token."""
        lemma = self._lemma(at)
        if lemma in _NUMBERS:
            return squash([_NUMBERS[lemma]]), at
        if not _is_short_name(lemma):
            return "", at
        after = self._lemma(at + 1)
        if _is_short_name(after) and self._tokens[at].end == self._tokens[at + 1].start:
            return squash([lemma, after]), at + 1
        return squash([lemma]), at

    def _ends_name(self, at: int) -> bool:
        if at + 1 == len(self._tokens) or self._class(at + 1) in _AFTER_A_NAME:
            return True
        return is_han(self._text[self._tokens[at + 1].start])

    def _links(self, at: int) -> bool:
        linking = self._class(at) in (*_LIST_CLASSES, "but", "except", "instead")
        return linking or self._lemma(at) in (*_RANGE_SIGNS, "nor", "over")

    def _merge(self, first: int, last: int, meaning: Meaning | None) -> int:
        start, end = self._tokens[first].start, self._tokens[last].end
        self._tokens[first : last + 1] = [Token(start, end, meaning=meaning)]
        return first

    def _level(self, at: int, sort: str) -> Level | None:
        meaning = self._tokens[at].meaning if 0 <= at < len(self._tokens) else None
        return meaning.level if meaning and meaning.sort == sort else None

    def _lemma(self, at: int) -> str:
        word = self._tokens[at].word if 0 <= at < len(self._tokens) else None
        return word.lemma if word else ""

    def _class(self, at: int) -> str:
        return self._tokens[at].word_class if 0 <= at < len(self._tokens) else ""


def _is_short_name(word: str) -> bool:
    return word.isascii() and (word.isdigit() or (len(word) == 1 and word.isalpha()))
