"""Finds, on every candidate node, the fewest and least important pods that must go."""

import zlib
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from berth.framework import Attempt, Cluster, Diagnosis, Eviction, Ints, Pod, Rejection, start_time
from berth_plugins.preemption import kernels
from berth_plugins.preemption.budgets import Budgets
from berth_plugins.preemption.kernels import NO_PLACE

NO_VICTIMS = "No preemption victims found for incoming pod"
#: A rank above every limit.
NO_VICTIM = 2**48
# Nodes that only Python can judge are tried one by one. Upstream too tries 100 nodes at the least.
_MAX_EXACT_NODES = 100
# Once there is a candidate, that stops after moving this many pods: about a tenth of a second.
_ENOUGH_EXACT_MOVES = 4000


def rank(pod: Pod) -> int:
    return pod.spec.priority + kernels.RANK_OFFSET


class Ranking(NamedTuple):
    """Pods that rank below `limit` may go, the lowest first. Ranks are above 0."""

    key: Hashable
    of: Callable[[Pod], int]
    limit: int
    follows_priority: bool = True

    def sparing(self, key: Hashable, is_spared: Callable[[Pod], bool]) -> "Ranking":
        def of(pod: Pod) -> int:
            return NO_VICTIM if is_spared(pod) else self.of(pod)

        return self._replace(key=(self.key, key), of=of)


class Search:
    """Removes all the less important pods, then puts back each one that leaves the pod its room.

    It works on a copy of the rows' columns, and each step runs the pod's own filter kernels.
    """

    def __init__(
        self,
        cluster: Cluster,
        attempt: Attempt,
        diagnosis: Diagnosis,
        budgets: Budgets,
        rows: Ints,
        ranking: Ranking,
    ) -> None:
        self._cluster, self._diagnosis, self._rows = cluster, diagnosis, rows
        #: For the nodes on which no eviction helps, how many give each reason.
        self.reasons: Counter[str] = Counter()
        salt = zlib.crc32(f"{attempt.pod.key}/{attempt.number}".encode())
        self._lots = (cluster.name_hash.values[rows] ^ salt) * 0x2545F4914F6CDD1D

        table, self._what_if = cluster.pod_table, diagnosis.what_if(rows)
        ranks = table.matrix(ranking.key, ranking.of, rows)
        matrices = [
            ranks,
            table.matrix(start_time, start_time, rows),
            budgets.sets_at(rows, len(ranks)),
            *(table.matrix(column, column.amount_of, rows) for column in self._what_if.sums),
        ]
        depth = min(map(len, matrices))
        stacked = np.stack([each[:depth] for each in matrices])
        ranks, start_times, budget_sets = stacked[:3]
        order, violates = kernels.plan_reprieves(
            ranks, ranking.limit, budget_sets, *budgets.tables()
        )
        if not ranking.follows_priority:
            ranked = np.where(order == NO_PLACE, 0, np.take_along_axis(ranks, order, 0))
            order = np.take_along_axis(order, np.argsort(-ranked, 0, kind="stable"), 0)
        self._order = order[(order != NO_PLACE).any(axis=1)]
        self._evicted = np.zeros_like(ranks)

        verdicts = self._reprieve_everywhere(stacked[3:])
        fits = (verdicts == 0) & ~self._what_if.inexact
        self._count_refusals(verdicts[~self._what_if.inexact])
        self._evicted *= fits
        self._reprieve_one_by_one(verdicts, fits)
        self._harm = kernels.harm(self._evicted, ranks, start_times, violates)
        has_victims = self._harm[kernels.VICTIMS] > 0
        # The pod fits as it is, so something other than the filters refused the node.
        self.reasons += Counter({NO_VICTIMS: int((fits & ~has_victims).sum())})
        self._candidates: Ints = np.flatnonzero(has_victims)

    def keep_sample(self, wanted: int) -> None:
        """Keep that many candidates, or more if none of those leaves every budget whole."""
        shuffled = self._candidates[np.argsort(self._lots[self._candidates])]
        (clean,) = np.nonzero(self._harm[kernels.VIOLATIONS, shuffled] == 0)
        self._candidates = shuffled[: max(wanted, clean[0] + 1) if len(clean) else None]

    def best_first(self) -> Iterator[Eviction]:
        # The first nearly always serves, so finding it alone beats sorting them all.
        remaining = self._candidates
        while len(remaining):
            tied = remaining
            for measure in (*self._harm, self._lots):
                tied = tied[measure[tied] == measure[tied].min()]
            index = int(tied[0])
            remaining = remaining[remaining != index]
            row = int(self._rows[index])
            pods = self._cluster.pod_table.pods(row)
            victims = tuple(pods[place] for place in np.flatnonzero(self._evicted[:, index]))
            violations = int(self._harm[kernels.VIOLATIONS, index])
            yield Eviction(self._cluster.node_at(row).name, victims, violations)

    def _reprieve_everywhere(self, amounts: Ints) -> Ints:
        """Fill `_evicted`. Returns each node's verdict with all its evictable pods gone."""
        changes = np.zeros((len(amounts), len(self._rows)), np.int64)
        for places in self._order:
            kernels.move_pods(changes, amounts, places, -1)
        emptied = self._what_if.verdicts(changes)
        if emptied.all():
            return emptied
        for places in self._order:
            kernels.move_pods(changes, amounts, places, 1)
            unwanted = np.where(self._what_if.verdicts(changes) != 0, places, NO_PLACE)
            kernels.move_pods(changes, amounts, unwanted, -1)
            (nodes,) = np.nonzero(unwanted != NO_PLACE)
            self._evicted[unwanted[nodes], nodes] = 1
        return emptied

    def _count_refusals(self, verdicts: Ints) -> None:
        for verdict, nodes in zip(
            *np.unique(verdicts[verdicts != 0], return_counts=True), strict=True
        ):
            self._count(self._what_if.rejection(int(verdict)), int(nodes))

    def _count(self, rejection: Rejection, nodes: int = 1) -> None:
        self.reasons.update(dict.fromkeys(rejection.status.reasons, nodes))

    def _reprieve_one_by_one(self, verdicts: Ints, fits: NDArray[np.bool_]) -> None:
        (inexact,) = np.nonzero(self._what_if.inexact)
        likeliest_first = inexact[np.lexsort((self._lots[inexact], verdicts[inexact] != 0))]
        moves, found = 0, bool(fits.any())
        for tried, index in enumerate(likeliest_first.tolist()):
            node = self._cluster.node_at(self._rows[index])
            if tried >= _MAX_EXACT_NODES or (found and moves > _ENOUGH_EXACT_MOVES):
                self._count(self._diagnosis.of(node))
                continue
            pods = self._cluster.pod_table.pods(node.row)
            gone = {p: pods[p] for p in self._order[:, index].tolist() if p != NO_PLACE}
            moves += len(gone)
            if rejection := self._diagnosis.check(node, gone.values()):
                self._count(rejection)
                continue
            for place in list(gone):
                pod = gone.pop(place)
                moves += len(gone)
                if self._diagnosis.check(node, gone.values()):
                    gone[place] = pod
            self._evicted[list(gone), index] = 1
            fits[index] = found = True


def harm_of(eviction: Eviction) -> tuple[int, ...]:
    """What `kernels.harm` measures, for an eviction that an extender may have changed."""
    ranks = [rank(victim) for victim in eviction.victims]
    top = max(ranks)
    earliest = min(start_time(victim) for victim in eviction.victims if rank(victim) == top)
    return eviction.violations, top, sum(ranks) - len(ranks), len(ranks), -earliest
