"""What was read."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from msgspec import Struct

from berth.inputs.item import Identity, Item
from berth.model.meta import Resource
from berth.model.versions import Rules


class Uncounted(Struct, frozen=True):
    """An object that looks as if it makes pods, and whose pods Berth cannot work out."""

    api_version: str
    kind: str
    namespace: str
    name: str
    #: Why it looks so, as a clause such as "it has spec.instances".
    reason: str


@dataclass(frozen=True)
class Inputs:
    #: In file order. A workload's pods follow it.
    items: list[Item]
    rules: Rules
    #: Sentences on what was skipped or assumed, safe to print.
    notes: list[str] = field(default_factory=list)
    #: The resources that were asked for, besides those that are always read.
    kinds: tuple[Resource[Any], ...] = ()
    #: Pods that hold no room and count for no replica, but that their gangs no longer wait for.
    succeeded: list[Item] = field(default_factory=list)
    #: When the latest snapshot was taken, in seconds since the epoch, or 0.
    taken_at: float = 0.0
    #: What the files gave, but for the objects of a snapshot.
    applied: frozenset[Identity] = frozenset()
    #: The workloads that have pods to replace or remove, with the names of the pods that are of
    #: an earlier template. `items` has no new pods for these: `rollouts_of` makes them.
    outdated: Mapping[Identity, frozenset[str]] = field(default_factory=dict)
    uncounted: list[Uncounted] = field(default_factory=list)
    #: The names of the nodes that a what-if has added.
    added_nodes: frozenset[str] = frozenset()
