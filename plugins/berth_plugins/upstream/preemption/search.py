"""Finds, on every candidate node at once, the fewest and least important pods that must go."""

import zlib
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from berth.framework import Attempt, Cluster, Eviction, Pod, WhatIf
from berth.framework.kernels import Ints, SumColumn
from berth.framework.objects import NOT_STARTED, start_time
from berth_plugins.common.turns import Steps
from berth_plugins.upstream.dynamic_resources.releases import has_claims
from berth_plugins.upstream.preemption import kernels
from berth_plugins.upstream.preemption.budgets import Allowance
from berth_plugins.upstream.preemption.devices import DeviceSearch, lacks_devices
from berth_plugins.upstream.preemption.kernels import NO_PLACE

NO_VICTIMS = "No preemption victims found for incoming pod"
#: A rank above every limit.
NO_VICTIM = 2**48
# Each sum takes a table of all pods. If the filters read more, nodes are tried one at a time.
_MAX_SUMS = 16
_ROWS_AT_ONCE = 8

#: What `kernels.harm` measures. Lower is better.
Harm = tuple[int, ...]
IMPOSSIBLE: Harm = (NO_VICTIM, 0, 0, 0, 0)


def rank(pod: Pod) -> int:
    return pod.spec.priority + kernels.RANK_OFFSET


def _by_name(pod: Pod) -> int:
    return zlib.crc32(pod.key.encode())


def harm_of(
    eviction: Eviction,
    rank_of: Callable[[Pod], int] = rank,
    recency: Callable[[Pod], int] = start_time,
) -> Harm:
    ranks = [rank_of(victim) for victim in eviction.victims]
    top = max(ranks)
    starts = (recency(v) for v, each in zip(eviction.victims, ranks, strict=True) if each == top)
    return eviction.violations, top, sum(ranks) - len(ranks), len(ranks), -min(starts)


class Ranking(NamedTuple):
    """Pods that rank below `limit` may go, the lowest first. Ranks are above 0."""

    key: Hashable
    of: Callable[[Pod], int]
    limit: int
    follows_priority: bool = True
    #: Whether the nodes on which one pod's leaving is enough come last.
    prefers_several: bool = False

    @property
    def recency(self) -> Callable[[Pod], int]:
        """For ties. Pods that are only awaited go by name, as a simulation has no start times."""
        return start_time if self.follows_priority else _by_name

    def sparing(self, key: Hashable, is_spared: Callable[[Pod], bool]) -> "Ranking":
        def of(pod: Pod) -> int:
            return NO_VICTIM if is_spared(pod) else self.of(pod)

        return self._replace(key=(self.key, key), of=of)


class Lead(NamedTuple):
    """What the search found on one node. The first three fields order the nodes."""

    is_outside_sample: bool
    #: With no victims, the least that they could come to.
    harm: Harm
    lot: int
    node_name: str
    #: None if the node has to be tried by itself.
    victims: tuple[Pod, ...] | None


