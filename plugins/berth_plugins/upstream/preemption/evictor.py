"""Deletes victims in the background, while other pods are scheduled."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable
from datetime import UTC, datetime

from berth.framework import PODS, ApiError, Context, Eviction, Pod
from berth_plugins.batch.gangs.pod_groups import PodGroups
from berth_plugins.batch.gangs.subgroups import Rosters

_REASON = "PreemptionByScheduler"
# Half of the writes that may be in flight, so that binds always have room.
_VICTIMS_AT_ONCE = 16
_REMEMBERED_VICTIMS = 10_000
_PAUSE_AFTER_FAILURE = 5.0
_WATCH_LAG_CHECKS, _WATCH_LAG_INTERVAL = 40, 0.05


class EvictionError(Exception):
    pass


class Evictor:
    def __init__(self, context: Context, on_spared: Callable[[Pod], None]) -> None:
        self._context, self._on_spared = context, on_spared
        self._pod_groups = context.cluster.shared(PodGroups)
        # Searches read it, and it must follow the pods from the start.
        context.cluster.shared(Rosters)
        self._turns = asyncio.Semaphore(_VICTIMS_AT_ONCE)
        # For each preemptor whose victims are being deleted: whether an event has tried to wake it.
        self._busy: dict[str, bool] = {}
        # The watch may not show these as terminating yet.
        self._condemned: OrderedDict[str, None] = OrderedDict()

    def holds(self, preemptor: Pod) -> bool:
        """Whether the pod must wait for its evictions. It is woken when they are done."""
        if preemptor.metadata.uid not in self._busy:
            return False
        self._busy[preemptor.uid] = True
        return True

    def is_leaving(self, pod: Pod) -> bool:
        mark = pod.condition("DisruptionTarget") if pod.terminating else None
        was_preempted = mark is not None and (mark.status, mark.reason) == ("True", _REASON)
        return was_preempted or pod.uid in self._condemned

    def start(self, preemptor: Pod, eviction: Eviction) -> None:
        self._busy[preemptor.uid] = False
        self._pod_groups.eviction_began(eviction.victims)
        self._context.spawn(self._evict_all(preemptor, eviction))

    async def _evict_all(self, preemptor: Pod, eviction: Eviction) -> None:
        context = self._context
        try:
            outcomes = await asyncio.gather(
                *(self._evict(preemptor, eviction.node_name, each) for each in eviction.victims),
                return_exceptions=True,
            )
            for each in eviction.victims:
                if each.uid not in self._condemned:
                    self._on_spared(each)
            if failures := [each for each in outcomes if isinstance(each, BaseException)]:
                # Trying again at once would only meet the same refusal.
                await context.sleep(_PAUSE_AFTER_FAILURE)
                self._busy[preemptor.uid] = True
                raise failures[0]
            # An attempt before the watch has caught up would fail for nothing.
            for _ in range(_WATCH_LAG_CHECKS):
                if not any(map(self._looks_unharmed, eviction.victims)):
                    break
                await context.sleep(_WATCH_LAG_INTERVAL)
        finally:
            self._pod_groups.eviction_ended(eviction.victims)
            if self._busy.pop(preemptor.uid):
                context.retry(preemptor.uid)

    def _looks_unharmed(self, victim: Pod) -> bool:
        placed = self._context.cluster.placements.get(victim.uid)
        return victim.uid in self._condemned and placed is not None and not placed.pod.terminating

    async def _evict(self, preemptor: Pod, node_name: str, victim: Pod) -> None:
        context = self._context

        def is_due() -> bool:
            """The preemptor may have been deleted, or have lost the node, while this waited."""
            return context.cluster.nominated_node(preemptor.uid) == node_name

        if victim.terminating or not is_due():
            return
        # This takes no turn, so that a gang's members all go before any is placed again.
        if victim.spec.node_name or not context.preempt(victim.uid):
            async with self._turns:
                if not (is_due() and await self._delete(victim)):
                    return
        note = f"Preempted by pod {preemptor.uid} on node {node_name}"
        context.record_event(victim, "Preempted", "Preempting", note, related=preemptor)

    async def _delete(self, victim: Pod) -> bool:
        """False if it had already gone."""
        api, now = self._context.api, datetime.fromtimestamp(self._context.wall_time(), UTC)
        condition = {
            "type": "DisruptionTarget",
            "status": "True",
            "reason": _REASON,
            "message": f"{self._context.scheduler_name}: preempting to accommodate a higher "
            "priority pod",
            "observedGeneration": victim.metadata.generation,
            "lastTransitionTime": now.isoformat(timespec="seconds"),
        }
        patch = {"metadata": {"uid": victim.uid}, "status": {"conditions": [condition]}}
        try:
            await api.patch(PODS, victim, patch, subresource="status", strategic=True)
            await api.delete(PODS, victim)
        except ApiError as error:
            # The last two mean that another pod has taken its name.
            if error.status in (404, 409) or (error.status == 422 and "uid" in str(error).lower()):
                return False
            raise EvictionError(f"could not preempt {victim.key}: {error}") from error
        self._condemned[victim.uid] = None
        if len(self._condemned) > _REMEMBERED_VICTIMS:
            self._condemned.popitem(last=False)
        return True
