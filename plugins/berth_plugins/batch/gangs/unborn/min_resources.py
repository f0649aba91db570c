"""What a PodGroup says that all its members will ask for."""

from collections import Counter
from collections.abc import Iterable, Mapping

from berth.framework import Pod
from berth.framework.objects import parse_amount
from berth_plugins.batch.gangs.description import MalformedError
from berth_plugins.batch.gangs.objects import PodGroup

_MAX_NAMES = 100


def min_resources(group: PodGroup) -> Counter[str]:
    """By the names that nodes use, since Volcano writes a quota's. Raises `MalformedError`."""
    if len(given := group.spec.min_resources) > _MAX_NAMES:
        raise MalformedError(f"spec.minResources is too long. Keep to {_MAX_NAMES} resources")
    amounts = Counter[str]()
    for key, quantity in given.items():
        name = "pods" if key == "count/pods" else key.removeprefix("requests.")
        if not _is_on_nodes(name):
            continue
        try:
            amount = parse_amount(name, str(quantity))
        except ValueError:
            amount = -1
        if amount < 0:
            field, value = f"spec.minResources[{key[:253]}]", ascii(quantity)[:40]
            raise MalformedError(f"{field} is {value}. Give a quantity such as 2, 500m or 1.5Gi")
        amounts[name] = max(amounts[name], amount)
    return +amounts


def asked_by(pods: Iterable[Pod]) -> Counter[str]:
    total = Counter[str]()
    for pod in pods:
        total.update(pod.requests)
        total["pods"] += 1
    return total


def fewest_for(amounts: Mapping[str, int], pods: Iterable[Pod]) -> int:
    """No fewer of these pods ask for so much. Together they do."""
    each, fewest = [{**pod.requests, "pods": 1} for pod in pods], 0
    for name, wanted in amounts.items():
        sizes = sorted(requests.get(name, 0) for requests in each)
        while wanted > 0 and sizes:
            wanted -= sizes.pop()
        fewest = max(fewest, len(each) - len(sizes))
    return fewest


def _is_on_nodes(name: str) -> bool:
    if "/" in name:
        return not (name.startswith(("limits.", "count/")) or ".k8s.io/" in name)
    return name in ("cpu", "memory", "ephemeral-storage", "pods") or name.startswith("hugepages-")
