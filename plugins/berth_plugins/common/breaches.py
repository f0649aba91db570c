"""What rebalancing must know of a hint, beyond how far each node breaks it."""

from collections.abc import Awaitable, Callable, Sequence

from berth.framework import Breach, Pod
from berth.framework.kernels import Ints

#: Of the placed pods that each break a rule, as few as would have to move. Ties go to the first.
Culprits = Callable[[Sequence[Pod]], Awaitable[Sequence[Pod]]]


class HintBreach(Breach):
    """A move may give up other soft rules for a hint, and never a hint for them."""

    #: By row, how far the hint itself is broken. `amounts` also has the hints that it yields to.
    faults: Ints
    #: The same object for all of a workload's pods. None unless the hint is the pod's own.
    culprits: Culprits | None

    @classmethod
    def of(
        cls, rule: str, amounts: Ints, faults: Ints | None = None, culprits: Culprits | None = None
    ) -> "HintBreach":
        breach = cls(rule, False, amounts)
        breach.faults, breach.culprits = amounts if faults is None else faults, culprits
        return breach


def faults_of(breach: Breach) -> Ints:
    return breach.faults if isinstance(breach, HintBreach) else breach.amounts


def culprits_of(breach: Breach) -> Culprits | None:
    return breach.culprits if isinstance(breach, HintBreach) else None
