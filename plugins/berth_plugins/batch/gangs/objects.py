"""The APIs that define gangs. Numbers are read loosely, so that a bad one can be reported."""

from typing import Any, ClassVar

from berth.framework import Resource
from berth.framework.objects import KubeObject, LabelSelector, Model
from berth_plugins.common.conditions import Condition

VOLCANO_SCHEDULER = "volcano"
#: The annotation that puts a pod in one of Volcano's Queues.
QUEUE_NAME = "scheduling.volcano.sh/queue-name"


class NetworkTopology(Model, frozen=True):
    mode: str = "hard"
    highest_tier_allowed: Any = None
    highest_tier_name: str = ""


class SubGroupPolicy(Model, frozen=True):
    name: str = ""
    label_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    sub_group_size: Any = 1
    min_sub_groups: Any = 0
    network_topology: NetworkTopology | None = None


class _Spec(Model, frozen=True):
    min_member: Any = None
    min_resources: dict[str, Any] = {}
    #: Only scheduler-plugins has it.
    schedule_timeout_seconds: Any = None
    # The rest are Volcano's.
    min_task_member: dict[str, Any] = {}
    queue: str = ""
    priority_class_name: str = ""
    network_topology: NetworkTopology | None = None
    sub_group_policy: tuple[SubGroupPolicy, ...] = ()


class _Status(Model, frozen=True):
    phase: str = ""


class PodGroup(KubeObject, frozen=True):
    spec: _Spec = _Spec()
    status: _Status = _Status()


class _GangPolicy(Model, frozen=True):
    min_count: Any = None
    #: A CompositePodGroup's.
    min_group_count: Any = None


class _Policy(Model, frozen=True):
    gang: _GangPolicy | None = None


class _Topology(Model, frozen=True):
    key: str = ""


class _Constraints(Model, frozen=True):
    topology: tuple[_Topology, ...] = ()


class _Named(Model, frozen=True):
    name: str = ""


class _NativeSpec(Model, frozen=True):
    scheduling_policy: _Policy = _Policy()
    scheduling_constraints: _Constraints = _Constraints()
    parent_composite_pod_group_name: str = ""
    resource_claims: tuple[_Named, ...] = ()
    #: `Pod` or `PodGroup` in v1alpha2. In v1beta1, its one key is `single` or `all`.
    disruption_mode: str | dict[str, Any] = ""
    priority_class_name: str = ""
    priority: int | None = None
    preemption_policy: str = ""


class _NativeStatus(Model, frozen=True):
    conditions: tuple[Condition, ...] = ()


class NativePodGroup(KubeObject, frozen=True):
    spec: _NativeSpec = _NativeSpec()
    status: _NativeStatus = _NativeStatus()
    scheduled_condition: ClassVar[str] = "PodGroupInitiallyScheduled"
    #: What the API server fills in, and a file may lack.
    default_disruption_mode: ClassVar[str] = "Pod"


class _AlphaPodGroup(NativePodGroup, frozen=True):
    scheduled_condition: ClassVar[str] = "PodGroupScheduled"
    # The field has a gate of its own in this version.
    default_disruption_mode: ClassVar[str] = ""


class CompositePodGroup(KubeObject, frozen=True):
    spec: _NativeSpec = _NativeSpec()


class TopologyConstraint(Model, frozen=True):
    topology: str = ""
    required_topology_level: str = ""
    preferred_topology_level: str = ""


class KaiSubGroup(_Named, frozen=True):
    parent: str | None = None
    min_member: Any = None
    min_sub_group: Any = None
    topology_constraint: TopologyConstraint | None = None


class KaiSpec(Model, frozen=True):
    min_member: Any = None
    min_sub_group: Any = None
    topology_constraint: TopologyConstraint | None = None
    sub_groups: tuple[KaiSubGroup, ...] = ()
    queue: str = ""
    priority_class_name: str = ""


class KaiPodGroup(KubeObject, frozen=True):
    spec: KaiSpec = KaiSpec()


class _Level(Model, frozen=True):
    node_label: str = ""
    #: KAI's.
    alias: str = ""


class _TopologySpec(Model, frozen=True):
    levels: tuple[_Level, ...] = ()


class TopologyObject(KubeObject, frozen=True):
    """KAI's or Kueue's."""

    spec: _TopologySpec = _TopologySpec()


