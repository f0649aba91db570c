"""The pods that a controller cannot create, because the API server would not admit them."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from berth.errors import InputError
from berth.inputs import kinds
from berth.inputs.admission.admit import Admission
from berth.inputs.inputs import Inputs
from berth.inputs.item import Item
from berth.inputs.workloads.controllers import Controller
from berth.inputs.workloads.daemon_pods import node_of_daemon
from berth.inputs.workloads.owned_pods import OwnedPods


class Uncreated(NamedTuple):
    workload: Item
    #: For a DaemonSet, it is the nodes that have no pod of it.
    pods: int
    why: str


def uncreated(inputs: Inputs, workloads: Iterable[Item] | None = None) -> Iterator[Uncreated]:
    """Of these workloads, or of all. One cause is a PriorityClass that does not exist."""
    owned, admission = OwnedPods(inputs.items), Admission(inputs.items, inputs.kinds)
    for item in owned.workloads.values() if workloads is None else workloads:
        if item.kind_id == kinds.POD or owned.owner_of(item) in owned.workloads:
            continue
        lacking = 0
        try:
            controller = Controller(item, owned, admission)
            if item.kind_id == kinds.DAEMON_SET:
                served = {node_of_daemon(*each) for each in owned.pods_of(item)}
                lacking = sum(each.name not in served for each in owned.nodes)
                next(controller.daemons(owned.nodes), None)
            elif lacking := controller.missing():
                next(controller.replicas())
        except InputError as error:
            if lacking:
                yield Uncreated(item, lacking, str(error).removeprefix(str(item.error(""))))
