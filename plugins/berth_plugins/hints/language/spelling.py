"""Mends a word that is one slip of the finger from a known one."""

from collections.abc import Callable
from string import ascii_lowercase

from berth_plugins.hints.language.lexicon import lexicon

_KEYBOARD = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
_BESIDE = {key: row[max(at - 1, 0) : at + 2] for row in _KEYBOARD for at, key in enumerate(row)}
_LONGEST = 20


def mend(word: str, in_cluster: Callable[[set[str]], set[str]]) -> str:
    """`in_cluster` picks the words that the cluster's names are made of."""
    words = lexicon()
    if in_cluster({word, word + "s", word.removesuffix("s")}):
        return word
    if word in words.slips:
        return words.slips[word]
    if word in words.spellings or not 3 <= len(word) <= _LONGEST:
        return word
    likely, possible = _edits(word)
    names = in_cluster(likely | possible)
    ranked = [
        (3 if edit in names else words.spellings[edit], edit in likely, edit in names, edit)
        for edit in names | (words.spellings.keys() & (likely | possible))
    ]
    # A guess between two of the cluster's names could place pods beside the wrong one.
    if not ranked or len({name.removesuffix("s") for name in names}) > 1:
        return word
    return max(ranked, key=lambda found: (found[0] + 1.5 * found[1], found))[-1]


def _edits(word: str) -> tuple[set[str], set[str]]:
    """The shorter the word, the fewer kinds of slip, since most edits of it are other words."""
    cuts = [(word[:at], word[at:]) for at in range(len(word) + 1)]
    likely = {a + b[1] + b[0] + b[2:] for a, b in cuts if len(b) > 1}
    if len(word) == 3:
        return likely, set()
    likely |= {a + b[1:] for a, b in cuts if a and b and a[-1] == b[0]}
    inner = cuts if len(word) > 6 else cuts[1:]
    likely |= {a + letter + b for a, b in inner for letter in ascii_lowercase}
    possible = {
        a + letter + b[1:]
        for a, b in cuts[1:-1]
        for letter in (ascii_lowercase if len(word) > 4 else _BESIDE[b[0]])
    }
    if len(word) > 4:
        possible |= {a + b[1:] for a, b in inner if b}
    return likely, possible
