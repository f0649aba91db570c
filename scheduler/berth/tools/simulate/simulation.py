"""Runs the engine over a cluster's objects, from the first arrival to the last decision."""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import count
from typing import NamedTuple

from berth.config.load import Configuration
from berth.engine.decision import Decision
from berth.engine.host import EventRecord
from berth.engine.queue.queued_pod import QueueState
from berth.engine.reports import tables_of
from berth.inputs.inputs import Uncounted
from berth.inputs.item import Item, Manifest
from berth.inputs.progress import REPORT_EVERY, Progress
from berth.inputs.workloads.rollouts import Rollout
from berth.model.meta import ObjectT, Resource
from berth.model.pod import PODS, Pod
from berth.tools.simulate.budgets import Budgets
from berth.tools.simulate.drains import Drains
from berth.tools.simulate.host import Address, MemoryHost, has_finished
from berth.tools.simulate.jobs import Job, Jobs
from berth.tools.simulate.measures import measured_summary
from berth.tools.simulate.meter import Meter
from berth.tools.simulate.notes import plugin_notes
from berth.tools.simulate.outages import lose_nodes, remove_nodes
from berth.tools.simulate.pods import Pods
from berth.tools.simulate.report import Fate, Fit, Placement, Preemption, Report
from berth.tools.simulate.rollouts import Rollouts
from berth.tools.simulate.summary import nodes_by_workload, nodes_used, spread_of, waits_of
from berth.tools.simulate.timing import arrival_of, duration_of, time_to_deadline
from berth.tools.simulate.usage import Usage, in_service
from berth.tools.simulate.verdict import judge, problems_in, workloads_of

# With nothing left to happen, how long to go on for retries, and for the longest wait at Permit.
_RETRY_HORIZON, _WAIT_HORIZON = 60.0, 20 * 60.0
# After this long with no change, retries thin out, since a deadline may be years away.
_LONG_IDLE = 3600.0
# Any date: the virtual clock has none.
_DELETED_AT = "2000-01-01T00:00:00Z"
_JOB_FAILED = "its Job has failed, since evictions count against backoffLimit"
_PINNED = "its template has a nodeName, so no scheduler places it"


class Events(NamedTuple):
    """What happens to the cluster at time 0. Each but the first names nodes."""

    rollouts: Sequence[Rollout] = ()
    removed: Sequence[str] = ()
    lost: Sequence[str] = ()
    drained: Sequence[str] = ()
    upgraded: Sequence[str] = ()


