"""A plan in the making: the moves so far, on a rehearsal's transaction."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from berth.framework import Breach, NodeInfo, Pod, Rehearsal
from berth.framework.kernels import Ints
from berth_plugins.common.breaches import faults_of
from berth_plugins.rebalance.loads.heatmap import Heatmap
from berth_plugins.rebalance.loads.sample import Loads
from berth_plugins.rebalance.objects import Request
from berth_plugins.rebalance.planning.space import Flags, Space
from berth_plugins.rebalance.protections import Protections
from berth_plugins.rebalance.workloads import Workload, Workloads, is_part_of_its_node, workload_of

# An autoscaler is about to remove such a node.
_LEAVING = ("ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted")
_NAME = attrgetter("metadata.name")
#: What a hard rule counts for, against soft ones.
HARD = 2**32


@dataclass(frozen=True)
class Setting:
    """What a plan depends on, besides the request and what the rehearsal holds."""

    #: The profiles that have Rebalance.
    profiles: Collection[str]
    wall_time: float
    #: By node, for those whose price is known.
    prices: Mapping[str, float] = field(default_factory=dict)
    #: The nodes that plans have emptied lately.
    kept_empty: Collection[str] = ()
    #: By UID, the pods whose move has failed already, and how.
    barred: Mapping[str, str] = field(default_factory=dict)
    #: When a plan is made again, the UIDs of the pods that it was going to move.
    earlier: Collection[str] = ()
    loads: Loads = field(default_factory=Loads)
    #: The nodes that are sent no pod, since the last one did not become ready there.
    shunned: Collection[str] = ()


class Step(NamedTuple):
    """A move that is in no wave yet."""

    #: As it runs now, on the node that it will leave.
    pod: Pod
    to: str
    reason: str
    purpose: str


class Options(NamedTuple):
    """Where a pod could go, by row, and what that would do to the rules that it is under."""

    #: The filters pass, the node is open, and no hard rule gets worse.
    fits: Flags
    #: The sum of what soft rules would lose.
    harm: Ints
    #: What the rules would gain in all. A hard rule outweighs every soft one.
    relief: Ints

    @property
    def harmless(self) -> Flags:
        rows: Flags = self.fits & (self.harm == 0)
        return rows

    @property
    def helpful(self) -> Flags:
        """One rule gains, and none loses but a soft one to a hard one."""
        is_fair = (self.harm == 0) | (self.relief > HARD // 2)
        rows: Flags = self.fits & is_fair & (self.relief > 0)
        return rows


class Draft:
    """A pod keeps its UID when it is moved. The methods take it as it really is."""

    def __init__(self, rehearsal: Rehearsal, request: Request, setting: Setting) -> None:
        self.rehearsal, self.request, self.setting = rehearsal, request, setting
        cluster = self.cluster = rehearsal.cluster
        self.transaction = rehearsal.transaction
        self.protections = Protections(cluster, request, setting.profiles, setting.wall_time)
        #: By UID, the pods that occupy a node: all but the terminating and the nodes' own.
        self.pods: dict[str, Pod] = {}
        #: By UID, in the order in which they were decided.
        self.steps: dict[str, Step] = {}
        #: By purpose, the pending pods that its moves make room for, each with its node.
        self.rooms: dict[str, list[tuple[Pod, str]]] = {}
        #: By a pod's namespace and name, why it keeps the goal from being reached.
        self.blocked: dict[str, str] = {}
        #: The purposes whose moves fitted in no waves, and were left out.
        self.dropped: set[str] = set()
        #: By row, whether a pod may be moved there.
        self.is_open: Flags = np.zeros(len(cluster.live.values), np.bool_)
        self.heatmap = Heatmap(rehearsal, request, setting.loads, setting.wall_time)
        self.space: Space
        self._reasons = dict(setting.barred)
        self._workloads: dict[str, Workload | None] = {}
        self._successors: dict[str, Pod] = {}

    async def read(self) -> None:
        """Call it once, first."""
        for node in list(self.cluster.nodes.values()):
            for uid, pod in node.pods.items():
                if not (pod.terminating or is_part_of_its_node(pod)):
                    self.pods[uid] = pod
            is_kept = node.name in self.setting.kept_empty and not self.occupants(node)
            is_kept |= node.name in self.setting.shunned
            self.is_open[node.row] = _takes_pods(node) and not is_kept
            await self.rehearsal.give_way()
        await self.heatmap.read(_takes_pods)
        self.space = Space(self.cluster, [*self.rehearsal.pending, *self.pods.values()])

    async def sequel(self) -> "Draft":
        """The draft that a second plan would begin with, once these steps had been made."""
        for pod, to, *_ in self.steps.values():
            self.transaction.place(self.successor(pod).bound_to(to), to)
            await self.rehearsal.give_way()
        most = self.request.max_moves
        request = replace(self.request, max_moves=most and most - len(self.steps))
        sequel = Draft(self.rehearsal, request, self.setting)
        sequel._reasons, sequel._workloads = self._reasons, self._workloads
        await sequel.read()
        return sequel

    def occupants(self, node: NodeInfo) -> list[Pod]:
        """By name, so that a plan does not depend on the order in which pods came."""
        return sorted([self.pods[uid] for uid in node.pods if uid in self.pods], key=_NAME)

    async def start_over(self) -> None:
        """Roll everything back, a few changes at a time."""
        while checkpoint := self.transaction.checkpoint():
            self.transaction.rollback(max(checkpoint - 20, 0))
            await self.rehearsal.give_way()

    def in_moving_order(self, pods: Iterable[Pod]) -> list[Pod]:
        """The largest first, as they are the hardest to place."""
        return sorted(pods, key=lambda each: (follows_others(each), -self.space.bulk(each)))

    def nodes_in_use(self) -> Flags:
        used = np.zeros_like(self.is_open)
        nodes = self.cluster.nodes.values()
        used[[each.row for each in nodes if not self.pods.keys().isdisjoint(each.pods)]] = True
        return used

    def why_fixed(self, pod: Pod) -> str:
        """Why it may not be moved, or ""."""
        if (reason := self._reasons.get(uid := pod.metadata.uid)) is None:
            reason = self._reasons[uid] = self.protections.reason(pod)
        return reason

    def workload(self, pod: Pod) -> Workload | None:
        if (found := self._workloads.get(uid := pod.metadata.uid)) is None:
            found = self._workloads[uid] = workload_of(pod)
        return found

    def successor(self, pod: Pod) -> Pod:
        if (found := self._successors.get(uid := pod.metadata.uid)) is None:
            found = self._successors[uid] = self.cluster.shared(Workloads).successor(pod)
        return found

    def may_move(self, pods: Collection[Pod] = ()) -> bool:
        """Whether the plan would be within its limit with these moves too."""
        most = self.request.max_moves
        return most is None or len(self.steps) + len(pods) <= most

    def lift(self, pod: Pod) -> NodeInfo:
        """Take it off the node that it is on by now, and return that."""
        node = self.cluster.nodes[self.cluster.placements[pod.metadata.uid].node_name]
        self.transaction.evict(pod)
        return node

    def put(self, pod: Pod, node: NodeInfo, reason: str = "", purpose: str = "") -> None:
        """However often a pod is lifted and put, it makes one move. Put back, it makes none."""
        uid = pod.metadata.uid
        self.transaction.on_rollback(partial(self._set_step, uid, self.steps.get(uid)))
        is_home = node.name == pod.spec.node_name
        self._set_step(uid, None if is_home else Step(pod, node.name, reason, purpose))
        self.transaction.place(pod if is_home else self.successor(pod), node.name)

    def close(self, node: NodeInfo) -> None:
        """Send no pod there, until a rollback."""
        undo = partial(self.is_open.__setitem__, node.row, self.is_open[node.row])
        self.transaction.on_rollback(undo)
        self.is_open[node.row] = False

    async def options(self, pod: Pod, left: NodeInfo, stand_in: Pod | None = None) -> Options:
        """For a pod that was lifted off `left`. The filters may be given a `stand_in` for it."""
        successor = self.successor(pod)
        fits = await self.rehearsal.feasible(stand_in or successor) & self.is_open
        fits[left.row] = False
        heat, rules = self.heatmap.breaches(pod, left), await self.rehearsal.breaches(successor)
        options = weighed(fits, rules + heat, left.row)
        if options.fits.any() or self.is_open[left.row] or not fits.any():
            return options
        # A neighbour that requires its company, and must leave too, can follow it.
        checkpoint = self.transaction.checkpoint()
        for each in self.occupants(left):
            if follows_others(each) and not self.why_fixed(each):
                self.lift(each)
        hard = [each for each in await self.rehearsal.breaches(successor) if each.is_hard]
        self.transaction.rollback(checkpoint)
        return weighed(fits, [each for each in rules if not each.is_hard] + hard + heat, left.row)

    async def why_nowhere(self, pod: Pod, among: Flags, *, are_better: bool = False) -> str:
        """For a pod that is on its node, and has no option among those."""
        checkpoint = self.transaction.checkpoint()
        left, successor = self.lift(pod), self.successor(pod)
        among = among & self.is_open
        among[left.row] = False
        passing = await self.rehearsal.feasible(successor) & among
        rules = {
            each.rule: None
            for each in await self.rehearsal.breaches(successor) + self.heatmap.breaches(pod, left)
            if (faults_of(each)[passing] > faults_of(each)[left.row]).any()
        }
        refusal = "" if rules else await self.rehearsal.refusal(successor, among)
        self.transaction.rollback(checkpoint)
        if rules:
            nodes = "each better node" if are_better else "each node"
            return f"{nodes} with room for it would go against {' or '.join(rules)}"
        nowhere = f"no {'better' if are_better else 'other'} node can take it"
        return f"{nowhere}: {refusal}" if refusal else nowhere

    def _set_step(self, uid: str, step: Step | None) -> None:
        self.steps.pop(uid, None)
        if step is not None:
            self.steps[uid] = step


def follows_others(pod: Pod) -> bool:
    """Such a pod moves after those that it must be near."""
    return pod.spec.affinity is not None and bool(pod.spec.affinity.pod_affinity.required)


def weighed(fits: Flags, breaches: list[Breach], row: int) -> Options:
    harm, relief = np.zeros((2, len(fits)), np.int64)
    for _, is_hard, amounts in breaches:
        loss = amounts - amounts[row]
        if is_hard:
            fits = fits & (loss <= 0)
        else:
            harm += np.maximum(loss, 0)
        relief -= loss * HARD if is_hard else loss
    return Options(fits, harm, relief)


def _takes_pods(node: NodeInfo) -> bool:
    """Even for a pod that tolerates everything."""
    spec, conditions = node.node.spec, node.node.status.conditions
    return not (
        spec.unschedulable
        or node.node.metadata.deletion_timestamp
        or any(each.key in _LEAVING for each in spec.taints)
        or any(each.type == "Ready" and each.status != "True" for each in conditions)
    )
