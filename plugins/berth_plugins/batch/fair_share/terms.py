"""What a tenant is promised. Fields are read loosely, so that a bad one can be reported."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from berth.framework import Cluster, Pod, Resource
from berth.framework.objects import NAMESPACES, NANO, KubeObject, parse_duration, parse_quantity
from berth_plugins.batch.fair_share.unsupported import (
    KOORDINATOR,
    capacity_ceilings,
    ceiling_rule,
    queue_rule,
    quota_rule,
    value_at,
)
from berth_plugins.batch.gangs.description import MalformedError

WEIGHT = "berth.scheduler/weight"
#: Starts the name of a tenant that is a Queue. No namespace has a slash in its name.
QUEUE_PREFIX = "queue/"
#: The Queue above all others. It limits them together, and is no tenant's parent.
ROOT = QUEUE_PREFIX + "root"
#: The same for KAI's Queues.
KAI_PREFIX = "kai/"
#: The tenant of all the work that Kueue has admitted, which has no terms.
KUEUE = "kueue/admitted"
MIN_RUN_TIME = "berth.scheduler/min-run-time"
NO_QUEUE, UNSUPPORTED = "WaitingForQueue", "UnsupportedRule"
# A quota is read in one go, on the event loop.
_MAX_RESOURCES = 10_000
_MAX_AMOUNT = 2**62
#: KAI's name for a resource, with the usual one and the size of KAI's unit.
_KAI_RESOURCES = {"cpu": ("cpu", 1), "memory": ("memory", 10**6), "gpu": ("nvidia.com/gpu", 1)}
#: A Queue's default priority, and that from which pods are not preemptible.
_KAI_PRIORITY = _KAI_UNPREEMPTIBLE = 100


class Quota(KubeObject, frozen=True):
    spec: dict[str, Any] = {}
    status: dict[str, Any] = {}


QUOTAS = Resource("scheduling.x-k8s.io/v1alpha1", "ElasticQuota", "elasticquotas", Quota, True)
QUEUES = Resource(
    "scheduling.volcano.sh/v1beta1", "Queue", "queues", Quota, optional=True, cluster_wide=True
)
KAI_QUEUES = Resource(
    "scheduling.run.ai/v2", "Queue", "queues", Quota, optional=True, cluster_wide=True
)
LOCAL_QUEUES = Resource(
    "kueue.x-k8s.io/v1beta2",
    "LocalQueue",
    "localqueues",
    KubeObject,
    optional=True,
    auxiliary=True,
    older_versions=("kueue.x-k8s.io/v1beta1",),
)


class Terms(NamedTuple):
    weight: float = 1.0
    guarantee: Mapping[str, int] = {}
    ceiling: Mapping[str, int] = {}
    parent: str = ""
    is_reclaimable: bool = False
    #: The condition and the message of its pods, if they must wait.
    refusal: tuple[str, str] | None = None
    #: The object that is malformed, or has a rule that Berth does not implement.
    culprit: tuple[Resource[Any], KubeObject] | None = None
    #: The part of the guarantee that is never lent.
    reserved: Mapping[str, int] = {}
    #: By a device class's name in quotas, a key of the ceiling that limits its capacity.
    capacity_ceilings: Mapping[str, str] = {}
    #: Among its siblings, the highest goes first.
    priority: int = 0
    #: For how long its pods run before its own may evict them, and before others'. None inherits.
    min_run_seconds: tuple[float | None, float | None] = None, None
    #: The most that its pods which cannot be evicted may hold.
    unpreemptible_ceiling: Mapping[str, int] = {}


def is_queue(tenant: str) -> bool:
    return tenant.startswith((QUEUE_PREFIX, KAI_PREFIX))


def is_unpreemptible(pod: Pod, tenant: str) -> bool:
    """In KAI's Queues such a pod is never evicted, and so may not borrow."""
    if not tenant.startswith(KAI_PREFIX):
        return False
    if (mark := pod.labels.get("kai.scheduler/preemptibility")) in (
        "preemptible",
        "non-preemptible",
    ):
        return mark != "preemptible"
    return pod.spec.priority >= _KAI_UNPREEMPTIBLE


