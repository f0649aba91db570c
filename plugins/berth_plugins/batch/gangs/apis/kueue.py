"""Kueue's annotations on a pod set, for pods that Kueue has not pinned to their domains."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Annotated

import msgspec

from berth.framework import Pod
from berth_plugins.batch.gangs import keys
from berth_plugins.batch.gangs.apis.slices import Layer, slices
from berth_plugins.batch.gangs.description import (
    Catalog,
    MalformedError,
    MissingError,
    Part,
    Path,
    Terms,
    Topology,
    annotated_count,
)
from berth_plugins.batch.gangs.jobs import Job
from berth_plugins.batch.gangs.ranks import JOB_INDEX, role_of


class _Constraint(msgspec.Struct):
    topology: Annotated[str, msgspec.Meta(min_length=1)]
    size: Annotated[int, msgspec.Meta(ge=1, lt=2**31)]


_CONSTRAINTS = msgspec.json.Decoder(
    Annotated[list[_Constraint], msgspec.Meta(min_length=1, max_length=3)]
)


def terms_of(pod: Pod, notes: Mapping[str, str], job: Job | None) -> Terms:
    """For pods that are in no other kind of gang."""
    if pod.labels.get(keys.KUEUE_GROUP):
        return Terms(annotated_count(notes, keys.KUEUE_GROUP_SIZE))
    if job is None:
        raise MissingError("takes its size from its Job, which Berth cannot see")
    return Terms(max(job.first_wave, 1))


def path_of(pod: Pod, job: Job | None, gang_size: int, *, is_confined: bool) -> Path:
    """Its pod set, and its slices. `is_confined` if Berth's annotation replaces the set's level."""
    notes = pod.annotations
    if keys.KUEUE_PLACEMENTS.isdisjoint(notes) or not keys.KUEUE_MARKS.isdisjoint(pod.labels):
        return ()
    required = "" if is_confined else notes.get(keys.KUEUE_REQUIRED, "")
    preferred, role, path = notes.get(keys.KUEUE_PREFERRED, ""), role_of(pod), Path()
    if required or preferred:
        # Bare pods show which pod set they are in only by what they ask for.
        name = notes.get(keys.KUEUE_SET_GROUP) or role or f"the pod set for {required or preferred}"
        path = (Part(name, topology=Topology(required, preferred, catalog=Catalog.KUEUE)),)
    layers = _layers(pod, job)
    return path + slices(role or "slice", layers, pod, job, gang_size) if layers else path


def _layers(pod: Pod, job: Job | None) -> list[Layer]:
    notes = pod.annotations
    text, level = notes.get(keys.KUEUE_SLICES), notes.get(keys.KUEUE_SLICE)
    if text and level:
        raise MalformedError(f"{pod.name} has {keys.KUEUE_SLICE} and its -constraints. Keep one")
    if text:
        constraints = _constraints(text)
    elif not level:
        return []
    elif job and JOB_INDEX in pod.labels and keys.KUEUE_SLICE_SIZE not in notes:
        constraints = [_Constraint(level, max(job.first_wave, 1))]
    else:
        constraints = [_Constraint(level, annotated_count(notes, keys.KUEUE_SLICE_SIZE))]
    return [(each.size, Topology(each.topology, catalog=Catalog.KUEUE)) for each in constraints]


def _constraints(text: str) -> list[_Constraint]:
    problem = f"the annotation {keys.KUEUE_SLICES} is not valid"
    try:
        constraints: list[_Constraint] = _CONSTRAINTS.decode(text)
    except (msgspec.DecodeError, RecursionError) as error:
        fix = 'Give up to three of {"topology": LABEL, "size": N} in a JSON list'
        raise MalformedError(f"{problem}: {str(error)[:100]}. {fix}") from error
    if any(outer.size % inner.size for outer, inner in pairwise(constraints)):
        raise MalformedError(f"{problem}. Each size must divide the one before it")
    return constraints
