"""Claims reduced to what decides whether they fit, so that like claims share one search."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from berth_plugins.dynamic_resources.model import (
    Amounts,
    Ask,
    DeviceClass,
    Request,
    ResourceClaim,
    amounts_of,
)

#: In place of a constraint's number: it spans all the claims, and a device that lacks the
#: attribute meets it. No claim can ask for that, but a scorer may.
ACROSS_CLAIMS = -1


class Option(NamedTuple):
    """One way to meet a request."""

    name: str
    class_name: str
    class_selectors: tuple[str, ...]
    selectors: tuple[str, ...]
    #: How many devices, or None for all that are selected.
    amount: int | None
    admin_access: bool
    #: The claim's constraints that apply: each one's number, and the attribute that must match.
    constraints: tuple[tuple[int, str], ...]
    #: Likewise, for the attributes that must differ.
    distinct: tuple[tuple[int, str], ...] = ()
    capacity: Amounts = ()


# By claim, then by request, the options in order of preference.
Demand = tuple[tuple[tuple[Option, ...], ...], ...]


class UnsupportedError(Exception):
    """A claim uses a feature without which its allocation would be wrong."""


def demand_of(claims: Sequence[ResourceClaim], classes: Callable[[str], DeviceClass]) -> Demand:
    return tuple([_requests(claim, classes) for claim in claims])


def _requests(
    claim: ResourceClaim, classes: Callable[[str], DeviceClass]
) -> tuple[tuple[Option, ...], ...]:
    for number, constraint in enumerate(claim.spec.devices.constraints):
        if not (constraint.match_attribute or constraint.distinct_attribute):
            raise UnsupportedError(
                f"claim {claim.key}, constraint #{number}: Berth supports only matchAttribute "
                "and distinctAttribute. Remove this constraint"
            )
    return tuple(
        [
            tuple([_option(claim, request, ask, classes) for ask in request.asks])
            for request in claim.spec.devices.requests
        ]
    )


def _option(
    claim: ResourceClaim, request: Request, ask: Ask, classes: Callable[[str], DeviceClass]
) -> Option:
    name = request.name_of(ask)
    if ask.allocation_mode not in ("ExactCount", "All"):
        raise UnsupportedError(
            f"claim {claim.key}, request {name}: unsupported count mode {ask.allocation_mode}"
        )
    constraints = [
        (number, each)
        for number, each in enumerate(claim.spec.devices.constraints)
        if not each.requests or name in each.requests or request.name in each.requests
    ]
    return Option(
        name,
        ask.device_class_name,
        tuple([each.cel.expression for each in classes(ask.device_class_name).spec.selectors]),
        tuple([each.cel.expression for each in ask.selectors]),
        None if ask.allocation_mode == "All" else ask.count,
        ask.admin_access,
        tuple([(n, each.match_attribute) for n, each in constraints if each.match_attribute]),
        tuple([(n, each.distinct_attribute) for n, each in constraints if each.distinct_attribute]),
        amounts_of(ask.capacity.requests) if ask.capacity else (),
    )
