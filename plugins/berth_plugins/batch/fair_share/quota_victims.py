"""Chooses the pods, on any nodes, whose leaving brings a pod under its ceilings."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from itertools import islice

from berth.framework import Eviction, Pod
from berth.framework.objects import start_time
from berth_plugins.batch.fair_share.ledger import Ledger
from berth_plugins.batch.fair_share.limits import is_under
from berth_plugins.batch.gangs.terms import gang_key
from berth_plugins.upstream.preemption.victims import Victims

#: Amounts by the name of a limit and of a resource.
Lack = Counter[tuple[str, str]]
# It looks further only if the cheapest so many will not do.
_FIRST_CANDIDATES = 256


class QuotaVictims:
    def __init__(self, ledger: Ledger, victims: Victims, lack: Lack) -> None:
        self._ledger, self._victims, self._lack = ledger, victims, lack
        self._placements = victims.cluster.placements
        self._reliefs: dict[str, Lack] = {}

    def leavers_suffice(self) -> bool:
        return not self._left(self._leavers())

    def choose(self, given: Sequence[Pod] = ()) -> tuple[Pod, ...] | None:
        """The `given` pods, which go anyway, and the fewest and cheapest besides."""
        gone = {pod.uid: pod for pod in given}
        left = self._left(given)
        for pod in self._leavers():
            if pod.uid not in gone and self._relief(pod).keys() & left.keys():
                gone[pod.uid] = pod
                left -= self._relief(pod)
        if not left:
            return tuple(gone.values())
        staying = [pod for pod in given if not self._ledger.is_leaving(pod)]
        candidates, pool = (p for p in self._candidates() if p.uid not in gone), list[Pod]()
        while more := list(islice(candidates, 3 * len(pool) or _FIRST_CANDIDATES)):
            pool += more
            if (best := self._best(pool, staying, left)) is not None:
                return tuple((gone | {pod.uid: pod for pod in best}).values())
        return None

    def _best(self, pool: list[Pod], given: list[Pod], lack: Lack) -> Sequence[Pod] | None:
        """First the lowest priorities that will do, and among those the largest pods."""
        if self._left(pool, lack):
            return None
        victims, tenant_of = self._victims, self._ledger.tenant_of

        def cost(pod: Pod) -> tuple[int, ...]:
            ranks = pod.spec.priority, tenant_of(pod).terms.priority
            return *ranks, victims.is_attached(pod), -start_time(pod)

        def fit(pod: Pod) -> tuple[float, float]:
            parts = [self._relief(pod)[key] / amount for key, amount in lack.items()]
            return -sum(min(each, 1) for each in parts), sum(parts)

        cheapest = sorted(pool, key=cost)
        if (first := self._take(cheapest, given, lack)) is None:
            return None
        top = max(cost(pod)[:2] for pod in first)
        largest = sorted([pod for pod in cheapest if cost(pod)[:2] <= top], key=fit)
        plans = first, self._take(largest, given, lack) or first
        return min(plans, key=lambda pods: victims.harm(Eviction("", tuple(pods), 0))[:-1])

    def _take(self, order: list[Pod], given: list[Pod], lack: Lack) -> Sequence[Pod] | None:
        # Weighing the whole set after each pod takes long, and few sets are refused.
        for is_careful in False, True:
            picks, whole = self._pick(order, given, lack, is_careful=is_careful)
            if whole is not None:
                break
        else:
            return None
        old = {pod.uid for pod in given}

        def added(pods: Sequence[Pod]) -> list[Pod]:
            return [pod for pod in pods if pod.uid not in old]

        total = self._total(added(whole))
        for pick in reversed(picks.copy()):
            if lack - (total - self._relief(pick)):
                continue
            rest = [pod for pod in picks if pod is not pick]
            fewer = self._completed(given, rest)
            if fewer is not None and not self._left(added(fewer), lack):
                picks, whole, total = rest, fewer, self._total(added(fewer))
        return whole

    def _pick(
        self, order: list[Pod], given: list[Pod], lack: Lack, *, is_careful: bool
    ) -> tuple[list[Pod], Sequence[Pod] | None]:
        picks: list[Pod] = []
        left, taken = lack.copy(), {pod.uid for pod in given}
        refused: set[Hashable] = set()
        for pod in order:
            if pod.uid in taken or not self._relief(pod).keys() & left.keys():
                continue
            pods: Sequence[Pod] | None = [pod]
            if is_careful or self._victims.is_attached(pod):
                kind = gang_key(pod) or pod.uid, frozenset(self._relief(pod).items())
                if kind in refused or (pods := self._completed(given, [*picks, pod])) is None:
                    refused.add(kind)
                    continue
            picks.append(pod)
            for each in pods or ():
                if each.uid not in taken:
                    taken.add(each.uid)
                    left -= self._relief(each)
            if not left:
                return picks, self._completed(given, picks)
        return picks, None

    def _completed(self, given: list[Pod], picks: list[Pod]) -> Sequence[Pod] | None:
        """With their companions. None if a rule forbids that, or it would break another budget."""
        victims = self._victims
        if (whole := victims.completed(Eviction("", (*given, *picks), 0))) is None:
            return None
        if allowance := victims.allowance:
            broken = sum(allowance.violations(whole.victims))
            if broken and broken > sum(allowance.violations(given)):
                return None
        return whole.victims

    def _candidates(self) -> Iterator[Pod]:
        """The lowest priority first, and then roughly the youngest."""
        ledger, ranking = self._ledger, self._victims.ranking
        limits, namespace = {name for name, _ in self._lack}, self._victims.preemptor.namespace
        classes = [
            (priority, ledger.tenant(name).terms.priority, name)
            for name, by_priority in ledger.stayers.items()
            if any(is_under(ledger, limit, name, namespace) for limit in limits)
            for priority in by_priority
        ]
        for priority, _, name in sorted(classes):
            for uid in reversed(ledger.stayers[name][priority]):
                pod = self._placements[uid].pod
                if ranking.of(pod) < ranking.limit and self._relief(pod):
                    yield pod

    def _leavers(self) -> list[Pod]:
        return [self._placements[uid].pod for uid in self._ledger.leavers]

    def _left(self, pods: Sequence[Pod], lack: Lack | None = None) -> Lack:
        return (self._lack if lack is None else lack) - self._total(pods)

    def _total(self, pods: Sequence[Pod]) -> Lack:
        total: Lack = Counter()
        for pod in pods:
            total.update(self._relief(pod))
        return total

    def _relief(self, pod: Pod) -> Lack:
        if pod.uid not in self._reliefs:
            heir = self._victims.preemptor
            self._reliefs[pod.uid] = relief_of(self._ledger, pod, heir, self._lack)
        return self._reliefs[pod.uid]


def relief_of(ledger: Ledger, pod: Pod, heir: Pod, lack: Lack) -> Lack:
    """What the pod's leaving gives back, under the limits that lack something."""
    freed, tenant = ledger.freed_by(pod, heir), ledger.name_of(pod)
    return Counter(
        {
            (limit, name): freed[name]
            for limit, name in lack
            if name in freed and is_under(ledger, limit, tenant, pod.namespace)
        }
    )
