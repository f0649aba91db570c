"""Shows one pod's explanation."""

from collections import Counter
from collections.abc import Sequence

import msgspec

from berth.phrases import counted, some
from berth.terminal import Terminal
from berth.tools.explain.estimates.text import print_estimate
from berth.tools.explain.recorded import Record, TopNode
from berth.tools.explain.report import (
    Explanation,
    Gang,
    PodOutcome,
    Reason,
)
from berth.tools.explain.text.common import GROUPS, NAMES, few, heading
from berth.tools.explain.text.decisions import print_logged, print_record, print_scores

_DETAILS, _RANKED = 4, 5


def print_pod(terminal: Terminal, found: Explanation, left: int = 1) -> None:
    """`left` is how many replicas of its workload do not fit."""
    terminal.line(_headline(found), "bold red" if found.node is None else "bold green")
    message = found.message
    if found.gang is not None and (shortfall := found.gang.shortfall) and found.node is None:
        terminal.line(lead := f"{shortfall[0].upper()}{shortfall[1:]}.", "bold")
        message = message.replace(f" {lead}", "")
    if found.outcome in (PodOutcome.UNSCHEDULABLE, PodOutcome.REFUSED):
        terminal.line(message)
    if found.gang is not None and found.outcome is not PodOutcome.BOUND:
        _print_gang(terminal, found.gang)
    if found.estimate is not None:
        print_estimate(terminal, "Start", found.estimate)
    if found.trace_id is not None:
        terminal.line(
            f"Trace id, if Berth has handled it: {found.trace_id}"
            if found.recorded is None
            else f"Trace id: {found.trace_id}"
        )
    if found.recorded is not None:
        print_record(terminal, msgspec.convert(found.recorded, Record))
    print_logged(terminal, found)
    if found.pod_reasons:
        heading(terminal, "On every node")
        _print_reasons(terminal, found.pod_reasons)
    if found.outcome is not PodOutcome.REFUSED:
        _print_ranking(terminal, found)
    _print_groups(terminal, found)
    if found.preemption is not None:
        heading(terminal, f"Preemption would make room on {found.preemption.node}, by evicting")
        terminal.line(f"  {some(found.preemption.victims, 20)}")
    if found.node is None and found.nodes:
        _print_changes(terminal, found, left)
    if found.unmovable:
        terminal.line(f"  In the way, with nowhere else to go: {some(found.unmovable, NAMES)}")


def _headline(found: Explanation) -> str:
    feasible, total = sum(each.feasible for each in found.nodes), len(found.nodes)
    fits = f"fits on {feasible:,} of {counted(total, 'node')}"
    match found.outcome:
        case PodOutcome.UNSCHEDULABLE if found.gang and found.gang.search_limit_reached:
            return (
                f"{found.pod} waits, since the search for {found.gang.name} reached its limit. "
                "There may be a placement that it has not found."
            )
        case PodOutcome.UNSCHEDULABLE if found.gang:
            return f"{found.pod} waits, since {found.gang.name} cannot be placed."
        case PodOutcome.BOUND:
            return f"{found.pod} is bound to {found.node}."
        case PodOutcome.FITS:
            return f"{found.pod} {fits}, and would go to {found.node}."
        case PodOutcome.REFUSED if not feasible:
            return f"{found.pod} cannot be created, and would fit on no node."
        case PodOutcome.REFUSED:
            return f"{found.pod} cannot be created. But for that, it {fits}."
        case PodOutcome.HELD:
            return f"{found.pod} is held back. But for that, it {fits}."
    return f"{found.pod} fits on no node."


def _print_gang(terminal: Terminal, gang: Gang) -> None:
    nodes = list(dict.fromkeys(gang.placements.values()))
    where = f", on {some(nodes, NAMES)}" if nodes else ""
    terminal.line(
        f"Members of {gang.name}: {gang.waiting:,} waiting, {gang.needed:,} needed, "
        f"{len(gang.placements):,} with room{f' in {gang.domain}' if gang.domain else ''}{where}."
    )
    if gang.unborn:
        terminal.line(
            f"It needs room for {counted(gang.unborn, 'pod')} yet to be made too, and has it for "
            f"{len(gang.unborn_nodes):,}."
        )
    for name, domains in list(gang.subgroups.items())[:GROUPS]:
        terminal.line(f"  {name}: in {some(domains, NAMES)}")
    if (more := len(gang.subgroups) - GROUPS) > 0:
        terminal.line(f"  and {counted(more, 'more subgroup')}, which -o json lists")
    if who := gang.stopped_at or (gang.is_stopped_at_unborn and "a pod yet to be made"):
        terminal.line(f"The reasons below are those of {who}, with that room taken.")


