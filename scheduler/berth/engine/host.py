"""What runs the engine: the daemon, or the test harness."""

import asyncio
from collections import deque
from collections.abc import Callable, Coroutine, Mapping
from typing import Any, NamedTuple, Protocol, TypeVar

from berth.engine.decision import Decision
from berth.framework.api import Api
from berth.framework.reports import Span
from berth.model.meta import KubeObject, Resource
from berth.model.pod import PODS, Pod

T = TypeVar("T")
OnError = Callable[[Exception], None]
Tasks = deque[Coroutine[Any, Any, None]]


class EventRecord(NamedTuple):
    """A Kubernetes Event."""

    regarding: KubeObject
    controller: str
    type: str
    reason: str
    action: str
    note: str
    related: Pod | None = None
    resource: Resource[Any] = PODS


class LogRecord(NamedTuple):
    """A plugin's line for the log."""

    profile: str
    plugin: str
    event: str
    message: str
    is_warning: bool
    fields: Mapping[str, object]
    span: Span | None = None


class Host(Protocol):
    #: Whether the cluster is a real one, so that plugins may use the network and threads.
    is_live: bool

    @property
    def api(self) -> Api: ...

    def now(self) -> float:
        """Monotonic seconds."""

    def wall_time(self) -> float:
        """Seconds since the epoch."""

    def wake(self) -> None:
        """There may be new work for `Engine.step`, or an earlier deadline."""

    @property
    def has_idle_worker(self) -> bool:
        """If not, the engine does the work of a run itself."""

    def compute(self, work: Callable[[], T]) -> asyncio.Future[T]:
        """Start `work`, which releases the GIL, on a worker. A host may also do it at once."""

    def decided(self, decision: Decision) -> None: ...

    def announce(self, notice: EventRecord) -> None: ...

    def remark(self, remark: LogRecord) -> None: ...

    async def nominate(self, pod: Pod, node_name: str, is_due: Callable[[], bool]) -> Pod | None:
        """Show the node that a pod is about to be bound to, unless that is no longer due.

        Returns the pod after the write, if there was one. The decision of a failure clears it.
        """

    def nomination_lost(self, pod: Pod) -> None:
        """A more important pod has taken the node that this one was promised."""

    def plugin_failed(self, error: Exception) -> None:
        """A plugin raised where no attempt could be failed for it."""
