"""PreScore, Score and Combine: how the feasible nodes rank."""

from array import array
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from berth.engine.cycle.score_kernels import (
    HIGHEST,
    LOWEST,
    WEIGHT,
    ZEROS,
    best_rows,
    describe,
    feasible_rows,
    find_ranges,
    normalized_scores,
    sum_scores,
)
from berth.engine.cycle.state import CycleState
from berth.engine.decision import Candidate
from berth.engine.failure import crashed, refused
from berth.engine.profile.stage import Stage
from berth.framework.points import Combined, Normalize, Point
from berth.framework.status import Status
from berth.model.pod import Pod
from berth.state.cluster_state import ClusterState
from berth.state.kernel import Ints
from berth.state.node_columns import OnDemandColumn
from berth.state.nodes import stable_hashes
from berth.state.store import Column

_MAX_EMPHASIS = 1000


def salts_of(seed: int, pods: Sequence[Pod], draws: Sequence[int]) -> Ints:
    """What breaks ties between nodes. A pod gets another once a node has failed it."""
    pairs = zip(pods, draws, strict=True)
    return stable_hashes([f"{seed}/{pod.key}/{draw}" for pod, draw in pairs])


class Scores:
    """The totals of the nodes in `cluster.feasible`. They hold until the cluster changes.

    Raises what `crashed` gives if a plugin fails.
    """

    def __init__(
        self, cluster: ClusterState, state: CycleState, by_extender: Mapping[str, dict[str, int]]
    ) -> None:
        self._cluster, self._state, self._by_extender = cluster, state, by_extender
        self.landmarks: dict[str, dict[str, int]] | None = None
        self._figures: Mapping[str, NDArray[np.float64]] = {}
        self._pre_score()
        # A column keeps its slot only while something refers to it.
        self.names, self._scorers, self._columns = self._evaluate()
        data, feasible = cluster.store.data, cluster.feasible.values
        #: By row.
        self.totals = np.empty_like(feasible)
        if (offender := find_ranges(data, self._scorers, feasible)) >= 0:
            lowest, highest = self._scorers[offender, [LOWEST, HIGHEST]]
            problem = f"it gave scores from {lowest} to {highest}, and they must be 0 to 100"
            raise refused(Point.SCORE, self.names[offender], Status.error(problem))
        if state.profile.combine:
            self._combine()
        else:
            sum_scores(data, self._scorers, self.totals)
        for by_node in by_extender.values():
            for name, score in by_node.items():
                if (node := cluster.nodes.get(name)) is not None:
                    self.totals[node.row] += score

    def best(self, count: int, seed: int) -> list[Candidate]:
        cluster, rows = self._cluster, np.empty(count, np.int64)
        (salt,) = salts_of(seed, [self._state.pod], [self._state.queued.draw])
        best_rows(self.totals, cluster.feasible.values, cluster.name_hash.values, salt, rows)
        return self.at(rows)

    def at(self, rows: Ints) -> list[Candidate]:
        lines = np.empty((len(rows), len(self.names) + 2), np.int64)
        describe(self._cluster.store.data, self._scorers, self.totals, rows, lines)
        found = []
        for row, total, *weighted in lines.tolist():
            node, scores = (
                self._cluster.rows.names[row],
                dict(zip(self.names, weighted, strict=True)),
            )
            for extender, by_node in self._by_extender.items():
                scores[extender] = by_node.get(node, 0)
            found.append(Candidate(node, total, scores, self._figures_at(row)))
        return found

    def _figures_at(self, row: int) -> dict[str, float] | None:
        if not self._figures:
            return None
        place = self._rows.searchsorted(row)
        return {name: round(each.item(place), 4) for name, each in self._figures.items()}

    def _pre_score(self) -> None:
        state = self._state
        for name, plugin in state.profile.pre_score:
            try:
                status = plugin.pre_score(state)
            except Exception as error:
                raise crashed(Point.PRE_SCORE, name, error) from error
            if status is not None:
                raise refused(Point.PRE_SCORE, name, status)
        if state.profile.pre_score:
            state.passed(Point.PRE_SCORE)

    def _evaluate(self) -> tuple[tuple[str, ...], Ints, list[Column]]:
        names: list[str] = []
        fields: list[int] = []
        columns: list[Column] = []
        state, cluster = self._state, self._cluster
        since = state.start_timing()
        for stage, key in state.queued.signature.scorers:
            mode, weight = stage.plugin.normalize, stage.weight
            try:
                if stage.by_attempt and (scored := stage.by_attempt.score_attempt(state)):
                    column: Column | None = scored[0]
                    weight = max(round(weight * min(scored[1], _MAX_EMPHASIS)), 1)
                else:
                    column = stage.opinion(key, state.pod).column if stage.has_opinions else None
                if column is None:
                    continue
                if column.lazy:
                    column.refresh()
                elif isinstance(column, OnDemandColumn):
                    column.refresh_where(cluster.feasible.values)
                if stage.normalizer is not None:
                    column, mode = self._normalized_by_plugin(stage, column), Normalize.NONE
            except Exception as error:
                raise crashed(Point.SCORE, stage.name, error) from error
            names.append(stage.name)
            columns.append(column)
            fields += (ZEROS if column is cluster.zeros else column.slot, mode, weight, 0, 0)
            if since is not None:
                since = state.time_plugin(Point.SCORE, stage.name, since)
        return tuple(names), np.frombuffer(array("q", fields), np.int64).reshape(-1, 5), columns

    def _normalized_by_plugin(self, stage: Stage, raw: Column) -> Column:
        assert stage.normalizer is not None
        rows = feasible_rows(self._cluster.feasible.values)
        scores = stage.normalizer.normalize_scores(self._state, raw.values[rows])
        column = Column(raw.store)
        column.values[rows] = scores
        return column

    def _combine(self) -> None:
        """Fill the totals by the profile's Combine plugin, and keep its working."""
        ((name, plugin),) = self._state.profile.combine
        weights = self._scorers[:, WEIGHT]
        self._rows = rows = feasible_rows(self._cluster.feasible.values)
        scores = normalized_scores(self._cluster.store.data, self._scorers, rows)
        try:
            found = plugin.combine_scores(scores, weights.copy())
            totals, landmarks, figures = found if isinstance(found, Combined) else (found, {}, {})
            if any(np.shape(each) != rows.shape for each in (totals, *figures.values())):
                raise ValueError(f"it must give one total for each of {rows.size} nodes")
            self.totals[rows] = totals
            self._figures = {label: np.asarray(each) for label, each in figures.items()}
            self.landmarks = {
                label: dict(zip(self.names, (point * weights).tolist(), strict=True))
                for label, point in landmarks.items()
            } or None
        except Exception as error:
            raise crashed(Point.COMBINE, name, error) from error
