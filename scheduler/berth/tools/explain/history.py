"""Puts what saved logs tell of a pod into an answer."""

from berth.errors import InputError
from berth.phrases import some
from berth.terminal import printable
from berth.tools.explain.logs import LogSearch
from berth.tools.explain.report import Explanation, History


def add_history(explanation: Explanation, search: LogSearch) -> None:
    """Only the decisions for the pod's own UID are its record."""
    key = explanation.pod
    explanation.logged, explanation.evictions = search.pods(key), search.evictions(key)
    own = next((each for each in explanation.logged if each.trace_id == explanation.trace_id), None)
    if own is None:
        explanation.notes.append("The logs have no decision on the present pod of this name.")
    else:
        own.is_subject = True
        explanation.recorded = explanation.recorded or own.decisions[-1]
    explanation.notes += search.notes(key)


def history_alone(search: LogSearch, namespace: str, name: str, usual: str, why: str) -> History:
    """With no `namespace`: the pod in the `usual` one, or else the only one of that name."""
    key, keys = f"{namespace or usual}/{name}", search.keys()
    if not namespace and len(keys) == 1:
        (key,) = keys
    if key not in keys:
        fix = (
            f"They have {some(keys)}."
            if keys
            else "Pass those of every replica, and of --previous."
        )
        problem = [f"the logs have no decision on {key}.", fix, *search.notes(key), why]
        raise InputError(printable(" ".join(problem)))
    logged, last = search.pods(key), None
    if logged:
        logged[-1].is_subject, last = True, logged[-1].decisions[-1]
    return History(
        pod=key,
        node=last["node"] if last else None,
        trace_id=last["trace_id"] if last else None,
        recorded=last,
        logged=logged,
        evictions=search.evictions(key),
        notes=[*search.notes(key), why],
    )
