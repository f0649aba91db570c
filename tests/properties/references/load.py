"""Heat, and the scores that come from load."""

import math
from fractions import Fraction

from hypothesis import strategies as st

from berth_plugins.load import kernels
from berth_plugins.load.kernels import ONE
from tests.properties.references import ROWS, case, column


def rounded(exact):
    """None at a step, where the kernel's floating point may fall on either side."""
    return None if abs(exact % 1 - Fraction(1, 2)) < 1e-9 else math.floor(exact + Fraction(1, 2))


def packing(percent, target):
    if 0 < abs(percent - target) < 1e-9 or (percent == target and target % 1):
        return None
    if percent > 100:
        return 0
    if percent <= target:
        return rounded(target + (100 - target) * percent / target)
    return rounded(target * (100 - percent) / (100 - target))


@case(kernels.heat_index)
def heat_index(draw):
    usual, *gains = (draw(st.integers(0, most)) for most in (ONE // 4, ONE, ONE))
    sampled = column(draw, -ONE // 4, ONE // 2)
    resources = [(column(draw, 0, 50), column(draw, 0, 40), column(draw, 0, 99)) for _ in gains]

    def heat(row):
        since = [
            gain * max(estimated[row] - covered[row], 0) // max(capacity[row], 1)
            for gain, (estimated, covered, capacity) in zip(gains, resources, strict=True)
        ]
        return min(max(usual + sampled[row] + sum(min(each, ONE) for each in since), 0), ONE)

    columns = [sampled, *(each for three in resources for each in three)]
    return [usual, *gains], columns, [heat(row) for row in range(ROWS)]


@case(kernels.heat_score)
def heat_score(draw):
    target = draw(st.sampled_from([0, 1, ONE // 3, ONE // 2, ONE]))
    gains = [draw(st.integers(0, ONE)) for _ in range(2)]
    asks = draw(st.integers(0, 2000)), draw(st.integers(0, 2**50))
    heat, cpu, memory = column(draw, 0, ONE), column(draw, 0, 64_000), column(draw, 2**50, 2**53)

    def score(row):
        after = heat[row] + Fraction(gains[0] * asks[0], max(cpu[row], 1))
        percent = (after + Fraction(gains[1] * asks[1], memory[row])) * 100 / ONE
        if target:
            return packing(percent, Fraction(100 * target, ONE))
        return rounded(max(100 - percent, 0))

    params = [target, gains[0], asks[0], gains[1], asks[1]]
    return params, [heat, cpu, memory], [score(row) for row in range(ROWS)]


@case(kernels.heat_refusal)
def heat_refusal(draw):
    most, too_long = draw(st.integers(0, 5)), draw(st.integers(-3, 3))
    columns = column(draw, 0, 6), column(draw, 0, 1), column(draw, -4, 4)

    def code(heat, is_measured, since):
        if since and since <= too_long:
            return kernels.UNDER_DISK_PRESSURE
        return kernels.TOO_HOT if is_measured and heat > most else 0

    return [most, too_long], columns, [code(*row) for row in zip(*columns, strict=True)]


@case(kernels.target_load_score)
def target_load_score(draw):
    target, ask = draw(st.integers(1, 100)), draw(st.integers(0, 2000))
    columns = [column(draw, 0, most) for most in (ONE, 3000, 3000, 16_000)]

    def score(used, estimated, covered, capacity):
        added = Fraction(ask + max(estimated - covered, 0), max(capacity, 1))
        return packing(100 * (Fraction(used, ONE) + added), Fraction(target))

    return [target, ask], columns, [score(*row) for row in zip(*columns, strict=True)]
