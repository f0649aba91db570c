"""Shows how many replicas of each workload fit."""

from berth.phrases import counted
from berth.terminal import Terminal
from berth.tools.explain.estimates.text import print_summary
from berth.tools.explain.report import (
    Explanation,
    RolloutState,
    Workload,
)
from berth.tools.explain.text.common import LISTED, print_preempting
from berth.tools.explain.text.pod import print_pod


def print_workloads(terminal: Terminal, found: Explanation) -> None:
    """What went wrong comes first."""
    workloads = sorted(found.workloads, key=lambda each: not each.message)
    shown = max(LISTED, sum(bool(each.message) for each in workloads))
    for item in found.uncounted:
        terminal.line(f"{item.kind} {item.name} is not counted, though {item.reason}.", "bold red")
    for each in workloads[:shown]:
        terminal.line(_verdict(each), "bold red" if each.message else "bold green")
        if each.message and each.rollout is not None:
            rule = f"; {each.rollout.rule}" if each.rollout.rule and each.rollout.old else ""
            terminal.line(
                f"  Its rollout is stuck with {counted(each.rollout.old, 'old pod')}{rule}."
            )
        if each.message and each.next is None:
            terminal.line(f"  {each.message}")
        print_preempting(terminal, each.preemption)
        if len(each.estimates) > 1 or each.next is None:
            print_summary(terminal, each.estimates, "  ")
    if workloads[shown:]:
        terminal.line(f"And {len(workloads) - shown:,} more that fit, which -o json lists.")
    explained = [(each.next, each.lacking - each.fit) for each in workloads if each.next]
    if not explained and len(workloads) == 1 and workloads[0].fit:
        explained = [(found, 0)]
    for explanation, left in explained:
        terminal.line()
        print_pod(terminal, found if explanation.pod == found.pod else explanation, left)
        if explanation.pod != found.pod:
            for note in (each for each in explanation.notes if each not in found.notes):
                terminal.line(f"Note: {note}", "yellow")


def _verdict(workload: Workload) -> str:
    name = f"{workload.kind} {workload.namespace}/{workload.name}"
    if workload.kind == "Pod":
        return f"{name} {'fits' if workload.fit else 'does not fit'}."
    if workload.idle:
        return f"{name} asks for no pods, so none was tried: {workload.idle}."
    rollout = workload.rollout
    text = f"{name}: {workload.fit:,} of {workload.lacking:,} replicas fit"
    if not workload.lacking:
        text = f"{name} lacks none of its {counted(workload.replicas, 'replica')}"
    elif running := max(0, workload.replicas - workload.lacking):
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
