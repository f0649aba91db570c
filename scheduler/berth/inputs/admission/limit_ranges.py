"""LimitRanges. The API server takes a workload that breaks one, and then refuses each pod."""

from collections.abc import Iterator, Sequence

from berth.errors import FieldError
from berth.inputs.admission.pod_defaults import containers_of, resources_of
from berth.inputs.item import Manifest
from berth.inputs.shapes import LimitRange
from berth.model.decode import from_plain
from berth.model.pod import Pod
from berth.model.quantity import parse_quantity


def apply_limit_ranges(spec: Manifest, ranges: Sequence[LimitRange]) -> None:
    for limit_range in ranges:
        requests: Manifest = {}
        limits: Manifest = {}
        for limit in limit_range.spec.limits:
            if limit.type == "Container":
                limits |= limit.max | limit.default
                requests |= limit.min | limit.max | limit.default | limit.default_request
        for container in containers_of(spec) if requests else ():
            resources = container.setdefault("resources", {})
            resources["requests"] = requests | resources.get("requests", {})
            if limits:
                resources["limits"] = limits | resources.get("limits", {})


def check_pod(spec: Manifest, ranges: Sequence[LimitRange]) -> None:
    """Raises `FieldError`."""
    for path, resources in resources_of(spec) if ranges else ():
        requests, limits = resources.get("requests", {}), resources.get("limits", {})
        for name in sorted(requests.keys() & limits.keys()):
            if parse_quantity(requests[name]) > parse_quantity(limits[name]):
                problem = (
                    f"{requests[name]} is above a LimitRange's default limit of {limits[name]}"
                )
                raise FieldError(f"{path}.requests.{name}", f"{problem}. Set a limit.")
        _check(path, requests, limits, ranges, "Container")
    if any(each.type == "Pod" for limit_range in ranges for each in limit_range.spec.limits):
        _check("spec.resources", _total(spec, "requests"), _total(spec, "limits"), ranges, "Pod")


def check_claim(spec: Manifest, ranges: Sequence[LimitRange]) -> None:
    """Raises `FieldError`."""
    requests = spec.get("resources", {}).get("requests", {})
    _check("spec.resources", requests, None, ranges, "PersistentVolumeClaim")


def _check(
    path: str, requests: Manifest, limits: Manifest | None, ranges: Sequence[LimitRange], kind: str
) -> None:
    """A claim has no `limits`."""
    for owner in ranges:
        for field, problem in _breaches(owner, kind, requests, limits):
            whole = " for a whole pod" * (kind == "Pod")
            raise FieldError(f"{path}.{field}", f"LimitRange {owner.name} {problem.format(whole)}")


def _breaches(
    owner: LimitRange, kind: str, requests: Manifest, limits: Manifest | None
) -> Iterator[tuple[str, str]]:
    side, upper = ("requests", requests) if limits is None else ("limits", limits)
    for bound in (each for each in owner.spec.limits if each.type == kind):
        for name, most in bound.max.items():
            if name not in upper or parse_quantity(upper[name]) > parse_quantity(most):
                fix = "Lower it" if name in upper else "Set it"
                yield f"{side}.{name}", f"allows at most {most}{{}}. {fix}."
        for name, least in bound.min.items():
            if parse_quantity(requests.get(name, 0)) < parse_quantity(least):
                yield f"requests.{name}", f"needs at least {least}{{}}. Raise it."
        for name, ratio in bound.max_limit_request_ratio.items():
            request, limit = (parse_quantity(each.get(name, 0)) for each in (requests, upper))
            if not limit or limit * parse_quantity(1) > request * parse_quantity(ratio):
                yield f"limits.{name}", f"needs a limit of up to {ratio} times the request{{}}."


def _total(spec: Manifest, side: str) -> Manifest:
    """The pod's requests or limits, with those of its init containers and sidecars."""

    def as_requests(part: Manifest) -> Manifest:
        return part | {"resources": {"requests": part.get("resources", {}).get(side, {})}}

    parts = {
        name: list(map(as_requests, spec.get(name, ())))
        for name in ("containers", "initContainers")
    }
    whole = as_requests(parts | {"resources": spec.get("resources", {})})
    total = from_plain({"metadata": {}, "spec": whole}, Pod).requests
    return {name: f"{amount}{'m' * (name == 'cpu')}" for name, amount in total.items()}
