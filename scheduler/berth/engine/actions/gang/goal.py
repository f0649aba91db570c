"""How many of some members a trial still has to place."""

from collections import Counter
from collections.abc import Callable, Sequence

from berth.engine.queue.queued_pod import QueuedPodInfo, QueueState
from berth.model.pod import Pod


class Goal:
    def __init__(
        self,
        members: Sequence[QueuedPodInfo],
        needed: int,
        roles: Counter[str] | None = None,
        role_of: Callable[[Pod], str] = lambda pod: "",
    ) -> None:
        """`roles` says how many of those that are `needed` must have each role."""
        #: Those that are not placed, in the order in which to try them.
        self.left = list(members)
        self.needed, self._roles, self.role_of = needed, roles or Counter(), role_of
        self._spare = Counter(role_of(each.pod) for each in members)
        self._spare.subtract(self._roles)
        self._spare_in_all = len(members) - needed

    @property
    def is_met(self) -> bool:
        return self.needed <= 0 and not self._roles

    def wants(self, member: QueuedPodInfo) -> bool:
        if member.place is QueueState.NOWHERE:
            return False
        has_role = self._roles and self.role_of(member.pod) in self._roles
        return bool(has_role) or self.needed > self._roles.total()

    def count(self, placed: QueuedPodInfo) -> None:
        self.needed -= 1
        if self._roles:
            self._roles -= Counter([self.role_of(placed.pod)])

    def can_do_without(self, lost: Counter[str]) -> bool:
        """`lost` counts members by role."""
        within_roles = all(count <= self._spare[role] for role, count in lost.items())
        return within_roles and lost.total() <= self._spare_in_all
