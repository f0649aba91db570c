"""A pending pod, and what the engine remembers about it between attempts."""

from collections.abc import Hashable
from enum import StrEnum
from typing import Any

from berth.engine.failure import AttemptError
from berth.engine.profile.profile import Profile
from berth.engine.profile.signature import Signature
from berth.engine.profile.waker import Blocker
from berth.framework.attempt import Note
from berth.model.pod import Pod


class QueueState(StrEnum):
    """The values of the four queues are those of upstream's `queue` label."""

    ACTIVE = "active"
    BACKOFF = "backoff"
    UNSCHEDULABLE = "unschedulable"
    GATED = "gated"
    IN_FLIGHT = "in flight"
    NOWHERE = "nowhere"


class QueuedPodInfo:
    __slots__ = (
        "_signature",
        "after_flush",
        "attempts",
        "backoff_until",
        "blockers",
        "changed_in_flight",
        "draw",
        "errors",
        "failed_at",
        "fault",
        "first_queued_at",
        "inherits_nomination",
        "lane",
        "line",
        "may_skip_backoff",
        "notes_told",
        "place",
        "pod",
        "profile",
        "queued_at",
        "rank",
        "rejections",
        "serial",
        "told",
    )

    def __init__(self, pod: Pod, profile: Profile, now: float, serial: int) -> None:
        self.pod = pod
        self.profile = profile
        self.serial = serial
        self.place = QueueState.NOWHERE
        self.lane: Hashable = ()
        self.line: Hashable = None
        self.rank: tuple[Any, ...] = ()
        self.first_queued_at = self.queued_at = now
        self.attempts = 0
        #: One more than the number of its attempts that failed once they had a node.
        self.draw = 1
        #: When it arrived, or its last attempt failed, whether or not that cost it its place.
        self.failed_at = now
        self.rejections = 0
        self.errors = 0
        self.backoff_until = float("-inf")
        self.may_skip_backoff = False
        self.blockers: list[Blocker] = []
        self.changed_in_flight = False
        self.after_flush = False
        #: Whether its nomination is one that another leader, or another engine, has made.
        self.inherits_nomination = False
        #: The gist of the last failure that it was given as a member of a group.
        self.told: Hashable = None
        #: The notes that it was last given while it had no node.
        self.notes_told: tuple[Note, ...] = ()
        #: A plugin's failure while the pod was being queued, or stood aside. It fails the attempt.
        self.fault: AttemptError | None = None
        self._signature: Signature | None = None

    @property
    def signature(self) -> Signature:
        """Raises what `crashed` gives if a plugin fails."""
        if self._signature is None:
            self._signature = self.profile.signatures.of(self.pod)
        return self._signature

    def set_pod(self, pod: Pod) -> None:
        self.pod = pod
        self._signature = None


def in_flight(pod: Pod, profile: Profile, now: float) -> QueuedPodInfo:
    """For an attempt on a pod that is not in the queue, or that stays where it is there."""
    queued = QueuedPodInfo(pod, profile, now, serial=0)
    queued.attempts, queued.place = 1, QueueState.IN_FLIGHT
    return queued
