"""One try at placing a group's members, in a transaction."""

from collections import Counter
from collections.abc import Callable, Generator, Hashable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from berth.engine.actions.gang.goal import Goal
from berth.engine.actions.gang.prospects import Pause, Prospects, Steps, shape_of
from berth.engine.binding import hooks
from berth.engine.binding.binder import Reservation
from berth.engine.cycle.choosing import Chooser
from berth.engine.cycle.membership import group_of
from berth.engine.cycle.results import Deferred, Findings, Placed, Unschedulable
from berth.engine.cycle.state import CycleState, Domain
from berth.engine.decision import ErrorCode, Result
from berth.engine.failure import AttemptError
from berth.engine.profile.profile import PostFilters
from berth.engine.queue.queued_pod import QueuedPodInfo, QueueState
from berth.framework.diagnosis import Remedy
from berth.framework.groups import Group, Planned
from berth.framework.points import Point
from berth.model.pod import Pod
from berth.state.transaction import Transaction

NO_ROOM = (ErrorCode.NODE_UNAVAILABLE, ErrorCode.NO_NODES)


class Culprit(NamedTuple):
    """A member that found no node."""

    state: CycleState
    failure: AttemptError
    findings: Findings


class Mark(NamedTuple):
    checkpoint: int
    placed: int


