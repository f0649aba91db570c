"""HiGHS, set up to give the same answer on every run."""

from collections.abc import Iterable

import highspy
import numpy as np

from berth.tools.size.solver.problem import Floats, Mask

INFINITY = highspy.kHighsInf


class Program:
    """A linear program to minimise, in which some columns may be whole numbers."""

    def __init__(self, cost: Floats, lower: Floats, upper: Floats) -> None:
        self.highs = highspy.Highs()  # type: ignore[no-untyped-call]
        self.highs.setOptionValue("output_flag", False)
        self.highs.setOptionValue("threads", 1)
        self.highs.addVars(len(cost), lower, upper)
        self.set_costs(cost)
        self._is_whole = False

    def add_row(self, weights: Floats, lower: float = -INFINITY, upper: float = INFINITY) -> None:
        columns = np.flatnonzero(weights).astype(np.int32)
        self.highs.addRow(lower, upper, len(columns), columns, weights[columns].astype(float))

    def add_column(self, weights: Floats) -> None:
        rows = np.flatnonzero(weights).astype(np.int32)
        self.highs.addCol(0, 0, INFINITY, len(rows), rows, weights[rows].astype(float))

    def set_costs(self, cost: Floats) -> None:
        """Of the first columns."""
        self.highs.changeColsCost(len(cost), np.arange(len(cost), dtype=np.int32), cost)

    def set_bounds(self, lower: Floats, upper: Floats) -> None:
        """Of the first columns."""
        self.highs.changeColsBounds(len(lower), np.arange(len(lower), dtype=np.int32), lower, upper)

    def set_row_bounds(self, first: int, bounds: Iterable[tuple[float, float]]) -> None:
        for row, (lower, upper) in enumerate(bounds, first):
            self.highs.changeRowBounds(row, lower, upper)

    def make_whole(self, which: Mask, nodes: int) -> None:
        """The search ends after so many nodes, and never by the clock."""
        for column in np.flatnonzero(which).tolist():
            self.highs.changeColIntegrality(column, highspy.HighsVarType.kInteger)
        self._is_whole = bool(which.any())
        self.highs.setOptionValue("mip_max_nodes", nodes)
        self.highs.setOptionValue("mip_rel_gap", 1e-4)
        # On programs as small as these, they take most of the time.
        for name in "rins", "rens", "root_reduced_cost", "feasibility_jump":
            self.highs.setOptionValue(f"mip_heuristic_run_{name}", False)
        self.highs.setOptionValue("mip_allow_restart", False)

    def solve(self) -> Floats | None:
        """None if no solution was found."""
        self.highs.run()
        if self.highs.getInfo().primal_solution_status != highspy.kSolutionStatusFeasible:
            return None
        return np.array(self.highs.getSolution().col_value)

    @property
    def duals(self) -> Floats:
        return np.array(self.highs.getSolution().row_dual)

    @property
    def bound(self) -> float:
        """What no solution is below, even if the search was cut short."""
        info = self.highs.getInfo()
        if self._is_whole:
            return info.mip_dual_bound if np.isfinite(info.mip_dual_bound) else -INFINITY
        is_solved = self.highs.getModelStatus() == highspy.HighsModelStatus.kOptimal
        return info.objective_function_value if is_solved else -INFINITY
