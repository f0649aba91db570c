"""What a goal provides. The planner does the rest: waves, budgets and the last proof."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence

from berth_plugins.rebalance.objects import Course
from berth_plugins.rebalance.planning.draft import Draft, Step

OVER_THE_LIMIT = "the plan may have no more moves"


class Goal(ABC):
    def __init__(self, draft: Draft) -> None:
        self.draft = draft

    @abstractmethod
    async def plan(self) -> None:
        """Lift and put pods on the draft, and note in `draft.blocked` what stands in the way."""

    @abstractmethod
    async def outdated(self, rest: Sequence[Step], course: Course) -> str:
        """Why these moves, which are left of the course, no longer serve, or "".

        It may play them on the draft. Whether they are allowed, and fit, is checked besides.
        """

    @property
    def may_find_more(self) -> bool:
        """After `plan`: whether a second plan might, so that it must be made at once."""
        return False

    async def figures(self) -> dict[str, float]:
        """Asked before the first move, and again after the last."""
        return {}

    def empties(self, course: Course) -> Iterable[str]:
        """The nodes to keep new pods off."""
        return ()
