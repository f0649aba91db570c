"""The adaptive policy's rules hold for any load, with any gaps in the readings."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from berth_plugins.load.adaptive import WINDOWS_OF_REST, State, Tuner

NEXT = {
    State.IDLE: State.PROBING,
    State.PROBING: State.STABILIZING,
    State.STABILIZING: State.ADAPTIVE,
    State.ADAPTIVE: State.PROBING,
}
CONFIGURED = np.array([2.0, 2.0, 1.0, 0.0])
SCARCE_CPU, SCARCE_MEMORY = np.array([0.8, 0.2, 0, 0]), np.array([0.2, 0.8, 0, 0])

pressures = st.none() | st.lists(st.floats(0, 1), min_size=4, max_size=4).map(np.array)
spells = st.tuples(pressures, st.sampled_from([0, 1, 5, 29, 400]), st.integers(1, 15))


@given(st.lists(spells, min_size=5, max_size=30), st.integers(15, 300), st.integers(1, 5))
def test_no_state_is_skipped_or_cut_short(history, window, most):
    tuner, now, entered_at = Tuner(CONFIGURED, window, most), 0, 0
    least = {State.IDLE: 0, State.STABILIZING: 30}
    for pressure, seconds, samples in history:
        for _ in range(samples):
            now, state, weights = now + seconds, tuner.state, tuner.weights.tolist()

            tuner.observe(now, pressure)

            if tuner.state is not state:
                assert tuner.state is NEXT[state]
                assert pressure is not None
                assert now - entered_at >= least.get(state, window)
                entered_at = now
            if (state, tuner.state) != (State.PROBING, State.STABILIZING):
                assert tuner.weights.tolist() == weights
            assert (tuner.weights.sum(), tuner.weights[3]) == (pytest.approx(1), 0)
            assert tuner.in_a_row <= most


def rebalances(tuner, pressure_now, seconds):
    """The times at which the weights were set."""
    times = []
    for now in range(0, seconds, 5):
        before = tuner.state
        tuner.observe(now, pressure_now(now))
        if before is State.PROBING and tuner.state is State.STABILIZING:
            times.append(now)
    return times


def test_weights_follow_what_is_scarce_and_stay_while_nothing_drifts():
    tuner = Tuner(CONFIGURED, 60, 3)

    times = rebalances(tuner, lambda now: SCARCE_CPU if now <= 1050 else SCARCE_MEMORY, 3000)

    assert times == [60, 1170]
    costs = np.array([2 / 0.8**2, 2 / 0.2**2, 1, 0])
    assert tuner.weights == pytest.approx(costs / costs.sum())


@pytest.mark.parametrize("most", [1, 2, 5])
def test_load_that_always_turns_against_the_weights_makes_them_rest(most):
    tuner = Tuner(CONFIGURED, 60, most)

    def contrary(now):
        return SCARCE_MEMORY if tuner.weights[0] > tuner.weights[1] else SCARCE_CPU

    gaps = [later - earlier for earlier, later in pairwise(rebalances(tuner, contrary, 3000))]

    one_round = [30 + 60 + 60] * (most - 1) + [30 + 60 * WINDOWS_OF_REST + 60]
    assert gaps[: 2 * most] == one_round * 2
