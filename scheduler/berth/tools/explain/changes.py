"""Searches the plugins' suggestions for the smallest sets of changes that let a pod fit."""

import heapq
from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

from berth.engine.dry_run import DryRun
from berth.engine.engine import Engine
from berth.engine.profile.profile import Profile
from berth.model.pod import Pod
from berth.state.nodes import NodeInfo
from berth.tools.explain.advisers import Advisers
from berth.tools.explain.moves import new_nodes
from berth.tools.explain.new_nodes import NewNodes
from berth.tools.explain.report import Change
from berth.tools.explain.steps import (
    MAX_CHANGES,
    Step,
    Steps,
    change_of,
    cost_of,
    edited,
    shortlist,
    supposing,
)

# Several are found for each that is shown, since many turn out to be of one approach.
_SPARES = 3
_MAX_STEPS = 12
_MAX_NODES = 20
_MAX_TRIALS = 400
# Above 1, a set that is nearly enough is finished before others are begun.
_GREED = 1.5


class Question(NamedTuple):
    """The pod to find changes for, and whom to ask."""

    engine: Engine
    dry_run: DryRun
    advisers: Advisers
    profile: Profile
    pod: Pod
    new_nodes: NewNodes


class Found(NamedTuple):
    steps: Steps
    change: Change
    #: If it is one fix to a node: the same fix to others.
    elsewhere: Steps = ()


class ChangeSearch:
    """Each trial makes some changes in a transaction, runs the filters, and rolls back."""

    def __init__(self, question: Question) -> None:
        self._engine, self._dry_run, self._advisers, self._profile, self._pod, self._new = question
        self._found: dict[frozenset[str], tuple[float, Found]] = {}
        #: The keys of pods whose leaving would do, but for which no other node was found.
        self.unmovable: dict[str, None] = {}

    async def run(self, nodes: Sequence[NodeInfo], most: int = MAX_CHANGES) -> list[Found]:
        """The best first. `nodes` are those to aim at, and to copy."""
        order = count()
        frontier: list[tuple[float, int, str, Steps]] = [
            (0, next(order), node.name, ()) for node in nodes[:_MAX_NODES]
        ]
        for new in filter(None, (self._new.like(node.name) for node in nodes[:_MAX_NODES])):
            step = Step.adding(new)
            frontier.append((step.cost, next(order), step.node, (step,)))
        for _ in range(_MAX_TRIALS):
            if not frontier or len(self._found) > _SPARES * (most - 1):
                break
            _, _, node, steps = heapq.heappop(frontier)
            try:
                for estimate, longer in await self._try(node, steps):
                    heapq.heappush(frontier, (estimate, next(order), node, longer))
            except Exception as error:
                # An edit is a plugin's code, and may also make a pod that another cannot read.
                self._advisers.note_fault(steps[-1].plugin if steps else "A plugin", error)
        return shortlist((found for _, found in self._found.values()), lambda f: f.steps, most)

    async def _try(self, name: str, steps: Steps) -> list[tuple[float, Steps]]:
        """Keeps the steps if they are enough. Else, each way to go on, with its likely cost."""
        if self._is_outdone(steps):
            return []
        pod = edited(self._pod, steps)
        with supposing(self._engine, steps):
            node = self._engine.cluster.nodes[name]
            rejections = await self._dry_run.rejections(pod, self._profile, node)
            offers = [
                [Step.of(each.plugin, s, name) for s in self._advisers.suggestions(pod, each, node)]
                for each in rejections
            ]
        if not rejections:
            await self._keep(steps)
            return []
        offers = [[step for step in each if self._may_follow(step, steps)] for each in offers]
        if not any(offers) or len(steps) >= _MAX_STEPS:
            return []
        first, *later = filter(None, offers)
        rest = sum(min(step.cost for step in each) for each in later)
        return [(cost_of((*steps, step)) + _GREED * rest, (*steps, step)) for step in first]

    def _may_follow(self, step: Step, steps: Steps) -> bool:
        if steps and steps[0].added and step.suggestion.pod is None:
            # A node that needs changing is not the one to copy.
            return False
        taken = {each.suggestion.text for each in steps}
        # The members of its own gang that are supposed to be placed cannot make way.
        moves_a_member = any(
            each.uid in self._engine.queue.entries and each.uid in self._engine.cluster.placements
            for each in step.suggestion.without
        )
        return step.suggestion.text not in taken and not moves_a_member

    async def _keep(self, steps: Steps) -> None:
        for step in steps:
            fewer = tuple([each for each in steps if each is not step])
            if await self._fits(fewer):
                steps = fewer
        if self._is_outdone(steps):
            return
        pod = edited(self._pod, steps)
        with supposing(self._engine, steps):
            answer = await self._dry_run.answer(pod, self._profile)
        if answer.node is not None and any(step.suggestion.without for step in steps):
            if (moved := await self._with_moves(steps, pod, answer.node)) is None:
                return
            # From its new node, a pod may still count against this one's spread or affinity.
            with supposing(self._engine, steps := moved):
                answer = await self._dry_run.answer(pod, self._profile)
        if answer.node is not None:
            forms, cost = frozenset(step.form for step in steps), cost_of(steps)
            self._found = {k: v for k, v in self._found.items() if not (forms <= k and cost < v[0])}
            self._found[forms] = (
                cost,
                Found(steps, change_of(steps, answer.node, len(answer.ranking))),
            )

    async def _with_moves(self, steps: Steps, pod: Pod, node_name: str) -> Steps | None:
        """None unless every pod that makes way fits on another node, once `pod` has its own."""
        engine = self._engine
        leaving = {
            other.uid: placement
            for step in steps
            for other in step.suggestion.without
            if (placement := engine.cluster.placements.get(other.uid)) is not None
        }
        with supposing(engine, steps) as transaction:
            transaction.place(pod, node_name)
            found = await new_nodes(engine, self._dry_run, list(leaving.values()))
        if isinstance(found, Pod):
            self.unmovable[found.key] = None
            return None
        return tuple(
            step._replace(
                moves=tuple(
                    (p, found.pop(p.uid)) for p in step.suggestion.without if p.uid in found
                )
            )
            for step in steps
        )

    async def _fits(self, steps: Steps) -> bool:
        pod = edited(self._pod, steps)
        with supposing(self._engine, steps):
            return await self._dry_run.fits(pod, self._profile) > 0

    def _is_outdone(self, steps: Steps) -> bool:
        forms = {step.form for step in steps}
        return any(k <= forms and cost <= cost_of(steps) for k, (cost, _) in self._found.items())
