"""What `berth explain` finds. Its JSON is these fields."""

from enum import StrEnum
from typing import Any

from msgspec import Struct

from berth.inputs.inputs import Uncounted
from berth.model.versions import Rules
from berth.tools.explain.estimates.report import Estimate


class PodOutcome(StrEnum):
    FITS = "fits"
    BOUND = "bound"
    #: Kept out of the queue at PreEnqueue.
    HELD = "held"
    UNSCHEDULABLE = "unschedulable"
    #: By a ResourceQuota, so it is never created.
    REFUSED = "refused"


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
    #: With several workloads waiting, the one whose pods it edits.
    workload: str | None = None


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
    #: The level of its topology that lacks room, as a clause.
    shortfall: str | None = None
    #: Whether the search gave up, so that it may fit after all.
    search_limit_reached: bool = False
    #: If it fits: for each subgroup that has a topology, the domains that it takes.
    subgroups: dict[str, list[str]] = {}
    #: How many pods that do not exist yet it needs room for too, and their nodes. No other field
    #: counts or names them.
    unborn: int = 0
    unborn_nodes: list[str] = []
    #: Whether the member that finds no node is one of those.
    is_stopped_at_unborn: bool = False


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

    @property
    def is_positive(self) -> bool:
        return self.node is not None


class Preempting(Struct):
    """What preemption would do for the pods that do not fit without it."""

    places: int
    victims: list[str]


class RolloutState(StrEnum):
    FINISHED = "finished"
    PAUSED = "paused"
    STUCK = "stuck"


class RolloutResult(Struct):
    strategy: str
    state: RolloutState
    #: Its new pods that have a node in the end, and its old pods that are left.
    updated: int
    old: int
    #: Why its controller goes no further while pods are not ready.
    rule: str


class Workload(Struct, kw_only=True):
    kind: str
    namespace: str
    name: str
    replicas: int
    #: The replicas that need a node, how many of them get one, and how many a quota refuses.
    lacking: int
    fit: int
    refused: int
    placements: dict[str, str]
    rollout: RolloutResult | None
    #: The first pod that does not fit, and why. It may have a message and no pod.
    next_pod: str | None
    message: str
    #: Why it asks for no pods, if it does not.
    idle: str | None = None
    preemption: Preempting | None = None
    #: When each pod that it lacks starts, by key, if some do not fit now.
    estimates: dict[str, Estimate] = {}
    next: "Explanation | None" = None


class CauseKind(StrEnum):
    UNSCHEDULABLE = "unschedulable"
    GANG = "gang"
    HELD = "held"
    PREEMPTING = "preempting"
    OTHER_SCHEDULER = "other-scheduler"
    QUOTA = "quota"
    NOT_ADMITTED = "not-admitted"
    ERROR = "error"
    FITS = "fits"


class Cause(Struct, kw_only=True):
    kind: CauseKind
    reasons: list[str]
    #: That of its first pod.
    message: str
    count: int
    #: How many of its pods each has, the most first.
    workloads: dict[str, int]
    #: The one that places the most, and all that were tried, in an operator's order.
    change: Change | None = None
    changes: list[Change] = []
    preemption: Preempting | None = None
    pods: list[str]
    #: When each of them starts.
    estimates: dict[str, Estimate] = {}


class Pending(Struct, kw_only=True):
    """`berth explain -A`."""

    version: int = 1
    namespace: str | None
    count: int
    all_fit: bool
    causes: list[Cause]
    kubernetes: Rules
    notes: list[str]

    @property
    def is_positive(self) -> bool:
        return self.all_fit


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
    #: When it starts, if it does not fit now.
    estimate: Estimate | None = None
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
    #: For KIND/NAME and -f. The fields above are then about the first pod that does not fit.
    all_fit: bool | None = None
    workloads: list[Workload] = []
    uncounted: list[Uncounted] = []

    @classmethod
    def of_no_pod(cls) -> "Explanation":
        return cls(
            pod="",
            outcome=PodOutcome.FITS,
            node=None,
            message="",
            profile="",
            pod_reasons=[],
            groups=[],
            nodes=[],
        )

    @property
    def is_positive(self) -> bool:
        return self.node is not None if self.all_fit is None else self.all_fit
