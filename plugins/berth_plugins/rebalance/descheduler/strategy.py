"""What a strategy provides: which pods it would choose, and which nodes would cure them."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from typing import Generic, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from berth.framework import NodeInfo, Pod
from berth_plugins.rebalance.descheduler.args import PodArgs, StrategyArgs
from berth_plugins.rebalance.descheduler.evictor import Evictor
from berth_plugins.rebalance.planning.draft import Draft
from berth_plugins.rebalance.planning.space import Flags

A = TypeVar("A", bound=StrategyArgs)
P = TypeVar("P", bound=PodArgs)
Amounts = NDArray[np.int64] | NDArray[np.float64]


class Mover(Protocol):
    #: Whether it only confirms moves that have been decided.
    is_confirming: bool

    async def move(
        self, strategy: "Strategy[A]", pod: Pod, among: Flags | None = None, purpose: str = ""
    ) -> bool:
        """If the pod is at fault where it is, move it to a better node, or note why it stays."""


class Strategy(ABC, Generic[A]):
    #: What a pod is chosen for, to follow "since".
    fault: str
    #: Why it stays, if there is no better node at all.
    no_cure = "no other node would be better"
    #: Whether a move may go against soft rules and other strategies, if it has to.
    is_hard = False
    #: Whether a move may go against other strategies, since it cannot recur.
    is_once = False
    figure = "pods_against_the_policy"
    per_node: int | None = None

    def __init__(self, args: A, evictor: Evictor, draft: Draft, scope: Flags) -> None:
        """`scope` has the nodes that the policy is about."""
        self.args, self.evictor, self.draft, self.scope = args, evictor, draft, scope
        self.name = type(args).__name__

    async def read(self) -> None:
        """Called once, first."""

    @abstractmethod
    async def run(self, mover: Mover) -> None: ...

    @abstractmethod
    async def amounts(self, pod: Pod) -> Amounts:
        """By row, how far a pod that has been lifted would be at fault there."""

    @abstractmethod
    async def at_fault(self) -> list[str]:
        """The pods or nodes that `figure` counts."""

    async def harm(self, pod: Pod) -> Amounts | None:
        """What no other strategy's move of the pod may raise."""
        return await self.amounts(pod)

    def sources(self) -> list[NodeInfo]:
        nodes, asked = self.draft.cluster.nodes, self.draft.request.nodes
        names = sorted(nodes if asked is None else nodes.keys() & asked)
        return [nodes[name] for name in names if self.scope[nodes[name].row]]

    def nowhere(self) -> NDArray[np.int64]:
        return np.zeros(len(self.scope), np.int64)


class EachPod(Strategy[A]):
    """A strategy that judges pods one by one."""

    @abstractmethod
    def covers(self, pod: Pod) -> bool: ...

    @abstractmethod
    def suspects(self, pod: Pod, node: NodeInfo) -> bool:
        """A quick test that no pod at fault fails. The pod is on that node."""

    def likeness(self, pod: Pod, node: NodeInfo) -> Hashable:
        """Equal for pods that are equally at fault, so that one is judged for all."""
        return pod.uid

    def order(self, pod: Pod) -> tuple[object, ...]:
        return cheapest_first(pod)

    async def run(self, mover: Mover) -> None:
        for pod in await self.candidates():
            await mover.move(self, pod)

    async def at_fault(self) -> list[str]:
        return [pod.key for pod in await self.candidates()]

    async def harm(self, pod: Pod) -> Amounts | None:
        return await self.amounts(pod) if self.covers(pod) else None

    async def degree(self, pod: Pod) -> float:
        draft, checkpoint = self.draft, self.draft.transaction.checkpoint()
        row = draft.lift(pod).row
        amount = float((await self.amounts(pod))[row])
        draft.transaction.rollback(checkpoint)
        return amount

    async def candidates(self) -> list[Pod]:
        """The pods that are at fault. One that a move puts at fault is found in the next round."""
        found, degrees = list[Pod](), dict[Hashable, float]()
        for node in self.sources():
            for pod in self.draft.occupants(node):
                if self.suspects(pod, node) and self.covers(pod):
                    if (key := self.likeness(pod, node)) not in degrees:
                        degrees[key] = await self.degree(pod)
                    found += [pod] * (degrees[key] > 0)
            await self.draft.rehearsal.give_way()
        # One that moves anyway can go elsewhere for nothing.
        return sorted(found, key=lambda pod: (pod.uid not in self.draft.steps, self.order(pod)))


class Selected(EachPod[P]):
    """For args with `namespaces` and `labelSelector`."""

    def covers(self, pod: Pod) -> bool:
        return (
            self.args.namespaces.admit([pod.namespace])
            and self.args.label_selector.matches(pod.labels)
            and self.evictor.selects(pod)
        )


def cheapest_first(pod: Pod) -> tuple[int, int, str]:
    """By priority, and then BestEffort, Burstable, Guaranteed."""
    sizes = list(_requests_and_limits(pod))
    is_guaranteed = all(limit and request in (0, limit) for request, limit in sizes)
    return pod.spec.priority, any(map(any, sizes)) + is_guaranteed, pod.key


def _requests_and_limits(pod: Pod) -> Iterator[tuple[object, object]]:
    for container in pod.spec.containers + pod.spec.init_containers:
        requests, limits = container.resources.requests, container.resources.limits
        yield requests.get("cpu", 0), limits.cpu if limits else 0
        yield requests.get("memory", 0), limits.memory if limits else 0
