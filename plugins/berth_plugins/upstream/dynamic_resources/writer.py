"""Writes to claims. Each names the version that it builds on, so none can land twice or late."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import msgspec

from berth.framework import ApiError, Context, Pod
from berth_plugins.upstream.dynamic_resources.ledger import Ledger
from berth_plugins.upstream.dynamic_resources.model import (
    CLAIMS,
    FINALIZER,
    Allocation,
    Consumer,
    ResourceClaim,
)

_MAX_ROUNDS = 12
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 5.0
# Answers which show that an earlier copy of the same patch can no longer take effect.
_FINAL = (400, 404, 409, 422)

Patch = dict[str, Any]


class ClaimChangedError(Exception):
    """The claim is no longer what the decision took it to be."""


class ClaimWriter:
    def __init__(self, context: Context, ledger: Ledger) -> None:
        self._context = context
        self._ledger = ledger

    async def reserve(
        self,
        claim: ResourceClaim,
        allocation: Allocation,
        pod: Pod,
        is_given_up: Callable[[], bool],
    ) -> None:
        """Give the claim this allocation if it had none, and add the pod to its consumers."""

        def next_patch(current: ResourceClaim) -> Patch | None:
            if is_given_up():
                return None
            status = current.status
            if status.allocation is not None and _place(status.allocation) != _place(allocation):
                raise ClaimChangedError(
                    f"claim {claim.key} got allocated elsewhere in the meantime"
                )
            if status.allocation is not None and current.is_reserved_for(pod.uid):
                return None
            if current.metadata.deletion_timestamp is not None:
                raise _deleted(claim)
            consumers = [*status.reserved_for, Consumer("pods", pod.name, pod.uid)]
            if status.allocation is not None:
                return {"status": {"reservedFor": consumers}}
            if claim.status.allocation is not None:
                raise ClaimChangedError(f"claim {claim.key} got deallocated in the meantime")
            self._ledger.restore()
            for device in [each.device for each in allocation.holdings(claim.uid)]:
                if self._ledger.inventory.is_overdrawn(device):
                    raise ClaimChangedError(
                        f"device {device} went to another claim in the meantime"
                    )
            for result in allocation.devices.results:
                if taint := self._ledger.inventory.taint_against(result):
                    raise ClaimChangedError(
                        f"device {result.device_id} got the taint {taint} in the meantime"
                    )
            if FINALIZER not in current.metadata.finalizers:
                return {"metadata": {"finalizers": [*current.metadata.finalizers, FINALIZER]}}
            now = datetime.fromtimestamp(self._context.wall_time(), UTC)
            dated = msgspec.structs.replace(allocation, allocation_timestamp=f"{now:%FT%TZ}")
            return {"status": {"allocation": dated, "reservedFor": consumers}}

        if not await self._update(claim, next_patch):
            raise _deleted(claim)

    async def unreserve(self, claim: ResourceClaim, uid: str) -> None:
        def next_patch(current: ResourceClaim) -> Patch | None:
            # A later attempt, or another scheduler, may have placed the pod since.
            if uid in self._context.cluster.placements or not current.is_reserved_for(uid):
                return None
            others = [each for each in current.status.reserved_for if each.uid != uid]
            return {"status": {"reservedFor": others or None}}

        await self._update(claim, next_patch)

    async def give_up(self, claim: ResourceClaim, uid: str) -> None:
        """Take the pod from the claim's consumers, and deallocate it if there is no other."""

        def next_patch(current: ResourceClaim) -> Patch | None:
            status = current.status
            if (
                status.allocation != claim.status.allocation
                or uid in self._context.cluster.placements
            ):
                return None
            if others := [each for each in status.reserved_for if each.uid != uid]:
                return {"status": {"reservedFor": others}} if current.is_reserved_for(uid) else None
            return {"status": {"allocation": None, "reservedFor": None, "devices": None}}

        try:
            await self._update(claim, next_patch)
        except ApiError:
            # The claim will not change, so nothing else would wake the pod.
            await self._context.sleep(_LONGEST_PAUSE)
            self._context.retry(uid)
            raise

    async def delete(self, claim: ResourceClaim, uid: str) -> None:
        """kube-controller-manager would keep its finalizer while the pod reserves it."""

        def next_patch(current: ResourceClaim) -> Patch | None:
            finalizers = current.metadata.finalizers
            if FINALIZER not in finalizers or not current.has_no_consumer_but(uid):
                return None
            return {"metadata": {"finalizers": [each for each in finalizers if each != FINALIZER]}}

        await self._update(claim, next_patch)
        try:
            await self._context.api.delete(CLAIMS, claim)
        except ApiError as error:
            if error.status not in (404, 409):
                raise

    async def _update(
        self, claim: ResourceClaim, next_patch: Callable[[ResourceClaim], Patch | None]
    ) -> bool:
        """Patch until there is nothing left to do. False if the claim is gone."""
        rounds = 0
        async with self._ledger.lock(claim):
            while (current := self._ledger.latest(claim)) is not None:
                if (patch := next_patch(current)) is None:
                    return True
                if (rounds := rounds + 1) > _MAX_ROUNDS:
                    raise ApiError(409, f"claim {claim.key} keeps changing as Berth writes to it")
                try:
                    reply = await self._send(current, patch)
                except ApiError as error:
                    if error.status == 404:
                        return False
                    raise
                if reply.uid != claim.uid:
                    return False
                self._ledger.learn(reply)
        return False

    async def _send(self, claim: ResourceClaim, patch: Patch) -> ResourceClaim:
        """The claim after the patch, or after whatever came before it.

        It does not give up while a patch may have landed unseen, since that would free devices
        that the claim holds.
        """
        api, meta = self._context.api, claim.metadata
        known = {"uid": meta.uid, "resourceVersion": meta.resource_version}
        body = msgspec.to_builtins(patch | {"metadata": patch.get("metadata", {}) | known})
        subresource = "status" if "status" in patch else ""
        in_doubt, pause = False, _FIRST_PAUSE
        while True:
            try:
                try:
                    return await api.patch(CLAIMS, claim, body, subresource=subresource)
                except ApiError as error:
                    in_doubt |= error.outcome_unknown and "status" in patch
                    if error.status != 409:
                        raise
                return await api.get(CLAIMS, claim)
            except ApiError as error:
                if not in_doubt or error.status in _FINAL:
                    raise
            await self._context.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)


def _place(allocation: Allocation) -> object:
    """The part that the API server stores just as it was sent."""
    devices = [(r.request, r.driver, r.pool, r.device) for r in allocation.devices.results]
    return devices, allocation.node_selector


def _deleted(claim: ResourceClaim) -> ClaimChangedError:
    return ClaimChangedError(f"claim {claim.key} got deleted in the meantime")
