"""Takes nodes out of service: by a cordon, with their zone, or for good."""

from collections.abc import Collection, Iterator

from berth.inputs import kinds
from berth.inputs.admission.pod_defaults import UNREACHABLE
from berth.inputs.item import Manifest
from berth.inputs.workloads.daemon_pods import pinned_to
from berth.model.constraints import Taint, Toleration
from berth.model.decode import from_plain
from berth.model.pod import PODS, Pod
from berth.phrases import some
from berth.tools.simulate.host import Address, MemoryHost
from berth.tools.simulate.pods import Pods, is_tied_to_its_node
from berth.tools.simulate.report import Fate

_CORDONED = "node.kubernetes.io/unschedulable"
_NOT_READY = {"conditions": [{"type": "Ready", "status": "Unknown"}]}
_NO_CONTROLLER = "no controller replaces it"


def set_cordon(host: MemoryHost, node: str, *, is_on: bool) -> None:
    taints = _taints(host, node, _CORDONED, ["NoSchedule"] * is_on)
    host.amend(_address(node), {"spec": {"unschedulable": is_on, "taints": taints}})


def remove_nodes(host: MemoryHost, pods: Pods, nodes: Collection[str]) -> None:
    """As when machines are deleted: no budget is asked, and their zones may go with them."""
    _retire_pending_daemons(host, pods, nodes)
    for pod in _pods_on(host, nodes):
        pods.displace(pod, f"its node {pod.spec.node_name} was removed, and {_NO_CONTROLLER}")
    for node in nodes:
        host.discard(_address(node))


def lose_nodes(host: MemoryHost, pods: Pods, nodes: Collection[str]) -> Iterator[str]:
    """As they are once their pods' tolerations have run out. Gives notes."""
    for node in nodes:
        taints = _taints(host, node, UNREACHABLE, ["NoSchedule", "NoExecute"])
        host.amend(_address(node), {"spec": {"taints": taints}, "status": _NOT_READY})
    _retire_pending_daemons(host, pods, nodes)
    forced = []
    for pod in _pods_on(host, nodes):
        address, owner = Address.in_(PODS, pod), pod.metadata.controller
        unreachable = f"its node {pod.spec.node_name} is unreachable"
        if is_tied_to_its_node(pod):
            host.amend(address, {"status": _NOT_READY})
        elif outlasts_its_node(host.manifest(address) or {}) and not pod.terminating:
            host.amend(address, {"status": _NOT_READY})
            pods.end(
                pod, Fate.LOST, f"{unreachable}, and it stays, since it tolerates that for ever"
            )
        else:
            pods.displace(pod, f"{unreachable}, and {_NO_CONTROLLER}")
            forced += [pod.key] if owner and owner.kind == "StatefulSet" else []
    if forced:
        yield (
            "A StatefulSet replaces a pod only once someone deletes it by force, or marks its node "
            f"out of service. That is assumed for {some(forced)}."
        )


def _retire_pending_daemons(host: MemoryHost, pods: Pods, nodes: Collection[str]) -> None:
    names = set(nodes)
    for pod in [each.pod for each in host.engine.queue.entries.values()] if names else ():
        if is_tied_to_its_node(pod) and pinned_to(pod) in names:
            pods.retire(pod.namespace, pod.name)


def _pods_on(host: MemoryHost, nodes: Collection[str]) -> list[Pod]:
    known = host.engine.cluster.nodes
    return [pod for node in nodes if node in known for pod in known[node].pods.values()]


def outlasts_its_node(pod: Manifest) -> bool:
    """Whether it tolerates an unreachable node for ever, so that nothing replaces it."""
    taint = Taint(UNREACHABLE, "NoExecute")
    for toleration in pod["spec"].get("tolerations", ()):
        if from_plain(toleration, Toleration).tolerates(taint):
            return "tolerationSeconds" not in toleration
    return False


def _taints(host: MemoryHost, node: str, key: str, effects: list[str]) -> list[Manifest]:
    taints = (host.manifest(_address(node)) or {}).get("spec", {}).get("taints", ())
    others = [taint for taint in taints if taint["key"] != key]
    return [*others, *({"key": key, "effect": effect} for effect in effects)]


def _address(node: str) -> Address:
    return Address(*kinds.NODE, "", node)
