"""Spreads a workload's replicas over a label's values in given proportions."""

import re
from collections.abc import Hashable, Mapping
from functools import lru_cache
from typing import Annotated, NamedTuple, get_args

from msgspec import Meta

from berth.framework import (
    PODS,
    Args,
    Column,
    Context,
    FieldError,
    Input,
    NodeInfo,
    Normalize,
    Plugin,
    Pod,
    Point,
)
from berth_plugins.common.node_facts import (
    CAPACITY_TYPE,
    BadAnnotationError,
    CapacityType,
    capacity_type,
)
from berth_plugins.common.shares import MOST_VALUES, turn

SPREAD_LABEL, SPREAD_WEIGHTS = "berth.scheduler/spread-label", "berth.scheduler/spread-weights"
_MOST_WEIGHT = 10**6
_PAIR = re.compile(r"\s*([\w.-]+)\s*=\s*([0-9]{1,7})%?\s*", re.ASCII)

Weights = tuple[tuple[str, int], ...]


class WeightedSpreadArgs(Args, frozen=True):
    label: Annotated[str, Meta(min_length=1)] = CAPACITY_TYPE
    #: For the pods that have a controller, and no annotation of their own.
    weights: dict[str, int] = {}

    def __post_init__(self) -> None:
        if self.weights and (fault := _fault_in(self.label, self.weights)):
            raise FieldError("weights", fault)


class Spread(NamedTuple):
    workload: Hashable
    label: str
    weights: Weights


class WeightedSpread(Plugin):
    api_version = 1
    extension_points = {Point.SCORE}
    args_type = WeightedSpreadArgs
    inputs = (Input.NODE,)
    # The value whose turn it is gets 100, or the next in line if none of its nodes is feasible.
    normalize = Normalize.PROPORTIONAL
    args: WeightedSpreadArgs

    def __init__(self, args: WeightedSpreadArgs, context: Context) -> None:
        super().__init__(args, context)
        self._replicas = self.cluster.pod_tally(_as_replica)

    def score_key(self, pod: Pod) -> Spread | None:
        label, weights = self.args.label, tuple(self.args.weights.items())
        if (text := pod.annotations.get(SPREAD_WEIGHTS)) is not None:
            label = pod.annotations.get(SPREAD_LABEL, "").strip() or label
            try:
                weights = _parse(label, text)
            except BadAnnotationError as error:
                self.context.warn(PODS, pod, error.REASON, str(error))
                return None
        elif not weights or pod.metadata.controller is None:
            return None
        return Spread(_workload_of(pod), label, weights)

    def score_column(self, spread: Spread) -> Column | None:
        cluster, is_capacity = self.cluster, spread.label == CAPACITY_TYPE
        values = cluster.categories(_capacity) if is_capacity else cluster.label(spread.label)
        ids = values.ids
        pairs = [
            (ids[value], weight) for value, weight in spread.weights if weight and value in ids
        ]
        if not pairs:
            return None
        params = [max(ids.values()) + 1, *(number for pair in pairs for number in pair)]
        return cluster.derive(turn, params, [self._replicas.column(spread.workload), values])


def _capacity(info: NodeInfo) -> str:
    return capacity_type(info.node)


def _workload_of(pod: Pod) -> Hashable:
    owner = pod.metadata.controller
    return (pod.namespace, owner.kind, owner.name) if owner else (pod.namespace, pod.label_pairs)


def _as_replica(pod: Pod) -> dict[Hashable, int]:
    return {} if pod.terminating else {_workload_of(pod): 1}


@lru_cache(maxsize=256)
def _parse(label: str, text: str) -> Weights:
    weights: dict[str, int] = {}
    for part in text.split(","):
        if (pair := _PAIR.fullmatch(part)) is None or pair[1] in weights:
            fix = "Give each value once, as in 'on-demand=70,spot=30'."
            raise BadAnnotationError(SPREAD_WEIGHTS, text, fix)
        weights[pair[1]] = int(pair[2])
    if fault := _fault_in(label, weights):
        raise BadAnnotationError(SPREAD_WEIGHTS, text, fault)
    return tuple(weights.items())


def _fault_in(label: str, weights: Mapping[str, int]) -> str | None:
    if len(weights) > MOST_VALUES:
        return f"Give at most {MOST_VALUES} values."
    if not any(weights.values()) or not all(0 <= w <= _MOST_WEIGHT for w in weights.values()):
        return f"Use weights from 0 to {_MOST_WEIGHT:,}, with at least one above 0."
    if label == CAPACITY_TYPE and (unknown := sorted(weights.keys() - get_args(CapacityType))):
        known = ", ".join(get_args(CapacityType))
        return f"{unknown[0]!r} is not a capacity type. Use {known}, or name another label."
    return None
