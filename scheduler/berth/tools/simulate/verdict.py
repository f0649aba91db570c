"""What went wrong in a run, by workload and by node."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase

from berth.phrases import counted, some
from berth.tools.simulate.report import Drain, Fate, Placement, Problem, Report, WorkloadState

_TROUBLED = (Fate.PENDING, Fate.REFUSED, Fate.LOST)
_MOST_CAUSES = 3


def workloads_of(
    placements: Iterable[Placement], running: Mapping[str, int], desired: Mapping[str, int]
) -> list[WorkloadState]:
    """Those whose pods came or went, the troubled first. `desired` is for those in a rollout."""
    by_workload: dict[str, list[Placement]] = {name: [] for name in desired}
    for each in placements:
        if each.workload:
            by_workload.setdefault(each.workload, []).append(each)
    found = []
    for name, pods in by_workload.items():
        fates = Counter(each.fate for each in pods)
        pending, refused, lost = (fates[each] for each in _TROUBLED)
        up = running.get(name, 0)
        wanted = desired.get(name, up + pending + refused + lost)
        message = next((each.message for each in pods if each.fate in _TROUBLED), "")
        found.append(WorkloadState(name, wanted, up, pending, refused, lost, message))
    return sorted(found, key=lambda each: (not each.message, each.running / max(each.desired, 1)))


def problems_in(
    report: Report,
    placements: Iterable[Placement],
    were_pending: Collection[str],
    obstacles: Mapping[str, str],
) -> list[Problem]:
    """`were_pending` are the keys of the pods that a cluster already had, with no node."""
    troubled: dict[str, list[Placement]] = {}
    for each in placements:
        if each.fate in _TROUBLED:
            subject = each.workload or each.pod.replace("/", "/Pod/", 1)
            troubled.setdefault(subject, []).append(each)
    found = []
    for rollout in (each for each in report.rollouts if each.state == "stuck"):
        message = f"the rollout is stuck at {rollout.updated:,} of {rollout.desired:,} replicas"
        message += f", with {counted(rollout.old, 'old pod')} left" * bool(rollout.old)
        pods = troubled.pop(rollout.workload, [])
        is_old = rollout.was_under_way and not any(each.moved_from for each in pods)
        causes = [rollout.message, *_causes(pods, obstacles)]
        found.append(_problem("stuck", rollout.workload, message, causes, is_old=is_old))
    found += (_blocked(each) for each in report.drains if each.blocked)
    states = {each.workload: each for each in report.workloads}
    for subject in [*(each for each in states if each in troubled), *troubled]:
        if pods := troubled.pop(subject, []):
            kind = next(fate for fate in _TROUBLED if any(each.fate is fate for each in pods))
            state, is_old = states.get(subject), all(each.pod in were_pending for each in pods)
            message = f"{state.running:,} of {state.desired:,} replicas" if state else kind.value
            found.append(
                _problem(kind.value, subject, message, _causes(pods, obstacles), is_old=is_old)
            )
    found.sort(key=lambda each: each.kind == "already-pending")
    for thing in report.uncounted:
        subject = "/".join(filter(None, [thing.namespace, thing.kind, thing.name]))
        cause = f"Any pods that it makes are left out: {thing.reason}."
        found.append(Problem("uncounted", subject, "not counted", [cause]))
    return found


def judge(report: Report, ignored: Sequence[str]) -> None:
    """Set aside the problems whose kind or subject matches a pattern."""
    for problem in report.problems:
        names = problem.kind, problem.subject
        problem.ignored = any(fnmatchcase(name, pattern) for name in names for pattern in ignored)
    report.ok = all(each.ignored for each in report.problems)


def _problem(kind: str, subject: str, message: str, causes: list[str], *, is_old: bool) -> Problem:
    if is_old:
        return Problem("already-pending", subject, f"{message}, as it was before", causes)
    return Problem(kind, subject, message, causes)


def _blocked(drain: Drain) -> Problem:
    left = f"{counted(len(drain.blocked), 'pod')} left"
    message = f"the drain is blocked after {counted(drain.evicted, 'eviction')}, with {left}"
    causes = _grouped((each.pod, each.message) for each in drain.blocked)
    if drain.pending:
        causes.append(f"Evicted, and with no other node: {some(drain.pending)}")
    return Problem("blocked", f"Node/{drain.node}", message, causes)


def _causes(pods: Sequence[Placement], obstacles: Mapping[str, str]) -> list[str]:
    """That no preemption would help is left to the pod's own message."""
    lines = _grouped((each.pod, each.message.partition(" preemption: 0/")[0]) for each in pods)
    return lines + [obstacles[each.pod] for each in pods if each.pod in obstacles]


def _grouped(reasons: Iterator[tuple[str, str]]) -> list[str]:
    """A line for each reason, with the pods that it holds for."""
    pods: dict[str, list[str]] = {}
    for key, reason in reasons:
        pods.setdefault(reason, []).append(key.partition("/")[2])
    commonest = sorted(pods, key=lambda each: -len(pods[each]))
    lines = [f"{some(pods[each], 1)}: {each}" for each in commonest[:_MOST_CAUSES]]
    others = sum(len(pods[each]) for each in commonest[_MOST_CAUSES:])
    return lines + [f"{counted(others, 'pod')} more, for other reasons"] * bool(others)
