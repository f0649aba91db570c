"""The end of an attempt: its `Decision`, and for a pod with no node the way back to the queue."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from math import inf

from msgspec.structs import replace

from berth.engine.cycle.results import Findings, Placed, Unschedulable
from berth.engine.cycle.state import CycleState
from berth.engine.decision import Candidate, Decision, ErrorCode, Result
from berth.engine.failure import AttemptError
from berth.engine.host import EventRecord, Host
from berth.engine.profile.waker import ANY_EVENT, NO_NODES, Blocker
from berth.engine.queue.equivalence import class_key, waiting_class_key
from berth.engine.queue.nominator import Nominator
from berth.engine.queue.queued_pod import QueuedPodInfo, QueueState
from berth.engine.queue.scheduling_queue import SchedulingQueue
from berth.engine.queue.shortages import Shortage
from berth.errors import ApiError
from berth.framework.attempt import Note
from berth.framework.points import Point

_ENDS_NOMINATION = (ErrorCode.NODE_UNAVAILABLE, ErrorCode.POD_REJECTED, ErrorCode.POD_WAITING)


class Recorder:
    def __init__(
        self, host: Host, queue: SchedulingQueue, nominator: Nominator, revision: str
    ) -> None:
        self._host = host
        self._queue = queue
        self._nominator = nominator
        self._revision = revision

    def scheduled(self, state: CycleState, placed: Placed) -> None:
        self._host.decided(self._decision(state, placed.findings, placed.candidates))
        if state.notes:
            self._announce(state, state.notes)

    def failed(
        self,
        state: CycleState,
        result: Unschedulable,
        candidates: Sequence[Candidate] = (),
        *,
        blockers: list[Blocker] | None = None,
        backs_off: bool = False,
    ) -> None:
        """`candidates` are for an attempt that failed after it had chosen a node."""
        queued, failure = state.queued, result.failure
        is_abandoned = is_abandoned_by(state, failure)
        if not is_abandoned:
            self._review_nomination(state, result)
        nominated_node = "" if is_abandoned else self._nominator.node_of(queued.pod)
        if all(point is not failure.stage for point, _ in state.stages):
            state.passed(failure.stage)
        state.pod = queued.pod
        decision = replace(
            self._decision(state, result.findings, candidates),
            node=None,
            result=failure.result,
            nominated_node=nominated_node,
            victims=result.remedy.victims if result.remedy else (),
            message=str(failure),
            error_code=failure.code,
            condition=failure.condition,
            failed_stage=failure.stage,
            failed_plugins=failure.plugins,
            exception=_bug_behind(failure),
            abandoned=is_abandoned,
        )
        if not is_abandoned:
            if blockers is None:
                blockers = _blockers(queued, failure)
            shortage = None if nominated_node else result.shortage
            if shortage is not None and self._queue.unschedulable.shortages.lasts(shortage):
                blockers = while_short(blockers, shortage)
            else:
                shortage = None
            queued.draw += bool(state.node_name)
            self._queue.requeue(
                queued,
                blockers,
                backs_off=backs_off or bool(state.node_name),
                class_key=None if nominated_node or state.group else _class_key(queued, result),
                shortage=shortage,
                # Later pods that lack room are not retried, and would get ahead of it for that.
                keeps_place=state.group is not None or _lacks_room(queued, result),
            )
        self._host.decided(decision)
        if not is_abandoned:
            queued.profile.note_failure(queued.pod, decision.reason, decision.message)
        notes = tuple(state.notes)
        if not (is_abandoned or candidates or notes in ((), queued.notes_told)):
            queued.notes_told = notes
            self._announce(state, notes)
        self._host.wake()

    def _review_nomination(self, state: CycleState, result: Unschedulable) -> None:
        # The group's plan has set its members' nominations.
        if state.group is not None and result.failure.is_resolvable:
            return
        pod = state.queued.pod
        is_new = result.remedy or state.nominated_node != self._nominator.node_of(pod)
        if is_new and result.failure.code in _ENDS_NOMINATION:
            self._nominator.nominate(pod, state.nominated_node)
        elif state.group is None:
            self._nominator.end_inherited([state.queued])

    def _decision(
        self, state: CycleState, findings: Findings, candidates: Sequence[Candidate]
    ) -> Decision:
        queued = state.queued
        return Decision(
            state.pod,
            queued.profile.name,
            self._revision,
            state.number,
            queued.first_queued_at,
            queued.failed_at,
            state.started_at,
            state.clock(),
            total_nodes=findings.total_nodes,
            feasible_nodes=findings.feasible_nodes,
            rejections=findings.rejections,
            candidates=list(candidates),
            landmarks=findings.landmarks,
            notes=state.notes,
            stages=state.stages,
            evaluated=findings.evaluated,
            plugin_times=state.plugin_times,
            in_worker=findings.in_worker,
            node=state.node_name,
            group=state.group.name if state.group else "",
            after_flush=queued.after_flush,
        )

    def _announce(self, state: CycleState, notes: Iterable[Note]) -> None:
        for reason, text, is_warning in notes:
            kind = "Warning" if is_warning else "Normal"
            self._host.announce(
                EventRecord(state.pod, state.profile.name, kind, reason, "Scheduling", text)
            )


def is_abandoned_by(state: CycleState, failure: AttemptError) -> bool:
    return state.queued.place is not QueueState.IN_FLIGHT or failure.code is ErrorCode.INTERRUPTED


def while_short(blockers: list[Blocker], shortage: Shortage) -> list[Blocker]:
    keepers = shortage.gatekeepers
    return [(each if each.plugin in keepers else each.without_pods, key) for each, key in blockers]


def _bug_behind(failure: AttemptError) -> BaseException | None:
    """A refusal by the API server needs no traceback."""
    is_bug = failure.code is ErrorCode.PLUGIN_ERROR and not isinstance(failure.__cause__, ApiError)
    return failure.__cause__ if is_bug else None


def _lacks_room(queued: QueuedPodInfo, result: Unschedulable) -> bool:
    """One that may count on any pod's room, as the owner of a hold does, has no `shortage`."""
    if result.shortage is not None:
        return True
    profile, by_filters = queued.profile, result.failure.code is ErrorCode.NODE_UNAVAILABLE
    return by_filters and profile.knows_reach and profile.reach(queued.pod) == inf


