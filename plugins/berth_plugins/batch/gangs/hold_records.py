"""Records each of Backfill's holds on a pod that it is for, so that another Berth can resume it."""

from collections import Counter
from math import inf
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from berth.framework import PODS, ApiError, Cluster, Context, Pod
from berth.framework.objects import Model
from berth_plugins.batch.gangs.holds import Hold

CONDITION = "berth.scheduler/HoldingRoom"
# A hold that ends or changes sooner, as while a gang's members come, is not worth a write.
_DELAY_SECONDS = 1.0
_MAX_NODES = 256
_Date = Annotated[int, Meta(ge=0, le=2**37)]


class HoldRecord(Model, frozen=True):
    version: Literal[1]
    #: In seconds since the epoch, when it began and when the room should be free.
    since: _Date
    free_by: _Date | None = None
    #: By resource and node. With none, the holder chooses its nodes again at once.
    amounts: dict[str, dict[str, Annotated[int, Meta(gt=0, le=2**53)]]] = {}

    def fill(self, hold: Hold) -> None:
        hold.since, hold.free_by = self.since, inf if self.free_by is None else self.free_by
        hold.amounts = {"pods": Counter()} | {k: Counter(v) for k, v in self.amounts.items()}


class HoldRecords:
    def __init__(self, cluster: Cluster) -> None:
        #: By UID, the pending pods that came with a record, until it is resumed.
        self.found: dict[str, tuple[Pod, HoldRecord]] = {}
        self._written: dict[str, HoldRecord] = {}
        self._due: dict[str, tuple[Pod, HoldRecord | None]] = {}
        self._is_writing = False
        cluster.follow_pending(self._pending_changed)

    def note(self, context: Context, hold: Hold) -> None:
        # A record does not tell which servers it waits for, and must stay small.
        has_plan = not hold.awaits_servers and len(hold.nodes) <= _MAX_NODES
        amounts = {name: dict(each) for name, each in hold.amounts.items()} if has_plan else {}
        free_by = None if hold.free_by == inf else int(hold.free_by)
        self._write_later(context, hold.bearer, HoldRecord(1, int(hold.since), free_by, amounts))

    def erase(self, context: Context, bearer: Pod) -> None:
        self._write_later(context, bearer, None)

    def _pending_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old is not None:
            self.found.pop(old.uid, None)
        elif new is not None and (shown := new.condition(CONDITION)) and shown.status == "True":
            try:
                record = msgspec.json.decode(shown.message, type=HoldRecord)
            except msgspec.DecodeError:
                return
            self.found[new.uid] = new, record

    def take_found(self) -> list[tuple[Pod, HoldRecord]]:
        """The oldest first."""
        found, self.found = sorted(self.found.values(), key=lambda each: each[1].since), {}
        self._written |= {pod.uid: record for pod, record in found}
        return found

    def _write_later(self, context: Context, pod: Pod, record: HoldRecord | None) -> None:
        if context.is_live:
            self._due[pod.uid] = pod, record
            if not self._is_writing:
                self._is_writing = True
                context.spawn(self._write_all(context))

    async def _write_all(self, context: Context) -> None:
        try:
            while self._due:
                await context.sleep(_DELAY_SECONDS)
                for uid in list(self._due):
                    await self._write(context, *self._due.pop(uid))
        finally:
            self._is_writing = False

    async def _write(self, context: Context, pod: Pod, record: HoldRecord | None) -> None:
        if self._written.get(pod.uid) == record:
            return
        self._written.pop(pod.uid, None)
        if record is not None:
            self._written[pod.uid] = record
        condition = {
            "type": CONDITION,
            "status": str(record is not None),
            "reason": "Backfill" if record else "Released",
            "message": msgspec.json.encode(record).decode() if record else "",
        }
        patch = {"metadata": {"uid": pod.uid}, "status": {"conditions": [condition]}}
        try:
            await context.api.patch(PODS, pod, patch, subresource="status", strategic=True)
        except ApiError as error:
            # The hold works without it. These mean that the pod is gone.
            if error.status not in (404, 409, 422):
                context.log("cannot record held room", str(error), warning=True)
