"""With nothing else to come, a hold's time-out or a minimum run time may still let a pod in."""

import math

from berth.engine.engine import Engine

# A plugin that polls would never run out of time-outs.
_MOST_IN_VAIN = 200


class Overtime:
    """Follows the plugins' time-outs, but for those that only go round in a circle.

    A hold that cannot be met lapses and is taken again, for ever. The sign of that is a pod
    whose message goes back to an earlier one.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.reset()

    def reset(self) -> None:
        """A pod has come, got a node or gone."""
        self._turns, self._has_repeated = 0, False
        self._said: set[tuple[str, str]] = set()
        self._known: set[float] = set()
        self._repeats: set[float] = set()

    def note(self, uid: str, before: str, message: str) -> None:
        if self._turns and message != before:
            self._has_repeated |= (uid, message) in self._said
            self._said.add((uid, before))

    def next_time(self) -> float:
        """Infinite once no time-out is worth waiting for."""
        timeouts = self._engine.timeouts()
        if self._has_repeated or self._repeats - timeouts:
            self._repeats = (self._repeats & timeouts) | (timeouts - self._known)
        self._known, self._has_repeated = timeouts, False
        self._turns += 1
        is_worth_it = timeouts - self._repeats and self._turns <= _MOST_IN_VAIN
        return min(timeouts) if is_worth_it else math.inf
