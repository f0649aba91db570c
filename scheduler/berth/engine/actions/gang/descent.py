"""Places a tree of subgroups from the top down, each in the first area that takes it."""

from collections.abc import Generator, Hashable
from itertools import islice

from berth.engine.actions.gang.areas import Area, Areas
from berth.engine.actions.gang.goal import Goal
from berth.engine.actions.gang.prospects import Pause, Steps
from berth.engine.actions.gang.tree import Branch
from berth.engine.actions.gang.trial import Trial
from berth.engine.cycle.state import Domain

Outcome = Generator[Pause, None, bool]


class Descent:
    """It never moves a subgroup to make room for a later one. `Backtracking` does."""

    def __init__(self, trial: Trial, areas: Areas, *, counts: bool) -> None:
        self._trial, self._areas, self._counts = trial, areas, counts
        #: The branches that are whole, with their areas.
        self._whole: dict[Branch, Area] = {}
        #: The tries that have failed, and so will while the placed members stay.
        self._failed: dict[Hashable, None] = {}

    def run(self, root: Branch, area: Area, *, evicts: bool) -> Steps:
        trial = self._trial
        if not root.children:
            goal = trial.goal_for(root.members, at_least=root.needed)
            trial.is_complete = yield from self._fill_members(root, area, goal, evicts=evicts)
        elif (yield from self._fill(root, area, evicts=evicts)):
            for may_evict in (False, True) if evicts else (False,):
                yield from self._add_more(evicts=may_evict)
            trial.is_complete = trial.goal_for([]).is_met

    def _place(
        self, branch: Branch, within: Area, *, evicts: bool, gives_way: bool = True
    ) -> Outcome:
        trial = self._trial
        for may_evict in (False, True) if evicts else (False,):
            # A failure needs a member that was refused, for its message and for PostFilter.
            needs_one = may_evict == evicts and (evicts or trial.culprit is None)
            areas = self._areas.candidates(
                branch,
                within,
                evicts=may_evict,
                at_least_one=needs_one and gives_way,
                gives_way=gives_way,
            )
            for area in areas:
                if (key := (branch.likeness, area.rows.tobytes(), may_evict)) in self._failed:
                    continue
                mark, whole, failed = trial.mark(), len(self._whole), len(self._failed)
                if (yield from self._fill(branch, area, evicts=may_evict)):
                    return True
                trial.undo(mark)
                self._whole = dict(islice(self._whole.items(), whole))
                while len(self._failed) > failed:
                    self._failed.popitem()
                self._failed[key] = None
                if trial.is_hopeless:
                    return False
        return False

    def _fill(self, branch: Branch, area: Area, *, evicts: bool) -> Outcome:
        self._whole[branch] = area
        # Those that are tied to a domain go first, and a launcher that may go anywhere last.
        if not (yield from self._fill_children(branch, area, evicts=evicts)):
            return False
        goal = Goal(branch.members, branch.needed)
        return (yield from self._fill_members(branch, area, goal, evicts=evicts))

    def _fill_children(self, branch: Branch, area: Area, *, evicts: bool) -> Outcome:
        lacking = branch.needed_children - sum(not each.size for each in branch.children)
        for alike in branch.alike_children():
            tried = alike[: max(lacking, 0)] if alike[0].size else []
            for child, first in zip(
                tried, self._areas.for_children(tried, area) if tried else (), strict=True
            ):
                if not (yield from self._place_near(child, first, area, evicts=evicts)):
                    if child.is_needed or self._trial.is_hopeless:
                        return False
                    break
                lacking -= 1
        return lacking <= 0

    def _place_near(self, branch: Branch, first: Area, widest: Area, *, evicts: bool) -> Outcome:
        while first is not widest and first.parent is not None:
            if (yield from self._place(branch, first, evicts=False, gives_way=False)):
                return True
            first = first.parent
        return (yield from self._place(branch, widest, evicts=evicts))

    def _fill_members(self, branch: Branch, area: Area, goal: Goal, *, evicts: bool) -> Outcome:
        first = self._areas.for_members(branch, area, goal.needed) if not goal.is_met else {}
        choices = {member: _widening(each, area) for member, each in first.items()}
        yield from self._trial.fill(goal, area.domain, choices, evicts=evicts, counts=self._counts)
        return goal.is_met

    def _add_more(self, *, evicts: bool) -> Steps:
        """Members and subgroups beyond the tree's minimums, until the group has its own."""
        trial, done = self._trial, 0
        while done < len(self._whole) and not trial.is_hopeless:
            branch, area = next(islice(self._whole.items(), done, None))
            done += 1
            placed = {each.state.queued for each in trial.placed}
            goal = trial.goal_for([each for each in branch.members if each not in placed])
            if goal.is_met:
                return
            yield from trial.fill(goal, area.domain, {}, evicts=evicts, counts=True)
            for child in (each for each in branch.children if each not in self._whole):
                if any(map(trial.goal_for([]).wants, child.all_members())):
                    yield from self._place(child, area, evicts=evicts)


def _widening(first: Area, widest: Area) -> list[Domain | None]:
    domains = []
    while first is not widest and first.parent is not None:
        domains.append(first.domain)
        first = first.parent
    return domains
