"""The replicas that HorizontalPodAutoscalers and KEDA's ScaledObjects give their workloads."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Literal, NamedTuple

from berth.inputs import kinds, shapes
from berth.inputs.inputs import Uncounted
from berth.inputs.item import Identity, Item
from berth.inputs.workloads.owned_pods import OwnedPods
from berth.model.meta import KubeObject
from berth.phrases import counted, some

Bound = Literal["min", "max"]

_KEDA = "autoscaling.keda.sh/"
_FALSE = ("0", "f", "F", "false", "False", "FALSE")
_NOT_FOUND = "its target {0.kind} {0.name} is not a workload with replicas in the input"


class _Range(NamedTuple):
    least: int
    most: int
    #: Why the autoscaler does not follow its own bounds, if it does not.
    hindrance: str = ""


class Autoscalers:
    """`edited` are the objects that a person gave. `stored` has workloads as the API server holds
    them. Those that are `held` have had their replicas set by a flag.
    """

    def __init__(
        self,
        items: Iterable[Item],
        owned: OwnedPods,
        edited: Collection[Identity],
        stored: Mapping[Identity, Item],
        bound: Bound,
        held: Collection[Identity],
    ) -> None:
        self._owned, self._edited, self._bound = owned, edited, bound
        #: The workloads whose replicas change.
        self.scaled: dict[Identity, Item] = {}
        #: The workloads whose autoscaler was edited.
        self.reached: set[Identity] = set()
        self.notes: list[str] = []
        self.uncounted: list[Uncounted] = []
        others = []
        for scaler, workload in self._pairs(items):
            if workload.identity in held:
                self.notes.append(f"--scale overrides {scaler.kind} {scaler.key}.")
                continue
            manifest = workload.manifest()
            asked = manifest["spec"].get("replicas")
            running = self._running(workload, stored.get(workload.identity))
            replicas, why = self._choice(scaler, workload, asked, running)
            self.reached.update([workload.identity] if self._is_edited(scaler) else ())
            if is_changed := replicas != (1 if asked is None else asked):
                manifest["spec"]["replicas"] = replicas
                self.scaled[workload.identity] = Item.of(manifest, workload.origin)
            what = f"{workload.kind} {workload.key}"
            if self._is_edited(scaler, workload):
                instead = f", not {asked:,}" if is_changed and asked is not None else ""
                self.notes.append(f"{what} has {counted(replicas, 'replica')}{instead}: {why}.")
            elif is_changed:
                others.append(f"{what} to {replicas:,}")
        if others:
            goal = "to their autoscalers' maximum" if bound == "max" else "by their autoscalers"
            self.notes.append(f"Scaled {goal}: {some(others, 10)}.")

    def _pairs(self, items: Iterable[Item]) -> Iterator[tuple[Item, Item]]:
        scalers = [each for each in items if each.kind_id in kinds.AUTOSCALERS]
        present = {(each.namespace, each.kind, each.name) for each in scalers}
        by_target: dict[Identity, tuple[Item, Item]] = {}
        # KEDA takes an existing HorizontalPodAutoscaler over, and a new one replaces an old one.
        scalers.sort(key=lambda i: (i.identity in self._edited, i.kind_id == kinds.SCALED_OBJECT))
        for scaler in scalers:
            if self._owned.owner_of(scaler) in present or not (workload := self._target(scaler)):
                continue
            if (rival := by_target.get(workload.identity)) and self._is_edited(scaler, workload):
                winner, loser = (f"{each.kind} {each.name}" for each in (scaler, rival[0]))
                self.notes.append(f"{workload.kind} {workload.key} follows {winner}, not {loser}.")
            by_target[workload.identity] = scaler, workload
        return iter(by_target.values())

    def _target(self, scaler: Item) -> Item | None:
        target = scaler.decode(shapes.Scaler).spec.scale_target_ref
        found = self._owned.workloads.get((scaler.namespace, target.kind, target.name))
        group = target.api_version.rpartition("/")[0]
        if (
            found
            and found.kind_id not in (kinds.JOB, kinds.DAEMON_SET)
            and ("." not in group or found.api_version.startswith(f"{group}/"))
            and self._owned.owner_of(found) not in self._owned.workloads
        ):
            return found
        # In a cluster, one whose Deployment is gone scales nothing.
        if scaler.identity in self._edited or (self._bound == "max" and "." in group):
            self.uncounted.append(Uncounted(*scaler.identity, _NOT_FOUND.format(target)))
        return None

    def _running(self, workload: Item, stored: Item | None) -> int | None:
        """None if it is new."""
        if stored:
            return stored.decode(shapes.Scaled).spec.replicas
        pods = self._owned.pods_of(workload)
        return sum(pod.metadata.deletion_timestamp is None for _, pod in pods) or None

    def _choice(
        self, scaler: Item, workload: Item, asked: int | None, running: int | None
    ) -> tuple[int, str]:
        by, is_edited = f"{scaler.kind} {scaler.name}", self._is_edited(scaler, workload)
        now = max(running or 0, 1 if asked is None else asked)
        if scaler.kind_id == kinds.HPA:
            least, most, hindrance = _of_an_hpa(scaler, asked)
        else:
            least, most, hindrance = _of_a_scaled_object(scaler, now, is_edited=is_edited)
        if least > most and self._is_edited(scaler):
            raise scaler.error(f"spec: its minimum of {least:,} is above its maximum of {most:,}.")
        if hindrance and least == most:
            return least, f"{by} {hindrance}"
        if self._bound == "max":
            return most, f"the maximum of {by}"
        if not least and most and is_edited and not running:
            return 0, f"the minimum of {by}. To try its pods, pass --autoscale max or --scale"
        if running is None or now < least:
            return least, f"the minimum of {by}"
        if now > most:
            return most, f"the maximum of {by}"
        return now, f"{by} allows {least:,} to {most:,}, and it runs {running:,} now"

    def _is_edited(self, *items: Item) -> bool:
        return any(each.identity in self._edited for each in items)


def is_paused(scaler: Item, annotation: str = "paused") -> bool:
    """As KEDA reads it: any value that is not false is true."""
    annotations = scaler.decode(KubeObject).annotations
    return annotations.get(_KEDA + annotation, "false") not in _FALSE


def _of_an_hpa(scaler: Item, asked: int | None) -> _Range:
    spec = scaler.decode(shapes.Hpa).spec
    if asked == 0 and spec.min_replicas:
        return _Range(0, 0, "leaves a workload with 0 replicas alone")
    return _Range(spec.min_replicas, spec.max_replicas)


def _of_a_scaled_object(scaler: Item, now: int, *, is_edited: bool) -> _Range:
    model = scaler.decode(shapes.ScaledObject)
    if (fixed := model.annotations.get(name := f"{_KEDA}paused-replicas")) is not None:
        if fixed.isdecimal() and len(fixed) < 10:
            return _Range(int(fixed), int(fixed), "is paused at that number")
        if is_edited:
            problem = f"{fixed[:100]!r} is not a number of replicas. Write it like '0'."
            raise scaler.error(f"metadata.annotations[{name}]: {problem}")
    if fixed is not None or is_paused(scaler):
        return _Range(now, now, "is paused")
    least, most = model.spec.min_replica_count, model.spec.max_replica_count
    if now == model.spec.idle_replica_count and not is_edited:
        least = now
    if is_paused(scaler, "paused-scale-in"):
        return _Range(max(least, now), max(most, now), "may not scale in")
    if is_paused(scaler, "paused-scale-out"):
        return _Range(min(least, now), min(most, now), "may not scale out")
    return _Range(least, most)
