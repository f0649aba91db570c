"""The workloads and pods that a question is about, each with the pods that it lacks."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from berth.errors import InputError
from berth.inputs import kinds
from berth.inputs.admission.admit import Admission
from berth.inputs.inputs import Inputs
from berth.inputs.item import Identity, Item
from berth.inputs.shapes import Resident
from berth.inputs.workloads.controllers import Controller
from berth.inputs.workloads.expansion import Change, Expansion
from berth.inputs.workloads.owned_pods import OwnedPods
from berth.phrases import some
from berth.terminal import printable


class Target(NamedTuple):
    #: A workload, or a pod that stands by itself.
    item: Item
    running: list[Item]
    pending: list[Item]


class Targets(NamedTuple):
    inputs: Inputs
    each: list[Target]
    #: The pods that are only manifests so far.
    unapplied: Collection[Identity]


def with_lacking_pods(inputs: Inputs, workloads: Sequence[Item]) -> Inputs:
    """A cluster is read as it stands. This lets the controllers of some workloads act."""
    changes = {
        w.identity: Change(is_stored=True) for w in workloads if w.identity not in inputs.applied
    }
    if not changes:
        return inputs
    admission = Admission(inputs.items, inputs.kinds)
    expansion = Expansion(inputs.items, changes, (), admission)
    return replace(
        inputs,
        items=list(expansion.items(None)),
        outdated={**inputs.outdated, **expansion.outdated},
        notes=[*inputs.notes, *map(printable, admission.notes)],
    )


def named_workload(cluster: Inputs, workload: Item) -> Targets:
    inputs = with_lacking_pods(cluster, [workload])
    target = _target(workload, OwnedPods(inputs.items), ())
    return Targets(inputs, [target], _unstored([target]))


def applied_workloads(cluster: Inputs, inputs: Inputs, origins: Sequence[str]) -> Targets:
    """`inputs` are the files over `cluster`. Raises `InputError` if they make no pods."""
    known, owned = {each.identity for each in cluster.items}, OwnedPods(inputs.items)
    new = {each.identity for each in inputs.items} - known
    made, rolling = new - inputs.applied, inputs.outdated.keys() - cluster.outdated.keys()
    found: dict[Identity, Target] = {}
    for item in owned.workloads.values():
        if owned.owner_of(item) in owned.workloads:
            continue
        # An autoscaler or a new node may give pods to a workload that the files do not hold.
        if (
            item.identity in inputs.applied
            or item.identity in rolling
            or any(pod.identity in new for pod, _ in owned.pods_of(item))
        ):
            found[item.identity] = _target(item, owned, made)
    taken = {pod.identity for each in found.values() for pod in (*each.running, *each.pending)}
    given = inputs.applied - taken
    bare = {item.identity: item for item, _ in owned.pods if item.identity in given}
    found |= {identity: Target(item, [], [_unplaced(item)]) for identity, item in bare.items()}
    if not found:
        names = ", ".join("stdin" if each == "-" else str(each) for each in origins)
        others = some(
            f"{each.kind} {each.name}" for each in inputs.uncounted if each not in cluster.uncounted
        )
        fix = f"Berth cannot work out the pods of {others}." if others else "Is it the right file?"
        raise InputError(
            printable(f"{names}: holds no Pod, and no workload such as a Deployment. {fix}")
        )
    targets = [found[each.identity] for each in inputs.items if each.identity in found]
    unapplied = _unstored(targets) | bare.keys() | made
    return _with_a_sample(Targets(inputs, targets, unapplied), owned)


def _target(workload: Item, owned: OwnedPods, made: Collection[Identity]) -> Target:
    """A template may name a node, and its pods have yet to fit there."""
    target = Target(workload, [], [])
    for item, pod in owned.pods_of(workload):
        if pod.metadata.deletion_timestamp is None:
            runs = pod.spec.node_name and item.identity not in made
            (target.running if runs else target.pending).append(item)
    return target


def _unstored(targets: Sequence[Target]) -> set[Identity]:
    return {item.identity for each in targets for item in each.pending if _is_unapplied(item)}


def unapplied_pods(inputs: Inputs) -> list[Item]:
    """Those that files give or imply, and that no API server has seen."""
    return [each for each in inputs.items if each.kind_id == kinds.POD and _is_unapplied(each)]


def _is_unapplied(item: Item) -> bool:
    meta = (pod := item.decode(Resident)).metadata
    return not (meta.resource_version or meta.creation_timestamp or pod.spec.node_name)


def _with_a_sample(targets: Targets, owned: OwnedPods) -> Targets:
    """Whoever asks about nothing but a workload at zero wants to know of its first replica."""
    inputs, (target, *others), unapplied = targets
    if others or target.running or target.pending or target.item.kind_id == kinds.DAEMON_SET:
        return targets
    replica = next(Controller(target.item, owned, Admission(inputs.items, inputs.kinds)).replicas())
    note = printable(f"{target.item.kind} {target.item.key} asks for no pods now, so one is tried.")
    inputs = replace(inputs, items=[*inputs.items, *replica], notes=[note, *inputs.notes])
    return Targets(
        inputs, [Target(target.item, [], replica[-1:])], {*unapplied, replica[-1].identity}
    )


def _unplaced(pod: Item) -> Item:
    manifest = pod.manifest()
    manifest.pop("status", None)
    manifest["metadata"].pop("deletionTimestamp", None)
    if manifest["metadata"].get("resourceVersion"):
        # It is a copy of a pod in a cluster, so its node is a scheduler's choice.
        manifest.get("spec", {}).pop("nodeName", None)
    return Item.of(manifest, pod.origin)
