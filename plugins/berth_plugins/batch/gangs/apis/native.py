"""Kubernetes' own PodGroup, CompositePodGroup and Workload."""

from dataclasses import dataclass
from typing import Any

from berth.framework import Cluster, Pod, Resource
from berth_plugins.batch.gangs.description import (
    MAX_LEVELS,
    MalformedError,
    MissingError,
    Part,
    Path,
    Terms,
    Topology,
    count,
)
from berth_plugins.batch.gangs.objects import (
    COMPOSITES,
    NATIVE_GROUPS,
    CompositePodGroup,
    NativePodGroup,
    Workload,
)
from berth_plugins.batch.gangs.terms import MAX_DEPTH, Disruption, ancestors, mode_of

_Group = NativePodGroup | CompositePodGroup


@dataclass(frozen=True)
class _Paths:
    #: By the PodGroup's name.
    leaves: dict[str, Path]

    def __call__(self, pod: Pod) -> Path:
        named = pod.spec.scheduling_group
        return self.leaves.get(named.pod_group_name, ()) if named else ()


class Composites:
    """The trees that CompositePodGroups make. Get it from `cluster.shared`."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        resources: list[Resource[Any]] = [*NATIVE_GROUPS, COMPOSITES]
        self._tables = [cluster.objects(each) for each in resources]
        self._versions: list[int] = []
        #: By namespace and the parent's name.
        self._children: dict[str, dict[str, list[_Group]]] = {}
        self._terms: dict[str, Terms] = {}

    def terms_of(self, group: NativePodGroup) -> Terms | None:
        """None if it asks for nothing."""
        own, above = _part(group), self._ancestors(group)
        # Under a parent with no gang policy and no topology, each child is a gang of its own.
        root = next((each for each in above if _binds(each)), None)
        if root is None:
            return Terms(own.size, own.topology) if _binds(group) else None
        self._refresh()
        if root.key not in self._terms:
            part, paths = _part(root), _Paths(self._below(root, ()))
            self._terms[root.key] = Terms(
                1, part.topology, {}, part.min_parts, paths, False, root.name, tuple(paths.leaves)
            )
        return self._terms[root.key]._replace(size=own.size)

    def evicted_with(self, group: NativePodGroup) -> list[str]:
        """The PodGroups below its outermost ancestor that is disrupted as one, or else itself."""
        self._refresh()
        above = ancestors(self._cluster, group)
        groups = list[_Group](each for each in above if mode_of(each) is Disruption.ALL)[:1]
        seen = set()
        for each in groups:
            if isinstance(each, CompositePodGroup) and each.name not in seen:
                seen.add(each.name)
                groups += self._children_of(each)
        return [each.name for each in groups if isinstance(each, NativePodGroup)] or [group.name]

    def _ancestors(self, group: NativePodGroup) -> list[CompositePodGroup]:
        above = ancestors(self._cluster, group)
        if name := (above[0] if above else group).spec.parent_composite_pod_group_name:
            if len(above) == MAX_DEPTH:
                raise _too_deep()
            raise MissingError(f"has no CompositePodGroup {name[:253]!r} that Berth can see")
        return above

    def _below(self, parent: CompositePodGroup, path: Path) -> dict[str, Path]:
        if len(path) >= MAX_DEPTH:
            raise _too_deep()
        leaves: dict[str, Path] = {}
        for each in self._children_of(parent):
            if isinstance(each, CompositePodGroup):
                part = _part(each)._replace(name=f"composite {each.name}")
                leaves |= self._below(each, (*path, part))
            else:
                leaves[each.name] = (*path, _part(each))
        return leaves

    def _children_of(self, parent: CompositePodGroup) -> list[_Group]:
        if (children := self._children.get(parent.namespace)) is None:
            children = self._children[parent.namespace] = {}
            for table in self._tables:
                for each in table.in_namespace(parent.namespace):
                    children.setdefault(each.spec.parent_composite_pod_group_name, []).append(each)
        return children.get(parent.name, [])

    def _refresh(self) -> None:
        if (versions := [each.signal.version for each in self._tables]) != self._versions:
            self._versions, self._children, self._terms = versions, {}, {}


def workload_terms(workload: Workload, pod: Pod) -> Terms | None:
    name = pod.spec.workload_ref.pod_group if pod.spec.workload_ref else ""
    for index, group in enumerate(workload.spec.pod_groups):
        if group.name != name:
            continue
        if (gang := group.policy.gang) is None:
            return None
        return Terms(count(f"spec.podGroups[{index}].policy.gang.minCount", gang.min_count, 1))
    raise MalformedError(
        f"the Workload's spec.podGroups has none named {name[:253]!r}. "
        "Correct spec.workloadRef.podGroup in the pods"
    )


def _binds(group: _Group) -> bool:
    spec = group.spec
    return spec.scheduling_policy.gang is not None or bool(spec.scheduling_constraints.topology)


def _part(group: _Group) -> Part:
    spec, gang = group.spec, group.spec.scheduling_policy.gang
    of = f" of {group.name}" if spec.parent_composite_pod_group_name else ""
    if spec.resource_claims:
        raise MalformedError(
            f"spec.resourceClaims{of} needs claims that are reserved for a whole group, which "
            "Berth does not have. Remove it, and name one ResourceClaim in each of up to 256 pods"
        )
    labels = tuple(dict.fromkeys(each.key for each in spec.scheduling_constraints.topology))
    if len(labels) > MAX_LEVELS or not all(labels):
        raise MalformedError(
            f"spec.schedulingConstraints.topology{of} must have up to {MAX_LEVELS} node labels"
        )
    topology = Topology(labels[-1], levels=labels) if labels else None
    if isinstance(group, CompositePodGroup):
        where = f"spec.schedulingPolicy.gang.minGroupCount of {group.name}"
        return Part(group.name, 0, count(where, gang.min_group_count, 1) if gang else 1, topology)
    size = count(f"spec.schedulingPolicy.gang.minCount{of}", gang.min_count, 1) if gang else 1
    return Part(group.name, size, 0, topology)


def _too_deep() -> MalformedError:
    return MalformedError(
        f"its CompositePodGroups are over {MAX_DEPTH} deep, or one is its own ancestor. "
        "Correct spec.parentCompositePodGroupName"
    )
