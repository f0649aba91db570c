"""A gang's members, sorted into its subgroups and kept so as they come and go."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice, pairwise
from typing import NamedTuple

from berth.framework import Cluster, Pod, Subgroup
from berth_plugins.batch.gangs.description import (
    IncompleteError,
    IncompleteSpareError,
    MalformedError,
    Part,
    Path,
    Terms,
    Topology,
    least_members,
)
from berth_plugins.batch.gangs.finished import Finished
from berth_plugins.batch.gangs.pod_groups import Members, PodGroups
from berth_plugins.batch.gangs.ranks import in_natural_order
from berth_plugins.batch.gangs.reading import is_confined, known_terms, path_of
from berth_plugins.batch.gangs.terms import GangKey, task_of
from berth_plugins.batch.gangs.topology.levels import Resolved

# Two counts are kept: of the members that are placed or done, and of all that exist.
_NOW, _AT_BEST = 0, 1
# So many of a subgroup's nodes show which domain it is in.
_SAMPLE = 64


@dataclass(eq=False)
class Branch:
    part: Part
    children: dict[Part, "Branch"] = field(default_factory=dict)
    #: Its own members, and its children that have a minimum and meet it.
    own: list[int] = field(default_factory=lambda: [0, 0])
    whole: list[int] = field(default_factory=lambda: [0, 0])
    #: By UID, at any depth: the members that wait, and the nodes of those that are placed.
    waiting: dict[str, Pod] = field(default_factory=dict)
    placed: dict[str, str] = field(default_factory=dict)

    def is_whole(self, when: int = _NOW) -> bool:
        return self.own[when] >= self.part.size and self.whole[when] >= self.part.min_parts

    def counts(self, when: int) -> bool:
        return bool(self.part.size or self.part.min_parts) and self.is_whole(when)

    def lacking(self) -> int:
        """The fewest more members that make it whole."""
        size, parts = self.part.size - self.own[_NOW], self.part.min_parts - self.whole[_NOW]
        children = (each.lacking() for each in self.children.values() if each.counts(_AT_BEST))
        return least_members(max(size, 0), max(parts, 0), children)

    def usable(self) -> int:
        """How many members wait in subgroups that can be whole."""
        children = (each for each in self.children.values() if each.is_whole(_AT_BEST))
        return self.own[_AT_BEST] - self.own[_NOW] + sum(each.usable() for each in children)

    def check(self, needed: int) -> None:
        """Raises `IncompleteError` unless it can be whole, with that many more members."""
        name, size, least = self.part.name[:63], self.part.size, self.part.min_parts
        if self.own[_AT_BEST] < size:
            raise IncompleteError(f"needs {size} members in {name}, and not all exist yet")
        if self.whole[_AT_BEST] < least:
            self._check_children()
            raise IncompleteError(f"needs {least} whole subgroups{f' of {name}' if name else ''}")
        if self.usable() < needed:
            self._check_children()
            raise IncompleteError(f"needs {needed} more members in whole subgroups")

    def _check_children(self) -> None:
        for child in self.children.values():
            child.check(min(len(child.waiting), 1) if child.is_whole(_AT_BEST) else 0)


class _Entry(NamedTuple):
    pod: Pod
    path: Path
    is_annotated: bool
    #: "" while it waits, and None once it has succeeded.
    node_name: str | None


class Roster:
    """It costs little for each change, so that a gang's spare members are not quadratic."""

    def __init__(self, cluster: Cluster, gangs: Sequence[Members], terms: Terms) -> None:
        self._cluster, self._finished = cluster, cluster.shared(Finished)
        self.gangs, self._terms = gangs, terms
        self.root = Branch(Part(""))
        #: The tasks of the members that are placed or done.
        self.tasks = Counter[str]()
        #: By UID, why a pending member is in no subgroup.
        self.faults: dict[str, str] = {}
        self._entries: dict[str, _Entry] = {}
        self._annotated = 0
        #: How many different subgroups have each name, and the names that several have.
        self._names = Counter[tuple[Branch, str]]()
        self._clashes = set[tuple[Branch, str]]()
        for gang in gangs:
            done = (pod.uid for pod in self._finished.succeeded(gang.key))
            gang.touched = {*gang.pending, *gang.placed, *done}

    def suits(self, gangs: Sequence[Members], terms: Terms) -> bool:
        return gangs == self.gangs and _sorting(terms) == _sorting(self._terms)

    def update(self, terms: Terms) -> None:
        self._terms = terms
        for gang in self.gangs:
            touched, gang.touched = gang.touched or (), set()
            for uid in touched:
                self._refresh(gang, uid)
        self._set_root()

    def include(self, gang: Members, pod: Pod) -> None:
        """Count the pod that is asked about until the next update. Raises `MalformedError`."""
        if pod.uid not in self._entries:
            self.faults.pop(pod.uid, None)
            self._enter(pod, "")
            gang.touch(pod)
            self._set_root()
        if fault := self.faults.get(pod.uid):
            raise MalformedError(fault)
        for _, name in self._clashes:
            raise MalformedError(f"the members of {name[:63]} differ in its size or topology")

    def lacking_above(self, pod: Pod) -> Branch | None:
        """The outermost of a member's subgroups that is not whole."""
        line = self._branches(self._entries[pod.uid].path)
        return next((each for each in line if not each.is_whole()), None)

    def subgroups_of(self, pod: Pod) -> Path:
        return entry.path if (entry := self._entries.get(pod.uid)) else ()

    def is_confined(self, pod: Pod) -> bool:
        """Whether the gang, or a subgroup that a member is in, has a topology."""
        return any(each.topology for each in (self.root.part, *self._entries[pod.uid].path))

    def check(self, branch: Branch, needed: int) -> None:
        """As `Branch.check`, but a member that is in no subgroup is the likelier cause."""
        try:
            branch.check(needed)
        except IncompleteError as error:
            if branch is not self.root:
                raise IncompleteSpareError(str(error)) from error
            if self.faults:
                raise MalformedError(next(iter(self.faults.values()))) from error
            raise

    def dependents(self, victims: Collection[str], can_run: Callable[[], bool]) -> list[Pod]:
        """The members that are of no use without the victims. `can_run` judges what is left."""
        gone = {uid: self._entries[uid] for uid in victims if uid in self.root.placed}
        lines = [self._branches(each.path) for each in gone.values()]
        hit = {branch: depth for line in lines for depth, branch in enumerate(line)}
        for entry in gone.values():
            self._count(entry, -1)
        for branch in sorted(hit, key=hit.__getitem__, reverse=True):
            if not branch.is_whole() or (branch is self.root and not can_run()):
                for uid in list(branch.placed):
                    self._count(gone.setdefault(uid, self._entries[uid]), -1)
        for entry in gone.values():
            self._count(entry, 1)
        return [entry.pod for uid, entry in gone.items() if uid not in victims]

    def tree(self, members: Iterable[Pod], resolve: Callable[[Topology], Resolved]) -> Subgroup:
        """With only the subgroups that these members are in. They need not exist yet."""
        paths = [
            (pod, known.path if (known := self._entries.get(pod.uid)) else self._path_of(pod)[0])
            for pod in members
        ]
        return _subgroup(self.root, paths, 0, resolve)

    def _set_root(self) -> None:
        terms = self._terms
        is_replaced = terms.are_parts_implied and self._annotated
        self.root.part = Part("", 0, 0 if is_replaced else terms.min_parts, terms.topology)

    def _path_of(self, pod: Pod) -> tuple[Path, bool]:
        return path_of(self._cluster, self._terms, pod)

    def _refresh(self, gang: Members, uid: str) -> None:
        self.faults.pop(uid, None)
        if (old := self._entries.pop(uid, None)) is not None:
            self._count(old, -1)
        if (placement := gang.placed.get(uid)) is not None:
            self._enter(*placement)
        elif (pod := gang.pending.get(uid)) is not None:
            self._enter(pod, "")
        elif (pod := self._finished.one_succeeded(gang.key, uid)) is not None:
            self._enter(pod, None)

    def _enter(self, pod: Pod, node_name: str | None) -> None:
        try:
            path, is_annotated = self._path_of(pod)
        except MalformedError as error:
            if node_name == "":
                self.faults[pod.uid] = str(error)
                return
            path, is_annotated = (), False
        self._entries[pod.uid] = entry = _Entry(pod, path, is_annotated, node_name)
        self._count(entry, 1)

    def _branches(self, path: Path) -> list[Branch]:
        line = [self.root]
        for part in path:
            if part not in (parent := line[-1]).children:
                parent.children[part] = Branch(part)
                self._name(parent, part, 1)
            line.append(parent.children[part])
        return line

    def _name(self, parent: Branch, part: Part, change: int) -> None:
        self._names[key := (parent, part.name)] += change
        (self._clashes.add if self._names[key] > 1 else self._clashes.discard)(key)
        if not self._names[key]:
            del self._names[key]

    def _count(self, entry: _Entry, change: int) -> None:
        pod, node_name, line = entry.pod, entry.node_name, self._branches(entry.path)
        self._annotated += change * entry.is_annotated
        self.tasks[task_of(pod)] += change * (node_name != "")
        for when in (_AT_BEST,) if node_name == "" else (_NOW, _AT_BEST):
            before = [each.counts(when) for each in line]
            line[-1].own[when] += change
            for depth in range(len(line) - 1, 0, -1):
                line[depth - 1].whole[when] += line[depth].counts(when) - before[depth]
        for branch in line:
            if change < 0:
                branch.waiting.pop(pod.uid, None)
                branch.placed.pop(pod.uid, None)
            elif node_name:
                branch.placed[pod.uid] = node_name
            elif node_name is not None:
                branch.waiting[pod.uid] = pod
        for child, parent in pairwise(reversed(line)):
            if not (child.own[_AT_BEST] or child.children):
                del parent.children[child.part]
                self._name(parent, child.part, -1)


