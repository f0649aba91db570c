"""Finds which pods could do better by a rule, by moving them on paper, one after another."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from berth.framework.kernels import Ints
from berth_plugins.hints.insight.allowances import Allowance
from berth_plugins.hints.usable import Flags


class Doubt(NamedTuple):
    """Pods that meet a rule only if they cannot move to a better node."""

    #: With those that meet it beyond doubt.
    judged: int
    #: One for each pod.
    homes: Ints
    #: The others are by row. A node is better than a home if its rank is below the home's bar.
    ranks: NDArray[Any]
    bars: NDArray[Any]
    room: Ints
    #: The homes that a lack of room does not excuse.
    is_wrong: Flags | None = None
    #: If given, a move within one of these is no better.
    domains: Ints | None = None

    def movable(self) -> int:
        """How many could move if only room held them back."""
        order = np.argsort(self.ranks, kind="stable")
        before = np.concatenate([[0], np.cumsum(self.room[order])])
        better = np.searchsorted(self.ranks[order], self.bars[self.homes])
        moved = 0
        for places in before[np.sort(better)].tolist():
            moved += places > moved
        return moved

    def failures(
        self, usable: Flags, limits: Sequence[tuple[Allowance, Ints]], others: Sequence["Doubt"]
    ) -> Iterator[bool]:
        """For each pod, whether it fails. It uses up `room`, and moves the replicas of `limits`.

        No move may do worse by an allowance, given what it holds, or by the rules of `others`.
        The worst placed pods go first, as that takes the fewest moves.
        """
        for home in self.homes[np.argsort(-self.ranks[self.homes], kind="stable")].tolist():
            better = usable & (self.ranks < self.bars[home])
            if self.domains is not None:
                better &= self.domains != self.domains[home]
            allowed, to = better.copy(), home
            for allowance, held in limits:
                held[allowance.groups[home]] -= 1
                misses = allowance.misses(held)
                allowed &= misses <= misses[home]
            options = allowed & (self.room > 0)
            for other in others:
                options &= other.ranks <= other.bars[home]
            is_wrong = self.is_wrong is not None and bool(self.is_wrong[home])
            rows = np.flatnonzero(allowed if is_wrong and not options.any() else options)
            if rows.size:
                to = rows[self.ranks[rows].argmin()]
                self.room[to] -= 1
            for allowance, held in limits:
                held[allowance.groups[to]] += 1
            yield bool(rows.size) or (is_wrong and not better.any())
