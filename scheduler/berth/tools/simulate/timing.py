"""When a pod arrives, how long it runs, and how fast its use changes."""

import math
from contextlib import suppress
from datetime import datetime

from berth.inputs.item import Item
from berth.model.duration import MAX_SECONDS, parse_duration
from berth.model.pod import Pod
from berth.state.pod_table import NOT_STARTED, start_time

ARRIVAL = "berth.scheduler/arrival"
DURATION = "berth.scheduler/duration"
USE_STEP = "berth.scheduler/use-step"


class Timing:
    """As a pod's annotations say. Each `now` is a date, and infinity is for ever."""

    has_ends = True

    def arrival(self, pod: Pod, item: Item) -> float:
        return _seconds(pod, item, ARRIVAL, 0.0)

    def duration(self, pod: Pod, item: Item) -> float:
        return _seconds(pod, item, DURATION, math.inf)

    def time_left(self, pod: Pod, duration: float, now: float) -> float:
        return max(0.0, duration - time_spent(pod, now))

    def grace_left(self, pod: Pod, now: float) -> float:
        return max(0.0, min(time_to_deletion(pod, now), pod.spec.termination_grace_period_seconds))


class Endless(Timing):
    """No pod ends by itself."""

    has_ends = False

    def duration(self, pod: Pod, item: Item) -> float:
        return math.inf


def time_spent(pod: Pod, now: float) -> float:
    started = start_time(pod)
    return 0.0 if started == NOT_STARTED else max(0.0, now - started)


def time_to_deletion(pod: Pod, now: float) -> float:
    """A deletionTimestamp is the end of the grace period. Below 0 if that has passed."""
    with suppress(ValueError):
        return datetime.fromisoformat(pod.metadata.deletion_timestamp or "").timestamp() - now
    return math.inf


def time_to_deadline(pod: Pod, now: float) -> float:
    """The kubelet ends a pod `activeDeadlineSeconds` after it started. `now` is a date."""
    if not (seconds := pod.spec.active_deadline_seconds):
        return math.inf
    return min(max(0.0, seconds - time_spent(pod, now)), MAX_SECONDS)


def use_step_of(pod: Pod, item: Item) -> float:
    if (seconds := _seconds(pod, item, USE_STEP, 300.0)) < 1:
        raise item.error(f"metadata.annotations[{USE_STEP}]: it must be at least 1s.")
    return seconds


def _seconds(pod: Pod, item: Item, annotation: str, default: float) -> float:
    if (text := pod.metadata.annotations.get(annotation)) is None:
        return default
    with suppress(ValueError):
        seconds = parse_duration(text if text[-1:].isalpha() else f"{text}s")
        if seconds <= MAX_SECONDS:
            return seconds
    problem = f"{text!r} is not a time of up to 300 years. Write it like 90s or 1h30m."
    raise item.error(f"metadata.annotations[{annotation}]: {problem}")
