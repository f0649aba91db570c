"""How well each node meets a rule. Shares are in millionths, as heat is."""

import numpy as np
from numpy.typing import NDArray

from berth.framework import MAX_SCORE, Ints, cluster_kernel, compiled, kernel

ONE = 1_000_000
#: How a rule's amounts are judged. `merits` says what each earns.
SOME, NONE, FEWEST, MOST, CHEAPEST, BUSIEST = range(6)
#: A node's health. RESERVED is well, but has a taint of the operator's that the pod cannot pass.
WELL, RESERVED, HOT, TAINTED, NOT_READY = range(5)
_HUGE = 2**62


@kernel
def fullness(params: Ints, store: Ints, columns: Ints, out: Ints) -> None:
    """The largest requested share of any resource. Columns: requested and allocatable, in pairs."""
    out[:] = 0
    for index in range(0, columns.size, 2):
        requested, allocatable = store[columns[index]], store[columns[index + 1]]
        for row in range(out.size):
            share = min(requested[row] / max(allocatable[row], 1), 1.0)
            out[row] = max(out[row], int(share * ONE + 0.5))


@kernel
def health(params: Ints, store: Ints, columns: Ints, out: Ints) -> None:
    """Params: the heat above which a node is hot.

    Columns: the health that the node reports, its untolerated taints, its heat, and whether that
    is measured.
    """
    reported, taints = store[columns[0]], store[columns[1]]
    heat, is_measured = store[columns[2]], store[columns[3]]
    for row in range(out.size):
        if reported[row] != WELL:
            out[row] = reported[row]
        elif taints[row] != 0:
            out[row] = RESERVED
        else:
            out[row] = HOT if is_measured[row] != 0 and heat[row] > params[0] else WELL


@cluster_kernel
def failing_domain(params: Ints, store: Ints, columns: Ints, out: Ints) -> None:
    """1 where no more of the domain's nodes are well than unwell. Columns: health, domain ids."""
    states, domains = store[columns[0]], store[columns[1]]
    surplus = np.zeros(out.size + 1, np.int64)
    for row in range(out.size):
        surplus[np.uint64(domains[row])] += (states[row] == WELL) - (states[row] > RESERVED)
    surplus[0] = 1
    for row in range(out.size):
        out[row] = surplus[np.uint64(domains[row])] <= 0


@compiled("void(i8, i8[::1], i8[::1], i8[::1], i8[::1], i4[::1])")
def merits(
    way: int, amounts: Ints, eligible: Ints, load: Ints, feasible: Ints, out: NDArray[np.int32]
) -> None:
    """0 to 100: how well each feasible node meets the rule, times its headroom.

    A node that is not eligible earns 0. Every other row repeats the first feasible one, so that
    the best and the worst of `out` are those of the feasible nodes.
    """
    low, high = _HUGE, 0
    if way >= FEWEST:
        for row in range(out.size):
            counts = (feasible[row] != 0) & (eligible[row] != 0)
            low = min(low, amounts[row] if counts else _HUGE)
            high = max(high, amounts[row] if counts else 0)
    # Second best earns at most half, or a little more headroom would undo an even spread.
    per_step, per_pod = 0.5 / max(high - low, 1), 0.5 / max(high, 1)
    for row in range(out.size):
        amount = amounts[row]
        if way == SOME:
            met = 1.0 if amount != 0 else 0.0
        elif way == NONE:
            met = 0.0 if amount != 0 else 1.0
        elif way == FEWEST:
            met = 1.0 if amount == low else (high - amount) * per_step
        elif way == MOST:
            met = 1.0 if amount == high and amount != 0 else amount * per_pod
        elif way == CHEAPEST:
            met = low / max(amount, 1)
            met *= met
        else:
            met = amount * per_pod * 2
        met = min(max(met, 0.0), 1.0) if eligible[row] != 0 else 0.0
        out[row] = np.int32(met * (ONE - load[row]) * (MAX_SCORE / ONE) + 0.5)
    first = 0
    while first < out.size - 1 and feasible[first] == 0:
        first += 1
    filler = out[first]
    for row in range(out.size):
        out[row] = out[row] if feasible[row] != 0 else filler
