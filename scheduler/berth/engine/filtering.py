"""PreFilter and Filter: which nodes can take a pod, and why the others cannot."""

from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np

from berth.engine.cycle import Cycle
from berth.engine.failure import crashed, refused
from berth.engine.filter_kernels import (
    CODE_BITS,
    CODE_MASK,
    apply_filters,
    count_verdicts,
    start_verdicts,
)
from berth.engine.stages import Plan, Stage
from berth.framework.attempt import Rejection
from berth.framework.points import Point
from berth.framework.status import Code, OnlyNodes, Status
from berth.state.cluster import ClusterState
from berth.state.kernel import Ints
from berth.state.node_columns import OnDemandColumn
from berth.state.store import Column

# Filters count from position 1, so no filter gives this verdict.
_BY_PRE_FILTER = 1

Evaluated = tuple[Stage, Hashable, Plan]


@dataclass(slots=True)
class Filtered:
    """The outcome. `Filtering.verdicts` and `cluster.feasible` hold it node by node."""

    feasible: int = 0
    rejections: dict[int, Rejection] = field(default_factory=dict)
    nodes_by_reason: dict[str, int] = field(default_factory=dict)
    #: The plugins that refused any node.
    plugins: dict[str, None] = field(default_factory=dict)
    #: Set if PreFilter refused them all.
    pod_rejection: Status | None = None

    def record(self, verdict: int, rejection: Rejection, nodes: int) -> None:
        self.rejections[verdict] = rejection
        self.plugins[rejection.plugin] = None
        for reason in rejection.status.reasons:
            self.nodes_by_reason[reason] = self.nodes_by_reason.get(reason, 0) + nodes


class Filtering:
    def __init__(self, cluster: ClusterState) -> None:
        self._cluster = cluster
        self.verdicts = Column(cluster.store)

    def run(self, cycle: Cycle) -> Filtered:
        cluster = self._cluster
        outcome = Filtered()
        narrowed, refusal = self._pre_filter(cycle, outcome)
        self._start(narrowed)
        evaluated: list[Evaluated] = []
        if outcome.pod_rejection is None:
            cycle.passed(Point.PRE_FILTER)
            evaluated = self._apply_filters(cycle)

        outcome.feasible, *counts = count_verdicts(
            self.verdicts.values, cluster.feasible.values
        ).tolist()
        cluster.feasible.void()
        for verdict, nodes in zip(counts[::2], counts[1::2], strict=True):
            rejection = refusal if verdict == _BY_PRE_FILTER else None
            outcome.record(verdict, rejection or _decode(verdict, evaluated), nodes)
        return outcome

    def _pre_filter(
        self, cycle: Cycle, outcome: Filtered
    ) -> tuple[frozenset[str] | None, Rejection | None]:
        """The only nodes worth trying, if any plugin names some, and what to say of the rest."""
        narrowed: frozenset[str] | None = None
        narrowers: list[str] = []
        for name, pre_filter in cycle.profile.pre_filter:
            try:
                answer = pre_filter(cycle)
            except Exception as error:
                raise crashed(Point.PRE_FILTER, name, error) from error
            if answer is None:
                continue
            if isinstance(answer, OnlyNodes):
                narrowed = answer.names if narrowed is None else narrowed & answer.names
                narrowers.append(name)
                if narrowed:
                    continue
                outcome.plugins.update(dict.fromkeys(narrowers))
                answer = Status.unresolvable(_narrowed_to_nothing(narrowers))
            elif not isinstance(answer, Status) or answer.code is Code.ERROR:
                raise refused(Point.PRE_FILTER, name, answer)
            outcome.pod_rejection = answer
            return frozenset(), Rejection(name, answer)
        if narrowed is None:
            return None, None
        outcome.plugins.update(dict.fromkeys(narrowers))
        reason = f"node(s) didn't satisfy plugin(s) [{' '.join(sorted(narrowers))}]"
        return narrowed, Rejection(narrowers[0], Status.unresolvable(reason))

    def _start(self, narrowed: frozenset[str] | None) -> None:
        cluster, verdicts = self._cluster, self.verdicts.values
        start_verdicts(cluster.live.values, 0 if narrowed is None else _BY_PRE_FILTER, verdicts)
        for name in narrowed or ():
            if (node := cluster.nodes.get(name)) is not None:
                verdicts[node.row] = 0

    def _apply_filters(self, cycle: Cycle) -> list[Evaluated]:
        evaluated: list[Evaluated] = []
        unapplied: list[int] = []
        since = cycle.clock()
        for stage, key in cycle.entry.keys.filters:
            try:
                plan = stage.plan(key, cycle.pod)
                if (column := plan.column) is None:
                    continue
                if isinstance(column, OnDemandColumn):
                    self._apply(unapplied, len(evaluated))
                    column.refresh_where(self.verdicts.values == 0)
                else:
                    column.refresh()
            except Exception as error:
                raise crashed(Point.FILTER, stage.name, error) from error
            evaluated.append((stage, key, plan))
            unapplied.append(column.slot)
            since = cycle.time_plugin(Point.FILTER, stage.name, since)
        self._apply(unapplied, len(evaluated))
        cycle.decision.evaluated[Point.FILTER] = tuple([stage.name for stage, _, _ in evaluated])
        return evaluated

    def _apply(self, slots: list[int], last_position: int) -> None:
        columns: Ints = np.array(slots, np.int64)
        first_position = last_position - len(slots) + 1
        apply_filters(self._cluster.store.data, columns, first_position, self.verdicts.values)
        slots.clear()


def _decode(verdict: int, evaluated: list[Evaluated]) -> Rejection:
    stage, key, plan = evaluated[(verdict >> CODE_BITS) - 1]
    try:
        status = stage.status(plan, key, verdict & CODE_MASK)
    except Exception as error:
        raise crashed(Point.FILTER, stage.name, error) from error
    if status.code is Code.ERROR:
        raise refused(Point.FILTER, stage.name, status)
    return Rejection(stage.name, status)


def _narrowed_to_nothing(plugins: list[str]) -> str:
    if len(plugins) == 1:
        return f"node(s) didn't satisfy plugin {plugins[0]}"
    return f"node(s) didn't satisfy plugin(s) [{' '.join(sorted(plugins))}] simultaneously"
