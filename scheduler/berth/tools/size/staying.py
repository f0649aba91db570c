"""Present nodes that may not be removed, whatever the price."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from berth.inputs import kinds
from berth.inputs.shapes import Budget
from berth.model.meta import KubeObject
from berth.model.selectors import matches
from berth.tools.simulate.pods import is_tied_to_its_node
from berth.tools.size.baseline import Baseline, LoadedNode
from berth.tools.size.catalog import HOURLY_PRICE, is_control_plane

_DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
_SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
_KEEP_NODE = {
    _DO_NOT_DISRUPT: "true",
    "cluster-autoscaler.kubernetes.io/scale-down-disabled": "true",
}
_KEEP_POD = {_DO_NOT_DISRUPT: "true", _SAFE_TO_EVICT: "false"}


def staying(baseline: Baseline, prices: Mapping[str, float]) -> dict[str, str]:
    """By name, with the reason. The engine finds the nodes whose pods fit nowhere else."""
    budgets = defaultdict(list)
    for item in baseline.objects:
        if (
            item.kind_id == kinds.BUDGET
            and not (one := item.decode(Budget)).status.disruptions_allowed
        ):
            budgets[item.namespace].append(one)
    reasons = (
        (name, next(_reasons(each, prices.get(name), budgets), ""))
        for name, each in baseline.nodes.items()
    )
    return {name: reason for name, reason in reasons if reason}


def _reasons(
    node: LoadedNode, price: float | None, budgets: Mapping[str, list[Budget]]
) -> Iterator[str]:
    if is_control_plane(node.node):
        yield "it is in the control plane"
    if price is None:
        yield f"it has no {HOURLY_PRICE}, and the catalog does not price its type"
    if price == 0:
        yield "it costs nothing"
    if mark := _mark(node.node, _KEEP_NODE):
        yield f"it has the annotation {mark}"
    for _, pod in node.fixed:
        if not is_tied_to_its_node(pod):
            yield f"pod {pod.key} has no controller to replace it"
    for _, pod in node.residents:
        if mark := _mark(pod, _KEEP_POD):
            yield f"pod {pod.key} has the annotation {mark}"
        for budget in budgets.get(pod.namespace, ()):
            if budget.spec.selector and matches(budget.spec.selector.requirements, pod.labels):
                yield f"PodDisruptionBudget {budget.key} allows no eviction of {pod.key}"


def _mark(item: KubeObject, marks: Mapping[str, str]) -> str:
    return next((f"{k}: {v}" for k, v in marks.items() if item.annotations.get(k) == v), "")
