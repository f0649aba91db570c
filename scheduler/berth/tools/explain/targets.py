"""The workloads and pods that a question is about, each with the pods that it lacks."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from berth.errors import InputError
from berth.inputs import kinds
from berth.inputs.admission.admit import Admission
from berth.inputs.inputs import Inputs
from berth.inputs.item import Identity, Item
from berth.inputs.shapes import Resident, Workload
from berth.inputs.workloads.controllers import Controller
from berth.inputs.workloads.expansion import Change, Expansion
from berth.inputs.workloads.job_progress import has_finished
from berth.inputs.workloads.owned_pods import OwnedPods
from berth.inputs.workloads.runs import Runs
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
    if workload.kind_id == kinds.CRON_JOB:
        return _of_a_cron_job(cluster, workload)
    if _is_suspended(workload):
        return _acting(_resumed(cluster, workload), [workload])
    return _acting(cluster, [workload])


def _acting(cluster: Inputs, workloads: Sequence[Item]) -> Targets:
    inputs = with_lacking_pods(cluster, workloads)
    owned = OwnedPods(inputs.items)
    found = [_target(owned.workloads[w.namespace, w.kind, w.name], owned, ()) for w in workloads]
    return Targets(inputs, found, _unstored(found))


def _of_a_cron_job(cluster: Inputs, cron_job: Item) -> Targets:
    """Its Jobs that lack pods now or, if none does, its next run."""
    owned, key = OwnedPods(cluster.items), (cron_job.namespace, cron_job.kind, cron_job.name)
    present = _acting(cluster, [w for w in owned.workloads.values() if owned.owner_of(w) == key])
    if short := [each for each in present.each if each.pending]:
        return present._replace(each=short)
    if _is_suspended(cron_job):
        cluster = _resumed(cluster, cron_job)
    runs = Runs(cluster.items, owned, {cron_job.identity}, "min")
    (job,) = map(Admission(cluster.items, cluster.kinds).admit, runs.jobs[cron_job.identity])
    note = f"No Job of CronJob {cron_job.key} lacks pods now, so its next run is tried."
    # The first of the others says only that there is a run.
    cluster = with_items(cluster, [*runs.stopped.values(), job], note, *runs.notes[1:])
    return _acting(cluster, [job, *runs.stopped.values()])


def _is_suspended(item: Item) -> bool:
    if item.kind_id == kinds.JOB and has_finished(item.decode(Workload)):
        return False
    can_be = item.kind_id in (kinds.JOB, kinds.CRON_JOB)
    return can_be and bool(item.manifest()["spec"].get("suspend"))


def _resumed(inputs: Inputs, item: Item) -> Inputs:
    manifest = item.manifest()
    manifest["spec"]["suspend"] = False
    note = f"{item.kind} {item.key} is suspended. This is as if it were resumed."
    return with_items(inputs, [Item.of(manifest, item.origin)], note)


def with_items(inputs: Inputs, items: Sequence[Item], *notes: str) -> Inputs:
    """Their controllers have yet to act."""
    new = {each.identity: each for each in items}
    return replace(
        inputs,
        items=list(({each.identity: each for each in inputs.items} | new).values()),
        applied=inputs.applied - new.keys(),
        notes=[*map(printable, notes), *inputs.notes],
    )


def why_idle(workload: Item) -> str:
    """For one that has no pods and asks for none."""
    if workload.kind_id == kinds.DAEMON_SET:
        return "no node suits its selector, affinity and tolerations"
    if workload.kind_id == kinds.JOB and has_finished(workload.decode(Workload)):
        return "it has finished"
    return "it is suspended" if _is_suspended(workload) else "it is scaled to zero"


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
    for item in (
        i for i in inputs.items if i.kind_id in kinds.OPERATED and i.identity in inputs.applied
    ):
        # Volcano's Job shares its kind's name with Kubernetes' own.
        is_own = (item.namespace, item.kind, item.name) not in owned.workloads
        if is_own and (target := _target(item, owned, made)).pending:
            found[item.identity] = target
    taken = {pod.identity for each in found.values() for pod in (*each.running, *each.pending)}
    given = inputs.applied - taken
    bare = {item.identity: item for item, _ in owned.pods if item.identity in given}
    found |= {identity: Target(item, [], [_unplaced(item)]) for identity, item in bare.items()}
    if not found:
        idle = [i for i in inputs.items if i.kind_id == kinds.CRON_JOB and i.identity in given]
        if len(idle) == 1:
            return _of_a_cron_job(inputs, idle[0])
        names = ", ".join("stdin" if each == "-" else str(each) for each in origins)
        others = some(
            f"{each.kind} {each.name}" for each in inputs.uncounted if each not in cluster.uncounted
        )
        fix = f"Berth cannot work out the pods of {others}." if others else "Is it the right file?"
        if idle:
            fix = f"These CronJobs have no run: {some(each.key for each in idle)}."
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
    if _is_suspended(target.item):
        return named_workload(inputs, target.item)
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
