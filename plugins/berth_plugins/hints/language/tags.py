"""What a classifier says about a text. Any model that fills these columns can read hints."""

from collections.abc import Sequence
from itertools import product
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from berth_plugins.hints.language.tokens import Token
from berth_plugins.hints.rules import LEVELS, Action, Level

Floats = NDArray[np.float32]
Wish = tuple[Action, Level | None]

# Tags of a thing: a number, or all the mentions of one workload or value. Any of its tokens may
# carry them.
ON_WORKLOAD: tuple[Wish, ...] = tuple((a, level) for a in ("near", "away") for level in LEVELS)
#: Places in an order of preference.
RANKS = ("first", "second", "third", "fourth")
#: Choices of a split, and the numbers that go with the first two.
PORTIONS = ("share", "count", "rest")
#: A value that is avoided only together with another label's.
JOINTLY = "jointly"
ON_VALUE = ("prefer", "avoid", JOINTLY, *RANKS, *PORTIONS, "cap", "floor")
#: With no level, a limit is on the values that have the tag `cap` or `floor`.
LIMITS: tuple[Wish, ...] = tuple((a, level) for a in ("cap", "floor") for level in (*LEVELS, None))
#: The limit's number is itself too many or too few: "fewer than 3", "more than half".
STRICT = "strict"
IGNORED = "ignored"
STRENGTHS = ("weak", "strong")
#: By level, as one mention can ask for two: "must share a zone with the cache, ideally a rack".
_OF_THINGS = (*ON_WORKLOAD, *ON_VALUE, *LIMITS, STRICT, IGNORED, *product(STRENGTHS, LEVELS))

# Tags of the text. Any token may carry them.
ON_TEXT: tuple[Wish, ...] = (
    *(("spread", level) for level in LEVELS),
    *(("together", level) for level in LEVELS),
    ("alone", None),
    ("balance", None),
    ("pack", None),
    ("cheap", None),
)
#: With a level: its spread is said as a limit, "at most one per node".
ONE_AT_MOST = "one at most"
REFUSED = "refused"
_OF_TEXT = (*ON_TEXT, *product(STRENGTHS, ON_TEXT), *product([ONE_AT_MOST], LEVELS), REFUSED)

# Tags of a token: it asks for nothing, it asks for what no rule carries, it is a name but no term.
REMARK, LOST, UNKNOWN = "remark", "lost", "unknown"

TAGS = (*_OF_THINGS, *_OF_TEXT, REMARK, LOST, UNKNOWN)
COLUMN: dict[object, int] = {tag: column for column, tag in enumerate(TAGS)}
OF_THINGS = slice(0, len(_OF_THINGS))
OF_TEXT = slice(OF_THINGS.stop, OF_THINGS.stop + len(_OF_TEXT))
OF_TOKENS = slice(OF_TEXT.stop, len(TAGS))


class Classifier(Protocol):
    def __call__(self, tokens: Sequence[Token]) -> Floats:
        """Probabilities: a row for each token, and a column for each of `TAGS`."""
