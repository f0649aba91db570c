"""What a search for victims must know when the pod lacks devices that claims hold."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from enum import Enum, auto
from itertools import islice

from berth.framework import Attempt, Code, Context, Diagnosis, NodeInfo, Placement, Pod, Rejection
from berth.framework.kernels import Ints
from berth_plugins.upstream.dynamic_resources.ledger import ClaimKey, Ledger, taken_by
from berth_plugins.upstream.dynamic_resources.outlook import Horizon, Outlook
from berth_plugins.upstream.dynamic_resources.releases import has_claims
from berth_plugins.upstream.dynamic_resources.resource_slices import SliceGroup

# For each slice with a vacated device, the nodes on which to look whether that is enough.
_NODES_A_SLICE = 16


class DeviceSearch(Enum):
    #: Only the eviction of one of a node's own pods with claims can free devices there.
    LOCAL = auto()
    #: Pods that are elsewhere, or have gone already, may hold them too.
    WIDE = auto()


def lacks_devices(rejection: Rejection) -> bool:
    return rejection.plugin == "DynamicResources" and rejection.status.code is Code.UNSCHEDULABLE


class Devices:
    """For one plugin of one profile. Make it while that is being built."""

    def __init__(self, context: Context) -> None:
        self._cluster, self._context = context.cluster, context
        self._ledger = self._cluster.shared(Ledger)
        self._outlook = self._cluster.shared(Outlook)
        self.releases = self._outlook.enable(context)
        #: The pods with devices whose binds are under way, and who waits for them to be victims.
        self._unbound: dict[str, tuple[int, set[str]]] = {}
        self._cluster.follow_committed(self._placed_changed)

    def concern(self, pod: Pod) -> bool:
        reader = self._outlook.readers.get(self._context.scheduler_name)
        return reader is not None and reader.concerns(pod)

    def check(
        self,
        pod: Pod,
        diagnosis: Diagnosis,
        node: NodeInfo,
        without: Iterable[Pod],
        horizon: Horizon = Horizon.VACATED,
    ) -> Rejection | None:
        """`Diagnosis.check`, where a pod on another node counts if it has a claim."""
        placements = self._cluster.placements
        placed = [placements[each.uid] for each in without if each.uid in placements]
        pods = [each for each, name in placed if name == node.name or has_claims(each)]
        with self._outlook.what_if(pod, horizon):
            return diagnosis.check(node, pods)

    def holders_elsewhere(self, node: NodeInfo) -> list[Pod]:
        """The pods on other nodes whose claims have devices that this node reaches."""
        ledger, placements = self._ledger, self._cluster.placements
        offer = ledger.inventory.resource_slices.offer(node)
        shared = [each for each in offer.resource_slices if not each.spec.node_name]
        keys = {key for each in shared for one in each.ids for key in ledger.holders.get(one, ())}
        uids = {each.uid for key in keys for each in ledger.claims[key].status.reserved_for}
        return [placements[uid].pod for uid in sorted(uids - node.pods.keys()) if uid in placements]

    @property
    def span_nodes(self) -> bool:
        """Whether some devices serve several nodes."""
        return self._ledger.inventory.has_shared_slices

    def soon_free(self, pod: Pod, diagnosis: Diagnosis, rows: Ints) -> NodeInfo | None:
        """A node on which the pod fits once the controller has caught up with pods that left."""
        if not (vacated := self.releases.vacated()):
            return None
        nodes = (node for each in self._slices_of(vacated) for node in self._near(each, diagnosis))
        for node in {each.name: each for each in nodes if each.row in rows}.values():
            if self.check(pod, diagnosis, node, ()) is None:
                return node
        return None

    def coming_free(self, attempt: Attempt, diagnosis: Diagnosis) -> NodeInfo | None:
        """Its nominated node, if it will fit there with no further eviction."""
        node = self._cluster.nodes.get(attempt.nominated_node)
        if node is None or diagnosis.of(node).status.code is not Code.UNSCHEDULABLE:
            return None
        leaving = [each for each in node.pods.values() if each.terminating]
        return None if self.check(attempt.pod, diagnosis, node, leaving, Horizon.LEAVING) else node

    def count_on_vacated(self, attempt: Attempt) -> None:
        """For a gang's member with a remedy, which the trial places next."""
        if attempt.group is not None:
            attempt.data[self._outlook] = True

    def note_eviction(self, preemptor: Pod, victims: Sequence[Pod]) -> None:
        self.releases.condemn(victims)
        self._outlook.reconsider(preemptor)

    def retry_after_binds(self, pod: Pod, below: float) -> None:
        """A pod can lose its devices only once it is bound."""
        for priority, waiting in self._unbound.values():
            if priority < below:
                waiting.add(pod.uid)

    def _slices_of(self, keys: Collection[ClaimKey]) -> dict[SliceGroup, None]:
        slices = self._ledger.inventory.resource_slices
        held = (each for key in keys for each in taken_by(self._ledger.claims[key]))
        return {group: None for each in held for group in slices.holding(each.device)}

    def _near(self, group: SliceGroup, diagnosis: Diagnosis) -> Iterator[NodeInfo]:
        nodes, name = self._cluster.nodes, group.spec.node_name
        reached = filter(None, [nodes.get(name)]) if name else filter(group.reaches, nodes.values())
        return islice((n for n in reached if lacks_devices(diagnosis.of(n))), _NODES_A_SLICE)

    def _placed_changed(self, old: Placement | None, new: Placement | None) -> None:
        if new is not None and not new.pod.spec.node_name:
            if self.concern(new.pod):
                self._unbound.setdefault(new.pod.uid, (new.pod.spec.priority, set()))
        elif old is not None and old.pod.uid in self._unbound:
            for uid in sorted(self._unbound.pop(old.pod.uid)[1]):
                self._context.retry(uid)
