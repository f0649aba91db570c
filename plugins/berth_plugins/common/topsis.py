"""TOPSIS: ranks alternatives by how near each is to the ideal, and how far from the worst."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from berth.framework import Ints, compiled

Floats = NDArray[np.float64]


class Ranking(NamedTuple):
    #: By criterion: the highest and the lowest score.
    ideal: Ints
    worst: Ints
    #: By alternative: the weighted distances, and `to_worst / (to_ideal + to_worst)`.
    to_ideal: Floats
    to_worst: Floats
    closeness: Floats
    #: The closeness on the scale of a weighted sum: up to 100 times the sum of the weights.
    points: Ints


def topsis(scores: Ints, weights: Ints, *, by_length: bool = False) -> Ranking:
    """For `scores[criterion, alternative]`, from 0 to 100, where more is better.

    `by_length` first divides each criterion by the length of its vector, as textbooks do.
    Alternatives that no criterion tells apart are all ideal, with a closeness of 1.
    """
    if len(scores) != len(weights):
        raise ValueError(f"there are {len(scores)} criteria and {len(weights)} weights")
    return Ranking(*_rank(np.ascontiguousarray(scores), np.ascontiguousarray(weights), by_length))


@compiled("Tuple((i8[::1], i8[::1], f8[::1], f8[::1], f8[::1], i8[::1]))(i8[:, ::1], i8[::1], b1)")
def _rank(
    scores: Ints, weights: Ints, by_length: bool
) -> tuple[Ints, Ints, Floats, Floats, Floats, Ints]:
    criteria, count = scores.shape
    ideal, worst = np.zeros(criteria, np.int64), np.zeros(criteria, np.int64)
    to_ideal, to_worst = np.zeros(count), np.zeros(count)
    for criterion in range(criteria):
        # Without AVX-512, only 32-bit integers are compared and converted in vectors.
        values, high, low = scores[criterion], np.int32(0), np.int32(100)
        for place in range(count):
            high, low = max(high, np.int32(values[place])), min(low, np.int32(values[place]))
        ideal[criterion], worst[criterion] = high, low
        if high <= low:
            continue
        scale = float(weights[criterion]) ** 2
        if by_length:
            squares = 0
            for place in range(count):
                squares += values[place] * values[place]
            scale /= squares
        for place in range(count):
            value = np.float64(np.int32(values[place]))
            to_ideal[place] += scale * (high - value) ** 2
            to_worst[place] += scale * (value - low) ** 2
    closeness, points = np.empty(count), np.empty(count, np.int64)
    for place in range(count):
        near, far = np.sqrt(to_ideal[place]), np.sqrt(to_worst[place])
        to_ideal[place], to_worst[place] = near, far
        closeness[place] = far / (near + far) if near > 0 else 1.0
    most = 100.0 * weights.sum()
    for place in range(count):
        points[place] = int(closeness[place] * most + 0.5)
    return ideal, worst, to_ideal, to_worst, closeness, points
