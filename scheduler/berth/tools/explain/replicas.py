"""Explains workloads: how many of the replicas that they lack fit, and why the next does not."""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

from msgspec.structs import replace

from berth.config.load import Configuration
from berth.inputs import kinds
from berth.inputs.item import Identity, Item
from berth.inputs.workloads.daemon_pods import pinned_to
from berth.inputs.workloads.rollouts import Rollout
from berth.model.pod import Pod
from berth.phrases import some
from berth.tools.explain.changes import Found
from berth.tools.explain.explainer import examine, explain_pod
from berth.tools.explain.gangs import take_turns
from berth.tools.explain.placing import Waiting, family_of
from berth.tools.explain.play import NewPods, Play
from berth.tools.explain.quota_raise import QuotaRaise
from berth.tools.explain.report import (
    Change,
    ChangeKind,
    Explanation,
    PodOutcome,
    Preempting,
    RolloutResult,
    RolloutState,
    Workload,
)
from berth.tools.explain.subject import Subject, unbound
from berth.tools.explain.targets import Target, Targets, why_idle
from berth.tools.explain.uncreated import uncreated
from berth.tools.explain.weighing import weigh
from berth.tools.simulate.host import MemoryHost

_MAX_EXPLAINED = 10
# Each lifts the limits of one quota.
_MAX_QUOTA_ROUNDS = 8
_ONE_BY_ONE = (
    {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}},
    "set maxSurge to 0 and maxUnavailable to 1, so that an old pod leaves first",
    "",
)
_STRATEGIES: dict[str, list[tuple[str, Any, str, str]]] = {
    "DaemonSet": [("updateStrategy", *_ONE_BY_ONE)],
    "Deployment": [
        ("strategy", *_ONE_BY_ONE),
        ("strategy", {"type": "Recreate"}, "set the strategy to Recreate", "it is down meanwhile"),
    ],
}


class _Stuck(NamedTuple):
    target: Target
    result: Workload
    pod: Pod
    explanation: Explanation
    found: list[Found]


