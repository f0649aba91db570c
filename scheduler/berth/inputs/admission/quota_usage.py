"""What an object takes of a ResourceQuota, as the API server's evaluators measure it."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from berth.inputs import quota_shapes as shapes
from berth.inputs.admission.admit import BETA_CLASS
from berth.model.meta import ObjectMeta
from berth.model.pod import Container, Pod, PodSpec, Resources
from berth.model.quantity import NANO, parse_amount

_COMPUTE = ("cpu", "memory", "ephemeral-storage")
_BY_DEVICE_CLASS = "deviceclass.resource.kubernetes.io/"
_FOR_EXTENDED_RESOURCES = "resource.kubernetes.io/extended-resource-claim"
# A request for all devices is charged the most that a claim can be given.
_MOST_DEVICES = 32


class Usage(NamedTuple):
    #: By the names that quotas use, in billionths.
    amounts: Mapping[str, int]
    #: For each scope that applies to its kind, its values. None stands for being outside it.
    scopes: Mapping[str, tuple[str | None, ...]] = {}
    #: The containers that lack each request or limit which a quota on it makes mandatory.
    unspecified: Mapping[str, list[str]] = {}


def of_pod(pod: Pod, spec: shapes.ChargedSpec) -> Usage:
    """`spec` is the pod's own, with all its limits."""
    amounts = {"pods": NANO, "count/pods": NANO}
    for name, amount in pod.requests.items():
        if name in _COMPUTE or name.startswith("hugepages-"):
            amounts[name] = amounts[f"requests.{name}"] = _billionths(name, amount)
        elif "/" in name and ("kubernetes.io/" not in name or name.startswith(_BY_DEVICE_CLASS)):
            amounts[f"requests.{name}"] = amount * NANO
    limits = _limits(spec)
    amounts |= {f"limits.{n}": _billionths(n, limits[n]) for n in _COMPUTE if n in limits}
    return Usage(amounts, _scopes(spec), _unspecified(spec))


def of_volume_claim(claim: shapes.VolumeClaim, default_class: str = "") -> Usage:
    spec, status = claim.spec, claim.status
    sizes = spec.resources.requests.get("storage", 0), status.allocated_resources.get("storage", 0)
    size = max(parse_amount("storage", each) for each in sizes)
    amounts = {"persistentvolumeclaims": NANO, "requests.storage": size * NANO}
    given = default_class if spec.storage_class_name is None else spec.storage_class_name
    if storage_class := claim.metadata.annotations.get(BETA_CLASS, given):
        prefix = f"{storage_class}.storageclass.storage.k8s.io/"
        amounts |= {prefix + name: amount for name, amount in amounts.items()}
    classes = spec.volume_attributes_class_name, status.current_volume_attributes_class_name
    scopes = {"VolumeAttributesClass": tuple(filter(None, classes)) or (None,)}
    return Usage(amounts | {"count/persistentvolumeclaims": NANO}, scopes)


def of_device_claim(claim: shapes.DeviceClaim, extended_names: Mapping[str, str]) -> Usage:
    """`extended_names` has the extended resource that each device class stands for, if any."""
    devices = Counter[str]()
    for request in claim.spec.devices.requests:
        worst = Counter[str]()
        for ask in filter(None, (request.exactly, *request.first_available)):
            count = _MOST_DEVICES if ask.allocation_mode == "All" else ask.count or 1
            worst |= Counter({ask.device_class_name: count})
        devices += worst
    amounts = Counter({"count/resourceclaims.resource.k8s.io": NANO})
    for name, count in devices.items():
        amounts[f"{name}.deviceclass.resource.k8s.io/devices"] += count * NANO
        # The pod has paid for a claim that was made from its requests.
        if _FOR_EXTENDED_RESOURCES not in claim.metadata.annotations:
            for resource in filter(None, (_BY_DEVICE_CLASS + name, extended_names.get(name))):
                amounts[f"requests.{resource}"] += count * NANO
    return Usage(amounts)


def of_workload(api_version: str, kind: str) -> Usage:
    plural, group = f"{kind.lower()}s", api_version.rpartition("/")[0]
    names = [f"count/{plural}.{group}"] if group else [f"count/{plural}", plural]
    return Usage(dict.fromkeys(names, NANO))


def _billionths(name: str, amount: int) -> int:
    return amount * (NANO // 1000 if name == "cpu" else NANO)


def _limits(spec: shapes.ChargedSpec) -> dict[str, int]:
    """They add up as requests do, but overhead raises only a limit that is set."""
    containers, init_containers = (
        tuple(
            Container(
                resources=Resources(each.resources.limits), restart_policy=each.restart_policy
            )
            for each in listed
        )
        for listed in (spec.containers, spec.init_containers)
    )
    as_requests = PodSpec(containers, init_containers, Resources(spec.resources.limits))
    return {
        name: amount + parse_amount(name, spec.overhead.get(name, 0))
        for name, amount in Pod(ObjectMeta(), as_requests).requests.items()
        if amount
    }


def _scopes(spec: shapes.ChargedSpec) -> dict[str, tuple[str | None, ...]]:
    sized = (spec.resources, *(each.resources for each in spec.containers + spec.init_containers))
    is_sized = any(
        parse_amount(name, quantities.get(name, 0))
        for each in sized
        for quantities in (each.requests, each.limits)
        for name in ("cpu", "memory")
    )
    terms = [
        term
        for rules in (spec.affinity.pod_affinity, spec.affinity.pod_anti_affinity)
        for term in (*rules.required, *(each.pod_affinity_term for each in rules.preferred))
    ]
    within = {
        "Terminating": spec.active_deadline_seconds is not None,
        "NotTerminating": spec.active_deadline_seconds is None,
        "BestEffort": not is_sized,
        "NotBestEffort": is_sized,
        "CrossNamespacePodAffinity": any(
            each.namespaces or each.namespace_selector is not None for each in terms
        ),
    }
    scopes: dict[str, tuple[str | None, ...]] = {name: ("",) for name in within if within[name]}
    return scopes | {"PriorityClass": (spec.priority_class_name or None,)}


def _unspecified(spec: shapes.ChargedSpec) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    if spec.resources.requests or spec.resources.limits:
        return found
    for container in spec.containers + spec.init_containers:
        requests, limits = container.resources.requests, container.resources.limits
        for name in "cpu", "memory":
            for prefix, given in ("", requests), ("requests.", requests), ("limits.", limits):
                if name not in given:
                    found.setdefault(prefix + name, []).append(container.name)
    return found
