"""Reads what a gang asks for from its group object, its members and their workload."""

from collections.abc import Iterable, Mapping
from itertools import chain

from berth.framework import Cluster, Pod
from berth.framework.objects import KubeObject
from berth_plugins.batch.gangs import keys
from berth_plugins.batch.gangs.apis import annotations, kai, kueue, native, volcano
from berth_plugins.batch.gangs.description import (
    MalformedError,
    MissingError,
    Part,
    Path,
    Terms,
    Topology,
)
from berth_plugins.batch.gangs.jobs import JOBS, Job
from berth_plugins.batch.gangs.objects import KaiPodGroup, NativePodGroup, PodGroup, Workload
from berth_plugins.batch.gangs.operators.grouping import OwnedGangs
from berth_plugins.batch.gangs.pod_groups import PodGroups, claim_of
from berth_plugins.batch.gangs.terms import GangKey, Source, find_group
from berth_plugins.common.owners import OWNER_RESOURCES, SERVICES

CONTROLLERS = tuple(each for each in OWNER_RESOURCES if each is not SERVICES)
_BY_KIND = {each.kind: each for each in (*CONTROLLERS, JOBS)}


def terms_of(cluster: Cluster, key: GangKey, pod: Pod) -> Terms | None:
    """None if the gang asks for nothing. Raises `MalformedError` or `MissingError`."""
    found = find_group(cluster, key)
    if found is None and key.source.resources:
        resource = key.source.resources[0]
        api = resource.api_version.partition("/")[0]
        raise MissingError(f"has no {resource.kind} of {api} that Berth can read. Create or fix it")
    group = found[1] if found else None
    notes = _notes(cluster, key, pod, group)
    terms = _read(cluster, key, pod, group, notes)
    topology = _topology(terms.topology if terms else None, notes)
    return (terms or Terms(1))._replace(topology=topology) if topology else terms


def known_terms(cluster: Cluster, key: GangKey, pod: Pod) -> Terms | None:
    """None also if they are missing or malformed."""
    try:
        return terms_of(cluster, key, pod)
    except (MalformedError, MissingError):
        return None


def path_of(cluster: Cluster, terms: Terms, pod: Pod) -> tuple[Path, bool]:
    """A member's parts, and whether they come from annotations. Raises `MalformedError`."""
    path, owner = terms.path_of(pod), workload_of(cluster, pod)
    job = owner if isinstance(owner, Job) else None
    notes = _given(owner, keys.OF_A_WORKLOAD) | pod.annotations
    is_written = bool(path) and not terms.are_parts_implied
    # KAI's controller has turned the segments into subgroups.
    is_segmented = is_written and keys.KAI_SUBGROUP in pod.labels and any(p.topology for p in path)
    asked = [
        annotations.path_of(pod, job, terms.size),
        kueue.path_of(pod, job, terms.size, is_confined=is_confined(terms)),
        () if is_segmented else kai.path_of(pod, notes, job, terms.size),
    ]
    paths = [each for each in (path if is_written else (), *asked) if each]
    binding = [each for each in paths if any(map(_is_hard, each))]
    if len(binding) > 1:
        raise MalformedError(
            f"{pod.name} is put in {binding[0][-1].name[:63]!r} and in "
            f"{binding[1][-1].name[:63]!r} by two kinds of subgroup. Keep to one kind"
        )
    chosen = (binding or paths or [path])[0]
    return chosen, chosen is not path


def is_confined(terms: Terms) -> bool:
    """Whether Berth's own annotation confines the gang."""
    return terms.topology is not None and terms.topology.name == keys.TOPOLOGY


def workload_of(cluster: Cluster, pod: Pod) -> KubeObject | None:
    if (owner := pod.metadata.controller) is None or (kind := _BY_KIND.get(owner.kind)) is None:
        return None
    found: KubeObject | None = cluster.objects(kind).get(owner.name, pod.namespace)
    return found if found and found.uid == owner.uid else None


def _read(
    cluster: Cluster, key: GangKey, pod: Pod, group: KubeObject | None, notes: Mapping[str, str]
) -> Terms | None:
    if isinstance(group, NativePodGroup):
        return cluster.shared(native.Composites).terms_of(group)
    if isinstance(group, Workload):
        return native.workload_terms(group, pod)
    if isinstance(group, PodGroup | KaiPodGroup):
        return terms_in(group)
    if key.source is Source.OWNER:
        return cluster.shared(OwnedGangs).terms_of(key, pod)
    if key.source is Source.KUEUE:
        owner = workload_of(cluster, pod)
        return kueue.terms_of(pod, notes, owner if isinstance(owner, Job) else None)
    return annotations.terms_of(notes, key.name)


def terms_in(group: PodGroup | KaiPodGroup) -> Terms:
    """Each version of a group is read once, since it may be long and every member asks.

    Raises `MalformedError`.
    """
    known = vars(group)
    if "terms" not in known:
        try:
            known["terms"] = (
                kai.terms_of(group) if isinstance(group, KaiPodGroup) else volcano.terms_of(group)
            )
        except MalformedError as error:
            known["terms"] = str(error)
    if not isinstance(terms := known["terms"], Terms):
        raise MalformedError(terms)
    return terms


def _notes(cluster: Cluster, key: GangKey, pod: Pod, group: KubeObject | None) -> dict[str, str]:
    """The annotations that speak for the whole gang. The group's go before any member's."""
    gang, own = cluster.shared(PodGroups).gangs.get(key), claim_of(pod)
    notes: dict[str, str] = {}
    for claim in chain([own], gang.claims if gang else ()):
        for name, value in claim:
            is_used = name != keys.SIZE or key.source is Source.ANNOTATIONS
            if notes.setdefault(name, value) != value and is_used:
                raise _differs(name)
        for name, _ in own ^ claim if key.source is Source.ANNOTATIONS else ():
            if name in keys.BERTHS:
                raise _differs(name)
    of_workload = _given(workload_of(cluster, pod), keys.OF_A_WORKLOAD)
    return of_workload | notes | _given(group, keys.OF_THE_GANG)


def _given(item: KubeObject | None, names: Iterable[str]) -> dict[str, str]:
    notes = item.annotations if item else {}
    return {key: notes[key] for key in names if notes.get(key)} if notes else {}


def _topology(written: Topology | None, notes: Mapping[str, str]) -> Topology | None:
    """A required level goes before a preferred one, and Berth's before another scheduler's."""
    if not notes:
        return written
    own = annotations.topology_in(notes)
    if own and own.required and not (written and written.levels):
        return own._replace(name=keys.TOPOLOGY)
    asked = [*filter(None, [written, kai.topology_in(notes), volcano.topology_in(notes)])]
    if len({each.catalog for each in asked if each.required}) > 1:
        raise MalformedError("it has a required topology in two schedulers' words. Keep one")
    chosen = next((each for each in asked if each.required), None)
    if chosen is None and own and own.preferred:
        return own
    chosen = chosen or next(iter(asked), own)
    return chosen._replace(levels=own.levels) if chosen and own and not chosen.levels else chosen


def _is_hard(part: Part) -> bool:
    return bool(part.size or part.min_parts or (part.topology and part.topology.required))


def _differs(annotation: str) -> MalformedError:
    return MalformedError(f"its members differ in {annotation}. Make them equal")
