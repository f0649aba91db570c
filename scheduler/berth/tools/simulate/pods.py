"""Makes, evicts and replaces pods as the API server and controllers do, and keeps their fates."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from berth.inputs import kinds, shapes
from berth.inputs.admission.quotas import Quotas
from berth.inputs.item import Item, Manifest
from berth.inputs.workloads.controllers import Replica
from berth.inputs.workloads.rollouts.rollout import is_ready
from berth.inputs.workloads.rollouts.stateful_set import ordinal_of
from berth.model.pod import PODS, Pod
from berth.tools.simulate.controllers import Controllers
from berth.tools.simulate.host import Address, MemoryHost
from berth.tools.simulate.report import Fate, Placement
from berth.tools.simulate.summary import name_of, workload_name
from berth.tools.simulate.usage import is_down

_MIRROR = "kubernetes.io/config.mirror"


def is_tied_to_its_node(pod: Pod) -> bool:
    owner = pod.metadata.controller
    return _MIRROR in pod.annotations or (owner is not None and owner.kind in ("DaemonSet", "Node"))


class Pods:
    """Make it once the cluster's other objects are loaded."""

    def __init__(
        self, host: MemoryHost, items: Sequence[Item], is_given_up: Callable[[Pod], bool]
    ) -> None:
        """`is_given_up` hears of an eviction, and says whether the pod's controller stops at it."""
        self._host, self._quotas, self._is_given_up = host, Quotas(items), is_given_up
        self.controllers = Controllers(host)
        #: By key. Victims and lost pods are here, and not among those `asked_for`.
        self.placements: dict[str, Placement] = {}
        self.asked_for: dict[str, Placement] = {}
        self.made = 0
        #: The names that those pods give.
        self.schedulers: set[str] = set()
        #: Whether a replacement gets a creation time of its own.
        self.dates_replacements = False
        self.on_retire: Callable[[str], object] = lambda key: None
        #: By key, what a rollout makes in place of an evicted pod.
        self.successor: Callable[[str], Replica | None] = lambda key: None
        #: The first ordinal of each StatefulSet that makes its pods in order.
        self._ordered = {
            name_of(item): item.decode(shapes.Workload).spec.ordinals.start
            for item in items
            if item.kind_id == kinds.STATEFUL_SET
            and item.decode(shapes.Rolling).spec.pod_management_policy != "Parallel"
        }
        #: The pods that controllers cannot make yet, by namespace, workload and key.
        self._held: dict[str, dict[str, dict[str, tuple[Item, Pod]]]] = {}
        self._changed_namespaces: dict[str, None] = {}
        #: The keys of the pods that have been made in place of others.
        self._replacements: set[str] = set()
        host.pod_listeners.append(self._changed)

    @property
    def has_held(self) -> bool:
        return bool(self._held)

    def ask_for(self, pod: Pod, arrival: float) -> None:
        placement = Placement(pod.key, workload=workload_name(pod), arrived_at=arrival)
        self.placements[pod.key] = self.asked_for[pod.key] = placement
        self.schedulers.add(pod.spec.scheduler_name)

    def prepare_for(self, others: Iterable[Item]) -> None:
        """Add what a new pod comes with, such as its ReplicaSet or its claims."""
        for item in others:
            if self._host.manifest(Address(*item.identity)) is None:
                self._quotas.admit(item)
                self._host.load(item)

    def create(self, item: Item, pod: Pod) -> None:
        """If it cannot be made now, its controller tries again as things change."""
        if not self._try(item, pod) and (workload := workload_name(pod)):
            self._held.setdefault(pod.namespace, {}).setdefault(workload, {})[pod.key] = item, pod

    def retry(self) -> bool:
        """Whether any pod that was held has now been made."""
        namespaces, self._changed_namespaces, made = self._changed_namespaces, {}, False
        for namespace in namespaces:
            for held in list(self._held.get(namespace, {}).values()):
                is_ordered = workload_name(next(iter(held.values()))[1]) in self._ordered
                while held:
                    item, pod = held[min(held, key=ordinal_of) if is_ordered else next(iter(held))]
                    if not self._try(item, pod):
                        break
                    self._stop_holding(pod.namespace, workload_name(pod), pod.key)
                    made = True
        return made

    def delete(self, namespace: str, name: str) -> None:
        """Whether or not it could be made yet. What became of it stays on record."""
        if placement := self.placements.get(key := f"{namespace}/{name}"):
            self._stop_holding(namespace, placement.workload, key)
        self._host.discard(Address(*kinds.POD, namespace, name))

    def retire(self, namespace: str, name: str) -> None:
        """Its controller no longer wants it, so the report does not count it."""
        self.delete(namespace, name)
        self._replacements.discard(key := f"{namespace}/{name}")
        self.on_retire(key)
        self.placements.pop(key, None)
        self.asked_for.pop(key, None)

    def displace(self, pod: Pod, why_lost: str, leaving: Manifest | None = None) -> None:
        """Take a pod off its node at once. `why_lost` is for one with no controller.

        `leaving` is the same pod under another name, which keeps its room and its quota.
        """
        owner, manifest = pod.metadata.controller, self._host.manifest(Address.in_(PODS, pod))
        # A controller has replaced a terminating pod already, unless it needs the name.
        is_replaced = owner is not None and (not pod.terminating or owner.kind == "StatefulSet")
        self.delete(pod.namespace, pod.name)
        if leaving is not None:
            self._quotas.admit(Item.of(leaving, "the simulation"))
            self._host.store(leaving)
        if manifest is None or (is_replaced and not pod.terminating and self._is_given_up(pod)):
            return
        if is_tied_to_its_node(pod):
            self.retire(pod.namespace, pod.name)
        elif is_replaced:
            earlier = self.asked_for.get(pod.key)
            self.ask_for(pod, self._host.time)
            self.replace(manifest).moved_from = (
                earlier and earlier.moved_from
            ) or pod.spec.node_name
        elif not pod.terminating:
            self.end(pod, Fate.LOST, why_lost)

    def replace(self, old: Manifest) -> Placement:
        """What a controller makes in place of an evicted or failed pod. It keeps the name."""
        meta, status = old["metadata"], old.get("status", {})
        meta = meta | {"uid": f"{meta['uid']}+", "deletionTimestamp": None}
        if self.dates_replacements:
            meta["creationTimestamp"] = self._host.timestamp()
        node = self._host.engine.cluster.nodes.get(old["spec"].get("nodeName", ""))
        # If it ran on a sound node and was not ready, the fault is the program's, and goes with it.
        is_broken = status.get("phase") == "Running" and node and not is_down(node.node)
        ready = [each for each in status.get("conditions", ()) if each["type"] == "Ready"]
        status = {"phase": "Running", "conditions": ready} if is_broken else {}
        new = old | {"metadata": meta, "spec": old["spec"] | {"nodeName": None}, "status": status}
        item = Item.of(new, "the simulation")
        *others, item = self.successor(item.key) or [item]
        self.prepare_for(others)
        pod = item.decode(Pod)
        placement = self.end(pod, Fate.PENDING, "")
        self._replacements.add(pod.key)
        self.create(item, pod)
        return placement

    def end(self, pod: Pod, fate: Fate, message: str) -> Placement:
        """Record that a pod has left its node."""
        blank = Placement(pod.key, workload=workload_name(pod))
        placement = self.placements.setdefault(pod.key, blank)
        placement.node, placement.waited, placement.devices = None, None, []
        placement.fate, placement.message = fate, message
        placement.moved_from = pod.spec.node_name or placement.moved_from
        return placement

    def _try(self, item: Item, pod: Pod) -> bool:
        placement = self.placements.get(pod.key) or Placement(pod.key)
        if earlier := self._awaited_sibling(pod, placement):
            placement.message = f"its StatefulSet makes it only once {earlier} is ready"
        elif refusal := self._quotas.admit(item):
            placement.fate, placement.message = Fate.REFUSED, refusal
            self.placements[pod.key] = placement
            placement.workload = workload_name(pod)
        else:
            placement.fate, placement.message = Fate.PENDING, ""
            self.controllers.create(item, pod)
            self.made += 1
            return True
        return False

    def _awaited_sibling(self, pod: Pod, placement: Placement) -> str:
        if (start := self._ordered.get(placement.workload)) is None:
            return ""
        if pod.key not in self._replacements and not self._order_matters(pod):
            return ""
        name = pod.name.rpartition("-")[0]
        for ordinal in range(start, ordinal_of(pod.name)):
            address = Address(*kinds.POD, pod.namespace, f"{name}-{ordinal}")
            sibling, record = self._host.pod(address), self.placements.get("/".join(address[2:]))
            if not is_ready(sibling) if sibling else record and record.node is None:
                return address.name
        return ""

    def _order_matters(self, new: Pod) -> bool:
        """For most new pods, it changes nothing but the time that they take."""
        profiles = self._host.engine.profiles
        profile = profiles.get(new.spec.scheduler_name) or next(iter(profiles.values()))
        is_in_a_gang = any(each.is_attached(new) for each in profile.keepers)
        is_behind = workload_name(new) in self._with_unready_pods
        return not new.metadata.resource_version and (is_in_a_gang or is_behind)

    @cached_property
    def _with_unready_pods(self) -> set[str]:
        return {workload_name(p) for p in self._host.pods() if p.spec.node_name and not is_ready(p)}

    def _stop_holding(self, namespace: str, workload: str, key: str) -> None:
        by_workload = self._held.get(namespace, {})
        if by_workload.get(workload, {}).pop(key, None) and not by_workload[workload]:
            del by_workload[workload]
            if not by_workload:
                del self._held[namespace]

    def _changed(self, old: Pod | None, new: Pod | None) -> None:
        if old is None:
            return
        if new is None:
            self._quotas.release(old.key)
        if old.metadata.namespace in self._held:
            self._changed_namespaces[old.namespace] = None
