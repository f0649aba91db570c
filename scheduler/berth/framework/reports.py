"""What a plugin may show of its own state, and measure of a simulation."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from berth.model.meta import ObjectT, Resource
from berth.model.node import Node
from berth.model.pod import Pod

Floats = NDArray[np.float64]


class Reading(NamedTuple):
    """One sample of a Prometheus gauge."""

    name: str
    help: str
    labels: Mapping[str, str]
    value: float


class Span(NamedTuple):
    """Work of a plugin's own, to show in a pod's trace. Times are seconds since the epoch."""

    name: str
    pod: Pod
    #: Its parts, each with its start and its end.
    steps: Sequence[tuple[str, float, float]]
    #: The UID of another pod, whose trace it links to.
    linked_uid: str = ""


class Table(NamedTuple):
    """Rows of JSON values, for commands, the daemon's `/tables` route and simulations' reports."""

    name: str
    rows: Sequence[Mapping[str, object]]
    #: For rows that wait in the queue, the pods of each. The rows are then shown in the queue's
    #: order, with a `place` and `pods_ahead`.
    waiting: Sequence[Sequence[Pod]] = ()


@runtime_checkable
class Readings(Protocol):
    def readings(self) -> Iterable[Reading]:
        """Called at each scrape. Profiles that give the same sample count once."""


@runtime_checkable
class Tables(Protocol):
    def tables(self) -> Iterable[Table]:
        """Called on request. Of several tables with one name, the first is shown."""


class SimulatedCluster(Protocol):
    """What a `Measure` sees, as it stands at the time of the call."""

    @property
    def nodes(self) -> Sequence[Node]:
        """Those that are ready and not cordoned. Arrays have a value for each, in this order."""

    def objects(self, resource: Resource[ObjectT]) -> Sequence[ObjectT]:
        """As the files gave them. A custom kind is read only if some profile watches it."""

    def placements(self) -> Iterable[tuple[Pod, Node]]:
        """The pods that have a node, less those that are terminating."""

    def in_use(self) -> NDArray[np.bool_]:
        """Whether a node has a pod that is neither a DaemonSet's nor static."""

    def percent_used(self, resource: Literal["cpu", "memory"]) -> Floats:
        """By what pods really use, which is their requests unless they say otherwise."""

    def note(self, text: str) -> None:
        """Add a line to the report's notes."""


class Figure(NamedTuple):
    """A row of `berth compare`."""

    #: Stable, for scripts.
    key: str
    section: str
    label: str
    unit: str = ""
    better: Literal["higher", "lower"] | None = "lower"
    #: Takes it from the measure's value.
    read: Callable[[Any], float] = float


class Measure:
    """A field of a simulation's summary. An entry point in `berth.measures` gives it its name.

    Every run takes every installed measure, whichever plugins are enabled, so that two
    configurations are measured alike. Keep it in a module that compiles no kernel.
    """

    #: Whether `read` is called after each change, for a mean over time, or once at the end.
    over_time: ClassVar[bool] = False
    figures: ClassVar[Sequence[Figure]] = ()

    def __init__(self, cluster: SimulatedCluster) -> None:
        self.cluster = cluster

    def read(self) -> Any:
        """A number, or without `over_time` any JSON value. None if there is nothing to measure."""
        raise NotImplementedError

    @staticmethod
    def describe(value: Any) -> str:
        """A sentence for `berth simulate` to print."""
        raise NotImplementedError
