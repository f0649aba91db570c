"""NodeResourcesBalancedAllocation."""

from berth.framework import Column, Plugin, Pod, Point
from berth_plugins.node_resources import kernels
from berth_plugins.node_resources.args import (
    DEFAULT_RESOURCES,
    NodeResourcesBalancedAllocationArgs,
)
from berth_plugins.node_resources.names import UNIVERSAL


class NodeResourcesBalancedAllocation(Plugin):
    api_version = 1
    extension_points = {Point.PRE_SCORE, Point.SCORE}
    args_type = NodeResourcesBalancedAllocationArgs
    inputs = ()
    runs_in_worker = True
    args: NodeResourcesBalancedAllocationArgs

    def score_key(self, pod: Pod) -> tuple[int, ...] | None:
        requests = pod.requests
        amounts = [requests.get(each.name, 0) for each in self.args.resources or DEFAULT_RESOURCES]
        # Pods that ask for nothing would all pile on to the same, best balanced, node.
        return tuple(amounts) if any(amounts) else None

    def score_column(self, amounts: tuple[int, ...]) -> Column:
        wanted: list[int] = []
        columns: list[Column] = []
        for each, amount in zip(self.args.resources or DEFAULT_RESOURCES, amounts, strict=True):
            if amount or each.name in UNIVERSAL:
                wanted.append(amount)
                columns += (self.cluster.allocatable(each.name), self.cluster.requested(each.name))
        kernel = kernels.balance_of_two if len(wanted) == 2 else kernels.balance
        return self.cluster.derive(kernel, wanted, columns)
