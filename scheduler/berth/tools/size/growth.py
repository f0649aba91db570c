"""Adds nodes in a transaction until the pods left over have room, as an autoscaler does."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from berth.engine.failure import AttemptError
from berth.engine.rehearsal import Rehearsal
from berth.model.pod import Pod
from berth.state.kernel import Ints
from berth.state.transaction import Transaction
from berth.tools.simulate.host import MemoryHost
from berth.tools.size.baseline import LoadedNode
from berth.tools.size.model import Model
from berth.tools.size.solver.knapsack import fill
from berth.tools.size.solver.problem import Floats, Problem

_STEPS = 2000


class Growth:
    def __init__(self, model: Model, worth: Floats) -> None:
        """`worth` is by class. The node that holds the most of it for its price is tried first."""
        self._model, emptied = model, model.emptied
        size = 1 / emptied.limit.max(axis=0, initial=1)
        self._worth = worth / max(worth.max(initial=0), 1e-9) + size / 20
        # Bins that are alike but for their residents. Keeping a full node moves the fewest pods.
        kinds = defaultdict(list)
        fullness = emptied.residents @ self._worth + emptied.is_present
        for each in np.argsort(-fullness, kind="stable").tolist():
            numbers = emptied.room[each].tobytes(), emptied.limit[each].tobytes()
            kinds[emptied.price[each], emptied.zones[each], numbers].append(each)
        self.kinds = list(kinds.values())
        #: In the units of `Trial.work`.
        self.work = 0

    async def grow(
        self,
        host: MemoryHost,
        rehearsal: Rehearsal,
        problem: Problem,
        fleet: Ints,
        pods: Sequence[Pod],
    ) -> tuple[Ints, list[Pod]]:
        """The larger fleet, within what `problem` allows, and the pods that no node helped."""
        model, fleet = self._model, fleet.copy()
        useful, has_gained = model.emptied.limit > 0, False
        while True:
            waiting = defaultdict(list)
            pods = [pod for pod in pods if pod.uid not in host.engine.cluster.placements]
            for pod in pods:
                if (group := model.group_of.get(pod.key)) is not None:
                    waiting[model.class_of[group]].append(pod)
            demand = np.array([len(waiting[each]) for each in range(len(self._worth))], np.int64)
            limit, kind_of = np.zeros_like(model.emptied.limit), {}
            for kind in self.kinds:
                if (
                    first := next((b for b in kind if problem.headroom(fleet, b)), None)
                ) is not None:
                    most = np.minimum(model.emptied.limit[first], demand)
                    limit[first], kind_of[first] = most * useful[first], kind
            self.work += 20 + len(limit) // 10 + len(pods) // 100
            found = fill(model.emptied, self._worth, _STEPS, limit)
            if not found.values.any():
                if not has_gained or not pods:
                    return fleet, pods
                # A pod that its spread kept out of a zone may be let in by now.
                useful, has_gained = model.emptied.limit > 0, False
                continue
            best = int((found.values / np.maximum(problem.price, 1e-9)).argmax())
            pattern, used = found.patterns[best], np.flatnonzero(found.patterns[best])
            ratios = demand[used] / pattern[used]
            # A gang takes nothing less than room for all its members.
            for count in dict.fromkeys([int(ratios.min()), int(np.ceil(ratios.max()))]):
                batches = [waiting[each][: count * pattern[each]] for each in used.tolist()]
                slots = self._slots(problem, fleet, kind_of[best], count)
                if await self._try(host, rehearsal, fleet, slots, batches):
                    has_gained = True
                    break
            else:
                useful[best, used] = False

    def _slots(
        self, problem: Problem, fleet: Ints, kind: list[int], count: int
    ) -> list[tuple[int, LoadedNode]]:
        slots: list[tuple[int, LoadedNode]] = []
        larger = fleet.copy()
        for each in kind:
            if more := min(count - len(slots), problem.headroom(larger, each)):
                larger[each] += more
                slots += ((each, n) for n in self._model.nodes_of(each, larger[each])[-more:])
        return slots

    async def _try(
        self,
        host: MemoryHost,
        rehearsal: Rehearsal,
        fleet: Ints,
        slots: list[tuple[int, LoadedNode]],
        batches: list[list[Pod]],
    ) -> bool:
        """Keeps the new nodes, and counts them into `fleet`, if any pod then finds a place."""
        transaction, placed = rehearsal.transaction, 0
        checkpoint = transaction.checkpoint()
        for _, node in slots:
            _add_node(host, transaction, node)
        for batch in batches:
            refused = set()
            for pod in batch:
                if (group := self._model.group_of[pod.key]) not in refused:
                    self.work += 2
                    if isinstance(await rehearsal.place(pod), AttemptError):
                        refused.add(group)
                    else:
                        placed += 1
        if not placed:
            transaction.rollback(checkpoint)
            return False
        for each, _ in slots[:placed]:
            fleet[each] += 1
        for _, node in slots[placed:]:
            if len(host.engine.cluster.nodes[node.node.name].pods) == len(node.fixed):
                transaction.remove_node(node.node.name)
        return True


def _add_node(host: MemoryHost, transaction: Transaction, node: LoadedNode) -> None:
    """With its daemons, and none of its residents."""
    transaction.add_node(node.node)
    for item in node.belongings:
        for resource in host.watched.get(item.kind_id, ()):
            transaction.put(resource, item.decode(resource.model))
    for _, pod in node.fixed:
        transaction.place(pod, node.node.name)
