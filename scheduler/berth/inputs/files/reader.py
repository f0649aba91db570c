"""Reads a cluster from files."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from berth.errors import InputError
from berth.inputs import kinds as known
from berth.inputs.admission.admit import Admission
from berth.inputs.files.sources import Found, Sources
from berth.inputs.inputs import Inputs
from berth.inputs.item import Identity, Item
from berth.inputs.progress import REPORT_EVERY, Progress
from berth.inputs.versions import rules_for
from berth.inputs.workloads.budgets import with_status
from berth.inputs.workloads.edits import Edits
from berth.inputs.workloads.expansion import Change, Earlier, Expansion
from berth.inputs.workloads.job_progress import applied_over, caught_up
from berth.inputs.workloads.owned_pods import OwnedPods
from berth.model.meta import KubeObject, Resource
from berth.model.versions import Version
from berth.phrases import some
from berth.terminal import printable


def read_inputs(
    paths: Sequence[str],
    kinds: Collection[Resource[Any]],
    progress: Progress | None = None,
    emulated: Version | None = None,
    *,
    namespace: str = "default",
    over: Inputs | None = None,
    edits: Edits | None = None,
) -> Inputs:
    """Raises `InputError`. A path is a file, a folder, or `-` for stdin.

    `namespace` is for objects that have none. `over` is a cluster to apply the files to.
    """
    reading, edits = Reading(kinds, progress, namespace, over), edits or Edits()
    reading.read(paths)
    admission = Admission([each.item for each in reading.found.values()], kinds)
    succeeded = reading.succeeded(admission)
    items = caught_up(reading.admitted(admission), succeeded)
    owned, changes = OwnedPods(items), reading.changes()
    scaled = _with_running_replicas(owned, changes) | edits.scaled(owned, namespace)
    items = [scaled.get(each.identity, each) for each in items] if scaled else items
    for identity in scaled:
        changes.setdefault(identity, Change(is_stored=True))
    for identity in edits.restarted(owned, namespace):
        changes[identity] = Change(is_restarted=True)
    applied = frozenset(key for key, each in reading.found.items() if not each.in_snapshot)
    new_nodes = {name for _, kind, _, name in applied if kind == "Node"}
    expansion = Expansion(items, changes, new_nodes, admission)
    items = list(expansion.items(progress))
    items += missing_namespaces(items, admission)
    if any(item.kind == known.BUDGET[1] for item in items):
        owned = OwnedPods(items)
        items = [with_status(i, owned) if i.kind_id == known.BUDGET else i for i in items]
    rules = over.rules if over else rules_for(items, emulated, snapshot=reading.version)
    notes = [*(over.notes if over else rules.caveats()), *reading.notes(), *admission.notes]
    return Inputs(
        items,
        rules,
        list(dict.fromkeys(map(printable, notes))),
        tuple(kinds),
        succeeded,
        max(reading.taken_at, over.taken_at if over else 0.0),
        applied,
        {key: old for key, old in over.outdated.items() if key not in changes} | expansion.outdated
        if over
        else expansion.outdated,
    )


def missing_namespaces(items: Sequence[Item], admission: Admission) -> list[Item]:
    """A namespace selector must find the namespaces that the input only names."""
    present = {item.name for item in items if item.kind == "Namespace"}
    named = {item.namespace: item.origin for item in items if item.namespace}
    namespace = {"apiVersion": "v1", "kind": "Namespace"}
    return [
        admission.admit(Item.of(namespace | {"metadata": {"name": name}}, origin))
        for name, origin in named.items()
        if name not in present
    ]


class Reading:
    """The objects of some files, each once."""

    def __init__(
        self,
        kinds: Collection[Resource[Any]],
        progress: Progress | None = None,
        namespace: str = "default",
        over: Inputs | None = None,
    ) -> None:
        self._wanted = known.wanted(kinds)
        self._sources = Sources(self._wanted, namespace)
        self._progress = progress
        self.found = _as_found(over.items if over else ())
        self._finished = _as_found(over.succeeded if over else ())
        #: The earlier versions of each object that was given again, the first first.
        self.replaced: dict[Identity, list[Found]] = {}

    def read(self, paths: Sequence[str]) -> None:
        for path in map(str, paths):
            for number, each in enumerate(self._sources.read(path)):
                if (earlier := self.found.get(identity := each.item.identity)) is not None:
                    self.replaced.setdefault(identity, []).append(earlier)
                self._finished.pop(identity, None)
                if has_ended := each.item.final_phase:
                    self.found.pop(identity, None)
                (self._finished if has_ended else self.found)[identity] = each
                self.report("Reading", number, len(self.found))
        if not self._sources.seen and not self._sources.snapshots:
            names = ", ".join("stdin" if path == "-" else str(path) for path in paths)
            raise InputError(printable(f"{names}: no Kubernetes objects. Is it the right file?"))

    def report(self, activity: str, step: int, objects: int) -> None:
        if self._progress is not None and step % REPORT_EVERY == 0:
            self._progress(activity, objects)

    @property
    def taken_at(self) -> float:
        return self._sources.taken_at

    @property
    def version(self) -> Version | None:
        """The newest that a snapshot records."""
        return max(self._sources.versions, default=None)

    def succeeded(self, admission: Admission) -> list[Item]:
        pods = (each for each in self._finished.values() if each.item.final_phase == "Succeeded")
        return [each.item if each.stored else admission.admit(each.item) for each in pods]

    def admitted(self, admission: Admission) -> list[Item]:
        items = []
        for number, (identity, found) in enumerate(self.found.items()):
            self.report("Checking", number, number)
            item = found.item
            if not found.stored:
                # As with `kubectl apply`, what an object owns stays its own.
                earlier = self.replaced[identity][0].item if identity in self.replaced else None
                if earlier and item.kind_id == known.JOB:
                    going_on = applied_over(item, earlier)
                    item, earlier = (going_on, earlier) if going_on else (item, None)
                item = admission.admit(item, earlier.decode(KubeObject).uid if earlier else "")
                if earlier and item.kind_id in known.WORKLOADS and _is_stored(earlier):
                    item = _with_earlier_replicas(item, earlier)
            elif item.kind_id != known.POD:
                # Pods are many, and whoever decodes one gets the same error.
                admission.check(item)
            items.append(item)
        return items

    def changes(self) -> dict[Identity, Change]:
        """A snapshot is a whole cluster, so its workloads have the pods that they have."""
        return {
            identity: Change(
                [Earlier(e.item, not e.in_snapshot) for e in self.replaced.get(identity, ())],
                found.stored,
            )
            for identity, found in self.found.items()
            if not found.in_snapshot and identity[:2] in known.WORKLOADS
        }

    def notes(self) -> Iterator[str]:
        yield from self._sources.fields.notes()
        sources, versions = self._sources, {kind: version for version, kind in self._wanted}
        unrelated = []
        for (version, kind), number in sources.skipped.most_common():
            group = version.rpartition("/")[0]
            if (version, kind) == known.CRON_JOB:
                yield (
                    f"Skipped {number:,} CronJob, which makes no pod until it is due. To add a "
                    "run: kubectl create job NAME --from=cronjob/NAME --dry-run=client -o yaml."
                )
            elif versions.get(kind, version) != version and (
                "." not in group or versions[kind].startswith(f"{group}/")
            ):
                read = " and ".join(self._wanted[versions[kind], kind][0].api_versions)
                yield f"Skipped {number:,} {kind} of {version}: Berth reads only {read}."
            else:
                unrelated.append(f"{number:,} {kind}")
        if unrelated:
            yield f"Skipped kinds that scheduling does not read: {', '.join(unrelated)}."
        if sources.strays:
            yield f"Skipped what is not a Kubernetes object in {some(sources.strays)}."
        if self._finished:
            yield f"Pods that have finished, and hold no room: {len(self._finished):,}."
        if twice := [each[-1].item for each in self.replaced.values() if not each[-1].in_snapshot]:
            names = (f"{each.kind} {each.key}" for each in twice)
            yield f"Given more than once, and the later wins: {some(names)}."
        for origin, held in sources.snapshots.items():
            if lacking := [kind for version, kind in self._wanted if (version, kind) not in held]:
                fix = "Take it again with this version of Berth, and the same --config."
                yield f"{origin} was taken without {some(lacking)}. {fix}"


def _is_stored(item: Item) -> bool:
    return bool(item.decode(KubeObject).metadata.resource_version)


def _as_found(items: Iterable[Item]) -> dict[Identity, Found]:
    return {each.identity: Found(each, stored=True, in_snapshot=True) for each in items}


def _with_earlier_replicas(item: Item, earlier: Item) -> Item:
    """A manifest leaves `replicas` out so that an autoscaler's choice stands."""
    manifest, before = item.manifest(), earlier.manifest().get("spec", {})
    if "replicas" in manifest["spec"] or "replicas" not in before:
        return item
    manifest["spec"]["replicas"] = before["replicas"]
    return Item.of(manifest, item.origin)


def _with_running_replicas(owned: OwnedPods, changed: Collection[Identity]) -> dict[Identity, Item]:
    """The same where only the pods show that choice."""
    found: dict[Identity, Item] = {}
    for item in owned.workloads.values():
        if item.identity not in changed or item.kind_id in (known.JOB, known.DAEMON_SET):
            continue
        if "replicas" not in (manifest := item.manifest())["spec"]:
            pods = sum(pod.metadata.deletion_timestamp is None for _, pod in owned.pods_of(item))
            manifest["spec"]["replicas"] = pods
            found |= {item.identity: Item.of(manifest, item.origin)} if pods > 1 else {}
    return found
