"""Runs the forecast, and then its best case, and words an estimate for each pod or gang."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from berth.config.load import Configuration
from berth.errors import InputError
from berth.inputs import kinds
from berth.inputs.inputs import Inputs
from berth.inputs.item import Item
from berth.inputs.progress import Progress
from berth.inputs.workloads.rollouts import rollouts_of, rollouts_under_way
from berth.model.pod import Pod
from berth.phrases import some
from berth.terminal import printable
from berth.tools.explain.estimates.forecast import Forecast, Start
from berth.tools.explain.estimates.reasons import Reasons
from berth.tools.explain.estimates.report import ASSUMPTIONS, Basis, Estimate, Outlook
from berth.tools.explain.estimates.run_times import (
    BestCase,
    History,
    RunTimes,
    any_end_is_known,
    with_kueue_limits,
)
from berth.tools.explain.estimates.text import span
from berth.tools.simulate.pods import is_tied_to_its_node
from berth.tools.simulate.scenario import without_extenders
from berth.tools.simulate.simulation import Events
from berth.tools.simulate.timing import DURATION

_FEW = 5
_UPPER_BOUNDS = {Basis.DEADLINE, Basis.GRACE_PERIOD, Basis.PREEMPTION}
_HOW = f"Give pods activeDeadlineSeconds or {DURATION}."
_SKIPPED = Estimate(
    outlook=Outlook.SKIPPED, message=f"not estimated, since no pod has a known end. {_HOW}"
)


@dataclass
class Estimates:
    #: By key, for pods that have no node. The members that start together share one.
    of_pods: dict[str, Estimate] = field(default_factory=dict)
    #: By the key of each waiting member, when its gang gets its next nodes.
    of_gangs: dict[str, Estimate] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    is_skipped: bool = False

    def of_pod(self, key: str) -> Estimate | None:
        return _SKIPPED if self.is_skipped else self.of_pods.get(key)

    def among(self, keys: Iterable[str]) -> dict[str, Estimate]:
        return {key: self.of_pods[key] for key in keys if key in self.of_pods}

    @property
    def notes_for_many(self) -> list[str]:
        """For a report that does not show `of_pod`."""
        return [f"Start times are {_SKIPPED.message}"] if self.is_skipped else self.notes


async def estimate(
    configuration: Configuration,
    inputs: Inputs,
    keys: Collection[str],
    *,
    now: float,
    cpu_seconds: float,
    progress: Progress | None = None,
) -> Estimates:
    """For these pods. `now` is a date, or 0 if that is unknown."""

    async def play(run_times: RunTimes, items: Sequence[Item], seconds: float) -> Forecast:
        events = Events([*rollouts_of(inputs), *rollouts_under_way(inputs)])
        items, plain = [*inputs.succeeded, *items], without_extenders(configuration)
        forecast = Forecast(plain, items, run_times, now, events, progress)
        await forecast.play(keys, seconds)
        return forecast

    try:
        items = list(with_kueue_limits(inputs.items))
        if not any_end_is_known(items, history := History(items, inputs.succeeded)):
            return Estimates(is_skipped=True)
        best = forecast = await play(RunTimes(history), items, cpu_seconds * 2 / 3)
        now = forecast.epoch
        if _could_be_better(forecast, keys):
            if not (inputs.outdated or rollouts_under_way(inputs)):
                items = [each for each in items if not _can_be_left_out(each)]
            best = await play(BestCase(history), items, cpu_seconds / 3)
    except InputError as error:
        return Estimates(notes=[f"No start time is estimated: {error}"])
    return _Wording(forecast, best).estimates(keys)


def _could_be_better(forecast: Forecast, keys: Collection[str]) -> bool:
    """Whether a pod waits, and some other has no run time."""
    if all(key in forecast.starts and not forecast.starts[key].seconds for key in keys):
        return False
    ends = (end for each in forecast.ends_at.values() for end, _ in each)
    pods = (each.pod for each in forecast.engine.cluster.placements.values())
    return any(end.basis in (Basis.DEADLINE, Basis.GRACE_PERIOD) for end in ends) or any(
        pod.uid not in forecast.run_times.expected and not is_tied_to_its_node(pod) for pod in pods
    )


def _can_be_left_out(item: Item) -> bool:
    """Ending a pod costs more than not loading it, and for most servers comes to the same."""
    if item.kind_id != kinds.POD:
        return False
    spec = (pod := item.decode(Pod)).spec
    holds_more = spec.volumes or spec.resource_claims or pod.status.extended_resource_claim_status
    is_server = (owner := pod.metadata.controller) and owner.kind == "ReplicaSet"
    return bool(is_server and spec.node_name and not holds_more and DURATION not in pod.annotations)


class _Wording:
    def __init__(self, forecast: Forecast, best: Forecast) -> None:
        self._forecast, self._best, self._reasons = forecast, best, Reasons(forecast)

    def estimates(self, keys: Collection[str]) -> Estimates:
        forecast, found = self._forecast, Estimates()
        asked = {*filter(forecast.is_asked_for, keys)}
        gangs = defaultdict(list)
        for key in dict.fromkeys([*forecast.waiting, *sorted(asked)]):
            gangs[forecast.gangs.get(key, key)].append(key)
        for members in (each for each in gangs.values() if not asked.isdisjoint(each)):
            waves = defaultdict(list)
            for key in members:
                waves[start.seconds if (start := forecast.starts.get(key)) else None].append(key)
            for seconds in sorted(waves, key=lambda each: (each is None, each)):
                found.of_pods |= dict.fromkeys(waves[seconds], each := self._of(waves[seconds]))
                if members[0] in forecast.gangs and members[0] not in found.of_gangs:
                    found.of_gangs |= dict.fromkeys(members, each)
        if any(each.outlook is Outlook.STARTS for each in found.of_pods.values()):
            found.notes.append(ASSUMPTIONS)
        if forecast.is_cut_short or self._best.is_cut_short:
            found.notes.append("The forecast reached its time limit. Raise --estimate-seconds.")
        if overdue := some(sorted(forecast.run_times.overdue)):
            found.notes.append(f"These should have ended by now, so have no known end: {overdue}.")
        if unread := some(sorted(forecast.run_times.unreadable)):
            found.notes.append(f"Write {DURATION} like 90s or 1h30m. It was ignored on {unread}.")
        found.notes = [*map(printable, found.notes)]
        return found

    def _of(self, keys: list[str]) -> Estimate:
        """For pods that start together, or not at all."""
        forecast, key = self._forecast, keys[0]
        best = _first_wave(self._best, keys)
        if starts := _first_wave(forecast, keys):
            return self._started(starts, best)
        pod, message = forecast.waiting.get(key), forecast.message(key)
        if pod and forecast.has_expired(pod):
            sooner = ", unless pods end sooner than is known" if best else ""
            return Estimate(outlook=Outlook.EXPIRES, message=f"its Job fails first{sooner}.")
        if forecast.is_cut_short:
            reached = f"not within {span(forecast.time)}" if forecast.time else "not estimated"
            message = f"{reached}, where the forecast reached its limit."
            return Estimate(outlook=Outlook.LIMIT, message=message)
        if not best and (pod is None or all(map(forecast.is_held, keys))):
            message = f"cannot be known, since it waits for more than room: {message}"
            return Estimate(outlook=Outlook.HELD, message=message)
        # In the best case, the pods that it must be near have gone too.
        affinity = pod.spec.affinity if pod and self._best is not forecast else None
        needs_others = affinity and affinity.pod_affinity.required
        if not (best or self._best.is_cut_short or needs_others or self._is_held_at_best(keys)):
            message = f"never on these nodes, whichever pods end: {self._best.message(key)}"
            return Estimate(outlook=Outlook.NEVER, message=message)
        blockers = self._reasons.in_the_way(best) if best else []
        why = f"pods with no known end are in the way. {_HOW}"
        return Estimate(
            outlook=Outlook.UNKNOWN,
            message=f"cannot be known, since {why if best else 'no known end lets it in.'}",
            earliest_seconds=round(best[0].seconds, 3) if best else None,
            in_the_way=blockers[:_FEW],
            pods_in_the_way=len(blockers),
        )

    def _is_held_at_best(self, keys: list[str]) -> bool:
        return all(not self._best.is_asked_for(key) or self._best.is_held(key) for key in keys)

    def _started(self, starts: list[Start], best: list[Start]) -> Estimate:
        seconds, ends = starts[0].seconds, self._reasons.ends(starts)
        is_sooner = best[0].seconds < seconds if best else self._best.is_cut_short and seconds > 0
        last = {end.basis for end in ends if end.seconds == round(seconds, 3)}
        is_latest = is_sooner or bool(seconds and last and last <= _UPPER_BOUNDS)
        blockers = self._reasons.in_the_way(best, starts[0].number) if best and is_sooner else []
        message = f"in {span(seconds)} at the latest" if is_latest else f"in about {span(seconds)}"
        if seconds and not last:
            message += ", when a hold or a minimum run time ends"
        return Estimate(
            outlook=Outlook.STARTS,
            message=f"{message}." if seconds else "now.",
            seconds=round(seconds, 3),
            date=self._forecast.timestamp(seconds - self._forecast.time)
            if self._forecast.epoch
            else None,
            is_latest=is_latest,
            earliest_seconds=round(min(best[0].seconds, seconds), 3) if best else None,
            waits_for=ends[:_FEW],
            ends=len(ends),
            pods_ahead=starts[0].number,
            ahead=self._reasons.ahead(starts)[:_FEW],
            in_the_way=blockers[:_FEW],
            pods_in_the_way=len(blockers),
        )


def _first_wave(forecast: Forecast, keys: list[str]) -> list[Start]:
    starts = sorted(filter(None, map(forecast.starts.get, keys)), key=lambda each: each.number)
    return [each for each in starts if each.seconds == starts[0].seconds]
