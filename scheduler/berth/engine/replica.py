"""A second engine with the same cluster in it, so that a long search need hold nothing up."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import Any, NoReturn

from berth.engine.decision import Decision
from berth.engine.events import EventHandlers
from berth.engine.host import EventRecord, Host, LogRecord, T
from berth.engine.queue.scheduling_queue import SchedulingQueue
from berth.framework.api import Api, ApiError
from berth.model.meta import KubeObject, Resource
from berth.model.node import NODES
from berth.model.pod import PODS, Pod
from berth.state.cluster_state import ClusterState

_SLICE_SECONDS = 0.002
# A bind takes several turns of the event loop, and a slice would lengthen each.
_PAUSE_SECONDS = 0.01


class Pace:
    """Shares the event loop between a long search and the real engine, which comes first."""

    def __init__(self, clock: Callable[[], float], is_busy: Callable[[], bool]) -> None:
        self._clock, self._is_busy = clock, is_busy
        self._until = clock() + _SLICE_SECONDS

    async def give_way(self) -> None:
        if self._clock() > self._until:
            await asyncio.sleep(0)
            if self._is_busy():
                await asyncio.sleep(_PAUSE_SECONDS)
            self._until = self._clock() + _SLICE_SECONDS


class _NoApi:
    async def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise ApiError(403, "a rehearsal makes no requests")

    bind = create = get = list = patch = delete = evict = _refuse


class SilentHost:
    """It has the real host's clock and workers. Nothing that its engine says goes anywhere."""

    is_live = False
    has_idle_worker = False
    api: Api = _NoApi()

    def __init__(self, host: Host) -> None:
        self._host = host

    def now(self) -> float:
        return self._host.now()

    def wall_time(self) -> float:
        return self._host.wall_time()

    def compute(self, work: Callable[[], T]) -> asyncio.Future[T]:
        return self._host.compute(work)

    def wake(self) -> None: ...

    def decided(self, decision: Decision) -> None: ...

    def announce(self, notice: EventRecord) -> None: ...

    def remark(self, remark: LogRecord) -> None: ...

    async def nominate(self, pod: Pod, node_name: str, is_due: Callable[[], bool]) -> None: ...

    def nomination_lost(self, pod: Pod) -> None: ...

    def plugin_failed(self, error: Exception) -> None: ...


async def replicate(
    cluster: ClusterState,
    queue: SchedulingQueue,
    into: tuple[EventHandlers, ClusterState],
    give_way: Callable[[], Awaitable[None]],
) -> None:
    """As the cluster is at the call. Objects are immutable, so the two engines share them."""
    events, copy = into
    objects: Mapping[Resource[Any], Sequence[KubeObject]] = {
        NODES: [each.node for each in cluster.nodes.values()],
        **{kind: list(cluster.objects(kind)) for kind in events.watched},
    }
    placed, nominated = cluster.known_pods(), list(cluster.nominated.values())
    others = [each.pod for uid, each in queue.entries.items() if uid not in placed]
    others += cluster.succeeded.values()
    for kind, items in objects.items():
        for item in items:
            events.put(kind, item)
            await give_way()
    for pod, node_name in placed.values():
        events.put(PODS, pod if pod.spec.node_name else pod.original.bound_to(node_name))
        await give_way()
    for pod in others:
        events.put(PODS, pod)
        await give_way()
    for nomination in nominated:
        copy.put_nomination(*nomination)


async def dismantle(
    cluster: ClusterState, parts: Iterable[object], give_way: Callable[[], Awaitable[None]]
) -> None:
    """Break a copy's cycles. It would else stay until a full collection, which is rare and slow."""
    store = cluster.store
    for part in *cluster.shared_parts, *parts, cluster.rows, cluster:
        fields = getattr(part, "__dict__", {})
        while fields:
            fields.popitem()
            await give_way()
    # Its columns still report to it as they go.
    store.data = store.cells = store.data[:0].copy()
