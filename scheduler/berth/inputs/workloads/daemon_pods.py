"""What sets a DaemonSet's pods apart from others."""

from berth.inputs import shapes
from berth.inputs.admission.pod_defaults import NOT_READY, REQUIRED, UNREACHABLE
from berth.inputs.item import Item, Manifest
from berth.model.pod import Pod

_DAEMONS_TOLERATE = {
    NOT_READY: "NoExecute",
    UNREACHABLE: "NoExecute",
    **{
        f"node.kubernetes.io/{name}": "NoSchedule"
        for name in ("disk-pressure", "memory-pressure", "pid-pressure", "unschedulable")
    },
}


def pinned(pod: Manifest, node: str) -> Manifest:
    """A DaemonSet's pod goes through the scheduler, with an affinity for its one node."""
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    affinity = pod["spec"].get("affinity", {})
    rules = affinity.get("nodeAffinity", {}) | {REQUIRED: {"nodeSelectorTerms": [term]}}
    return pod | {"spec": pod["spec"] | {"affinity": affinity | {"nodeAffinity": rules}}}


def first_in_line(pod: Item) -> Item:
    """Or a backlog would take the room that a new node's daemons hold in a real cluster."""
    manifest = pod.manifest()
    manifest["metadata"]["creationTimestamp"] = "1970-01-01T00:00:00Z"
    return Item.of(manifest, pod.origin)


def node_of_daemon(item: Item, pod: shapes.Resident) -> str:
    return pod.spec.node_name or pinned_to(item.decode(Pod))


def pinned_to(pod: Pod) -> str:
    affinity = pod.spec.affinity
    required = affinity and affinity.node_affinity.required
    terms = required.node_selector_terms if required else ()
    return next((v for term in terms for field in term.match_fields for v in field.values), "")


def add_daemon_tolerations(spec: Manifest) -> None:
    network = {"node.kubernetes.io/network-unavailable": "NoSchedule"}
    tolerations = spec.setdefault("tolerations", [])
    for key, effect in (_DAEMONS_TOLERATE | (network if spec.get("hostNetwork") else {})).items():
        needed = {"key": key, "operator": "Exists", "effect": effect}
        if same := [each for each in tolerations if needed.items() <= each.items()]:
            same[0].pop("tolerationSeconds", None)
        else:
            tolerations.append(needed)
