"""What the Volcano PodGroups that are `Inqueue` will still ask of their queues."""

from collections import Counter
from collections.abc import Mapping
from math import inf

from berth.framework import Cluster
from berth_plugins.batch.gangs.description import MalformedError
from berth_plugins.batch.gangs.finished import Finished
from berth_plugins.batch.gangs.objects import PodGroup
from berth_plugins.batch.gangs.pod_groups import Members, PodGroups
from berth_plugins.batch.gangs.terms import GangKey
from berth_plugins.batch.gangs.unborn.min_resources import asked_by, min_resources
from berth_plugins.batch.gangs.unborn.rooms import Rooms

#: For each namespace, queue and priority class: one of its groups, and the sum over them all.
Promised = list[tuple[PodGroup, Mapping[str, int]]]


class Promises:
    def __init__(self, cluster: Cluster) -> None:
        self._pod_groups = cluster.shared(PodGroups)
        self._finished = cluster.shared(Finished)
        self._rooms = cluster.shared(Rooms)
        self._stale: dict[GangKey, PodGroup | None] = {}
        self._booked: dict[GangKey, tuple[str, Counter[str]]] = {}
        self._queues: dict[str, tuple[PodGroup, Counter[str]]] = {}
        # When each that has no pods stops counting, the earliest first. One whose pods have failed
        # would otherwise count until it was deleted.
        self._lapses: dict[GangKey, float] = {}

    def note(self, key: GangKey, group: PodGroup | None, lapses_at: float) -> bool:
        """`group` is None unless it is `Inqueue`. Returns whether room may have come free."""
        gang = self._pod_groups.gangs.get(key)
        if group is None or (gang and (gang.pending or gang.placed)):
            self._lapses.pop(key, None)
        else:
            self._lapses.setdefault(key, lapses_at)
        if group is None and key not in self._booked:
            self._stale.pop(key, None)
        else:
            self._stale[key] = group
        return key in self._booked

    def next_lapse(self) -> float:
        return min((at for key, at in self._lapses.items() if key in self._booked), default=inf)

    def as_of(self, now: float) -> Promised:
        for key, at in self._lapses.items():
            if at > now:
                break
            self._stale[key] = None
        while self._stale:
            self._book(*self._stale.popitem())
        return list(self._queues.values())

    def _book(self, key: GangKey, group: PodGroup | None) -> None:
        if (old := self._booked.pop(key, None)) is not None:
            total = self._queues[old[0]][1]
            total -= old[1]
            if not total:
                del self._queues[old[0]]
        if group is not None and (amounts := self.lacking(key, group)):
            # With no queue, its namespace is its tenant.
            queue = f"{group.namespace}/{group.spec.queue}/{group.spec.priority_class_name}"
            self._booked[key] = queue, amounts
            self._queues.setdefault(queue, (group, Counter()))[1].update(amounts)

    def lacking(self, key: GangKey, group: PodGroup) -> Counter[str]:
        """Its `minResources`, less what its pods have or have had, and what is held for them."""
        try:
            whole = min_resources(group)
        except MalformedError:
            return Counter()
        placed = (self._pod_groups.gangs.get(key) or Members(key)).placed.values()
        whole -= asked_by([*(each.pod for each in placed), *self._finished.succeeded(key)])
        return whole - room.amounts if (room := self._rooms.held.get(key)) else whole
