"""Chooses the domains in which to try a subgroup, and shares it out among narrower ones."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from math import inf

import numpy as np

from berth.engine.actions.gang.prospects import Kind, Prospects
from berth.engine.actions.gang.room import Layout, Parts, Room
from berth.engine.actions.gang.tree import Branch
from berth.engine.cycle.state import Domain
from berth.engine.queue.queued_pod import QueuedPodInfo
from berth.framework.groups import Level
from berth.state.cluster_state import ClusterState
from berth.state.kernel import Ints


@dataclass(eq=False)
class Area:
    """The part of one domain that is within a wider area, or else the whole cluster."""

    layout: Layout
    rows: Ints
    name: str = ""
    level: Level | None = None
    parent: "Area | None" = None

    @cached_property
    def domain(self) -> Domain | None:
        if self.level is None:
            return None
        return Domain(self.name, frozenset(map(self.layout.names.__getitem__, self.rows.tolist())))


class Areas:
    def __init__(
        self,
        cluster: ClusterState,
        prospects: Prospects,
        kinds: Mapping[QueuedPodInfo, Kind],
    ) -> None:
        self._cluster, self._prospects, self.kinds = cluster, prospects, kinds
        self.layout = Layout(cluster, prospects.width)
        self.everywhere = Area(self.layout, self.layout.rows)
        self._distinct = list(dict.fromkeys(kinds.values()))
        #: The room that is free, and that which would be if pods left, once that is asked for.
        self.room = Room(cluster, self.layout, self._distinct)
        self._emptied: Room | None = None

    def allow_evictions(self) -> None:
        """Call it while no member is placed."""
        samples = [kind.sample for kind in self._distinct]
        reach = max(each.profile.reach(each.pod) for each in samples)
        priority = max(each.pod.spec.priority for each in samples)
        rights = reach, inf if self._prospects.has_nominations else priority
        self._emptied = Room(self._cluster, self.layout, self._distinct, rights)

    def take(self, member: QueuedPodInfo, node_name: str, pods: int) -> None:
        for room in filter(None, [self.room, self._emptied]):
            room.take(self.kinds[member], node_name, pods)

    def candidates(
        self,
        branch: Branch,
        within: Area,
        *,
        evicts: bool,
        at_least_one: bool,
        gives_way: bool = True,
    ) -> Iterator[Area]:
        """Those that the counts allow, the best first. `at_least_one` adds the nearest miss.

        The best has room for the most members and the least to spare, which keeps large domains
        whole. A preferred level `gives_way` to wider ones, and nobody is evicted for its sake.
        """
        room, nearest = self._emptied if evicts and self._emptied else self.room, None
        for level in _levels_to_try(branch, evicts=evicts)[: None if gives_way else 1]:
            parts = Parts.whole(within.rows)
            if level is not None:
                parts, _ = self.layout.divide(parts, level, self.layout.pin(branch, level))
            is_confined = level is not None
            fits = room.copies(branch, parts, is_confined=is_confined) > 0
            fits &= room.pods(branch, parts) > 0
            order = self._ranking(branch, parts, is_confined=is_confined)
            for number in order[fits[order]]:
                at_least_one = False
                yield self._area(parts, number, level, within) if level else within
            if parts.size:
                nearest = self._area(parts, order[0], level, within) if level else within
        if at_least_one and nearest is not None:
            yield nearest

    def for_children(self, alike: Sequence[Branch], area: Area) -> list[Area]:
        """For each, where to look first, so that together they take few of the wider domains."""
        first = alike[0]
        levels = _narrower(first.levels, area)
        if (own := first.terms.preferred or first.terms.required) in levels:
            levels = levels[: levels.index(own)]
        if first.nodes or self._prospects.has_nominations:
            levels = ()
        return self._shares(
            partial(self.room.copies, first, is_ideal=True),
            _commonest(first),
            len(alike),
            area,
            levels,
            (),
        )

    def for_members(self, branch: Branch, area: Area, needed: int) -> dict[QueuedPodInfo, Area]:
        """The same for its own members. Neighbours by rank get the same area, or the next."""
        if self._prospects.has_nominations or not (levels := _narrower(branch.levels, area)):
            return {}
        by_kind: dict[Kind, list[QueuedPodInfo]] = {}
        for member in branch.members[:needed]:
            by_kind.setdefault(self.kinds[member], []).append(member)
        found: dict[QueuedPodInfo, Area] = {}
        near = self.layout.rows_of(branch.nodes)
        # The commonest kind chooses, and the others, such as a leader, join it.
        for kind, members in sorted(by_kind.items(), key=lambda each: -len(each[1])):
            areas = self._shares(partial(self._slots, kind), kind, len(members), area, levels, near)
            found |= zip(members, areas, strict=True)
            near = near or areas[0].rows[:1].tolist()
        return found

    def _slots(self, kind: Kind, parts: Parts) -> Ints:
        return parts.sums(self.room.slots(kind, parts.rows))

    def _shares(
        self,
        room_in: Callable[[Parts], Ints],
        kind: Kind,
        count: int,
        area: Area,
        levels: Sequence[Level],
        near: Sequence[int],
    ) -> list[Area]:
        """The roomiest domains are filled, and the rest goes to the tightest that will do."""
        if not levels:
            return [area] * count
        parts, _ = self.layout.divide(Parts.whole(area.rows), levels[0])
        room, found = room_in(parts), list[Area]()
        slots, is_near = self._slots(kind, parts), parts.sums(np.isin(parts.rows, near)) > 0
        while (left := count - len(found)) and room.any():
            number = np.lexsort([slots, room, -np.minimum(room, left), ~is_near, room == 0])[0]
            part, share = self._area(parts, number, levels[0], area), min(left, room[number])
            found += self._shares(room_in, kind, share, part, levels[1:], near)
            room[number] = 0
        return found + [area] * left

    def _ranking(self, branch: Branch, parts: Parts, *, is_confined: bool) -> Ints:
        """The numbers of the parts, the best first."""
        if parts.size < 2:
            return np.arange(parts.size)
        is_free = self.room.copies(branch, parts, is_confined=is_confined) > 0
        slots = self._slots(_commonest(branch), parts)
        # Pods have been evicted from a nominated domain already, and none must be from another.
        is_nominated = np.zeros(parts.size, np.bool_)
        if self._prospects.has_nominations:
            nodes = [self._prospects.promised_node(each.pod.uid) for each in branch.all_members()]
            is_nominated = parts.sums(np.isin(parts.rows, self.layout.rows_of(nodes))) > 0
        # The first row of each stands in for its name, so that ties go the same way every time.
        firsts = parts.rows[np.unique(parts.numbers, return_index=True)[1]]
        names = np.array([self.layout.names[row] for row in firsts.tolist()])
        pods = self.room.pods(branch, parts)
        spare, is_ideal = np.where(is_free, slots, -slots), is_free
        if any(each.terms.preferred for child in branch.children for each in child):
            is_ideal = self.room.copies(branch, parts, is_confined=True, is_ideal=True) > 0
        return np.lexsort([names, spare, -pods, ~is_ideal, ~is_free, ~is_nominated])

    def _area(self, parts: Parts, number: int, level: Level, within: Area) -> Area:
        rows = parts.rows[parts.numbers == number]
        node = self._cluster.nodes.get(self.layout.names[rows[0]])
        return Area(self.layout, rows, level.describe(node) if node else level.name, level, within)


def _commonest(branch: Branch) -> Kind:
    return branch.offered.most_common(1)[0][0]


def _levels_to_try(branch: Branch, *, evicts: bool) -> list[Level | None]:
    """The narrowest first. None stands for anywhere."""
    levels, required, preferred = list(branch.levels), branch.terms.required, branch.terms.preferred
    if preferred is None or evicts:
        return [required]
    wider = levels[: levels.index(preferred)][::-1] if preferred in levels else []
    if required is None:
        return [preferred, *wider, None]
    return (
        [preferred, *wider[: wider.index(required)], required] if required in wider else [required]
    )


def _narrower(levels: Sequence[Level], area: Area | None) -> Sequence[Level]:
    while area is not None:
        if area.level in levels:
            return levels[levels.index(area.level) + 1 :]
        area = area.parent
    return levels
