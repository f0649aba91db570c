"""One tenant's account."""

from collections import Counter, deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import islice
from math import ceil
from operator import itemgetter
from typing import NamedTuple

from berth_plugins.batch.fair_share.terms import Terms

# A window is kept as about this many periods, however often it advances.
_PERIODS = 60
_AREA = itemgetter(2)


def add(account: dict[str, int], amounts: Mapping[str, int], sign: int) -> None:
    for name, amount in amounts.items():
        if total := account.get(name, 0) + sign * amount:
            account[name] = total
        else:
            account.pop(name, None)


class Debt:
    """The mean of a shortfall over a sliding window. A surplus pays it off, and earns no credit."""

    def __init__(self, periods: Iterable[list[float]] = ()) -> None:
        # When each period began and ended, and the shortfall's integral over it.
        self._periods: deque[list[float]] = deque(periods)
        self.value = 0.0

    @property
    def has_history(self) -> bool:
        """A recent surplus is no debt, but it delays the next."""
        return bool(self._periods)

    def advance(self, since: float, now: float, shortfall: float, window: float) -> None:
        periods, start = self._periods, now - window
        if shortfall and now > since:
            if not periods or now - periods[-1][0] > window / _PERIODS:
                periods.append([since, now, 0.0])
            periods[-1][1] = now
            periods[-1][2] += shortfall * (now - since)
        while periods and periods[0][1] <= start:
            periods.popleft()
        self.value = 0.0
        if periods:
            # Only the first may reach back beyond the window.
            began, end, area = periods[0]
            first = area * min(1, (end - start) / (end - began))
            self.value = max(sum(map(_AREA, islice(periods, 1, None)), first) / window, 0.0)

    def periods(self, most: int) -> list[list[float]]:
        """Each with its start, its end and its area. Neighbours are joined to make so few."""
        periods, size = list(self._periods), max(ceil(len(self._periods) / most), 1)
        runs = (periods[start : start + size] for start in range(0, len(periods), size))
        return [[run[0][0], run[-1][1], sum(map(_AREA, run))] for run in runs]


class Standing(NamedTuple):
    #: A tenant's largest fraction of any resource, and which resource that is.
    use: float
    resource: str
    #: Among its siblings, the lowest goes first.
    rank: tuple[bool, int, float]


@dataclass(eq=False)
class Tenant:
    name: str
    terms: Terms
    #: Its ancestors, the highest first, and then itself. The accounts include descendants' pods.
    path: list["Tenant"] = field(default_factory=list)
    used: Counter[str] = field(default_factory=Counter)
    #: The part of `used` that is terminating, or about to be.
    leaving: Counter[str] = field(default_factory=Counter)
    #: The part that cannot be evicted.
    unpreemptible: Counter[str] = field(default_factory=Counter)
    pending: int = 0
    #: Whether its parent was refused, for making a circle or too many levels.
    is_misplaced: bool = False
    debt: Debt = field(default_factory=Debt)
    share: float = 0.0
    #: None once it must be worked out again.
    standing: Standing | None = None

    def stays_within_guarantee(self, more: Mapping[str, int]) -> bool:
        """False if none of `more` is guaranteed."""
        guarantee = self.terms.guarantee
        return bool(more.keys() & guarantee.keys()) and all(
            self.used[name] + amount <= guarantee[name]
            for name, amount in more.items()
            if name in guarantee
        )

    @property
    def has_guarantee(self) -> bool:
        """Its own, or an ancestor's."""
        return any(each.terms.guarantee for each in self.path)

    @property
    def is_owed(self) -> bool:
        """Whether it is below its guarantee in every resource."""
        guarantee = self.terms.guarantee
        return any(guarantee.values()) and not any(
            0 < guarantee[name] <= self.used[name] for name in self.used.keys() & guarantee.keys()
        )

    def borrows(self, names: Iterable[str], less: Mapping[str, int] | None = None) -> bool:
        """Whether it keeps more than its guarantee of one of these, or if it has none, any."""
        guarantee, less = self.terms.guarantee, less or {}
        return any(
            self.used[name] - self.leaving[name] - less.get(name, 0) > guarantee.get(name, 0)
            for name in names
            if name in guarantee or not guarantee
        )
