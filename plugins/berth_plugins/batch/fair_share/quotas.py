"""Ceilings, guarantees and reports, which FairShare and CapacityScheduling share."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from math import inf
from typing import Any, ClassVar

from berth.framework import (
    NODES,
    PODS,
    Attempt,
    Call,
    Change,
    Context,
    Diagnosis,
    Event,
    EvictionRule,
    Hint,
    OnlyNodes,
    Placement,
    Plugin,
    Pod,
    Reading,
    Remedy,
    Resource,
    Status,
    Table,
)
from berth.framework.objects import NAMESPACES
from berth_plugins.batch.fair_share.ceilings import Ceilings
from berth_plugins.batch.fair_share.enqueueing import Enqueueing
from berth_plugins.batch.fair_share.ledger import Ledger
from berth_plugins.batch.fair_share.limits import (
    OVER_QUOTA,
    QUOTA_NAME,
    borrows_for_good,
    limits_capacity,
    limits_on,
    names_another_quota,
    takes_reserved,
)
from berth_plugins.batch.fair_share.min_run_times import MinRunTimes
from berth_plugins.batch.fair_share.quota_holds import QuotaHolds
from berth_plugins.batch.fair_share.reclaim import (
    borrowed_rooms,
    eviction_rule,
    is_promised_room,
    reclaimed_nodes,
)
from berth_plugins.batch.fair_share.statuses import Statuses
from berth_plugins.batch.fair_share.terms import (
    KAI_PREFIX,
    KAI_QUEUES,
    LOCAL_QUEUES,
    MIN_RUN_TIME,
    QUEUE_PREFIX,
    QUEUES,
    QUOTAS,
    WEIGHT,
    is_unpreemptible,
)
from berth_plugins.batch.fair_share.unsupported import RULE_ANNOTATIONS
from berth_plugins.batch.fair_share.weights import Weights
from berth_plugins.batch.gangs.holds import Holds
from berth_plugins.batch.gangs.objects import KAI_GROUPS, VOLCANO_GROUPS
from berth_plugins.batch.gangs.phases import Phases
from berth_plugins.batch.gangs.pod_groups import PodGroups
from berth_plugins.batch.gangs.terms import GangKey, Source
from berth_plugins.batch.gangs.unborn.rooms import Rooms
from berth_plugins.upstream.dynamic_resources.model import CLAIMS, CLASSES, SLICES
from berth_plugins.upstream.preemption.budgets import BUDGETS
from berth_plugins.upstream.preemption.protection import SYSTEM_CRITICAL
from berth_plugins.upstream.preemption.waiters import Waiters

# For each of a tenant's guarantee and ceiling, so that one quota cannot flood the metrics.
_MAX_GAUGES = 100
_GAUGES = {
    "weight": "A tenant's weight among its siblings.",
    "share": "The fraction of the cluster that a tenant's weight entitles it to.",
    "use": "A tenant's largest fraction of any resource.",
    "debt": "A tenant's recent mean shortfall, as a fraction of the cluster.",
    "pending": "A tenant's pods that have no node.",
}


class Quotas(Plugin):
    watches: ClassVar[Sequence[Resource[Any]]] = (
        *(NAMESPACES, QUOTAS, QUEUES, VOLCANO_GROUPS, KAI_QUEUES, KAI_GROUPS, LOCAL_QUEUES),
        *(CLAIMS, CLASSES, SLICES, BUDGETS),
    )
    calls: ClassVar[Sequence[Call]] = (
        Call("patch", QUOTAS, "status"),
        Call("patch", QUEUES, "status"),
    )

    def __init__(self, args: Any, context: Context) -> None:
        super().__init__(args, context)
        self.ledger = self.cluster.shared(Ledger)
        self.ledger.now = context.now
        self.ledger.on_room.append(context.retry_rejected)
        self._pod_groups = self.cluster.shared(PodGroups)
        self._phases = self.cluster.shared(Phases)
        self._phases.obstacle_in_queue = self.cluster.shared(Enqueueing).obstacle
        self.cluster.follow_committed(self._committed)
        self._ceilings = Ceilings(context)
        self._quota_holds = self.cluster.shared(QuotaHolds)
        self._weights = self.cluster.shared(Weights)
        self._min_run_times = self.cluster.shared(MinRunTimes)
        self._min_run_times.serve(context)
        self.cluster.shared(Statuses).serve(context)
        self._preemptors = self.cluster.shared(Waiters)
        self._holds = self.cluster.shared(Holds)
        self._holds.is_promised_room = partial(is_promised_room, self.ledger)
        self.cluster.shared(Rooms).lent_by = partial(borrowed_rooms, self.ledger)
        self._holds.has_guarantee = lambda pod: self.ledger.tenant_of(pod).has_guarantee

    def hints(self) -> Sequence[Hint]:
        return [
            Hint(PODS, Change.DELETED | Change.RESOURCES, self._frees_quota),
            Hint(NODES, Change.ADDED | Change.RESOURCES, self._may_be_unreserved),
            Hint(NODES, Change.ADDED | Change.UPDATED, self._may_evict),
            Hint(BUDGETS, Change.UPDATED | Change.DELETED, self._may_evict),
            Hint(SLICES, Change.ADDED, self._may_be_unreserved),
        ]

    def observe(self, event: Event[Any]) -> None:
        resource, item = event.resource, event.versions[0]
        super().observe(event)
        if resource not in Quotas.watches or resource in (SLICES, BUDGETS):
            return
        if _terms_in(event, event.old) == _terms_in(event, event.new):
            return
        if resource is CLAIMS:
            self.ledger.claim_changed((item.namespace, item.name))
        elif resource is CLASSES:
            self.ledger.classes_changed()
        elif resource is LOCAL_QUEUES:
            # Only a namespace's first and last make a difference.
            if len(self.cluster.objects(LOCAL_QUEUES).in_namespace(item.namespace)) <= 1:
                for uid in self.ledger.recharge_namespace(item.namespace):
                    self.context.retry(uid)
                self.context.retry_rejected()
        elif resource in (VOLCANO_GROUPS, KAI_GROUPS):
            source = Source.KAI if resource is KAI_GROUPS else Source.VOLCANO
            gang = self._pod_groups.gangs.get(GangKey(item.namespace, item.name, source))
            for uid in [*gang.pending, *gang.placed] if gang else ():
                self.ledger.recharge(uid)
                self.context.retry(uid)
            if gang and gang.placed:
                self.ledger.recharge_promises(item.namespace)
                self._preemptors.wake()
        else:
            prefix = {QUEUES: QUEUE_PREFIX, KAI_QUEUES: KAI_PREFIX}.get(resource)
            queue = prefix and prefix + item.name
            name = queue or (item.namespace if resource is QUOTAS else item.name)
            self.ledger.reread(name)
            self._quota_holds.release(name)
            self.context.retry_rejected()
            if (tenant := self.ledger.tenant(name)).has_guarantee:
                # They may be waiting for more room than they now need.
                for uid in self.ledger.pending_in(tenant):
                    self.context.retry(uid)
            if resource is not NAMESPACES:
                # Guarantees decide who may evict whom.
                self._preemptors.wake()
                self._min_run_times.terms_changed()
                self._phases.room_changed()
            if self._holds.current:
                self._holds.changed()
            if queue and event.old is None:
                # Until now they stood in their namespace's line.
                for uid in self.ledger.pending_in(tenant):
                    self.context.retry(uid)

    def pre_filter(self, attempt: Attempt) -> Status | OnlyNodes | None:
        pod, self.ledger.group = attempt.pod, attempt.group
        if pod.spec.priority >= SYSTEM_CRITICAL:
            return None
        wanted = self.ledger.demand(pod)
        for limit in limits_on(self.ledger, self.ledger.name_of(pod), pod.namespace):
            if refusal := limit.terms.refusal:
                if limit.terms.culprit:
                    self.context.warn(*limit.terms.culprit, *refusal)
                return Status.waiting(*refusal)
            if status := self._ceilings.check(limit, pod, wanted) or limits_capacity(limit, wanted):
                return status
        status = (
            names_another_quota(self.cluster, pod)
            or borrows_for_good(self.ledger, pod, wanted)
            or takes_reserved(self.ledger, pod, wanted)
        )
        if status is None and (taken := reclaimed_nodes(self.cluster, self.ledger, pod)):
            return OnlyNodes(frozenset(self.cluster.nodes.keys() - taken))
        return status

    def pre_filter_key(self, pod: Pod) -> Hashable | None:
        # What a claim costs depends on who else holds it.
        if pod.spec.resource_claims or any(self._quota_holds.of(pod)):
            return None
        # Whether it can evict depends on the nodes that it could run on.
        spec = id(pod.spec) if self._ceilings.may_act(pod) else None
        tenant = pod.namespace, self.ledger.name_of(pod), pod.labels.get(QUOTA_NAME)
        rights = pod.spec.preemption_policy, is_unpreemptible(pod, tenant[1])
        return tenant, spec, rights, frozenset(self.ledger.demand(pod).items())

    def post_filter(self, attempt: Attempt, diagnosis: Diagnosis) -> Remedy | None:
        remedy = self.preview_post_filter(attempt, diagnosis)
        if remedy is None or remedy.start is None:
            return remedy
        remedy.start(())
        return replace(remedy, start=None)

    def preview_post_filter(self, attempt: Attempt, diagnosis: Diagnosis) -> Remedy | None:
        refusal = diagnosis.pod_rejection
        is_own = refusal and refusal.plugin == self.context.plugin_name
        if refusal and is_own and refusal.status.condition == OVER_QUOTA:
            return self._ceilings.remedy(attempt, diagnosis)
        return None

    def note_failure(self, pod: Pod, reason: str, message: str) -> None:
        self._weights.wake_when_behind(pod)

    def reach(self, pod: Pod) -> float:
        if self.ledger.tenant_of(pod).terms.guarantee:
            return inf
        return pod.spec.priority + 1 if self._weights.may_take(pod) else -inf

    def eviction_rule(self, preemptor: Pod) -> EvictionRule | None:
        return eviction_rule(self.cluster, preemptor, at_ceiling=self._ceilings.is_lifted)

    def tables(self) -> Iterator[Table]:
        yield Table("tenants", self._rows())

    def readings(self) -> Iterator[Reading]:
        for row in self._rows():
            labels = {"tenant": row["tenant"]}
            for column, text in _GAUGES.items():
                yield Reading(f"berth_tenant_{column}", text, labels, row[column])
            for column in "guarantee", "ceiling":
                text = f"A tenant's {column}, in millicores or whole units."
                for name, amount in islice(row[column].items(), _MAX_GAUGES):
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
                "used": dict(+each.used),
                "guarantee": dict(each.terms.guarantee),
                "ceiling": dict(each.terms.ceiling),
            }
            for name, each in sorted(ledger.tenants.items())
        ]

    def _frees_quota(self, pod: Pod, event: Event[Pod]) -> bool:
        ledger, other = self.ledger, event.versions[0]
        # A guarantee that was being taken back may have kept it off a node.
        if ledger.reservers or not other.spec.node_name:
            return True
        is_near = ledger.root.ceiling or pod.namespace == other.namespace
        if is_near or ledger.tenant_of(pod).path[0] is ledger.tenant_of(other).path[0]:
            return not self._ceilings.is_stuck(pod)
        return self._ceilings.may_act(pod)

    def _may_evict(self, pod: Pod, event: Event[Any]) -> bool:
        return self._ceilings.may_act(pod)

    def _committed(self, old: Placement | None, new: Placement | None) -> None:
        if old is not None and (new is None or new.pod.requests != old.pod.requests):
            self._phases.room_changed()

    def _may_be_unreserved(self, pod: Pod, event: Event[Any]) -> bool:
        return bool(self.ledger.reservers)


def _terms_in(event: Event[Any], item: Any) -> object:
    if item is None:
        return None
    if event.resource is NAMESPACES:
        return item.annotations.get(WEIGHT)
    if event.resource is LOCAL_QUEUES:
        return True
    if event.resource in (VOLCANO_GROUPS, KAI_GROUPS):
        return item.spec.queue or None
    if event.resource is CLAIMS:
        return item.spec, item.status.allocation
    if event.resource is CLASSES:
        return item.spec
    # Koordinator keeps a quota's use in annotations, and Volcano in the status.
    marks = [item.labels, *map(item.annotations.get, (*RULE_ANNOTATIONS, MIN_RUN_TIME))]
    return item.spec, item.status.get("state"), marks
