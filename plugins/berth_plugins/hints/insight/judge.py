"""How many of a workload's pods stand where a rule wants them. See docs/internals/algorithms.md."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from berth.framework import Cluster, Pod
from berth.framework.kernels import Ints
from berth_plugins.common.node_facts import is_work
from berth_plugins.common.recent_columns import RecentColumns
from berth_plugins.hints.costs import CoreCosts
from berth_plugins.hints.insight.cases import Case, Cases, by_domain
from berth_plugins.hints.insight.cohorts import Cohort
from berth_plugins.hints.insight.doubts import Doubt
from berth_plugins.hints.precedence import LIMITS
from berth_plugins.hints.rules import PACKED, SLACK, Rule
from berth_plugins.hints.usable import Flags

_LOADS = ("cpu", "memory", "pods")


class Tally(NamedTuple):
    #: A fraction, if pods of several cohorts share the blame for a crowded domain.
    met: float = 0
    judged: int = 0
    #: Why no pod was judged.
    note: str = ""

    @property
    def share(self) -> float | None:
        return self.met / self.judged if self.judged else None


def whole_pods(met: float) -> int:
    # Thirds that add up to a whole pod must not be rounded down.
    return int(met + 1e-6)


_UNSEEN = Tally(note="it depends on pods that you may not list")


class Judge:
    """For one survey. With `is_whole` false, some namespaces' pods are missing from `cluster`."""

    def __init__(self, cluster: Cluster, costs: CoreCosts, *, is_whole: bool = True) -> None:
        self._cluster, self._costs, self._is_whole = cluster, costs, is_whole
        self._cases = Cases(cluster, RecentColumns(cluster))

    def tally(self, cohort: Cohort, rule: Rule) -> Tally:
        return deque(self.running_tally(cohort, rule), 1)[0]

    def running_tally(self, cohort: Cohort, rule: Rule) -> Iterator[Tally]:
        """The last is the result, for the cluster as it was when the first was asked for."""
        placements, nodes = self._cluster.placements, self._cluster.nodes
        present = (placements[uid].node_name for uid in cohort.placed if uid in placements)
        rows = np.array([nodes[name].row for name in present if name in nodes], np.int64)
        case = self._cases.of(cohort, rule) if rows.size else "no pod has a node"
        if isinstance(case, str):
            yield Tally(note=case)
        elif isinstance(found := self._first_look(case, rows), Tally):
            yield found
        else:
            yield from self._settle(case, found)

    def _first_look(self, case: Case, rows: Ints) -> Tally | Doubt:
        rule, pod = case.rule, case.cohort.sample
        match rule.action:
            case "prefer" | "avoid":
                is_met = self._cases.misses(case) == 0
                return _beyond(rows, is_met, is_met)
            case "near" | "away":
                return self._by_workload(case, rows)
            case "spread" | "together" | "cap" | "floor" | "split":
                return self._by_replicas(case, rows)
            case "order":
                return self._order(case, rows)
            case _ if not self._is_whole:
                return _UNSEEN
            case "alone":
                return Tally(int((self._cases.counts(case)[rows] == is_work(pod)).sum()), rows.size)
        by_nodes = {"balance": self._balance, "pack": self._pack, "cheap": self._cheap}
        return by_nodes[rule.action](pod, rows)

    def _settle(self, case: Case, doubt: Doubt) -> Iterator[Tally]:
        """A pod does not fail a rule by staying where a rule that comes first needs it."""
        cases, limits, others = self._cases, [], []
        for bound in (cases.of(case.cohort, each) for each in case.bounding):
            if isinstance(bound, str):
                continue
            if bound.rule.action in LIMITS:
                replicas = cases.counts(bound)
                allowance = cases.allowance(bound, replicas, int(replicas.sum()))
                limits.append((allowance, allowance.held(replicas)))
            elif bound.rule.action == "alone":
                np.minimum(doubt.room, cases.counts(bound) == 0, out=doubt.room)
            elif isinstance(other := self._first_look(bound, doubt.homes), Doubt):
                others.append(other)
        met = doubt.judged
        if limits or case.rule.action == "order":
            for fails in doubt.failures(cases.usable(case.cohort.sample), limits, others):
                met -= fails
                yield Tally(met, doubt.judged)
        else:
            met -= doubt.movable() if doubt.is_wrong is None else doubt.homes.size
        yield Tally(met, doubt.judged)

    def _by_workload(self, case: Case, rows: Ints) -> Tally | Doubt:
        rule, itself = case.rule, case.counts_itself
        if self._is_unseen(rule):
            return Tally(note=f"no pod of the namespace {rule.namespace} could be listed")
        on_nodes, domains = self._cases.counts(case), self._cases.domains(case)
        if rule.action == "near" and on_nodes.sum() <= itself:
            return Tally(note=f"no {'other ' * itself}pod of {rule.workload} has a node")
        counts = by_domain(on_nodes, domains)[domains]
        is_met = ((counts > itself) == (rule.action == "near")) & (domains != 0)
        is_wanted = ((counts > 0) == (rule.action == "near")) & (domains != 0)
        return _beyond(rows, is_met, is_wanted, domains)

    def _is_unseen(self, rule: Rule) -> bool:
        is_partial = not self._is_whole and rule.namespace is not None
        return is_partial and not self._cluster.label_sets(rule.namespace or "")

    def _by_replicas(self, case: Case, rows: Ints) -> Tally | Doubt:
        rule, cases = case.rule, self._cases
        replicas = cases.counts(case)
        # A cap with a count is the one rule about domains that a lone replica meets in earnest.
        if replicas.sum() < 2 and rule.level and not (rule.action == "cap" and rule.count):
            return Tally(note="only one replica has a node")
        if rule.action == "together":
            counts = by_domain(replicas, domains := cases.domains(case))
            is_met = (domains == counts.argmax()) & (domains != 0)
            return _beyond(rows, is_met, counts[domains] >= max(counts.max(), 1), domains)
        allowance = cases.allowance(case, replicas, int(replicas.sum()))
        held, homes = allowance.held(replicas), allowance.groups[rows]
        if rule.action == "spread":
            open_domains = allowance.groups[cases.usable(case.cohort.sample) | (replicas > 0)]
            if np.count_nonzero(np.bincount(open_domains)[1:]) < 2:
                return Tally(note=f"it may use only one {rule.level}")
        seated = allowance.seated(held)[homes] / np.maximum(held[homes], 1)
        return Tally(float(seated.sum()), rows.size)

    def _order(self, case: Case, rows: Ints) -> Tally | Doubt:
        ranks, room = self._cases.misses(case), self._cases.room(case.cohort.sample)
        homes, is_unlisted = rows[ranks[rows] > 0], ranks == len(case.rule.choices)
        if not (self._is_whole or is_unlisted[homes].all()):
            return _UNSEEN
        return Doubt(rows.size, homes, ranks, ranks, room, is_unlisted)

    def _balance(self, pod: Pod, rows: Ints) -> Doubt:
        peers, load = self._cases.usable(pod), self._load()
        peers[rows] = True
        limit = load[peers].mean() + SLACK
        return _beyond(rows, self._load(without=pod) <= limit, load <= limit)

    def _pack(self, pod: Pod, rows: Ints) -> Doubt:
        load = self._load()
        ranks = np.argsort(np.argsort(-load, kind="stable"))
        return Doubt(rows.size, rows[load[rows] < PACKED], ranks, ranks, self._cases.room(pod))

    def _cheap(self, pod: Pod, rows: Ints) -> Tally | Doubt:
        costs = self._cases.values(self._costs.column()).astype(np.float64)
        if not (homes := rows[costs[rows] > 0]).size:
            return Tally(note="its nodes have no price")
        if costs[costs > 0].min() == costs.max():
            return Tally(note="no node is known to be cheaper than another")
        room = np.where(costs > 0, self._cases.room(pod), 0)
        return Doubt(homes.size, homes, costs, costs * (1 - SLACK), room)

    def _load(self, without: Pod | None = None) -> NDArray[np.float64]:
        """The share that is requested of whichever resource a node has least left of."""
        less = {**without.requests, "pods": 1} if without else {}
        shares = []
        for name in _LOADS:
            allocatable, requested = self._cases.amounts(name)
            shares.append((requested - less.get(name, 0)) / np.maximum(allocatable, 1))
        load: NDArray[np.float64] = np.max(shares, axis=0)
        return load


def _beyond(rows: Ints, is_met: Flags, is_wanted: Flags, domains: Ints | None = None) -> Doubt:
    """The pods that are not where `is_met`, whether or not the wanted nodes have room."""
    ranks, bars = np.where(is_wanted, 0, 1), np.where(is_met, 0, 1)
    return Doubt(rows.size, rows[~is_met[rows]], ranks, bars, 0 * ranks, ~is_met, domains)
