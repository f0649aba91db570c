"""What a snapshot keeps of each object: the fields that some model names, and no others."""

import re
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase
from types import GenericAlias
from typing import Any

import msgspec
from msgspec import inspect

from berth.inputs import kinds, quota_shapes, shapes
from berth.inputs.item import Item
from berth.model.meta import KubeObject, Resource

#: The fields to keep, each with what to keep of it. Lists are implied.
#: True is a whole value. False is one whose fields no model names, so that it must be searched.
Fields = dict[str, "Fields | bool"]

_CONFIG_MAP = ("v1", "ConfigMap")
#: Of these, only metadata is kept, but for a ConfigMap that configures a plugin, which names it.
CONFIDENTIAL = (("v1", "Secret"), _CONFIG_MAP)

# Left out at any depth, also of a plugin's model. Labels and selectors may have such keys.
_NEVER = {"env", "envFrom", "command", "args", "lifecycle", "exec", "httpHeaders"}
_NEVER |= {"parameters", "managedFields", "secretKeyRef", "addresses"}

_ANNOTATIONS = (
    "berth.scheduler/*",
    "scheduler.alpha.kubernetes.io/*",
    "volume.kubernetes.io/*",
    "volume.beta.kubernetes.io/storage-class",
    "pv.kubernetes.io/*",
    "storageclass.*kubernetes.io/is-default-class",
    "resource.kubernetes.io/pod-claim-name",
    "resource.kubernetes.io/extended-resource-claim",
    "deployment.kubernetes.io/revision",
    "deployment.kubernetes.io/*-replicas",
    "batch.kubernetes.io/job-completion-index",
    "kubernetes.io/config.mirror",
    "cluster-autoscaler.kubernetes.io/scale-down-disabled",
    "cluster-autoscaler.kubernetes.io/safe-to-evict*",
    "descheduler.alpha.kubernetes.io/*",
    "scheduling.koordinator.sh/eviction-cost",
    "controller.kubernetes.io/pod-deletion-cost",
    "autoscaling.keda.sh/paused*",
    "karpenter.sh/do-not-disrupt",
    "scheduling.k8s.io/group-name",
    "scheduling.volcano.sh/*-name",
    "scheduling.volcano.sh/group-min-member",
    "preemption-toleration.scheduling.x-k8s.io/*",
    "volcano.sh/task-spec",
    "volcano.sh/preemptable",
    "volcano.sh/cooldown-time",
    "kueue.x-k8s.io/workload",
    "volcano.sh/network-topology-*",
    "volcano.sh/nodegroup-resource-limits",
    "quota.scheduling.koordinator.sh/*",
    "gang.scheduling.koordinator.sh/*",
    "pod-group-name",
    "pod-group.scheduling.sigs.k8s.io",
    "pod-group.scheduling.sigs.k8s.io/name",
    "yunikorn.apache.org/task-group-name",
    "kai.scheduler/*topology*",
    "kai.scheduler/segment-size",
    "kai.scheduler/batch-min-member",
    "kai.scheduler/pod-index-label",
    "kueue.x-k8s.io/podset-*",
    "kueue.x-k8s.io/pod-index-label",
    "kueue.x-k8s.io/pod-group-total-count",
    "volcano.sh/task-index",
    "alpha.jobset.sigs.k8s.io/*",
    "leaderworkerset.sigs.k8s.io/*",
    "storage.alpha.kubernetes.io/migrated-plugins",
)
# Tools keep whole manifests in annotations, and injectors take commands and credentials from them.
_COPY_OF_A_MANIFEST = re.compile(r"applied|original|change-cause", re.IGNORECASE)
_TELLING = re.compile(
    r"secret|token|passw|credential|api.?key|command|script|\b(env|args)\b|://[^/]*@", re.IGNORECASE
)
_MAX_ANNOTATION = 1024
_MAX_MODEL_DEPTH = 20
_EVERY_KEY = "*"

