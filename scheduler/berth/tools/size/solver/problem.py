"""Sizing as bin packing. It is a relaxation: it allows every placement that the engine allows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from berth.state.kernel import Ints

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]


class DomainCap(NamedTuple):
    """The most pods of some classes that may be placed in one zone, or other domain."""

    classes: Mask
    bins: Mask
    most: int


class FleetLimit(NamedTuple):
    """Such as a NodePool's limit on CPU."""

    #: By bin, what one node counts for.
    usage: Floats
    most: float


@dataclass(frozen=True)
class Problem:
    """A class is a set of like pods. A bin is an offering, or a set of like present nodes.

    A fleet is a count of nodes for each bin.
    """

    #: By class: its pods, running or pending.
    demand: Ints
    #: By class and resource.
    need: Ints
    #: By class and class: whether the two may not share a node.
    conflicts: Mask
    #: By bin.
    price: Floats
    least: Ints
    most: Ints
    is_present: Mask
    zones: Sequence[str]
    #: By bin and resource: what a node has left beside its daemons and residents.
    room: Ints
    #: By bin and class: the pods that a node has, and the most that it could take besides.
    residents: Ints
    limit: Ints
    caps: Sequence[DomainCap] = ()
    limits: Sequence[FleetLimit] = ()

    def price_of(self, fleet: Ints) -> float:
        return round(float(self.price @ fleet), 9)

    def allows(self, fleets: Ints) -> Mask:
        """For one fleet, or for each row."""
        allowed = ((fleets >= self.least) & (fleets <= self.most)).all(axis=-1)
        for usage, most in self.limits:
            allowed = allowed & (fleets @ usage <= most)
        return np.asarray(allowed)

    def headroom(self, fleet: Ints, of_bin: int) -> int:
        """How many more nodes of a bin the fleet may have."""
        spare = [(most - use @ fleet) // use[of_bin] for use, most in self.limits if use[of_bin]]
        return max(0, int(min([self.most[of_bin] - fleet[of_bin], *spare])))
