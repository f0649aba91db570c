"""Finds the pods that end one way under one configuration, and another way under another."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct

from berth.tools.compare.chance import RISK, fishers_p
from berth.tools.simulate.report import Fate, Report

PLACED, PENDING, PREEMPTED = "placed", "pending", "preempted"
#: Preempted, and its replacement found a node.
DISPLACED = "displaced"
#: It had a node at the start, and nothing preempted it.
UNDISTURBED = "undisturbed"


class UsualFate(Struct, frozen=True):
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
    outcomes: list[UsualFate]


class Fates:
    """One configuration's, over the seeds. It keeps no report, as those can be large."""

    def __init__(self) -> None:
        self.workloads: dict[str, str] = {}
        #: The pods that had no node at the start.
        self.asked_for: set[str] = set()
        self.runs = 0
        self._counts: dict[str, Counter[str]] = defaultdict(Counter)
        self._messages: dict[tuple[str, str], str] = {}

    def add(self, report: Report) -> None:
        self.runs += 1
        self.asked_for.update(each.pod for each in report.placements)
        for pod, (fate, message) in dict(_fates_in(report)).items():
            self._counts[fate][pod] += 1
            self.workloads.setdefault(pod, "")
            if message:
                self._messages.setdefault((pod, fate), message)
        self.workloads.update((each.pod, each.workload) for each in report.placements)

    def counts(self, pod: str, otherwise: str) -> dict[str, int]:
        """By fate, how many seeds gave it. `otherwise` is for those that do not mention the pod."""
        counts = Counter({fate: pods[pod] for fate, pods in self._counts.items()})
        counts[otherwise] += self.runs - counts.total()
        return +counts

    def outcome(self, pod: str, counts: dict[str, int]) -> UsualFate:
        # Sorted, so that a tie goes the same way for every configuration.
        fate = max(sorted(counts), key=counts.__getitem__)
        return UsualFate(fate, counts[fate], self._messages.get((pod, fate), ""))


def _fates_in(report: Report) -> Iterator[tuple[str, tuple[str, str]]]:
    """A later entry for a pod overrides an earlier one."""
    for each in report.placements:
        is_pending = each.fate in (Fate.PENDING, Fate.REFUSED)
        yield each.pod, (PENDING, each.message) if is_pending else (PLACED, "")
    for preemption in report.preemptions:
        for victim in preemption.victims:
            fate = DISPLACED if preemption.replacements.get(victim) else PREEMPTED
            yield victim, (fate, f"by {preemption.preemptor} on {preemption.node}")


def differing_fates(configurations: Sequence[Fates]) -> tuple[list[FateGroup], list[str]]:
    """Those that hold for every seed come first, then the largest. Also returns the pods whose
    fates differ by no more than luck could explain."""
    workloads = {pod: name for each in configurations for pod, name in each.workloads.items()}
    # A Job that is stuck in one run never makes some of the pods that it makes in another.
    asked_for = set[str]().union(*(each.asked_for for each in configurations))
    differing, chances = [], 0
    for pod in workloads:
        otherwise = PENDING if pod in asked_for else UNDISTURBED
        counts = [each.counts(pod, otherwise) for each in configurations]
        outcomes = [c.outcome(pod, own) for c, own in zip(configurations, counts, strict=True)]
        chances += any(len(each) > 1 for each in counts)
        if len({each.fate for each in outcomes}) > 1:
            differing.append((pod, counts, outcomes))
    groups: dict[object, FateGroup] = {}
    unsettled = []
    for pod, counts, outcomes in differing:
        if not _is_beyond_luck(counts, configurations[0].runs, chances):
            unsettled.append(pod)
            continue
        workload = workloads[pod]
        # Unrelated pods may be pending for unrelated reasons.
        reasons = [each.message for each in outcomes if each.fate == PENDING and not workload]
        owner = workload or pod.partition("/")[0]
        key = (owner, *reasons, *((each.fate, each.seeds) for each in outcomes))
        groups.setdefault(key, FateGroup(workload, [], outcomes)).pods.append(pod)
    ordered = sorted(
        groups.values(),
        key=lambda group: (-min(each.seeds for each in group.outcomes), -len(group.pods)),
    )
    return ordered, unsettled


def _is_beyond_luck(counts: Sequence[dict[str, int]], runs: int, chances: int) -> bool:
    """`chances` is how many pods fare differently from seed to seed. They share the risk."""
    for fate in set[str]().union(*counts):
        times = [each.get(fate, 0) for each in counts]
        if max(times) - min(times) == runs:
            return True
        if chances and fishers_p(min(times), max(times), runs) * chances <= RISK:
            return True
    return False
