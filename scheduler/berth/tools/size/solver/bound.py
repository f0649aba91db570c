"""The lower bound: the cheapest fleet of whole nodes that meets every cut."""

from collections import Counter
from collections.abc import Iterator
from typing import Literal

import numpy as np

from berth.state.kernel import Ints
from berth.tools.size.solver.highs import INFINITY, Program
from berth.tools.size.solver.patterns import Cut, Patterns
from berth.tools.size.solver.problem import Floats, Problem

Survive = Literal["node", "zone"]

# With more present bins than this, their nodes count in fractions.
_FEW_BINS = 80
_SUBSETS, _CUTS_KEPT, _MIP_NODES = 6, 6, 500


class Bound:
    """`survivors` is, by class, how many pods must have a node after the loss to `survive`."""

    def __init__(
        self, problem: Problem, survive: Survive | None, survivors: Ints, *, is_rough: bool = False
    ) -> None:
        """One that `is_rough` only guides a search, and is not reported."""
        self._problem, self._survive, self.survivors = problem, survive, survivors
        self.patterns = Patterns(problem)
        bins, classes = problem.limit.shape
        self.rounds = int(np.clip(1_500_000 // (1 + classes * max(bins, classes)), 6, 80))
        if is_rough:
            self.patterns.steps //= 10
        self._is_small = problem.is_present.sum() <= _FEW_BINS
        #: The cheapest fleet if nodes could be split, with no loss to survive.
        self.fractional, cuts = self.patterns.cheapest(problem.price, self.rounds)
        # The duals swing from round to round, and their mean is often better than the last.
        late = [each.worth for each in cuts[-len(cuts) // 3 :]] or [np.zeros(classes)]
        #: By class, what a pod adds to the price, in any unit.
        self.worth: Floats = np.mean(late, axis=0)
        cuts.sort(key=lambda c: c.holds @ self.fractional / max(c.needed(problem.demand), 1e-9))
        self._cuts = [*map(self.patterns.cut, self._obvious_worths()), *cuts[:_CUTS_KEPT]]
        self._cuts.append(self.patterns.cut(self.worth, effort=20))
        #: No fleet that holds the pods costs less.
        self.price = 0.0
        #: The cheapest that meets the cuts. None if none does.
        self.fleet: Ints | None = None
        self.solve()

    def tighten(self) -> None:
        """Add cuts while the patterns show that the cheapest fleet cannot hold the pods."""
        problem = self._problem
        bins, classes = problem.limit.shape
        for _ in range(int(np.clip(20_000 // (1 + classes * max(bins, classes)), 0, 40))):
            if self.fleet is None:
                return
            found = [self.patterns.objection(self.fleet, problem.demand, 20, capped=True)]
            for rest in self._after_losses(self.fleet):
                found.append(self.patterns.objection(rest, self.survivors, 20, capped=False))
            if not any(found):
                return
            self._cuts += filter(None, found)
            self.solve()

    def solve(self) -> None:
        """Call it again after changing `survivors`."""
        #: By cut and bin. Each row times a fleet is at least 1.
        self.rows = self._matrix([*self._inequalities()])
        self.fleet, self.price = self.cheapest(self._problem)

    def cheapest(self, problem: Problem) -> tuple[Ints | None, float]:
        """A fleet and a bound, for the same problem with other prices or fewer nodes on offer."""
        rows, bins = self.rows, len(problem.price)
        unit = max(float(problem.price.max(initial=0)), 1e-9)
        lost = self._loss_rows() if self._survive == "node" and self._is_small else rows[:0]
        # To survive a node, a column says whether each bin is used, and one holds each row's loss.
        extra = bins + len(lost) if len(lost) else 0
        program = Program(
            np.append(problem.price / unit, np.zeros(extra)),
            np.append(problem.least, np.zeros(extra)),
            np.append(problem.most, np.where(np.arange(extra) < bins, 1, INFINITY)),
        )
        for row in rows:
            program.add_row(row, lower=1)
        for usage, most in problem.limits:
            program.add_row(usage / max(most, 1), upper=most / max(most, 1))
        column = np.eye(bins + extra) if extra else rows
        for each in range(bins if extra else 0):
            program.add_row(column[each] - problem.most[each] * column[bins + each], upper=0)
        for loss, row in enumerate(lost, 2 * bins):
            program.add_row(np.append(row, np.zeros(extra)) - column[loss], lower=1)
            for each in np.flatnonzero(row).tolist():
                program.add_row(column[loss] - row[each] * column[bins + each], lower=0)
        is_whole = np.append(~problem.is_present | self._is_small, np.arange(extra) < bins)
        program.make_whole(is_whole, _MIP_NODES)
        solution = program.solve()
        fleet = None if solution is None else np.ceil(solution[:bins] - 1e-5).astype(np.int64)
        return fleet, max(program.bound * unit, problem.price_of(problem.least))

    def margins(self, fleets: Ints) -> Floats:
        """By fleet and cut, what the fleet holds over what it must. Below 1, it cannot do."""
        found: Floats = fleets @ self.rows.T
        if self._survive == "node":
            lost = self._loss_rows()
            worst = np.zeros((len(fleets), len(lost)))
            for each in np.flatnonzero(fleets.any(axis=0)).tolist():
                worst = np.maximum(worst, np.outer(fleets[:, each] > 0, lost[:, each]))
            found = np.hstack([found, fleets @ lost.T - worst])
        return found + 1e-6

    def _inequalities(self) -> Iterator[Floats]:
        """Each times the fleet is at least 1."""
        problem = self._problem
        for cut in self._cuts:
            if (needed := cut.needed(problem.demand)) > 1e-6:
                yield _scaled(cut, needed)
        for zone in sorted(set(problem.zones) - {""}) if self._survive == "zone" else ():
            yield from self._loss_rows() * (np.array(problem.zones) != zone)

    def _loss_rows(self) -> Floats:
        """A loss changes which domains count, so cuts that rest on a cap do not hold after one."""
        cuts = [(cut, cut.needed(self.survivors)) for cut in self._cuts if not cut.relief]
        rows = [_scaled(cut, needed) for cut, needed in cuts if needed > 1e-6]
        return self._matrix(rows)

    def _matrix(self, rows: list[Floats]) -> Floats:
        return np.array(rows).reshape(len(rows), len(self._problem.price))

    def _after_losses(self, fleet: Ints) -> Iterator[Ints]:
        zones, used = np.array(self._problem.zones), np.flatnonzero(fleet)
        if self._survive == "zone":
            yield from (fleet * (zones != zone) for zone in sorted(set(zones[used]) - {""}))
        elif self._survive == "node":
            dearest = used[np.argsort(-self._problem.price[used], kind="stable")[:3]]
            yield from (fleet - (np.arange(len(fleet)) == each) for each in dearest)

    def _obvious_worths(self) -> Iterator[Floats]:
        """Each resource's total: of all pods, and of those that are confined to the same bins."""
        problem = self._problem
        is_open = (problem.limit > 0)[~problem.is_present].T
        reaches = Counter[bytes]()
        for reach, count in zip(is_open, problem.demand.tolist(), strict=True):
            reaches[reach.tobytes()] += count
        subsets = [np.ones(len(is_open), bool)]
        for packed, _ in reaches.most_common(_SUBSETS if self._is_small else 2):
            subsets.append(~(is_open & ~np.frombuffer(packed, bool)).any(axis=1))
        amounts = {(need * subset).tobytes() for subset in subsets for need in problem.need.T}
        for packed in sorted(amounts):
            if (need := np.frombuffer(packed, np.int64)).any():
                yield need / need.max()
        # The class that needs the most nodes by itself, as one with a pod on each node does.
        nodes = problem.demand / (problem.limit + problem.residents).max(axis=0, initial=1)
        yield 1.0 * (np.arange(len(nodes)) == nodes.argmax()) if len(nodes) else nodes


def _scaled(cut: Cut, needed: float) -> Floats:
    # HiGHS drops tiny weights, which would make the cut stricter than is true.
    return np.where(cut.holds > 0, np.maximum(cut.holds / needed, 1e-8), 0)
