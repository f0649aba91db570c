"""The engine, driven by a test."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any, cast

from berth.config.load import Configuration, parse_configuration
from berth.config.schema import API_VERSION, KIND
from berth.engine.decision import Decision
from berth.engine.engine import Engine
from berth.framework.plugin import Plugin
from berth.framework.registry import Registry
from berth.model.pod import PODS
from berth.testing.declared_api import DeclaredApi
from berth.testing.host import MemoryHost
from berth.testing.manifests import SCHEDULER_NAME, Manifest

# Enough turns of the event loop for hooks that await things which are already done.
_TURNS_TO_SETTLE = 20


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
        self._host = MemoryHost()
        configuration = _configure(plugins, args or {}, config or {})
        self._engine = self._host.engine = Engine(
            configuration, self._host, seed=seed, candidates=2**31
        )
        for profile in self._engine.profiles.values():
            for plugin in profile.plugins.values():
                cast(DeclaredApi, plugin.context.api).plugin = plugin
        self._tasks: set[asyncio.Task[None]] = set()
        #: Every decision so far, oldest first.
        self.decisions = self._host.decisions
        #: The Events that plugins have recorded.
        self.events = self._host.notices
        #: Exceptions from plugins that failed no attempt, as from PostBind or a hint.
        self.errors = self._host.errors

    def plugin(self, name: str, profile: str = SCHEDULER_NAME) -> Any:
        """The instance of a plugin."""
        return self._engine.profiles[profile].plugins[name]

    def put(self, *manifests: Manifest) -> None:
        """Add or replace objects. Those of a kind that no plugin watches are refused."""
        for manifest in manifests:
            self._host.store(manifest)

    def delete(self, *manifests: Manifest) -> None:
        for manifest in manifests:
            self._host.discard(self._host.address(manifest))

    def advance(self, seconds: float) -> None:
        """Move the clock. Call `settle` to see what follows."""
        self._host.time += seconds

    async def settle(self) -> list[Decision]:
        """Run until nothing can happen without time passing. Returns the new decisions.

        Raises `AssertionError` if a plugin made a request that its `calls` do not list.
        """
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
            if self._host.undeclared:
                raise self._host.undeclared.pop(0)
            idle_turns = 0 if busy else idle_turns + 1
        return self.decisions[first:]

    async def schedule(self, pod: Manifest) -> Decision:
        """Add a pod, settle, and return its last decision."""
        uid = self._host.store(pod).uid
        for decision in reversed(await self.settle()):
            if decision.pod.uid == uid:
                return decision
        raise LookupError("the pod got no decision: it is gated, waiting, or another scheduler's")

    def get(self, manifest: Manifest) -> Manifest | None:
        """The object of that kind and name, with the plugins' writes, or None if it is gone."""
        return self._host.manifests.get(self._host.address(manifest))

    def node_of(self, name: str, namespace: str = "default") -> str | None:
        """Where a pod is bound."""
        node: str | None = self._host.manifests[PODS, namespace, name]["spec"].get("nodeName")
        return node


def _configure(
    plugins: Sequence[type[Plugin] | str], args: Mapping[str, Manifest], config: Manifest
) -> Configuration:
    names = [each if isinstance(each, str) else each.__name__ for each in plugins]
    profile = {
        "schedulerName": SCHEDULER_NAME,
        "plugins": {"multiPoint": {"enabled": [{"name": name} for name in names]}},
        "pluginConfig": [{"name": name, "args": fields} for name, fields in args.items()],
    }
    registry = Registry({each.__name__: each for each in plugins if not isinstance(each, str)})
    document = {"apiVersion": API_VERSION, "kind": KIND, "profiles": [profile], **config}
    return parse_configuration(document, registry)
