"""Explains every pending pod: grouped by cause, each with the change that places the most."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from berth.config.load import Configuration
from berth.engine.cycle.refusals import find_holds
from berth.engine.dry_run import DryRun
from berth.engine.failure import AttemptError
from berth.errors import RunError
from berth.framework.attempt import Rejection
from berth.framework.status import Code
from berth.inputs.item import Item
from berth.model.pod import Pod
from berth.tools.explain.changes import Found
from berth.tools.explain.explainer import examine
from berth.tools.explain.gangs import culprit_of, others_placed, take_turns
from berth.tools.explain.placing import (
    Placing,
    Waiting,
    family_of,
    gang_name,
    profile_of,
    workload_name,
)
from berth.tools.explain.play import NewPods
from berth.tools.explain.quota_causes import QuotaCauses
from berth.tools.explain.report import Cause, CauseKind, Change, ChangeKind, Preempting
from berth.tools.explain.subject import Subject
from berth.tools.explain.weighing import weigh
from berth.tools.simulate.host import MemoryHost

_MAX_SEARCHED = 20
# Changes are sought for this many of a cause's workloads, the largest first.
_SAMPLES = 3
_DEFAULT_SCHEDULER = "default-scheduler"


class _Key(NamedTuple):
    kind: CauseKind
    reasons: tuple[str, ...] = ()


@dataclass
class _Members:
    message: str
    pods: list[Pod] = field(default_factory=list)


class Backlog:
    def __init__(self, configuration: Configuration, host: MemoryHost, namespace: str) -> None:
        """With a `namespace`, the pods of the others compete, but are not reported."""
        self._configuration, self._host, self._namespace = configuration, host, namespace
        self._engine, self._dry_run = host.engine, DryRun(host.engine, host.now)
        self._causes: dict[_Key, _Members] = {}
        self.notes: dict[str, None] = {}

    async def causes(self, unapplied: Sequence[Item], quotas: QuotaCauses) -> list[Cause]:
        """The largest first. `unapplied` are pods from files, which are not in the queue yet."""
        await self._engine.periodic.run_due(self._host.now())
        await take_turns(self._host)
        queued = (each.pod for each in self._engine.queue.entries.values())
        pending = sorted(queued, key=lambda each: each.metadata.creation_timestamp or "~")
        new_pods = NewPods(self._host)
        pending += (new_pods.create([each]) for each in unapplied)
        if any(
            e.spec.scheduler_name == _DEFAULT_SCHEDULER not in self._engine.profiles
            for e in pending
        ):
            self.notes[
                f"The pods of {_DEFAULT_SCHEDULER} are judged by the first profile. If their "
                "settings differ, pass --config."
            ] = None
        with Placing(self._host) as placing:
            for pod in pending:
                if (name := pod.spec.scheduler_name) in (
                    *self._engine.profiles,
                    _DEFAULT_SCHEDULER,
                ):
                    placing.add(pod)
                else:
                    message = f"no profile here is named {name}. Is that scheduler running?"
                    self._file(pod, _Key(CauseKind.OTHER_SCHEDULER, (name,)), message)
            await placing.settle()
            for each, _ in placing.placed.values():
                self._file(each.pod, _Key(CauseKind.FITS), "there is room for them now.")
            await self._sort_out(placing.waiting.values())
            ranked = sorted(self._causes.items(), key=lambda each: -len(each[1].pods))
            if ranked[_MAX_SEARCHED:]:
                self.notes[f"Changes were sought only for the {_MAX_SEARCHED} largest causes."] = (
                    None
                )
            causes = [
                await self._cause(key, members, seeks=place < _MAX_SEARCHED)
                for place, (key, members) in enumerate(ranked)
            ]
            causes += await quotas.causes(self._host, new_pods, self._namespace)
        return sorted(causes, key=lambda each: -each.count)

    def _file(self, pod: Pod, key: _Key, message: str) -> None:
        if self._namespace in ("", pod.namespace):
            self._causes.setdefault(key, _Members(message)).pods.append(pod)

    async def _sort_out(self, waiting: Iterable[Waiting]) -> None:
        known: dict[Hashable, _Key] = {}
        for each in (w for w in waiting if self._namespace in ("", w.pod.namespace)):
            if (key := known.get(each.equivalence_class)) is None:
                alike = gang_name(self._engine, each.pod) or each.equivalence_class
                key = known[each.equivalence_class] = known[alike] = known.get(
                    alike
                ) or await self._key(each)
            self._file(each.pod, key, str(each.failure))

    async def _key(self, waiting: Waiting) -> _Key:
        pod, profile = waiting.pod, profile_of(self._engine, waiting.pod)
        try:
            if holds := find_holds(pod, profile):
                plugin, status = holds[0]
                if plugin in dict(profile.group):
                    return _Key(CauseKind.GANG, (status.condition or plugin,))
                return _Key(
                    CauseKind.HELD, (status.condition,) if status.condition else status.reasons
                )
            if pod.status.nominated_node_name and self._is_being_vacated(pod):
                return _Key(CauseKind.PREEMPTING)
            kind, trial = CauseKind.UNSCHEDULABLE, await self._dry_run.search_gang(pod, profile)
            if trial is not None and (culprit := culprit_of(trial)) is not None:
                with others_placed(self._engine, trial):
                    kind, alone = CauseKind.GANG, self._dry_run.alone(culprit.domain)
                    rejections = await alone.first_rejections(culprit.pod, profile)
            elif trial is not None and trial.refusal is not None:
                failure = trial.refusal.failure
                return _Key(CauseKind.GANG, (failure.condition or failure.code,))
            else:
                rejections = await self._dry_run.first_rejections(pod, profile)
        except AttemptError as failure:
            return _Key(CauseKind.ERROR, failure.plugins)
        return _Key(kind, _decisive(rejections) or (str(waiting.failure),))

    def _is_being_vacated(self, pod: Pod) -> bool:
        node = self._engine.cluster.nodes.get(pod.status.nominated_node_name)
        others = node.pods.values() if node else ()
        return any(each.terminating and each.spec.priority < pod.spec.priority for each in others)

    async def _cause(self, key: _Key, members: _Members, *, seeks: bool) -> Cause:
        families: dict[Hashable, list[Pod]] = defaultdict(list)
        for pod in members.pods:
            families[family_of(pod)].append(pod)
        cause = Cause(
            kind=key.kind,
            reasons=list(key.reasons),
            message=members.message,
            count=len(members.pods),
            pods=[pod.key for pod in members.pods],
            workloads=dict(Counter(map(workload_name, members.pods)).most_common()),
        )
        begin = partial(self._placing, members.pods)
        if key.kind is CauseKind.OTHER_SCHEDULER:
            with begin() as placing:
                await placing.settle()
            text = f"set schedulerName to {next(iter(self._engine.profiles))}"
            cause.change = placing.as_change([text], ChangeKind.POD)
            cause.changes = [cause.change] if cause.change else []
        elif seeks and key.kind in (CauseKind.UNSCHEDULABLE, CauseKind.GANG, CauseKind.HELD):
            with begin() as placing:
                await placing.settle(placing.preempt)
                if placing.victims:
                    cause.preemption = Preempting(len(placing.placed), placing.victims)
            largest = sorted(families.items(), key=lambda each: -len(each[1]))[:_SAMPLES]
            cause.changes = await self._changes(largest, begin)
            cause.change = max(cause.changes, key=lambda each: each.places or 0, default=None)
        return cause

    async def _changes(
        self, families: Sequence[tuple[Hashable, list[Pod]]], begin: Callable[[], Placing]
    ) -> list[Change]:
        """In an operator's order."""
        tried: dict[Hashable, Change] = {}
        for family, (pod, *_) in families:
            for each in await self._found(pod):
                edits_pod = any(step.suggestion.pod for step in each.steps)
                if (key := (*each.change.steps, family if edits_pod else None)) not in tried:
                    tried[key] = await weigh(each, begin, family, lambda _: True)
                    tried[key].workload = workload_name(pod) if edits_pod else None
        useful = (each for each in tried.values() if each.places)
        return sorted(useful, key=lambda each: list(ChangeKind).index(each.kind))

    async def _found(self, pod: Pod) -> list[Found]:
        try:
            explanation, found = await examine(
                self._configuration, Subject(self._host, pod, "", False)
            )
        except RunError as error:
            self.notes[f"No change was sought, since {error}"] = None
            return []
        self.notes |= dict.fromkeys(explanation.faults)
        return found

    def _placing(self, pods: Sequence[Pod]) -> Placing:
        placing = Placing(self._host)
        for pod in pods:
            placing.add(pod)
        return placing


def _decisive(rejections: Sequence[Rejection]) -> tuple[str, ...]:
    """What refuses the nodes that come furthest through the filters, and could ever run the pod.

    If no node could, it is all the reasons together. `rejections` are in the filters' order.
    """
    if waits := [each.status.condition for each in rejections if each.status.condition]:
        return tuple(waits[:1])
    passing = [each for each in rejections if each.status.code is Code.UNSCHEDULABLE]
    reasons = [set(each.status.reasons) for each in passing if each.plugin == passing[-1].plugin]
    if reasons:
        return tuple(sorted(set.intersection(*reasons) or set.union(*reasons)))
    return tuple(sorted({reason for each in rejections for reason in each.status.reasons}))
