"""Gang: decides which pods are placed together, and which are evicted together."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from berth.framework import (
    NODES,
    PODS,
    Args,
    Call,
    Change,
    Context,
    Domain,
    Event,
    Group,
    Hint,
    Plugin,
    Pod,
    Point,
    Reading,
    Status,
    Table,
)
from berth_plugins.gangs.domains import candidate_domains, domain_of
from berth_plugins.gangs.objects import NATIVE_GROUPS, SIG_GROUPS, VOLCANO_GROUPS
from berth_plugins.gangs.phases import Phases
from berth_plugins.gangs.progress import Progress, state_of
from berth_plugins.gangs.roster import Members, Roster
from berth_plugins.gangs.terms import (
    SIZE,
    TOPOLOGY,
    GangKey,
    MalformedError,
    Source,
    Terms,
    find_group,
    gang_key,
    known_terms,
    task_of,
    terms_of,
)


class GangArgs(Args, frozen=True):
    #: Turn it off beside Volcano's own scheduler.
    write_volcano_phases: bool = True


class Gang(Plugin):
    api_version = 1
    extension_points = {Point.GROUP}
    inseparable = {Point.GROUP}
    args_type = GangArgs
    watches = (SIG_GROUPS, VOLCANO_GROUPS, *NATIVE_GROUPS)
    calls = (Call("patch", VOLCANO_GROUPS, "status"), Call("patch", VOLCANO_GROUPS))

    def __init__(self, args: GangArgs, context: Context) -> None:
        super().__init__(args, context)
        self._roster = self.cluster.shared(Roster)
        self._phases = self.cluster.shared(Phases)
        if args.write_volcano_phases:
            self._phases.serve(context)
        self._progress = Progress(context, self._roster, self._phases)

    def hints(self) -> Sequence[Hint]:
        return [
            Hint(NODES, Change.ADDED | Change.LABELS | Change.RESOURCES, self._wants_room),
            Hint(PODS, Change.DELETED | Change.RESOURCES, self._wants_domain),
        ]

    def observe(self, event: Event[Any]) -> None:
        source = next(each for each in Source if event.resource in each.value)
        key = GangKey(event.versions[0].namespace, event.versions[0].name, source)
        if source is Source.VOLCANO:
            self._phases.review(key)
        old, new = event.old, event.new
        is_news = not (old and new and (old.spec, old.annotations) == (new.spec, new.annotations))
        if is_news and (gang := self._roster.gangs.get(key)):
            for uid in list(gang.pending):
                self.context.retry(uid)

    def group(self, pod: Pod) -> Group | Status | None:
        if (key := gang_key(pod)) is None:
            return None
        gang = self._roster.gangs.get(key) or Members(key)
        terms = self._terms(gang, pod)
        if not isinstance(terms, Terms):
            return terms
        short = terms.size - len(gang.placed)
        tasks = Counter(terms.tasks)
        if tasks:
            tasks -= Counter(task_of(each.pod) for each in gang.placed.values())
        if short <= 0 and not tasks:
            is_free = gang.bound >= terms.size and not terms.topology
            return None if is_free else self._group(gang, terms, [pod], 1, Counter())
        waiting = gang.waiting + (pod.uid not in gang.pending)
        finished = max(gang.finished, terms.succeeded) if gang.placed else 0
        if waiting + finished < short:
            return self._wait(
                gang, "WaitingForGangMembers", f"needs {terms.size} members, and not all exist yet"
            )
        members = [each for each in gang.unplaced() if each.uid != pod.uid] + [pod]
        present = Counter(map(task_of, members)) if tasks else Counter()
        if (lacking := tasks - present) and not finished:
            problem = f"needs more members of the task {', '.join(sorted(lacking))}"
            return self._wait(gang, "WaitingForGangMembers", problem)
        # The largest are the hardest to fit, so they choose first.
        members.sort(key=partial(_precedence, _largest_requests(members)))
        tasks &= present
        return self._group(gang, terms, members, max(min(short, waiting), tasks.total(), 1), tasks)

    def is_attached(self, pod: Pod) -> bool:
        return gang_key(pod) is not None

    def companions(self, preemptor: Pod, victims: Sequence[Pod]) -> list[Pod] | None:
        """A gang may lose the members that it has to spare. Past that, it goes whole."""
        doomed, others = {victim.uid for victim in victims}, []
        for key in dict.fromkeys(filter(None, map(gang_key, victims))):
            if key == gang_key(preemptor):
                return None
            gang = self._roster.gangs.get(key) or Members(key)
            left = [each.pod for uid, each in gang.placed.items() if uid not in doomed]
            if left and len(left) < len(gang.placed) and not self._can_run_with(gang, left):
                others += left
        return others

    def readings(self) -> Iterator[Reading]:
        states = Counter(map(state_of, self._roster.gangs.values()))
        for state in "waiting", "incomplete", "placed":
            text = "Gangs that wait, that have only some members bound, or that are placed."
            yield Reading("berth_gangs", text, {"state": state}, states[state])

    def tables(self) -> Iterator[Table]:
        gangs = [gang for gang in self._roster.gangs.values() if gang.waiting]
        yield Table("gangs", [*map(self._row, gangs)], [gang.unplaced() for gang in gangs])

    def _terms(self, gang: Members, pod: Pod) -> Terms | Status | None:
        key = gang.key
        found = find_group(self.cluster, key)
        if found is None and key.source is not Source.ANNOTATIONS:
            api = key.source.value[0].api_version.partition("/")[0]
            problem = f"has no PodGroup of {api} that Berth can see. Create it"
            return self._wait(gang, "WaitingForPodGroup", problem)
        try:
            if found is None and len(gang.claims) > 1:
                raise MalformedError(f"its members differ in {SIZE} or {TOPOLOGY}. Make them equal")
            return terms_of(pod, found and found[1])
        except MalformedError as error:
            if found is not None:
                self.context.warn(*found, "InvalidGang", f"{error}.")
            return self._wait(gang, "InvalidGang", f"is not valid: {error}")

    def _can_run_with(self, gang: Members, members: list[Pod]) -> bool:
        terms = known_terms(self.cluster, gang.key, members[0]) or Terms(1)
        lacking = Counter(terms.tasks) - Counter(map(task_of, members))
        return len(members) >= terms.size and not lacking

    def _group(
        self, gang: Members, terms: Terms, members: list[Pod], needed: int, tasks: Counter[str]
    ) -> Group:
        def domains(emptied: bool) -> Iterable[Domain]:
            for placed in gang.placed.values():
                node = self.cluster.nodes.get(placed.node_name)
                if node is not None and terms.topology in node.labels:
                    return [domain_of(self.cluster, terms.topology, node.labels[terms.topology])]
            return candidate_domains(self.cluster, terms.topology, members, needed, emptied=emptied)

        return Group(
            f"gang {gang.key}",
            members,
            needed,
            tasks,
            task_of,
            domains if terms.topology else None,
            len(gang.placed) >= terms.size and not tasks,
            partial(self._attempt_failed, gang),
        )

    def _wait(self, gang: Members, condition: str, problem: str) -> Status:
        message = f"gang {gang.key} {problem}."
        was_tried, gang.was_tried = gang.was_tried, False
        self._progress.note_failure(gang, message)
        if was_tried:
            # The others still ask for nodes, and room may be held for them.
            self._roster.changed(gang)
            for uid in list(gang.pending):
                self.context.retry(uid)
        return Status.waiting(condition, message)

    def _attempt_failed(self, gang: Members, message: str) -> None:
        gang.was_tried = True
        self._progress.note_failure(gang, message)

    def _wants_room(self, pod: Pod, event: Event[Any]) -> bool:
        key = gang_key(pod)
        gang = self._roster.gangs.get(key) if key else None
        terms = gang and known_terms(self.cluster, gang.key, pod)
        return bool(
            gang and terms and len(gang.pending) + len(gang.placed) + gang.finished >= terms.size
        )

    def _wants_domain(self, pod: Pod, event: Event[Any]) -> bool:
        key = gang_key(pod)
        terms = known_terms(self.cluster, key, pod) if key else None
        return bool(terms and terms.topology) and self._wants_room(pod, event)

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


def _largest_requests(members: Sequence[Pod]) -> dict[str, int]:
    largest: dict[str, int] = {}
    for pod in members:
        for name, amount in pod.requests.items():
            largest[name] = max(largest.get(name, 1), amount)
    return largest


def _precedence(largest: dict[str, int], pod: Pod) -> tuple[int, float, str, int, str]:
    size = sum(amount / largest[name] for name, amount in pod.requests.items())
    # By length and then name, so that worker-2 comes before worker-10.
    return -pod.spec.priority, -size, pod.metadata.creation_timestamp or "", len(pod.name), pod.name