def read_terms(cluster: Cluster, tenant: str) -> Terms:
    resource: Resource[Any] = QUEUES
    item: KubeObject | None = None
    try:
        if tenant.startswith(QUEUE_PREFIX):
            item = queue = cluster.objects(QUEUES).get(name := tenant.removeprefix(QUEUE_PREFIX))
            if queue is None and name not in ("default", "root"):
                return Terms(refusal=(NO_QUEUE, f"there is no Queue {name[:253]!a}. Create it"))
            return _queue_terms(queue) if queue else Terms()
        if tenant.startswith(KAI_PREFIX):
            resource, name = KAI_QUEUES, tenant.removeprefix(KAI_PREFIX)
            item = queue = cluster.objects(KAI_QUEUES).get(name)
            missing = NO_QUEUE, f"KAI has no Queue {name[:253]!a}. Create it"
            return _kai_terms(queue) if queue else Terms(refusal=missing)
        resource, item = NAMESPACES, cluster.objects(NAMESPACES).get(tenant)
        terms = Terms(_weight_of(item) if item else 1.0)
        for number, quota in enumerate(cluster.objects(QUOTAS).in_namespace(tenant)):
            resource, item = QUOTAS, quota
            if number:
                raise MalformedError("the namespace has several ElasticQuotas. Keep one")
            terms = _quota_terms(quota)._replace(weight=terms.weight)
    except MalformedError as error:
        assert item is not None
        message = f"{resource.kind} {item.name}: {error}"
        return Terms(refusal=("InvalidQuota", message), culprit=(resource, item))
    return terms


def _weight_of(namespace: KubeObject) -> float:
    return _weight(f"the annotation {WEIGHT}", namespace.annotations.get(WEIGHT, 1))


def _quota_terms(quota: Quota) -> Terms:
    least, most = (_amounts(f"spec.{field}", quota.spec.get(field)) for field in ("min", "max"))
    is_lent = quota.labels.get(f"{KOORDINATOR}/allow-lent-resource") != "false"
    terms = Terms(
        guarantee=least, ceiling=most, is_reclaimable=True, reserved={} if is_lent else least
    )._replace(min_run_seconds=_min_run_seconds(quota))
    return _checked(terms, QUOTAS, quota, quota_rule(quota))


def _queue_terms(queue: Quota) -> Terms:
    spec, state = queue.spec, queue.status.get("state") or "Open"
    held = spec.get("guarantee") or {}
    reserved = _amounts(
        "spec.guarantee.resource", held.get("resource") if isinstance(held, dict) else held
    )
    guarantee = dict(reserved)
    for name, amount in _amounts("spec.deserved", spec.get("deserved")).items():
        guarantee[name] = max(amount, guarantee.get(name, 0))
    parent = QUEUE_PREFIX + str(spec.get("parent") or "root")
    # Volcano fills in the root's with the sum of its children's.
    if QUEUE_PREFIX + queue.name == ROOT:
        guarantee, reserved = {}, {}
    terms = Terms(
        _weight("spec.weight", spec.get("weight", 1)),
        guarantee,
        _amounts("spec.capability", spec.get("capability")),
        "" if parent == ROOT else parent,
        spec.get("reclaimable") is not False,
        None if state == "Open" else ("QueueClosed", f"the Queue {queue.name} is not open"),
        reserved=reserved,
        priority=_priority(spec.get("priority", 0)),
        min_run_seconds=_min_run_seconds(queue),
    )
    return _checked(terms, QUEUES, queue, queue_rule(queue, spec))


