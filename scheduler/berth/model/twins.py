"""Replicas share their equal parts, which is most of each. Nothing that can be read changes."""

import sys
from collections.abc import Hashable
from typing import TYPE_CHECKING, TypeVar
from weakref import WeakValueDictionary

from msgspec.structs import force_setattr, replace

if TYPE_CHECKING:
    from berth.model.pod import Pod

T = TypeVar("T")

# A family is an owner's pods in one state, so that those which start do not displace the running.
_latest_of_family: "WeakValueDictionary[Hashable, Pod]" = WeakValueDictionary()


def share_with_twin(pod: "Pod") -> "Pod | None":
    """For a pod that is being made. Returns the twin if it has the same requests for certain."""
    meta = pod.metadata
    owner = meta.owner_references[0].uid if meta.owner_references else meta.namespace
    family = owner, pod.status.conditions
    if (twin := _latest_of_family.get(family)) is not None and _share(pod, twin):
        return twin
    _latest_of_family[family] = pod
    return None


def _share(pod: "Pod", twin: "Pod") -> bool:
    """Returns whether the spec and the status were both shared."""
    meta, spec, status, theirs = pod.metadata, pod.spec, pod.status, twin.metadata
    shared_meta = replace(
        theirs,
        name=meta.name,
        uid=meta.uid,
        resource_version=meta.resource_version,
        creation_timestamp=meta.creation_timestamp,
        labels=_either(theirs.labels, meta.labels),
        annotations=_either(theirs.annotations, meta.annotations),
    )
    shared_spec = replace(
        twin.spec,
        node_name=sys.intern(spec.node_name),
        affinity=_either(twin.spec.affinity, spec.affinity),
        volumes=spec.volumes,
    )
    shared_status = replace(twin.status, start_time=status.start_time)
    force_setattr(pod, "metadata", _either(shared_meta, meta))
    force_setattr(pod, "spec", _either(shared_spec, spec))
    force_setattr(pod, "status", _either(shared_status, status))
    if pod.metadata.labels is theirs.labels:
        vars(pod)["label_pairs"] = twin.label_pairs
    return pod.spec is shared_spec and pod.status is shared_status


def _either(theirs: T, own: T) -> T:
    return theirs if theirs == own else own
