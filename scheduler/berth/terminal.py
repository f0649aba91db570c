"""Shows text that came from a cluster or a file, without letting it drive the terminal."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text


def printable(text: str, encoding: str = "utf-8") -> str:
    visible = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
    return visible.encode(encoding, "backslashreplace").decode(encoding)


class Terminal:
    def __init__(self, *, stderr: bool = False) -> None:
        self.console = Console(stderr=stderr, highlight=False, markup=False, emoji=False)

    def text(self, value: object, style: str = "") -> Text:
        return Text(printable(str(value), self.console.encoding), style)

    def line(self, value: object = "", style: str = "") -> None:
        self.console.print(self.text(value, style), soft_wrap=True)

    def table(self, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        """A heading that starts with `>` is that of a column of numbers."""
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for heading in headings:
            title = self.text(heading.removeprefix(">"))
            table.add_column(
                title, justify="right" if heading[:1] == ">" else "left", overflow="fold"
            )
        for row in rows:
            table.add_row(*(cell if isinstance(cell, Text) else self.text(cell) for cell in row))
        self.console.print(table)
