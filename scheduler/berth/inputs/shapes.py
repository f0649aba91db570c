"""The fields that defaults and controllers read, beyond the scheduler's own models."""

from typing import Annotated, Any, Literal

import msgspec

from berth.inputs import kinds, quota_shapes
from berth.model.constraints import Toleration
from berth.model.meta import KubeObject, Model
from berth.model.pod import PodSpec
from berth.model.quantity import Quantity
from berth.model.selectors import LabelSelector

Count = Annotated[int, msgspec.Meta(ge=0)]
_Indexes = Annotated[str, msgspec.Meta(pattern=r"^([0-9]{1,9}([-,]|$))*$")]
Quantities = dict[str, Quantity]
_PreemptionPolicy = Literal["PreemptLowerPriority", "Never"]


class _Resources(Model, frozen=True):
    limits: Quantities = {}


class _Port(Model, frozen=True):
    container_port: int = 0


class _Container(Model, frozen=True):
    resources: _Resources = _Resources()
    ports: tuple[_Port, ...] = ()


class _Term(Model, frozen=True):
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()


class _Weighted(Model, frozen=True):
    pod_affinity_term: _Term = _Term()


class _Rules(Model, frozen=True):
    required_during_scheduling_ignored_during_execution: tuple[_Term, ...] = ()
    preferred_during_scheduling_ignored_during_execution: tuple[_Weighted, ...] = ()


class _Affinity(Model, frozen=True):
    pod_affinity: _Rules = _Rules()
    pod_anti_affinity: _Rules = _Rules()


class _Toleration(Model, frozen=True):
    operator: Literal["", "Equal", "Exists", "Gt", "Lt"] = ""
    effect: Literal["", "NoSchedule", "PreferNoSchedule", "NoExecute"] = ""
    toleration_seconds: int | None = None


class _Volume(Model, frozen=True):
    empty_dir: Model | None = None


class _MoreSpec(Model, frozen=True):
    volumes: tuple[_Volume, ...] = ()
    containers: tuple[_Container, ...] = ()
    init_containers: tuple[_Container, ...] = ()
    resources: _Resources = _Resources()
    affinity: _Affinity = _Affinity()
    tolerations: tuple[_Toleration, ...] = ()
    host_network: bool = False
    priority_class_name: str = ""
    runtime_class_name: str = ""


class MorePod(Model, frozen=True):
    spec: _MoreSpec


class _Scheduling(Model, frozen=True):
    node_selector: dict[str, str] = {}
    tolerations: tuple[Toleration, ...] = ()


class _Overhead(Model, frozen=True):
    pod_fixed: Quantities = {}


class RuntimeClass(KubeObject, frozen=True):
    overhead: _Overhead = _Overhead()
    scheduling: _Scheduling = _Scheduling()


class PriorityClass(KubeObject, frozen=True):
    value: Annotated[int, msgspec.Meta(ge=-(2**31), lt=2**31)] = 0
    global_default: bool = False
    preemption_policy: _PreemptionPolicy = "PreemptLowerPriority"


class _Priority(Model, frozen=True):
    priority_class_name: str = ""
    priority: int | None = None
    preemption_policy: _PreemptionPolicy = "PreemptLowerPriority"


class Prioritised(Model, frozen=True):
    spec: _Priority = _Priority()


class _Limit(Model, frozen=True):
    type: str = ""
    default: Quantities = {}
    default_request: Quantities = {}
    max: Quantities = {}
    min: Quantities = {}
    max_limit_request_ratio: Quantities = {}


class _LimitRangeSpec(Model, frozen=True):
    limits: tuple[_Limit, ...] = ()


class LimitRange(KubeObject, frozen=True):
    spec: _LimitRangeSpec = _LimitRangeSpec()


class _Taint(Model, frozen=True):
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]


class _NodeSpec(Model, frozen=True):
    taints: tuple[_Taint, ...] = ()


class _NodeInfo(Model, frozen=True):
    kubelet_version: str = ""


class _NodeStatus(Model, frozen=True):
    capacity: Quantities = {}
    node_info: _NodeInfo = _NodeInfo()


class MoreNode(Model, frozen=True):
    spec: _NodeSpec = _NodeSpec()
    status: _NodeStatus = _NodeStatus()


