"""Shows an explanation in a terminal, in about a screen whatever the size of the cluster."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime

import msgspec

from berth.phrases import counted, some
from berth.terminal import Terminal
from berth.tools.explain.recorded import Record, TopNode
from berth.tools.explain.report import Explanation, Gang, PodOutcome, Reason

_GROUPS, _DETAILS, _NAMES, _RANKED = 8, 4, 3, 5


def print_explanation(found: Explanation) -> None:
    terminal = Terminal()
    terminal.line(_headline(found), "bold red" if found.node is None else "bold green")
    if found.outcome is PodOutcome.UNSCHEDULABLE:
        terminal.line(found.message)
    if found.gang is not None and found.outcome is not PodOutcome.BOUND:
        _print_gang(terminal, found.gang)
    if found.trace_id is not None:
        terminal.line(
            f"Trace id, if Berth has handled it: {found.trace_id}"
            if found.recorded is None
            else f"Trace id: {found.trace_id}"
        )
    if found.recorded is not None:
        _print_record(terminal, msgspec.convert(found.recorded, Record))
    if found.pod_reasons:
        _heading(terminal, "On every node")
        _print_reasons(terminal, found.pod_reasons)
    _print_ranking(terminal, found)
    _print_groups(terminal, found)
    if found.preemption is not None:
        _heading(terminal, f"Preemption would make room on {found.preemption.node}, by evicting")
        terminal.line(f"  {some(found.preemption.victims, 20)}")
    if found.node is None and found.nodes:
        _print_changes(terminal, found)
    if found.unmovable:
        terminal.line(f"  In the way, with nowhere else to go: {some(found.unmovable, _NAMES)}")
    terminal.line()
    if found.kubernetes is not None:
        terminal.line(str(found.kubernetes), "dim")
    for note in found.notes:
        terminal.line(f"Note: {note}", "yellow")


def _headline(found: Explanation) -> str:
    feasible, total = sum(each.feasible for each in found.nodes), len(found.nodes)
    fits = f"fits on {feasible:,} of {counted(total, 'node')}"
    match found.outcome:
        case PodOutcome.UNSCHEDULABLE if found.gang:
            return f"{found.pod} waits, since {found.gang.name} cannot be placed."
        case PodOutcome.BOUND:
            return f"{found.pod} is bound to {found.node}."
        case PodOutcome.FITS:
            return f"{found.pod} {fits}, and would go to {found.node}."
        case PodOutcome.HELD:
            return f"{found.pod} is held back. But for that, it {fits}."
    return f"{found.pod} fits on no node."


def _print_gang(terminal: Terminal, gang: Gang) -> None:
    nodes = list(dict.fromkeys(gang.placements.values()))
    where = f", on {some(nodes, _NAMES)}" if nodes else ""
    terminal.line(
        f"Members of {gang.name}: {gang.waiting:,} waiting, {gang.needed:,} needed, "
        f"{len(gang.placements):,} with room{f' in {gang.domain}' if gang.domain else ''}{where}."
    )
    if gang.stopped_at is not None:
        terminal.line(f"The reasons below are those of {gang.stopped_at}, with that room taken.")


def _print_record(terminal: Terminal, record: Record) -> None:
    when = datetime.fromtimestamp(record.time, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
    _heading(terminal, f"The daemon's last decision, at {when}")
    terminal.line(
        f"  Attempt {record.attempt}, profile {record.profile}, revision {record.config_revision}: "
        f"{record.feasible_nodes:,} of {counted(record.total_nodes, 'node')} fitted."
    )
    if record.node is None:
        terminal.line(f"  {record.message}")
    else:
        for reason, count in list(record.rejections.items())[:_GROUPS]:
            terminal.line(f"  {count:,} {reason}")
    for note in record.notes:
        terminal.line(f"  {note.text}")
    if record.top_nodes:
        _print_scores(terminal, record.top_nodes, record.landmarks)


def _print_ranking(terminal: Terminal, found: Explanation) -> None:
    ranked = [TopNode(n.name, n.total, n.scores, n.figures) for n in found.nodes if n.feasible]
    is_bound = found.outcome is PodOutcome.BOUND
    own = next((each for each in ranked if each.node == found.node), None)
    if ranked:
        title = "Ranking now, were it to be placed again" if is_bound else "Ranking"
        count = max(_RANKED - len(found.landmarks), 2)
        _heading(terminal, title + (f": the best of {len(ranked):,}" if ranked[count:] else ""))
        shown = ranked[:count]
        shown = shown if own is None or own in shown else [*shown[:-1], own]
        _print_scores(terminal, shown, found.landmarks)
        if (tied := sum(each.total == ranked[0].total for each in ranked)) > 1:
            terminal.line(f"  {tied:,} nodes tie for first place, and a scheduler may take any.")
    if is_bound and own is not None:
        place = 1 + sum(each.total > own.total for each in ranked)
        terminal.line(f"  {own.node} is in place {place:,} of {len(ranked):,}.")
    elif is_bound:
        reasons = next((each.reasons for each in found.nodes if each.name == found.node), None)
        _heading(terminal, f"It would not be placed on {found.node} now")
        terminal.line(f"  {', '.join(reasons or ['there is no such node'])}")


def _print_scores(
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


def _print_groups(terminal: Terminal, found: Explanation) -> None:
    for group in found.groups[:_GROUPS]:
        nodes = counted(len(group.nodes), "node")
        _heading(terminal, f"Refused by {nodes}: {some(group.nodes, _NAMES)}")
        _print_reasons(terminal, group.reasons)
    if rest := found.groups[_GROUPS:]:
        nodes = counted(sum(len(group.nodes) for group in rest), "node")
        _heading(terminal, f"Refused by {nodes} more, in {len(rest):,} groups that -o json lists")
        counts: Counter[str] = Counter()
        for group in rest:
            for reason in (text for each in group.reasons for text in each.reasons):
                counts[reason] += len(group.nodes)
        for reason, count in counts.most_common(2 * _GROUPS):
            terminal.line(f"  {count:,} {reason}")


def _print_reasons(terminal: Terminal, reasons: Sequence[Reason]) -> None:
    for each in reasons:
        terminal.line(f"  {each.plugin}: {', '.join(each.reasons)}")
        for detail in each.details[:_DETAILS]:
            terminal.line(f"    {detail}", "cyan")
        if more := each.details[_DETAILS:]:
            terminal.line(f"    and {len(more):,} more, which -o json lists", "cyan")


def _print_changes(terminal: Terminal, found: Explanation) -> None:
    if not found.changes:
        _heading(terminal, "The search found no change that lets it fit.")
        return
    what = "the whole gang" if found.gang else "it"
    _heading(terminal, f"Any one of these lets {what} fit; the engine has tried each")
    for number, change in enumerate(found.changes, 1):
        first, *others = change.steps
        terminal.line(f"  {number}. {first}")
        for step in others:
            terminal.line(f"     and {step}")
        more = f" and {change.feasible_nodes - 1:,} more" if change.feasible_nodes > 1 else ""
        terminal.line(f"     then it fits on {change.node}{more}", "green")
        if moves := [f"{pod} on {node}" for pod, node in change.moved_to.items()]:
            terminal.line(f"     and there is room for {some(moves, _NAMES)}", "green")
        for risk in change.risks:
            terminal.line(f"     but {risk}", "yellow")


def _heading(terminal: Terminal, text: str) -> None:
    terminal.line()
    terminal.line(text, "bold")
