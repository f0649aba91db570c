"""Plays the disruption controller, and the API server's answer to an eviction."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from berth.inputs import kinds
from berth.inputs.item import Item
from berth.inputs.shapes import Budget, Scaled
from berth.inputs.workloads.budgets import healthy_needed
from berth.inputs.workloads.rollouts.rollout import is_ready
from berth.model.pod import Pod
from berth.model.selectors import Selector, matches
from berth.phrases import counted, some
from berth.tools.simulate.host import Address, MemoryHost
from berth.tools.simulate.summary import name_of, workload_name


@dataclass(eq=False)
class Tally:
    """One budget's account of its pods."""

    address: Address
    budget: Budget
    selector: Selector
    allowed: int
    #: By workload, the pods that exist, and how many its controller wants.
    pods: Counter[str] = field(default_factory=Counter)
    scales: dict[str, int] = field(default_factory=dict)
    ready: int = 0
    #: Pods that seem ready, and that the budget's status did not count as healthy.
    doubted: int = 0

    @property
    def key(self) -> str:
        return self.budget.key

    @property
    def expected(self) -> int:
        return sum(self.scales.get(workload, pods) for workload, pods in self.pods.items())

    @property
    def healthy(self) -> int:
        return max(0, self.ready - self.doubted)

    @property
    def needed(self) -> int:
        return healthy_needed(self.budget, self.expected)

    @property
    def is_blank(self) -> bool:
        return self.budget.spec.min_available is None and self.budget.spec.max_unavailable is None

    @property
    def unscaled(self) -> list[str]:
        """Workloads whose replicas the controller needs to know, and cannot."""
        if isinstance(self.budget.spec.min_available, int):
            return []
        return [each for each in +self.pods if "/Job/" in each or "/DaemonSet/" in each]


class Budgets:
    """Make it before the pods are loaded, and call `start` once they are."""

    def __init__(self, host: MemoryHost, items: Sequence[Item]) -> None:
        self._host, self._has_started = host, False
        #: By namespace, and by a label that its pods must have, or else None.
        self._tallies: dict[tuple[str, tuple[str, str] | None], list[Tally]] = {}
        for item in (each for each in items if each.kind_id == kinds.BUDGET):
            budget = item.decode(Budget)
            if (selector := budget.spec.selector) is not None:
                allowed = budget.status.disruptions_allowed
                tally = Tally(Address(*item.identity), budget, selector.requirements, allowed)
                label = next(iter(selector.match_labels.items()), None)
                self._tallies.setdefault((item.namespace, label), []).append(tally)
        self._replicas: dict[str, int] = {}
        #: The UIDs of the pods that say that they have not started.
        self._starting: set[str] = set()
        if self._tallies:
            host.pod_listeners.append(self._changed)
            self._learn(items)

    def start(self, pending: Iterable[Pod]) -> None:
        to_come = Counter(
            (tally, workload_name(pod))
            for pod in (pending if self._tallies else ())
            for tally in self.covering(pod)
        )
        for (tally, workload), pods in to_come.items():
            tally.scales[workload] = pods
        for tally in (each for listed in self._tallies.values() for each in listed):
            for workload in {*tally.pods, *tally.scales}:
                # With no manifest for it, a workload is taken to want the pods that it has.
                pods = tally.pods[workload] + tally.scales.pop(workload, 0)
                if workload and "/Job/" not in workload:
                    tally.scales[workload] = self._replicas.get(workload, pods)
                    tally.pods[workload] += 0
            expected = tally.budget.status.expected_pods or tally.expected
            spare = tally.ready - healthy_needed(tally.budget, expected)
            tally.doubted = max(0, spare - tally.allowed)
        self._has_started = True

    def covering(self, pod: Pod) -> tuple[Tally, ...]:
        listed = (self._tallies.get((pod.namespace, each), ()) for each in (None, *pod.label_pairs))
        return tuple(each for some in listed for each in some if matches(each.selector, pod.labels))

    def is_healthy(self, pod: Pod) -> bool:
        return is_ready(pod) and pod.uid not in self._starting

    def refusal(self, pod: Pod, covering: Sequence[Tally]) -> str:
        """Why the API server would not evict it now, or ""."""
        if not covering or pod.terminating or pod.uid in self._starting:
            return ""
        if len(covering) > 1:
            names = some(each.key for each in covering)
            return f"PodDisruptionBudgets {names} all cover it, and an eviction allows only one"
        (tally,) = covering
        name, healthy, needed = f"PodDisruptionBudget {tally.key}", tally.healthy, tally.needed
        if not is_ready(pod) and tally.budget.spec.unhealthy_pod_eviction_policy == "AlwaysAllow":
            return ""
        if tally.is_blank:
            return f"{name} allows no eviction, since it has no minAvailable or maxUnavailable"
        if unscaled := tally.unscaled:
            return f"{name} allows no eviction: {unscaled[0]} needs a whole number as minAvailable"
        if healthy > needed or (not is_ready(pod) and healthy >= needed > 0):
            return ""
        pods = counted(tally.expected, "pod")
        state = f"{name} needs {needed:,} of {pods} ready, and has {healthy:,}"
        if not is_ready(pod):
            return (
                f"{state}. With unhealthyPodEvictionPolicy: AlwaysAllow, this unready one could go"
            )
        return f"{state}. It can never spare one" if needed >= tally.expected else state

    def _learn(self, items: Sequence[Item]) -> None:
        for item in items:
            if item.kind_id == kinds.POD:
                if (
                    b'"Pending"' in item.json
                    and (pod := item.decode(Pod)).status.phase == "Pending"
                ):
                    self._starting.update([pod.uid] if pod.spec.node_name else ())
            elif item.kind_id in kinds.WORKLOADS and item.kind_id not in (
                kinds.JOB,
                kinds.DAEMON_SET,
            ):
                name = name_of(item)
                self._replicas[name] = item.decode(Scaled).spec.replicas

    def _changed(self, old: Pod | None, new: Pod | None) -> None:
        touched: dict[Tally, None] = {}
        for pod, sign in (old, -1), (new, 1):
            for tally in self.covering(pod) if pod else ():
                assert pod is not None
                tally.pods[workload_name(pod)] += sign * (not pod.terminating)
                tally.ready += sign * self.is_healthy(pod)
                touched[tally] = None
        for tally in touched if self._has_started else ():
            allowed = 0 if tally.is_blank else max(0, tally.healthy - tally.needed)
            if allowed != tally.allowed:
                tally.allowed = allowed
                self._host.amend(tally.address, {"status": {"disruptionsAllowed": allowed}})
