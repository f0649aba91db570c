"""What a Node itself says that bears on its load."""

import math
from collections.abc import Mapping
from datetime import datetime

from berth.framework import Node
from berth.framework.objects import parse_amount
from berth_plugins.load.series import RESOURCES


def capacity_of(node: Node) -> Mapping[str, int]:
    """Readings are of the whole machine, so they are shares of it, not of what is allocatable."""
    capacity = node.status.capacity
    return {
        name: parse_amount(name, capacity[name])
        if name in capacity
        else node.allocatable.get(name, 0)
        for name in RESOURCES
    }


def disk_pressure_since(node: Node) -> float | None:
    """Seconds since the epoch, NaN if it does not say, or None for a node without it."""
    for condition in node.status.conditions:
        if condition.type == "DiskPressure" and condition.status == "True":
            try:
                return datetime.fromisoformat(condition.last_transition_time or "").timestamp()
            except ValueError:
                return math.nan
    return None
