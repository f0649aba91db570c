"""What a goal provides. The planner does the rest: waves, budgets and the last proof."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import ClassVar

from berth_plugins.rebalance.objects import Course
from berth_plugins.rebalance.planning.draft import Draft, Step

OVER_THE_LIMIT = "the plan may have no more moves"


class Goal(ABC):
    #: Whether its search may find more once its moves are made, and so must be run again.
    is_greedy: ClassVar[bool] = False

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

    async def figures(self) -> dict[str, float]:
        """Asked before the first move, and again after the last."""
        return {}

    def empties(self, course: Course) -> Iterable[str]:
        """The nodes to keep new pods off."""
        return ()
