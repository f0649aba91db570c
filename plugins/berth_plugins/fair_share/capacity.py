"""CapacityScheduling, for profiles that were written for scheduler-plugins."""

from collections.abc import Sequence
from typing import Any

from berth.framework import Attempt, Context, Diagnosis, Event, Hint, Plugin, Point, Remedy, Status
from berth_plugins.fair_share.plugin import FairShare, FairShareArgs
from berth_plugins.preemption.plugin import DefaultPreemption, DefaultPreemptionArgs


class CapacityScheduling(Plugin):
    """FairShare's quotas without its order. It preempts, as such profiles let no other plugin."""

    api_version = 1
    extension_points = {Point.PRE_FILTER, Point.POST_FILTER}
    also_listed_at = {Point.RESERVE}
    watches = (*FairShare.watches, *DefaultPreemption.watches)
    calls = DefaultPreemption.calls

    def __init__(self, args: Any, context: Context) -> None:
        super().__init__(args, context)
        self._quotas = quotas = FairShare(FairShareArgs(), context)
        self._preemption = DefaultPreemption(DefaultPreemptionArgs(), context)
        self.eviction_rule = quotas.eviction_rule
        self.tables, self.readings = quotas.tables, quotas.readings
        self.preview_post_filter = self._preemption.preview_post_filter

    def pre_filter(self, attempt: Attempt) -> Status | None:
        return self._quotas.pre_filter(attempt)

    def post_filter(self, attempt: Attempt, diagnosis: Diagnosis) -> Remedy | None:
        return self._preemption.post_filter(attempt, diagnosis)

    def hints(self) -> Sequence[Hint]:
        return self._quotas.hints()

    def observe(self, event: Event[Any]) -> None:
        is_ours = event.resource in FairShare.watches
        (self._quotas if is_ours else self._preemption).observe(event)
