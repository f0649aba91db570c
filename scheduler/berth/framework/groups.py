"""Pods that are placed together or not at all."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from berth.model.pod import Pod
from berth.state.nodes import NodeInfo
from berth.state.store import Column


@dataclass(frozen=True)
class Level:
    """One way to divide the nodes into domains, such as by rack. Equal columns make equal ones."""

    #: For messages, such as `rack`.
    name: str = field(compare=False)
    #: A number for each node's domain, or 0 for a node that is in none.
    ids: Column
    #: The name of the domain that a node is in, such as `rack=7`.
    describe: Callable[[NodeInfo], str] = field(compare=False)


@dataclass(frozen=True)
class Subgroup:
    """A part of a group, which gets its minimums or no pods at all."""

    #: For messages, such as `decode`.
    name: str = ""
    #: Pending pods that are in none of its `subgroups`, by rank, and how many must be placed.
    members: Sequence[Pod] = ()
    needed: int = 0
    #: By rank. One that needs nothing more counts towards `needed_subgroups`.
    subgroups: Sequence["Subgroup"] = ()
    needed_subgroups: int = 0
    #: The topology, the widest first. Its pods take few domains of each. The default is its
    #: parent's.
    levels: Sequence[Level] = ()
    #: All its pods are in one domain of this level.
    required: Level | None = None
    #: The same if they can be, or else in one of the next wider level, and so on.
    preferred: Level | None = None
    #: The nodes of its own members that are placed already, whose domain the others share.
    nodes: Collection[str] = ()


@dataclass(frozen=True)
class Group:
    """The engine searches for the members' nodes, and keeps them only if enough members fit.

    None is bound until all have passed Permit and PreBind. The rest then go on as single pods.
    """

    #: Identifies it, and names it in messages, such as `gang default/train`.
    name: str
    #: Pending pods, in the order in which to try them.
    members: Sequence[Pod]
    needed: int
    #: How many of those that are needed must have each role.
    roles: Mapping[str, int] = field(default_factory=dict)
    role_of: Callable[[Pod], str] = lambda pod: ""
    #: Further minimums and a topology. Members that it leaves out are woken, and not placed.
    tree: Subgroup | None = None
    #: Whether the group can do without these members.
    is_spare: bool = False
    #: Told why, whenever the group or a member that it needs fails.
    on_failure: Callable[[str], None] = lambda message: None
    #: The UIDs of the members that stand for pods yet to be made. They are nominated, not bound,
    #: and stay so until the plugin calls `context.nominate(pod, "")`.
    unborn: Collection[str] = ()
    #: Told once enough members have nodes, before any is bound.
    on_placed: Callable[[], None] = lambda: None
    #: By a member's UID, the node to try first, such as the one that its stand-in holds.
    first_choices: Mapping[str, str] = field(default_factory=dict)


class Planned(NamedTuple):
    """Where a member will go once some pods have left."""

    pod: Pod
    node_name: str
    victims: tuple[Pod, ...]