Share = Count | Annotated[str, msgspec.Meta(pattern=r"^[0-9]{1,9}%$")]


class _BudgetSpec(Model, frozen=True):
    selector: LabelSelector | None = None
    min_available: Share | None = None
    max_unavailable: Share | None = None
    unhealthy_pod_eviction_policy: Literal["", "IfHealthyBudget", "AlwaysAllow"] = ""


class _BudgetStatus(Model, frozen=True):
    disruptions_allowed: int = 0
    expected_pods: int = 0
    observed_generation: int = 0


class Budget(KubeObject, frozen=True):
    spec: _BudgetSpec = _BudgetSpec()
    status: _BudgetStatus = _BudgetStatus()


class _TemplateMeta(Model, frozen=True):
    name: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


class Template(Model, frozen=True):
    spec: PodSpec
    metadata: _TemplateMeta = _TemplateMeta()


class _ClaimTemplate(Model, frozen=True):
    metadata: _TemplateMeta
    spec: Model = Model()


class _Ordinals(Model, frozen=True):
    start: Count = 0


class _CommonSpec(Model, frozen=True):
    template: Template
    replicas: Count = 1
    parallelism: Count = 1
    completions: Count | None = None
    completion_mode: str = ""
    suspend: bool = False
    active_deadline_seconds: Count | None = None
    backoff_limit: Count = 6
    backoff_limit_per_index: Count | None = None
    pod_failure_policy: Model | None = None
    success_policy: Model | None = None
    manual_selector: bool = False
    ordinals: _Ordinals = _Ordinals()
    volume_claim_templates: tuple[_ClaimTemplate, ...] = ()


class _WorkloadSpec(_CommonSpec, frozen=True):
    selector: LabelSelector = LabelSelector()


class _ControllerSpec(_CommonSpec, frozen=True):
    selector: dict[str, str] = {}


class _Condition(Model, frozen=True):
    type: str = ""
    status: str = ""


class _WorkloadStatus(Model, frozen=True):
    succeeded: Count = 0
    failed: Count = 0
    completed_indexes: _Indexes = ""
    failed_indexes: _Indexes = ""
    start_time: str | None = None
    current_revision: str = ""
    update_revision: str = ""
    conditions: tuple[_Condition, ...] = ()


class Workload(KubeObject, frozen=True, kw_only=True):
    spec: _WorkloadSpec
    status: _WorkloadStatus = _WorkloadStatus()


class ReplicationController(KubeObject, frozen=True, kw_only=True):
    spec: _ControllerSpec
    status: _WorkloadStatus = _WorkloadStatus()


class RollingUpdate(Model, frozen=True):
    """Each kind has defaults of its own."""

    max_unavailable: Share | None = None
    max_surge: Share | None = None
    partition: Count = 0


class _CanaryStep(Model, frozen=True):
    set_weight: Count = 0


class Canary(RollingUpdate, frozen=True):
    traffic_routing: Model | None = None
    dynamic_stable_scale: bool = False
    steps: tuple[_CanaryStep, ...] = ()


class Strategy(Model, frozen=True):
    type: Literal["", "RollingUpdate", "Recreate"] = ""
    rolling_update: RollingUpdate = RollingUpdate()
    canary: Canary | None = None
    blue_green: Model | None = None


class _UpdateStrategy(Model, frozen=True):
    type: Literal["", "RollingUpdate", "OnDelete", "Recreate"] = ""
    rolling_update: RollingUpdate = RollingUpdate()


class _RollingSpec(Model, frozen=True):
    paused: bool = False
    strategy: Strategy = Strategy()
    update_strategy: _UpdateStrategy = _UpdateStrategy()
    pod_management_policy: Literal["", "OrderedReady", "Parallel"] = ""


class Rolling(Model, frozen=True):
    spec: _RollingSpec


class _Scale(Model, frozen=True):
    replicas: Count = 1


class Scaled(Model, frozen=True):
    spec: _Scale = _Scale()


class Revised(Model, frozen=True):
    status: _WorkloadStatus = _WorkloadStatus()


class _MoreTemplateSpec(Model, frozen=True):
    template: MorePod


class MoreWorkload(Model, frozen=True):
    spec: _MoreTemplateSpec


