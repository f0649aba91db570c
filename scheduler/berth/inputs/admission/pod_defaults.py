"""What the API server's defaulting and admission do to a pod's spec, in their order."""

from collections.abc import Iterator, Mapping

import msgspec

from berth.errors import FieldError
from berth.inputs.item import Manifest
from berth.inputs.shapes import RuntimeClass
from berth.model.decode import from_plain
from berth.model.pod import Pod
from berth.model.quantity import parse_quantity

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
NOT_READY, UNREACHABLE = "node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"
_MILLI = 10**6


def check_containers(spec: Manifest) -> None:
    if not spec.get("containers"):
        raise FieldError("spec.containers", "missing. Check the indentation.")
    for path, resources in resources_of(spec):
        for name, limit in resources.get("limits", {}).items():
            request = resources.get("requests", {}).get(name, limit)
            if parse_quantity(request) > parse_quantity(limit):
                problem = f"{request} is above the limit of {limit}. Lower it."
                raise FieldError(f"{path}.requests.{name}", problem)


def default_containers(spec: Manifest) -> None:
    for container in containers_of(spec):
        if resources := container.get("resources"):
            if limits := resources.get("limits"):
                resources["requests"] = limits | resources.get("requests", {})
            _round_up(resources.get("requests", {}))
        for port in container.get("ports", ()) if spec.get("hostNetwork") else ():
            port["hostPort"] = port.get("hostPort") or port.get("containerPort", 0)


def default_pod_level_requests(spec: Manifest) -> None:
    """With pod-level limits, a missing request is the containers' sum, or else the limit."""
    if not (limits := spec.get("resources", {}).get("limits")):
        return
    containers = {name: spec.get(name, ()) for name in ("containers", "initContainers")}
    total = from_plain({"metadata": {}, "spec": containers}, Pod).requests
    summed = {
        name: f"{total[name]}{unit}"
        for name, unit in (("cpu", "m"), ("memory", ""))
        if name in total
    }
    spec["resources"]["requests"] = limits | summed | spec["resources"].get("requests", {})
    _round_up(spec["resources"]["requests"])


def add_default_tolerations(spec: Manifest) -> None:
    given = spec.setdefault("tolerations", [])
    covered = {each.get("key", "") for each in given if each.get("effect", "") in ("", "NoExecute")}
    for key in NOT_READY, UNREACHABLE:
        if key not in covered and "" not in covered:
            given.append(
                {"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
            )


def apply_runtime_class(spec: Manifest, runtime: RuntimeClass) -> None:
    if runtime.overhead.pod_fixed:
        spec["overhead"] = runtime.overhead.pod_fixed
    for key, value in runtime.scheduling.node_selector.items():
        if spec.setdefault("nodeSelector", {}).setdefault(key, value) != value:
            problem = f"RuntimeClass {runtime.name} needs {value!r}. Remove one of the two."
            raise FieldError(f"spec.nodeSelector[{key}]", problem)
    for toleration in msgspec.to_builtins(runtime.scheduling.tolerations):
        if toleration not in spec["tolerations"]:
            spec["tolerations"].append(toleration)


def merge_label_keys(spec: Manifest, labels: Mapping[str, str]) -> None:
    for term in (*_affinity_terms(spec), *spec.get("topologySpreadConstraints", ())):
        if (selector := term.get("labelSelector")) is None:
            continue
        for field, operator in ("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn"):
            for key in filter(labels.__contains__, term.get(field, ())):
                requirement = {"key": key, "operator": operator, "values": [labels[key]]}
                if requirement not in selector.setdefault("matchExpressions", []):
                    selector["matchExpressions"].append(requirement)


def _affinity_terms(spec: Manifest) -> Iterator[Manifest]:
    for name in ("podAffinity", "podAntiAffinity") if "affinity" in spec else ():
        rules = spec["affinity"].get(name, {})
        yield from rules.get(REQUIRED, ())
        yield from (each["podAffinityTerm"] for each in rules.get(_PREFERRED, ()))


def containers_of(spec: Manifest) -> list[Manifest]:
    return [*spec.get("containers", ()), *spec.get("initContainers", ())]


def resources_of(spec: Manifest) -> Iterator[tuple[str, Manifest]]:
    """Each container's, with their path."""
    for field in "containers", "initContainers":
        for index, container in enumerate(spec.get(field, ())):
            yield f"spec.{field}[{index}].resources", container.get("resources", {})


def _round_up(quantities: Manifest) -> None:
    for name, quantity in quantities.items():
        if (billionths := parse_quantity(quantity)) < 0:
            raise ValueError(f"{quantity!r} is negative")
        if billionths % _MILLI:
            quantities[name] = f"{billionths // _MILLI + 1}m"
