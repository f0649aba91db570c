"""What plugins are told about the pod in hand."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from berth.framework.status import Code, Status
from berth.model.pod import Pod
from berth.state.kernel import Ints
from berth.state.nodes import NodeInfo


class QueuedPod(Protocol):
    """A pod in the queue. Times are the engine's monotonic seconds."""

    @property
    def pod(self) -> Pod: ...

    @property
    def queued_at(self) -> float:
        """When it arrived, or when its last attempt failed."""

    @property
    def first_queued_at(self) -> float: ...

    @property
    def attempts(self) -> int: ...


class Attempt:
    """One try at placing one pod."""

    __slots__ = ("data", "node_name", "number", "pod")

    def __init__(self, pod: Pod, number: int) -> None:
        self.pod = pod
        self.number = number
        #: The chosen node, from Reserve on.
        self.node_name = ""
        #: For plugins to pass things from one extension point to the next. Use `self` as the key.
        self.data: dict[object, Any] = {}


class Rejection(NamedTuple):
    plugin: str
    status: Status


@dataclass(frozen=True, slots=True)
class Diagnosis:
    """Why no node fits. It describes the cluster only until PostFilter returns."""

    #: For each row, a key of `rejections`.
    verdicts: Ints
    rejections: dict[int, Rejection]

    def of(self, node: NodeInfo) -> Rejection:
        return self.rejections[int(self.verdicts[node.row])]

    def resolvable_rows(self) -> Ints:
        """The rows of the nodes on which evicting pods might help."""
        curable = [
            verdict
            for verdict, rejection in self.rejections.items()
            if rejection.status.code is Code.UNSCHEDULABLE
        ]
        return np.flatnonzero(np.isin(self.verdicts, curable))


@dataclass(frozen=True, slots=True)
class Remedy:
    """From PostFilter. `helped` ends the stage; `message` joins the failure message."""

    helped: bool
    message: str = ""
