"""The fields that each kind may have."""

from collections.abc import Collection
from typing import Any

from msgspec import inspect

from berth.inputs import kinds
from berth.inputs.files.strict.api_schema import ListOf, MapOf, Record, Schema, kinds_of, record_of
from berth.inputs.kinds import KindId
from berth.model.meta import Resource

_MAX_MODEL_DEPTH = 20
_REPLICA_COUNTS = {"minReplicaCount": "", "maxReplicaCount": ""}
#: The fields of their specs that Berth reads, each with its built-in model if it has one.
_SPECS = {
    kinds.ARGO_ROLLOUT: {"template": "V1PodTemplateSpec", "selector": "V1LabelSelector"}
    | dict.fromkeys(("replicas", "strategy", "workloadRef"), ""),
    kinds.SCALED_JOB: {"jobTargetRef": "V1JobSpec", **_REPLICA_COUNTS},
    kinds.SCALED_OBJECT: {"scaleTargetRef": "", **_REPLICA_COUNTS},
}


def schema_of(kind: KindId, resources: Collection[Resource[Any]]) -> Record | None:
    """Of a custom resource, only the metadata and the fields that plugins read are known."""
    if model := kinds_of(kind[0]).get(kind[1]):
        return record_of(model)
    if not resources:
        return None
    root = Record(kind[1], is_complete=False)
    for resource in resources:
        _merged(root, _read_by(inspect.type_info(resource.model)))
    if kind in _SPECS:
        spec: dict[str, Schema] = {n: record_of(m) if m else "any" for n, m in _SPECS[kind].items()}
        root.fields |= {"spec": Record(f"{kind[1]}Spec", spec, is_complete=False), "status": "any"}
    root.fields |= {"apiVersion": "str", "kind": "str", "metadata": record_of("V1ObjectMeta")}
    return root


def record_in(schema: Schema) -> Record | None:
    """The record itself, or the one that a list or a map holds."""
    while isinstance(schema, ListOf | MapOf):
        schema = schema.each
    return schema if isinstance(schema, Record) else None


def _read_by(info: inspect.Type, depth: int = 0) -> Schema:
    """Values are left to the plugin, which checks them as it decodes."""
    if depth > _MAX_MODEL_DEPTH:
        return "any"
    if isinstance(info, inspect.StructType):
        fields = {each.encode_name: _read_by(each.type, depth + 1) for each in info.fields}
        return Record(info.cls.__name__, fields, is_complete=False)
    if isinstance(info, inspect.Metadata):
        return _read_by(info.type, depth)
    if isinstance(info, inspect.CollectionType):
        return ListOf(_read_by(info.item_type, depth))
    if isinstance(info, inspect.DictType):
        return MapOf(_read_by(info.value_type, depth))
    if isinstance(info, inspect.UnionType):
        choices = [each for each in info.types if not isinstance(each, inspect.NoneType)]
        return _read_by(choices[0], depth) if len(choices) == 1 else "any"
    return "any"


def _merged(schema: Schema, other: Schema) -> Schema:
    """Two plugins may read different fields of one kind."""
    if (record := record_in(schema)) and (more := record_in(other)):
        for name, each in more.fields.items():
            known = record.fields.get(name)
            record.fields[name] = each if known is None else _merged(known, each)
    return schema
