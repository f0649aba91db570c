"""The objects of one watched kind, other than pods and nodes."""

from collections.abc import Collection, Iterator
from typing import Generic

from berth.model.meta import ObjectT
from berth.state.store import Signal


class ObjectTable(Generic[ObjectT]):
    def __init__(self) -> None:
        self.signal = Signal()
        self._by_namespace: dict[str, dict[str, ObjectT]] = {}

    def __iter__(self) -> Iterator[ObjectT]:
        for by_name in self._by_namespace.values():
            yield from by_name.values()

    def get(self, name: str, namespace: str = "") -> ObjectT | None:
        by_name = self._by_namespace.get(namespace)
        return by_name.get(name) if by_name else None

    def in_namespace(self, namespace: str) -> Collection[ObjectT]:
        return self._by_namespace.get(namespace, {}).values()

    def put(self, item: ObjectT) -> ObjectT | None:
        """Store an object, and return the one that it replaces."""
        by_name = self._by_namespace.setdefault(item.namespace, {})
        old, by_name[item.name] = by_name.get(item.name), item
        self.signal.bump()
        return old

    def remove(self, item: ObjectT) -> ObjectT | None:
        by_name = self._by_namespace.get(item.namespace, {})
        old = by_name.pop(item.name, None)
        if not by_name:
            self._by_namespace.pop(item.namespace, None)
        self.signal.bump()
        return old
