"""What a gang asks for, whichever API says it."""

from collections.abc import Callable, Iterable, Mapping
from enum import Enum, auto
from typing import NamedTuple

from berth.framework import Pod

_MAX_SIZE = 2**31 - 1
MAX_LEVELS = 16


class Catalog(Enum):
    """Where a topology's levels are defined."""

    LABELS = auto()
    KAI = auto()
    KUEUE = auto()
    HYPERNODES = auto()


class Topology(NamedTuple):
    """The level at which some pods must share a domain, and that at which they would like to."""

    #: Node labels, or what the catalog calls its levels.
    required: str = ""
    preferred: str = ""
    #: Node labels, the widest first. A domain is a path of their values. They replace the catalog.
    levels: tuple[str, ...] = ()
    catalog: Catalog = Catalog.LABELS
    #: Of KAI's Topology, or of the annotation that asks for it, if that is Berth's.
    name: str = ""


class Part(NamedTuple):
    """A subgroup. It gets both its minimums, or no pods at all."""

    #: Unique among its parent's parts.
    name: str
    #: How many of its own members, which are in no part below it, must run together.
    size: int = 0
    #: How many of the parts below it must be whole. Those that have no minimum do not count.
    min_parts: int = 0
    topology: Topology | None = None


#: The parts that a member is in, the outermost first.
Path = tuple[Part, ...]


def no_parts(pod: Pod) -> Path:
    return ()


class Terms(NamedTuple):
    #: How many members must run together, at any depth.
    size: int
    topology: Topology | None = None
    tasks: Mapping[str, int] = {}
    #: As in `Part`.
    min_parts: int = 0
    #: May raise `MalformedError`. Members are sorted anew whenever it is unequal to the last one.
    path_of: Callable[[Pod], Path] = no_parts
    #: Whether nobody wrote the parts down, so that those in a pod's annotations replace them.
    are_parts_implied: bool = False
    #: If the gang spans several PodGroups: its name, and theirs. `size` is then of one of them.
    composite: str = ""
    pod_groups: tuple[str, ...] = ()


class MalformedError(Exception):
    """A field of a user's object is not valid. Its text names the field and the fix."""


class IncompleteError(Exception):
    """Some members do not exist yet. Its text follows the gang's name."""


class IncompleteSpareError(IncompleteError):
    """The same for a subgroup that the gang can run without."""


class MissingError(Exception):
    """The gang names an object that does not exist. Its text follows the gang's name."""


class NoLevelError(MissingError):
    """No Topology or HyperNode defines a level that the gang requires."""


def least_members(size: int, min_parts: int, of_parts: Iterable[int]) -> int:
    """The fewest members that make a part whole, given that number for each of its parts."""
    return size + sum(sorted(filter(None, of_parts))[:min_parts])


def count(field: str, value: object, least: int = 0) -> int:
    if type(value) is not int or not least <= value <= _MAX_SIZE:
        given = "is missing" if value in (None, "") else f"is {ascii(value)[:40]}"
        raise MalformedError(f"{field} {given}. Give a whole number from {least} up")
    return value


def number_in(text: str) -> int | None:
    text = text.strip()
    return int(text) if text.isascii() and text.isdecimal() and len(text) < 20 else None


def annotated_count(annotations: Mapping[str, str], key: str, least: int = 1) -> int:
    text = annotations.get(key, "").strip()
    number = number_in(text)
    return count(f"the annotation {key}", text if number is None else number, least)
