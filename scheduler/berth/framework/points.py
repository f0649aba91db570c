"""The extension points, in the order in which a pod meets them.

All run on the event loop, so only the `async` ones may wait. An exception fails the attempt.
"""

from collections.abc import Callable, Hashable, Mapping
from enum import IntEnum, StrEnum
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from berth.framework.attempt import Attempt, QueuedPod
from berth.framework.diagnosis import Diagnosis, Remedy
from berth.framework.groups import Group
from berth.framework.status import OnlyNodes, Status, Wait
from berth.model.pod import Pod
from berth.state.kernel import Ints
from berth.state.nodes import NodeInfo
from berth.state.store import Column

MAX_SCORE = 100


class Point(StrEnum):
    """The values are upstream's names."""

    PRE_ENQUEUE = "PreEnqueue"
    QUEUE_SORT = "QueueSort"
    #: Berth's own, like Combine.
    GROUP = "Group"
    PRE_FILTER = "PreFilter"
    FILTER = "Filter"
    POST_FILTER = "PostFilter"
    PRE_SCORE = "PreScore"
    SCORE = "Score"
    #: Berth's own. A configuration file enables it through `multiPoint`.
    COMBINE = "Combine"
    RESERVE = "Reserve"
    PERMIT = "Permit"
    PRE_BIND = "PreBind"
    BIND = "Bind"
    POST_BIND = "PostBind"


class Normalize(IntEnum):
    """How the raw scores of the feasible nodes become 0 to 100."""

    #: They already are.
    NONE = 0
    #: 100 * raw // highest.
    PROPORTIONAL = 1
    #: 100 minus that, for costs.
    REVERSED = 2
    #: The lowest gets 0 and the highest 100.
    MIN_MAX = 3


@runtime_checkable
class PreEnqueue(Protocol):
    def pre_enqueue(self, pod: Pod) -> Status | None:
        """A status keeps the pod out of the queue, silently, until it changes or a hint fires."""


@runtime_checkable
class QueueSort(Protocol):
    def sort_key(self, queued: QueuedPod) -> tuple[Any, ...]:
        """The pod with the lowest key goes first. Asked each time that a pod enters the queue."""


@runtime_checkable
class Lines(Protocol):
    """For a QueueSort plugin whose order changes. `sort_key` then orders the pods of one line."""

    def line(self, pod: Pod) -> Hashable:
        """Asked each time that a pod enters the queue."""

    def line_rank(self, line: Any) -> Any:
        """The line with the lowest goes next. Asked of every waiting line, before each attempt."""


@runtime_checkable
class Prioritizes(Protocol):
    """For a plugin that gives some pods a priority other than their own."""

    def prioritize(self, pod: Pod) -> Pod:
        """The pod, or its `with_priority` or `with_annotations`. The queue and plugins see that."""


@runtime_checkable
class Skips(Protocol):
    """For a plugin whose hooks concern only some pods. Workers can then decide the others."""

    def skips(self, pod: Pod) -> bool:
        """Whether `group`, and every hook that takes an attempt but PostFilter, would do nothing.

        One answer stands for all the pod's replicas, so it must not depend on the pod's name.
        """


@runtime_checkable
class Grouping(Protocol):
    def group(self, pod: Pod) -> Group | Status | None:
        """The pods that it must be placed with, or a `Status.waiting`. None places it alone."""


@runtime_checkable
class PreFilter(Protocol):
    def pre_filter(self, attempt: Attempt) -> Status | OnlyNodes | None:
        """Reject the pod everywhere, or narrow the nodes. Never cached."""


@runtime_checkable
class PreFilterKey(Protocol):
    """For a PreFilter that makes many pods wait, so that one is retried for all that are alike."""

    def pre_filter_key(self, pod: Pod) -> Hashable | None:
        """Equal for pods that `pre_filter` and the hints treat alike. None is like no other."""


@runtime_checkable
class Filter(Protocol):
    """A filter in plain Python. With a `filter_key` and `inputs`, its answers are remembered."""

    def filter(self, pod: Pod, node: NodeInfo) -> Status | str | None:
        """None if the pod may run here, else why not. Text means `Status.unschedulable`."""


@runtime_checkable
class FilterKey(Protocol):
    def filter_key(self, pod: Pod) -> Hashable | None:
        """All that the filter needs of the pod, and nothing of the cluster. None skips it."""


@runtime_checkable
class ColumnFilter(FilterKey, Protocol):
    """A filter that judges all nodes at once."""

    def filter_column(self, key: Any) -> Column | None:
        """0 for the nodes that pass, else a code below 2**56. None passes them all."""

    def rejection(self, key: Any, code: int) -> Status:
        """What a code means."""


@runtime_checkable
class NeedsRoom(Protocol):
    """For the filter that keeps each node's requests within what it can allocate."""

    def room_needed(self, pod: Pod) -> tuple[tuple[str, int], ...]:
        """Each resource with its amount, above 0. Without that room, no pod's leaving wakes it."""


@runtime_checkable
class Withholds(Protocol):
    """For a filter that keeps pods out of some free room, so that such room wakes none."""

    def withheld_from(self, pod: Pod) -> Callable[[str], Column | None] | None:
        """Gives, for a resource, how much is withheld on each node whenever it is called.

        It must be equal for like pods. Call `context.retry_rejected` when an amount falls.
        """


@runtime_checkable
class Reach(Protocol):
    """For a plugin with `post_filter` or `eviction_rule`, so that few pods need be retried."""

    def reach(self, pod: Pod) -> float:
        """It makes room for the pod only at the cost of pods of a priority below this.

        Give `-inf` if it never would, and `inf` to have the pod retried whenever any pod leaves.
        """


