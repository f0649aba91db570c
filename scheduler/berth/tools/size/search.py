"""From the solver's fleets to the cheapest one that the engine's own choices make do with."""

from collections.abc import Iterator
from itertools import combinations_with_replacement, cycle

import numpy as np

from berth.state.kernel import Ints
from berth.tools.size.growth import Growth
from berth.tools.size.model import Model
from berth.tools.size.proof import Outcome, Prover
from berth.tools.size.solver.bound import Bound
from berth.tools.size.solver.problem import Floats, Problem

_REPAIRS = 40
# A fleet this close to the bound is not worth improving.
_CLOSE_ENOUGH = 1.002
# The bins that an exchange may take nodes from, and those that it may add nodes of.
_SOURCES, _TARGETS = 10, 40
# After this many exchanges in a row have failed, they are made smaller.
_PATIENCE = 4


class Search:
    """Its methods stop once `work` has reached `until`, so no result depends on the clock."""

    def __init__(self, model: Model, bound: Bound, prover: Prover) -> None:
        self._model, self._bound, self._prover = model, bound, prover
        self.growth = Growth(model, bound.worth)
        self._tried: dict[bytes, Outcome] = {}

    @property
    def work(self) -> int:
        return self._prover.work + self.growth.work

    async def repair(self, problem: Problem, fleet: Ints, *, may_excuse: bool = True) -> Outcome:
        """Add nodes until it holds. If none helps, the outcome that leaves the fewest pods."""
        outcomes, stalls = [], 0
        for turn in range(_REPAIRS):
            known = self._tried.get(key := fleet.tobytes())
            if known and known.holds:
                return known
            outcome = await self._prover.attempt(problem, fleet, self.growth, may_excuse=may_excuse)
            outcomes.append(self._tried.setdefault(key, outcome))
            if outcome.holds:
                return outcome
            if outcome.grown is not None:
                # The scorers spread earlier pods over the new nodes too, so the shortage returns.
                added = (outcome.grown - fleet) * (1 if fleet.sum() < 30 else 2 ** min(turn, 2))
            elif (stalls := stalls + 1) < 4:
                added = self._more_of_the_same(outcome)
            else:
                break
            if ((larger := _extended(problem, fleet, added)) == fleet).all():
                break
            fleet = larger
        return min(outcomes, key=rank)

    async def trim(self, problem: Problem, best: Outcome, floor: float, until: int) -> Outcome:
        """Take nodes away, many at a time, for as long as the fleet holds."""
        step = (best.price - floor) / 3
        while self.work < until and step > best.price * (_CLOSE_ENOUGH - 1):
            fleet = self._without(problem, best.fleet, step)
            if best.fleet.sum() - fleet.sum() < 2:
                break
            if (outcome := await self._attempt(problem, fleet)).holds:
                best = outcome
            step = min(step, (best.price - floor) / 2) if outcome.holds else step / 2
        return best

    async def exchange(self, problem: Problem, best: Outcome, floor: float, until: int) -> Outcome:
        """Swap a few nodes for a few that cost less, in strides for a large fleet."""
        stride = max(1, int(best.fleet.sum() * (1 - floor / max(best.price, 1e-9)) / 6))
        while self.work < until and best.price > floor * _CLOSE_ENOUGH:
            start = best
            for tries, fleet in enumerate(self._neighbours(problem, best, floor, stride), 1):
                if (outcome := await self._attempt(problem, fleet)).holds:
                    best = outcome
                if outcome.holds or self.work >= until or (stride > 1 and tries >= _PATIENCE):
                    break
            if best is start and stride == 1:
                break
            stride = stride if best is not start else stride // 2
        return best

    async def first_that_holds(
        self, problem: Problem, best: Outcome, fleets: Iterator[Ints]
    ) -> Outcome:
        for fleet in fleets:
            if problem.allows(fleet) and (outcome := await self._attempt(problem, fleet)).holds:
                return outcome
        return best

    async def _attempt(self, problem: Problem, fleet: Ints) -> Outcome:
        if (key := fleet.tobytes()) not in self._tried:
            self._tried[key] = await self._prover.attempt(problem, fleet, None)
        return self._tried[key]

    def _more_of_the_same(self, outcome: Outcome) -> Ints:
        """A pod that must join others needs room beside them, which a new node gives only later."""
        model = self._model
        groups = {model.group_of.get(each.pod.key) for each in outcome.unplaced} - {None}
        classes = [model.class_of[each] for each in groups if each]
        is_useful = (model.emptied.limit[:, classes] > 0).any(axis=1)
        absent = model.problem.is_present * (model.problem.most - outcome.fleet)
        return np.asarray(((outcome.fleet + 1) // 2 + absent) * is_useful)

    def _without(self, problem: Problem, fleet: Ints, saving: float) -> Ints:
        """Less the nodes that the cuts miss least for their price, up to about that saving."""
        fleet, unit = fleet.copy(), np.eye(len(fleet), dtype=np.int64)
        # Of present nodes that are alike, the emptiest go first.
        moves = problem.residents @ self._bound.worth
        price = np.maximum(problem.price, 1e-9)
        while saving > 0 and len(spare := np.flatnonzero(fleet > problem.least)):
            margins = self._bound.margins(fleet - unit[spare])
            harm = (_strain(margins) - _strain(self._bound.margins(fleet[None]))) / price[spare]
            harm *= 1 + moves[spare] / max(moves.max(), 1e-9) / 2
            harm[(margins < 1).any(axis=1) | (problem.price[spare] == 0)] = np.inf
            if np.isinf(harm.min()):
                break
            fleet[spare[harm.argmin()]] -= 1
            saving -= problem.price[spare[harm.argmin()]]
        return fleet

    def _neighbours(
        self, problem: Problem, best: Outcome, floor: float, stride: int
    ) -> Iterator[Ints]:
        """Cheaper fleets that meet every cut. Large and small savings take turns, safest first."""
        fleet, price = best.fleet, problem.price
        held = self._bound.margins(np.eye(len(fleet), dtype=np.int64), with_loss=False)
        thrift = held.sum(axis=1) / np.maximum(price, 1e-9)
        spare = np.flatnonzero(fleet - problem.least >= stride)
        # The bins with the most money in them, and then the worst buys.
        spare = spare[np.lexsort((thrift[spare], -(fleet * price)[spare]))][:_SOURCES]
        open_ = np.flatnonzero(problem.most - fleet >= stride)
        open_ = open_[np.lexsort((-thrift[open_], problem.is_present[open_]))][:_TARGETS]
        removals = _multisets(spare, len(fleet), 100) * stride
        removals = removals[(removals <= fleet - problem.least).all(axis=1)]
        additions = _multisets(open_, len(fleet), 1000 if len(fleet) < 200 else 100) * stride
        found, strains, cost = [], [], additions @ price
        for removal in removals:
            total = best.price - removal @ price + cost
            fleets = additions[(total < best.price - 1e-9) & (total > floor - 1e-9)]
            fleets = fleets[~fleets[:, removal > 0].any(axis=1)] + fleet - removal
            margins = self._bound.margins(fleets := fleets[problem.allows(fleets)])
            found.append(fleets[keep := (margins >= 1).all(axis=1)])
            strains.append(_strain(margins[keep]))
        fleets = np.concatenate(found)[np.argsort(np.concatenate(strains), kind="stable")]
        savings = best.price - fleets @ price
        shares = (0.9, 0.5, 0.25, 0.1, 0) if stride == 1 else (0.5, 0.25)
        tiers = [iter(fleets[savings >= share * savings.max(initial=0)]) for share in shares]
        seen = {self._likeness(fleet)}
        for tier in cycle(tiers):
            fresh = (
                f for f in tier if f.tobytes() not in self._tried and self._likeness(f) not in seen
            )
            if (each := next(fresh, None)) is not None:
                seen.add(self._likeness(each))
                yield each
            elif tier is tiers[-1]:
                return

    def _likeness(self, fleet: Ints) -> bytes:
        """Equal for fleets that differ only in zones which no pod cares about."""
        return np.bincount(self._model.twins, fleet).tobytes()


def rank(outcome: Outcome) -> tuple[bool, int, float]:
    """The best is lowest."""
    return not outcome.holds, len(outcome.unplaced), outcome.price


def _extended(problem: Problem, fleet: Ints, added: Ints) -> Ints:
    larger = fleet.copy()
    for each in np.flatnonzero(added).tolist():
        larger[each] += min(added[each], problem.headroom(larger, each))
    return larger


def _strain(margins: Floats) -> Floats:
    """By fleet. It rises steeply as any cut's margin nears 1."""
    found: Floats = np.exp(-8 * (np.clip(margins, 0, 20) - 1)).sum(axis=1)
    return found


def _multisets(bins: Ints, width: int, most: int) -> Ints:
    """As rows of counts: every choice of none, one, two and so on, while there are few enough."""
    chosen: list[tuple[int, ...]] = []
    for size in range(5):
        more = list(combinations_with_replacement(bins.tolist(), size))
        chosen += more
        if len(chosen) + len(more) * (len(bins) + size) // (size + 1) > most:
            break
    return np.array([np.bincount(np.array(each, int), minlength=width) for each in chosen])
