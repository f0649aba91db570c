"""Makes the nodes that are bought, each with its daemons."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import count

from berth.inputs.admission.admit import Admission
from berth.inputs.item import Item
from berth.inputs.workloads import new_nodes
from berth.inputs.workloads.daemon_pods import pinned, pinned_to
from berth.inputs.workloads.naming import named
from berth.inputs.workloads.owned_pods import OwnedPods
from berth.model.node import Node
from berth.tools.size.baseline import Baseline, LoadedNode, LoadedPod
from berth.tools.size.catalog import HOURLY_PRICE, Offering


class Shop:
    def __init__(self, baseline: Baseline, offerings: Sequence[Offering]) -> None:
        self.offerings = offerings
        #: By offering, the pending daemons of its first node. Leave only those that run there.
        self.daemons: list[list[LoadedPod]] = [[] for _ in offerings]
        self._taken = set(baseline.nodes)
        self._made: list[list[LoadedNode]] = [[] for _ in offerings]
        #: By offering, its first node, with no pods.
        self.samples = [self._bare(each, 1) for each in offerings]
        items, by_like = baseline.inputs.items, defaultdict(list)
        owned, admission = OwnedPods(items), Admission(items, baseline.inputs.kinds)
        for offering, sample in zip(offerings, self.samples, strict=True):
            by_like[offering.like].append(sample.item)
        numbers = {each.node.name: number for number, each in enumerate(self.samples)}
        for like, nodes in by_like.items():
            # No pod is on a node called "?", while pending pods are on "".
            for item in new_nodes.daemons_for(nodes, like or "?", owned, admission):
                daemon = LoadedPod.of(item)
                self.daemons[numbers[pinned_to(daemon.pod)]].append(daemon)

    def nodes(self, offering: int, number: int) -> list[LoadedNode]:
        """The first so many, with their daemons bound. Each call gives the same ones."""
        made = self._made[offering]
        while len(made) < number:
            first = self.samples[offering]
            node = self._bare(self.offerings[offering], len(made) + 1) if made else first
            daemons = [_bound(each.item, node.node.name) for each in self.daemons[offering]]
            made.append(node._replace(fixed=daemons))
        return made[:number]

    def _bare(self, offering: Offering, number: int) -> LoadedNode:
        words = re.findall("[a-z0-9]+", f"{offering.type} {offering.zone}".lower())
        names = ("-".join(["new", *words])[:54].rstrip("-") + f"-{n}" for n in count(number))
        self._taken.add(name := next(each for each in names if each not in self._taken))
        manifest = new_nodes.copy_of_node(offering.item, name).manifest()
        # Marks such as do-not-disrupt were meant for the node that this one is a copy of.
        notes = manifest["metadata"]["annotations"]
        own = {key: value for key, value in notes.items() if key.startswith("berth.scheduler/")}
        manifest["metadata"]["annotations"] = own | {HOURLY_PRICE: repr(offering.price)}
        item = Item.of(manifest, offering.item.origin)
        copies = [new_nodes.copy_for_node(e, item, offering.item.name) for e in offering.belongings]
        return LoadedNode(item, item.decode(Node), [], [], copies)


def _bound(daemon: Item, node: str) -> LoadedPod:
    pod = pinned(daemon.manifest(), node)
    pod["spec"]["nodeName"] = node
    return LoadedPod.of(named(pod, pod["metadata"]["generateName"] + node, daemon.origin))
