"""Takes groups out of the queue, runs their searches, and commits or refuses them."""

from collections.abc import Hashable
from contextlib import closing, suppress

from berth.engine.actions.gang.floor import TURN_SECONDS, Floor, Speaker
from berth.engine.actions.gang.prospects import shape_of
from berth.engine.actions.gang.search import GangRefusal, GangSearch, short_of_members
from berth.engine.actions.gang.tree import tree_of
from berth.engine.binding import hooks
from berth.engine.binding.barrier import Barrier, tell_failure
from berth.engine.binding.binder import Binder
from berth.engine.binding.recorder import Recorder, blockers_for, while_short
from berth.engine.cycle.choosing import Chooser
from berth.engine.cycle.membership import group_of
from berth.engine.cycle.results import Deferred, Findings, Unschedulable
from berth.engine.cycle.state import CycleState
from berth.engine.decision import ErrorCode, Result
from berth.engine.failure import AttemptError
from berth.engine.host import Host, Tasks
from berth.engine.profile.waker import Blocker
from berth.engine.queue.nominator import Nominator
from berth.engine.queue.queued_pod import QueuedPodInfo, QueueState, in_flight
from berth.engine.queue.scheduling_queue import SchedulingQueue
from berth.engine.queue.shortages import Shortage
from berth.framework.diagnosis import Remedy
from berth.framework.groups import Group
from berth.framework.status import Status
from berth.model.pod import Pod

# A larger group backs off before it is tried again, and repeats its reason on a few members only.
_SMALL_GROUP = 64


