"""Indexes the names in a cluster by how people write them."""

import re
from functools import cached_property

from berth_plugins.hints.language.text import parts_of, squash

_NO_SEPARATORS = str.maketrans("", "", "-_./")


class Names:
    """A set of names, by the ways that they may be written."""

    def __init__(self, names: frozenset[str]) -> None:
        self.names = names
        self.by_spelling: dict[str, list[str]] = {}
        # All at once, which for thousands of hostnames is several times faster.
        lines = "\n".join(names).lower()
        self.words = set(re.findall("[a-z]+", lines))
        for name, spelling in zip(names, spelling_of(lines).split("\n"), strict=False):
            self.by_spelling.setdefault(spelling, []).append(name)

    @cached_property
    def by_part(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for spelling, names in self.by_spelling.items():
            for part in {*parts_of(names[0]), spelling}:
                found.setdefault(part, []).extend(names)
        return found

    @cached_property
    def by_tail(self) -> dict[str, list[str]]:
        """`b`, `1b` and `west-1b` find `eu-west-1b`, but `7` does not find `ip-10-0-1-7`."""
        found: dict[str, list[str]] = {}
        for spelling, names in self.by_spelling.items():
            if spelling.count(".") < 3:
                parts = parts_of(names[0])
                for tail in {squash(parts[-length:]) for length in (1, 2, 3)}:
                    found.setdefault(tail, []).extend(names)
        return found


def spelling_of(name: str) -> str:
    """The same as `squash(parts_of(name))`, for each line."""
    marked = re.sub(r"(?<=\d)(?!\d)", " ", name.lower()).translate(_NO_SEPARATORS)
    return re.sub(r"0(?<!\d0)0*(?=\d)", "", marked).replace(" ", ".")
