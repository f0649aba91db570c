"""Gang: decides which pods are placed together, and which are evicted together."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import cache, partial
from typing import Annotated, Any

from msgspec import Meta

from berth.framework import (
    NODES,
    PODS,
    Args,
    Attempt,
    Call,
    Change,
    Context,
    Event,
    Group,
    Hint,
    Plugin,
    Pod,
    Point,
    Reading,
    Resource,
    Status,
    Table,
)
from berth_plugins.batch.gangs.apis.native import Composites
from berth_plugins.batch.gangs.conditions import Conditions
from berth_plugins.batch.gangs.description import (
    IncompleteError,
    IncompleteSpareError,
    MalformedError,
    MissingError,
    NoLevelError,
    Terms,
)
from berth_plugins.batch.gangs.finished import Finished
from berth_plugins.batch.gangs.jobs import JOBS
from berth_plugins.batch.gangs.keys import OWNED
from berth_plugins.batch.gangs.objects import (
    COMPOSITES,
    KAI_GROUPS,
    NATIVE_GROUPS,
    SIG_GROUPS,
    TOPOLOGIES,
    VOLCANO_GROUPS,
    VOLCANO_JOBS,
    WORKLOADS,
    NativePodGroup,
)
from berth_plugins.batch.gangs.operators.grouping import OWNERS, OwnedGangs
from berth_plugins.batch.gangs.phases import Phases
from berth_plugins.batch.gangs.pod_groups import Members, PodGroups
from berth_plugins.batch.gangs.priority import PRIORITY_CLASSES, GroupPriorities
from berth_plugins.batch.gangs.progress import Progress, state_of
from berth_plugins.batch.gangs.ranks import in_order
from berth_plugins.batch.gangs.reading import CONTROLLERS, known_terms, terms_of
from berth_plugins.batch.gangs.subgroups import Roster, Rosters
from berth_plugins.batch.gangs.terms import (
    Disruption,
    GangKey,
    Source,
    disruption_of,
    find_group,
    gang_key,
    task_of,
)
from berth_plugins.batch.gangs.topology.levels import Levels
from berth_plugins.batch.gangs.unborn.admission import Unborn
from berth_plugins.batch.gangs.unborn.stand_ins import is_stand_in
from berth_plugins.batch.gangs.unsupported import lacking_group, unsupported_rule

# How long a wave that may be the last, and so short, waits for another member.
_LAST_WAVE_SECONDS = 10.0


class GangArgs(Args, frozen=True):
    #: Unset, Berth writes the phases of the PodGroups that it can tell are its own.
    #: True adds those that have no pods yet, and False writes none.
    write_volcano_phases: bool | None = None
    #: The longest that room is held for members that do not exist yet.
    unborn_timeout_seconds: Annotated[int, Meta(ge=1, le=2**31 - 1)] = 600
    #: Whether the pods of a JobSet, a LeaderWorkerSet, a RayCluster or a Kubeflow job are gangs.
    group_by_owner: bool = False


class Gang(Plugin):
    api_version = 1
    extension_points = {Point.GROUP, Point.PRE_BIND}
    inseparable = {Point.GROUP, Point.PRE_BIND}
    args_type = GangArgs
    watches = (
        SIG_GROUPS,
        VOLCANO_GROUPS,
        *NATIVE_GROUPS,
        WORKLOADS,
        COMPOSITES,
        KAI_GROUPS,
        *TOPOLOGIES,
        JOBS,
        VOLCANO_JOBS,
        PRIORITY_CLASSES,
        *CONTROLLERS,
    )
    calls = (
        Call("patch", PODS, "status"),
        Call("patch", VOLCANO_GROUPS),
        Call("patch", VOLCANO_GROUPS, "status"),
        *(Call("patch", each, "status") for each in NATIVE_GROUPS),
    )

    def __init__(self, args: GangArgs, context: Context) -> None:
        super().__init__(args, context)
        self._pod_groups = self.cluster.shared(PodGroups)
        self._finished = self.cluster.shared(Finished)
        self._rosters = self.cluster.shared(Rosters)
        self._levels = self.cluster.shared(Levels)
        self._phases = self.cluster.shared(Phases)
        if args.write_volcano_phases is not False:
            self._phases.serve(context, takes_unclaimed=bool(args.write_volcano_phases))
        self._conditions = self.cluster.shared(Conditions)
        self._conditions.serve(context)
        self._progress = Progress(context, self._pod_groups, self._phases)
        self._priorities = GroupPriorities(context)
        self._unborn = Unborn(context, args.unborn_timeout_seconds)
        self._owned = self.cluster.shared(OwnedGangs) if args.group_by_owner else None
        if self._owned:
            self._owned.serve(context)

    @classmethod
    def watches_with(cls, args: GangArgs) -> Sequence[Resource[Any]]:
        return (*cls.watches, *OWNERS) if args.group_by_owner else cls.watches

    def hints(self) -> Sequence[Hint]:
        return [
            Hint(NODES, Change.ADDED | Change.LABELS | Change.RESOURCES, self._wants_room),
            Hint(PODS, Change.DELETED | Change.RESOURCES, self._wants_domain),
        ]

    def observe(self, event: Event[Any]) -> None:
        if event.resource is JOBS:
            self._finished.job_changed(event)
            # A member's rank may depend on its Job, which can arrive after it.
            for uid in self._rosters.forget_faults() if event.old is None else ():
                self.context.retry(uid)
        elif event.resource is COMPOSITES or event.resource in TOPOLOGIES:
            self._layout_changed(event)
        elif self._owned and event.resource in OWNERS:
            self._owned.owner_changed(event)
        elif event.resource is VOLCANO_JOBS:
            self._phases.job_changed(event.versions[-1])
        elif event.resource is PRIORITY_CLASSES:
            self._priorities.class_changed(event.versions[0].name)
            self._phases.room_changed()
        elif event.resource not in CONTROLLERS:
            self._group_changed(event)

    def prioritize(self, pod: Pod) -> Pod:
        return self._priorities.applied_to(self._owned.marked(pod) if self._owned else pod)

    def skips(self, pod: Pod) -> bool:
        return gang_key(pod) is None and self.group(pod) is None

    def group(self, pod: Pod) -> Group | Status | None:
        if is_stand_in(pod):
            return None
        if (key := gang_key(pod)) is None:
            return _refusal(unsupported_rule(pod, None, None) or lacking_group(self.cluster, pod))
        gang = self._pod_groups.gangs.get(key) or Members(key)
        self._phases.review(key)
        found = find_group(self.cluster, key)
        try:
            terms = terms_of(self.cluster, key, pod)
            refusal = _refusal(unsupported_rule(pod, terms, found and found[1]))
            if refusal or terms is None:
                return refusal
            return self._unborn.complete(gang, pod, self._gather(gang, terms, pod))
        except IncompleteSpareError as error:
            return Status.waiting("WaitingForGangMembers", f"gang {key} {error}.")
        except IncompleteError as error:
            gang.awaiting_members.add(pod.uid)
            return self._wait(gang, "WaitingForGangMembers", str(error))
        except NoLevelError as error:
            return self._wait(gang, "WaitingForTopology", str(error))
        except MissingError as error:
            return self._wait(gang, "WaitingForPodGroup", str(error))
        except MalformedError as error:
            if found is not None:
                self.context.warn(*found, "InvalidGang", f"{error}.")
            return self._wait(gang, "InvalidGang", f"is not valid: {error}")

    def pre_bind_pre_flight(self, attempt: Attempt) -> bool:
        return self._unborn.has_to_record(attempt.pod)

    async def pre_bind(self, attempt: Attempt) -> None:
        await self._unborn.record(attempt.pod)

    def note_failure(self, pod: Pod, reason: str, message: str) -> None:
        self._conditions.note_failure(pod, reason, message)

    def is_attached(self, pod: Pod) -> bool:
        return gang_key(pod) is not None

    def companions(self, preemptor: Pod, victims: Sequence[Pod]) -> list[Pod] | None:
        """Unless its PodGroup says otherwise, what falls below its minimum goes whole."""
        doomed, others, own = (
            {victim.uid for victim in victims},
            dict[str, Pod](),
            gang_key(preemptor),
        )
        terms = own and known_terms(self.cluster, own, preemptor)
        kin = {own._replace(name=name) for name in terms.pod_groups} if own and terms else ()
        for key in dict.fromkeys(filter(None, map(gang_key, victims))):
            if key == own or key in kin:
                return None
            gang = self._pod_groups.gangs.get(key)
            if gang and not gang.placed.keys().isdisjoint(doomed):
                others |= {each.uid: each for each in self._dependents(gang, doomed)}
        left = (each for uid, each in others.items() if uid not in doomed)
        return sorted(left, key=lambda each: each.name)

    def readings(self) -> Iterator[Reading]:
        states = Counter(map(state_of, self._pod_groups.gangs.values()))
        for state in "waiting", "incomplete", "placed":
            text = "Gangs that wait, that have only some members bound, or that are placed."
            yield Reading("berth_gangs", text, {"state": state}, states[state])

    def tables(self) -> Iterator[Table]:
        gangs = [gang for gang in self._pod_groups.gangs.values() if gang.waiting]
        yield from self._unborn.tables()
        yield from self._phases.tables()
        yield Table("gangs", [*map(self._row, gangs)], [gang.unplaced() for gang in gangs])

    def _group_changed(self, event: Event[Any]) -> None:
        source = next(each for each in Source if event.resource in each.resources)
        key = GangKey(event.versions[0].namespace, event.versions[0].name, source)
        self._priorities.group_changed(key, event)
        self._phases.review(key)
        self._conditions.review(key)
        if event.new is None:
            self._unborn.group_deleted(key)
            # It may have been what made the other groups of its parent invalid.
            if source is Source.NATIVE and event.versions[0].spec.parent_composite_pod_group_name:
                self._layout_changed(event)
        gangs, keys = self._pod_groups.gangs, [key]
        if source is Source.WORKLOAD:
            keys = [each for each in gangs if each._replace(name=each.object_name) == key]
        for gang in filter(None, map(gangs.get, keys)) if _is_news(event) else ():
            for uid in list(gang.pending):
                self.context.retry(uid)

    def _layout_changed(self, event: Event[Any]) -> None:
        """Wake the gangs that may depend on a CompositePodGroup, a Topology or a HyperNode."""
        for gang in list(self._pod_groups.gangs.values()) if _is_news(event) else ():
            if event.resource not in TOPOLOGIES:
                namespace = event.versions[0].namespace
                may_depend = gang.key.source is Source.NATIVE and gang.key.namespace == namespace
            else:
                may_depend = gang.has_topology
            for uid in list(gang.pending) if may_depend else ():
                self.context.retry(uid)

    def _dependents(self, gang: Members, victims: Collection[str]) -> list[Pod]:
        key, some = gang.key, next(iter(gang.placed.values())).pod
        if (mode := disruption_of(self.cluster, key)) is Disruption.SINGLE:
            return []
        found = find_group(self.cluster, key)
        if mode is Disruption.ALL and found and isinstance(group := found[1], NativePodGroup):
            names = self.cluster.shared(Composites).evicted_with(group)
            gangs = (self._pod_groups.gangs.get(key._replace(name=name)) for name in names)
            return [placed.pod for each in filter(None, gangs) for placed in each.placed.values()]
        terms = known_terms(self.cluster, key, some) or Terms(1)
        roster, tasks = self._rosters.of(gang, terms), Counter(terms.tasks)
        size = 0 if terms.composite else self._finished.quorum(gang, terms.size).size
        return roster.dependents(
            victims, lambda: len(roster.root.placed) >= size and not tasks - roster.tasks
        )

    def _gather(self, gang: Members, terms: Terms, pod: Pod) -> Group | None:
        """The members to place with a pod. Raises `IncompleteError` or `MalformedError`."""
        unborn = self._unborn.expected(gang, pod)
        waiting = gang.waiting + (pod.uid not in gang.pending) + len(unborn)
        size = 0 if terms.composite else self._size_now(gang, terms, len(gang.placed) + waiting)
        short = size - len(gang.placed)
        if waiting < short:
            raise IncompleteError(f"needs {size} members, and not all exist yet{_advice(pod)}")
        self._priorities.warn_of_a_missing_class(gang.key)
        roster = self._rosters.of(gang, terms)
        for each in pod, *unborn:
            roster.include(gang, each)
        tasks, branch = Counter(terms.tasks) - roster.tasks, roster.lacking_above(pod)
        is_spare = short <= 0 and not tasks and branch is not roster.root
        if is_spare and branch is None:
            is_free = gang.bound >= size and not roster.is_confined(pod)
            return None if is_free else self._group(gang, terms, roster, [pod], 1, is_spare=True)

        # The gang runs without a spare subgroup, so that is placed by itself.
        branch = branch if is_spare and branch else roster.root
        roster.check(branch, short)
        members = [each for uid, each in branch.waiting.items() if uid != pod.uid] + [pod]
        present = Counter(map(task_of, members)) if tasks else Counter()
        # A Job's status may count finished members whose pods, and so whose tasks, are gone.
        unknown = terms.size - size - len(self._finished.succeeded(gang.key))
        if (lacking := tasks - present).total() > max(unknown, 0):
            names = ", ".join(each[:63] for each in sorted(lacking)[:10])
            raise IncompleteError(f"needs more members of the task {names}")
        tasks &= present
        # A pod that is asked about at the end of its trial has its room, and makes up no lack.
        needed = max(short, tasks.total(), branch.lacking(), 1) + (pod.uid in gang.placed)
        return self._group(gang, terms, roster, in_order(members), needed, tasks, is_spare=is_spare)

    def _size_now(self, gang: Members, terms: Terms, present: int) -> int:
        quorum, now = self._finished.quorum(gang, terms.size), self.context.now()
        if not quorum.least <= present < quorum.size:
            return quorum.size
        if gang.grew_at is None:
            gang.grew_at = now
            self.context.spawn(self._wake_later(gang))
        return present if now >= gang.grew_at + _LAST_WAVE_SECONDS else quorum.size

    async def _wake_later(self, gang: Members) -> None:
        await self.context.sleep(_LAST_WAVE_SECONDS)
        for uid in gang.one_to_wake():
            self.context.retry(uid)

    def _group(
        self,
        gang: Members,
        terms: Terms,
        roster: Roster,
        members: list[Pod],
        needed: int,
        tasks: Counter[str] | None = None,
        *,
        is_spare: bool = False,
    ) -> Group:
        tree = None
        if terms.topology or terms.min_parts or roster.root.children:
            gang.has_topology = True
            given = terms.topology.levels if terms.topology else ()
            resolve = partial(self._levels.resolve, given=given, context=self.context)
            tree = roster.tree(members, cache(resolve))
        return Group(
            f"gang {gang.key._replace(name=terms.composite or gang.key.name)}",
            members,
            needed,
            tasks or {},
            task_of,
            tree if tree and (tree.levels or tree.subgroups) else None,
            is_spare,
            partial(self._attempt_failed, gang, is_spare),
        )

    def _wait(self, gang: Members, condition: str, problem: str) -> Status:
        message = f"gang {gang.key} {problem}."
        self._unborn.withdraw(gang.key)
        was_tried, gang.was_tried = gang.was_tried, False
        self._progress.note_failure(gang, message)
        if was_tried:
            # The others still ask for nodes, and room may be held for them.
            self._pod_groups.changed(gang)
            for uid in list(gang.pending):
                self.context.retry(uid)
        while gang.awaiting_members and condition != "WaitingForGangMembers":
            # They would go on saying that members are missing.
            self.context.retry(gang.awaiting_members.pop())
        return Status.waiting(condition, message)

    def _attempt_failed(self, gang: Members, is_spare: bool, message: str) -> None:
        gang.was_tried = True
        if not is_spare:
            self._progress.note_failure(gang, message)

    def _wants_room(self, pod: Pod, event: Event[Any]) -> bool:
        key = gang_key(pod)
        gang = self._pod_groups.gangs.get(key) if key else None
        terms = gang and known_terms(self.cluster, gang.key, pod)
        if not (gang and terms):
            return False
        return len(gang.pending) + len(gang.placed) >= self._finished.quorum(gang, terms.size).least

    def _wants_domain(self, pod: Pod, event: Event[Any]) -> bool:
        key = gang_key(pod)
        gang = self._pod_groups.gangs.get(key) if key else None
        return gang is not None and gang.has_topology and self._wants_room(pod, event)

    def _row(self, gang: Members) -> dict[str, object]:
        waiting = gang.unplaced()
        first = next((pod for pod in waiting if not pod.spec.scheduling_gates), waiting[0])
        terms, shown = known_terms(self.cluster, gang.key, first), first.condition("PodScheduled")
        return {
            "gang": str(gang.key),
            "size": terms and terms.size,
            "placed": len(gang.placed),
            "waiting": gang.waiting,
            "first_pod": first.key,
            "reason": gang.reason or (shown.message if shown else ""),
        }


def _refusal(problem: str) -> Status | None:
    return Status.waiting("UnsupportedRule", problem) if problem else None


def _advice(pod: Pod) -> str:
    owner = pod.metadata.controller
    if owner is None or owner.kind != "StatefulSet" or OWNED in pod.annotations:
        return ""
    return ". A StatefulSet makes them all only with podManagementPolicy: Parallel"


def _is_news(event: Event[Any]) -> bool:
    old, new = event.old, event.new
    return not (old and new and (old.spec, old.annotations) == (new.spec, new.annotations))
