"""Cuts what a gang's unborn members will ask for into stand-ins, not knowing their shapes.

A large piece has room for members of any size, and many small ones fit in more clusters. So the
amount is cut into units of about the leader's size, which are bundled as far as free room allows.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from berth.framework import Cluster, Column, Level, NodeInfo, Pod
from berth.framework.objects import Affinity, Toleration
from berth_plugins.batch.gangs.description import IncompleteError
from berth_plugins.batch.gangs.unborn.stand_ins import MAX_STAND_INS, asking, blank
from berth_plugins.common.advice import is_tied_to_node
from berth_plugins.common.node_matching import NodeRule
from berth_plugins.common.taints import REPELLING, untolerated_column

Amounts = Mapping[str, int]
_Table = NDArray[np.int64]

# No member is likely to fit in less, however small its leader is.
_LEAST = {"cpu": 1000, "memory": 2**30}
# Nodes with these taints are unwell, about to go, or not for workloads.
_CLOSED = (
    *("node.kubernetes.io/", "node.cloudprovider.kubernetes.io/", "node-role.kubernetes.io/"),
    *("ToBeDeletedByClusterAutoscaler", "karpenter.sh/", "CriticalAddonsOnly"),
)
_FEW = 16


class Cut(NamedTuple):
    stand_ins: Sequence[Pod]
    #: Whether smaller pieces might fit where these do not.
    is_bundled: bool = False


class _Scope(NamedTuple):
    """Some nodes, and a pod that may run on them."""

    sample: Pod
    rows: NDArray[np.intp]
    #: For each row, from 0 up.
    domains: NDArray[np.intp]


@dataclass(frozen=True)
class _Lasting:
    """What a node has for pods that come and go."""

    resource: str

    def __call__(self, node: NodeInfo) -> int:
        tied = filter(is_tied_to_node, node.pods.values())
        used = sum(pod.requests.get(self.resource, 0) for pod in tied)
        return max(node.allocatable.get(self.resource, 0) - used, 0)


class Cutter:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._lasting: Callable[[str], Column] = lru_cache(_FEW)(
            lambda name: cluster.per_node(_Lasting(name), reads_pods=True)
        )

    def cut(self, present: Sequence[Pod], rest: Amounts, level: Level | None, bundles: bool) -> Cut:
        """`present` begins with the leader. `level` is one that the whole gang must keep to."""
        leader, pods = present[0], rest.get("pods", 0)
        if pods > max(slots := int(self._cluster.allocatable("pods").values.sum()), MAX_STAND_INS):
            raise IncompleteError(f"needs {pods} more pods, and all the nodes take {slots}")
        # A resource that no node lists may be served by a device driver.
        names = [n for n in rest if n != "pods" and self._cluster.allocatable(n).values.any()]
        wanted = np.array([rest[name] for name in names], np.int64)
        asked = np.array([[p.requests.get(n, 0) for n in names] for p in present[:_FEW]], np.int64)
        empty = self._table(self._lasting, names)
        scopes = self._scopes(leader, rest, level)
        own = next(scopes)
        enough = (s for s in chain([own], scopes) if _adds_up(empty, s, wanted + asked.sum(axis=0)))
        if (scope := next(enough, None)) is None:
            # It fits nowhere, which one stand-in shows as well as many.
            return Cut(_pieces(own.sample, rest, 1, 1))

        def fits(room: _Table, units: int, pieces: int) -> bool:
            piece = -(-wanted // units) * -(-units // pieces)
            return _count(room, scope, piece, asked) >= pieces

        most = min([MAX_STAND_INS, *(rest[name] for name in rest if "/" in name)])
        first = min(pods or _units(leader.requests, rest), MAX_STAND_INS if pods else most)
        doubled = (first << shift for shift in range(1, MAX_STAND_INS.bit_length()))
        finer = chain(range(first, first + _FEW), doubled, [most])
        units = next((n for n in finer if n <= max(most, first) and fits(empty, n, n)), first)
        pieces = units
        if bundles and not pods:
            free = self._free(names, leader.spec.priority)
            fewer = (1 << shift for shift in range((units - 1).bit_length()))
            pieces = next((n for n in fewer if fits(free, units, n)), units)
        sample = scope.sample
        if pieces < units:
            # Nobody is evicted for a bundle, since its units might fit as things are.
            sample = sample.with_priority(sample.spec.priority, "Never")
        return Cut(_pieces(sample, rest, units, pieces), pieces < units)

    def _table(self, column: Callable[[str], Column], names: Sequence[str]) -> _Table:
        """By row and resource."""
        table = np.zeros((len(self._cluster.live.values), len(names)), np.int64)
        for index, name in enumerate(names):
            table[:, index] = column(name).values
        return table

    def _free(self, names: Sequence[str], priority: int) -> _Table:
        cluster = self._cluster
        free = self._table(cluster.allocatable, names) - self._table(cluster.requested, names)
        for pod, node_name in cluster.nominated.values():
            if pod.spec.priority >= priority and (node := cluster.nodes.get(node_name)):
                free[node.row] -= np.array([pod.requests.get(n, 0) for n in names], np.int64)
        free[free < 0] = 0
        return free

    def _scopes(self, leader: Pod, rest: Amounts, level: Level | None) -> Iterator[_Scope]:
        cluster = self._cluster
        for sample in self._samples(leader, rest):
            is_open = cluster.live.values != 0
            if (rule := NodeRule.of(sample)) is not None:
                is_open &= rule.column(cluster).values != 0
            if taints := untolerated_column(cluster, sample.spec.tolerations, REPELLING):
                is_open &= taints.values == 0
            ids = (level.ids if level else cluster.live).values
            rows = np.flatnonzero(is_open & (ids != 0))
            yield _Scope(sample, rows, np.unique(ids[rows], return_inverse=True)[1])

    def _samples(self, leader: Pod, rest: Amounts) -> Iterator[Pod]:
        """Members go where their leader may, unless those nodes could never take them all."""
        # The API server adds these to a pod that asks for the resource, if it is set up to.
        devices = [Toleration(name, "Exists", effect="NoSchedule") for name in rest if "/" in name]
        sample, own = blank(leader), leader.spec
        spec = replace(sample.spec, tolerations=(*own.tolerations, *devices))
        affinity = own.affinity and Affinity(node_affinity=own.affinity.node_affinity)
        yield replace(
            sample, spec=replace(spec, node_selector=own.node_selector, affinity=affinity)
        )
        yield replace(sample, spec=spec)
        nodes = self._cluster.nodes.values()
        keys = sorted({taint.key for node in nodes for taint in node.node.spec.taints})
        pools = [Toleration(key, "Exists") for key in keys if not key.startswith(_CLOSED)]
        yield replace(sample, spec=replace(spec, tolerations=(*spec.tolerations, *pools)))


def _units(leader: Amounts, rest: Amounts) -> int:
    """As many as there are of the leader's shape, or else of at least its size."""
    ratios = {divmod(rest[name], leader[name]) if leader.get(name) else None for name in rest}
    if len(ratios) == 1 and (ratio := ratios.pop()) and not ratio[1]:
        return ratio[0]
    sizes = {name: max(leader.get(name, 0), _LEAST.get(name, 1)) for name in rest}
    return max(min(rest[name] // size for name, size in sizes.items()), 1)


def _adds_up(room: _Table, scope: _Scope, whole: _Table) -> bool:
    sums = np.zeros((scope.domains.max(initial=-1) + 1, len(whole)))
    np.add.at(sums, scope.domains, room[scope.rows])
    return bool((sums >= whole).all(axis=1).any())


def _count(room: _Table, scope: _Scope, piece: _Table, present: _Table) -> int:
    """How many pieces fit in the roomiest domain, beside the members that exist."""

    def slots(table: _Table) -> _Table:
        found: _Table = (table // piece).min(axis=1, initial=MAX_STAND_INS)
        return found

    room = room[scope.rows]
    room = room[scope.domains == np.bincount(scope.domains, slots(room)).argmax()]
    for asked in present:
        if len(rows := np.flatnonzero((room >= asked).all(axis=1))):
            room[rows[(slots(room[rows]) - slots(room[rows] - asked)).argmin()]] -= asked
    return int(slots(room).sum())


def _pieces(sample: Pod, rest: Amounts, units: int, pieces: int) -> list[Pod]:
    """Each has whole units, and they add up to the rest exactly."""

    def up_to(number: int) -> dict[str, int]:
        count = number * (units // pieces) + min(number, units % pieces)
        return {name: count * (n // units) + min(count, n % units) for name, n in rest.items()}

    found = []
    for number in range(pieces):
        before, after = up_to(number), up_to(number + 1)
        amounts = {name: after[name] - before[name] for name in rest}
        name = f"{sample.name} (minResources, part {number + 1} of {pieces})"
        found.append(asking(sample, name, amounts))
    return found
