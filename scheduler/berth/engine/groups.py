"""Takes groups out of the queue, one transaction at a time, and ends them."""

from collections.abc import Callable, Hashable

from berth.engine.barrier import Barrier, tell_failure
from berth.engine.commit import Committer, blockers_for
from berth.engine.cycle import Cycle
from berth.engine.decision import ErrorCode, Result
from berth.engine.entry import Entry, Place
from berth.engine.failure import AttemptError, held
from berth.engine.queue import SchedulingQueue
from berth.engine.transaction import Outcome, Transaction
from berth.engine.trial import Tools, shape_of
from berth.engine.wakeups import Blocker
from berth.framework.groups import Group
from berth.framework.points import Point
from berth.framework.status import Status, StepAside
from berth.model.pod import Pod

# A larger group backs off before it is tried again, and repeats its reason on a few members only.
_SMALL_GROUP = 64

#: The members that PreEnqueue holds, and why.
_Holds = list[tuple[Pod, Status]]


class Groups:
    """Since only one holds room before it is known to fit, no two can deadlock."""

    def __init__(
        self,
        tools: Tools,
        queue: SchedulingQueue,
        committer: Committer,
        work_aside: Callable[[Cycle, StepAside, Callable[[], None]], None],
    ) -> None:
        self._tools = tools
        self._queue = queue
        self._committer = committer
        self._work_aside = work_aside
        self._open: tuple[Transaction, Entry] | None = None
        self._is_aside = False
        self._retries_before = 0
        self._postponed: list[str] = []
        self._barriers: dict[str, Barrier] = {}

    @property
    def has_the_floor(self) -> bool:
        """Whether other pods must wait for the open transaction."""
        return self._open is not None and (not self._is_aside or self._open[0].is_exclusive)

    def begin(self, entry: Entry, plugin: str, group: Group) -> None:
        """For the member that the queue has just given out."""
        if self._open is not None:
            self._postponed.append(entry.pod.uid)
            self._queue.put_back(entry, [])
            return
        members, holds = self._ready_members(entry, group)
        is_ready, nominated_node = len(members) >= group.needed, self._tools.cluster.nominated_node
        if not is_ready and any(nominated_node(pod.uid) for pod, _ in holds):
            # Another member's victims are being deleted. It is retried when that is done.
            self._queue.put_back(entry, [])
            return
        # From here on they all hear of changes, and none can be given out a second time.
        for member in members:
            if member is not entry:
                self._queue.take(member)
        transaction = Transaction(self._tools, plugin, group, members)
        self._retries_before = self._queue.retries
        if is_ready:
            self._open = transaction, entry
        else:
            self._refuse(transaction, entry, Outcome(short_of_members(plugin, group, holds)))

    def step(self) -> bool:
        """Try the next member. False if the transaction is waiting."""
        if self._open is None or self._is_aside:
            return False
        transaction, first = self._open
        try:
            if (request := next(transaction.steps)) is not None:
                self._is_aside = True
                transaction.was_seen |= not transaction.is_exclusive
                self._work_aside(*request, self._come_back)
            return True
        except StopIteration:
            outcome = transaction.outcome
        except AttemptError as failure:
            outcome = Outcome(failure)
        self._open = None
        if outcome is None:
            self._commit(transaction)
        else:
            self._refuse(transaction, first, outcome)
        for uid in self._postponed:
            self._queue.retry(uid)
        self._postponed.clear()
        return True

    def interrupt(self) -> None:
        if self._open is not None:
            self._open[0].steps.close()
            self._open = None

    def _come_back(self) -> None:
        self._is_aside = False

    def _ready_members(self, first: Entry, group: Group) -> tuple[list[Entry], _Holds]:
        ready: list[Entry] = []
        holds: _Holds = []
        for pod in group.members:
            entry = self._queue.entries.get(pod.metadata.uid)
            if entry is first:
                ready.append(entry)
            elif entry is not None and entry.place is not Place.IN_FLIGHT:
                if (status := self._queue.hold_on(entry)) is None:
                    ready.append(entry)
                else:
                    holds.append((pod, status))
        return ready, holds

    def _commit(self, transaction: Transaction) -> None:
        group, cycles = transaction.group, transaction.placed
        uids = [cycle.pod.uid for cycle in cycles]
        barrier = Barrier(group, uids, self._barriers.get(group.name), self._forget)
        self._barriers.setdefault(group.name, barrier)
        for cycle in cycles:
            cycle.barrier = barrier
        placed = {cycle.entry for cycle in cycles}
        for entry in transaction.members:
            if entry not in placed and entry.place is Place.IN_FLIGHT:
                self._queue.put_back(entry, [])
                self._queue.retry(entry.pod.uid)
        self._tools.intake.publish([cycle.pod for cycle in cycles], transaction.ended_nominations)
        for cycle in cycles:
            self._committer.permit(cycle)

    def _forget(self, barrier: Barrier) -> None:
        if self._barriers.get(barrier.group.name) is barrier:
            del self._barriers[barrier.group.name]

    def _refuse(self, transaction: Transaction, first: Entry, outcome: Outcome) -> None:
        failure, culprit, intake = outcome.failure, outcome.culprit, self._tools.intake
        members = [each for each in transaction.members if each.place is not Place.NOWHERE]
        # If undoing its trial woke pods, two groups could wake each other for ever.
        woke_others = transaction.was_seen or self._queue.retries != self._retries_before
        backs_off = woke_others or transaction.undone > _SMALL_GROUP
        if outcome.nominations is not None:
            for entry in members:
                intake.nominate(entry.pod, outcome.nominations.get(entry.pod.uid, ""))
        for action in outcome.actions:
            try:
                action()
            except Exception as error:
                self._tools.on_error(error)
        tell_failure(transaction.group, str(failure), self._tools.on_error)
        speakers = {shape_of(entry): entry for entry in reversed(members)}
        spokesmen = {first, *speakers.values(), *transaction.refused_by}
        for entry in members:
            cycle = self._tools.new_cycle(entry)
            told = (
                failure.code,
                failure.condition,
                self._tools.cluster.nominated_node(entry.pod.uid),
            )
            blockers = self._blockers(transaction, entry, failure, speaks=entry in spokesmen)
            is_news = entry in spokesmen or entry.changed_in_flight or entry.told != told
            if len(members) > _SMALL_GROUP and not is_news:
                self._queue.put_back(entry, blockers)
                continue
            entry.told, cycle.decision.group = told, transaction.group.name
            cycle.adopt_findings(culprit, (outcome.victims or {}).get(entry.pod.uid, ()))
            self._committer.fail(cycle, failure, blockers, backs_off=backs_off)
        if members and len(members) < len(transaction.members):
            # The reason may have left with that member.
            self._queue.retry(members[0].pod.uid)

    def _blockers(
        self, transaction: Transaction, entry: Entry, failure: AttemptError, *, speaks: bool
    ) -> list[Blocker]:
        """One member that is woken brings in the others, so few need to listen."""
        keys: dict[str, Hashable] = {transaction.plugin: transaction.group.name}
        if not speaks:
            return blockers_for(entry, [transaction.plugin], keys)
        if failure.result is Result.ERROR:
            return []
        plugins = [
            transaction.plugin,
            *failure.plugins,
            *sorted(transaction.refused_by.get(entry, ())),
        ]
        # Another member may have taken its node only for want of a different one.
        if failure.code is ErrorCode.GROUP_UNAVAILABLE and shape_of(entry) is not entry:
            plugins += [stage.name for stage, _ in entry.keys.filters]
        return blockers_for(entry, plugins, keys)


def short_of_members(plugin: str, group: Group, holds: _Holds) -> AttemptError:
    if not holds:
        # Nothing would wake it, so it is retried as after an error.
        message = f"{group.name} waits for a member that is being placed"
        return AttemptError(Result.ERROR, ErrorCode.GROUP_ROLLED_BACK, Point.GROUP, message)
    # A member that is held pulls the others in once it is free.
    pod, status = holds[-1]
    message = f"{group.name} waits for its member {pod.name}: {status.message}"
    return held(Point.GROUP, plugin, Status.waiting("WaitingForGroupMembers", message))
