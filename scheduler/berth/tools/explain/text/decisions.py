"""Shows decisions: the daemon's last, and those in its logs."""

from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import groupby

import msgspec

from berth.phrases import counted
from berth.terminal import Terminal
from berth.tools.explain.recorded import Record, TopNode
from berth.tools.explain.report import (
    Explanation,
    History,
)
from berth.tools.explain.text.common import GROUPS, NAMES, heading

_RUNS = 10


def print_history(terminal: Terminal, found: History) -> None:
    if found.node is not None:
        terminal.line(f"{found.pod} was bound to {found.node}.", "bold green")
    else:
        terminal.line(f"{found.pod} was not bound, as far as these logs go.", "bold red")
    if found.recorded is not None:
        terminal.line(f"Trace id: {found.trace_id}")
        print_record(terminal, msgspec.convert(found.recorded, Record))
    print_logged(terminal, found)


def print_logged(terminal: Terminal, found: Explanation | History) -> None:
    """A run of attempts with one result takes one line."""
    latest_first = reversed(found.logged)
    for pod in sorted(latest_first, key=lambda each: not each.is_subject)[:NAMES]:
        other = f"Another pod of this name, with the trace id {pod.trace_id}"
        heading(terminal, "Its decisions in the logs" if pod.is_subject else other)
        records = [msgspec.convert(each, Record) for each in pod.decisions]
        runs = [list(run) for _, run in groupby(records, lambda r: (r.node, r.message, r.replica))]
        if runs[:-_RUNS]:
            terminal.line(f"  {sum(map(len, runs[:-_RUNS])):,} earlier ones, which -o json lists")
        for first, *later in runs[-_RUNS:]:
            by = f" by {first.replica}" if first.replica else ""
            again = f", and {len(later):,} more until {_when(later[-1])}" if later else ""
            result = first.message if first.node is None else f"bound to {first.node}"
            terminal.line(f"  {_when(first)}{by}{again}: {result}")
    if found.logged[NAMES:]:
        heading(terminal, f"And {len(found.logged) - NAMES:,} more of this name, in -o json")
    if found.evictions:
        heading(terminal, "A pod of this name was chosen for preemption")
    for each in found.evictions[-_RUNS:]:
        when = f"{_date(each.time)}: " if each.time else ""
        terminal.line(f"  {when}by {each.preemptor}, to make room on {each.node}")


def print_record(terminal: Terminal, record: Record) -> None:
    heading(terminal, f"The daemon's last decision, at {_when(record)}")
    facts = f"Attempt {record.attempt}"
    if record.profile:
        facts += f", profile {record.profile}, revision {record.config_revision}"
    if record.total_nodes is not None:
        facts += f": {record.feasible_nodes:,} of {counted(record.total_nodes, 'node')} fitted"
    terminal.line(f"  {facts}.")
    if record.node is None:
        terminal.line(f"  {record.message}")
    else:
        for reason, count in list(record.rejections.items())[:GROUPS]:
            terminal.line(f"  {count:,} {reason}")
    for note in record.notes:
        terminal.line(f"  {note.text}")
    if record.top_nodes:
        print_scores(terminal, record.top_nodes, record.landmarks)


def print_scores(
    terminal: Terminal, nodes: Sequence[TopNode], landmarks: dict[str, dict[str, int]]
) -> None:
    """Plugins go down the page, since their names are long."""
    rows: list[list[object]] = [
        [
            plugin,
            *(each.scores.get(plugin, 0) for each in nodes),
            *(scores.get(plugin, "") for scores in landmarks.values()),
        ]
        for plugin in nodes[0].scores
    ]
    blanks = [""] * len(landmarks)
    for name in nodes[0].figures or ():
        figures = ((each.figures or {}).get(name, 0) for each in nodes)
        cells = (f"{figure:.3f}" if abs(figure) < 10 else f"{figure:,.0f}" for figure in figures)
        rows.append([name.replace("_", " "), *cells, *blanks])
    rows.append(["total", *(each.total for each in nodes), *blanks])
    headings = [*(each.node for each in nodes), *(f"({name})" for name in landmarks)]
    terminal.table(["plugin", *(f">{each}" for each in headings)], rows)


def _when(record: Record) -> str:
    return record.timestamp if record.time is None else _date(record.time)


def _date(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
