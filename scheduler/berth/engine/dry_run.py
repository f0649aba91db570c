"""Asks the engine about a pod, with no reservation, eviction, write or change to a queue."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from berth.engine.actions.gang.search import GangSearch, short_of_members
from berth.engine.cycle.choosing import Chooser, note_outcome
from berth.engine.cycle.filtering import Filtered, run_filters
from berth.engine.cycle.membership import group_of
from berth.engine.cycle.refusals import Refusals, find_holds, find_refusals
from berth.engine.cycle.results import Deferred
from berth.engine.cycle.scoring import Scores
from berth.engine.cycle.state import CycleState, Domain
from berth.engine.decision import Candidate
from berth.engine.extenders.consulting import Extenders
from berth.engine.failure import NO_NODES_MESSAGE
from berth.engine.profile.profile import Profile
from berth.engine.queue.queued_pod import QueueState, in_flight
from berth.engine.queue.scheduling_queue import SchedulingQueue
from berth.engine.timers import Timers
from berth.framework.attempt import Note, Rejection
from berth.framework.status import Status, StepAside
from berth.model.pod import Pod
from berth.state.cluster_state import ClusterState
from berth.state.nodes import NodeInfo

T = TypeVar("T")


class EngineState(Protocol):
    """The parts of an `Engine` that a question reads."""

    cluster: ClusterState
    queue: SchedulingQueue
    profiles: dict[str, Profile]


@dataclass
class Answer:
    """What an attempt would come to, were the pod next in the queue."""

    refusals: Refusals
    #: The node that it would be bound to.
    node: str | None = None
    #: Why there is none, as the pod's condition would say.
    message: str = ""
    #: Every feasible node, the best first.
    ranking: list[Candidate] = field(default_factory=list)
    landmarks: dict[str, dict[str, int]] | None = None
    notes: list[Note] = field(default_factory=list)
    #: Where room would be held for the pod, and who would be evicted to make it.
    nominated_node: str = ""
    victims: tuple[Pod, ...] = ()


class Standing(NamedTuple):
    """How one node compares with the others, for a pod."""

    feasible_nodes: int
    best: Candidate | None
    #: None if the node is not feasible.
    own: Candidate | None
    #: One more than the number of nodes that score higher, or None.
    rank: int | None
    rejections: list[Rejection]


class DryRun:
    """It scores every node, and calls no extender. Ask inside a `Transaction` for a what-if.

    Each question raises `AttemptError` if a plugin fails. Rows in an answer hold until a node goes.
    """

    def __init__(self, engine: EngineState, clock: Callable[[], float], seed: int = 0) -> None:
        self._cluster = cluster = engine.cluster
        self._clock = clock
        self._queue = engine.queue
        self._is_alone = False
        self._domain: Domain | None = None
        no_extenders = Extenders((), cluster, Timers(clock, lambda: None))
        self._chooser = Chooser(cluster, no_extenders, clock, seed, candidates=1)

    def alone(self, domain: Domain | None) -> "DryRun":
        """One that asks about a pod by itself, as one step in its group's trial does."""
        dry_run = copy(self)
        dry_run._is_alone, dry_run._domain = True, domain
        return dry_run

    async def answer(self, pod: Pod, profile: Profile) -> Answer:
        answer = await self._ask(pod, profile, self._answer)
        if (search := await self.search_gang(pod, profile)) is None:
            return answer
        if (refusal := search.refusal) is not None:
            answer.node, answer.ranking, answer.message = None, [], str(refusal.failure)
            answer.nominated_node = (refusal.nominations or {}).get(pod.uid, "")
            answer.victims = tuple(victim for each in refusal.victims.values() for victim in each)
        else:
            nodes = (each.node_name for each in search.fitted if each.pod.uid == pod.uid)
            answer.node = next(nodes, answer.node)
        return answer

    async def fits(self, pod: Pod, profile: Profile) -> int:
        """On how many nodes: 0 for a pod that is held, or whose group does not fit."""
        search = await self.search_gang(pod, profile)
        if find_holds(pod, profile) or (search and search.refusal):
            return 0
        return await self._ask(pod, profile, lambda _, filtered: filtered.feasible)

    async def rejections(self, pod: Pod, profile: Profile, node: NodeInfo) -> list[Rejection]:
        """All that keeps the pod off one node."""
        return await self._ask(pod, profile, partial(_rejections, node=node))

    async def first_rejections(self, pod: Pod, profile: Profile) -> list[Rejection]:
        """Each that is the first to refuse some node, in the order of the filters."""
        found = await self._ask(pod, profile, lambda _, filtered: filtered.rejections)
        return [found[verdict] for verdict in sorted(found)]

    async def preemption(self, pod: Pod, profile: Profile) -> tuple[str, tuple[Pod, ...]]:
        """The node that it would be nominated for, and the victims: all of them, for a gang."""
        if find_holds(pod, profile):
            return "", ()
        if (search := await self.search_gang(pod, profile)) is not None:
            victims = search.refusal.victims.values() if search.refusal else ()
            return "", tuple(victim for each in victims for victim in each)
        return await self._ask(pod, profile, self._preemption)

    async def standing(self, pod: Pod, profile: Profile, node: NodeInfo) -> Standing:
        return await self._ask(pod, profile, partial(self._standing, node=node))

    async def search_gang(self, pod: Pod, profile: Profile) -> GangSearch | None:
        """The finished search for the pod's group, all rolled back. None if it has no group."""
        if self._is_alone or find_holds(pod, profile) or (found := group_of(pod, profile)) is None:
            return None
        gates = [(each, self._gate_on(each)) for each in found[1].members]
        members = [in_flight(each, profile, self._clock()) for each, gate in gates if gate is None]
        search = GangSearch(self._chooser, *found, members)
        if search.root is None:
            holds = [(each, gate) for each, gate in gates if gate is not None]
            search.refusal = short_of_members(*found, holds)
            return search
        for state, deferred in filter(None, search.steps):
            await state.work_off(deferred)
        return search

    def _gate_on(self, pod: Pod) -> Status | None:
        queued = self._queue.entries.get(pod.uid)
        return self._queue.hold_on(queued) if queued and queued.place is QueueState.GATED else None

    async def _ask(
        self, pod: Pod, profile: Profile, question: Callable[[CycleState, Filtered], T]
    ) -> T:
        state = self._chooser.begin(in_flight(pod, profile, self._clock()))
        state.domain = self._domain
        while (obstacle := state.obstacle()) is None:
            state.nominated_node = self._cluster.nominated_node(pod.uid)
            try:
                return question(state, run_filters(self._cluster, state))
            except StepAside as request:
                await state.work_off(Deferred.by(request))
                state.resume()
        raise obstacle

    def _answer(self, state: CycleState, filtered: Filtered) -> Answer:
        cluster = self._cluster
        refusals = find_refusals(state, filtered, np.flatnonzero(cluster.live.values))
        answer = Answer(refusals, notes=state.notes)
        if filtered.feasible:
            scores = Scores(cluster, state, {})
            answer.ranking = scores.best(filtered.feasible, self._chooser.seed)
            answer.landmarks = scores.landmarks
        if refusals.holds:
            answer.message = refusals.holds[0].status.message
        elif not cluster.nodes:
            answer.message = NO_NODES_MESSAGE
        elif filtered.feasible:
            has_room = any(each.node == state.nominated_node for each in answer.ranking)
            answer.node = state.nominated_node if has_room else answer.ranking[0].node
            note_outcome(state, cluster.nodes[answer.node])
        else:
            result = self._chooser.diagnose(state, filtered, state.profile.previews)
            answer.message, answer.nominated_node = str(result.failure), state.nominated_node
            answer.victims = result.remedy.victims if result.remedy else ()
        return answer

    def _preemption(self, state: CycleState, filtered: Filtered) -> tuple[str, tuple[Pod, ...]]:
        if filtered.feasible or not self._cluster.nodes:
            return "", ()
        remedy = self._chooser.diagnose(state, filtered, state.profile.previews).remedy
        return state.nominated_node, remedy.victims if remedy else ()

    def _standing(self, state: CycleState, filtered: Filtered, node: NodeInfo) -> Standing:
        if not filtered.feasible:
            return Standing(0, None, None, None, _rejections(state, filtered, node))
        scores = Scores(self._cluster, state, {})
        (best,) = scores.best(1, self._chooser.seed)
        if filtered.verdicts[node.row]:
            return Standing(filtered.feasible, best, None, None, _rejections(state, filtered, node))
        (own,) = scores.at(np.array([node.row]))
        ahead = np.count_nonzero((scores.totals > own.total) & (filtered.verdicts == 0))
        return Standing(filtered.feasible, best, own, int(ahead) + 1, [])


def _rejections(state: CycleState, filtered: Filtered, node: NodeInfo) -> list[Rejection]:
    return find_refusals(state, filtered, np.array([node.row])).all()
