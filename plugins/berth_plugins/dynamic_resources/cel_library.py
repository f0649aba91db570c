"""Kubernetes' additions to CEL: quantities, versions, sets and some list functions.

The CEL library has no custom value types, so quantities and versions travel as tagged bytes. These
are canonical, which makes `==` right: `1Gi` equals `1024Mi`.
"""

import re
from collections.abc import Callable
from functools import cache
from itertools import pairwise
from typing import Any

from berth.framework import NANO, Quantity, parse_quantity

_QUANTITY, _VERSION = b"quantity:", b"semver:"
_NUMBER = "0|[1-9][0-9]*"
_WORD = f"(?:{_NUMBER}|[0-9]*[A-Za-z-][0-9A-Za-z-]*)"
_SEMVER = re.compile(
    rf"((?:(?:{_NUMBER})\.){{2}}(?:{_NUMBER})(?:-{_WORD}(?:\.{_WORD})*)?)"
    r"(?:\+[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*)?"
)


def quantity(text: Quantity) -> bytes:
    return _from_billionths(parse_quantity(text))


def semver(text: str, normalize: bool = False) -> bytes:
    if normalize and (loose := re.fullmatch(r"v?([0-9]+(?:\.[0-9]+){0,2})([-+].*)?", text)):
        numbers = [str(int(each)) for each in loose[1].split(".")]
        if len(numbers) == 3 or not loose[2]:
            text = ".".join([*numbers, "0", "0"][:3]) + (loose[2] or "")
    if (form := _SEMVER.fullmatch(text)) is None:
        raise ValueError(f"{text!r} is not a semantic version. Write it like 1.2.3")
    return _VERSION + form[1].encode()


def _from_billionths(amount: int) -> bytes:
    return b"%b%d" % (_QUANTITY, amount)


def _billionths(value: bytes | int) -> int:
    if isinstance(value, int):
        return value * NANO
    if not value.startswith(_QUANTITY):
        raise ValueError("no such overload: this needs a quantity")
    return int(value[len(_QUANTITY) :])


def _precedence(value: bytes) -> tuple[Any, ...]:
    """Major, minor, patch, and then what orders pre-releases."""
    if not value.startswith(_VERSION):
        raise ValueError("no such overload: this needs a version")
    release, _, before = value[len(_VERSION) :].decode().partition("-")
    words = [(0, int(w), "") if w.isdigit() else (1, 0, w) for w in before.split(".")]
    return *map(int, release.split(".")), not before, words


def _compare(left: bytes, right: bytes) -> int:
    rank: Callable[[bytes], Any] = _precedence if left.startswith(_VERSION) else _billionths
    return int(rank(left) > rank(right)) - int(rank(left) < rank(right))


def _is_integer(value: bytes) -> bool:
    whole, fraction = divmod(_billionths(value), NANO)
    return not fraction and abs(whole) < 2**63


def _as_integer(value: bytes) -> int:
    if not _is_integer(value):
        raise ValueError("cannot convert value to integer")
    return _billionths(value) // NANO


def _accepted_by(parse: Callable[..., bytes]) -> Callable[..., bool]:
    def accepts(*arguments: Any) -> bool:
        try:
            parse(*arguments)
        except ValueError:
            return False
        return True

    return accepts


def _covers(whole: list[Any], part: list[Any]) -> bool:
    return all(each in whole for each in part)


# A name, with a dot before a method's; the result's type; each overload's parameters; the code.
_FUNCTIONS: list[tuple[str, str, list[str], Callable[..., Any]]] = [
    ("quantity", "BYTES", ["STRING"], quantity),
    ("isQuantity", "BOOL", ["STRING"], _accepted_by(quantity)),
    ("semver", "BYTES", ["STRING", "STRING BOOL"], semver),
    ("isSemver", "BOOL", ["STRING", "STRING BOOL"], _accepted_by(semver)),
    (".compareTo", "INT", ["BYTES BYTES"], _compare),
    (".isGreaterThan", "BOOL", ["BYTES BYTES"], lambda a, b: _compare(a, b) > 0),
    (".isLessThan", "BOOL", ["BYTES BYTES"], lambda a, b: _compare(a, b) < 0),
    (".isInteger", "BOOL", ["BYTES"], _is_integer),
    (".asInteger", "INT", ["BYTES"], _as_integer),
    (".asApproximateFloat", "DOUBLE", ["BYTES"], lambda a: _billionths(a) / NANO),
    ("sign", "INT", ["BYTES"], lambda a: _compare(a, quantity(0))),
    (
        ".add",
        "BYTES",
        ["BYTES BYTES", "BYTES INT"],
        lambda a, b: _from_billionths(_billionths(a) + _billionths(b)),
    ),
    (
        ".sub",
        "BYTES",
        ["BYTES BYTES", "BYTES INT"],
        lambda a, b: _from_billionths(_billionths(a) - _billionths(b)),
    ),
    (".major", "INT", ["BYTES"], lambda a: _precedence(a)[0]),
    (".minor", "INT", ["BYTES"], lambda a: _precedence(a)[1]),
    (".patch", "INT", ["BYTES"], lambda a: _precedence(a)[2]),
    ("sets.contains", "BOOL", ["LIST LIST"], _covers),
    ("sets.equivalent", "BOOL", ["LIST LIST"], lambda a, b: _covers(a, b) and _covers(b, a)),
    ("sets.intersects", "BOOL", ["LIST LIST"], lambda a, b: any(each in a for each in b)),
    (".isSorted", "BOOL", ["LIST"], lambda items: all(a <= b for a, b in pairwise(items))),
    (".sum", "DYN", ["LIST"], sum),
    (".min", "DYN", ["LIST"], min),
    (".max", "DYN", ["LIST"], max),
]


@cache
def environment() -> Any:
    # The library is large, and most clusters never need it.
    from cel_expr_python import cel
    from cel_expr_python.ext import ext_bindings, ext_lists, ext_optional, ext_strings

    functions = [
        cel.FunctionDecl(
            name.removeprefix("."),
            [
                cel.Overload(
                    f"{name}({parameters})",
                    getattr(cel.Type, result),
                    [getattr(cel.Type, each) for each in parameters.split()],
                    is_member=name.startswith("."),
                    impl=code,
                )
                for parameters in overloads
            ],
        )
        for name, result, overloads, code in _FUNCTIONS
    ]
    return cel.NewEnv(
        variables={"device": cel.Type.Map(cel.Type.STRING, cel.Type.DYN)},
        extensions=[
            ext_bindings.ExtBindings(),
            ext_lists.ExtLists(),
            ext_optional.ExtOptional(),
            ext_strings.ExtStrings(),
        ],
        functions=functions,
    )
