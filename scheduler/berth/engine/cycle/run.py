"""Consecutive pods that one compiled call can decide, and what it made of them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from math import inf

import numpy as np
from msgspec import Struct

from berth.engine.cycle import run_kernel
from berth.engine.cycle.filters import Evaluated, decode
from berth.engine.cycle.plan import Plan, Program
from berth.engine.cycle.results import Findings, Placed
from berth.engine.cycle.run_kernel import ANY_ROW
from berth.engine.cycle.scoring import salts_of
from berth.engine.decision import Candidate
from berth.engine.profile.profile import BindingCycle
from berth.engine.profile.stage import Stage
from berth.engine.queue.queued_pod import QueuedPodInfo
from berth.model.interning import Template
from berth.model.pod import Pod
from berth.state.cluster_state import ClusterState
from berth.state.footprint import Footprint
from berth.state.kernel import Ints
from berth.state.store import Column
from berth.state.tally import SumColumn

# Each column is copied, and each pod's part in it worked out.
_MAX_INPUTS = 64
# A pod that is refused for more reasons than this is decided alone.
_MAX_REASONS = 24


class Replicas(Struct, eq=False):
    """What the pods of a run that have one signature share."""

    number: int
    plan: Plan
    params_at: int
    filters: list[Evaluated]
    binding: BindingCycle
    footprint: Footprint
    #: By verdict.
    reasons: dict[int, tuple[str, ...]] = {}


class Run:
    """It is built on the event loop. `decide` touches only the run's own arrays."""

    def __init__(
        self,
        cluster: ClusterState,
        pods: Iterable[QueuedPodInfo],
        seed: int,
        candidates: int,
        only_rows: Sequence[int] = (),
    ) -> None:
        """Takes `pods` up to the first that no plan covers. With `only_rows`, it only filters."""
        self._cluster = cluster
        self._program = Program(cluster)
        self._distinct: list[Replicas] = []
        #: For each member: its place in the queue, the version of it that was read, and its plan.
        self.queued: list[QueuedPodInfo] = []
        self.pods: list[Pod] = []
        self.replicas: list[Replicas] = []
        self._gather(pods)
        if not self.pods:
            return
        self._taken_at, self._version = cluster.store.clock, cluster.signal.version
        self._nodes_at, self._total_nodes = cluster.live.changed_at, len(cluster.nodes)
        lines = [(r.plan.number, r.params_at, r.number, 0, ANY_ROW) for r in self._distinct]
        self._pods = np.array(lines)[[each.number for each in self.replicas]]
        if only_rows:
            self._pods[:, run_kernel.ONLY_ROW] = only_rows[: len(self.pods)]
        else:
            numbers = [each.draw for each in self.queued]
            self._pods[:, run_kernel.SALT] = salts_of(seed, self.pods, numbers)
        self._data, self._footprints = self._program.snapshot(), self._footprint_matrix()
        self._matrices = self._program.matrices()
        scorers = max(len(each.plan.scorers) for each in self._distinct)
        shape = len(self.pods), min(candidates, self._total_nodes), 2 + scorers
        self._best = np.zeros(shape, np.int64)
        self._counts = np.empty((len(self.pods), 1 + 2 * _MAX_REASONS), np.int64)

    def decide(self) -> int:
        """How many of the members it has placed. It releases the GIL."""
        try:
            return run_kernel.decide(
                self._data, *self._matrices, self._footprints, self._pods, self._counts, self._best
            )
        except Exception:
            # The first pod is then decided alone, where a failure is put down to its plugin.
            return 0

    @property
    def has_same_nodes(self) -> bool:
        """Whether each row still holds the node that it held in the snapshot."""
        return self._cluster.live.changed_at == self._nodes_at

    @property
    def is_current(self) -> bool:
        """Whether nothing that it has read has changed since the snapshot."""
        return self._cluster.signal.version == self._version and all(
            column.changed_at <= self._taken_at for column in self._program.inputs
        )

    def rows(self, count: int) -> list[int]:
        chosen: list[int] = self._best[:count, 0, 0].tolist()
        return chosen

    def seconds_by_stage(self) -> Counter[Stage]:
        """In the stages' kernels, for the whole run."""
        spent: Counter[Stage] = Counter()
        times = self._matrices[1][:, run_kernel.NANOSECONDS].tolist()
        for stage, nanoseconds in zip(self._program.stages, times, strict=True):
            spent[stage] += nanoseconds / 1e9
        return spent

    def results(self, count: int, *, in_worker: bool) -> list[Placed]:
        """For the first members. It ends early at one whose plugin cannot word a refusal."""
        counts, best, names = self._counts[:count], self._best[:count], self._cluster.rows.names
        counts = counts[:, : 1 + np.count_nonzero(counts[:, 1:].any(axis=0))].tolist()
        # The best nodes are mostly tied, with each other and with the last pod's.
        lines, each = best[:, :, 1:].reshape(-1, best.shape[2] - 1), best.shape[1]
        plans = self._pods[:count, run_kernel.PLAN].repeat(each)
        is_new = np.ones(len(lines), np.bool_)
        is_new[1:] = (lines[1:] != lines[:-1]).any(axis=1) | (plans[1:] != plans[:-1])
        firsts = zip(np.flatnonzero(is_new).tolist(), lines[is_new, 1:].tolist(), strict=True)
        scores = [
            dict(zip(self.replicas[at // each].plan.scorers, line, strict=False))
            for at, line in firsts
        ]
        candidates = list(
            map(
                Candidate,
                map(names.__getitem__, best[:, :, 0].ravel().tolist()),
                lines[:, 0].tolist(),
                map(scores.__getitem__, (is_new.cumsum() - 1).tolist()),
            )
        )
        results: list[Placed] = []
        last, findings = None, Findings()
        for at, replicas, its_counts in zip(
            range(0, len(candidates), each), self.replicas, counts, strict=False
        ):
            # Plans with no refusals to word can share their findings too.
            now = replicas if len(its_counts) > 1 else replicas.plan, its_counts
            if now != last:
                try:
                    last, findings = now, self._findings(replicas, its_counts, in_worker)
                except Exception:
                    break
            results.append(Placed(candidates[at : at + min(each, its_counts[0])], findings))
        return results

    def _findings(self, replicas: Replicas, counts: list[int], in_worker: bool) -> Findings:
        rejections: dict[str, int] = {}
        for at in range(1, len(counts), 2):
            if verdict := counts[at]:
                if (reasons := replicas.reasons.get(verdict)) is None:
                    rejection = decode(verdict, replicas.filters)
                    reasons = replicas.reasons[verdict] = rejection.status.reasons
                for reason in reasons:
                    rejections[reason] = rejections.get(reason, 0) + counts[at + 1]
        evaluated = replicas.plan.evaluated
        return Findings(self._total_nodes, counts[0], rejections, evaluated, in_worker=in_worker)

    def _gather(self, pods: Iterable[QueuedPodInfo]) -> None:
        cluster, tallies = self._cluster, len(self._cluster.pod_tallies)
        # Only pods that outrank every nominated one need leave no room for them.
        nominated = max((pod.spec.priority for pod, _ in cluster.nominated.values()), default=-inf)
        by_template: dict[Template | None, Replicas] = {}
        for queued in pods if cluster.nodes else ():
            pod, is_last = queued.pod, False
            if queued.fault is not None:
                return
            if (replicas := by_template.get(pod.template)) is None:
                if pod.spec.priority <= nominated or len(self._program.inputs) > _MAX_INPUTS:
                    return
                date, inputs = cluster.store.clock, len(self._program.inputs)
                replicas = self._plan(queued)
                if cluster.store.clock != date and self._was_overwritten(inputs, date):
                    self._abandon(queued)
                    return
                # Earlier pods' footprints would lack a tally that a plugin has just begun.
                is_last = len(cluster.pod_tallies) != tallies
                if replicas is None or (is_last and self.pods):
                    return
                self._distinct.append(replicas)
                if pod.template is not None and queued.profile.signatures.is_shared(pod):
                    by_template[pod.template] = replicas
                is_last |= replicas.footprint.is_news
            self.queued.append(queued)
            self.pods.append(pod)
            self.replicas.append(replicas)
            if is_last:
                return

    def _was_overwritten(self, inputs: int, date: int) -> bool:
        """Whether a plugin has refilled, for a later pod, a column that the members so far read."""
        return any(each.changed_at > date for each in islice(self._program.inputs, inputs))

    def _abandon(self, last: QueuedPodInfo) -> None:
        """The first member is decided alone, with answers that are asked for afresh."""
        for queued in *self.queued, last:
            for stage in *queued.profile.filters, *queued.profile.scorers:
                stage.signal.bump()
        self.queued, self.pods, self.replicas = [], [], []

    def _plan(self, queued: QueuedPodInfo) -> Replicas | None:
        """None for a pod that must be decided alone, which is also where a failure is reported."""
        pod, filters = queued.pod, []
        try:
            if (skipping := queued.profile.skipping(pod)) is None or pod.is_bulky:
                return None
            if (signature := queued.signature).was_refused:
                return None
            for stage, key in signature.filters:
                if not stage.is_compiled:
                    return None
                if (column := (opinion := stage.opinion(key, pod)).column) is not None:
                    filters.append(Evaluated(stage, opinion, column))
            scorers: list[tuple[Stage, Column]] = []
            for stage, key in signature.scorers:
                if not stage.has_opinions:
                    continue
                if not stage.is_compiled:
                    return None
                if (column := stage.opinion(key, pod).column) is not None:
                    scorers.append((stage, column))
            plan, params_at = self._program.add([(f.stage, f.column) for f in filters], scorers)
        except Exception:
            return None
        footprint = Footprint(self._cluster.store, self._cluster.pod_tallies.values(), pod)
        return Replicas(len(self._distinct), plan, params_at, filters, skipping, footprint)

    def _footprint_matrix(self) -> Ints:
        sums = [
            (place, column)
            for column, place in self._program.inputs.items()
            if isinstance(column, SumColumn) and column.reads_pods
        ]
        found = np.zeros((len(self._distinct), self._program.height), np.int64)
        found[:, [place for place, _ in sums]] = [
            [each.footprint.in_column(column) for _, column in sums] for each in self._distinct
        ]
        return found
