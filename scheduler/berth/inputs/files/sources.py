"""From paths to the objects in them, as they were written."""

import os
import re
import sys
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import count
from typing import Any, NamedTuple

import msgspec

from berth.errors import InputError
from berth.inputs.files.documents import documents, files_under
from berth.inputs.files.strict.check import FieldCheck
from berth.inputs.files.strict.envelope import envelope_mistake, list_mistake
from berth.inputs.files.uncounted import is_of_interest
from berth.inputs.item import Item, raw_fields
from berth.inputs.kinds import CLUSTER_WIDE, OPERATED, POD, RUNTIMES, KindId, newest_of
from berth.inputs.mistakes import describe
from berth.inputs.snapshot import file_format as snapshot
from berth.model.meta import Model, Resource
from berth.model.versions import Version
from berth.terminal import printable
from berth.yaml_files import MAX_DEPTH, Manifests, check_depth, too_deep

_ABSENT = msgspec.Raw(b"null")
_NAMESPACE = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")


class _Envelope(Model, frozen=True):
    api_version: str | None = None
    kind: str | None = None
    metadata: msgspec.Raw = _ABSENT
    items: msgspec.Raw = msgspec.Raw()


class _Names(Model, frozen=True):
    name: str | None = None
    generate_name: str | None = None
    namespace: str | None = None
    uid: str | None = None
    resource_version: str | None = None


_envelope = msgspec.json.Decoder(_Envelope | list[msgspec.Raw] | None).decode
_names = msgspec.json.Decoder(_Names | None).decode
_raws = msgspec.json.Decoder(list[msgspec.Raw] | None).decode
_NO_NAMES = _Names()


class _Place(NamedTuple):
    origin: str
    where: str
    in_folder: bool
    in_snapshot: bool = False
    depth: int = 0
    #: What a typed list says of its items.
    api_version: str = ""
    kind: str = ""

    def at(self, index: int) -> str:
        return self.where if index < 0 else f"{self.where}, items[{index}]"

    def inside(self, index: int) -> "_Place":
        return self._replace(where=self.at(index), depth=self.depth + 1)


class Found(msgspec.Struct, gc=False):
    item: Item
    #: It came out of an API server, so it has its defaults.
    stored: bool
    in_snapshot: bool


