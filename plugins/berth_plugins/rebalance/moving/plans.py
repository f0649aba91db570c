"""The RebalancePlans of this scheduler, and the writes to their status."""

from collections.abc import Callable, Collection, Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from berth.framework import ApiError, Context
from berth_plugins.rebalance.objects import PLANS, PlanStatus, RebalancePlan

_PAUSE_SECONDS = 2.0
_NAMES = dict(zip(PlanStatus.__struct_fields__, PlanStatus.__struct_encode_fields__, strict=True))


class Plans:
    def __init__(
        self, context: Context, profiles: Collection[str], on_change: Callable[[], None]
    ) -> None:
        self._context, self._profiles, self._on_change = context, profiles, on_change
        self._watched = context.cluster.objects(PLANS)
        #: By UID, those that this engine has taken up, which it knows better than the watch.
        self.own: dict[str, RebalancePlan] = {}

    def __iter__(self) -> Iterator[RebalancePlan]:
        """The oldest first."""
        watched = (each for each in self._watched if not each.metadata.deletion_timestamp)
        plans = {each.uid: each for each in watched} | self.own
        ours = (each for each in plans.values() if each.spec.scheduler_name in self._profiles)
        return iter(sorted(ours, key=lambda p: (p.metadata.creation_timestamp or "", p.name)))

    async def write(self, uid: str, **changes: Any) -> None:
        """It holds here at once. This waits out an outage, and raises `ApiError` if refused."""
        if (plan := self.own.get(uid)) is None:
            raise ApiError(404, "the plan was deleted")
        self.own[uid] = replace(plan, status=replace(plan.status, **changes))
        self._on_change()
        status = {_NAMES[name]: _whole(value) for name, value in changes.items()}
        patch = {"metadata": {"uid": uid}, "status": status}
        while True:
            try:
                await self._context.api.patch(PLANS, plan, patch, subresource="status")
                return
            except ApiError as error:
                if not (uid in self.own and _passes(error)):
                    raise
            await self._context.sleep(_PAUSE_SECONDS)


def _whole(value: object) -> object:
    """With its defaults, since a merge patch would keep the fields that it leaves out."""
    if isinstance(value, msgspec.Struct):
        names = zip(value.__struct_fields__, value.__struct_encode_fields__, strict=True)
        return {written: _whole(getattr(value, name)) for name, written in names}
    return msgspec.json.decode(msgspec.json.encode(value))


def _passes(error: ApiError) -> bool:
    return error.outcome_unknown or error.status in (401, 429)
