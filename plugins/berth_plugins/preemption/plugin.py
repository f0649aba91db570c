"""DefaultPreemption."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import islice
from typing import Annotated

from msgspec import Meta

from berth.framework import (
    PODS,
    Args,
    Attempt,
    Call,
    Code,
    Context,
    Diagnosis,
    Event,
    Eviction,
    FieldError,
    Hint,
    Plugin,
    Pod,
    Point,
    Remedy,
    Status,
)
from berth_plugins.preemption.budgets import BUDGETS, Budget, Budgets
from berth_plugins.preemption.evictor import Evictor
from berth_plugins.preemption.search import NO_VICTIMS, Search, harm_of

_NOT_HELPFUL = "Preemption is not helpful for scheduling"
# How many of the best evictions are shown to extenders, and tried against the whole filter chain.
_SHORTLIST = 100


class DefaultPreemptionArgs(Args, frozen=True):
    min_candidate_nodes_percentage: Annotated[int, Meta(ge=0, le=100)] | None = None
    min_candidate_nodes_absolute: Annotated[int, Meta(ge=0)] | None = None

    def __post_init__(self) -> None:
        if self.min_candidate_nodes_percentage == self.min_candidate_nodes_absolute == 0:
            problem = "this and minCandidateNodesPercentage are both 0. Raise one, or remove both."
            raise FieldError("minCandidateNodesAbsolute", problem)

    def sample_size(self, nodes: int) -> int | None:
        """None weighs every node. If only one field is set, the other has upstream's default."""
        percentage, absolute = (
            self.min_candidate_nodes_percentage,
            self.min_candidate_nodes_absolute,
        )
        if percentage is None and absolute is None:
            return None
        by_share = nodes * (10 if percentage is None else percentage) // 100
        return max(by_share, 100 if absolute is None else absolute)


class DefaultPreemption(Plugin):
    api_version = 1
    extension_points = {Point.PRE_ENQUEUE, Point.POST_FILTER}
    args_type = DefaultPreemptionArgs
    watches = (BUDGETS,)
    calls = (Call("patch", PODS, "status"), Call("delete", PODS))
    args: DefaultPreemptionArgs

    def __init__(self, args: DefaultPreemptionArgs, context: Context) -> None:
        super().__init__(args, context)
        self._priorities = self.cluster.pod_tally(_priority)
        # A column that nothing refers to would be built again for each attempt.
        self._pods_among = lru_cache(8)(
            lambda some: self._priorities.weighted(dict.fromkeys(some, 1))
        )
        self._budgets = self.cluster.shared(Budgets)
        self._evictor = Evictor(context)

    def observe(self, event: Event[Budget]) -> None:
        self._budgets.observe(event)

    def hints(self) -> Sequence[Hint]:
        # The evictor wakes the pods that it holds.
        return ()

    def pre_enqueue(self, pod: Pod) -> Status | None:
        if self._evictor.holds(pod):
            return Status.unresolvable("waiting for the preemption for this pod to be finished")
        return None

    def post_filter(self, attempt: Attempt, diagnosis: Diagnosis) -> Remedy | None:
        return self._remedy(attempt, diagnosis, evict=True)

    def preview_post_filter(self, attempt: Attempt, diagnosis: Diagnosis) -> Remedy | None:
        return self._remedy(attempt, diagnosis, evict=False)

    def _remedy(self, attempt: Attempt, diagnosis: Diagnosis, *, evict: bool) -> Remedy | None:
        # Upstream never gets this far for a pod that a PreFilter before DynamicResources' refused.
        if diagnosis.pod_rejection and diagnosis.pod_rejection.plugin != "DynamicResources":
            return None
        if reason := self._why_not_eligible(attempt, diagnosis):
            return Remedy(False, f"preemption: not eligible due to {reason}.")
        nodes = self.cluster.nodes
        evictions, reasons = self._evictions(attempt, diagnosis)
        for eviction in evictions:
            # The last word belongs to every filter, on the cluster itself.
            if rejection := diagnosis.check(nodes[eviction.node_name], eviction.victims):
                reasons.update(rejection.status.reasons)
                continue
            if evict:
                self._evictor.start(attempt.pod, eviction)
            return Remedy(True, nominated_node=eviction.node_name, victims=eviction.victims)
        listed = ", ".join(sorted(f"{count} {reason}" for reason, count in (+reasons).items()))
        message = f"preemption: 0/{len(nodes)} nodes are available: {listed}."
        return Remedy(False, message, nominated_node="")

    def _why_not_eligible(self, attempt: Attempt, diagnosis: Diagnosis) -> str | None:
        pod = attempt.pod
        if pod.spec.preemption_policy == "Never":
            return "preemptionPolicy=Never"
        node = self.cluster.nodes.get(attempt.nominated_node)
        if node is None or diagnosis.of(node).status.code is Code.UNRESOLVABLE:
            return None
        for other in node.pods.values():
            if other.spec.priority < pod.spec.priority and self._evictor.is_leaving(other):
                return "a terminating pod on the nominated node"
        return None

    def _evictions(
        self, attempt: Attempt, diagnosis: Diagnosis
    ) -> tuple[Iterable[Eviction], Counter[str]]:
        """The best ways to make room, and why there is none on the other nodes."""
        resolvable = diagnosis.resolvable_rows()
        priority = attempt.pod.spec.priority
        lower = frozenset([each for each in self._priorities.rows if each < priority])
        rows = resolvable[:0]
        if lower:
            rows = resolvable[self._pods_among(lower).values[resolvable] > 0]
        reasons = Counter(
            {
                _NOT_HELPFUL: len(self.cluster.nodes) - len(resolvable),
                NO_VICTIMS: len(resolvable) - len(rows),
            }
        )
        if not len(rows):
            return (), reasons
        search = Search(self.cluster, attempt, diagnosis, self._budgets, rows)
        if (wanted := self.args.sample_size(len(resolvable))) is not None:
            search.keep_sample(wanted)
        reasons += search.reasons
        best = islice(search.best_first(), _SHORTLIST)
        if not diagnosis.is_reviewed:
            return best, reasons
        offered = list(best)
        accepted = [
            each
            for each in diagnosis.review(offered)
            if all(victim.spec.priority < priority for victim in each.victims)
        ]
        reasons["node(s) had victims that an extender would not evict"] = len(offered) - len(
            accepted
        )
        return sorted(accepted, key=harm_of), reasons


def _priority(pod: Pod) -> dict[int, int]:
    return {pod.spec.priority: 1}
