"""Replicas share their equal parts, which is most of each. Nothing that can be read changes."""

import sys
from collections.abc import Hashable
from operator import attrgetter
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from msgspec.structs import force_setattr, replace

T = TypeVar("T")

#: The fields of the metadata in which replicas differ.
OWN_FIELDS = frozenset({"name", "uid", "resource_version", "creation_timestamp"})
_RESTARTS = attrgetter("restart_count")

# A family is an owner's pods in one state, so that those which start do not displace the running.
_latest_of_family: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()


class Template:
    """Stands for the pending pods that differ only in `OWN_FIELDS`."""

    __slots__ = ("__weakref__",)


def intern(pod: Any) -> dict[str, int] | None:
    """For a `Pod` that is being made. Returns its requests, if they are surely a replica's."""
    meta, is_pending = pod.metadata, not pod.spec.node_name
    owner = meta.owner_references[0].uid if meta.owner_references else meta.namespace
    family = owner, is_pending, pod.status.conditions
    if (replica := _latest_of_family.get(family)) is None:
        _latest_of_family[family] = pod
        return None
    shares_metadata, shares_the_rest = _share_metadata(pod, replica), _share_the_rest(pod, replica)
    if is_pending and shares_metadata and (pod.spec, pod.status) == (replica.spec, replica.status):
        vars(pod)["template"] = replica.template or vars(replica).setdefault("template", Template())
    elif is_pending or not shares_the_rest or _has_fewer_restarts(pod.status, replica.status):
        _latest_of_family[family] = pod
    return replica.requests if shares_the_rest else None


def _share_metadata(pod: Any, replica: Any) -> bool:
    """Returns whether only `OWN_FIELDS` differ."""
    meta, theirs = pod.metadata, replica.metadata
    shared = replace(
        theirs,
        name=meta.name,
        uid=meta.uid,
        resource_version=meta.resource_version,
        creation_timestamp=meta.creation_timestamp,
        labels=_either(theirs.labels, meta.labels),
        annotations=_either(theirs.annotations, meta.annotations),
    )
    if shared != meta:
        return False
    force_setattr(pod, "metadata", shared)
    if shared.labels is not theirs.labels:
        return False
    vars(pod)["label_pairs"] = replica.label_pairs
    return shared.annotations is theirs.annotations


def _share_the_rest(pod: Any, replica: Any) -> bool:
    """Returns whether the spec and the status differ only where requests do not count."""
    spec, status = pod.spec, pod.status
    shared_spec = replace(
        replica.spec,
        node_name=sys.intern(spec.node_name),
        affinity=_either(replica.spec.affinity, spec.affinity),
        volumes=spec.volumes,
    )
    shared_status = replace(replica.status, start_time=status.start_time)
    force_setattr(pod, "spec", _either(shared_spec, spec))
    if not (is_alike := shared_status == status):
        shared_status = _with_restarts_of(status, shared_status)
        is_alike = shared_status == status
    if is_alike:
        force_setattr(pod, "status", shared_status)
    return pod.spec is shared_spec and is_alike


def _with_restarts_of(own: Any, theirs: Any) -> Any:
    containers = [
        replace(shared, restart_count=each.restart_count)
        for each, shared in zip(own.container_statuses, theirs.container_statuses, strict=False)
    ]
    return replace(theirs, container_statuses=tuple(containers))


def _has_fewer_restarts(own: Any, theirs: Any) -> bool:
    """Most replicas have had none, so such a one is the best to share with."""
    mine, other = own.container_statuses, theirs.container_statuses
    return mine is not other and sum(map(_RESTARTS, mine)) < sum(map(_RESTARTS, other))


def _either(theirs: T, own: T) -> T:
    return theirs if theirs == own else own
