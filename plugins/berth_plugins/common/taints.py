"""Untolerated taints as a column."""

from collections.abc import Callable, Collection
from itertools import product
from typing import Any

from berth.framework import Cluster, Column, NodeInfo
from berth.framework.objects import Taint, Toleration
from berth_plugins.common.kernels import look_up

REPELLING = ("NoSchedule", "NoExecute")

# By key and the one value that they accept, if there is one, and then by operator and effect.
_Index = dict[tuple[str, str | None], dict[tuple[str, str], Toleration]]


def untolerated(
    taints: tuple[Taint, ...], tolerations: tuple[Toleration, ...], effects: Collection[str]
) -> int:
    return _untolerated(taints, _index(tolerations), effects)


def untolerated_column(
    cluster: Cluster,
    tolerations: tuple[Toleration, ...],
    effects: Collection[str],
    counts_key: Callable[[str], bool] | None = None,
) -> Column | None:
    """How many such taints each node has, or None if none has any. Holds until a node changes."""
    taint_sets = cluster.shared(_taint_sets)
    counts = [0] * (max(taint_sets.ids.values(), default=0) + 1)
    index = _index(tolerations)
    for taints, number in taint_sets.ids.items():
        if counts_key is not None:
            taints = tuple(each for each in taints if counts_key(each.key))
        counts[number] = _untolerated(taints, index, effects)
    return cluster.derive(look_up, counts, [taint_sets]) if any(counts) else None


def _index(tolerations: tuple[Toleration, ...]) -> _Index:
    index: _Index = {}
    for each in tolerations:
        value = each.value if each.operator in ("", "Equal") else None
        alike = index.setdefault((each.key, value), {})
        known = alike.setdefault((each.operator, each.effect), each)
        # Of a pod's many bounds on one key, only the widest need be tried on each taint.
        if known is not each and _is_wider(each, known):
            alike[each.operator, each.effect] = each
    return index


def _is_wider(toleration: Toleration, other: Toleration) -> bool:
    own, theirs = toleration.bound, other.bound
    if own is None or theirs is None:
        return theirs is None
    return own < theirs if toleration.operator == "Gt" else own > theirs


def _untolerated(taints: tuple[Taint, ...], index: _Index, effects: Collection[str]) -> int:
    return sum(
        taint.effect in effects
        and not any(
            each.tolerates(taint)
            for place in product((taint.key, ""), (taint.value, None))
            for each in index.get(place, {}).values()
        )
        for taint in taints
    )


def _taint_sets(cluster: Cluster) -> Any:
    """Kept for good. While no node is tainted no column reads it, and it would be made anew."""
    return cluster.categories(_taints)


def _taints(node: NodeInfo) -> tuple[Taint, ...] | None:
    return node.node.spec.taints or None
