import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from berth_plugins.hints import kernels
from berth_plugins.hints.weights import urgency
from tests.properties.references import ROWS, column
from tests.properties.references.hints import how_well_met


@pytest.mark.parametrize("way", range(kernels.BUSIEST + 1))
@settings(max_examples=30)
@given(data=st.data())
def test_merits_match_the_reference(way, data):
    amounts = column(data.draw, *((1, 2**60) if way == kernels.CHEAPEST else (0, 4)))
    eligible, feasible = column(data.draw, 0, 2), column(data.draw, 0, 1)
    load = column(data.draw, 0, kernels.ONE)
    feasible[ROWS // 2] = 1
    rows = [row for row in range(ROWS) if feasible[row]]
    bounded = column(data.draw, 0, 1) if way == kernels.FEWEST else [1] * ROWS
    bounded[ROWS // 2] = eligible[ROWS // 2] = 1
    among = np.array(feasible) * bounded
    rivals = [amounts[row] for row in rows if eligible[row] and among[row]]
    out = np.full(ROWS, -1, np.int32)

    kernels.merits(
        way, *(np.array(each) for each in (amounts, eligible, load, feasible)), among, out
    )

    for row in rows:
        met = eligible[row] and how_well_met(way, amounts[row], rivals)
        assert out[row] == pytest.approx(100 * met * (1 - load[row] / kernels.ONE), abs=0.501)
    assert set(out) == set(out[rows])


@pytest.mark.parametrize(("earned", "kept"), [([7, 0, 7], [1, 0, 0]), ([0, 0, 7], [1, 1, 0])])
def test_those_with_merit_are_never_none(earned, kept):
    found = kernels.those_with_merit(np.array([1, 1, 0]), np.array(earned, np.int32))

    assert found.tolist() == kept


@given(priority=st.integers(-(2**31), 2**31), seconds=st.floats())
def test_urgency_is_finite_and_bounded(priority, seconds):
    assert 0 <= urgency(priority, seconds) <= 0.2 + 0.8 * math.log(25) + 1e-9