class Replicas:
    """`host` has the cluster without the targets' pending pods."""

    def __init__(self, configuration: Configuration, host: MemoryHost, targets: Targets) -> None:
        self._configuration, self._host, self._targets = configuration, host, targets
        self._new_pods = NewPods(host)
        broken = uncreated(targets.inputs, [each.item for each in targets.each if not each.pending])
        self._uncreated = {each.workload.identity: each for each in broken}

    async def explain(self) -> tuple[Explanation, Pod | None]:
        """With the pod that it is chiefly about: the first that does not fit, or else the first."""
        engine = self._host.engine
        await engine.periodic.run_due(self._host.now())
        await take_turns(self._host)
        others = len(engine.queue.entries)
        with self._play() as play:
            await play.settle()
            placed, left = self._by_target(play)
            results = [
                self._result(each, play, placed[each.item.identity], left[each.item.identity])
                for each in self._targets.each
            ]
            short = [
                pair for pair in zip(self._targets.each, results, strict=True) if pair[1].next_pod
            ]
            stuck = [await self._examine(*pair, play) for pair in short[:_MAX_EXPLAINED]]
            first, counts = next(iter(play.placed), None), [self._count(play, e.pod) for e in stuck]
            await self._preempt(play, short)
        for each, baseline in zip(stuck, counts, strict=True):
            each.explanation.changes = await self._changes(each, baseline)
            each.result.next = each.explanation
        chief, pod = (stuck[0].explanation, stuck[0].pod) if stuck else await self._sample(first)
        notes = list(chief.notes)
        if short[_MAX_EXPLAINED:]:
            notes.append(f"Only the first {_MAX_EXPLAINED} that do not fit are explained in full.")
        if others:
            notes.append(
                f"Other pending pods ({others:,}) take no room here. See berth explain -A."
            )
        all_fit = not any(each.message for each in results)
        return replace(chief, workloads=results, all_fit=all_fit, notes=notes), pod

    def _play(self, changed: Mapping[Identity, Item] | None = None) -> Play:
        return Play(self._host, self._targets, self._new_pods, changed)

    @staticmethod
    def _by_target(play: Play) -> tuple[dict[Identity, dict[str, str]], dict[Identity, list[str]]]:
        """The pods that have got a node, and those that are left."""
        placed: dict[Identity, dict[str, str]] = defaultdict(dict)
        left = defaultdict(list)
        for key, (_, node) in play.placed.items():
            placed[play.owners[key]][key] = node
        for key in *play.waiting, *play.refused:
            left[play.owners[key]].append(key)
        return placed, left

    @staticmethod
    def _count(play: Play, pod: Pod) -> int:
        return play.count(partial(_is_of, family_of(pod)))

    def _result(
        self, target: Target, play: Play, placed: dict[str, str], left: list[str]
    ) -> Workload:
        item, lacking = target.item, len(placed) + len(left)
        replicas, message = len(target.running) + lacking, ""
        if left:
            waiting = play.waiting.get(left[0])
            message = str(waiting.failure) if waiting else play.refused[left[0]][1]
        elif (broken := self._uncreated.get(item.identity)) is not None:
            lacking, replicas = lacking + broken.pods, replicas + broken.pods
            message = f"its pods cannot be created: {broken.why}"
        progress = None
        if (rollout := play.rollouts.get(item.identity)) is not None:
            progress, replicas = _progress(rollout, bool(left)), rollout.desired
            if progress.state is RolloutState.STUCK:
                lacking = max(lacking, len(placed) + replicas - rollout.updated)
                unready = some(each.item.name for each in rollout.unready)
                message = message or f"it waits for pods to be ready: {unready}"
        return Workload(
            kind=item.kind,
            namespace=item.namespace,
            name=item.name,
            replicas=replicas,
            lacking=lacking,
            fit=len(placed),
            refused=sum(key in play.refused for key in left),
            placements=placed,
            rollout=progress,
            next_pod=next(iter(left), None),
            message=message,
            idle=None if replicas or rollout else why_idle(item),
        )

    async def _examine(self, target: Target, result: Workload, play: Play) -> _Stuck:
        """With every replica that fits in its place."""
        key = result.next_pod or ""
        if key in play.refused:
            pod = self._new_pods.create(play.refused[key][0])
        else:
            pod = play.waiting[key].pod
        subject = Subject(self._host, pod, "", is_new=key in play.unapplied)
        checkpoint = play.transaction.checkpoint()
        play.enqueue(pod)
        explanation, found = await examine(self._configuration, subject, seeks=key in play.waiting)
        play.transaction.rollback(checkpoint)
        if key in play.refused or explanation.node is not None:
            # Otherwise it passed the filters, and a Reserve hook turned it down.
            explanation.outcome = (
                PodOutcome.REFUSED if key in play.refused else PodOutcome.UNSCHEDULABLE
            )
            explanation.node, explanation.message = None, result.message
        if target.item.kind_id == kinds.DAEMON_SET and (own := pinned_to(pod)):
            # Why the other nodes refuse it is no news: each has a pod of its own.
            groups = (each for each in explanation.groups if own in each.nodes)
            explanation.groups = [replace(each, nodes=[own]) for each in groups]
        return _Stuck(target, result, pod, explanation, found)

    async def _preempt(self, play: Play, short: list[tuple[Target, Workload]]) -> None:
        """Each workload in turn, so that its victims are known."""
        for target, result in sorted(short, key=lambda pair: -_priority(play, pair[1])):

            def is_own(each: Waiting, own: Identity = target.item.identity) -> bool:
                return play.owners[each.pod.key] == own

            play.only, before, evicted = is_own, play.count(is_own), len(play.victims)
            await play.settle(play.preempt)
            if victims := play.victims[evicted:]:
                result.preemption = Preempting(play.count(is_own) - before, victims)

    async def _changes(self, stuck: _Stuck, baseline: int) -> list[Change]:
        if stuck.explanation.outcome is PodOutcome.REFUSED:
            return [*await self._raising_quotas(stuck), *await self._other_strategy(stuck)]
        family = family_of(stuck.pod)
        counts = partial(_is_of, family)
        changes = [await weigh(each, self._play, family, counts, baseline) for each in stuck.found]
        changes = [*await self._other_strategy(stuck), *(c for c in changes if (c.places or 0) > 0)]
        return sorted(changes, key=lambda each: list(ChangeKind).index(each.kind))

    async def _other_strategy(self, stuck: _Stuck) -> list[Change]:
        """The gentlest under which a rollout that has no room to surge would finish."""
        item, rollout = stuck.target.item, stuck.result.rollout
        for field, strategy, text, risk in (
            _STRATEGIES.get(item.kind, ()) if rollout and rollout.old else ()
        ):
            manifest = item.manifest()
            manifest["spec"][field] = strategy
            with self._play({item.identity: Item.of(manifest, item.origin)}) as play:
                await play.settle()
                change = self._change(stuck, play, [text])
                if change and play.rollouts[item.identity].is_finished:
                    kind = ChangeKind.RISKY if risk else ChangeKind.POD
                    return [replace(change, kind=kind, risks=[risk] if risk else [])]
        return []

    def _change(self, stuck: _Stuck, play: Play, steps: list[str]) -> Change | None:
        """None unless more replicas fit in this play."""
        placed = self._by_target(play)[0][stuck.target.item.identity]
        if not (nodes := list(placed.values())[stuck.result.fit :]):
            return None
        return Change(steps, [], nodes[0], len(set(nodes)), places=len(nodes))

    async def _raising_quotas(self, stuck: _Stuck) -> list[Change]:
        own = stuck.target.item.identity
        more = QuotaRaise(self._targets.inputs.items, stuck.target.item.namespace)
        refusal, pods = stuck.result.message, stuck.result.refused
        for _ in range(_MAX_QUOTA_ROUNDS):
            if not more.allow(refusal, pods):
                break
            with self._play(more.quotas()) as play:
                await play.settle()
                change = self._change(stuck, play, list(more.steps()))
                refusals = [
                    text for key, (_, text) in play.refused.items() if play.owners[key] == own
                ]
            if not refusals:
                return [change] if change else []
            refusal, pods = refusals[0], len(refusals)
        return []

    async def _sample(self, key: str | None) -> tuple[Explanation, Pod | None]:
        """The first pod that was placed, just before it was. With none, one that is running."""
        with self._play() as play:
            if key is not None:
                subject = Subject(self._host, play.waiting[key].pod, "", key in play.unapplied)
            elif running := [item for each in self._targets.each for item in each.running]:
                play.transaction.evict(pod := running[0].decode(Pod))
                subject = Subject(self._host, unbound(pod), pod.spec.node_name, is_new=False)
            else:
                return Explanation.of_no_pod(), None
            return await explain_pod(self._configuration, subject), subject.pod


def _is_of(family: object, waiting: Waiting) -> bool:
    return waiting.family == family


def _priority(play: Play, result: Workload) -> int:
    waiting = play.waiting.get(result.next_pod or "")
    return waiting.pod.spec.priority if waiting else 0


def _progress(rollout: Rollout, has_pods_left: bool) -> RolloutResult:
    if rollout.is_finished:
        state = RolloutState.FINISHED
    else:
        state = (
            RolloutState.PAUSED if rollout.is_paused and not has_pods_left else RolloutState.STUCK
        )
    return RolloutResult(rollout.strategy, state, rollout.updated, len(rollout.old), rollout.rule)
