"""Keeps the picture in step with an API server or with files, and says how that is going."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, Protocol

from msgspec import Struct

from berth.errors import ApiError, InputError
from berth.inputs.files.documents import files_under
from berth.inputs.files.reader import read_inputs
from berth.inputs.item import Item
from berth.inputs.kinds import NODE, POD
from berth.inputs.live.whole import failure
from berth.inputs.progress import Progress
from berth.kube.answers import decode_answer
from berth.kube.client import KubeClient
from berth.kube.pages import Page
from berth.kube.reader import Reader
from berth.kube.reflector import Reflector
from berth.model.meta import ObjectT, Resource
from berth.model.node import NODES, Node
from berth.model.pod import NOT_FAILED, PODS, Pod
from berth.model.versions import Version
from berth.tools.ui.picture import Picture

_CHECK_SECONDS, _PATIENCE_SECONDS = 2.0, 10.0
_RIGHT = "the right to list and watch them in all namespaces"


class Health(Struct):
    state: Literal["loading", "ready", "unreachable", "forbidden", "unreadable"]
    #: The cause and the fix.
    message: str = ""
    #: Whether the pods have never been read whole, so that the map's figures mean nothing.
    lacks_pods: bool = False


class Feed(Protocol):
    is_live: bool
    #: The server's address, or the files' names.
    origin: str
    #: Sentences on what was skipped or assumed.
    notes: Sequence[str]

    @property
    def health(self) -> Health: ...

    async def run(self) -> None: ...

    async def list(self, resource: Resource[ObjectT]) -> Sequence[ObjectT]: ...


class LiveFeed:
    is_live = True
    notes: Sequence[str] = ()

    def __init__(self, client: KubeClient, picture: Picture) -> None:
        self._client, self._reader = client, Reader(client, _PATIENCE_SECONDS)
        self.origin = client.host
        self._reflectors = (
            Reflector(client, NODES, picture),
            Reflector(client, PODS, picture, field_selector=NOT_FAILED),
        )
        self._troubles: dict[Reflector, Health] = {}

    @property
    def health(self) -> Health:
        is_synced = all(each.synced.is_set() for each in self._reflectors)
        return next(iter(self._troubles.values()), Health("ready" if is_synced else "loading"))

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for each in self._reflectors:
                tasks.create_task(each.run())
                tasks.create_task(self._check(each))

    async def list(self, resource: Resource[ObjectT]) -> Sequence[ObjectT]:
        return await self._reader.list(resource)

    async def _check(self, reflector: Reflector) -> None:
        """A watch that is quiet looks like one that is dead, so this asks for itself."""
        resource, may_watch = reflector.resource, False
        while True:
            try:
                body = await self._reader.fetch(resource.list_path(), {"limit": 1})
                if not may_watch:
                    await self._try_watching(resource, decode_answer(body, Page))
                may_watch = True
            except ApiError as error:
                message = str(failure(f"follow {resource.plural}", self._client, error, _RIGHT))
                state: Any = "forbidden" if error.status in (401, 403) else "unreachable"
                lacks_pods = not self._reflectors[-1].synced.is_set()
                self._troubles[reflector], may_watch = Health(state, message, lacks_pods), False
            else:
                if reflector in self._troubles:
                    # It may be in a long pause, or on a dead connection.
                    self._troubles[reflector] = Health("loading")
                    with suppress(TimeoutError):
                        await asyncio.wait_for(reflector.catch_up(), _PATIENCE_SECONDS)
                    del self._troubles[reflector]
            await asyncio.sleep(_CHECK_SECONDS)

    async def _try_watching(self, resource: Resource[Any], page: Page) -> None:
        version = page.metadata.resource_version
        query: dict[str, str | int] = {"watch": "true", "resourceVersion": version}
        await self._reader.fetch(resource.list_path(), query | {"timeoutSeconds": 1})


class FileFeed:
    """The commands read the files anew for each answer, so the picture follows them too."""

    is_live = False

    def __init__(
        self,
        paths: Sequence[str],
        kinds: Sequence[Resource[Any]],
        emulated: Version | None,
        picture: Picture,
        progress: Progress | None = None,
    ) -> None:
        """Raises `InputError`."""
        self._paths, self._kinds, self._emulated, self._picture = paths, kinds, emulated, picture
        self.origin = ", ".join(Path(each).name or each for each in paths)
        self.health = Health("ready")
        self.notes: Sequence[str] = ()
        self._others: Sequence[Item] = ()
        self._stamps = self._stamped()
        picture.become(*self._read(progress))

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            if (stamps := await asyncio.to_thread(self._stamped)) != self._stamps:
                self._stamps, self.health = stamps, Health("loading")
                try:
                    self._picture.become(*await asyncio.to_thread(self._read))
                    self.health = Health("ready")
                except InputError as error:
                    self.health = Health("unreadable", str(error))

    async def list(self, resource: Resource[ObjectT]) -> Sequence[ObjectT]:
        kind = resource.api_version, resource.kind
        return [each.decode(resource.model) for each in self._others if each.kind_id == kind]

    def _read(self, progress: Progress | None = None) -> tuple[Sequence[Node], Sequence[Pod]]:
        inputs = read_inputs(self._paths, self._kinds, progress, self._emulated)
        self.notes = inputs.notes
        self._others = [each for each in inputs.items if each.kind_id not in (NODE, POD)]
        return (
            [each.decode(Node) for each in inputs.items if each.kind_id == NODE],
            [each.decode(Pod) for each in inputs.items if each.kind_id == POD],
        )

    def _stamped(self) -> object:
        try:
            names = [n for p in self._paths for n in (files_under(p) if Path(p).is_dir() else [p])]
            return [(n, (stat := Path(n).stat()).st_mtime_ns, stat.st_size) for n in names]
        except (OSError, InputError):
            # Reading them says what is wrong.
            return None