class Search:
    """Removes all the less important pods, then puts back each one that leaves the pod its room.

    It works on a copy of the rows' columns, and each step runs the pod's own filter kernels.
    """

    def __init__(
        self,
        cluster: Cluster,
        attempt: Attempt,
        what_if: WhatIf,
        allowance: Allowance | None,
        rows: Ints,
        ranking: Ranking,
        devices: DeviceSearch | None = None,
    ) -> None:
        self._cluster, self._rows = cluster, rows
        salt = zlib.crc32(f"{attempt.pod.key}/{attempt.number}".encode())
        self._lots = (cluster.name_hash.values[rows] ^ salt) * 0x2545F4914F6CDD1D
        self._prefers_several = ranking.prefers_several
        self._copies: dict[int, tuple[str, list[Pod]]] = {}

        table = cluster.pod_table
        ranks = table.matrix(ranking.key, ranking.of, rows)
        budget_sets, *budgets = allowance.tables(cluster, rows) if allowance else _no_budgets(ranks)
        matrices = [
            ranks,
            table.matrix(ranking.recency, ranking.recency, rows),
            budget_sets,
            *(table.matrix(column, column.amount_of, rows) for column in _sums_of(what_if)),
        ]
        depth = min(map(len, matrices))
        stacked = np.stack([each[:depth] for each in matrices])
        if not depth:
            # An empty node may reach a device that a pod elsewhere holds.
            stacked = np.zeros((len(matrices), 1, len(rows)), np.int64)
        ranks, start_times, budget_sets = stacked[:3]
        order, violates = kernels.plan_reprieves(ranks, ranking.limit, budget_sets, *budgets)
        if not ranking.follows_priority:
            ranked = np.where(order == NO_PLACE, 0, np.take_along_axis(ranks, order, 0))
            ties = np.take_along_axis(start_times, order, 0)
            order = np.take_along_axis(order, np.lexsort([ties, -ranked], 0), 0)
        order = order[(order != NO_PLACE).any(axis=1)]

        evicted = np.zeros_like(ranks)
        if len(what_if.sums) > _MAX_SUMS:
            verdicts, self._is_open = np.zeros_like(rows), np.ones(len(rows), np.bool_)
        else:
            emptied = _reprieve(what_if, order, stacked[3:], evicted)
            verdicts, self._is_open = what_if.conclude(emptied)
        evicted *= verdicts == 0
        evictable = (ranks > 0) & (ranks < ranking.limit)
        if devices is not None:
            # No sum says which devices a pod's leaving would free, so each node is tried by itself.
            found = np.unique(verdicts[verdicts != 0]).tolist()
            lacks = np.isin(verdicts, [v for v in found if lacks_devices(what_if.rejection(v))])
            if devices is DeviceSearch.LOCAL:
                holds = table.matrix(has_claims, has_claims, rows)[:depth]
                evictable[: len(holds), lacks] &= holds[:, lacks] != 0
                lacks &= evictable.any(axis=0)
            self._is_open |= lacks
            verdicts[lacks] = 0
        self._harm = kernels.harm(evicted, ranks, start_times, violates)
        self._evicted = evicted.astype(np.bool_)
        if self._is_open.any():
            is_in_order = ~violates.any(axis=0) & ranking.follows_priority
            least = _least_harm(evicted * is_in_order, evictable, ranks, start_times)
            least[kernels.RECENCY, ~is_in_order] = -NOT_STARTED
            # These are tried only to say why they will not do.
            least[:, verdicts != 0] = np.array(IMPOSSIBLE)[:, None]
            self._harm[:, self._is_open] = least[:, self._is_open]
        is_lead = self._is_open | (self._harm[kernels.VICTIMS] > 0)
        self._leads: Ints = np.flatnonzero(is_lead)
        #: For the nodes on which no eviction helps, how many give each reason.
        self.reasons = _reasons(what_if, verdicts[~is_lead])

    def last_of_sample(self, wanted: int) -> int | None:
        """The highest lot among that many candidates, or among more if none of those leaves every
        budget whole. None if it takes them all.
        """
        found = self._leads[~self._is_open[self._leads]]
        shuffled = found[np.argsort(self._lots[found])]
        (clean,) = np.nonzero(self._harm[kernels.VIOLATIONS, shuffled] == 0)
        if not len(clean) or wanted > len(shuffled):
            return None
        return int(self._lots[shuffled[max(wanted - 1, clean[0])]])

    def best_first(self, last_of_sample: int | None) -> Iterator[Lead]:
        if not len(leads := self._leads):
            return
        lots = self._lots
        is_outside = lots > (lots.max() if last_of_sample is None else last_of_sample)
        if self._prefers_several:
            is_outside |= self._harm[kernels.VICTIMS] < 2
        measures = [is_outside, *self._harm, lots]
        # The first nearly always serves, so finding it alone beats sorting them all.
        tied = leads
        for measure in measures:
            tied = tied[measure[tied] == measure[tied].min()]
        yield self._lead(tied[0], is_outside[tied[0]])
        for index in leads[np.lexsort([each[leads] for each in reversed(measures)])[1:]]:
            yield self._lead(index, is_outside[index])

    def detach(self) -> None:
        """Call it before the cluster can change."""
        self._copies = {row: self._node_at(row) for row in self._rows[self._leads].tolist()}

    def _node_at(self, row: int) -> tuple[str, list[Pod]]:
        cluster = self._cluster
        return self._copies.get(row) or (cluster.node_at(row).name, cluster.pod_table.pods(row))

    def _lead(self, index: int, is_outside: bool) -> Lead:
        name, pods = self._node_at(int(self._rows[index]))
        victims = tuple([pods[place] for place in np.flatnonzero(self._evicted[:, index])])
        harm, lot = tuple(self._harm[:, index].tolist()), int(self._lots[index])
        return Lead(bool(is_outside), harm, lot, name, None if self._is_open[index] else victims)


