"""From a finished run to its report's figures."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

from berth.inputs.item import Item
from berth.inputs.workloads.owned_pods import workload_of
from berth.model.node import ZONE
from berth.model.pod import Pod
from berth.state.cluster import Cluster
from berth.tools.simulate.report import Fate, Placement, Spread, Waits
from berth.tools.simulate.usage import in_service


def workload_name(pod: Pod) -> str:
    """As `namespace/Kind/name`, or "" for a pod with no controller."""
    return "/".join(workload_of(pod) or ())


def name_of(workload: Item) -> str:
    return f"{workload.namespace}/{workload.kind}/{workload.name}"


def is_tenant(pod: Pod) -> bool:
    """Whether it keeps an autoscaler from removing its node."""
    owner = pod.metadata.controller
    return owner is None or owner.kind not in ("DaemonSet", "Node")


def nodes_used(cluster: Cluster) -> int:
    return sum(any(map(is_tenant, node.pods.values())) for node in cluster.nodes.values())


def waits_of(placements: Sequence[Placement]) -> Waits:
    waits = sorted(each.waited for each in placements if each.waited is not None) or [0.0]

    def rank(share: float) -> float:
        return waits[math.ceil(share * len(waits)) - 1]

    return Waits(round(sum(waits) / len(waits), 3), rank(0.5), rank(0.99), waits[-1])


def nodes_by_workload(
    cluster: Cluster, placements: Collection[Placement], others: Iterable[str]
) -> dict[str, Counter[str]]:
    """For the placements' workloads and `others`. A pod that has finished counts where it ran."""
    names = dict.fromkeys([*(each.workload for each in placements if each.workload), *others])
    on_nodes: dict[str, Counter[str]] = {name: Counter() for name in names}
    lost = {each.pod for each in placements if each.fate is Fate.LOST}
    for pod, node_name in cluster.placements.values() if on_nodes else ():
        if (counts := on_nodes.get(workload_name(pod))) is None or pod.terminating:
            continue
        if not (lost and pod.key in lost):
            counts[node_name] += 1
    for each in placements:
        if each.workload and each.node and each.fate is Fate.FINISHED:
            on_nodes[each.workload][each.node] += 1
    return on_nodes


def spread_of(cluster: Cluster, on_nodes: Mapping[str, Counter[str]]) -> list[Spread]:
    if not on_nodes:
        return []
    zone_of = {
        name: node.labels[ZONE] for name, node in cluster.nodes.items() if ZONE in node.labels
    }
    open_zones = {zone for name, zone in zone_of.items() if in_service(cluster.nodes[name].node)}
    found = []
    for workload, counts in on_nodes.items():
        if counts.total() < 2 or "/DaemonSet/" in workload:
            continue
        zones = Counter(dict.fromkeys(open_zones, 0))
        zones.update(zone_of[name] for name in counts.elements() if name in zone_of)
        skew = max(zones.values(), default=0) - min(zones.values(), default=0)
        most, by_zone = max(counts.values()), dict(sorted(zones.items()))
        found.append(Spread(workload, counts.total(), len(counts), most, by_zone, skew))
    return found
