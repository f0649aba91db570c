"""Makes a manifest into the object that the API server would hold."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import msgspec

from berth.errors import FieldError, suggest
from berth.inputs import kinds, shapes
from berth.inputs.admission import limit_ranges, pod_defaults
from berth.inputs.admission.claim_templates import check_claim_templates
from berth.inputs.item import Item, Manifest, raw_fields
from berth.inputs.mistakes import bad_quantity, describe
from berth.inputs.workloads.naming import uid_for
from berth.model.decode import without_nulls
from berth.model.meta import KubeObject, Model, ObjectMeta, Resource

_SYSTEM_PRIORITIES = {
    "system-cluster-critical": 2_000_000_000,
    "system-node-critical": 2_000_001_000,
}
_DEFAULT_CLASS = (
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
)
BETA_CLASS = "volume.beta.kubernetes.io/storage-class"
# In other kinds, a field named `limits` or `capacity` may hold anything.
_WITH_QUANTITIES = {
    *(kinds.NODE, kinds.VOLUME, kinds.VOLUME_CLAIM, kinds.LIMIT_RANGE, kinds.RUNTIME_CLASS),
    *(*kinds.WORKLOADS, *kinds.STARTERS),
    *(kinds.STORAGE_CAPACITY, kinds.QUOTA),
}
# Replicas stand together in a file, and a larger store only slows unlike pods down.
_MAX_REMEMBERED = 100


class _WithMetadata(Model, frozen=True):
    metadata: Manifest


def default_storage_class(classes: Iterable[KubeObject]) -> str:
    """The name of the newest that is marked as the default, or an empty one."""
    # One with no creation time is about to be created, so is the newest.
    marked = sorted(
        (each.metadata.creation_timestamp or "~", each.name)
        for each in classes
        if "true" in map(each.annotations.get, _DEFAULT_CLASS)
    )
    return max(marked, key=lambda each: each[0], default=("", ""))[1]


class Admission:
    """Knows the classes and LimitRanges among `items`, wherever they stand in the input."""

    def __init__(self, items: Sequence[Item], watched: Collection[Resource[Any]]) -> None:
        #: A set, in order.
        self.notes: dict[str, None] = {}
        #: Whether a RuntimeClass that is not among the items does not exist.
        self.has_every_class = False
        self._items = items
        self._resources = kinds.wanted(watched)
        self._priorities: dict[str, shapes.PriorityClass] = {}
        self._runtimes: dict[str, shapes.RuntimeClass] = {}
        self._ranges: dict[str, list[shapes.LimitRange]] = {}
        #: By namespace, and all but the metadata.
        self._defaulted: dict[tuple[str, bytes], Manifest] = {}
        storage_classes = []
        for item in (each for each in items if each.kind != "Pod"):
            match item.kind_id:
                case kinds.PRIORITY_CLASS:
                    self._priorities[item.name] = item.decode(shapes.PriorityClass)
                case kinds.RUNTIME_CLASS:
                    self.check(item)
                    self._runtimes[item.name] = item.decode(shapes.RuntimeClass)
                case kinds.LIMIT_RANGE:
                    self.check(item)
                    limits = item.decode(shapes.LimitRange)
                    self._ranges.setdefault(item.namespace, []).append(limits)
                case kinds.STORAGE_CLASS:
                    storage_classes.append(item.decode(KubeObject))
        self._storage_class = default_storage_class(storage_classes)
        self._default_priority = min(
            (each for each in self._priorities.values() if each.global_default),
            key=lambda each: each.value,
            default=None,
        )

    def check(self, item: Item) -> None:
        """Raises `InputError` if a field that Berth reads is malformed."""
        for resource in self._resources.get(item.kind_id, ()):
            item.decode(resource.model)
        for shape in shapes.BY_KIND.get(item.kind_id, ()):
            item.decode(shape)
        check_claim_templates(item, self._resources)
        if item.kind_id in _WITH_QUANTITIES and (problem := bad_quantity(item.manifest())):
            raise item.error(problem)

    def admit(self, item: Item, uid: str = "") -> Item:
        """`uid` is that of the object which this one replaces."""
        fields = raw_fields(item.json)
        del fields["metadata"]
        meta = item.decode(_WithMetadata).metadata
        meta = without_nulls(meta) if b"null" in item.json else meta
        meta["name"] = item.name
        meta["uid"] = meta.get("uid") or uid or uid_for(item.kind, item.namespace, item.name)
        meta.pop("namespace", None)
        if item.namespace:
            meta["namespace"] = item.namespace
        body = msgspec.json.encode(fields)
        key = item.namespace, body
        if (defaulted := self._defaulted.get(key)) is None:
            defaulted = self._with_defaults(item, meta)
            # Most pods, and most nodes, differ from many others in their metadata alone.
            if item.kind_id in (kinds.POD, kinds.NODE) and b"atchLabelKeys" not in body:
                if len(self._defaulted) >= _MAX_REMEMBERED:
                    self._defaulted.clear()
                self._defaulted[key] = defaulted
        else:
            item.decode(KubeObject)
        if item.kind == "Pod":
            meta.setdefault("generation", 1)
        json = msgspec.json.encode(defaulted | {"metadata": meta})
        return msgspec.structs.replace(item, json=json)

    def _with_defaults(self, item: Item, meta: Manifest) -> Manifest:
        self.check(item)
        manifest = item.manifest() | {"metadata": meta}
        try:
            self._default(item.kind_id, manifest)
        except FieldError as error:
            raise item.error(str(error)) from error
        except ValueError as error:
            raise item.error(bad_quantity(item.manifest()) or describe(error)) from error
        return manifest

    def default_pod(self, pod: Manifest) -> None:
        """Raises `FieldError`."""
        meta, spec = pod["metadata"], pod["spec"]
        meta.setdefault("generation", 1)
        spec["schedulerName"] = spec.get("schedulerName") or "default-scheduler"
        pod_defaults.check_containers(spec)
        pod_defaults.default_containers(spec)
        pod_defaults.default_pod_level_requests(spec)
        limit_ranges.apply_limit_ranges(spec, ranges := self._ranges.get(meta["namespace"], ()))
        # A pod that has a node may be older than the LimitRange.
        limit_ranges.check_pod(spec, () if spec.get("nodeName") else ranges)
        self._set_priority(spec)
        pod_defaults.add_default_tolerations(spec)
        if (name := spec.get("runtimeClassName")) in self._runtimes:
            pod_defaults.apply_runtime_class(spec, self._runtimes[name])
        elif name and self.has_every_class and not spec.get("nodeName"):
            fix = suggest(name, self._runtimes, otherwise="Create it first.")
            raise FieldError("spec.runtimeClassName", f"no RuntimeClass is named {name!r}. {fix}")
        elif name:
            note = f"RuntimeClass {name} is not in the input, so it adds no overhead or constraint."
            self.notes[note] = None
        pod_defaults.merge_label_keys(spec, meta.get("labels", {}))

    def _default(self, kind: kinds.KindId, manifest: Manifest) -> None:
        meta = manifest["metadata"]
        match kind:
            case kinds.POD:
                self.default_pod(manifest)
            case kinds.NODE:
                status = manifest.setdefault("status", {})
                status["allocatable"] = status.get("allocatable") or status.get("capacity", {})
                if "pods" not in status["allocatable"]:
                    note = "Some nodes have no status.allocatable.pods, so no pod fits on them."
                    self.notes[note] = None
            case kinds.NAMESPACE:
                meta.setdefault("labels", {})["kubernetes.io/metadata.name"] = meta["name"]
            case kinds.VOLUME_CLAIM:
                spec = _mapping(manifest, "spec")
                if self._storage_class and BETA_CLASS not in meta.get("annotations", {}):
                    spec.setdefault("storageClassName", self._storage_class)
                if _mapping(manifest, "status").setdefault("phase", "Pending") == "Pending":
                    limit_ranges.check_claim(spec, self._ranges.get(meta["namespace"], ()))
            case kinds.VOLUME:
                _mapping(manifest, "status").setdefault("phase", "Pending")
            case kinds.DEVICE_CLAIM:
                _default_device_requests(_mapping(manifest, "spec"))
            case kinds.DEVICE_CLAIM_TEMPLATE:
                _default_device_requests(_mapping(_mapping(manifest, "spec"), "spec"))
            case kinds.CONTROLLER:
                spec = manifest["spec"]
                labels = spec["template"].get("metadata", {}).get("labels", {})
                spec["selector"] = spec.get("selector") or labels
                meta["labels"] = meta.get("labels") or labels

    def _set_priority(self, spec: Manifest) -> None:
        name = spec.get("priorityClassName")
        if found := self._priorities.get(name) if name else self._default_priority:
            if name or "priority" not in spec:
                spec |= {"priorityClassName": found.name, "priority": found.value}
                spec.setdefault("preemptionPolicy", found.preemption_policy)
        elif name in _SYSTEM_PRIORITIES:
            spec["priority"] = _SYSTEM_PRIORITIES[name]
        elif name and "priority" not in spec and self._learn_priority(name):
            self._set_priority(spec)
        elif name and "priority" not in spec:
            known = [*self._priorities, *_SYSTEM_PRIORITIES]
            fix = suggest(
                name,
                known,
                otherwise="Create it, or add it: kubectl get priorityclasses -o yaml.",
            )
            raise FieldError("spec.priorityClassName", f"no PriorityClass is named {name!r}. {fix}")
        spec.setdefault("priority", 0)
        spec.setdefault("preemptionPolicy", "PreemptLowerPriority")

    def _learn_priority(self, name: str) -> bool:
        """A dump may lack a class, and yet have a pod that shows what it stands for."""
        quoted = msgspec.json.encode(name)
        for pod in (item for item in self._items if item.kind == "Pod" and quoted in item.json):
            spec = pod.decode(shapes.Prioritised).spec
            if spec.priority_class_name == name and spec.priority is not None:
                self._priorities[name] = shapes.PriorityClass(
                    ObjectMeta(name), spec.priority, preemption_policy=spec.preemption_policy
                )
                return True
        return False


def _mapping(parent: Manifest, name: str) -> Manifest:
    if not isinstance(found := parent.setdefault(name, {}), dict):
        raise FieldError(name, "expected `object`.")
    return found


def _default_device_requests(spec: Manifest) -> None:
    try:
        msgspec.convert(spec, shapes.DeviceClaimSpec)
    except msgspec.ValidationError as error:
        raise FieldError("", describe(error, under="spec")) from error
    for request in spec.get("devices", {}).get("requests", ()):
        for ask in filter(None, [request.get("exactly"), *request.get("firstAvailable", ())]):
            ask["allocationMode"] = ask.get("allocationMode") or "ExactCount"
            if ask["allocationMode"] == "ExactCount":
                ask["count"] = ask.get("count") or 1
