"""The rollout and the scaling of a StatefulSet."""

from sortedcontainers import SortedSet

from berth.inputs.workloads.budgets import amount_of
from berth.inputs.workloads.controllers import Controller, Replica
from berth.inputs.workloads.rollouts.rollout import Member, Rollout


def ordinal_of(name: str) -> int:
    """-1 if the pod's name has none."""
    digits = name.rpartition("-")[2]
    return int(digits) if digits.isdecimal() and len(digits) < 20 else -1


class StatefulSetRollout(Rollout):
    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self.desired, strategy = controller.desired, self._spec.update_strategy
        self.strategy, limits = strategy.type or "RollingUpdate", strategy.rolling_update
        self._is_ordered = self._spec.pod_management_policy != "Parallel"
        self._at_once = max(1, amount_of(limits.max_unavailable or 1, self.desired, round_up=False))
        self._wanted = wanted = controller.ordinals
        self._partition = wanted.start + limits.partition
        pods = sorted(self.members.values(), key=_ordinal)
        self._missing = SortedSet(set(wanted) - set(map(_ordinal, pods)))
        # Both lose their highest ordinal first.
        self._condemned = [each for each in pods if _ordinal(each) not in wanted]
        due = range(self._partition, wanted.stop) if self.strategy != "OnDelete" else ()
        self._due = [each for each in pods if each.is_old and _ordinal(each) in due]
        self.rule = f"it replaces {self._at_once:,} at a time, and waits for each to be ready"

    @property
    def is_finished(self) -> bool:
        """The pods below a partition are meant to stay."""
        is_waiting = any(not each.is_old for each in self._unready.values())
        has_work = bool(self._due or self._missing or self._condemned)
        return not (has_work or is_waiting or (self.is_paused and self._old))

    def successor(self, key: str) -> Replica | None:
        member = self._old.get(key)
        if member is None or _ordinal(member) not in range(self._partition, self._wanted.stop):
            return None
        self._leave(member)
        self._due = [each for each in self._due if each is not member]
        replica = self._controller.stateful(_ordinal(member))
        self._join(Member(replica[-1], is_old=False))
        return replica

    def _sync(self) -> None:
        unready = [n for n in map(_ordinal, self._unready.values()) if n in self._wanted]
        if not self._is_ordered:
            while self._condemned:
                self._delete(self._condemned.pop())
            while self._missing:
                self._create(self._missing.pop(0))
        elif self._missing and self._missing[0] < min(unready, default=self._wanted.stop):
            self._create(self._missing.pop(0))
        elif unready:
            return
        elif self._condemned:
            self._delete(self._condemned.pop())
        if not self._step:
            self._update(unready)

    def _update(self, unready: list[int]) -> None:
        if self._at_once == 1 and self._due:
            # In parallel, only the pods that it has already replaced hold it up.
            unready = [each for each in unready if each > _ordinal(self._due[-1])]
        for _ in range(min(len(self._due), self._at_once - len(unready))):
            self._delete(member := self._due.pop())
            self._missing.add(_ordinal(member))

    def _create(self, ordinal: int) -> None:
        """Below the partition, a new pod is of the old revision."""
        old = (
            next((each.item for each in self._old.values()), None)
            if ordinal < self._partition
            else None
        )
        self._make(self._controller.stateful(ordinal, like=old), is_old=old is not None)


def _ordinal(member: Member) -> int:
    return ordinal_of(member.item.name)
