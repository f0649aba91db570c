"""The last word on a fleet: the same run that `berth simulate` makes of the answer."""

from collections.abc import Collection
from dataclasses import replace

from berth.inputs.item import Item
from berth.inputs.progress import Progress
from berth.inputs.workloads.rollouts import rollouts_of
from berth.state.kernel import Ints
from berth.tools.simulate.report import Fate
from berth.tools.simulate.simulation import Events, Simulation
from berth.tools.simulate.storage_pools import ProvisioningRehearsal
from berth.tools.size.baseline import Baseline
from berth.tools.size.growth import Growth
from berth.tools.size.model import Model
from berth.tools.size.proof import Unplaced


def purchases(baseline: Baseline, model: Model, fleet: Ints) -> list[Item]:
    """The new nodes, each with its own objects and its daemons."""
    new = (each for each in model.nodes(fleet) if each.node.name not in baseline.nodes)
    return [i for n in new for i in (n.item, *n.belongings, *(each.item for each in n.fixed))]


def removals(baseline: Baseline, model: Model, fleet: Ints) -> list[str]:
    kept = {each.node.name for each in model.nodes(fleet)}
    return [name for name in baseline.nodes if name not in kept]


async def confirm(
    baseline: Baseline,
    model: Model,
    growth: Growth,
    fleet: Ints,
    *,
    set_aside: Collection[str],
    notes: list[str],
    seed: int,
    progress: Progress | None,
) -> tuple[list[Unplaced], Ints]:
    """The pods that end pending, and a fleet with room for them.

    Unlike a trial, it plays rollouts with their surge, and preempts.
    """
    inputs = baseline.inputs
    inputs = replace(inputs, items=[*inputs.items, *purchases(baseline, model, fleet)])
    simulation = Simulation(
        baseline.configuration,
        [*inputs.succeeded, *inputs.items],
        seed=seed,
        epoch=inputs.taken_at,
        progress=progress,
        events=Events(rollouts_of(inputs), removals(baseline, model, fleet)),
    )
    try:
        await simulation.run()
        queued = (each.pod for each in simulation.engine.queue.entries.values())
        if not (waiting := [pod for pod in queued if pod.key not in set_aside]):
            rollouts = simulation.report().rollouts if inputs.outdated else ()
            notes += (
                f"On this fleet too, the rollout of {each.workload} is stuck: {each.message}"
                for each in rollouts
                if each.state == "stuck"
            )
            return [], fleet
        placements = simulation.report().placements
        messages = {each.pod: each.message for each in placements if each.fate is Fate.PENDING}
        with ProvisioningRehearsal(simulation, seed) as rehearsal:
            grown, _ = await growth.grow(simulation, rehearsal, model.problem, fleet, waiting)
        return [Unplaced(pod, messages.get(pod.key, "")) for pod in waiting], grown
    finally:
        await simulation.close()
