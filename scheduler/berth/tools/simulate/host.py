"""Stands in for the daemon and the API server."""

import asyncio
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple, cast

from msgspec import Struct

from berth.config.load import Configuration
from berth.engine.decision import Decision
from berth.engine.engine import Engine
from berth.engine.host import EventRecord, LogRecord, T
from berth.framework.api import Api, ApiError
from berth.inputs.item import Item, Manifest
from berth.inputs.kinds import POD, KindId, listed_by, newest_of
from berth.model.decode import from_plain
from berth.model.meta import KubeObject, ObjectT, Resource
from berth.model.node import NODES, Node
from berth.model.pod import PODS, Pod
from berth.state.pod_table import NOT_STARTED, start_time

# The field by which a strategic patch matches the items of a list; None for the items themselves.
_MERGED_LISTS = {"conditions": "type", "reservedFor": "uid", "finalizers": None}
# Enough turns of the event loop for hooks that await things which are already done.
_TURNS_TO_SETTLE = 20
_LAST_DATE = datetime(9999, 1, 1, tzinfo=UTC).timestamp()


class Address(NamedTuple):
    api_version: str
    kind: str
    namespace: str
    name: str

    @classmethod
    def of(cls, manifest: Manifest) -> "Address":
        meta = manifest["metadata"]
        return cls(
            manifest["apiVersion"], manifest["kind"], meta.get("namespace", ""), meta["name"]
        )

    @classmethod
    def in_(cls, resource: Resource[Any], item: KubeObject) -> "Address":
        meta = item.metadata
        return cls(resource.api_version, resource.kind, meta.namespace, meta.name)


class _Stored(Struct, gc=False):
    source: Item | Manifest
    #: As each resource of that kind decodes it.
    views: tuple[KubeObject, ...]
    #: The node that a pod was bound to, which `source` does not show.
    bound_to: str = ""


