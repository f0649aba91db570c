"""The one table of what is compared. A row here is a row in the terminal, the JSON and the page."""

from collections.abc import Callable, Iterator
from functools import partial
from statistics import fmean
from typing import Literal, NamedTuple

from berth.tools.simulate.measures import installed_measures
from berth.tools.simulate.report import Load, Report, Utilisation

Better = Literal["higher", "lower"] | None


class Measure(NamedTuple):
    #: Stable, for scripts.
    key: str
    section: str
    label: str
    #: None if the report has nothing to measure.
    read: Callable[[Report], float | None]
    #: None where that depends on what the operator wants.
    better: Better = None
    unit: str = ""
    #: Unless it is set, a row of zeros is left out of the terminal and the page.
    always: bool = False


def _mean(values: list[float]) -> float | None:
    return fmean(values) if values else None


def _gangs_waiting(report: Report) -> int:
    """Not those that run, and have only spare members left."""
    rows = report.tables.get("gangs", ())
    return sum(not row.get("size") or row["placed"] < row["size"] for row in rows)


def _wait(name: str, label: str) -> Measure:
    def read(report: Report) -> float | None:
        return getattr(report.summary.waits, name) if report.summary.placed else None

    return Measure(f"wait_{name}", "Time", label, read, "lower", "s")


MEASURES = (
    Measure("placed", "Pods", "Placed", lambda r: r.summary.placed, "higher", always=True),
    Measure("pending", "Pods", "Pending", lambda r: r.summary.pending, "lower", always=True),
    Measure("refused", "Pods", "Refused by quotas", lambda r: r.summary.refused, "lower"),
    Measure(
        "stuck_rollouts",
        "Pods",
        "Stuck rollouts",
        lambda r: sum(each.state == "stuck" for each in r.rollouts),
        "lower",
    ),
    Measure(
        "blocked_drains",
        "Pods",
        "Blocked drains",
        lambda r: sum(each.state == "blocked" for each in r.drains),
        "lower",
    ),
    Measure("preempted", "Pods", "Preempted", lambda r: r.summary.preempted, "lower"),
    Measure("moved", "Pods", "Moved", lambda r: len(r.moves)),
    Measure("gangs_waiting", "Pods", "Gangs left waiting", _gangs_waiting, "lower"),
    Measure(
        "more_replicas",
        "Pods",
        "More replicas that fit",
        lambda r: r.fits[0].more_replicas if len(r.fits) == 1 else None,
        "higher",
        always=True,
    ),
    _wait("mean", "Mean wait"),
    _wait("p50", "Median wait"),
    _wait("p99", "p99 wait"),
    _wait("max", "Longest wait"),
    Measure("makespan", "Time", "Length of the run", lambda r: r.summary.makespan, None, "s"),
    Measure("nodes_used", "Nodes", "Nodes in use", lambda r: r.summary.nodes_used, always=True),
    Measure(
        "most_on_one_node",
        "Spread, mean over workloads",
        "Most replicas on one node",
        lambda r: _mean([each.most_on_one_node for each in r.spread]),
        "lower",
    ),
    Measure(
        "zone_skew",
        "Spread, mean over workloads",
        "Zone skew",
        lambda r: _mean([each.zone_skew for each in r.spread]),
        "lower",
    ),
    Measure(
        "worst_zone_skew",
        "Spread, worst workload",
        "Zone skew",
        lambda r: max((each.zone_skew for each in r.spread), default=None),
        "lower",
    ),
)

# For each resource: the key, the label, the figure and its unit.
_OF_A_RESOURCE: tuple[tuple[str, str, Callable[[Utilisation], float], str], ...] = (
    ("percent", "Requested at the end", lambda use: use.percent, "%"),
    ("mean_percent", "Mean over time", lambda use: use.mean_percent, "%"),
    ("peak_percent", "Peak", lambda use: use.peak_percent, "%"),
    ("node_deviation", "Deviation between nodes", lambda use: use.node_deviation, "pt"),
)
_OF_A_LOAD: tuple[tuple[str, str, Callable[[Load], float], Better, str], ...] = (
    ("load", "Really used", lambda load: load.mean_percent, None, "%"),
    ("load_deviation", "Deviation of real use", lambda load: load.node_deviation, "lower", "pt"),
    ("hottest", "Real use on the hottest node", lambda load: load.hottest_percent, "lower", "%"),
    ("overloaded", "Node time above 80%", lambda load: load.overloaded_percent, "lower", "%"),
)


def resources_of(report: Report) -> list[str]:
    """CPU and memory first. Pod slots are left out, as `placed` says the same."""
    names = [name for name in report.summary.utilisation if name != "pods"]
    return sorted(names, key=lambda name: name not in ("cpu", "memory"))


def measures_of(report: Report) -> Iterator[Measure]:
    """The same for every run on one cluster."""
    for measure in _with_installed():
        yield measure
        if measure.key == "more_replicas" and report.fits[1:]:
            for index, fit in enumerate(report.fits):
                yield measure._replace(
                    key=f"more_replicas.{fit.workload}",
                    label=f"More replicas of {fit.workload} that fit",
                    read=partial(_more_replicas, index),
                )
    for resource in resources_of(report):
        for key, label, figure, unit in _OF_A_RESOURCE:
            yield Measure(f"{resource}.{key}", resource, label, _of(resource, figure), None, unit)
        for key, label, of_load, better, unit in _OF_A_LOAD:
            read = partial(_load, resource, of_load)
            yield Measure(f"{resource}.{key}", resource, label, read, better, unit)


def _with_installed() -> list[Measure]:
    """A plugin's figures end the section that they name."""
    sections: dict[str, list[Measure]] = {}
    for each in MEASURES:
        sections.setdefault(each.section, []).append(each)
    for field, measure in installed_measures().items():
        for key, section, label, unit, better, read in measure.figures:
            row = Measure(key, section, label, partial(_installed, field, read), better, unit)
            sections.setdefault(section, []).append(row)
    return [each for rows in sections.values() for each in rows]


def _installed(field: str, read: Callable[[object], float], report: Report) -> float | None:
    return None if (value := getattr(report.summary, field)) is None else read(value)


def _more_replicas(index: int, report: Report) -> float:
    return report.fits[index].more_replicas


def _load(resource: str, figure: Callable[[Load], float], report: Report) -> float | None:
    return figure(load) if (load := report.summary.load.get(resource)) else None


def _of(resource: str, figure: Callable[[Utilisation], float]) -> Callable[[Report], float]:
    return lambda report: figure(report.summary.utilisation[resource])
