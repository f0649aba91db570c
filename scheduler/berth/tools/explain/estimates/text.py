"""Shows estimates."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

from berth.phrases import counted, some
from berth.terminal import Terminal
from berth.tools.explain.estimates.report import Basis, Estimate, Outlook

_NAMES = 3
_BASES = {
    Basis.DURATION: "ends in {}, by its duration",
    Basis.EARLIER_PODS: "ends in about {}, going by earlier pods of its Job or CronJob",
    Basis.DEADLINE: "ends within {}, by a deadline",
    Basis.GRACE_PERIOD: "ends within {}, by its grace period",
    Basis.PREEMPTION: "is preempted, and ends within {}",
}
_OUTLOOKS = {
    Outlook.STARTS: "starting",
    Outlook.UNKNOWN: "unknown",
    Outlook.NEVER: "never fitting",
    Outlook.HELD: "waiting for more than room",
    Outlook.EXPIRES: "failing first",
    Outlook.LIMIT: "past the forecast's limit",
}


def span(seconds: float) -> str:
    """Such as `1h30m`. It rounds up, so that a latest time stays one."""
    whole = math.ceil(round(seconds, 3))
    if whole >= 3600:
        whole = math.ceil(whole / 60) * 60
    parts = whole // 86400, whole // 3600 % 24, whole // 60 % 60, whole % 60
    return "".join(f"{n}{unit}" for n, unit in zip(parts, "dhms", strict=True) if n) or "0s"


def print_estimate(terminal: Terminal, label: str, estimate: Estimate, indent: str = "") -> None:
    terminal.line(
        f"{indent}{label}: {estimate.message}", "dim" * (estimate.outlook is Outlook.SKIPPED)
    )
    shown = estimate.waits_for[:_NAMES]
    lines = [
        f"after {end.pod} on {end.node}, which {_BASES[end.basis].format(span(end.seconds))}"
        for end in shown
    ]
    if more := estimate.ends - len(shown):
        lines.append(f"and {counted(more, 'more end')}")
    if estimate.pods_ahead:
        first = f"; its nodes go first to {', '.join(estimate.ahead[:_NAMES])}"
        lines.append(f"behind {counted(estimate.pods_ahead, 'pod')}{first * bool(estimate.ahead)}")
    if names := ", ".join(estimate.in_the_way[:_NAMES]):
        if (more := estimate.pods_in_the_way - _NAMES) > 0:
            names += f" and {more:,} more"
        is_sooner = estimate.outlook is Outlook.STARTS
        lines.append(f"{'sooner if these end' if is_sooner else 'in the way'}: {names}")
    for line in lines:
        terminal.line(f"{indent}  {line}", "cyan")


def print_range(terminal: Terminal, estimates: Mapping[str, Estimate], indent: str = "") -> None:
    """For many pods: the first to start, and what becomes of the others."""
    if not (keys := in_order(estimates)):
        return
    label = f"First start, {keys[0]}" if keys[1:] else "Start"
    print_estimate(terminal, label, estimates[keys[0]], indent)
    if any(each is not estimates[keys[0]] for each in estimates.values()):
        print_summary(terminal, estimates, indent)


def print_summary(terminal: Terminal, estimates: Mapping[str, Estimate], indent: str) -> None:
    if not (keys := in_order(estimates)):
        return
    last = max(each.seconds or 0.0 for each in estimates.values())
    parts = [
        f"{count:,} {_OUTLOOKS[outlook]}" + f" within {span(last)}" * (outlook is Outlook.STARTS)
        for outlook, count in Counter(estimates[key].outlook for key in keys).items()
    ]
    terminal.line(f"{indent}Of {counted(len(keys), 'pod')}: {some(parts, len(_OUTLOOKS))}.")


def in_order(estimates: Mapping[str, Estimate]) -> Sequence[str]:
    """The soonest first."""
    return sorted(
        estimates, key=lambda key: (estimates[key].seconds is None, estimates[key].seconds or 0)
    )
