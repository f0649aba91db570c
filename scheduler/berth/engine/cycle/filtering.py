"""PreFilter and Filter: which nodes can take a pod, and why the others cannot."""

import numpy as np
from msgspec import Struct

from berth.engine.cycle.filter_kernels import (
    CODE_BITS,
    apply_filters,
    count_verdicts,
    start_verdicts,
)
from berth.engine.cycle.filter_overlay import FilterOverlay
from berth.engine.cycle.filters import Evaluated, check_node, decode, evaluate
from berth.engine.cycle.state import CycleState
from berth.engine.failure import crashed, refused
from berth.framework.attempt import Rejection
from berth.framework.points import Point
from berth.framework.status import Code, OnlyNodes, Status
from berth.state.cluster_state import ClusterState
from berth.state.kernel import Ints
from berth.state.node_columns import OnDemandColumn

_FEW_ROWS = 32


class Filtered(Struct):
    #: By row.
    verdicts: Ints
    feasible: int = 0
    filters: list[Evaluated] = []
    #: The verdicts that no filter's column gave. Filters' verdicts are all far above these.
    others: dict[Rejection, int] = {}
    rejections: dict[int, Rejection] = {}
    nodes_by_reason: dict[str, int] = {}
    #: The plugins that refused any node.
    plugins: dict[str, None] = {}
    #: Set if PreFilter refused them all.
    pod_rejection: Rejection | None = None
    is_narrowed: bool = False
    #: Some of the rows that only nominated pods keep it from.
    promised: list[int] = []

    def verdict_for(self, rejection: Rejection) -> int:
        return self.others.setdefault(rejection, len(self.others) + 1)

    def count(self, cluster: ClusterState) -> None:
        """Bring the counts and `cluster.feasible` in line with the verdicts."""
        found = np.empty(2 * len(self.verdicts) + 1, np.int64)
        size = count_verdicts(self.verdicts, cluster.feasible.values, found)
        self.feasible, *counts = found[:size].tolist()
        cluster.feasible.void()
        by_reason = self.nodes_by_reason = {}
        others = list(self.others)
        for verdict, nodes in zip(counts[::2], counts[1::2], strict=True):
            by_filter = verdict >> CODE_BITS
            rejection = decode(verdict, self.filters) if by_filter else others[verdict - 1]
            self.rejections[verdict] = rejection
            self.plugins[rejection.plugin] = None
            for reason in rejection.status.reasons:
                by_reason[reason] = by_reason.get(reason, 0) + nodes

    def rows_by_rejection(self) -> dict[Rejection | None, list[int]]:
        """None stands for the nodes that passed."""
        found: dict[Rejection | None, list[int]] = {}
        for verdict, rejection in [(0, None), *self.rejections.items()]:
            rows = np.flatnonzero(self.verdicts == verdict)
            found.setdefault(rejection, []).extend(rows.tolist())
        return found


def run_filters(cluster: ClusterState, state: CycleState) -> Filtered:
    """Raises what `crashed` gives if a plugin fails."""
    filtered = Filtered(np.empty(cluster.store.width, np.int64))
    names, refusal = _pre_filter(state, filtered)
    verdict = 0 if refusal is None else filtered.verdict_for(refusal)
    start_verdicts(cluster.live.values, verdict, filtered.verdicts)
    if names:
        nodes = cluster.nodes
        filtered.verdicts[[nodes[name].row for name in names if name in nodes]] = 0
    if filtered.pod_rejection is None:
        state.passed(Point.PRE_FILTER)
        _apply_filters(cluster, state, filtered)
        if cluster.nominations.by_uid:
            _hold_nominated_room(cluster, state, filtered)
    filtered.count(cluster)
    return filtered


def _pre_filter(state: CycleState, filtered: Filtered) -> tuple[frozenset[str], Rejection | None]:
    """The only nodes to try, and what refuses the others. With None, all are tried."""
    narrowed: frozenset[str] | None = None
    narrowers: list[str] = []
    for name, plugin in state.profile.pre_filter:
        try:
            answer = plugin.pre_filter(state)
        except Exception as error:
            raise crashed(Point.PRE_FILTER, name, error) from error
        if answer is None:
            continue
        if isinstance(answer, OnlyNodes):
            narrowed = answer.names if narrowed is None else narrowed & answer.names
            narrowers.append(name)
            filtered.plugins[name] = None
            if narrowed:
                continue
            answer = Status.unresolvable(_narrowed_to_nothing(narrowers))
        elif not isinstance(answer, Status) or answer.code is Code.ERROR:
            raise refused(Point.PRE_FILTER, name, answer)
        filtered.pod_rejection = Rejection(name, answer)
        return frozenset(), filtered.pod_rejection
    filtered.is_narrowed = narrowed is not None
    if (domain := state.domain) is not None:
        outside = Status.unresolvable(f"node(s) were not in {domain.name}")
        inside = domain.nodes if narrowed is None else narrowed & domain.nodes
        return inside, Rejection(state.profile.group[0][0], outside)
    if narrowed is None:
        return frozenset(), None
    reason = f"node(s) didn't satisfy plugin(s) [{' '.join(sorted(narrowers))}]"
    return narrowed, Rejection(narrowers[0], Status.unresolvable(reason))


def _apply_filters(cluster: ClusterState, state: CycleState, filtered: Filtered) -> None:
    filters, applied, since = filtered.filters, 0, state.start_timing()

    def apply_the_rest() -> int:
        slots = np.array([each.column.slot for each in filters[applied:]], np.int64)
        apply_filters(cluster.store.data, slots, applied + 1, filtered.verdicts)
        return len(filters)

    for stage, key in state.queued.signature.filters:
        if (each := evaluate(stage, key, state.pod)) is None:
            continue
        if isinstance(each.column, OnDemandColumn):
            applied = apply_the_rest()
            each.codes(filtered.verdicts == 0)
        else:
            each.codes()
        filters.append(each)
        if since is not None:
            since = state.time_plugin(Point.FILTER, stage.name, since)
    apply_the_rest()


def _hold_nominated_room(cluster: ClusterState, state: CycleState, filtered: Filtered) -> None:
    """Filter again, on the nodes that other pods have been promised, as if those were there."""
    pod, rows = state.pod, cluster.nominations.rows()
    before = filtered.verdicts[rows]
    was_filtered = (before == 0) | (before >> CODE_BITS != 0)
    rows, before = rows[was_filtered], before[was_filtered]
    if not len(rows):
        return
    overlay = FilterOverlay(cluster, pod, filtered.filters, rows)
    after = overlay.verdicts(np.zeros((len(overlay.sums), len(rows)), np.int64))
    # A filter that the overlay cannot follow keeps its say, if it comes first.
    keeps = overlay.inexact & ((after == 0) | (before >> CODE_BITS < after >> CODE_BITS))
    after[keeps] = before[keeps]
    if overlay.is_partial:
        for index in np.flatnonzero(after == 0).tolist():
            node = cluster.node_at(rows[index])
            if cluster.nominations.ahead_of(pod, node.name) and (
                rejection := check_node(cluster, pod, state.queued.signature.filters, node)
            ):
                after[index] = filtered.verdict_for(rejection)
    filtered.verdicts[rows] = after
    filtered.promised = rows[(before == 0) & (after != 0)][:_FEW_ROWS].tolist()


def _narrowed_to_nothing(plugins: list[str]) -> str:
    if len(plugins) == 1:
        return f"node(s) didn't satisfy plugin {plugins[0]}"
    return f"node(s) didn't satisfy plugin(s) [{' '.join(sorted(plugins))}] simultaneously"
