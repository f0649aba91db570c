"""What surely follows for a workload's pods if a rule is met, whatever the nodes' capacity."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple

from berth_plugins.hints.rules import Nodes, Rule

#: The nodes that have, for each of these labels, one of its values.
Pool = tuple[tuple[str, frozenset[str]], ...]


class Demand(NamedTuple):
    #: Whether it is of every pod, or of at least one.
    of_all: bool
    #: Whether they are in one of the pools, or in none.
    is_inside: bool
    pools: tuple[Pool, ...]


def values_of(nodes: Nodes, present: Iterable[str]) -> frozenset[str]:
    """Those that it lists, with the members of its families that are present."""
    listed = frozenset(each for each in nodes.values if "*" not in each)
    has_family = any("*" in each for each in nodes.values)
    return listed.union(filter(nodes.takes, present)) if has_family else listed


def demands_of(rule: Rule, size: int, labels: Mapping[str, Collection[str]]) -> Iterator[Demand]:
    """For a workload of `size` pods. A rule whose nodes have all gone demands nothing."""

    def pool(conditions: Sequence[Nodes]) -> Pool:
        keys = [each.label or "" for each in conditions]
        return tuple(
            (key, values_of(each, labels.get(key, ())))
            for key, each in zip(keys, conditions, strict=True)
        )

    for of_all, is_inside, alternatives in _demanded(rule, size):
        pools = tuple(map(pool, alternatives))
        if all(key in labels and values for each in pools for key, values in each):
            yield Demand(of_all, is_inside, pools)


def needs_two_domains(rule: Rule, size: int) -> bool:
    """For a rule that has a level, or is `alone`."""
    if rule.action == "cap":
        return _exceeds_cap(rule, size)
    return size > 1 and rule.action in ("spread", "floor", "alone")


def clash(one: Demand, other: Demand, fixed: Collection[str]) -> bool:
    """Whether two nodes that agree in the `fixed` labels cannot meet one demand each."""
    if not one.is_inside:
        one, other = other, one
    if not one.is_inside:
        return False
    if other.is_inside:
        return all(_are_disjoint(*pair, fixed) for pair in product(one.pools, other.pools))
    return all(any(_covers(out, each, fixed) for out in other.pools) for each in one.pools)


def _demanded(rule: Rule, size: int) -> Iterator[tuple[bool, bool, list[Sequence[Nodes]]]]:
    match rule.action:
        case "prefer" | "avoid":
            yield True, rule.action == "prefer", [rule.conditions]
        case "floor" if rule.label and (rule.count or size * (rule.percent or 0) >= 100):
            yield False, True, [rule.conditions]
        case "cap" if rule.label and _exceeds_cap(rule, size):
            yield False, False, [rule.conditions]
        case "order":
            yield True, True, [[each] for each in rule.choices]
        case "split":
            shares = sum(each.share or 1 for each in rule.choices if each.count is None)
            if shares and all(each.label for each in rule.choices):
                yield True, True, [[each] for each in rule.choices]
            left = size
            for each in sorted(rule.choices, key=lambda each: each.count is None):
                if each.label and left * (each.share or 1) >= (1 if each.count else shares):
                    yield False, True, [[each]]
                left -= each.count or 0


def _exceeds_cap(rule: Rule, size: int) -> bool:
    """Whether that many pods in one place do, even with a percent rounded up."""
    return size > (rule.count or -(-size * (rule.percent or 0) // 100))


def _are_disjoint(one: Pool, other: Pool, fixed: Collection[str]) -> bool:
    pairs = product(one, other)
    return any(key == its and key in fixed and not a & b for (key, a), (its, b) in pairs)


def _covers(outer: Pool, inner: Pool, fixed: Collection[str]) -> bool:
    return all(
        key in fixed and any(key == its and some <= values for its, some in inner)
        for key, values in outer
    )
