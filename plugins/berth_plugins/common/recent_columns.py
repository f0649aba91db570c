"""Keeps columns for plugins that read them in Python, time and again."""

from collections import OrderedDict

from berth.framework import Cluster, Column
from berth.framework.kernels import Ints

_KEPT = 256


class RecentColumns:
    """Get it from `cluster.shared`. A column that nothing holds is made anew from every node."""

    def __init__(self, cluster: Cluster) -> None:
        self._columns: OrderedDict[int, Column] = OrderedDict()

    def values(self, column: Column) -> Ints:
        """A copy."""
        self._columns[id(column)] = column
        self._columns.move_to_end(id(column))
        if len(self._columns) > _KEPT:
            self._columns.popitem(last=False)
        return column.values.copy()