class Sources:
    def __init__(
        self, wanted: Mapping[KindId, Collection[Resource[Any]]], namespace: str = "default"
    ) -> None:
        """`namespace` is for the objects that have none."""
        if not _NAMESPACE.fullmatch(namespace := namespace or "default"):
            fix = "Use up to 63 lower-case letters, digits and dashes."
            raise InputError(printable(f"{namespace[:100]!r} is not a namespace's name. {fix}"))
        self._wanted, self._namespace = wanted, namespace
        self._whole = {kind for kind in wanted if any(each.only is None for each in wanted[kind])}
        self._whole |= {*OPERATED, *RUNTIMES}
        self._cluster_wide = {k for k in wanted if any(each.cluster_wide for each in wanted[k])}
        self._newest = newest_of(wanted.values())
        self._yaml = Manifests()
        older = {kind: wanted[newest] for kind, newest in self._newest.items()}
        self.fields = FieldCheck({**wanted, **older})
        self._generated_names = count(1)
        self.seen = self.lists = 0
        self.skipped: Counter[KindId] = Counter()
        #: The objects that might make pods unseen, and whether each came from an API server.
        self.custom: list[tuple[Item, bool]] = []
        #: Documents of a folder's files that are not Kubernetes objects, such as a chart's values.
        self.strays: Counter[str] = Counter()
        #: For each snapshot, the kinds that it was taken with.
        self.snapshots: dict[str, set[KindId]] = {}
        self.taken_at = 0.0
        self.versions: list[Version] = []

    def read(self, path: str) -> Iterator[Found]:
        in_folder = path != "-" and bool(path) and os.path.isdir(path)  # noqa: PTH112 - it never raises
        for name in files_under(path) if in_folder else [path]:
            origin = "stdin" if name == "-" else name
            try:
                for number, json in enumerate(documents(name, self._yaml), 1):
                    place = _Place(origin, f"document {number}", in_folder)
                    yield from self._objects(json, place)
            except RecursionError as error:
                raise InputError(printable(f"{origin}: {too_deep()}")) from error
            except InputError as error:
                raise InputError(printable(f"{origin}: {error}")) from error

    def _objects(
        self, json: bytes | msgspec.Raw, place: _Place, index: int = -1
    ) -> Iterable[Found]:
        try:
            head = _envelope(json)
        except msgspec.MsgspecError as error:
            problem = describe(error).replace(" | array | null", "")[:-1]
            return self._stray(place, index, f"not a Kubernetes object ({problem}).")
        if not isinstance(head, _Envelope):
            return self._each(head or (), place.inside(index))
        api_version, kind = head.api_version or place.api_version, head.kind or place.kind
        if kind == snapshot.KIND and api_version.startswith(f"{snapshot.GROUP}/"):
            held, taken_at, version = snapshot.header_of(json)
            self.snapshots[place.origin] = {self._newest.get(each, each) for each in held}
            self.versions += [version] if version else []
            self.taken_at = max(self.taken_at, taken_at)
            return self._each(_members(head.items), place.inside(index)._replace(in_snapshot=True))
        if kind.endswith("List") and (head.items or kind == "List"):
            if mistake := list_mistake(json):
                raise InputError(f"{place.at(index)}: {kind}: {mistake}")
            inner, self.lists = place.inside(index), self.lists + 1
            if kind != "List":
                inner = inner._replace(api_version=api_version, kind=kind.removesuffix("List"))
            return self._each(_members(head.items or _ABSENT), inner)
        if api_version and kind:
            kind_id = sys.intern(api_version), sys.intern(kind)
            return self._object(bytes(json), head, kind_id, place, index)
        if mistake := envelope_mistake(json):
            raise InputError(f"{place.at(index)}: {mistake}")
        if bytes(json) == b"{}":
            return ()
        missing = "apiVersion" if kind else "kind"
        return self._stray(place, index, f"{missing}: missing. Every Kubernetes object has one.")

    def _each(self, members: Iterable[msgspec.Raw], place: _Place) -> Iterator[Found]:
        if place.depth > MAX_DEPTH:
            raise too_deep()
        for index, member in enumerate(members):
            yield from self._objects(member, place, index)

    def _stray(self, place: _Place, index: int, problem: str) -> tuple[()]:
        if not place.in_folder or place.in_snapshot or place.kind:
            raise InputError(f"{place.at(index)}: {problem}")
        self.strays[place.origin] += 1
        return ()

    def _object(
        self, json: bytes, head: _Envelope, written: KindId, place: _Place, index: int
    ) -> Iterable[Found]:
        self.seen += 1
        kind = self._newest.get(written, written)
        try:
            names, problem = _names(head.metadata) or _NO_NAMES, ""
        except msgspec.ValidationError as error:
            names, problem = _NO_NAMES, describe(error, under="metadata")
        stored = bool(names.uid and names.resource_version)
        is_read = kind in self._wanted or kind in self._whole
        namespace = names.namespace or (self._namespace if is_read else "")
        namespace = "" if kind[1] in CLUSTER_WIDE or kind in self._cluster_wide else namespace
        try:
            if not place.in_snapshot:
                json = self.fields.check(json, written, place.origin, stored=stored)
        except InputError as error:
            key = f"{namespace}/{names.name}" if namespace else names.name
            what = f"{kind[1]} {key}" if names.name else f"{place.at(index)}: {kind[1]}"
            raise InputError(f"{what}: {error}") from error
        name = names.name or names.generate_name
        # A plugin may read a kind that makes pods.
        is_custom = kind != POD and not place.in_snapshot and is_of_interest(kind)
        if name and is_custom and kind not in OPERATED:
            its_own = namespace or names.namespace or ("" if stored else self._namespace)
            self.custom.append((Item(*kind, its_own, name, json, place.origin), stored))
        if kind not in self._whole and not any(
            each.covers("" if each.cluster_wide else namespace, names.name or "")
            for each in self._wanted.get(kind, ())
        ):
            self.skipped[kind] += 1
            return ()
        try:
            if not (names.name or names.generate_name):
                raise InputError(problem or "metadata.name: missing. Give the object a name.")
            if b"\n" in json:
                json = msgspec.json.format(json, indent=-1)
            check_depth(json)
        except InputError as error:
            raise InputError(f"{place.at(index)}: {kind[1]}: {error}") from error
        name = names.name or f"{names.generate_name}{next(self._generated_names):05}"
        stored = stored and bool(names.name and (names.namespace or kind != POD))
        if stored and kind != POD:
            namespace = names.namespace or ""
        if (head.api_version, head.kind) != kind:
            json = msgspec.json.encode(raw_fields(json) | {"apiVersion": kind[0], "kind": kind[1]})
        item = Item(*kind, sys.intern(namespace), name, json, place.origin)
        if is_custom and kind in OPERATED:
            self.custom.append((item, stored))
        return (Found(item, stored, place.in_snapshot),)


def _members(json: msgspec.Raw) -> Iterable[msgspec.Raw]:
    try:
        return _raws(json) or ()
    except msgspec.MsgspecError as error:
        raise InputError(f"items: not a list ({error}).") from error
