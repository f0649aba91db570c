"""Backfill: holds room for large pods and gangs that wait, and lends it to short pods."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from berth.framework import (
    NODES,
    PODS,
    Attempt,
    Call,
    Change,
    Code,
    Column,
    Context,
    Diagnosis,
    Eviction,
    Group,
    Hint,
    Planned,
    Plugin,
    Pod,
    Point,
    Reading,
    Remedy,
    Status,
    Table,
)
from berth.framework.kernels import Ints
from berth_plugins.batch.gangs.contenders import DEVICES, Contender, Shape
from berth_plugins.batch.gangs.hold_turns import GRACE_SECONDS, BackfillArgs, HoldTurns
from berth_plugins.batch.gangs.holds import NEVER, Held, Hold, Holds, takes_held_room
from berth_plugins.batch.gangs.terms import GangKey, gang_key
from berth_plugins.batch.gangs.unborn.rooms import Rooms
from berth_plugins.upstream.dynamic_resources.extended import ClassResources
from berth_plugins.upstream.preemption.candidates import Candidates
from berth_plugins.upstream.preemption.devices import Devices
from berth_plugins.upstream.preemption.search import Ranking
from berth_plugins.upstream.preemption.victims import Victims

_HELD = "Room is held for it."
# A larger gang takes several nodes from each search of them all.
_SEARCHES_A_GANG = 16
# A hold keeps out no pod that would be in the way of any other filter.
_JUDGES_OF_ROOM = ("NodeResourcesFit", "DynamicResources")


class _RunnersUp(NamedTuple):
    """The next best nodes of one member's search, the best last."""

    group: Group
    shape: Shape
    evictions: list[Eviction]


