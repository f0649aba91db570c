"""Sorts pods into sets of replicas that ask for the same things."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from berth.framework import Cluster, Pod, PodSelector
from berth_plugins.common.pod_facts import controller_name
from berth_plugins.hints.live import WORKLOAD_LABELS, replicas_of
from berth_plugins.hints.rules import Rule, Understanding
from berth_plugins.hints.wishes import Source, Wish

T = TypeVar("T")

# By the clock, since one pod may have thousands of labels, or of policies to match.
_TURN_SECONDS = 0.002


@dataclass(eq=False)
class Cohort:
    """A workload has several while a rollout changes its hint or its labels."""

    sample: Pod
    workload: str
    replicas: PodSelector | None
    wishes: tuple[Wish, ...]
    #: UIDs.
    placed: list[str] = field(default_factory=list)
    pending: int = 0
    #: For each wish, once it has been read.
    answers: list[tuple[Wish, Understanding]] = field(default_factory=list)
    #: Those in force.
    rules: tuple[Rule, ...] = ()

    @property
    def namespace(self) -> str:
        return self.sample.namespace

    @property
    def size(self) -> int:
        return len(self.placed) + self.pending


def labelled_name(pod: Pod) -> str:
    labels = pod.metadata.labels
    return next((labels[key] for key in WORKLOAD_LABELS if labels.get(key)), "")


async def paced(items: Iterable[T]) -> AsyncIterator[T]:
    """For a loop over pods or workloads, which must let decisions through."""
    ends = 0.0
    for item in items:
        if time.monotonic() >= ends:
            await asyncio.sleep(0)
            ends = time.monotonic() + _TURN_SECONDS
        yield item


async def gather(
    cluster: Cluster, sources: Sequence[Source], pending: Iterable[Pod] = (), *, everyone: bool
) -> list[Cohort]:
    """Pods that ask for nothing are left out, unless `everyone`. Terminating ones always are."""
    cohorts: dict[object, Cohort] = {}
    by_labels: dict[object, Cohort] = {}

    def cohort_of(pod: Pod) -> Cohort | None:
        wishes = tuple([wish for source in sources for wish in source(pod)])
        if not (wishes or everyone) or pod.terminating:
            return None
        name = labelled_name(pod) or controller_name(pod)
        asker = pod.metadata.namespace, name, wishes
        if (cohort := by_labels.get((asker, pod.label_pairs))) is None:
            replicas = replicas_of(pod)
            cohort = cohorts.setdefault((asker, replicas), Cohort(pod, name, replicas, wishes))
            by_labels[asker, pod.label_pairs] = cohort
        return cohort

    # A pod that a search has lifted off its node still runs there.
    async for pod in paced([*(each.pod for each in cluster.placements.values()), *cluster.evicted]):
        if (found := cohort_of(pod)) is not None:
            found.placed.append(pod.metadata.uid)
    for pod in pending:
        if (found := cohort_of(pod)) is not None:
            found.pending += 1
    return sorted(cohorts.values(), key=lambda each: (each.namespace, each.workload))
