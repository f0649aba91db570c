"""Shows an explanation in a terminal, in about a screen whatever the size of the cluster."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import groupby

import msgspec

from berth.phrases import counted, some
from berth.terminal import Terminal
from berth.tools.explain.recorded import Record, TopNode
from berth.tools.explain.report import (
    CauseKind,
    Change,
    Explanation,
    Gang,
    History,
    Pending,
    PodOutcome,
    Preempting,
    Reason,
    RolloutState,
    Workload,
)

_GROUPS, _DETAILS, _NAMES, _RANKED = 8, 4, 3, 5
_WORKLOADS, _STEPS, _RUNS = 20, 6, 10
_CAUSES = {
    CauseKind.UNSCHEDULABLE: "{}",
    CauseKind.GANG: "in a gang that cannot start ({})",
    CauseKind.HELD: "held back ({})",
    CauseKind.PREEMPTING: "waiting for preempted pods to leave",
    CauseKind.OTHER_SCHEDULER: "waiting for the scheduler {}",
    CauseKind.QUOTA: "not created ({})",
    CauseKind.ERROR: "a plugin fails ({})",
    CauseKind.FITS: "would fit now",
}


def print_answer(answer: Explanation | History | Pending) -> None:
    terminal = Terminal()
    if isinstance(answer, History):
        _print_history(terminal, answer)
    elif isinstance(answer, Pending):
        _print_pending(terminal, answer)
    elif answer.workloads:
        _print_workloads(terminal, answer)
    else:
        _print_pod(terminal, answer)
    terminal.line()
    if not isinstance(answer, History) and answer.kubernetes is not None:
        terminal.line(str(answer.kubernetes), "dim")
    for note in answer.notes:
        terminal.line(f"Note: {note}", "yellow")


def _print_workloads(terminal: Terminal, found: Explanation) -> None:
    """What went wrong comes first."""
    workloads = sorted(found.workloads, key=lambda each: not each.message)
    shown = max(_WORKLOADS, sum(bool(each.message) for each in workloads))
    for each in found.uncounted:
        terminal.line(f"{each.kind} {each.name} is not counted, though {each.reason}.", "bold red")
    for each in workloads[:shown]:
        terminal.line(_verdict(each), "bold red" if each.message else "bold green")
        if each.message and each.rollout is not None:
            rule = f"; {each.rollout.rule}" if each.rollout.rule and each.rollout.old else ""
            terminal.line(
                f"  Its rollout is stuck with {counted(each.rollout.old, 'old pod')}{rule}."
            )
        if each.message and each.next is None:
            terminal.line(f"  {each.message}")
        _print_preempting(terminal, each.preemption)
    if workloads[shown:]:
        terminal.line(f"And {len(workloads) - shown:,} more that fit, which -o json lists.")
    explained = [each.next for each in workloads if each.next is not None]
    if not explained and len(workloads) == 1 and workloads[0].fit:
        explained = [found]
    for explanation in explained:
        terminal.line()
        _print_pod(terminal, found if explanation.pod == found.pod else explanation)
        if explanation.pod != found.pod:
            for note in (each for each in explanation.notes if each not in found.notes):
                terminal.line(f"Note: {note}", "yellow")


def _verdict(workload: Workload) -> str:
    name = f"{workload.kind} {workload.namespace}/{workload.name}"
    if workload.kind == "Pod":
        return f"{name} {'fits' if workload.fit else 'does not fit'}."
    rollout = workload.rollout
    if not (workload.lacking or rollout):
        return f"{name} lacks no replicas: it has {workload.replicas:,}."
    text = f"{name}: {workload.fit:,} of {counted(workload.lacking, 'replica')} fit"
    if running := max(0, workload.replicas - workload.lacking):
        text += f", beside {running:,} running"
    if workload.refused:
        text += f", and a quota refuses {workload.refused:,}"
    if rollout is not None and rollout.state is not RolloutState.STUCK:
        text += (
            ". Its rollout finishes"
            if rollout.state is RolloutState.FINISHED
            else ". Its rollout is paused"
        )
    return f"{text}."


def _print_preempting(terminal: Terminal, preemption: Preempting | None) -> None:
    if preemption is not None:
        victims = some(preemption.victims, _NAMES)
        terminal.line(
            f"  Preemption would place {preemption.places:,} more, by evicting {victims}."
        )


def _print_pending(terminal: Terminal, found: Pending) -> None:
    where = f" in {found.namespace}" if found.namespace else ""
    if not found.causes:
        terminal.line(f"No pod{where} is pending.", "bold green")
        return
    headline = (
        f"{counted(found.count, 'pending pod')}{where}, with {counted(len(found.causes), 'cause')}."
    )
    terminal.line(headline, "bold green" if found.all_fit else "bold red")
    for cause in found.causes[:_WORKLOADS]:
        title = _CAUSES[cause.kind].format("; ".join(cause.reasons))
        _heading(terminal, f"{counted(cause.count, 'pod')}: {title}")
        names = (name if n == 1 else f"{name} ({n:,})" for name, n in cause.workloads.items())
        terminal.line(f"  {some(names, _NAMES)}")
        if cause.kind is not CauseKind.FITS:
            terminal.line(f"  {cause.pods[0]}: {cause.message}", "dim")
        _print_preempting(terminal, cause.preemption)
        if (best := cause.change) is not None:
            _print_gain(terminal, f"Best, placing {best.places:,}: ", best)
            if (gentlest := next(iter(cause.changes), best)).kind is not best.kind:
                _print_gain(terminal, f"Gentler, placing {gentlest.places:,}: ", gentlest)
    if rest := found.causes[_WORKLOADS:]:
        pods = counted(sum(each.count for each in rest), "pod")
        _heading(terminal, f"And {pods} with {len(rest):,} more causes, which -o json lists")


def _print_gain(terminal: Terminal, label: str, change: Change) -> None:
    where = f", in {change.workload}" if change.workload else ""
    terminal.line(f"  {label}{' and '.join(_few(change.steps))}{where}", "green")
    for risk in change.risks:
        terminal.line(f"    but {risk}", "yellow")


def _few(steps: Sequence[str]) -> Sequence[str]:
    more = len(steps) - _STEPS
    return steps if more <= 1 else [*steps[:_STEPS], f"{more:,} more steps, which -o json lists"]


def _print_history(terminal: Terminal, found: History) -> None:
    if found.node is not None:
        terminal.line(f"{found.pod} was bound to {found.node}.", "bold green")
    else:
        terminal.line(f"{found.pod} was not bound, as far as these logs go.", "bold red")
    if found.recorded is not None:
        terminal.line(f"Trace id: {found.trace_id}")
        _print_record(terminal, msgspec.convert(found.recorded, Record))
    _print_logged(terminal, found)


def _print_logged(terminal: Terminal, found: Explanation | History) -> None:
    """A run of attempts with one result takes one line."""
    latest_first = reversed(found.logged)
    for pod in sorted(latest_first, key=lambda each: not each.is_subject)[:_NAMES]:
        other = f"Another pod of this name, with the trace id {pod.trace_id}"
        _heading(terminal, "Its decisions in the logs" if pod.is_subject else other)
        records = [msgspec.convert(each, Record) for each in pod.decisions]
        runs = [list(run) for _, run in groupby(records, lambda r: (r.node, r.message, r.replica))]
        if runs[:-_RUNS]:
            terminal.line(f"  {sum(map(len, runs[:-_RUNS])):,} earlier ones, which -o json lists")
        for first, *later in runs[-_RUNS:]:
            by = f" by {first.replica}" if first.replica else ""
            again = f", and {len(later):,} more until {_when(later[-1])}" if later else ""
            result = first.message if first.node is None else f"bound to {first.node}"
            terminal.line(f"  {_when(first)}{by}{again}: {result}")
    if found.logged[_NAMES:]:
        _heading(terminal, f"And {len(found.logged) - _NAMES:,} more of this name, in -o json")
    if found.evictions:
        _heading(terminal, "A pod of this name was chosen for preemption")
    for each in found.evictions[-_RUNS:]:
        when = f"{_date(each.time)}: " if each.time else ""
        terminal.line(f"  {when}by {each.preemptor}, to make room on {each.node}")


def _when(record: Record) -> str:
    return record.timestamp if record.time is None else _date(record.time)


def _date(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")


def _print_pod(terminal: Terminal, found: Explanation) -> None:
    terminal.line(_headline(found), "bold red" if found.node is None else "bold green")
    if found.outcome in (PodOutcome.UNSCHEDULABLE, PodOutcome.REFUSED):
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
    _print_logged(terminal, found)
    if found.pod_reasons:
        _heading(terminal, "On every node")
        _print_reasons(terminal, found.pod_reasons)
    if found.outcome is not PodOutcome.REFUSED:
        _print_ranking(terminal, found)
    _print_groups(terminal, found)
    if found.preemption is not None:
        _heading(terminal, f"Preemption would make room on {found.preemption.node}, by evicting")
        terminal.line(f"  {some(found.preemption.victims, 20)}")
    if found.node is None and found.nodes:
        _print_changes(terminal, found)
    if found.unmovable:
        terminal.line(f"  In the way, with nowhere else to go: {some(found.unmovable, _NAMES)}")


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
        case PodOutcome.REFUSED:
            return f"{found.pod} cannot be created. But for that, it {fits}."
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
    _heading(terminal, f"The daemon's last decision, at {_when(record)}")
    facts = f"Attempt {record.attempt}"
    if record.profile:
        facts += f", profile {record.profile}, revision {record.config_revision}"
    if record.total_nodes is not None:
        facts += f": {record.feasible_nodes:,} of {counted(record.total_nodes, 'node')} fitted"
    terminal.line(f"  {facts}.")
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
        first, *others = _few(change.steps)
        terminal.line(f"  {number}. {first}")
        for step in others:
            terminal.line(f"     and {step}")
        more = f" and {change.feasible_nodes - 1:,} more" if change.feasible_nodes > 1 else ""
        if (change.places or 0) > 1:
            terminal.line(
                f"     then {change.places:,} more replicas fit, the first on {change.node}",
                "green",
            )
        else:
            terminal.line(f"     then it fits on {change.node}{more}", "green")
        if moves := [f"{pod} on {node}" for pod, node in change.moved_to.items()]:
            terminal.line(f"     and there is room for {some(moves, _NAMES)}", "green")
        for risk in change.risks:
            terminal.line(f"     but {risk}", "yellow")


def _heading(terminal: Terminal, text: str) -> None:
    terminal.line()
    terminal.line(text, "bold")
