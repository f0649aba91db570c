"""Whether its tenant's terms, and what is set aside for others, let a pod run."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from berth.framework import Cluster, Pod, Status
from berth.framework.objects import format_amount
from berth_plugins.batch.fair_share.ledger import Ledger
from berth_plugins.batch.fair_share.tenant import Tenant
from berth_plugins.batch.fair_share.terms import (
    KUEUE,
    QUEUE_PREFIX,
    QUOTAS,
    ROOT,
    UNSUPPORTED,
    Terms,
    is_queue,
    is_unpreemptible,
)
from berth_plugins.batch.fair_share.unsupported import KOORDINATOR

OVER_QUOTA = "OverQuota"
QUOTA_NAME = f"{KOORDINATOR}/name"
#: Amounts that are not in use, and count against a ceiling all the same.
Kept = Sequence[Mapping[str, int]]


class Limit(NamedTuple):
    name: str
    terms: Terms
    #: Their sum counts against the ceiling.
    accounts: list[Counter[str]]


def limits_on(ledger: Ledger, tenant: str, namespace: str) -> Iterator[Limit]:
    """A namespace's ceiling covers all its pods, or joining a Queue would be a way around it."""
    if tenant.startswith(QUEUE_PREFIX):
        yield Limit(ROOT, ledger.root, [ledger.in_any_queue])
    if is_queue(tenant):
        yield from (
            Limit(each.name, each.terms, [each.used]) for each in ledger.tenant(tenant).path
        )
    if tenant == namespace or (tenant != KUEUE and ledger.has_quota(namespace)):
        own = ledger.tenant(namespace)
        yield Limit(own.name, own.terms, [own.used, ledger.in_queues.get(namespace, Counter())])


def is_under(ledger: Ledger, limit: str, tenant: str, namespace: str) -> bool:
    """Whether such a pod counts against the limit of that name."""
    if limit == ROOT:
        return tenant.startswith(QUEUE_PREFIX)
    if not is_queue(limit):
        return namespace == limit and tenant != KUEUE
    return tenant == limit or any(each.name == limit for each in ledger.tenant(tenant).path)


def promised_under(ledger: Ledger, limit: Limit, pod: Pod) -> list[Mapping[str, int]]:
    """The quota of nominated pods, which only their own tenant's more urgent pods may take."""
    own, priority = ledger.name_of(pod) if ledger.promised else "", pod.spec.priority
    return [
        amounts
        for each, amounts in ledger.promised_to_others(pod)
        if (each.tenant != own or each.priority >= priority)
        and is_under(ledger, limit.name, each.tenant, each.namespace)
    ]


def excess(limit: Limit, wanted: Mapping[str, int], kept: Kept = ()) -> dict[str, int]:
    """By how much each resource would pass the ceiling."""
    ceiling, accounts = limit.terms.ceiling, [*limit.accounts, *kept]
    return {
        name: over
        for name, amount in wanted.items()
        if name in ceiling
        and (over := sum([each.get(name, 0) for each in accounts]) + amount - ceiling[name]) > 0
    }


def over_ceiling(limit: Limit, resource: str) -> str:
    most = format_amount(resource, limit.terms.ceiling[resource])
    return f"{limit.name} would pass its ceiling of {most} {resource}"


def limits_capacity(limit: Limit, wanted: Mapping[str, int]) -> Status | None:
    for name in wanted if limit.terms.capacity_ceilings else ():
        if key := limit.terms.capacity_ceilings.get(name):
            message = (
                f"{limit.name} limits {key}, and Berth counts devices, not their capacity. "
                f"Limit {name} in its place"
            )
            return Status.waiting(UNSUPPORTED, message)
    return None


def borrows_for_good(ledger: Ledger, pod: Pod, wanted: Mapping[str, int]) -> Status | None:
    own = ledger.tenant_of(pod)
    for each in own.path if is_unpreemptible(pod, own.name) else ():
        terms = Terms(ceiling=each.terms.unpreemptible_ceiling)
        for name in excess(Limit(each.name, terms, [each.unpreemptible]), wanted):
            most = format_amount(name, terms.ceiling[name])
            message = f"{each.name} would pass its quota of {most} {name} for non-preemptible pods"
            return Status.waiting(OVER_QUOTA, message)
    return None


def names_another_quota(cluster: Cluster, pod: Pod) -> Status | None:
    name = pod.labels.get(QUOTA_NAME, "")
    # Koordinator's own quotas are for the pods that have none.
    if name == "" or name.startswith("koordinator-"):
        return None
    if cluster.objects(QUOTAS).get(name, pod.namespace) is not None:
        return None
    message = (
        f"the label {QUOTA_NAME} names a quota outside the pod's namespace, which Berth "
        "cannot charge. Remove it, and give the namespace an ElasticQuota"
    )
    return Status.waiting(UNSUPPORTED, message)


def takes_reserved(ledger: Ledger, pod: Pod, wanted: Mapping[str, int]) -> Status | None:
    """A pod within its own guarantee may, as the owner can reclaim from whoever has too much."""
    own, reservers = ledger.tenant_of(pod), ledger.reservers.values()
    for name in sorted({n for each in reservers for n in wanted.keys() & each.terms.reserved}):
        amount = wanted[name]
        if own.used[name] + amount <= own.terms.guarantee.get(name, 0):
            continue
        unused = _unused(ledger, own, name, amount)
        if unused and ledger.in_use[name] + amount + unused > ledger.total_of(name):
            # More nodes would help, so autoscalers must see an unschedulable pod.
            return Status.unresolvable(
                f"the last {format_amount(name, unused)} {name} are reserved for other tenants"
            )
    return None


def _unused(ledger: Ledger, own: Tenant, name: str, amount: int) -> int:
    """What would be reserved and unused, with the pod running. A parent's covers its child's."""
    tenants = {ancestor for each in ledger.reservers.values() for ancestor in each.path}
    below: Counter[str] = Counter()
    for each in sorted(tenants, key=lambda each: -len(each.path)):
        used = each.used[name] + amount * (each in own.path)
        below[each.terms.parent] += max(each.terms.reserved.get(name, 0) - used, below[each.name])
    return below[""]
