"""The args of the descheduler's plugins, as of its release 0.36."""

from collections.abc import Collection, Iterable
from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta, field

from berth.framework import Args, FieldError, suggest
from berth.framework.objects import LabelSelector, Selector, parse_duration, parse_selector

Count = Annotated[int, Meta(ge=0)]
#: Numbers. A converter's error would not say which resource has another kind of value.
Percents = dict[str, Any]
State = Literal[
    "Pending", "Running", "Succeeded", "Failed", "Unknown",
    "NodeAffinity", "NodeLost", "Shutdown", "UnexpectedAdmissionError",
    "ContainerCreating", "PodInitializing", "CrashLoopBackOff", "ErrImagePull", "ImagePullBackOff",
    "InvalidImageName", "CreateContainerConfigError", "CreateContainerError",
    "Completed", "Error", "OOMKilled", "StartError", "ContainerCannotRun", "DeadlineExceeded",
    "Evicted",
]  # fmt: skip
MetricsSource = Literal["KubernetesMetrics", "Prometheus"]
NodeAffinityType = Literal[
    "requiredDuringSchedulingIgnoredDuringExecution",
    "preferredDuringSchedulingIgnoredDuringExecution",
]

ENDED = "Berth moves running pods, and deletes none that has ended."
_RESOURCES = ("cpu", "memory", "pods", "ephemeral-storage", "MetricResource")
_OF_ENDED_PODS = {"Succeeded", "Failed", "NodeAffinity", "NodeLost", "Shutdown"}
_OF_ENDED_PODS |= {"UnexpectedAdmissionError", "DeadlineExceeded", "Evicted"}


def node_selector(text: str) -> Selector:
    if (selector := parse_selector(text.strip())) is None:
        fix = "Write it like pool=spot, or 'zone in (a,b),!gpu'."
        raise FieldError("nodeSelector", f"{text!r} is no label selector. {fix}")
    return selector


class Names(Args, frozen=True):
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.include and self.exclude:
            raise FieldError("exclude", "include is set too. Keep one.")

    def admit(self, names: Collection[str]) -> bool:
        listed = any(each in (self.include or self.exclude) for each in names)
        return listed == bool(self.include)


class Exclusions(Args, frozen=True):
    exclude: tuple[str, ...] = ()


class PluginArgs(Args, frozen=True, kw_only=True):
    api_version: str = ""
    kind: str = ""


class StrategyArgs(PluginArgs, frozen=True):
    point: ClassVar[str] = "deschedule"

    @property
    def is_measured(self) -> bool:
        """Whether it goes by the use of CPU and memory, in place of their requests."""
        return False

    def why_skipped(self) -> str:
        """Why Berth cannot run the strategy at all, or ""."""
        return ""


class PodArgs(StrategyArgs, frozen=True):
    namespaces: Names = Names()
    label_selector: LabelSelector = LabelSelector()


class PriorityThreshold(Args, frozen=True):
    name: str = ""
    value: Annotated[int, Meta(le=2 * 10**9)] | None = None

    def __post_init__(self) -> None:
        if self.name and self.value is not None:
            raise FieldError("value", "name is set too. Keep one.")


class _StorageClass(Args, frozen=True):
    name: Annotated[str, Meta(min_length=1)]


class _ClaimsConfig(Args, frozen=True):
    protected_storage_classes: tuple[_StorageClass, ...] = ()


class _ProtectionsConfig(Args, frozen=True):
    claims: _ClaimsConfig = field(default=_ClaimsConfig(), name="PodsWithPVC")


class PodProtections(Args, frozen=True):
    default_disabled: tuple[
        Literal["PodsWithLocalStorage", "DaemonSetPods", "SystemCriticalPods", "FailedBarePods"],
        ...,
    ] = ()
    extra_enabled: tuple[
        Literal["PodsWithPVC", "PodsWithoutPDB", "PodsWithResourceClaims"], ...
    ] = ()
    config: _ProtectionsConfig = _ProtectionsConfig()


