"""FairShare."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Annotated, Any

from msgspec import Meta

from berth.framework import (
    NAMESPACES,
    PODS,
    Args,
    Attempt,
    Change,
    Context,
    Event,
    EvictionRule,
    Hint,
    Plugin,
    Pod,
    Point,
    QueuedPod,
    Reading,
    Status,
    Table,
)
from berth_plugins.fair_share.ledger import Ledger, Tenant, demand
from berth_plugins.fair_share.terms import QUEUES, QUOTAS, WEIGHT
from berth_plugins.gangs.objects import VOLCANO_GROUPS

_SYSTEM_CRITICAL = 2_000_000_000
_GAUGES = {
    "weight": "A tenant's weight among its siblings.",
    "share": "The fraction of the cluster that a tenant's weight entitles it to.",
    "use": "A tenant's largest fraction of any resource.",
    "debt": "A tenant's recent mean shortfall, as a fraction of the cluster.",
    "pending": "A tenant's pods that have no node.",
}


class FairShareArgs(Args, frozen=True):
    debt_window_seconds: Annotated[float, Meta(ge=1)] = 600.0


class FairShare(Plugin):
    api_version = 1
    extension_points = {Point.QUEUE_SORT, Point.PRE_FILTER}
    args_type = FairShareArgs
    watches = (NAMESPACES, QUOTAS, QUEUES, VOLCANO_GROUPS)

    def __init__(self, args: FairShareArgs, context: Context) -> None:
        super().__init__(args, context)
        self._ledger = self.cluster.shared(Ledger)
        self._ledger.warn = lambda kind, item, note: context.warn(kind, item, "InvalidQuota", note)

    def hints(self) -> Sequence[Hint]:
        return [Hint(PODS, Change.DELETED | Change.RESOURCES, self._frees_quota)]

    def observe(self, event: Event[Any]) -> None:
        if _terms_in(event, event.old) != _terms_in(event, event.new):
            self._ledger.is_stale = True
            self.context.retry_rejected()

    def sort_key(self, queued: QueuedPod) -> tuple[int, float]:
        return -queued.pod.spec.priority, queued.queued_at

    def line(self, pod: Pod) -> str:
        return "" if pod.spec.priority >= _SYSTEM_CRITICAL else self._ledger.name_of(pod)

    def line_rank(self, line: str) -> tuple[float, ...]:
        if not line:
            return ()
        ledger = self._ledger
        if ledger.is_due(self.context.now()):
            ledger.accrue(self.context, self.args.debt_window_seconds)
        rank: tuple[float, ...] = ()
        for each in ledger.tenant(line).path:
            is_served = not _is_within_guarantee(each, {"pods": 1}, margin=1)
            rank += is_served, (ledger.use(each)[0] - each.debt) / each.terms.weight
        return rank

    def pre_filter(self, attempt: Attempt) -> Status | None:
        if attempt.pod.spec.priority >= _SYSTEM_CRITICAL:
            return None
        for each in self._tenant(attempt.pod).path:
            if each.terms.refusal:
                return Status.waiting(*each.terms.refusal)
            for name, amount in demand(attempt.pod).items():
                ceiling = each.terms.ceiling.get(name)
                if ceiling is not None and each.used[name] + amount > ceiling:
                    return Status.waiting(
                        "OverQuota", f"{each.name} would pass its ceiling of {name}"
                    )
        return None

    def eviction_rule(self, preemptor: Pod) -> EvictionRule | None:
        """Only a tenant that stays within its guarantee reclaims, so no victim can strike back."""
        priority, own = preemptor.spec.priority, self._tenant(preemptor)
        promised = {
            t.name: t
            for t in self._ledger.tenants.values()
            if t.terms.guarantee or t.terms.is_reclaimable
        }
        if priority >= _SYSTEM_CRITICAL or not promised:
            return None
        reclaims = _is_within_guarantee(own, demand(preemptor))
        lenders = frozenset(
            name
            for name, each in promised.items()
            if reclaims and each.terms.is_reclaimable and not _is_within_guarantee(each, {})
        )
        protected = frozenset(name for name, each in promised.items() if each.terms.guarantee)

        def may_evict(pod: Pod) -> bool:
            name = self._ledger.name_of(pod)
            if name in lenders and name != own.name:
                return pod.spec.priority < _SYSTEM_CRITICAL
            return pod.spec.priority < priority and (name == own.name or name not in protected)

        def allows(victims: Sequence[Pod]) -> bool:
            taken: Counter[tuple[Tenant, str]] = Counter()
            for pod in victims:
                for each in set(self._tenant(pod).path) - set(own.path):
                    taken.update({(each, name): n for name, n in demand(pod).items()})
            return all(
                t.used[name] - n >= min(t.terms.guarantee.get(name, 0), t.used[name])
                for (t, name), n in taken.items()
            )

        return EvictionRule((own.name, priority, lenders, protected), may_evict, allows)

    def tables(self) -> Iterator[Table]:
        yield Table("tenants", self._rows())

    def readings(self) -> Iterator[Reading]:
        for row in self._rows():
            labels = {"tenant": row["tenant"]}
            for column, text in _GAUGES.items():
                yield Reading(f"berth_tenant_{column}", text, labels, row[column])
            for column in "guarantee", "ceiling":
                text = f"A tenant's {column}, in millicores or whole units."
                for name, amount in row[column].items():
                    yield Reading(
                        f"berth_tenant_{column}", text, labels | {"resource": name}, amount
                    )

    def _rows(self) -> list[dict[str, Any]]:
        ledger = self._ledger
        ledger.accrue(self.context, self.args.debt_window_seconds)
        return [
            {
                "tenant": name,
                "parent": each.terms.parent,
                "weight": each.terms.weight,
                "share": each.share,
                "use": ledger.use(each)[0],
                "dominant_resource": ledger.use(each)[1],
                "debt": each.debt,
                "pending": each.pending,
                "guarantee": dict(each.terms.guarantee),
                "ceiling": dict(each.terms.ceiling),
            }
            for name, each in sorted(ledger.tenants.items())
            if each.share or each.terms.guarantee or each.terms.ceiling
        ]

    def _tenant(self, pod: Pod) -> Tenant:
        return self._ledger.tenant(self._ledger.name_of(pod))

    def _frees_quota(self, pod: Pod, event: Event[Pod]) -> bool:
        return self._tenant(pod).path[0] is self._tenant(event.versions[0]).path[0]


def _is_within_guarantee(tenant: Tenant, more: dict[str, int], margin: int = 0) -> bool:
    """False for a pod that asks for nothing that is guaranteed, unless there is a margin."""
    guarantee = tenant.terms.guarantee
    is_covered = guarantee and (margin or not more or more.keys() & guarantee.keys())
    return bool(is_covered) and all(
        tenant.used[name] + max(more.get(name, 0), margin if least else 0) <= least
        for name, least in guarantee.items()
    )


def _terms_in(event: Event[Any], item: Any) -> object:
    if item is None:
        return None
    if event.resource == NAMESPACES:
        return item.annotations.get(WEIGHT)
    if event.resource == VOLCANO_GROUPS:
        return item.spec.queue or None
    return item.spec, item.status.get("state")
