"""Empties the nodes that were asked for, as far as it can."""

from collections.abc import Iterable, Sequence

from berth.framework import NodeInfo, Pod
from berth_plugins.rebalance.goals.goal import OVER_THE_LIMIT, Goal
from berth_plugins.rebalance.objects import Course
from berth_plugins.rebalance.planning.draft import Draft, Step
from berth_plugins.rebalance.planning.relocation import Effort, Relocation, by_score

_EFFORT = Effort(extras=4, ejections=30)


class Drain(Goal):
    def __init__(self, draft: Draft) -> None:
        super().__init__(draft)
        self._nodes = drained_nodes(draft.cluster.nodes.values(), draft.request.nodes)

    async def plan(self) -> None:
        draft = self.draft
        for node in self._nodes:
            draft.close(node)
        relocation = Relocation(draft, by_score(draft), draft.is_open, may_harm=True)
        first = await self._in_need_of_empty_nodes()
        for pod in sorted(draft.in_moving_order(self._pods()), key=lambda p: p.uid not in first):
            checkpoint, reason = draft.transaction.checkpoint(), f"to drain {pod.spec.node_name}"
            if fixed := draft.why_fixed(pod) or ("" if draft.may_move([pod]) else OVER_THE_LIMIT):
                draft.blocked[pod.key] = fixed
            elif not await relocation.move(pod, reason, pod.key, _EFFORT):
                draft.blocked[pod.key] = await draft.why_nowhere(pod, draft.is_open)
            elif not draft.may_move():
                draft.transaction.rollback(checkpoint)
                draft.blocked[pod.key] = OVER_THE_LIMIT
        await relocation.spare_extras()

    async def outdated(self, rest: Sequence[Step], course: Course) -> str:
        """A pod that was blocked is tried again once the others have gone."""
        left = [] if rest else self._pods()
        return f"{left[0].key} is still on {left[0].spec.node_name}" if left else ""

    @property
    def may_find_more(self) -> bool:
        return bool(self.draft.blocked)

    async def figures(self) -> dict[str, float]:
        return {"pods_to_drain": len(self._pods())}

    def empties(self, course: Course) -> Iterable[str]:
        return [each.name for each in self._nodes]

    async def _in_need_of_empty_nodes(self) -> set[str]:
        """The pods that have a node to themselves, and that no node in use suits."""
        draft, in_use, found = self.draft, self.draft.nodes_in_use(), set()
        for pod, *others in filter(None, map(draft.occupants, self._nodes)):
            if not (others or draft.why_fixed(pod)):
                checkpoint = draft.transaction.checkpoint()
                options = await draft.options(pod, draft.lift(pod))
                draft.transaction.rollback(checkpoint)
                if options.harmless.any() and not (options.harmless & in_use).any():
                    found.add(pod.uid)
        return found

    def _pods(self) -> list[Pod]:
        return [pod for node in self._nodes for pod in self.draft.occupants(node)]


def drained_nodes(nodes: Iterable[NodeInfo], asked: Sequence[str] | None) -> list[NodeInfo]:
    names = frozenset(asked or ())
    found = (n for n in nodes if (n.node.spec.unschedulable if asked is None else n.name in names))
    return sorted(found, key=lambda each: each.name)
