"""PreScore, Score and Combine: the best of the feasible nodes."""

from collections.abc import Callable
from functools import partial
from operator import mul

import numpy as np

from berth.engine.cycle import Cycle
from berth.engine.decision import Candidate
from berth.engine.failure import crashed, refused
from berth.engine.score_kernels import (
    HIGHEST,
    LOWEST,
    WEIGHT,
    best_rows,
    feasible_rows,
    find_ranges,
    normalized_scores,
    scatter,
    sum_scores,
)
from berth.engine.stages import Stage
from berth.framework.points import Combined, Normalize, Point
from berth.framework.status import Status
from berth.state.cluster_state import ClusterState
from berth.state.kernel import Ints
from berth.state.node_columns import OnDemandColumn
from berth.state.nodes import stable_hash
from berth.state.store import Column

_MAX_EMPHASIS = 1000


class Scoring:
    def __init__(self, cluster: ClusterState, seed: int) -> None:
        self._cluster = cluster
        self._seed = seed
        self.totals = Column(cluster.store)

    def rank(
        self, cycle: Cycle, count: int, extra: dict[str, dict[str, int]], also: int | None = None
    ) -> list[Candidate]:
        """The `count` best nodes of `cluster.feasible`, and then the one in the row `also`.

        `extra` has scores by extender and node.
        """
        self._pre_score(cycle)
        # A column keeps its slot only while something refers to it.
        names, scorers, _columns = self._evaluate(cycle)
        cluster, data = self._cluster, self._cluster.store.data
        feasible, totals = data[cluster.feasible.slot], data[self.totals.slot]
        if cycle.profile.combine:
            offender = find_ranges(data, scorers, feasible)
        else:
            offender = sum_scores(data, scorers, feasible, totals)
        if offender >= 0:
            lowest, highest = scorers[offender, [LOWEST, HIGHEST]]
            problem = f"it gave scores from {lowest} to {highest}, and they must be 0 to 100"
            raise refused(Point.SCORE, names[offender], Status.error(problem))
        pick = partial(self._best, cycle, names, scorers, extra, count, also)
        best = self._combined_best(cycle, names, scorers, pick) if cycle.profile.combine else pick()
        for extender, scores in extra.items():
            for candidate in best:
                candidate.scores[extender] = scores.get(candidate.node, 0)
        return best

    def _pre_score(self, cycle: Cycle) -> None:
        if not cycle.profile.pre_score:
            return
        for name, pre_score in cycle.profile.pre_score:
            try:
                status = pre_score(cycle)
            except Exception as error:
                raise crashed(Point.PRE_SCORE, name, error) from error
            if status is not None:
                raise refused(Point.PRE_SCORE, name, status)
        cycle.passed(Point.PRE_SCORE)

    def _evaluate(self, cycle: Cycle) -> tuple[tuple[str, ...], Ints, list[Column]]:
        names: list[str] = []
        fields: list[int] = []
        columns: list[Column] = []
        weights = cycle.profile.spec.weights
        since = cycle.clock()
        for stage, key in cycle.keys.scorers:
            mode, weight = stage.plugin.normalize, weights[stage.name]
            try:
                if stage.score_attempt is None:
                    if (column := stage.plan(key, cycle.pod).column) is None:
                        continue
                elif (scored := stage.score_attempt(cycle)) is None:
                    continue
                else:
                    column, emphasis = scored
                    weight = max(round(weight * min(emphasis, _MAX_EMPHASIS)), 1)
                if isinstance(column, OnDemandColumn):
                    column.refresh_where(self._cluster.feasible.values)
                else:
                    column.refresh()
                if hasattr(stage.plugin, "normalize_scores"):
                    column, mode = self._normalized_by_plugin(cycle, stage, column), Normalize.NONE
            except Exception as error:
                raise crashed(Point.SCORE, stage.name, error) from error
            names.append(stage.name)
            columns.append(column)
            fields += (column.slot, int(mode), weight, 0, 0)
            since = cycle.time_plugin(Point.SCORE, stage.name, since)
        evaluated = cycle.decision.evaluated[Point.SCORE] = tuple(names)
        return evaluated, np.array(fields, np.int64).reshape(-1, 5), columns

    def _normalized_by_plugin(self, cycle: Cycle, stage: Stage, raw: Column) -> Column:
        rows = np.flatnonzero(self._cluster.feasible.values)
        scores = stage.plugin.normalize_scores(cycle, raw.values[rows])
        column = Column(raw.store)
        column.values[rows] = scores
        return column

    def _combined_best(
        self,
        cycle: Cycle,
        names: tuple[str, ...],
        scorers: Ints,
        pick: Callable[[], list[Candidate]],
    ) -> list[Candidate]:
        """Fill the totals by the profile's Combine plugin, `pick`, and add the plugin's working."""
        ((plugin, combine_scores),) = cycle.profile.combine
        cluster, weights = self._cluster, scorers[:, WEIGHT]
        rows = feasible_rows(cluster.feasible.values)
        scores = normalized_scores(cluster.store.data, scorers, rows)
        try:
            found = combine_scores(scores, weights.copy())
            totals, landmarks, figures = found if isinstance(found, Combined) else (found, {}, {})
            if np.shape(totals) != rows.shape:
                raise ValueError(f"it must give one total for each of {rows.size} nodes")
            scatter(np.array(totals, np.int64), rows, self.totals.values)
            cycle.decision.landmarks = {
                label: dict(zip(names, (point * weights).tolist(), strict=True))
                for label, point in landmarks.items()
            } or None
            best = pick()
            places = rows.searchsorted([cluster.nodes[each.node].row for each in best]).tolist()
            return [
                Candidate(*each[:3], {k: round(v.item(at), 4) for k, v in figures.items()} or None)
                for each, at in zip(best, places, strict=True)
            ]
        except Exception as error:
            raise crashed(Point.COMBINE, plugin, error) from error

    def _best(
        self,
        cycle: Cycle,
        names: tuple[str, ...],
        scorers: Ints,
        extra: dict[str, dict[str, int]],
        count: int,
        also: int | None,
    ) -> list[Candidate]:
        cluster, data = self._cluster, self._cluster.store.data
        totals, name_hashes = data[self.totals.slot], data[cluster.name_hash.slot]
        for by_node in extra.values():
            for name, score in by_node.items():
                if (node := cluster.nodes.get(name)) is not None:
                    totals[node.row] += score
        salt = stable_hash(f"{self._seed}/{cycle.pod.key}/{cycle.number}")
        rows = best_rows(totals, data[cluster.feasible.slot], name_hashes, salt, count)
        if also is not None:
            rows = np.append(rows, also)
        weights = scorers[:, WEIGHT].tolist()
        return [
            Candidate(
                cluster.node_at(row).name,
                int(totals[row]),
                dict(zip(names, map(mul, scores, weights), strict=True)),
            )
            for row, scores in zip(
                rows.tolist(), normalized_scores(data, scorers, rows).T.tolist(), strict=True
            )
        ]
