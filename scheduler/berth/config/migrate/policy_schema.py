"""The fields of a legacy Policy, and the plugins that its names stand for."""

from typing import Annotated, Any

from msgspec import Meta

from berth.config.schema import Positive
from berth.framework.plugin import Args as Strict

FIT, SPREAD = "NodeResourcesFit", "PodTopologySpread"

PREDICATES = {
    "GeneralPredicates": (FIT, "NodePorts", "NodeName", "NodeAffinity"),
    "PodFitsResources": (FIT,),
    "PodFitsHostPorts": ("NodePorts",),
    "PodFitsPorts": ("NodePorts",),
    "HostName": ("NodeName",),
    "MatchNodeSelector": ("NodeAffinity",),
    "PodToleratesNodeTaints": ("TaintToleration",),
    "CheckNodeUnschedulable": ("NodeUnschedulable",),
    "NoDiskConflict": ("VolumeRestrictions",),
    "NoVolumeZoneConflict": ("VolumeZone",),
    "CheckVolumeBinding": ("VolumeBinding",),
    "MaxCSIVolumeCountPred": ("NodeVolumeLimits",),
    "MatchInterPodAffinity": ("InterPodAffinity",),
    "EvenPodsSpread": (SPREAD,),
}
IN_TREE_LIMITS = tuple(f"Max{disk}VolumeCount" for disk in ("EBS", "GCEPD", "AzureDisk", "Cinder"))

STRATEGIES = {
    "LeastRequestedPriority": "LeastAllocated",
    "MostRequestedPriority": "MostAllocated",
    "RequestedToCapacityRatioPriority": "RequestedToCapacityRatio",
}
BY_WORKLOAD = ("SelectorSpreadPriority", "ServiceSpreadingPriority")
PRIORITIES = {
    **dict.fromkeys(STRATEGIES, FIT),
    **dict.fromkeys((*BY_WORKLOAD, "EvenPodsSpreadPriority"), SPREAD),
    "BalancedResourceAllocation": "NodeResourcesBalancedAllocation",
    "ImageLocalityPriority": "ImageLocality",
    "InterPodAffinityPriority": "InterPodAffinity",
    "NodeAffinityPriority": "NodeAffinity",
    "NodePreferAvoidPodsPriority": "NodePreferAvoidPods",
    "TaintTolerationPriority": "TaintToleration",
}

_TAINTS = "TaintToleration, which is on, covers it."
#: Names that no plugin answers to, and what to know about each.
RETIRED = {
    "CheckNodeCondition": _TAINTS,
    "CheckNodeDiskPressure": _TAINTS,
    "CheckNodeMemoryPressure": _TAINTS,
    "CheckNodePIDPressure": _TAINTS,
    "PodToleratesNodeNoExecuteTaints": _TAINTS,
    "EqualPriority": "It gave every node the same score.",
    "ResourceLimitsPriority": "No plugin scores by limits.",
}


class LabelsPresence(Strict, frozen=True):
    labels: tuple[str, ...] = ()
    presence: bool = False


class PredicateArgument(Strict, frozen=True):
    labels_presence: LabelsPresence | None = None
    service_affinity: dict[str, Any] | None = None


class Predicate(Strict, frozen=True):
    name: str
    argument: PredicateArgument = PredicateArgument()


class LabelPreference(Strict, frozen=True):
    label: str
    presence: bool = False


class ShapePoint(Strict, frozen=True):
    utilization: Annotated[int, Meta(ge=0, le=100)] = 0
    score: Annotated[int, Meta(ge=0, le=10)] = 0


class ResourceWeight(Strict, frozen=True):
    name: str
    weight: Annotated[int, Meta(ge=0, le=100)] = 1


class Ratio(Strict, frozen=True):
    shape: Annotated[tuple[ShapePoint, ...], Meta(min_length=1)]
    resources: tuple[ResourceWeight, ...] = ()


class PriorityArgument(Strict, frozen=True):
    label_preference: LabelPreference | None = None
    service_anti_affinity: dict[str, Any] | None = None
    requested_to_capacity_ratio_arguments: Ratio | None = None


class Priority(Strict, frozen=True):
    name: str
    weight: Positive
    argument: PriorityArgument = PriorityArgument()


class Policy(Strict, frozen=True):
    kind: str = "Policy"
    api_version: str = "v1"
    metadata: dict[str, Any] = {}
    #: None means the defaults, and an empty list means none.
    predicates: tuple[Predicate, ...] | None = None
    priorities: tuple[Priority, ...] | None = None
    extenders: tuple[dict[str, Any], ...] = ()
    hard_pod_affinity_symmetric_weight: Annotated[int, Meta(ge=0, le=100)] = 0
    always_check_all_predicates: bool = False


DEFAULT_PRIORITIES = (
    Priority("TaintTolerationPriority", 1),
    Priority("NodeAffinityPriority", 1),
    Priority("LeastRequestedPriority", 1),
    Priority("SelectorSpreadPriority", 1),
    Priority("EvenPodsSpreadPriority", 2),
    Priority("InterPodAffinityPriority", 1),
    Priority("BalancedResourceAllocation", 1),
    Priority("ImageLocalityPriority", 1),
)