def _print_ranking(terminal: Terminal, found: Explanation) -> None:
    ranked = [TopNode(n.name, n.total, n.scores, n.figures) for n in found.nodes if n.feasible]
    is_bound = found.outcome is PodOutcome.BOUND
    own = next((each for each in ranked if each.node == found.node), None)
    if ranked:
        title = "Ranking now, were it to be placed again" if is_bound else "Ranking"
        count = max(_RANKED - len(found.landmarks), 2)
        heading(terminal, title + (f": the best of {len(ranked):,}" if ranked[count:] else ""))
        shown = ranked[:count]
        shown = shown if own is None or own in shown else [*shown[:-1], own]
        print_scores(terminal, shown, found.landmarks)
        if (tied := sum(each.total == ranked[0].total for each in ranked)) > 1:
            terminal.line(f"  {tied:,} nodes tie for first place, and a scheduler may take any.")
    if is_bound and own is not None:
        place = 1 + sum(each.total > own.total for each in ranked)
        terminal.line(f"  {own.node} is in place {place:,} of {len(ranked):,}.")
    elif is_bound:
        reasons = next((each.reasons for each in found.nodes if each.name == found.node), None)
        heading(terminal, f"It would not be placed on {found.node} now")
        terminal.line(f"  {', '.join(reasons or ['there is no such node'])}")


def _print_groups(terminal: Terminal, found: Explanation) -> None:
    for group in found.groups[:GROUPS]:
        nodes = counted(len(group.nodes), "node")
        heading(terminal, f"Refused by {nodes}: {some(group.nodes, NAMES)}")
        _print_reasons(terminal, group.reasons)
    if rest := found.groups[GROUPS:]:
        nodes = counted(sum(len(group.nodes) for group in rest), "node")
        heading(terminal, f"Refused by {nodes} more, in {len(rest):,} groups that -o json lists")
        counts: Counter[str] = Counter()
        for group in rest:
            for reason in (text for each in group.reasons for text in each.reasons):
                counts[reason] += len(group.nodes)
        for reason, count in counts.most_common(2 * GROUPS):
            terminal.line(f"  {count:,} {reason}")


def _print_reasons(terminal: Terminal, reasons: Sequence[Reason]) -> None:
    for each in reasons:
        terminal.line(f"  {each.plugin}: {', '.join(each.reasons)}")
        for detail in each.details[:_DETAILS]:
            terminal.line(f"    {detail}", "cyan")
        if more := each.details[_DETAILS:]:
            terminal.line(f"    and {len(more):,} more, which -o json lists", "cyan")


def _print_changes(terminal: Terminal, found: Explanation, left: int) -> None:
    if not found.changes:
        heading(terminal, "The search found no change that lets it fit.")
        return
    what = "the whole gang" if found.gang else "it"
    heading(terminal, f"Any one of these lets {what} fit; the engine has tried each")
    for number, change in enumerate(found.changes, 1):
        first, *others = few(change.steps)
        terminal.line(f"  {number}. {first}")
        for step in others:
            terminal.line(f"     and {step}")
        more = f" and {change.feasible_nodes - 1:,} more" if change.feasible_nodes > 1 else ""
        gain, places = f"it fits on {change.node}{more}", change.places or 1
        if places > 1:
            gain = f"{places:,} more replicas fit, the first on {change.node}"
        elif left > 1:
            gain = f"1 more replica fits, on {change.node}"
        rest = f"; that leaves {left - places:,}" if left > places else ""
        terminal.line(f"     then {gain}{rest}", "green")
        if moves := [f"{pod} on {node}" for pod, node in change.moved_to.items()]:
            terminal.line(f"     and there is room for {some(moves, NAMES)}", "green")
        for risk in change.risks:
            terminal.line(f"     but {risk}", "yellow")
