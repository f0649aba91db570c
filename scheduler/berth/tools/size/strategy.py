"""Which fleets the search starts from, and how its work is shared out."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from berth.state.kernel import Ints
from berth.tools.size import moves
from berth.tools.size.catalog import Offering
from berth.tools.size.model import Model
from berth.tools.size.proof import Outcome, Prover
from berth.tools.size.search import CLOSE_ENOUGH, Search, rank
from berth.tools.size.solver.bound import Bound
from berth.tools.size.solver.problem import Mask, Problem

# In the units of `Trial.work`. A small problem gets so many trials instead.
_WORK, _TRIALS = 300_000, 600


class Found(NamedTuple):
    best: Outcome
    #: The cheapest type to fill with, and its fleet. None if no one type would do.
    single: tuple[str, Outcome] | None


class Strategy:
    def __init__(
        self, model: Model, bound: Bound, prover: Prover, offerings: Sequence[Offering]
    ) -> None:
        self._model, self._problem, self.bound = model, model.problem, bound
        self.prover, self._offerings = prover, offerings
        self._zones = moves.Zones(offerings, model.problem)
        self.search = Search(model, bound, prover, self._zones)

    async def run(self, effort: float, hint: Found | None = None) -> Found:
        """`hint` has fleets to start from, which need not hold."""
        problem, work = self._problem, self._work(effort)
        if hint is None and (problem.most > problem.least)[problem.is_present].any():
            # Which present nodes stay is settled first, and the single type fills in beside them.
            best = await self.cheapest(effort * 0.8)
            is_buying = best.fleet[~problem.is_present].any()
            single = (
                await self._best_single_type(best.fleet, work // 5, None) if is_buying else None
            )
            best = min(best, single[1], key=rank) if single else best
        else:
            starts: Iterable[Ints] = [hint.best.fleet] if hint else self._starts()
            # Nodes that are all alike suit most scorers, and then the two searches are one.
            if hint and hint.single and hint.best.price > 0.985 * hint.single[1].price:
                starts = []
            outcomes = await self._repaired(starts, work // 6)
            kept = hint.best.fleet if hint else problem.least
            if single := await self._best_single_type(kept, work // 4, hint and hint.single):
                outcomes.append(single[1])
            self._update_bound()
            best = await self._improved(outcomes or await self._repaired(self._starts(), 0), work)
        best = await self._tidied(best)
        if single and (only := self._with_only(single[0], single[1].fleet)):
            single = single[0], self.search.best_within(only)
        return Found(best, single)

    async def cheapest(self, effort: float) -> Outcome:
        """With no single type to compare with."""
        work = self._work(effort)
        return await self._improved(await self._repaired(self._starts(), work // 5), work)

    def _work(self, effort: float) -> int:
        return int(effort * min(_WORK, _TRIALS * (200 + int(self._problem.demand.sum()))))

    def _update_bound(self) -> None:
        """No room is bought for pods that a loss strands anyway, so the bound counts none."""
        if ((survivors := self.prover.survivors()) != self.bound.survivors).any():
            self.bound.survivors = survivors
            self.bound.solve()

    def _is_done(self, outcomes: list[Outcome]) -> bool:
        return any(o.holds and o.price <= self.bound.price * CLOSE_ENOUGH for o in outcomes)

    async def _repaired(self, fleets: Iterable[Ints], until: int) -> list[Outcome]:
        outcomes = []
        for fleet in fleets:
            outcomes.append(await self.search.repair(self._problem, fleet, may_excuse=True))
            self._update_bound()
            if self.search.work > until or self._is_done(outcomes):
                break
        return outcomes

    async def _improved(self, outcomes: list[Outcome], work: int) -> Outcome:
        search, problem, floor = self.search, self._problem, self.bound.price
        starts = list({o.price: o for o in sorted(outcomes, key=rank) if o.holds}.values())
        # The cluster as it is costs the most at first, and yet may thin out to the cheapest.
        as_it_is = [o for o in starts[1:] if (o.fleet >= problem.most * problem.is_present).all()]
        if problem.is_present.any() and as_it_is:
            starts = [starts[0], as_it_is[0]][:: -1 if problem.demand.sum() > 500 else 1]
        elif problem.demand.sum() > 500:
            starts = starts[:1]
        shares = [work * 2 // 3, work] if len(starts) > 1 else [work]
        for start, until in zip(starts, shares, strict=False):
            if not self._is_done(outcomes):
                outcome = await search.trim(problem, start, floor, until)
                outcomes.append(await search.improve(problem, outcome, floor, until))
        return min(outcomes, key=rank)

    def _starts(self) -> Iterator[Ints]:
        problem, bound = self._problem, self.bound
        is_small, as_it_is = bool(bound.fractional.sum() < 60), problem.most * problem.is_present
        if as_it_is.sum() > 60:
            yield as_it_is
            # A trial that moves most pods is slow, so other types must promise a real saving.
            repaired = self.search.best_within(problem).fleet
            thinnest, floor = bound.cheapest(replace(problem, most=repaired))
            if thinnest is not None and floor < 1.1 * bound.price:
                return
        for fleet in self._proposals(is_small):
            # The scorers spread replicas over zones, so a zone with few nodes is soon full.
            yield self._zones.balanced(problem, fleet)
            yield from [fleet] * is_small
        if as_it_is.any():
            yield as_it_is

    def _proposals(self, is_small: bool) -> Iterator[Ints]:
        if self.bound.fleet is not None and (is_small or self.bound.survivors.any()):
            yield self.bound.fleet
        if not self.prover.is_packed:
            yield self._roomy()
        yield moves.rounded(self._problem, self.bound.fractional)

    def _roomy(self) -> Ints:
        """A scheduler leaves about a pod's room unused on each node, so larger nodes waste less."""
        problem, bound = self._problem, self.bound
        weight = (problem.limit > 0) * (bound.worth * problem.demand)
        share = weight / np.maximum(self._model.fitting, 1)
        waste = np.minimum(share.sum(axis=1) / np.maximum(weight.sum(axis=1), 1e-9), 0.5)
        roomy, _ = bound.patterns.cheapest(problem.price * (1 + 2 * waste), bound.rounds // 2)
        return moves.rounded(problem, roomy * np.where(problem.is_present, 1, 1 + waste))

    async def _best_single_type(
        self, kept: Ints, work: int, hint: tuple[str, Outcome] | None
    ) -> tuple[str, Outcome] | None:
        """Beside the present nodes of the fleet `kept`."""
        search, candidates, until = self.search, [], self.search.work + work
        for kind in [hint[0]] if hint else sorted({each.type for each in self._offerings}):
            if (only := self._with_only(kind, kept)) is not None:
                fleet, floor = self.bound.cheapest(only)
                if fleet is not None:
                    fleet = hint[1].fleet if hint else self._zones.balanced(only, fleet)
                    candidates.append((floor, kind, only, fleet.clip(only.least, only.most)))
        best: tuple[str, Outcome] | None = None
        for floor, kind, only, fleet in sorted(candidates, key=lambda each: each[:2]):
            if (best and floor >= best[1].price) or search.work >= until:
                break
            if (outcome := await search.repair(only, fleet, may_excuse=hint is not None)).holds:
                outcome = await search.trim(only, outcome, floor, until)
                outcome = await search.improve(only, outcome, floor, min(until, search.work + 3000))
                best = (kind, outcome) if best is None or outcome.price < best[1].price else best
        return best

    def _with_only(self, kind: str, kept: Ints) -> Problem | None:
        """That type, the present nodes of a fleet, and types that take none of the same pods.

        So a GPU pool does not stand in the way. None if the type is of no use to most pods.
        """
        problem, takes = self._problem, self._problem.limit > 0
        allowed: Mask = np.zeros(len(problem.price), bool)
        allowed[: len(self._offerings)] = [each.type == kind for each in self._offerings]
        own = takes[allowed].any(axis=0)
        allowed |= ~problem.is_present & ~takes[:, own].any(axis=1)
        present = kept * problem.is_present
        only = replace(problem, least=present, most=np.where(allowed, problem.most, present))
        homeless = problem.demand - present @ problem.residents
        has_room = takes[only.most > 0].any(axis=0) | (homeless == 0)
        return only if has_room.all() and 2 * homeless @ own >= homeless.sum() else None

    async def _tidied(self, best: Outcome) -> Outcome:
        """At no higher price: present nodes in place of their like, and purchases in every zone."""
        problem, kept = self._problem, best.fleet.copy()
        for kind in self.search.growth.kinds:
            spare = kept[kind] @ ~problem.is_present[kind]
            for each in kind:
                if problem.is_present[each]:
                    kept[each] += (more := min(spare, problem.most[each] - kept[each]))
                else:
                    kept[each] = more = min(spare, kept[each])
                spare -= more
        for fleet in (self._zones.balanced(problem, kept), kept) if best.holds else ():
            is_worth_it = problem.allows(fleet) and problem.price_of(fleet) <= best.price
            if is_worth_it and (outcome := await self.search.attempt(problem, fleet)).holds:
                return outcome
        return best
