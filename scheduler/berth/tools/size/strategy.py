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
from berth.tools.size.solver.problem import Floats, Mask, Problem

# In the units of `Trial.work`. A small problem gets so many trials instead.
_WORK, _TRIALS = 300_000, 600
# For each pod, the work outside the search: reading, the survey and the last run.
_OVERHEAD = 6
# With more pods than this, trials are dear.
_MANY_PODS = 500
# A fleet that was scaled up is seldom further above the best than this.
_NEAR = 0.975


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
        self._types = sorted({each.type for each in offerings})
        self._zones = moves.Zones(offerings, model.problem)
        self.search = Search(model, bound, prover, self._zones)
        #: The types that might do better alone than the best found, but for which no work was left.
        self.untried: list[str] = []

    async def run(self, effort: float, hint: Found | None = None) -> Found:
        """`hint` has fleets to start from, which need not hold."""
        problem, work = self._problem, self._work(effort)
        if hint:
            best, single = await self._from_hint(hint, work)
        elif (problem.most > problem.least)[problem.is_present].any():
            # Which present nodes stay is settled first, and the single type fills in beside them.
            best = await self.cheapest(effort * 0.8)
            is_buying = best.fleet[~problem.is_present].any()
            single = await self._best_single_type(best.fleet, work // 5) if is_buying else None
            best = min(best, single[1], key=rank) if single else best
        else:
            outcomes = await self._repaired(self._starts(), work // 6)
            if single := await self._best_single_type(problem.least, work // 4):
                outcomes.append(single[1])
            best = await self._improved(outcomes, work)
        best = await self._balanced(best)
        # The search for a mix may have come upon a better fleet of one type.
        for kind in self._types if single else ():
            if single and (only := self._with_only(kind, single[1].fleet)):
                found = self.search.best_within(only)
                if found and self._is_of(kind) @ found.fleet and rank(found) < rank(single[1]):
                    single = kind, found
        return Found(best, single)

    async def reshuffled(self, best: Outcome) -> Outcome | None:
        """The solver's fleet, if it is cheaper and would do, but replaces nodes by their equals."""
        fleet, problem = self.bound.fleet, self._problem
        if fleet is None or (self._model.unreplaced(fleet) == fleet).all():
            return None
        if problem.price_of(fleet) >= best.price:
            return None
        outcome = await self.prover.attempt(problem, fleet, None)
        return outcome if outcome.holds else None

    async def finish(self, best: Outcome) -> Outcome:
        best = await self.search.with_every_loss(self._problem, best)
        self._update_bound()
        return best

    async def cheapest(self, effort: float) -> Outcome:
        """With no single type to compare with."""
        work = self._work(effort)
        return await self._improved(await self._repaired(self._starts(), work // 5), work)

    def _work(self, effort: float) -> int:
        pods = int(self._problem.demand.sum())
        # A trial of a large fleet takes twice as long with the loss of a zone.
        effort *= 2 if self.prover.most_losses and self.prover.survive == "zone" else 1
        return int(effort * min(max(_WORK - _OVERHEAD * pods, 4 * pods), _TRIALS * (200 + pods)))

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
            starts = [starts[0], as_it_is[0]][:: -1 if problem.demand.sum() > _MANY_PODS else 1]
        elif problem.demand.sum() > _MANY_PODS:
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
            repaired = self.search.best_within(problem)
            most = repaired.fleet if repaired else as_it_is
            thinnest, floor = bound.cheapest(replace(problem, most=most))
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
        problem, bound, waste = self._problem, self.bound, self._waste()
        roomy, _ = bound.patterns.cheapest(problem.price * (1 + 2 * waste), bound.rounds // 2)
        return moves.rounded(problem, roomy * np.where(problem.is_present, 1, 1 + waste))

    def _waste(self) -> Floats:
        """By bin. A scheduler leaves about a pod's room unused, so larger nodes waste less."""
        weight = (self._problem.limit > 0) * (self.bound.worth * self._problem.demand)
        share = weight / np.maximum(self._model.fitting, 1)
        return np.asarray(np.minimum(share.sum(axis=1) / weight.sum(axis=1).clip(1e-9), 0.5))

    async def _from_hint(self, hint: Found, work: int) -> Found:
        """The mix and the single type get the same work, so that the saving is a fair one."""
        single, only = None, hint.single and self._with_only(hint.single[0], hint.best.fleet)
        if hint.single and only:
            # Nodes that are all alike suit most scorers, and then the two searches are one.
            is_enough = hint.best.price > 0.985 * hint.single[1].price
            outcome = await self._refined(only, hint.single[1].fleet, work // (2 - is_enough))
            single = (hint.single[0], outcome) if outcome.holds else None
            if single and is_enough:
                return Found(outcome, single)
        best = await self._refined(self._problem, hint.best.fleet, work // 2)
        return Found(min(best, single[1], key=rank) if single else best, single)

    async def _refined(self, problem: Problem, fleet: Ints, work: int) -> Outcome:
        search, until = self.search, self.search.work + work
        fleet = fleet.clip(problem.least, problem.most)
        # A sample misjudges the rare pods, such as those with GPUs. The cuts show that at no cost.
        enough, _ = self.bound.cheapest(replace(problem, least=fleet))
        outcome = await search.repair(problem, fleet if enough is None else enough, may_excuse=True)
        self._update_bound()
        if not outcome.holds:
            return outcome
        outcome = await search.trim(problem, outcome, outcome.price * _NEAR, until)
        return await search.improve(problem, outcome, self.bound.price, until)

    async def _best_single_type(self, kept: Ints, work: int) -> tuple[str, Outcome] | None:
        """Beside the present nodes of the fleet `kept`. Every type that could win gets its turn."""
        search, candidates, until = self.search, [], self.search.work + work
        is_large = self._problem.demand.sum() > _MANY_PODS
        for kind in self._types:
            if (only := self._with_only(kind, kept)) is not None:
                fleet, floor = self.bound.cheapest(only)
                if fleet is not None:
                    likely = floor + (self._waste() * only.price * ~only.is_present) @ fleet * 2
                    candidates.append(
                        (likely, floor, kind, only, self._zones.balanced(only, fleet))
                    )
        best: tuple[str, Outcome, Problem, float] | None = None
        for _, floor, kind, only, fleet in sorted(candidates, key=lambda each: each[:3]):
            if best and floor >= best[1].price:
                continue
            if search.work >= until + 2 * work:
                self.untried.append(kind)
                continue
            if best and is_large:
                # One trial settles it: of as many nodes as cost a little less than the best.
                own = fleet * self._is_of(kind)
                rest = np.maximum(fleet - own, best[1].fleet.clip(max=only.most) * (own == 0))
                scale = (best[1].price / CLOSE_ENOUGH - only.price @ rest) / max(
                    only.price @ own, 1e-9
                )
                outcome = await search.attempt(
                    only, moves.rounded(only, rest + own * max(scale, 1))
                )
            else:
                outcome = await search.repair(only, fleet)
            if outcome.holds:
                outcome = await search.trim(only, outcome, floor, search.work + work)
                outcome = await search.improve(only, outcome, floor, min(until, search.work + 3000))
                if best is None or outcome.price < best[1].price:
                    best = kind, outcome, only, floor
        if best is None:
            return None
        kind, outcome, only, floor = best
        return kind, await search.improve(only, outcome, floor, min(until, search.work + work // 3))

    def _is_of(self, kind: str) -> Mask:
        found: Mask = np.zeros(len(self._problem.price), bool)
        found[: len(self._offerings)] = [each.type == kind for each in self._offerings]
        return found

    def _with_only(self, kind: str, kept: Ints) -> Problem | None:
        """That type, the present nodes of a fleet, and types that take none of the same pods.

        So a GPU pool does not stand in the way. None if the type is of no use to most pods.
        """
        problem, takes = self._problem, self._problem.limit > 0
        allowed = self._is_of(kind)
        own = takes[allowed].any(axis=0)
        allowed |= ~problem.is_present & ~takes[:, own].any(axis=1)
        present = kept * problem.is_present
        for offering, equal in self._model.equals:
            allowed[offering] &= present[equal] == problem.most[equal]
        only = replace(problem, least=present, most=np.where(allowed, problem.most, present))
        homeless = problem.demand - present @ problem.residents
        has_room = takes[only.most > 0].any(axis=0) | (homeless == 0)
        return only if has_room.all() and 2 * homeless @ own >= homeless.sum() else None

    async def _balanced(self, best: Outcome) -> Outcome:
        """With purchases in every zone, if that holds and costs no more."""
        even = self._zones.balanced(self._problem, best.fleet)
        is_uneven = abs(even - best.fleet).sum() > best.fleet.sum() // 10
        if not (best.holds and is_uneven and self._problem.price_of(even) <= best.price):
            return best
        outcome = await self.search.attempt(self._problem, even)
        return outcome if outcome.holds else best