class Rosters:
    """Get it from `cluster.shared`."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._pod_groups = cluster, cluster.shared(PodGroups)
        self._rosters: dict[GangKey, Roster] = {}
        self._pod_groups.listeners.append(self._members_changed)

    def of(self, gang: Members, terms: Terms) -> Roster:
        known, key = self._pod_groups.gangs, gang.key
        keys = [key._replace(name=name) for name in terms.pod_groups] or [key]
        roster = self._rosters.get(key)
        # A PodGroup with no members left may have some that have succeeded.
        absent = {each.key: each for each in roster.gangs} if roster else {}
        gangs = [known.get(each) or _empty(each, absent.get(each)) for each in keys]
        gangs = [gang if each.key == key else each for each in gangs]
        if roster is None or not roster.suits(gangs, terms):
            for each in roster.gangs if roster else ():
                self._rosters.pop(each.key, None)
            roster = Roster(self._cluster, gangs, terms)
            self._rosters |= {each: roster for each in keys if each in known}
        roster.update(terms)
        return roster

    def subgroups_of(self, key: GangKey, pod: Pod) -> Path:
        gang, terms = self._pod_groups.gangs.get(key), known_terms(self._cluster, key, pod)
        return self.of(gang, terms).subgroups_of(pod) if gang and terms else ()

    def forget_faults(self) -> list[str]:
        """Returns the UIDs of the members that had one."""
        faulty = {key: roster for key, roster in self._rosters.items() if roster.faults}
        for key in faulty:
            del self._rosters[key]
        return [uid for roster in set(faulty.values()) for uid in roster.faults]

    def _members_changed(self, gang: Members) -> None:
        if not (gang.pending or gang.placed):
            self._rosters.pop(gang.key, None)


def _empty(key: GangKey, last: Members | None) -> Members:
    return last if last and not (last.pending or last.placed) else Members(key)


def _sorting(terms: Terms) -> object:
    """All that decides which subgroups a member is in."""
    size = 0 if terms.composite else terms.size
    return terms.path_of, terms.are_parts_implied, size, is_confined(terms)


def _subgroup(
    branch: Branch,
    members: Sequence[tuple[Pod, Path]],
    depth: int,
    resolve: Callable[[Topology], Resolved],
) -> Subgroup:
    own, below, part = list[Pod](), dict[Part, list[tuple[Pod, Path]]](), branch.part
    for pod, path in members:
        if len(path) == depth:
            own.append(pod)
        else:
            below.setdefault(path[depth], []).append((pod, path))
    children = [branch.children.get(each) or Branch(each) for each in below]
    children.sort(key=lambda each: in_natural_order(each.part.name))
    return Subgroup(
        part.name[:63],
        own,
        max(part.size - branch.own[_NOW], 0),
        [_subgroup(each, below[each.part], depth + 1, resolve) for each in children],
        # The engine counts those that need nothing more.
        max(part.min_parts - branch.whole[_NOW], 0) + sum(each.is_whole() for each in children),
        *(resolve(part.topology) if part.topology else Resolved()),
        list(islice(branch.placed.values(), _SAMPLE)),
    )
