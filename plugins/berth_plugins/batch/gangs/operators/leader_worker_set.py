"""Each group of a LeaderWorkerSet is a gang. Its pods tell all but what is yet to be made."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from berth.framework import Pod
from berth.framework.objects import KubeObject, Model
from berth_plugins.batch.gangs.description import (
    MissingError,
    Part,
    Path,
    Terms,
    Topology,
    annotated_count,
    number_in,
)
from berth_plugins.batch.gangs.operators.owners import (
    Asked,
    Demand,
    Owner,
    missing,
    owner_kind,
)
from berth_plugins.batch.gangs.operators.templates import Exclusive, Template, key_of
from berth_plugins.batch.gangs.unborn.stand_ins import MAX_STAND_INS

_PREFIX = "leaderworkerset.sigs.k8s.io/"
LABEL, _GROUP, _RANK = f"{_PREFIX}name", f"{_PREFIX}group-index", f"{_PREFIX}worker-index"
_REVISION, _SUBGROUP = f"{_PREFIX}template-revision-hash", f"{_PREFIX}subgroup-index"
_GROUP_KEY, _SUBGROUP_KEY = f"{_PREFIX}group-key", f"{_PREFIX}subgroup-key"
_SIZE, _SUBGROUP_SIZE = f"{_PREFIX}size", f"{_PREFIX}subgroup-size"
_EXCLUSIVE, _SUBGROUP_EXCLUSIVE = (
    f"{_PREFIX}exclusive-topology",
    f"{_PREFIX}subgroup-exclusive-topology",
)


class _Group(Model, frozen=True):
    worker_template: Template = Template()
    leader_template: Model | None = None


class _Spec(Model, frozen=True):
    startup_policy: str = ""
    leader_worker_template: _Group = _Group()


class LeaderWorkerSet(KubeObject, frozen=True):
    spec: _Spec = _Spec()


LEADER_WORKER_SETS = owner_kind("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", LeaderWorkerSet)


@dataclass(frozen=True)
class _Subgroups:
    size: int
    #: 1 if the workers alone fill the subgroups.
    extra: int
    #: Whether that leader is in the first.
    has_leader: bool
    topology: str

    def __call__(self, pod: Pod) -> Path:
        index = self.index_of(number_in(pod.labels.get(_RANK, "")) or 0)
        if index is None or not self.size:
            return ()
        size = self.size + (self.extra if index == 0 and self.has_leader else 0)
        return (
            Part(
                f"subgroup {index}",
                size,
                topology=Topology(self.topology) if self.topology else None,
            ),
        )

    def index_of(self, rank: int) -> int | None:
        return (
            max(rank - self.extra, 0) // self.size
            if self.size and (rank or self.has_leader)
            else None
        )


def owner_of(pod: Pod, kind: str) -> Owner | None:
    if kind != "StatefulSet" or _GROUP not in pod.labels or _SIZE not in pod.annotations:
        return None
    return Owner(LEADER_WORKER_SETS, pod.labels[LABEL], "", _demand, _suffix, is_optional=True)


def _suffix(pod: Pod, found: object) -> str:
    return f"/{pod.labels[_GROUP]}@{pod.labels.get(_REVISION, '')}"


def _demand(asked: Asked, found: LeaderWorkerSet | None) -> Demand:
    gang, notes = asked.gang, asked.pod.annotations
    size, topology = annotated_count(notes, _SIZE), notes.get(_EXCLUSIVE, "")
    each = annotated_count(notes, _SUBGROUP_SIZE) if _SUBGROUP_SIZE in notes else 0
    extra = int(each > 0 and (size - 1) % each == 0 < size % each)
    has_leader = notes.get(f"{_PREFIX}subgroup-policy-type") != "LeaderExcluded"
    parts = _Subgroups(each, extra, has_leader, notes.get(_SUBGROUP_EXCLUSIVE, ""))
    # With subgroups of one and no leader in them, the first has no member.
    count = size // each - (each == 1 and not has_leader) if each else 0
    level = Topology(topology) if topology else None
    terms = Terms(size, level, min_parts=count, path_of=parts, are_parts_implied=True)
    if not asked.is_new or len(gang.pending) >= size:
        return Demand(terms)
    if found is None:
        raise MissingError(missing(LEADER_WORKER_SETS.kind))
    is_leader = asked.pod.labels.get(_RANK) == "0"
    if not (is_leader and (topology or found.spec.startup_policy == "LeaderReady")):
        return Demand(terms)
    if size > MAX_STAND_INS:
        return Demand(Terms(1, level))
    return Demand(terms, partial(_workers, asked.pod, found, size, parts))


def _workers(leader: Pod, found: LeaderWorkerSet, size: int, parts: _Subgroups) -> Iterator[Pod]:
    group = found.spec.leader_worker_template
    shared = {key: leader.labels.get(key, "") for key in (LABEL, _GROUP, _GROUP_KEY, _REVISION)}
    notes = {key: value for key, value in leader.annotations.items() if key.startswith(_PREFIX)}
    exclusive = [Exclusive(notes.get(_EXCLUSIVE, ""), _GROUP_KEY)]
    exclusive += [Exclusive(parts.topology, _SUBGROUP_KEY)] if parts.size else []
    like = leader if group.leader_template is None else None
    for rank in range(1, size):
        labels = shared | {_RANK: str(rank)}
        if (index := parts.index_of(rank)) is not None:
            labels |= {_SUBGROUP: str(index), _SUBGROUP_KEY: key_of(leader.name, str(index))}
        yield group.worker_template.pod(f"{leader.name}-{rank}", labels, notes, exclusive, like)
