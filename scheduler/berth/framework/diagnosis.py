"""What PostFilter plugins are told and may ask, when no node fits."""

from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from berth.framework.attempt import Rejection
from berth.framework.groups import Planned
from berth.model.pod import Pod
from berth.state.kernel import Ints
from berth.state.nodes import NodeInfo
from berth.state.tally import SumColumn


class Eviction(NamedTuple):
    """A way to make room on one node."""

    node_name: str
    victims: tuple[Pod, ...]
    #: How many of the victims a PodDisruptionBudget protects.
    violations: int


class WhatIf(Protocol):
    """The pod's filters on a copy of some rows, each of which is a separate what-if."""

    @property
    def sums(self) -> Sequence[SumColumn]:
        """The sums over pods that the filters read. `amount_of(pod)` gives one pod's part."""

    @property
    def inexact(self) -> NDArray[np.bool_]:
        """The rows refused by a filter that `verdicts` cannot run. Use `check` for those."""

    def verdicts(self, changes: Ints) -> Ints:
        """For each row, 0 if the pod would fit with `changes[sum, row]` added to the sums."""

    def conclude(self, emptied: Ints) -> tuple[Ints, NDArray[np.bool_]]:
        """Adds what the other filters say to the `verdicts` with all possible victims gone.

        Also gives the rows that are still open, which only `Diagnosis.check` can decide.
        """

    def rejection(self, verdict: int) -> Rejection: ...


class Diagnosis(Protocol):
    """Why no node fits. Only `check` still holds once PostFilter has returned."""

    @property
    def pod_rejection(self) -> Rejection | None:
        """Set if PreFilter refused the pod, so that no node was tried."""

    @property
    def is_reviewed(self) -> bool:
        """Whether extenders have a say in this pod's evictions."""

    @property
    def eviction_rule(self) -> "EvictionRule | None": ...

    @property
    def keepers(self) -> Sequence["KeepsTogether"]:
        """The profile's plugins that keep pods together."""

    @property
    def post_filters(self) -> Sequence[object]:
        """The profile's PostFilter plugins, in order."""

    def of(self, node: NodeInfo) -> Rejection: ...

    def resolvable_rows(self) -> Ints:
        """The rows of the nodes on which evicting pods might help."""

    def what_if(self, rows: Ints) -> WhatIf:
        """For trying many nodes at once."""

    def check(self, node: NodeInfo, without: Collection[Pod]) -> Rejection | None:
        """Run every filter on one node, less some of its pods. None if the pod then fits."""

    def review(self, evictions: list[Eviction]) -> list[Eviction]:
        """Those that the extenders accept, as they amend them. It may raise `StepAside`."""

    def suppose(self, without: Collection[Pod], *, evicts: bool) -> "Supposed":
        """Try the pod again from PreFilter, as if these pods had left their nodes.

        If it `evicts` and no node fits, PostFilter plugins are previewed. It may raise `StepAside`.
        """


class Supposed(NamedTuple):
    #: The best node that fits, or "".
    node_name: str
    #: If there is none, how a PostFilter plugin would make room.
    remedy: "Remedy | None"
    diagnosis: Diagnosis


@dataclass(frozen=True, slots=True)
class Remedy:
    """From PostFilter. `helped` ends the stage; `message` joins the failure message."""

    helped: bool
    message: str = ""
    #: The node on which to hold room for the pod. "" lets go of it, and None changes nothing.
    nominated_node: str | None = None
    #: The pods that it is evicting, for the decision's record.
    victims: tuple[Pod, ...] = ()
    #: From `preview_post_filter`: does it after all, once a whole group has a plan. One that has
    #: not `helped` is started, with no plan, whenever the group is refused.
    start: Callable[[Sequence[Planned]], None] | None = None
    #: Whether the victims are only expected to leave. Then no pod of the group is evicted.
    waits: bool = False


class EvictionRule(NamedTuple):
    """Whom one pod may evict, in place of "those of lower priority"."""

    #: Equal only for rules whose `may_evict` agree on every pod.
    key: Hashable
    may_evict: Callable[[Pod], bool]
    #: Has the last word on each set of victims.
    allows: Callable[[Sequence[Pod]], bool] = lambda victims: True
    #: Told of the victims once their eviction begins.
    on_eviction: Callable[[Sequence[Pod]], None] = lambda victims: None
    #: Whether all whom it may evict have a lower priority, which spares a search where none has.
    only_lower: bool = False


@runtime_checkable
class ChoosesVictims(Protocol):
    def eviction_rule(self, preemptor: Pod) -> EvictionRule | None:
        """The first plugin that gives one decides."""


@runtime_checkable
class KeepsTogether(Protocol):
    def is_attached(self, pod: Pod) -> bool:
        """Whether it may have companions. The answer must follow from the pod alone."""

    def companions(self, preemptor: Pod, victims: Sequence[Pod]) -> Sequence[Pod] | None:
        """The other pods that must go if these do. None forbids the eviction."""
