"""The nodes that a rule names, as columns. Each holds until a node changes: then ask again."""

from collections.abc import Sequence

from berth.framework import Cluster, Column
from berth.framework.objects import NodeSelectorTerm, Requirement
from berth_plugins.common.kernels import first_unmet
from berth_plugins.common.node_matching import matching_weight
from berth_plugins.hints.rules import Nodes


def selected(cluster: Cluster, conditions: Sequence[Nodes]) -> Column:
    """1 for the nodes that meet every condition. One with no label is met by all."""
    required = [_requirement(cluster, each.label, each) for each in conditions if each.label]
    if not required:
        return cluster.live
    return matching_weight(cluster, [(1, NodeSelectorTerm(tuple(required)))])


def choice_numbers(cluster: Cluster, choices: Sequence[Nodes]) -> Column:
    """For each node, the number from 1 of the first choice that selects it, or 0 if none does."""
    columns = [selected(cluster, [each]) for each in choices]
    return cluster.derive(first_unmet, [0] * len(columns), columns)


def _requirement(cluster: Cluster, label: str, nodes: Nodes) -> Requirement:
    if not any("*" in value for value in nodes.values):
        return Requirement(label, "In", nodes.values)
    return Requirement(label, "In", tuple(filter(nodes.takes, cluster.label(label).ids)))
