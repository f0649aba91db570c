"""A group's subgroups, with what follows from their minimums."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from berth.engine.actions.gang.prospects import Kind
from berth.engine.queue.queued_pod import QueuedPodInfo
from berth.framework.groups import Group, Level, Subgroup


@dataclass(eq=False)
class Branch:
    """A `Subgroup`, with only the members that are ready and the subgroups that can be whole."""

    terms: Subgroup
    levels: Sequence[Level]
    members: list[QueuedPodInfo]
    needed: int
    children: list["Branch"]
    needed_children: int
    #: The nodes of its placed members, and of those of its children.
    nodes: list[str]
    #: How many pending members it has at any depth, and the fewest that make it whole.
    pods: int
    size: int = 0
    #: Whether its parent cannot do without it.
    is_needed: bool = False
    #: By kind and at any depth: its members, and those that any placement of it includes.
    offered: Counter[Kind] = field(default_factory=Counter)
    certain: Counter[Kind] = field(default_factory=Counter)
    #: Equal for branches that could swap places.
    likeness: Hashable = None

    def __iter__(self) -> Iterator["Branch"]:
        """Itself, and then all those below it."""
        yield self
        for child in self.children:
            yield from child

    def all_members(self) -> list[QueuedPodInfo]:
        return [member for branch in self for member in branch.members]

    def alike_children(self) -> list[list["Branch"]]:
        alike: dict[Hashable, list[Branch]] = {}
        for child in self.children:
            alike.setdefault(child.likeness, []).append(child)
        return list(alike.values())


def tree_of(group: Group, members: Sequence[QueuedPodInfo]) -> Branch | None:
    """None if these members are too few."""
    terms = group.tree or Subgroup(members=[each.pod for each in members])
    root = _branch(terms, (), {each.pod.uid: each for each in members})
    return root if root and root.pods >= group.needed else None


def settle(root: Branch, group: Group, kinds: Mapping[QueuedPodInfo, Kind]) -> None:
    """Count the kinds in each branch, and put first whatever is hardest to place."""
    choices = {kind: int(kind.now.sum()) for kind in set(kinds.values())}
    # The group's own minimum may make parts needed that their parents could do without.
    slack = root.pods - group.needed
    for branch in reversed(list(root)):
        branch.members.sort(key=lambda m: (-m.pod.original.spec.priority, choices[kinds[m]]))
        own = Counter(kinds[each] for each in branch.members)
        branch.needed = max(branch.needed, own.total() - slack)
        _choose_children(branch, slack)
        branch.children.sort(
            key=lambda child: (
                not child.is_needed,
                child.terms.required is None,
                min(map(choices.__getitem__, child.offered), default=0),
                -child.size if child.is_needed else child.size,
            )
        )
        spare = own.total() - branch.needed
        branch.offered, branch.certain = (
            own.copy(),
            +Counter({k: n - spare for k, n in own.items()}),
        )
        for child in branch.children:
            branch.offered += child.offered
            branch.certain += child.certain if child.is_needed else Counter()
        sizes = sorted(branch.children, key=lambda child: (not child.is_needed, child.size))
        branch.size = branch.needed + sum(each.size for each in sizes[: branch.needed_children])
        roles = Counter(
            (kinds[m], (group.roles and group.role_of(m.pod)) or "") for m in branch.members
        )
        branch.likeness = (
            (frozenset(roles.items()), branch.needed, branch.needed_children),
            frozenset(Counter(child.likeness for child in branch.children).items()),
            (branch.terms.required, branch.terms.preferred, frozenset(branch.nodes)),
        )
    root.size = max(root.size, group.needed)


def _choose_children(branch: Branch, slack: int) -> None:
    for child in branch.children:
        child.is_needed = child.pods > slack or not child.size
    others = [each for each in branch.children if not each.is_needed]
    lacking = branch.needed_children - (len(branch.children) - len(others))
    if lacking >= len(others) or len({each.likeness for each in others}) == 1:
        for child in others[: max(lacking, 0)]:
            child.is_needed = True
    branch.needed_children = max(branch.needed_children, sum(c.is_needed for c in branch.children))


def _branch(
    terms: Subgroup, levels: Sequence[Level], ready: Mapping[str, QueuedPodInfo]
) -> Branch | None:
    levels = terms.levels or levels
    members = [ready[pod.uid] for pod in terms.members if pod.uid in ready]
    children = [child for each in terms.subgroups if (child := _branch(each, levels, ready))]
    if len(members) < terms.needed or len(children) < terms.needed_subgroups:
        return None
    nodes, pods = _nodes_of(terms), len(members) + sum(each.pods for each in children)
    return Branch(
        terms, levels, members, terms.needed, children, terms.needed_subgroups, nodes, pods
    )


def _nodes_of(terms: Subgroup) -> list[str]:
    return [*terms.nodes, *(node for each in terms.subgroups for node in _nodes_of(each))]
