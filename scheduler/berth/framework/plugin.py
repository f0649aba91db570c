"""The base class of plugins, and what they are given."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Coroutine, Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from enum import Enum, auto
from typing import Any, ClassVar, Protocol, TypeVar

import msgspec

from berth.framework.api import Api, Call
from berth.framework.events import Event, Hint
from berth.framework.points import Normalize, Point
from berth.framework.rehearsal import Rehearsal
from berth.framework.reports import Span
from berth.model.meta import KubeObject, Resource
from berth.model.pod import Pod
from berth.state.cluster import Cluster
from berth.state.kernel import Ints
from berth.state.store import Signal

API_VERSION = 1

T = TypeVar("T")


class Input(Enum):
    #: Node objects. A plain Python plugin is asked again only about the nodes that changed.
    NODE = auto()
    #: The pods on a node. A plain Python plugin is asked again only about that node.
    PODS_ON_NODE = auto()
    #: Pods on other nodes too. Every placement voids every remembered answer.
    ALL_PODS = auto()


class Args(msgspec.Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    """The base of a plugin's `pluginConfig` args. `__post_init__` may raise `FieldError`."""

    def without_effect(self) -> dict[str, str]:
        """The fields that are set and ignored, each with why, for a warning."""
        return {}


class Context(Protocol):
    """The scheduler, as one plugin of one profile sees it."""

    @property
    def plugin_name(self) -> str: ...

    @property
    def scheduler_name(self) -> str: ...

    @property
    def cluster(self) -> Cluster: ...

    @property
    def api(self) -> Api: ...

    @property
    def unchecked_resources(self) -> Collection[str]:
        """The extended resources that extenders have asked the scheduler not to check."""

    @property
    def is_live(self) -> bool:
        """False if the cluster comes from files or a test. Nothing may then use the network."""

    def now(self) -> float:
        """Monotonic seconds. Read no other clock, so that runs can be replayed."""

    def wall_time(self) -> float:
        """Seconds since the epoch, to compare with the times in objects."""

    async def wait(self, awaited: asyncio.Future[Any], seconds: float) -> bool:
        """Wait for a future, for at most this long by `now`. Returns whether it is done."""

    async def sleep(self, seconds: float) -> None:
        """Wait for this long by `now`."""

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        """Run a coroutine in the background. An exception from it is logged."""

    def every(self, seconds: float, work: Callable[[], Awaitable[None]]) -> None:
        """Await `work()` once the cluster is listed, and then this often, on a standby too.

        Ask while the plugin is being built. `work` may not wait or sleep. An exception is logged.
        """

    async def compute(self, work: Callable[[], T]) -> T:
        """`work()`, on a thread if `is_live`. It must release the GIL, and not read `cluster`."""

    def rehearse(self) -> AbstractAsyncContextManager[Rehearsal]:
        """A copy of the engine, with the cluster as it is now, for a search that takes long."""

    async def suppose(self, pod: Pod, without: Iterable[Pod] = ()) -> Ints:
        """By row, the pod's score if those pods had left, or `REFUSED`. It changes nothing."""

    def log(self, event: str, message: str, *, warning: bool = False, **fields: object) -> None:
        """Write a line in the daemon's log. `berth explain` shows the messages of warnings."""

    def trace(
        self, span: Span, event: str, message: str, *, warning: bool = False, **fields: object
    ) -> None:
        """`log`, with a span that has the same fields. The line gets the span's `trace_id`."""

    def retry(self, uid: str) -> None:
        """Wake a pending pod, as a hint would."""

    def reprioritize(self, uid: str) -> None:
        """Have `prioritize` called again for a pending or bound pod."""

    def retry_in_turn(self, uids: Iterable[str], is_wanted: Callable[[Pod], bool]) -> None:
        """Wake these pods one by one, in the queue's order, for something that few can have.

        Before each, those that are no longer wanted are left asleep.
        """

    def nominate(self, pod: Pod, node_name: str) -> None:
        """Hold room on a node for a pod that is pending or yet to be made, or with "" give it up.

        A pending pod goes there if it fits. Pods of higher priority may take the room. It ends with
        the engine, as on a reload.
        """

    def retry_rejected(self) -> None:
        """Wake every pod that this plugin has refused."""

    def record_event(
        self, pod: Pod, reason: str, action: str, note: str, related: Pod | None = None
    ) -> None:
        """Write a Normal Event about a pod."""

    def warn(self, resource: Resource[Any], item: KubeObject, reason: str, note: str) -> None:
        """Write a Warning Event about any object. Repeats are counted in one Event."""

    def allow(self, uid: str) -> bool:
        """End this plugin's wait at Permit for a pod. False if the pod is not waiting."""

    def reject(self, uid: str, reason: str) -> bool:
        """Fail the attempt of a pod that waits at Permit. False if it is not waiting."""

    def preempt(self, uid: str) -> bool:
        """Send a victim that is not bound yet back to the queue. If False, it must be deleted."""


class Plugin:
    """Subclass this, add the methods of some extension points, and name it in an entry point."""

    #: The version of this API that the plugin was written for. Write the number itself.
    api_version: ClassVar[int]
    extension_points: ClassVar[Collection[Point]]
    #: Points that it serves wherever it is enabled, since it would be wrong without them.
    inseparable: ClassVar[Collection[Point]] = ()
    #: Points at which a file may list it to no effect, as files for another scheduler do.
    also_listed_at: ClassVar[Collection[Point]] = ()
    args_type: ClassVar[type[Args]] = Args
    #: Kinds of object, besides pods and nodes, to keep in `cluster.objects`.
    watches: ClassVar[Sequence[Resource[Any]]] = ()
    #: The requests that it makes through `context.api`. Berth's account must be allowed them.
    calls: ClassVar[Sequence[Call]] = ()
    normalize: Normalize = Normalize.NONE
    #: Of its scores, if the configuration gives none.
    default_weight: ClassVar[int] = 1

    #: What its Python reads, besides the key, to filter or score. Answers are remembered until one
    #: of these changes. The columns that a kernel reads need no mention. None remembers nothing.
    inputs: Sequence[Input | Resource[Any] | Signal] | None = None

    def __init__(self, args: Any, context: Context) -> None:
        self.args = args
        self.context = context
        self.cluster = context.cluster

    @classmethod
    def watches_with(cls, args: Any) -> Sequence[Resource[Any]]:
        """`watches`, and any object that these args name."""
        return cls.watches

    @classmethod
    def calls_with(cls, args: Any) -> Sequence[Call]:
        """Those of `calls` that these args need, and any on an object that they name."""
        return cls.calls

    def hints(self) -> Sequence[Hint] | None:
        """The events that may cure this plugin's rejections. None means all of them."""
        return None

    def observe(self, event: Event[Any]) -> None:
        """Called after each change to an object that it `watches`, to keep tables of its own."""
