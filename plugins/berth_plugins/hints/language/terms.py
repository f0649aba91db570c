"""The first step: recognise workloads, label values, levels and numbers among a hint's words."""

import re
from collections.abc import Iterator
from dataclasses import replace

from berth_plugins.hints.language.amounts import join_amounts
from berth_plugins.hints.language.cluster import Index, Meaning, index_of
from berth_plugins.hints.language.lexicon import PLAIN, Entry, Kind, LevelName, Role, Word, lexicon
from berth_plugins.hints.language.namespaces import join_namespaces
from berth_plugins.hints.language.places import name_places
from berth_plugins.hints.language.spelling import mend
from berth_plugins.hints.language.text import atoms_of, is_han, parts_of, squash
from berth_plugins.hints.language.tokens import NUMBER, Token
from berth_plugins.hints.vocabulary import Vocabulary

_CLOUD_PLACE = re.compile(
    r"(us|eu|ap|sa|ca|me|af|cn|uk|asia|europe)(north|south|east|west|central)+(\d+\.([a-z])?)?"
)
_OF_A_FAMILY = re.compile(r"[ -]?(instance|famil|series|type|实例|机型|系列|规格)", re.IGNORECASE)
_QUOTES = "\"'`\u201c\u201d\u2018\u2019\u300c\u300d"
_AFTER_A_NOUN = ("comma", "stop", "at", "near", "with", "where", "of", "away", "and", "please")
_IS = ("=", ":", "is", "of", "为", "是")
#: A name that is written with spaces has at most this many atoms, and any name at most that many.
_MOST_SPACED, _MOST_ATOMS = 4, 40
#: Mending is the dearest step, and a text with more unknown words than this has no mere typos.
_MOST_MENDED = 24

#: The atom after a reading, the reading, and how much it is preferred to others as long.
_Candidate = tuple[int, Token, float]


def recognise(text: str, vocabulary: Vocabulary) -> list[Token]:
    index = index_of(vocabulary)
    # In "zone b 30%", the number names no place.
    tokens = join_amounts(text, _Scanner(text, index).best_reading(), only_shares=True)
    tokens = name_places(text, tokens, index)
    _unmark_ordinary_spot(text, tokens)
    _tell_families_from_racks(text, tokens, index)
    tokens = join_namespaces(text, tokens, vocabulary)
    for token in tokens:
        token.written = text[token.start : token.end].lower() if token.meaning else ""
    return join_amounts(text, _join_neighbours(tokens, index))


