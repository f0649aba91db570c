"""Progress of a long read."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from berth.terminal import printable

#: Told what is being done, and to how many objects so far.
Progress = Callable[[str, int], None]

REPORT_EVERY = 500
_SECONDS_BETWEEN_LINES = 0.2
_ERASE_LINE = "\r\x1b[K"
_listener = ContextVar[Progress | None]("listener", default=None)


@contextmanager
def reporting_to(progress: Progress) -> Iterator[None]:
    """Commands that run within this tell `progress`, and not the terminal."""
    token = _listener.set(progress)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def terminal_progress() -> Iterator[Progress | None]:
    """One line on stderr, erased at the end. None if stderr is not a terminal."""
    if (listener := _listener.get()) or not sys.stderr.isatty():
        yield listener
        return
    next_line = 0.0

    def show(activity: str, objects: int) -> None:
        nonlocal next_line
        if (now := time.monotonic()) >= next_line:
            next_line = now + _SECONDS_BETWEEN_LINES
            line = f"{printable(activity)[:56]}: {objects:,} objects"
            print(_ERASE_LINE + line, end="", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        print(_ERASE_LINE, end="", file=sys.stderr, flush=True)
