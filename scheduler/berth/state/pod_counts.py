"""Count tables: how many pods that match a selector each node holds."""

import weakref
from collections.abc import Callable, Collection, Iterable
from itertools import chain

from msgspec import Struct

from berth.model.pod import Pod
from berth.model.selectors import PodSelector
from berth.state.selector_index import SelectorIndex
from berth.state.store import Column
from berth.state.tally import SumColumn, Tally

LabelSet = tuple[tuple[str, str], ...]


class Group(Struct, frozen=True, cache_hash=True, gc=False):
    """Pods that no selector can tell apart."""

    namespace: str
    labels: LabelSet
    terminating: bool

    def selected_by(self, selector: PodSelector) -> bool:
        return selector.selects(self.namespace, dict(self.labels), self.terminating)


def group_of(pod: Pod) -> dict[Group, int]:
    meta = pod.metadata
    return {Group(meta.namespace, pod.label_pairs, meta.deletion_timestamp is not None): 1}


class CountColumn(SumColumn):
    __slots__ = ("selector",)

    selector: PodSelector


class PodCounts:
    """Groups and selectors are both indexed, so neither a new pod nor a new selector scans."""

    def __init__(self, groups: Tally[Pod, Group]) -> None:
        self._groups = groups
        # Groups are filed under their namespace and under each label pair.
        self._shelves: dict[str | tuple[str, str], set[Group]] = {}
        self._selectors: SelectorIndex[weakref.ref[CountColumn]] = SelectorIndex()
        self._columns: weakref.WeakValueDictionary[PodSelector, CountColumn] = (
            weakref.WeakValueDictionary()
        )
        self.followers: list[Callable[[str, LabelSet, bool], None]] = []
        groups.listen(self._on_group)

    def label_sets(self, namespace: str) -> list[LabelSet]:
        return [group.labels for group in self._shelves.get(namespace, ())]

    def column(self, selector: PodSelector) -> Column:
        column = self._columns.get(selector)
        if column is None:
            column = self._columns[selector] = CountColumn(self._groups)
            column.selector = selector
            for group in self._candidates(selector):
                if group.selected_by(selector):
                    self._groups.attach(column, group, 1)
            reference = weakref.ref(column)
            self._selectors.add(reference, selector.namespaces, selector.labels)
            column.clean_up = self._then_unfile(column.clean_up, reference)
        return column

    def _then_unfile(
        self, clean_up: Callable[[], None] | None, reference: weakref.ref[CountColumn]
    ) -> Callable[[], None]:
        def clean_up_both() -> None:
            self._selectors.discard(reference)
            if clean_up is not None:
                clean_up()

        return clean_up_both

    def _candidates(self, selector: PodSelector) -> Iterable[Group]:
        choices: list[list[Collection[Group]]] = [
            [self._shelves.get((each.key, value), ()) for value in set(each.values)]
            for each in selector.labels
            if each.operator == "In"
        ]
        if selector.namespaces is None:
            choices.append([self._groups.rows])
        else:
            choices.append([self._shelves.get(name, ()) for name in selector.namespaces])
        return chain.from_iterable(min(choices, key=lambda shelves: sum(map(len, shelves))))

    def _on_group(self, group: Group, present: bool) -> None:
        shelves: tuple[str | tuple[str, str], ...] = (group.namespace, *group.labels)
        if present:
            for shelf in shelves:
                self._shelves.setdefault(shelf, set()).add(group)
            for reference in self._selectors.candidates(group.namespace, group.labels):
                if (column := reference()) is not None and group.selected_by(column.selector):
                    self._groups.attach(column, group, 1)
        else:
            self._groups.detach(group)
            for shelf in shelves:
                self._shelves[shelf].remove(group)
                if not self._shelves[shelf]:
                    del self._shelves[shelf]
        for tell in self.followers:
            tell(group.namespace, group.labels, present)
