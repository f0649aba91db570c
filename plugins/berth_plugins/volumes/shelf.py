"""The storage on offer in one class, searched for all nodes at once."""

from array import array
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from berth.framework import Cluster, Ints
from berth_plugins.volumes.objects import Reach
from berth_plugins.volumes.places import Mask, Places

NOTHING = 2**62
# How much waste is too little to be worth clearing.
_SLACK = 64


class Offer(NamedTuple):
    name: str
    size: int
    reach: Reach
    tags: tuple[Hashable, ...] = ()


class Want(NamedTuple):
    size: int
    #: For each entry: whether the offer must have one of these tags, or else none of them.
    tags: Sequence[tuple[bool, Sequence[Hashable]]] = ()


class Shelf:
    """Changes cost a constant time: they are filed into arrays when the shelf is next searched."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._offers: dict[str, Offer] = {}
        self._places = Places(cluster)
        self._start_afresh()

    def __len__(self) -> int:
        return len(self._offers)

    def put(self, offer: Offer) -> None:
        self.discard(offer.name)
        self._offers[offer.name] = self._unfiled[offer.name] = offer

    def discard(self, name: str) -> None:
        self._offers.pop(name, None)
        self._unfiled.pop(name, None)
        if (slot := self._slots.pop(name, None)) is not None:
            self._sizes[slot] = -1

    def choose(self, wants: Sequence[Want]) -> list[Ints]:
        """For each want in turn and each row: the smallest offer still left, or `NOTHING`.

        The numbers are for `name_of`, and hold until the next call.
        """
        self._file()
        by_row = self._places.by_row()
        place_of = np.array(self._place_of)[self._order]
        chosen: list[Ints] = []
        for want in wants:
            ranks = np.flatnonzero(self._suits(want)[self._order])
            best = np.full(by_row.shape[1], NOTHING)
            # Earlier wants can have taken only so many of each place's smallest offers.
            for left in range(len(chosen), -1, -1):
                smallest = np.full(len(self._places) + 1, NOTHING)
                np.minimum.at(smallest, place_of[ranks], ranks)
                options = smallest[by_row]
                for taken in chosen:
                    options[options == taken] = NOTHING
                best = np.minimum(best, options.min(axis=0))
                if left:
                    ranks = ranks[smallest[place_of[ranks]] != ranks]
            chosen.append(best)
        return chosen

    def name_of(self, choice: int) -> str:
        return self._names[int(self._order[choice])]

    def _suits(self, want: Want) -> Mask:
        suits: Mask = np.array(self._sizes) >= want.size
        for needed, tags in want.tags:
            tagged = np.zeros(len(suits), np.bool_)
            for tag in tags:
                if tag in self._tagged:
                    tagged[np.array(self._tagged[tag])] = True
            suits &= tagged == needed
        return suits

    def _start_afresh(self) -> None:
        self._unfiled = dict(self._offers)
        self._slots: dict[str, int] = {}
        self._names: list[str] = []
        self._sizes, self._place_of = array("q"), array("q")
        self._tagged: dict[Hashable, array[int]] = {}
        self._order: Ints = np.zeros(0, np.int64)

    def _file(self) -> None:
        most = 2 * len(self._offers) + _SLACK
        if len(self._names) > most:
            self._start_afresh()
            if len(self._places) > most:
                self._places = Places(self._cluster)
        if not self._unfiled:
            return
        for offer in self._unfiled.values():
            slot = self._slots[offer.name] = len(self._names)
            self._names.append(offer.name)
            self._sizes.append(offer.size)
            self._place_of.append(self._places.number(offer.reach))
            for tag in offer.tags:
                self._tagged.setdefault(tag, array("q")).append(slot)
        self._unfiled.clear()
        self._order = np.argsort(np.array(self._sizes), kind="stable")
