"""Preemption is not implemented."""

from collections.abc import Sequence

from berth.framework import Args, Attempt, Diagnosis, Hint, Plugin, Point
from berth.framework import Status as Status


class _Absent(Plugin):
    api_version = 1

    def hints(self) -> Sequence[Hint]:
        return ()


class DefaultPreemptionArgs(Args, frozen=True):
    min_candidate_nodes_percentage: int = 10
    min_candidate_nodes_absolute: int = 100


class DefaultPreemption(_Absent):
    extension_points = {Point.POST_FILTER}
    args_type = DefaultPreemptionArgs

    def post_filter(self, attempt: Attempt, diagnosis: Diagnosis) -> None:
        return None
