"""What a tenant is promised. Fields are read loosely, so that a bad one can be reported."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from berth.framework import NAMESPACES, NANO, Cluster, KubeObject, Resource, parse_quantity
from berth_plugins.gangs.terms import MalformedError

WEIGHT = "berth.scheduler/weight"
#: Starts the name of a tenant that is a Queue. No namespace has a slash in its name.
QUEUE_PREFIX = "queue/"


class Quota(KubeObject, frozen=True):
    spec: dict[str, Any] = {}
    status: dict[str, Any] = {}


QUOTAS = Resource("scheduling.x-k8s.io/v1alpha1", "ElasticQuota", "elasticquotas", Quota, True)
QUEUES = Resource(
    "scheduling.volcano.sh/v1beta1", "Queue", "queues", Quota, optional=True, cluster_wide=True
)


class Terms(NamedTuple):
    weight: float = 1.0
    guarantee: Mapping[str, int] = {}
    ceiling: Mapping[str, int] = {}
    parent: str = ""
    is_reclaimable: bool = False
    #: The condition and the message of its pods, if they must wait.
    refusal: tuple[str, str] | None = None
    #: The object that is malformed, if one is.
    culprit: tuple[Resource[Any], KubeObject] | None = None


def read_terms(cluster: Cluster, tenant: str) -> Terms:
    resource: Resource[Any] = QUEUES
    item: KubeObject | None = None
    try:
        if tenant.startswith(QUEUE_PREFIX):
            item = queue = cluster.objects(QUEUES).get(name := tenant.removeprefix(QUEUE_PREFIX))
            if queue is None and name != "default":
                return Terms(refusal=("WaitingForQueue", f"there is no Queue {name!a}. Create it"))
            return _queue_terms(queue) if queue else Terms()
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
    return _consistent(Terms(guarantee=least, ceiling=most, is_reclaimable=True))


def _queue_terms(queue: Quota) -> Terms:
    spec, state = queue.spec, queue.status.get("state") or "Open"
    held = spec.get("guarantee") or {}
    guarantee = _amounts(
        "spec.guarantee.resource", held.get("resource") if isinstance(held, dict) else held
    )
    for name, amount in _amounts("spec.deserved", spec.get("deserved")).items():
        guarantee[name] = max(amount, guarantee.get(name, 0))
    parent = str(spec.get("parent") or "root")
    return _consistent(
        Terms(
            _weight("spec.weight", spec.get("weight", 1)),
            guarantee,
            _amounts("spec.capability", spec.get("capability")),
            "" if parent == "root" else QUEUE_PREFIX + parent,
            spec.get("reclaimable") is not False,
            None if state == "Open" else ("QueueClosed", f"the Queue {queue.name} is not open"),
        )
    )


def _consistent(terms: Terms) -> Terms:
    for name, amount in terms.guarantee.items():
        if amount > terms.ceiling.get(name, amount):
            raise MalformedError(f"the guarantee of {name!a} is above its ceiling. Lower it")
    return terms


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
    amounts = {}
    for name, quantity in (given or {}).items():
        try:
            billionths = parse_quantity(str(quantity))
        except ValueError:
            billionths = -1
        if billionths < 0:
            raise MalformedError(
                f"{field}[{name!a}] is {ascii(quantity)[:40]}. Write it like 2, 500m or 1.5Gi"
            )
        amounts[name] = billionths // (NANO // 1000 if name == "cpu" else NANO)
    return amounts
