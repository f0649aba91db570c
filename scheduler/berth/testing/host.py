"""Stands in for the daemon and the API server."""

from collections.abc import Mapping
from typing import Any

from berth.engine.decision import Decision
from berth.engine.engine import Engine
from berth.engine.host import Notice
from berth.framework.api import Api, ApiError
from berth.model.decode import from_plain
from berth.model.meta import KubeObject, ObjectT, Resource
from berth.model.node import NODES
from berth.model.pod import PODS, Pod
from berth.testing.declared_api import DeclaredApi
from berth.testing.manifests import Manifest

# The field by which a strategic patch matches the items of a list; None for the items themselves.
_MERGED_LISTS = {"conditions": "type", "reservedFor": "uid", "finalizers": None}

Address = tuple[Resource[Any], str, str]


class MemoryHost:
    engine: Engine

    def __init__(self) -> None:
        self.time = 0.0
        self.decisions: list[Decision] = []
        self.notices: list[Notice] = []
        self.errors: list[Exception] = []
        self.undeclared: list[AssertionError] = []
        self.manifests: dict[Address, Manifest] = {}
        self._versions = 0

    @property
    def api(self) -> Api:
        """Each plugin asks once, and gets its own."""
        return DeclaredApi(self, self.undeclared)

    def now(self) -> float:
        return self.time

    def wake(self) -> None:
        """The harness polls."""

    def decided(self, decision: Decision) -> None:
        self.decisions.append(decision)

    def announce(self, notice: Notice) -> None:
        self.notices.append(notice)

    def nomination_lost(self, pod: Pod) -> None:
        """Pods' statuses are not written here."""

    def plugin_failed(self, error: Exception) -> None:
        self.errors.append(error)

    def address(self, manifest: Manifest) -> Address:
        known: list[Resource[Any]] = [PODS, NODES, *self.engine.intake.watched]
        meta = manifest["metadata"]
        for resource in known:
            if (resource.api_version, resource.kind) == (manifest["apiVersion"], manifest["kind"]):
                return resource, meta.get("namespace", ""), meta["name"]
        raise LookupError(f"no enabled plugin watches {manifest['apiVersion']} {manifest['kind']}")

    def store(self, manifest: Manifest) -> Any:
        address = resource, namespace, name = self.address(manifest)
        self._versions += 1
        meta = {"uid": f"{resource.plural}/{namespace}/{name}", **manifest["metadata"]}
        manifest = manifest | {"metadata": meta | {"resourceVersion": str(self._versions)}}
        item = from_plain(manifest, resource.model)
        if self.manifests.get(address, manifest)["metadata"]["uid"] != item.uid:
            self.discard(address)
        self.manifests[address] = manifest
        self.engine.intake.put(resource, item)
        return item

    def discard(self, address: Address) -> None:
        if (manifest := self.manifests.pop(address, None)) is not None:
            self.engine.intake.delete(address[0], from_plain(manifest, address[0].model))

    async def bind(self, pod: Pod, node_name: str) -> None:
        await self.patch(PODS, pod, {"spec": {"nodeName": node_name}})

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
        manifest = self._find(resource, item)
        for field in "resourceVersion", "uid":
            if patch.get("metadata", {}).get(field) not in (None, manifest["metadata"][field]):
                raise ApiError(409, f'{resource.plural} "{item.name}" has been modified')
        patched: ObjectT = self.store(_merged(manifest, patch, strategic=strategic))
        return patched

    async def delete(self, resource: Resource[ObjectT], item: ObjectT) -> None:
        self.discard(self.address(self._find(resource, item)))

    def _find(self, resource: Resource[Any], item: KubeObject) -> Manifest:
        try:
            return self.manifests[resource, item.namespace, item.name]
        except KeyError:
            raise ApiError(404, f'{resource.plural} "{item.name}" not found') from None


def _merged(old: Mapping[str, Any], patch: Mapping[str, Any], *, strategic: bool) -> Manifest:
    result = dict(old)
    for name, value in patch.items():
        if value is None:
            result.pop(name, None)
        elif isinstance(value, Mapping):
            result[name] = _merged(old.get(name) or {}, value, strategic=strategic)
        elif strategic and name in _MERGED_LISTS:
            key, items = _MERGED_LISTS[name], [*(old.get(name) or ()), *value]
            result[name] = list({each[key] if key else each: each for each in items}.values())
        else:
            result[name] = value
    return result
