"""How many replicas each group of nodes may hold under a spread, a cap, a floor or a split."""

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from berth.framework.kernels import Ints
from berth_plugins.hints.rules import Nodes, Rule
from berth_plugins.hints.usable import Flags


class Allowance(NamedTuple):
    """Each group has seats of its own, and may take some more from a pool that all share."""

    #: By row. Group 0 has the nodes that are in no domain, or that the rule does not name.
    groups: Ints
    #: These two are by group.
    own: Ints
    extra: Ints
    pool: int = 0
    #: Whether two replicas too many in one domain are worse than one in each of two.
    is_graded: bool = False

    def held(self, replicas: Ints) -> Ints:
        return np.bincount(self.groups, replicas, self.own.size).astype(np.int64)

    def seated(self, held: Ints) -> NDArray[np.float64]:
        """By group, how many could stay while the fewest moved. A short pool is shared out."""
        more = self._from_pool(held)
        share = min(self.pool / max(int(more.sum()), 1), 1.0)
        seated: NDArray[np.float64] = np.minimum(held, self.own) + more * share
        return seated

    def misses(self, held: Ints) -> Ints:
        """By row, 0 where one more replica would find a seat."""
        seats = self.own + self.extra * (self._from_pool(held).sum() < self.pool)
        over: Ints = np.maximum(held + 1 - seats, 0)
        if not self.is_graded:
            return np.minimum(over, 1)[self.groups]
        over[0] = held.sum() + 1
        return over[self.groups]

    def _from_pool(self, held: Ints) -> Ints:
        more: Ints = np.clip(held - self.own, 0, self.extra)
        return more


def over_domains(rule: Rule, domains: Ints, is_open: Flags, total: int) -> Allowance:
    """For a rule with a level. `is_open` has the nodes whose domains are there to be used."""
    named = np.ones(int(domains.max()) + 1, np.int64)
    named[0] = 0
    choices = max(int(np.count_nonzero(np.bincount(domains[is_open])[1:])), 1)
    if rule.action == "spread":
        each, spare = divmod(total, choices)
        return Allowance(domains, each * named, named, spare)
    if rule.action == "floor":
        spare = max(total - (rule.count or 0), 0)
        return Allowance(domains, named, np.full_like(named, total), spare)
    most = rule.count or max(_part(rule, total), 1)
    if rule.percent and most * choices < total:
        # No three replicas can be half in each of two zones.
        most = _part(rule, total, round_up=True)
    return Allowance(domains, most * named, 0 * named, is_graded=True)


def on_nodes(rule: Rule, selected: Ints, total: int) -> Allowance:
    """For a cap or a floor with a label."""
    limit = min(rule.count or _part(rule, total, round_up=rule.action == "floor"), total)
    own = [total, limit] if rule.action == "cap" else [total - limit, total]
    return Allowance(selected, np.array(own), np.zeros(2, np.int64))


def of_split(choices: Sequence[Nodes], numbers: Ints, total: int) -> Allowance:
    own, extra = np.zeros((2, len(choices) + 1), np.int64)
    for number, each in enumerate(choices, 1):
        own[number] = min(each.count or 0, total - own.sum())
    rest = total - int(own.sum())
    if not (shares := {n: each.share or 1 for n, each in enumerate(choices, 1) if not each.count}):
        return Allowance(numbers, own, extra + total, rest)
    # Sainte-Laguë, as in scoring, from a start that it is sure to pass. A tie may go either way.
    whole = sum(shares.values())
    seats = {n: max(rest * share // whole - len(shares), 0) for n, share in shares.items()}
    while True:
        claims = {n: Fraction(share, 2 * seats[n] + 1) for n, share in shares.items()}
        best, spare = max(claims.values()), rest - sum(seats.values())
        if len(tied := [n for n in claims if claims[n] == best]) > spare:
            own[list(seats)], extra[tied] = list(seats.values()), 1
            return Allowance(numbers, own, extra, spare)
        seats |= {n: seats[n] + 1 for n in tied}


def _part(rule: Rule, total: int, *, round_up: bool = False) -> int:
    return ((rule.percent or 0) * total + 99 * round_up) // 100
