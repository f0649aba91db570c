"""The claims that a pod names."""

from collections.abc import Iterator
from typing import NamedTuple

from berth.framework import Cluster, Event, Pod, Status
from berth_plugins.volumes.objects import CLAIMS, Claim, PersistentVolume


class ClaimName(NamedTuple):
    name: str
    namespace: str


ClaimNames = tuple[ClaimName, ...]


def claim_names(pod: Pod, *, ephemeral: bool = True) -> ClaimNames:
    """In the order of the pod's volumes, each once."""
    found: ClaimNames = ()
    for volume in pod.spec.volumes:
        if volume.claim is not None:
            name = ClaimName(volume.claim.claim_name, pod.metadata.namespace)
        elif volume.ephemeral is not None and ephemeral:
            name = ClaimName(f"{pod.metadata.name}-{volume.name}", pod.metadata.namespace)
        else:
            continue
        if name not in found:
            found += (name,)
    return found


def existing_claims(cluster: Cluster, names: ClaimNames) -> Iterator[Claim]:
    claims = cluster.objects(CLAIMS)
    for name in names:
        if (claim := claims.get(*name)) is not None:
            yield claim


def not_found(kind: str, name: str) -> Status:
    return Status.unresolvable(f'{kind} "{name}" not found')


def is_own_claim(pod: Pod, event: Event[Claim]) -> bool:
    claim = event.versions[0]
    return claim.namespace == pod.namespace and (claim.name, claim.namespace) in claim_names(pod)


def is_own_volume(cluster: Cluster, pod: Pod, event: Event[PersistentVolume]) -> bool:
    name = event.versions[0].name
    return any(each.spec.volume_name == name for each in existing_claims(cluster, claim_names(pod)))
