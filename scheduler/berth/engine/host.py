"""What runs the engine: the daemon, or the test harness."""

from typing import NamedTuple, Protocol

from berth.engine.decision import Decision
from berth.framework.api import Api
from berth.model.meta import KubeObject
from berth.model.pod import Pod


class Notice(NamedTuple):
    """A Kubernetes Event."""

    regarding: KubeObject
    controller: str
    type: str
    reason: str
    action: str
    note: str
    related: Pod | None = None


class Host(Protocol):
    @property
    def api(self) -> Api: ...

    def now(self) -> float:
        """Monotonic seconds."""

    def wake(self) -> None:
        """There may be new work for `Engine.step`, or an earlier deadline."""

    def decided(self, decision: Decision) -> None: ...

    def announce(self, notice: Notice) -> None: ...

    def nomination_lost(self, pod: Pod) -> None:
        """A more important pod has taken the node that this one was promised."""

    def plugin_failed(self, error: Exception) -> None:
        """A plugin raised where no attempt could be failed for it."""
