"""What a check found."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

_NAMED = 5


class Status(StrEnum):
    PASS = "pass"
    #: Berth would run, but something deserves a look, or could not be checked.
    WARN = "warn"
    #: Berth would not work, or would do harm.
    FAIL = "fail"


@dataclass(frozen=True)
class Finding:
    status: Status
    #: What was found and, unless all is well, what to do.
    message: str
    #: Everything at fault, of which the message may name only the first few.
    items: Sequence[str] = ()


def some_of(items: Sequence[str]) -> str:
    more = f" and {len(items) - _NAMED} more" if len(items) > _NAMED else ""
    return ", ".join(items[:_NAMED]) + more


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
