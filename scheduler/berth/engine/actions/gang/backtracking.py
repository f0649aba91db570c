"""The search that finds a placement if there is one: a kernel proposes, and the filters judge."""

from collections import Counter
from collections.abc import Awaitable, Callable, Generator
from dataclasses import dataclass

import numpy as np

from berth.engine.actions.gang import packing_kernel as kernel
from berth.engine.actions.gang.areas import Area, Areas
from berth.engine.actions.gang.packing_kernel import BUDGET, DEPTH, UNTRIED
from berth.engine.actions.gang.prospects import Kind, Mask, Pause, Prospects, Steps
from berth.engine.actions.gang.tree import Branch
from berth.engine.actions.gang.trial import Mark, Trial
from berth.engine.cycle.results import Deferred
from berth.engine.queue.queued_pod import QueuedPodInfo
from berth.framework.groups import Group
from berth.framework.points import Point
from berth.state.kernel import Ints

Compute = Callable[[Callable[[], int]], Awaitable[int]]

# Visits to nodes: about a millisecond's worth, which is not worth handing to a worker.
_AT_ONCE = 100_000
_LEAST_SHARE = 2 * _AT_ONCE
# Above this, sums of a resource could overflow.
_MOST_DEMAND = 2**61


@dataclass
class Budget:
    """What one search may spend, over all its domains."""

    visits: int = 60_000_000
    #: Placements that the filters are asked about, beyond one for each member.
    checks: int = 3000
    #: Whether some domain was left undecided.
    was_spent: bool = False


