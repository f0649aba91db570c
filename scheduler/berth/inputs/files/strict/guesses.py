"""Guesses what the author of an unknown field meant."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from enum import IntEnum
from functools import cache
from typing import Any, NamedTuple

from berth.inputs import kinds
from berth.inputs.files.strict.api_schema import ListOf, MapOf, Record, kinds_of, record_of
from berth.inputs.files.strict.schemas import record_in
from berth.inputs.files.strict.spelling import is_typo, nearest, respelt

_FIELD_NAME = re.compile(r"[a-z][A-Za-z0-9]*")
_RESOURCE_NAME = re.compile(r"cpu|memory|gpus?|storage|pods|ephemeral-storage|hugepages-.*|.*/gpu")
_RESOURCE_MAPS = ("requests", "allocatable", "default", "hard", "podFixed")


class Level(NamedTuple):
    """One of the objects on the way from the top of a manifest to a field."""

    path: str
    record: Record
    value: dict[str, Any]


class Doubt(IntEnum):
    """How likely it is that some API server has such a field after all."""

    NONE = 0
    SLIGHT = 1
    #: Kubernetes has added such fields: a pod's `resources`, or `podIPs` beside `podIP`.
    SOME = 2


class Guess(NamedTuple):
    fix: str
    doubt: Doubt


def guess(name: str, levels: Sequence[Level]) -> Guess | None:
    """`name` is unknown in the last of the levels. None if it does not look like a mistake."""
    here = levels[-1]
    known, is_complete = here.record.fields, here.record.is_complete
    if meant := respelt(name, known):
        return Guess(f"Did you mean {meant!r}?", Doubt.NONE)
    if parent := _emptied_parent(name, here):
        return Guess(f"Indent it under {parent!r}.", Doubt.NONE if is_complete else Doubt.SOME)
    meant = nearest(name, known)
    if meant and is_typo(name, meant) and not here.value.get(meant):
        return Guess(
            f"Did you mean {meant!r}?", Doubt.SOME if name == f"{meant}s" else Doubt.SLIGHT
        )
    # Deeper in a custom resource, it may be a real field that no plugin reads.
    if (is_complete or len(levels) == 1) and (path := _elsewhere(name, levels)):
        also = f", or did you mean {meant!r}?" if meant else "."
        return Guess(f"Move it to {path}{also}", Doubt.SOME)
    if not is_complete:
        return None
    if meant:
        return Guess(f"Did you mean {meant!r}?", Doubt.SOME)
    if name == "spec" and len(levels) == 1:
        return Guess(f"A {here.record.name} has its fields at the top. Move them up.", Doubt.SOME)
    return _lost_entry(name, levels) or _of_another_workload(name, levels)


def _emptied_parent(name: str, here: Level) -> str | None:
    """A line that is indented too little leaves the key above it with no value."""
    parent = None
    for key, value in here.value.items():
        if key == name:
            break
        if key in here.record.fields:
            parent = key if value is None else None
    if parent is None:
        return None
    schema = here.record.fields[parent]
    if isinstance(schema, MapOf):
        return None if isinstance(here.value[name], dict | list) else parent
    return parent if (record := record_in(schema)) and name in record.fields else None


def _elsewhere(name: str, levels: Sequence[Level]) -> str | None:
    """The closest place in this kind that has such a field."""
    places = []
    for climbed, level in enumerate(reversed(levels)):
        # People write a node's status, and no other.
        skipped = "status" if level is levels[0] and level.record.name != "Node" else ""
        if found := _below(level.record, skipped).get(name.lower()):
            path = ".".join(filter(None, [level.path, *found]))
            places.append((climbed + len(found), len(found), path))
    return min(places)[2] if places else None


@cache
def _below(top: Record, skipped: str) -> dict[str, tuple[str, ...]]:
    """By each field's name in lower case, the shortest path to it."""
    paths: dict[str, tuple[str, ...]] = {}
    seen, queue = {top}, deque[tuple[Record, tuple[str, ...]]]([(top, ())])
    while queue:
        record, path = queue.popleft()
        for name, schema in record.fields.items():
            paths.setdefault(name.lower(), (*path, name))
            inner = record_in(schema)
            if inner and inner not in seen and (path or name != skipped):
                seen.add(inner)
                queue.append((inner, (*path, f"{name}[]" if isinstance(schema, ListOf) else name)))
    return paths


def _lost_entry(name: str, levels: Sequence[Level]) -> Guess | None:
    """A label or a resource's amount, outside the map that should hold it."""
    here = levels[-1]
    is_a_name = bool(_FIELD_NAME.fullmatch(name))
    if _RESOURCE_NAME.fullmatch(name):
        for path in filter(None, (_elsewhere(each, levels) for each in _RESOURCE_MAPS)):
            return Guess(f"Move it under {path}.", Doubt.SOME if is_a_name else Doubt.NONE)
    if here.record.name == "LabelSelector" and isinstance(here.value[name], str):
        return Guess("Move it under 'matchLabels'.", Doubt.SOME if is_a_name else Doubt.NONE)
    if is_a_name:
        return None
    maps = [repr(key) for key, each in here.record.fields.items() if isinstance(each, MapOf)]
    return Guess(f"Move it under {' or '.join(maps)}." if maps else "Remove it.", Doubt.NONE)


def _of_another_workload(name: str, levels: Sequence[Level]) -> Guess | None:
    """Such as `replicas` in a Job."""
    if levels[-1].path != "spec":
        return None
    specs = dict(_workload_specs())
    kind = levels[0].record.name
    owners = [each for each, spec in specs.items() if name in spec.fields]
    if not owners or kind not in (*specs, "Pod"):
        return None
    return Guess(f"A {owners[0]} has it, but a {kind} does not. Remove it.", Doubt.SOME)


def _workload_specs() -> Iterator[tuple[str, Record]]:
    for api_version, kind in (*kinds.WORKLOADS, kinds.CRON_JOB):
        model = kinds_of(api_version).get(kind)
        if model and (spec := record_in(record_of(model).fields["spec"])):
            yield kind, spec
