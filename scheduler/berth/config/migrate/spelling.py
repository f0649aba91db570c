"""Old releases matched field names whatever their case, and files came to depend on that."""

from typing import Any

from msgspec import inspect as types

from berth.config.extenders import ExtenderConfig
from berth.errors import FieldError


def respell(data: Any, model: type[Any]) -> Any:
    """The same data, with names in the model's case. What does not fit is left as it is."""
    return _respell(data, types.type_info(model))


def _respell(data: Any, shape: types.Type) -> Any:
    match shape, data:
        case types.UnionType(types=options), _:
            for option in options:
                data = _respell(data, option)
        case types.VarTupleType(item_type=item), list():
            return [_respell(each, item) for each in data]
        case types.StructType(fields=fields), dict():
            known = {field.encode_name.lower(): field for field in fields}
            spelt = {}
            for name, value in data.items():
                field = known.get(str(name).lower())
                if field is None or (field.encode_name != name and field.encode_name in data):
                    spelt[name] = value
                else:
                    spelt[field.encode_name] = _respell(value, field.type)
            return spelt
    return data


def modern_extender(old: Any, path: str, lost: list[FieldError]) -> Any:
    extender = respell(old, ExtenderConfig)
    if not isinstance(extender, dict):
        return extender
    if extender.pop("apiVersion", None):
        problem = "dropped. If the extender expects it in the path, add it to urlPrefix."
        lost.append(FieldError(f"{path}.apiVersion", problem))
    # A Policy counts nanoseconds.
    if type(timeout := extender.get("httpTimeout")) is int:
        extender["httpTimeout"] = _duration(timeout)
    return extender


def _duration(nanoseconds: int) -> str:
    for unit, size in ("s", 10**9), ("ms", 10**6):
        if nanoseconds % size == 0:
            return f"{nanoseconds // size}{unit}"
    return f"{nanoseconds}ns"
