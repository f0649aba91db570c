"""A simulation that notes who starts when, and which pods had to end for that."""

import math
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from berth.config.load import Configuration
from berth.engine.decision import Decision
from berth.engine.reports import reported
from berth.framework.reports import Tables
from berth.inputs.item import Item
from berth.inputs.progress import Progress
from berth.model.pod import Pod
from berth.tools.explain.estimates.report import Basis, End
from berth.tools.explain.estimates.run_times import RunTimes
from berth.tools.simulate.report import Fate
from berth.tools.simulate.scenario import with_idle_movers
from berth.tools.simulate.simulation import Events, Simulation


class _StopError(Exception):
    """The forecast has its answers, or is out of time."""


class Start(NamedTuple):
    pod: Pod
    node: str
    seconds: float
    #: How many pods started before it.
    number: int
    #: What its node had left afterwards, of each resource that it requests.
    spare: dict[str, int]


class Forecast(Simulation):
    def __init__(
        self,
        configuration: Configuration,
        items: Sequence[Item],
        run_times: RunTimes,
        epoch: float,
        events: Events,
        progress: Progress | None,
    ) -> None:
        # With PodMetrics, the clock would stop for a reading of load every 15 s.
        items = [each for each in items if each.kind != "PodMetrics"]
        configuration = with_idle_movers(configuration)
        super().__init__(configuration, items, epoch=epoch, events=events, timing=run_times)
        self.run_times, self._show = run_times, progress
        #: By key, the pods that were waiting at first, with the name of any gang.
        self.waiting: dict[str, Pod] = {}
        self.gangs: dict[str, str] = {}
        #: By key, each pod's first start.
        self.starts: dict[str, Start] = {}
        self.starts_on: dict[str, list[Start]] = defaultdict(list)
        #: By node and by time, in order.
        self.ends_on: dict[str, list[tuple[End, Pod]]] = defaultdict(list)
        self.ends_at: dict[float, list[tuple[End, Pod]]] = defaultdict(list)
        self.is_cut_short = False
        self._conditions: dict[str, str] = {}
        self._has_begun, self._out_of_time_at = False, math.inf
        self._unanswered: set[str] = set()
        self.pod_listeners.append(self._note_end)

    async def play(self, keys: Collection[str], cpu_seconds: float) -> None:
        """Until these pods have started, or nothing more can happen."""
        self._unanswered = set(keys)
        self._out_of_time_at = time.process_time() + cpu_seconds
        try:
            with suppress(_StopError):
                await self.run_until(math.inf)
            if not self.is_cut_short and self._unanswered:
                # A pod that no end has woken still has the message of its first attempt.
                self._out_of_time_at += cpu_seconds
                for uid in list(self.engine.queue.entries):
                    self.engine.queue.retry(uid)
                with suppress(_StopError):
                    await self.run_until(math.inf)
            self._explain_the_silent()
        finally:
            await self.close()

    def message(self, key: str) -> str:
        """Why a pod has no node in the end."""
        placement = self._placements.get(key)
        return placement.message.partition(" preemption:")[0] if placement else ""

    def is_asked_for(self, key: str) -> bool:
        return key in self._placements

    def is_held(self, key: str) -> bool:
        placement = self._placements[key]
        is_untried = placement.fate is Fate.REFUSED or not placement.attempts
        return is_untried or bool(self._conditions.get(key))

    def has_expired(self, pod: Pod) -> bool:
        return bool((job := self._lifetimes.jobs.of(pod)) and job.has_failed)

    def has_known_end(self, pod: Pod) -> bool:
        if pod.terminating:
            return pod.key not in self.run_times.overdue
        job = self._lifetimes.jobs.of(pod)
        has_deadline = pod.spec.active_deadline_seconds or (job and job.fails_at < math.inf)
        return bool(has_deadline) or pod.uid in self.run_times.expected

    def decided(self, decision: Decision) -> None:
        super().decided(decision)
        pod, node = decision.pod, decision.node
        if decision.abandoned or pod.key in self.starts:
            return
        self._conditions[pod.key] = decision.condition
        if node is not None:
            cluster = self.engine.cluster
            row = cluster.nodes[node].row
            spare = {
                name: int(
                    cluster.allocatable(name).values[row] - cluster.requested(name).values[row]
                )
                for name, amount in pod.requests.items()
                if amount
            }
            start = self.starts[pod.key] = Start(pod, node, self.time, len(self.starts), spare)
            self.starts_on[node].append(start)
            self._unanswered.discard(pod.key)

    def _note_end(self, old: Pod | None, new: Pod | None) -> None:
        key = self._evictions.key_at_end(old) if new is None and old is not None else ""
        if key and old is not None and (node := old.spec.node_name):
            basis = self.run_times.basis(old, self.wall_time())
            basis = Basis.PREEMPTION if old.uid in self._preemptors else basis
            end = End(key, node, round(self.time, 3), basis), old
            self.ends_on[node].append(end)
            self.ends_at[self.time].append(end)

    async def _play_the_moment(self) -> None:
        await super()._play_the_moment()
        if not self._unanswered:
            raise _StopError

    def _before_step(self) -> None:
        if not self._has_begun:
            self._has_begun = True
            self.waiting = {e.pod.key: e.pod for e in self.engine.queue.entries.values()}
            self.gangs = dict(reported(self.engine, Tables, _gangs_of, self.plugin_failed))
        if self._show:
            self._show("Estimating start times", len(self.starts))
        if time.process_time() > self._out_of_time_at:
            self.is_cut_short = True
            raise _StopError

    def _learn(self, pod: Pod, item: Item) -> None:
        """Load is not modelled."""

    def _sample(self) -> None:
        """Nothing is measured."""


def _gangs_of(plugin: Tables) -> Iterator[tuple[str, str]]:
    for table in (each for each in plugin.tables() if each.name == "gangs"):
        for row, pods in zip(table.rows, table.waiting, strict=False):
            yield from ((pod.key, f"gang {row['gang']}") for pod in pods)
