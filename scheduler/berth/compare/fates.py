"""Finds the pods that end one way under one configuration, and another way under another."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct

from berth.simulate.report import Fate, Report

PLACED, PENDING, PREEMPTED = "placed", "pending", "preempted"
#: Preempted, and its replacement found a node.
DISPLACED = "displaced"
#: It had a node at the start, and nothing preempted it.
UNDISTURBED = "undisturbed"


class Outcome(Struct, frozen=True):
    #: The most frequent one.
    fate: str
    #: How many seeds gave it.
    seeds: int
    message: str = ""


class FateGroup(Struct):
    """Pods of one workload, or else one namespace, that fared alike. Messages are the first's."""

    workload: str
    pods: list[str]
    #: By configuration.
    outcomes: list[Outcome]


class Fates:
    """One configuration's, over the seeds. It keeps no report, as those can be large."""

    def __init__(self) -> None:
        self.workloads: dict[str, str] = {}
        self._runs = 0
        self._counts: dict[str, Counter[str]] = defaultdict(Counter)
        self._messages: dict[tuple[str, str], str] = {}

    def add(self, report: Report) -> None:
        self._runs += 1
        for pod, (fate, message) in dict(_fates_in(report)).items():
            self._counts[fate][pod] += 1
            self.workloads.setdefault(pod, "")
            if message:
                self._messages.setdefault((pod, fate), message)
        self.workloads.update((each.pod, each.workload) for each in report.placements)

    def outcome(self, pod: str) -> Outcome:
        counts = {fate: pods[pod] for fate, pods in self._counts.items()}
        counts[UNDISTURBED] = self._runs - sum(counts.values())
        # Sorted, so that a tie goes the same way for every configuration.
        fate = max(sorted(counts), key=counts.__getitem__)
        return Outcome(fate, counts[fate], self._messages.get((pod, fate), ""))


def _fates_in(report: Report) -> Iterator[tuple[str, tuple[str, str]]]:
    """A later entry for a pod overrides an earlier one."""
    for each in report.placements:
        is_pending = each.fate is Fate.PENDING
        yield each.pod, (PENDING, each.message) if is_pending else (PLACED, "")
    for preemption in report.preemptions:
        for victim in preemption.victims:
            fate = DISPLACED if preemption.replacements.get(victim) else PREEMPTED
            yield victim, (fate, f"by {preemption.preemptor} on {preemption.node}")


def differing_fates(configurations: Sequence[Fates]) -> list[FateGroup]:
    """Those that hold for every seed come first, then the largest."""
    workloads = {pod: name for each in configurations for pod, name in each.workloads.items()}
    groups: dict[object, FateGroup] = {}
    for pod, workload in workloads.items():
        outcomes = [each.outcome(pod) for each in configurations]
        if len({each.fate for each in outcomes}) > 1:
            # Unrelated pods may be pending for unrelated reasons.
            reasons = [each.message for each in outcomes if each.fate == PENDING and not workload]
            owner = workload or pod.partition("/")[0]
            key = (owner, *reasons, *((each.fate, each.seeds) for each in outcomes))
            groups.setdefault(key, FateGroup(workload, [], outcomes)).pods.append(pod)
    return sorted(
        groups.values(),
        key=lambda group: (-min(each.seeds for each in group.outcomes), -len(group.pods)),
    )
