"""Places pods in a transaction as real attempts would, to learn how many fit, and where."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import NDArray

from berth.engine.binding import hooks
from berth.engine.cycle.choosing import Chooser
from berth.engine.cycle.filtering import run_filters
from berth.engine.cycle.membership import group_of
from berth.engine.cycle.refusals import find_holds
from berth.engine.cycle.results import Deferred, Unschedulable
from berth.engine.cycle.state import CycleState, Domain
from berth.engine.dry_run import DryRun
from berth.engine.engine import Engine
from berth.engine.extenders.consulting import Extenders
from berth.engine.failure import AttemptError, held
from berth.engine.profile.profile import Profile
from berth.engine.queue.queued_pod import in_flight
from berth.engine.timers import Timers
from berth.framework.points import Point
from berth.framework.status import StepAside
from berth.model.pod import Pod
from berth.state.transaction import Transaction


class Rehearsal:
    """It runs the Reserve hooks, evicts nobody and calls no extender.

    As a context manager, it rolls its transaction back. A pod need not be in the queue, unless it
    is in a gang. One whose `schedulerName` matches no profile gets the first.
    """

    def __init__(self, engine: Engine, clock: Callable[[], float], seed: int = 0) -> None:
        self.transaction = Transaction(engine.cluster)
        self._engine, self._cluster, self._clock = engine, engine.cluster, clock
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

    async def feasible(self, pod: Pod) -> NDArray[np.bool_]:
        """By row, whether a node passes the pod's filters. None does if a plugin fails."""
        state = self._begin(pod, self.profile_of(pod))
        while state.obstacle() is None:
            try:
                return np.equal(run_filters(self._cluster, state).verdicts, 0)
            except StepAside as request:
                await state.work_off(Deferred.by(request))
                state.resume()
            except AttemptError:
                break
        return np.zeros(self._cluster.store.width, np.bool_)

    def profile_of(self, pod: Pod) -> Profile:
        profiles = self._engine.profiles
        return profiles.get(pod.spec.scheduler_name) or next(iter(profiles.values()))

    def _begin(self, pod: Pod, profile: Profile) -> CycleState:
        return self._chooser.begin(in_flight(pod, profile, self._clock()))

    async def _place(
        self, pod: Pod, first_choice: str, refused: dict[str, AttemptError]
    ) -> str | AttemptError:
        profile, placements = self.profile_of(pod), self._cluster.placements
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
        first_choice = first_choice or self._cluster.nominated_node(pod.uid)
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
        state = self._begin(pod, profile)
        state.domain = domain
        while isinstance(result := self._chooser.choose(state, first_choice, []), Deferred):
            await state.work_off(result)
            state.resume()
        if isinstance(result, Unschedulable):
            return result.failure
        state.node_name, checkpoint = result.node_name, self.transaction.checkpoint()
        self.transaction.place(pod, state.node_name)
        self.transaction.on_rollback(partial(hooks.unreserve, state, self._cluster.on_error))
        if (failure := hooks.reserve(state)) is not None:
            self.transaction.rollback(checkpoint)
            return failure
        return state.node_name