class _Scanner:
    def __init__(self, text: str, index: Index) -> None:
        self._text, self._index, self._lexicon = text, index, lexicon()
        self._atoms = atoms = atoms_of(text)
        self._words = self._mended()
        #: For each atom, where the hyphenated word that it is part of ends.
        self._word_end = list(range(1, len(atoms) + 1))
        for at in reversed(range(len(atoms) - 1)):
            if atoms[at + 1].glued:
                self._word_end[at] = self._word_end[at + 1]

    def best_reading(self) -> list[Token]:
        """Longer terms beat shorter ones, which also cuts Chinese into words."""
        count = len(self._atoms)
        worth = [0.0] * (count + 1)
        best: dict[int, _Candidate] = {}
        for at in reversed(range(count)):
            worth[at] = -1.0
            for candidate in self._candidates(at):
                end, _, bonus = candidate
                if (total := (end - at) ** 2 + bonus + worth[end]) > worth[at]:
                    worth[at], best[at] = total, candidate
        spans, at = [], 0
        while at < count:
            spans.append((at, *best[at][:2]))
            at = best[at][0]
        return self._without_false_parts(spans)

    def _mended(self) -> list[str]:
        words, left = [atom.text for atom in self._atoms], _MOST_MENDED
        for at, word in enumerate(words):
            known = word in self._lexicon.spellings and word not in self._lexicon.slips
            if left and not known and word.isascii() and word.isalpha():
                words[at] = mend(word, self._index.known_words)
                left -= 1
        return words

    def _candidates(self, at: int) -> Iterator[_Candidate]:
        word = self._words[at]
        alone = self._lexicon.entries.get((word,))
        if alone is None:
            yield (
                at + 1,
                self._token(at, at + 1, Word(word, NUMBER if word.isdigit() else PLAIN)),
                0,
            )
        for end in range(at + 1, len(self._words) + 1):
            phrase = tuple(self._words[at:end])
            if (entry := self._lexicon.entries.get(phrase)) and not self._cuts_a_code(at, end):
                yield end, self._token(at, end, entry), 0 if isinstance(entry, Word) else 0.6
            elif entry and end == at + 1:
                yield end, self._token(at, end, Word(word, PLAIN)), 0
            if self._index.terms:
                singular = (*phrase[:-1], phrase[-1].removesuffix("s"))
                if term := self._index.terms.get(phrase) or self._index.terms.get(singular):
                    yield end, self._token(at, end, self._index.resolve(term)), 0.9
            if phrase not in self._lexicon.beginnings and phrase not in self._index.term_beginnings:
                break
        if self._atoms[at].is_latin:
            yield from self._names(at, alone)

    def _cuts_a_code(self, at: int, end: int) -> bool:
        """`arm` is not a term in `arm32`."""
        atoms = self._atoms
        if atoms[at].text == "a" and end == at + 2 and atoms[at + 1].text.isdigit():
            # "A 30% share" names no GPU.
            return not atoms[at + 1].glued
        if end == len(atoms) or not atoms[end].glued or atoms[end].start != atoms[end - 1].end:
            return False
        return isinstance(self._lexicon.entries[tuple(self._words[at:end])], Kind)

    def _names(self, at: int, alone: Entry | None) -> Iterator[_Candidate]:
        for end in self._name_ends(at):
            spelling = squash(self._words[at:end])
            if not self._atoms[at].glued:
                yield from self._pairs(at, end, spelling)
            entry = self._lexicon.entries.get(tuple(self._words[at:end]))
            taken = isinstance(entry, LevelName) or (
                isinstance(entry, Word) and not entry.gives_way
            )
            if taken and not self._is_quoted(at, end):
                continue
            if isinstance(alone, LevelName) and end == at + 2 and self._is_loose_name(at + 1):
                continue
            meaning = self._index.named(spelling, self._written(at, end).lower())
            if meaning is None and not isinstance(entry, Kind | Role):
                meaning = self._index.shortened(spelling)
                follows_its_like = self._words[at] in self._words[max(at - 2, 0) : at]
                if meaning is None and (follows_its_like or not self._atoms[at].glued):
                    meaning = self._index.abbreviated(spelling, self._written(at, end).lower())
                if meaning is None and entry is None:
                    meaning = self._absent_place(at, end, spelling)
            if meaning and not (meaning.problem and isinstance(entry, Kind)):
                token = self._token(at, end, meaning)
                if isinstance(entry, Kind | Role):
                    token.detail = self._token(at, end, entry).detail.replace("role", "")
                yield end, token, 0.8

    def _name_ends(self, at: int) -> list[int]:
        atoms, ends = self._atoms, []
        for end in range(at + 1, min(at + _MOST_SPACED, len(atoms)) + 1):
            if not atoms[end - 1].is_latin:
                break
            # A name may touch another that starts alike: "r1r2" is two racks, and "1a1c" two zones.
            touches = (
                end < len(atoms) and atoms[end].glued and atoms[end].start == atoms[end - 1].end
            )
            is_a_code = end == at + 2 or atoms[end - 1].text.isdigit()
            if not touches or (is_a_code and atoms[end].text == atoms[at].text):
                ends.append(end)
        whole = self._word_end[at]
        if not atoms[at].glued:
            ends.append(whole)
            if whole + 1 < len(atoms) and atoms[whole].text == "/" and atoms[whole + 1].is_latin:
                ends.append(self._word_end[whole + 1])
        return sorted({end for end in ends if end - at <= _MOST_ATOMS})

    def _pairs(self, at: int, end: int, key: str) -> Iterator[_Candidate]:
        """`disktype=ssd`, `tier: gold` and `pool batch`."""
        words = self._words
        labels = self._index.labels_called(key.replace("/", ""))
        equals = words[end : end + 1] == ["="] and end == self._word_end[at]
        if not (labels or equals):
            return
        first = end
        while first < min(end + 2, len(words)) and words[first] in _IS:
            first += 1
        if first == len(words) or not self._atoms[first].is_latin:
            return
        last = self._word_end[first]
        meaning = self._index.value_of(labels, squash(words[first:last]))
        if meaning and (first > end or not self._is_loose_name(first)):
            yield last, self._token(at, last, meaning), 0.8
        elif equals and (labels or "/" in key):
            yield last, self._token(at, last, self._index.no_value(next(iter(labels), None))), 0.8

    def _absent_place(self, at: int, end: int, spelling: str) -> Meaning | None:
        if cloud := _CLOUD_PLACE.fullmatch(spelling):
            return self._index.no_place("zone" if cloud[4] else "region")
        if end == at + 2 == self._word_end[at] and self._words[at + 1].isdigit():
            level = self._index.level_like(self._words[at])
            return self._index.no_place(level) if level else None
        return None

    def _without_false_parts(self, spans: list[tuple[int, int, Token]]) -> list[Token]:
        """`cache-warmer` is not the cache, though `cache-adjacent` speaks of it."""
        tokens: list[Token] = []
        start = 0
        for last, (_, end, _) in enumerate(spans):
            if end < len(self._atoms) and self._atoms[end].glued:
                continue
            group = [token for _, _, token in spans[start : last + 1]]
            start = last + 1
            mentions = [token for token in group if token.is_mention]
            rest = [token.word for token in group if token.word]
            if mentions and not all(self._is_affix(word, mentions[0]) for word in rest):
                meaning = self._index.no_value(None)
                if mentions[0].sort == "workload":
                    meaning = self._index.no_workload()
                group = [Token(group[0].start, group[-1].end, meaning=meaning)]
            elif len(group) == 2 and self._is_range(*group):
                dash = Token(group[0].end, group[1].start, Word("-", "mark"))
                group.insert(1, dash)
            tokens += group
        return tokens

    def _is_affix(self, word: Word, mention: Token) -> bool:
        if word.lemma.isdigit():
            # A StatefulSet's pod, or the end of a range of nodes or racks.
            level = mention.meaning.level if mention.meaning else None
            return mention.sort == "workload" or level in ("node", "rack")
        return not self._lexicon.affixes.isdisjoint((word.lemma, word.lemma + word.ending))

    def _is_range(self, low: Token, high: Token) -> bool:
        numbered = (
            low.sort == "value" and low.end < high.start and self._text[low.end - 1].isdigit()
        )
        return numbered and (high.word_class == NUMBER or high.sort == "value")

    def _is_loose_name(self, at: int) -> bool:
        """A letter or number after a space, which only its context makes part of a name."""
        word = self._words[at]
        return not self._atoms[at].glued and (len(word) == 1 or word.isdigit())

    def _is_quoted(self, at: int, end: int) -> bool:
        start, stop = self._atoms[at].start, self._atoms[end - 1].end
        around = self._text[max(start - 1, 0) : start] + self._text[stop : stop + 1]
        return len(around) == 2 and not around.strip(_QUOTES)

    def _written(self, at: int, end: int) -> str:
        return self._text[self._atoms[at].start : self._atoms[end - 1].end]

    def _token(self, at: int, end: int, entry: Entry | Meaning) -> Token:
        token = Token(self._atoms[at].start, self._atoms[end - 1].end)
        if isinstance(entry, Word):
            token.word = entry
        elif isinstance(entry, Meaning):
            token.meaning = entry
        elif isinstance(entry, LevelName):
            token.meaning = Meaning("level", level=entry.level)
            token.detail = "plural" if entry.plural else ""
        else:
            token.meaning = self._index.resolve(entry)
            if isinstance(entry, Role):
                token.detail = "store" if entry.store else "role"
            elif isinstance(entry, Kind):
                token.detail = entry.topic
        return token


