"""Keeps the tenants' debts in a ConfigMap, for the next leader."""

import re
from heapq import nlargest
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from berth.framework import ApiError, Cluster, Context, FieldError, Resource
from berth.framework.objects import KubeObject, Model
from berth_plugins.batch.fair_share.ledger import Ledger
from berth_plugins.batch.fair_share.tenant import Debt

DEFAULT_CONFIG_MAP = "kube-system/berth-debts"
_KEY = "debts.json"
# With these, the text stays below the megabyte that a ConfigMap can hold.
_PERIODS_IN_ALL, _TENANTS = 9000, 1500
_SAVES_A_WINDOW = 60
_ADDRESS = re.compile(r"([a-z0-9][-a-z0-9]{0,62})/([a-z0-9][-a-z0-9.]{0,252})")
_Number = Annotated[float, Meta(ge=-1e12, le=1e12)]


class _Data(Model, frozen=True):
    debts: str = msgspec.field(default="", name=_KEY)


class DebtConfigMap(KubeObject, frozen=True):
    data: _Data = _Data()


class _Saved(Struct):
    version: Literal[1]
    #: By tenant: periods, each with its first and last date and the shortfall's integral over it.
    debts: dict[str, list[tuple[_Number, _Number, _Number]]]


_CONFIG_MAPS = Resource(
    "v1", "ConfigMap", "configmaps", DebtConfigMap, optional=True, auxiliary=True
)


def debt_resources(address: str) -> tuple[Resource[DebtConfigMap], ...]:
    """What to watch for `NAMESPACE/NAME`, or for "". Raises `FieldError`."""
    if not address:
        return ()
    if not (found := _ADDRESS.fullmatch(address)):
        fix = f'Write one such as {DEFAULT_CONFIG_MAP}, or "" for none.'
        raise FieldError("debtConfigMap", f"{address!r} is not NAMESPACE/NAME. {fix}")
    return (_CONFIG_MAPS.named(found[1], found[2]),)


class Debts:
    """Get it from `cluster.shared`. An engine follows the ConfigMap until it leads."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._ledger = cluster, cluster.shared(Ledger)
        self._is_served = self._is_saving = self._leads = self._has_warned = False
        self._saved = msgspec.json.encode(_Saved(1, {})).decode()

    def serve(self, context: Context, resource: Resource[DebtConfigMap]) -> None:
        async def tick() -> None:
            if not self._is_saving:
                # A standby never starts what is spawned.
                self._is_saving = True
                context.spawn(self._save(context, resource))

        if context.is_live and not self._is_served:
            self._is_served = True
            context.every(max(self._ledger.window / _SAVES_A_WINDOW, 1), tick)

    def restore(self, context: Context, item: DebtConfigMap) -> None:
        if self._leads or not item.data.debts:
            return
        try:
            saved = msgspec.json.decode(item.data.debts, type=_Saved)
        except msgspec.DecodeError as error:
            message = f"ConfigMap {item.key} cannot be read ({error}), so debts start at 0."
            context.log("debts not read", message, warning=True)
            return
        ledger, now, date = self._ledger, context.now(), context.wall_time()
        ledger.accrue(at_once=True)
        for tenant in ledger.tenants.values():
            tenant.debt = Debt()
        for name, periods in saved.debts.items():
            # The last leader's clock may have been ahead.
            shift = now - max([date, *(end for _, end, _ in periods)])
            kept = ([a + shift, b + shift, area] for a, b, area in sorted(periods) if a < b)
            ledger.tenant(name).debt = Debt(kept)
        ledger.accrue(at_once=True)
        self._saved = item.data.debts

    async def _save(self, context: Context, resource: Resource[DebtConfigMap]) -> None:
        self._leads = True
        try:
            if (text := self._text(context)) != self._saved:
                await self._write(context, resource, text)
                self._saved, self._has_warned = text, False
        except ApiError as error:
            if not (self._has_warned or error.outcome_unknown or error.status in (409, 429)):
                self._has_warned = True
                message = (
                    f"ConfigMap {'/'.join(resource.only or ())} cannot be written ({error}), so a "
                    "restart clears debts. Create it, and let Berth list, watch and patch it."
                )
                context.log("debts not saved", message, warning=True)
        finally:
            self._is_saving = False

    async def _write(self, context: Context, resource: Resource[DebtConfigMap], text: str) -> None:
        assert resource.only is not None
        (namespace, name), data = resource.only, {"data": {_KEY: text}}
        if (item := self._cluster.objects(resource).get(name, namespace)) is not None:
            await context.api.patch(resource, item, data)
        else:
            metadata = {"namespace": namespace, "name": name}
            await context.api.create(resource, {"metadata": metadata} | data)

    def _text(self, context: Context) -> str:
        self._ledger.accrue(at_once=True)
        shift = context.wall_time() - context.now()
        owed = [each for each in self._ledger.tenants.values() if each.debt.has_history]
        debts = {
            each.name: [
                (round(began + shift, 2), round(end + shift, 2), round(area, 6))
                for began, end, area in each.debt.periods(
                    _PERIODS_IN_ALL // min(len(owed), _TENANTS)
                )
            ]
            for each in nlargest(_TENANTS, owed, key=lambda each: each.debt.value)
        }
        return msgspec.json.encode(_Saved(1, debts)).decode()
