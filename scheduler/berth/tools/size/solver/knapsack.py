"""The most valuable set of pods that one node can take, by branch and bound."""

from typing import NamedTuple

import numpy as np

from berth.state.kernel import Ints, compiled
from berth.tools.size.solver.problem import Floats, Mask, Problem

_SLIGHTLY_MORE = 1 + 1e-9


class Fillings(NamedTuple):
    """By bin."""

    #: The best that was found, as pods by class.
    patterns: Ints
    values: Floats
    #: What no pattern exceeds. It is the value itself if the search ran to its end.
    ceilings: Floats


def fill(problem: Problem, values: Floats, steps: int, limit: Ints | None = None) -> Fillings:
    """`values` is a pod's worth by class, or by bin and class. Each bin gets about `steps`."""
    limit = problem.limit if limit is None else limit
    bins = len(limit)
    found = Fillings(np.zeros_like(limit), np.zeros(bins), np.zeros(bins))
    worth = np.broadcast_to(values, limit.shape)
    has_rival = problem.conflicts.sum(axis=1) > problem.conflicts.diagonal()
    # One type is often the same in every zone.
    first: dict[tuple[bytes, ...], int] = {}
    for each in np.flatnonzero(limit.any(axis=1)).tolist():
        key = worth[each].tobytes(), limit[each].tobytes(), problem.room[each].tobytes()
        if (twin := first.setdefault(key, each)) != each:
            for column in found:
                column[each] = column[twin]
        elif len(classes := np.flatnonzero((worth[each] > 0) & (limit[each] > 0))):
            found.values[each], found.ceilings[each] = _fill_one(
                classes,
                worth[each, classes],
                limit[each, classes],
                problem.need,
                problem.room[each].copy(),
                problem.conflicts,
                has_rival[classes],
                steps,
                found.patterns[each],
            )
    return found


@compiled()
def _merge_resources(value: Floats, most: Ints, share: Floats, rounds: int) -> tuple[Floats, float]:
    """Any weighted mean of the resources gives a ceiling. This looks for the lowest."""
    resources = share.shape[1]
    mix, best, ceiling = np.full(resources, 1 / resources), np.zeros(resources), np.inf
    for turn in range(resources + rounds):
        weights = mix.copy()
        if turn < resources:
            weights[:] = 0
            weights[turn] = 1
        size = np.zeros(len(value))
        for item in range(len(value)):
            for resource in range(resources):
                size[item] += share[item, resource] * weights[resource]
        used, left, total = np.zeros(resources), 1.0, 0.0
        for item in np.argsort(size / value):
            count = most[item] if most[item] * size[item] <= left else left / size[item]
            total += count * value[item]
            for resource in range(resources):
                used[resource] += count * share[item, resource]
            left -= count * size[item]
            if count < most[item]:
                break
        if total < ceiling:
            best, ceiling = weights, total
        if turn >= resources:
            for resource in range(resources):
                mix[resource] *= np.exp(min(used[resource] - 1, 1) * 3 / (3 + turn - resources))
            mix /= mix.sum()
    return best, ceiling


@compiled(allocates=False)
def _fitting(need: Ints, of_class: int, free: Ints, most: int) -> int:
    for resource in range(len(free)):
        if need[of_class, resource] * float(most) > free[resource]:
            most = min(most, free[resource] // need[of_class, resource])
    return most


@compiled("UniTuple(f8, 2)(i8[:], f8[:], i8[:], i8[:, :], i8[:], b1[:, :], b1[:], i8, i8[:])")
def _fill_one(
    classes: Ints,
    value: Floats,
    most: Ints,
    need: Ints,
    free: Ints,
    conflicts: Mask,
    has_rival: Mask,
    steps: int,
    pattern: Ints,
) -> tuple[float, float]:
    items, resources = len(classes), len(free)
    whole, share, size = np.maximum(free, 1), np.zeros((items, resources)), np.zeros(items)
    for item in range(items):
        for resource in range(resources):
            share[item, resource] = need[classes[item], resource] / whole[resource]
    weights, ceiling = _merge_resources(value, most, share, min(40, 3 + steps // (200 * items)))
    for item in range(items):
        for resource in range(resources):
            size[item] += share[item, resource] * weights[resource]
    order = np.argsort(size / value)
    # `barred` counts, for each item, the pods taken that it may not be beside.
    taken, barred = np.zeros(items, np.int64), np.zeros(items, np.int64)
    total, best, level = 0.0, 0.0, 0
    while True:
        # What the items from this level on could add at most, if pods could be split.
        left, hope = 0.0, total
        for resource in range(resources):
            left += weights[resource] * free[resource] / whole[resource]
        for item in order[level:]:
            steps -= 1
            count = 0 if barred[item] else _fitting(need, classes[item], free, most[item])
            if count * size[item] > left:
                hope += left / size[item] * value[item]
                break
            hope, left = hope + count * value[item], left - count * size[item]
        while hope > best * _SLIGHTLY_MORE and level < items:
            item, level, steps = order[level], level + 1, steps - 1
            count = 0 if barred[item] else _fitting(need, classes[item], free, most[item])
            if count:
                taken[item], total = count, total + count * value[item]
                for resource in range(resources):
                    free[resource] -= count * need[classes[item], resource]
                for other in order[level if has_rival[item] else items :]:
                    barred[other] += count * conflicts[classes[item], classes[other]]
        if total > best:
            best = total
            for item in range(items):
                pattern[classes[item]] = taken[item]
        while level > 0 and not taken[order[level - 1]]:
            level -= 1
        if level == 0 or best * _SLIGHTLY_MORE >= ceiling:
            return best, best * _SLIGHTLY_MORE
        if steps <= 0:
            return best, ceiling * _SLIGHTLY_MORE
        item = order[level - 1]
        taken[item], total = taken[item] - 1, total - value[item]
        for resource in range(resources):
            free[resource] += need[classes[item], resource]
        for other in order[level if has_rival[item] else items :]:
            barred[other] -= conflicts[classes[item], classes[other]]
