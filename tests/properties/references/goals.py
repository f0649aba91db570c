"""Cost, energy and weighted spread."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import strategies as st

from berth_plugins.common import shares
from berth_plugins.cost import node_cost, node_energy
from tests.properties.references import case, column, numbers


def about(value):
    return pytest.approx(float(value), rel=1e-9, abs=1)


@case(node_cost.value_for_money)
def value_for_money(draw):
    factor, requests = draw(st.integers(1, 1000)), numbers(draw, 1, 2**40)
    prices = [price * draw(st.sampled_from([1, 10**5, 10**14])) for price in column(draw, 0, 9)]
    columns = [prices, column(draw, 0, 2), column(draw, 0, 1)]
    columns += [column(draw, 0, 2**53) for _ in requests]

    def value(price, work, kept, *sizes):
        if not price or not all(sizes):
            return 0
        share = max(map(Fraction, requests, sizes))
        return min(10**15 / (price * share), 2**62) / (1 if work or kept else factor)

    return [factor, *requests], columns, [about(value(*row)) for row in zip(*columns, strict=True)]


@case(node_energy.pods_per_watt)
def pods_per_watt(draw):
    wanted, can_sleep = draw(st.integers(1, 4000)), draw(st.integers(0, 1))
    points = [0, *sorted(numbers(draw, 0, node_energy.FULL, most=9)), node_energy.FULL]
    columns = [column(draw, 0, 2), column(draw, 0, 10**5), column(draw, 0, 10**6)]
    columns += [column(draw, 8000, 9000), column(draw, 0, 4000)]
    columns += [column(draw, 0, 2), column(draw, 0, 1)]

    def value(shape, idle, span, allocatable, requested, work, kept):
        curve = np.array(points) / node_energy.FULL if shape == 2 else [0, 1]
        steps = np.linspace(0, allocatable, len(curve))
        before, after = np.interp([requested, requested + wanted], steps, curve)
        added = span * (after - before) + (idle if can_sleep and not work and not kept else 0)
        return 1e15 / max(added, 1) if shape else 0

    expected = [about(value(*row)) for row in zip(*columns, strict=True)]
    return [wanted, can_sleep, len(points), *points], columns, expected


@case(shares.turn)
def turn(draw):
    weights = draw(st.dictionaries(st.integers(1, 5), st.integers(1, 9), min_size=1))
    counts, values = column(draw, 0, 2), column(draw, 0, 5)
    replicas = [value for value, count in zip(values, counts, strict=True) for _ in range(count)]
    claims = {v: weight / (replicas.count(v) + Fraction(1, 2)) for v, weight in weights.items()}
    scores = {
        v: 8 ** sum(claim > other for other in claims.values()) for v, claim in claims.items()
    }
    params = [6, *(number for pair in weights.items() for number in pair)]
    return params, [counts, values], [scores.get(value, 0) for value in values]
