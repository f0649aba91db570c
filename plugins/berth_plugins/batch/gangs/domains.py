"""The levels of a topology."""

from berth.framework import Cluster, Level


def level_of(cluster: Cluster, label: str) -> Level:
    name = label.rpartition("/")[2]
    return Level(name, cluster.label(label), lambda node: f"{label}={node.labels.get(label)}")
