"""Which pods each workload already has."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

from berth.inputs import kinds
from berth.inputs.item import Identity, Item
from berth.inputs.shapes import Resident
from berth.model.meta import KubeObject
from berth.model.node import Node
from berth.model.selectors import Selector, matches

#: The label that tells a workload's ReplicaSets apart, and that workload's kind.
HASH_LABELS = {"pod-template-hash": "Deployment", "rollouts-pod-template-hash": "Rollout"}

#: A namespace, a kind and a name.
Owner = tuple[str, str, str]


def workload_of(pod: KubeObject) -> Owner | None:
    """Its controller or, if its labels show one, the workload above its ReplicaSet."""
    if (owner := pod.metadata.controller) is None:
        return None
    for label, kind in HASH_LABELS.items() if owner.kind == "ReplicaSet" else ():
        if owner.name.endswith(suffix := f"-{pod.labels.get(label)}"):
            return pod.namespace, kind, owner.name.removesuffix(suffix)
    return pod.namespace, owner.kind, owner.name


class OwnedPods:
    """Owners are matched by name, so a manifest finds the pods that a dump has for it."""

    def __init__(self, items: Sequence[Item]) -> None:
        self._items = items
        self.workloads = {
            (item.namespace, item.kind, item.name): item
            for item in items
            if item.kind != "Pod" and item.kind_id in kinds.WORKLOADS
        }
        self._adopted: set[str] = set()

    @cached_property
    def taken(self) -> set[Identity]:
        """Whoever makes an object adds it, so that no name is used twice."""
        return {item.identity for item in self._items}

    @cached_property
    def pods(self) -> list[tuple[Item, Resident]]:
        return [(item, item.decode(Resident)) for item in self._items if item.kind_id == kinds.POD]

    @cached_property
    def nodes(self) -> list[Node]:
        return [item.decode(Node) for item in self._items if item.kind_id == kinds.NODE]

    @cached_property
    def replica_sets(self) -> dict[Owner, list[Item]]:
        """By the controller that owns them."""
        found = defaultdict(list)
        for item in self.workloads.values():
            if item.kind_id == kinds.REPLICA_SET and (owner := self.owner_of(item)):
                found[owner].append(item)
        return found

    def owner_of(self, item: Item) -> Owner | None:
        owner = item.decode(KubeObject).metadata.controller
        return (item.namespace, owner.kind, owner.name) if owner else None

    def pods_of(self, workload: Item) -> list[tuple[Item, Resident]]:
        """Terminating ones too. A Deployment's are those of all its ReplicaSets."""
        key = workload.namespace, workload.kind, workload.name
        found = [*self._by_owner.get(key, ())]
        for replica_set in self.replica_sets.get(key, ()):
            found += self.pods_of(replica_set)
        return found

    def adopt(self, workload: Item, selector: Selector) -> None:
        """Count for a workload the pods without a controller that its selector matches."""
        key = workload.namespace, workload.kind, workload.name
        for item, pod in self.matching(workload.namespace, selector):
            if pod.metadata.controller is None and item.key not in self._adopted:
                self._adopted.add(item.key)
                self._by_owner[key].append((item, pod))

    def matching(self, namespace: str, selector: Selector) -> Iterator[tuple[Item, Resident]]:
        index = self._by_label
        choices = [
            [index.get((namespace, each.key, value), []) for value in set(each.values)]
            for each in selector
            if each.operator == "In"
        ]
        everything = [index.get((namespace, "", ""), [])]
        for group in min([*choices, everything], key=lambda groups: sum(map(len, groups))):
            yield from (each for each in group if matches(selector, each[1].labels))

    @cached_property
    def _by_owner(self) -> dict[Owner, list[tuple[Item, Resident]]]:
        found = defaultdict(list)
        for item, pod in self.pods:
            if (owner := pod.metadata.controller) is None:
                continue
            key = item.namespace, owner.kind, owner.name
            found[key].append((item, pod))
            # A dump may have Deployments and pods, and not the ReplicaSets between them.
            if owner.kind == "ReplicaSet" and key not in self.workloads:
                guess = item.namespace, "Deployment", owner.name.rpartition("-")[0] or owner.name
                found[parent if (parent := workload_of(pod)) and parent != key else guess].append(
                    (item, pod)
                )
        return found

    @cached_property
    def _by_label(self) -> dict[tuple[str, str, str], list[tuple[Item, Resident]]]:
        found = defaultdict(list)
        for each in self.pods:
            for key, value in (("", ""), *each[1].labels.items()):
                found[each[0].namespace, key, value].append(each)
        return found
