"""Keeps a sink in step with one resource: list, then watch, and list again when a watch cannot."""

import asyncio
import random
from contextlib import aclosing
from typing import Any, Protocol

import msgspec
import structlog

from berth.framework.api import ApiError
from berth.kube.backoff import Backoff
from berth.kube.client import KubeClient
from berth.model.decode import from_json
from berth.model.meta import KubeObject, Resource

log = structlog.get_logger()

PAGE_SIZE = 500
# The API server sends a bookmark each minute, so a longer silence means a dead connection.
SILENCE = 90.0
_ABSENT_RESOURCE_RETRY = 30.0
# About a millisecond's work.
_OBJECTS_PER_TURN = 32


class Sink(Protocol):
    def put(self, resource: Resource[Any], item: KubeObject) -> None: ...

    def delete(self, resource: Resource[Any], item: KubeObject) -> None: ...


class Archive(Protocol):
    """Keeps the JSON of some objects, as it came."""

    def keep(self, item: KubeObject, raw: msgspec.Raw) -> None: ...

    def forget(self, item: KubeObject) -> None: ...


class _Identity(msgspec.Struct, rename="camel"):
    name: str = ""
    namespace: str = ""
    resource_version: str = ""
    next_page: str = msgspec.field(default="", name="continue")

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


class _Header(msgspec.Struct):
    metadata: _Identity


class _Page(msgspec.Struct):
    metadata: _Identity
    items: list[msgspec.Raw] | None = None


class _WatchEvent(msgspec.Struct):
    type: str
    object: msgspec.Raw


class _Failure(msgspec.Struct):
    code: int = 0
    message: str = ""


_decode_event = msgspec.json.Decoder(_WatchEvent).decode


class Reflector:
    def __init__(
        self,
        client: KubeClient,
        resource: Resource[Any],
        sink: Sink,
        *,
        field_selector: str = "",
        archive: Archive | None = None,
        page_size: int = PAGE_SIZE,
        silence: float = SILENCE,
    ) -> None:
        self._client = client
        self.resource = resource
        self._sink = sink
        self._archive = archive
        self._query = {"fieldSelector": field_selector} if field_selector else {}
        self._page_size = page_size
        self._silence = silence
        self._known: dict[str, KubeObject] = {}
        #: Where to resume watching. Empty when a list is needed.
        self.resource_version = ""
        #: Set once the sink has had a complete list.
        self.synced = asyncio.Event()

    async def run(self) -> None:
        backoff, failing = Backoff(), False
        while True:
            reached = self.resource_version
            try:
                await (self._watch() if self.resource_version else self._list())
                failure = None
            except ApiError as error:
                failure = error
            except msgspec.MsgspecError as error:
                failure = ApiError(0, f"the answer is not what an API server sends ({error})")
            if self.resource_version != reached:
                backoff.reset()
                if failing:
                    log.info("watch restored", resource=self.resource.plural)
                failing = False
            if failure is not None:
                failing = await self._recover(failure, backoff)
            elif self.resource_version == reached:
                await backoff.pause()

    async def _recover(self, error: ApiError, backoff: Backoff) -> bool:
        """Returns whether the trouble was worth a warning."""
        plural = self.resource.plural
        if error.status == 404 and self.resource.optional:
            self.resource_version = ""
            await self._replace_all({})
            await asyncio.sleep(_ABSENT_RESOURCE_RETRY)
            return False
        # The second means that etcd was restored from a backup.
        if error.status == 410 or "Too large resource version" in str(error):
            log.info("listing again", resource=plural, reason=str(error))
            self.resource_version = ""
            await backoff.pause()
            return False
        log.warning(
            "API server unreachable" if error.status == 0 else "API server refused a watch",
            resource=plural,
            error=str(error),
            fix=_FIXES.get(error.status, "Check the API server's health."),
            retry_in_s=backoff.next_pause,
        )
        await backoff.pause(error)
        return True

    async def _list(self) -> None:
        listed: dict[str, KubeObject] = {}
        query: dict[str, str | int] = {**self._query, "limit": self._page_size}
        while True:
            body = await self._client.request("GET", self.resource.path(), query=query)
            page = msgspec.json.decode(body, type=_Page)
            for raw in page.items or ():
                if (item := self._decode(raw)) is not None:
                    listed[item.key] = item
                elif (old := self._known.get(_identity(raw).key)) is not None:
                    listed[old.key] = old
            if not page.metadata.next_page:
                break
            query["continue"] = page.metadata.next_page
        await self._replace_all(listed)
        self.resource_version = page.metadata.resource_version

    async def _replace_all(self, listed: dict[str, KubeObject]) -> None:
        # Deletions go last: a half-applied list must not show room that was never there.
        vanished = [key for key in self._known if key not in listed]
        for count, item in enumerate(listed.values(), 1):
            old = self._known.get(item.key)
            if old is None or old.metadata.resource_version != item.metadata.resource_version:
                self._put(item)
            if count % _OBJECTS_PER_TURN == 0:
                await asyncio.sleep(0)
        for key in vanished:
            self._delete(self._known.pop(key))
        self.synced.set()

    async def _watch(self) -> None:
        query: dict[str, str | int] = {
            **self._query,
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self.resource_version,
            "timeoutSeconds": random.randint(300, 600),
        }
        stream = self._client.lines(self.resource.path(), query, silence=self._silence)
        async with aclosing(stream):
            async for lines in stream:
                for count, line in enumerate(lines, 1):
                    self._apply(_decode_event(line))
                    if count % _OBJECTS_PER_TURN == 0:
                        await asyncio.sleep(0)

    def _apply(self, event: _WatchEvent) -> None:
        if event.type == "ERROR":
            failure = msgspec.json.decode(event.object, type=_Failure)
            raise ApiError(failure.code, failure.message)
        if event.type in ("ADDED", "MODIFIED") and (item := self._decode(event.object)):
            self._put(item)
            self.resource_version = item.metadata.resource_version
            return
        identity = _identity(event.object)
        if event.type == "DELETED" and (old := self._known.pop(identity.key, None)):
            self._delete(old)
        self.resource_version = identity.resource_version

    def _put(self, item: KubeObject) -> None:
        key = item.key
        old, self._known[key] = self._known.get(key), item
        if old is not None and old.metadata.uid != item.metadata.uid:
            self._delete(old)
        self._sink.put(self.resource, item)

    def _delete(self, item: KubeObject) -> None:
        self._sink.delete(self.resource, item)
        if self._archive is not None:
            self._archive.forget(item)

    def _decode(self, raw: msgspec.Raw) -> KubeObject | None:
        try:
            item: KubeObject = from_json(raw, self.resource.model)
        except msgspec.MsgspecError as error:
            name = _identity(raw).key
            log.error("unreadable object", kind=self.resource.kind, name=name, error=str(error))
            return None
        if self._archive is not None:
            self._archive.keep(item, raw)
        return item


def _identity(raw: msgspec.Raw) -> _Identity:
    return msgspec.json.decode(raw, type=_Header).metadata


_FIXES = {
    0: "Check the server's address and certificate in the kubeconfig, and that it is running.",
    401: "Check the credentials in the kubeconfig.",
    403: "Grant Berth's account list and watch on this resource.",
}
