"""DefaultPreemption, and scheduler-plugins' PreemptionToleration."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial
from math import inf
from typing import Annotated, Any, ClassVar
from weakref import WeakSet

from msgspec import Meta

from berth.framework import (
    PODS,
    Args,
    Attempt,
    Call,
    Cluster,
    Code,
    Context,
    Diagnosis,
    Event,
    Eviction,
    EvictionRule,
    Feature,
    FieldError,
    Hint,
    Planned,
    Plugin,
    Pod,
    Point,
    Remedy,
    Resource,
    Status,
)
from berth.framework.kernels import Ints
from berth_plugins.batch.gangs.objects import VOLCANO_GROUPS
from berth_plugins.batch.gangs.priority import PRIORITY_CLASSES
from berth_plugins.upstream.dynamic_resources.outlook import Outlook
from berth_plugins.upstream.preemption.budgets import BUDGETS, Budgets
from berth_plugins.upstream.preemption.candidates import Candidates
from berth_plugins.upstream.preemption.devices import Devices
from berth_plugins.upstream.preemption.evictor import Evictor
from berth_plugins.upstream.preemption.protection import SYSTEM_CRITICAL, Protection, is_marked
from berth_plugins.upstream.preemption.search import NO_VICTIM, NO_VICTIMS, Ranking, rank
from berth_plugins.upstream.preemption.tolerations import Tolerations
from berth_plugins.upstream.preemption.victims import Victims
from berth_plugins.upstream.preemption.waiters import Waiters

_NOT_HELPFUL = "Preemption is not helpful for scheduling"
_AWAITS_DEALLOCATION = "preemption: not needed, since devices are about to be deallocated."
# Gang can do without them. Here, that would evict the pods that they spare.
_CLASSES = replace(PRIORITY_CLASSES, optional=False, auxiliary=False)


class DefaultPreemptionArgs(Args, frozen=True):
    min_candidate_nodes_percentage: Annotated[int, Meta(ge=0, le=100)] | None = None
    min_candidate_nodes_absolute: Annotated[int, Meta(ge=0)] | None = None
    preempt_for_devices: bool = False

    def __post_init__(self) -> None:
        if self.min_candidate_nodes_percentage == self.min_candidate_nodes_absolute == 0:
            problem = "this and minCandidateNodesPercentage are both 0. Raise one, or remove both."
            raise FieldError("minCandidateNodesAbsolute", problem)

    def sample_size(self, nodes: int) -> int | None:
        """None weighs every node. If only one field is set, the other has upstream's default."""
        percentage, absolute = (
            self.min_candidate_nodes_percentage,
            self.min_candidate_nodes_absolute,
        )
        if percentage is None and absolute is None:
            return None
        by_share = nodes * (10 if percentage is None else percentage) // 100
        return max(by_share, 100 if absolute is None else absolute)


