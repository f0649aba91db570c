"""Derived columns computed away from the event loop, on a copy of their inputs."""

from collections.abc import Sequence
from typing import Any

import numba
import numpy as np

from berth.state.derived import Derived
from berth.state.kernel import KERNEL_SIGNATURE, MATRIX, VECTOR, VOID, Ints, compiled


class Snapshot:
    """The inputs of some derived columns as they are now. Later changes do not reach it."""

    def __init__(self, columns: Sequence[Derived]) -> None:
        store = columns[0].store
        for column in columns:
            column.refresh_inputs()
        self.taken_at = store.clock
        self.slots = np.unique(np.concatenate([column.slots for column in columns]))
        self.data: Ints = store.data[self.slots]


class Batch:
    """Columns that share a kernel. `run` is for a worker thread; the rest is for the loop."""

    def __init__(self, columns: Sequence[Derived], snapshot: Snapshot) -> None:
        self._columns = columns
        self._snapshot = snapshot
        self.kernel = columns[0].kernel
        self._params = np.concatenate([column.params for column in columns])
        self._inputs = np.searchsorted(
            snapshot.slots, np.concatenate([column.slots for column in columns])
        )
        sizes = [(0, 0)] + [(column.params.size, column.slots.size) for column in columns]
        self._bounds = np.cumsum(sizes, axis=0, dtype=np.int64)
        self._out = np.empty((len(columns), snapshot.data.shape[1]), np.int64)

    @property
    def size(self) -> int:
        """How many values it computes."""
        return self._out.size

    def run(self) -> None:
        _run_batch(
            self.kernel.run,
            self._params,
            self._snapshot.data,
            self._inputs,
            self._bounds,
            self._out,
        )

    def install(self) -> int:
        """Hand the results to the columns that have no newer ones, and count those."""
        taken_at = self._snapshot.taken_at
        installed = 0
        for column, values in zip(self._columns, self._out, strict=True):
            if column.fresh_at < taken_at and len(values) == column.store.width:
                column.store.data[column.slot] = values
                column.fresh_at = taken_at
                installed += 1
        return installed


# The GIL is released once for a whole batch: getting it back costs more than a kernel does.
@compiled(
    VOID(numba.types.FunctionType(KERNEL_SIGNATURE), VECTOR, MATRIX, VECTOR, MATRIX, MATRIX),
    nogil=True,
)
def _run_batch(
    kernel: Any, params: Ints, store: Ints, inputs: Ints, bounds: Ints, out: Ints
) -> None:
    for job in range(out.shape[0]):
        start, stop = bounds[job], bounds[job + 1]
        kernel(params[start[0] : stop[0]], store, inputs[start[1] : stop[1]], out[job])