class DefaultEvictor(PluginArgs, frozen=True):
    node_selector: str = ""
    label_selector: LabelSelector = LabelSelector()
    namespace_label_selector: LabelSelector = LabelSelector()
    priority_threshold: PriorityThreshold = PriorityThreshold()
    node_fit: bool = False
    min_replicas: Count = 0
    min_pod_age: str = ""
    no_eviction_policy: Literal["", "Preferred", "Mandatory"] = ""
    pod_protections: PodProtections = PodProtections()
    evict_local_storage_pods: bool = False
    evict_daemon_set_pods: bool = False
    evict_system_critical_pods: bool = False
    evict_failed_bare_pods: bool = False
    ignore_pvc_pods: bool = False
    ignore_pods_without_pdb: bool = field(default=False, name="ignorePodsWithoutPDB")

    def __post_init__(self) -> None:
        node_selector(self.node_selector)
        try:
            parse_duration(self.min_pod_age or "0")
        except ValueError as error:
            raise FieldError("minPodAge", str(error)) from None
        lists = self.pod_protections
        if self._old_flags() and (lists.default_disabled or lists.extra_enabled):
            name, flag = self._old_flags().popitem()
            problem = f"podProtections is set too. List {name} there, and remove this."
            raise FieldError(flag, problem)

    def toggled(self) -> dict[str, str]:
        """The protections that are not as they are by default, each with the field that says so."""
        lists = self.pod_protections
        named = {"defaultDisabled": lists.default_disabled, "extraEnabled": lists.extra_enabled}
        return self._old_flags() | {
            name: f"podProtections.{key}[{index}]"
            for key, names in named.items()
            for index, name in enumerate(names)
        }

    def without_effect(self) -> dict[str, str]:
        toggled = self.toggled()
        kept = {"DaemonSetPods": "a DaemonSet's pod has no other node.", "FailedBarePods": ENDED}
        found = {toggled[name]: why for name, why in kept.items() if name in toggled}
        if self.no_eviction_policy == "Preferred":
            found["noEvictionPolicy"] = "Berth never moves a pod that has prefer-no-eviction."
        if self.node_selector and not self.node_fit:
            found["nodeSelector"] = "it counts only with nodeFit, as in the descheduler."
        if "SystemCriticalPods" in toggled and self.priority_threshold != PriorityThreshold():
            found["priorityThreshold"] = "system-critical pods may move, so all priorities may."
        return found

    def _old_flags(self) -> dict[str, str]:
        flags = (
            (self.evict_local_storage_pods, "PodsWithLocalStorage", "evictLocalStoragePods"),
            (self.evict_daemon_set_pods, "DaemonSetPods", "evictDaemonSetPods"),
            (self.evict_system_critical_pods, "SystemCriticalPods", "evictSystemCriticalPods"),
            (self.evict_failed_bare_pods, "FailedBarePods", "evictFailedBarePods"),
            (self.ignore_pvc_pods, "PodsWithPVC", "ignorePvcPods"),
            (self.ignore_pods_without_pdb, "PodsWithoutPDB", "ignorePodsWithoutPDB"),
        )
        return {name: flag for is_set, name, flag in flags if is_set}


class RemoveDuplicates(StrategyArgs, frozen=True):
    point = "balance"
    namespaces: Names = Names()
    exclude_owner_kinds: tuple[str, ...] = ()


class UtilizationArgs(StrategyArgs, frozen=True):
    point = "balance"
    thresholds: Percents
    number_of_nodes: int = 0
    evictable_namespaces: Exclusions = Exclusions()

    def __post_init__(self) -> None:
        _check_percents("thresholds", self.thresholds)


class _Query(Args, frozen=True):
    query: str = ""


class _Metrics(Args, frozen=True):
    metrics_server: bool = False
    source: MetricsSource | None = None
    prometheus: _Query | None = None

    def __post_init__(self) -> None:
        if not (self.source or self.metrics_server):
            raise FieldError("source", "it is missing. Use KubernetesMetrics.")


class _EvictionLimits(Args, frozen=True):
    node: Count | None = None


class LowNodeUtilization(UtilizationArgs, frozen=True, kw_only=True):
    target_thresholds: Percents
    use_deviation_thresholds: bool = False
    metrics_utilization: _Metrics | None = None
    eviction_limits: _EvictionLimits = _EvictionLimits()

    def __post_init__(self) -> None:
        super().__post_init__()
        low, high = self.thresholds, self.target_thresholds
        _check_percents("targetThresholds", high)
        for name in sorted(low.keys() ^ high.keys()):
            problem = f"only one of this and thresholds has {name!r}. Give both the same resources."
            raise FieldError("targetThresholds", problem)
        for name in (n for n in low if low[n] > high[n] and not self.use_deviation_thresholds):
            problem = f"{low[name]:g} is above its target, {high[name]:g}. Lower it."
            raise FieldError(f"thresholds.{name}", problem)

    @property
    def is_measured(self) -> bool:
        return self.metrics_utilization is not None

    def why_skipped(self) -> str:
        is_query = self.metrics_utilization and self.metrics_utilization.source == "Prometheus"
        why = "a query does not tell what a pod adds to a node. Use the source KubernetesMetrics."
        return why if is_query else ""


