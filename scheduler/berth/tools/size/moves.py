"""Fleets near a given one that are worth a trial."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement, cycle

import numpy as np

from berth.state.kernel import Ints
from berth.tools.size.catalog import Offering, is_spot
from berth.tools.size.solver.bound import Bound
from berth.tools.size.solver.problem import Floats, Problem

# The bins that an exchange may take nodes from, and those that it may add nodes of.
_SOURCES, _TARGETS = 10, 40


class Zones:
    """Which offerings are the same but for their zone."""

    def __init__(self, offerings: Sequence[Offering], problem: Problem) -> None:
        alike = defaultdict(list)
        for number, each in enumerate(offerings):
            if problem.most[number]:
                alike[each.type, is_spot(each.node), each.node_pool, each.node.spec.taints].append(
                    number
                )
        self._alike = sorted(alike.values(), key=lambda bins: -problem.price[bins[0]])
        self._zones = np.unique(problem.zones, return_inverse=True)[1]

    def balanced(self, problem: Problem, fleet: Ints) -> Ints:
        """The same types, each shared evenly. The odd nodes go to the zones with the least."""
        even = fleet.copy()
        for bins in self._alike:
            even[bins] = 0
        for bins in self._alike:
            each, odd = divmod(int(fleet[bins].sum()), len(bins))
            spent = np.bincount(self._zones, even * problem.price)[self._zones[bins]]
            even[bins] = each + (np.argsort(np.argsort(spent, kind="stable"), kind="stable") < odd)
        return even if problem.allows(even) else fleet


def extended(problem: Problem, fleet: Ints, added: Ints) -> Ints:
    """By as many of those nodes as the problem allows."""
    larger = fleet.copy()
    for each in np.flatnonzero(added).tolist():
        larger[each] += min(added[each], problem.headroom(larger, each))
    return larger


def rounded(problem: Problem, fractional: Floats) -> Ints:
    """Down, and then up by the largest remainders, until it costs as much."""
    whole = np.floor(fractional + 1e-6).astype(np.int64)
    fleet = extended(problem, problem.least, np.maximum(whole - problem.least, 0))
    for each in np.argsort(fleet - fractional, kind="stable").tolist():
        is_short = problem.price @ fleet < problem.price @ fractional - 1e-9
        if is_short and fractional[each] > fleet[each] and problem.headroom(fleet, each):
            fleet[each] += 1
    return fleet


def thinned(problem: Problem, bound: Bound, fleet: Ints, saving: float) -> Ints:
    """Less the nodes that the cuts miss least for their price, up to about that saving."""
    start, fleet = fleet, fleet.copy()
    moved, price = problem.residents @ bound.worth, np.maximum(problem.price, 1e-9)
    while saving > 0 and len(spare := np.flatnonzero(fleet > problem.least)):
        now = bound.rows @ fleet + 1e-6
        margins = now - bound.rows.T[spare]
        harm = (_strain(margins) - _strain(now[None])) / price[spare]
        # Present nodes with little on them go first, and no offering loses far more than its share.
        harm *= 1 + moved[spare] / max(moved.max(), 1e-9) / 2
        harm *= np.where(problem.is_present, 1, np.exp(30 - 30 * fleet / start.clip(1)))[spare]
        harm[(margins < 1).any(axis=1)] = np.inf
        if np.isinf(harm.min()):
            break
        fleet[spare[harm.argmin()]] -= 1
        saving -= problem.price[spare[harm.argmin()]]
    return fleet


def shaken(problem: Problem, fleet: Ints, rng: np.random.Generator) -> Ints:
    """Less some nodes, and perhaps with others for a part of the money. It will need repair."""
    spare, fleet = fleet - problem.least, fleet.copy()
    if not spare.any():
        return fleet
    count = int(rng.integers(1, 4 + spare.sum() // 8).clip(1, spare.sum()))
    weights = spare * rng.random(len(fleet)) ** 3
    taken = np.minimum(rng.multinomial(count, weights / weights.sum()), spare)
    fleet -= taken
    money = taken @ problem.price * rng.choice([0, 0.7, 1.0])
    if len(others := np.flatnonzero((problem.most > fleet) & (problem.price <= money))):
        added, other = np.zeros_like(fleet), rng.choice(others)
        added[other] = money // max(problem.price[other], 1e-9)
        return extended(problem, fleet, added)
    return fleet


def exchanges(problem: Problem, bound: Bound, fleet: Ints, floor: float) -> Iterator[Ints]:
    """Cheaper fleets that meet every cut. Large and small savings take turns, safest first."""
    price, now = problem.price, problem.price_of(fleet)
    thrift = bound.rows.sum(axis=0) / np.maximum(price, 1e-9)
    spare = np.flatnonzero(fleet > problem.least)
    # The bins with the most money in them, and then the worst buys.
    spare = spare[np.lexsort((thrift[spare], -(fleet * price)[spare]))][:_SOURCES]
    open_ = np.flatnonzero(problem.most > fleet)
    open_ = open_[np.lexsort((-thrift[open_], problem.is_present[open_]))][:_TARGETS]
    removals = _multisets(spare, len(fleet), 400 if len(fleet) < 60 else 30)
    additions = _multisets(open_, len(fleet), 1400 if len(fleet) < 200 else 100)
    found, strains, cost = [], [], additions @ price
    for removal in removals[(removals <= fleet - problem.least).all(axis=1)]:
        total = now - removal @ price + cost
        fleets = additions[(total < now - 1e-9) & (total > floor - 1e-9)]
        fleets = fleets[~fleets[:, removal > 0].any(axis=1)] + fleet - removal
        margins = bound.margins(fleets := fleets[problem.allows(fleets)])
        found.append(fleets[keep := (margins >= 1).all(axis=1)])
        strains.append(_strain(margins[keep]))
    fleets = np.concatenate(found)[np.argsort(np.concatenate(strains), kind="stable")]
    savings = now - fleets @ price
    tiers = [iter(fleets[savings >= x * savings.max(initial=0)]) for x in (0.9, 0.5, 0.25, 0.1, 0)]
    for tier in cycle(tiers):
        if (each := next(tier, None)) is not None:
            yield each
        elif tier is tiers[-1]:
            return


def _strain(margins: Floats) -> Floats:
    """By fleet. It rises steeply as any cut's margin nears 1."""
    found: Floats = np.exp(-8 * (np.clip(margins, 0, 20) - 1)).sum(axis=1)
    return found


def _multisets(bins: Ints, width: int, most: int) -> Ints:
    """As rows of counts: every choice of none, one, two and so on, while there are few enough."""
    chosen: list[tuple[int, ...]] = []
    for size in range(5):
        more = list(combinations_with_replacement(bins.tolist(), size))
        chosen += more
        if len(chosen) + len(more) * (len(bins) + size) // (size + 1) > most:
            break
    return np.array([np.bincount(np.array(each, int), minlength=width) for each in chosen])
