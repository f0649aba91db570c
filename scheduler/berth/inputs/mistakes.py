"""Says where an object is wrong, in the terms of the person who wrote it."""

import re
from collections.abc import Iterator

from berth.model.quantity import parse_quantity

_QUANTITY_MAPS = {"requests", "limits", "overhead", "allocatable", "capacity", "podFixed"}
_QUANTITY_MAPS |= {"allocatedResources", "default", "defaultRequest", "min", "max", "hard", "used"}
_QUANTITIES = {"capacity", "maximumVolumeSize"}
_FREE_FORM = {"metadata", "matchLabels", "nodeSelector", "selector", "opaque"}
_FREE_FORM |= {"volumeAttributes", "options", "strategy", "triggers"}


def describe(error: Exception, manifest: object = None, *, under: str = "") -> str:
    """A decoder's complaint, with the field first."""
    problem, _, path = str(error).partition(" - at `$")
    if "is not a quantity" in problem:
        return bad_quantity(manifest) or problem
    path = (under + path.rstrip("`")).lstrip(".")
    fix = ""
    if re.match(r"Expected `str( \| null)?`, got `(int|float|bool)`", problem):
        fix = " Put the value in quotes."
        # The decoder does not say which key of a mapping.
        if path.endswith("[...]") and isinstance(found := _at(manifest, path[:-5]), dict):
            key = next((key for key, value in found.items() if not isinstance(value, str)), "...")
            path = f"{path[:-5]}[{key}]"
    problem = re.sub(r"^[A-Z](?=[a-z])", lambda first: first[0].lower(), f"{problem}.{fix}")
    return f"{path}: {problem}" if path else problem


def bad_quantity(manifest: object) -> str | None:
    """What is wrong with the first quantity that the API server would refuse."""
    for path, value in _quantities(manifest, ""):
        try:
            if parse_quantity(value) < 0:
                return f"{path}: {value!r} is negative. Give 0 or more."
        except ValueError as error:
            return f"{path}: {error}."
    return None


def _quantities(value: object, path: str) -> Iterator[tuple[str, str | int | float]]:
    if isinstance(value, list):
        for index, each in enumerate(value):
            yield from _quantities(each, f"{path}[{index}]")
    elif isinstance(value, dict):
        parent = path.rpartition(".")[2]
        for key, each in value.items():
            below = f"{path}.{key}" if path else key
            if not isinstance(each, str | int | float):
                yield from () if key in _FREE_FORM else _quantities(each, below)
            elif parent in _QUANTITY_MAPS or key in _QUANTITIES:
                yield below, each


def _at(value: object, path: str) -> object:
    for step in re.findall(r"\w+", path):
        if isinstance(value, list) and step.isdigit():
            value = value[int(step)]
        else:
            value = value.get(step) if isinstance(value, dict) else None
    return value
