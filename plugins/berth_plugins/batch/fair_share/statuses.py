"""Keeps `status.used` of ElasticQuotas and `status.allocated` of Volcano's Queues."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from berth.framework import ApiError, Cluster, Context, Placement, Resource
from berth.framework.objects import NANO, parse_quantity
from berth_plugins.batch.fair_share.ledger import Ledger
from berth_plugins.batch.fair_share.tenant import add
from berth_plugins.batch.fair_share.terms import QUEUE_PREFIX, QUEUES, QUOTAS, ROOT, Quota, Terms
from berth_plugins.batch.gangs.objects import QUEUE_NAME
from berth_plugins.batch.gangs.terms import gang_key

_INTERVAL_SECONDS = 2.0
_WRITES_AT_ONCE = 20
#: How long an object is left alone once another writer, or a refusal, has been met.
_YIELD_SECONDS = 600.0
_ALIASES = (" ", "deviceclass")


class _Use(NamedTuple):
    resource: Resource[Quota]
    item: Quota
    field: str
    amounts: Mapping[str, int]


class Statuses:
    """Get it from `cluster.shared`. Each write names the version that it changes."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._ledger = cluster, cluster.shared(Ledger)
        self._scheduler_names: set[str] = set()
        #: Counts of Berth's pods by namespace, and by UID of others' that may be in a Queue.
        self._namespaces: dict[str, int] = {}
        self._foreign: dict[str, int] = {}
        #: By the object's UID: the version that Berth last changed, and the use that it wrote.
        self._written: dict[str, tuple[str, Mapping[str, int]]] = {}
        self._quiet_until: dict[str, float] = {}
        self._seen: object = None
        self._is_writing = False
        cluster.follow_committed(self._committed)

    def serve(self, context: Context) -> None:
        if context.is_live and not self._scheduler_names:
            context.every(_INTERVAL_SECONDS, partial(self._tick, context))
        self._scheduler_names.add(context.scheduler_name)

    async def _tick(self, context: Context) -> None:
        """A standby never starts what is spawned."""
        tables = self._cluster.objects(QUOTAS), self._cluster.objects(QUEUES)
        self._quiet_until = {u: t for u, t in self._quiet_until.items() if t > context.now()}
        seen = self._ledger.version, len(self._quiet_until), [t.signal.version for t in tables]
        if not self._is_writing and seen != self._seen and any(map(any, tables)):
            self._is_writing, self._seen = True, seen
            context.spawn(self._write(context))

    async def _write(self, context: Context) -> None:
        try:
            uses = list(self._uses())
            written = self._written
            self._written = {u.item.uid: written[u.item.uid] for u in uses if u.item.uid in written}
            turns = {uid: turn for turn, uid in enumerate(written)}
            due = [each for each in uses if self._is_due(each, context)]
            if len(due) > _WRITES_AT_ONCE:
                self._seen = None
            for each in sorted(due, key=lambda u: turns.get(u.item.uid, -1))[:_WRITES_AT_ONCE]:
                await self._patch(context, each)
        finally:
            self._is_writing = False

    def _is_due(self, use: _Use, context: Context) -> bool:
        item, shown = use.item, _amounts_in(use.item.status.get(use.field))
        if item.uid in self._quiet_until:
            return False
        before, written = self._written.get(item.uid, ("", shown))
        # The watch has yet to show the last write.
        if before == item.metadata.resource_version:
            return False
        if shown == use.amounts:
            if written != shown:
                del self._written[item.uid]
            return False
        if written != shown:
            self._leave_alone(context, use, f"another program writes its status.{use.field}")
            return False
        return True

    async def _patch(self, context: Context, use: _Use) -> None:
        item, old = use.item, use.item.status.get(use.field)
        texts: dict[str, Any] = dict.fromkeys(old if isinstance(old, dict) else ())
        texts |= {name: _text(name, amount) for name, amount in use.amounts.items()}
        version = item.metadata.resource_version
        patch = {"metadata": {"resourceVersion": version}, "status": {use.field: texts}}
        try:
            await context.api.patch(use.resource, item, patch, subresource="status")
        except ApiError as error:
            self._seen = None
            if not (error.outcome_unknown or error.status in (401, 409, 429)):
                self._leave_alone(context, use, f"its status cannot be written ({error})")
            elif error.outcome_unknown:
                self._written.pop(item.uid, None)
            return
        # The one that was written longest ago comes first.
        self._written.pop(item.uid, None)
        self._written[item.uid] = version, use.amounts

    def _leave_alone(self, context: Context, use: _Use, cause: str) -> None:
        self._written.pop(use.item.uid, None)
        self._quiet_until[use.item.uid] = context.now() + _YIELD_SECONDS
        message = f"{use.resource.kind} {use.item.key} is left alone for 10 minutes, since {cause}."
        context.log("status not written", message, warning=True)

    def _uses(self) -> Iterator[_Use]:
        """Of the objects that have pods of Berth's, or none. Any writer agrees on none."""
        ledger, ours = self._ledger, self._ours()
        for quota in self._cluster.objects(QUOTAS):
            tenant = ledger.tenant(quota.namespace)
            used = tenant.used + ledger.in_queues.get(quota.namespace, Counter())
            if tenant.name in ours or not used:
                yield _Use(QUOTAS, quota, "used", _shown(used, tenant.terms))
        for queue in self._cluster.objects(QUEUES):
            tenant = ledger.tenant(QUEUE_PREFIX + queue.name)
            used = ledger.in_any_queue if tenant.name == ROOT else tenant.used
            if tenant.name in ours or not used:
                yield _Use(QUEUES, queue, "allocated", _shown(used, tenant.terms))

    def _ours(self) -> set[str]:
        """Namespaces with a pod of Berth's, and Queues whose pods are all Berth's."""
        ledger, placements = self._ledger, self._cluster.placements
        queues = {each for each in ledger.tenants if each.startswith(QUEUE_PREFIX)} | {ROOT}
        for uid in self._foreign.keys() & placements.keys():
            if (tenant := ledger.tenant_of(placements[uid].pod)).name.startswith(QUEUE_PREFIX):
                queues -= {ROOT, *(each.name for each in tenant.path)}
        return queues | self._namespaces.keys()

    def _committed(self, old: Placement | None, new: Placement | None) -> None:
        for each, sign in (old, -1), (new, 1):
            if each is None:
                continue
            if each.pod.spec.scheduler_name in self._scheduler_names:
                add(self._namespaces, {each.pod.namespace: 1}, sign)
            elif QUEUE_NAME in each.pod.annotations or gang_key(each.pod):
                add(self._foreign, {each.pod.uid: 1}, sign)


def _shown(used: Mapping[str, int], terms: Terms) -> dict[str, int]:
    """A device class has several names in the accounts, so only those in the quota are shown."""
    return {
        name: amount
        for name, amount in used.items()
        if name in terms.ceiling or name in terms.guarantee or not any(a in name for a in _ALIASES)
    }


def _text(name: str, amount: int) -> str:
    if name == "cpu":
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    is_bytes = name in ("memory", "ephemeral-storage") or name.startswith("hugepages-")
    for unit, size in (("Gi", 2**30), ("Mi", 2**20)) if is_bytes else ():
        if amount % size == 0:
            return f"{amount // size}{unit}"
    return str(amount)


def _amounts_in(field: object) -> dict[str, int]:
    """Without zeros. What cannot be read is -1."""
    amounts = {}
    for name, quantity in field.items() if isinstance(field, dict) else ():
        amounts[name] = -1
        with suppress(ValueError):
            amounts[name] = parse_quantity(str(quantity)) // (
                NANO // (1000 if name == "cpu" else 1)
            )
    return {name: amount for name, amount in amounts.items() if amount}
