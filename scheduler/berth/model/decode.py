"""From JSON to model structs."""

from functools import cache
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")


def from_json(data: bytes | msgspec.Raw, model: type[T]) -> T:
    """Decode one object. Raises `msgspec.MsgspecError` if it does not fit the model."""
    try:
        decoded: T = _decoder(model).decode(data)  # type: ignore[arg-type]
    except msgspec.ValidationError:
        return from_plain(msgspec.json.decode(data), model)
    return decoded


def from_plain(data: object, model: type[T]) -> T:
    """Convert dictionaries and lists. As in Kubernetes, a null field counts as absent."""
    return msgspec.convert(without_nulls(data), model)


def without_nulls(data: object) -> Any:
    if isinstance(data, dict):
        return {key: without_nulls(value) for key, value in data.items() if value is not None}
    if isinstance(data, list):
        return [without_nulls(item) for item in data]
    return data


@cache
def _decoder(model: type[Any]) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(model)
