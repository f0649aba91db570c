"""What a tenant is promised. Fields are read loosely, so that a bad one can be reported."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from berth.framework import NANO, KubeObject, Resource, parse_quantity
from berth_plugins.gangs.terms import MalformedError

WEIGHT = "berth.scheduler/weight"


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


def weight_of(namespace: KubeObject) -> float:
    return _weight(f"the annotation {WEIGHT}", namespace.annotations.get(WEIGHT, 1))


def quota_terms(quota: Quota) -> Terms:
    least, most = (_amounts(f"spec.{field}", quota.spec.get(field)) for field in ("min", "max"))
    return _consistent(Terms(guarantee=least, ceiling=most, is_reclaimable=True))


def queue_terms(queue: Quota) -> Terms:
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
            "" if parent == "root" else f"queue/{parent}",
            spec.get("reclaimable") is not False,
            None if state == "Open" else ("QueueClosed", f"queue/{queue.name} is not open"),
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
            billionths = parse_quantity(quantity)
        except ValueError:
            billionths = -1
        if billionths < 0:
            raise MalformedError(
                f"{field}[{name!a}] is {ascii(quantity)[:40]}. Write it like 2, 500m or 1.5Gi"
            )
        amounts[name] = billionths // (NANO // 1000 if name == "cpu" else NANO)
    return amounts
