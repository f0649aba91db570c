"""An estimate. Its JSON is these fields, and times are seconds from when the cluster was read."""

from enum import StrEnum

from msgspec import Struct

ASSUMPTIONS = (
    "Estimates assume that nothing else arrives, that no node comes or goes, and that a pod "
    "starts as soon as it has a node."
)


class Outlook(StrEnum):
    STARTS = "starts"
    #: Pods with no known end are in the way.
    UNKNOWN = "unknown"
    #: It would not fit whichever pods ended.
    NEVER = "never"
    #: It waits for something other than room, such as a gate or its gang's other members.
    HELD = "held"
    #: Its Job fails first.
    EXPIRES = "expires"
    #: The forecast ran out of time before it got that far.
    LIMIT = "limit"
    #: No pod has a known end, so no forecast was made.
    SKIPPED = "skipped"


class Basis(StrEnum):
    """How a pod's end is known."""

    DURATION = "duration"
    EARLIER_PODS = "earlier-pods"
    DEADLINE = "deadline"
    GRACE_PERIOD = "grace-period"
    PREEMPTION = "preemption"


class End(Struct, frozen=True):
    pod: str
    node: str
    seconds: float
    basis: Basis


class Estimate(Struct, kw_only=True):
    outlook: Outlook
    #: The answer, as a clause.
    message: str
    #: When it starts, and the date of that if the cluster's is known.
    seconds: float | None = None
    date: str | None = None
    #: Whether it starts sooner if pods end before their deadlines, or with no known end.
    is_latest: bool = False
    #: When it would start if all of those ended at once.
    earliest_seconds: float | None = None
    #: The last few ends that it waits for, the latest first, and how many there are.
    waits_for: list[End] = []
    ends: int = 0
    #: How many waiting pods start before it, and a few gangs or workloads that get its nodes first.
    pods_ahead: int = 0
    ahead: list[str] = []
    #: A few of the pods with no known end that are in its way, and how many there are.
    in_the_way: list[str] = []
    pods_in_the_way: int = 0