class _Pattern(Model, frozen=True):
    pattern: str = ""


class _MemberSelector(Model, frozen=True):
    exact_match: _Named | None = None
    regex_match: _Pattern | None = None
    label_match: LabelSelector | None = None


class _Member(Model, frozen=True):
    type: str = ""
    selector: _MemberSelector = _MemberSelector()


class _HyperNodeSpec(Model, frozen=True):
    tier: int = 0
    tier_name: str = ""
    members: tuple[_Member, ...] = ()


class HyperNode(KubeObject, frozen=True):
    spec: _HyperNodeSpec = _HyperNodeSpec()


class _WorkloadGroup(_Named, frozen=True):
    policy: _Policy = _Policy()


class _WorkloadSpec(Model, frozen=True):
    pod_groups: tuple[_WorkloadGroup, ...] = ()


class Workload(KubeObject, frozen=True):
    """As in Kubernetes 1.35. Later, it only holds templates for PodGroups."""

    spec: _WorkloadSpec = _WorkloadSpec()


class _PodSpec(Model, frozen=True):
    scheduler_name: str = ""


class _Template(Model, frozen=True):
    spec: _PodSpec = _PodSpec()


class _Task(Model, frozen=True):
    template: _Template = _Template()


class _JobSpec(_PodSpec, frozen=True):
    tasks: tuple[_Task, ...] = ()


class VolcanoJob(KubeObject, frozen=True):
    spec: _JobSpec = _JobSpec()

    @property
    def scheduler_names(self) -> set[str]:
        """Those that its pods will have."""
        default = self.spec.scheduler_name or VOLCANO_SCHEDULER
        return {each.template.spec.scheduler_name or default for each in self.spec.tasks} or {
            default
        }


def _pod_groups(api_version: str, model: type[KubeObject]) -> Resource[Any]:
    return Resource(
        api_version, "PodGroup", "podgroups", model, optional=True, if_unreadable="drop"
    )


SIG_GROUPS: Resource[PodGroup] = _pod_groups("scheduling.x-k8s.io/v1alpha1", PodGroup)
VOLCANO_GROUPS: Resource[PodGroup] = _pod_groups("scheduling.volcano.sh/v1beta1", PodGroup)
VOLCANO_JOBS = Resource(
    "batch.volcano.sh/v1alpha1", "Job", "jobs", VolcanoJob, optional=True, auxiliary=True
)
NATIVE_GROUPS: tuple[Resource[NativePodGroup], ...] = (
    _pod_groups("scheduling.k8s.io/v1beta1", NativePodGroup),
    _pod_groups("scheduling.k8s.io/v1alpha2", _AlphaPodGroup),
)
WORKLOADS = Resource(
    "scheduling.k8s.io/v1alpha1",
    "Workload",
    "workloads",
    Workload,
    optional=True,
    if_unreadable="drop",
)


def _awaited(api_version: str, kind: str, plural: str, model: Any, **more: Any) -> Resource[Any]:
    """Berth may go without it, since a gang that needs one of these waits for it."""
    return Resource(
        api_version, kind, plural, model, True, auxiliary=True, if_unreadable="drop", **more
    )


KAI_GROUPS: Resource[KaiPodGroup] = _awaited(
    "scheduling.run.ai/v2alpha2", "PodGroup", "podgroups", KaiPodGroup
)
COMPOSITES: Resource[CompositePodGroup] = _awaited(
    "scheduling.k8s.io/v1alpha3", "CompositePodGroup", "compositepodgroups", CompositePodGroup
)
KAI_TOPOLOGIES: Resource[TopologyObject] = _awaited(
    "kai.scheduler/v1alpha1", "Topology", "topologies", TopologyObject, cluster_wide=True
)
KUEUE_TOPOLOGIES: Resource[TopologyObject] = _awaited(
    "kueue.x-k8s.io/v1beta2",
    "Topology",
    "topologies",
    TopologyObject,
    cluster_wide=True,
    older_versions=("kueue.x-k8s.io/v1beta1", "kueue.x-k8s.io/v1alpha1"),
)
HYPERNODES: Resource[HyperNode] = _awaited(
    "topology.volcano.sh/v1alpha1", "HyperNode", "hypernodes", HyperNode, cluster_wide=True
)
TOPOLOGIES = (KAI_TOPOLOGIES, KUEUE_TOPOLOGIES, HYPERNODES)
