"""How well each node meets a rule. Shares are in millionths, as heat is."""

import numpy as np
from numpy.typing import NDArray

from berth.framework import MAX_SCORE, cluster_kernel, kernel
from berth.framework.kernels import Ints, compiled, kernel_helper

ONE = 1_000_000
#: How a rule's amounts are judged. `_how_well_met` says what each earns.
SOME, NONE, FEWEST, MOST, CHEAPEST, BUSIEST = range(6)
#: A node's health. RESERVED is well, but has a taint of the operator's that the pod cannot pass.
WELL, RESERVED, HOT, TAINTED, CORDONED, NOT_READY = range(6)
#: The place in line of a node that no choice of an order or a split selects. It is the last.
UNLISTED = 16
_HUGE, _MOST_OLD = 2**62, 4096


@kernel
def lasting_first(params: Ints, store: Ints, columns: Ints, out: Ints) -> None:
    """Columns: the replicas that outlast a rollout, and all of them, which only settle ties."""
    lasting, replicas = store[columns[0]], store[columns[1]]
    for row in range(out.size):
        out[row] = lasting[row] * _MOST_OLD + min(replicas[row] - lasting[row], _MOST_OLD - 1)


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


@kernel_helper
def _by_domain(replicas: Ints, domains: Ints) -> Ints:
    totals = np.zeros(max(domains.size, UNLISTED) + 1, np.int64)
    for row in range(replicas.size):
        if replicas[row]:
            totals[np.uint64(domains[row])] += replicas[row]
    return totals


@cluster_kernel
def over_cap(params: Ints, store: Ints, columns: Ints, out: Ints) -> None:
    """By how many replicas each node's domain would exceed the cap, with one more.

    Params: a count and a percent, of which the larger holds. Columns: replicas, and domain ids.
    """
    replicas, domains = store[columns[0]], store[columns[1]]
    held = _by_domain(replicas, domains)
    most = max(params[0], params[1] * (replicas.sum() + 1) // 100)
    for row in range(out.size):
        out[row] = max(held[np.uint64(domains[row])] + 1 - most, 0) if domains[row] else 0


@cluster_kernel
def under_floor(params: Ints, store: Ints, columns: Ints, out: Ints) -> None:
    """1 where one more replica would leave the selected nodes with too few.

    Params: a count and a percent, of which the larger holds. Columns: replicas, and the selection.
    """
    replicas, selected = store[columns[0]], store[columns[1]]
    held = total = 0
    for row in range(out.size):
        held += replicas[row] if selected[row] else 0
        total += replicas[row]
    is_short = held < params[0] or 100 * held < params[1] * (total + 1)
    for row in range(out.size):
        out[row] = is_short and not selected[row]


@cluster_kernel
def too_few_domains(params: Ints, store: Ints, columns: Ints, out: Ints) -> None:
    """1 in the domains that have a replica, while fewer than `params[0]` do.

    Columns: replicas, and domain ids.
    """
    domains = store[columns[1]]
    held, used = _by_domain(store[columns[0]], domains), 0
    held[0] = 0
    for count in held:
        used += count != 0
    for row in range(out.size):
        out[row] = used < params[0] and held[np.uint64(domains[row])] != 0


@cluster_kernel
def place_in_line(params: Ints, store: Ints, columns: Ints, out: Ints) -> None:
    """How many choices of a split have a better claim to the next replica than each node's.

    Unfilled counts come first, then shares by their turns, then filled counts. Params: each
    choice's count, or 0 if it has a share. Columns: replicas, choice numbers, and `turn`.
    """
    numbers, turns = store[columns[1]], store[columns[2]]
    held = _by_domain(store[columns[0]], numbers)
    claims = np.zeros(params.size + 1, np.int64)
    for row in range(out.size):
        claims[np.uint64(numbers[row])] = turns[row]
    has_shares = False
    for choice in range(params.size):
        has_shares |= params[choice] == 0
        if held[choice + 1] < params[choice]:
            claims[choice + 1] = _HUGE - choice
    places = np.zeros_like(claims)
    for own in range(claims.size):
        for claim in claims:
            places[own] += claim > claims[own]
    if has_shares:
        places[0] = UNLISTED
    for row in range(out.size):
        out[row] = places[np.uint64(numbers[row])]


@kernel_helper
def _range(amounts: Ints, eligible: Ints, rivals: Ints) -> tuple[int, int]:
    low, high = _HUGE, 0
    for row in range(amounts.size):
        amount, counts = amounts[row], (rivals[row] != 0) & (eligible[row] != 0)
        low = min(low, amount if counts else _HUGE)
        high = max(high, amount if counts else 0)
    return low, high


@kernel_helper
def _how_well_met(way: int, amounts: Ints, low: int, high: int) -> NDArray[np.float32]:
    """From 0 to 1. Each way has a loop of its own, so that it vectorises."""
    met, one = np.empty(amounts.size, np.float32), np.float32(1)
    if way in (SOME, NONE):
        for row in range(met.size):
            met[row] = (amounts[row] != 0) == (way == SOME)
    elif way == CHEAPEST:
        for row in range(met.size):
            ratio = np.float32(low) / np.float32(max(amounts[row], 1))
            met[row] = ratio * ratio
    elif way == BUSIEST:
        step = one / np.float32(max(high, 1))
        for row in range(met.size):
            met[row] = np.float32(np.int32(amounts[row])) * step
    elif way == FEWEST:
        # Second best earns under half, or a little more headroom would undo an even spread.
        step = np.float32(0.5 / max(high - low, 1))
        for row in range(met.size):
            lead = np.float32(np.int32(max(high - amounts[row], 0))) * step
            met[row] = one if amounts[row] <= low else lead
    else:
        step = np.float32(0.5 / max(high, 1))
        for row in range(met.size):
            lead = np.float32(np.int32(amounts[row])) * step
            met[row] = one if amounts[row] >= max(high, 1) else lead
    return met


@compiled("void(i8, i8[::1], i8[::1], i8[::1], i8[::1], i8[::1], i4[::1])")
def merits(
    way: int,
    amounts: Ints,
    eligible: Ints,
    load: Ints,
    feasible: Ints,
    rivals: Ints,
    out: NDArray[np.int32],
) -> None:
    """0 to 100: how well each feasible node meets the rule, times its headroom.

    A node that is not eligible earns 0. The fewest and the most are those among `rivals`. The rows
    that are not feasible repeat the first that is, so they add no new best or worst to `out`.
    """
    low, high = _range(amounts, eligible, rivals) if way >= FEWEST else (0, 0)
    met = _how_well_met(way, amounts, low, high)
    scale, half, one = np.float32(MAX_SCORE / ONE), np.float32(0.5), np.float32(1)
    for row in range(out.size):
        merit = np.int32(min(met[row], one) * np.float32(np.int32(ONE - load[row])) * scale + half)
        out[row] = merit * (eligible[row] != 0)
    first = 0
    while first < out.size - 1 and feasible[first] == 0:
        first += 1
    filler = out[first]
    for row in range(out.size):
        merit = out[row]
        out[row] = merit if feasible[row] != 0 else filler


@compiled("i8[::1](i8[::1], i4[::1])")
def those_with_merit(nodes: Ints, earned: NDArray[np.int32]) -> Ints:
    """The nodes that earned something, or all of them if none did."""
    kept, count = np.empty_like(nodes), 0
    for row in range(nodes.size):
        is_kept = 1 if (nodes[row] != 0) & (earned[row] != 0) else 0
        kept[row] = is_kept
        count += is_kept
    return kept if count else nodes
