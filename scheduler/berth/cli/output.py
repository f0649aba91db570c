"""Results go to stdout, and all else to stderr. Imports wait, so that `--help` is quick."""

from collections.abc import Callable, Iterable
from typing import TypeVar

import click

T = TypeVar("T")


def show(result: T, output: str, print_text: Callable[[T], None]) -> None:
    import msgspec

    if output == "json":
        click.echo(msgspec.json.format(msgspec.json.encode(result)))
    else:
        print_text(result)


def tell(lines: Iterable[str], prefix: str = "") -> None:
    """On stderr. The lines may quote a file or a cluster, so control characters are escaped."""
    from berth.terminal import printable

    for line in lines:
        click.echo(printable(prefix + line), err=True)
