"""A test harness for plugin authors: the real engine, in memory, on a clock that tests move.

Everything named in `__all__` is public and keeps working.
"""

from berth.engine.decision import Decision
from berth.testing.harness import Harness
from berth.testing.manifests import make_node, make_pod

__all__ = ["Decision", "Harness", "make_node", "make_pod"]
