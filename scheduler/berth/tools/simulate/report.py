"""What a simulation found. Its JSON is public. Times are seconds on the virtual clock."""

from enum import StrEnum
from typing import Literal

from msgspec import Struct, field

from berth.engine.reports import Tables
from berth.inputs.inputs import Uncounted
from berth.model.versions import Rules


class Fate(StrEnum):
    RUNNING = "running"
    FINISHED = "finished"
    PENDING = "pending"
    #: Evicted, and with no controller to replace it.
    PREEMPTED = "preempted"
    #: A ResourceQuota kept it from being made.
    REFUSED = "refused"
    #: A what-if took its node, and no other pod comes in its place.
    LOST = "lost"


class Placement(Struct, gc=False):
    pod: str
    node: str | None = None
    #: Why it has no node.
    message: str = ""
    #: As `pool/device`.
    devices: list[str] = []
    fate: Fate = Fate.PENDING
    workload: str = ""
    arrived_at: float = 0.0
    #: None if it has no node.
    waited: float | None = None
    attempts: int = 0
    #: The node that a what-if, a preemption or a move took it from.
    moved_from: str | None = None


class Preemption(Struct):
    at: float
    preemptor: str
    node: str
    victims: list[str]
    #: For each victim that its controller replaced, where that went.
    replacements: dict[str, str | None] = {}


class Move(Struct):
    """A plugin has evicted a running pod."""

    at: float
    pod: str
    source: str = field(name="from")
    #: Its replacement's node, if that got one.
    to: str | None = None
    message: str = ""


class Utilisation(Struct):
    """Of one resource, by requests, over the nodes that are ready and not cordoned."""

    #: Millicores for CPU, else whole units.
    requested: int
    allocatable: int
    percent: float
    peak_percent: float
    #: Over time.
    mean_percent: float
    #: The standard deviation of the nodes' percentages.
    node_deviation: float


class Load(Struct):
    """Of one resource, by what pods really use. Each is a percentage, and a mean over time."""

    mean_percent: float
    #: The standard deviation of the nodes' percentages.
    node_deviation: float
    hottest_percent: float
    #: The share of nodes above 80%.
    overloaded_percent: float


class NodeUse(Struct):
    name: str
    zone: str
    in_service: bool
    pods: int
    #: By resource.
    percent: dict[str, float]
    pods_at_start: int = 0


class Spread(Struct):
    workload: str
    pods: int
    nodes: int
    most_on_one_node: int
    zones: dict[str, int]
    #: The fullest zone's pods less the emptiest's.
    zone_skew: int


class Waits(Struct):
    """From arrival to a node, for the pods that got one."""

    mean: float
    p50: float
    p99: float
    max: float


class Sample(Struct):
    at: float
    pending: int
    #: By resource.
    percent: dict[str, float]


class Fit(Struct):
    workload: str
    more_replicas: int
    #: Why the next one has no node.
    message: str
    #: When they were counted.
    at: float = 0.0


class WorkloadState(Struct):
    workload: str
    desired: int
    #: Its pods that have a node, old or new, or that have finished.
    running: int
    pending: int
    refused: int
    lost: int
    #: Why the first of the others does not run.
    message: str


class RolloutState(Struct):
    workload: str
    strategy: str
    state: Literal["finished", "stuck", "paused"]
    desired: int
    #: New pods that have a node.
    updated: int
    old: int
    #: At any moment of the rollout.
    most_pods: int
    fewest_available: int
    #: Whether the cluster had begun it, and not the files.
    was_under_way: bool
    message: str = ""


class Blocked(Struct):
    pod: str
    budgets: list[str]
    message: str


class Drain(Struct):
    node: str
    state: Literal["finished", "blocked"] = "finished"
    evicted: int = 0
    blocked: list[Blocked] = []
    #: The evicted pods whose replacements had no node while this one was away.
    pending: list[str] = []


class Problem(Struct):
    #: `stuck`, `blocked`, `pending`, `refused`, `lost`, `already-pending` or `uncounted`.
    kind: str
    #: `namespace/Kind/name`, or `Node/name`.
    subject: str
    #: Such as "0 of 1 replicas". It quotes nothing from the input.
    message: str
    causes: list[str]
    ignored: bool = False


class Summary(Struct):
    """A report's summary has one more field for each installed `Measure`."""

    pods: int
    placed: int
    pending: int
    refused: int
    preempted: int
    nodes: int
    #: Those with a pod that is not a DaemonSet's.
    nodes_used: int
    #: When the last pod was placed, or the last one that has a duration ends.
    makespan: float
    utilisation: dict[str, Utilisation]
    waits: Waits
    #: By resource, if some pod says what it uses.
    load: dict[str, Load] = {}


class Report(Struct):
    """Nodes, spread and `percent` are as they stand when nothing is left to decide."""

    placements: list[Placement]
    summary: Summary
    nodes: list[NodeUse]
    spread: list[Spread]
    preemptions: list[Preemption]
    timeline: list[Sample]
    notes: list[str]
    seed: int
    #: Each is counted without the others. `fit` is the last.
    fits: list[Fit] = []
    fit: Fit | None = None
    #: The plugins' own, at the end: `gangs`, `holds` and `tenants`, if they are enabled.
    tables: Tables = {}
    kubernetes: Rules | None = None
    #: Whether every problem, if there is any, is ignored.
    ok: bool = True
    problems: list[Problem] = []
    workloads: list[WorkloadState] = []
    rollouts: list[RolloutState] = []
    drains: list[Drain] = []
    moves: list[Move] = []
    uncounted: list[Uncounted] = []
