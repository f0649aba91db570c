"""Runs the engine over a cluster's objects, from the first arrival to the last decision."""

import asyncio
import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from berth.config.load import Configuration
from berth.engine.decision import Decision
from berth.engine.host import EventRecord
from berth.engine.queue.queued_pod import QueueState
from berth.engine.reports import tables_of
from berth.inputs.inputs import Uncounted
from berth.inputs.item import Item
from berth.inputs.progress import Progress
from berth.inputs.workloads.rollouts import Rollout
from berth.model.meta import ObjectT, Resource
from berth.model.pod import PODS, Pod
from berth.tools.simulate.agenda import Agenda
from berth.tools.simulate.budgets import Budgets
from berth.tools.simulate.drains import Drains
from berth.tools.simulate.evictions import Evictions
from berth.tools.simulate.host import Address, MemoryHost
from berth.tools.simulate.lifetimes import Lifetimes
from berth.tools.simulate.measures import measured_summary
from berth.tools.simulate.meter import Meter
from berth.tools.simulate.notes import plugin_notes, scheduler_notes
from berth.tools.simulate.obstacles import lasting_obstacles
from berth.tools.simulate.outages import lose_nodes, remove_nodes
from berth.tools.simulate.overtime import Overtime
from berth.tools.simulate.report import Fate, Fit, Placement, Preemption, Report
from berth.tools.simulate.rollouts import Rollouts
from berth.tools.simulate.summary import nodes_by_workload, nodes_used, spread_of, waits_of
from berth.tools.simulate.timing import Timing
from berth.tools.simulate.usage import Usage, in_service
from berth.tools.simulate.verdict import judge, problems_in, workloads_of

# With nothing left to happen, how long to go on for retries, and for the longest wait at Permit.
# After that, only the plugins' time-outs are waited for.
_RETRY_HORIZON, _WAIT_HORIZON = 60.0, 20 * 60.0
# After this long with no change, retries thin out, since a deadline may be years away.
_LONG_IDLE = 3600.0
_PINNED = "its template has a nodeName, so no scheduler places it"


class Events(NamedTuple):
    """What happens to the cluster at time 0. Each but the first names nodes."""

    rollouts: Sequence[Rollout] = ()
    removed: Sequence[str] = ()
    lost: Sequence[str] = ()
    drained: Sequence[str] = ()
    upgraded: Sequence[str] = ()


