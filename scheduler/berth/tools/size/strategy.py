"""Which fleets the search starts from, and how its work is shared out."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from berth.state.kernel import Ints
from berth.tools.size.catalog import Offering
from berth.tools.size.model import Model
from berth.tools.size.proof import Outcome, Prover
from berth.tools.size.search import Search, rank
from berth.tools.size.solver.bound import Bound
from berth.tools.size.solver.patterns import Patterns
from berth.tools.size.solver.problem import Floats, Problem

# In the units of `Trial.work`. A small problem gets so many trials instead.
_WORK, _TRIALS = 300_000, 250


class Found(NamedTuple):
    best: Outcome
    #: The cheapest type to fill with, and its fleet. None if no one type would do.
    single: tuple[str, Outcome] | None


class Strategy:
    def __init__(
        self, model: Model, bound: Bound, prover: Prover, offerings: Sequence[Offering]
    ) -> None:
        self._model, self._problem, self._bound = model, model.problem, bound
        self._prover, self._offerings = prover, offerings
        self.search = Search(model, bound, prover)

    async def run(self, effort: float) -> Found:
        search, problem, bound = self.search, self._problem, self._bound
        work = int(effort * min(_WORK, _TRIALS * (200 + int(problem.demand.sum()))))
        outcomes: list[Outcome] = []
        for fleet in self._starts():
            outcomes.append(await search.repair(problem, fleet))
            if self._prover.excused and (self._prover.survivors() != bound.survivors).any():
                bound.survivors = self._prover.survivors()
                bound.solve()
            best = min(outcomes, key=rank)
            if search.work > work // 5 or (best.holds and best.price <= bound.price * 1.002):
                break
        single = await self._best_single_type(search.work + work // 5)
        outcomes += [single[1]] if single else []
        starts = {each.fleet.tobytes(): each for each in sorted(outcomes, key=rank) if each.holds}
        for number, start in enumerate(starts.values()):
            until = work if number or len(starts) == 1 else max(work * 3 // 4, work - 50_000)
            outcome = await search.trim(problem, start, bound.price, until)
            outcomes.append(outcome := await search.exchange(problem, outcome, bound.price, until))
            if outcome.price <= bound.price * 1.002:
                break
        best = min(outcomes, key=rank)
        if best.holds:
            best = await search.first_that_holds(problem, best, self._tidier(best.fleet))
        return Found(best, single)

    def _starts(self) -> Iterator[Ints]:
        problem, bound = self._problem, self._bound
        is_large = bound.fractional.sum() > 30
        if bound.fleet is not None and (not is_large or bound.survivors.any()):
            yield bound.fleet
        # A scheduler leaves about a pod's room unused on each node, so larger nodes waste less.
        size = 1 / np.maximum(self._model.fitting, 1)
        weight = (problem.limit > 0) * (bound.worth * problem.demand)
        waste = np.minimum((size * weight).sum(axis=1) / np.maximum(weight.sum(axis=1), 1e-9), 0.5)
        even = replace(problem, caps=[*problem.caps, *self._model.even_caps])
        patterns = Patterns(even) if self._model.even_caps else bound.patterns
        roomy, _ = patterns.cheapest(problem.price * (1 + 2 * waste), bound.rounds // 2)
        yield _rounded(problem, roomy * np.where(problem.is_present, 1, 1 + waste))
        yield _rounded(problem, bound.fractional)
        if problem.is_present.any():
            yield problem.most * problem.is_present

    async def _best_single_type(self, until: int) -> tuple[str, Outcome] | None:
        """Beside the present nodes that must stay."""
        problem, search, candidates = self._problem, self.search, []
        types = np.array([each.type for each in self._offerings] + [""] * len(problem.price))
        for kind in sorted({each.type for each in self._offerings}):
            is_offered = types[: len(problem.price)] == kind
            only = replace(problem, most=np.where(is_offered, problem.most, problem.least))
            has_room = problem.limit[only.most > 0].any(axis=0)
            if not (has_room | (problem.least @ problem.residents >= problem.demand)).all():
                continue
            fleet, floor = self._bound.cheapest(only)
            if fleet is not None:
                candidates.append((floor, kind, only, fleet))
        best: tuple[str, Outcome] | None = None
        for floor, kind, only, fleet in sorted(candidates, key=lambda each: each[:2]):
            if (best and floor >= best[1].price) or search.work >= until:
                break
            if (outcome := await search.repair(only, fleet, may_excuse=False)).holds:
                outcome = await search.trim(only, outcome, floor, until)
                outcome = await search.exchange(
                    only, outcome, floor, min(until, search.work + 3000)
                )
                best = (kind, outcome) if best is None or outcome.price < best[1].price else best
        return best

    def _tidier(self, fleet: Ints) -> Iterator[Ints]:
        """At the same price: present nodes in place of their like, and purchases in every zone."""
        problem, kept = self._problem, fleet.copy()
        for kind in self.search.growth.kinds:
            spare = kept[kind] @ ~problem.is_present[kind]
            for each in kind:
                if problem.is_present[each]:
                    kept[each] += (more := min(spare, problem.most[each] - kept[each]))
                else:
                    kept[each] = more = min(spare, kept[each])
                spare -= more
        yield _over_zones(problem, self._offerings, kept)
        yield kept


def _over_zones(problem: Problem, offerings: Sequence[Offering], fleet: Ints) -> Ints:
    """Each purchase goes to the emptiest zone that has its type at its price."""
    spread, zones = fleet * problem.is_present, np.array(problem.zones)
    keys = [(each.type, each.price, each.node_pool, each.node.spec.taints) for each in offerings]
    spent = {zone: float((spread * problem.price) @ (zones == zone)) for zone in problem.zones}
    for each in sorted(range(len(keys)), key=lambda each: -problem.price[each]):
        alike = [other for other, key in enumerate(keys) if key == keys[each]]
        for _ in range(fleet[each]):
            chosen = min(alike, key=lambda other: spent[problem.zones[other]])
            spread[chosen] += 1
            spent[problem.zones[chosen]] += problem.price[chosen]
    return spread


def _rounded(problem: Problem, fractional: Floats) -> Ints:
    """Down, and then up by the largest remainders, until it costs as much."""
    fleet = np.minimum(np.floor(fractional + 1e-6).astype(np.int64), problem.most)
    while not problem.allows(fleet):
        fleet = np.maximum(problem.least, np.where(problem.is_present, fleet, fleet * 9 // 10))
    for each in np.argsort(fleet - fractional, kind="stable").tolist():
        is_short = problem.price @ fleet < problem.price @ fractional - 1e-9
        if is_short and fractional[each] > fleet[each] and problem.headroom(fleet, each):
            fleet[each] += 1
    return fleet