class GangAction:
    def __init__(
        self,
        host: Host,
        queue: SchedulingQueue,
        nominator: Nominator,
        chooser: Chooser,
        binder: Binder,
        recorder: Recorder,
        tasks: Tasks,
    ) -> None:
        self._host = host
        self._queue = queue
        self._nominator = nominator
        self._chooser = chooser
        self._binder = binder
        self._recorder = recorder
        self._tasks = tasks
        self.floor = Floor(host.now)
        self._are_victims_restored = False
        #: The UIDs of the pods to retry once no trial holds room, or once their group's has ended.
        self._postponed: list[str] = []
        self._latecomers: dict[str, list[str]] = {}
        self._barriers: dict[str, Barrier] = {}

    def takes(self, state: CycleState) -> bool:
        """Whether the pod that the queue has just given out is in a group, and so dealt with."""
        try:
            found = None if state.obstacle() else group_of(state.pod, state.profile)
        except AttemptError as failure:
            self._recorder.failed(state, Unschedulable(failure))
            return True
        if found is not None:
            self._begin(state.queued, *found)
        return found is not None

    def step(self, *, is_idle: bool) -> bool:
        """Try a group's next member. False if it is other pods' turn, or all groups wait."""
        speaker = self.floor.next_speaker(is_idle=is_idle)
        if self._are_victims_restored and (speaker or is_idle):
            self._are_victims_restored = False
            if (holder := self.floor.holder) and holder.search.trial:
                holder.search.trial.evict_victims()
        if speaker is None:
            return False
        search, began = speaker.search, self._host.now()
        try:
            pause = next(search.steps)
        except StopIteration:
            refusal = search.refusal
        except AttemptError as failure:
            refusal = GangRefusal(failure)
        else:
            if pause is not None:
                self._defer(speaker, *pause)
            if self._postponed and not search.holds_room:
                self._retry(self._postponed)
                # Or its next trial would hold room again by the time that they are tried.
                self.floor.pause()
            else:
                self.floor.charge(self._host.now() - began)
            return True
        if refusal is None:
            self._commit(search)
        else:
            self._refuse(speaker, refusal)
        self._end(speaker)
        return True

    def make_way(self) -> bool:
        """Ready another pod's attempt. Returns whether a trial holds room meanwhile."""
        if (holder := self.floor.holder) is None or holder.search.trial is None:
            return False
        holder.search.trial.restore_victims()
        self._are_victims_restored = True
        return True

    def postpone(self, bystander: QueuedPodInfo) -> None:
        """For a pod that found no node while a trial held room."""
        is_clear = self._clear_the_way(bystander)
        self._put_off([bystander], self._postponed)
        if is_clear:
            self._retry(self._postponed)

    def interrupt(self) -> None:
        for speaker in self.floor:
            speaker.search.steps.close()
            self.floor.remove(speaker)

    def _begin(self, first: QueuedPodInfo, plugin: str, group: Group) -> None:
        if group.name in self._latecomers:
            # Each of the others would gather the whole group again, only to be told the same.
            others = (self._queue.entries.get(pod.uid) for pod in group.members)
            ready = [each for each in others if each and each.place is QueueState.ACTIVE]
            for each in ready:
                self._queue.take(each)
            self._put_off([first, *ready], self._latecomers[group.name])
            return
        members, holds = self._ready_members(first, group)
        is_ready = tree_of(group, members) is not None
        if not is_ready and any(self._is_preempting(pod) for pod, _ in holds):
            # Another member's victims are being deleted. It is retried when that is done.
            self._queue.put_back(first, [])
            return
        # From here on they all hear of changes, and none can be given out a second time.
        for member in members:
            if member is not first and member.pod.uid not in group.unborn:
                self._queue.take(member)
        is_clear = not is_ready or self._clear_the_way(first)
        search = GangSearch(
            self._chooser, plugin, group, members, compute=self._host.compute, may_evict=is_clear
        )
        speaker = Speaker(search, first, self._queue.retries)
        if not is_ready:
            self._refuse(speaker, short_of_members(plugin, group, holds))
        elif is_clear:
            self._latecomers[group.name] = []
            self.floor.give(speaker)
        elif self._fits_at_once(search):
            self._commit(search)
        else:
            self._put_off(search.members, self._postponed)

    def _is_preempting(self, pod: Pod) -> bool:
        is_inherited = self._queue.entries[pod.uid].inherits_nomination
        return bool(self._nominator.node_of(pod)) and not is_inherited

    def _defer(self, speaker: Speaker, state: CycleState, deferred: Deferred) -> None:
        async def work() -> None:
            await state.work_off(deferred)
            speaker.is_deferred = False
            self._host.wake()

        speaker.is_deferred = True
        self._tasks.append(work())

    def _put_off(self, pods: list[QueuedPodInfo], uids: list[str]) -> None:
        for queued in pods:
            if queued.place is QueueState.IN_FLIGHT:
                self._queue.put_back(queued, [])
                uids.append(queued.pod.uid)

    def _fits_at_once(self, search: GangSearch) -> bool:
        """Beside a trial that holds room, a group gets one turn, and may not be deferred."""
        deadline = self._host.now() + TURN_SECONDS
        with closing(search.steps), suppress(AttemptError):
            for pause in search.steps:
                if pause is not None or self._host.now() > deadline:
                    return False
            return search.refusal is None
        return False

    def _clear_the_way(self, queued: QueuedPodInfo) -> bool:
        """Whether no trial holds room, once any that the pod outranks has been given up.

        Only a new pod does that. Those that fit nowhere come back too often for a long trial.
        """
        if (holder := self.floor.holder) is None:
            return True
        if queued.attempts > 1 or queued.pod.spec.priority <= holder.first.pod.spec.priority:
            return False
        holder.search.steps.close()
        self._put_off(holder.search.members, self._postponed)
        self._end(holder)
        return True

    def _end(self, speaker: Speaker) -> None:
        self.floor.remove(speaker)
        # While it was paused, its trial may have hidden room from the queue.
        self._queue.look_for_room()
        self._retry(self._latecomers.pop(speaker.search.group.name))
        self._retry(self._postponed)

    def _retry(self, uids: list[str]) -> None:
        for uid in uids:
            self._queue.retry(uid)
        uids.clear()

    def _ready_members(
        self, first: QueuedPodInfo, group: Group
    ) -> tuple[list[QueuedPodInfo], list[tuple[Pod, Status]]]:
        """And the members that PreEnqueue holds, each with why."""
        ready, holds = [], []
        for pod in group.members:
            queued = self._queue.entries.get(pod.metadata.uid)
            if queued is first:
                ready.append(first)
            elif pod.metadata.uid in group.unborn:
                ready.append(in_flight(pod, first.profile, self._host.now()))
            elif queued is not None and queued.place is not QueueState.IN_FLIGHT:
                if (status := self._queue.hold_on(queued)) is None:
                    ready.append(queued)
                else:
                    holds.append((pod, status))
        return ready, holds

    def _commit(self, search: GangSearch) -> None:
        assert search.best is not None
        group, transaction, reservations = search.group, search.best.transaction, []
        for each in search.best.placed:
            if each.state.pod.uid in group.unborn:
                hooks.unreserve(each.state, self._host.plugin_failed)
                transaction.evict(each.state.pod)
                transaction.nominate(each.state.pod, each.state.node_name)
            else:
                reservations.append(each)
        uids = [each.state.pod.uid for each in reservations]
        barrier = Barrier(group, uids, self._barriers.get(group.name), self._forget)
        self._barriers.setdefault(group.name, barrier)
        placed = {each.state.queued for each in reservations}
        for member in search.members:
            if member not in placed and member.place is QueueState.IN_FLIGHT:
                self._queue.put_back(member, [])
                self._queue.retry(member.pod.uid)
        transaction.commit()
        try:
            group.on_placed()
        except Exception as error:
            self._host.plugin_failed(error)
        for reservation in reservations:
            reservation.barrier = barrier
            self._binder.permit(reservation)

    def _forget(self, barrier: Barrier) -> None:
        if self._barriers.get(barrier.group.name) is barrier:
            del self._barriers[barrier.group.name]

    def _refuse(self, speaker: Speaker, refusal: GangRefusal) -> None:
        search, failure = speaker.search, refusal.failure
        members = [each for each in search.members if each.place is not QueueState.NOWHERE]
        # If undoing its trial woke pods, two groups could wake each other for ever.
        woke_others = self._queue.retries != speaker.retries_before
        backs_off = woke_others or search.undone > _SMALL_GROUP
        if refusal.nominations is not None:
            unborn = (pod for pod in search.group.members if pod.uid in search.group.unborn)
            for pod in *(member.pod for member in members), *unborn:
                self._nominator.nominate(pod, refusal.nominations.get(pod.uid, ""))
        self._nominator.end_inherited(members)
        for action in refusal.actions:
            try:
                action()
            except Exception as error:
                self._host.plugin_failed(error)
        tell_failure(search.group, str(failure), self._host.plugin_failed)
        one_of_each_shape = {shape_of(member): member for member in reversed(members)}
        listeners = {speaker.first, *one_of_each_shape.values(), *search.refused_by}
        shortage = self._shortage(search) if len(members) == len(search.members) else None
        # A stand-in gets no decision to show its victims in.
        victims = dict(refusal.victims)
        for uid in [uid for uid in victims if uid in search.group.unborn]:
            first = speaker.first.pod.uid
            victims[first] = victims.get(first, ()) + victims.pop(uid)
        refusal = refusal._replace(victims=victims)
        for member in members:
            told = failure.code, failure.condition, self._nominator.node_of(member.pod)
            blockers = _blockers(search, member, failure, listens=member in listeners)
            if shortage is not None:
                blockers = while_short(blockers, shortage)
            is_news = member in listeners or member.changed_in_flight or member.told != told
            if len(members) > _SMALL_GROUP and not is_news:
                self._queue.put_back(member, blockers)
                continue
            member.told, state = told, self._chooser.begin(member)
            state.group = search.group
            result = _result_for(state, refusal, shortage if member is speaker.first else None)
            self._recorder.failed(state, result, blockers=blockers, backs_off=backs_off)
        if members and len(members) < len(search.members):
            # The reason may have left with that member.
            self._queue.retry(members[0].pod.uid)

    def _shortage(self, search: GangSearch) -> Shortage | None:
        if search.refusal is None or search.refusal.failure.code is not ErrorCode.GROUP_UNAVAILABLE:
            return None
        if search.stuck or any(self._nominator.node_of(each.pod) for each in search.members):
            return None
        return next(filter(self._queue.unschedulable.shortages.lasts, search.shortages()), None)


