"""FairShare: orders the queue so that the tenant furthest below its share goes next."""

from typing import Annotated, Any

from msgspec import Meta

from berth.framework import Args, Context, Pod, Point
from berth_plugins.fair_share.quotas import Quotas
from berth_plugins.fair_share.reclaim import SYSTEM_CRITICAL
from berth_plugins.priority_sort import PrioritySort


class FairShareArgs(Args, frozen=True):
    debt_window_seconds: Annotated[float, Meta(ge=1, le=1e9)] = 600.0


class FairShare(Quotas, PrioritySort):
    api_version = 1
    extension_points = {Point.QUEUE_SORT, Point.PRE_FILTER}
    inseparable = {Point.PRE_FILTER}
    args_type = FairShareArgs

    def __init__(self, args: FairShareArgs, context: Context) -> None:
        super().__init__(args, context)
        self.ledger.window = args.debt_window_seconds

    def line(self, pod: Pod) -> str:
        return "" if pod.spec.priority >= SYSTEM_CRITICAL else self.ledger.name_of(pod)

    def line_rank(self, line: str) -> list[Any]:
        ledger = self.ledger
        ledger.accrue()
        return [ledger.standing(each).rank for each in ledger.tenant(line).path] if line else []
