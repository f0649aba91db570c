"""The strategies for pods that go against a rule where they are."""

import heapq
from collections import defaultdict
from collections.abc import Hashable

import numpy as np

from berth.framework import NodeInfo, Pod
from berth.framework.kernels import Ints
from berth.framework.objects import Taint, Toleration
from berth_plugins.common.node_matching import NodeRule, matching_weight
from berth_plugins.common.recent_columns import RecentColumns
from berth_plugins.common.taints import untolerated
from berth_plugins.hints.usable import UsableNodes
from berth_plugins.rebalance.descheduler import args
from berth_plugins.rebalance.descheduler.strategy import EachPod, Mover, P, Selected


class NodeTaints(Selected[args.RemovePodsViolatingNodeTaints]):
    fault = "it does not tolerate a taint of its node"
    no_cure = "every node has such a taint"
    is_hard = True
    effect = "NoSchedule"

    async def read(self) -> None:
        self._known: dict[tuple[Toleration, ...], Ints] = {}
        self._rows = defaultdict[tuple[Taint, ...], list[int]](list)
        for node in self.draft.cluster.nodes.values():
            self._rows[tuple(filter(self._counts, node.node.spec.taints))].append(node.row)

    def suspects(self, pod: Pod, node: NodeInfo) -> bool:
        return bool(node.node.spec.taints and self._barred(pod.spec.tolerations)[node.row])

    async def amounts(self, pod: Pod) -> Ints:
        return self._barred(pod.spec.tolerations)

    def _barred(self, tolerations: tuple[Toleration, ...]) -> Ints:
        if (barred := self._known.get(tolerations)) is None:
            barred = self._known[tolerations] = self.nowhere()
            for taints, rows in self._rows.items():
                barred[rows] = untolerated(taints, tolerations, [self.effect]) > 0
        return barred

    def _counts(self, taint: Taint) -> bool:
        names = {taint.key, f"{taint.key}={taint.value}" if taint.value else taint.key}
        included = names if self.args.included_taints is None else self.args.included_taints
        return names.isdisjoint(self.args.excluded_taints) and not names.isdisjoint(included)


class SoftNodeTaints(NodeTaints):
    is_hard = False
    effect = "PreferNoSchedule"


class RequiredNodeAffinity(Selected[args.RemovePodsViolatingNodeAffinity]):
    fault = "its node does not match its required node affinity"
    no_cure = "no node does"
    is_hard = True

    def suspects(self, pod: Pod, node: NodeInfo) -> bool:
        return (rule := self._rule(pod)) is not None and not rule.accepts(node.node)

    async def amounts(self, pod: Pod) -> Ints:
        if (rule := self._rule(pod)) is None:
            return self.nowhere()
        cluster = self.draft.cluster
        return np.where(cluster.shared(RecentColumns).values(rule.column(cluster)), 0, 1)

    def _rule(self, pod: Pod) -> NodeRule | None:
        """A node selector alone is not judged."""
        affinity = pod.spec.affinity
        return NodeRule.of(pod) if affinity and affinity.node_affinity.required else None


class PreferredNodeAffinity(Selected[args.RemovePodsViolatingNodeAffinity]):
    fault = "another node matches its preferred node affinity better"

    def suspects(self, pod: Pod, node: NodeInfo) -> bool:
        terms = pod.spec.affinity.node_affinity.preferred if pod.spec.affinity else ()
        return not all(each.preference.matches(node.name, node.labels) for each in terms)

    async def amounts(self, pod: Pod) -> Ints:
        if not (pod.spec.affinity and (terms := pod.spec.affinity.node_affinity.preferred)):
            return self.nowhere()
        cluster = self.draft.cluster
        column = matching_weight(cluster, [(each.weight, each.preference) for each in terms])
        weights = cluster.shared(RecentColumns).values(column)
        lacking: Ints = weights[self.scope].max(initial=0) - weights
        return lacking.clip(0)


class _ByProfile(Selected[P]):
    """The plugins of the pod's profile judge it, so that the goal `spread` agrees."""

    #: How the rule's name begins.
    rule: str

    async def amounts(self, pod: Pod) -> Ints:
        total = self.nowhere()
        for name, is_hard, amounts in await self.draft.rehearsal.breaches(pod):
            if is_hard == self.is_hard and name.startswith(self.rule):
                total += amounts
        return total

    async def harm(self, pod: Pod) -> None:
        """Every move is held to those plugins' rules as it is."""


