"""Explains a group by the member that finds no node once the others have theirs."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from math import inf

from berth.engine.actions.gang.search import GangSearch
from berth.engine.cycle.state import CycleState
from berth.engine.dry_run import DryRun
from berth.engine.engine import Engine
from berth.engine.failure import AttemptError
from berth.engine.queue.queued_pod import QueuedPodInfo
from berth.engine.reports import tables_of
from berth.framework.groups import Subgroup
from berth.model.pod import PODS, Pod
from berth.state.nodes import NodeInfo
from berth.state.transaction import Transaction
from berth.tools.explain.changes import ChangeSearch, Found, Question
from berth.tools.explain.node_groups import group_nodes
from berth.tools.explain.placing import gang_name
from berth.tools.explain.report import Gang
from berth.tools.explain.steps import MAX_CHANGES, Step, Steps, apply, change_of, edited, shortlist
from berth.tools.simulate.host import MemoryHost

# Each finds a node for at least one more member, and costs a trial of the whole group.
_MAX_ROUNDS = 8
_MAX_NEW_NODES = 128
#: Changes, each with the member that it was found for.
_Plan = list[tuple[Pod, Steps]]


async def take_turns(host: MemoryHost, pod: Pod | None = None) -> None:
    """Gives the hold on room, if a plugin keeps one, to the gang that `berth queues` shows."""
    engine, dry_run, to_beat = host.engine, DryRun(host.engine, host.now), -inf
    if "holds" not in tables_of(engine, host.plugin_failed):
        return
    if pod is not None and gang_name(engine, pod):
        # Its own gang is not whole without it.
        engine.cluster.remove_nomination(pod.uid)
        engine.events.put(PODS, pod)
    entries = {each.pod.key: each for each in sorted(engine.queue.entries.values(), key=_arrival)}
    for place, each in enumerate(entries.values()):
        each.queued_at = host.now() - len(entries) + place
    for row in tables_of(engine, host.plugin_failed).get("gangs", ()):
        entry = entries.get(row.get("first_pod", "")) if row.get("place") else None
        if entry is None or entry.pod.spec.priority <= to_beat:
            continue
        # Another gang's fault is no part of this pod's explanation.
        with suppress(AttemptError):
            trial = await dry_run.search_gang(entry.pod, entry.profile)
            # With no victims, the actions only hold room, and in this process alone.
            if trial and trial.refusal and trial.refusal.actions and not trial.refusal.victims:
                for action in trial.refusal.actions:
                    action()
                to_beat = min(each.spec.priority for each in trial.group.members)


def _arrival(entry: QueuedPodInfo) -> tuple[str, str]:
    created = entry.pod.metadata.creation_timestamp
    return (created, entry.pod.key) if created else ("~", "")


def culprit_of(trial: GangSearch | None) -> CycleState | None:
    return (
        trial.refusal.culprit.state if trial and trial.refusal and trial.refusal.culprit else None
    )


def gang_of(engine: Engine, trial: GangSearch) -> Gang:
    group, fitted, culprit = trial.group, trial.fitted, culprit_of(trial)
    domain = next((each.domain for each in [culprit, *fitted] if each), None)
    nodes = {each.pod.uid: engine.cluster.nodes[each.node_name] for each in fitted}

    def is_real(pod: Pod) -> bool:
        return pod.uid not in group.unborn

    return Gang(
        name=group.name,
        waiting=len(group.members) - len(group.unborn),
        needed=max(group.needed - len(group.unborn), 1),
        placements={each.pod.key: each.node_name for each in fitted if is_real(each.pod)},
        domain=domain.name if domain else None,
        stopped_at=culprit.pod.key if culprit and is_real(culprit.pod) else None,
        shortfall=(trial.refusal and trial.shortfall) or None,
        search_limit_reached=trial.is_at_limit,
        subgroups=dict(_domains(group.tree, nodes)) if group.tree and not trial.refusal else {},
        unborn=len(group.unborn),
        unborn_nodes=[each.node_name for each in fitted if not is_real(each.pod)],
        is_stopped_at_unborn=bool(culprit and not is_real(culprit.pod)),
    )


def _domains(parent: Subgroup, nodes: Mapping[str, NodeInfo]) -> Iterator[tuple[str, list[str]]]:
    """At the level that each subgroup prefers, or else requires."""
    for each in parent.subgroups:
        if level := each.preferred or each.required:
            taken = (nodes[pod.uid] for pod in _members(each) if pod.uid in nodes)
            if names := [
                *dict.fromkeys(level.describe(n) for n in taken if level.ids.values[n.row])
            ]:
                yield each.name, names
        yield from _domains(each, nodes)


def _members(subgroup: Subgroup) -> list[Pod]:
    return [*subgroup.members, *(pod for each in subgroup.subgroups for pod in _members(each))]


def others_placed(engine: Engine, trial: GangSearch) -> Transaction:
    """With the members that did fit counted against their nodes."""
    transaction = Transaction(engine.cluster)
    for each in trial.fitted:
        transaction.place(each.pod, each.node_name)
    return transaction


class GangChanges:
    """Adds changes for one stuck member after another, until the whole group fits."""

    def __init__(self, question: Question) -> None:
        self._engine, self._dry_run, self._advisers, self._profile, self._pod, _ = question
        self._question = question
        self._members: set[str] = set()

    async def run(self, trial: GangSearch) -> list[Found]:
        self._members = {each.uid for each in trial.group.members}
        found = []
        starts = await self._next_steps(trial, most=MAX_CHANGES)
        # The domain that comes nearest may not be the one that is easiest to open.
        if (culprit := culprit_of(trial)) and culprit.domain:
            starts += await self._next_steps(trial, most=MAX_CHANGES, anywhere=True)
        for start in starts:
            # An edit that suits one member may make another unreadable to a plugin.
            with suppress(AttemptError):
                if result := await self._completed([start]):
                    found.append(result)
        return shortlist(found, lambda each: each.steps, MAX_CHANGES)

    async def _completed(self, plan: _Plan) -> Found | None:
        rounds, most_fitted = 0, -1
        while rounds < _MAX_ROUNDS:
            with self._supposing(plan) as pod:
                if (trial := await self._dry_run.search_gang(pod, self._profile)) is None:
                    return None
                more = self._another_node(plan) if len(trial.fitted) > most_fitted else []
                if not more:
                    more, rounds = await self._next_steps(trial, most=1), rounds + 1
            if trial.refusal is None:
                return await self._trimmed(plan, trial)
            if not more:
                return None
            plan, most_fitted = plan + more, len(trial.fitted)
        return None

    def _another_node(self, plan: _Plan) -> _Plan:
        """If the last change added one. It takes no search, so it counts as no round."""
        member, steps = plan[-1]
        if len(plan) < _MAX_NEW_NODES and (added := next((s.added for s in steps), None)):
            new = self._question.new_nodes.like(added.like)
            return [(member, (Step.adding(new),))] if new else []
        return []

    async def _trimmed(self, plan: _Plan, trial: GangSearch) -> Found:
        """A later change may have made an earlier one needless."""
        forms = [{step.form for step in steps} for _, steps in plan]
        for number, part in enumerate(plan[:-1]):
            # A later one of its form is worded as following on from it.
            if any(forms[number] & later for later in forms[number + 1 :]):
                continue
            # Pods that a later one moves may go to the room that this one makes.
            if any(step.suggestion.without for _, steps in plan[number + 1 :] for step in steps):
                continue
            fewer = [each for each in plan if each is not part]
            with self._supposing(fewer) as pod:
                without = await self._dry_run.search_gang(pod, self._profile)
            if without is not None and without.refusal is None:
                plan, trial = fewer, without
        steps = tuple(step for _, each in plan for step in each)
        nodes = {each.pod.uid: each.node_name for each in trial.fitted}
        own = nodes.get(self._pod.uid, trial.fitted[0].node_name)
        return Found(steps, change_of(steps, own, len(set(nodes.values()))))

    async def _next_steps(self, trial: GangSearch, most: int, *, anywhere: bool = False) -> _Plan:
        if (culprit := culprit_of(trial)) is None:
            return []
        domain = None if anywhere else culprit.domain
        engine, pod, alone = self._engine, culprit.pod, self._dry_run.alone(domain)
        with others_placed(engine, trial):
            refused = (await alone.answer(pod, self._profile)).refusals.of_nodes
            closest = group_nodes(engine.cluster, pod, refused, self._advisers).closest
            nodes = closest or list(engine.cluster.nodes.values())[:1]
            inside = [n for n in nodes if not domain or n.name in domain.nodes]
            search = ChangeSearch(self._question._replace(dry_run=alone, pod=pod))
            return [(pod, each.steps) for each in await search.run(inside, most)]

    @contextmanager
    def _supposing(self, plan: _Plan) -> Iterator[Pod]:
        """An edit to a pod is one to its template, so it is made to all the members like it."""
        events, entries = self._engine.events, self._engine.queue.entries
        with Transaction(self._engine.cluster) as transaction:
            for member, steps in plan:
                apply(self._engine, transaction, steps)
                if any(step.suggestion.pod for step in steps):
                    like = entries[member.uid].pod if member.uid in entries else member
                    for pod in [e.pod for e in entries.values() if _are_alike(e.pod, like)]:
                        if pod.uid in self._members:
                            transaction.on_rollback(partial(events.put, PODS, pod))
                            events.put(PODS, edited(pod, steps))
            yield entries[self._pod.uid].pod


def _are_alike(one: Pod, other: Pod) -> bool:
    return (one.requests, one.metadata.controller) == (other.requests, other.metadata.controller)
