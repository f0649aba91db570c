"""Shows an answer in a terminal, in about a screen whatever the size of the cluster."""

from berth.terminal import Terminal
from berth.tools.explain.report import Explanation, History, Pending
from berth.tools.explain.text.decisions import print_history
from berth.tools.explain.text.pending import print_pending
from berth.tools.explain.text.pod import print_pod
from berth.tools.explain.text.workloads import print_workloads


def print_answer(answer: Explanation | History | Pending) -> None:
    terminal = Terminal()
    if isinstance(answer, History):
        print_history(terminal, answer)
    elif isinstance(answer, Pending):
        print_pending(terminal, answer)
    elif answer.workloads:
        print_workloads(terminal, answer)
    else:
        print_pod(terminal, answer)
    terminal.line()
    if not isinstance(answer, History) and answer.kubernetes is not None:
        terminal.line(str(answer.kubernetes), "dim")
    for note in answer.notes:
        terminal.line(f"Note: {note}", "yellow")
