"""A large problem is first solved at a small scale, where trials are cheap."""

from copy import copy
from dataclasses import replace

import numpy as np

from berth.tools.size import moves
from berth.tools.size.baseline import Baseline
from berth.tools.size.model import Model
from berth.tools.size.proof import Outcome
from berth.tools.size.strategy import Found

_PODS = 2500


def scale_of(baseline: Baseline) -> int:
    """One in how many pods to keep. 1 if it is not worth it, or if most pods have their nodes."""
    running = sum(len(each.residents) for each in baseline.nodes.values())
    scale = len(baseline.pending) // _PODS
    return scale if scale >= 3 and running < len(baseline.pending) // 4 else 1


def miniature(baseline: Baseline, scale: int) -> Baseline:
    """The pods keep their order, on which the scheduler's packing depends."""
    small = copy(baseline)
    small.nodes = dict(list(baseline.nodes.items())[::scale])
    own = (each for each in baseline.pending if each.pod.key not in baseline.tied)
    small.pending = list(own)[::scale]
    return small


def enlarged(found: Found, small: Model, model: Model, scale: int) -> Found:
    """Fleets of the whole problem, in the same proportions."""
    problem = model.problem

    def scaled(outcome: Outcome) -> Outcome:
        bought, kept = outcome.fleet[~small.problem.is_present], small.problem.is_present
        share = outcome.fleet[kept].sum() / max(small.problem.most[kept].sum(), 1)
        present = problem.most[problem.is_present] * share
        return replace(outcome, fleet=moves.rounded(problem, np.append(bought * scale, present)))

    return Found(scaled(found.best), found.single and (found.single[0], scaled(found.single[1])))
