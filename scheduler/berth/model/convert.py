"""From parsed YAML to structs, with errors that give the field's path and the fix."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, TypeVar

import msgspec
from msgspec import inspect as types

from berth.errors import FieldError, closest, suggest
from berth.model.decode import without_nulls

T = TypeVar("T")

_LOCATED = re.compile(r"(?P<problem>.*?)(?: - at `\$\.?(?P<path>.*)`)?", re.DOTALL)
_STEP = re.compile(r"\[(\d+)\]|([^.\[\]]+)")
_PLAIN_WORDS = {
    "`int`": "a whole number",
    "`float`": "a number",
    "`str`": "text",
    "`bool`": "true or false",
    "`array`": "a list",
    "`object`": "a mapping",
}


def convert(data: object, model: type[T]) -> T:
    data = without_nulls(data)
    shape = types.type_info(model)
    _check_names(data, shape, "")
    try:
        return msgspec.convert(data, model)
    except FieldError:
        _raise_where_nested(data, shape, "")
        raise
    except msgspec.ValidationError as error:
        located = _LOCATED.fullmatch(str(error))
        assert located is not None
        path = located["path"] or ""
        raise FieldError(path, _reword(located["problem"], _value_at(data, path))) from error


def _check_names(data: object, shape: types.Type, path: str) -> None:
    """Refuse unknown fields and choices, also inside Kubernetes structs, which would skip them."""
    match shape, data:
        case types.UnionType(types=options), _:
            for option in options:
                _check_names(data, option, path)
        case types.StructType(fields=fields), dict():
            known = {field.encode_name: field.type for field in fields}
            for name, value in data.items():
                here = f"{path}.{name}" if path else str(name)
                if name not in known:
                    listing = f"The fields here are {', '.join(known)}." if known else "Remove it."
                    fix = suggest(str(name), known, otherwise=listing)
                    if (meant := closest(str(name), known)) is not None and meant in data:
                        fix += " That is set too, so keep one."
                    raise FieldError(here, f"unknown field. {fix}")
                _check_names(value, known[name], here)
        case types.VarTupleType(item_type=item) | types.ListType(item_type=item), list():
            for index, value in enumerate(data):
                _check_names(value, item, f"{path}[{index}]")
        case types.LiteralType(values=choices), _ if data not in choices:
            listing = ", ".join(repr(choice) for choice in choices)
            raise FieldError(path, f"{data!r} is not allowed. Use one of {listing}.")


def _raise_where_nested(data: object, shape: types.Type, path: str) -> None:
    """A struct that refuses one of its fields does not know where it is in the document."""
    match shape, data:
        case types.UnionType(types=options), _:
            for option in options:
                _raise_where_nested(data, option, path)
        case types.VarTupleType(item_type=item) | types.ListType(item_type=item), list():
            for index, value in enumerate(data):
                _raise_where_nested(value, item, f"{path}[{index}]")
        case types.StructType(fields=fields, cls=struct), dict():
            for field in fields:
                here = f"{path}.{field.encode_name}".removeprefix(".")
                _raise_where_nested(data.get(field.encode_name), field.type, here)
            try:
                with suppress(msgspec.ValidationError):
                    msgspec.convert(data, struct)
            except FieldError as error:
                raise error.under(path) from error


def _value_at(data: Any, path: str) -> object:
    for index, name in _STEP.findall(path):
        if index:
            data = data[int(index)]
        elif isinstance(data, Mapping):
            data = data.get(name)
    return data


def _reword(problem: str, value: object) -> str:
    if missing := re.fullmatch(r"Object missing required field `(.*)`", problem):
        return f"the field {missing[1]!r} is missing. Add it."
    expected = re.fullmatch(r"Expected (.*?)(?:, got .*)?", problem)
    if expected is None:
        return problem
    wanted = expected[1].replace(" | null", "")
    for term, words in _PLAIN_WORDS.items():
        wanted = wanted.replace(term, words)
    shown = repr(value) if len(repr(value)) <= 60 else f"{repr(value)[:57]}..."
    return f"{shown} is not allowed. Use {wanted}."
