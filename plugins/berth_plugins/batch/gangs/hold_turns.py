"""Whose turn it is to hold room in each pool, and when a hold ends."""

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import count
from typing import Annotated

from msgspec import Meta

from berth.framework import Args, Cluster, Context, Placement, Planned, Pod
from berth_plugins.batch.gangs.contenders import Contender, Contenders, Shape, pool_of
from berth_plugins.batch.gangs.hold_records import HoldRecords
from berth_plugins.batch.gangs.holds import SOME_DAY, UNLIKELY, Hold, Holds
from berth_plugins.batch.gangs.pod_groups import Members, PodGroups
from berth_plugins.batch.gangs.terms import GangKey, gang_key
from berth_plugins.batch.gangs.unborn.stand_ins import is_stand_in
from berth_plugins.common.counters import count_down

#: How often a holder chooses its nodes again, and how late a pod or a contender may be.
GRACE_SECONDS = 30.0


class BackfillArgs(Args, frozen=True):
    #: The longest deadline that may use held room while nobody knows when that will be free.
    max_delay_seconds: Annotated[int, Meta(ge=0)] = 300
    #: A hold that is not met lapses after this, and its owner then goes without for as long.
    max_hold_seconds: Annotated[int, Meta(ge=1, le=2**31)] = 3600
    #: One that waits for servers lapses sooner, once no pod that it waits for has ended for this.
    max_server_wait_seconds: Annotated[int, Meta(ge=1, le=2**31)] = 300
    #: How many pools of nodes may have a hold at once.
    max_holds: Annotated[int, Meta(ge=1, le=64)] = 8