class Backtracking:
    """It evicts nobody, and heeds no level that a subgroup only prefers."""

    def __init__(
        self, group: Group, root: Branch, area: Area, areas: Areas, prospects: Prospects
    ) -> None:
        self._area, self._areas, self._prospects = area, areas, prospects
        self._kinds = list(root.offered)
        self._branches = list(root)
        self._members, members = self._member_table(group)
        self._rows, node_tables = self._node_tables(area.rows)
        room, is_open, domains, self._classes = node_tables
        needs = _matrix([areas.room.needs[kind] for kind in self._kinds], room.shape[1])
        each = needs[members[:, kernel.KIND]][::-1]
        demand = np.cumsum(each * (each.sum(axis=0, dtype=float) < _MOST_DEMAND), axis=0)[::-1]
        least = np.minimum.accumulate(each)[::-1]
        tables = members, self._branch_table(), needs, is_open, domains, demand, least
        self._room = room
        self._tables = [np.ascontiguousarray(table, np.int64) for table in tables]
        self._choices = np.full(len(members), UNTRIED, np.int64)
        self._progress = np.zeros(2, np.int64)
        #: For each member that has been checked, the trial before it, and its choice.
        self._checked: list[tuple[Mark, int]] = []
        #: Members that were refused, and may fit once the later ones are placed.
        self._put_off: set[int] = set()

    def run(
        self,
        trial: Trial,
        budget: Budget,
        compute: Compute,
        is_hopeless: Callable[[], Generator[Pause, None, bool]],
    ) -> Steps:
        """`is_hopeless` is asked once, if the filters refuse what the kernel has found."""
        share = self._progress[BUDGET] = max(budget.visits // 2, _LEAST_SHARE)
        budget.checks += len(self._members)
        is_first = True
        while (result := (yield from self._advance(trial, compute))) == kernel.FOUND:
            if (failed := (yield from self._check(trial, budget))) is None:
                trial.is_complete = True
                break
            if trial.is_hopeless or budget.checks <= 0:
                break
            if is_first:
                is_first = False
                # Some rule tells nodes apart that the kernel takes for equal.
                self._classes = np.arange(len(self._rows))
                self._undo(trial, 0)
                if (yield from is_hopeless()):
                    return
            self._choices[failed + 1 :], self._progress[DEPTH] = UNTRIED, failed
        budget.visits -= share - int(self._progress[BUDGET])
        is_decided = trial.is_complete or trial.is_hopeless or result == kernel.EXHAUSTED
        budget.was_spent |= not is_decided
        if not trial.is_complete:
            self._undo(trial, 0)

    def _advance(self, trial: Trial, compute: Compute) -> Generator[Pause, None, int]:
        def advance() -> int:
            width = max(len(self._branches), len(self._spares))
            fresh = [self._room.copy(), np.zeros((kernel.SCRATCH_ROWS, width), np.int64)]
            state = [self._classes, self._spares, self._choices, self._progress]
            return kernel.advance(*self._tables, *fresh, *state)

        later = max(0, self._progress[BUDGET] - _AT_ONCE)
        self._progress[BUDGET] -= later
        results = [advance()]
        self._progress[BUDGET] += later
        if results[-1] == kernel.OUT_OF_BUDGET and later:

            async def work() -> None:
                results.append(await compute(advance))

            self._undo(trial, 0)
            yield trial.begin(self._members[0]), Deferred(work, Point.GROUP, "the gang's search")
        return results[-1]

    def _check(self, trial: Trial, budget: Budget) -> Generator[Pause, None, int | None]:
        """Place the members as the kernel has. Returns the one whose choice must change, if any."""
        choices = self._choices[: self._progress[DEPTH]].tolist()
        pairs = zip(self._checked, choices, strict=False)
        same = next((n for n, ((_, old), new) in enumerate(pairs) if old != new), len(choices) - 1)
        self._undo(trial, min(same, len(self._checked)))
        for number in range(len(self._checked), len(choices)):
            self._checked.append((trial.mark(), choices[number]))
            if (yield from self._place(trial, number, budget)):
                continue
            member = self._members[number]
            if trial.is_hopeless or not self._prospects.may_be_cured(member, trial.judges):
                return number
            self._put_off.add(number)
        waiting = sorted(self._put_off)
        while waiting:
            refused = []
            for number in waiting:
                refused += [] if (yield from self._place(trial, number, budget)) else [number]
            if len(refused) == len(waiting):
                return len(choices) - 1
            waiting = refused
        return None

    def _place(self, trial: Trial, number: int, budget: Budget) -> Generator[Pause, None, bool]:
        if (choice := self._choices[number]) == len(self._rows):
            return True
        budget.checks -= 1
        node = self._areas.layout.names[self._rows[choice]]
        return (yield from trial.place_on(self._members[number], node, self._area.domain))

    def _undo(self, trial: Trial, keep: int) -> None:
        if keep < len(self._checked):
            trial.undo(self._checked[keep][0])
        del self._checked[keep:]
        self._put_off = {each for each in self._put_off if each < keep}

    def _member_table(self, group: Group) -> tuple[list[QueuedPodInfo], Ints]:
        """Each confined subgroup's members stand together, and the hardest to place go first."""
        kinds, roles = self._areas.kinds, {role: n for n, role in enumerate(group.roles)}
        room, rows = self._areas.room, self._area.rows
        numbers = {kind: number for number, kind in enumerate(self._kinds)}
        supply = np.maximum(room.free[:, rows].sum(axis=1, dtype=float), 1)

        def ease(kind: Kind) -> tuple[float, int]:
            share = (room.needs[kind] / supply).max(initial=0)
            return np.count_nonzero(room.slots(kind, rows)) / max(share, 1e-12), numbers[kind]

        eases = {kind: ease(kind) for kind in self._kinds}
        lines = []
        for number, branch in enumerate(self._branches):
            is_confined = number > 0 and branch.terms.required is not None
            hardest = min(map(eases.__getitem__, branch.offered), default=(0, 0))
            for member in branch.members:
                kind, role = kinds[member], roles.get(group.role_of(member.pod), len(roles))
                order = hardest if is_confined else eases[kind], number, eases[kind], role
                lines.append((order, member, (numbers[kind], number, role)))
        lines.sort(key=lambda each: each[0])
        table = [(*line[2], n > 0 and line[2] == lines[n - 1][2]) for n, line in enumerate(lines)]
        counts = Counter(line[kernel.ROLE] for line in table)
        spares = [counts[number] - group.roles[role] for role, number in roles.items()]
        self._spares = np.array(
            [*spares, len(table), len(table) - self._branches[0].size], np.int64
        )
        return [line[1] for line in lines], _matrix(table, 4)

    def _branch_table(self) -> Ints:
        numbers = {branch: number for number, branch in enumerate(self._branches)}
        parents = {child: numbers[branch] for branch in self._branches for child in branch.children}
        table = [
            (
                parents.get(branch, -1),
                self._levels.index(level) if (level := branch.terms.required) else -1,
                self._areas.layout.pin(branch, level) if level else 0,
                len(branch.members) - branch.needed,
                len(branch.children) - branch.needed_children,
            )
            for branch in self._branches
        ]
        return _matrix(table, 5)

    def _node_tables(self, rows: Ints) -> tuple[Ints, tuple[Ints, Mask, Ints, Ints]]:
        """The nodes that could take a member, with equal ones side by side, the fullest first."""
        room, layout = self._areas.room, self._areas.layout
        self._levels = list(dict.fromkeys(filter(None, (b.terms.required for b in self._branches))))
        is_open = np.array([room.slots(kind, rows) > 0 for kind in self._kinds])
        rows, is_open = rows[is_open.any(axis=0)], is_open[:, is_open.any(axis=0)]
        domains = _matrix([layout.ids(level)[rows] for level in self._levels], len(rows))
        traits = np.vstack([domains, np.packbits(is_open, axis=0)])
        classes = np.unique(traits, axis=1, return_inverse=True)[1].reshape(-1)
        free = room.free[:, rows]
        order = np.lexsort([*free[::-1], classes])
        return rows[order], (
            free.T[order],
            is_open[:, order],
            domains[:, order],
            classes[order].astype(np.int64),
        )


def _matrix(lines: object, width: int) -> Ints:
    table = np.array(lines, np.int64)
    return table.reshape(len(table), width)
