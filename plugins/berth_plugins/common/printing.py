"""Text from users and from the cluster, made safe for scripts and terminals."""

import json
import re
import sys
from collections.abc import Callable, Iterable
from typing import TypeVar

import click
import msgspec

from berth.framework import Terminal

T = TypeVar("T")


def show(result: T, output: str, print_text: Callable[[T], None]) -> None:
    if output == "json":
        print_json(result, indent=2)
    else:
        print_text(result)


def print_json(value: object, indent: int | None = None) -> None:
    """Chinese stays legible, and whatever could end a line or drive a terminal is escaped."""

    def escaped(found: re.Match[str]) -> str:
        return found[0] if found[0].isprintable() else json.dumps(found[0])[1:-1]

    is_utf8 = (sys.stdout.encoding or "").lower().replace("-", "") == "utf8"
    plain = msgspec.to_builtins(value)
    text = json.dumps(plain, indent=indent, ensure_ascii=not is_utf8)
    click.echo(re.sub(r"[^\n -~]", escaped, text))


def print_notes(notes: Iterable[str]) -> None:
    errors = Terminal(stderr=True)
    for note in notes:
        errors.line(f"Note: {note}", "yellow")
