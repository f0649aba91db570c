"""The engine's implementation of what PostFilter plugins are given."""

from collections.abc import Callable, Collection
from functools import cached_property

import numpy as np

from berth.engine.cycle.filter_overlay import FilterOverlay
from berth.engine.cycle.filtering import Filtered
from berth.engine.cycle.filters import check_node
from berth.engine.cycle.state import CycleState
from berth.engine.extenders.consulting import Extenders
from berth.framework.attempt import Rejection
from berth.framework.diagnosis import Eviction, EvictionRule, KeepsTogether, Supposed
from berth.framework.status import Code
from berth.model.pod import Pod
from berth.state.cluster_state import ClusterState
from berth.state.kernel import Ints
from berth.state.nodes import NodeInfo


class NoFit:
    def __init__(
        self,
        cluster: ClusterState,
        extenders: Extenders,
        state: CycleState,
        filtered: Filtered,
        suppose: Callable[[CycleState, Collection[Pod], bool], Supposed],
    ) -> None:
        self._suppose = suppose
        self._cluster = cluster
        self._extenders = extenders
        self._state = state
        self._filtered = filtered
        self._verdicts = filtered.verdicts
        self.pod_rejection = filtered.pod_rejection

    @property
    def is_reviewed(self) -> bool:
        return self._extenders.review_evictions_for(self._state.pod)

    @cached_property
    def eviction_rule(self) -> EvictionRule | None:
        rules = (
            each.eviction_rule(self._state.pod) for each in self._state.profile.victim_choosers
        )
        return next((rule for rule in rules if rule is not None), None)

    @property
    def keepers(self) -> list[KeepsTogether]:
        return self._state.profile.keepers

    @property
    def post_filters(self) -> list[object]:
        profile = self._state.profile
        return [profile.plugins[name] for name, _ in profile.post_filter]

    def of(self, node: NodeInfo) -> Rejection:
        return self._filtered.rejections[int(self._verdicts[node.row])]

    def resolvable_rows(self) -> Ints:
        resolvable = np.zeros(len(self._verdicts), np.bool_)
        for verdict, rejection in self._filtered.rejections.items():
            if rejection.status.code is Code.UNSCHEDULABLE and self.pod_rejection is None:
                resolvable |= self._verdicts == verdict
        return np.flatnonzero(resolvable)

    def what_if(self, rows: Ints) -> FilterOverlay:
        return FilterOverlay(self._cluster, self._state.pod, self._filtered.filters, rows)

    def check(self, node: NodeInfo, without: Collection[Pod]) -> Rejection | None:
        keys = self._state.queued.signature.filters
        return check_node(self._cluster, self._state.pod, keys, node, without)

    def review(self, evictions: list[Eviction]) -> list[Eviction]:
        return self._extenders.review(self._state, evictions)

    def suppose(self, without: Collection[Pod], *, evicts: bool) -> Supposed:
        return self._suppose(self._state, without, evicts)
