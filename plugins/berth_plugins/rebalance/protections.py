"""Which pods must stay where they are, and why."""

from collections.abc import Collection
from functools import cached_property
from typing import NamedTuple

from berth.framework import Cluster, Pod
from berth.framework.objects import NOT_STARTED, parse_duration, start_time
from berth_plugins.batch.fair_share.limits import OVER_QUOTA
from berth_plugins.batch.fair_share.membership import tenant_name
from berth_plugins.batch.gangs.terms import gang_key
from berth_plugins.rebalance.budgets import Budgets
from berth_plugins.rebalance.names import GoalName, Protection
from berth_plugins.rebalance.objects import Request
from berth_plugins.rebalance.quotas import overdrawn_quota
from berth_plugins.rebalance.workloads import (
    OWNERS,
    Workload,
    Workloads,
    is_part_of_its_node,
    is_ready,
    workload_of,
)
from berth_plugins.upstream.preemption.protection import SYSTEM_CRITICAL, is_marked
from berth_plugins.upstream.volumes.objects import CLAIMS

DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
_SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
_SAFE_VOLUMES = f"{_SAFE_TO_EVICT}-local-volumes"
_EVICT = "descheduler.alpha.kubernetes.io/evict"
_NO_EVICTION = "descheduler.alpha.kubernetes.io/prefer-no-eviction"
_EVICTION_COST = "scheduling.koordinator.sh/eviction-cost"
_NOT_READY = "its workload has a replica that is not ready"
_REVISION = "controller-revision-hash"
# The descheduler's `evict` is a tenant's word on its own pod, so it lifts no protection of others.
_WAIVED = Protection.LOCAL_STORAGE, Protection.JOBS, Protection.OTHER_CONTROLLERS


class _Health(NamedTuple):
    ready: int
    #: Why a replacement may not come, or not become ready. Otherwise "".
    doubt: str


