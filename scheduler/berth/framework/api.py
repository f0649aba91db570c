"""The requests that plugins may make."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from berth.errors import ApiError as ApiError
from berth.model.meta import ObjectT, Resource
from berth.model.pod import Pod
from berth.model.versions import Feature


@dataclass(frozen=True)
class Call:
    """A kind of request that a plugin makes: the method of `Api`, and what it is used on."""

    method: Literal["bind", "create", "get", "list", "patch", "delete", "evict"]
    resource: Resource[Any]
    subresource: str = ""
    #: A cluster without this feature does not need the permission. It is the same call either way.
    needed_with: Feature | None = field(default=None, compare=False, kw_only=True)


class Api(Protocol):
    """The daemon queues, rate-limits and sends these. The test harness applies them in memory."""

    async def bind(self, pod: Pod, node_name: str) -> None:
        """Returns once the pod is bound there, and raises only once it is known not to be."""

    async def create(self, resource: Resource[ObjectT], manifest: Mapping[str, Any]) -> ObjectT:
        """Its `apiVersion` and `kind` are filled in. After an error the object may yet exist."""

    async def get(self, resource: Resource[ObjectT], item: ObjectT) -> ObjectT:
        """The object of that name as it is now, which the watch may not have shown yet."""

    async def list(self, resource: Resource[ObjectT]) -> Sequence[ObjectT]:
        """Every object of a kind that cannot be watched. Those that cannot be read are left out."""

    async def patch(
        self,
        resource: Resource[ObjectT],
        item: ObjectT,
        patch: Mapping[str, Any],
        *,
        subresource: str = "",
        strategic: bool = False,
    ) -> ObjectT:
        """Apply a merge patch, and return the result.

        With `metadata.resourceVersion` in the patch, it fails with 409 if the object has changed.
        A strategic patch merges lists such as `conditions` and `finalizers`, not replacing them.
        """

    async def delete(self, resource: Resource[ObjectT], item: ObjectT) -> None:
        """Delete this very object, not a later one of the same name."""

    async def evict(self, pod: Pod) -> None:
        """Delete this very pod through the Eviction API. A budget refuses that with 429."""
