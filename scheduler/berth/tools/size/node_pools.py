"""Karpenter's NodePools: which offerings may be bought, as what, and how many."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, product
from typing import Any, Literal

import msgspec

from berth.inputs.item import Item
from berth.model.constraints import Taint
from berth.model.meta import KubeObject, Model, Resource
from berth.model.node import Node
from berth.model.quantity import Quantity, parse_quantities, to_amounts
from berth.model.selectors import Requirement
from berth.phrases import some
from berth.tools.size.catalog import CAPACITY_TYPE, Offering, is_spot

NODE_POOL = "karpenter.sh/nodepool"
# The cloud decides labels in these domains. Karpenter sets any other that a pool requires.
_WELL_KNOWN = ("kubernetes.io", "k8s.io", "karpenter.sh", "k8s.aws", "azure.com", "amazonaws.com")
_USUAL = {"kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
_MAX_VARIANTS = 16


class _Requirement(Model, frozen=True):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt", "Gte", "Lte"]
    values: tuple[str, ...] = ()
    min_values: int = 0

    def accepts(self, value: str | None) -> bool:
        if self.operator in ("Gte", "Lte"):
            beyond = Requirement(self.key, "Gt" if self.operator == "Gte" else "Lt", self.values)
            return beyond.accepts(value) or (value,) == self.values
        return Requirement(self.key, self.operator, self.values).accepts(value)

    @property
    def is_well_known(self) -> bool:
        domain = self.key.rpartition("/")[0]
        return domain.endswith(_WELL_KNOWN) and not domain.startswith("node-restriction.")

    def examples(self) -> tuple[str, ...]:
        """Values that Karpenter might give a label of the pool's own."""
        if self.operator == "In":
            return self.values
        step = {"Gt": 1, "Gte": 0, "Lt": -1, "Lte": 0}.get(self.operator)
        if step is not None and len(self.values) == 1 and self.values[0].isdecimal():
            return (str(int(self.values[0][:19]) + step),)
        return ("any",)


class _TemplateMeta(Model, frozen=True):
    labels: dict[str, str] = {}


class _TemplateSpec(Model, frozen=True):
    requirements: tuple[_Requirement, ...] = ()
    taints: tuple[Taint, ...] = ()


class _Template(Model, frozen=True):
    metadata: _TemplateMeta = _TemplateMeta()
    spec: _TemplateSpec = _TemplateSpec()


class _Spec(Model, frozen=True):
    template: _Template = _Template()
    limits: dict[str, Quantity] = {}


class NodePool(KubeObject, frozen=True):
    spec: _Spec = _Spec()

    def __post_init__(self) -> None:
        # A bad quantity must fail decoding.
        _ = self.limits

    @property
    def limits(self) -> dict[str, int]:
        return to_amounts(parse_quantities(self.spec.limits))

    def usage(self, node: Node, resource: str) -> int:
        """Limits count a node's capacity, not what it can allocate."""
        if node.labels.get(NODE_POOL) != self.name:
            return 0
        capacity = to_amounts(parse_quantities(node.status.capacity))
        return (node.allocatable | capacity | {"nodes": 1}).get(resource, 0)


NODE_POOLS: Resource[Any] = Resource(
    "karpenter.sh/v1", "NodePool", "nodepools", NodePool, optional=True, cluster_wide=True
)


def node_pools(items: Sequence[Item]) -> list[NodePool]:
    kind = NODE_POOLS.api_version, NODE_POOLS.kind
    return list({i.name: i.decode(NodePool) for i in items if i.kind_id == kind}.values())


def launched(
    offerings: Sequence[Offering], pools: Sequence[NodePool], notes: list[str], *, is_catalog: bool
) -> list[Offering]:
    """Each offering as each pool would launch it. A kind of present node keeps to its own pool."""
    if not pools:
        return list(offerings)
    found = [each for each in offerings if not is_catalog and NODE_POOL not in each.node.labels]
    allowed = {each.item.name for each in found}
    for pool in pools:
        mine = [e for e in offerings if is_catalog or NODE_POOL in e.node.labels]
        mine = [e for e in mine if e.node.labels.get(NODE_POOL, pool.name) == pool.name]
        variants = [variant for each in mine for variant in _variants(each, pool)]
        notes += _notes_on(pool, mine, is_used=bool(variants))
        allowed.update(each.item.name for each in variants)
        found += variants
    if refused := [each for each in offerings if each.item.name not in allowed]:
        names = some(f"{each.type} in {each.zone}" if each.zone else each.type for each in refused)
        notes.append(f"No NodePool allows these offerings: {names}.")
    return found


def _variants(offering: Offering, pool: NodePool) -> Iterator[Offering]:
    template, own = pool.spec.template, offering.node.labels
    if any(own.get(key, value) != value for key, value in template.metadata.labels.items()):
        return
    rules = template.spec.requirements
    usual = _USUAL | {CAPACITY_TYPE: "spot" if is_spot(offering.node) else "on-demand"}
    labels = usual | own | template.metadata.labels | {NODE_POOL: pool.name}
    choices: dict[str, tuple[str, ...]] = {}
    for rule in rules:
        if rule.key not in labels and not rule.is_well_known and not rule.accepts(None):
            choices[rule.key] = tuple(dict.fromkeys(choices.get(rule.key, ()) + rule.examples()))
    for values in islice(product(*choices.values()), _MAX_VARIANTS):
        chosen = labels | dict(zip(choices, values, strict=True))
        if all(rule.accepts(chosen.get(rule.key)) for rule in rules):
            manifest = offering.item.manifest()
            taints = dict.fromkeys([*offering.node.spec.taints, *template.spec.taints])
            manifest["metadata"]["labels"] = chosen
            manifest["spec"] = {"taints": msgspec.to_builtins(list(taints))}
            item = Item.of(manifest, offering.item.origin)
            yield replace(offering, item=item, node=item.decode(Node), node_pool=pool.name)


def _notes_on(pool: NodePool, offerings: Sequence[Offering], *, is_used: bool) -> Iterator[str]:
    if not is_used:
        yield f"NodePool {pool.name} allows none of the offerings."
    for rule in pool.spec.template.spec.requirements:
        lacking = [each.type for each in offerings if rule.key not in each.node.labels]
        if lacking and rule.is_well_known and rule.key != CAPACITY_TYPE:
            taken = f"are taken to be {_USUAL[rule.key]}" if rule.key in _USUAL else "lack it"
            names = some(dict.fromkeys(lacking))
            yield f"NodePool {pool.name} asks about the label {rule.key}. These {taken}: {names}."
        if rule.min_values:
            yield f"NodePool {pool.name}'s minValues for {rule.key} is not checked."