class Backfill(Plugin):
    api_version = 1
    extension_points = inseparable = {Point.PRE_FILTER, Point.FILTER, Point.POST_FILTER}
    args_type = BackfillArgs
    calls = (Call("patch", PODS, "status"),)
    args: BackfillArgs

    def __init__(self, args: BackfillArgs, context: Context) -> None:
        super().__init__(args, context)
        self._holds = self.cluster.shared(Holds)
        self._holds.wall_time = context.wall_time
        self._holds.on_release.append(context.retry_rejected)
        self._turns = self.cluster.shared(HoldTurns)
        self._turns.enrol(context, args)
        self._devices = Devices(context)
        self._rooms = self.cluster.shared(Rooms)
        self._classes = self.cluster.shared(ClassResources)
        self._runners_up: _RunnersUp | None = None
        self._last_plan: Sequence[Planned] = ()
        self.inputs = (self._holds.signal, self._classes.signal)

    def hints(self) -> Sequence[Hint]:
        room = Change.RESOURCES
        return [Hint(PODS, Change.DELETED | room), Hint(NODES, Change.ADDED | room)]

    def pre_filter(self, attempt: Attempt) -> None:
        holds, pod = self._holds, attempt.pod
        self._turns.resume()
        if not holds.current:
            return
        shape = Shape.of(pod)
        # The holder cannot use the room that is kept for this pod either.
        has_room = bool(self.cluster.nominated_node(pod.uid) or self._rooms.of(pod))
        ahead = () if has_room else holds.ahead_of(pod)
        for hold in holds.current.values():
            is_exempt = hold not in ahead or holds.is_promised_room(pod, hold.member)
            if hold.priority >= shape.priority and is_exempt != (shape in hold.exempt):
                hold.exempt ^= {shape}
                holds.signal.bump()
        if shape.deadline:
            # Whether it ends in time depends on the time.
            holds.signal.bump()

    def filter_key(self, pod: Pod) -> Shape:
        return Shape.of(pod)

    def filter_column(self, key: Shape) -> Column | None:
        if not (holds := self._holds_against(key)):
            return None
        cluster, demand = self.cluster, dict(key.demand)
        if not self._classes.classes.keys().isdisjoint(demand):
            demand[DEVICES] = 1
        amounts, columns = list[int](), list[Column]()
        for name, amount in demand.items():
            if (held := self._holds.column(holds, name)) is not None:
                amounts.append(amount)
                columns += cluster.allocatable(name), cluster.requested(name), held
        return cluster.derive(takes_held_room, amounts, columns)

    def rejection(self, key: Shape, code: int) -> Status:
        kinds = {"pod" if isinstance(h.name, str) else "gang" for h in self._holds_against(key)}
        whom = " or ".join(sorted(kinds)) or "pod"
        return Status.unschedulable(f"node(s) had room held for a waiting {whom}")

    def withheld_from(self, pod: Pod) -> Held | None:
        may_be_let_in = pod.spec.active_deadline_seconds or self._holds.has_guarantee(pod)
        return None if may_be_let_in else Held(self._holds, pod.spec.priority)

    def reach(self, pod: Pod) -> float:
        """One that must wait its turn for a hold is woken when that comes."""
        key = gang_key(pod)
        may_hold = pod.uid in self._holds.current or (key and self._turns.gang_has_turn(key, pod))
        return math.inf if may_hold else -math.inf

    def note_failure(self, pod: Pod, reason: str, message: str) -> None:
        self._turns.note_failure(pod, lacks_room=reason in ("Unschedulable", "SchedulerError"))

    def post_filter(self, attempt: Attempt, diagnosis: Diagnosis) -> Remedy | None:
        remedy = self.preview_post_filter(attempt, diagnosis)
        if remedy is not None and remedy.start is not None:
            remedy.start(())
        return remedy

    def preview_post_filter(self, attempt: Attempt, diagnosis: Diagnosis) -> Remedy | None:
        pod, group, turns = attempt.pod, attempt.group, self._turns
        name = pod.uid if group is None else gang_key(pod)
        # A nomination that is still there means that preemption is under way.
        if name is None or (group and group.is_spare) or attempt.nominated_node:
            return None
        contender, own = (
            turns.contender(pod, name, attempt.seconds_queued),
            self._holds.current.get(name),
        )
        if diagnosis.pod_rejection or turns.is_resting(contender):
            return None
        if own is not None and self._is_fresh(own):
            return Remedy(False, _HELD)
        rows = diagnosis.resolvable_rows()
        if own is None and len(rows) and not turns.has_turn(contender):
            return Remedy(False, start=lambda _: turns.wait(contender))
        if not len(rows) or (best := self._soonest_free(attempt, diagnosis, rows)) is None:
            blocker, plans = self._hold_in_the_way(contender, rows), turns.plans
            return Remedy(False, start=lambda _: turns.give_up(contender, blocker, plans))
        if group is None:
            plan = [Planned(pod, best.node_name, best.victims)]
            return Remedy(False, _HELD, start=lambda _: turns.hold(contender, plan))
        self._devices.count_on_vacated(attempt)
        start = partial(self._hold_once, contender)
        return Remedy(True, _HELD, best.node_name, best.victims, start, waits=True)

    def readings(self) -> Iterator[Reading]:
        nodes = {name for hold in self._holds.current.values() for name in hold.nodes}
        text = "Nodes on which room is held for a waiting pod or gang."
        yield Reading("berth_backfill_held_nodes", text, {}, len(nodes))

    def tables(self) -> Iterator[Table]:
        rows = []
        for hold in self._holds.current.values():
            left, is_gang = hold.free_by - self.context.wall_time(), isinstance(hold.name, GangKey)
            rows.append(
                {
                    "gang": str(hold.name) if is_gang else None,
                    "pod": None if is_gang else hold.member.key,
                    "nodes": hold.nodes,
                    "free_in_seconds": max(0, round(left)) if left < math.inf else None,
                }
            )
        yield Table("holds", rows)

    def _holds_against(self, shape: Shape) -> tuple[Hold, ...]:
        return tuple(
            hold
            for hold in self._holds.current.values()
            if hold.priority >= shape.priority
            and shape not in hold.exempt
            and not (shape.deadline and shape.deadline <= self._seconds_to_spare(hold))
        )

    def _seconds_to_spare(self, hold: Hold) -> float:
        if hold.free_by == math.inf:
            return self.args.max_delay_seconds
        return hold.free_by - self.context.wall_time()

    def _is_fresh(self, hold: Hold) -> bool:
        is_intact = all(name in self.cluster.nodes for name in hold.nodes)
        return is_intact and self.context.now() < hold.planned_at + GRACE_SECONDS

    def _hold_once(self, contender: Contender, plan: Sequence[Planned]) -> None:
        """Each member with a remedy asks for the whole plan."""
        if plan is not self._last_plan:
            self._last_plan, self._runners_up = plan, None
            self._turns.hold(contender, plan)

    def _hold_in_the_way(self, contender: Contender, rows: Ints) -> Hold | None:
        """One for another pool, on some of the same nodes."""
        for hold in self._holds_against(Shape.of(contender.pod)):
            nodes = filter(None, map(self.cluster.nodes.get, hold.nodes))
            if not set(rows.tolist()).isdisjoint(each.row for each in nodes):
                return hold
        return None

    def _soonest_free(self, attempt: Attempt, diagnosis: Diagnosis, rows: Ints) -> Eviction | None:
        """A node, and the pods there that must end first."""
        pod, group, holds = attempt.pod, attempt.group, self._holds
        ranking = Ranking(holds, holds.end_of, NEVER, follows_priority=False)
        if group is None:
            ranking = ranking.sparing(None, holds.is_replica_of_a_server)
            # If large pods only followed each other, they would never get more of the nodes.
            ranking = ranking._replace(prefers_several=self._turns.has_peers(pod))
        else:
            # Its own members, which the trial has placed, would be the cheapest to suppose gone.
            key = gang_key(pod)
            ranking = ranking.sparing(key, lambda other: gang_key(other) == key)
        leavers = Victims(self.cluster, pod, diagnosis, ranking)
        if self._devices.concern(pod):
            leavers.devices = self._devices
            if (node := self._devices.soon_free(pod, diagnosis, rows)) is not None:
                return Eviction(node.name, (), 0)
        if ranking.prefers_several and (own := holds.current.get(pod.uid)):
            # It would otherwise move on just before its node is free.
            node = self.cluster.nodes.get(own.nodes[0])
            if node and node.row in rows and not leavers.check(node, leavers.evictable(node)):
                rows = rows[rows == node.row]
        if (candidates := attempt.data.get(self)) is not None:
            candidates.resume(leavers)
        elif group is not None and (runner_up := self._runner_up(group, leavers)) is not None:
            return runner_up
        else:
            candidates = Candidates(self.context, attempt, self, leavers, rows)
        found: list[Eviction] = candidates.several(
            1 + group.needed // _SEARCHES_A_GANG if group else 1
        )
        if not found:
            if leavers.devices:
                self._devices.retry_after_binds(pod, math.inf)
            return None
        if group is not None:
            self._runners_up = _RunnersUp(group, Shape.of(pod), found[:0:-1])
            return found[0]
        judge = diagnosis.of(self.cluster.nodes[found[0].node_name]).plugin
        return found[0] if judge in (*_JUDGES_OF_ROOM, self.context.plugin_name) else None

    def _runner_up(self, group: Group, leavers: Victims) -> Eviction | None:
        known = self._runners_up
        if known is None or known.group is not group or known.shape != Shape.of(leavers.preemptor):
            return None
        while known.evictions:
            eviction = known.evictions.pop()
            node = self.cluster.nodes.get(eviction.node_name)
            if node is None or leavers.diagnosis.of(node).status.code is not Code.UNSCHEDULABLE:
                continue
            if leavers.check(node, eviction.victims) is None:
                return eviction
        return None
