"""Has the engine say whether a fleet will do, and if not, what to add."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from berth.engine.rehearsal import Rehearsal
from berth.inputs.progress import Progress
from berth.model.pod import Pod
from berth.state.kernel import Ints
from berth.tools.simulate.outages import outlasts_its_node
from berth.tools.simulate.pods import is_tied_to_its_node
from berth.tools.size.baseline import Baseline
from berth.tools.size.growth import Growth
from berth.tools.size.losses import Loss, lacks_only_room, lose, losses, why_stranded
from berth.tools.size.model import Model
from berth.tools.size.solver.bound import Survive
from berth.tools.size.solver.patterns import Patterns
from berth.tools.size.solver.problem import Problem
from berth.tools.size.steering import place_with_retries, steer
from berth.tools.size.survey import Replicas
from berth.tools.size.trial import Trial

# Up to this many pods, a fleet must also hold when ties between nodes fall otherwise.
_FEW_PODS, _FURTHER_SEEDS = 2000, 2
# With more pods, the search plays only so many of the losses, and the answer then plays all.
_LIKELIEST = {"node": 60, "zone": 1}


class Unplaced(NamedTuple):
    pod: Pod
    reason: str
    #: The loss after which it has no node, if any.
    loss: str = ""


@dataclass
class Outcome:
    fleet: Ints
    price: float
    holds: bool = False
    #: The pods that have no node before any loss.
    unplaced: list[Unplaced] = field(default_factory=list)
    #: The pods that have none after a loss, and that no purchase helps.
    stranded: list[Unplaced] = field(default_factory=list)
    #: A fleet that has room for what this one left over. None if none was found, or asked for.
    grown: Ints | None = None
    losses: int = 0
    #: By a pod's key, the node that it was steered to.
    placements: dict[str, str] = field(default_factory=dict)


class Prover:
    def __init__(
        self,
        baseline: Baseline,
        model: Model,
        survive: Survive | None,
        seed: int,
        progress: Progress | None,
        *,
        is_packed: bool,
    ) -> None:
        """If it `is_packed`, the solver chooses each pod's node in place of the scorers."""
        self.is_packed = is_packed
        #: Set it before any attempt that is packed.
        self.patterns: Patterns | None = None
        self._baseline, self._model, self.survive = baseline, model, survive
        self._progress = progress
        further = _FURTHER_SEEDS if model.problem.demand.sum() <= _FEW_PODS and not is_packed else 0
        self.seeds = range(seed, seed + 1 + further)
        self.trials = self.work = 0
        is_large = model.problem.demand.sum() > 2 * _FEW_PODS
        #: How many losses an attempt plays. None for all.
        self.most_losses = _LIKELIEST[survive] if survive and is_large else None
        #: The groups with pods that no purchase helps after some loss. No room is bought for them.
        self.excused: set[Replicas] = set()
        #: The keys of the pods that nothing replaces when their node is lost.
        self.unreplaced: set[str] = set()
        if survive:
            self._find_unreplaced()

    def survivors(self) -> Ints:
        """By class, the pods that must have a node after any loss."""
        if not self.survive:
            return np.zeros(len(self._model.classes), np.int64)
        counts = [
            sum(
                p.key not in self.unreplaced
                for g in groups
                if g not in self.excused
                for p in g.pods
            )
            for groups in self._model.classes
        ]
        return np.array(counts, np.int64)

    async def attempt(
        self, problem: Problem, fleet: Ints, growth: Growth | None, *, may_excuse: bool = False
    ) -> Outcome:
        outcome = Outcome(fleet, problem.price_of(fleet))
        self.trials += 1
        for seed in self.seeds:
            if self._progress:
                activity = f"Trial {self.trials:,}, nodes at {outcome.price:,.2f} an hour"
                self._progress(activity, int(fleet.sum()))
            async with Trial(self._baseline, self._model.nodes(fleet), seed) as trial:
                # Its transaction ends with the trial's engine, and need not be rolled back.
                rehearsal = trial.rehearsal()
                outcome.unplaced = await self._place(trial, rehearsal, outcome)
                outcome.holds = not outcome.unplaced
                if outcome.unplaced and growth:
                    waiting = [each.pod for each in outcome.unplaced]
                    grown, _ = await growth.grow(trial, rehearsal, problem, fleet, waiting)
                    outcome.grown = grown if (grown > fleet).any() else None
                elif outcome.holds and self.survive:
                    outcome.losses, outcome.stranded = 0, []
                    for loss in losses(trial, self.survive)[: self.most_losses]:
                        await self._lose(trial, loss, problem, outcome, growth, may_excuse)
                        if not outcome.holds and (growth is None or not loss.zone):
                            break
                self.work += trial.work
            if not outcome.holds:
                break
        return outcome

    async def _place(self, trial: Trial, rehearsal: Rehearsal, outcome: Outcome) -> list[Unplaced]:
        if not self.is_packed or self.patterns is None:
            await trial.run()
            return [Unplaced(pod, trial.why_waiting(pod)) for pod in trial.waiting()]
        pods, placed = trial.waiting(), trial.engine.cluster.placements
        trial.work += 400 + 2 * len(pods)
        failures = await steer(rehearsal, self._model, self.patterns, outcome.fleet, pods)
        outcome.placements = {p.key: placed[p.uid].node_name for p in pods if p.uid in placed}
        return [Unplaced(pod, str(failures[pod.uid])) for pod in pods if pod.uid in failures]

    async def _lose(
        self,
        trial: Trial,
        loss: Loss,
        problem: Problem,
        outcome: Outcome,
        growth: Growth | None,
        may_excuse: bool,
    ) -> None:
        outcome.losses += 1
        if self._progress:
            self._progress(f"Trial {self.trials:,}, losing {loss.name}", outcome.losses)
        group_of = self._model.group_of
        with trial.rehearsal() as rehearsal:
            pods = lose(trial, rehearsal, loss, self.unreplaced)
            trial.work += 5 + 3 * len(pods)
            results = await place_with_retries(rehearsal, pods)
            failed = [pod for pod in pods if pod.uid in results]
            needy = [pod for pod in failed if group_of[pod.key] not in self.excused]
            if self.most_losses and not may_excuse:
                # Whether a purchase helps the others is learnt when all losses are played.
                needy = [pod for pod in needy if await lacks_only_room(rehearsal, pod)]
            if needy and growth:
                is_lost = np.array([bool(loss.zone) and z == loss.zone for z in problem.zones])
                rest = replace(problem, most=np.where(is_lost, outcome.fleet, problem.most))
                grown, stuck = await growth.grow(trial, rehearsal, rest, outcome.fleet, needy)
                self.excused.update(group_of[pod.key] for pod in stuck if may_excuse)
                if needy := [pod for pod in needy if group_of[pod.key] not in self.excused]:
                    both = grown if outcome.grown is None else np.maximum(grown, outcome.grown)
                    if (both > outcome.fleet).any() and problem.allows(both):
                        outcome.grown = both
            outcome.holds &= not needy
            rules: dict[Replicas, str] = {}
            for pod in failed:
                if (group := group_of[pod.key]) not in rules:
                    rules[group] = await why_stranded(rehearsal, pod)
                # A workload is reported with its first pod's reason.
                at = 0 if rules[group] else len(outcome.stranded)
                reason = rules[group] or str(results[pod.uid])
                if not rules[group] and group in self.excused:
                    reason += await self._model.why_no_offering(group)
                outcome.stranded.insert(at, Unplaced(pod, reason, loss.name))

    def _find_unreplaced(self) -> None:
        nodes = self._baseline.nodes.values()
        fixed = (pod for node in nodes for _, pod in node.fixed)
        self.unreplaced.update(pod.key for pod in fixed if not is_tied_to_its_node(pod))
        outlasts: dict[Replicas, bool] = {}
        for item, pod in *self._baseline.pending, *(each for n in nodes for each in n.residents):
            if (group := self._model.group_of.get(pod.key)) is not None:
                if group not in outlasts:
                    outlasts[group] = outlasts_its_node(item.manifest())
                if outlasts[group] or pod.metadata.controller is None:
                    self.unreplaced.add(pod.key)
