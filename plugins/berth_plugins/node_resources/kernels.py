"""Kernels over pairs of columns: a resource's allocatable amount, then its requested amount.

`params` starts with what the pod asks of each resource. Amounts are at most 2**53.
"""

import numpy as np

from berth.framework import Ints, kernel, kernel_helper

# In a filter code, bit 0 says that no eviction would help, and bit 1 + i that resource i is short.
BEYOND_NODE = 1
LAST_RESOURCE_BIT = 54


@kernel_helper
def _ratio(part: int, whole: int) -> float:
    """Without AVX-512, only unsigned integers become floats in vectors, and only 32 bits return."""
    return float(np.float64(np.uint64(part)) / np.float64(np.uint64(max(whole, 1))))


@kernel_helper
def _percent(part: int, whole: int) -> int:
    """`part * 100 // whole` for 0 <= part <= whole, and 0 if whole is 0."""
    divisor = max(whole, 1)
    # Float division vectorises; the remainder repairs its rounding.
    guess = int(np.int32(_ratio(part * 100, divisor)))
    remainder = part * 100 - guess * divisor
    return guess - (remainder < 0) + (remainder >= divisor)


@kernel
def shortfall(params: Ints, store: Ints, columns: Ints, out: Ints) -> None:
    """Resource 0 is the count of pods, for which evicting always counts as a possible cure."""
    out[:] = 0
    for index in range(params.size):
        allocatable, requested = store[columns[2 * index]], store[columns[2 * index + 1]]
        wanted, short = params[index], 1 << min(1 + index, LAST_RESOURCE_BIT)
        hopeless = BEYOND_NODE if index else 0
        for row in range(out.size):
            out[row] |= short if wanted > allocatable[row] - requested[row] else 0
            out[row] |= hopeless if wanted > allocatable[row] else 0


@kernel
def allocation_score(params: Ints, store: Ints, columns: Ints, out: Ints) -> None:
    """After the requests, `params` has the weights, then 1 to score use or 0 to score room."""
    count = columns.size // 2
    scores_use = params[2 * count] != 0
    out[:] = 0
    weights = np.zeros_like(out)
    for index in range(count):
        allocatable, requested = store[columns[2 * index]], store[columns[2 * index + 1]]
        wanted, weight = params[index], params[count + index]
        for row in range(out.size):
            used = min(requested[row] + wanted, allocatable[row])
            part = used if scores_use else allocatable[row] - used
            out[row] += weight * _percent(part, allocatable[row])
            weights[row] += weight if allocatable[row] else 0
    for row in range(out.size):
        out[row] = np.int32(_ratio(out[row], weights[row]))


@kernel
def shaped_score(params: Ints, store: Ints, columns: Ints, out: Ints) -> None:
    """After the requests, `params` has the weights, then the score for 0% to 100% of use."""
    count = columns.size // 2
    curve = params[2 * count :]
    out[:] = 0
    weights = np.zeros_like(out)
    for index in range(count):
        allocatable, requested = store[columns[2 * index]], store[columns[2 * index + 1]]
        wanted, weight = params[index], params[count + index]
        for row in range(out.size):
            used = min(requested[row] + wanted, allocatable[row])
            score = curve[_percent(used, allocatable[row])] if allocatable[row] else 0
            out[row] += weight * score
            weights[row] += weight if score else 0
    for row in range(out.size):
        # Rounds half up.
        out[row] = np.int32(_ratio(2 * out[row] + weights[row], 2 * weights[row]))


@kernel_helper
def _share(wanted: int, requested: int, allocatable: int) -> float:
    return min(_ratio(requested + wanted, allocatable), 1.0)


@kernel
def balance_of_two(params: Ints, store: Ints, columns: Ints, out: Ints) -> None:
    """`balance` for the usual two resources, in a form that vectorises."""
    first_limit, first_use = store[columns[0]], store[columns[1]]
    second_limit, second_use = store[columns[2]], store[columns[3]]
    first_wanted, second_wanted = params[0], params[1]
    for row in range(out.size):
        first = _share(first_wanted, first_use[row], first_limit[row])
        second = _share(second_wanted, second_use[row], second_limit[row])
        score = np.int32((1 - abs((first - second) / 2)) * 100)
        out[row] = score if (first_limit[row] != 0) & (second_limit[row] != 0) else 100


@kernel
def balance(params: Ints, store: Ints, columns: Ints, out: Ints) -> None:
    """100 less the deviation of the resources' shares in use, in upstream's order of operations."""
    shares = np.empty(params.size, np.float64)
    for row in range(out.size):
        count, total = 0, 0.0
        for index in range(params.size):
            allocatable = store[columns[2 * index], row]
            requested = store[columns[2 * index + 1], row]
            if allocatable:
                shares[count] = _share(params[index], requested, allocatable)
                total += shares[count]
                count += 1
        deviation = 0.0
        if count == 2:
            deviation = abs((shares[0] - shares[1]) / 2)
        elif count > 2:
            mean, squares = total / count, 0.0
            for share in shares[:count]:
                squares += (share - mean) * (share - mean)
            deviation = np.sqrt(squares / count)
        out[row] = int((1 - deviation) * 100)
