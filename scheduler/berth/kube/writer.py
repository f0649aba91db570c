"""Sends writes through the throttle. It is the `Api` that plugins are given."""

from collections.abc import Callable, Mapping
from typing import Any

import structlog

from berth.framework.api import ApiError
from berth.kube.backoff import Backoff
from berth.kube.client import (
    JSON,
    MERGE_PATCH,
    STRATEGIC_PATCH,
    KubeClient,
    NotSentError,
    ThrottledError,
)
from berth.kube.throttle import Priority, Throttle
from berth.model.decode import from_json
from berth.model.meta import ObjectT, Resource
from berth.model.pod import PODS, Pod

log = structlog.get_logger()


class Writer:
    def __init__(
        self,
        client: KubeClient,
        throttle: Throttle,
        trace_headers: Callable[[Pod], Mapping[str, str] | None] = lambda pod: None,
    ) -> None:
        self._client = client
        self.throttle = throttle
        self._trace_headers = trace_headers

    async def send(
        self,
        priority: Priority,
        method: str,
        path: str,
        body: object = None,
        *,
        content_type: str = JSON,
        headers: Mapping[str, str] | None = None,
    ) -> bytes:
        """One request, repeated for as long as the answer is 429."""
        while True:
            await self.throttle.acquire(priority)
            try:
                return await self._client.request(
                    method, path, body, content_type=content_type, headers=headers
                )
            except ThrottledError as error:
                self.throttle.close_for(max(error.retry_after, 0.05))
            finally:
                self.throttle.release()

    async def bind(self, pod: Pod, node_name: str) -> None:
        meta = pod.metadata
        path = PODS.path(meta.namespace, meta.name)
        binding = {
            "apiVersion": "v1",
            "kind": "Binding",
            "metadata": {"name": meta.name, "namespace": meta.namespace, "uid": meta.uid},
            "target": {"kind": "Node", "name": node_name},
        }
        headers = self._trace_headers(pod)
        try:
            await self.send(Priority.BIND, "POST", f"{path}/binding", binding, headers=headers)
        except ApiError as error:
            if isinstance(error, NotSentError) or not error.outcome_unknown:
                raise
            log.warning("bind outcome unknown", pod=pod.key, node=node_name, error=str(error))
            await self._settle_bind(pod, node_name, path, binding)

    async def get(self, resource: Resource[ObjectT], item: ObjectT) -> ObjectT:
        path = resource.path(item.namespace, item.name)
        return from_json(await self.send(Priority.BIND, "GET", path), resource.model)

    async def patch(
        self,
        resource: Resource[ObjectT],
        item: ObjectT,
        patch: Mapping[str, Any],
        *,
        subresource: str = "",
        strategic: bool = False,
    ) -> ObjectT:
        path = f"{resource.path(item.namespace, item.name)}/{subresource}".rstrip("/")
        kind = STRATEGIC_PATCH if strategic else MERGE_PATCH
        reply = await self.send(Priority.BIND, "PATCH", path, patch, content_type=kind)
        return from_json(reply, resource.model)

    async def delete(self, resource: Resource[ObjectT], item: ObjectT) -> None:
        options = {"preconditions": {"uid": item.uid}}
        await self.send(Priority.BIND, "DELETE", resource.path(item.namespace, item.name), options)

    async def _settle_bind(self, pod: Pod, node_name: str, path: str, binding: object) -> None:
        """The first request may yet take effect, so the reservation holds until we know."""
        backoff = Backoff()
        while True:
            await backoff.pause()
            try:
                await self.send(Priority.BIND, "POST", f"{path}/binding", binding)
            except ApiError as error:
                if error.status == 404:
                    raise
                if error.status != 409:
                    continue
                conflict = error
            else:
                return
            try:
                current = await self.get(PODS, pod)
            except ApiError:
                continue
            if current.uid == pod.uid and current.spec.node_name == node_name:
                return
            raise conflict


def worth_repeating(error: ApiError) -> bool:
    return error.status == 401 or error.outcome_unknown