class DefaultPreemption(Plugin):
    api_version = 1
    extension_points = {Point.PRE_ENQUEUE, Point.POST_FILTER}
    args_type = DefaultPreemptionArgs
    watches: ClassVar[Sequence[Resource[Any]]] = (BUDGETS, VOLCANO_GROUPS)
    calls: ClassVar[Sequence[Call]] = (Call("patch", PODS, "status"), Call("delete", PODS))
    args: DefaultPreemptionArgs

    def __init__(self, args: DefaultPreemptionArgs, context: Context) -> None:
        super().__init__(args, context)
        self._priorities = self.cluster.pod_tally(_priority)
        # A column that nothing refers to would be built again for each attempt.
        self._pods_among = lru_cache(8)(
            lambda some: self._priorities.weighted(dict.fromkeys(some, 1))
        )
        self._budgets = self.cluster.shared(Budgets)
        self._waiters = self.cluster.shared(Waiters)
        # A profile may have a subclass of this plugin too, and one search will do for both.
        self._asked = self.cluster.shared(_diagnoses)
        self._evictor = self.cluster.shared(_evictors).setdefault(
            context.scheduler_name, Evictor(context, self._note_spared)
        )
        self._devices = Devices(context) if args.preempt_for_devices else None

    @property
    def _tolerations(self) -> Tolerations | None:
        return self.cluster.shared(_by_profile).get(self.context.scheduler_name)

    def observe(self, event: Event[Any]) -> None:
        if event.resource is BUDGETS:
            self._budgets.observe(event)
        elif event.resource is VOLCANO_GROUPS and is_marked(event.old) and not is_marked(event.new):
            self._waiters.wake()

    def hints(self) -> Sequence[Hint]:
        # The evictor wakes the pods that it holds.
        return ()

    def pre_enqueue(self, pod: Pod) -> Status | None:
        if self._evictor.holds(pod):
            return Status.unresolvable("waiting for the preemption for this pod to be finished")
        return None

    def reach(self, pod: Pod) -> float:
        return -inf if pod.spec.preemption_policy == "Never" else pod.spec.priority

    def post_filter(self, attempt: Attempt, diagnosis: Diagnosis) -> Remedy | None:
        remedy = self.preview_post_filter(attempt, diagnosis)
        if remedy is not None and remedy.start is not None:
            remedy.start(())
        return remedy

    def preview_post_filter(self, attempt: Attempt, diagnosis: Diagnosis) -> Remedy | None:
        # Upstream never gets this far for a pod that a PreFilter before DynamicResources' refused.
        if diagnosis.pod_rejection and diagnosis.pod_rejection.plugin != "DynamicResources":
            return None
        if diagnosis in self._asked:
            return None
        self._asked.add(diagnosis)
        if reason := self._why_not_eligible(attempt, diagnosis):
            return Remedy(False, f"preemption: not eligible due to {reason}.")
        pod, rule = attempt.pod, diagnosis.eviction_rule
        resolvable = diagnosis.resolvable_rows()
        reclaims = rule is not None and not rule.only_lower
        if len(resolvable):
            self._waiters.add(pod, self.context.retry, reclaims=reclaims)
        if devices := self._devices_for(pod):
            node = devices.coming_free(attempt, diagnosis)
            if (node := node or devices.soon_free(pod, diagnosis, resolvable)) is not None:
                devices.count_on_vacated(attempt)
                return Remedy(True, _AWAITS_DEALLOCATION, node.name)
            devices.retry_after_binds(pod, inf if reclaims else pod.spec.priority)
        rows = resolvable if reclaims else self._with_lower_pods(pod, resolvable)
        nodes = len(self.cluster.nodes)
        reasons = Counter(
            {_NOT_HELPFUL: nodes - len(resolvable), NO_VICTIMS: len(resolvable) - len(rows)}
        )
        if len(rows):
            candidates = self._candidates(attempt, diagnosis, rows, len(resolvable))
            if diagnosis.is_reviewed:
                candidates.review()
            if (eviction := candidates.best()) is not None:
                if devices:
                    devices.count_on_vacated(attempt)
                start = partial(self.evict, pod, eviction, rule)
                message = self._announcement(eviction)
                return Remedy(True, message, eviction.node_name, eviction.victims, start)
            reasons += candidates.reasons
        listed = ", ".join(sorted(f"{count} {reason}" for reason, count in (+reasons).items()))
        message = f"preemption: 0/{nodes} nodes are available: {listed}."
        if len(rows) and (tolerations := self._tolerations):
            message += tolerations.advice(pod.spec.priority)
        return Remedy(False, message, nominated_node="")

    def _announcement(self, eviction: Eviction) -> str:
        if Feature.PREEMPTION_MESSAGE not in self.cluster.features:
            return ""
        return (
            f"preemption: found a potential placement for pod on node {eviction.node_name}, "
            f"preempting {len(eviction.victims)} victims"
        )

    def evict(
        self, pod: Pod, eviction: Eviction, rule: EvictionRule | None, plan: Sequence[Planned]
    ) -> None:
        if rule is not None:
            rule.on_eviction(eviction.victims)
        self._budgets.note_eviction(eviction.victims)
        if self._devices:
            self._devices.note_eviction(pod, eviction.victims)
        self._evictor.start(pod, eviction)

    def _note_spared(self, victim: Pod) -> None:
        self._budgets.note_spared(victim)
        if releases := self.cluster.shared(Outlook).releases:
            releases.spare(victim)

    def _devices_for(self, pod: Pod) -> Devices | None:
        return self._devices if self._devices and self._devices.concern(pod) else None

    def _why_not_eligible(self, attempt: Attempt, diagnosis: Diagnosis) -> str | None:
        pod = attempt.pod
        if pod.spec.preemption_policy == "Never":
            return "preemptionPolicy=Never"
        node = self.cluster.nodes.get(attempt.nominated_node)
        if node is None or diagnosis.of(node).status.code is Code.UNRESOLVABLE:
            return None
        rule = diagnosis.eviction_rule
        for other in node.pods.values():
            is_lower = other.spec.priority < pod.spec.priority
            if (is_lower or rule) and self._evictor.is_leaving(other):
                return "a terminating pod on the nominated node"
        return None

    def victims_for(self, pod: Pod, diagnosis: Diagnosis, rule: EvictionRule | None) -> Victims:
        allowance = self._budgets.allowance(counts_recent=rule is not None)
        ranking = Ranking(rank, rank, rank(pod))
        victims = Victims(self.cluster, pod, diagnosis, ranking, allowance, diagnosis.keepers)
        if devices := self._devices_for(pod):
            victims.devices, victims.looks_elsewhere = devices, devices.span_nodes
        if rule is not None:
            anyone = ranking._replace(limit=NO_VICTIM)
            victims.ranking = anyone.sparing(rule.key, lambda other: not rule.may_evict(other))
            victims.allows = rule.allows
        # No tenant's annotation may keep the cluster's own components from running.
        if pod.spec.priority < SYSTEM_CRITICAL:
            protection = self.cluster.shared(Protection)
            victims.ranking = victims.ranking.sparing(protection.gangs, protection.covers)
        if tolerations := self._tolerations:
            victims.ranking = tolerations.applied_to(victims.ranking, pod.spec.priority)
        return victims

    def _candidates(
        self, attempt: Attempt, diagnosis: Diagnosis, rows: Ints, nodes: int
    ) -> Candidates:
        victims = self.victims_for(attempt.pod, diagnosis, diagnosis.eviction_rule)
        earlier: Candidates | None = attempt.data.get(self)
        if earlier is not None:
            earlier.resume(victims)
            return earlier
        return Candidates(self.context, attempt, self, victims, rows, self.args.sample_size(nodes))

    def _with_lower_pods(self, pod: Pod, rows: Ints) -> Ints:
        lower = frozenset([each for each in self._priorities.rows if each < pod.spec.priority])
        if not lower:
            return rows[:0]
        if (devices := self._devices_for(pod)) and devices.span_nodes:
            return rows
        chosen: Ints = rows[self._pods_among(lower).values[rows] > 0]
        return chosen


class PreemptionToleration(DefaultPreemption):
    """The tolerations hold for the whole profile, whichever of its plugins finds the victims."""

    inseparable = {Point.PRE_ENQUEUE}
    watches = (*DefaultPreemption.watches, _CLASSES)

    def __init__(self, args: DefaultPreemptionArgs, context: Context) -> None:
        super().__init__(args, context)
        self.cluster.shared(_by_profile)[context.scheduler_name] = Tolerations(context)

    def observe(self, event: Event[Any]) -> None:
        super().observe(event)
        if event.resource is _CLASSES and self._tolerations:
            self._tolerations.class_changed(event)


def _priority(pod: Pod) -> dict[int, int]:
    return {pod.spec.priority: 1}


def _evictors(cluster: Cluster) -> dict[str, Evictor]:
    return {}


def _by_profile(cluster: Cluster) -> dict[str, Tolerations]:
    return {}


def _diagnoses(cluster: Cluster) -> WeakSet[Diagnosis]:
    return WeakSet()
