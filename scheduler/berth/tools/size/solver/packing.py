"""Which pods go on which node of a given fleet. Pods that it finds no room for are left out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from berth.state.kernel import Ints
from berth.tools.size.solver.highs import INFINITY, Program
from berth.tools.size.solver.knapsack import fill
from berth.tools.size.solver.patterns import Patterns
from berth.tools.size.solver.problem import Floats, Mask, Problem

# Up to this many pairs of a node and a class, each pair is a variable of one program.
_FEW_PAIRS, _MIP_NODES = 600, 300


class Tie(NamedTuple):
    """A rule between pods over the domains of one label."""

    classes: Mask
    #: By node and domain.
    domains: Mask
    #: The classes of which a domain must have a pod, or None for a spread.
    partners: Mask | None = None
    max_skew: int = 0


def pack(problem: Problem, patterns: Patterns, fleet: Ints, ties: Sequence[Tie]) -> Ints:
    """By node and class. The nodes are in the order of their bins."""
    bins = np.repeat(np.arange(len(fleet)), fleet)
    wanted = problem.demand - fleet @ problem.residents
    is_small = 0 < len(bins) * len(wanted) <= _FEW_PAIRS
    if is_small and (found := _by_node(problem, bins, wanted, ties)) is not None:
        return found
    return _by_pattern(problem, patterns, fleet, wanted)


def _by_pattern(problem: Problem, patterns: Patterns, fleet: Ints, wanted: Ints) -> Ints:
    """The linear program's patterns, rounded down, and then the best fill of each other node."""
    nodes: list[list[Ints]] = [[] for _ in fleet]
    size = 1 / problem.limit.max(axis=0, initial=1)
    for of_bin, pattern, times in patterns.use(fleet):
        for _ in range(min(int(times + 1e-6), fleet[of_bin] - len(nodes[of_bin]))):
            nodes[of_bin].append(taken := np.minimum(pattern, wanted))
            wanted = wanted - taken
    for of_bin in np.argsort((problem.limit > 0).sum(axis=1), kind="stable").tolist():
        while len(nodes[of_bin]) < fleet[of_bin]:
            limit = np.zeros_like(problem.limit)
            limit[of_bin] = np.minimum(problem.limit[of_bin], wanted)
            nodes[of_bin].append(taken := fill(problem, size**1.2, 20_000, limit).patterns[of_bin])
            wanted = wanted - taken
    return np.array([each for alike in nodes for each in alike], np.int64).reshape(
        fleet.sum(), len(wanted)
    )


def _by_node(problem: Problem, bins: Ints, wanted: Ints, ties: Sequence[Tie]) -> Ints | None:
    """Columns: pods by node and class, whether there are any, and each tie's lowest count."""
    limit, residents = np.minimum(problem.limit[bins], wanted), problem.residents[bins]
    pairs, (nodes, classes) = limit.size, limit.shape
    upper = np.concatenate([limit.ravel(), np.ones(pairs), np.full(len(ties), INFINITY)])
    program = Program(
        np.where(np.arange(len(upper)) < pairs, -1.0, 0.0), np.zeros(len(upper)), upper
    )
    node, kind, everywhere = np.eye(nodes), np.eye(classes), np.ones(nodes)

    def pods(where: Floats | Mask, which: Floats | Mask, first: int = 0) -> Floats:
        row = np.zeros(len(upper))
        row[first : first + pairs] = np.outer(where, which).ravel()
        return row

    for each in range(classes):
        program.add_row(pods(everywhere, kind[each]), upper=wanted[each])
    rivals = np.argwhere(np.triu(problem.conflicts, 1))
    for n, room in enumerate(problem.room[bins]):
        for need, has in zip(problem.need.T, room.tolist(), strict=True):
            if has:
                program.add_row(pods(node[n], need / has), upper=1)
        for each in np.unique(rivals).tolist():
            is_there = pods(node[n], kind[each], pairs)
            program.add_row(pods(node[n], kind[each]) - limit[n, each] * is_there, upper=0)
        for one, other in rivals.tolist():
            program.add_row(pods(node[n], kind[one] + kind[other], pairs), upper=1)
    for cap in problem.caps:
        program.add_row(pods(cap.bins[bins], cap.classes), upper=cap.most)
    for number, tie in enumerate(ties):
        lowest = 1.0 * (np.arange(len(upper)) == 2 * pairs + number)
        for domain in tie.domains.T:
            own = pods(domain, tie.classes)
            if tie.partners is not None:
                if not (domain @ residents @ tie.partners):
                    program.add_row(own - wanted.sum() * pods(domain, tie.partners), upper=0)
            elif limit[np.ix_(domain, tie.classes)].any():
                there = float(domain @ residents @ tie.classes)
                program.add_row(own - lowest, -there, max(tie.max_skew - there, -there))
    program.make_whole(np.arange(len(upper)) < 2 * pairs, _MIP_NODES)
    if (solution := program.solve()) is None:
        return None
    return np.round(solution[:pairs]).astype(np.int64).reshape(nodes, classes)
