"""Argo Rollouts that take their pod template from another workload."""

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress

import msgspec

from berth.errors import InputError
from berth.inputs import kinds, shapes
from berth.inputs.inputs import Uncounted
from berth.inputs.item import Identity, Item
from berth.inputs.workloads.owned_pods import OwnedPods

_SOURCES = {kind[1]: kind for kind in (kinds.DEPLOYMENT, kinds.REPLICA_SET)}


def reference_of(item: Item) -> shapes.WorkloadRef | None:
    if item.kind_id != kinds.ARGO_ROLLOUT:
        return None
    return item.decode(shapes.Referring).spec.workload_ref


def source_of(rollout: Item, reference: shapes.WorkloadRef) -> Identity:
    kind = _SOURCES.get(reference.kind, (reference.api_version, reference.kind))
    return *kind, rollout.namespace, reference.name


def resolved(item: Item, find: Callable[[Identity], Item | None]) -> Item | None:
    """With the template, and if it has none the selector, of its source. None if that is absent."""
    if (reference := reference_of(item)) is None:
        return item
    if reference.kind not in _SOURCES or (source := find(source_of(item, reference))) is None:
        return None
    source.decode(shapes.Workload)
    manifest, borrowed = item.manifest(), source.manifest()["spec"]
    spec = manifest["spec"]
    spec["template"] = borrowed["template"]
    spec["selector"] = spec.get("selector") or borrowed.get("selector", {})
    return msgspec.structs.replace(item, json=msgspec.json.encode(manifest))


def all_resolved(items: list[Item]) -> list[Item]:
    """For a cluster as it is. A Rollout that is not valid makes no pods, and is left out."""
    sources = {each.identity: each for each in items if each.kind in _SOURCES}

    def valid(rollout: Item) -> Iterator[Item]:
        with suppress(InputError):
            if found := resolved(rollout, sources.get):
                for shape in shapes.BY_KIND[kinds.ARGO_ROLLOUT]:
                    found.decode(shape)
                yield found

    return [x for i in items for x in (valid(i) if i.kind_id == kinds.ARGO_ROLLOUT else (i,))]


def scaled_down(
    owned: OwnedPods, stored: Collection[Identity], notes: dict[str, None]
) -> dict[Identity, Item]:
    """The Deployments that new Rollouts empty as they fill. Argo does so only the first time."""
    found = {}
    for rollout in owned.workloads.values():
        if not (reference := reference_of(rollout)) or reference.kind != kinds.DEPLOYMENT[1]:
            continue
        source = owned.workloads[rollout.namespace, reference.kind, reference.name]
        is_new = rollout.identity not in stored and not owned.pods_of(rollout)
        if not (is_new and source.decode(shapes.Scaled).spec.replicas):
            continue
        if reference.scale_down == "progressively":
            manifest = source.manifest()
            manifest["spec"]["replicas"] = 0
            found[source.identity] = Item.of(manifest, source.origin)
            notes[f"Deployment {source.key} is scaled to 0 as Rollout {rollout.name} fills."] = None
        else:
            until = " until that is healthy" if reference.scale_down == "onsuccess" else ""
            notes[f"Deployment {source.key} runs beside Rollout {rollout.name}{until}."] = None
    return found


def without_a_source(rollout: Item, reference: shapes.WorkloadRef) -> Uncounted:
    what = f"its workloadRef, {reference.kind} {reference.name},"
    return Uncounted(*rollout.identity, f"{what} is not a Deployment or ReplicaSet in the input")
