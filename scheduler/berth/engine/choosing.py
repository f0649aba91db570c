"""From PreFilter to the choice of a node, or to the reason that there is none."""

from berth.engine.cycle import Cycle
from berth.engine.decision import ErrorCode, Result
from berth.engine.failure import AttemptError, crashed, histogram, no_fit_message
from berth.engine.filtering import Filtered, Filtering
from berth.engine.sampling import Sampling
from berth.engine.scoring import Scoring
from berth.framework.attempt import Diagnosis, Remedy
from berth.framework.points import Point
from berth.state.cluster import ClusterState


class Chooser:
    def __init__(self, cluster: ClusterState, seed: int, candidates: int) -> None:
        self._cluster = cluster
        self._candidates = candidates
        self.filtering = Filtering(cluster)
        self._sampling = Sampling(cluster)
        self._scoring = Scoring(cluster, seed)

    def choose(self, cycle: Cycle) -> str:
        """The best node's name. Raises `AttemptError` if there is none."""
        decision = cycle.decision
        decision.total_nodes = len(self._cluster.nodes)
        if not decision.total_nodes:
            message = "no nodes available to schedule pods"
            raise AttemptError(Result.UNSCHEDULABLE, ErrorCode.NO_NODES, Point.FILTER, message)
        filtered = self.filtering.run(cycle)
        decision.feasible_nodes = filtered.feasible
        decision.rejections = filtered.nodes_by_reason
        cycle.passed(Point.FILTER if filtered.pod_rejection is None else Point.PRE_FILTER)
        if not filtered.feasible:
            raise self._no_fit(cycle, filtered)

        percentage = cycle.profile.spec.percentage_of_nodes_to_score
        scored = self._sampling.narrow(percentage, filtered.feasible)
        decision.candidates = self._scoring.rank(cycle, min(scored, self._candidates))
        cycle.passed(Point.SCORE)
        return decision.candidates[0].node

    def _no_fit(self, cycle: Cycle, filtered: Filtered) -> AttemptError:
        if filtered.pod_rejection is None:
            code, stage = ErrorCode.NODE_UNAVAILABLE, Point.FILTER
            reasons = histogram(filtered.nodes_by_reason)
        else:
            code, stage = ErrorCode.POD_REJECTED, Point.PRE_FILTER
            reasons = filtered.pod_rejection.message
        message = no_fit_message(len(self._cluster.nodes), reasons)
        if remedies := self._post_filter(cycle, filtered):
            message += " " + ", ".join(remedies)
        return AttemptError(Result.UNSCHEDULABLE, code, stage, message, filtered.plugins)

    def _post_filter(self, cycle: Cycle, filtered: Filtered) -> list[str]:
        if not cycle.profile.post_filter:
            return []
        diagnosis = Diagnosis(self.filtering.verdicts.values.copy(), filtered.rejections)
        messages: list[str] = []
        for name, post_filter in cycle.profile.post_filter:
            try:
                remedy = post_filter(cycle, diagnosis)
                if remedy is not None and not isinstance(remedy, Remedy):
                    raise TypeError(f"it returned {remedy!r}, not a Remedy or None")
            except Exception as error:
                raise crashed(Point.POST_FILTER, name, error) from error
            if remedy is not None and remedy.helped:
                messages = [remedy.message]
                break
            if remedy is not None:
                messages.append(remedy.message)
        cycle.passed(Point.POST_FILTER)
        return [message for message in messages if message]
