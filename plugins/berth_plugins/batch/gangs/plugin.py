"""Gang: decides which pods are placed together, and which are evicted together."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

from berth.framework import (
    NODES,
    PODS,
    Args,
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
    Status,
    Subgroup,
    Table,
)
from berth_plugins.batch.gangs.conditions import Conditions
from berth_plugins.batch.gangs.domains import level_of
from berth_plugins.batch.gangs.finished import Finished
from berth_plugins.batch.gangs.jobs import JOBS
from berth_plugins.batch.gangs.objects import (
    NATIVE_GROUPS,
    SIG_GROUPS,
    VOLCANO_GROUPS,
    VOLCANO_JOBS,
    WORKLOADS,
)
from berth_plugins.batch.gangs.phases import Phases
from berth_plugins.batch.gangs.pod_groups import Members, PodGroups
from berth_plugins.batch.gangs.priority import PRIORITY_CLASSES, GroupPriorities
from berth_plugins.batch.gangs.progress import Progress, state_of
from berth_plugins.batch.gangs.subgroups import IncompleteError, choose_members
from berth_plugins.batch.gangs.terms import (
    SIZE,
    TOPOLOGY,
    Disruption,
    GangKey,
    MalformedError,
    Source,
    Terms,
    disruption_of,
    find_group,
    gang_key,
    known_terms,
    task_of,
    terms_of,
)
from berth_plugins.batch.gangs.unsupported import CONTROLLERS, lacking_group, unsupported_rule

# How long a wave that may be the last, and so short, waits for another member.
_LAST_WAVE_SECONDS = 10.0


class GangArgs(Args, frozen=True):
    #: Unset, Berth writes the phases of the PodGroups that it can tell are its own.
    #: True adds those that have no pods yet, and False writes none.
    write_volcano_phases: bool | None = None


class Gang(Plugin):
    api_version = 1
    extension_points = {Point.GROUP}
    inseparable = {Point.GROUP}
    args_type = GangArgs
    watches = (
        SIG_GROUPS,
        VOLCANO_GROUPS,
        *NATIVE_GROUPS,
        WORKLOADS,
        JOBS,
        VOLCANO_JOBS,
        PRIORITY_CLASSES,
        *CONTROLLERS,
    )
    calls = (
        Call("patch", VOLCANO_GROUPS),
        Call("patch", VOLCANO_GROUPS, "status"),
        *(Call("patch", each, "status") for each in NATIVE_GROUPS),
    )

    def __init__(self, args: GangArgs, context: Context) -> None:
        super().__init__(args, context)
        self._pod_groups = self.cluster.shared(PodGroups)
        self._finished = self.cluster.shared(Finished)
        self._phases = self.cluster.shared(Phases)
        if args.write_volcano_phases is not False:
            self._phases.serve(context, takes_unclaimed=bool(args.write_volcano_phases))
        self._conditions = self.cluster.shared(Conditions)
        self._conditions.serve(context)
        self._progress = Progress(context, self._pod_groups, self._phases)
        self._priorities = GroupPriorities(context)

    def hints(self) -> Sequence[Hint]:
        return [
            Hint(NODES, Change.ADDED | Change.LABELS | Change.RESOURCES, self._wants_room),
            Hint(PODS, Change.DELETED | Change.RESOURCES, self._wants_domain),
        ]

    def observe(self, event: Event[Any]) -> None:
        if event.resource is JOBS:
            self._finished.job_changed(event)
        elif event.resource is VOLCANO_JOBS:
            self._phases.job_changed(event.versions[-1])
        elif event.resource is PRIORITY_CLASSES:
            self._priorities.class_changed(event.versions[0].name)
        elif event.resource not in CONTROLLERS:
            self._group_changed(event)

    def prioritize(self, pod: Pod) -> Pod:
        return self._priorities.applied_to(pod)

    def skips(self, pod: Pod) -> bool:
        return gang_key(pod) is None and self.group(pod) is None

    def group(self, pod: Pod) -> Group | Status | None:
        if (key := gang_key(pod)) is None:
            return _refusal(unsupported_rule(pod, None, None) or lacking_group(self.cluster, pod))
        gang = self._pod_groups.gangs.get(key) or Members(key)
        self._phases.review(key)
        terms = self._terms(gang, pod)
        if isinstance(terms, Status):
            return terms
        found = find_group(self.cluster, key)
        if (refusal := _refusal(unsupported_rule(pod, terms, found and found[1]))) or terms is None:
            return refusal
        try:
            return self._gather(gang, terms, pod)
        except IncompleteError as error:
            return self._wait(gang, "WaitingForGangMembers", str(error))

    def note_failure(self, pod: Pod, reason: str, message: str) -> None:
        self._conditions.note_failure(pod, reason, message)

    def is_attached(self, pod: Pod) -> bool:
        return gang_key(pod) is not None

    def companions(self, preemptor: Pod, victims: Sequence[Pod]) -> list[Pod] | None:
        """Unless its PodGroup says otherwise, a gang loses spare members, or else goes whole."""
        doomed, others = {victim.uid for victim in victims}, []
        for key in dict.fromkeys(filter(None, map(gang_key, victims))):
            if key == gang_key(preemptor):
                return None
            if (mode := disruption_of(self.cluster, key)) is Disruption.SINGLE:
                continue
            gang = self._pod_groups.gangs.get(key) or Members(key)
            left = [each.pod for uid, each in gang.placed.items() if uid not in doomed]
            if 0 < len(left) < len(gang.placed) and (
                mode is Disruption.ALL or not self._can_run_with(gang, left)
            ):
                others += sorted(left, key=lambda each: each.name)
        return others

    def readings(self) -> Iterator[Reading]:
        states = Counter(map(state_of, self._pod_groups.gangs.values()))
        for state in "waiting", "incomplete", "placed":
            text = "Gangs that wait, that have only some members bound, or that are placed."
            yield Reading("berth_gangs", text, {"state": state}, states[state])

    def tables(self) -> Iterator[Table]:
        gangs = [gang for gang in self._pod_groups.gangs.values() if gang.waiting]
        yield Table("gangs", [*map(self._row, gangs)], [gang.unplaced() for gang in gangs])

    def _group_changed(self, event: Event[Any]) -> None:
        source = next(each for each in Source if event.resource in each.value)
        key = GangKey(event.versions[0].namespace, event.versions[0].name, source)
        self._priorities.group_changed(key, event)
        self._phases.review(key)
        self._conditions.review(key)
        old, new = event.old, event.new
        is_news = not (old and new and (old.spec, old.annotations) == (new.spec, new.annotations))
        gangs, keys = self._pod_groups.gangs, [key]
        if source is Source.WORKLOAD:
            keys = [each for each in gangs if each._replace(name=each.object_name) == key]
        for gang in filter(None, map(gangs.get, keys)) if is_news else ():
            for uid in list(gang.pending):
                self.context.retry(uid)

    def _terms(self, gang: Members, pod: Pod) -> Terms | Status | None:
        key = gang.key
        found = find_group(self.cluster, key)
        if found is None and key.source is not Source.ANNOTATIONS:
            resource = key.source.value[0]
            api = resource.api_version.partition("/")[0]
            problem = f"has no {resource.kind} of {api} that Berth can see. Create it"
            return self._wait(gang, "WaitingForPodGroup", problem)
        try:
            if found is None and len(gang.claims) > 1:
                raise MalformedError(f"its members differ in {SIZE} or {TOPOLOGY}. Make them equal")
            if len(topologies := {topology for _, topology in gang.claims if topology}) > 1:
                raise MalformedError(f"its members differ in {TOPOLOGY}. Make them equal")
            return terms_of(pod, found and found[1], *topologies)
        except MalformedError as error:
            if found is not None:
                self.context.warn(*found, "InvalidGang", f"{error}.")
            return self._wait(gang, "InvalidGang", f"is not valid: {error}")

    def _gather(self, gang: Members, terms: Terms, pod: Pod) -> Group | None:
        """The members to place with a pod. Raises `IncompleteError`."""
        waiting = gang.waiting + (pod.uid not in gang.pending)
        size = self._size_now(gang, terms, len(gang.placed) + waiting)
        short = size - len(gang.placed)
        if waiting < short:
            raise IncompleteError(f"needs {size} members, and not all exist yet{_advice(pod)}")
        self._priorities.warn_of_a_missing_class(gang.key)
        tasks = self._tasks_lacking(gang.key, terms, (each.pod for each in gang.placed.values()))
        is_spare = short <= 0 and not tasks
        if is_spare and not terms.subgroups:
            is_free = gang.bound >= size and not terms.topology
            return None if is_free else self._group(gang, terms, [pod], 1, is_spare=True)

        members = [each for each in gang.unplaced() if each.uid != pod.uid] + [pod]
        present = Counter(map(task_of, members)) if tasks else Counter()
        # A Job's status may count finished members whose pods, and so whose tasks, are gone.
        unknown = terms.size - size - len(self._finished.succeeded(gang.key))
        if (lacking := tasks - present).total() > max(unknown, 0):
            names = ", ".join(each[:63] for each in sorted(lacking)[:10])
            raise IncompleteError(f"needs more members of the task {names}")
        tasks &= present
        # The largest are the hardest to fit, so they choose first.
        members.sort(key=partial(_precedence, _largest_requests(members)))
        if not terms.subgroups:
            # A pod that is asked about at the end of its trial has its room, and makes up no lack.
            needed = max(short, tasks.total(), 1) + (pod.uid in gang.placed)
            return self._group(gang, terms, members, needed, tasks)

        others = [each for each in members if each.uid != pod.uid]
        done = [*(each.pod for each in gang.placed.values()), *self._finished.succeeded(gang.key)]
        whole = choose_members(terms.subgroups, [pod, *others], done, short, tasks)
        chosen = {each.uid for each in whole}
        # The rest stay in the group, so that they are woken once it is placed.
        members = [each for each in members if each.uid in chosen or not is_spare]
        group = self._group(gang, terms, members, len(chosen), is_spare=is_spare)
        roles = {"chosen": len(chosen)}
        return replace(group, roles=roles, role_of=lambda each: "chosen" * (each.uid in chosen))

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

    def _tasks_lacking(self, key: GangKey, terms: Terms, running: Iterable[Pod]) -> Counter[str]:
        if not terms.tasks:
            return Counter()
        members = chain(running, self._finished.succeeded(key))
        return Counter(terms.tasks) - Counter(map(task_of, members))

    def _can_run_with(self, gang: Members, members: list[Pod]) -> bool:
        terms = known_terms(self.cluster, gang.key, members[0]) or Terms(1)
        size = self._finished.quorum(gang, terms.size).size
        return len(members) >= size and not self._tasks_lacking(gang.key, terms, members)

    def _group(
        self,
        gang: Members,
        terms: Terms,
        members: list[Pod],
        needed: int,
        tasks: Counter[str] | None = None,
        *,
        is_spare: bool = False,
    ) -> Group:
        tree = None
        if terms.topology:
            level = level_of(self.cluster, terms.topology)
            nodes = [each.node_name for each in gang.placed.values()]
            tree = Subgroup(members=members, levels=[level], required=level, nodes=nodes)
        return Group(
            f"gang {gang.key}",
            members,
            needed,
            tasks or {},
            task_of,
            tree,
            is_spare,
            partial(self._attempt_failed, gang),
        )

    def _wait(self, gang: Members, condition: str, problem: str) -> Status:
        message = f"gang {gang.key} {problem}."
        was_tried, gang.was_tried = gang.was_tried, False
        self._progress.note_failure(gang, message)
        if was_tried:
            # The others still ask for nodes, and room may be held for them.
            self._pod_groups.changed(gang)
            for uid in list(gang.pending):
                self.context.retry(uid)
        return Status.waiting(condition, message)

    def _attempt_failed(self, gang: Members, message: str) -> None:
        gang.was_tried = True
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
        terms = gang and known_terms(self.cluster, gang.key, pod)
        has_topology = gang and terms and (terms.topology or any(each for _, each in gang.claims))
        return bool(has_topology) and self._wants_room(pod, event)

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
    if (owner := pod.metadata.controller) is None or owner.kind != "StatefulSet":
        return ""
    return ". A StatefulSet makes them all only with podManagementPolicy: Parallel"


def _largest_requests(members: Sequence[Pod]) -> dict[str, int]:
    largest: dict[str, int] = {}
    for pod in members:
        for name, amount in pod.requests.items():
            largest[name] = max(largest.get(name, 1), amount)
    return largest


def _precedence(largest: dict[str, int], pod: Pod) -> tuple[int, float, str, int, str]:
    size = sum(amount / largest[name] for name, amount in pod.requests.items())
    # By length and then name, so that worker-2 comes before worker-10.
    priority = pod.original.spec.priority
    return -priority, -size, pod.metadata.creation_timestamp or "", len(pod.name), pod.name
