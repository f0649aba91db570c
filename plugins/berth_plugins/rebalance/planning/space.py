"""Nodes' room and pods' requests as vectors, for choosing what to try. The filters decide."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from berth.framework import Cluster, Pod

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

_MOST_RESOURCES = 8
# Sets of up to this many pods are searched in full.
_SMALL_SET, _FEW_PODS = 2, 16


class Space:
    """Arrays are `[resource, row]`. One unit of a resource is what a mean node has of it."""

    def __init__(self, cluster: Cluster, pods: Sequence[Pod]) -> None:
        kinds = {id(pod.requests): pod.requests for pod in pods}.values()
        asked = Counter(name for requests in kinds for name in requests)
        columns = {name: cluster.allocatable(name) for name, _ in asked.most_common(64)}
        columns = {name: each for name, each in columns.items() if each.values.any()}
        self._names = [*list(columns)[: _MOST_RESOURCES - 1], "pods"]
        size = np.array([cluster.allocatable(name).values for name in self._names], np.float64)
        self._units = np.maximum(size.sum(axis=1) / np.maximum((size > 0).sum(axis=1), 1), 1)
        self._allocatable = size
        self._requested = [cluster.requested(name) for name in self._names]
        self.size: Floats = size / self._units[:, None]
        self._demands: dict[int, tuple[Mapping[str, int], Floats]] = {}
        scarcity = (1 - self.free().sum(axis=1) / np.maximum(self.size.sum(axis=1), 1e-9)) ** 2
        #: They add up to 1. The fuller the cluster is of a resource, the more that counts.
        self.weights: Floats = (scarcity + 1e-6) / (scarcity + 1e-6).sum()

    def free(self) -> Floats:
        requested = np.array([each.values for each in self._requested])
        free: Floats = (self._allocatable - requested) / self._units[:, None]
        return free

    def demand(self, pod: Pod) -> Floats:
        # Replicas share their requests.
        if (known := self._demands.get(id(requests := pod.requests))) is None:
            amounts = [*(requests.get(name, 0) for name in self._names[:-1]), 1]
            known = self._demands[id(requests)] = requests, amounts / self._units
        return known[1]

    def bulk(self, pod: Pod) -> float:
        return float(self.weights @ self.demand(pod))

    def slack(self, pod: Pod) -> Floats:
        """By row, how loosely the pod fits. Room that another resource strands counts thrice."""
        left = self.free() - self.demand(pod)[:, None]
        share = np.divide(left, self.size, out=np.ones_like(left), where=self.size > 0)
        usable = self.weights @ self.size * share.min(axis=0)
        loose: Floats = 3 * (self.weights @ left) - 2 * usable
        return loose

    def cheapest_cover(
        self, lack: Floats, pods: Sequence[Pod], costs: Sequence[float]
    ) -> tuple[float, list[Pod]] | None:
        """Pods whose requests make up for `lack`, and their cost. Of equals, the smallest."""
        lack = lack - 1e-12
        if not (lack > 0).any():
            return 0, []
        demands = np.array([self.demand(each) for each in pods]).reshape(-1, len(lack))
        if (demands.sum(axis=0) < lack).any():
            return None
        prices = np.asarray(costs) + demands @ self.weights / 100
        sets = [_greedy_cover(lack, demands, prices)]
        few = np.argsort(prices / np.maximum(_share(lack, demands), 1e-9))[:_FEW_PODS].tolist()
        for count in range(1, min(_SMALL_SET, len(few)) + 1):
            tried = np.array(list(combinations(few, count)))
            if (covers := (demands[tried].sum(axis=1) >= lack).all(axis=1)).any():
                sets.append(tried[covers][prices[tried[covers]].sum(axis=1).argmin()].tolist())
        best = min(sets, key=lambda each: prices[each].sum())
        return float(prices[best].sum()), [pods[each] for each in best]


def _share(lack: Floats, demands: Floats) -> Floats:
    """How much of what is lacking each pod would give."""
    short = lack > 0
    share: Floats = np.minimum(demands[:, short] / lack[short], 1).mean(axis=1)
    return share


def _greedy_cover(lack: Floats, demands: Floats, prices: Floats) -> list[int]:
    chosen: list[int] = []
    while (lack > 0).any() and len(chosen) < len(demands):
        value = _share(lack, demands) / prices
        value[chosen] = -1
        chosen.append(int(value.argmax()))
        lack = lack - demands[chosen[-1]]
    return chosen
