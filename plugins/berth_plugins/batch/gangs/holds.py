"""The room that is held for waiting pods and gangs, and when placed pods are expected to end."""

import asyncio
import math
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

import numpy as np

from berth.framework import Cluster, Column, Placement, Planned, Pod, Signal, kernel
from berth.framework.kernels import Ints
from berth.framework.objects import NOT_STARTED, start_time
from berth_plugins.batch.gangs.contenders import DEVICES, Shape, demand_of
from berth_plugins.batch.gangs.terms import GangKey, gang_key
from berth_plugins.upstream.dynamic_resources.extended import ClassResources

# Later than any date. A pod that runs to completion is likelier to end than a server is.
SOME_DAY, UNLIKELY, NEVER = 2**41, 2**42, 2**43


@dataclass(eq=False)
class Hold:
    #: The gang, or the pod's UID.
    name: GangKey | str
    #: One of the least important.
    member: Pod
    #: The pod that has its record.
    bearer: Pod
    #: The date on which it began.
    since: float
    #: When it began, and then when a pod that it waits for last ended, by the engine's clock.
    advanced_at: float
    #: When its nodes were last chosen, and the number of that plan among all holds'.
    planned_at: float = 0.0
    plan_number: int = 0
    #: The date by which the room should be free, or infinity.
    free_by: float = math.inf
    #: The UIDs of the pods that must end, and whether some are servers.
    awaited: set[str] = field(default_factory=set)
    awaits_servers: bool = False
    #: The pools whose other contenders must wait until it ends.
    pools: set[Hashable] = field(default_factory=set)
    #: By resource, the amount that is held on each node.
    amounts: dict[str, Counter[str]] = field(default_factory=dict)
    #: The shapes whose last attempts were those of pods that may use the room, such as its own.
    exempt: set[Shape] = field(default_factory=set)
    ended: asyncio.Future[None] = field(default_factory=asyncio.Future)

    @property
    def priority(self) -> int:
        return self.member.spec.priority

    @property
    def nodes(self) -> list[str]:
        return list(self.amounts["pods"])

    def cover(self, cluster: Cluster, plan: Sequence[Planned]) -> None:
        classes = cluster.shared(ClassResources).classes
        self.amounts = {}
        for pod, node_name, _ in plan:
            demand, node = demand_of(pod), cluster.nodes[node_name]
            served = classes.keys() & demand.keys()
            demand[DEVICES] += sum(
                demand[each] for each in served if not node.allocatable.get(each)
            )
            for resource, amount in demand.items():
                if amount:
                    self.amounts.setdefault(resource, Counter())[node_name] += amount


class Holds:
    """They are shared by all profiles."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        #: By `Hold.name`, the oldest first.
        self.current: dict[GangKey | str, Hold] = {}
        self.signal = Signal()
        #: Called when room is given up.
        self.on_release: list[Callable[[], None]] = []
        self.on_end: Callable[[Hold], None] = lambda hold: None
        #: Whether a guarantee lets a pod take the room that is held for another.
        self.is_promised_room: Callable[[Pod, Pod], bool] = lambda pod, member: False
        #: Whether one ever might.
        self.has_guarantee: Callable[[Pod], bool] = lambda pod: False
        self.wall_time: Callable[[], float] = lambda: 0.0
        self._columns: dict[tuple[tuple[Hold, ...], str], Column | None] = {}
        # For pods with a deadline and no start time yet.
        self._placed_at: dict[str, float] = {}
        cluster.follow_committed(self._placed_changed)
        # A node's row may pass to another.
        cluster.follow_nodes(lambda old, new: self.redraw() if self.current else None)

    def release(self, name: GangKey | str) -> None:
        if (hold := self.current.pop(name, None)) is not None:
            hold.ended.set_result(None)
            self.on_end(hold)
            self.changed()

    def changed(self) -> None:
        self.redraw()
        for callback in self.on_release:
            callback()

    def redraw(self) -> None:
        self._columns.clear()
        self.signal.bump()

    def ahead_of(self, pod: Pod) -> list[Hold]:
        """Those whose room it must leave. Of two holders of one priority, the later yields."""
        found, is_holder, names = [], False, (pod.uid, gang_key(pod))
        for hold in self.current.values():
            if hold.name in names:
                is_holder = True
            elif hold.priority >= pod.spec.priority + is_holder:
                found.append(hold)
        return found

    def column(self, holds: tuple[Hold, ...], resource: str) -> Column | None:
        """How much these hold on each node, or None if nothing."""
        if (key := (holds, resource)) not in self._columns:
            cluster, column = self._cluster, None
            if held := [each.amounts[resource] for each in holds if resource in each.amounts]:
                values, column = np.zeros_like(cluster.zeros.values), cluster.new_column()
                for name, amount in sum(held, Counter[str]()).items():
                    if (node := cluster.nodes.get(name)) is not None:
                        values[node.row] = amount
                column.fill(values)
            self._columns[key] = column
        return self._columns[key]

    def end_of(self, pod: Pod) -> int:
        """A date, or one of the ranks that come after all dates."""
        spec, owner = pod.spec, pod.metadata.controller
        if pod.terminating:
            with suppress(ValueError):
                return int(
                    datetime.fromisoformat(pod.metadata.deletion_timestamp or "").timestamp()
                )
        if spec.active_deadline_seconds:
            started: float = start_time(pod)
            if started == NOT_STARTED:
                started = self._placed_at.get(pod.uid, self.wall_time())
            return min(math.ceil(started + spec.active_deadline_seconds), SOME_DAY)
        if owner is not None and owner.kind in ("DaemonSet", "Node"):
            return NEVER
        return UNLIKELY if spec.restart_policy == "Always" else SOME_DAY

    def is_replica_of_a_server(self, pod: Pod) -> bool:
        return pod.metadata.controller is not None and self.end_of(pod) == UNLIKELY

    def _placed_changed(self, old: Placement | None, new: Placement | None) -> None:
        if new is not None and new.pod.spec.active_deadline_seconds:
            self._placed_at.setdefault(new.pod.uid, self.wall_time())
        elif new is None and old is not None:
            self._placed_at.pop(old.pod.uid, None)


@dataclass(frozen=True)
class Held:
    """The room that is kept from pods of one priority, by resource."""

    holds: Holds
    priority: int

    def __call__(self, resource: str) -> Column | None:
        ahead = (each for each in self.holds.current.values() if each.priority >= self.priority)
        return self.holds.column(tuple(ahead), resource)


@kernel
def takes_held_room(params: Ints, store: Ints, columns: Ints, out: Ints) -> None:
    """For each resource: the request, and the columns allocatable, requested and held."""
    out[:] = 0
    for index in range(params.size):
        allocatable, requested = store[columns[3 * index]], store[columns[3 * index + 1]]
        held = store[columns[3 * index + 2]]
        for row in range(out.size):
            out[row] |= (held[row] > 0) & (
                requested[row] + held[row] + params[index] > allocatable[row]
            )
