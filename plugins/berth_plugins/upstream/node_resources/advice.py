"""By how much a pod misses, and the smallest ways to close the gap."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from berth.framework import Cluster, Detail, Node, NodeInfo, Pod, Suggestion
from berth.framework.kernels import Ints
from berth.framework.objects import NANO, parse_quantity
from berth_plugins.common.advice import in_bytes, is_movable, moving, with_spec

Requests = tuple[tuple[str, int], ...]

_MEBIBYTE = 2**20

_SETS_TO_MOVE = 3
#: How much of a request a pod can usually do without. Short of CPU it slows; of memory, it dies.
_SPARE = {"cpu": 0.25, "memory": 0.1, "ephemeral-storage": 0.1}


class _Gap(NamedTuple):
    name: str
    wanted: int
    #: For each of the nodes in question. It is below 0 on one that is overcommitted.
    free: Ints


def details(cluster: Cluster, wanted: Requests, nodes: Sequence[NodeInfo]) -> Iterator[Detail]:
    gaps = _gaps(cluster, wanted, nodes)
    missing = sum((np.maximum(gap.wanted - gap.free, 0) / gap.wanted for gap in gaps), np.zeros(1))
    closest = nodes[int(missing.argmin())]
    for name, amount, free in gaps:
        best = nodes[int(free.argmax())]
        largest = max(node.allocatable.get(name, 0) for node in nodes)
        if name == "pods":
            text = (
                f"{best.name} has {len(best.pods)} pods and allows {best.allocatable.get(name, 0)}"
            )
        elif not largest:
            text = f"needs {_named(name, amount)}, and there is none"
        else:
            most = _spelt(name, _rounded_down(name, int(free.max())))
            text = f"needs {_named(name, amount)}, the most free is {most} on {best.name}"
            if largest < amount:
                text += f"; even an empty node has only {_spelt(name, largest)}"
        yield Detail(text, closest)


def changes(cluster: Cluster, pod: Pod, wanted: Requests, node: NodeInfo) -> Iterator[Suggestion]:
    gaps = _gaps(cluster, wanted, [node])
    if not gaps:
        return
    name, amount, (free,) = gaps[0].name, gaps[0].wanted, gaps[0].free.tolist()
    lowered = _rounded_down(name, free)
    if name != "pods" and lowered > _overhead(pod, name):
        before, after = _spelt(name, amount), _spelt(name, lowered)
        text = f"lower the pod's {_label(name)} request from {before} to {after}"
        share = (amount - lowered) / amount
        risk = f"the pod would have {share:.0%} less {_label(name)} than it asks for"
        risk = risk if share > _SPARE.get(name, 0) else ""
        yield Suggestion(text, 0.5 + 3 * share, pod=partial(_requesting, name, lowered), risk=risk)
    movable = {each.uid: each for each in node.pods.values() if is_movable(each, cluster)}
    # The first choice may fit on no other node.
    for _ in range(_SETS_TO_MOVE):
        pods = _fewest_pods({g.name: g.wanted - int(g.free[0]) for g in gaps}, [*movable.values()])
        yield from moving(pods, cluster)
        if pods:
            del movable[pods[0].uid]
    has = node.allocatable.get(name, 0)
    size = _rounded_up(name, has + amount - free)
    text = f"give {node.name} {_named(name, size)} allocatable, up from {_spelt(name, has)}"
    cost = 4.5 + (amount - free) / amount / 2
    risk = "" if has else "the node has none, and may lack the hardware or its driver"
    yield Suggestion(text, cost, node=partial(_offering, name, size), adds_capacity=True, risk=risk)


def _gaps(cluster: Cluster, wanted: Requests, nodes: Sequence[NodeInfo]) -> list[_Gap]:
    rows = [node.row for node in nodes]
    gaps = []
    for name, amount in wanted:
        allocatable, requested = cluster.allocatable(name), cluster.requested(name)
        free = allocatable.values[rows] - requested.values[rows]
        if (free < amount).any():
            gaps.append(_Gap(name, amount, free))
    return gaps


def _fewest_pods(missing: dict[str, int], left: list[Pod]) -> list[Pod]:
    """Greedily, the pods whose leaving frees what is missing. None if no pods' would."""
    chosen: list[Pod] = []

    def frees(pod: Pod, name: str) -> int:
        return 1 if name == "pods" else pod.requests.get(name, 0)

    def merit(pod: Pod) -> tuple[float, int, float]:
        shares = [frees(pod, name) / amount for name, amount in missing.items()]
        return sum(min(share, 1) for share in shares), -pod.spec.priority, -sum(shares)

    while missing:
        if not left or not merit(best := max(left, key=merit))[0]:
            return []
        left.remove(best)
        chosen.append(best)
        missing = {n: a - frees(best, n) for n, a in missing.items() if a > frees(best, n)}
    return chosen


def _is_bytes(name: str) -> bool:
    return name in ("memory", "ephemeral-storage") or name.startswith("hugepages-")


def _rounded_down(name: str, amount: int) -> int:
    step = _MEBIBYTE if _is_bytes(name) and amount > _MEBIBYTE else 1
    return max(amount, 0) // step * step


def _rounded_up(name: str, amount: int) -> int:
    step = _MEBIBYTE if _is_bytes(name) else 1
    return -(-amount // step) * step


def _spelt(name: str, amount: int) -> str:
    if name == "cpu":
        return f"{amount // 1000}.{amount % 1000:03}".rstrip("0").rstrip(".")
    return in_bytes(amount) if _is_bytes(name) else str(amount)


def _label(name: str) -> str:
    return "CPU" if name == "cpu" else name


def _named(name: str, amount: int) -> str:
    return f"{_spelt(name, amount)} {_label(name)}"


def _overhead(pod: Pod, name: str) -> int:
    unit = NANO // 1000 if name == "cpu" else NANO
    return -(-parse_quantity(pod.spec.overhead.get(name, 0)) // unit)


def _requesting(name: str, total: int, pod: Pod) -> Pod:
    """Filters see only the total, so one container stands in for all that share it."""
    spec = pod.spec
    cleared = [
        replace(each, requests={k: v for k, v in each.requests.items() if k != name})
        for each in (spec.resources, *(c.resources for c in spec.containers + spec.init_containers))
    ]
    cleared[1].requests[name] = _spelt(name, total - _overhead(pod, name))
    containers = tuple(
        replace(container, resources=resources)
        for container, resources in zip(
            spec.containers + spec.init_containers, cleared[1:], strict=True
        )
    )
    count = len(spec.containers)
    return with_spec(
        pod, resources=cleared[0], containers=containers[:count], init_containers=containers[count:]
    )


def _offering(name: str, amount: int, node: Node) -> Node:
    allocatable = {**node.status.allocatable, name: _spelt(name, amount)}
    return Node(node.metadata, node.spec, replace(node.status, allocatable=allocatable))
