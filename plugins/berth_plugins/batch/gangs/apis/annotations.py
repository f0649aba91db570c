"""Berth's own annotations, which need no custom resource."""

from collections.abc import Mapping

from berth.framework import Pod
from berth_plugins.batch.gangs import keys
from berth_plugins.batch.gangs.apis.slices import slices
from berth_plugins.batch.gangs.description import (
    MAX_LEVELS,
    MalformedError,
    Part,
    Path,
    Terms,
    Topology,
    annotated_count,
)
from berth_plugins.batch.gangs.jobs import Job

# The longest that Kubernetes allows a label's key to be.
_MAX_LABEL_KEY = 317


def terms_of(notes: Mapping[str, str], name: str) -> Terms:
    if not name:
        raise MalformedError(f"the annotation {keys.NAME} is missing or empty. Name the gang there")
    return Terms(annotated_count(notes, keys.SIZE))


def topology_in(notes: Mapping[str, str]) -> Topology | None:
    return _topology(notes, keys.TOPOLOGY, keys.PREFERRED)


def path_of(pod: Pod, job: Job | None, gang_size: int) -> Path:
    notes = pod.annotations
    if keys.OF_A_SUBGROUP.isdisjoint(notes):
        return ()
    name, by = notes.get(keys.SUBGROUP) or "subgroup", notes.get(keys.SUBGROUP_BY, "").strip()
    is_sized = by == "rank" or keys.SUBGROUP_SIZE in notes
    size = annotated_count(notes, keys.SUBGROUP_SIZE) if is_sized else 0
    topology = _topology(notes, keys.SUBGROUP_TOPOLOGY, keys.SUBGROUP_PREFERRED)
    if by == "rank":
        return slices(name, [(size, topology)], pod, job, gang_size)
    if by and by not in pod.labels:
        raise MalformedError(
            f"{pod.name} lacks the label {by[:_MAX_LABEL_KEY]!r}, which the annotation "
            f"{keys.SUBGROUP_BY} names. Name one of its labels there, or write 'rank'"
        )
    return (Part(f"{name}-{pod.labels[by]}" if by else name, size, 0, topology),)


def _topology(notes: Mapping[str, str], required: str, preferred: str) -> Topology | None:
    levels = tuple(notes.get(keys.LEVELS, "").replace(",", " ").split(maxsplit=MAX_LEVELS))
    if len(levels) > MAX_LEVELS or len(set(levels)) < len(levels):
        raise MalformedError(
            f"the annotation {keys.LEVELS} has too many labels, or one twice. "
            f"Give up to {MAX_LEVELS} node labels, the widest first"
        )
    named = {key: notes.get(key, "").strip() for key in (required, preferred)}
    for key, label in *named.items(), *((keys.LEVELS, each) for each in levels):
        if len(label) > _MAX_LABEL_KEY:
            raise MalformedError(f"the annotation {key} is too long. Give a node label's key")
        if label and levels and label not in levels:
            raise MalformedError(f"{key} is {label!r}, which {keys.LEVELS} lacks. Add it there")
    if not levels and not any(named.values()):
        return None
    return Topology(named[required], named[preferred], levels)
