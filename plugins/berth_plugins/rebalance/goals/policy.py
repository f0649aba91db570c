"""Moves the pods that a DeschedulerPolicy chooses."""

from collections.abc import Iterable, Sequence

from berth_plugins.rebalance.descheduler.cycle import Cycle
from berth_plugins.rebalance.descheduler.policy import read_policy
from berth_plugins.rebalance.goals.goal import OVER_THE_LIMIT, Goal
from berth_plugins.rebalance.objects import Course
from berth_plugins.rebalance.planning.draft import Draft, Step


class Policy(Goal):
    def __init__(self, draft: Draft) -> None:
        super().__init__(draft)
        self._cycle = Cycle(draft, read_policy(draft.request.policy), OVER_THE_LIMIT)

    async def plan(self) -> None:
        await self._cycle.run()

    async def outdated(self, rest: Sequence[Step], course: Course) -> str:
        await self._cycle.confirm({each.pod.uid: each.to for each in rest})
        vain = (each for each in rest if each.pod.uid not in self.draft.steps)
        return next((f"the policy no longer moves {s.pod.key} to {s.to}" for s in vain), "")

    async def figures(self) -> dict[str, float]:
        found: dict[str, set[str]] = {}
        for strategy in await self._cycle.strategies():
            found.setdefault(strategy.figure, set()).update(await strategy.at_fault())
        return {name: len(each) for name, each in found.items()}

    def empties(self, course: Course) -> Iterable[str]:
        """Those that were emptied on purpose."""
        purposes = {each.purpose for each in course.moves}
        return [name for name in course.empties if name in purposes]
