"""Sends writes through the throttle. It is the `Api` that plugins are given."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import msgspec
import structlog

from berth.errors import ApiError
from berth.kube.answers import decode_answer
from berth.kube.backoff import Backoff
from berth.kube.client import (
    JSON,
    MERGE_PATCH,
    STRATEGIC_PATCH,
    KubeClient,
    NotSentError,
    ThrottledError,
)
from berth.kube.fence import Fence
from berth.kube.reader import Reader
from berth.kube.stand_ins import pod_in_answer
from berth.kube.throttle import MAX_URGENT, Priority, Throttle
from berth.model.decode import from_json
from berth.model.meta import ObjectT, Resource
from berth.model.pod import PODS, Pod
from berth.shortening import shortened

log = structlog.get_logger()

_LIST_SECONDS = 20.0
_DECODED_AT_ONCE = 250
# As in client-go.
_TRIES_AFTER_429 = 10
# Three rounds of reading the version and writing again.
_FOLLOW_UPS_PER_CONFLICT = 6
_OBJECTS_FOLLOWED = 1024
# A bind that never ends would keep other pods from being decided.
_MAX_BIND_CONFLICTS = 20
_PATCHED_PODS = 10_000


class Writer:
    def __init__(
        self,
        client: KubeClient,
        throttle: Throttle,
        trace_headers: Callable[[Pod], Mapping[str, str] | None] = lambda pod: None,
        fence: Fence | None = None,
    ) -> None:
        self._fence = fence
        #: How many calls of `Api`, other than `list`, have yet to return.
        self.calls = 0
        self._client = client
        self.throttle = throttle
        self._trace_headers = trace_headers
        # That of the last pod whose bind took an ordinary turn.
        self._usual_priority = 0
        self._binds = {Priority.URGENT: 0, Priority.BIND: 0}
        # By an object's path, how many more requests about it need not wait for a turn.
        self._follow_ups: OrderedDict[str, int] = OrderedDict()
        # By UID, the version that the last patch of a pending pod returned.
        self._patched: OrderedDict[str, str] = OrderedDict()
        self._pauses: dict[str, asyncio.Event] = {}
        self._binds_in: dict[str, int] = {}

    @property
    def binds_held(self) -> int:
        """How many binds wait for a Retry-After to pass."""
        return sum(map(self.binds_held_in, self._pauses)) if self._pauses else 0

    def binds_held_in(self, namespace: str) -> int:
        return self._binds_in.get(namespace, 0) if namespace in self._pauses else 0

    def is_urgent(self, pod: Pod) -> bool:
        """Whether it outranks pods whose binds wait. Too many such pods are the new backlog."""
        return (
            pod.spec.priority > self._usual_priority
            and self._binds[Priority.BIND] > 0
            and self._binds[Priority.URGENT] < MAX_URGENT
            and self.throttle.queued(Priority.BIND) > 0
        )

    async def send(
        self,
        priority: Priority,
        method: str,
        path: str,
        body: object = None,
        *,
        content_type: str = JSON,
        headers: Mapping[str, str] | None = None,
        about: str = "",
        flow: str | None = None,
    ) -> bytes:
        """One request. `about` is the path of the object that it reads or changes.

        A resourceVersion goes stale while it waits in the throttle. So a write that follows a read
        of its object does not wait, nor do the first few requests after a conflict.

        A 429 is raised. Binds have a `flow`, which a 429 holds up until its Retry-After has passed.
        """
        fence = None if method == "GET" else self._fence
        if flow is not None and (pause := self._pauses.get(flow)) is not None:
            # First, since a turn that it cannot use would be taken from the others.
            await pause.wait()
        allowed = self._follow_ups.pop(about, 0)
        await self.throttle.acquire(Priority.FOLLOW_UP if allowed else priority)
        while flow is not None and (pause := self._pauses.get(flow)) is not None:
            self.throttle.release()
            await pause.wait()
            await self.throttle.acquire(priority)
        sent_at = time.monotonic()
        try:
            reply = await self._client.request(
                method, path, body, content_type=content_type, headers=headers, fence=fence
            )
            if flow is not None:
                self.throttle.bind_took(time.monotonic() - sent_at)
        except ApiError as error:
            if error.status == 409:
                self._allow(about, allowed - 1 if allowed else _FOLLOW_UPS_PER_CONFLICT)
            elif isinstance(error, ThrottledError) and flow is not None:
                self._pause(flow, error.retry_after)
            raise
        finally:
            self.throttle.release()
        if method == "GET":
            self._allow(about, allowed - 1 if allowed else 1)
        return reply

    def _pause(self, flow: str, seconds: float) -> None:
        if flow not in self._pauses:
            self._pauses[flow] = asyncio.Event()
            asyncio.get_running_loop().call_later(seconds, lambda: self._pauses.pop(flow).set())

    def _allow(self, about: str, follow_ups: int) -> None:
        if about and follow_ups:
            self._follow_ups[about] = follow_ups
            if len(self._follow_ups) > _OBJECTS_FOLLOWED:
                self._follow_ups.popitem(last=False)

    async def bind(self, pod: Pod, node_name: str) -> None:
        """A request whose outcome is unknown may yet take effect, so it is repeated."""
        version, in_doubt, conflicts = pod.metadata.resource_version, None, 0
        if self._patched and (patched := self._patched.pop(pod.metadata.uid, None)):
            # The versions of one object are numbers that only rise.
            version = max(version, patched, key=lambda each: (len(each), each))
        self.calls += 1
        try:
            while True:
                try:
                    try:
                        return await self._post_binding(pod, version, node_name)
                    except ApiError as error:
                        if error.status != 409:
                            in_doubt = in_doubt or _doubt_after(error, pod, node_name)
                            raise
                        conflict = error
                    current = pod_in_answer(
                        await self._call("GET", PODS.path(pod.namespace, pod.name))
                    )
                except ApiError as error:
                    if error.status == 404 or not in_doubt:
                        raise
                    await in_doubt.pause()
                    continue
                is_same, placed_on = current.uid == pod.uid, current.spec.node_name
                if is_same and in_doubt and placed_on == node_name:
                    return None
                if not is_same or placed_on or current.metadata.resource_version == version:
                    raise conflict
                if (conflicts := conflicts + 1) >= _MAX_BIND_CONFLICTS:
                    raise ApiError(409, "the pod changes too often to be bound. Stop what edits it")
                # No earlier request can take effect now, since each names an older version.
                version, in_doubt = current.metadata.resource_version, None
        finally:
            self.calls -= 1

    async def create(self, resource: Resource[ObjectT], manifest: Mapping[str, Any]) -> ObjectT:
        path = resource.path(manifest["metadata"].get("namespace", ""))
        body = {**manifest, "apiVersion": resource.api_version, "kind": resource.kind}
        return decode_answer(await self._call("POST", path, body), resource.model)

    async def get(self, resource: Resource[ObjectT], item: ObjectT) -> ObjectT:
        path = resource.path(item.namespace, item.name)
        return decode_answer(await self._call("GET", path), resource.model)

    async def list(self, resource: Resource[ObjectT]) -> Sequence[ObjectT]:
        """Like a watch's list, it takes no turn among the writes, and no reload waits for it."""
        items = []
        async for page in Reader(self._client, _LIST_SECONDS).pages(resource):
            for number, raw in enumerate(page, 1):
                with suppress(msgspec.MsgspecError, UnicodeDecodeError):
                    items.append(from_json(raw, resource.model))
                if number % _DECODED_AT_ONCE == 0:
                    await asyncio.sleep(0)
        return items

    async def patch(
        self,
        resource: Resource[ObjectT],
        item: ObjectT,
        patch: Mapping[str, Any],
        *,
        subresource: str = "",
        strategic: bool = False,
    ) -> ObjectT:
        path = resource.path(item.namespace, item.name)
        kind = STRATEGIC_PATCH if strategic else MERGE_PATCH
        reply = await self._call("PATCH", path, _with_short_conditions(patch), kind, subresource)
        result = decode_answer(reply, resource.model)
        if isinstance(result, Pod) and not result.spec.node_name:
            self._patched[result.uid] = result.metadata.resource_version
            if len(self._patched) > _PATCHED_PODS:
                self._patched.popitem(last=False)
        return result

    async def delete(self, resource: Resource[ObjectT], item: ObjectT) -> None:
        options = {"preconditions": {"uid": item.uid}}
        await self._call("DELETE", resource.path(item.namespace, item.name), options)

    async def evict(self, pod: Pod) -> None:
        """A 429 is not waited out, since by then the eviction may no longer be wanted."""
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod.name, "namespace": pod.namespace},
            "deleteOptions": {"preconditions": {"uid": pod.uid}},
        }
        path = f"{PODS.path(pod.namespace, pod.name)}/eviction"
        self.calls += 1
        try:
            await self.send(Priority.BIND, "POST", path, eviction)
        finally:
            self.calls -= 1

    async def _call(
        self,
        method: str,
        about: str,
        body: object = None,
        content_type: str = JSON,
        subresource: str = "",
    ) -> bytes:
        """A 429 delays this request alone."""
        path, tries_left = f"{about}/{subresource}".rstrip("/"), _TRIES_AFTER_429
        self.calls += 1
        try:
            while True:
                try:
                    return await self.send(
                        Priority.BIND, method, path, body, content_type=content_type, about=about
                    )
                except ThrottledError as error:
                    if not (tries_left := tries_left - 1):
                        raise
                    await asyncio.sleep(error.retry_after)
        finally:
            self.calls -= 1

    async def _post_binding(self, pod: Pod, version: str, node_name: str) -> None:
        # With the version, a late copy cannot bind a pod that a new leader has since turned down.
        meta, namespace = pod.metadata, pod.metadata.namespace
        binding = {
            "apiVersion": "v1",
            "kind": "Binding",
            "metadata": {
                "name": meta.name,
                "namespace": namespace,
                "uid": meta.uid,
                "resourceVersion": version,
            },
            "target": {"kind": "Node", "name": node_name},
        }
        path, headers = PODS.path(namespace, meta.name), self._trace_headers(pod)
        priority = Priority.URGENT if self.is_urgent(pod) else Priority.BIND
        if priority is Priority.BIND:
            self._usual_priority = pod.spec.priority
        self._binds[priority] += 1
        self._binds_in[namespace] = self._binds_in.get(namespace, 0) + 1
        try:
            for tries_left in reversed(range(_TRIES_AFTER_429)):
                try:
                    # The API server queues a scheduler's requests by namespace too.
                    await self.send(
                        priority,
                        "POST",
                        f"{path}/binding",
                        binding,
                        headers=headers,
                        about=path,
                        flow=namespace,
                    )
                    return
                except ThrottledError:
                    if not tries_left:
                        raise
        finally:
            self._binds[priority] -= 1
            if others := self._binds_in.pop(namespace) - 1:
                self._binds_in[namespace] = others


def _doubt_after(error: ApiError, pod: Pod, node_name: str) -> Backoff | None:
    """The pauses between repeats, if the bind may have taken effect."""
    if not error.outcome_unknown or isinstance(error, NotSentError):
        return None
    log.warning("bind outcome unknown", pod=pod.key, node=node_name, error=str(error))
    return Backoff()


def _with_short_conditions(patch: Mapping[str, Any]) -> Mapping[str, Any]:
    match patch:
        case {"status": {"conditions": [*conditions]} as status}:
            short = [
                {**each, "message": shortened(each["message"])}
                if isinstance(each, Mapping)
                and isinstance(each.get("message"), str)
                and not _is_record(each)
                else each
                for each in conditions
            ]
            return {**patch, "status": {**status, "conditions": short}}
    return patch


def _is_record(condition: Mapping[str, Any]) -> bool:
    """Its message is data for the next Berth, which could not read it with a cut."""
    return str(condition.get("type")).startswith("berth.scheduler/")


def worth_repeating(error: ApiError) -> bool:
    return error.status == 401 or error.outcome_unknown
