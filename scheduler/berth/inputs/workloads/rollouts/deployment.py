"""The rollout of a Deployment or an Argo Rollout, and the scaling down of any set of like pods."""

import heapq
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from functools import cache
from itertools import islice, pairwise

from berth.inputs import kinds, shapes
from berth.inputs.item import Item
from berth.inputs.workloads.budgets import amount_of
from berth.inputs.workloads.controllers import Controller
from berth.inputs.workloads.rollouts.rollout import Member, Rollout
from berth.model.meta import KubeObject

_DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"


class DeploymentRollout(Rollout):
    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self.desired, self._replicas = controller.desired, controller.replicas()
        self._has_scaled = False
        self._seniority = cache(_seniority)
        #: Whether every old pod stays until all the new ones are ready.
        self._switches_at_once = False
        strategy = self._spec.strategy
        self.strategy, limits = strategy.type or "RollingUpdate", strategy.rolling_update
        if self.workload.kind_id == kinds.JOB:
            self.strategy = "Recreate"
        elif self.workload.kind_id == kinds.ARGO_ROLLOUT:
            limits = self._argo_limits(strategy)
        surge, unavailable = (
            "25%" if each is None else each for each in (limits.max_surge, limits.max_unavailable)
        )
        self._surge = amount_of(surge, self.desired)
        # If both come to 0, the controller lets one pod be unavailable.
        unavailable = amount_of(unavailable, self.desired, round_up=False) or int(not self._surge)
        self._least_available = max(0, self.desired - unavailable)
        if self._switches_at_once:
            self.rule = "its old pods stay until all the new ones are ready"
        elif self.strategy != "Recreate":
            self.rule = f"it may have {self._surge:,} extra and {unavailable:,} unavailable"

    def _argo_limits(self, strategy: shapes.Strategy) -> shapes.RollingUpdate:
        """Every pause and analysis is taken to end in a promotion."""
        canary = strategy.canary or shapes.Canary()
        self.strategy = "Canary" if strategy.blue_green is None else "BlueGreen"
        if strategy.blue_green is None and canary.traffic_routing is None:
            return canary
        if not canary.dynamic_stable_scale:
            self._switches_at_once = True
            return shapes.RollingUpdate(0, "100%")
        weights = [0, *(each.set_weight for each in canary.steps if each.set_weight), 100]
        return shapes.RollingUpdate(0, f"{max(b - a for a, b in pairwise(weights))}%")

    def _sync(self) -> None:
        if not self._has_scaled:
            self._has_scaled = True
            self._scale_first()
        if self._step or (self.is_paused and self._old):
            return
        if self.strategy == "Recreate" and self._old:
            self._remove(self.old, len(self._old))
        elif (lacking := self.desired - (len(self.members) - len(self._old))) < 0:
            self._remove([each for each in self.members.values() if not each.is_old], -lacking)
        elif (more := min(lacking, self.desired + self._surge - len(self.members))) > 0:
            for replica in islice(self._replicas, more):
                self._make(replica)
        elif self._old:
            self._remove_old_pods()

    def _scale_first(self) -> None:
        """A change of `replicas` goes to the ReplicaSets that have pods, in proportion."""
        if not self._old or self.strategy == "Recreate":
            return
        sets: dict[str, list[Member]] = {}
        for member in sorted(self.members.values(), key=lambda each: self._seniority(each.item)[1]):
            owner = member.item.decode(KubeObject).metadata.controller
            sets.setdefault(owner.name if owner else "", []).append(member)
        groups = list(sets.values())
        for pods, change in zip(groups, self._changes([len(each) for each in groups]), strict=True):
            self._remove(pods, -change)
            more = self._controller.copies(pods[0].item) if pods[0].is_old else self._replicas
            for replica in islice(more, max(0, change)):
                self._make(replica, is_old=pods[0].is_old)

    def _changes(self, sizes: list[int]) -> list[int]:
        """By how much each ReplicaSet grows. They come the oldest first."""
        changes, earlier = [0] * len(sizes), self._controller.earlier_scale()
        if len(sizes) == 1:
            return [self.desired - sizes[0]]
        if earlier is None or earlier[0] == self.desired:
            return changes
        allowed = self.desired and self.desired + self._surge
        left = allowed - sum(sizes)
        order = sorted(range(len(sizes)), key=lambda n: (-sizes[n], -n if left > 0 else n))
        for n in order:
            share = int(sizes[n] * allowed / max(earlier[1], 1) + 0.5) - sizes[n]
            changes[n] = left and (min if allowed > sum(sizes) else max)(share, left)
            left -= changes[n]
        changes[order[0]] += left
        return changes

    def _remove_old_pods(self) -> None:
        broken = [each for each in self._unready.values() if each.is_old]
        starting = len(self._unready) - len(broken)
        spare = len(self.members) - self._least_available - starting
        if spare > 0 and not (self._switches_at_once and starting):
            self._remove(broken, spare)
            self._remove(self._old.values(), self.available - self._least_available)

    def _remove(self, candidates: Collection[Member], count: int) -> None:
        """In the ReplicaSet controller's order: unready, cheap, crowded and new pods go first."""
        if count <= 0 or not candidates:
            return
        siblings = Counter(each.node for each in self.members.values())

        def expendability(pod: Member) -> tuple[bool, bool, int, int, str]:
            cost, created = self._seniority(pod.item)
            return not pod.node, not pod.is_ready, -cost, siblings[pod.node], created

        # Of equals, the last in the input is taken for the newest.
        for member in heapq.nlargest(count, reversed(list(candidates)), key=expendability):
            self._delete(member)


def _seniority(pod: Item) -> tuple[int, str]:
    meta, cost = pod.decode(KubeObject).metadata, 0
    with suppress(ValueError):
        cost = int(meta.annotations.get(_DELETION_COST, "0"))
    return cost, meta.creation_timestamp or "~"
