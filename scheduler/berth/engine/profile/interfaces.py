"""Which of the framework's interfaces a plugin implements."""

from functools import cache
from typing import TypeGuard, TypeVar, cast

T = TypeVar("T")


def implements(plugin: object, interface: type[T]) -> TypeGuard[T]:
    """As `isinstance` does, which for protocols takes half the time of building an engine."""
    return all(
        getattr(plugin, name, None) is not None for name in _methods_of(cast(type, interface))
    )


@cache
def _methods_of(interface: type) -> list[str]:
    return [name for name in dir(interface) if not name.startswith("_")]
