"""The rollout of a DaemonSet."""

from collections.abc import Sequence
from itertools import islice

from berth.inputs.shapes import Resident
from berth.inputs.workloads.budgets import amount_of
from berth.inputs.workloads.controllers import Controller
from berth.inputs.workloads.daemon_pods import node_of_daemon
from berth.inputs.workloads.rollouts.rollout import Member, Rollout
from berth.model.node import Node


class DaemonSetRollout(Rollout):
    def __init__(self, controller: Controller, nodes: Sequence[Node]) -> None:
        super().__init__(controller)
        strategy = self._spec.update_strategy
        self.strategy, limits = strategy.type or "RollingUpdate", strategy.rolling_update
        self._wanted = dict.fromkeys(each.name for each in nodes if controller.runs_on(each))
        self.desired = len(self._wanted)
        self._surge = amount_of(limits.max_surge or 0, self.desired)
        self._unavailable = max(1, amount_of(limits.max_unavailable or 0, self.desired))
        self.rule = f"it may have {self._surge:,} extra" if self._surge else ""
        self.rule = self.rule or f"it may have {self._unavailable:,} unavailable"
        # By node. An old pod is `_due` until it is deleted, or else has a new one beside it.
        self._due: dict[str, Member] = {}
        self._doubled: dict[str, Member] = {}
        self._new: dict[str, Member] = {}
        self._strays: list[Member] = []
        self._nodes: dict[Member, str] = {}
        may_stay = {each.name for each in nodes if controller.runs_on(each, already=True)}
        # Of two old pods on a node, the one that has a node stays.
        for member in sorted(self.members.values(), key=lambda each: not each.node):
            node = self._nodes[member] = node_of_daemon(member.item, member.item.decode(Resident))
            pods = self._due if member.is_old else self._new
            if node not in may_stay or pods.setdefault(node, member) is not member:
                self._strays.append(member)
        self._doubled = {node: self._due.pop(node) for node in self._new if node in self._due}
        self._empty = [n for n in self._wanted if n not in self._due and n not in self._new]

    def lose_node(self, name: str) -> None:
        self._wanted.pop(name, None)
        self.desired = len(self._wanted)
        for pods in self._due, self._doubled, self._new:
            if (member := pods.pop(name, None)) is not None:
                self._leave(member)

    def _sync(self) -> None:
        while self._strays:
            self._delete(self._strays.pop())
        empty, self._empty = self._empty, []
        for node in empty:
            self._create(node)
        if self._step or self.is_paused:
            return
        for node in [node for node in self._doubled if self._new[node].is_ready]:
            self._delete(self._doubled.pop(node))
        # An old pod that is not ready is replaced whatever the limits, since nothing is lost.
        broken = [
            n for each in self._unready.values() if self._due.get(n := self._nodes[each]) is each
        ]
        spare = (
            self._surge - len(self._doubled)
            if self._surge
            else self._unavailable - len(self._unready)
        )
        ready = (node for node, each in self._due.items() if each.is_ready)
        for node in [*broken, *islice(ready, max(0, spare))]:
            member = self._due.pop(node)
            if self._surge and member.is_ready and node in self._wanted:
                self._doubled[node] = member
            else:
                self._delete(member)
            self._create(node)

    def _create(self, node: str) -> None:
        if node in self._wanted:
            member = self._new[node] = self._make([self._controller.daemon(node)])
            self._nodes[member] = node
