"""The loss of a node or a zone, played in a transaction once the pods have their nodes."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from berth.engine.cycle.membership import group_of
from berth.engine.failure import AttemptError
from berth.engine.rehearsal import Rehearsal
from berth.inputs import kinds
from berth.inputs.admission.pod_defaults import UNREACHABLE
from berth.inputs.item import Item
from berth.model.constraints import Taint, Toleration
from berth.model.decode import from_plain
from berth.model.node import Node
from berth.model.pod import PODS, Pod, PodStatus
from berth.tools.simulate.host import Address
from berth.tools.simulate.pods import is_tied_to_its_node
from berth.tools.simulate.summary import workload_name
from berth.tools.size.catalog import zone_of
from berth.tools.size.solver.bound import Survive
from berth.tools.size.trial import Trial

_TAINTS = Taint(UNREACHABLE, "NoSchedule"), Taint(UNREACHABLE, "NoExecute")


class Loss(NamedTuple):
    #: Such as "zone a".
    name: str
    nodes: list[str]
    #: Empty unless all of it is lost.
    zone: str = ""


def losses(trial: Trial, survive: Survive) -> list[Loss]:
    """The likeliest to hurt come first."""
    nodes = trial.engine.cluster.nodes
    if survive == "node":
        order = sorted(nodes.values(), key=lambda each: -each.requested["cpu"])
        return [Loss(f"node {each.name}", [each.name]) for each in order]
    zones = defaultdict(list)
    for name, each in nodes.items():
        zones[zone_of(each.node)].append(name)
    found = [Loss(f"zone {zone}", names, zone) for zone, names in zones.items() if zone]
    return sorted(found, key=lambda each: -len(each.nodes))


def outlasts_its_node(item: Item) -> bool:
    """Whether it tolerates an unreachable node for ever, so that nothing replaces it."""
    for toleration in item.manifest()["spec"].get("tolerations", ()):
        if from_plain(toleration, Toleration).tolerates(_TAINTS[1]):
            return "tolerationSeconds" not in toleration
    return False


def lose(trial: Trial, rehearsal: Rehearsal, loss: Loss, unreplaced: Collection[str]) -> list[Pod]:
    """Returns the pods that need a new node, in the queue's order.

    The lost nodes stay in the cluster, unreachable, so they still count for spread constraints.
    """
    transaction, nodes, pods = rehearsal.transaction, trial.engine.cluster.nodes, []
    for name in loss.nodes:
        node = nodes[name].node
        movable = (each for each in nodes[name].pods.values() if not is_tied_to_its_node(each))
        pods += [each for each in movable if each.key not in unreplaced]
        spec = replace(node.spec, taints=(*node.spec.taints, *_TAINTS))
        transaction.add_node(Node(node.metadata, spec, node.status))
    for pod in pods:
        transaction.evict(pod)
    _release_devices(trial, rehearsal, pods)
    heirs = sorted(map(_heir, pods), key=lambda each: -each.spec.priority)
    for pod in heirs:
        if _is_in_a_gang(pod, rehearsal):
            # A gang's members are known by their being in the queue.
            trial.engine.events.put(PODS, pod)
            transaction.on_rollback(partial(trial.engine.queue.remove, pod.uid))
    return heirs


async def held_by_lost_nodes(rehearsal: Rehearsal, pods: list[Pod]) -> set[str]:
    """The workloads whose spread constraints keep these pods off a node that would else do."""
    held = set()
    for name, pod in {workload_name(each): each for each in pods}.items():
        constraints = pod.spec.topology_spread_constraints
        if any(each.node_taints_policy != "Honor" for each in constraints):
            honouring = tuple(replace(each, node_taints_policy="Honor") for each in constraints)
            spec = replace(pod.spec, topology_spread_constraints=honouring)
            # Another filter, such as that for room, must not hide the one that no purchase cures.
            free = replace(spec, containers=(), init_containers=())
            strict = replace(free, topology_spread_constraints=constraints)
            fits = [
                (await rehearsal.feasible(Pod(pod.metadata, s, pod.status))).any()
                for s in (strict, free)
            ]
            held |= {name} if fits == [False, True] else set()
    return held


def _heir(pod: Pod) -> Pod:
    # An ephemeral volume goes with its pod, and the new one is made wherever the heir goes.
    volumes = tuple(each for each in pod.spec.volumes if each.ephemeral is None)
    status = PodStatus(resource_claim_statuses=pod.status.resource_claim_statuses)
    return Pod(pod.metadata, replace(pod.spec, node_name="", volumes=volumes), status)


def _is_in_a_gang(pod: Pod, rehearsal: Rehearsal) -> bool:
    with suppress(AttemptError):
        return group_of(pod, rehearsal.profile_of(pod)) is not None
    return True


def _release_devices(trial: Trial, rehearsal: Rehearsal, pods: list[Pod]) -> None:
    uids = {pod.uid for pod in pods}
    for address in dict.fromkeys(each for pod in pods for each in _claims(pod)):
        if (claim := trial.manifest(address)) is not None:
            status = claim.get("status") or {}
            users = [each for each in status.get("reservedFor") or () if each["uid"] not in uids]
            claim = claim | {"status": status | {"reservedFor": users} if users else {}}
            for resource in trial.watched.get(kinds.DEVICE_CLAIM, ()):
                rehearsal.transaction.put(resource, from_plain(claim, resource.model))


def _claims(pod: Pod) -> Iterator[Address]:
    extended = pod.status.extended_resource_claim_status
    for each in *pod.spec.resource_claims, *pod.status.resource_claim_statuses, extended:
        if each and each.resource_claim_name:
            yield Address(*kinds.DEVICE_CLAIM, pod.namespace, each.resource_claim_name)
