"""Keeps the quota that comes free for large work, once smaller work has overtaken it."""

import asyncio
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from berth.framework import Cluster, Context, Placement, Pod
from berth_plugins.batch.fair_share.ledger import Ledger, work_of
from berth_plugins.batch.fair_share.limits import Limit, excess, is_under, limits_on
from berth_plugins.batch.fair_share.reclaim import is_promised_room

HOLD_AFTER_SECONDS, MAX_HOLD_SECONDS = 60.0, 3600.0
# Their pods are replaced when they end.
_SERVERS = frozenset(["DaemonSet", "Node", "ReplicaSet", "ReplicationController", "StatefulSet"])
#: How long work that could not run, even with the quota, goes before that is asked again.
_RECHECK_SECONDS = 300.0


class _Admission(NamedTuple):
    pending_since: float
    priority: int
    amounts: Mapping[str, int]


@dataclass(eq=False)
class Hold:
    member: Pod
    amounts: Mapping[str, int]
    #: Of two holds, the one with the lower goes first.
    rank: tuple[int, float, str]
    ended: asyncio.Future[None] = field(default_factory=asyncio.Future)


class QuotaHolds:
    """Get it from `cluster.shared`. Each ceiling has one hold at most."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._ledger = cluster, cluster.shared(Ledger)
        self.after_seconds, self.max_seconds = HOLD_AFTER_SECONDS, MAX_HOLD_SECONDS
        #: By the name of the limit, as is the last pod that was placed under each.
        self.current: dict[str, Hold] = {}
        self._last: dict[str, _Admission] = {}
        #: The pods and gangs that must go without a hold, and until when.
        self._barred: dict[Hashable, float] = {}
        cluster.follow_committed(self._committed)
        cluster.follow_pending(self._pending_changed)

    def against(self, limit: Limit, pod: Pod) -> Hold | None:
        """The hold whose quota the pod must leave free."""
        hold = self.current.get(limit.name)
        if hold is None or pod.spec.priority > hold.member.spec.priority:
            return None
        if any(own.rank <= hold.rank for _, own in self.of(pod)):
            return None
        return None if is_promised_room(self._ledger, pod, hold.member) else hold

    def of(self, pod: Pod) -> Iterator[tuple[str, Hold]]:
        work = work_of(pod) if self.current else None
        return ((name, each) for name, each in self.current.items() if work_of(each.member) == work)

    def is_due(self, limit: Limit, pod: Pod) -> bool:
        """Whether it has waited for long, and a smaller pod that came no earlier has gone first."""
        ledger, last = self._ledger, self._last.get(limit.name)
        since, now = self._pending_since(pod), ledger.now()
        if last is None or last.pending_since < since or now - since < self.after_seconds:
            return False
        hold = self.current.get(limit.name)
        if last.priority > pod.spec.priority or now < self._barred.get(work_of(pod), -inf):
            return False
        if hold is not None and pod.spec.priority <= hold.member.spec.priority:
            return False
        wanted, ceiling = ledger.demand_of_work(pod, whole=True), limit.terms.ceiling
        limited = wanted.keys() & ceiling.keys()
        is_larger = any(0 < last.amounts.get(name, 0) < wanted[name] for name in limited)
        return is_larger and all(wanted[name] <= ceiling[name] for name in limited)

    def take(self, context: Context, limit: Limit, pod: Pod, wanted: Mapping[str, int]) -> None:
        """Unless servers, which never end, hold too much of the quota."""
        if any(name == limit.name for name, _ in self.of(pod)):
            return
        if excess(limit._replace(accounts=[self._held_by_servers(limit)]), wanted):
            self.bar(pod, _RECHECK_SECONDS)
            return
        self.release(limit.name)
        rank = -pod.spec.priority, self._pending_since(pod), pod.key
        rank = next((each.rank for _, each in self.of(pod)), rank)
        hold = self.current[limit.name] = Hold(pod, wanted, rank)
        context.spawn(self._lapse_later(context, limit.name, hold))

    def bar(self, pod: Pod, seconds: float = _RECHECK_SECONDS) -> None:
        self._barred[work_of(pod)] = self._ledger.now() + seconds

    def release(self, name: str) -> None:
        self._last.pop(name, None)
        if (hold := self.current.pop(name, None)) is not None:
            hold.ended.set_result(None)
            self._ledger.tell_of_room()

    def _pending_since(self, pod: Pod) -> float:
        """A stand-in has waited for as long as its gang."""
        ledger = self._ledger
        pods = ledger.group.members if ledger.group and pod.uid in ledger.group.unborn else [pod]
        return min(ledger.pending_since.get(each.uid, inf) for each in pods)

    def _held_by_servers(self, limit: Limit) -> Counter[str]:
        ledger, total = self._ledger, Counter[str]()
        for pod, _ in self._cluster.placements.values():
            is_server = (owner := pod.metadata.controller) and owner.kind in _SERVERS
            if is_server and is_under(ledger, limit.name, ledger.name_of(pod), pod.namespace):
                total.update(ledger.demand(pod))
        return total

    async def _lapse_later(self, context: Context, name: str, hold: Hold) -> None:
        if not await context.wait(hold.ended, self.max_seconds) and self.current.get(name) is hold:
            self.bar(hold.member, self.max_seconds)
            self.release(name)

    def _committed(self, old: Placement | None, new: Placement | None) -> None:
        ledger = self._ledger
        if old is not None or new is None or new.pod.uid not in ledger.pending_since:
            return
        pod = new.pod
        for limit in limits_on(ledger, ledger.name_of(pod), pod.namespace):
            if limit.terms.ceiling:
                since, amounts = (
                    ledger.pending_since[pod.uid],
                    ledger.demand(pod, with_held_claims=True),
                )
                self._last[limit.name] = _Admission(since, pod.spec.priority, amounts)
        for name, _ in list(self.of(pod)):
            self.release(name)

    def _pending_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old is None or not (self.current or self._barred):
            return
        if new is None:
            self._barred.pop(work_of(old), None)
        if new is None or self._ledger.claimant(new) != self._ledger.claimant(old):
            for name, _ in list(self.of(old)):
                self.release(name)
