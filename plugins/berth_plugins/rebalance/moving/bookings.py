"""Holds later waves' destinations, once a move is made that is of no use without them."""

from collections.abc import Iterable, Iterator

from berth.framework import Context, Pod
from berth.framework.objects import ObjectMeta, PodSpec
from berth_plugins.rebalance.moving.holds import Holds
from berth_plugins.rebalance.names import GoalName
from berth_plugins.rebalance.objects import Move, RebalancePlan
from berth_plugins.rebalance.workloads import Workloads

_ALL_OR_NOTHING = GoalName.PACK, GoalName.DEFRAGMENT


class Bookings:
    def __init__(self, context: Context, holds: Holds) -> None:
        self._cluster, self._holds = context.cluster, holds
        self._held: dict[Move, Pod] = {}

    @property
    def holders(self) -> list[Pod]:
        return list(self._held.values())

    def follow(self, running: Iterable[RebalancePlan]) -> None:
        wanted = {move: plan.name for plan in running for move in self._due(plan)}
        for move in self._held.keys() - wanted.keys():
            self._holds.release(self._held.pop(move))
        for move, plan_name in wanted.items():
            if move not in self._held:
                self._held[move] = holder = self._holder(move)
                self._holds.take(holder, move.to, plan_name, is_for_later=True)

    def _due(self, plan: RebalancePlan) -> Iterator[Move]:
        if plan.spec.request.goal in _ALL_OR_NOTHING:
            placed, leaving = self._cluster.placements, {e.move.uid for e in plan.status.under_way}
            moves = {
                move: move.uid in placed and move.uid not in leaving for move in plan.course.moves
            }
            begun = {move.purpose for move, is_to_come in moves.items() if not is_to_come}
            yield from (move for move in moves if moves[move] and move.purpose in begun)

    def _holder(self, move: Move) -> Pod:
        """It has only the pod's size. In its namespace, it would count twice against a quota."""
        spec = (
            self._cluster.shared(Workloads).successor(self._cluster.placements[move.uid].pod).spec
        )
        size = PodSpec(
            spec.containers,
            spec.init_containers,
            spec.resources,
            spec.overhead,
            spec.scheduler_name,
            priority=spec.priority,
        )
        return Pod(ObjectMeta(move.pod.partition("/")[2], uid=f"booked:{move.uid}"), size)
