"""The LSTM pass of the hint tagger, and of the load forecast in training and in use.

The arrays are NumPy's, or in training autograd's. Each names its own functions through the array
API's `__array_namespace__`, so only training imports autograd.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

#: A NumPy array, or autograd's stand-in for one.
Array = Any


def lstm(steps: Iterable[Array], recurrent: Array) -> Iterator[Array]:
    """The hidden state after each step.

    A step holds its inputs times their weights, plus the bias. Its last axis has four blocks: the
    input, forget and output gates, and the candidate. A gate opens by `(1 + tanh(x)) / 2`, which is
    the sigmoid of `2 * x`, so that one call of tanh serves all four.
    """
    xp, units = recurrent.__array_namespace__(), recurrent.shape[-2]
    blocks = [slice(first, first + units) for first in range(0, 4 * units, units)]
    scale = np.repeat(np.array([0.5, 0.5, 0.5, 1], np.float32), units)
    shift = 1 - scale
    state, cell = None, 0
    for step in steps:
        sums = step if state is None else state @ recurrent + step
        opened = xp.tanh(sums) * scale + shift
        let_in, keep, let_out, candidate = (opened[..., block] for block in blocks)
        cell = keep * cell + let_in * candidate
        state = let_out * xp.tanh(cell)
        yield state
