"""Finds other nodes for the pods that a change would take off theirs."""

from collections.abc import Sequence

from berth.engine.cycle.membership import group_of
from berth.engine.dry_run import DryRun
from berth.engine.engine import Engine
from berth.engine.failure import AttemptError
from berth.model.pod import Pod
from berth.state.transaction import Transaction
from berth.tools.explain.placing import profile_of
from berth.tools.explain.subject import unbound


async def new_nodes(
    engine: Engine, dry_run: DryRun, leaving: Sequence[tuple[Pod, str]]
) -> dict[str, str] | Pod:
    """By UID, where each goes with no preemption, or else the first that has nowhere.

    They are off their old nodes, which come with them. Each takes room from those after it.
    """
    found: dict[str, str] = {}
    with Transaction(engine.cluster) as transaction:
        for pod, old_node in leaving:
            if (node := await _best_other_node(engine, dry_run, unbound(pod), old_node)) is None:
                return pod
            transaction.place(pod, node)
            found[pod.uid] = node
    return found


async def _best_other_node(engine: Engine, dry_run: DryRun, pod: Pod, old: str) -> str | None:
    profile = profile_of(engine, pod)
    try:
        # A gang's member cannot be restarted without the others.
        if group_of(pod, profile) is not None:
            return None
        answer = await dry_run.alone(None).answer(pod, profile)
    except AttemptError:
        return None
    if answer.node is None:
        return None
    return next((each.node for each in answer.ranking if each.node != old), None)
