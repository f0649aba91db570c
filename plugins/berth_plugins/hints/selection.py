"""The nodes that a rule names, as columns. Each holds until a node changes: then ask again."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

from berth.framework import Cluster, Column, NodeInfo
from berth.framework.objects import NodeSelectorTerm, Requirement
from berth_plugins.common.kernels import first_unmet, if_labelled
from berth_plugins.common.node_matching import matching_weight
from berth_plugins.hints.rules import Nodes

#: A label with more values, such as a host name, is matched node by node as nodes change.
MANY_VALUES = 128


def selected(cluster: Cluster, conditions: Sequence[Nodes]) -> Column:
    """1 for the nodes that meet every condition. One with no label is met by all."""
    columns = [_meeting(cluster, each.label, each) for each in conditions if each.label]
    return reduce(lambda *pair: cluster.derive(if_labelled, (), pair), columns or [cluster.live])


def choice_numbers(cluster: Cluster, choices: Sequence[Nodes]) -> Column:
    """For each node, the number from 1 of the first choice that selects it, or 0 if none does."""
    columns = [selected(cluster, [each]) for each in choices]
    return cluster.derive(first_unmet, [0] * len(columns), columns)


def _meeting(cluster: Cluster, label: str, nodes: Nodes) -> Column:
    values = nodes.values
    if any("*" in value for value in values):
        if len((column := cluster.label(label)).ids) > MANY_VALUES:
            # It holds the label's column, which would else be made anew from every node.
            return cluster.derive(if_labelled, (), [cluster.per_node(_Member(nodes)), column])
        values = tuple(filter(nodes.takes, column.ids))
    return matching_weight(cluster, [(1, NodeSelectorTerm((Requirement(label, "In", values),)))])


@dataclass(frozen=True)
class _Member:
    of: Nodes

    def __call__(self, node: NodeInfo) -> int:
        return self.of.selects(node.labels)