# Besides the models of `shapes` and of the plugins. The simulator, the estimates of start times
# and `berth size` read these.
_MORE = {
    kinds.POD: ["status.containerStatuses.state.terminated.finishedAt"],
    kinds.CSI_NODE: ["spec.drivers.topologyKeys"],
    kinds.NODE_POOL: [
        *("spec.limits", "spec.weight", "spec.template.metadata.labels"),
        *("spec.template.spec.requirements", "spec.template.spec.taints"),
    ],
}
_FOR_QUOTAS = {
    kinds.POD: quota_shapes.ChargedPod,
    kinds.VOLUME_CLAIM: quota_shapes.VolumeClaim,
    kinds.DEVICE_CLAIM: quota_shapes.DeviceClaim,
}


class AllowList:
    """`annotations` are patterns for further keys to keep. `mentioned` are the keys, or
    prefixes up to the slash, that third parties' plugins name. Those are kept if they are short and
    show no sign of holding a manifest, a command or a credential."""

    def __init__(
        self,
        watched: Collection[Resource[Any]],
        annotations: Iterable[str] = (),
        *,
        mentioned: Collection[str] = (),
    ) -> None:
        self._patterns = (*_ANNOTATIONS, *annotations)
        self._mentioned = mentioned
        #: The keys of the annotations that were not kept.
        self.left_out: set[str] = set()
        self._listed: dict[str, bool] = {}
        self._structs = {kind: self._struct(fields) for kind, fields in _fields(watched).items()}
        self._named = {name: self._struct(fields) for name, fields in _of_named(watched).items()}

    def trim(self, item: Item) -> bytes:
        struct = self._named.get(item.identity) or self._structs[item.kind_id]
        return msgspec.json.encode(item.decode(struct))

    def _type(self, kept: Fields | bool) -> Any:
        if isinstance(kept, bool):
            return msgspec.Raw if kept else Any
        one: Any = (
            GenericAlias(dict, (str, self._type(kept[_EVERY_KEY])))
            if _EVERY_KEY in kept
            else self._struct(kept)
        )
        return one | GenericAlias(list, one | None) | None

    def _struct(self, fields: Fields) -> type[msgspec.Struct]:
        """A type that decodes these fields alone, which is many times faster than a walk."""
        members: list[Any] = []
        attributes = {name: f"field{number}" for number, name in enumerate(fields)}
        for name, below in fields.items():
            members.append((attributes[name], self._type(below), msgspec.UNSET))
        unchecked = [(name, attributes[name]) for name, below in fields.items() if below is False]

        def clean(struct: msgspec.Struct) -> None:
            for name, attribute in unchecked:
                if isinstance(value := getattr(struct, attribute), dict | list):
                    setattr(struct, attribute, self._cleaned(name, value))

        return msgspec.defstruct(
            "Kept",
            members,
            rename={attribute: name for name, attribute in attributes.items()},
            namespace={"__post_init__": clean} if unchecked else {},
        )

    def _cleaned(self, name: str, value: object) -> object:
        if isinstance(value, list):
            return [self._cleaned(name, each) for each in value]
        if not isinstance(value, dict) or name in ("labels", "matchLabels", "nodeSelector"):
            return value
        if name == "annotations":
            kept = {key: text for key, text in value.items() if self._keeps(key, str(text))}
            self.left_out |= value.keys() - kept.keys()
            return kept
        return {key: self._cleaned(key, each) for key, each in value.items() if key not in _NEVER}

    def _keeps(self, key: str, text: str) -> bool:
        if (listed := self._listed.get(key)) is None:
            listed = any(fnmatchcase(key, pattern) for pattern in self._patterns)
            self._listed[key] = listed
        prefix = key.partition("/")[0]
        if not (listed or key in self._mentioned or f"{prefix}/" in self._mentioned):
            return False
        if _COPY_OF_A_MANIFEST.search(key) and not key.startswith("berth.scheduler/"):
            return False
        return listed or (len(text) <= _MAX_ANNOTATION and not _TELLING.search(f"{key} {text}"))


