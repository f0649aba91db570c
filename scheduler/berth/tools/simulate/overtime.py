"""With nothing else to come, a hold's time-out or a minimum run time may still let a pod in."""

import math
from collections import defaultdict

from berth.engine.engine import Engine

# A plugin that polls never runs out of time-outs. The later ones are taken in growing strides.
_EXACT, _MOST_IN_VAIN = 2000, 3000
# What a time-out counts for against those, if it has pods tried again.
_COST_OF_RETRIES = 10
_MOST_CIRCLES = 3
# Retries that change no message may be a circle too, or minimum run times that end one by one.
# Those seldom come this far apart, and at the same interval this often.
_LONG_SECONDS, _SHARE_OF_A_CIRCLE = 600, 1 / 8


class Overtime:
    """Follows the plugins' time-outs, until all that are left only go round in a circle.

    A hold that cannot be met lapses and is taken again, for ever. The sign of that is a time-out
    after which pods' messages only go back to earlier ones. Time-outs are told by their length.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.reset()

    def reset(self) -> None:
        """A pod has come, got a node or gone."""
        self._spent = 0
        self._has_retried = self._has_repeated = self._has_news = False
        #: By UID, each message that a pod has had, and the pods that no longer have their first.
        self._messages: dict[str, list[str]] = {}
        self._astray: set[str] = set()
        #: Each time-out's length, by when it ends, and how often each length has closed a circle.
        self._lengths: dict[float, int] = {}
        self._circles: dict[int, float] = defaultdict(float)
        #: The lengths of those that have ended since pods were last tried.
        self._passed: set[int] = set()

    def note(self, uid: str, before: str, message: str) -> None:
        """Of an attempt."""
        self._has_retried = True
        if not self._spent or message == before:
            return
        if message in (earlier := self._messages.setdefault(uid, [before])):
            self._has_repeated = True
        else:
            self._has_news = True
            earlier.append(message)
        (self._astray.discard if message == earlier[0] else self._astray.add)(uid)

    def next_time(self, now: float, idle: float) -> float:
        """Infinite once no time-out is worth waiting for. Nothing has changed for `idle`."""
        self._passed.update(length for due, length in self._lengths.items() if due <= now)
        if self._has_retried:
            share = _SHARE_OF_A_CIRCLE * (max(self._passed, default=0) >= _LONG_SECONDS)
            for length in () if self._has_news else self._passed:
                self._circles[length] += 1 if self._has_repeated else share
            self._passed.clear()
        self._spent += _COST_OF_RETRIES if self._has_retried or self._spent > _EXACT else 1
        self._has_retried = self._has_repeated = self._has_news = False
        timeouts = [due for due in self._engine.timeouts() if due < math.inf]
        self._lengths = {due: self._lengths.get(due, round(due - now)) for due in timeouts}
        # If it can, it stops where it began, so that the report is not of a hold that has lapsed.
        enough = _MOST_CIRCLES if self._astray else 1
        is_circling = all(self._circles[length] >= enough for length in self._lengths.values())
        if is_circling or self._spent > _MOST_IN_VAIN:
            return math.inf
        return min(timeouts) if self._spent <= _EXACT else max(min(timeouts), now + idle / 10)