def _unmark_ordinary_spot(text: str, tokens: list[Token]) -> None:
    """In "find a quiet spot", a spot is only a place."""
    for at, token in enumerate(tokens):
        if text[token.start : token.end].lower() != "spot":
            continue
        before = [t.word for t in tokens[max(at - 2, 0) : at] if t.word]
        described = bool(before) and before[-1].word_class in ("idle", "busy", "nice")
        one = bool(before) and before[0 if described else -1].lemma == "a"
        ends = at + 1 == len(tokens) or tokens[at + 1].word_class in _AFTER_A_NOUN
        if (one or described) and ends:
            tokens[at] = Token(token.start, token.end, Word("location", "somewhere"))


def _tell_families_from_racks(text: str, tokens: list[Token], index: Index) -> None:
    """`r5` may be either. It is a rack unless the text speaks of instance types and no rack."""
    both = {}
    for token in (each for each in tokens if each.sort == "value"):
        family = index.family(squash(parts_of(text[token.start : token.end])))
        if family and token.meaning and token.meaning.level:
            both[token.start] = family
    others = [each.meaning for each in tokens if each.meaning and each.start not in both]
    for token in (each for each in tokens if each.start in both):
        family = both[token.start]
        is_among_types = any(each.label == family.label for each in others)
        is_among_racks = any(each.level == "rack" for each in others)
        if _OF_A_FAMILY.match(text, token.end) or (is_among_types and not is_among_racks):
            token.meaning = family


def _join_neighbours(tokens: list[Token], index: Index) -> list[Token]:
    """Two terms for one thing are one mention: "the postgres database", "A100 GPUs"."""
    joined: list[Token] = []
    for token in tokens:
        last = joined[-1] if joined else None
        if last and last.sort == token.sort and (meaning := _as_one(last, token, index)):
            joined[-1] = replace(last, end=token.end, meaning=meaning)
        elif token.word and token.word.lemma in "<>" and last and last.word_class == "mark":
            joined[-1] = token
        elif not (last and last.word_class == token.word_class in ("comma", "stop", "mark")):
            joined.append(token)
    return joined


def _as_one(first: Token, second: Token, index: Index) -> Meaning | None:
    one, other = first.meaning, second.meaning
    if one is None or other is None or one.sort == "level":
        return None
    if one == other:
        return one
    if one.sort == "value":
        are_models = one.label == other.label and {*one.values}.isdisjoint(other.values)
        if first.detail != "gpu" or second.detail != "gpu" or (are_models and one.label):
            return None
        # The model is the more exact of the two: "NVIDIA A100", "A100 GPU".
        return max(
            one, other, key=lambda m: (bool(m.problem), m.values != ("true",), -len(m.values))
        )
    if is_han(first.written) and not is_han(second.written):
        # Chinese puts the subject straight before a wish: "后端 zookeeper 同机架".
        return None
    if one.problem or second.detail == "role":
        return one if one.problem or other.problem else None
    if second.detail == "store" and first.detail != "store":
        # With several databases, "the postgres database" picks one; "the orders database" does not.
        picks = one.namespace or (other.problem and one.workload in other.choices)
        return one if picks else index.no_workload()
    return None
