"""What plugins are told about the pod in hand."""

from typing import Any, NamedTuple, Protocol

from msgspec import Struct

from berth.framework.groups import Group
from berth.framework.status import Status
from berth.model.pod import Pod


class QueuedPod(Protocol):
    """A pod in the queue. Times are the engine's monotonic seconds."""

    @property
    def pod(self) -> Pod: ...

    @property
    def queued_at(self) -> float:
        """When it arrived, or last failed. A gang keeps its time, as does a pod that lacks room."""

    @property
    def first_queued_at(self) -> float: ...

    @property
    def attempts(self) -> int: ...


class Note(NamedTuple):
    """Something for the pod's owner to know about a decision."""

    #: In CamelCase. It is the reason of the Event, written once the pod is bound or fits nowhere.
    reason: str
    text: str
    is_warning: bool = False


class Attempt(Struct, eq=False):
    """One try at placing one pod."""

    pod: Pod
    number: int
    #: The chosen node, from Reserve on.
    node_name: str = ""
    #: The node on which an earlier attempt made room for the pod, or "".
    nominated_node: str = ""
    #: Set while it is tried as a member of a group.
    group: Group | None = None
    #: For plugins to pass things from one extension point to the next. Use `self` as the key.
    data: dict[object, Any] = {}
    #: Add to these. They go into the decision's record, and are cleared by `StepAside`.
    notes: list[Note] = []

    @property
    def seconds_queued(self) -> float:
        """From when this scheduler first saw the pod to the start of this attempt."""
        return 0.0


class Rejection(NamedTuple):
    plugin: str
    status: Status
