"""A report's sentences and tables, whatever they are then printed as."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec

from berth.model.quantity import format_amount
from berth.phrases import counted, some
from berth.tools.simulate.report import Fit, Placement, Problem, Report, Utilisation

MAX_ROWS = 30


class Section(NamedTuple):
    title: str
    #: One that starts with `>` heads a column of numbers.
    headings: Sequence[str]
    rows: Sequence[Sequence[object]]


def verdict(report: Report) -> str:
    kinds = [each.kind for each in report.problems if not each.ignored]
    ignored = f" {counted(len(report.problems) - len(kinds), 'problem')} ignored."
    ignored *= len(kinds) < len(report.problems)
    if set(kinds) == {"uncounted"}:
        return f"Cannot tell: {counted(len(kinds), 'object')} that makes pods not counted.{ignored}"
    if kinds:
        return f"Does not fit: {counted(len(kinds), 'problem')}.{ignored}"
    is_idle = not (report.placements or report.workloads or report.drains or report.problems)
    return "Fits. No pod is made, moved or replaced." if is_idle else f"Fits.{ignored}"


def shown_problems(report: Report) -> tuple[list[Problem], int]:
    """With how many are left out. Nothing that was not counted is ever left out."""
    problems = sorted(report.problems, key=lambda each: each.ignored)
    shown = [p for n, p in enumerate(problems) if n < MAX_ROWS or p.kind == "uncounted"]
    return shown, len(problems) - len(shown)


def cautions(report: Report) -> Iterator[str]:
    """What is no problem in the end, and yet should not go unseen."""
    placed = {each.pod for each in report.placements if each.node}
    if waited := dict.fromkeys(
        pod for each in report.drains for pod in each.pending if pod in placed
    ):
        yield f"Down while their node is drained, since no other will do: {some(waited)}."
    if ended := [
        v for each in report.preemptions for v in each.victims if v not in each.replacements
    ]:
        yield f"Preempted for good, since no controller replaces them: {some(ended)}."
    if paused := [
        r.workload for r in report.rollouts if r.state == "paused" and not r.was_under_way
    ]:
        yield f"New templates that were not tried, since their old pods stay: {some(paused)}."


def totals(report: Report) -> str:
    summary = report.summary
    return (
        f"Placed {summary.placed:,} of {summary.pods:,} pods. "
        f"{summary.nodes_used:,} of {summary.nodes:,} nodes are in use."
    )


def more_replicas(fit: Fit) -> str:
    when = f" after {fit.at:g} s" if fit.at else ""
    return f"More replicas of {fit.workload} that fit{when}: {fit.more_replicas:,}"


def changes(report: Report) -> Iterator[Section]:
    rolled = {each.workload for each in report.rollouts}
    yield Section(
        "Rollouts",
        ["workload", "strategy", "state", ">updated", ">old", ">most pods", ">fewest ready"],
        [
            (
                *(r.workload, r.strategy, r.state, f"{r.updated:,} of {r.desired:,}"),
                *(r.old, r.most_pods, r.fewest_available),
            )
            for r in report.rollouts
        ],
    )
    drains = sorted(report.drains, key=lambda each: (not each.blocked, not each.pending))
    yield Section(
        "Drains",
        ["node", "state", ">evicted", "with no other node"],
        [(each.node, each.state, each.evicted, some(each.pending, 2)) for each in drains],
    )
    yield Section(
        "Workloads",
        ["workload", ">replicas"],
        [
            (each.workload, f"{each.running:,} of {each.desired:,}")
            for each in report.workloads
            if each.workload not in rolled
        ],
    )
    yield Section(
        "Preemptions",
        [">at, s", "pod", "node", "victims"],
        [(f"{p.at:g}", p.preemptor, p.node, ", ".join(p.victims)) for p in report.preemptions],
    )
    yield Section(
        f"Moves: {len(report.moves):,}",
        [">at, s", "pod", "from", "to"],
        [(f"{m.at:g}", m.pod, m.source, m.to or "") for m in report.moves],
    )


def placed(report: Report) -> Section:
    rows = [(each.pod, each.node, _remarks(each)) for each in report.placements if each.node]
    return Section("Placed", ["pod", "node", ""], rows)


def use(report: Report) -> Iterator[Section]:
    summary = report.summary
    yield Section(
        "Utilisation, by requests",
        ["resource", ">requested", ">allocatable", ">%", ">peak %", ">mean %", ">node deviation"],
        [
            _utilisation_row(name, each)
            for name, each in summary.utilisation.items()
            if each.peak_percent or each.requested
        ],
    )
    yield Section(
        "Real use, over time",
        ["resource", ">mean %", ">node deviation", ">hottest node %", ">% of nodes above 80%"],
        [
            (name, *(f"{each:.1f}" for each in msgspec.structs.astuple(load)))
            for name, load in summary.load.items()
        ],
    )


def spread(report: Report) -> Section:
    return Section(
        "Spread",
        ["workload", ">pods", ">nodes", ">most on one", "zones"],
        [
            (
                *(each.workload, each.pods, each.nodes, each.most_on_one_node),
                ", ".join(f"{zone}: {pods}" for zone, pods in each.zones.items()),
            )
            for each in report.spread
        ],
    )


def _utilisation_row(resource: str, use: Utilisation) -> list[str]:
    amounts = (format_amount(resource, each) for each in (use.requested, use.allocatable))
    shares = use.percent, use.peak_percent, use.mean_percent, use.node_deviation
    return [resource, *amounts, *(f"{each:.1f}" for each in shares)]


def _remarks(placement: Placement) -> str:
    remarks = [
        placement.moved_from
        and (
            "back on its node"
            if placement.moved_from == placement.node
            else f"moved from {placement.moved_from}"
        ),
        placement.waited and f"waited {placement.waited:g} s",
        *placement.devices,
    ]
    return ", ".join(str(each) for each in remarks if each)
