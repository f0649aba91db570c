"""How controllers replace and remove pods. Each is a state machine that its caller drives."""

from dataclasses import replace

from berth.inputs import kinds
from berth.inputs.admission.admit import Admission
from berth.inputs.inputs import Inputs
from berth.inputs.shapes import Revised, Scaled
from berth.inputs.workloads.controllers import Controller, Replica
from berth.inputs.workloads.expansion import Change, Expansion
from berth.inputs.workloads.owned_pods import OwnedPods
from berth.inputs.workloads.rollouts.daemon_set import DaemonSetRollout
from berth.inputs.workloads.rollouts.deployment import DeploymentRollout
from berth.inputs.workloads.rollouts.rollout import Rollout, Step
from berth.inputs.workloads.rollouts.stateful_set import StatefulSetRollout

__all__ = ["Rollout", "Step", "outcome_of", "rollouts_of", "rollouts_under_way"]


def rollouts_of(inputs: Inputs) -> list[Rollout]:
    """One for each workload with a changed template or too many pods. Each call begins afresh."""
    if not inputs.outdated:
        return []
    owned, admission = OwnedPods(inputs.items), Admission(inputs.items, inputs.kinds)
    found: list[Rollout] = []
    for (_, kind, namespace, name), old in inputs.outdated.items():
        workload = owned.workloads[namespace, kind, name]
        controller = Controller(workload, owned, admission, outdated=old)
        match workload.kind_id:
            case kinds.DAEMON_SET:
                found.append(DaemonSetRollout(controller, owned.nodes))
            case kinds.STATEFUL_SET:
                found.append(StatefulSetRollout(controller))
            case _:
                found.append(DeploymentRollout(controller))
    return found


def rollouts_under_way(inputs: Inputs) -> list[Rollout]:
    """Those that a cluster had begun by itself, in workloads that nothing has changed since."""
    owned, begun = OwnedPods(inputs.items), {}
    for key, item in owned.workloads.items():
        if item.identity in inputs.applied or item.identity in inputs.outdated:
            continue
        sizes = [each.decode(Scaled).spec.replicas for each in owned.replica_sets.get(key, ())]
        status = item.decode(Revised).status if item.kind_id == kinds.STATEFUL_SET else None
        if len(list(filter(None, sizes))) > 1 or (
            status and status.current_revision != status.update_revision
        ):
            begun[item.identity] = Change(is_stored=True)
    if not begun:
        return []
    expansion = Expansion(inputs.items, begun, (), Admission(inputs.items, inputs.kinds))
    found = rollouts_of(
        replace(inputs, outdated={k: v for k, v in expansion.outdated.items() if v})
    )
    for rollout in found:
        rollout.was_under_way = True
    return found


def outcome_of(inputs: Inputs) -> Step:
    """Which pods have gone and which have come in the end, if every pod gets a node."""
    outcome = Step([], [])
    for rollout in rollouts_of(inputs):
        made: dict[str, Replica] = {}
        for key, member in list(rollout.members.items()):
            rollout.observe(key, member.node or "any")
        while step := rollout.step():
            outcome.gone.extend(pod for pod in step.gone if made.pop(pod.key, None) is None)
            for replica in step.made:
                made[replica[-1].key] = replica
                rollout.observe(replica[-1].key, "any")
        outcome.made.extend(made.values())
    return outcome