class HighNodeUtilization(UtilizationArgs, frozen=True):
    eviction_modes: tuple[Literal["OnlyThresholdingResources"], ...] = ()


class RemovePodsViolatingTopologySpreadConstraint(PodArgs, frozen=True):
    point = "balance"
    constraints: tuple[Literal["DoNotSchedule", "ScheduleAnyway"], ...] = ()
    topology_balance_node_fit: bool = True

    def without_effect(self) -> dict[str, str]:
        why = "Berth moves a pod only to a node that fits it."
        return {} if self.topology_balance_node_fit else {"topologyBalanceNodeFit": why}


class RemovePodsViolatingNodeAffinity(PodArgs, frozen=True, kw_only=True):
    node_affinity_type: Annotated[tuple[NodeAffinityType, ...], Meta(min_length=1)]


class RemovePodsViolatingNodeTaints(PodArgs, frozen=True):
    include_prefer_no_schedule: bool = False
    excluded_taints: tuple[str, ...] = ()
    included_taints: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        if self.included_taints and self.excluded_taints:
            raise FieldError("excludedTaints", "includedTaints is set too. Keep one.")


class RemovePodsViolatingInterPodAntiAffinity(PodArgs, frozen=True):
    pass


class RemovePodsHavingTooManyRestarts(PodArgs, frozen=True, kw_only=True):
    pod_restart_threshold: Annotated[int, Meta(ge=1)]
    including_init_containers: bool = False
    states: tuple[Literal["Running", "CrashLoopBackOff"], ...] = ()


class ConditionFilter(Args, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    min_time_since_last_transition_seconds: Count | None = None

    def __post_init__(self) -> None:
        is_timed = self.min_time_since_last_transition_seconds is not None
        if not (self.type or self.status or self.reason or is_timed):
            raise FieldError("", "it is empty. Give it a type, a status or a reason.")


class PodLifeTime(PodArgs, frozen=True):
    max_pod_life_time_seconds: Count | None = None
    owner_kinds: Names = Names()
    states: tuple[State, ...] = ()
    conditions: tuple[ConditionFilter, ...] = ()
    exit_codes: tuple[int, ...] = ()
    including_init_containers: bool = False
    including_ephemeral_containers: bool = False

    def __post_init__(self) -> None:
        has_filter = self.states or self.conditions or self.exit_codes
        if self.max_pod_life_time_seconds is None and not has_filter:
            fix = "Set maxPodLifeTimeSeconds, states, conditions or exitCodes."
            raise FieldError("", f"it would choose every pod. {fix}")

    def without_effect(self) -> dict[str, str]:
        why = "Berth does not know when a condition changed, so this entry matches no pod."
        timed = (each.min_time_since_last_transition_seconds for each in self.conditions)
        return {
            **_each("states", (each in _OF_ENDED_PODS for each in self.states), ENDED),
            **_each("conditions", map(bool, timed), why),
        }


class RemoveFailedPods(PodArgs, frozen=True):
    exclude_owner_kinds: tuple[str, ...] = ()
    min_pod_lifetime_seconds: Count = 3600
    reasons: tuple[str, ...] = ()
    exit_codes: tuple[int, ...] = ()
    including_init_containers: bool = False

    def why_skipped(self) -> str:
        return ENDED


STRATEGIES: dict[str, type[StrategyArgs]] = {
    each.__name__: each
    for each in (
        RemoveDuplicates,
        LowNodeUtilization,
        HighNodeUtilization,
        RemovePodsViolatingTopologySpreadConstraint,
        RemovePodsViolatingNodeAffinity,
        RemovePodsViolatingNodeTaints,
        RemovePodsViolatingInterPodAntiAffinity,
        RemovePodsHavingTooManyRestarts,
        PodLifeTime,
        RemoveFailedPods,
    )
}


def _each(name: str, flags: Iterable[bool], why: str) -> dict[str, str]:
    return {f"{name}[{index}]": why for index, is_so in enumerate(flags) if is_so}


def _check_percents(path: str, percents: Percents) -> None:
    if not percents:
        raise FieldError(path, "it is empty. Give a percentage for cpu, memory or pods.")
    for name, percent in percents.items():
        if type(percent) not in (int, float) or not 0 <= percent <= 100:
            problem = f"{percent!r} is no percentage. Use a number from 0 to 100."
            raise FieldError(f"{path}.{name}", problem)
        # A misspelt resource is used nowhere, so every node would be under its threshold.
        if not (name in _RESOURCES or "/" in name or name.startswith("hugepages-")):
            fix = suggest(name, _RESOURCES, otherwise="Use cpu, memory, pods or an extended one.")
            raise FieldError(f"{path}.{name}", f"there is no such resource. {fix}")
