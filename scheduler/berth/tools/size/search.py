"""From the solver's fleets to the cheapest one that the engine makes do with."""

from functools import partial
from itertools import tee
from math import inf

import numpy as np

from berth.state.kernel import Ints
from berth.tools.size import moves
from berth.tools.size.growth import Growth
from berth.tools.size.model import Model
from berth.tools.size.proof import Outcome, Prover
from berth.tools.size.solver.bound import Bound
from berth.tools.size.solver.problem import Problem

#: A fleet this close to the bound is not worth improving.
CLOSE_ENOUGH = 1.002
_REPAIRS, _STALLS = 40, 3
# How many exchanges may fail in a row, and how many shakes follow.
_PATIENCE, _SHAKES = 40, 15
# The search walks on from a fleet that costs up to this much more than the best.
_DETOUR = 1.03


class Search:
    """Its methods stop once `work` has reached `until`, so no result depends on the clock."""

    def __init__(self, model: Model, bound: Bound, prover: Prover, zones: moves.Zones) -> None:
        self._model, self._bound, self._prover, self._zones = model, bound, prover, zones
        self.growth = Growth(model, bound.worth)
        self._rng = np.random.default_rng(abs(prover.seeds[0]))
        self._tried: dict[bytes, Outcome] = {}
        self._grown: set[bytes] = set()

    @property
    def work(self) -> int:
        return self._prover.work + self.growth.work

    async def attempt(self, problem: Problem, fleet: Ints) -> Outcome:
        fleet = self._unreplaced(problem, fleet)
        if (key := fleet.tobytes()) not in self._tried:
            self._tried[key] = await self._prover.attempt(problem, fleet, None)
        return self._tried[key]

    async def with_every_loss(self, problem: Problem, best: Outcome) -> Outcome:
        """Repairs a fleet that has been through only the likeliest losses."""
        if self._prover.most_losses is None:
            return best
        self._prover.most_losses = None
        self._tried.clear()
        self._grown.clear()
        return await self.repair(problem, best.fleet, may_excuse=True)

    def best_within(self, problem: Problem) -> Outcome | None:
        """Of all the fleets that have been tried."""
        allowed = (each for each in self._tried.values() if problem.allows(each.fleet))
        return min(allowed, key=rank, default=None)

    async def repair(
        self, problem: Problem, fleet: Ints, *, may_excuse: bool = False, ceiling: float = inf
    ) -> Outcome:
        """Add nodes until it holds. If none helps, the outcome that leaves the fewest pods."""
        outcomes, stalls = [], 0
        for turn in range(_REPAIRS):
            fleet = self._unreplaced(problem, fleet)
            outcome = self._tried.get(key := fleet.tobytes())
            if outcome is None or not (outcome.holds or key in self._grown):
                outcome = await self._prover.attempt(
                    problem, fleet, self.growth, may_excuse=may_excuse
                )
                self._tried[key] = outcome
                self._grown.add(key)
            outcomes.append(outcome)
            if outcome.holds:
                break
            if outcome.grown is not None:
                # The scorers spread earlier pods over the new nodes too, so the shortage returns.
                added = outcome.grown - fleet
                most = max(4, fleet.sum() // (50 * added.sum())) if fleet.sum() >= 30 else 1
                added = added * min(3**turn, most)
            elif (stalls := stalls + 1) <= _STALLS:
                added = self._more_of_the_same(outcome)
            else:
                break
            larger = moves.extended(problem, fleet, added)
            if (larger == fleet).all() or problem.price_of(fleet := larger) > ceiling:
                break
        return min(outcomes, key=rank)

    async def trim(self, problem: Problem, best: Outcome, floor: float, until: int) -> Outcome:
        """Take nodes away, many at a time, for as long as the fleet holds."""
        below = (each for each in self._tried.values() if (each.fleet <= best.fleet).all())
        short = max((each for each in below if not each.holds), key=_price, default=None)
        # With much to save, the last per cent of a repair is not worth its trials.
        short = short if short and short.price < floor * 1.4 else None
        # A repair may have overshot.
        while short and self.work < until and best.price > short.price * 1.01:
            fleet = moves.rounded(problem, (short.fleet + best.fleet) / 2)
            if not short.price < problem.price_of(fleet) < best.price:
                break
            if not short.price < (outcome := await self.attempt(problem, fleet)).price:
                break
            short, best = (short, outcome) if outcome.holds else (outcome, best)
        step = (best.price - floor) / (8 if short else 2)
        while self.work < until and step > best.price * (CLOSE_ENOUGH - 1):
            fleet = self._like(problem, best, moves.thinned(problem, self._bound, best.fleet, step))
            if best.fleet.sum() - fleet.sum() < 2:
                break
            if (outcome := await self.attempt(problem, fleet)).holds and outcome.price < best.price:
                best = outcome
            step /= 2
        return best

    async def improve(self, problem: Problem, best: Outcome, floor: float, until: int) -> Outcome:
        """Exchange a few nodes for cheaper ones. When that fails, shake the fleet and repair it."""
        here, idle = best, 0
        while self.work < until and best.price > floor * CLOSE_ENOUGH and idle < 5:
            work = self.work
            if here.fleet.sum() < 60:
                here = await self._descend(problem, here, floor, until)
                best = min(best, here, key=_price)
            for _ in range(_SHAKES):
                if self.work >= until or best.price <= floor * CLOSE_ENOUGH:
                    break
                fleet = self._like(problem, here, moves.shaken(problem, here.fleet, self._rng))
                outcome = await self.repair(problem, fleet, ceiling=best.price * _DETOUR)
                if outcome.holds and outcome.price <= best.price * _DETOUR:
                    is_worth_it = here.fleet.sum() < 60 or outcome.price <= here.price
                    here = outcome if is_worth_it else here
                    best = min(best, here, key=_price)
            idle = idle + 1 if self.work == work else 0
        return best

    async def _descend(self, problem: Problem, best: Outcome, floor: float, until: int) -> Outcome:
        while True:
            failures, start = 0, best
            even, raw = tee(moves.exchanges(problem, self._bound, best.fleet, floor))
            # The first exchanges keep a balanced fleet so.
            for fleets, patience in (
                (map(partial(self._like, problem, best), even), _PATIENCE // 2),
                (raw, _PATIENCE),
            ):
                for fleet in fleets:
                    if self.work >= until or failures >= patience or best is not start:
                        break
                    failures += self._unreplaced(problem, fleet).tobytes() not in self._tried
                    if (outcome := await self.attempt(problem, fleet)).holds:
                        best = min(best, outcome, key=_price)
            if best is start:
                return best

    def _unreplaced(self, problem: Problem, fleet: Ints) -> Ints:
        """No node is replaced by its equal."""
        kept = self._model.unreplaced(fleet)
        return kept if problem.allows(kept) else fleet

    def _like(self, problem: Problem, outcome: Outcome, fleet: Ints) -> Ints:
        """The fleet, balanced over the zones if the outcome's nearly is."""
        off = abs(self._zones.balanced(problem, outcome.fleet) - outcome.fleet).sum()
        return self._zones.balanced(problem, fleet) if off <= outcome.fleet.sum() // 4 else fleet

    def _more_of_the_same(self, outcome: Outcome) -> Ints:
        """A pod that must join others needs room beside them, which a new node gives only later."""
        model = self._model
        groups = (model.group_of.get(each.pod.key) for each in outcome.unplaced)
        classes = sorted({model.class_of[each] for each in groups if each})
        is_useful = (model.emptied.limit[:, classes] > 0).any(axis=1)
        absent = model.problem.is_present * (model.problem.most - outcome.fleet)
        return np.asarray(((outcome.fleet + 1) // 2 + absent) * is_useful)


def rank(outcome: Outcome) -> tuple[bool, int, float]:
    """The best is lowest."""
    return not outcome.holds, len(outcome.unplaced), outcome.price


def _price(outcome: Outcome) -> float:
    return outcome.price
