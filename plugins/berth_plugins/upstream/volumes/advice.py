"""What each of a pod's claims is waiting for, or tied to."""

from collections.abc import Iterator, Sequence
from itertools import islice

import msgspec

from berth.framework import Cluster, Detail, NodeInfo, Pod, Suggestion
from berth_plugins.common.advice import in_bytes, some, spelt
from berth_plugins.upstream.volumes.claims import claim_names, existing_claims
from berth_plugins.upstream.volumes.large_pods import MANY
from berth_plugins.upstream.volumes.matching import Conflict, Matching
from berth_plugins.upstream.volumes.objects import (
    CAPACITIES,
    CLASSES,
    EVERYWHERE,
    SELECTED_NODE,
    VOLUMES,
    Claim,
    PersistentVolume,
    Reach,
)


def claim_details(cluster: Cluster, pod: Pod, nodes: Sequence[NodeInfo]) -> Iterator[Detail]:
    claims = list(existing_claims(cluster, claim_names(pod)))
    rows = [node.row for node in nodes]
    at_fault = list(islice((each for each in claims if _conflicts(cluster, each, rows)), MANY))
    # Claims may also fail only together, by wanting the same volume.
    for claim in at_fault or [each for each in claims if not each.is_bound][:MANY]:
        state = _bound(cluster, claim) if claim.spec.volume_name else _unbound(cluster, claim, rows)
        yield Detail(f"claim {claim.name} {state}")


def new_volumes(cluster: Cluster, pod: Pod, node: NodeInfo) -> Iterator[Suggestion]:
    for claim in existing_claims(cluster, claim_names(pod)):
        if not claim.is_bound and _conflicts(cluster, claim, [node.row]):
            text = (
                f"add a {in_bytes(claim.size)} volume of class {claim.class_name or '(none)'} "
                f"for claim {claim.name}, within reach of {node.name}"
            )
            yield Suggestion(
                text, 2.5, objects=((VOLUMES, _volume_for(claim, node)),), adds_capacity=True
            )
            return


def _conflicts(cluster: Cluster, claim: Claim, rows: list[int]) -> set[int]:
    codes = Matching(cluster, [claim]).conflicts
    return set() if codes is None else set(codes[rows].tolist()) - {0}


def _bound(cluster: Cluster, claim: Claim) -> str:
    name = claim.spec.volume_name
    if (volume := cluster.objects(VOLUMES).get(name)) is None:
        return f"has the volume {name}, which does not exist"
    if not claim.is_bound:
        return f"names the volume {name}, and is not yet bound to it"
    needs = f"has the volume {name}, which needs {_spelt(volume.reach)}"
    if (found := volume.translation) is None:
        return needs
    driver = found.plugin.driver
    if found.handle is None:
        return f"has the in-tree volume {name}, which cannot be translated for {driver}"
    if (translated := volume.reach_through(found.plugin.zone_key)) == volume.reach:
        return needs
    through_csi = f"{_spelt(translated)} on a node that has migrated to {driver}"
    if volume.reach == EVERYWHERE:
        return f"has the volume {name}, which needs {through_csi}"
    return f"{needs}, or {through_csi}"


def _unbound(cluster: Cluster, claim: Claim, rows: list[int]) -> str:
    name = claim.class_name
    if not name:
        return "has no volume and no storage class"
    if (storage_class := cluster.objects(CLASSES).get(name)) is None:
        return f"asks for the storage class {name}, which does not exist"
    needs = f"needs {in_bytes(claim.size)} of class {name}"
    if not storage_class.waits_for_consumer:
        return f"{needs}, and waits for {storage_class.provisioner} or a matching volume"
    if node_name := claim.annotations.get(SELECTED_NODE):
        return f"is being provisioned for {node_name}"
    if Conflict.NO_SPACE in _conflicts(cluster, claim, rows):
        offers = (c for c in cluster.objects(CAPACITIES) if c.storage_class_name == name)
        most = max((each.largest_volume or 0 for each in offers), default=0)
        return f"{needs}; the most that its driver offers anywhere is {in_bytes(most)}"
    if storage_class.reach and storage_class.reach != EVERYWHERE:
        return f"{needs}, which provisions only for {_spelt(storage_class.reach)}"
    sizes = [v.size for v in cluster.objects(VOLUMES) if v.class_name == name and v.is_available]
    if not sizes:
        return f"{needs}, which has no free volume"
    return f"{needs}; the largest free volume anywhere has {in_bytes(max(sizes))}"


def _spelt(reach: Reach) -> str:
    return some([spelt(each) for each in reach])


def _volume_for(claim: Claim, node: NodeInfo) -> PersistentVolume:
    spec = claim.spec
    labels = [{"key": k, "operator": "In", "values": [v]} for k, v in node.labels.items()]
    reach = {"required": {"nodeSelectorTerms": [{"matchExpressions": labels}]}}
    manifest = {
        "metadata": {
            "name": f"for {claim.key}",
            "labels": spec.selector.match_labels if spec.selector else {},
        },
        "spec": {
            "capacity": {"storage": claim.size},
            "accessModes": spec.access_modes,
            **({"nodeAffinity": reach} if labels else {}),
            "storageClassName": claim.class_name,
            "volumeMode": spec.volume_mode,
            "volumeAttributesClassName": spec.volume_attributes_class_name,
        },
        "status": {"phase": "Available"},
    }
    return msgspec.convert(manifest, PersistentVolume)
