"""What a source of load reports."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

#: Arrays of readings are `[signal, row]`, in this order.
SIGNALS = ("cpu", "memory", "ioWait", "latency")
#: The signals that pods request. They come first.
RESOURCES = SIGNALS[:2]
CPU, MEMORY, IO_WAIT, LATENCY = range(len(SIGNALS))
#: Rebalancing reads the last three too.
QUERIES = (*SIGNALS, "throttling", "podCpu", "podMemory")
THROTTLING, POD_CPU, POD_MEMORY = range(len(SIGNALS), len(QUERIES))


class Series(NamedTuple):
    """One signal's readings. A node or pod that is not among them has none."""

    signal: int
    #: A pod's is `namespace/name`.
    names: Sequence[str]
    values: Floats
    #: Seconds since the epoch, or NaN if the source does not say.
    times: Floats
    #: Over how many seconds, up to its time, each reading is an average.
    windows: Floats
    #: Whether values are millicores or bytes, and not shares from 0 to 1.
    is_amount: bool = False


class Answer(NamedTuple):
    """A signal that could not be read has no series, and keeps its readings until they are old."""

    series: Sequence[Series]
    problem: str = ""
