"""The loss of a node or a zone, played in a transaction once the pods have their nodes."""

from collections import Counter, defaultdict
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
from berth.inputs.node_selection import INSTANCE_TYPE
from berth.model.constraints import Taint
from berth.model.decode import from_plain
from berth.model.node import Node
from berth.model.pod import PODS, Pod, PodStatus, Resources
from berth.model.volumes import Volume
from berth.tools.simulate.host import Address
from berth.tools.simulate.pods import is_tied_to_its_node
from berth.tools.simulate.volumes import claim_address
from berth.tools.size.catalog import zone_of
from berth.tools.size.solver.bound import Survive
from berth.tools.size.trial import Trial

_TAINTS = Taint(UNREACHABLE, "NoSchedule"), Taint(UNREACHABLE, "NoExecute")
_STILL_COUNT = (
    "Lost nodes stay in the cluster, so they still count for its spread constraint. Set "
    "nodeTaintsPolicy: Honor, with a minDomains that the other nodes meet, or ScheduleAnyway."
)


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
        # The fullest of each type in each zone, then the next fullest.
        seen, order = Counter[tuple[str | None, str]](), []
        for each in sorted(nodes.values(), key=lambda each: -each.requested["cpu"]):
            seen[kind := (each.labels.get(INSTANCE_TYPE), zone_of(each.node))] += 1
            order.append((seen[kind], Loss(f"node {each.name}", [each.name])))
        return [loss for _, loss in sorted(order, key=lambda each: each[0])]
    zones = defaultdict(list)
    for name, each in nodes.items():
        zones[zone_of(each.node)].append(name)
    found = [Loss(f"zone {zone}", names, zone) for zone, names in zones.items() if zone]
    return sorted(found, key=lambda each: -len(each.nodes))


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
    heirs = sorted((_heir(trial, pod) for pod in pods), key=lambda each: -each.spec.priority)
    for pod in heirs:
        if _is_in_a_gang(pod, rehearsal):
            # A gang's members are known by their being in the queue.
            trial.engine.events.put(PODS, pod)
            transaction.on_rollback(partial(trial.engine.queue.remove, pod.uid))
    return heirs


async def why_stranded(rehearsal: Rehearsal, pod: Pod) -> str:
    """The rule in the way, which a lack of room must not hide. Empty if it lacks only room."""
    if await lacks_only_room(rehearsal, pod):
        return ""
    reason = str(await rehearsal.place_alone(tiny := _without_requests(pod)))
    spec = tiny.spec
    spread = spec.topology_spread_constraints
    honouring = tuple(replace(each, node_taints_policy="Honor", min_domains=1) for each in spread)
    lenient = Pod(pod.metadata, replace(spec, topology_spread_constraints=honouring), pod.status)
    return f"{reason} {_STILL_COUNT}" if (await rehearsal.feasible(lenient)).any() else reason


async def lacks_only_room(rehearsal: Rehearsal, pod: Pod) -> bool:
    return bool((await rehearsal.feasible(_without_requests(pod))).any())


def _without_requests(pod: Pod) -> Pod:
    spec = replace(pod.spec, containers=(), init_containers=(), overhead={}, resources=Resources())
    return Pod(pod.metadata, spec, pod.status)


def _heir(trial: Trial, pod: Pod) -> Pod:
    volumes = tuple(_renewed(trial, pod, v) if v.ephemeral else v for v in pod.spec.volumes)
    status = PodStatus(resource_claim_statuses=pod.status.resource_claim_statuses)
    return Pod(pod.metadata, replace(pod.spec, node_name="", volumes=volumes), status)


def _renewed(trial: Trial, pod: Pod, volume: Volume) -> Volume:
    """An ephemeral volume goes with its pod, and a new one must be made where the heir goes."""
    old = claim_address(pod.namespace, f"{pod.name}-{volume.name}")
    new = old._replace(name=f"{old.name}-heir")
    if (claim := trial.manifest(old)) and trial.manifest(new) is None:
        meta = {"namespace": new.namespace, "name": new.name}
        meta["ownerReferences"] = claim["metadata"].get("ownerReferences", [])
        spec = {key: value for key, value in claim["spec"].items() if key != "volumeName"}
        trial.store(claim | {"metadata": meta, "spec": spec, "status": {}})
    return replace(volume, name=f"{volume.name}-heir")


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