class Protections:
    """For one moment. `profiles` are those whose pods Berth will place again."""

    def __init__(
        self, cluster: Cluster, request: Request, profiles: Collection[str], wall_time: float
    ) -> None:
        self._cluster, self._request, self._profiles = cluster, request, profiles
        self._now = wall_time
        self._nodes = None if request.nodes is None else frozenset(request.nodes)
        self._workloads = cluster.shared(Workloads)
        self._health: dict[Workload, _Health] = {}
        self._quotas: dict[str, str] = {}
        self.budgets = Budgets(cluster)

    def reason(self, pod: Pod) -> str:
        """Why a bound pod may not be evicted, or ""."""
        return (
            self._for_good(pod)
            or self._annotated(pod)
            or self._out_of_scope(pod)
            or self._liftable(pod)
            or self.budgets.refusal(pod)
            or self._over_quota(pod.metadata.namespace)
            or self._outranked(pod)
            or self._shares_a_disk(pod)
        )

    def _outranked(self, pod: Pod) -> str:
        if not (waiting := self._waiting_for_quota):
            return ""
        if waiting.get(tenant_name(self._cluster, pod), pod.spec.priority) > pod.spec.priority:
            return "a more important pod waits for its tenant's quota, and would take its share"
        return ""

    @cached_property
    def _waiting_for_quota(self) -> dict[str, int]:
        """By tenant, the highest priority."""
        found: dict[str, int] = {}
        for pod in sorted(self._workloads.pending.values(), key=lambda each: each.spec.priority):
            if (why := pod.condition("PodScheduled")) is not None and why.reason == OVER_QUOTA:
                found[tenant_name(self._cluster, pod)] = pod.spec.priority
        return found

    def _shares_a_disk(self, pod: Pod) -> str:
        """No filter knows that such a volume cannot be on two nodes."""
        node, claims = self._cluster.nodes.get(pod.spec.node_name), self._cluster.objects(CLAIMS)
        for source in (each.claim for each in pod.spec.volumes if each.claim):
            claim = claims.get(source.claim_name, pod.namespace)
            if node is None or claim is None or claim.spec.access_modes != ("ReadWriteOnce",):
                continue
            others = (
                p for p in node.pods.values() if p.namespace == pod.namespace and p.uid != pod.uid
            )
            if any(volume.claim == source for each in others for volume in each.spec.volumes):
                return f"another pod on its node uses its ReadWriteOnce claim {claim.name}"
        return ""

    def _over_quota(self, namespace: str) -> str:
        if (name := self._quotas.get(namespace)) is None:
            name = self._quotas[namespace] = overdrawn_quota(self._cluster, namespace)
        return name and f"ResourceQuota {namespace}/{name} is overdrawn, and would refuse a new pod"

    def _for_good(self, pod: Pod) -> str:
        owner = self._workloads.owner_of(pod)
        if pod.terminating or not pod.spec.node_name:
            return "it is being deleted" if pod.terminating else "it is being bound"
        if is_part_of_its_node(pod):
            return "it belongs to its node"
        if pod.metadata.controller is None or self._workloads.has_lost_its_owner(pod):
            return "no controller would make it again"
        if pod.spec.scheduler_name not in self._profiles:
            return f"the scheduler {pod.spec.scheduler_name} would place it, without Rebalance"
        if owner is not None and owner.spec.template.spec.node_name:
            return "its template names its node"
        if gang_key(pod) is not None:
            return "it is part of a gang"
        if pod.spec.resource_claims or pod.status.extended_resource_claim_status:
            return "it has a ResourceClaim, and no device can be held for its replacement"
        return ""

    def _annotated(self, pod: Pod) -> str:
        node = self._cluster.nodes.get(pod.spec.node_name)
        if node is not None and node.node.annotations.get(DO_NOT_DISRUPT) == "true":
            return f"its node has the annotation {DO_NOT_DISRUPT}"
        if is_marked(pod):
            return "it is marked as not preemptible"
        if not (notes := pod.metadata.annotations):
            return ""
        marks = {
            _NO_EVICTION: _NO_EVICTION in notes,
            _SAFE_TO_EVICT: notes.get(_SAFE_TO_EVICT) == "false",
            DO_NOT_DISRUPT: self._is_undisruptable(pod, notes.get(DO_NOT_DISRUPT, "")),
            _EVICTION_COST: notes.get(_EVICTION_COST) == str(2**31 - 1),
        }
        return next((f"it has the annotation {key}" for key in marks if marks[key]), "")

    def _is_undisruptable(self, pod: Pod, value: str) -> bool:
        try:
            return value == "true" or (bool(value) and self._age(pod) < parse_duration(value))
        except ValueError:
            return False

    def _out_of_scope(self, pod: Pod) -> str:
        request = self._request
        if self._nodes is not None and pod.spec.node_name not in self._nodes:
            return "its node is not among those that were asked for"
        if request.namespaces and pod.namespace not in request.namespaces:
            return "its namespace is not among those that were asked for"
        if request.min_pod_age_seconds and self._age(pod) < request.min_pod_age_seconds:
            return f"it has run for less than {request.min_pod_age_seconds:,} s"
        return ""

    def _liftable(self, pod: Pod) -> str:
        owner, workload = pod.metadata.controller, workload_of(pod)
        assert owner is not None
        assert workload is not None
        health, found = self._health_of(workload), {}
        if pod.spec.priority >= SYSTEM_CRITICAL:
            found[Protection.SYSTEM_CRITICAL] = "it is critical to the system"
        if owner.kind == "Job":
            found[Protection.JOBS] = "a Job's pod would lose its work"
        elif (owner.api_version, owner.kind) not in OWNERS:
            found[Protection.OTHER_CONTROLLERS] = f"a {owner.kind} may not make it again"
        if _has_local_storage(pod):
            found[Protection.LOCAL_STORAGE] = "it has local storage"
        if health.ready == 1 and is_ready(pod) and owner.kind != "Job":
            found[Protection.ONLY_REPLICA] = "it is its workload's only ready replica"
        # These must move pods that are not ready, which takes nothing from their workload.
        is_idle = self._request.goal in (GoalName.POLICY, GoalName.DRAIN) and not is_ready(pod)
        is_idle = is_idle and self._is_next(pod, workload)
        if health.doubt and not (is_idle and health.doubt == _NOT_READY):
            found[Protection.UNSETTLED] = health.doubt
        if not found:
            return ""
        allowed = (*self._request.allow, *(_WAIVED if _EVICT in pod.annotations else ()))
        return next((f"{why} ({name})" for name, why in found.items() if name not in allowed), "")

    def is_settling(self, pod: Pod) -> bool:
        """Whether it must stay for a reason that may soon pass."""
        return self.reason(pod).endswith(f"({Protection.UNSETTLED})")

    def _is_next(self, pod: Pod, workload: Workload) -> bool:
        """An ordered StatefulSet makes a pod only while all those before it are ready."""
        owner = self._workloads.owner_of(pod)
        if owner is None or owner.spec.pod_management_policy != "OrderedReady":
            return True
        ready = {each.name for each in self._workloads.pods(workload).values() if is_ready(each)}
        names = (f"{owner.name}-{each}" for each in owner.spec.ordinal_range)
        return next((each for each in names if each not in ready), pod.name) == pod.name

    def _health_of(self, workload: Workload) -> _Health:
        if workload not in self._health:
            pods = [
                each for each in self._workloads.pods(workload).values() if not each.terminating
            ]
            ready = sum(map(is_ready, pods))
            self._health[workload] = _Health(ready, self._doubt(pods, ready) if pods else "")
        return self._health[workload]

    def _doubt(self, pods: list[Pod], ready: int) -> str:
        owner = self._workloads.owner_of(pods[0])
        revision = owner.status.update_revision if owner else ""
        if len({each.metadata.controller for each in pods}) > 1 or any(
            revision and each.labels.get(_REVISION, revision) != revision for each in pods
        ):
            return "its workload is being rolled out"
        if owner is not None and owner.spec.replicas != len(pods):
            return "its workload has more or fewer pods than it asks for"
        return _NOT_READY if ready < len(pods) else ""

    def _age(self, pod: Pod) -> float:
        started = start_time(pod)
        return 0 if started == NOT_STARTED else self._now - started


def _has_local_storage(pod: Pod) -> bool:
    spec, notes = pod.spec, pod.metadata.annotations
    names = {*spec.local_volumes, *(each.name for each in spec.volumes if each.ephemeral)}
    if not names or notes.get(_SAFE_TO_EVICT) == "true":
        return False
    return not names <= set(map(str.strip, notes.get(_SAFE_VOLUMES, "").split(",")))
