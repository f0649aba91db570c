"""Tries a group in one domain after another, until it fits or is known not to."""

from collections import Counter
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from berth.engine.actions.gang.areas import Area, Areas
from berth.engine.actions.gang.backtracking import Backtracking, Budget, Compute
from berth.engine.actions.gang.descent import Descent, Outcome
from berth.engine.actions.gang.goal import Goal
from berth.engine.actions.gang.prospects import Pause, Prospects, Steps, shape_of
from berth.engine.actions.gang.shortfall import crowding, shortfall
from berth.engine.actions.gang.tree import Branch, settle, tree_of
from berth.engine.actions.gang.trial import NO_ROOM, Culprit, Trial
from berth.engine.cycle.choosing import Chooser
from berth.engine.cycle.shortage import shortage_of
from berth.engine.cycle.state import CycleState, Domain
from berth.engine.decision import ErrorCode, Result
from berth.engine.failure import AttemptError, held
from berth.engine.queue.queued_pod import QueuedPodInfo
from berth.engine.queue.shortages import Shortage
from berth.framework.groups import Group
from berth.framework.points import Point
from berth.framework.status import Status
from berth.model.pod import Pod

_NO_DOMAIN = "no topology domain has enough nodes for it"
_TOO_FEW = "too few of its members are left"
_AT_THE_LIMIT = "the search reached its limit, so there may be a placement that it has not found"
_UNBORN = "its members that do not exist yet"
_SHAPES, _SURVEYS = 4, 32


class GangRefusal(NamedTuple):
    failure: AttemptError
    culprit: Culprit | None = None
    #: The node to hold for each member, by UID. None leaves their nominations as they are.
    nominations: Mapping[str, str] | None = None
    #: What to start once those nodes are held.
    actions: Sequence[Callable[[], None]] = ()
    #: By the member's UID.
    victims: Mapping[str, tuple[Pod, ...]] = {}


