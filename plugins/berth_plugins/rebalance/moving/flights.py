"""Holds each move's destination, and lands the replacement there."""

import asyncio
from collections.abc import Callable, Iterable

from berth.framework import REFUSED, Context, Placement, Pod, Span
from berth.framework.kernels import Ints
from berth_plugins.rebalance.moving.bell import Bell
from berth_plugins.rebalance.moving.flight import Flight, Outcome, flight_for
from berth_plugins.rebalance.moving.holds import Holds
from berth_plugins.rebalance.objects import RebalancePlan, UnderWay
from berth_plugins.rebalance.workloads import Workload, Workloads, is_ready, workload_of

# Each destination is checked again this often, for whatever may have changed about its node.
_REVIEW_SECONDS = 1.0
# A new pod fits nowhere until its ephemeral volumes' claims have been made.
_NOWHERE_SECONDS = 3.0


class Flights:
    """A standby holds the room too. Only the leader, which runs `spawn`ed work, steers and ends."""

    def __init__(
        self, context: Context, holds: Holds, on_change: Bell, on_stranded: Callable[[Flight], None]
    ) -> None:
        self._context, self._cluster, self._holds = context, context.cluster, holds
        self._on_change, self._on_stranded = on_change, on_stranded
        self._workloads = self._cluster.shared(Workloads)
        self._flights: dict[Workload, list[Flight]] = {}
        #: By the plan's UID. Those that have ended stay, for the plan to count.
        self._mirrored: dict[str, list[Flight]] = {}
        self._due: dict[Flight, None] = {}
        self._bell, self._is_watching = Bell(context), False
        #: The UIDs of the replacements that timed out.
        self._overdue: list[str] = []
        self.outcomes = dict.fromkeys(Outcome, 0)
        self._cluster.follow_pending(self._pending_changed)
        self._cluster.follow_committed(self._placed_changed)

    def __len__(self) -> int:
        return sum(map(len, self._flights.values()))

    def suspect_nodes(self) -> set[str]:
        """Those with a replacement that did not become ready in time, and is still not."""
        placed = self._cluster.placements
        found = (placed.get(uid) for uid in self._overdue)
        unready = [each for each in found if each and not is_ready(each.pod)]
        self._overdue = [each.pod.uid for each in unready]
        return {each.node_name for each in unready}

    def of(self, pod: Pod) -> list[Flight]:
        """Those of its workload."""
        workload = workload_of(pod) if self._flights else None
        return self._flights.get(workload, []) if workload else []

    def begin(self, plan: RebalancePlan, record: UnderWay) -> Flight:
        flight = flight_for(plan, record, self._cluster)
        self._flights.setdefault(flight.workload, []).append(flight)
        self._review(self._flights[flight.workload])
        if not self._is_watching:
            self._is_watching = True
            self._context.spawn(self._watch())
        return flight

    def mirror(self, plan: RebalancePlan, records: Iterable[UnderWay]) -> None:
        """For a plan that another leader carries out, or did."""
        wanted, kept = {each.move.uid: each for each in records}, []
        for flight in self.adopt(plan):
            if wanted.get(flight.move.uid) == flight.record:
                del wanted[flight.move.uid]
                kept.append(flight)
            else:
                self.release(flight)
        if kept := [*kept, *(self.begin(plan, each) for each in wanted.values())]:
            self._mirrored[plan.uid] = kept

    def adopt(self, plan: RebalancePlan) -> list[Flight]:
        """Those that were mirrored."""
        return self._mirrored.pop(plan.uid, [])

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
        return bool(self._flights) and any(
            each.replacement and each.replacement.uid == pod.uid and not each.is_cleared
            for each in self.of(pod)
        )

    async def fits(self, flight: Flight) -> bool:
        """Whether the destination would take the replacement once the old pod had gone."""
        return self._takes(flight.to, await self._scores(flight.stand_in, [flight]))

    def end(self, flight: Flight, outcome: Outcome, what: str) -> None:
        """`what` goes on from the pod's name."""
        if flight.outcome is None:
            self.release(flight)
            self.outcomes[outcome] += 1
            flight.outcome, flight.message = outcome, f"{flight.move.pod} {what}"
            if outcome is Outcome.TIMED_OUT and flight.replacement is not None:
                self._overdue.append(flight.replacement.uid)
            self._on_change.ring()
            _report(self._context, flight, outcome)

    def _all(self) -> list[Flight]:
        return [each for flights in self._flights.values() for each in flights]

    def _pending_changed(self, old: Pod | None, new: Pod | None) -> None:
        if self._flights and (pod := new or old) and (flights := self.of(pod)):
            self._review(flights)

    def _placed_changed(self, old: Placement | None, new: Placement | None) -> None:
        if self._flights:
            self._pending_changed(old and old.pod, new and new.pod)

    def _review(self, flights: list[Flight]) -> None:
        """They are of one workload."""
        pods, now = self._workloads.pods(flights[0].workload), self._context.wall_time()
        for flight in flights:
            others = {f.replacement.uid for f in flights if f.replacement and f is not flight}
            flight.look(pods, others, now)
            if self._has_landed(flight):
                self._hold(flight, None)
            else:
                self._hold(flight, flight.replacement or flight.stand_in)
            self._due[flight] = None
        self._bell.ring()

    def _has_landed(self, flight: Flight) -> bool:
        new = flight.replacement
        return new is not None and self._workloads.is_placed(flight.workload, new.uid)

    def _hold(self, flight: Flight, pod: Pod | None) -> None:
        old, flight.holder = flight.holder, pod if flight.to else None
        if old is not None and (flight.holder is None or flight.holder.uid != old.uid):
            self._holds.release(old)
        if flight.holder is not None:
            self._holds.take(flight.holder, flight.to, flight.plan.name)

    async def _watch(self) -> None:
        context, review_at = self._context, 0.0
        try:
            while self._flights:
                if context.now() >= review_at:
                    review_at = context.now() + _REVIEW_SECONDS
                    self._due = dict.fromkeys(self._all())
                while self._due:
                    del self._due[flight := next(iter(self._due))]
                    if ending := flight.ending(self._cluster, context.wall_time()):
                        self.end(flight, *ending)
                    elif flight.left_at is not None and not self._has_landed(flight):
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
        new, now = flight.replacement, self._context.now()
        # Without the old pod, the stand-in has only its size, and none of its rules.
        if (pod := new or (flight.stand_in if flight.pod else None)) is None:
            return
        self._hold(flight, pod)
        to, is_free = await self._way_for(flight, pod)
        if to or flight.nowhere_since is None:
            flight.nowhere_since = None if to else now
        if flight.nowhere_since is not None and not flight.was_stranded:
            if now < flight.nowhere_since + _NOWHERE_SECONDS:
                return
            flight.was_stranded = True
            self._on_stranded(flight)
            # Before any other pod can take what the plan has given up.
            to, is_free = await self._way_for(flight, pod)
        is_current = flight.replacement is new and flight in self._flights.get(flight.workload, ())
        if is_current and not self._has_landed(flight):
            before = flight.to, flight.is_cleared
            flight.to, flight.is_cleared = to, new is not None and (is_free or not to)
            self._hold(flight, pod)
            if flight.is_cleared and before != (to, True):
                self._context.retry(pod.uid)

    async def _way_for(self, flight: Flight, pod: Pod) -> tuple[str, bool]:
        """Its destination if that will do, else the best node or "", and whether it is free yet."""
        leaving = [each for each in self._all() if each.left_at is not None]
        views: list[Ints] = []
        for gone in [], [flight], leaving:
            views.append(scores := await self._scores(pod, gone))
            if self._takes(flight.move.to, scores):
                return flight.move.to, not gone
        best = filter(None, map(self._best, views))
        to = flight.to if any(self._takes(flight.to, s) for s in views) else next(best, "")
        return to, self._takes(to, views[0])

    async def _scores(self, pod: Pod, gone: Iterable[Flight]) -> Ints:
        placed = (self._cluster.placements.get(each.move.uid) for each in gone)
        return await self._context.suppose(pod, [each.pod for each in placed if each])

    def _takes(self, node_name: str, scores: Ints) -> bool:
        node = self._cluster.nodes.get(node_name)
        return node is not None and node.row < len(scores) and bool(scores[node.row] != REFUSED)

    def _best(self, scores: Ints) -> str:
        """The node may have gone since it was scored."""
        row = int(scores.argmax())
        is_live = scores[row] != REFUSED and self._cluster.live.values[row]
        return self._cluster.node_at(row).name if is_live else ""


def _report(context: Context, flight: Flight, outcome: Outcome) -> None:
    move, new = flight.move, flight.replacement
    if new is not None and outcome is Outcome.MOVED:
        note = f"{flight.message}, by RebalancePlan {flight.plan.name}. This pod replaces it"
        context.record_event(new, "Moved", "Rebalancing", note, related=flight.pod)
    times = flight.record.began_at, flight.left_at, flight.bound_at, context.wall_time()
    marks = [each for each in times if each is not None]
    steps = list(zip(("evict", "replace", "start"), marks, marks[1:], strict=False))
    context.trace(
        Span("move pod", new or flight.original, steps, move.uid if new else ""),
        "move",
        flight.message,
        warning=outcome in (Outcome.TIMED_OUT, Outcome.RETURNED),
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
