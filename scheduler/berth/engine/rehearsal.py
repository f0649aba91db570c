"""Places pods in a transaction as real attempts would, to learn how many fit, and where."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from berth.engine.binding import hooks
from berth.engine.cycle.choosing import Chooser
from berth.engine.cycle.filtering import Filtered, run_filters
from berth.engine.cycle.membership import group_of
from berth.engine.cycle.refusals import find_holds
from berth.engine.cycle.results import Deferred, Unschedulable
from berth.engine.cycle.scoring import Scores
from berth.engine.cycle.state import CycleState, Domain
from berth.engine.dry_run import DryRun, EngineState
from berth.engine.extenders.consulting import Extenders
from berth.engine.failure import AttemptError, held, histogram
from berth.engine.profile.profile import Profile
from berth.engine.queue.queued_pod import in_flight
from berth.engine.replica import Pace
from berth.engine.timers import Timers
from berth.framework.groups import Group
from berth.framework.points import Point
from berth.framework.rehearsal import REFUSED, Breach
from berth.framework.status import StepAside
from berth.model.pod import Pod
from berth.state.kernel import Ints
from berth.state.transaction import Transaction

T = TypeVar("T")


class Rehearsal:
    """It runs the Reserve hooks, evicts nobody and calls no extender.

    As a context manager, it rolls its transaction back. A pod need not be in the queue, unless it
    is in a gang. One whose `schedulerName` matches no profile gets the first.
    """

    def __init__(
        self,
        engine: EngineState,
        clock: Callable[[], float],
        seed: int = 0,
        pace: Pace | None = None,
    ) -> None:
        self.transaction = Transaction(engine.cluster)
        self._pace = pace
        self._engine, self.cluster, self._clock = engine, engine.cluster, clock
        self._dry_run = DryRun(engine, clock, seed)
        no_extenders = Extenders((), engine.cluster, Timers(clock, lambda: None))
        self._chooser = Chooser(engine.cluster, no_extenders, clock, seed, candidates=1)
        #: The gangs that have been placed, with the domain that any further member must keep to.
        self._gangs: dict[str, Domain | None] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.transaction.rollback()

    async def place(self, pod: Pod, first_choice: str = "") -> str | AttemptError:
        """Its node, or why it has none. A gang's member brings the others that the gang needs."""
        return await self._place(pod, first_choice, {})

    async def place_all(self, pods: Iterable[Pod]) -> dict[str, str | AttemptError]:
        """The same for each in turn, by UID. A gang that does not fit is searched only once."""
        refused: dict[str, AttemptError] = {}
        return {pod.uid: await self._place(pod, "", refused) for pod in pods}

    async def place_alone(self, pod: Pod, first_choice: str = "") -> str | AttemptError:
        """Whatever gates or gang it has."""
        return await self._place_alone(pod, self.profile_of(pod), first_choice, None)

    async def place_on(self, pod: Pod, node_name: str) -> str:
        """With its filters and Reserve hooks. Returns why it cannot go there, or ""."""

        def reserve(state: CycleState, filtered: Filtered) -> str:
            if (node := self.cluster.nodes.get(node_name)) is None:
                return "there is no such node"
            if verdict := int(filtered.verdicts[node.row]):
                return filtered.rejections[verdict].status.message
            return str(self._reserve(state, node_name) or "")

        return str(await self._ask(pod, reserve))

    async def feasible(self, pod: Pod) -> NDArray[np.bool_]:
        """By row, whether a node passes the pod's filters. None does if a plugin fails."""
        found = await self._ask(pod, lambda _, filtered: np.equal(filtered.verdicts, 0))
        return found if isinstance(found, np.ndarray) else np.zeros(self._width, np.bool_)

    async def scores(self, pod: Pod, without: Collection[Pod] = ()) -> Ints:
        """By row, each node's total if those pods had left, or `REFUSED`."""

        def totals(state: CycleState, filtered: Filtered) -> Ints | None:
            if not filtered.feasible:
                return None
            return np.where(filtered.verdicts, REFUSED, Scores(self.cluster, state, {}).totals)

        found = await self._ask(pod, totals, without)
        return found if isinstance(found, np.ndarray) else np.full(self._width, REFUSED)

    async def refusal(self, pod: Pod, among: NDArray[np.bool_]) -> str:
        """Why those nodes refuse the pod."""

        def worded(_: CycleState, filtered: Filtered) -> str:
            if filtered.pod_rejection is not None:
                return filtered.pod_rejection.status.message
            verdicts, nodes = np.unique(filtered.verdicts[among], return_counts=True)
            reasons = Counter[str]()
            for verdict, count in zip(verdicts.tolist(), nodes.tolist(), strict=True):
                if (rejection := filtered.rejections.get(verdict)) is not None:
                    reasons.update(dict.fromkeys(rejection.status.reasons, count))
            return histogram(reasons)

        return str(await self._ask(pod, worded))

    async def breaches(self, pod: Pod) -> list[Breach]:
        while True:
            await self.give_way()
            try:
                return [
                    found for each in self.profile_of(pod).judges for found in each.breaches(pod)
                ]
            except StepAside as request:
                await request.work()

    def group_of(self, pod: Pod) -> Group | None:
        try:
            found = group_of(pod, self.profile_of(pod))
        except AttemptError:
            return None
        return found and found[1]

    async def give_way(self) -> None:
        if self._pace is not None:
            await self._pace.give_way()

    @property
    def pending(self) -> list[Pod]:
        entries = self._engine.queue.entries
        return [each.pod for uid, each in entries.items() if not self.cluster.known_pod(uid)]

    def profile_of(self, pod: Pod) -> Profile:
        profiles = self._engine.profiles
        return profiles.get(pod.spec.scheduler_name) or next(iter(profiles.values()))

    @property
    def _width(self) -> int:
        return self.cluster.store.width

    async def _ask(
        self, pod: Pod, question: Callable[[CycleState, Filtered], T], without: Collection[Pod] = ()
    ) -> T | AttemptError:
        """Those pods are back whenever it waits, so it is safe on an engine that is at work."""
        await self.give_way()
        state = self._begin(pod, self.profile_of(pod))
        while (obstacle := state.obstacle()) is None:
            try:
                with Transaction(self.cluster) as lifting:
                    for each in without:
                        lifting.evict(each)
                    return question(state, run_filters(self.cluster, state))
            except StepAside as request:
                await state.work_off(Deferred.by(request))
                state.resume()
            except AttemptError as error:
                return error
        return obstacle

    def _begin(self, pod: Pod, profile: Profile) -> CycleState:
        return self._chooser.begin(in_flight(pod, profile, self._clock()))

    async def _place(
        self, pod: Pod, first_choice: str, refused: dict[str, AttemptError]
    ) -> str | AttemptError:
        profile, placements = self.profile_of(pod), self.cluster.placements
        if placed := placements.get(pod.uid):
            return placed.node_name
        try:
            if holds := find_holds(pod, profile):
                return held(Point.PRE_ENQUEUE, *holds[0])
            name = found[1].name if (found := group_of(pod, profile)) else ""
            if found and (found[1].is_spare or name not in self._gangs):
                if failure := refused.get(name) or await self._place_gang(name, pod, profile):
                    return refused.setdefault(name, failure)
                if placed := placements.get(pod.uid):
                    return placed.node_name
        except AttemptError as error:
            return error
        first_choice = first_choice or self.cluster.nominated_node(pod.uid)
        return await self._place_alone(pod, profile, first_choice, self._gangs.get(name))

    async def _place_gang(self, name: str, pod: Pod, profile: Profile) -> AttemptError | None:
        if (search := await self._dry_run.search_gang(pod, profile)) is None:
            return None
        if search.refusal is not None:
            return search.refusal.failure
        checkpoint, domain = (
            self.transaction.checkpoint(),
            search.best.domain if search.best else None,
        )
        for member in search.fitted:
            result = await self._place_alone(member.pod, profile, member.node_name, domain)
            if isinstance(result, AttemptError):
                self.transaction.rollback(checkpoint)
                return result
        if name not in self._gangs:
            self._gangs[name] = domain
            self.transaction.on_rollback(partial(self._gangs.pop, name))
        return None

    async def _place_alone(
        self, pod: Pod, profile: Profile, first_choice: str, domain: Domain | None
    ) -> str | AttemptError:
        await self.give_way()
        state = self._begin(pod, profile)
        state.domain = domain
        while isinstance(result := self._chooser.choose(state, first_choice, []), Deferred):
            await state.work_off(result)
            state.resume()
        if isinstance(result, Unschedulable):
            return result.failure
        return self._reserve(state, result.node_name) or result.node_name

    def _reserve(self, state: CycleState, node_name: str) -> AttemptError | None:
        state.node_name, checkpoint = node_name, self.transaction.checkpoint()
        self.transaction.place(state.pod, node_name)
        self.transaction.on_rollback(partial(hooks.unreserve, state, self.cluster.on_error))
        if (failure := hooks.reserve(state)) is not None:
            self.transaction.rollback(checkpoint)
        return failure
