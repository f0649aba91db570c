"""Has a gang planned with stand-ins for its unborn members, and sends those to their room."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import ceil

from berth.framework import Context, Group, Pod, Subgroup, Table
from berth.framework.objects import format_amount
from berth_plugins.batch.gangs.finished import Finished
from berth_plugins.batch.gangs.objects import PodGroup
from berth_plugins.batch.gangs.pod_groups import Members, PodGroups
from berth_plugins.batch.gangs.terms import GangKey, find_group
from berth_plugins.batch.gangs.unborn import record
from berth_plugins.batch.gangs.unborn.cutting import Cutter
from berth_plugins.batch.gangs.unborn.min_resources import asked_by, fewest_for, min_resources
from berth_plugins.batch.gangs.unborn.record import Record, Seat, digest
from berth_plugins.batch.gangs.unborn.rooms import Rooms
from berth_plugins.batch.gangs.unborn.stand_ins import (
    MAX_STAND_INS,
    Templates,
    is_stand_in,
    missing,
)


@dataclass(eq=False)
class _Plan:
    stand_ins: Sequence[Pod]
    #: What they were made from.
    basis: Hashable = None
    is_bundled: bool = False
    #: How many members they stand for, or 0 if that is not known.
    pods: int = 0
    is_placed: bool = False


class Unborn:
    def __init__(self, context: Context, timeout: int) -> None:
        self._context, self._cluster, self._timeout = context, context.cluster, timeout
        self._finished = self._cluster.shared(Finished)
        self._templates = self._cluster.shared(Templates)
        self._cutter = self._cluster.shared(Cutter)
        self.rooms = self._cluster.shared(Rooms)
        self.rooms.serve(context)
        # Each waiting gang's last plan. Its stand-ins are nominated while victims leave.
        self._refused: dict[GangKey, _Plan] = {}
        self._cluster.shared(PodGroups).listeners.append(self._members_changed)

    def expected(self, gang: Members, pod: Pod) -> list[Pod]:
        """Stand-ins from the owner's templates, which count as the gang's waiting members."""
        if gang.placed or not (expected := self._templates.expected(pod)):
            return []
        present = [*{**gang.pending, pod.uid: pod}.values(), *self._finished.succeeded(gang.key)]
        return missing(expected, present)

    def complete(self, gang: Members, pod: Pod, group: Group | None) -> Group | None:
        """What to plan in place of the group. Raises `MalformedError`."""
        if (room := self.rooms.held.get(gang.key)) is not None:
            group = group or Group(f"gang {gang.key}", [pod], 1, is_spare=True)
            return replace(group, first_choices=room.nodes_for(group.members))
        if group is None or group.is_spare or gang.placed:
            return group
        if exact := list(filter(is_stand_in, group.members)):
            plan = _Plan(exact, pods=len(exact))
        else:
            group, plan = self._with_the_rest(gang, group)
        self.withdraw(gang.key, but={each.uid for each in plan.stand_ins})
        if not plan.stand_ins:
            return group
        return replace(
            group,
            unborn={each.uid for each in plan.stand_ins},
            on_failure=partial(self._failed, gang, group, plan),
            on_placed=partial(self._placed, gang, group, plan),
        )

    def withdraw(self, key: GangKey, but: Collection[str] = ()) -> None:
        """Give up what is nominated for a gang that is not placed."""
        for pod in plan.stand_ins if (plan := self._refused.get(key)) else ():
            if pod.uid not in but:
                self._context.nominate(pod, "")

    def group_deleted(self, key: GangKey) -> None:
        self.withdraw(key)
        self.rooms.end(key, "GroupDeleted")

    def has_to_record(self, pod: Pod) -> bool:
        return bool(self.rooms.led_by(pod) or pod.condition(record.CONDITION))

    async def record(self, pod: Pod) -> None:
        """Before any member is bound, so that no Berth sees the leader without its room."""
        if (room := self.rooms.led_by(pod)) is not None:
            await record.write(self._context.api, pod, room.record(), room.reason)
        elif pod.condition(record.CONDITION):
            await record.write(self._context.api, pod, Record(1, 0), "Replaced")

    def tables(self) -> Iterator[Table]:
        now = self._context.wall_time()
        rows = [
            {
                "gang": str(room.key),
                "leader": room.leader.key,
                "held": {name: format_amount(name, n) for name, n in sorted(room.amounts.items())},
                "nodes": len({seat.node for seat in room.seats.values()}),
                "on_nodes": sorted({seat.node for seat in room.seats.values()}),
                "seconds_left": max(round(room.until - now), 0),
            }
            for room in self.rooms.held.values()
        ]
        if rows:
            yield Table("unborn", rows)

    def _with_the_rest(self, gang: Members, group: Group) -> tuple[Group, _Plan]:
        if (source := self._pod_group(gang.key)) is None or not source.spec.min_resources:
            return group, _Plan(())
        ready = _ready(group.tree or Subgroup(members=group.members))
        whole = min_resources(source) - asked_by(self._finished.succeeded(gang.key))
        if not (ready and (rest := whole - asked_by(ready))):
            return replace(group, needed=max(group.needed, fewest_for(whole, ready))), _Plan(())
        ready.sort(key=_age)
        basis = frozenset(rest.items()), ready[0].uid, ready[0].spec.priority
        plan = self._refused.get(gang.key)
        if not (plan and plan.basis == basis and self._is_nominated(plan)):
            # Any other plan would now count what is nominated for the last one as taken.
            self.withdraw(gang.key)
            level = group.tree.required if group.tree else None
            # Once a bundle has failed, something that the cutter cannot count is in the way.
            bundles = plan is None or not plan.is_bundled
            cut = self._cutter.cut(ready, rest, level, bundles)
            plan = _Plan(cut.stand_ins, basis, cut.is_bundled, rest["pods"])
        tree = group.tree and replace(group.tree, members=[*group.tree.members, *plan.stand_ins])
        members = [*group.members, *plan.stand_ins]
        needed = max(group.needed, len(ready)) + len(plan.stand_ins)
        return replace(group, members=members, needed=needed, tree=tree), plan

    def _is_nominated(self, plan: _Plan) -> bool:
        return any(self._cluster.nominated_node(each.uid) for each in plan.stand_ins)

    def _failed(self, gang: Members, group: Group, plan: _Plan, message: str) -> None:
        if not plan.is_placed:
            self.withdraw(gang.key, but={each.uid for each in plan.stand_ins})
            self._refused[gang.key] = plan
            self._members_changed(gang)
            may_cut_finer = plan.is_bundled and not self._is_nominated(plan)
            for uid in gang.one_to_wake() if may_cut_finer else ():
                self._context.retry(uid)
        group.on_failure(message)

    def _members_changed(self, gang: Members) -> None:
        if gang.key in self._refused and not any(map(self._cluster.nominated_node, gang.pending)):
            self.withdraw(gang.key)
            if gang.bound or not gang.pending:
                del self._refused[gang.key]

    def _placed(self, gang: Members, group: Group, plan: _Plan) -> None:
        plan.is_placed, seats = True, dict[str, Seat]()
        each, more = divmod(plan.pods, len(plan.stand_ins))
        for number, pod in enumerate(plan.stand_ins):
            if (node_name := self._cluster.nominated_node(pod.uid)) and len(seats) < MAX_STAND_INS:
                requests = +Counter({**pod.requests, "pods": each + (number < more)})
                ports = [p for one in pod.spec.containers for p in one.ports if p.host_port]
                seats[pod.name] = Seat(node_name, dict(requests), tuple(ports))
            # The room's own stand-ins take over, which any Berth can build from the record.
            self._context.nominate(pod, "")
        self.withdraw(gang.key)
        self._refused.pop(gang.key, None)
        if seats and (members := [placement.pod for placement in gang.placed.values()]):
            until = ceil(self._context.wall_time()) + self._timeout_for(gang.key)
            written = Record(1, until, seats, tuple(map(digest, members)))
            self.rooms.open(gang.key, min(members, key=_age), written)
        group.on_placed()

    def _timeout_for(self, key: GangKey) -> int:
        own = (group := self._pod_group(key)) and group.spec.schedule_timeout_seconds
        return min(own, self._timeout) if type(own) is int and own > 0 else self._timeout

    def _pod_group(self, key: GangKey) -> PodGroup | None:
        found = find_group(self._cluster, key)
        return found[1] if found and isinstance(found[1], PodGroup) else None


def _ready(part: Subgroup) -> list[Pod]:
    """The members that could be placed now. Stand-ins take the place of the others."""
    own = [pod for pod in part.members if not pod.spec.scheduling_gates]
    below = [(each, _ready(each)) for each in part.subgroups]
    whole = sum(bool(pods) or not (e.needed or e.needed_subgroups) for e, pods in below)
    if len(own) < part.needed or whole < part.needed_subgroups:
        return []
    return own + [pod for _, pods in below for pod in pods]


def _age(pod: Pod) -> tuple[str, int, str]:
    return pod.metadata.creation_timestamp or "", len(pod.name), pod.name
