"""What the parts of the text share."""

from collections.abc import Sequence

from berth.phrases import some
from berth.terminal import Terminal
from berth.tools.explain.report import (
    Preempting,
)

NAMES, GROUPS, LISTED = 3, 8, 20
_STEPS = 6


def heading(terminal: Terminal, text: str) -> None:
    terminal.line()
    terminal.line(text, "bold")


def few(steps: Sequence[str]) -> Sequence[str]:
    more = len(steps) - _STEPS
    return steps if more <= 1 else [*steps[:_STEPS], f"{more:,} more steps, which -o json lists"]


def print_preempting(terminal: Terminal, preemption: Preempting | None) -> None:
    if preemption is not None:
        victims = some(preemption.victims, NAMES)
        terminal.line(
            f"  Preemption would place {preemption.places:,} more, by evicting {victims}."
        )
