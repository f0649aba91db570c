"""What can be bought, and what the present nodes cost."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from berth.errors import InputError
from berth.inputs import kinds
from berth.inputs.item import Item
from berth.inputs.node_selection import INSTANCE_TYPE, well_known
from berth.inputs.workloads import new_nodes
from berth.model.node import ZONE, Node
from berth.phrases import some
from berth.terminal import printable
from berth.tools.size.baseline import Baseline, LoadedNode

HOURLY_PRICE = "berth.scheduler/hourly-price"
CAPACITY_TYPE = "karpenter.sh/capacity-type"
_CONTROL_PLANE = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")
_SPOT = {
    (CAPACITY_TYPE, "spot"),
    ("berth.scheduler/capacity-type", "spot"),
    ("eks.amazonaws.com/capacityType", "SPOT"),
    ("cloud.google.com/gke-spot", "true"),
    ("cloud.google.com/gke-preemptible", "true"),
    ("kubernetes.azure.com/scalesetpriority", "spot"),
}
_MAX_PRICE = 1e9
# A label that more nodes than this each have a value of their own for tells of no kind.
_MANY = 10


@dataclass(frozen=True)
class Offering:
    #: The node that new ones are copies of.
    item: Item
    node: Node
    price: float
    #: The objects that each copy needs its own of.
    belongings: Sequence[Item]
    #: A present node, whose daemons stand in for DaemonSets that are not in the input.
    like: str
    node_pool: str = ""

    @property
    def type(self) -> str:
        return self.node.labels.get(INSTANCE_TYPE) or self.node.name

    @property
    def zone(self) -> str:
        return zone_of(self.node)


def zone_of(node: Node) -> str:
    return well_known(node.labels, ZONE)


def is_control_plane(node: Node) -> bool:
    return any(label in node.labels for label in _CONTROL_PLANE)


def is_spot(node: Node) -> bool:
    return not _SPOT.isdisjoint(node.labels.items())


def from_catalog(path: str, items: Sequence[Item], baseline: Baseline) -> list[Offering]:
    """Raises `InputError` for an offering that lacks a type, a price or any room."""
    workers = [each for each in baseline.nodes.values() if not is_control_plane(each.node)]
    by_type = {each.node.labels.get(INSTANCE_TYPE): each for each in workers}
    usual = next((each.node.name for each in workers if not each.node.spec.taints), "")
    offerings = []
    for item in (each for each in items if each.kind_id == kinds.NODE):
        node = item.decode(Node)
        if not node.labels.get(INSTANCE_TYPE):
            raise item.error(f"the offering has no type. Give it the label {INSTANCE_TYPE}.")
        if not (price := _own_price(item, node)):
            raise item.error(
                f"the offering {node.labels[INSTANCE_TYPE]} has no price. Give it the annotation "
                f'{HOURLY_PRICE}, with a number above 0 such as "0.096".'
            )
        if not node.allocatable.get("pods"):
            raise item.error(
                'the offering takes no pods. Set status.allocatable.pods, as to "110".'
            )
        belongings, twin = (
            new_nodes.belongings(items, item),
            by_type.get(node.labels[INSTANCE_TYPE]),
        )
        if twin and not belongings:
            theirs = new_nodes.belongings(baseline.objects, twin.item)
            belongings = [new_nodes.copy_for_node(each, item, twin.node.name) for each in theirs]
        offerings.append(Offering(item, node, price, belongings, twin.node.name if twin else usual))
    if not offerings:
        raise InputError(printable(f"{path}: the catalog has no Node. Give one for each offering."))
    return offerings


def from_cluster(baseline: Baseline, prices: dict[str, float]) -> list[Offering]:
    """One for each kind of worker node. Raises `InputError` if any has no price."""
    if not baseline.nodes:
        raise InputError("the files have no nodes to buy more of. Pass --catalog FILE.")
    offerings, unpriced = [], {}
    for alike in _kinds_of_node(baseline):
        # Nodes of one type differ a little in their memory.
        item, node, *_ = min(alike, key=lambda each: each.node.allocatable.get("memory", 0))
        if not (known := [prices[each.node.name] for each in alike if each.node.name in prices]):
            unpriced[node.labels.get(INSTANCE_TYPE) or node.name] = node.name
        elif max(known) > 0:
            belongings = new_nodes.belongings(baseline.objects, item)
            offerings.append(Offering(item, node, max(known), belongings, node.name))
    if unpriced:
        named = (name if kind == name else f"{kind} (as {name})" for kind, name in unpriced.items())
        raise InputError(
            printable(
                f"these kinds of node have no price: {some(named, 20)}. Give one node of each the "
                f"annotation {HOURLY_PRICE}, or pass --catalog FILE."
            )
        )
    return offerings


def present_prices(baseline: Baseline, catalog: Sequence[Offering]) -> dict[str, float]:
    """By name: a node's own, else the highest of its type in its zone, else in any zone."""
    nodes = baseline.nodes
    own = {n: p for n, e in nodes.items() if (p := _own_price(e.item, e.node)) is not None}
    known: dict[tuple[object, ...], float] = {}
    sources = [(each.node, each.price) for each in catalog]
    for node, price in [*sources, *((nodes[name].node, price) for name, price in own.items())]:
        for key in _price_keys(node):
            known[key] = max(price, known.get(key, 0.0))
    for name, each in nodes.items():
        if name not in own and (keys := [k for k in _price_keys(each.node) if k in known]):
            own[name] = known[keys[0]]
    return own


def _price_keys(node: Node) -> Iterator[tuple[object, ...]]:
    if kind := node.labels.get(INSTANCE_TYPE):
        yield kind, is_spot(node), zone_of(node)
        yield kind, is_spot(node)


def _own_price(item: Item, node: Node) -> float | None:
    if (text := node.annotations.get(HOURLY_PRICE, node.labels.get(HOURLY_PRICE))) is None:
        return None
    try:
        price = float(text)
    except ValueError:
        price = math.nan
    if not 0 <= price <= _MAX_PRICE:
        raise item.error(f'{HOURLY_PRICE}: {text!r} is no price. Use a number such as "0.096".')
    return price


def _kinds_of_node(baseline: Baseline) -> list[list[LoadedNode]]:
    workers = [each for each in baseline.nodes.values() if not is_control_plane(each.node)]
    copies = [new_nodes.copy_of_node(each.item, "new").decode(Node) for each in workers]
    values = defaultdict(list)
    for copy in copies:
        for key, value in copy.labels.items():
            values[key].append(value)
    unique = {key for key, each in values.items() if _MANY < len(each) == len(set(each))}
    found = defaultdict(list)
    for worker, copy in zip(workers, copies, strict=True):
        labels = {(key, value) for key, value in copy.labels.items() if key not in unique}
        size = copy.labels.get(INSTANCE_TYPE) or frozenset(copy.allocatable.items())
        found[frozenset(labels), size, zone_of(copy), copy.spec.taints].append(worker)
    return list(found.values())
