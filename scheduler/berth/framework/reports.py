"""What a plugin may show of its own state."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol

from berth.model.pod import Pod


class Reading(NamedTuple):
    """One sample of a Prometheus gauge."""

    name: str
    help: str
    labels: Mapping[str, str]
    value: float


class Table(NamedTuple):
    """Rows of JSON values, for commands, the daemon's `/tables` route and simulations' reports."""

    name: str
    rows: Sequence[Mapping[str, object]]
    #: For rows that wait in the queue, the pods of each. The rows are then shown in the queue's
    #: order, with a `place` and `pods_ahead`.
    waiting: Sequence[Sequence[Pod]] = ()


class Readings(Protocol):
    def readings(self) -> Iterable[Reading]:
        """Called at each scrape. Profiles that give the same sample count once."""


class Tables(Protocol):
    def tables(self) -> Iterable[Table]:
        """Called on request. Of several tables with one name, the first is shown."""
