"""What the classifier reads: words, and terms with their meanings taken out."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from berth_plugins.hints.language.cluster import Meaning
from berth_plugins.hints.language.lexicon import PLAIN, Word, lexicon
from berth_plugins.hints.language.text import is_han

HAN = "han"
NUMBER = "number"
#: A word, its class, and three more things about it. Any but the class may be empty.
Features = tuple[str, str, str, str, str]
_STEM = 5


class Amount(NamedTuple):
    value: Fraction
    #: Whether it is a part of the whole, as `70%` and `a third` are.
    is_share: bool = False


@dataclass(slots=True)
class Token:
    #: Where it stands in the text as written.
    start: int
    end: int
    word: Word | None = None
    meaning: Meaning | None = None
    #: Of a term: "plural" for a level, "store" or "role" for a workload, a topic for a value.
    detail: str = ""
    amount: Amount | None = None
    #: Of a term, in lower case.
    written: str = ""

    @property
    def word_class(self) -> str:
        return self.word.word_class if self.word else ""

    @property
    def sort(self) -> str:
        return self.meaning.sort if self.meaning else "amount" if self.amount else "word"

    @property
    def is_mention(self) -> bool:
        return self.sort in ("workload", "value")


def things_in(tokens: Sequence[Token]) -> list[list[int]]:
    """The tokens of each thing that a rule may be about: a workload, some values, or a number."""
    things: dict[Hashable, list[int]] = {}
    for at, token in enumerate(tokens):
        if token.is_mention or token.amount:
            is_known = token.meaning and not token.meaning.problem
            things.setdefault(token.meaning if is_known else at, []).append(at)
    return list(things.values())


def features_of(tokens: Sequence[Token]) -> Iterator[Features]:
    """With no names, a mention still shows how it relates to the earlier ones."""
    earlier: list[Meaning] = []
    for token in tokens:
        meaning = token.meaning
        if meaning is None:
            yield _of_word(token)
        elif meaning.sort == "level":
            yield token.written, "<level>", f"<{meaning.level}>", "-s" if token.detail else "", ""
        else:
            alike = [each for each in earlier if each.sort == meaning.sort]
            relation = ""
            if meaning in alike and not meaning.problem:
                relation = "<again>" if meaning == alike[-1] else "<earlier again>"
            elif alike and meaning.sort == "value":
                relation = "<same label>" if meaning.label == alike[-1].label else "<other label>"
            earlier.append(meaning)
            is_a_word = isinstance(lexicon().entries.get((token.written,)), Word)
            wording = "<role>" if token.detail in ("role", "store") else "<word>" * is_a_word
            yield wording, f"<{meaning.sort}>", *_of_mention(token, meaning), relation


def _of_mention(token: Token, meaning: Meaning) -> tuple[str, str]:
    if meaning.sort == "workload":
        return "<elsewhere>" if meaning.namespace else "", ""
    if meaning.level is not None:
        return "<place>", f"<a {meaning.level}>"
    return "<kind>", token.detail and f"<{token.detail} value>"


def _of_word(token: Token) -> Features:
    assert token.word is not None
    lemma, word_class, ending = token.word.lemma, token.word.word_class, token.word.ending
    amount = ""
    if token.amount is not None:
        value, is_share = token.amount
        amount = "<share>" if is_share else f"<{value}>" if value < 3 else "<many>"
    if word_class == PLAIN and is_han(lemma):
        word_class = HAN
    if " " in lemma or is_han(lemma):
        parts = lemma.split()
        return lemma, f"<{word_class}>", f"{parts[0]}+", f"+{parts[-1]}", amount
    if word_class == PLAIN and len(lemma) > _STEM:
        return lemma, f"<{word_class}>", f"-{ending or lemma[-2:]}", f"{lemma[:_STEM]}-", amount
    return lemma, f"<{word_class}>", ending and f"-{ending}", "", amount
