"""FairShare: orders the queue so that the tenant furthest below its share goes next."""

from collections.abc import Sequence
from typing import Annotated, Any

from msgspec import Meta

from berth.framework import Args, Call, Context, Event, Pod, Point, Resource
from berth_plugins.batch.fair_share.debts import (
    DEFAULT_CONFIG_MAP,
    DebtConfigMap,
    Debts,
    debt_resources,
)
from berth_plugins.batch.fair_share.min_run_times import MinRunTimes
from berth_plugins.batch.fair_share.quota_holds import (
    HOLD_AFTER_SECONDS,
    MAX_HOLD_SECONDS,
    QuotaHolds,
)
from berth_plugins.batch.fair_share.quotas import Quotas
from berth_plugins.batch.fair_share.terms import NO_QUEUE
from berth_plugins.batch.fair_share.weights import Weights
from berth_plugins.upstream.preemption.protection import SYSTEM_CRITICAL
from berth_plugins.upstream.priority_sort import PrioritySort


class FairShareArgs(Args, frozen=True):
    debt_window_seconds: Annotated[float, Meta(ge=1, le=1e9)] = 600.0
    debt_config_map: str = DEFAULT_CONFIG_MAP
    reclaim_by_weight: bool = False
    min_run_seconds: Annotated[float, Meta(ge=0, le=1e9)] = 0.0
    #: How long large work waits at a ceiling before quota may be held for it, and for how long.
    hold_after_seconds: Annotated[float, Meta(ge=0, le=1e9)] = HOLD_AFTER_SECONDS
    max_hold_seconds: Annotated[float, Meta(ge=1, le=1e9)] = MAX_HOLD_SECONDS

    def __post_init__(self) -> None:
        debt_resources(self.debt_config_map)


class FairShare(Quotas, PrioritySort):
    api_version = 1
    extension_points = {Point.QUEUE_SORT, Point.PRE_FILTER, Point.POST_FILTER}
    inseparable = {Point.PRE_FILTER, Point.POST_FILTER}
    args_type = FairShareArgs

    def __init__(self, args: FairShareArgs, context: Context) -> None:
        super().__init__(args, context)
        self.ledger.window = args.debt_window_seconds
        self.cluster.shared(MinRunTimes).default = args.min_run_seconds
        holds = self.cluster.shared(QuotaHolds)
        holds.after_seconds, holds.max_seconds = args.hold_after_seconds, args.max_hold_seconds
        if args.reclaim_by_weight:
            self.cluster.shared(Weights).enable(context)
        self._debts = self.cluster.shared(Debts)
        for resource in debt_resources(args.debt_config_map):
            self._debts.serve(context, resource)

    @classmethod
    def watches_with(cls, args: FairShareArgs) -> Sequence[Resource[Any]]:
        return (*cls.watches, *debt_resources(args.debt_config_map))

    @classmethod
    def calls_with(cls, args: FairShareArgs) -> Sequence[Call]:
        named = debt_resources(args.debt_config_map)
        # The right to create cannot be given for one name, so the chart makes the ConfigMap.
        return (*cls.calls, *(Call("patch", each) for each in named))

    def observe(self, event: Event[Any]) -> None:
        super().observe(event)
        if isinstance(event.new, DebtConfigMap):
            self._debts.restore(self.context, event.new)

    def line(self, pod: Pod) -> str:
        if pod.spec.priority >= SYSTEM_CRITICAL:
            return ""
        tenant = self.ledger.tenant_of(pod)
        # Each made-up name of a Queue would be another line, and ahead of all that use anything.
        is_missing = tenant.terms.refusal and tenant.terms.refusal[0] == NO_QUEUE
        return pod.namespace if is_missing else tenant.name

    def line_rank(self, line: str) -> list[Any]:
        ledger = self.ledger
        ledger.accrue()
        return [ledger.standing(each).rank for each in ledger.tenant(line).path] if line else []
