"""A pod annotated with a network takes one of the virtual functions that a node's label counts."""

from berth.framework import Input, NodeInfo, Plugin, Pod, Point


class SriovFilter(Plugin):
    api_version = 1
    extension_points = {Point.FILTER}
    inputs = (Input.NODE, Input.PODS_ON_NODE)

    def filter_key(self, pod: Pod) -> str | None:
        return pod.annotations.get("example.com/sriov-network")

    def filter(self, pod: Pod, node: NodeInfo) -> str | None:
        network = self.filter_key(pod)
        functions = node.labels.get(f"sriov.example.com/{network}", "")
        in_use = sum(self.filter_key(other) == network for other in node.pods.values())
        has_room = functions.isdecimal() and in_use < int(functions)
        return None if has_room else f"node(s) had no free virtual function on {network}"
