"""What a plugin needs to plan changes to pods that already run."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from berth.framework.groups import Group
from berth.model.pod import Pod
from berth.state.cluster import Cluster
from berth.state.kernel import Ints
from berth.state.transaction import Transaction

#: The score of a node that the pod's filters refuse.
REFUSED = np.iinfo(np.int64).min


class Breach(NamedTuple):
    """One rule that bears on where a pod runs."""

    #: For messages, such as `its spread over topology.kubernetes.io/zone`.
    rule: str
    is_hard: bool
    #: By row, how far the rule would be broken with the pod there. 0 or less meets it, so
    #: amounts with no positive one keep moves from doing harm, and call for none.
    amounts: Ints


@runtime_checkable
class Breaches(Protocol):
    """For a plugin whose rules a running pod can come to break, as when a zone comes back."""

    def breaches(self, pod: Pod) -> Iterable[Breach]:
        """The pod is on no node. Include other pods' rules that its coming or going would break."""


class Rehearsal(Protocol):
    """An engine to plan on, whose placements are never bound. It calls no extender.

    The `async` methods let the real scheduler go on now and then. Arrays are by row.
    """

    @property
    def cluster(self) -> Cluster: ...

    @property
    def transaction(self) -> Transaction: ...

    @property
    def pending(self) -> Sequence[Pod]:
        """The pods that had no node when it was made."""

    async def feasible(self, pod: Pod) -> NDArray[np.bool_]:
        """Whether each node passes the pod's filters."""

    async def scores(self, pod: Pod) -> Ints:
        """Each node's total, or `REFUSED`."""

    async def breaches(self, pod: Pod) -> list[Breach]:
        """From every plugin of the pod's profile. Take the pod off its node first."""

    async def refusal(self, pod: Pod, among: NDArray[np.bool_]) -> str:
        """Why those nodes refuse the pod, such as `3 Insufficient cpu`."""

    async def place(self, pod: Pod, first_choice: str = "") -> str | Exception:
        """As an attempt would, with its gang: its node, or why it has none."""

    async def place_on(self, pod: Pod, node_name: str) -> str:
        """With its filters and Reserve hooks. Returns why it cannot go there, or ""."""

    def group_of(self, pod: Pod) -> Group | None:
        """A pending pod's gang."""

    async def give_way(self) -> None:
        """Call it in any long loop that awaits nothing else."""
