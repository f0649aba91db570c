"""What a request names that the cluster does not have."""

from berth.framework import Rehearsal, suggest
from berth_plugins.rebalance.objects import Request

# Comparing a misspelt name with more than this many takes seconds.
_MOST_COMPARED = 2000


def mistake_in(request: Request, rehearsal: Rehearsal) -> str:
    """With its fix, or "". Without this, a plan for a misspelt node would succeed at once."""
    pods = [*(each.pod for each in rehearsal.cluster.placements.values()), *rehearsal.pending]
    named: list[tuple[str, tuple[str, ...], set[str]]] = [
        ("node", request.nodes or (), set(rehearsal.cluster.nodes)),
        ("pod in the namespace", request.namespaces, {each.namespace for each in pods}),
        ("pod", (request.pod,), {each.key for each in pods}) if request.pod else ("", (), set()),
    ]
    for kind, names, known in named:
        for name in (each for each in names if each not in known):
            near = sorted(known, key=lambda each: each[:-6] != name[:-6])[:_MOST_COMPARED]
            return (
                f"there is no {kind} {name!r}. {suggest(name, near, otherwise='Check the name.')}"
            )
    return ""
