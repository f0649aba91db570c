"""Volcano's HyperNodes, as a forest whose leaves are nodes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from berth.framework import Cluster, Level, NodeInfo
from berth.framework.objects import LabelSelector
from berth_plugins.batch.gangs.description import MAX_LEVELS, NoLevelError
from berth_plugins.batch.gangs.objects import HyperNode
from berth_plugins.batch.gangs.topology.patterns import Patterns

#: A gang names a tier by one of these, by `NAMED` and its name, or by its number.
LOWEST, HIGHEST, NAMED = "lowest", "highest", "named "
# So many selectors may have to be matched against one node for each of its labels.
_MAX_ALIKE = 100

_Label = tuple[str, str] | None


class Forest:
    def __init__(self, cluster: Cluster, hypernodes: Iterable[HyperNode]) -> None:
        self._cluster = cluster
        #: The lowest first. Where two claim a member, the first has it.
        self._all = {h.name: h for h in sorted(hypernodes, key=lambda h: (h.spec.tier, h.name))}
        self._tiers = sorted({each.spec.tier for each in self._all.values()})[:MAX_LEVELS]
        #: What is wrong with each HyperNode, until someone reports it.
        self.faults: dict[str, str] = {}
        self._parents: dict[str, str] = {}
        self._by_name: dict[str, set[str]] = {}
        #: By one label that the selector needs, or by None.
        self._by_label: dict[_Label, list[tuple[LabelSelector, str]]] = {}
        self._patterns = Patterns()
        self._leaves: dict[str, tuple[Mapping[str, str], str]] = {}
        self._names: dict[str, int] = {}
        for each in self._all.values():
            self._add(each)
        titles = {tier: name for name, tier in self._names.items()}
        self._levels = {
            tier: Level(
                titles.get(tier, f"HyperNode of tier {tier}")[:63],
                cluster.categories(domain := _Domain(self, tier)),
                domain.describe,
            )
            for tier in reversed(self._tiers)
        }

    def levels(self) -> list[Level]:
        """The widest first. Any new nodes are matched now, which may add to `faults`."""
        for level in self._levels.values():
            level.ids.refresh()
        return list(self._levels.values())

    def level(self, name: str) -> Level:
        """That of the highest tier that the name allows. Raises `NoLevelError`."""
        if self._patterns.is_spent:
            raise NoLevelError("needs HyperNodes, whose patterns take too long. Simplify them")
        if name.startswith(NAMED):
            limit = self._names.get(name.removeprefix(NAMED), -1)
            wanted = f" of a tier {name[:253]}"
        elif name in (LOWEST, HIGHEST):
            limit, wanted = (min if name == LOWEST else max)(self._tiers, default=-1), ""
        else:
            limit, wanted = int(name), f" of tier {name} or lower"
        if not (allowed := [tier for tier in self._tiers if tier <= limit]):
            raise NoLevelError(f"needs a HyperNode{wanted}, and Berth sees none. Create one")
        return self._levels[allowed[-1]]

    def domain_of(self, node: NodeInfo, tier: int) -> str | None:
        """The highest HyperNode above a node that is of this tier or a lower one."""
        known = self._leaves.get(node.name)
        if known is None or known[0] != node.labels:
            if len(self._leaves) > 2 * len(self._cluster.nodes):
                self._leaves.clear()
            known = self._leaves[node.name] = node.labels, self._leaf_of(node)
        return next((h for h in self._line(known[1])[::-1] if self._all[h].spec.tier <= tier), None)

    def _line(self, name: str) -> list[str]:
        """A HyperNode, and then its ancestors."""
        return [name, *self._line(self._parents.get(name, ""))] if name else []

    def _leaf_of(self, node: NodeInfo) -> str:
        found = self._patterns.owners(node.name) | self._by_name.get(node.name, set())
        for label in None, *node.labels.items():
            found.update(
                h for rule, h in self._by_label.get(label, ()) if rule.matches(node.labels)
            )
        leaf = min(found, key=lambda name: (self._all[name].spec.tier, name), default="")
        for other in found.difference(self._line(leaf)):
            self.faults[other] = f"The node {node.name} is also in {leaf}, and counts only there."
        return leaf

    def _add(self, hypernode: HyperNode) -> None:
        name, spec = hypernode.name, hypernode.spec
        if spec.tier > self._tiers[-1]:
            self.faults[name] = f"Berth reads only the lowest {MAX_LEVELS} tiers."
            return
        if spec.tier_name:
            self._names.setdefault(spec.tier_name, spec.tier)
        for index, member in enumerate(spec.members):
            rule, fault = member.selector, ""
            if member.type == "HyperNode" and rule.exact_match:
                fault = self._adopt(rule.exact_match.name, hypernode)
            elif member.type != "Node":
                fault = "must be a Node, or a HyperNode with exactMatch"
            elif rule.exact_match:
                self._by_name.setdefault(rule.exact_match.name, set()).add(name)
            elif rule.label_match is not None:
                fault = self._index(rule.label_match, name)
            elif not (rule.regex_match and self._patterns.add(rule.regex_match.pattern, name)):
                fault = "has no selector, or a pattern that is not valid or is too large"
            if fault:
                self.faults[name] = f"spec.members[{index}] {fault}, so Berth leaves it out."

    def _index(self, selector: LabelSelector, owner: str) -> str:
        """File it under the rarest labels of which a node must have one. Says why not."""

        def crowd(labels: Sequence[_Label]) -> int:
            return max((len(self._by_label.get(each, ())) for each in labels), default=0)

        choices: list[Sequence[_Label]] = [
            [(each.key, value) for value in each.values]
            for each in selector.requirements
            if each.operator == "In"
        ]
        if crowd(labels := min(choices, key=crowd, default=[None])) >= _MAX_ALIKE:
            return f"has a selector that no label's value tells from {_MAX_ALIKE} others"
        for label in labels:
            self._by_label.setdefault(label, []).append((selector, owner))
        return ""

    def _adopt(self, name: str, parent: HyperNode) -> str:
        """Says why not. Every cycle has a member whose tier is not lower than its parent's."""
        if (child := self._all.get(name)) is None:
            return ""
        if child.spec.tier >= parent.spec.tier:
            return f"is {name}, whose tier is not lower, as in a cycle"
        first = self._parents.setdefault(name, parent.name)
        return "" if first == parent.name else f"is {name}, which is in {first} already"


@dataclass(frozen=True)
class _Domain:
    forest: Forest
    tier: int

    def __call__(self, node: NodeInfo) -> str | None:
        return self.forest.domain_of(node, self.tier)

    def describe(self, node: NodeInfo) -> str:
        return f"the HyperNode {self(node)}"
