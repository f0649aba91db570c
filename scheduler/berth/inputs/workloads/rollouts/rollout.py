"""What the rollouts of all kinds of workload share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from berth.inputs import shapes
from berth.inputs.item import Item
from berth.inputs.workloads.controllers import Controller, Replica
from berth.model.pod import Pod


@dataclass(frozen=True)
class Step:
    """Delete the pods that are `gone` first, since one that is `made` may take a name of theirs."""

    gone: list[Item]
    made: list[Replica]

    def __bool__(self) -> bool:
        return bool(self.gone or self.made)


@dataclass(eq=False)
class Member:
    item: Item
    is_old: bool
    node: str = ""
    is_ready: bool = False


def is_ready(pod: Pod) -> bool:
    """One that has a node is, unless it says otherwise: a pod written by hand has no conditions."""
    if not pod.spec.node_name or pod.terminating:
        return False
    return all(each.status == "True" for each in pod.status.conditions if each.type == "Ready")


class Rollout(ABC):
    """Call `step` until it gives nothing, `observe` what becomes of the pods, and repeat."""

    #: As in a manifest, such as `RollingUpdate`.
    strategy: str
    #: How many pods it has in the end.
    desired: int
    #: Why the controller goes no further while pods are not ready, as a clause.
    rule = ""
    #: Whether the cluster had begun it, and not the files.
    was_under_way = False

    def __init__(self, controller: Controller) -> None:
        self.workload, self._controller = controller.workload, controller
        self._spec = controller.workload.decode(shapes.Rolling).spec
        #: By key. A pod that a quota refuses counts as one that is not ready.
        self.members: dict[str, Member] = {}
        self._old: dict[str, Member] = {}
        self._unready: dict[str, Member] = {}
        self._step = Step([], [])
        for item, _ in controller.active_pods():
            pod, is_old = item.decode(Pod), item.name in controller.outdated
            self._join(Member(item, is_old, pod.spec.node_name, is_ready(pod)))
        #: False if it only has too many pods.
        self.is_update = bool(self._old)
        self.fewest_available = self.available

    @property
    def available(self) -> int:
        return len(self.members) - len(self._unready)

    @property
    def old(self) -> list[Member]:
        return list(self._old.values())

    @property
    def unready(self) -> list[Member]:
        """The new pods first."""
        return sorted(self._unready.values(), key=lambda each: each.is_old)

    @property
    def updated(self) -> int:
        """How many new pods have a node."""
        return sum(bool(each.node) and not each.is_old for each in self.members.values())

    @property
    def is_paused(self) -> bool:
        """Whether it leaves its old pods alone on purpose."""
        return self._spec.paused or self.strategy == "OnDelete"

    @property
    def is_finished(self) -> bool:
        return not (self._old or self._unready)

    def observe(self, key: str, node: str, *, is_ready: bool = True) -> None:
        """A pod has got a node, or with "" has none, as when it is evicted and made again."""
        if (member := self.members.get(key)) is None:
            return
        member.node, member.is_ready = node, is_ready and bool(node)
        if member.is_ready:
            self._unready.pop(key, None)
        else:
            self._unready[key] = member
        self.fewest_available = min(self.fewest_available, self.available)

    def lose_node(self, name: str) -> None:  # noqa: B027 - only a DaemonSet has pods by node
        """The node has gone, or is unreachable."""

    def successor(self, key: str) -> Replica | None:
        """What comes in place of an evicted pod, if that is not its like."""
        return None

    def step(self) -> Step:
        """What the controller does next."""
        self._step = Step([], [])
        self._sync()
        return self._step

    @abstractmethod
    def _sync(self) -> None:
        """One pass of the controller. It deletes no pod that it has made in the same pass."""

    def _make(self, replica: Replica, *, is_old: bool = False) -> Member:
        self._step.made.append(replica)
        self._join(member := Member(replica[-1], is_old))
        return member

    def _delete(self, member: Member) -> None:
        self._step.gone.append(member.item)
        self._leave(member)

    def _join(self, member: Member) -> None:
        self.members[key := member.item.key] = member
        if member.is_old:
            self._old[key] = member
        if not member.is_ready:
            self._unready[key] = member

    def _leave(self, member: Member) -> None:
        for members in self.members, self._old, self._unready:
            members.pop(member.item.key, None)
        self.fewest_available = min(self.fewest_available, self.available)
