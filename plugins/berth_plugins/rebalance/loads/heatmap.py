"""Each node's load as a draft leaves it, against the thresholds."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from berth.framework import Breach, NodeInfo, Placement, Pod, Rehearsal
from berth_plugins.load.node_facts import capacity_of, disk_pressure_since
from berth_plugins.load.series import CPU, Flags, Floats
from berth_plugins.rebalance.loads.sample import (
    BEGAN,
    MEASURED,
    NEW,
    REST,
    STATE,
    TAKEN,
    THROTTLED,
    USE,
    Loads,
    Sample,
    owner_of,
    requests_of,
)
from berth_plugins.rebalance.names import GoalName
from berth_plugins.rebalance.objects import PLANS, Request

_SURE, _LIKELY = 0, 1
# A move leaves a node this far below a threshold, so that noise does not make it hot at once.
_FILLED_TO = 0.95


class Heatmap:
    """Each sample is replayed with the pods where they are now, so a pod's use follows it.

    A node is hot if it is surely over a limit in every sample. It has room for a pod if it would
    likely be under in every one. So no move makes a node hot, and neither does an estimate.
    Arrays are `[sample, resource, row]`, or the end of that. Resources are CPU and memory.
    """

    def __init__(self, rehearsal: Rehearsal, request: Request, loads: Loads, now: float) -> None:
        self._rehearsal, self._cluster, self._request = rehearsal, rehearsal.cluster, request
        self._loads, self._now = loads, now
        self._samples = _window(loads.samples, now - request.hot_for_seconds)
        self._names = [""] * len(self._cluster.live.values)
        self.size: Floats = np.ones((2, len(self._names)))
        #: By row: it has a recent reading; those are enough to call it hot; Heat refuses it; it
        #: is under disk pressure; and that has lasted.
        flags: Flags = np.zeros((5, len(self._names)), np.bool_)
        self.is_measured, self._is_known, self._is_refused = flags[:3]
        self._is_pressed, self.is_long_pressed = flags[3:]
        self._places: dict[str, int] = {}
        self._load: Floats = np.zeros((2, max(len(self._samples), 1), *self.size.shape))
        self._limits = self._caps = np.full_like(self._load[0], math.inf)

    async def read(self, takes_pods: Callable[[NodeInfo], bool]) -> None:
        """Call it once, first."""
        cluster, refused = self._cluster, set(self._loads.refused)
        pressed_by = self._now - self._request.thresholds.disk_pressure_seconds
        for name, node in cluster.nodes.items():
            self._names[node.row], self._is_refused[node.row] = name, name in refused
            if (since := disk_pressure_since(node.node)) is not None:
                self._is_pressed[node.row] = True
                self.is_long_pressed[node.row] = since <= pressed_by
        if not (self._samples and self._samples[-1].nodes.places):
            return
        self._read_nodes()
        self._counts_in_mean = self.is_measured.copy()
        self._counts_in_mean[[n.row for n in cluster.nodes.values() if not takes_pods(n)]] = False
        await self._read_pods()
        # Pods' readings may be older than their node's, which has the last word on its heat.
        self._load[_SURE] = np.minimum(self._load[_SURE], self._readings[..., USE].mT.round())
        self._at_first = self._load[_LIKELY].copy()
        self.set_limits()
        cluster.follow_placed(self._placed_changed)

    def set_limits(self) -> None:
        """The mean is of all nodes that take pods, so no move among them changes it."""
        if not self.is_measured.any():
            return
        asked, rows = self._request.thresholds, self._counts_in_mean
        self.mean = self._load[_LIKELY][..., rows].sum(-1) / self.size[:, rows].sum(-1).clip(1)
        margins = [each or math.inf for each in (asked.cpu_above_mean, asked.memory_above_mean)]
        even, fixed = self.mean + np.divide(margins, 100), np.divide([asked.cpu, asked.memory], 100)
        # No reading says how much a throttled node must shed, so it is a share of what it uses.
        over = self._readings[..., THROTTLED].clip(0, 1) - asked.throttling / 100
        eased = np.where(over > 0, self._readings[..., CPU] * (1 - over), math.inf)
        self._limits, self._caps = (
            np.where(self.is_measured, np.minimum(even, each)[..., None] * self.size, math.inf)
            for each in (fixed, fixed * _FILLED_TO)
        )
        for each in self._limits, self._caps:
            each[:, CPU] = np.minimum(each[:, CPU], eased)

    def hot(self) -> Flags:
        """By resource and row."""
        is_hot: Flags = (self._load[_SURE] > self._limits).all(axis=0) & self._is_known
        return is_hot

    def excess(self, row: int) -> Floats:
        """By resource, how far it is over its limit on the whole, or below 0."""
        over: Floats = (self._load[_SURE, ..., row] - self._limits[..., row]).mean(axis=0)
        return over

    def shares(self) -> Floats:
        """By resource and row, the mean use from 0 to 1."""
        shares: Floats = self._load[_LIKELY].mean(axis=0) / self.size
        return shares

    def use_of(self, pod: Pod) -> Floats | None:
        """By resource, its mean use. None unless each sample has a reading of it."""
        place = self._places.get(pod.metadata.uid)
        if place is None or not self._has_readings[place]:
            return None
        use: Floats = self._uses[place, _SURE].mean(axis=0)
        return use

    def throttling(self, row: int) -> float:
        return float(self._readings[:, row, THROTTLED].mean())

    def would_overheat(self, pod: Pod) -> Flags:
        """By row, for a pod that is on no node. It may always go back to what it had."""
        if (place := self._places.get(pod.metadata.uid)) is None:
            return np.array(self._is_pressed)
        use, load = self._uses[place, _LIKELY, ..., None], self._load[_LIKELY]
        is_over: Flags = (load + use > self._caps).any(axis=(0, 1)) | self._is_pressed
        row = self._cluster.nodes[pod.spec.node_name].row
        most = np.maximum(self._caps[..., row], self._at_first[..., row])
        is_over[row] = (load[..., row] + use[..., 0] > most).any()
        return is_over

    def breaches(self, pod: Pod, left: NodeInfo) -> list[Breach]:
        """For a pod that was lifted off `left`. A drain makes a node hot if it has to."""
        is_hard = self._request.goal is not GoalName.DRAIN
        rules = [("Heat's filter", True, self._is_refused)] if self._loads.refused else []
        if self._places or self._is_pressed.any():
            rules.append(("the thresholds on load", is_hard, self.would_overheat(pod)))
        found = [Breach(rule, hard, rows.astype(np.int64)) for rule, hard, rows in rules]
        for each in found:
            each.amounts[left.row] = 0
        return found

    def overheated(self, destinations: Sequence[str]) -> str:
        """Why moves that have been played should not be made after all, or ""."""
        if not self._places or self._request.goal is GoalName.DRAIN:
            return ""
        load = self._load[_LIKELY]
        is_over = ((load - np.maximum(self._limits, self._at_first)).mean(axis=0) > 0).any(axis=0)
        found = (name for name in destinations if is_over[self._cluster.nodes[name].row])
        return next((f"{name} would become hot" for name in found), "")

    def _read_nodes(self) -> None:
        nodes, names = self._cluster.nodes, self._names
        readings = np.array([each.nodes[names] for each in self._samples])
        is_there = ~np.isnan(readings[..., TAKEN])
        self.is_measured[:], seconds = is_there[-1], self._request.hot_for_seconds
        # A source that has stalled repeats one reading, which may be of a spike.
        span = readings[-1, :, TAKEN] - readings[0, :, TAKEN]
        has_lasted = self._samples[0].at <= self._now - seconds or not seconds
        self._is_known[:] = is_there.all(axis=0) & (span >= seconds / 2) & has_lasted
        for plan in (e for e in self._cluster.objects(PLANS) if e.has_ended and not seconds):
            # One sample cannot tell which pods have just left. Such a reading still shows them.
            ended_at = plan.status.keep_empty_until - plan.spec.request.keep_empty_seconds
            for node in filter(None, (nodes.get(each.source) for each in plan.course.moves)):
                self._is_known[node.row] &= readings[-1, node.row, BEGAN] >= ended_at
        self._readings = np.nan_to_num(np.where(is_there[..., None], readings, readings[-1]))
        self._load[:] = self._readings[..., REST].mT.round()
        for row in np.flatnonzero(self.is_measured).tolist():
            self.size[:, row] = [*capacity_of(nodes[names[row]].node).values()]

    async def _read_pods(self) -> None:
        cluster, samples = self._cluster, self._samples
        everyone = {**cluster.nominated, **cluster.placements}.values()
        placed = [e for e in everyone if not e.pod.terminating and e.node_name in cluster.nodes]
        await self._rehearsal.give_way()
        uids = [each.pod.metadata.uid for each in placed]
        rows = np.nan_to_num(np.stack([each.pods[uids] for each in samples], axis=1))
        use, states = rows[..., USE], rows[..., STATE]
        uses = np.stack([use * (states != NEW)[..., None], use], axis=1)
        for place in np.flatnonzero((states == NEW).any(axis=1)).tolist():
            is_new = states[place] == NEW
            guess = self._guess(placed[place].pod, use[place, ~is_new])
            uses[place, _LIKELY, is_new] = np.maximum(use[place, is_new], guess)
            await self._rehearsal.give_way()
        # Whole numbers add up exactly, so a rollback leaves no trace.
        self._uses, self._has_readings = uses.round(), (states == MEASURED).all(axis=1)
        self._places = dict(zip(uids, range(len(uids)), strict=True))
        await self._rehearsal.give_way()
        on_rows = np.array([cluster.nodes[each.node_name].row for each in placed], np.intp)
        for kind in np.ndindex(self._load.shape[:-1]):
            self._load[kind] += np.bincount(on_rows, self._uses[:, *kind], len(self._names))

    def _guess(self, pod: Pod, later: Floats) -> Floats:
        """For the samples that are too early to show it."""
        if later.size:
            return np.asarray(later.mean(axis=0))
        owner = owner_of(pod)
        known = [each.busiest[owner] for each in self._samples if owner in each.busiest]
        return np.asarray(np.mean(known or [requests_of(pod)], axis=0))

    def _placed_changed(self, old: Placement | None, new: Placement | None) -> None:
        for each, sign in (old, -1), (new, 1):
            if each and (place := self._places.get(each.pod.metadata.uid)) is not None:
                self._load[..., self._cluster.nodes[each.node_name].row] += sign * self._uses[place]


def _window(samples: Sequence[Sample], since: float) -> Sequence[Sample]:
    """From the last one that is that old."""
    return samples[max((n for n, each in enumerate(samples) if each.at <= since), default=0) :]
