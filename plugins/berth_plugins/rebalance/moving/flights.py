"""Holds each move's destination, and lands the replacement there."""

import asyncio
from collections.abc import Iterable

from berth.framework import REFUSED, Context, Placement, Pod, Span
from berth.framework.kernels import Ints
from berth_plugins.rebalance.moving.bell import Bell
from berth_plugins.rebalance.moving.closures import Closures
from berth_plugins.rebalance.moving.flight import Flight, Outcome, flight_for
from berth_plugins.rebalance.objects import RebalancePlan, UnderWay
from berth_plugins.rebalance.workloads import Workload, Workloads, workload_of

# Each destination is checked again this often, for whatever may have changed about its node.
_REVIEW_SECONDS = 1.0


class Flights:
    """A standby holds the room too. Only the leader, which runs `spawn`ed work, steers and ends."""

    def __init__(self, context: Context, closures: Closures, on_change: Bell) -> None:
        self._context, self._cluster = context, context.cluster
        self._closures, self._on_change = closures, on_change
        self._workloads = self._cluster.shared(Workloads)
        self._flights: dict[Workload, list[Flight]] = {}
        self._due: dict[Flight, None] = {}
        self._bell, self._is_watching = Bell(context), False
        self.outcomes = dict.fromkeys(Outcome, 0)
        self._cluster.follow_pending(self._pending_changed)
        self._cluster.follow_committed(self._placed_changed)

    def __len__(self) -> int:
        return sum(map(len, self._flights.values()))

    def of(self, plan_uid: str) -> list[Flight]:
        return [each for each in self._all() if each.plan.uid == plan_uid]

    def begin(self, plan: RebalancePlan, record: UnderWay) -> Flight:
        flight = flight_for(plan, record, self._cluster)
        self._flights.setdefault(flight.workload, []).append(flight)
        self._review(flight.workload)
        if not self._is_watching:
            self._is_watching = True
            self._context.spawn(self._watch())
        return flight

    def mirror(self, plan: RebalancePlan, records: Iterable[UnderWay]) -> None:
        """For a plan that another leader carries out, or did."""
        wanted = {each.move.uid: each for each in records}
        for flight in self.of(plan.uid):
            if wanted.get(flight.move.uid) == flight.record:
                del wanted[flight.move.uid]
            else:
                self.release(flight)
        for record in wanted.values():
            self.begin(plan, record)

    def release(self, flight: Flight) -> None:
        if flight not in (flights := self._flights.get(flight.workload, [])):
            return
        flights.remove(flight)
        if not flights:
            del self._flights[flight.workload]
        self._due.pop(flight, None)
        self._hold(flight, None)
        if flight.replacement is not None:
            self._context.retry(flight.replacement.uid)

    def holds_back(self, pod: Pod) -> bool:
        """A replacement waits until its node is known to be free, so that it preempts nobody."""
        flights = self._flights and (workload := workload_of(pod)) and self._flights.get(workload)
        return any(
            each.replacement and each.replacement.uid == pod.uid and not each.is_cleared
            for each in flights or ()
        )

    async def fits(self, flight: Flight) -> bool:
        """Whether the destination would take the replacement once the old pod had gone."""
        old = self._cluster.placements.get(flight.move.uid)
        return self._takes(flight.to, await self._scores(flight.stand_in, old))

    def _all(self) -> list[Flight]:
        return [each for flights in self._flights.values() for each in flights]

    def _pending_changed(self, old: Pod | None, new: Pod | None) -> None:
        if self._flights and (pod := new or old) and (workload := workload_of(pod)):
            self._review(workload)

    def _placed_changed(self, old: Placement | None, new: Placement | None) -> None:
        self._pending_changed(old and old.pod, new and new.pod)

    def _review(self, workload: Workload) -> None:
        if not (flights := self._flights.get(workload)):
            return
        pods, now = self._workloads.pods(workload), self._context.wall_time()
        for flight in flights:
            others = {f.replacement.uid for f in flights if f.replacement and f is not flight}
            flight.look(pods, others, now)
            new, held = flight.replacement, flight.held
            if new is not None and self._workloads.is_placed(workload, new.uid):
                self._hold(flight, None)
            elif not (new and held and held[0].uid == new.uid):
                self._hold(flight, flight.stand_in)
            self._due[flight] = None
        self._bell.ring()

    def _hold(self, flight: Flight, pod: Pod | None) -> None:
        context, old = self._context, flight.held
        flight.held = new = (pod, flight.to) if pod is not None and flight.to else None
        # A replacement that has preempted elsewhere keeps that nomination.
        is_ours = old is not None and self._cluster.nominated_node(old[0].uid) == old[1]
        if old is not None and is_ours and (new is None or new[0].uid != old[0].uid):
            context.nominate(old[0], "")
        if new is not None:
            context.nominate(*new)

    async def _watch(self) -> None:
        context, review_at = self._context, 0.0
        try:
            while self._flights:
                if context.now() >= review_at:
                    review_at = context.now() + _REVIEW_SECONDS
                    self._due = dict.fromkeys(self._all())
                while self._due:
                    del self._due[flight := next(iter(self._due))]
                    if ending := flight.ending(self._workloads, context.wall_time()):
                        self.end(flight, *ending)
                    elif flight.left_at is not None:
                        await self._steer(flight)
                        await asyncio.sleep(0)
                if self._flights:
                    await self._bell.wait(review_at - context.now())
        except Exception:
            for flight in self._all():
                self.end(flight, Outcome.TIMED_OUT, "was given up after a failure in Berth")
            raise
        finally:
            self._is_watching = False

    async def _steer(self, flight: Flight) -> None:
        """It keeps its destination if that will do, and else gets the best node that is left."""
        new = flight.replacement
        if new is not None and self._workloads.is_placed(flight.workload, new.uid):
            return
        pod, before = new or flight.stand_in, (flight.to, flight.is_cleared)
        self._hold(flight, pod)
        now = later = await self._scores(pod, None)
        if not self._takes(flight.to, now) and (
            old := self._cluster.placements.get(flight.move.uid)
        ):
            later = await self._scores(pod, old)
        if flight.replacement is not new or flight not in self._flights.get(flight.workload, ()):
            return
        if not (self._takes(flight.to, now) or self._takes(flight.to, later)):
            flight.to = self._best(now) or self._best(later)
        if not flight.to and self._closures.give_up(flight.plan.uid):
            flight.was_stranded, self._due[flight] = True, None
            return
        self._hold(flight, pod)
        flight.is_cleared = new is not None and (not flight.to or self._takes(flight.to, now))
        if flight.is_cleared and before != (flight.to, True):
            self._context.retry(pod.uid)

    async def _scores(self, pod: Pod, without: Placement | None) -> Ints:
        return await self._context.suppose(pod, [without.pod] if without else ())

    def _takes(self, node_name: str, scores: Ints) -> bool:
        node = self._cluster.nodes.get(node_name)
        return node is not None and node.row < len(scores) and bool(scores[node.row] != REFUSED)

    def _best(self, scores: Ints) -> str:
        row = int(scores.argmax())
        return "" if scores[row] == REFUSED else self._cluster.node_at(row).name

    def end(self, flight: Flight, outcome: Outcome, what: str) -> None:
        """`what` goes on from the pod's name."""
        context, move, new = self._context, flight.move, flight.replacement
        self.release(flight)
        self.outcomes[outcome] += 1
        flight.outcome, flight.message = outcome, f"{move.pod} {what}"
        self._on_change.ring()
        if new is not None and outcome is Outcome.MOVED:
            note = f"Replaces {flight.message}, by RebalancePlan {flight.plan.name}"
            context.record_event(new, "Moved", "Rebalancing", note, related=flight.pod)
        times = flight.record.began_at, flight.left_at, flight.bound_at, context.wall_time()
        marks = [each for each in times if each is not None]
        steps = list(zip(("evict", "replace", "start"), marks, marks[1:], strict=False))
        context.trace(
            Span("move pod", new or flight.pod or flight.stand_in, steps, move.uid if new else ""),
            "move",
            flight.message,
            warning=outcome is Outcome.TIMED_OUT,
            plan=flight.plan.name,
            goal=flight.plan.spec.request.goal.value,
            pod=move.pod,
            replacement=new.key if new else "",
            from_node=move.source,
            planned_node=move.to,
            node=new.spec.node_name if new else "",
            reason=move.reason,
            outcome=outcome.value,
        )
