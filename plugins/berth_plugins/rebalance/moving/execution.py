"""Carries out one plan, wave by wave."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field

from msgspec.structs import replace

from berth.framework import ApiError, Context, Pod, Rehearsal, counted
from berth_plugins.rebalance.budgets import Budgets
from berth_plugins.rebalance.moving.bell import Bell
from berth_plugins.rebalance.moving.flight import Flight, Outcome, record_for
from berth_plugins.rebalance.moving.flights import Flights
from berth_plugins.rebalance.moving.plans import Plans
from berth_plugins.rebalance.moving.rooms import Rooms
from berth_plugins.rebalance.objects import (
    MOST_STORED_MOVES,
    PLANS,
    Course,
    Move,
    Phase,
    RebalancePlan,
)
from berth_plugins.rebalance.planner import check_rest, make_plan
from berth_plugins.rebalance.planning.draft import Setting
from berth_plugins.rebalance.protections import Protections
from berth_plugins.rebalance.workloads import is_part_of_its_node

# How many rounds in a row may move nothing.
_SETBACKS = 4
# A budget's status shows a replacement a moment after it has become ready.
_BUDGET_SECONDS = 10
_EVICTION_TRIES, _EVICTION_PAUSE = 5, 1.0

#: Given the pods that are barred: a copy of the engine to plan on, and what else a plan needs.
Stage = Callable[[Mapping[str, str]], AbstractAsyncContextManager[tuple[Rehearsal, Setting]]]


class _StopError(Exception):
    pass


@dataclass
class Execution:
    """It keeps nothing that a successor would need outside the plan's status."""

    context: Context
    plan: RebalancePlan
    plans: Plans
    flights: Flights
    rooms: Rooms
    bell: Bell
    stage: Stage
    profiles: Sequence[str]
    #: Asked before each wave.
    may_go_on: Callable[[], bool]
    #: By UID, why a pod's move could not begin.
    _barred: dict[str, str] = field(default_factory=dict)

    async def run(self) -> None:
        uid = self.plan.uid
        self.plans.own[uid] = self.plan
        try:
            await self._carry_out()
            phase, message = Phase.SUCCEEDED, f"{counted(self.plan.status.moved, 'pod')} moved."
        except _StopError as stop:
            phase, message = Phase.STOPPED, f"Stopped, since {stop}."
        except ApiError as error:
            phase, message = Phase.STOPPED, f"Stopped, since its status cannot be written: {error}."
        except Exception as error:
            await self._finish(Phase.STOPPED, f"Stopped, since Berth failed: {error!r}.")
            raise
        await self._finish(phase, message)

    async def _carry_out(self) -> None:
        if resumed := self.flights.of(self.plan.uid):
            for flight in (each for each in resumed if each.left_at is None):
                self.flights.release(flight)
            await self._see_through([each for each in resumed if each.left_at is not None])
        problem, is_new = "", self.plan.status.phase is Phase.PENDING
        setbacks, needs_plan = 0, is_new and self.plan.spec.course is None
        while setbacks <= _SETBACKS:
            setbacks += 1
            rest = await self._replan(problem) if needs_plan else await self._check()
            needs_plan = isinstance(rest, str)
            if isinstance(rest, str):
                problem = rest
                continue
            self.rooms.hand_over({each.purpose for each in rest.moves})
            if not rest.moves:
                await self._until(lambda: not self.rooms, self.plan.spec.request.timeout_seconds)
                if self.rooms:
                    raise _StopError(f"{self.rooms.holders[0].key} did not take its room in time")
                return
            moved = self.plan.status.moved
            problem = await self._wave(rest)
            if self.plan.status.moved > moved or not problem:
                setbacks = 0
        raise _StopError(problem)

    async def _check(self) -> Course | str:
        """What is left to do, or why that needs a new plan."""
        await self._await_budgets()
        async with self.stage(self._barred) as (rehearsal, setting):
            checked = await check_rest(rehearsal, self.plan.spec.request, setting, self.plan.course)
        return checked.problem or checked.rest

    async def _replan(self, problem: str) -> Course:
        status, request = self.plan.status, self.plan.spec.request
        most = min(request.max_moves or MOST_STORED_MOVES, MOST_STORED_MOVES) - status.moved
        async with self.stage(self._barred) as (rehearsal, setting):
            new = await make_plan(rehearsal, replace(request, max_moves=max(most, 0)), setting)
        if problem and not new.course.moves and new.blocked:
            pod, reason = next(iter(new.blocked.items()))
            raise _StopError(f"{problem}, and no other plan was found ({pod}: {reason})")
        empties = tuple(dict.fromkeys([*self._emptied(), *new.course.empties]))
        self._log("plan changed" if problem else "plan made", problem, moves=len(new.course.moves))
        await self._write(
            course=replace(new.course, empties=empties),
            replans=status.replans + bool(problem),
            remaining=len(new.course.moves),
            message=f"Planned again, since {problem}." if problem else "",
        )
        return new.course

    async def _wave(self, rest: Course) -> str:
        """Returns why one of its moves was not made, or ""."""
        if not self.may_go_on():
            raise _StopError("its time window has closed")
        if self.plan.status.phase is not Phase.RUNNING:
            await self._write(phase=Phase.RUNNING, remaining=len(rest.moves))
        flights, refusals = await self._hold([each for each in rest.moves if each.wave == 1])
        try:
            wave = self.plan.status.wave + bool(flights)
            under_way = tuple(each.record for each in flights)
            await self._write(wave=wave, under_way=under_way, remaining=len(rest.moves))
        except ApiError:
            for flight in flights:
                self.flights.release(flight)
            raise
        evictions = []
        for flight in flights:
            # The write took time.
            if self._exists() and await self.flights.fits(flight):
                evictions.append(flight)
            else:
                self.flights.release(flight)
                refusals[flight.move.uid] = f"{flight.move.to} cannot take {flight.move.pod}"
        errors = await asyncio.gather(*map(self._evict, evictions))
        refusals |= {e.move.uid: why for e, why in zip(evictions, errors, strict=True) if why}
        if not await self._see_through(evictions):
            # With other moves in the wave, these may only have been in each other's way.
            self._barred |= refusals
        return next(iter(refusals.values()), "")

    async def _hold(self, moves: list[Move]) -> tuple[list[Flight], dict[str, str]]:
        """The copy that proved the moves is a moment old, and lacks what plugins keep in memory."""
        cluster, request = self.context.cluster, self.plan.spec.request
        protections = Protections(cluster, request, self.profiles, self.context.wall_time())
        flights, refusals = [], {}
        for move in moves:
            if (pod := self._running(move)) is None:
                continue
            if reason := protections.reason(pod):
                refusals[move.uid] = f"{move.pod} must stay, since {reason}"
                continue
            now = self.context.wall_time()
            record = record_for(move, pod, cluster, now, request.timeout_seconds)
            if await self.flights.fits(flight := self.flights.begin(self.plan, record)):
                flights.append(flight)
            else:
                self.flights.release(flight)
                refusals[move.uid] = f"{move.to} cannot take {move.pod}"
            await asyncio.sleep(0)
        return flights, refusals

    async def _evict(self, flight: Flight) -> str:
        """Returns why it was refused, or "". One whose outcome is unknown keeps its hold."""
        context, move, pod = self.context, flight.move, flight.pod
        assert pod is not None
        for _ in range(_EVICTION_TRIES):
            try:
                await context.api.evict(pod)
            except ApiError as error:
                # Somebody else has deleted it, and its replacement is as welcome.
                if error.status in (404, 409) or flight.left_at is not None:
                    return ""
                if not error.outcome_unknown:
                    self.flights.end(flight, Outcome.NOT_EVICTED, f"was not evicted: {error}")
                    return flight.message
                await context.sleep(_EVICTION_PAUSE)
                if not self._exists():
                    break
            else:
                note = f"Moving to {move.to} {move.reason}, by RebalancePlan {self.plan.name}"
                context.record_event(pod, "Moving", "Rebalancing", note)
                return ""
        self.flights.end(flight, Outcome.NOT_EVICTED, "was not evicted: the API server failed")
        return flight.message

    async def _see_through(self, flights: list[Flight]) -> int:
        """Wait for the moves to end. Returns how many pods have left their nodes."""
        while any(each.outcome is None for each in flights):
            await self._until(lambda: all(each.outcome for each in flights), 3600)
        status = self.plan.status
        left = sum(each.outcome is not Outcome.NOT_EVICTED for each in flights)
        moved = sum(each.outcome is Outcome.MOVED for each in flights)
        remaining = max(status.remaining - left, 0)
        await self._write(under_way=(), moved=status.moved + moved, remaining=remaining)
        for flight in flights:
            if flight.outcome is Outcome.TIMED_OUT:
                raise _StopError(flight.message)
            if flight.was_stranded:
                raise _StopError(f"only the nodes being drained had room for {flight.move.pod}")
        return left

    async def _await_budgets(self) -> None:
        def allow_all() -> bool:
            budgets = Budgets(self.context.cluster)
            return not any(map(budgets.refusal, filter(None, map(self._running, moves))))

        moves = self.plan.course.moves
        if self.plan.status.wave:
            await self._until(
                allow_all, min(_BUDGET_SECONDS, self.plan.spec.request.timeout_seconds)
            )

    async def _finish(self, phase: Phase, message: str) -> None:
        """Moves whose pods have left go on, so that their replacements land."""
        context, request = self.context, self.plan.spec.request
        if not self._exists():
            phase, message = Phase.STOPPED, "Stopped, since it was deleted."
        elif phase is Phase.STOPPED:
            context.warn(PLANS, self.plan, "RebalanceStopped", message)
        self._log("plan ended", message, phase=phase.value, moved=self.plan.status.moved)
        try:
            await self._write(
                phase=phase,
                message=message,
                under_way=(),
                emptied=tuple(self._emptied()),
                keep_empty_until=context.wall_time() + request.keep_empty_seconds,
            )
        except ApiError as error:
            if self._exists():
                problem = f"The status of RebalancePlan {self.plan.name} cannot be written: {error}"
                context.log("plan status not written", problem, warning=True)

    async def _until(self, is_so: Callable[[], object], seconds: float) -> None:
        await self.bell.until(lambda: is_so() or not self._exists(), seconds)
        if not self._exists():
            raise _StopError("it was deleted")

    async def _write(self, **changes: object) -> None:
        try:
            await self.plans.write(self.plan.uid, **changes)
        finally:
            self.plan = self.plans.own.get(self.plan.uid, self.plan)

    def _exists(self) -> bool:
        return self.plan.uid in self.plans.own

    def _running(self, move: Move) -> Pod | None:
        placed = self.context.cluster.placements.get(move.uid)
        return None if placed is None or placed.pod.terminating else placed.pod

    def _emptied(self) -> list[str]:
        nodes = filter(None, map(self.context.cluster.nodes.get, self.plan.course.empties))
        return [
            node.name
            for node in nodes
            if all(each.terminating or is_part_of_its_node(each) for each in node.pods.values())
        ]

    def _log(self, event: str, message: str, **fields: str | int) -> None:
        goal = self.plan.spec.request.goal.value
        self.context.log(event, message, warning=False, plan=self.plan.name, goal=goal, **fields)
