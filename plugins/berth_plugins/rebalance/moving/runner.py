"""Takes up one plan at a time, and makes the daemon's own."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec

from berth.framework import ApiError, Cluster, Context, Event, Rehearsal
from berth_plugins.common.prices import price_tables
from berth_plugins.rebalance.args import RebalanceArgs
from berth_plugins.rebalance.descheduler.policy import read_policy
from berth_plugins.rebalance.loads.gauge import Gauge
from berth_plugins.rebalance.moving.bell import Bell
from berth_plugins.rebalance.moving.bookings import Bookings
from berth_plugins.rebalance.moving.closures import Closures
from berth_plugins.rebalance.moving.execution import Execution
from berth_plugins.rebalance.moving.flight import Flight
from berth_plugins.rebalance.moving.flights import Flights
from berth_plugins.rebalance.moving.holds import Holds
from berth_plugins.rebalance.moving.plans import Plans
from berth_plugins.rebalance.moving.rooms import Rooms
from berth_plugins.rebalance.names import GoalName
from berth_plugins.rebalance.objects import AUTOMATIC, PLANS, Phase, PlanSpec, RebalancePlan
from berth_plugins.rebalance.planner import make_plan
from berth_plugins.rebalance.planning.draft import Setting

_TICK_SECONDS = 1.0
# Of the daemon's own plans that have ended.
_KEPT_PLANS = 10


class Runner:
    """Get it from `cluster.shared`. The profiles that have Rebalance `join` it."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.profiles: list[str] = []
        self._contexts: list[Context] = []
        self._args = RebalanceArgs()
        self.closures = Closures(self._retry_refused)
        self._is_listed = self._is_running = False
        self._next_turn = 0.0
        self._goals_due: list[GoalName] = []
        #: The UID of a plan that is about to stop, and whose nodes and rooms are free already.
        self._given_up = ""

    def join(self, context: Context, args: RebalanceArgs) -> None:
        """The first to have goals sets what the daemon does by itself."""
        if not self._contexts:
            self._context, self._bell = context, Bell(context)
            self._plans = Plans(context, self.profiles, self._follow_plans)
            self.holds = Holds(context)
            self.flights = Flights(context, self.holds, self._bell, self._give_up)
            self._rooms = Rooms(context, self.holds, self._bell)
            self._bookings = Bookings(context, self.holds)
            self._gauge = Gauge(context)
            context.every(_TICK_SECONDS, self._tick)
        self._contexts.append(context)
        self.profiles.append(context.scheduler_name)
        if args.goals and not self._args.goals:
            self._args, self._context = args, context
            if GoalName.LOAD in args.goals:
                self._gauge.follow(context, args.hot_for_seconds)

    def observe(self, event: Event[Any]) -> None:
        if event.resource is PLANS:
            old, new = event.old, event.new
            is_gone = not (old and new and new.uid == old.uid) or new.metadata.deletion_timestamp
            # The leader lets the moves that it has begun land. A standby only stops holding.
            if old is not None and is_gone and self._plans.own.pop(old.uid, None) is None:
                self.flights.mirror(old, ())
            self._follow_plans()
        self._bell.ring()

    async def setting(self, barred: Mapping[str, str]) -> Setting:
        context, loads = self._context, await self._gauge.loads()
        table = self._cluster.shared(price_tables)[context.scheduler_name]
        prices = (
            (name, table.price_of(n.node, context)) for name, n in self._cluster.nodes.items()
        )
        return Setting(
            self.profiles,
            context.wall_time(),
            {name: price for name, price in prices if price is not None},
            self.closures.avoided,
            barred,
            loads=loads,
        )

    async def _tick(self) -> None:
        """The first turn comes once the cluster is listed. A rehearsal's copy never has one."""
        args, now = self._args, self._context.now()
        if not self._is_listed:
            self._is_listed, self._next_turn = True, now + args.interval_seconds
        if args.goals and now >= self._next_turn and not self._is_running:
            self._goals_due, self._next_turn = list(args.goals), now + args.interval_seconds
        self._follow_plans()

    def _follow_plans(self) -> None:
        plans = list(self._plans)
        in_force = [each for each in plans if each.has_ended or each.uid != self._given_up]
        self.closures.follow(in_force, self._context.wall_time())
        if not self._is_listed:
            return
        for plan in plans:
            if plan.uid not in self._plans.own:
                self.flights.mirror(plan, () if plan.has_ended else plan.status.under_way)
        running = [each for each in in_force if each.status.phase is Phase.RUNNING]
        self._rooms.follow(running)
        self._bookings.follow(running)
        if not self._is_running and (self._goals_due or self._next_plan()):
            self._is_running = True
            self._context.spawn(self._run())

    def _give_up(self, stranded: Flight) -> None:
        """The node that a pod has left may be the only one with room for it."""
        if stranded.plan.uid in {each.uid for each in self._plans}:
            self._given_up = stranded.plan.uid
            self._follow_plans()

    def _next_plan(self) -> RebalancePlan | None:
        waiting = [each for each in self._plans if not each.has_ended]
        return min(waiting, key=lambda each: each.status.phase is not Phase.RUNNING, default=None)

    async def _run(self) -> None:
        try:
            while (plan := self._next_plan()) or self._goals_due:
                if plan is None:
                    await self._plan_for(self._goals_due.pop(0))
                else:
                    await self._execution(plan).run()
        finally:
            self._is_running = False

    def _execution(self, plan: RebalancePlan) -> Execution:
        is_own = AUTOMATIC in plan.labels

        def may_go_on() -> bool:
            return not is_own or self._args.is_open(self._context.wall_time())

        parts = self._plans, self.flights, self._rooms, self._bell
        stage = partial(self._stage, is_own=is_own)
        return Execution(self._context, plan, *parts, stage, self.profiles, may_go_on)

    @asynccontextmanager
    async def _stage(
        self, barred: Mapping[str, str], *, is_own: bool
    ) -> AsyncIterator[tuple[Rehearsal, Setting]]:
        setting = await self.setting(barred)
        if is_own:
            # With nobody watching, a broken node would cost more replicas in each interval.
            setting = replace(setting, shunned=self.flights.suspect_nodes())
        holders = [*self._rooms.holders, *self._bookings.holders]
        async with self._context.rehearse() as rehearsal:
            # The plan decides about this room, so it must find it free.
            for holder in holders:
                rehearsal.transaction.nominate(holder, "")
            rehearsal.transaction.commit()
            yield rehearsal, setting

    async def _plan_for(self, goal: GoalName) -> None:
        context, args = self._context, self._args
        if not args.is_open(context.wall_time()):
            return
        request = args.request(goal, self._cluster.nodes.values())
        async with self._stage({}, is_own=True) as (rehearsal, setting):
            course = (await make_plan(rehearsal, request, setting)).course
        for note in read_policy(request.policy).notes(setting.loads) if request.policy else ():
            context.log("policy field ignored", note, warning=True)
        if not course.moves:
            return
        spec = msgspec.json.decode(msgspec.json.encode(PlanSpec(request, course=course)))
        manifest = {
            "metadata": {"generateName": f"{goal}-", "labels": {AUTOMATIC: "true"}},
            "spec": spec | {"schedulerName": context.scheduler_name},
        }
        try:
            plan = await context.api.create(PLANS, manifest)
        except ApiError as error:
            message = (
                f"A RebalancePlan cannot be created ({error}). Apply the definitions in "
                "manifests/chart/crds, and run `berth check`."
            )
            context.log("plan not created", message, warning=True)
            return
        self._plans.own[plan.uid] = plan
        context.log("plan made", "", plan=plan.name, goal=goal.value, moves=len(course.moves))
        await self._delete_old_plans()

    async def _delete_old_plans(self) -> None:
        now = self._context.wall_time()
        ended = [each for each in self._plans if AUTOMATIC in each.labels and each.has_ended]
        for plan in ended[:-_KEPT_PLANS]:
            if not plan.status.emptied or plan.status.keep_empty_until <= now:
                # The next plan's turn tries again.
                with suppress(ApiError):
                    await self._context.api.delete(PLANS, plan)

    def _retry_refused(self) -> None:
        for context in self._contexts:
            context.retry_rejected()