def _kai_terms(queue: Quota) -> Terms:
    spec, guarantee, ceiling, weights = queue.spec, {}, {}, {}
    for key, (name, unit) in _KAI_RESOURCES.items():
        quota, limit, weights[key] = (
            _kai_number(spec, key, field) for field in ("quota", "limit", "overQuotaWeight")
        )
        if quota >= 0:
            guarantee[name] = int(quota * unit)
        # With no limit, a queue gets nothing beyond its quota.
        if (most := limit or quota) >= 0:
            ceiling[name] = int(most * unit)
    parent = spec.get("parentQueue")
    own, others = (
        _seconds(f"spec.{field}", spec.get(field))
        for field in ("preemptMinRuntime", "reclaimMinRuntime")
    )
    terms = Terms(
        min(max(weights["gpu"], 0.001), 1e6),
        guarantee if any(guarantee.values()) else {},
        ceiling,
        f"{KAI_PREFIX}{parent}" if parent else "",
        is_reclaimable=True,
        priority=_priority(spec.get("priority", _KAI_PRIORITY)) - _KAI_PRIORITY,
        min_run_seconds=(own, others),
        unpreemptible_ceiling=guarantee,
    )
    return _checked(terms, KAI_QUEUES, queue, "")


def _kai_number(spec: Mapping[str, Any], key: str, field: str) -> float:
    value = value_at(spec, "resources", key, field) or 0
    if not isinstance(value, int | float) or not (value == -1 or 0 <= value <= 1e12):
        raise MalformedError(
            f"spec.resources.{key}.{field} is {ascii(value)[:40]}. Give a number, or -1 for any"
        )
    return value


def _priority(value: object) -> int:
    if not isinstance(value, int):
        raise MalformedError(f"spec.priority is {ascii(value)[:40]}. Give a whole number")
    return value


def _min_run_seconds(item: Quota) -> tuple[float | None, float | None]:
    seconds = _seconds(f"the annotation {MIN_RUN_TIME}", item.annotations.get(MIN_RUN_TIME))
    return seconds, seconds


def _seconds(field: str, value: object) -> float | None:
    try:
        return None if value is None else parse_duration(str(value)[:40])
    except ValueError:
        raise MalformedError(f"{field} is {ascii(value)[:40]}. Write it like 90s or 10m") from None


def _checked(terms: Terms, resource: Resource[Any], item: Quota, unsupported: str) -> Terms:
    """A rule that Berth does not implement stops new pods. Running ones keep their guarantee."""
    for name, amount in terms.guarantee.items():
        if amount > terms.ceiling.get(name, amount):
            raise MalformedError(f"the guarantee of {name[:317]!a} is above its ceiling. Lower it")
    if (problem := unsupported or ceiling_rule(terms.ceiling)) and not terms.refusal:
        message = f"{resource.kind} {item.name}: {problem}"
        return terms._replace(refusal=(UNSUPPORTED, message), culprit=(resource, item))
    return terms._replace(capacity_ceilings=capacity_ceilings(terms.ceiling))


def _weight(field: str, value: object) -> float:
    try:
        weight = float(str(value))
    except ValueError:
        weight = 0.0
    if not 0.001 <= weight <= 1e6:
        raise MalformedError(f"{field} is {ascii(value)[:40]}. Give a number from 0.001 to 1000000")
    return weight


def _amounts(field: str, given: object) -> dict[str, int]:
    if not isinstance(given, dict | None):
        raise MalformedError(f"{field} is no map of resources. Write it like {{cpu: 2}}")
    if given and len(given) > _MAX_RESOURCES:
        raise MalformedError(f"{field} has too many resources. Keep to {_MAX_RESOURCES:,}")
    amounts: dict[str, int] = {}
    for name, quantity in (given or {}).items():
        try:
            billionths = parse_quantity(str(quantity))
        except ValueError:
            billionths = -1
        if billionths < 0:
            raise MalformedError(
                f"{field}[{name[:317]!a}] is {ascii(quantity)[:40]}. Write it like 2, 500m or 1.5Gi"
            )
        # As a ResourceQuota may spell it.
        plain = name.removeprefix("requests.")
        amount = billionths // (NANO // 1000 if plain == "cpu" else NANO)
        amounts[plain] = min(amount, amounts.get(plain, _MAX_AMOUNT))
    return amounts