class Trial:
    def __init__(
        self,
        chooser: Chooser,
        group: Group,
        prospects: Prospects,
        domain: Domain | None,
        leavers: Sequence[Pod] = (),
    ) -> None:
        """Once `evict_victims` is called, it supposes that the `leavers` have gone too."""
        self._chooser = chooser
        self._cluster = chooser.cluster
        self._group = group
        self._prospects = prospects
        self.domain, self.leavers = domain, leavers
        self.transaction = Transaction(chooser.cluster)
        # Apart from the members, so that other pods can be shown the victims during a pause.
        self._evictions = Transaction(chooser.cluster)
        self.placed: list[Reservation] = []
        self.remedies: dict[CycleState, Remedy] = {}
        self.chores: list[Callable[[], None]] = []
        #: The last one.
        self.culprit: Culprit | None = None
        #: The plugins that refused each member that was tried.
        self.refused_by: dict[QueuedPodInfo, Sequence[str]] = {}
        self.judges: set[str] = set()
        #: Whether the room that an earlier attempt made is still being vacated.
        self.is_draining = False
        #: Whether members that might have fitted were left untried.
        self.is_cut_short = False
        self.is_complete = False
        #: Told of each member that takes room on a node, and with -1 gives it back.
        self.on_move: Callable[[QueuedPodInfo, str, int], None] = lambda member, node, pods: None
        # By UID, the nodes to try first, in place of the members' nominations.
        self._planned: dict[str, str] = {}
        # The most members that fitted before a part was undone, and who stopped them.
        self._furthest: tuple[list[Reservation], Culprit | None] = [], None

    @property
    def is_hopeless(self) -> bool:
        """Whether no other domain, and no eviction, should be tried."""
        if self.is_draining or self.culprit is None:
            return self.is_draining
        failure = self.culprit.failure
        return not (failure.code is ErrorCode.NODE_UNAVAILABLE or failure.is_resolvable)

    @property
    def needs_proof(self) -> bool:
        """A later member's victim may be a pod that an earlier member must run beside."""
        if not self.is_complete or any(each.waits for each in self.remedies.values()):
            return False
        return any(state is not self.placed[0].state for state in self.remedies)

    @property
    def fitted(self) -> list[Reservation]:
        """The members that fit with no pod leaving."""
        with_remedy = (n for n, each in enumerate(self.placed) if each.state in self.remedies)
        return self.placed[: next(with_remedy, None)]

    def plan(self) -> list[Planned]:
        victims = {state: remedy.victims for state, remedy in self.remedies.items()}
        states = (each.state for each in self.placed)
        return [Planned(each.pod, each.node_name, victims.get(each, ())) for each in states]

    def goal_for(self, members: Sequence[QueuedPodInfo], at_least: int = 0) -> Goal:
        """What the group as a whole still lacks, to be taken from these members."""
        group, roles = self._group, +Counter(self._group.roles)
        if roles:
            roles -= Counter(group.role_of(each.state.pod) for each in self.placed)
        return Goal(members, max(group.needed - len(self.placed), at_least), roles, group.role_of)

    def begin(self, member: QueuedPodInfo) -> CycleState:
        state = self._chooser.begin(member)
        state.group = self._group
        return state

    def fill(
        self,
        goal: Goal,
        domain: Domain | None,
        narrower: Mapping[QueuedPodInfo, Sequence[Domain | None]],
        *,
        evicts: bool,
        counts: bool,
    ) -> Steps:
        """Place the goal's members in a domain. Each first tries its `narrower` ones, in order.

        It stops once the goal cannot be met, unless it `counts` the members that fit.
        """
        is_doomed, before = False, -1
        # A member may fit only beside one that comes after it.
        while not (goal.is_met or is_doomed or before == len(self.placed)):
            before, may_stop = len(self.placed), not (evicts or counts)
            is_doomed = yield from self._round(
                goal, domain, narrower, evicts=False, may_stop=may_stop
            )
        if evicts and not (goal.is_met or self.is_hopeless):
            yield from self._round(goal, domain, {}, evicts=True, may_stop=True)

    def place_on(
        self, member: QueuedPodInfo, node_name: str, domain: Domain | None
    ) -> Generator[Pause, None, bool]:
        """On that node or not at all."""
        mark, self._planned[member.pod.uid] = self.mark(), node_name
        state, result = yield from self._place(member, domain, evicts=False)
        if result is not None:
            self._blame(state, result)
        elif state.node_name != node_name:
            self.undo(mark)
        yield None
        return len(self.placed) > mark.placed

    def mark(self) -> Mark:
        return Mark(self.transaction.checkpoint(), len(self.placed))

    def undo(self, mark: Mark) -> None:
        if self.culprit and len(self.placed) > len(self._furthest[0]):
            self._furthest = self.fitted, self.culprit
        self.transaction.rollback(mark.checkpoint)
        del self.placed[mark.placed :]
        if self.remedies:
            kept = {each.state for each in self.placed}
            self.remedies = {state: each for state, each in self.remedies.items() if state in kept}
            self.restore_victims()
            self.evict_victims()

    def report_furthest(self) -> None:
        """Once it has failed and been rolled back, stand for the moment at which most fitted."""
        if len(self._furthest[0]) > len(self.fitted):
            self.placed, self.culprit = self._furthest

    def prove(self, plan: "Trial") -> Steps:
        """Place the members of a plan that has been rolled back, with all of its victims gone."""
        self.remedies = plan.remedies
        self._planned = {each.pod.uid: each.node_name for each in plan.plan()}
        self.evict_victims()
        waiting, before = [each.state for each in plan.placed], -1
        while before < len(self.placed):
            before, tried, waiting = len(self.placed), waiting, []
            for planned in tried:
                state, result = yield from self._place(planned.queued, planned.domain, evicts=False)
                if result is not None:
                    self._blame(state, result)
                    waiting.append(planned)
                yield None
        self.is_complete = plan.is_complete = not waiting
        if waiting:
            plan.culprit = self.culprit
            plan.refused_by |= self.refused_by

    def evict_victims(self) -> None:
        for victim in *self.leavers, *self._victims():
            self._evictions.evict(victim)

    def restore_victims(self) -> None:
        self._evictions.rollback()

    def rollback(self) -> None:
        self.transaction.rollback()
        self.restore_victims()

    def check_is_current(self) -> None:
        """Raises `AttemptError` if what has changed since it began leaves its plan in vain."""
        is_intact = all(
            state.queued.place is not QueueState.NOWHERE
            and state.queued.pod.spec.priority == state.pod.spec.priority
            and state.node_name in self._cluster.nodes
            for state in (each.state for each in self.placed)
        )
        if not (is_intact and self._still_suffices()):
            raise self._outdated("a member or a node")

    def check_victims(self) -> None:
        """The same once it is rolled back, if a victim's gang has gained a member meanwhile."""
        victims = self._victims()
        # A plan that waits for some pods to end evicts nobody.
        if victims and not any(each.waits for each in self.remedies.values()):
            state = next(iter(self.remedies))
            if any(each.companions(state.pod, victims) for each in state.profile.keepers):
                raise self._outdated("a victim's gang")

    def _victims(self) -> list[Pod]:
        return [pod for each in self.remedies.values() for pod in each.victims]

    def _outdated(self, cause: str) -> AttemptError:
        message = f"{self._group.name} is tried again, since {cause} changed meanwhile"
        return AttemptError(Result.ERROR, ErrorCode.GROUP_ROLLED_BACK, Point.GROUP, message)

    def _still_suffices(self) -> bool:
        """Members that were running when it began may have left."""
        if not self.placed:
            return True
        last = self.placed[-1].state
        try:
            found = group_of(last.pod, last.profile)
        except AttemptError:
            return False
        if found is None or (group := found[1]).is_spare:
            return True
        # This group's plugin does not count the members that are only reserved.
        members = {pod.uid for pod in group.members}
        are_members = all(each.state.pod.uid in members for each in self.placed)
        return group.needed <= len(self.placed) and are_members

    def _round(
        self,
        goal: Goal,
        domain: Domain | None,
        narrower: Mapping[QueuedPodInfo, Sequence[Domain | None]],
        *,
        evicts: bool,
        may_stop: bool,
    ) -> Generator[Pause, None, bool]:
        """Try each member that is left. Returns whether the goal is now out of reach."""
        # For each shape that found no node, whether that is final.
        refused: dict[Hashable, bool] = {}
        full: set[tuple[Hashable, Domain | None]] = set()
        lost: Counter[str] = Counter()
        members, goal.left, is_doomed = goal.left, [], False
        for member in members:
            is_lost: bool | None = refused.get(shape_of(member)) if refused else None
            if is_lost is None and not self.is_draining and goal.wants(member):
                if is_doomed:
                    self.is_cut_short = not evicts
                    return True
                for each in [*narrower.get(member, ()), domain]:
                    if each is not domain and full and (shape_of(member), each) in full:
                        continue
                    state, result = yield from self._place(member, each, evicts=evicts)
                    if result is None:
                        break
                    full.add((shape_of(member), each))
                if result is None:
                    goal.count(member)
                else:
                    self._blame(state, result)
                    is_nominated = state.nominated_node and state.pod.uid in self._cluster.nominated
                    self.is_draining = evicts and bool(is_nominated)
                    is_lost = may_stop and (evicts or self._is_final(member, result.failure))
                    # Only the filters are known to treat members of one shape alike.
                    if result.failure.code in NO_ROOM and not result.findings.is_narrowed:
                        refused[shape_of(member)] = is_lost
                yield None
                if is_lost is None:
                    continue
            goal.left.append(member)
            if is_lost:
                lost[goal.role_of(member.pod)] += 1
                is_doomed = not goal.can_do_without(lost)
        return is_doomed

    def _blame(self, state: CycleState, result: Unschedulable) -> None:
        self.culprit = Culprit(state, result.failure, result.findings)
        self.refused_by[state.queued] = result.failure.plugins

    def _is_final(self, member: QueuedPodInfo, failure: AttemptError) -> bool:
        # The room that it lacks may be held for another member, who then goes elsewhere.
        if failure.code not in NO_ROOM or self._prospects.has_nominations:
            return False
        return not self._prospects.may_be_cured(member, failure.plugins)

    def _place(
        self, member: QueuedPodInfo, domain: Domain | None, *, evicts: bool
    ) -> Generator[Pause, None, tuple[CycleState, Unschedulable | None]]:
        state = self.begin(member)
        state.domain = domain
        uid, transaction = state.pod.uid, self.transaction
        first_choice = self._planned.get(uid) or self._prospects.promised_node(uid)
        post_filters = state.profile.member_post_filter if evicts else []
        result = yield from self._choose(state, first_choice, post_filters)
        if (
            isinstance(result, Unschedulable)
            and (remedy := result.remedy)
            and remedy.nominated_node
        ):
            self.culprit = self.culprit or Culprit(state, result.failure, result.findings)
            self.remedies[state] = remedy
            for victim in remedy.victims:
                self._evictions.evict(victim)
            result = yield from self._choose(state, remedy.nominated_node, [])
        if isinstance(result, Unschedulable):
            return state, result
        state.node_name, checkpoint = result.node_name, transaction.checkpoint()
        transaction.place(state.pod, state.node_name)
        transaction.on_rollback(partial(hooks.unreserve, state, self._cluster.on_error))
        if (failure := hooks.reserve(state)) is not None:
            transaction.rollback(checkpoint)
            return state, Unschedulable(failure, result.findings)
        self.placed.append(Reservation(state, result))
        self.on_move(member, state.node_name, 1)
        transaction.on_rollback(partial(self.on_move, member, state.node_name, -1))
        return state, None

    def _choose(
        self, state: CycleState, nominated_node: str, post_filters: PostFilters
    ) -> Generator[Pause, None, Placed | Unschedulable]:
        while isinstance(
            result := self._chooser.choose(state, nominated_node, post_filters), Deferred
        ):
            yield state, result
            state.resume()
        if isinstance(result, Unschedulable):
            self.chores += [partial(each, ()) for each in result.chores]
        self.judges.update(result.findings.evaluated.get(Point.FILTER, ()))
        return result
