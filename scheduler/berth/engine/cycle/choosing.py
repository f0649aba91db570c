"""From PreFilter to the choice of a node, or to the reason that there is none."""

from collections.abc import Callable, Collection

import numpy as np
from msgspec.structs import replace

from berth.engine.cycle.diagnosis import NoFit
from berth.engine.cycle.filtering import Filtered, run_filters
from berth.engine.cycle.results import Deferred, Findings, Placed, Unschedulable
from berth.engine.cycle.sampling import Sampling
from berth.engine.cycle.scoring import Scores
from berth.engine.cycle.shortage import shortage_of
from berth.engine.cycle.state import CycleState
from berth.engine.decision import ErrorCode, Result
from berth.engine.extenders.consulting import Extenders
from berth.engine.failure import (
    NO_NODES_MESSAGE,
    AttemptError,
    crashed,
    held,
    histogram,
    no_fit_message,
)
from berth.engine.profile.profile import PostFilters
from berth.engine.queue.queued_pod import QueuedPodInfo
from berth.framework.diagnosis import Remedy, Supposed
from berth.framework.points import Point
from berth.framework.status import StepAside
from berth.model.node import Node
from berth.model.pod import Pod
from berth.phrases import some
from berth.state.cluster_state import ClusterState
from berth.state.nodes import NodeInfo
from berth.state.transaction import Transaction

#: One in this many attempts, or runs, has its plugins timed.
TIMED_EVERY = 10


class Chooser:
    """It changes nothing in the cluster but `feasible`, which is the scorers' input."""

    def __init__(
        self,
        cluster: ClusterState,
        extenders: Extenders,
        clock: Callable[[], float],
        seed: int,
        candidates: int,
    ) -> None:
        self.cluster = cluster
        self.seed = seed
        #: How many of the best nodes a result lists.
        self.candidates = candidates
        self._extenders = extenders
        self._clock = clock
        self._sampling = Sampling(cluster)
        self._attempts = 0

    def begin(self, queued: QueuedPodInfo) -> CycleState:
        self._attempts += 1
        return CycleState(
            queued.pod,
            queued.attempts,
            queued=queued,
            clock=self._clock,
            started_at=self._clock(),
            plugin_times=[] if self._attempts % TIMED_EVERY == 1 else None,
            binding=queued.profile.binding,
        )

    def choose(
        self, state: CycleState, nominated_node: str, post_filters: PostFilters
    ) -> Placed | Unschedulable | Deferred:
        """The pod takes `nominated_node` if it fits there. If none fits, `post_filters` run."""
        state.nominated_node = nominated_node
        if (obstacle := state.obstacle()) is not None:
            return Unschedulable(obstacle)
        try:
            filtered = self._filter(state)
            if not filtered.feasible:
                return self.diagnose(state, filtered, post_filters)
            count = min(self._pick_for_scoring(state, filtered.feasible), self.candidates)
            scores = Scores(self.cluster, state, self._extenders.scores(state))
            placed = Placed(scores.best(count, self.seed), self._findings(filtered, scores))
            note_outcome(state, self.cluster.nodes[placed.node_name])
        except StepAside as request:
            return Deferred.by(request)
        except AttemptError as failure:
            return Unschedulable(failure, Findings(len(self.cluster.nodes)))
        state.passed(Point.SCORE)
        return placed

    def diagnose(
        self, state: CycleState, filtered: Filtered, post_filters: PostFilters
    ) -> Unschedulable:
        """For a pod that fits nowhere. Raises what `crashed` gives if a plugin fails."""
        note_outcome(state, None)
        findings, rejection = self._findings(filtered), filtered.pod_rejection
        if rejection is not None and rejection.status.condition:
            failure = held(Point.PRE_FILTER, *rejection)
            if not failure.is_resolvable:
                return Unschedulable(failure, findings)
            post_filters = [each for each in post_filters if each[0] == rejection.plugin]
        diagnosis = NoFit(self.cluster, self._extenders, state, filtered, self._suppose)
        remedies = _consult(state, post_filters, diagnosis)
        remedy = remedies[-1] if remedies and remedies[-1].helped else None
        advice = _joined([each.message for each in ([remedy] if remedy else remedies)])
        if rejection is None or not rejection.status.condition:
            failure = _no_fit(findings, filtered, f"{self._held(state, filtered)} {advice}".strip())
        elif advice:
            failure = failure.reworded(f"{failure}. {advice}")
        # A group's search works out its own.
        is_alone = state.group is None and rejection is None
        shortage = shortage_of(self.cluster, state.queued, filtered) if is_alone else None
        chores = [each.start for each in remedies if each.start and not each.helped]
        return Unschedulable(failure, findings, remedy, shortage, chores)

    def _suppose(self, state: CycleState, without: Collection[Pod], evicts: bool) -> Supposed:
        nominated_node, state.nominated_node, stages = state.nominated_node, "", state.stages
        try:
            with Transaction(self.cluster) as transaction:
                for pod in without:
                    transaction.evict(pod)
                filtered = self._filter(state)
                diagnosis = NoFit(self.cluster, self._extenders, state, filtered, self._suppose)
                if filtered.feasible:
                    scores = Scores(self.cluster, state, self._extenders.scores(state))
                    return Supposed(scores.best(1, self.seed)[0].node, None, diagnosis)
                evicts &= filtered.pod_rejection is None
                remedies = _consult(state, state.profile.previews if evicts else [], diagnosis)
                return Supposed("", next((r for r in remedies if r.helped), None), diagnosis)
        finally:
            state.nominated_node, state.stages = nominated_node, stages

    def _held(self, state: CycleState, filtered: Filtered) -> str:
        nominations = self.cluster.nominations
        nodes = map(self.cluster.node_at, filtered.promised)
        ahead = (each for node in nodes for each in nominations.ahead_of(state.pod, node.name))
        groups = sorted(set(map(nominations.held_for, ahead)) - {""})
        return f"Room is held for the coming pods of {some(groups)}." if groups else ""

    def _filter(self, state: CycleState) -> Filtered:
        if not self.cluster.nodes:
            raise AttemptError(
                Result.UNSCHEDULABLE, ErrorCode.NO_NODES, Point.FILTER, NO_NODES_MESSAGE
            )
        filtered = run_filters(self.cluster, state)
        if state.queued.lane and filtered.feasible:
            self._ask_extenders(state, filtered)
        state.passed(Point.FILTER if filtered.pod_rejection is None else Point.PRE_FILTER)
        return filtered

    def _ask_extenders(self, state: CycleState, filtered: Filtered) -> None:
        def sample() -> list[Node]:
            self._pick_for_scoring(state, filtered.feasible)
            return self._feasible_nodes()

        refusals = self._extenders.refusals(state, self._feasible_nodes(), sample)
        for name, rejection in refusals.items():
            filtered.verdicts[self.cluster.nodes[name].row] = filtered.verdict_for(rejection)
        filtered.count(self.cluster)

    def _feasible_nodes(self) -> list[Node]:
        rows = np.flatnonzero(self.cluster.feasible.values).tolist()
        return [self.cluster.node_at(row).node for row in rows]

    def _pick_for_scoring(self, state: CycleState, feasible: int) -> int:
        """Narrow `cluster.feasible`, and return how many nodes are left."""
        cluster = self.cluster
        node = cluster.nodes.get(state.nominated_node) if state.nominated_node else None
        if node is not None and cluster.feasible.values[node.row]:
            # Pods were evicted to make this room, so the pod takes it.
            cluster.feasible.values[:] = 0
            cluster.feasible.values[node.row] = 1
            cluster.feasible.void()
            return 1
        return self._sampling.narrow(state.profile.spec.percentage_of_nodes_to_score, feasible)

    def _findings(self, filtered: Filtered, scores: Scores | None = None) -> Findings:
        findings = Findings(
            len(self.cluster.nodes),
            filtered.feasible,
            filtered.nodes_by_reason,
            {Point.FILTER: tuple([each.stage.name for each in filtered.filters])},
            filtered.is_narrowed,
        )
        if scores is None:
            return findings
        evaluated = {**findings.evaluated, Point.SCORE: scores.names}
        return replace(findings, evaluated=evaluated, landmarks=scores.landmarks)


