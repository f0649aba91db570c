"""Cuts the long lists of an answer, so that a page can take it whatever the cluster's size."""

from collections.abc import Mapping
from itertools import islice
from typing import Any

import msgspec

MOST_BYTES = 3_000_000
_USUAL_ENTRIES, _MOST_CHARACTERS = 60, 4000
#: No struct has more fields, so only lists and mappings by name are ever cut this short.
_FEWEST_KEYS = 40


def abridged(answer: dict[str, Any], limits: Mapping[str, int]) -> dict[str, Any]:
    """A field that is cut gains a sibling, such as `pods_total`, with its true length."""
    part = 1.0
    while len(msgspec.json.encode(short := _cut_fields(answer, limits, part))) > MOST_BYTES:
        if (part := part * 0.7) < 1e-5:
            break
    return short


def _cut_fields(
    fields: Mapping[str, Any], limits: Mapping[str, int], part: float
) -> dict[str, Any]:
    short = {}
    for name, value in fields.items():
        most = int(limits.get(name, _USUAL_ENTRIES) * part)
        if isinstance(value, dict) and most:
            most = max(most, _FEWEST_KEYS)
        if isinstance(value, list | dict) and len(value) > most:
            short[f"{name}_total"] = len(value)
            value = value[:most] if isinstance(value, list) else dict(islice(value.items(), most))
        short[name] = _cut(value, limits, part)
    return short


def _cut(value: Any, limits: Mapping[str, int], part: float) -> Any:
    if isinstance(value, dict):
        return _cut_fields(value, limits, part)
    if isinstance(value, list):
        return [_cut(each, limits, part) for each in value]
    if isinstance(value, str) and len(value) > _MOST_CHARACTERS:
        return value[:_MOST_CHARACTERS] + "…"
    return value
