"""The RebalancePlan resource. manifests/chart/crds has its schema."""

from enum import StrEnum
from typing import Annotated, Any

from msgspec import Meta, field

from berth.framework import Args, Resource
from berth.framework.objects import KubeObject, Model
from berth_plugins.rebalance.names import GoalName, Protection

#: On the plans that the daemon makes by itself.
AUTOMATIC = "berth.scheduler/automatic"
#: A plan with more would come near the API server's limit on an object's size.
MOST_STORED_MOVES = 1000

Percent = Annotated[float, Meta(ge=1, le=100)]


class Thresholds(Args, frozen=True, omit_defaults=True):
    """When a node is hot. `load` relieves such nodes, and no goal but `drain` makes one."""

    #: Of its capacity.
    cpu: Percent = 80
    memory: Percent = 85
    #: In points above the mean of all nodes.
    cpu_above_mean: Percent | None = None
    memory_above_mean: Percent | None = None
    #: Of the time.
    throttling: Percent = 25
    disk_pressure_seconds: Annotated[int, Meta(ge=0, le=10**7)] = 600


class Request(Model, frozen=True):
    """What is asked for, and within which limits. It is all that planning again needs."""

    goal: GoalName
    #: The only nodes that pods may leave. For `drain`, those to empty, or else the cordoned ones.
    nodes: tuple[str, ...] | None = None
    #: With any, only their pods move.
    namespaces: tuple[str, ...] = ()
    #: For `defragment`, the one pod to make room for, as `namespace/name`.
    pod: str = ""
    #: For `policy`, the DeschedulerPolicy as it was written.
    policy: dict[str, Any] | None = None
    thresholds: Thresholds = Thresholds()
    #: How long a node must have been hot. With 0, the last reading decides.
    hot_for_seconds: int = 0
    allow: tuple[Protection, ...] = ()
    max_moves: int | None = None
    max_moves_per_wave: int = 100
    #: How many of a workload's pods may be in one wave, where its budget allows them.
    per_workload: int = 1
    min_pod_age_seconds: int = 0
    #: For a replacement to become ready, on top of the old pod's grace period.
    timeout_seconds: int = 300
    #: How long new pods keep off the nodes that the plan has emptied.
    keep_empty_seconds: int = 900


class Move(Model, frozen=True):
    #: As `namespace/name`.
    pod: str
    uid: str
    source: str = field(name="from")
    to: str
    wave: int
    reason: str = ""
    #: Moves with one purpose, such as to empty one node, are of use only together.
    purpose: str = ""


class Room(Model, frozen=True):
    """Where a pending pod will fit once the moves of that purpose are done."""

    pod: str
    uid: str
    node: str
    purpose: str = ""


class Course(Model, frozen=True):
    moves: tuple[Move, ...] = ()
    #: The nodes that are left with no pods but DaemonSets' and static ones.
    empties: tuple[str, ...] = ()
    rooms: tuple[Room, ...] = ()


class UnderWay(Model, frozen=True):
    """A move whose destination is held. It is written before the pod is evicted."""

    move: Move
    #: In seconds since the epoch.
    began_at: float
    deadline: float
    #: The pod's workload as `Kind/name`, and the UID of its controller.
    workload: str
    owner: str
    #: What to hold, if the pod has gone by the time that this is read.
    requests: dict[str, int] = {}
    priority: int = 0
    was_ready: bool = False
    #: The creation time of its newest sibling, and a checksum of each UID with that time. A pod
    #: that came after those is a replacement, whatever the clocks say.
    newest: str = ""
    peers: tuple[int, ...] = ()


class Phase(StrEnum):
    PENDING = "Pending"
    RUNNING = "Running"
    SUCCEEDED = "Succeeded"
    STOPPED = "Stopped"


class PlanSpec(Model, frozen=True):
    request: Request
    #: The profile whose daemon carries it out.
    scheduler_name: str = "berth"
    #: Without one, the daemon plans.
    course: Course | None = None


class PlanStatus(Model, frozen=True):
    phase: Phase = Phase.PENDING
    message: str = ""
    #: How many waves have begun, how many pods have moved, and how many are yet to.
    wave: int = 0
    moved: int = 0
    remaining: int = 0
    replans: int = 0
    #: It replaces the spec's, once the daemon has planned again.
    course: Course | None = None
    under_way: tuple[UnderWay, ...] = ()
    #: Once it has ended: the nodes that new pods keep off, until so many seconds since the epoch.
    emptied: tuple[str, ...] = ()
    keep_empty_until: float = 0


class RebalancePlan(KubeObject, frozen=True):
    spec: PlanSpec
    status: PlanStatus = PlanStatus()

    @property
    def course(self) -> Course:
        return self.status.course or self.spec.course or Course()

    @property
    def has_ended(self) -> bool:
        return self.status.phase in (Phase.SUCCEEDED, Phase.STOPPED)


PLANS = Resource(
    "berth.scheduler/v1alpha1",
    "RebalancePlan",
    "rebalanceplans",
    RebalancePlan,
    optional=True,
    cluster_wide=True,
    if_unreadable="drop",
    if_absent="Rebalance can move no pod. Apply the definitions in manifests/chart/crds.",
)
