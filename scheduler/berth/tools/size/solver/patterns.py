"""Column generation: a linear program over node patterns, which are sets of pods that fit."""

from typing import NamedTuple

import numpy as np

from berth.state.kernel import Ints
from berth.tools.size.solver.highs import INFINITY, Program
from berth.tools.size.solver.knapsack import fill
from berth.tools.size.solver.problem import Floats, Mask, Problem

# For one round of the knapsack search over all bins, and for one bin.
_STEPS, _MOST_STEPS = 600_000, 100_000
_TINY = 1e-7
_PRIMAL = 4


class Cut(NamedTuple):
    """Give each pod any worth. A fleet's nodes must be able to hold the worth of all the pods."""

    #: By class.
    worth: Floats
    #: By bin, the most that a node holds.
    holds: Floats
    #: What the domain caps take off the sum.
    relief: float = 0.0

    def needed(self, demand: Ints) -> float:
        return float(self.worth @ demand) - self.relief


class Patterns:
    """Columns: nodes by bin, pods left over by class, then patterns. Rows: classes, bins, caps."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._bins, self._classes = bins, classes = problem.limit.shape
        self.steps = min(_MOST_STEPS, _STEPS // max(bins, 1))
        self._columns: list[tuple[int, Ints]] = []
        self._solution = np.zeros(0)
        self._known: set[tuple[int, bytes]] = set()
        self._capped_classes = np.array([c.classes for c in problem.caps]).reshape(
            len(problem.caps), classes
        )
        self._capped_bins = np.array([c.bins for c in problem.caps]).reshape(
            len(problem.caps), bins
        )
        self._caps = np.array([c.most for c in problem.caps], float)
        #: By class, the part of a node that a pod takes at least.
        self._size = 1 / problem.limit.max(axis=0, initial=1)
        nothing = np.zeros(bins + classes)
        self._program = program = Program(nothing, nothing, nothing)
        # A new column leaves the last solution feasible, so the primal simplex goes on from it.
        program.highs.setOptionValue("simplex_strategy", _PRIMAL)
        for each in range(classes):
            program.add_row(np.append(problem.residents[:, each], np.arange(classes) == each))
        for each in range(bins):
            program.add_row(-1.0 * (np.arange(bins) == each), upper=0)
        for _ in problem.caps:
            program.add_row(nothing)
        for usage, most in problem.limits:
            program.add_row(usage / max(most, 1), upper=most / max(most, 1))

    def cut(self, worth: Floats, effort: int = 1) -> Cut:
        found = fill(self._problem, worth, self.steps * effort)
        return Cut(worth, found.ceilings + self._problem.residents @ worth)

    def cheapest(self, price: Floats, rounds: int) -> tuple[Floats, list[Cut]]:
        """A fleet in fractions of nodes, and a cut from each round."""
        problem, unit = self._problem, max(float(price.max(initial=0)), _TINY)
        self._seed()
        costs = np.append(price / unit, np.full(self._classes, 3.0))
        return self._generate(costs, problem.least, problem.most, problem.demand, rounds)

    def objection(self, fleet: Ints, demand: Ints, rounds: int, *, capped: bool) -> Cut | None:
        """The cut that the fleet falls furthest short of, if one is found."""
        costs = np.append(np.zeros(self._bins), self._size)
        _, cuts = self._generate(costs, fleet, fleet, demand, rounds, capped=capped)
        short = [c for c in cuts if c.holds @ fleet < c.needed(demand) * (1 - 1e-5) - _TINY]
        return min(short, key=lambda c: c.holds @ fleet / c.needed(demand), default=None)

    def use(self, fleet: Ints) -> list[tuple[int, Ints, float]]:
        """The patterns that hold the most on that fleet, each with its bin and how often."""
        self.objection(fleet, self._problem.demand, 20, capped=True)
        times = self._solution[self._bins + self._classes :].tolist()
        return [(*each, n) for each, n in zip(self._columns, times, strict=False) if n > _TINY]

    def _seed(self) -> None:
        """A pattern for each class alone, in the offering where that costs least."""
        problem = self._problem
        limit = problem.limit * ~problem.is_present[:, None]
        cost = np.where(limit > 0, problem.price[:, None] / np.maximum(limit, 1), np.inf)
        for each, best in enumerate(cost.argmin(axis=0).tolist() if self._bins else ()):
            self._add(best, limit[best] * (np.arange(self._classes) == each))

    def _generate(
        self,
        costs: Floats,
        least: Ints,
        most: Ints,
        demand: Ints,
        rounds: int,
        *,
        capped: bool = True,
    ) -> tuple[Floats, list[Cut]]:
        program, bins, classes = self._program, self._bins, self._classes
        program.set_costs(costs)
        program.set_bounds(
            np.append(least, np.zeros(classes)), np.append(most, np.full(classes, INFINITY))
        )
        program.set_row_bounds(0, ((count, INFINITY) for count in demand.tolist()))
        caps = ((-INFINITY, each if capped else INFINITY) for each in self._caps)
        program.set_row_bounds(classes + bins, caps)
        fleet, cuts = least.astype(float), []
        for _ in range(rounds):
            if (solution := program.solve()) is None:
                break
            fleet, duals, self._solution = solution[:bins], program.duals, solution
            if program.bound < _TINY:
                break
            duals[abs(duals) < _TINY] = 0
            worth, rent = np.maximum(duals[:classes], 0), -duals[classes : classes + bins]
            tolls = np.maximum(-duals[classes + bins :][: len(self._caps)], 0)
            values = worth - (self._capped_bins.T * tolls) @ self._capped_classes
            found = fill(self._problem, values, self.steps)
            holds = found.ceilings + self._problem.residents @ worth
            cuts.append(Cut(worth, holds, float(tolls @ self._caps)))
            if not self._add_gainful(values, found.patterns, rent, most > 0):
                break
        return fleet, cuts

    def _add_gainful(self, values: Floats, patterns: Ints, rent: Floats, is_open: Mask) -> int:
        """With few bins and many classes, each bin gives further patterns of other classes."""
        added, limit = 0, self._problem.limit
        for turn in range(min(8, 1 + self._classes // (2 * self._bins + 1))):
            if turn:
                limit = limit * (patterns == 0)
                patterns = fill(self._problem, values, self.steps // 20, limit).patterns
            gains = (values * patterns).sum(axis=1) - rent
            for each in np.flatnonzero((gains > 10 * _TINY) & is_open).tolist():
                added += self._add(each, patterns[each])
        return added

    def _add(self, of_bin: int, pattern: Ints) -> bool:
        if not pattern.any() or (key := (of_bin, pattern.tobytes())) in self._known:
            return False
        self._known.add(key)
        self._columns.append((of_bin, pattern))
        capped = self._capped_bins[:, of_bin] * (self._capped_classes @ pattern)
        self._program.add_column(np.concatenate([pattern, np.arange(self._bins) == of_bin, capped]))
        return True