class AntiAffinity(_ByProfile[args.RemovePodsViolatingInterPodAntiAffinity]):
    fault = "it is beside a pod that its anti-affinity forbids"
    no_cure = "every node is"
    is_hard = True
    rule = "its required anti-affinity"

    def suspects(self, pod: Pod, node: NodeInfo) -> bool:
        return bool(pod.spec.affinity and pod.spec.affinity.pod_anti_affinity.required)


class Spread(_ByProfile[args.RemovePodsViolatingTopologySpreadConstraint]):
    fault = "its spread is beyond maxSkew"
    is_hard = True
    rule = "its spread over"

    def suspects(self, pod: Pod, node: NodeInfo) -> bool:
        constraints = pod.spec.topology_spread_constraints
        return any((c.when_unsatisfiable == "DoNotSchedule") == self.is_hard for c in constraints)

    def likeness(self, pod: Pod, node: NodeInfo) -> Hashable:
        spec, rule = pod.spec, NodeRule.of(pod)
        domains = [node.labels.get(each.topology_key) for each in spec.topology_spread_constraints]
        place = *domains, node.node.spec.taints, rule is None or rule.accepts(node.node)
        demands = spec.topology_spread_constraints, spec.tolerations, rule
        return pod.namespace, pod.label_pairs, spec.scheduler_name, demands, place

    async def run(self, mover: Mover) -> None:
        """The fullest domain gives first, or it would take two moves in place of one."""
        pods = await self.candidates()
        heap = [(-np.inf, place) for place in range(len(pods))]
        while heap:
            place = heapq.heappop(heap)[1]
            if (degree := await self.degree(pods[place])) <= 0:
                continue
            if heap and (-degree, place) > heap[0]:
                heapq.heappush(heap, (-degree, place))
            else:
                await mover.move(self, pods[place])


class SoftSpread(Spread):
    is_hard = False


class Duplicates(EachPod[args.RemoveDuplicates]):
    fault = "its node has more than its share of its replicas"
    no_cure = "no node has less than its share"

    async def read(self) -> None:
        self._usable = UsableNodes(self.draft.cluster)
        groups = defaultdict[Hashable, list[str]](list)
        self._shares: dict[frozenset[str], int] = {}
        for pod in self.draft.pods.values():
            if self.covers(pod):
                images = sorted(each.image for each in pod.spec.containers)
                groups[pod.namespace, pod.metadata.owner_references, *images].append(pod.uid)
            await self.draft.rehearsal.give_way()
        #: By UID, those of the pods with its owners and its images.
        self._replicas = {uid: uids for uids in map(frozenset, groups.values()) for uid in uids}

    def covers(self, pod: Pod) -> bool:
        kinds = {each.kind for each in pod.metadata.owner_references}
        return (
            bool(kinds)
            and kinds.isdisjoint(self.args.exclude_owner_kinds)
            and self.args.namespaces.admit([pod.namespace])
            and self.evictor.selects(pod)
        )

    def suspects(self, pod: Pod, node: NodeInfo) -> bool:
        replicas = self._replicas.get(pod.uid, frozenset())
        here = len(replicas.intersection(node.pods))
        return here > 1 and here > self._share(pod)

    async def run(self, mover: Mover) -> None:
        for pod in await self.candidates():
            await mover.move(self, pod, self.scope)

    async def amounts(self, pod: Pod) -> Ints:
        return np.where(self._counts(pod) >= self._share(pod), 1, 0)

    def _counts(self, pod: Pod) -> Ints:
        """By row, its other replicas."""
        cluster = self.draft.cluster
        placed = filter(None, map(cluster.placements.get, self._replicas[pod.uid] - {pod.uid}))
        rows = np.array([cluster.nodes[each.node_name].row for each in placed], np.int64)
        return np.bincount(rows, minlength=len(self.scope)) * self.scope

    def _share(self, pod: Pod) -> int:
        replicas = self._replicas[pod.uid]
        if replicas not in self._shares:
            nodes = np.count_nonzero(self._usable.of(pod) & self.scope)
            self._shares[replicas] = -(-len(replicas) // max(int(nodes), 1))
        return self._shares[replicas]
