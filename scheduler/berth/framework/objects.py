"""Kubernetes objects as plugins read them, with selectors and quantities."""

from berth.model.constraints import (
    Affinity,
    NodeAffinityRules,
    PodAffinityRules,
    PodAffinityTerm,
    SpreadConstraint,
    Taint,
    Toleration,
)
from berth.model.duration import parse_duration
from berth.model.meta import NAMESPACES, KubeObject, Model, ObjectMeta, OwnerReference, Resource
from berth.model.node import NODES, Node
from berth.model.pod import PODS, Container, ContainerPort, Pod, PodSpec, PodStatus, Resources
from berth.model.quantity import NANO, Quantity, format_amount, parse_amount, parse_quantity
from berth.model.selectors import (
    LabelSelector,
    NodeSelector,
    NodeSelectorTerm,
    PodSelector,
    Requirement,
    Selector,
    equal_to,
    matches,
    parse_selector,
)
from berth.model.volumes import DiskSources, Volume
from berth.state.pod_table import NOT_STARTED, start_time
from berth.state.selector_index import SelectorIndex

__all__ = [
    "NAMESPACES",
    "NANO",
    "NODES",
    "NOT_STARTED",
    "PODS",
    "Affinity",
    "Container",
    "ContainerPort",
    "DiskSources",
    "KubeObject",
    "LabelSelector",
    "Model",
    "Node",
    "NodeAffinityRules",
    "NodeSelector",
    "NodeSelectorTerm",
    "ObjectMeta",
    "OwnerReference",
    "Pod",
    "PodAffinityRules",
    "PodAffinityTerm",
    "PodSelector",
    "PodSpec",
    "PodStatus",
    "Quantity",
    "Requirement",
    "Resource",
    "Resources",
    "Selector",
    "SelectorIndex",
    "SpreadConstraint",
    "Taint",
    "Toleration",
    "Volume",
    "equal_to",
    "format_amount",
    "matches",
    "parse_amount",
    "parse_duration",
    "parse_quantity",
    "parse_selector",
    "start_time",
]
