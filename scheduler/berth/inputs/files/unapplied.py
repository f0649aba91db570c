"""What a manifest that is not yet applied would add to a cluster."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

from berth.errors import InputError
from berth.inputs import kinds
from berth.inputs.admission.admit import Admission
from berth.inputs.files.reader import Reading, missing_namespaces
from berth.inputs.files.sources import Found
from berth.inputs.inputs import Inputs
from berth.inputs.item import Item, Manifest
from berth.inputs.workloads.controllers import Controller
from berth.inputs.workloads.owned_pods import OwnedPods
from berth.terminal import printable

_MOST_REPLICAS = 10_000


class Sample(NamedTuple):
    #: One replica, the pod last.
    first: list[Item]
    #: The others that its controller would make.
    others: Iterator[Item]
    notes: list[str]
    #: How many replicas the workload lacks.
    lacking: int


def sample_workload(inputs: Inputs, path: str) -> Sample:
    """An item may replace the one of the same identity in `inputs`. For a bare pod, that can be the
    pod itself. Raises `InputError`.
    """
    reading = Reading(inputs.kinds)
    reading.read([path])
    given = [each.item for each in reading.found.values()]
    subject = _the_one_subject(given, "stdin" if path == "-" else str(path))
    kept = []
    for item in inputs.items:
        if item.identity not in reading.found:
            kept.append(item)
        elif item.kind_id == kinds.VOLUME_CLAIM or item.kind_id == kinds.DEVICE_CLAIM:
            # Applying a claim again leaves it bound.
            del reading.found[item.identity]
            kept.append(item)
        elif item.kind_id != kinds.POD:
            reading.replaced[item.identity] = [Found(item, stored=True, in_snapshot=True)]
    admission = Admission([*kept, *given], inputs.kinds)
    added = reading.admitted(admission)
    subject = next(item for item in added if item.identity == subject.identity)
    others: Iterator[Item] = iter(())
    lacking = 1
    if subject.kind_id == kinds.POD:
        added.remove(subject)
        added.append(_unplaced(subject))
    else:
        controller = Controller(subject, OwnedPods([*kept, *added]), admission)
        lacking, replicas = controller.missing(), controller.replicas()
        added += next(replicas)
        others = chain.from_iterable(islice(replicas, max(min(lacking, _MOST_REPLICAS) - 1, 0)))
    namespaces = [item for item in kept if item.kind_id == kinds.NAMESPACE]
    first = [*missing_namespaces([*namespaces, *added], admission), *added]
    notes = list(map(printable, [*reading.notes(), *admission.notes]))
    return Sample(first, others, notes, lacking)


def _the_one_subject(items: list[Item], origin: str) -> Item:
    subjects = [item for item in items if item.kind_id in (kinds.POD, *kinds.WORKLOADS)]
    if len(subjects) > 1:
        names = ", ".join(f"{item.kind} {item.key}" for item in subjects[:5])
        problem = f"holds {len(subjects):,} pods and workloads ({names})."
        raise InputError(printable(f"{origin}: {problem} Keep one, or use berth simulate."))
    if not subjects:
        raise InputError(printable(f"{origin}: holds no Pod, Deployment, StatefulSet or Job."))
    if subjects[0].kind_id == kinds.DAEMON_SET:
        raise subjects[0].error("has a different pod for each node. Use berth simulate.")
    return subjects[0]


def _unplaced(pod: Item) -> Item:
    manifest: Manifest = pod.manifest()
    manifest.pop("status", None)
    manifest["metadata"].pop("deletionTimestamp", None)
    if manifest["metadata"].get("resourceVersion"):
        # It is a copy of a pod in a cluster, so its node is a scheduler's choice.
        manifest.get("spec", {}).pop("nodeName", None)
    return Item.of(manifest, pod.origin)
