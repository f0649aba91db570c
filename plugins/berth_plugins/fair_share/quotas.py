"""Ceilings, guarantees and reports, which FairShare and CapacityScheduling share."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from berth.framework import (
    NAMESPACES,
    PODS,
    Attempt,
    Change,
    Context,
    Event,
    EvictionRule,
    Hint,
    Plugin,
    Pod,
    Reading,
    Resource,
    Status,
    Table,
    format_amount,
)
from berth_plugins.fair_share.ledger import Ledger
from berth_plugins.fair_share.reclaim import SYSTEM_CRITICAL, eviction_rule
from berth_plugins.fair_share.tenant import demand
from berth_plugins.fair_share.terms import QUEUE_PREFIX, QUEUES, QUOTAS, WEIGHT
from berth_plugins.gangs.objects import VOLCANO_GROUPS, PodGroup
from berth_plugins.gangs.phases import Phases
from berth_plugins.gangs.roster import Roster
from berth_plugins.gangs.terms import GangKey, Source

_GAUGES = {
    "weight": "A tenant's weight among its siblings.",
    "share": "The fraction of the cluster that a tenant's weight entitles it to.",
    "use": "A tenant's largest fraction of any resource.",
    "debt": "A tenant's recent mean shortfall, as a fraction of the cluster.",
    "pending": "A tenant's pods that have no node.",
}


class Quotas(Plugin):
    watches: ClassVar[Sequence[Resource[Any]]] = (NAMESPACES, QUOTAS, QUEUES, VOLCANO_GROUPS)

    def __init__(self, args: Any, context: Context) -> None:
        super().__init__(args, context)
        self.ledger = self.cluster.shared(Ledger)
        self.ledger.now = context.now
        self._roster = self.cluster.shared(Roster)
        self._phases = self.cluster.shared(Phases)
        self._phases.may_admit = self._has_an_open_queue

    def hints(self) -> Sequence[Hint]:
        return [Hint(PODS, Change.DELETED | Change.RESOURCES, self._frees_quota)]

    def observe(self, event: Event[Any]) -> None:
        resource, item = event.resource, event.versions[0]
        if resource not in Quotas.watches:
            super().observe(event)
        elif _terms_in(event, event.old) == _terms_in(event, event.new):
            return
        elif resource is VOLCANO_GROUPS:
            gang = self._roster.gangs.get(GangKey(item.namespace, item.name, Source.VOLCANO))
            for uid in [*gang.pending, *gang.placed] if gang else ():
                self.ledger.recharge(uid)
                self.context.retry(uid)
        else:
            queue = resource is QUEUES and QUEUE_PREFIX + item.name
            self.ledger.reread(queue or (item.namespace if resource is QUOTAS else item.name))
            self.context.retry_rejected()
            for group in self.cluster.objects(VOLCANO_GROUPS) if queue else ():
                self._phases.review(GangKey(group.namespace, group.name, Source.VOLCANO))

    def pre_filter(self, attempt: Attempt) -> Status | None:
        if attempt.pod.spec.priority >= SYSTEM_CRITICAL:
            return None
        for tenant in self.ledger.tenant_of(attempt.pod).path:
            terms = tenant.terms
            if terms.refusal:
                if terms.culprit:
                    self.context.warn(*terms.culprit, *terms.refusal)
                return Status.waiting(*terms.refusal)
            for name, amount in demand(attempt.pod).items() if terms.ceiling else ():
                if name in terms.ceiling and tenant.used[name] + amount > terms.ceiling[name]:
                    ceiling = format_amount(name, terms.ceiling[name])
                    message = f"{tenant.name} would pass its ceiling of {ceiling} {name}"
                    return Status.waiting("OverQuota", message)
        return None

    def eviction_rule(self, preemptor: Pod) -> EvictionRule | None:
        return eviction_rule(self.cluster, self.ledger, preemptor)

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
        ledger = self.ledger
        ledger.accrue(at_once=True)
        return [
            {
                "tenant": name,
                "parent": each.terms.parent,
                "weight": each.terms.weight,
                "share": each.share,
                "use": ledger.standing(each).use,
                "dominant_resource": ledger.standing(each).resource,
                "debt": each.debt.value,
                "pending": each.pending,
                "guarantee": dict(each.terms.guarantee),
                "ceiling": dict(each.terms.ceiling),
            }
            for name, each in sorted(ledger.tenants.items())
        ]

    def _has_an_open_queue(self, group: PodGroup) -> bool:
        queue = group.spec.queue
        return not (
            queue and any(t.terms.refusal for t in self.ledger.tenant(QUEUE_PREFIX + queue).path)
        )

    def _frees_quota(self, pod: Pod, event: Event[Pod]) -> bool:
        tenant_of = self.ledger.tenant_of
        return tenant_of(pod).path[0] is tenant_of(event.versions[0]).path[0]


def _terms_in(event: Event[Any], item: Any) -> object:
    if item is None:
        return None
    if event.resource is NAMESPACES:
        return item.annotations.get(WEIGHT)
    if event.resource is VOLCANO_GROUPS:
        return item.spec.queue or None
    return item.spec, item.status.get("state")
