"""The solver against brute force, and whole answers against an exact program."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from berth.config.load import load_configuration
from berth.tools.size import miniature
from berth.tools.size.sizing import Question, Sizing
from berth.tools.size.solver.knapsack import fill
from berth.tools.size.solver.problem import Problem
from perf.size_problems import large, optimum, small
from tests.support.inputs import write


def random_problem(rng):
    need, room = rng.integers(0, 9, (5, 3)), rng.integers(4, 30, (1, 3))
    conflicts = np.triu(rng.random((5, 5)) < 0.2, 1)
    one = np.ones(1, np.int64)
    return Problem(
        np.full(5, 3),
        need,
        conflicts | conflicts.T,
        price=np.ones(1),
        least=one,
        most=one,
        is_present=one == 0,
        zones=[""],
        room=room,
        residents=np.zeros((1, 5), np.int64),
        limit=rng.integers(0, 4, (1, 5)),
    )


def test_the_knapsack_finds_the_best_fill_and_its_ceiling_holds_when_cut_short():
    rng, cut_short = np.random.default_rng(0), 0
    for _ in range(200):
        problem, worth = random_problem(rng), rng.random(5)
        every = np.array(list(product(*(range(most + 1) for most in problem.limit[0]))))
        fits = (every @ problem.need <= problem.room).all(axis=1)
        fits &= ((every @ problem.conflicts) * every).sum(axis=1) == 0
        best = (every[fits] @ worth).max()
        exact, hasty = fill(problem, worth, 100_000), fill(problem, worth, 1)

        assert exact.ceilings[0] == pytest.approx(best)
        assert exact.patterns[0] @ worth == pytest.approx(best)
        assert hasty.patterns[0].tolist() in every[fits].tolist()
        assert hasty.ceilings[0] >= best - 1e-9
        cut_short += hasty.values[0] < best - 1e-9
    assert cut_short > 10


async def sized(folder, case, **fields):
    files, catalog = write(folder, *case.manifests()), write(folder, *case.catalog(), name="c.json")
    return await Sizing(Question([files], catalog, **fields), load_configuration(None)).run()


@pytest.mark.parametrize("seed", range(3, 7))
async def test_the_bound_is_true_and_a_packing_comes_within_3_percent(tmp_path, seed):
    case = small(seed)
    # Few pods, so that the exact program is quick.
    case.apps = [replace(each, replicas=min(each.replicas, 3)) for each in case.apps]
    report = await sized(tmp_path, case, packed=True, effort=0.3)
    best = optimum(case, report.hourly_price, seconds=120)

    assert not report.blocked
    assert 0.97 * best <= report.lower_bound <= best <= report.hourly_price <= 1.03 * best


async def test_the_same_input_gives_the_same_answer(tmp_path):
    first, second = [await sized(tmp_path, small(1), effort=0.03) for _ in range(2)]

    assert first.proof.trials > 10
    assert first == second


async def test_a_large_problem_starts_from_its_miniature(tmp_path, monkeypatch):
    monkeypatch.setattr(miniature, "_PODS", 100)
    report = await sized(tmp_path, large(0, 300), effort=0.02)

    assert (report.blocked, report.proof.pods_placed) == ([], 300)
    assert report.lower_bound <= report.hourly_price <= report.single_type.hourly_price