class GangSearch:
    """When `steps` ends, it has a `refusal`, or else `best` is complete and yet to be committed."""

    def __init__(
        self,
        chooser: Chooser,
        plugin: str,
        group: Group,
        members: Sequence[QueuedPodInfo],
        *,
        compute: Compute | None = None,
        may_evict: bool = True,
    ) -> None:
        """`compute` runs long work off the event loop. Without it, this is a dry run."""
        self._chooser = chooser
        self._is_dry_run, self._compute = compute is None, compute or _at_once
        self._may_evict = may_evict
        self.plugin = plugin
        self.group = group
        nominated_node = chooser.cluster.nominated_node
        members = sorted(members, key=lambda each: not nominated_node(each.pod.uid))
        #: Those that exist.
        self.members = [each for each in members if each.pod.uid not in group.unborn]
        #: None if the members are too few.
        self.root = tree_of(group, members)
        self._planned = self.root.all_members() if self.root else members
        self._needed = max(group.needed, self.root.size if self.root else 0)
        self.refusal: GangRefusal | None = None
        #: The trial that is under way, and the one that has come closest.
        self.trial: Trial | None = None
        self.best: Trial | None = None
        #: The plugins that refused each member, in any trial.
        self.refused_by: dict[QueuedPodInfo, set[str]] = {}
        #: How many placements were tried and undone.
        self.undone = 0
        #: The members that fit on no node whichever pods come or go, if the group needs them.
        self.stuck: dict[QueuedPodInfo, Sequence[str]] = {}
        #: The level of its topology at which it lacks room, as a clause, or "".
        self.shortfall = ""
        self._prospects = Prospects(chooser, group, self._planned)
        self._budget = Budget()
        #: The terminating pods that its trials suppose gone.
        self._leavers: Sequence[Pod] = ()
        self._chores: list[Callable[[], None]] = []
        #: The filters that had an opinion on any member.
        self.judges: set[str] = set()
        self.steps = self._run()

    @property
    def fitted(self) -> list[CycleState]:
        """The members that fitted with no pod leaving, in the best trial."""
        return [each.state for each in self.best.fitted] if self.best else []

    @property
    def is_at_limit(self) -> bool:
        """Whether it was refused though a placement may exist."""
        return self.refusal is not None and self._budget.was_spent and not self.shortfall

    @property
    def holds_room(self) -> bool:
        """Whether members are reserved, or victims supposed gone."""
        return self.trial is not None and bool(
            self.trial.placed or self.trial.remedies or self._leavers
        )

    def shortages(self) -> Iterator[Shortage]:
        """For the commonest shapes, room for those of them that the group cannot do without."""
        spare = len(self._planned) - self._needed
        by_shape = {shape_of(member): member for member in self._planned}
        level = self.group.tree.required if self.group.tree else None
        for shape, count in Counter(map(shape_of, self._planned)).most_common(_SHAPES):
            member, filtered = self._prospects.verdicts.get(shape, (by_shape[shape], None))
            plugins = filtered.plugins if filtered else ()
            if count > spare and (
                shortage := shortage_of(
                    self._chooser.cluster,
                    member,
                    None if filtered is None or filtered.is_narrowed else filtered,
                    pods=count - spare,
                    group=self.members,
                    domains=level.ids if level else None,
                    curable={p for p in plugins if self._prospects.may_be_cured(member, [p])},
                )
            ):
                yield shortage

    def _run(self) -> Steps:
        assert self.root is not None
        leavers = self._awaited_by_some() if self._may_evict else []
        yield from self._search(self.root, evicts=self._may_evict and not leavers)
        if self.best and self.best.is_complete and not self.best.remedies:
            return
        stuck = self._prospects.stuck()
        self.stuck = {each: stuck[each] for each in stuck if each.pod.uid not in self.group.unborn}
        refusal = self._refusal(self.best)
        if leavers:
            refusal = yield from self._plan_again(self.root, leavers, refusal)
        self.refusal = refusal._replace(actions=[*refusal.actions, *self._chores])

    def _awaited_by_some(self) -> list[Pod]:
        """The terminating pods, if room is held for some of the members that it needs, not all."""
        cluster = self._chooser.cluster
        nominated = sum(each.pod.uid in cluster.nominated for each in self._planned)
        if not 0 < nominated < self._needed:
            return []
        return [pod for pod, _ in cluster.placements.values() if pod.terminating]

    def _plan_again(
        self, root: Branch, leavers: list[Pod], refusal: GangRefusal
    ) -> Generator[Pause, None, GangRefusal]:
        """For members that came after the evictions, whose part of the room others would take."""
        present, self.best, self._leavers = self.best, None, leavers
        yield from self._search(root, evicts=True)
        plan, self.best, failure = self.best, present, refusal.failure
        if plan is None:
            return refusal
        if plan.is_complete and not plan.remedies:
            failure = failure.reworded(f"{self.group.name} waits for evicted pods to leave.")
        # This keeps the plan's nominations.
        failure.is_resolvable = True
        return _with_remedies(plan, failure)._replace(culprit=refusal.culprit)

    def _search(self, root: Branch, *, evicts: bool) -> Steps:
        """First with the room that is free, in each domain, and only then with evictions."""
        is_flat = self.group.tree is None
        if is_flat:
            # Most groups are of one shape, and for those no other order would do better.
            is_uniform = len(set(map(shape_of, self._planned))) == 1
            play = partial(self._in_order, evicts=is_uniform and evicts)
            if (yield from self._try(None, play)) or is_uniform:
                return
        yield from self._prospects.survey(self._planned)
        areas = Areas(self._chooser.cluster, self._prospects, self._prospects.kinds())
        settle(root, self.group, areas.kinds)
        is_uniform = len(root.offered) == 1 and all(len(b.alike_children()) < 2 for b in root)
        for area in areas.candidates(root, areas.everywhere, evicts=False, at_least_one=False):
            descend = partial(self._descend, root, area, areas, evicts=False)
            if not (is_flat and is_uniform) and (yield from self._try(area.domain, descend)):
                return
            backtrack = partial(self._backtrack, root, area, areas)
            if not is_uniform and (yield from self._try(area.domain, backtrack)):
                return
        self._note_refusals({kind.sample: kind.plugins for kind in root.offered})
        if any(branch.terms.required for branch in root):
            self.shortfall = shortfall(areas, root, areas.everywhere.rows)
        if not (self.shortfall or self._budget.was_spent):
            self.shortfall = crowding(root)
        if evicts:
            areas.allow_evictions()
        # PostFilter gets to see one failure, since it may cure more than a lack of room.
        for area in areas.candidates(root, areas.everywhere, evicts=evicts, at_least_one=True):
            descend = partial(self._descend, root, area, areas, evicts=evicts)
            if (yield from self._try(area.domain, descend)) or not evicts:
                return

    def _in_order(self, trial: Trial, *, evicts: bool) -> Steps:
        goal = trial.goal_for(self._planned)
        yield from trial.fill(goal, None, {}, evicts=evicts, counts=True)
        trial.is_complete = goal.is_met

    def _descend(
        self, root: Branch, area: Area, areas: Areas, trial: Trial, *, evicts: bool
    ) -> Steps:
        trial.on_move = areas.take
        counts = not (self.best or root.children)
        yield from Descent(trial, areas, counts=counts).run(root, area, evicts=evicts)

    def _backtrack(self, root: Branch, area: Area, areas: Areas, trial: Trial) -> Steps:
        def lacks_room_for_one_kind() -> Outcome:
            """A rule that the counts do not know may keep out even one kind by itself."""
            for kind, count in root.certain.most_common(_SHAPES):
                if self._prospects.may_be_cured(kind.sample, trial.judges):
                    continue
                mark, goal = (
                    trial.mark(),
                    Goal([m for m in self._planned if areas.kinds[m] is kind], count),
                )
                yield from trial.fill(goal, area.domain, {}, evicts=False, counts=False)
                trial.undo(mark)
                if not goal.is_met:
                    return True
            return False

        search = Backtracking(self.group, root, area, areas, self._prospects)
        yield from search.run(trial, self._budget, self._compute, lacks_room_for_one_kind)
        # It leaves nothing placed, and so says nothing of how many members fit.
        trial.is_cut_short = True

    def _try(self, domain: Domain | None, play: Callable[[Trial], Steps]) -> Outcome:
        """One trial. Returns whether the search is over."""
        trial = self.trial = self._new_trial(domain)
        fits = False
        try:
            trial.evict_victims()
            yield from play(trial)
            if trial.is_complete and not self._is_dry_run:
                trial.check_is_current()
            fits = trial.is_complete and not (trial.remedies or trial.leavers)
        finally:
            self.trial = None
            if self._is_dry_run or not fits:
                trial.rollback()
        if fits:
            self.best = trial
            return True
        if trial.needs_proof:
            yield from self._prove(trial)
        if trial.is_complete and not self._is_dry_run:
            trial.check_victims()
        self.undone += len(trial.placed) + 1
        self._note_refusals(trial.refused_by)
        self.judges |= trial.judges
        self._chores += trial.chores
        # What fits only if others leave says nothing about the room that there is now.
        is_final = trial.is_complete or trial.is_hopeless
        if not is_final:
            trial.report_furthest()
        if self.best is None or is_final or _comes_closer(trial, self.best):
            self.best = trial
        if not is_final:
            yield None
            yield from self._prospects.survey(list(trial.refused_by)[:_SURVEYS])
        return is_final

    def _new_trial(self, domain: Domain | None) -> Trial:
        return Trial(self._chooser, self.group, self._prospects, domain, self._leavers)

    def _prove(self, plan: Trial) -> Steps:
        proof = self.trial = self._new_trial(plan.domain)
        try:
            yield from proof.prove(plan)
            if proof.is_complete and not self._is_dry_run:
                proof.check_is_current()
        finally:
            self.trial = None
            proof.rollback()

    def _note_refusals(self, refused_by: dict[QueuedPodInfo, Sequence[str]]) -> None:
        for member, plugins in refused_by.items():
            self.refused_by.setdefault(member, set()).update(plugins)

    def _refusal(self, trial: Trial | None) -> GangRefusal:
        name = f"a spare member of {self.group.name}" if self.group.is_spare else self.group.name
        if trial is None or (culprit := trial.culprit) is None:
            problem = self.shortfall or (_NO_DOMAIN if trial is None else _TOO_FEW)
            return GangRefusal(_no_room(f"{name} does not fit: {problem}.", ()), nominations={})
        member, cause = culprit.state.pod.name, culprit.failure
        is_unborn = culprit.state.pod.uid in self.group.unborn
        if cause.code not in NO_ROOM:
            since = "" if self.group.is_spare else f", since its member {member} does"
            since = f", counting {_UNBORN}" if is_unborn else since
            failure = cause.reworded(f"{name} waits{since}: {cause}")
            if not cause.is_resolvable:
                return GangRefusal(failure, culprit)
            return _with_remedies(trial, failure)
        where = f" in {trial.domain.name}" if trial.domain else ""
        fitted = sum(each.state.pod.uid not in self.group.unborn for each in trial.fitted)
        needed = max(self._needed - len(self.group.unborn), fitted + 1)
        count = f"{fitted} of the {needed} members that it needs fit{where}"
        if is_unborn:
            count = f"there is too little room{where} for {_UNBORN}"
        elif self.group.unborn:
            count += f", beside {_UNBORN}"
        problem = f"does not fit: {count}"
        if self.shortfall:
            problem += f". {self.shortfall[0].upper()}{self.shortfall[1:]}"
        elif self._budget.was_spent:
            problem = f"is not placed: {_AT_THE_LIMIT}. At best, {count}"
        message = f"{name} {problem}. For {member}, {cause}"
        return _with_remedies(trial, _no_room(message, cause.plugins))


