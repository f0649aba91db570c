"""`berth hint graph`."""

from berth_plugins.hints.graph.conflicts import Conflict
from berth_plugins.hints.graph.conflicts import ConflictFinder as Graph

__all__ = ["Conflict", "Graph"]
