"""The room that is held for one gang, which shrinks as its members come."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Mapping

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
        self._coming: dict[str, tuple[str, Counter[str]]] = {}
        # By node: its seats, less the shares of the members that are being bound there.
        self._unclaimed: dict[str, Counter[str]] = {}
        for seat in self.seats.values():
            self._count(seat.node, seat.requests, 1)

    def record(self) -> Record:
        return Record(1, self.until, self.seats, tuple(sorted(self._members)) if self.seats else ())

    def is_behind(self, record: Record) -> bool:
        """Rooms only shrink."""
        return _total(record.seats) < self.amounts

    def has_seated(self, member: Pod) -> bool:
        return digest(member) in self._members

    def expect(self, uid: str, reserved: Placement | None) -> None:
        """Send no other member to the share of one that is being bound. None takes that back."""
        if (old := self._coming.pop(uid, None)) is not None:
            self._count(*old, 1)
        if reserved is not None and not self.has_seated(reserved.pod):
            self._coming[uid] = reserved.node_name, self._share_of(reserved.pod)
            self._count(*self._coming[uid], -1)

    def seat(self, member: Pod, node_name: str) -> list[str]:
        """Give up a member's share, on its own node first. Returns the seats that have changed."""
        self._members.add(digest(member))
        if (own := name_among(self.seats, member)) is not None:
            self._shrink(own, Counter(self.seats[own].requests))
            return [own] if self.seats else [own, *self.end("Whole")]
        asked, changed = Counter({**member.requests, "pods": 1}), []
        owed, counts_pods = asked & self.amounts, "pods" in self.amounts
        here = [name for name, seat in self.seats.items() if seat.node == node_name]
        for name in *here, *reversed(self.seats):
            if not owed:
                break
            if name in self.seats and (taken := owed & Counter(self.seats[name].requests)):
                owed -= taken
                self._shrink(name, taken)
                changed.append(name)
        # What is left may be no more than the rounding in its controller's sums.
        is_crumb = all(
            name in ("cpu", "memory") and left < asked[name] / 10
            for name, left in self.amounts.items()
        )
        is_whole = "pods" not in self.amounts if counts_pods else is_crumb
        return changed + self.end("Whole") if is_whole else changed

    def end(self, reason: str) -> list[str]:
        """Returns the seats that it had."""
        names, self.seats, self.amounts, self.reason = list(self.seats), {}, Counter(), reason
        return names

    def nodes_for(self, members: Iterable[Pod]) -> dict[str, str]:
        """By UID, where each had best go."""
        found, sent = {}, defaultdict[str, Counter[str]](Counter)
        # Members of one shape go on from the node that the last one took.
        rounds: dict[frozenset[tuple[str, int]], deque[str]] = {}
        for member in members:
            if (own := name_among(self.seats, member)) is not None:
                found[member.uid] = self.seats[own].node
                continue
            asked = self._share_of(member)
            if (shape := frozenset(asked.items())) not in rounds:
                rounds[shape] = deque(self._unclaimed if len(rounds) < _MAX_SHAPES else ())
            nodes = rounds[shape]
            while nodes and not asked + sent[nodes[0]] <= self._unclaimed[nodes[0]]:
                nodes.popleft()
            # With free room beside it, a seat may take a member that is larger.
            found[member.uid] = nodes[0] if nodes else next(iter(self.seats.values())).node
            sent[found[member.uid]] += asked
        return found

    def _shrink(self, name: str, taken: Counter[str]) -> None:
        seat = self.seats[name]
        self.amounts -= taken
        self._count(seat.node, taken, -1)
        if left := Counter(seat.requests) - taken:
            self.seats[name] = replace(seat, requests=dict(left))
        else:
            del self.seats[name]

    def _count(self, node_name: str, amounts: Mapping[str, int], sign: int) -> None:
        left = self._unclaimed.setdefault(node_name, Counter())
        left.update({name: sign * amount for name, amount in amounts.items()})
        if not any(left.values()):
            del self._unclaimed[node_name]

    def _share_of(self, member: Pod) -> Counter[str]:
        asked = {**member.requests, "pods": 1}
        return Counter({name: n for name, n in asked.items() if name in self.amounts})


def _total(seats: Mapping[str, Seat]) -> Counter[str]:
    total = Counter[str]()
    for seat in seats.values():
        total.update(seat.requests)
    return total