def _class_key(queued: QueuedPodInfo, result: Unschedulable) -> Hashable:
    """Only plugins with keys are known to treat some pods alike."""
    findings, failure = result.findings, result.failure
    if failure.code is ErrorCode.POD_WAITING and failure.stage is Point.PRE_FILTER:
        return waiting_class_key(queued, failure.plugins[0])
    by_filters = failure.code is ErrorCode.NODE_UNAVAILABLE
    if not (by_filters and queued.profile.knows_reach) or findings.is_narrowed:
        return None
    return class_key(queued, findings.evaluated[Point.FILTER])


def _blockers(queued: QueuedPodInfo, failure: AttemptError) -> list[Blocker]:
    if failure.result is Result.ERROR:
        return []
    if not failure.plugins:
        return [(NO_NODES, None)]
    # A filter's key stands for the pod only where the filter itself refused it.
    by_filter = failure.stage is Point.FILTER
    keys = {stage.name: key for stage, key in queued.signature.filters} if by_filter else {}
    return blockers_for(queued, failure.plugins, keys)


def blockers_for(
    queued: QueuedPodInfo, plugins: Iterable[str], keys: Mapping[str, Hashable]
) -> list[Blocker]:
    wakers, uid = queued.profile.wakers, queued.pod.uid
    # An extender gives no hints.
    blockers = [
        (wakers[name], keys.get(name, uid)) if name in wakers else (ANY_EVENT, None)
        for name in plugins
    ]
    return list(dict.fromkeys(blockers))
