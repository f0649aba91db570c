"""Changes in the cluster, and which of them may cure a plugin's rejection."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntFlag, auto
from typing import Any, Generic, TypeVar

from msgspec import Struct

from berth.model.meta import KubeObject, ObjectT, Resource
from berth.model.node import Node
from berth.model.pod import Pod

T = TypeVar("T", bound=KubeObject)


class Change(IntFlag):
    ADDED = auto()
    DELETED = auto()
    #: Any update. The flags below say more about some.
    UPDATED = auto()
    LABELS = auto()
    #: A node's taints or `spec.unschedulable`.
    TAINTS = auto()
    #: A node's allocatable resources, or a pod's requests.
    RESOURCES = auto()
    #: The object has begun to be deleted.
    TERMINATING = auto()
    ANY = ADDED | DELETED | UPDATED


class Event(Struct, Generic[ObjectT], frozen=True):
    """One object's change. Events for pods are about those that are on a node, or reserved one."""

    resource: Resource[ObjectT]
    old: ObjectT | None
    new: ObjectT | None

    @property
    def versions(self) -> list[ObjectT]:
        """Whichever of the old and the new object exist."""
        return [each for each in (self.old, self.new) if each is not None]

    def describe(self) -> Change:
        old, new = self.old, self.new
        if old is None or new is None:
            return Change.ADDED if old is None else Change.DELETED
        change = Change.UPDATED
        if old.labels != new.labels:
            change |= Change.LABELS
        if old.metadata.deletion_timestamp is None and new.metadata.deletion_timestamp is not None:
            change |= Change.TERMINATING
        if isinstance(old, Node) and isinstance(new, Node):
            if old.spec != new.spec:
                change |= Change.TAINTS
            if old.allocatable != new.allocatable:
                change |= Change.RESOURCES
        elif isinstance(old, Pod) and isinstance(new, Pod) and old.requests != new.requests:
            change |= Change.RESOURCES
        return change


@dataclass(frozen=True, slots=True)
class Hint:
    """Retry the pods that this plugin rejected when `resource` has one of these changes.

    `check(pod, event)` can spare pods that the event cannot help; in doubt it must say True.
    Of the pods that share a filter key, only one is asked about.
    """

    resource: Resource[Any]
    changes: Change = Change.ANY
    check: Callable[[Pod, Event[Any]], bool] | None = None