class MemoryHost:
    """Writes take effect at once, and time moves only when `time` is set."""

    is_live = False

    def __init__(
        self,
        configuration: Configuration,
        *,
        seed: int = 0,
        candidates: int = 3,
        max_unschedulable: float = math.inf,
    ) -> None:
        self.time = 0.0
        #: The date at time 0: the latest at which a pod that was loaded had started, or at
        #: which an object that was loaded, such as a NodeMetrics, had its `timestamp`.
        self.epoch = 0.0
        self.decisions: list[Decision] = []
        self.events: list[EventRecord] = []
        self.remarks: list[LogRecord] = []
        self.errors: list[Exception] = []
        #: Told of each change to an object other than a pod, once the engine has it.
        self.listeners: list[Callable[[Address], None]] = []
        #: The same for pods, with the old and the new version. One that has finished is gone.
        self.pod_listeners: list[Callable[[Pod | None, Pod | None], None]] = []
        self._stored: dict[KindId, dict[Address, _Stored]] = defaultdict(dict)
        self._versions = 0
        self._tasks: set[asyncio.Task[None]] = set()
        self._ended: list[asyncio.Task[None]] = []
        self.engine = Engine(
            configuration,
            self,
            seed=seed,
            candidates=candidates,
            max_unschedulable=max_unschedulable,
        )
        #: The resources that the engine is fed, and those that plugins list.
        self.watched = _by_kind([PODS, NODES, *self.engine.events.watched])
        self.listed = _by_kind(listed_by(configuration))
        self._newest = newest_of([*self.watched.values(), *self.listed.values()])
        self._has_one_pod_model = self._models(POD) == [Pod]

    @property
    def api(self) -> Api:
        return self

    def now(self) -> float:
        return self.time

    def wall_time(self) -> float:
        return self.epoch + self.time

    def timestamp(self, after: float = 0.0) -> str:
        """`wall_time`, or so much later, as objects write it."""
        date = datetime.fromtimestamp(min(self.wall_time() + after, _LAST_DATE), UTC)
        return date.strftime("%Y-%m-%dT%H:%M:%SZ")

    @property
    def has_idle_worker(self) -> bool:
        return False

    def compute(self, work: Callable[[], T]) -> asyncio.Future[T]:
        done: asyncio.Future[T] = asyncio.Future()
        done.set_result(work())
        return done

    def wake(self) -> None:
        """`settle` polls."""

    def decided(self, decision: Decision) -> None:
        self.decisions.append(decision)

    def announce(self, notice: EventRecord) -> None:
        self.events.append(notice)

    def remark(self, remark: LogRecord) -> None:
        self.remarks.append(remark)

    def warnings(self) -> Iterator[str]:
        """What plugins have warned of, each once."""
        said = (f"{each.plugin}: {each.message}" for each in self.remarks if each.is_warning)
        return iter(dict.fromkeys(said))

    async def nominate(self, pod: Pod, node_name: str, is_due: Callable[[], bool]) -> Pod | None:
        """Pods' statuses are not written here."""

    def nomination_lost(self, pod: Pod) -> None:
        """Pods' statuses are not written here."""

    def plugin_failed(self, error: Exception) -> None:
        self.errors.append(error)

    async def settle(self) -> None:
        """Do the periodic work that is due, then run until nothing can happen without time."""
        engine, idle_turns = self.engine, 0
        await engine.periodic.run_due(self.time)
        while idle_turns <= (_TURNS_TO_SETTLE if self._tasks else 0):
            self._before_step()
            engine.advance()
            busy = engine.step() or bool(engine.tasks)
            while engine.tasks:
                task = asyncio.create_task(engine.tasks.popleft())
                self._tasks.add(task)
                task.add_done_callback(self._ended.append)
            await asyncio.sleep(0)
            while self._ended:
                self._tasks.remove(task := self._ended.pop())
                task.result()
                busy = True
            idle_turns = 0 if busy else idle_turns + 1

    def _before_step(self) -> None:
        """A subclass may raise here, to give up."""

    async def close(self) -> None:
        """End the work that still waits."""
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        while self.engine.tasks:
            self.engine.tasks.popleft().close()

    def load(self, item: Item, decoded: KubeObject | None = None) -> None:
        """Like `store`. Raises `InputError` if the object cannot be read."""
        address = Address(*item.identity)
        views = tuple(
            decoded if decoded and type(decoded) is each else item.decode(each)
            for each in self._models(item.kind_id)
        )
        if isinstance(first := views[0], Pod) and (started := start_time(first)) != NOT_STARTED:
            self.epoch = max(self.epoch, started)
        if isinstance(first, Pod | Node) and first.uid:
            # These are many, and nothing compares their versions.
            self._put(address, _Stored(item, views))
            return
        manifest = item.manifest()
        if address[:2] in self.listed:
            with suppress(KeyError, TypeError, ValueError):
                taken = datetime.fromisoformat(manifest["timestamp"]).timestamp()
                self.epoch = max(self.epoch, taken)
        self.store(manifest)

    def add_pod(self, item: Item, pod: Pod) -> None:
        """Like `store`, for a pod that has been decoded."""
        if self._has_one_pod_model and pod.metadata.uid:
            self._put(Address.in_(PODS, pod), _Stored(item, (pod,)))
        else:
            self.store(item.manifest())

    def as_newest(self, manifest: Manifest) -> Manifest:
        """An object of one of a resource's `older_versions` is held under its `api_version`."""
        newest = self._newest.get((manifest["apiVersion"], manifest["kind"]))
        return manifest | {"apiVersion": newest[0]} if newest else manifest

    def store(self, manifest: Manifest) -> KubeObject:
        """Add or replace an object. A kind that nothing watches is only kept."""
        address = Address.of(manifest := self.as_newest(manifest))
        self._versions += 1
        resources = self.watched.get(address[:2])
        plural = resources[0].plural if resources else address.kind
        meta = {"uid": f"{plural}/{address.namespace}/{address.name}", **manifest["metadata"]}
        manifest = manifest | {"metadata": meta | {"resourceVersion": str(self._versions)}}
        views = tuple(from_plain(manifest, model) for model in self._models(address[:2]))
        return self._put(address, _Stored(manifest, views))

    def discard(self, address: Address) -> None:
        if (old := self._stored[address[:2]].pop(address, None)) is not None:
            for resource, view in zip(self.watched.get(address[:2], ()), old.views, strict=False):
                self.engine.events.delete(resource, view)
            self._tell(address, old, None)

    def manifest(self, address: Address) -> Manifest | None:
        """Callers must not change it."""
        if (found := self._stored[address[:2]].get(address)) is None:
            return None
        manifest = found.source.manifest() if isinstance(found.source, Item) else found.source
        return _merged(manifest, _binding(found.bound_to)) if found.bound_to else manifest

    def pod(self, address: Address) -> Pod | None:
        """None if it has finished."""
        return _unfinished_pod(self._stored[POD].get(address))

    def pods(self) -> Iterator[Pod]:
        """Those that have not finished."""
        return filter(None, map(_unfinished_pod, self._stored[POD].values()))

    def manifests(self, kind: KindId) -> dict[Address, Manifest]:
        return {address: self.manifest(address) or {} for address in self._stored[kind]}

    def amend(self, address: Address, patch: Mapping[str, Any]) -> None:
        """Apply a merge patch, if the object exists."""
        if (manifest := self.manifest(address)) is not None:
            self.store(_merged(manifest, patch))

    async def bind(self, pod: Pod, node_name: str) -> None:
        address = Address.in_(PODS, pod)
        if not self._has_one_pod_model or (old := self._stored[POD].get(address)) is None:
            self._apply(PODS, pod, _binding(node_name), strategic=False)
            return
        # The engine's copy may have its group's priority.
        bound = cast(Pod, old.views[0]).bound_to(node_name)
        self._put(address, _Stored(old.source, (bound,), node_name))

    async def create(self, resource: Resource[ObjectT], manifest: Mapping[str, Any]) -> ObjectT:
        meta = manifest["metadata"]
        meta = {"name": f"{meta.get('generateName', '')}{self._versions}", **meta}
        new = {**manifest, "apiVersion": resource.api_version, "kind": resource.kind}
        if self.manifest(Address.of(new := new | {"metadata": meta})) is not None:
            raise ApiError(409, f'{resource.plural} "{meta["name"]}" already exists')
        return await self.get(resource, cast(ObjectT, self.store(new)))

    async def get(self, resource: Resource[ObjectT], item: ObjectT) -> ObjectT:
        return from_plain(self._find(resource, item), resource.model)

    async def patch(
        self,
        resource: Resource[ObjectT],
        item: ObjectT,
        patch: Mapping[str, Any],
        *,
        subresource: str = "",
        strategic: bool = False,
    ) -> ObjectT:
        self._apply(resource, item, patch, strategic=strategic)
        return from_plain(self._find(resource, item), resource.model)

    async def delete(self, resource: Resource[ObjectT], item: ObjectT) -> None:
        self.discard(Address.of(self._find(resource, item)))

    async def evict(self, pod: Pod) -> None:
        """It knows no budgets. The pod is terminating until it is deleted."""
        patch = {"metadata": {"uid": pod.uid, "deletionTimestamp": self.timestamp()}}
        self._apply(PODS, pod, patch, strategic=False)

    def _apply(
        self, resource: Resource[Any], item: KubeObject, patch: Mapping[str, Any], strategic: bool
    ) -> None:
        manifest = self._find(resource, item)
        for field in "resourceVersion", "uid":
            expected = patch.get("metadata", {}).get(field)
            if expected and expected != manifest["metadata"].get(field):
                raise ApiError(409, f'{resource.plural} "{item.name}" has been modified')
        self.store(_merged(manifest, patch, strategic))

    def _models(self, kind: KindId) -> list[type[KubeObject]]:
        resources = *self.watched.get(kind, ()), *self.listed.get(kind, ())
        return [each.model for each in resources] or [KubeObject]

    def _put(self, address: Address, new: _Stored) -> KubeObject:
        stored = self._stored[kind := address[:2]]
        if (old := stored.get(address)) and old.views[0].metadata.uid != new.views[0].metadata.uid:
            self.discard(address)
            old = None
        stored[address] = new
        for number, resource in enumerate(self.watched.get(kind, ())):
            self.engine.events.put(resource, new.views[number])
        self._tell(address, old, new)
        return new.views[0]

    def _tell(self, address: Address, old: _Stored | None, new: _Stored | None) -> None:
        if address.kind != "Pod":
            for listener in self.listeners:
                listener(address)
            return
        before, after = _unfinished_pod(old), _unfinished_pod(new)
        for pod_listener in self.pod_listeners:
            pod_listener(before, after)

    def _find(self, resource: Resource[Any], item: KubeObject) -> Manifest:
        if (manifest := self.manifest(Address.in_(resource, item))) is None:
            raise ApiError(404, f'{resource.plural} "{item.name}" not found')
        return manifest

    async def list(self, resource: Resource[ObjectT]) -> Sequence[ObjectT]:
        if resource in self.engine.events.watched:
            return [*self.engine.cluster.objects(resource)]
        kind = resource.api_version, resource.kind
        view = len(self.watched.get(kind, ())) + self.listed[kind].index(resource)
        return [cast(ObjectT, each.views[view]) for each in self._stored[kind].values()]


def has_finished(pod: Pod) -> bool:
    return pod.status.phase in ("Succeeded", "Failed")


def _unfinished_pod(stored: _Stored | None) -> Pod | None:
    if stored is not None and isinstance(pod := stored.views[0], Pod) and not has_finished(pod):
        return pod
    return None


def _by_kind(resources: Iterable[Resource[Any]]) -> dict[KindId, list[Resource[Any]]]:
    found: dict[KindId, list[Resource[Any]]] = {}
    for resource in dict.fromkeys(resources):
        found.setdefault((resource.api_version, resource.kind), []).append(resource)
    return found


def _binding(node_name: str) -> Manifest:
    return {"spec": {"nodeName": node_name}}


def _merged(old: Mapping[str, Any], patch: Mapping[str, Any], strategic: bool = False) -> Manifest:
    result = dict(old)
    for name, value in patch.items():
        if value is None:
            result.pop(name, None)
        elif isinstance(value, Mapping):
            result[name] = _merged(old.get(name) or {}, value, strategic)
        elif strategic and name in _MERGED_LISTS:
            key, items = _MERGED_LISTS[name], [*(old.get(name) or ()), *value]
            result[name] = list({each[key] if key else each: each for each in items}.values())
        else:
            result[name] = value
    return result