def _fields(watched: Collection[Resource[Any]]) -> dict[kinds.KindId, Fields]:
    found: dict[kinds.KindId, Fields] = {}
    for kind, resources in kinds.wanted(watched).items():
        models = [*(each.model for each in resources), *shapes.BY_KIND.get(kind, ())]
        models += [_FOR_QUOTAS[kind]] if kind in _FOR_QUOTAS else []
        found[kind] = {"apiVersion": True, "kind": True}
        for model in [KubeObject] if kind in CONFIDENTIAL else models:
            _merge(found[kind], _named_by(inspect.type_info(model)))
        for path in _MORE.get(kind, ()):
            _merge(found[kind], _at(path, True))

    def template_of(kind: kinds.KindId) -> Fields:
        meta: Fields = {"name": True, "labels": True, "annotations": False}
        return {"metadata": meta, "spec": found.get(kind, {}).get("spec", {})}

    claim = template_of(kinds.VOLUME_CLAIM)
    _merge(found[kinds.POD], _at("spec.volumes.ephemeral.volumeClaimTemplate", claim))
    _merge(found[kinds.STATEFUL_SET], _at("spec.volumeClaimTemplates", claim))
    _merge(found[kinds.DEVICE_CLAIM_TEMPLATE], _at("spec", template_of(kinds.DEVICE_CLAIM)))
    for kind in kinds.WORKLOADS:
        _merge(found[kind], _at("spec.template", template_of(kinds.POD)))
    _merge(found[kinds.CRON_JOB], _at("spec.jobTemplate", template_of(kinds.JOB)))
    _merge(found[kinds.SCALED_JOB], _at("spec.jobTargetRef", found[kinds.JOB]["spec"]))
    return found


def _of_named(watched: Collection[Resource[Any]]) -> dict[tuple[str, ...], Fields]:
    found: dict[tuple[str, ...], Fields] = {}
    for each in watched:
        if each.only and (each.api_version, each.kind) == _CONFIG_MAP:
            fields = found.setdefault(
                (*_CONFIG_MAP, *each.only), {"apiVersion": True, "kind": True}
            )
            _merge(fields, _named_by(inspect.type_info(each.model)))
    return found


def _named_by(info: inspect.Type, depth: int = 0) -> Fields | bool:
    if depth > _MAX_MODEL_DEPTH:
        return False
    if isinstance(info, inspect.StructType):
        return {
            name: name != "annotations" and _named_by(each.type, depth + 1)
            for each in info.fields
            if (name := each.encode_name) not in _NEVER
        }
    if isinstance(info, inspect.Metadata):
        return _named_by(info.type, depth)
    if isinstance(info, inspect.CollectionType):
        return _named_by(info.item_type, depth)
    if isinstance(info, inspect.DictType):
        values = _named_by(info.value_type, depth)
        return {_EVERY_KEY: values} if isinstance(values, dict) else values
    if isinstance(info, inspect.UnionType):
        choices = [_named_by(t, depth) for t in info.types if not isinstance(t, inspect.NoneType)]
        return choices[0] if len(choices) == 1 else all(each is True for each in choices)
    return isinstance(info, _SCALARS)


_SCALARS = (
    *(inspect.StrType, inspect.IntType, inspect.FloatType, inspect.BoolType),
    *(inspect.LiteralType, inspect.EnumType, inspect.DateTimeType),
)


def _at(path: str, kept: Fields | bool) -> Fields | bool:
    for name in reversed(path.split(".")):
        kept = {name: kept}
    return kept


def _merge(fields: Fields, more: Fields | bool) -> None:
    for name, kept in more.items() if isinstance(more, dict) else ():
        if isinstance(kept, dict):
            if isinstance(below := fields.setdefault(name, {}), dict):
                _merge(below, kept)
        else:
            fields[name] = kept and fields.get(name, True) is True
