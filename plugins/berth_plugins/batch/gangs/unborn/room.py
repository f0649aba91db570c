"""The room that is held for one gang, which shrinks as its members come."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Mapping
from itertools import chain, islice

from msgspec.structs import replace

from berth.framework import Placement, Pod
from berth_plugins.batch.gangs.terms import GangKey
from berth_plugins.batch.gangs.unborn.record import Record, Seat, digest
from berth_plugins.batch.gangs.unborn.stand_ins import name_among

WAITING = "WaitingForMembers"
_MAX_SHAPES = 16


class Room:
    def __init__(self, key: GangKey, leader: Pod, record: Record) -> None:
        self.key, self.leader, self.until = key, leader, record.until
        self.seats = dict(record.seats)
        #: Of all its seats.
        self.amounts = _total(self.seats)
        #: Why it is held, or is no longer.
        self.reason = WAITING
        self._members = set(record.members)

    def record(self) -> Record:
        return Record(1, self.until, self.seats, tuple(sorted(self._members)) if self.seats else ())

    def is_behind(self, record: Record) -> bool:
        """Rooms only shrink."""
        return _total(record.seats) < self.amounts

    def has_seated(self, member: Pod) -> bool:
        return digest(member) in self._members

    def seat(self, member: Pod, node_name: str) -> list[str]:
        """Give up a member's share, on its own node first. Returns the seats that have changed."""
        self._members.add(digest(member))
        if (own := name_among(self.seats, member)) is not None:
            self.amounts -= Counter(self.seats.pop(own).requests)
            return [own] if self.seats else [own, *self.end("Whole")]
        asked, changed = Counter({**member.requests, "pods": 1}), []
        owed, counts_pods = asked & self.amounts, "pods" in self.amounts
        here = [name for name, seat in self.seats.items() if seat.node == node_name]
        for name in dict.fromkeys(chain(here, reversed(self.seats))):
            if not owed:
                break
            if taken := owed & (had := Counter(self.seats[name].requests)):
                owed, self.amounts = owed - taken, self.amounts - taken
                self.seats[name] = replace(self.seats[name], requests=dict(had - taken))
                if had == taken:
                    del self.seats[name]
                changed.append(name)
        # What is left may be no more than the rounding in its controller's sums.
        is_crumb = all(
            n in ("cpu", "memory") and 10 * x < asked[n] for n, x in self.amounts.items()
        )
        is_whole = "pods" not in self.amounts if counts_pods else is_crumb
        return changed + self.end("Whole") if is_whole else changed

    def end(self, reason: str) -> list[str]:
        """Returns the seats that it had."""
        names, self.seats, self.amounts, self.reason = list(self.seats), {}, Counter(), reason
        return names

    def nodes_for(self, members: Iterable[Pod], placed: Iterable[Placement]) -> dict[str, str]:
        """By UID, where each had best go. `placed` are those that are on their way to a node."""
        found, others = {}, []
        for member in members:
            if (own := name_among(self.seats, member)) is not None:
                found[member.uid] = self.seats[own].node
            else:
                others.append(member)
        if not others:
            return found
        left = defaultdict[str, Counter[str]](Counter)
        for seat in self.seats.values():
            left[seat.node].update(seat.requests)
        for member, node_name in placed:
            left[node_name] -= self._share_of(member)
        # Members of one shape go on from the node that the last one took.
        rounds: dict[frozenset[tuple[str, int]], deque[str]] = {}
        for member in others:
            asked = self._share_of(member)
            if (shape := frozenset(asked.items())) not in rounds:
                rounds[shape] = deque(left if len(rounds) < _MAX_SHAPES else islice(left, 1))
            nodes = rounds[shape]
            while len(nodes) > 1 and not asked <= left[nodes[0]]:
                nodes.popleft()
            found[member.uid] = nodes[0]
            left[nodes[0]] -= asked
        return found

    def _share_of(self, member: Pod) -> Counter[str]:
        return Counter({name: n for name, n in member.requests.items() if name in self.amounts})


def _total(seats: Mapping[str, Seat]) -> Counter[str]:
    total = Counter[str]()
    for seat in seats.values():
        total.update(seat.requests)
    return total
