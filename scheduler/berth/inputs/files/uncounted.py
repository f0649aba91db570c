"""Finds, among the objects that are not played, those whose pods an answer would lack."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from typing import Any

from berth.inputs import kinds
from berth.inputs.files import pod_signs
from berth.inputs.files.strict.api_schema import kinds_of
from berth.inputs.inputs import Uncounted
from berth.inputs.item import Identity, Item
from berth.model.meta import KubeObject, Model
from berth.phrases import some

MAKES_PODS = "berth.scheduler/makes-pods"
DEFINITION = ("apiextensions.k8s.io/v1", "CustomResourceDefinition")
KEEPS_ITS_PODS = "it owns pods, which are counted as they are, but a change to it is not"

_PLAYED = (*kinds.WORKLOADS, *kinds.STARTERS, *kinds.AUTOSCALERS)
_VERSIONS = {kind: api_version for api_version, kind in _PLAYED}

#: A group and a kind.
_Kind = tuple[str, str]


class _Names(Model, frozen=True):
    kind: str = ""


class _DefinitionSpec(Model, frozen=True):
    group: str = ""
    names: _Names = _Names()
    scope: str = ""
    versions: tuple[dict[str, Any], ...] = ()


class _Definition(Model, frozen=True):
    spec: _DefinitionSpec = _DefinitionSpec()


@cache
def is_of_interest(kind: kinds.KindId) -> bool:
    """No built-in kind but a workload makes pods."""
    if kind in (*_PLAYED, kinds.NODE_POOL):
        return False
    is_custom = "." in _group(kind[0]) and kind[1] not in kinds_of(kind[0])
    return is_custom or kind[1] in _VERSIONS or kind == DEFINITION


class Survey:
    """`custom` are the objects of interest, each with whether it came from an API server."""

    def __init__(self, custom: Sequence[tuple[Item, bool]], items: Sequence[Item]) -> None:
        self._custom, self._items = custom, items
        self.uncounted: list[Uncounted] = []
        #: The objects that make pods, whether or not these are counted.
        self.makers: set[Identity] = set()
        #: Those that have no pods yet, and whose operators can be played. True if stored.
        self.playable: dict[Identity, bool] = {}
        self._running: list[str] = []
        for item, is_stored in {each[0].identity: each for each in custom}.values():
            if item.kind_id != DEFINITION and (reason := self._reason(item)):
                self.makers.add(item.identity)
                self._add(item, reason, is_stored=is_stored)

    def notes(self) -> Iterator[str]:
        if self._running:
            yield f"Taken to keep the pods that they have, even if edited: {some(self._running)}."

    def _add(self, item: Item, reason: str, *, is_stored: bool) -> None:
        definition = self._definitions.get(kind := _kind_of(item))
        namespace = "" if definition and definition.scope == "Cluster" else item.namespace
        has_pods = not self._owners[kind].isdisjoint({(item.namespace, item.name), ("", item.name)})
        if is_stored and item.origin in self._dumps:
            return
        if is_stored and has_pods:
            self._running.append(f"{item.kind} {item.key}")
            return
        if item.kind_id in kinds.OPERATED and not has_pods:
            self.playable[item.identity] = is_stored
            return
        reason = KEEPS_ITS_PODS if has_pods else reason
        self.uncounted.append(Uncounted(item.api_version, item.kind, namespace, item.name, reason))

    def _reason(self, item: Item) -> str:
        group, kind = _kind_of(item)
        manifest = item.manifest()
        annotations = _at(manifest, "metadata", "annotations")
        if MAKES_PODS in annotations:
            is_denied = str(annotations[MAKES_PODS]).lower() == "false"
            return "" if is_denied else f"it has the annotation {MAKES_PODS}"
        if kind in _VERSIONS and ("." not in group or group == _group(_VERSIONS[kind])):
            return f"Berth reads a {kind} only in {_VERSIONS[kind]}"
        if item.kind_id in kinds.OPERATED or pod_signs.is_known_to_make_pods(group, kind):
            return "its controller makes pods"
        if self._owners[group, kind]:
            return "objects of its kind own pods in the input"
        if pod_signs.is_about_something_else(group):
            return ""
        definition = self._definitions.get((group, kind), _DefinitionSpec())
        if any(_at(each, "subresources", "scale") for each in definition.versions):
            return "its definition has a scale subresource"
        if pod_signs.is_a_setting(kind):
            return ""
        if sign := pod_signs.sign_in(group, kind, manifest.get("spec")):
            return sign
        for version in definition.versions:
            fields = _at(version, "schema", "openAPIV3Schema", "properties", "spec", "properties")
            if name := pod_signs.sign_in_schema(fields):
                return f"its definition has spec.{name}"
        return ""

    @cached_property
    def _definitions(self) -> dict[_Kind, _DefinitionSpec]:
        found = (i.decode(_Definition).spec for i, _ in self._custom if i.kind_id == DEFINITION)
        return {(each.group, each.names.kind): each for each in found}

    @cached_property
    def _dumps(self) -> set[str]:
        """The files that have pods from an API server, and so those of the objects beside them."""
        pods = (each for each in self._items if each.kind_id == kinds.POD)
        found = set()
        for pod in pods:
            if pod.origin not in found and pod.decode(KubeObject).metadata.resource_version:
                found.add(pod.origin)
        return found

    @cached_property
    def _owners(self) -> dict[_Kind, set[tuple[str, str]]]:
        """By kind, the namespace and name of each object that has pods or workloads below it."""
        found: dict[_Kind, set[tuple[str, str]]] = defaultdict(set)
        custom = {(_kind_of(i), i.namespace, i.name): i for i, stored in self._custom if stored}
        below = [each for each in self._items if each.kind_id in (kinds.POD, *_PLAYED)]
        while below:
            item = below.pop()
            for owner in item.decode(KubeObject).metadata.owner_references:
                kind = _group(owner.api_version), owner.kind
                found[kind] |= {(item.namespace, owner.name)}
                for namespace in item.namespace, "":
                    if parent := custom.pop((kind, namespace, owner.name), None):
                        found[kind].add((namespace, owner.name))
                        below.append(parent)
        return found


def _group(api_version: str) -> str:
    return api_version.rpartition("/")[0]


def _kind_of(item: Item) -> _Kind:
    return _group(item.api_version), item.kind


def _at(value: object, *path: str) -> dict[str, Any]:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}
