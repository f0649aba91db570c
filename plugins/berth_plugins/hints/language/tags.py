"""What a classifier says about each token. Any model that fills these columns can read hints."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from berth_plugins.hints.language.tokens import Token
from berth_plugins.hints.rules import LEVELS, Action, Level

Floats = NDArray[np.float32]
Wish = tuple[Action, Level | None]

#: Said of a workload, and of a label value.
ON_WORKLOAD: tuple[Wish, ...] = tuple((a, level) for a in ("near", "away") for level in LEVELS)
ON_VALUE: tuple[Wish, ...] = (("prefer", None), ("avoid", None))
#: These mention nothing, so any token of their clause may carry them.
ON_CLAUSE: tuple[Wish, ...] = (
    *(("spread", level) for level in LEVELS),
    *(("together", level) for level in LEVELS),
    ("balance", None),
    ("pack", None),
    ("cheap", None),
)
#: A composite clause has several intents. An aside is a reason, a courtesy or indifference.
INTENTS = ("topology affinity", "fault isolation", "resource balance", "cost", "aside", "off topic")
INTENT_OF: dict[Action, str] = {
    "near": "topology affinity",
    "together": "topology affinity",
    "prefer": "topology affinity",
    "avoid": "topology affinity",
    "away": "fault isolation",
    "spread": "fault isolation",
    "balance": "resource balance",
    "pack": "resource balance",
    "cheap": "cost",
}
#: A mention that asks for nothing, a name that is no term, and a wish that no rule expresses.
IGNORED, UNKNOWN, UNSUPPORTED = "ignored", "unknown", "unsupported"
#: By level, as one mention can ask for two: "must share a zone with the cache, ideally a rack".
STRENGTHS = tuple((strength, level) for strength in ("weak", "strong") for level in LEVELS)

TAGS = (*ON_WORKLOAD, *ON_VALUE, IGNORED, *ON_CLAUSE, UNSUPPORTED, UNKNOWN, *INTENTS, *STRENGTHS)
COLUMN: dict[object, int] = {tag: column for column, tag in enumerate(TAGS)}
#: The columns that hold for a text if they hold for any of its tokens.
POOLED = slice(COLUMN[ON_CLAUSE[0]], COLUMN[UNSUPPORTED] + 1)


class Classifier(Protocol):
    def __call__(self, text: str, tokens: Sequence[Token]) -> Floats:
        """Probabilities: a row for each token, and a column for each of `TAGS`."""
