"""What the Eviction API will say to a pod's PodDisruptionBudgets."""

from berth.framework import Cluster, Pod, some
from berth.framework.objects import SelectorIndex
from berth_plugins.rebalance.workloads import is_ready
from berth_plugins.upstream.preemption.budgets import BUDGETS, Budget


class Budgets:
    """As they stand when each namespace is first asked about."""

    def __init__(self, cluster: Cluster) -> None:
        self._budgets = cluster.objects(BUDGETS)
        self._index: SelectorIndex[str] = SelectorIndex()
        self._read: dict[str, dict[str, Budget]] = {}
        self._covering: dict[object, list[Budget]] = {}

    def covering(self, pod: Pod) -> list[Budget]:
        namespace = pod.metadata.namespace
        if (found := self._covering.get(key := (namespace, pod.label_pairs))) is None:
            budgets = self._in(namespace)
            near = sorted(set(self._index.candidates(namespace, pod.label_pairs)))
            found = self._covering[key] = [
                budgets[each] for each in near if _selects(budgets[each], pod)
            ]
        return found

    def charged(self, pod: Pod) -> Budget | None:
        """The one that its eviction takes a disruption from."""
        budgets = self.covering(pod)
        return None if not budgets or _goes_free(pod, budgets[0]) else budgets[0]

    def refusal(self, pod: Pod) -> str:
        if len(budgets := self.covering(pod)) > 1:
            names = some(each.name for each in budgets)
            return f"PodDisruptionBudgets {names} all cover it, and an eviction allows only one"
        if (budget := self.charged(pod)) is not None and allowed_by(budget) < 1:
            return f"PodDisruptionBudget {budget.key} allows no disruption"
        return ""

    def _in(self, namespace: str) -> dict[str, Budget]:
        if namespace not in self._read:
            self._read[namespace] = {e.key: e for e in self._budgets.in_namespace(namespace)}
            for key, budget in self._read[namespace].items():
                if (selector := budget.spec.selector) is not None:
                    self._index.add(key, [namespace], selector.requirements)
        return self._read[namespace]


def allowed_by(budget: Budget) -> int:
    """Nothing, while its controller has yet to see a change to it."""
    is_behind = 0 < budget.status.observed_generation < budget.metadata.generation
    return 0 if is_behind else budget.status.disruptions_allowed


def _selects(budget: Budget, pod: Pod) -> bool:
    return budget.spec.selector is not None and budget.spec.selector.matches(pod.labels)


def _goes_free(pod: Pod, budget: Budget) -> bool:
    status = budget.status
    return not is_ready(pod) and (
        pod.status.phase == "Pending"
        or budget.spec.unhealthy_pod_eviction_policy == "AlwaysAllow"
        or status.current_healthy >= status.desired_healthy > 0
    )
