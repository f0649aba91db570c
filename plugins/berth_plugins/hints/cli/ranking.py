"""`berth hint parse --scores`: which nodes a hint favours."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple, cast

from msgspec.structs import replace

from berth.framework import Pod, Terminal, some
from berth.framework.commands import ClusterView
from berth.framework.objects import ObjectMeta
from berth_plugins.hints.live import WORKLOAD_LABELS
from berth_plugins.hints.plugin import Hints
from berth_plugins.hints.rules import Rule

_MOST_ROWS = 8


class Ranking(NamedTuple):
    #: From 0 to 100, the best node first.
    scores: dict[str, int]
    notes: list[str]


def rank_nodes(
    view: ClusterView, namespace: str, workload: str | None, rules: tuple[Rule, ...]
) -> Ranking:
    """For the workload's next pod, by these rules alone: no filter or other scorer counts."""
    cluster, notes = view.cluster, []
    pods = (*(each.pod for each in cluster.placements.values()), *view.pending)
    pod = next((p for p in pods if p.namespace == namespace and _is_of(p, workload)), None)
    if pod is None:
        pod = Pod(ObjectMeta(namespace=namespace, labels={"app": workload or "\0"}))
        if workload:
            notes.append(f"{workload} has no pods in {namespace}, so the scores are for its first.")
    if not view.is_whole:
        notes.append("Not allowed to list all pods, so nodes may be fuller than the scores take.")
    pod = replace(pod, metadata=replace(pod.metadata, uid=""), spec=replace(pod.spec, node_name=""))
    cluster.feasible.values[:] = cluster.live.values
    scored = cast(Hints, view.plugin).preview(pod, rules)
    scores = {name: int(scored.column.values[info.row]) for name, info in cluster.nodes.items()}
    ranked = sorted(scores.items(), key=lambda each: (-each[1], each[0]))
    return Ranking(dict(ranked), [*notes, *scored.adjustments])


def print_scores(out: Terminal, scores: Mapping[str, int]) -> None:
    by_score = defaultdict(list)
    for name, score in scores.items():
        by_score[score].append(name)
    if len(by_score) == 1:
        out.line("  For the next pod, it favours no node over another.")
        return
    for score, names in list(by_score.items())[:_MOST_ROWS]:
        out.line(f"  {score:3}  {some(names)}")
    if rest := sum(map(len, list(by_score.values())[_MOST_ROWS:])):
        out.line(f"       and {rest:,} more, which -o json lists.", "dim")


def _is_of(pod: Pod, workload: str | None) -> bool:
    return workload is not None and workload in map(pod.labels.get, WORKLOAD_LABELS)
