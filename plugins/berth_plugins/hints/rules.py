"""The rules that a hint stands for. Their JSON is public."""

from typing import Literal

from msgspec import Struct

Action = Literal[
    "near", "away", "spread", "together", "prefer", "avoid", "balance", "pack", "cheap"
]
Level = Literal["node", "rack", "zone", "region"]
Strength = Literal["weak", "strong"]

#: From the smallest domain to the largest.
LEVELS: tuple[Level, ...] = ("node", "rack", "zone", "region")


class Rule(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    action: Action
    #: For `near` and `away`.
    workload: str | None = None
    #: For those, `spread` and `together`.
    level: Level | None = None
    #: For `prefer` and `avoid`. The values are sorted.
    label: str | None = None
    values: tuple[str, ...] = ()
    strength: Strength | None = None


class Understanding(Struct, frozen=True):
    """With no rules, it is a refusal."""

    rules: tuple[Rule, ...] = ()
    #: Why it was refused. It quotes the words at fault, and says how to put them right.
    reason: str = ""
