"""Shows text that came from a cluster or a file, without letting it drive the terminal."""

import os
from collections.abc import Iterable, Sequence
from itertools import zip_longest

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

_GAP = 3
# In 80 columns, which rich assumes, names would be cut in two.
_WIDTH_OF_A_LOG = 160


def printable(text: str, encoding: str = "utf-8") -> str:
    visible = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
    return visible.encode(encoding, "backslashreplace").decode(encoding)


class Terminal:
    def __init__(self, *, stderr: bool = False) -> None:
        self.console = Console(stderr=stderr, highlight=False, markup=False, emoji=False)
        if not (self.console.is_terminal or "COLUMNS" in os.environ):
            self.console.width = _WIDTH_OF_A_LOG

    def text(self, value: object, style: str = "") -> Text:
        return Text(printable(str(value), self.console.encoding), style)

    def line(self, value: object = "", style: str = "") -> None:
        self.console.print(self.text(value, style), soft_wrap=True)

    def table(self, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        """A heading that starts with `>` is that of a column of numbers."""
        titles = [self.text(heading.removeprefix(">")) for heading in headings]
        cells = [
            [each if isinstance(each, Text) else self.text(each) for each in row] for row in rows
        ]
        columns = list(zip_longest(titles, *cells, fillvalue=Text()))
        words_fit = sum(map(_widest_word, columns)) + _GAP * (len(titles) - 1) <= self.console.width
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for heading, title, column in zip(headings, titles, columns, strict=False):
            table.add_column(
                title,
                justify="right" if heading[:1] == ">" else "left",
                overflow="fold",
                # rich narrows the widest columns first, even if that cuts a name in two.
                no_wrap=words_fit and not any(" " in cell.plain for cell in column),
            )
        for row in cells:
            table.add_row(*row)
        self.console.print(table)


def _widest_word(column: Iterable[Text]) -> int:
    return max((cell_len(word) for cell in column for word in cell.plain.split()), default=0)
