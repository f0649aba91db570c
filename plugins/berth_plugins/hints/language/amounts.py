"""Numbers and shares, in digits or in words: `3`, `70%`, `two thirds`, `七成`."""

import re
from collections.abc import Callable
from fractions import Fraction

from berth_plugins.hints.language.lexicon import Word
from berth_plugins.hints.language.text import folded_in_place
from berth_plugins.hints.language.tokens import NUMBER, Amount, Token

_UNITS = (
    "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "
    "sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_DIGITS = "一二三四五六七八九"
NUMERALS = {word: value for value, word in enumerate(_UNITS.split(), 1)}
NUMERALS |= {digit: value for value, digit in enumerate(_DIGITS + "十", 1)}
_VALUES = NUMERALS | {word: 10 * value for value, word in enumerate(_TENS.split(), 2)}
_VALUES |= {
    "a": 1,
    "an": 1,
    "every": 1,
    "each": 1,
    "single": 1,
    "couple": 2,
    "pair": 2,
    "dozen": 12,
    "两": 2,
    "俩": 2,
    "仨": 3,
}
_VALUES |= {"双": 2, "dual": 2, "trio": 3, "twice": 2, "double": 2, "triple": 3, "thrice": 3}
_PARTS = {"third": 3, "quarter": 4, "fourth": 4, "fifth": 5, "sixth": 6, "eighth": 8, "tenth": 10}
#: "A third replica" is no share.
_ORDINAL_OF = "replica|pod|copy|instance|one|node|rack|zone|az|choice|option|party"

_SPELT = "|".join(sorted(_UNITS.split(), key=len, reverse=True))
_HAN = rf"[{_DIGITS}]?十[{_DIGITS}]?|[{_DIGITS}两]"
_ENGLISH = rf"(?:{_TENS.replace(' ', '|')})(?:[- ](?:{_SPELT}))?|{_SPELT}"
_N = rf"(\d{{1,6}}(?:\.\d{{1,3}})?|{_ENGLISH}|{_HAN})"
#: Between the numbers of "每五个副本里有一个".
_AMONG = "[个台份](?:副本| ?pod ?|实例)?(?:里[面头]?|[当之]?中)[有放留出拿]?"


def number(words: str) -> Fraction:
    """Of a text that `_N` matches, or a word of `_VALUES`."""
    if words[0].isdigit():
        return Fraction(words)
    tens, ten, units = words.partition("十")
    if ten:
        return Fraction(10 * _VALUES.get(tens, 1) + _VALUES.get(units, 0))
    return Fraction(sum(_VALUES[each] for each in re.split("[- ]", words)))


def _share(part: Fraction, whole: Fraction | int) -> Amount | None:
    return Amount(part / whole, True) if whole else None


def _proper(part: str, whole: str) -> Amount | None:
    return _share(number(part), number(whole)) if number(part) < number(whole) else None


def _plain(words: str) -> Amount:
    return Amount(number(words), 0 < number(words) < 1)


#: The first that fits is taken.
_FORMS: list[tuple[re.Pattern[str], Callable[..., Amount | None]]] = [
    (re.compile(pattern), read)
    for pattern, read in (
        (rf"{_N} ?(?:%|per ?cents?|pct|个(?:百分)?点)", lambda n: _share(number(n), 100)),
        (rf"百分之 ?{_N}", lambda n: _share(number(n), 100)),
        (rf"{_N} ?成半", lambda n: _share(10 * number(n) + 5, 100)),
        (rf"{_N}成(五)(?![个台成])", lambda n, units: _share(10 * number(n) + number(units), 100)),
        (rf"{_N} ?成(?![本功员])为?", lambda n: _share(number(n), 10)),
        (rf"{_N} ?分(?:之 ?|(?=[{_DIGITS}])){_N}", lambda whole, part: _proper(part, whole)),
        (rf"{_N} (?:pods? |replicas? )?(?:in|of|out of)(?: every)? {_N}\b", _proper),
        (rf"每? ?{_N} ?{_AMONG} ?{_N} ?[个台份]", lambda whole, part: _proper(part, whole)),
        # "70/30" and "1/2/3" are ratios.
        (r"(?<![/\d])([1-9]) ?/ ?(10|[2-9])(?! ?/|\d)", _proper),
        (
            rf"({_SPELT}|an?)[- ]({'|'.join(_PARTS)})s?(?![ -](?:{_ORDINAL_OF}))",
            lambda n, part: _share(number(n), _PARTS[part]),
        ),
        (rf"(?:every|each) ({'|'.join(_PARTS)})", lambda part: _share(Fraction(1), _PARTS[part])),
        (r"half a dozen", lambda: Amount(Fraction(6))),
        (r"(?:one[- ])?half(?! a dozen)|一半儿?|半数|对半|半", lambda: _share(Fraction(1), 2)),
        (rf"{_N}[个台份只]?", _plain),
        (r"(single|couple|pair|trio|dozen|dual|twice|double|triple|thrice|俩|仨|双)s?", _plain),
        # As in "never a third pod on a node".
        (r"(third|fourth|fifth|sixth)", lambda part: Amount(Fraction(_PARTS[part]))),
    )
]
_MAY_START = re.compile(rf"\d|[{_DIGITS}两十俩仨双百半对每]|half|{'|'.join(_VALUES | _PARTS)}")


def join_amounts(text: str, tokens: list[Token], *, only_shares: bool = False) -> list[Token]:
    """Each becomes one token. A number that is only a part of a word or a name is none."""
    folded = folded_in_place(text)
    ends = {token.end: at for at, token in enumerate(tokens)}
    joined, at = [], 0
    while at < len(tokens):
        token, last = tokens[at], at
        for pattern, read in _FORMS if _MAY_START.match(folded, token.start) else ():
            match = pattern.match(folded, token.start)
            if not match or match.end() not in ends:
                continue
            parts = tokens[at : ends[match.end()] + 1]
            amount = read(*match.groups()) if all(each.word for each in parts) else None
            if amount and not token.amount and (amount.is_share or not only_shares):
                word = token.word if len(parts) == 1 else Word(match[0], NUMBER)
                token, last = (
                    Token(token.start, match.end(), word, amount=amount),
                    ends[match.end()],
                )
                break
        joined.append(token)
        at = last + 1
    return joined