def fill_tables(
    cluster: Cluster,
    what_if: WhatIf,
    allowance: Allowance | None,
    rows: Ints,
    rankings: Sequence[Ranking],
) -> Steps[None]:
    """Bring up to date the tables of pods that a `Search` reads."""
    measures: list[tuple[Hashable, Callable[[Pod], int]]] = [
        *((each.recency, each.recency) for each in rankings),
        *((each.key, each.of) for each in rankings),
        *((each, each.amount_of) for each in _sums_of(what_if)),
        *([allowance.measure] if allowance else []),
    ]
    for key, measure in measures:
        stale = cluster.pod_table.unfilled(key, rows)
        # The search itself fills the last few.
        for start in range(_ROWS_AT_ONCE, len(stale), _ROWS_AT_ONCE):
            cluster.pod_table.matrix(key, measure, stale[start - _ROWS_AT_ONCE : start])
            yield


def _sums_of(what_if: WhatIf) -> Sequence[SumColumn]:
    return what_if.sums if len(what_if.sums) <= _MAX_SUMS else ()


def _no_budgets(ranks: Ints) -> tuple[Ints, ...]:
    return np.zeros_like(ranks), np.zeros(2, np.int64), *np.zeros((2, 0), np.int64)


def _reprieve(what_if: WhatIf, order: Ints, amounts: Ints, evicted: Ints) -> Ints:
    """Fill `evicted`. Returns each node's verdict with all its evictable pods gone."""
    changes = np.zeros((len(amounts), evicted.shape[1]), np.int64)
    for places in order:
        kernels.move_pods(changes, amounts, places, -1)
    emptied = what_if.verdicts(changes)
    if emptied.all():
        return emptied
    for places in order:
        kernels.move_pods(changes, amounts, places, 1)
        unwanted = np.where(what_if.verdicts(changes) != 0, places, NO_PLACE)
        kernels.move_pods(changes, amounts, unwanted, -1)
        (nodes,) = np.nonzero(unwanted != NO_PLACE)
        evicted[unwanted[nodes], nodes] = 1
    return emptied


def _least_harm(evicted: Ints, evictable: Ints, ranks: Ints, start_times: Ints) -> Ints:
    """That of one pod a node: the first in `evicted`, or else the least that could be evicted.

    A further filter can only make the first victim a more important one.
    """
    from_last = np.where(evictable, ranks, NO_VICTIM)[::-1]
    lowest = len(ranks) - 1 - from_last.argmin(axis=0)
    places = np.where(evicted.any(axis=0), evicted.argmax(axis=0), lowest)
    chosen = np.zeros_like(ranks)
    chosen[places, np.arange(len(places))] = 1
    return kernels.harm(chosen, ranks, start_times, np.zeros_like(ranks))


def _reasons(what_if: WhatIf, verdicts: Ints) -> Counter[str]:
    reasons: Counter[str] = Counter()
    for verdict, nodes in zip(*np.unique(verdicts, return_counts=True), strict=True):
        # With 0 the pod fits as it is, so something other than the filters refused the node.
        texts = what_if.rejection(int(verdict)).status.reasons if verdict else [NO_VICTIMS]
        reasons.update(dict.fromkeys(texts, int(nodes)))
    return reasons
