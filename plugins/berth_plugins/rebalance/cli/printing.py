"""A plan, for people and for scripts."""

from typing import Any

from berth.framework import Terminal, counted, some
from berth_plugins.rebalance.cli.planning import Answer

_MOST_ROWS, _MOST_REASONS = 200, 20


def as_json(answer: Answer) -> dict[str, Any]:
    course, blocked, before, after = answer.plan
    return {
        "goal": answer.request.goal.value,
        "moves": [
            {"pod": m.pod, "from": m.source, "to": m.to, "wave": m.wave, "reason": m.reason}
            for m in course.moves
        ],
        "blocked": [{"pod": pod, "reason": reason} for pod, reason in sorted(blocked.items())],
        "empties": list(course.empties),
        "rooms": [{"pod": each.pod, "node": each.node} for each in course.rooms],
        "before": before,
        "after": after,
        "notes": answer.notes,
    }


def print_plan(answer: Answer) -> None:
    terminal, (course, blocked, before, after) = Terminal(), answer.plan
    if moves := course.moves:
        terminal.line(f"{counted(len(moves), 'move')} in {counted(moves[-1].wave, 'wave')}", "bold")
        terminal.line()
        rows = [(m.wave, m.pod, m.source, m.to, m.reason) for m in moves[:_MOST_ROWS]]
        terminal.table([">Wave", "Pod", "From", "To", "Why"], rows)
        if len(moves) > _MOST_ROWS:
            terminal.line(f"And {len(moves) - _MOST_ROWS:,} more, which -o json lists.")
    else:
        terminal.line("Nothing can move." if blocked else "Nothing to move.", "bold")
    terminal.line()
    figures = [
        (name.replace("_", " ").capitalize(), f"{value:,g}", f"{after[name]:,g}")
        for name, value in before.items()
    ]
    terminal.table(["", ">Before", ">After"], figures)
    if course.rooms:
        terminal.line()
        terminal.line(f"Room for {some(f'{each.pod} on {each.node}' for each in course.rooms)}.")
    if blocked:
        _print_blocked(terminal, blocked)


def _print_blocked(terminal: Terminal, blocked: dict[str, str]) -> None:
    by_reason: dict[str, list[str]] = {}
    for pod, reason in sorted(blocked.items()):
        by_reason.setdefault(reason, []).append(pod)
    terminal.line()
    terminal.line(f"Blocked: {counted(len(blocked), 'pod')}", "bold")
    for reason, pods in sorted(by_reason.items(), key=lambda each: -len(each[1]))[:_MOST_REASONS]:
        terminal.line(f"  {some(pods, 3)}: {reason}")
    if len(by_reason) > _MOST_REASONS:
        terminal.line(
            f"  And {len(by_reason) - _MOST_REASONS:,} more reasons, which -o json lists."
        )
    if any(reason.endswith(")") for reason in by_reason):
        terminal.line("A protection that is named in brackets is lifted by --allow NAME.")
