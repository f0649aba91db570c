"""Reads a cluster from files."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from berth.errors import InputError
from berth.inputs import kinds as known
from berth.inputs.admission.admit import Admission
from berth.inputs.admission.quotas import with_settled_quotas
from berth.inputs.files.applying import applied, immutable_field, without_stale_status
from berth.inputs.files.sources import Found, Sources
from berth.inputs.files.uncounted import DEFINITION, Survey, is_of_interest
from berth.inputs.inputs import Inputs, Uncounted
from berth.inputs.item import Identity, Item
from berth.inputs.progress import REPORT_EVERY, Progress
from berth.inputs.versions import rules_for
from berth.inputs.workloads.budgets import with_status
from berth.inputs.workloads.edits import Edits
from berth.inputs.workloads.expansion import Change, Earlier, Expansion
from berth.inputs.workloads.job_progress import caught_up
from berth.inputs.workloads.operators.operators import Operators
from berth.inputs.workloads.owned_pods import OwnedPods
from berth.inputs.workloads.scaling import Scaling
from berth.inputs.workloads.workload_refs import reference_of, resolved, source_of, without_a_source
from berth.model.meta import Resource
from berth.model.versions import Version
from berth.phrases import some
from berth.terminal import printable

_LOOSELY_CHECKED = (known.ARGO_ROLLOUT, known.SCALED_OBJECT, known.SCALED_JOB, known.NODE_POOL)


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
    reading = Reading(kinds, progress, namespace, over)
    reading.read(paths)
    admission = Admission([each.item for each in reading.found.values()], kinds)
    admission.has_every_class = reading.has_listed(known.RUNTIME_CLASS)
    succeeded = reading.succeeded(admission)
    items = with_settled_quotas(caught_up(reading.admitted(admission), succeeded))
    survey, operators = reading.survey(items), Operators(items, admission, reading.fields)
    changes, operated = reading.changes(), set[Identity]()
    for identity, is_stored in survey.playable.items():
        operators.play(identity, is_stored=is_stored)
        for each in operators.made.get(identity, ()):
            operated.add(each.identity)
            changes |= (
                {each.identity: Change(is_stored=is_stored)}
                if each.kind_id in known.WORKLOADS
                else {}
            )
    items = operators.items() if operated else items
    scaling = Scaling(items, changes, reading.edited(), reading.stored(), admission)
    scaling.play(edits or Edits(), namespace)
    changes, uncounted = (
        scaling.changes,
        [*reading.uncounted, *survey.uncounted, *operators.uncounted],
    )
    notes = [*reading.notes(Counter(each[:2] for each in survey.makers)), *survey.notes()]
    given = frozenset(key for key, each in reading.found.items() if not each.in_snapshot)
    new_nodes = {name for _, kind, _, name in given if kind == "Node"}
    expansion = Expansion(scaling.items, changes, new_nodes, admission)
    items = list(expansion.items(progress))
    items += missing_namespaces(items, admission)
    if any(item.kind == known.BUDGET[1] for item in items):
        owned = OwnedPods(items)
        items = [with_status(i, owned) if i.kind_id == known.BUDGET else i for i in items]
    rules = over.rules if over else rules_for(items, emulated, snapshot=reading.version)
    notes = [*(over.notes if over else rules.caveats()), *notes, *admission.notes]
    return Inputs(
        items,
        rules,
        list(dict.fromkeys(map(printable, notes))),
        tuple(kinds),
        succeeded,
        max(reading.taken_at, over.taken_at if over else 0.0),
        given | scaling.implied | operated,
        {key: old for key, old in over.outdated.items() if key not in changes} | expansion.outdated
        if over
        else expansion.outdated,
        list(dict.fromkeys([*(over.uncounted if over else ()), *uncounted, *scaling.uncounted])),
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
        self.fields = self._sources.fields
        self._progress = progress
        self.found = _as_found(over.items if over else ())
        self._finished = _as_found(over.succeeded if over else ())
        #: The earlier versions of each object that was given again, the first first.
        self.replaced: dict[Identity, list[Found]] = {}
        self.uncounted: list[Uncounted] = []
        self._notes: list[str] = []

    def read(self, paths: Sequence[str]) -> None:
        for path in map(str, paths):
            seen = self._sources.seen + self._sources.lists, len(self._sources.snapshots)
            for number, each in enumerate(self._sources.read(path)):
                if (earlier := self.found.get(identity := each.item.identity)) is not None:
                    versions = self.replaced.setdefault(identity, [])
                    # A manifest is a change to the cluster, whichever file comes first.
                    if each.in_snapshot and not earlier.stored and not earlier.in_snapshot:
                        versions.insert(0, each)
                        continue
                    versions.append(earlier)
                self._finished.pop(identity, None)
                if has_ended := each.item.final_phase:
                    self.found.pop(identity, None)
                (self._finished if has_ended else self.found)[identity] = each
                self.report("Reading", number, len(self.found))
            if seen == (self._sources.seen + self._sources.lists, len(self._sources.snapshots)):
                self._note_empty(path, is_last=path == str(paths[-1]))
        if paths and not self._sources.seen and not self._sources.snapshots:
            names = ", ".join("stdin" if path == "-" else str(path) for path in paths)
            raise InputError(printable(f"{names}: no Kubernetes objects. Is it the right file?"))
        for identity in [each for each in self.found if each[:2] == known.ARGO_ROLLOUT]:
            self._resolve(identity)

    def _note_empty(self, path: str, *, is_last: bool) -> None:
        """The last file is the change, and a failed `helm template` leaves it empty."""
        if is_last:
            why = "it has no objects, so the command that wrote it may have failed"
            self.uncounted.append(Uncounted("", "File", "", printable(path), why))
        else:
            self._notes.append(f"{path} has no objects.")

    def _resolve(self, identity: Identity) -> None:
        """Gives a Rollout the template of its `workloadRef`. It changes when that one does."""
        found = self.found[identity]
        if (reference := reference_of(found.item)) is None:
            return
        source = self.found.get(source_of(found.item, reference))
        if not (source and (item := resolved(found.item, {source.item.identity: source.item}.get))):
            if self._is_edited(identity):
                self.uncounted.append(without_a_source(found.item, reference))
            del self.found[identity]
            return
        first = self.replaced.get(identity, [found])[0]
        first_source = self.replaced.get(source.item.identity, [source])[0]
        if first is not found or first_source is not source:
            before = resolved(first.item, lambda _: first_source.item) or first.item
            trimmed = first_source.in_snapshot or first.in_snapshot
            self.replaced[identity] = [Found(before, first.stored, trimmed)]
        in_snapshot = found.in_snapshot and source.in_snapshot
        self.found[identity] = Found(item, found.stored, in_snapshot)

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

    def has_listed(self, kind: known.KindId) -> bool:
        return any(kind in held for held in self._sources.snapshots.values())

    def succeeded(self, admission: Admission) -> list[Item]:
        pods = (each for each in self._finished.values() if each.item.final_phase == "Succeeded")
        return [each.item if each.stored else admission.admit(each.item) for each in pods]

    def admitted(self, admission: Admission) -> list[Item]:
        items = []
        for number, (identity, found) in enumerate(self.found.items()):
            self.report("Checking", number, number)
            try:
                items.append(self._admitted(found, self.replaced.get(identity), admission))
            except InputError as error:
                # An API server stores custom resources that their controllers find not valid.
                if identity[:2] not in _LOOSELY_CHECKED or self._is_edited(identity):
                    raise
                self._notes.append(f"It is left out: {error}")
        return items

    def _admitted(self, found: Found, versions: list[Found] | None, admission: Admission) -> Item:
        item = found.item
        if found.stored:
            if item.kind_id != known.POD:
                # Pods are many, and whoever decodes one gets the same error.
                admission.check(item)
            return without_stale_status(item, versions[0].item) if versions else item
        if not versions:
            return admission.admit(item)
        earlier = versions[0]
        admission.check(item)
        admission.check(earlier.item)
        if earlier.stored and (field := immutable_field(item, earlier.item)):
            what = f"{item.kind} {item.key} cannot be applied, since its {field} has changed"
            self._notes.append(f"{what}. It must be deleted and created again.")
        if merged := applied(item, earlier.item):
            # A pod gets its defaults once, when it is created.
            return merged if earlier.stored and item.kind == "Pod" else admission.admit(merged)
        if item.kind == "Pod" and earlier.stored:
            self._notes.append(f"Pod {item.key} cannot be changed so, and is created again.")
        return admission.admit(item)

    def edited(self) -> set[Identity]:
        """What a person wrote or changed, but for pods. The rest is only part of a cluster."""
        return {each for each in self.found if each[1] != "Pod" and self._is_edited(each)}

    def _is_edited(self, identity: Identity) -> bool:
        found, versions = self.found[identity], self.replaced.get(identity)
        if not (found.stored and versions) or found.in_snapshot:
            return not found.stored
        return found.item.manifest().get("spec") != versions[0].item.manifest().get("spec")

    def stored(self) -> dict[Identity, Item]:
        """The workloads that the cluster has, as it has them."""
        workloads = (each for each in self.found if each[:2] in known.WORKLOADS)
        first = (self.replaced.get(each, [self.found[each]])[0] for each in workloads)
        return {each.item.identity: each.item for each in first if each.stored}

    def survey(self, items: Sequence[Item]) -> Survey:
        return Survey(self._sources.custom, items)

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

    def notes(self, makers: Counter[known.KindId] | None = None) -> Iterator[str]:
        """`makers` of pods are among the skipped objects, and are reported by name elsewhere."""
        yield from self._sources.fields.notes()
        yield from self._notes
        sources, versions = self._sources, {kind: version for version, kind in self._wanted}
        unrelated: list[str] = []
        custom: list[str] = []
        for (version, kind), number in (sources.skipped - (makers or Counter())).most_common():
            group = version.rpartition("/")[0]
            if versions.get(kind, version) != version and (
                "." not in group or versions[kind].startswith(f"{group}/")
            ):
                read = " and ".join(self._wanted[versions[kind], kind][0].api_versions)
                yield f"Skipped {number:,} {kind} of {version}: Berth reads only {read}."
            else:
                is_custom = is_of_interest((version, kind)) and (version, kind) != DEFINITION
                (custom if is_custom else unrelated).append(f"{number:,} {kind}")
        if custom:
            yield f"Skipped custom resources that show no sign of making pods: {', '.join(custom)}."
        if unrelated:
            yield f"Skipped kinds that scheduling does not read: {', '.join(unrelated)}."
        cron_jobs = (e for key, e in self.found.items() if key[:2] == known.CRON_JOB)
        copies = (each.item for each in cron_jobs if each.stored and not each.in_snapshot)
        if idle := [each.key for each in copies if not self._is_edited(each.identity)]:
            fix = "To count a run, remove its uid and resourceVersion."
            yield f"CronJobs from an API server get no run: {some(idle)}. {fix}"
        if sources.strays:
            yield f"Skipped what is not a Kubernetes object in {some(sources.strays)}."
        if self._finished:
            yield f"Pods that have finished, and hold no room: {len(self._finished):,}."
        # A later file is applied over an earlier one, but one file seldom means to say it twice.
        lasts = ((each[-1].item, self.found.get(key)) for key, each in self.replaced.items())
        if twice := [item for item, found in lasts if found and found.item.origin == item.origin]:
            names = (f"{each.kind} {each.key}" for each in twice)
            yield f"Given more than once, and the later wins: {some(names)}."
        for origin, held in sources.snapshots.items():
            if lacking := [kind for kind in self._wanted if kind not in held]:
                yield from _on_lacking_kinds(origin, lacking)


def _on_lacking_kinds(origin: str, lacking: Sequence[known.KindId]) -> Iterator[str]:
    fix = "Take it again with this version of Berth, the same --config and the right to list them."
    # Volcano has a Job too.
    names = (
        f"{kind} of {api}" if "." in api and "k8s.io" not in api else kind for api, kind in lacking
    )
    yield f"{origin} was taken without {', '.join(names)}. {fix}"
    # An earlier Berth saved none of these.
    if {known.QUOTA, known.HPA, known.CRON_JOB, known.SCALED_OBJECT} <= set(lacking):
        yield (
            f"{origin} may also lack workloads' update strategies, pods' emptyDir volumes and "
            "deletion costs, and budgets' unhealthyPodEvictionPolicy. Defaults are assumed."
        )


def _as_found(items: Iterable[Item]) -> dict[Identity, Found]:
    return {each.identity: Found(each, stored=True, in_snapshot=True) for each in items}