class Simulation(MemoryHost):
    """It keeps the clock and plays the kubelets. Its parts play the controllers."""

    def __init__(
        self,
        configuration: Configuration,
        items: Sequence[Item],
        *,
        seed: int = 0,
        epoch: float = 0.0,
        progress: Progress | None = None,
        events: Events | None = None,
    ) -> None:
        super().__init__(configuration, seed=seed, candidates=1)
        self.engine.events.fallback = next(iter(self.engine.profiles.values()))
        self._seed, self.epoch = seed, epoch
        self._progress = progress
        self._agenda: list[tuple[float, int, Callable[[], object], bool]] = []
        self._serials = count()
        self._durations: dict[str, float] = {}
        self._preemptions: list[Preemption] = []
        self._preemptors: dict[str, str] = {}
        self._to_come = self._tried = self._made = 0
        self._notes: list[str] = []
        self._were_pending: set[str] = set()
        #: The UIDs of the running pods at whose end a followed Job makes another pod.
        self._awaited: set[str] = set()
        self._makespan = 0.0
        #: When a pod last came, got a node or went.
        self.changed_at = 0.0
        for item in items:
            if item.kind != PODS.kind:
                self.load(item)
        events = events or Events()
        leaving, nodes = {*events.removed, *events.lost, *events.drained}, self.engine.cluster.nodes
        serving = [name for name in nodes if name not in leaving and in_service(nodes[name].node)]
        self._usage, self._meter = Usage(self, serving), Meter(self, items, serving)
        self._pods, self._budgets = Pods(self, items, self._is_given_up), Budgets(self, items)
        self._placements = self._pods.placements
        self._add_pods(items)
        self.pod_listeners.append(self._pod_changed)
        self._rollouts = Rollouts(self, self._pods, events.rollouts, self._make)
        self._drains = Drains(self, self._pods, self._budgets, events.drained, events.upgraded)
        self._after(0.0, partial(self._take_nodes_away, events))

    async def run(self) -> None:
        await self.run_until(math.inf)
        while self._drains.next_turn():
            self.changed_at = self.time
            await self.run_until(math.inf)
        self.engine.queue.retry_passed_over()
        await self.settle()
        await self._rollouts.diagnose()

    async def run_until(self, moment: float) -> None:
        queue = self.engine.queue
        while True:
            await self._play_the_moment()
            if self.changed_at == self.time:
                self._usage.sample(self.time, len(queue.entries))
            if not (queue.entries or self._to_come or self._awaited or self._pods.has_held):
                return
            due = self.engine.next_deadline()
            horizon = _WAIT_HORIZON if queue.sizes[QueueState.IN_FLIGHT] else _RETRY_HORIZON
            if self._agenda:
                if (idle := self.time - self.changed_at) > _LONG_IDLE:
                    due = max(due, self.time + idle / 50)
                due = min(due, self._agenda[0][0])
            elif due > self.changed_at + horizon:
                return
            if (due := min(due, self._meter.next_reading)) > moment:
                return
            self.time = max(self.time, due)

    async def idle_until(self, moment: float) -> None:
        """After `run`, let the pods that end by then end, and their Jobs go on."""
        while self.changed_at < moment:
            event = self._agenda[0][0] if self._agenda else math.inf
            self.time = max(self.time, min(event, self._meter.next_reading, moment))
            made = self._made
            await self._play_the_moment()
            if self._made > made:
                await self.run_until(moment)
            self.changed_at = min(self.time, moment)
            self._usage.sample(self.changed_at, len(self.engine.queue.entries))

    def report(self, notes: Iterable[str] = (), uncounted: Iterable[Uncounted] = ()) -> Report:
        cluster, nodes = self.engine.cluster, self._usage.nodes()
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
            makespan=self._makespan,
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
            [*notes, *self._notes, *self._meter.notes, *self._jobs.notes(), *plugin_notes(self)],
            self._seed,
            tables=tables_of(self.engine, self.plugin_failed),
            workloads=workloads_of(everyone, {k: v.total() for k, v in on_nodes.items()}, desired),
            rollouts=self._rollouts.states(),
            drains=self._drains.results(),
            uncounted=list(uncounted),
        )
        report.problems = problems_in(report, everyone, self._were_pending)
        judge(report, ())
        return report

    async def fit(self, workload: str, replicas: Iterator[list[Item]]) -> Fit:
        """Add replicas, with time stopped and no preemption, until one finds no node."""
        self._agenda.clear()
        self._awaited.clear()
        self._placements.clear()
        for entry in list(self.engine.queue.entries.values()):
            self._remove(entry.pod)
        # A rollout, or a Job's further completions, have taken some of the names.
        new = (each for each in replicas if not self.manifest(Address(*each[-1].identity)))
        for fitted, (*others, item) in enumerate(new):
            self._pods.prepare_for(others)
            manifest = item.manifest()
            manifest["spec"]["preemptionPolicy"] = "Never"
            self._make(Item.of(manifest, item.origin))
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
        placement.message = decision.message
        if decision.node is not None:
            placement.node, placement.fate = decision.node, Fate.RUNNING
            waited = self.time - placement.arrived_at
            placement.waited = waited and round(waited, 3)
            bound = self.engine.cluster.placements[pod.uid].pod
            if bound.spec.resource_claims or bound.status.extended_resource_claim_status:
                placement.devices = self._pods.controllers.devices_of(bound)
            self.changed_at = self.time
            self._makespan = max(self._makespan, self.time)
            self._start(pod)

    def announce(self, notice: EventRecord) -> None:
        """Only warnings reach the report, and there may be other Events for every pod."""
        if notice.type == "Warning":
            super().announce(notice)

    async def delete(self, resource: Resource[ObjectT], item: ObjectT) -> None:
        """A pod takes its whole grace period. Its controller replaces it once it has gone."""
        if not isinstance(item, Pod):
            await super().delete(resource, item)
        elif not item.terminating:
            await self.patch(resource, item, {"metadata": {"deletionTimestamp": _DELETED_AT}})
            grace = item.spec.termination_grace_period_seconds
            self._after(grace, partial(self._evicted, item), is_awaited=True)

    def _add_pods(self, items: Sequence[Item]) -> None:
        unfinished, running, pending = [], [], []
        for number, item in enumerate(items):
            if item.kind != PODS.kind:
                unfinished.append(item)
                continue
            if self._progress and number % REPORT_EVERY == 0:
                self._progress("Loading pods", number)
            if has_finished(pod := item.decode(Pod)):
                self.load(item, pod)
                continue
            unfinished.append(item)
            self._learn(pod, item)
            if pod.spec.node_name:
                self.load(item, pod)
                running.append(pod)
            elif not pod.terminating:
                pending.append((pod, item, arrival_of(pod, item)))
        self._budgets.start(pod for pod, _, _ in pending)
        self._jobs = Jobs(self, unfinished)
        for pod in running:
            if not pod.terminating and (job := self._jobs.of(pod)):
                self._jobs.join(job, pod, 0.0, is_followed=pod.key in self._durations)
        for pod, _, arrival in pending:
            self._pods.ask_for(pod, arrival)
            self._were_pending.update([pod.key] if pod.metadata.resource_version else ())
            if job := self._jobs.of(pod):
                self._jobs.join(job, pod, arrival, is_followed=True)
        for job in self._jobs.deadlines():
            self._after(job.fails_at, partial(self._fail, job, "activeDeadlineSeconds"))
        # Only now is the date known, from which their deadlines count.
        for pod in running:
            self._start(pod)
        arrivals = defaultdict(list)
        for pod, item, arrival in sorted(pending, key=lambda each: _age(each[0])):
            arrivals[arrival].append((pod, item))
        for arrival, pods in arrivals.items():
            self._after(arrival, partial(self._arrive, pods), is_awaited=True)

    def _learn(self, pod: Pod, item: Item) -> None:
        if not pod.metadata.annotations:
            return
        self._meter.learn(pod, item)
        if (seconds := duration_of(pod, item)) < math.inf:
            self._durations[pod.key] = seconds

    def _take_nodes_away(self, events: Events) -> None:
        self._rollouts.lose_nodes([*events.removed, *events.lost])
        self._notes += lose_nodes(self, self._pods, events.lost)
        remove_nodes(self, self._pods, events.removed)
        self._drains.start()

    async def _play_the_moment(self) -> None:
        self._meter.publish_if_due()
        while self._agenda and self._agenda[0][0] <= self.time:
            _, _, action, is_awaited = heapq.heappop(self._agenda)
            self._to_come -= is_awaited
            action()
            self.changed_at = self.time
        self._let_controllers_act()
        await self.settle()
        while self._let_controllers_act():
            await self.settle()
        if self.changed_at == self.time or self._meter.next_reading < math.inf:
            self._meter.sample()

    def _let_controllers_act(self) -> bool:
        has_acted = self._rollouts.step() | self._drains.evict() | self._pods.retry()
        if has_acted:
            self.changed_at, self._made = self.time, self._made + 1
        return has_acted

    def _after(
        self, delay: float, action: Callable[[], object], *, is_awaited: bool = False
    ) -> None:
        """The run goes on until an action that `is_awaited`, even with no pod pending."""
        self._to_come += is_awaited
        heapq.heappush(self._agenda, (self.time + delay, next(self._serials), action, is_awaited))

    def _arrive(self, pods: list[tuple[Pod, Item]]) -> None:
        for pod, item in pods:
            if not ((job := self._jobs.of(pod)) and job.has_failed):
                self._pods.create(item, pod)

    def _start(self, pod: Pod) -> None:
        if pod.terminating:
            self._after(pod.spec.termination_grace_period_seconds, partial(self._expire, pod))
            return
        if job := self._jobs.of(pod):
            job.is_followed |= pod.key in self._pods.asked_for
        if not (job or self._durations or pod.spec.active_deadline_seconds):
            return
        duration = self._durations.get(pod.key)
        deadline = time_to_deadline(pod, self.wall_time())
        seconds = deadline if duration is None else min(duration, deadline)
        if seconds < math.inf:
            # With no duration, the deadline is all that is known of how long its work takes.
            succeeds = duration is None or duration <= deadline
            self._after(seconds, partial(self._finish, pod, succeeds=succeeds))
            if job and job.is_followed and (job.unstarted or not succeeds):
                self._jobs.check_size(job)
                self._awaited.add(pod.uid)
        end = min(self.time + seconds, job.fails_at if job else math.inf)
        if end < math.inf and (duration is not None or pod.key in self._placements):
            self._makespan = max(self._makespan, end)

    def _finish(self, pod: Pod, *, succeeds: bool) -> None:
        placed, address = self.engine.cluster.placements.get(pod.uid), Address.in_(PODS, pod)
        if placed is None or placed.pod.terminating or not (manifest := self.manifest(address)):
            return
        if placement := self._placements.get(pod.key):
            placement.fate = Fate.FINISHED
        job = self._jobs.of(pod)
        if succeeds:
            self.amend(address, {"status": {"phase": "Succeeded"}})
            if job:
                self._go_on(job, pod)
            return
        self._remove(pod)
        if job and (seconds := self._jobs.retry_after(job)) is not None:
            self._after(seconds, partial(self._retry, job, manifest), is_awaited=True)
        elif job:
            self._fail(job, "backoffLimit, as their pods ran past their deadlines")

    def _go_on(self, job: Job, done: Pod) -> None:
        for item in self._jobs.succeed(job, done):
            self._make(item)

    def _make(self, item: Item) -> None:
        """A controller makes a new pod."""
        self._learn(pod := item.decode(Pod), item)
        self._made += 1
        if job := self._jobs.of(pod):
            self._jobs.join(job, pod, self.time, is_followed=False)
        if not pod.spec.node_name:
            self._pods.ask_for(pod, self.time)
        self._pods.create(item, pod)
        if pod.spec.node_name:
            self._start(pod)

    def _retry(self, job: Job, failed: Manifest) -> None:
        if not job.has_failed:
            self._pods.replace(failed)

    def _fail(self, job: Job, why: str) -> None:
        for pod in self._jobs.fail(job, why):
            placement = self._placements.get(pod.key)
            if placement and placement.node:
                placement.fate = Fate.FINISHED
            elif placement:
                placement.message = f"its Job failed while it waited. {placement.message}".strip()
            self._remove(pod)

    def _is_given_up(self, evicted: Pod) -> bool:
        """An eviction is a failure to the pod's Job, and one too many ends all its pods."""
        if (job := self._jobs.of(evicted)) is None or self._jobs.survives_eviction(job):
            return False
        for pod in self._jobs.fail(job, "backoffLimit, as their pods were evicted"):
            self._remove(pod)
            self._pods.end(pod, Fate.LOST, _JOB_FAILED)
        return True

    def _remove(self, pod: Pod) -> None:
        self._pods.delete(pod.namespace, pod.name)

    def _expire(self, pod: Pod) -> Manifest | None:
        """A pod's grace period is over. None if it has gone, though another may have its name."""
        manifest = self.manifest(Address.in_(PODS, pod))
        if manifest is None or manifest["metadata"].get("uid", pod.uid) != pod.uid:
            return None
        self._remove(pod)
        return manifest

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if new is None and old is not None:
            self._awaited.discard(old.uid)

    def _evicted(self, pod: Pod) -> None:
        if (manifest := self._expire(pod)) is None:
            return
        node, owner = manifest["spec"].get("nodeName"), pod.metadata.controller
        if owner is None or owner.kind == "Node":
            message = f"preempted by {self._preemptors.get(pod.uid)} on node {node}"
            placement = self._pods.end(pod, Fate.PREEMPTED, message)
        elif self._is_given_up(pod):
            return
        else:
            placement = self._pods.replace(manifest)
        placement.moved_from = node

    def _explain_the_silent(self) -> None:
        """Give a reason to the pending pods that are gated, or whose attempt has not ended."""
        for entry in self.engine.queue.entries.values():
            placement = self._placements[entry.pod.key]
            if entry.place is QueueState.GATED and (gate := self.engine.queue.hold_on(entry)):
                placement.message = gate.message
            placement.message = placement.message or "its attempt was still waiting at the end"


def _age(pod: Pod) -> tuple[bool, str]:
    """The oldest first, and those with no creation time last."""
    created = pod.metadata.creation_timestamp
    return not created, created or ""
