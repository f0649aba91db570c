"""Deals replicas out in given proportions."""

import numpy as np

from berth.framework import cluster_kernel
from berth.framework.kernels import Ints

# Each value scores an eighth of the one before it in line, so a column has room for this many.
_STEP_BITS, MOST_VALUES = 3, 20


@cluster_kernel
def turn(params: Ints, store: Ints, columns: Ints, out: Ints) -> None:
    """The next replica belongs to the value with the most weight for each of `replicas + 1/2`.

    That is the Sainte-Laguë method, whose shares are exact whenever whole replicas allow.
    `params`: the highest id plus 1, then pairs of id and weight. Columns: replicas, and ids.
    """
    counts, values = store[columns[0]], store[columns[1]]
    halves, scores = np.ones(params[0], np.int64), np.zeros(params[0], np.int64)
    for row in range(out.size):
        if counts[row]:
            halves[values[row]] += 2 * counts[row]
    for own in range(1, params.size, 2):
        behind = 0
        for other in range(1, params.size, 2):
            claim = params[own + 1] * halves[params[other]]
            behind += claim > params[other + 1] * halves[params[own]]
        scores[params[own]] = 1 << (_STEP_BITS * behind)
    for row in range(out.size):
        out[row] = scores[np.uint64(values[row])]