class HoldTurns:
    """Get it from `cluster.shared`. Each profile with Backfill must `enrol`."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._holds, self._pod_groups = cluster.shared(Holds), cluster.shared(PodGroups)
        self._contenders = Contenders()
        self._profiles: dict[str, tuple[Context, BackfillArgs]] = {}
        #: The gangs and the shapes of pod whose holds have lapsed, while they must go without.
        self._resting: set[GangKey | Shape] = set()
        self._serials = count()
        self.plans = 0
        self._pending: Counter[Hashable] = Counter()
        #: The first two sizes of pod that the queue has had since it was last empty.
        self._sizes: set[Hashable] = set()
        self._records = HoldRecords(cluster)
        self._holds.on_end = lambda hold: self._erase_record(hold.bearer)
        self._holds.on_release.append(self._call_next)
        self._pod_groups.listeners.append(self._members_changed)
        cluster.follow_pending(self._pending_changed)
        cluster.follow_committed(self._placed_changed)

    def enrol(self, context: Context, args: BackfillArgs) -> None:
        self._profiles[context.scheduler_name] = context, args

    def resume(self) -> None:
        """Hold what the pods' records say. Call it once the cluster is loaded."""
        for pod, record in self._records.take_found() if self._records.found else ():
            (context, args), key = self._profile_of(pod), gang_key(pod)
            contender, gang = (
                self.contender(pod, key or pod.uid),
                key and self._pod_groups.gangs.get(key),
            )
            members = gang.unplaced() if gang else [pod]
            lapses_at = max(record.since + args.max_hold_seconds, record.free_by or 0)
            is_open = (
                self._is_open(contender.pool, pod) and contender.name not in self._holds.current
            )
            if not (members and is_open and context.wall_time() < lapses_at):
                self._erase_record(pod)
                continue
            hold = self._begin(contender, members)
            record.fill(hold)
            hold.pools.add(contender.pool)
            # The attempt that every pod gets after a start is no occasion to move it.
            hold.planned_at = context.now() + 1 - GRACE_SECONDS if hold.nodes else -math.inf
            self._contenders.add(contender)
            self._holds.redraw()

    def contender(self, pod: Pod, name: GangKey | str, seconds_queued: float = 0.0) -> Contender:
        known = self._contenders.by_name.get(name)
        queued_at = self._profile_of(pod)[0].now() - seconds_queued
        age = pod.metadata.creation_timestamp or "", queued_at, next(self._serials)
        rank = (-pod.spec.priority, *(known.rank[1:] if known else age))
        return Contender(name, pod, pool_of(self._cluster, pod), rank)

    def is_resting(self, contender: Contender) -> bool:
        return contender.likeness in self._resting

    def has_peers(self, pod: Pod) -> bool:
        """Whether other pods of its size are waiting."""
        return self._pending[_size_of(pod)] > 1

    def has_turn(self, contender: Contender) -> bool:
        return self._is_open_to(contender) and self._contenders.is_first(contender)

    def gang_has_turn(self, key: GangKey, member: Pod) -> bool:
        if key in self._holds.current or key in self._resting:
            return key in self._holds.current
        if (known := self._contenders.by_name.get(key)) is not None:
            return self.has_turn(known)
        return self._is_open(pool_of(self._cluster, member), member)

    def wait(self, contender: Contender) -> None:
        self._contenders.add(contender)
        if self._is_open_to(contender):
            self._call_next()

    def hold(self, contender: Contender, plan: Sequence[Planned]) -> None:
        holds, name = self._holds, contender.name
        context, args = self._profile_of(contender.pod)
        self._contenders.add(contender)
        hold = holds.current.get(name) or self._begin(contender, [each.pod for each in plan])
        before, self.plans = hold.amounts, self.plans + 1
        hold.cover(self._cluster, plan)
        awaited = [pod for each in plan for pod in each.victims]
        last = max(map(holds.end_of, awaited), default=context.wall_time())
        hold.planned_at, hold.plan_number = context.now(), self.plans
        hold.free_by = last if last < SOME_DAY else math.inf
        hold.awaited, hold.awaits_servers = {pod.uid for pod in awaited}, last >= UNLIKELY
        hold.pools |= {contender.pool, *(pool_of(self._cluster, e.pod) for e in plan if e.victims)}
        self._records.note(context, hold)
        lesser = [each for each in holds.current.values() if each.priority < hold.priority]
        rivals = [each for each in lesser if each.pools & hold.pools]
        if lesser and not rivals and len(holds.current) > args.max_holds:
            rivals = [min(reversed(lesser), key=lambda each: each.priority)]
        for each in rivals:
            holds.release(each.name)
        if any(by_node - hold.amounts.get(name, Counter()) for name, by_node in before.items()):
            holds.changed()
        else:
            holds.redraw()
            self._call_next()

    def give_up(self, contender: Contender, blocker: Hold | None, plans_before: int) -> None:
        """For one that found no nodes to hold. A gang may have found some since, elsewhere."""
        own = self._holds.current.get(contender.name)
        if own is not None and own.plan_number > plans_before:
            return
        if blocker is None or blocker.ended.done():
            self._leave(contender.name)
            return
        blocker.pools.add(contender.pool)
        self._contenders.add(contender)
        self._holds.release(contender.name)
        self._call_next()

    def note_failure(self, pod: Pod, *, lacks_room: bool) -> None:
        """One that waits for something else, such as its quota, would idle nodes in vain."""
        for name in pod.uid, gang_key(pod):
            known = self._contenders.by_name.get(name) if name else None
            if known is not None and (known.called_at is not None or not lacks_room):
                self._leave(known.name)

    def _begin(self, contender: Contender, members: Sequence[Pod]) -> Hold:
        context, name = self._profile_of(contender.pod)[0], contender.name
        member = min(members, key=lambda pod: pod.spec.priority)
        bearer = next((p for p in (contender.pod, *members) if not is_stand_in(p)), member)
        hold = self._holds.current[name] = Hold(
            name, member, bearer, context.wall_time(), context.now()
        )
        context.spawn(self._lapse_later(hold, contender.likeness))
        return hold

    def _erase_record(self, bearer: Pod) -> None:
        self._records.erase(self._profile_of(bearer)[0], bearer)

    def _profile_of(self, pod: Pod) -> tuple[Context, BackfillArgs]:
        return self._profiles.get(pod.spec.scheduler_name) or next(iter(self._profiles.values()))

    def _is_open_to(self, contender: Contender) -> bool:
        # Among pods of one size, none can overtake another.
        if not isinstance(contender.name, GangKey) and len(self._sizes) < 2:
            return False
        return self._is_open(contender.pool, contender.pod)

    def _is_open(self, pool: Hashable, pod: Pod) -> bool:
        ahead = [h for h in self._holds.current.values() if h.priority >= pod.spec.priority]
        has_space = len(ahead) < self._profile_of(pod)[1].max_holds
        return has_space and all(pool not in each.pools for each in ahead)

    def _call_next(self) -> None:
        """Wake each tenant's oldest contender for an open pool. The queue orders the tenants."""
        firsts: dict[Hashable, Contender] = {}
        for each in self._contenders.heads():
            if each.name in self._holds.current or not self._is_open_to(each):
                each.called_at = None
            elif each.tenant not in firsts or each.rank < firsts[each.tenant].rank:
                firsts[each.tenant] = each
        if not firsts:
            return
        context = next(iter(self._profiles.values()))[0]
        called: dict[str, Contender] = {}
        for each in firsts.values():
            if each.called_at is None:
                each.called_at = context.now()
            elif context.now() > each.called_at + GRACE_SECONDS:
                # It is gated, and must not keep the others waiting.
                self._contenders.remove(each.name)
                context.spawn(self._call_next_soon())
            called |= dict.fromkeys(self._uids_of(each.name), each)
        context.retry_in_turn(called, lambda pod: self._is_open_to(called[pod.uid]))

    async def _call_next_soon(self) -> None:
        self._call_next()

    def _uids_of(self, name: GangKey | str) -> list[str]:
        if not isinstance(name, GangKey):
            return [name]
        return gang.one_to_wake() if (gang := self._pod_groups.gangs.get(name)) else []

    def _leave(self, name: GangKey | str) -> None:
        was_first = self._contenders.remove(name)
        if name in self._holds.current:
            self._holds.release(name)
        elif was_first:
            self._call_next()

    async def _lapse_later(self, hold: Hold, likeness: GangKey | Shape) -> None:
        context, args = self._profile_of(hold.member)
        limit = context.now() + hold.since + args.max_hold_seconds - context.wall_time()
        while True:
            ends_at = limit
            if hold.awaits_servers:
                ends_at = min(limit, hold.advanced_at + args.max_server_wait_seconds)
            seconds = ends_at - context.now()
            if hold.free_by < math.inf:
                # A hold that is on course to be met is kept for as long as that takes.
                seconds = max(seconds, hold.free_by + GRACE_SECONDS - context.wall_time())
            if seconds < 1e-3:
                break
            if await context.wait(hold.ended, min(seconds, args.max_server_wait_seconds)):
                return
        if not hold.ended.done():
            self._resting.add(likeness)
            self._leave(hold.name)
            await context.sleep(args.max_hold_seconds)
            self._resting.discard(likeness)
            for uid in self._uids_of(hold.name):
                context.retry(uid)

    def _members_changed(self, gang: Members) -> None:
        """A change of members voids the plan. A gang that still waits makes another at once."""
        if gang.waiting:
            self._holds.release(gang.key)
        else:
            self._leave(gang.key)

    def _pending_changed(self, old: Pod | None, new: Pod | None) -> None:
        if new is not None:
            self._pending[_size_of(new)] += 1
        if old is not None:
            count_down(self._pending, _size_of(old))
            self._leave(old.uid)
        if not self._pending:
            self._sizes.clear()
        elif new is not None and len(self._sizes) < 2:
            self._sizes.add(_size_of(new))
            if len(self._sizes) == 2:
                self._call_next()

    def _placed_changed(self, old: Placement | None, new: Placement | None) -> None:
        if old is None and new is not None:
            self._leave(new.pod.uid)
        elif new is None and old is not None:
            for hold in self._holds.current.values():
                if old.pod.uid in hold.awaited:
                    hold.advanced_at = self._profile_of(hold.member)[0].now()


def _size_of(pod: Pod) -> Hashable:
    return frozenset(pod.requests.items()), pod.spec.resource_claims
