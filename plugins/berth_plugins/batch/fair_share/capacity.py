"""CapacityScheduling, for profiles that were written for scheduler-plugins."""

from collections.abc import Sequence
from typing import Any, ClassVar

from berth.framework import (
    PODS,
    Attempt,
    Change,
    Diagnosis,
    Hint,
    OnlyNodes,
    Point,
    Remedy,
    Status,
)
from berth_plugins.batch.fair_share.quotas import Quotas
from berth_plugins.batch.fair_share.terms import KUEUE, QUOTAS
from berth_plugins.upstream.preemption import DefaultPreemption
from berth_plugins.upstream.preemption.protection import SYSTEM_CRITICAL


class CapacityScheduling(Quotas, DefaultPreemption):
    """FairShare's quotas without its order. It preempts, as such profiles let no other plugin."""

    extension_points = {Point.PRE_ENQUEUE, Point.PRE_FILTER, Point.POST_FILTER}
    inseparable = {Point.PRE_ENQUEUE}
    also_listed_at = {Point.RESERVE}
    calls: ClassVar[Any] = (*Quotas.calls, *DefaultPreemption.calls)

    def hints(self) -> Sequence[Hint]:
        return [Hint(PODS, Change.DELETED | Change.RESOURCES), *super().hints()]

    def pre_filter(self, attempt: Attempt) -> Status | OnlyNodes | None:
        """As there, a namespace borrows only what other quotas have been guaranteed."""
        pod, quotas = attempt.pod, self.cluster.objects(QUOTAS)
        status, wanted = super().pre_filter(attempt), self.ledger.demand(pod)
        if isinstance(status, Status) or pod.spec.priority >= SYSTEM_CRITICAL:
            return status
        own = self.ledger.tenant_of(pod)
        is_exempt = own.name == KUEUE or not quotas.in_namespace(pod.namespace)
        if is_exempt or own.stays_within_guarantee(wanted):
            return status
        tenants = {self.ledger.tenant(each.namespace) for each in quotas}
        guaranteed = {name for each in tenants for name in wanted.keys() & each.terms.guarantee}
        for name in sorted(guaranteed):
            pool = [each.terms.guarantee[name] for each in tenants if name in each.terms.guarantee]
            if sum(each.used[name] for each in tenants) + wanted[name] > sum(pool):
                message = f"the namespaces with a quota would pass the sum of their min of {name}"
                return Status.waiting("OverQuota", message)
        return status

    def preview_post_filter(self, attempt: Attempt, diagnosis: Diagnosis) -> Remedy | None:
        remedy = super().preview_post_filter(attempt, diagnosis)
        return remedy or DefaultPreemption.preview_post_filter(self, attempt, diagnosis)
