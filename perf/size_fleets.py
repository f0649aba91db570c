"""The cheapest fleet that the scorers' own choices fill, by a trial of every cheaper one."""

from pathlib import Path

import numpy as np

from berth.config.load import load_configuration
from berth.state.kernel import Ints
from berth.tools.size.sizing import Question, Sizing
from berth.tools.size.solver.problem import Floats
from perf.size_problems import ZONES


async def cheapest_scheduled(
    cluster: str, catalog: str, config: str | None, floor: float, ceiling: float
) -> tuple[float, int]:
    """For a small problem: its price, or `ceiling` if none is below that, and the trials made."""
    configuration = load_configuration(Path(config) if config else None)
    sizing = Sizing(Question([cluster], catalog), configuration)
    model = await sizing.model()
    strategy, price = sizing.strategy(model, is_packed=False), model.problem.price
    fleets = _meeting(strategy.bound.rows, price, ceiling - 1e-6)
    fleets = fleets[(fleets @ price > floor - 1e-6) & _is_canonical(fleets)]
    for fleet in fleets[np.argsort(fleets @ price, kind="stable")].astype(np.int64):
        if (outcome := await strategy.prover.attempt(model.problem, fleet, None)).holds:
            return outcome.price, strategy.prover.trials
    return ceiling, strategy.prover.trials


def _meeting(cuts: Floats, price: Floats, budget: float) -> Ints:
    """Every fleet within the budget that meets the cuts. No placement suits any other."""
    fleets, order = np.zeros((1, len(price)), np.int8), np.argsort(-price, kind="stable")
    for done, offering in enumerate(order, 1):
        best_buy = (cuts / price)[:, order[done:]].max(axis=1, initial=0)
        found = []
        for count in range(int(budget / price[offering]) + 1):
            fleets[:, offering] = count
            left = budget - fleets @ price
            may_do = (fleets @ cuts.T + np.outer(left, best_buy) > 1 - 1e-6).all(axis=1)
            found.append(fleets[(left >= 0) & may_do])
        fleets = np.concatenate(found)
    return fleets.astype(np.int64)


def _is_canonical(fleets: Ints) -> Ints:
    """One of those that differ only in the zones' names, or in the zones of the two GPU types."""
    by_type = fleets.reshape(len(fleets), -1, len(ZONES))
    plain, gpu = by_type[:, :-2], by_type[:, -2:]
    zones = 64 ** np.arange(plain.shape[1]) @ plain
    return np.asarray((np.diff(zones) >= 0).all(axis=1) & ~gpu[:, :, :-1].any(axis=(1, 2)))