class Simulation(MemoryHost):
    """It keeps the clock. Its parts play the kubelets and the controllers."""

    def __init__(
        self,
        configuration: Configuration,
        items: Sequence[Item],
        *,
        seed: int = 0,
        epoch: float = 0.0,
        progress: Progress | None = None,
        events: Events | None = None,
        timing: Timing | None = None,
    ) -> None:
        super().__init__(configuration, seed=seed, candidates=1)
        self.engine.events.fallback = next(iter(self.engine.profiles.values()))
        self._seed, self.epoch = seed, epoch
        self._progress = progress
        self._agenda = Agenda(self.now)
        self._preemptions: list[Preemption] = []
        self._preemptors: dict[str, str] = {}
        self._notes: list[str] = []
        self._obstacles: dict[str, str] = {}
        self._overtime = Overtime(self.engine)
        self._tried, self._placed_at = 0, 0.0
        #: When a pod last came, got a node or went.
        self.changed_at = 0.0
        for item in items:
            if item.kind != PODS.kind:
                self.load(item)
        events = events or Events()
        leaving, nodes = {*events.removed, *events.lost, *events.drained}, self.engine.cluster.nodes
        serving = [name for name in nodes if name not in leaving and in_service(nodes[name].node)]
        self._usage, self._meter = Usage(self, serving), Meter(self, items, serving)
        budgets = Budgets(self, items)
        self._lifetimes = Lifetimes(
            self, items, self._agenda, timing or Timing(), self._learn, budgets, progress
        )
        self._pods_at_start = {name: len(each.pods) for name, each in nodes.items()}
        self._pods, self._placements = self._lifetimes.pods, self._lifetimes.pods.placements
        self._rollouts = Rollouts(self, self._pods, events.rollouts, self._lifetimes.make)
        self._drains = Drains(self, self._pods, budgets, events.drained, events.upgraded)
        self._evictions = Evictions(self, self._lifetimes, budgets)
        self._agenda.after(0.0, partial(self._take_nodes_away, events))

    async def run(self) -> None:
        await self.run_until(math.inf)
        while self._drains.next_turn():
            self.changed_at = self.time
            await self.run_until(math.inf)
        self.engine.queue.retry_passed_over()
        await self.settle()
        await self._rollouts.diagnose()
        self._obstacles = await lasting_obstacles(self)

    async def run_until(self, moment: float) -> None:
        queue = self.engine.queue
        while True:
            await self._play_the_moment()
            if self.changed_at == self.time:
                self._overtime.reset()
                self._sample()
            is_awaiting = self._agenda.awaited or self._lifetimes.awaited or self._pods.has_held
            has_events = self._agenda.next_time < math.inf
            if not (queue.entries or is_awaiting or self._evictions.is_under_way):
                return
            if self._evictions.is_circling and not has_events:
                return
            due = self.engine.next_deadline()
            horizon = _WAIT_HORIZON if queue.sizes[QueueState.IN_FLIGHT] else _RETRY_HORIZON
            idle = self.time - self.changed_at
            if not has_events and due > self.changed_at + horizon:
                due = self._overtime.next_time(self.time, idle)
            else:
                due = max(due, self.time + idle / 50) if idle > _LONG_IDLE else due
                due = min(due, self._agenda.next_time, self._meter.next_reading)
            due = min(due, self._evictions.next_time(has_other_events=has_events))
            if due > moment or due == math.inf:
                return
            self.time = max(self.time, due)

    async def idle_until(self, moment: float) -> None:
        """After `run`, let the pods that end by then end, and their Jobs go on."""
        while self.changed_at < moment:
            event = min(self._agenda.next_time, self._evictions.next_time(has_other_events=True))
            self.time = max(self.time, min(event, self._meter.next_reading, moment))
            made = self._pods.made
            await self._play_the_moment()
            if self._pods.made > made:
                await self.run_until(moment)
            self._meter.sample()
            self.changed_at = min(self.time, moment)
            self._usage.sample(self.changed_at, len(self.engine.queue.entries))
        if self._evictions.close():
            ended_at = self.changed_at
            await self._play_the_moment()
            self.changed_at = ended_at
            self._usage.sample(ended_at, len(self.engine.queue.entries))

    def report(self, notes: Iterable[str] = (), uncounted: Iterable[Uncounted] = ()) -> Report:
        cluster, nodes = self.engine.cluster, self._usage.nodes()
        for node in nodes:
            node.pods_at_start = self._pods_at_start.get(node.name, 0)
        placements, everyone = list(self._pods.asked_for.values()), self._placements.values()
        self._explain_the_silent()
        for each in self._preemptions:
            replaced = [self._placements[key] for key in each.victims if key in self._placements]
            each.replacements = {p.pod: p.node for p in replaced if p.fate is not Fate.PREEMPTED}
        summary = measured_summary()(
            pods=len(placements),
            placed=sum(each.node is not None for each in placements),
            pending=sum(each.fate is Fate.PENDING for each in placements),
            refused=sum(each.fate is Fate.REFUSED for each in placements),
            preempted=sum(len(each.victims) for each in self._preemptions),
            nodes=len(nodes),
            nodes_used=nodes_used(cluster),
            makespan=max(self._placed_at, self._lifetimes.makespan),
            utilisation=self._usage.utilisation(nodes),
            waits=waits_of(placements),
            **self._meter.results(self.changed_at),
        )
        desired = self._rollouts.desired()
        on_nodes = nodes_by_workload(cluster, everyone, desired)
        report = Report(
            placements,
            summary,
            nodes,
            spread_of(cluster, on_nodes),
            self._preemptions,
            self._usage.timeline(),
            [
                *notes,
                *self._notes,
                *self._meter.notes,
                *self._lifetimes.jobs.notes(),
                *plugin_notes(self),
                *scheduler_notes(self, self._pods.schedulers, self._lifetimes.schedulers),
            ],
            self._seed,
            tables=tables_of(self.engine, self.plugin_failed),
            workloads=workloads_of(everyone, {k: v.total() for k, v in on_nodes.items()}, desired),
            rollouts=self._rollouts.states(),
            drains=self._drains.results(),
            moves=self._evictions.moves,
            uncounted=list(uncounted),
        )
        report.problems = problems_in(
            report, everyone, self._lifetimes.were_pending, self._obstacles
        )
        judge(report, ())
        return report

    async def fit(self, workload: str, replicas: Iterator[list[Item]]) -> Fit:
        """Add replicas, with time stopped and no preemption, until one finds no node."""
        self._placements.clear()
        for entry in list(self.engine.queue.entries.values()):
            self._pods.delete(entry.pod.namespace, entry.pod.name)
        # A rollout, or a Job's further completions, have taken some of the names.
        new = (each for each in replicas if not self.manifest(Address(*each[-1].identity)))
        for fitted, (*others, item) in enumerate(new):
            self._pods.prepare_for(others)
            manifest = item.manifest()
            manifest["spec"]["preemptionPolicy"] = "Never"
            self._lifetimes.make(Item.of(manifest, item.origin))
            await self.settle()
            placement = self._placements.get(item.key) or Placement(item.key, message=_PINNED)
            if placement.node is None:
                self._explain_the_silent()
                message = placement.message.partition(" preemption:")[0]
                return Fit(workload, fitted, message, self.changed_at)
        raise AssertionError("there is always another replica")

    def decided(self, decision: Decision) -> None:
        pod = decision.pod
        if decision.victims:
            keys = [victim.key for victim in decision.victims]
            self._preemptions.append(Preemption(self.time, pod.key, decision.nominated_node, keys))
            self._preemptors.update({victim.uid: pod.key for victim in decision.victims})
        if decision.abandoned or (placement := self._placements.get(pod.key)) is None:
            return
        if self._progress:
            self._tried += not placement.attempts
            self._progress(f"Placing {len(self._placements):,} pods", self._tried)
        placement.attempts += 1
        self._overtime.note(pod.uid, placement.message, decision.message)
        placement.message = decision.message
        if decision.node is not None:
            placement.node, placement.fate = decision.node, Fate.RUNNING
            waited = self.time - placement.arrived_at
            placement.waited = waited and round(waited, 3)
            bound = self.engine.cluster.placements[pod.uid].pod
            if bound.spec.resource_claims or bound.status.extended_resource_claim_status:
                placement.devices = self._pods.controllers.devices_of(bound)
            self.changed_at = self._placed_at = self.time
            self._lifetimes.start(pod)
            self._evictions.placed(pod, decision.node)

    def announce(self, notice: EventRecord) -> None:
        """Only warnings reach the report, and there may be other Events for every pod."""
        if notice.type == "Warning":
            super().announce(notice)
        else:
            self._evictions.hear(notice)

    async def bind(self, pod: Pod, node_name: str) -> None:
        await super().bind(pod, node_name)
        if self._evictions.is_on:
            self._evictions.date([pod])

    async def evict(self, pod: Pod) -> None:
        if self._evictions.is_closed:
            await asyncio.Future()
        self._evictions.evict(pod)
        self.changed_at = self.time

    async def delete(self, resource: Resource[ObjectT], item: ObjectT) -> None:
        """A pod takes its whole grace period. Its controller replaces it once it has gone."""
        if not isinstance(item, Pod):
            await super().delete(resource, item)
        elif not item.terminating:
            grace = item.spec.termination_grace_period_seconds
            patch = {"metadata": {"deletionTimestamp": self.timestamp(grace)}}
            await self.patch(resource, item, patch)
            self._agenda.after(grace, partial(self._preempted, item), is_awaited=True)

    def _learn(self, pod: Pod, item: Item) -> None:
        self._meter.learn(pod, item)

    def _sample(self) -> None:
        self._usage.sample(self.time, len(self.engine.queue.entries))
        self._meter.sample()

    def _preempted(self, pod: Pod) -> None:
        self._lifetimes.preempted(pod, self._preemptors.get(pod.uid, "another pod"))

    def _take_nodes_away(self, events: Events) -> None:
        self._rollouts.lose_nodes([*events.removed, *events.lost])
        self._notes += lose_nodes(self, self._pods, events.lost)
        remove_nodes(self, self._pods, events.removed)
        self._drains.start()

    async def _play_the_moment(self) -> None:
        self._meter.publish_if_due()
        has_played = self._agenda.play()
        if self._evictions.play(others_have_happened=has_played) or has_played:
            self.changed_at = self.time
        self._let_controllers_act()
        await self.settle()
        while self._let_controllers_act():
            await self.settle()
        if self._meter.next_reading < math.inf:
            self._meter.sample()

    def _let_controllers_act(self) -> bool:
        has_acted = self._rollouts.step() | self._drains.evict() | self._pods.retry()
        if has_acted:
            self.changed_at = self.time
        return has_acted

    def _explain_the_silent(self) -> None:
        """Give a reason to the pending pods that are gated, or whose attempt has not ended."""
        for entry in self.engine.queue.entries.values():
            placement = self._placements[entry.pod.key]
            if entry.place is QueueState.GATED and (gate := self.engine.queue.hold_on(entry)):
                placement.message = gate.message
            placement.message = placement.message or "its attempt was still waiting at the end"

    async def list(self, resource: Resource[ObjectT]) -> Sequence[ObjectT]:
        made = self._meter.listed(resource)
        return await super().list(resource) if made is None else made
