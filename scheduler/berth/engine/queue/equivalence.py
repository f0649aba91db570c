"""Equivalence classes: of the waiting pods that no filter can tell apart, an event wakes one.

If that one fits, the next is tried, and so on until one does not.
"""

from collections.abc import Collection, Hashable

from msgspec import Struct, field
from sortedcontainers import SortedDict

from berth.engine.queue.queued_pod import QueuedPodInfo


class _Class(Struct):
    """While it has followers, one of its other members listens for events or is being retried."""

    key: Hashable
    size: int = 0
    listener: QueuedPodInfo | None = None
    #: By their order of arrival.
    followers: "SortedDict[int, QueuedPodInfo]" = field(default_factory=SortedDict)


def class_key(queued: QueuedPodInfo, judges: Collection[str]) -> Hashable:
    """`judges` are the filters that had an opinion, and between them refused it everywhere."""
    pod = queued.pod
    filters = tuple([each for each in queued.signature.filters if each[0].name in judges])
    rights = pod.namespace, pod.spec.priority, pod.spec.preemption_policy
    return queued.lane, queued.line, rights, queued.profile.reach(pod), filters


def waiting_class_key(queued: QueuedPodInfo, plugin: str) -> Hashable:
    """For a pod that a PreFilter plugin has told to wait."""
    if (key := queued.profile.pre_filter_key(plugin, queued.pod)) is None:
        return None
    return queued.profile.name, plugin, key, queued.lane, queued.line, queued.pod.spec.priority


class EquivalenceClasses:
    def __init__(self) -> None:
        self._by_key: dict[Hashable, _Class] = {}
        self.members: dict[QueuedPodInfo, _Class] = {}

    def key_of(self, queued: QueuedPodInfo) -> Hashable:
        return self.members[queued].key if queued in self.members else None

    def join(self, queued: QueuedPodInfo, key: Hashable) -> bool:
        """For a pod that goes to sleep. Returns whether another listens for it."""
        if (found := self._by_key.get(key)) is None:
            found = self._by_key[key] = _Class(key)
        found.size += queued not in self.members
        self.members[queued] = found
        if found.listener is None:
            found.listener = queued
            return False
        found.followers[queued.serial] = queued
        return True

    def woke(self, queued: QueuedPodInfo) -> None:
        if (found := self.members.get(queued)) is None:
            return
        if found.listener is queued:
            found.listener = None
        found.followers.pop(queued.serial, None)

    def leave(self, queued: QueuedPodInfo, most: int) -> list[QueuedPodInfo]:
        """Returns the followers, `most` at most, that must now be tried in its place."""
        if (found := self.members.get(queued)) is None:
            return []
        was_follower = queued.serial in found.followers
        self.woke(queued)
        del self.members[queued]
        found.size -= 1
        if not found.size:
            del self._by_key[found.key]
        heirs = [] if was_follower else list(found.followers.values()[:most])
        for heir in heirs:
            # As if it had failed each time that the one before it did.
            heir.queued_at = max(heir.queued_at, queued.queued_at)
            heir.failed_at, heir.backoff_until = queued.failed_at, queued.backoff_until
        return heirs

    def followers(self) -> list[QueuedPodInfo]:
        return [each for found in self._by_key.values() for each in found.followers.values()]
