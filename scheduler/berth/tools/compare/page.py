"""A comparison as one HTML file, which needs no network and no script."""

import math
from collections import defaultdict
from collections.abc import Sequence
from importlib.metadata import version
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from berth.phrases import counted
from berth.terminal import printable
from berth.tools.compare import plots, wording
from berth.tools.compare.comparison import Comparison
from berth.tools.simulate.report import NodeUse, Report, Spread
from berth.tools.simulate.scenario import Scenario

_MAX_ROWS = 40
_MAX_ZONES = 12
_SHADES = 5


class Cell(NamedTuple):
    #: A CSS class.
    shade: str
    title: str


def render(comparison: Comparison, reports: Sequence[Report], scenario: Scenario) -> str:
    """`reports` has each configuration's first run."""
    environment = Environment(
        loader=PackageLoader("berth.tools.compare"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_without_controls,
    )
    nodes = len(reports[0].nodes)
    return environment.get_template("page.html").render(
        comparison=comparison,
        columns=comparison.configurations,
        sources=_arguments(scenario),
        say=wording,
        counted=counted,
        sections=wording.sections(comparison),
        fill_plots=list(plots.fill_plots(reports)),
        time_plots=list(plots.time_plots(reports)),
        maps=[_node_map(each) for each in reports],
        cell_size=max(4, min(24, int(330 / math.sqrt(nodes or 1)))),
        spread=_differing_spread(reports),
        max_rows=_MAX_ROWS,
        version=version("berth-scheduler"),
    )


def _arguments(scenario: Scenario) -> list[str]:
    """The what-ifs and the files, as they were given."""
    return [
        *(f"--add-nodes {node}={count}" for node, count in scenario.add_nodes),
        *(f"--scale {workload}={count}" for workload, count in scenario.scale),
        *(f"--restart {workload}" for workload in scenario.restart),
        *(["--autoscale max"] if scenario.autoscale == "max" else []),
        *([f"-n {scenario.namespace}"] if scenario.namespace != "default" else []),
        *(f"--drain {nodes}" for nodes in scenario.drain),
        *(f"--upgrade {nodes}" for nodes in scenario.upgrade),
        *(f"--remove {nodes}" for nodes in scenario.remove),
        *(f"--lose-zone {zone}" for zone in scenario.lose_zone),
        *(f"--fit {workload}" for workload in scenario.fit),
        *([f"--run-for {scenario.run_for:g}s"] if scenario.run_for else []),
        *scenario.files,
    ]


def _without_controls(value: object) -> object:
    """Escaping lets through what is invisible, or turns the text around it right to left."""
    # A macro's output is a subclass of str, and has been through here already.
    return printable(value) if type(value) is str else value


def _node_map(report: Report) -> list[tuple[str, list[Cell]]]:
    """By zone, fullest first."""
    is_zoned = len({node.zone for node in report.nodes}) <= _MAX_ZONES
    zones: dict[str, list[Cell]] = defaultdict(list)
    for node in sorted(report.nodes, key=lambda each: (not each.in_service, -_fullest(each)[1])):
        zones[node.zone if is_zoned else ""].append(_cell(node))
    return sorted(zones.items())


def _fullest(node: NodeUse) -> tuple[str, float]:
    return max(node.percent.items(), key=lambda each: each[1], default=("", 0.0))


def _cell(node: NodeUse) -> Cell:
    if not node.in_service:
        return Cell("out", f"{node.name}: out of service")
    if not node.pods:
        return Cell("f0", f"{node.name}: empty")
    resource, percent = _fullest(node)
    shade = min(max(math.ceil(percent * _SHADES / 100), 1), _SHADES)
    held = f"{counted(node.pods, 'pod')}, {percent:.0f}% of {resource}"
    return Cell(f"f{shade}", f"{node.name}: {held}")


def _differing_spread(reports: Sequence[Report]) -> list[tuple[str, list[Spread | None]]]:
    """The workloads whose worst node or zone skew differs, by the most first."""

    def gap(row: list[Spread | None]) -> int:
        worst = [each.most_on_one_node if each else 0 for each in row]
        skew = [each.zone_skew if each else 0 for each in row]
        return max(worst) - min(worst) + max(skew) - min(skew)

    found = [{each.workload: each for each in report.spread} for report in reports]
    rows = {name: [each.get(name) for each in found] for spreads in found for name in spreads}
    differing = [(name, row) for name, row in rows.items() if gap(row)]
    return sorted(differing, key=lambda each: -gap(each[1]))
