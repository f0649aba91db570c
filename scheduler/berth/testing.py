"""A test harness for plugin authors: the real engine, in memory, on a clock that tests move.

Everything named in `__all__` is public and keeps working.
"""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from berth.config.load import Configuration, parse_configuration
from berth.config.schema import API_VERSION, KIND
from berth.engine.decision import Decision
from berth.engine.engine import Engine
from berth.framework.api import Api, ApiError
from berth.framework.plugin import Plugin
from berth.framework.registry import Registry
from berth.model.decode import from_plain
from berth.model.meta import KubeObject, Resource
from berth.model.node import NODES
from berth.model.pod import PODS, Pod

__all__ = ["Decision", "Harness", "make_node", "make_pod"]

Manifest = dict[str, Any]

_SCHEDULER_NAME = "berth"
# Enough turns of the event loop for hooks that await things which are already done.
_TURNS_TO_SETTLE = 20


def make_node(
    name: str,
    *,
    labels: Mapping[str, str] | None = None,
    allocatable: Mapping[str, str | int] | None = None,
    **spec: Any,
) -> Manifest:
    """A node with 4 CPUs, 32Gi and room for 110 pods. Other keywords are fields of its spec."""
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name, **(labels or {})}},
        "spec": spec,
        "status": {"allocatable": {"cpu": 4, "memory": "32Gi", "pods": 110, **(allocatable or {})}},
    }


def make_pod(
    name: str,
    *,
    namespace: str = "default",
    labels: Mapping[str, str] | None = None,
    annotations: Mapping[str, str] | None = None,
    requests: Mapping[str, str | int] | None = None,
    **spec: Any,
) -> Manifest:
    """A pod of one container, for the `berth` profile. Other keywords are fields of its spec."""
    container = {"name": "main", "image": "app", "resources": {"requests": dict(requests or {})}}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": name,
            "namespace": namespace,
            "labels": dict(labels or {}),
            "annotations": dict(annotations or {}),
        },
        "spec": {"schedulerName": _SCHEDULER_NAME, "containers": [container], **spec},
    }


class Harness:
    """The default profile, named `berth`, with `plugins` added under their class names.

    A plugin given by name must be installed. `args` holds each plugin's `pluginConfig` args.
    `config` is the body of a KubeSchedulerConfiguration; its own `profiles`, if any, decide what is
    enabled. Unlike the daemon's, decisions rank every feasible node.
    """

    def __init__(
        self,
        *plugins: type[Plugin] | str,
        args: Mapping[str, Manifest] | None = None,
        config: Manifest | None = None,
        seed: int = 0,
    ) -> None:
        self._host = _Host()
        configuration = _configure(plugins, args or {}, config or {})
        self._engine = self._host.engine = Engine(
            configuration, self._host, seed=seed, candidates=2**31
        )
        self._tasks: set[asyncio.Task[None]] = set()
        #: Every decision so far, oldest first.
        self.decisions = self._host.decisions
        #: Exceptions from plugins that failed no attempt, as from PostBind or a hint.
        self.errors = self._host.errors

    def plugin(self, name: str, profile: str = _SCHEDULER_NAME) -> Any:
        """The instance of a plugin."""
        return self._engine.profiles[profile].plugins[name]

    def put(self, *manifests: Manifest) -> None:
        """Add or replace objects. Those of a kind that no plugin watches are refused."""
        for manifest in manifests:
            self._engine.put(*self._decode(manifest))

    def delete(self, *manifests: Manifest) -> None:
        for manifest in manifests:
            self._engine.delete(*self._decode(manifest))

    def advance(self, seconds: float) -> None:
        """Move the clock. Call `settle` to see what follows."""
        self._host.time += seconds

    async def settle(self) -> list[Decision]:
        """Run until nothing can happen without time passing. Returns the new decisions."""
        engine, first = self._engine, len(self.decisions)
        idle_turns = 0
        while idle_turns <= (_TURNS_TO_SETTLE if self._tasks else 0):
            engine.advance()
            busy = engine.step() or bool(engine.tasks)
            while engine.tasks:
                self._tasks.add(asyncio.create_task(engine.tasks.popleft()))
            await asyncio.sleep(0)
            for task in [task for task in self._tasks if task.done()]:
                self._tasks.remove(task)
                task.result()
                busy = True
            idle_turns = 0 if busy else idle_turns + 1
        return self.decisions[first:]

    async def schedule(self, pod: Manifest) -> Decision:
        """Add a pod, settle, and return its last decision."""
        self.put(pod)
        uid = self._decode(pod)[1].uid
        for decision in reversed(await self.settle()):
            if decision.pod.uid == uid:
                return decision
        raise LookupError("the pod got no decision: it is gated, waiting, or another scheduler's")

    def node_of(self, name: str, namespace: str = "default") -> str | None:
        """Where a pod is bound."""
        for pod, _ in self._engine.cluster.placements.values():
            if (pod.namespace, pod.name) == (namespace, name):
                return pod.spec.node_name or None
        return None

    def _decode(self, manifest: Manifest) -> tuple[Resource[Any], KubeObject]:
        known: list[Resource[Any]] = [PODS, NODES, *self._engine.watched]
        for resource in known:
            if (resource.api_version, resource.kind) == (manifest["apiVersion"], manifest["kind"]):
                meta = manifest["metadata"]
                uid = f"{resource.plural}/{meta.get('namespace', '')}/{meta['name']}"
                with_uid = {**manifest, "metadata": {"uid": uid, **meta}}
                return resource, from_plain(with_uid, resource.model)
        raise LookupError(f"no enabled plugin watches {manifest['apiVersion']} {manifest['kind']}")


class _Host:
    """Stands in for the daemon and the API server."""

    engine: Engine

    def __init__(self) -> None:
        self.time = 0.0
        self.decisions: list[Decision] = []
        self.errors: list[Exception] = []

    @property
    def api(self) -> Api:
        return self

    def now(self) -> float:
        return self.time

    def wake(self) -> None:
        """`settle` polls."""

    def decided(self, decision: Decision) -> None:
        self.decisions.append(decision)

    def plugin_failed(self, error: Exception) -> None:
        self.errors.append(error)

    async def bind(self, pod: Pod, node_name: str) -> None:
        if (entry := self.engine.queue.entries.get(pod.uid)) is None:
            raise ApiError(404, f'pods "{pod.name}" not found')
        spec = msgspec.structs.replace(entry.pod.spec, node_name=node_name)
        self.engine.put(PODS, msgspec.structs.replace(entry.pod, spec=spec))


def _configure(
    plugins: Sequence[type[Plugin] | str], args: Mapping[str, Manifest], config: Manifest
) -> Configuration:
    names = [each if isinstance(each, str) else each.__name__ for each in plugins]
    profile = {
        "schedulerName": _SCHEDULER_NAME,
        "plugins": {"multiPoint": {"enabled": [{"name": name} for name in names]}},
        "pluginConfig": [{"name": name, "args": fields} for name, fields in args.items()],
    }
    registry = Registry({each.__name__: each for each in plugins if not isinstance(each, str)})
    document = {"apiVersion": API_VERSION, "kind": KIND, "profiles": [profile], **config}
    return parse_configuration(document, registry)
