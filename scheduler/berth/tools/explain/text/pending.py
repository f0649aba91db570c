"""Shows the pending pods by cause."""

from berth.phrases import counted, some
from berth.terminal import Terminal
from berth.tools.explain.estimates.text import print_range
from berth.tools.explain.report import (
    CauseKind,
    Change,
    Pending,
)
from berth.tools.explain.text.common import LISTED, NAMES, few, heading, print_preempting

_CAUSES = {
    CauseKind.UNSCHEDULABLE: "{}",
    CauseKind.GANG: "in a gang that cannot start ({})",
    CauseKind.HELD: "held back ({})",
    CauseKind.PREEMPTING: "waiting for preempted pods to leave",
    CauseKind.OTHER_SCHEDULER: "waiting for the scheduler {}",
    CauseKind.QUOTA: "not created ({})",
    CauseKind.NOT_ADMITTED: "not created ({})",
    CauseKind.ERROR: "a plugin fails ({})",
    CauseKind.FITS: "would fit now",
}


def print_pending(terminal: Terminal, found: Pending) -> None:
    where = f" in {found.namespace}" if found.namespace else ""
    if not found.causes:
        terminal.line(f"No pod{where} is pending.", "bold green")
        return
    headline = (
        f"{counted(found.count, 'pending pod')}{where}, with {counted(len(found.causes), 'cause')}."
    )
    terminal.line(headline, "bold green" if found.all_fit else "bold red")
    for cause in found.causes[:LISTED]:
        title = _CAUSES[cause.kind].format("; ".join(cause.reasons))
        heading(terminal, f"{counted(cause.count, 'pod')}: {title}")
        names = (name if n == 1 else f"{name} ({n:,})" for name, n in cause.workloads.items())
        terminal.line(f"  {some(names, NAMES)}")
        if cause.pods and cause.kind is not CauseKind.FITS:
            terminal.line(f"  {cause.pods[0]}: {cause.message}", "dim")
        print_preempting(terminal, cause.preemption)
        print_range(terminal, cause.estimates, "  ")
        if (best := cause.change) is not None:
            _print_gain(terminal, f"Best, placing {best.places:,}: ", best)
            if (gentlest := next(iter(cause.changes), best)).kind is not best.kind:
                _print_gain(terminal, f"Gentler, placing {gentlest.places:,}: ", gentlest)
    if rest := found.causes[LISTED:]:
        pods = counted(sum(each.count for each in rest), "pod")
        heading(terminal, f"And {pods} with {len(rest):,} more causes, which -o json lists")


def _print_gain(terminal: Terminal, label: str, change: Change) -> None:
    where = f", in {change.workload}" if change.workload else ""
    terminal.line(f"  {label}{' and '.join(few(change.steps))}{where}", "green")
    for risk in change.risks:
        terminal.line(f"    but {risk}", "yellow")
