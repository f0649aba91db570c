"""Lets a scorer say which of a node's devices a pod should get."""

from collections.abc import Callable, Sequence

from berth.framework import Attempt, NodeInfo
from berth_plugins.dynamic_resources.model import DeviceId

_KEY = object()


def prefer_devices(attempt: Attempt, choose: Callable[[NodeInfo], Sequence[DeviceId]]) -> None:
    """`choose` is asked at Reserve. Its devices are tried first, so it can rule nothing out."""
    attempt.data[_KEY] = choose


def preferred_devices(attempt: Attempt, node: NodeInfo) -> Sequence[DeviceId]:
    choose = attempt.data.get(_KEY)
    return choose(node) if choose else ()