def note_outcome(state: CycleState, node: NodeInfo | None) -> None:
    """Let scorers add notes on the node that was chosen, or on there being none."""
    for name, plugin in state.profile.note_outcome:
        try:
            plugin.note_outcome(state, node)
        except Exception as error:
            raise crashed(Point.SCORE, name, error) from error


def _joined(messages: list[str]) -> str:
    """With commas, as upstream does, except before a new sentence."""
    text = ""
    for each in filter(None, messages):
        is_sentence = text.endswith(".") and each[0].isupper()
        text += (" " if is_sentence else ", " if text else "") + each
    return text


def _no_fit(findings: Findings, filtered: Filtered, advice: str) -> AttemptError:
    if (rejection := filtered.pod_rejection) is None:
        code, stage = ErrorCode.NODE_UNAVAILABLE, Point.FILTER
        reasons = histogram(filtered.nodes_by_reason)
    else:
        code, stage = ErrorCode.POD_REJECTED, Point.PRE_FILTER
        reasons = rejection.status.message
    message = f"{no_fit_message(findings.total_nodes, reasons)} {advice}".rstrip()
    return AttemptError(Result.UNSCHEDULABLE, code, stage, message, filtered.plugins)


def _consult(state: CycleState, post_filters: PostFilters, diagnosis: NoFit) -> list[Remedy]:
    """Their answers, up to the first that helps. Each sees the nomination that the last left."""
    remedies: list[Remedy] = []
    for name, post_filter in post_filters:
        try:
            remedy = post_filter(state, diagnosis)
            if remedy is not None and not isinstance(remedy, Remedy):
                raise TypeError(f"it returned {remedy!r}, not a Remedy or None")
        except Exception as error:
            raise crashed(Point.POST_FILTER, name, error) from error
        if remedy is None:
            continue
        remedies.append(remedy)
        if remedy.nominated_node is not None:
            state.nominated_node = remedy.nominated_node
        if remedy.helped:
            break
    if post_filters:
        state.passed(Point.POST_FILTER)
    return remedies