def _result_for(
    state: CycleState, refusal: GangRefusal, shortage: Shortage | None
) -> Unschedulable:
    """Each member's record shows what stopped the culprit."""
    findings = Findings()
    if (culprit := refusal.culprit) is not None:
        findings = Findings(culprit.findings.total_nodes, 0, culprit.findings.rejections)
        if culprit.state.queued is state.queued and not culprit.state.node_name:
            state.notes += culprit.state.notes
    victims = refusal.victims.get(state.pod.uid)
    remedy = Remedy(True, victims=victims) if victims else None
    return Unschedulable(refusal.failure, findings, remedy, shortage)


def _blockers(
    search: GangSearch, member: QueuedPodInfo, failure: AttemptError, *, listens: bool
) -> list[Blocker]:
    """One member that is woken brings in the others, so few need to listen."""
    keys: dict[str, Hashable] = {search.plugin: search.group.name}
    if search.stuck and failure.code is ErrorCode.GROUP_UNAVAILABLE:
        # Room for the others is no news until these members could go somewhere.
        if member in search.stuck:
            return blockers_for(member, search.stuck[member], {})
        refusers = next(iter(search.stuck.values()))
        return blockers_for(member, refusers, dict.fromkeys(refusers, search.group.name))
    if not listens:
        return blockers_for(member, [search.plugin], keys)
    if failure.result is Result.ERROR:
        return []
    plugins = [search.plugin, *failure.plugins, *sorted(search.refused_by.get(member, ()))]
    # Another member may have taken its node only for want of a different one.
    if failure.code is ErrorCode.GROUP_UNAVAILABLE and shape_of(member) is not member:
        judges = {s.name: key for s, key in member.signature.filters if s.name in search.judges}
        plugins, keys = [*plugins, *judges], judges | keys
    return blockers_for(member, plugins, keys)
