"""How many waiting pods a change places. One that can be repeated is, for as long as it helps."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import islice

from msgspec.structs import replace

from berth.model.node import ZONE
from berth.model.pod import Pod
from berth.tools.explain.changes import Found
from berth.tools.explain.new_nodes import NewNodes
from berth.tools.explain.placing import Placing, Waiting, gang_of_pod
from berth.tools.explain.report import Change
from berth.tools.explain.steps import Step, Steps, apply, change_of

_TYPE = "node.kubernetes.io/instance-type"
_MAX_ZONES = 12
_MAX_MISSES = 2000


async def weigh(
    found: Found,
    begin: Callable[[], Placing],
    family: Hashable,
    counts: Callable[[Waiting], bool],
    baseline: int = 0,
) -> Change:
    """`begin` starts afresh. An edit is made to `family`. The pods that `counts` accepts get the
    new room, and `baseline` of them fit without it.
    """
    steps = found.steps
    # An edited template is applied from the start. A move holds only where it was found.
    is_early = not any(step.moves for step in steps)
    with begin() as placing:
        if is_early:
            placing.edit(family, steps)
        await placing.settle()
        if not is_early:
            placing.edit(family, steps)
        placing.only, repeats = counts, _Repeats(placing, steps, found.elsewhere)
        apply(placing.host.engine, placing.transaction, steps)
        await placing.settle(repeats.make_room)
        change = change_of((*steps, *repeats.made), found.change.node, found.change.feasible_nodes)
        return replace(change, places=placing.count(counts) - baseline)


class _Repeats:
    """Adds more nodes of a kind, in any zone that has it, or makes the same fix to more nodes."""

    def __init__(self, placing: Placing, steps: Steps, elsewhere: Sequence[Step]) -> None:
        self._placing, self._new_nodes = placing, NewNodes(placing.host)
        self._fixes = {step.node: step for step in elsewhere}
        like = next((step.added.like for step in steps if step.added), None)
        self._originals = list(islice(self._in_each_zone(like), _MAX_ZONES)) if like else []
        self._misses = 0
        self.made: list[Step] = []

    async def make_room(self, pod: Pod) -> bool:
        """A gang may need a node for each member before any of them is placed."""
        gang = gang_of_pod(self._placing.host.engine, pod)
        most, fixes = len(gang.members) if gang else 1, list(self._fixes.values())
        choices: list[Iterable[Step]] = [islice(self._copies(n), most) for n in self._originals]
        choices += [fixes[:most]] if gang else ([each] for each in fixes)
        for steps in choices:
            if await self._tried(steps, pod):
                return True
        return False

    async def _tried(self, steps: Iterable[Step], pod: Pod) -> bool:
        """Keeps as few of the steps as let the pod fit, or none."""
        transaction, made = self._placing.transaction, []
        checkpoint = transaction.checkpoint()
        for step in steps if self._misses < _MAX_MISSES else ():
            apply(self._placing.host.engine, transaction, (step,))
            made.append(step)
            if await self._placing.place(pod):
                self.made += made
                for each in made:
                    self._fixes.pop(each.node, None)
                return True
        self._misses += len(made)
        transaction.rollback(checkpoint)
        return False

    def _copies(self, name: str) -> Iterator[Step]:
        while (new := self._new_nodes.like(name)) is not None:
            yield Step.adding(new)

    def _in_each_zone(self, name: str) -> Iterator[str]:
        nodes = self._placing.host.engine.cluster.nodes
        original = nodes[name]
        zones = {original.labels.get(ZONE): name}
        for node in nodes.values():
            # Machines of one type differ a little in their memory.
            if (
                node.allocatable.get("cpu") == original.allocatable.get("cpu")
                and node.labels.get(_TYPE) == original.labels.get(_TYPE)
                and node.node.spec.taints == original.node.spec.taints
            ):
                zones.setdefault(node.labels.get(ZONE), node.name)
        return iter(zones.values())
