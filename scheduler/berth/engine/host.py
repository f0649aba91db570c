"""What runs the engine: the daemon, or the test harness."""

from typing import Any, NamedTuple, Protocol

from berth.engine.decision import Decision
from berth.framework.api import Api
from berth.model.meta import KubeObject, Resource
from berth.model.pod import PODS, Pod


class Notice(NamedTuple):
    """A Kubernetes Event."""

    regarding: KubeObject
    controller: str
    type: str
    reason: str
    action: str
    note: str
    related: Pod | None = None
    resource: Resource[Any] = PODS


class Host(Protocol):
    @property
    def api(self) -> Api: ...

    def now(self) -> float:
        """Monotonic seconds."""

    def wall_time(self) -> float:
        """Seconds since the epoch."""

    def wake(self) -> None:
        """There may be new work for `Engine.step`, or an earlier deadline."""

    def decided(self, decision: Decision) -> None: ...

    def announce(self, notice: Notice) -> None: ...

    def nomination_lost(self, pod: Pod) -> None:
        """A more important pod has taken the node that this one was promised."""

    def plugin_failed(self, error: Exception) -> None:
        """A plugin raised where no attempt could be failed for it."""
