"""How far a spread constraint is from being met."""

import numpy as np

from berth.framework.kernels import Ints
from berth.framework.objects import SpreadConstraint


def excess_with_one_more(constraint: SpreadConstraint, counts: Ints, domains: Ints) -> Ints:
    """By row: how many pods would be beyond `maxSkew` with one more there, less the fewest.

    `domains` is 0 for the nodes that do not count. Those are worse than any that does.
    """
    pods = np.bincount(domains, counts).astype(np.int64)
    exists = np.bincount(domains) > 0
    exists[0] = False
    if not exists.any():
        return np.zeros_like(counts)
    has_enough = np.count_nonzero(exists) >= constraint.min_domains
    fewest = pods[exists].min() if has_enough else 0
    beyond = np.where(exists, pods - fewest - constraint.max_skew, -1)
    change = (beyond >= 0).astype(np.int64)
    if has_enough and np.count_nonzero(emptiest := exists & (pods == fewest)) == 1:
        # The minimum rises, and brings each crowded domain one pod nearer.
        change[emptiest] = -np.count_nonzero(beyond > 0)
    change[0] = 2
    excess: Ints = change[domains] - change[exists].min()
    return excess
