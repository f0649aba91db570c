"""Tells a configuration's effect on a measure from the luck of tie-breaks."""

import math
from collections.abc import Sequence
from enum import StrEnum
from statistics import fmean, stdev

from msgspec import Struct

from berth.compare.measures import Better

_DIGITS = 3


class Verdict(StrEnum):
    SAME = "same"
    #: No more than the seeds alone could explain.
    NOISE = "noise"
    BETTER = "better"
    WORSE = "worse"
    #: For a measure that has no better direction.
    DIFFERENT = "different"


class Value(Struct):
    """Of one measure under one configuration, over the seeds."""

    mean: float
    min: float
    max: float
    #: From the first configuration, which itself has none.
    change: float | None = None
    #: Half of the change's 95% confidence interval. One seed gives none.
    margin: float | None = None
    verdict: Verdict | None = None


def value_of(
    samples: Sequence[float | None], baseline: Sequence[float | None] | None, better: Better
) -> Value | None:
    """The samples are by seed. Each is paired with the baseline's for the same seed."""
    known = [each for each in samples if each is not None]
    if not known:
        return None
    value = Value(round(fmean(known), _DIGITS), min(known), max(known))
    if baseline is None:
        return value
    pairs = zip(samples, baseline, strict=True)
    changes = [own - other for own, other in pairs if own is not None and other is not None]
    if not changes:
        return value
    value.change = round(fmean(changes), _DIGITS)
    if (count := len(changes)) > 1:
        value.margin = round(students_t(count - 1) * stdev(changes) / math.sqrt(count), _DIGITS)
    if not (value.change or value.margin):
        value.verdict = Verdict.SAME
    elif abs(value.change) <= (value.margin or 0):
        value.verdict = Verdict.NOISE
    elif better is None:
        value.verdict = Verdict.DIFFERENT
    else:
        improved = (value.change > 0) == (better == "higher")
        value.verdict = Verdict.BETTER if improved else Verdict.WORSE
    return value


def students_t(degrees: int) -> float:
    """The two-sided 95% point, to within 1%."""
    if degrees <= 4:
        return (12.706, 4.303, 3.182, 2.776)[degrees - 1]
    return 1.96 + 2.4 / degrees + 3 / degrees**2
