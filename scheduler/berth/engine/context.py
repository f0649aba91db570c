"""The engine's implementation of what plugins are given."""

from collections.abc import Callable
from dataclasses import dataclass

from berth.engine.failure import refused
from berth.engine.permits import WaitingRoom
from berth.framework.api import Api
from berth.framework.points import Point
from berth.framework.status import Status
from berth.state.cluster import Cluster


@dataclass(frozen=True)
class PluginContext:
    plugin_name: str
    scheduler_name: str
    cluster: Cluster
    api: Api
    _clock: Callable[[], float]
    _waiting: WaitingRoom
    _wake: Callable[[], None]

    def now(self) -> float:
        return self._clock()

    def allow(self, uid: str) -> bool:
        self._wake()
        return self._waiting.allow(uid, self.plugin_name)

    def reject(self, uid: str, reason: str) -> bool:
        self._wake()
        failure = refused(Point.PERMIT, self.plugin_name, Status.unschedulable(reason))
        return self._waiting.reject(uid, failure)
