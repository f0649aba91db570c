"""What plugins answer. None means success at every extension point."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from enum import Enum


class Code(Enum):
    #: The pod does not fit now, and evicting other pods might help.
    UNSCHEDULABLE = "Unschedulable"
    #: The pod does not fit, whatever is evicted.
    UNRESOLVABLE = "UnschedulableAndUnresolvable"
    #: The plugin could not do its job. The pod is retried after a backoff.
    ERROR = "Error"


@dataclass(frozen=True, slots=True)
class Status:
    """A refusal. Word a filter's reasons to follow a count: `node(s) had no free port`."""

    code: Code
    reasons: tuple[str, ...]
    condition: str = ""

    @classmethod
    def unschedulable(cls, *reasons: str) -> "Status":
        return cls(Code.UNSCHEDULABLE, reasons)

    @classmethod
    def unresolvable(cls, *reasons: str) -> "Status":
        return cls(Code.UNRESOLVABLE, reasons)

    @classmethod
    def waiting(cls, condition: str, message: str, *, resolvable: bool = False) -> "Status":
        """From Group or PreFilter: more nodes would not help, so autoscalers must add none.

        `condition` is the pod's reason in place of `Unschedulable`, such as `OverQuota`. If a
        PreFilter calls it `resolvable`, that plugin's own PostFilter is called, and no other.
        """
        return cls(Code.UNSCHEDULABLE if resolvable else Code.UNRESOLVABLE, (message,), condition)

    @classmethod
    def error(cls, reason: str) -> "Status":
        return cls(Code.ERROR, (reason,))

    @property
    def message(self) -> str:
        return ", ".join(self.reasons)


@dataclass(frozen=True, slots=True)
class OnlyNodes:
    """From PreFilter: no node but these can take the pod."""

    names: frozenset[str]


@dataclass(frozen=True, slots=True)
class Wait:
    """From Permit: hold the reservation until the plugin allows or rejects, or time runs out."""

    seconds: float


class StepAside(Exception):  # noqa: N818 - a request, not an error
    """Raise this before a node is chosen, when an answer needs I/O or long work.

    Other pods go on while `work()` runs on the event loop. The attempt then starts again from
    PreFilter, ahead of the queue and with its `data`, and the plugin should have its answer ready.
    """

    def __init__(self, work: Callable[[], Awaitable[object]]) -> None:
        super().__init__()
        self.work = work
