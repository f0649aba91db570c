"""What all Kubernetes objects share."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Generic, Literal, TypeVar

import msgspec

# kubectl stores a whole manifest here, environment values included.
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


class Model(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True, gc=False):
    """A read-only projection of part of an object. Fields that it does not name are skipped."""


class OwnerReference(Model, frozen=True):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool = False


class ObjectMeta(Model, frozen=True):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: tuple[OwnerReference, ...] = ()
    finalizers: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        self.annotations.pop(_LAST_APPLIED, None)

    @property
    def controller(self) -> OwnerReference | None:
        for owner in self.owner_references:
            if owner.controller:
                return owner
        return None


class KubeObject(Model, frozen=True, gc=True, dict=True):
    """A whole object. Subclasses may use `functools.cached_property`."""

    metadata: ObjectMeta

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def namespace(self) -> str:
        return self.metadata.namespace

    @property
    def uid(self) -> str:
        return self.metadata.uid

    @property
    def labels(self) -> dict[str, str]:
        return self.metadata.labels

    @property
    def annotations(self) -> dict[str, str]:
        return self.metadata.annotations

    @property
    def key(self) -> str:
        """`namespace/name`, or the name alone for an object outside any namespace."""
        meta = self.metadata
        return f"{meta.namespace}/{meta.name}" if meta.namespace else meta.name


ObjectT = TypeVar("ObjectT", bound=KubeObject)


@dataclass(frozen=True, eq=False)
class Resource(Generic[ObjectT]):
    """A kind of object on the API server, and the struct that it is decoded into.

    Berth runs without an `optional` resource if the server does not offer it. A `polled` one
    has no watch, and commands go on without it if it cannot be listed. A `low_volume` one holds
    a few objects that configure a plugin, and commands go on without it if it is forbidden.
    An `auxiliary` one, which must also be optional, only adds to what its plugin knows, so an
    account that may not list it is not at fault.

    `older_versions` are other apiVersions that `model` can decode, the newest first. Requests go to
    whichever the server has, and files may hold any of them.
    """

    api_version: str
    kind: str
    plural: str
    model: type[ObjectT]
    optional: bool = False
    cluster_wide: bool = False
    polled: bool = False
    low_volume: bool = False
    auxiliary: bool = False
    #: If a version cannot be decoded: keep the last, drop it, or also fill the node of its name.
    if_unreadable: Literal["keep", "drop", "fill node"] = "keep"
    #: The name of an empty object that plugins get while the kind is served and may not be listed.
    if_forbidden: str = ""
    #: For `berth check`, if an optional kind is not served: what then fails, and the fix.
    if_absent: str = ""
    #: The namespace and name of the one object that it stands for, if it came from `named`.
    only: tuple[str, str] | None = None
    older_versions: tuple[str, ...] = ()

    @property
    def api_versions(self) -> tuple[str, ...]:
        return self.api_version, *self.older_versions

    def named(self, namespace: str, name: str) -> "Resource[ObjectT]":
        """Just that object, which needs rights to that name alone. Equal calls give one result."""
        return _named(self, namespace, name)

    def covers(self, namespace: str, name: str) -> bool:
        return self.only in (None, (namespace, name))

    def list_path(self, namespace: str = "") -> str:
        return self.path(self.only[0] if self.only else namespace)

    @property
    def field_selector(self) -> str:
        return f"metadata.name={self.only[1]}" if self.only else ""

    def path(self, namespace: str = "", name: str = "") -> str:
        root = "/apis" if "/" in self.api_version else "/api"
        scope = f"/namespaces/{namespace}" if namespace else ""
        return f"{root}/{self.api_version}{scope}/{self.plural}" + (f"/{name}" if name else "")


@cache
def _named(resource: Resource[Any], namespace: str, name: str) -> Resource[Any]:
    return replace(resource, low_volume=True, only=(namespace, name))


NAMESPACES = Resource("v1", "Namespace", "namespaces", KubeObject)
