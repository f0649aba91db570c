"""Carries out one plan, wave by wave."""

import asyncio
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from dataclasses import replace as changed

from msgspec.structs import replace

from berth.framework import ApiError, Context, FieldError, Pod, Rehearsal, counted
from berth_plugins.rebalance.budgets import Budgets
from berth_plugins.rebalance.moving.bell import Bell
from berth_plugins.rebalance.moving.flight import Flight, Outcome, record_for
from berth_plugins.rebalance.moving.flights import Flights
from berth_plugins.rebalance.moving.plans import Plans
from berth_plugins.rebalance.moving.rooms import Rooms
from berth_plugins.rebalance.names import GoalName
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
from berth_plugins.rebalance.planning.mistakes import mistake_in
from berth_plugins.rebalance.protections import Protections
from berth_plugins.rebalance.workloads import is_part_of_its_node

# How many rounds in a row may move nothing.
_SETBACKS = 4
# A budget's status shows a replacement a moment after it has become ready.
_BUDGET_SECONDS = 10
_EVICTION_TRIES, _PAUSE_SECONDS = 5, 1.0
# The API server gives a request up after so long.
_REQUEST_SECONDS = 60
_CHECK = "Run `berth check`, and grant what it lists"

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
    _is_forbidden: bool = False

    async def run(self) -> None:
        uid = self.plan.uid
        self.plans.own[uid] = self.plan
        try:
            await self._carry_out()
            phase, message = Phase.SUCCEEDED, f"{counted(self.plan.status.moved, 'pod')} moved."
        except _StopError as stop:
            phase, message = Phase.STOPPED, f"Stopped, since {stop}."
        except ApiError as error:
            message = f"Stopped, since its status cannot be written: {error}. {_CHECK}."
            phase = Phase.STOPPED
        except FieldError as error:
            phase, message = Phase.STOPPED, f"Stopped, since its policy has a mistake: {error}"
        except Exception as error:
            await self._finish(Phase.STOPPED, f"Stopped, since Berth failed: {error!r}.")
            raise
        await self._finish(phase, message)

    async def _carry_out(self) -> None:
        if resumed := self.flights.adopt(self.plan):
            for flight in (each for each in resumed if each.left_at is None):
                self.flights.release(flight)
            await self._see_through([each for each in resumed if each.left_at is not None])
        # A plan that was deleted may have left moves under way, whose workloads look unsettled.
        await self._until(lambda: not self.flights)
        problem, is_new = "", self.plan.status.phase is Phase.PENDING
        setbacks, needs_plan = 0, is_new and self.plan.spec.course is None
        while setbacks <= _SETBACKS:
            setbacks += 1
            rest = await self._replan(problem) if needs_plan else await self._check()
            needs_plan = isinstance(rest, str)
            if isinstance(rest, str):
                problem = rest
                continue
            if not rest.moves:
                return await self._await_rooms()
            moved = self.plan.status.moved
            problem = await self._wave(rest)
            if self.plan.status.moved > moved or not problem:
                setbacks = 0
        raise _StopError(problem)

    async def _check(self) -> Course | str:
        """What is left to do, or why that needs a new plan."""
        await self._await_workloads()
        await self._await_budgets()
        async with self.stage(self._barred) as (rehearsal, setting):
            checked = await check_rest(rehearsal, self.plan.spec.request, setting, self.plan.course)
        idle = (f"{m.pod} is on {m.to} already" for m in checked.rest.moves if m.source == m.to)
        return checked.problem or next(idle, "") or checked.rest

    async def _replan(self, problem: str) -> Course:
        status, request = self.plan.status, self.plan.spec.request
        most = min(request.max_moves or MOST_STORED_MOVES, MOST_STORED_MOVES) - status.moved
        async with self.stage(self._barred) as (rehearsal, setting):
            if not problem and (mistake := mistake_in(request, rehearsal)):
                raise _StopError(mistake.rstrip(".?"))
            setting = changed(setting, earlier={each.uid for each in self.plan.course.moves})
            new = await make_plan(rehearsal, replace(request, max_moves=max(most, 0)), setting)
        if request.goal is GoalName.LOAD and not (
            new.course.moves or "cpu_deviation" in new.before
        ):
            raise _StopError("no node has a recent reading of its load")
        if new.blocked and not new.course.moves:
            if request.goal is GoalName.DRAIN:
                pod, reason = min(new.blocked.items())
                raise _StopError(
                    f"{counted(len(new.blocked), 'pod')} cannot leave ({pod}: {reason})"
                )
            if problem:
                raise _StopError(f"{problem}, and no other plan was found")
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
        moves = [each for each in rest.moves if each.wave == 1]
        if not self.may_go_on():
            raise _StopError("its time window has closed")
        flights = self._begin(moves)
        evictions: dict[Flight, asyncio.Task[str]] = {}
        try:
            await self._write(
                phase=Phase.RUNNING,
                wave=self.plan.status.wave + 1,
                under_way=tuple(each.record for each in flights),
                remaining=len(rest.moves),
            )
            refusals = await self._evict_all(flights, evictions)
        finally:
            for flight in (each for each in flights if each not in evictions):
                self.flights.release(flight)
        if not await self._see_through(list(evictions)):
            # With other moves in the wave, these may only have been in each other's way.
            self._barred |= refusals
            await self.context.sleep(_PAUSE_SECONDS)
        unmoved = (each.message for each in evictions if each.outcome is Outcome.NOT_EVICTED)
        return next(unmoved, next(iter(refusals.values()), ""))

    def _begin(self, moves: list[Move]) -> list[Flight]:
        now, timeout = self.context.wall_time(), self.plan.spec.request.timeout_seconds
        return [
            self.flights.begin(self.plan, record_for(move, pod, self.context.cluster, now, timeout))
            for move in moves
            if (pod := self._running(move))
        ]

    async def _evict_all(
        self, flights: list[Flight], evictions: dict[Flight, asyncio.Task[str]]
    ) -> dict[str, str]:
        """By UID, why a pod must stay. The copy that proved the moves is a moment old by now."""
        context, refusals = self.context, {}
        request = self.plan.spec.request
        protections = Protections(context.cluster, request, self.profiles, context.wall_time())
        async with asyncio.TaskGroup() as tasks:
            for flight in flights:
                move = flight.move
                if not await self.flights.fits(flight):
                    refusals[move.uid] = f"{move.to} cannot take {move.pod}"
                elif (pod := self._running(move)) and (reason := protections.reason(pod)):
                    refusals[move.uid] = f"{move.pod} must stay, since {reason}"
                elif pod:
                    evictions[flight] = tasks.create_task(self._evict(flight, pod))
                if flight not in evictions:
                    self.flights.release(flight)
                await asyncio.sleep(0)
        return refusals | {
            f.move.uid: why for f, task in evictions.items() if (why := task.result())
        }

    async def _evict(self, flight: Flight, pod: Pod) -> str:
        """Returns why it was refused for good, or "". It keeps its hold if it may have gone."""
        context, move = self.context, flight.move
        failure, may_have_gone = None, False
        for _ in range(_EVICTION_TRIES):
            if flight.outcome or flight.left_at is not None or not self._exists():
                break
            try:
                await context.api.evict(pod)
            except ApiError as error:
                # A 409 is for a pod that was replaced, or for a race over its budget's status.
                failure, may_have_gone = error, may_have_gone or error.outcome_unknown
                if not (error.outcome_unknown or error.status in (401, 404, 409)):
                    break
                await context.sleep(_PAUSE_SECONDS)
            else:
                failure, may_have_gone = None, True
                break
        if may_have_gone and (failure is None or flight.left_at is not None):
            note = f"Moving to {move.to} {move.reason}".strip()
            context.record_event(
                pod, "Moving", "Rebalancing", f"{note}, by RebalancePlan {self.plan.name}"
            )
            return ""
        # If somebody else has deleted it, its replacement is as welcome.
        if flight.left_at is not None:
            return ""
        if failure is None:
            self.flights.end(flight, Outcome.NOT_EVICTED, "was not evicted")
            return ""
        if may_have_gone:
            flight.leave_by = min(flight.leave_by, context.wall_time() + _REQUEST_SECONDS)
        else:
            self.flights.end(flight, Outcome.NOT_EVICTED, f"was not evicted: {failure}".rstrip("."))
        # Admission refuses single pods with a 403 too.
        self._is_forbidden |= failure.status == 403 and "pods/eviction" in str(failure)
        # A budget's status will say whether a 429 lasts.
        return "" if failure.status == 429 else f"its eviction failed: {failure}".rstrip(".")

    async def _see_through(self, flights: list[Flight]) -> int:
        """Wait for the moves to end. Returns how many pods have left their nodes."""
        await self._until(lambda: all(each.outcome for each in flights))
        status = self.plan.status
        left = sum(each.outcome is not Outcome.NOT_EVICTED for each in flights)
        moved = sum(each.outcome is Outcome.MOVED for each in flights)
        remaining = max(status.remaining - left, 0)
        await self._write(under_way=(), moved=status.moved + moved, remaining=remaining)
        if self._is_forbidden:
            raise _StopError(f"Berth's account may not create pods/eviction. {_CHECK}")
        for flight in flights:
            if flight.outcome in (Outcome.TIMED_OUT, Outcome.RETURNED):
                raise _StopError(flight.message)
            if flight.was_stranded:
                raise _StopError(f"no node had room for the replacement of {flight.move.pod}")
        return left

    async def _await_rooms(self) -> None:
        await self._until(lambda: not self.rooms.holders, self.plan.spec.request.timeout_seconds)
        if late := self.rooms.holders:
            raise _StopError(f"{late[0].key} did not take its room in time")

    async def _await_workloads(self) -> None:
        """A drain that has begun outwaits a replica that is starting."""
        context, request = self.context, self.plan.spec.request

        def are_settled() -> bool:
            protections = Protections(context.cluster, request, self.profiles, context.wall_time())
            pods = filter(None, map(self._running, self.plan.course.moves))
            return not any(map(protections.is_settling, pods))

        if self.plan.status.wave and request.goal is GoalName.DRAIN:
            await self._until(are_settled, request.timeout_seconds)

    async def _await_budgets(self) -> None:
        def allow_all() -> bool:
            budgets = Budgets(self.context.cluster)
            return not any(map(budgets.refusal, filter(None, map(self._running, moves))))

        moves = self.plan.course.moves
        if self.plan.status.wave:
            timeout = self.plan.spec.request.timeout_seconds
            await self._until(allow_all, min(_BUDGET_SECONDS, timeout))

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

    async def _until(self, is_so: Callable[[], object], seconds: float = math.inf) -> None:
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
