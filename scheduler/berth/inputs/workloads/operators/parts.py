"""What the operators have in common."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any

import msgspec

from berth.inputs import kinds
from berth.inputs.item import Manifest
from berth.inputs.limits import MAX_MADE_PODS
from berth.model.meta import KubeObject, Model

Count = Annotated[int, msgspec.Meta(ge=0, le=MAX_MADE_PODS)]
Size = Annotated[int, msgspec.Meta(ge=1, le=MAX_MADE_PODS)]
#: The objects that an operator makes and, as text, what is assumed about them.
Made = Iterator[Manifest | str]


class UncountableError(Exception):
    """Its text is a clause, as in `Uncounted.reason`."""


class Meta(Model, frozen=True):
    name: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


class Template(Model, frozen=True):
    """Its spec is checked in the object that is made from it."""

    spec: dict[str, Any]
    metadata: Meta = Meta()

    def given(
        self, labels: Mapping[str, str] = {}, annotations: Mapping[str, str] = {}, **fields: object
    ) -> Manifest:
        """With these labels, annotations and fields of the spec laid over its own."""
        meta = {
            "labels": {**self.metadata.labels, **labels},
            "annotations": {**self.metadata.annotations, **annotations},
        }
        return {"metadata": meta, "spec": self.spec | fields}

    def plus(self, field: str, *entries: object) -> "Template":
        """With more in one of its spec's lists."""
        known = self.spec.get(field) or []
        if not (entries and isinstance(known, list)):
            return self
        return Template(self.spec | {field: [*known, *entries]}, self.metadata)


class Owner(KubeObject, frozen=True):
    api_version: str = ""
    kind: str = ""

    def child(self, kind: kinds.KindId, name: str, body: Manifest) -> Manifest:
        """An object that this one controls."""
        reference = {"apiVersion": self.api_version, "kind": self.kind, "name": self.name}
        meta = body.get("metadata", {}) | {"name": name, "namespace": self.namespace}
        meta["ownerReferences"] = [reference | {"uid": self.uid, "controller": True}]
        return body | {"apiVersion": kind[0], "kind": kind[1], "metadata": meta}


def helper(name: str, requests: Mapping[str, str], limits: Mapping[str, str] = {}) -> Manifest:
    """A container that an operator adds."""
    return {"name": name, "resources": {"requests": requests, "limits": limits or requests}}


def claim_volume(name: str, claim: str) -> Manifest:
    return {"name": name, "persistentVolumeClaim": {"claimName": claim}}


def at_once(later: str, earlier: str) -> str:
    return f"{later} is counted from the start, though it is made only once {earlier}"
