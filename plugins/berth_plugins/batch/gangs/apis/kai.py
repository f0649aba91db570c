"""KAI's PodGroup, and its annotations for topology and segments."""

from collections.abc import Mapping
from dataclasses import dataclass

from berth.framework import Pod
from berth_plugins.batch.gangs import keys
from berth_plugins.batch.gangs.apis.slices import slices
from berth_plugins.batch.gangs.description import (
    Catalog,
    MalformedError,
    Part,
    Path,
    Terms,
    Topology,
    annotated_count,
    count,
    least_members,
)
from berth_plugins.batch.gangs.jobs import Job
from berth_plugins.batch.gangs.objects import KaiPodGroup, KaiSpec, KaiSubGroup
from berth_plugins.batch.gangs.ranks import role_of
from berth_plugins.batch.gangs.terms import MAX_DEPTH


@dataclass(frozen=True)
class _Paths:
    #: By the name of each subgroup that has none below it.
    leaves: dict[str, Path]

    def __call__(self, pod: Pod) -> Path:
        if (path := self.leaves.get(pod.labels.get(keys.KAI_SUBGROUP, ""))) is None:
            raise MalformedError(
                f"the label {keys.KAI_SUBGROUP} of {pod.name} must name one of spec.subGroups "
                "that is not the parent of another"
            )
        return path


def terms_of(group: KaiPodGroup) -> Terms:
    spec, names = group.spec, set[str]()
    children: dict[str, list[KaiSubGroup]] = {}
    for each in spec.sub_groups:
        if not each.name or each.name in names:
            raise MalformedError(f"spec.subGroups repeats or lacks a name: {each.name[:63]!r}")
        names.add(each.name)
        children.setdefault(each.parent or "", []).append(each)

    def read(name: str, terms: KaiSpec | KaiSubGroup, depth: int) -> tuple[Part, int, list[Path]]:
        """With the fewest members that make it whole, and the paths from it to its leaves."""
        field = f"spec.subGroups[{name[:63]}]" if name else "spec"
        if depth > MAX_DEPTH:
            raise MalformedError(f"{field} is nested too deeply. Keep to {MAX_DEPTH} levels")
        size = count(f"{field}.minMember", terms.min_member or 0)
        below = [read(each.name, each, depth + 1) for each in children.pop(name, ())]
        wanted = len(below) if terms.min_sub_group is None else terms.min_sub_group
        if count(f"{field}.minSubGroup", wanted) > len(below):
            raise MalformedError(f"{field}.minSubGroup is more than its {len(below)} subgroups")
        # For KAI, a subgroup that needs no pods is whole already.
        min_parts = max(wanted - sum(not least for _, least, _ in below), 0)
        part = Part(name, 0 if below else size, min_parts, _topology(terms, spec))
        least = least_members(part.size, min_parts, (least for _, least, _ in below))
        paths = [(part, *path) for _, _, found in below for path in found]
        return part, least, paths or [(part,)]

    root, least, paths = read("", spec, 0)
    if children:
        raise MalformedError(
            f"in spec.subGroups, the parent {next(iter(children))[:63]!r} is missing, or is its "
            "own ancestor. Make the subgroups a tree"
        )
    terms = Terms(max(least, spec.min_member or 0, 1), root.topology, min_parts=root.min_parts)
    leaves = {path[-1].name: path[1:] for path in paths}
    return terms._replace(path_of=_Paths(leaves)) if spec.sub_groups else terms


def topology_in(notes: Mapping[str, str]) -> Topology | None:
    levels = notes.get(keys.KAI_REQUIRED, ""), notes.get(keys.KAI_PREFERRED, "")
    return _of(*levels, notes.get(keys.KAI_TOPOLOGY, ""))


def path_of(pod: Pod, notes: Mapping[str, str], job: Job | None, gang_size: int) -> Path:
    """The pod's segment."""
    levels = notes.get(keys.KAI_SEGMENT_REQUIRED, ""), notes.get(keys.KAI_SEGMENT_PREFERRED, "")
    if not (levels[0] or (levels[1] and keys.KAI_SEGMENT_SIZE in notes)):
        return ()
    layer = (
        annotated_count(notes, keys.KAI_SEGMENT_SIZE),
        _of(*levels, notes.get(keys.KAI_TOPOLOGY)),
    )
    return slices(role_of(pod) or "segment", [layer], pod, job, gang_size)


def _topology(terms: KaiSpec | KaiSubGroup, spec: KaiSpec) -> Topology | None:
    if (rule := terms.topology_constraint) is None:
        return None
    name = rule.topology or (spec.topology_constraint or rule).topology
    return _of(rule.required_topology_level, rule.preferred_topology_level, name)


def _of(required: str, preferred: str, name: str | None) -> Topology | None:
    if not (required or preferred):
        return None
    return Topology(required, preferred, catalog=Catalog.KAI, name=name or "")
