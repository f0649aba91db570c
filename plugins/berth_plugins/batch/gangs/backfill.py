"""Backfill: holds room for the gang at the head of the queue, and lends it to short pods."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Annotated, NamedTuple

from msgspec import Meta

from berth.framework import (
    NODES,
    PODS,
    Args,
    Attempt,
    Change,
    Column,
    Context,
    Diagnosis,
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
from berth_plugins.batch.gangs.holds import (
    NEVER,
    SOME_DAY,
    Held,
    Hold,
    Holds,
    demand_of,
    takes_held_room,
)
from berth_plugins.batch.gangs.objects import QUEUE_NAME
from berth_plugins.batch.gangs.pod_groups import Members, PodGroups
from berth_plugins.batch.gangs.terms import GangKey, gang_key
from berth_plugins.upstream.preemption.candidates import Candidates
from berth_plugins.upstream.preemption.search import Ranking, rank
from berth_plugins.upstream.preemption.victims import Victims

# Choosing the nodes takes a search for each member.
_REPLAN_SECONDS = 30.0
_HELD = "Room is held for it."


class BackfillArgs(Args, frozen=True):
    #: The longest deadline that may use held room while nobody knows when that will be free.
    max_delay_seconds: Annotated[int, Meta(ge=0)] = 300
    #: A hold that is not met lapses after this, and its gang then goes without for as long.
    max_hold_seconds: Annotated[int, Meta(ge=1, le=2**31)] = 3600


class _Key(NamedTuple):
    demand: tuple[tuple[str, int], ...]
    priority: int
    deadline: int | None
    gang: GangKey | None
    #: With the gang, these decide whose guarantee it has.
    tenant: tuple[str, str | None]


class Backfill(Plugin):
    api_version = 1
    extension_points = inseparable = {Point.PRE_FILTER, Point.FILTER, Point.POST_FILTER}
    args_type = BackfillArgs
    args: BackfillArgs

    def __init__(self, args: BackfillArgs, context: Context) -> None:
        super().__init__(args, context)
        self._holds = self.cluster.shared(Holds)
        self._pod_groups = self.cluster.shared(PodGroups)
        self._holds.wall_time = context.wall_time
        self._holds.on_release.append(self._wake_others)
        self._pod_groups.listeners.append(self._members_changed)
        self.inputs = (self._holds.signal,)
        # Gangs that would have got a hold, and until when each must go without.
        self._next_in_line: dict[GangKey, float] = {}

    def hints(self) -> Sequence[Hint]:
        room = Change.RESOURCES
        return [Hint(PODS, Change.DELETED | room), Hint(NODES, Change.ADDED | room)]

    def pre_filter(self, attempt: Attempt) -> None:
        holds, pod = self._holds, attempt.pod
        if (hold := holds.current) is None:
            return
        key = self.filter_key(pod)
        if holds.is_promised_room(pod, hold.member) != (key in hold.exempt):
            hold.exempt ^= {key}
            holds.signal.bump()
        elif key.deadline:
            # Whether it ends in time depends on the time.
            holds.signal.bump()

    def filter_key(self, pod: Pod) -> _Key:
        demand = tuple(item for item in demand_of(pod).items() if item[1])
        spec, tenant = pod.spec, (pod.namespace, pod.annotations.get(QUEUE_NAME))
        return _Key(demand, spec.priority, spec.active_deadline_seconds, gang_key(pod), tenant)

    def filter_column(self, key: _Key) -> Column | None:
        hold, cluster = self._holds.current, self.cluster
        if hold is None or key.gang == hold.gang or key.priority > hold.priority:
            return None
        if key in hold.exempt or (key.deadline and key.deadline <= self._seconds_to_spare(hold)):
            return None
        wanted = [(name, amount) for name, amount in key.demand if name in hold.columns]
        columns = [
            column
            for name, _ in wanted
            for column in (cluster.allocatable(name), cluster.requested(name), hold.columns[name])
        ]
        return cluster.derive(takes_held_room, [amount for _, amount in wanted], columns)

    def rejection(self, key: _Key, code: int) -> Status:
        return Status.unschedulable("node(s) had room held for a waiting gang")

    def withheld_from(self, pod: Pod) -> Held | None:
        may_be_let_in = pod.spec.active_deadline_seconds or self._holds.has_guarantee(pod)
        return None if may_be_let_in else Held(self._holds, pod.spec.priority)

    def reach(self, pod: Pod) -> float:
        """A gang that must wait its turn for the hold is woken when that comes."""
        return math.inf if gang_key(pod) is not None and self._may_hold(pod) else -math.inf

    def post_filter(self, attempt: Attempt, diagnosis: Diagnosis) -> Remedy | None:
        """Holds are for gangs, whose members get `preview_post_filter`."""
        return None

    def preview_post_filter(self, attempt: Attempt, diagnosis: Diagnosis) -> Remedy | None:
        key, group = gang_key(attempt.pod), attempt.group
        # A nomination that is still there means that preemption is under way.
        if key is None or group is None or group.is_spare or attempt.nominated_node:
            return None
        if diagnosis.pod_rejection:
            return None
        if not self._may_plan(key, attempt):
            hold = self._holds.current
            return Remedy(False, _HELD) if hold is not None and hold.gang == key else None
        if len(rows := diagnosis.resolvable_rows()):
            ranking = Ranking(self._holds, self._holds.end_of, NEVER, follows_priority=False)
            # Its own members, which the trial has placed, would be the cheapest to suppose gone.
            ranking = ranking.sparing(key, lambda pod: gang_key(pod) == key)
            leavers = Victims(self.cluster, attempt.pod, diagnosis, ranking)
            if (candidates := attempt.data.get(self)) is not None:
                candidates.resume(leavers)
            else:
                candidates = Candidates(self.context, attempt, self, leavers, rows)
            if (best := candidates.best()) is not None:
                return Remedy(True, _HELD, best.node_name, best.victims, self._hold, waits=True)
        if (hold := self._holds.current) is not None and hold.gang == key and not group.tree:
            self._holds.release()
        return None

    def readings(self) -> Iterator[Reading]:
        hold, text = self._holds.current, "Nodes on which room is held for a waiting gang."
        yield Reading("berth_backfill_held_nodes", text, {}, len(hold.nodes) if hold else 0)

    def tables(self) -> Iterator[Table]:
        rows = []
        if (hold := self._holds.current) is not None:
            left = hold.free_by - self.context.wall_time()
            seconds = max(0, round(left)) if left < math.inf else None
            rows.append({"gang": str(hold.gang), "nodes": hold.nodes, "free_in_seconds": seconds})
        yield Table("holds", rows)

    def _seconds_to_spare(self, hold: Hold) -> float:
        if hold.free_by == math.inf:
            return self.args.max_delay_seconds
        return hold.free_by - self.context.wall_time()

    def _may_hold(self, member: Pod) -> bool:
        hold = self._holds.current
        return hold is None or member.spec.priority > hold.priority or hold.gang == gang_key(member)

    def _may_plan(self, key: GangKey, attempt: Attempt) -> bool:
        hold, now = self._holds.current, self.context.now()
        if hold is not None and hold.gang == key:
            return now >= hold.planned_at + _REPLAN_SECONDS or not self._is_intact(hold)
        return now >= self._next_in_line.setdefault(key, -math.inf) and self._may_hold(attempt.pod)

    def _is_intact(self, hold: Hold) -> bool:
        return all(name in self.cluster.nodes for name in hold.nodes)

    def _hold(self, plan: Sequence[Planned]) -> None:
        holds, now, key = self._holds, self.context.now(), gang_key(plan[0].pod)
        assert key is not None
        hold = holds.current
        if hold is None or hold.gang != key:
            holds.release()
            hold = holds.current = Hold(key, min((each.pod for each in plan), key=rank))
            self.context.spawn(self._lapse_later(hold))
        before = hold.amounts
        last = max(holds.end_of(pod) for each in plan for pod in each.victims)
        hold.planned_at, hold.free_by = now, last if last < SOME_DAY else math.inf
        hold.cover(self.cluster, plan)
        holds.signal.bump()
        if any(by_node - hold.amounts.get(name, Counter()) for name, by_node in before.items()):
            holds.changed()

    async def _lapse_later(self, hold: Hold) -> None:
        limit = self.args.max_hold_seconds
        seconds: float = limit
        while not await self.context.wait(hold.ended, seconds):
            # A hold that is on course to be met is kept for as long as that takes.
            seconds = hold.free_by + _REPLAN_SECONDS - self.context.wall_time()
            if not 0 < seconds < math.inf:
                self._next_in_line[hold.gang] = self.context.now() + limit
                self._holds.release()
                await self.context.sleep(limit)
                self._wake_others()
                return

    def _members_changed(self, gang: Members) -> None:
        """A change of members voids the plan. A gang that still waits makes another at once."""
        if not gang.pending:
            self._next_in_line.pop(gang.key, None)
        if (hold := self._holds.current) is not None and hold.gang == gang.key:
            self._holds.release()

    def _wake_others(self) -> None:
        self.context.retry_rejected()
        gangs = filter(None, map(self._pod_groups.gangs.get, self._next_in_line))
        uids = [uid for gang in gangs for uid in gang.one_to_wake()]
        self.context.retry_in_turn(uids, self._may_hold)