class WorkloadRef(Model, frozen=True):
    name: str
    kind: str = ""
    api_version: str = ""
    scale_down: Literal["", "never", "onsuccess", "progressively"] = ""


class _ReferringSpec(Model, frozen=True):
    workload_ref: WorkloadRef | None = None


class Referring(Model, frozen=True):
    spec: _ReferringSpec = _ReferringSpec()


class _JobTemplate(Model, frozen=True):
    spec: _WorkloadSpec
    metadata: _TemplateMeta = _TemplateMeta()


class _CronJobSpec(Model, frozen=True):
    job_template: _JobTemplate
    suspend: bool = False
    concurrency_policy: Literal["", "Allow", "Forbid", "Replace"] = ""


class CronJob(Model, frozen=True):
    spec: _CronJobSpec


class _ScaledJobSpec(Model, frozen=True):
    job_target_ref: _WorkloadSpec
    min_replica_count: Count = 0
    max_replica_count: Count = 100


class ScaledJob(Model, frozen=True):
    spec: _ScaledJobSpec


class _ScaleTarget(Model, frozen=True):
    name: str
    kind: str = "Deployment"
    api_version: str = ""


class _ScalerSpec(Model, frozen=True):
    scale_target_ref: _ScaleTarget


class Scaler(Model, frozen=True):
    spec: _ScalerSpec


class _HpaSpec(_ScalerSpec, frozen=True):
    max_replicas: Count
    min_replicas: Count = 1


class Hpa(Model, frozen=True):
    spec: _HpaSpec


class _ScaledObjectSpec(_ScalerSpec, frozen=True):
    min_replica_count: Count = 0
    max_replica_count: Count = 100
    idle_replica_count: Count | None = None


class ScaledObject(KubeObject, frozen=True, kw_only=True):
    spec: _ScaledObjectSpec


class _Placed(Model, frozen=True):
    node_name: str = ""


class Resident(KubeObject, frozen=True):
    """A pod, or anything else that may name a node, at little cost."""

    spec: _Placed = _Placed()


class _Pool(Model, frozen=True):
    name: str = ""


class _PlacedDevices(_Placed, frozen=True):
    driver: str = ""
    pool: _Pool = _Pool()
    devices: tuple[_Placed, ...] = ()


class ResidentSlice(KubeObject, frozen=True):
    """Which nodes a ResourceSlice's devices name."""

    spec: _PlacedDevices = _PlacedDevices()


class _DeviceRequest(Model, frozen=True):
    exactly: Model | None = None
    first_available: tuple[Model, ...] = ()


class _Devices(Model, frozen=True):
    requests: tuple[_DeviceRequest, ...] = ()


class DeviceClaimSpec(Model, frozen=True):
    devices: _Devices = _Devices()


class _TopologyRule(Model, frozen=True):
    key: str
    values: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]


class _Topology(Model, frozen=True):
    match_label_expressions: tuple[_TopologyRule, ...] = ()


class MoreStorageClass(Model, frozen=True):
    allowed_topologies: tuple[_Topology, ...] = ()


BY_KIND: dict[kinds.KindId, tuple[type[Any], ...]] = {
    **dict.fromkeys(kinds.WORKLOADS, (Workload, MoreWorkload)),
    **dict.fromkeys(kinds.ROLLING, (Workload, MoreWorkload, Rolling)),
    kinds.ARGO_ROLLOUT: (Workload, MoreWorkload, Rolling, Referring),
    kinds.CRON_JOB: (CronJob,),
    kinds.SCALED_JOB: (ScaledJob,),
    kinds.HPA: (Hpa,),
    kinds.SCALED_OBJECT: (ScaledObject,),
    kinds.QUOTA: (quota_shapes.Quota,),
    kinds.CONTROLLER: (ReplicationController, MoreWorkload),
    kinds.POD: (MorePod,),
    kinds.NODE: (MoreNode,),
    kinds.STORAGE_CLASS: (MoreStorageClass,),
    kinds.BUDGET: (Budget,),
    kinds.PRIORITY_CLASS: (PriorityClass,),
    kinds.RUNTIME_CLASS: (RuntimeClass,),
    kinds.LIMIT_RANGE: (LimitRange,),
}
