"""Says how many nodes go by their requests, and why."""

from collections.abc import Iterator

import numpy as np

from berth.framework import Context, Reading
from berth_plugins.load.series import Flags

_NAMES_SHOWN = 5


class Coverage:
    """A line is logged when the source's problem, or the set of unmeasured nodes, changes."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._problem = ""
        self._unmeasured = np.empty(0, np.int64)
        self._measured = 0

    def note(self, is_measured: Flags, problem: str) -> None:
        context, cluster = self._context, self._context.cluster
        if problem != self._problem:
            event = "load source failed" if problem else "load source recovered"
            context.log(event, problem or "The source answers again.", warning=bool(problem))
        rows = np.flatnonzero((cluster.live.values[: len(is_measured)] != 0) & ~is_measured)
        unmeasured = cluster.name_hash.values[rows]
        if not np.array_equal(unmeasured, self._unmeasured):
            message = "Every node has a recent reading."
            if rows.size:
                names = ", ".join(cluster.node_at(row).name for row in rows[:_NAMES_SHOWN])
                more = f" and {rows.size - _NAMES_SHOWN} more" if rows.size > _NAMES_SHOWN else ""
                message = (
                    f"{rows.size} of {len(cluster.nodes)} nodes have no recent reading, and are "
                    f"judged by their pods' requests: {names}{more}."
                )
            event = "load unmeasured" if rows.size else "load measured"
            context.log(event, message, warning=bool(rows.size), nodes=int(rows.size))
        self._problem, self._unmeasured = problem, unmeasured
        self._measured = int(is_measured.sum())

    def readings(self) -> Iterator[Reading]:
        labels = {"profile": self._context.scheduler_name, "plugin": self._context.plugin_name}
        text = "1 if the last attempt to read the source of load succeeded."
        yield Reading("berth_load_source_up", text, labels, not self._problem)
        text = "Nodes, by what their load is taken from."
        for basis, count in ("readings", self._measured), ("requests", len(self._unmeasured)):
            yield Reading("berth_load_nodes", text, labels | {"basis": basis}, count)
