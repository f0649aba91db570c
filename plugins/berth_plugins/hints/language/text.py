"""Cuts a text into atoms: runs of letters, numbers, Chinese characters and marks."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from berth.framework.commands import read_yaml

DATA = Path(__file__).with_name("data")

_HAN = "\u3400-\u9fff"
_ATOM = re.compile(
    rf"""
      (?P<glue>(?<=[a-z0-9])[-_.](?=[a-z0-9]))
    | (?P<pause>\n|(?<=[{_HAN}])\ +(?=[{_HAN}]))
    | [a-z]+n't(?![a-z]) | (?<=[a-z])'(?:s|d|ll|m|re|ve)(?![a-z]) | (?<![a-z])w/o?(?![a-z]) | [!<>]=
    | (?P<bang>(?<![^\s,;(])!(?=[a-z]))
    | [{_HAN}] | [0-9]+ | [^\W\d_{_HAN}]+ | [^\s'"`]
    """,
    re.VERBOSE,
)
_SIGNS: dict[str | None, str] = {"pause": ",", "bang": "!="}
_PART = re.compile(r"[a-z]+|[0-9]+")
_QUOTES = dict.fromkeys("\u201c\u201d\u300c\u300d\u300e\u300f\u300a\u300b\u00ab\u00bb", '"')
_MARKS = _QUOTES | dict.fromkeys("\u2018\u2019\u02bc", "'") | {"\r": "\n", "\t": " "}
_MARKS |= dict.fromkeys("\u2010\u2011\u2013\u2212", "-") | {"\u2014": ",", "\u3010": "["}
_MARKS |= {"\u3011": "]", "\u2192": ">"}
#: Other pictures carry no meaning here.
_SAYS_NO = "\u274c\U0001f6ab\u26d4\U0001f44e"
_LONGEST_QUOTE = 60


@dataclass(slots=True)
class Atom:
    #: In lower case and simplified characters. A number has no leading zeros.
    text: str
    #: Where it stands in the text as written.
    start: int
    end: int
    #: Whether it goes on from the atom before, as the parts of `node-07` and `r1` do.
    glued: bool = False

    @property
    def is_latin(self) -> bool:
        return self.text.isascii() and self.text.isalnum()


def read_data(name: str) -> Any:
    return read_yaml(DATA / name)


def is_han(word: str) -> bool:
    return "\u3400" <= word[0] <= "\u9fff"


def atoms_of(text: str) -> list[Atom]:
    pieces = [_fold(character) for character in text]
    origin = [at for at, piece in enumerate(pieces) for _ in piece]
    atoms: list[Atom] = []
    latin_until = -1
    for match in _ATOM.finditer("".join(pieces)):
        start, end = match.span()
        if match.lastgroup == "glue":
            latin_until = end
            continue
        word = _SIGNS.get(match.lastgroup) or match.group().replace("n't", "nt")
        if word.isdigit():
            word = word.lstrip("0") or "0"
        atom = Atom(word, origin[start], origin[end - 1] + 1)
        if atom.is_latin:
            atom.glued = start == latin_until
            latin_until = end
        atoms.append(atom)
    return atoms


def folded_in_place(text: str) -> str:
    """As the atoms are spelt, with each character where it was."""
    return "".join(_fold(character)[:1] or " " for character in text)


@lru_cache(maxsize=65536)
def parts_of(name: str) -> tuple[str, ...]:
    """The atoms of a Kubernetes name, found faster than `atoms_of` would."""
    return tuple(part.lstrip("0") or "0" for part in _PART.findall(name.lower()))


def squash(parts: tuple[str, ...] | list[str]) -> str:
    """One spelling for `zone-a`, `Zone A` and `zonea`, which still tells `1-12` from `11-2`."""
    return "".join([part + "." if part.isdigit() else part for part in parts])


def quote(words: str) -> str:
    """Someone's words, made fit for one line of a message."""
    shown = " ".join("".join(c if c.isprintable() else " " for c in words).split())
    if len(shown) > _LONGEST_QUOTE:
        shown = shown[: _LONGEST_QUOTE - 3] + "..."
    return f'"{shown}"'


@cache
def _simplified() -> dict[str, str]:
    return {pair[0]: pair[1] for pair in read_data("spelling.yaml")["traditional"].split()}


@lru_cache(maxsize=8192)
def _fold(character: str) -> str:
    if character in _MARKS:
        return _MARKS[character]
    if character != "\n" and unicodedata.category(character) in ("Cc", "Cf", "Cs", "Mn"):
        return ""
    if unicodedata.category(character) in ("So", "Sk") and character not in _SAYS_NO:
        return " "
    plain = unicodedata.normalize("NFKC", character).lower()
    if not (plain.isascii() and plain.isalpha()):
        # Some characters stand for a whole phrase, which would get round the limit on length.
        plain = plain[0]
    return _simplified().get(plain, plain)