@runtime_checkable
class PostFilter(Protocol):
    def post_filter(self, attempt: Attempt, diagnosis: Diagnosis) -> Remedy | None:
        """Called when no node fits, to make room for a later attempt."""


@runtime_checkable
class PreScore(Protocol):
    def pre_score(self, attempt: Attempt) -> Status | None:
        """Called once `cluster.feasible` is set. A status is an error."""


@runtime_checkable
class Score(Protocol):
    """A scorer in plain Python. With a `score_key` and `inputs`, its answers are remembered."""

    def score(self, pod: Pod, node: NodeInfo) -> int:
        """The raw score of a feasible node."""


@runtime_checkable
class ScoreKey(Protocol):
    def score_key(self, pod: Pod) -> Hashable | None:
        """All that the scorer needs of the pod, and nothing of the cluster. None skips it."""


@runtime_checkable
class ColumnScore(ScoreKey, Protocol):
    """A scorer that judges all nodes at once."""

    def score_column(self, key: Any) -> Column | None:
        """Raw scores. None skips the scorer."""


class Scored(NamedTuple):
    #: Raw scores. Only those of the feasible nodes are read.
    column: Column
    #: Multiplies the plugin's weight for this attempt. The product is rounded, and at least 1.
    emphasis: float = 1.0


@runtime_checkable
class AttemptScore(Protocol):
    """A scorer for which no key will do, as its answer depends on time or on other objects."""

    def score_attempt(self, attempt: Attempt) -> Scored | None:
        """Called once `cluster.feasible` is set, and never cached.

        None skips the scorer, or leaves the pod to its `score_column` if it has one too.
        """


@runtime_checkable
class NoteOutcome(Protocol):
    """For a scorer that has something to tell the pod's owner about the choice."""

    def note_outcome(self, attempt: Attempt, node: NodeInfo | None) -> None:
        """Add to `attempt.notes`, and change nothing else. `node` is None if no node fits."""


@runtime_checkable
class NormalizeScores(Protocol):
    """For a scorer that none of the `Normalize` modes suits."""

    def normalize_scores(self, attempt: Attempt, scores: Ints) -> Ints:
        """From the feasible nodes' raw scores to 0 to 100, in the same order. Never cached."""


class Combined(NamedTuple):
    """Totals, with the working that the decision's record and `berth explain` show."""

    totals: Ints
    #: Points of reference by name, such as `ideal`. Each has a score for every scorer.
    landmarks: Mapping[str, Ints]
    #: Figures by name, such as `closeness`. Each has a number for every node.
    figures: Mapping[str, NDArray[Any]]


@runtime_checkable
class Combine(Protocol):
    def combine_scores(self, scores: NDArray[np.int32], weights: Ints) -> Ints | Combined:
        """Replace the weighted sum: from `scores[scorer, node]` to one total a node.

        The nodes are the feasible ones, and scores are 0 to 100. Extenders' scores are added after.
        """


@runtime_checkable
class Reserve(Protocol):
    def reserve(self, attempt: Attempt) -> Status | None:
        """Set aside what the pod needs on `attempt.node_name`, where it already counts."""

    def unreserve(self, attempt: Attempt) -> None:
        """Undo `reserve`, in reverse order, after any later failure or its own."""


@runtime_checkable
class Permit(Protocol):
    def permit(self, attempt: Attempt) -> Status | Wait | None:
        """Allow, reject, or wait for `context.allow` or `context.reject`."""


@runtime_checkable
class PreBind(Protocol):
    async def pre_bind(self, attempt: Attempt) -> Status | None:
        """Do what must precede the binding. Other pods are scheduled meanwhile."""


@runtime_checkable
class PreBindPreFlight(Protocol):
    """For a PreBind plugin that has work only sometimes. Without it, `skips` decides."""

    def pre_bind_pre_flight(self, attempt: Attempt) -> bool:
        """Whether `pre_bind` would write or wait. Asked after Reserve.

        If so, the pod is nominated first, and can be preempted without being deleted.
        """


@runtime_checkable
class Bind(Protocol):
    async def bind(self, attempt: Attempt) -> bool:
        """Bind the pod and return True, or return False to leave it to the next binder."""


@runtime_checkable
class PostBind(Protocol):
    async def post_bind(self, attempt: Attempt) -> None:
        """Called after a successful binding. A failure here is only logged."""


@runtime_checkable
class NoteFailure(Protocol):
    """For a plugin that reports on objects of its own why their pods wait."""

    def note_failure(self, pod: Pod, reason: str, message: str) -> None:
        """Called after each failed attempt, with what the pod's condition will say."""


#: A plugin serves a point if it implements one of these.
INTERFACES: dict[Point, tuple[type, ...]] = {
    Point.PRE_ENQUEUE: (PreEnqueue,),
    Point.QUEUE_SORT: (QueueSort,),
    Point.GROUP: (Grouping,),
    # A key does the work of upstream's PreFilter and PreScore, so files may list it there.
    Point.PRE_FILTER: (PreFilter, FilterKey),
    Point.FILTER: (Filter, ColumnFilter),
    Point.POST_FILTER: (PostFilter,),
    Point.PRE_SCORE: (PreScore, ScoreKey),
    Point.SCORE: (Score, ColumnScore, AttemptScore),
    Point.COMBINE: (Combine,),
    Point.RESERVE: (Reserve,),
    Point.PERMIT: (Permit,),
    Point.PRE_BIND: (PreBind,),
    Point.BIND: (Bind,),
    Point.POST_BIND: (PostBind,),
}
