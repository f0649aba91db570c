"""What flags add to a cluster's objects. Each raises `InputError` for an unknown name."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count as numbers
from itertools import islice

from berth.errors import InputError
from berth.inputs import kinds
from berth.inputs.admission.admit import Admission
from berth.inputs.inputs import Inputs
from berth.inputs.item import Item
from berth.inputs.limits import MAX_ADDED_NODES
from berth.inputs.node_selection import INSTANCE_TYPE, well_known
from berth.inputs.workloads import new_nodes
from berth.inputs.workloads.controllers import Controller
from berth.inputs.workloads.daemon_pods import first_in_line
from berth.inputs.workloads.owned_pods import OwnedPods
from berth.inputs.workloads.references import unknown, with_replicas
from berth.model.node import ZONE, Node
from berth.phrases import counted, some
from berth.terminal import printable


def add_nodes(inputs: Inputs, like: str, count: int) -> Inputs:
    """`like` is a node or an instance type. New DaemonSet pods are pending, ahead of the others."""
    if not 0 <= count <= MAX_ADDED_NODES:
        raise InputError(f"cannot add {count:,} nodes. Give 0 to {MAX_ADDED_NODES:,}.")
    owned, admission = OwnedPods(inputs.items), Admission(inputs.items, inputs.kinds)
    originals = {item.name: item for item in inputs.items if item.kind_id == kinds.NODE}
    shares = {like: count} if like in originals else _by_zone(owned.nodes, like, count)
    daemons: list[Item] = []
    added: list[Item] = []
    for name, share in shares.items():
        original = originals[name]
        free = (new for n in numbers(1) if (new := f"{name}-new-{n}") not in originals)
        nodes = [new_nodes.copy_of_node(original, each) for each in islice(free, share)]
        belongings = new_nodes.belongings(inputs.items, original)
        added += nodes
        added += (new_nodes.copy_for_node(each, n, name) for n in nodes for each in belongings)
        daemons += map(first_in_line, new_nodes.daemons_for(nodes, name, owned, admission))
    if shares and like not in originals:
        copies = some(f"{share:,} like {name}" for name, share in shares.items())
        admission.notes[f"Added {counted(count, 'node')} of {like}: {copies}."] = None
    notes = dict.fromkeys([*inputs.notes, *map(printable, admission.notes)])
    names = inputs.added_nodes | {each.name for each in added if each.kind_id == kinds.NODE}
    items = [*daemons, *inputs.items, *added]
    return replace(inputs, items=items, notes=list(notes), added_nodes=names)


def more_replicas(inputs: Inputs, reference: str, namespace: str) -> Iterator[list[Item]]:
    """Without end. Each is what one further replica adds, the pod last."""
    owned, admission = OwnedPods(inputs.items), Admission(inputs.items, inputs.kinds)
    workload = with_replicas(owned, reference, namespace)
    outdated = inputs.outdated.get(workload.identity, ())
    return Controller(workload, owned, admission, outdated).replicas()


def _by_zone(nodes: Sequence[Node], instance_type: str, count: int) -> dict[str, int]:
    """How many copies to make of which nodes. Zones with the fewest of the type get the extra."""
    zones: dict[str, list[Node]] = {}
    for node in nodes:
        if well_known(node.labels, INSTANCE_TYPE) == instance_type:
            zones.setdefault(well_known(node.labels, ZONE), []).append(node)
    if not (zones and instance_type):
        types = sorted({well_known(each.labels, INSTANCE_TYPE) for each in nodes} - {""})
        raise unknown("node or instance type", instance_type, [*types, *(n.name for n in nodes)])
    order = [_typical(zones[zone]) for zone in sorted(zones, key=lambda z: (len(zones[z]), z))]
    return Counter(order[number % len(order)] for number in range(count))


def _typical(nodes: Sequence[Node]) -> str:
    """One type may serve several pools, which their taints tell apart."""
    taints = {node.name: new_nodes.lasting_taints(node) for node in nodes}
    counts = Counter(taints.values())
    return min(taints, key=lambda name: (-counts[taints[name]], len(taints[name]), name))
