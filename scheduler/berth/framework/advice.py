"""Optional hooks through which a plugin helps `berth explain`."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, runtime_checkable

from berth.framework.attempt import Attempt
from berth.framework.diagnosis import Diagnosis, Remedy
from berth.framework.status import Status
from berth.model.meta import KubeObject, Resource
from berth.model.node import Node
from berth.model.pod import Pod
from berth.state.nodes import NodeInfo


class Detail(NamedTuple):
    """A fact behind a refusal, such as `needs 3 CPU, the most free is 2.4 on n7`."""

    text: str
    #: The node that comes nearest to passing. Changes are sought there.
    closest: NodeInfo | None = None


@dataclass(frozen=True)
class Suggestion:
    """A change that may lift a refusal. It is shown only once the engine has confirmed it.

    Fixes to the cluster come first, then more room, then edits to the pod, then all with a `risk`.
    """

    #: An instruction, such as `uncordon n7`.
    text: str
    #: Orders suggestions of one kind, from 0 for a trifle to 5.
    cost: float = 1.0
    #: These return a changed copy, of the pod and of the node that was asked about.
    pod: Callable[[Pod], Pod] | None = None
    node: Callable[[Node], Node] | None = None
    #: Placed pods to take away.
    without: tuple[Pod, ...] = ()
    #: Objects of watched kinds to add or replace.
    objects: tuple[tuple[Resource[Any], KubeObject], ...] = ()
    #: Whether it takes more hardware, as a larger node or a new volume does.
    adds_capacity: bool = False
    #: What it would probably break, such as `the image may not run on this architecture`.
    risk: str = ""


@runtime_checkable
class ExplainRefusal(Protocol):
    def explain_refusal(
        self, pod: Pod, status: Status, nodes: Sequence[NodeInfo]
    ) -> Iterable[Detail]:
        """Why it gave `status` for these nodes. There are none for PreEnqueue and PreFilter."""


@runtime_checkable
class SuggestChanges(Protocol):
    def suggest_changes(self, pod: Pod, status: Status, node: NodeInfo) -> Iterable[Suggestion]:
        """Alternatives, each as small as it can be. It is asked again if one is not enough."""


@runtime_checkable
class PreviewPostFilter(Protocol):
    def preview_post_filter(self, attempt: Attempt, diagnosis: Diagnosis) -> Remedy | None:
        """What `post_filter` would return, without doing any of it."""
