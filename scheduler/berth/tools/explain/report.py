"""What `berth explain` finds. Its JSON is these fields."""

from enum import StrEnum
from typing import Any

from msgspec import Struct

from berth.model.versions import Rules


class PodOutcome(StrEnum):
    FITS = "fits"
    BOUND = "bound"
    #: Kept out of the queue at PreEnqueue.
    HELD = "held"
    UNSCHEDULABLE = "unschedulable"


class NodeResult(Struct, omit_defaults=True):
    name: str
    feasible: bool
    reasons: list[str]
    #: Normalised and weighted, by plugin.
    scores: dict[str, int]
    total: int
    #: From a Combine plugin, such as Topsis.
    figures: dict[str, float] | None = None


class Reason(Struct):
    plugin: str
    reasons: list[str]
    details: list[str]


class Group(Struct):
    """Nodes that are refused for just the same reasons."""

    nodes: list[str]
    reasons: list[Reason]


class Preemption(Struct):
    node: str
    victims: list[str]


class ChangeKind(StrEnum):
    """In the order in which an operator would try them."""

    #: Cheap, and easy to undo, such as uncordoning a node.
    CLUSTER = "cluster"
    #: Moves pods, or adds hardware.
    CAPACITY = "capacity"
    POD = "pod"
    RISKY = "risky"


class Change(Struct):
    #: All are needed.
    steps: list[str]
    #: The pods that they take off their nodes.
    moved: list[str]
    #: Where the engine put the pod once they were made, and on how many nodes it fitted. For a
    #: gang, how many nodes its members took.
    node: str
    feasible_nodes: int
    #: For each pod of `moved`, another node on which it then fits.
    moved_to: dict[str, str] = {}
    #: That of its worst step, and what the risky ones would probably break.
    kind: ChangeKind = ChangeKind.CLUSTER
    risks: list[str] = []
    #: With several pods waiting, how many of them it places.
    places: int | None = None


class Gang(Struct):
    name: str
    #: Its members that have no node, and how many of them must get one.
    waiting: int
    needed: int
    #: The node of each member that fits with no pod leaving.
    placements: dict[str, str]
    domain: str | None
    #: The member that then finds no node. The explanation's reasons and nodes are about it.
    stopped_at: str | None


class LoggedPod(Struct):
    """The decisions in the logs for one UID, the earliest first."""

    trace_id: str
    decisions: list[dict[str, Any]]
    #: Whether it is the pod that was asked about, and not another of its name.
    is_subject: bool = False


class Eviction(Struct):
    preemptor: str
    node: str
    time: float | None


class History(Struct, kw_only=True):
    """What the logs alone tell, of a pod that is gone or a cluster that cannot be read."""

    version: int = 1
    pod: str
    node: str | None
    trace_id: str | None
    recorded: dict[str, Any] | None
    logged: list[LoggedPod]
    evictions: list[Eviction]
    notes: list[str]


class Explanation(Struct, kw_only=True):
    version: int = 1
    pod: str
    outcome: PodOutcome
    #: Where it is bound, or would be.
    node: str | None
    message: str
    profile: str
    kubernetes: Rules | None = None
    gang: Gang | None = None
    #: The reasons that hold whatever the node.
    pod_reasons: list[Reason]
    groups: list[Group]
    preemption: Preemption | None = None
    changes: list[Change] = []
    #: Pods that are in the way, and have no other node to go to or are members of a gang.
    unmovable: list[str] = []
    #: None for a pod that does not exist yet.
    trace_id: str | None = None
    #: The daemon's last decision, with the fields of its log line.
    recorded: dict[str, Any] | None = None
    #: From --logs: the pods of this name, and the preemptions that named one of them as a victim.
    logged: list[LoggedPod] = []
    evictions: list[Eviction] = []
    notes: list[str] = []
    #: What went wrong in plugins, so that reasons or changes may be missing. `notes` has it too.
    faults: list[str] = []
    #: A Combine plugin's points of reference, such as `ideal`, with scores like a node's.
    landmarks: dict[str, dict[str, int]] = {}
    #: Every node: the feasible ones first, from best to worst.
    nodes: list[NodeResult]