def _with_remedies(trial: Trial, failure: AttemptError) -> GangRefusal:
    culprit = trial.culprit
    if not trial.is_complete:
        return GangRefusal(failure, culprit, None if trial.is_draining else {})
    plan, remedies = trial.plan(), list(trial.remedies.values())
    # Evicting some pods is of no use until the others have left by themselves.
    waits = [each for each in remedies if each.waits]
    starts = dict.fromkeys(each.start for each in waits or remedies if each.start)
    actions = [partial(start, plan) for start in starts]
    if waits:
        return GangRefusal(failure.reworded(f"{failure} {waits[-1].message}"), culprit, {}, actions)
    nodes = {each.pod.uid: each.node_name for each in plan}
    return GangRefusal(failure, culprit, nodes, actions, {p.pod.uid: p.victims for p in plan})


def short_of_members(plugin: str, group: Group, holds: Sequence[tuple[Pod, Status]]) -> GangRefusal:
    """`holds` are the members that PreEnqueue holds, and why."""
    if not holds:
        # Nothing would wake it, so it is retried as after an error.
        message = f"{group.name} waits for a member that is being placed"
        code = ErrorCode.GROUP_ROLLED_BACK
        return GangRefusal(AttemptError(Result.ERROR, code, Point.GROUP, message))
    # A member that is held pulls the others in once it is free.
    pod, status = holds[-1]
    message = f"{group.name} waits for its member {pod.name}: {status.message}"
    return GangRefusal(held(Point.GROUP, plugin, Status.waiting("WaitingForGroupMembers", message)))


async def _at_once(work: Callable[[], int]) -> int:
    return work()


def _comes_closer(trial: Trial, best: Trial) -> bool:
    return bool(trial.culprit) and not trial.is_cut_short and len(trial.fitted) >= len(best.fitted)


def _no_room(message: str, plugins: Sequence[str]) -> AttemptError:
    code = ErrorCode.GROUP_UNAVAILABLE
    return AttemptError(Result.UNSCHEDULABLE, code, Point.GROUP, message, plugins)
