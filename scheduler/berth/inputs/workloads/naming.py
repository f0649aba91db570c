"""Names and uids for the objects that are made here. They are the same on every run."""

import hashlib

import msgspec

from berth.inputs import kinds
from berth.inputs.item import Item, Manifest
from berth.inputs.workloads.owned_pods import OwnedPods
from berth.model.meta import KubeObject


def uid_for(*parts: str) -> str:
    digits = hashlib.blake2b("\0".join(parts).encode(), digest_size=16).hexdigest()
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"


def named(manifest: Manifest, name: str, origin: str, *, revision: str = "") -> Item:
    """`revision` tells it from an earlier object of that name."""
    meta = manifest["metadata"]
    uid = uid_for(manifest["kind"], meta.get("namespace", ""), name + revision)
    return Item.of(manifest | {"metadata": meta | {"name": name, "uid": uid}}, origin)


def sibling_of(item: Item) -> Manifest:
    """Another pod from the same controller, with no name and no node."""
    pod, owner = item.manifest(), item.decode(KubeObject).metadata.controller
    kept = ("namespace", "labels", "annotations", "ownerReferences")
    meta = {key: value for key, value in pod["metadata"].items() if key in kept}
    meta["generateName"] = f"{owner.name if owner else item.name}-"
    pod["spec"].pop("nodeName", None)
    return pod | {"metadata": meta, "status": {}}


def free_name(owned: OwnedPods, pod: Manifest, seed: str) -> str:
    """Like the names that the API server generates. It is then taken."""
    meta = pod["metadata"]
    while True:
        seed = short_hash(f"{meta['generateName']}{seed}".encode(), 16)
        identity = *kinds.POD, meta["namespace"], f"{meta['generateName'][:58]}{seed[:5]}"
        if identity not in owned.taken:
            owned.taken.add(identity)
            return identity[3]


def template_hash(template: object, salt: bytes = b"") -> str:
    return short_hash(msgspec.json.encode(template, order="sorted") + salt, 10)


def short_hash(data: bytes, length: int) -> str:
    return hashlib.blake2b(data, digest_size=8).hexdigest()[:length]
