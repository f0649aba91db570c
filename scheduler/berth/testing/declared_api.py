"""Holds a plugin to the requests that it declares, as a cluster with least privilege would."""

from collections.abc import Mapping, Sequence
from typing import Any

from berth.framework.api import Api, ApiError, Call
from berth.framework.plugin import Plugin
from berth.model.meta import ObjectT, Resource
from berth.model.pod import PODS, Pod


class DeclaredApi:
    plugin: Plugin

    def __init__(self, api: Api, undeclared: list[AssertionError]) -> None:
        self._api = api
        # A plugin may catch the refusal, so the harness is told as well.
        self._undeclared = undeclared

    async def bind(self, pod: Pod, node_name: str) -> None:
        self._require(Call("bind", PODS))
        await self._api.bind(pod, node_name)

    async def create(self, resource: Resource[ObjectT], manifest: Mapping[str, Any]) -> ObjectT:
        self._require(Call("create", resource))
        return await self._api.create(resource, manifest)

    async def get(self, resource: Resource[ObjectT], item: ObjectT) -> ObjectT:
        self._require(Call("get", resource))
        return await self._api.get(resource, item)

    async def list(self, resource: Resource[ObjectT]) -> Sequence[ObjectT]:
        plugin = self.plugin
        if Call("list", resource) not in plugin.calls and resource in plugin.watches_with(
            plugin.args
        ):
            # A watch brings the right to list.
            return list(plugin.cluster.objects(resource))
        self._require(Call("list", resource))
        return await self._api.list(resource)

    async def patch(
        self,
        resource: Resource[ObjectT],
        item: ObjectT,
        patch: Mapping[str, Any],
        *,
        subresource: str = "",
        strategic: bool = False,
    ) -> ObjectT:
        self._require(Call("patch", resource, subresource))
        return await self._api.patch(
            resource, item, patch, subresource=subresource, strategic=strategic
        )

    async def delete(self, resource: Resource[ObjectT], item: ObjectT) -> None:
        self._require(Call("delete", resource))
        await self._api.delete(resource, item)

    async def evict(self, pod: Pod) -> None:
        self._require(Call("evict", PODS))
        await self._api.evict(pod)

    def _require(self, call: Call) -> None:
        plugin = self.plugin
        if call not in (*plugin.calls, *plugin.calls_with(plugin.args)):
            target = f"{call.resource.plural}/{call.subresource}".rstrip("/")
            problem = (
                f"plugin {self.plugin.context.plugin_name!r} called api.{call.method} on {target} "
                "and does not declare it. Add it to `calls`."
            )
            self._undeclared.append(AssertionError(problem))
            raise ApiError(403, problem)
