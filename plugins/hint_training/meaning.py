"""Whether two sets of rules ask for the same."""

import math
from collections.abc import Hashable, Iterable, Iterator, Sequence

from msgspec.structs import replace

from berth_plugins.hints.rules import Nodes, Rule
from berth_plugins.hints.vocabulary import Vocabulary


def are_alike(found: Sequence[Rule], wanted: Sequence[Rule], vocabulary: Vocabulary) -> bool:
    """Strength counts only where `wanted` has one. A percent may be rounded either way."""
    ours, theirs = (dict(_parts(rules, vocabulary)) for rules in (found, wanted))
    return ours.keys() == theirs.keys() and all(
        theirs[key].strength in (None, rule.strength)
        and abs((theirs[key].percent or 0) - (rule.percent or 0)) <= 1
        for key, rule in ours.items()
    )


def _parts(rules: Iterable[Rule], vocabulary: Vocabulary) -> Iterator[tuple[Hashable, Rule]]:
    def spelt_out(nodes: Nodes) -> Nodes:
        known = vocabulary.labels.get(nodes.label or "", ())
        return replace(nodes, values=tuple(sorted(filter(nodes.takes, known))))

    for rule in rules:
        conditions = frozenset(map(spelt_out, rule.conditions))
        choices: Hashable = tuple(map(spelt_out, rule.choices))
        if rule.action in ("prefer", "avoid") and not rule.where:
            (nodes,) = conditions
            yield from (((rule.action, nodes.label, v), rule) for v in nodes.values)
            continue
        if rule.action == "split":
            shares = [each.share or 1 for each in rule.choices if each.count is None]
            unit = math.gcd(*shares)
            choices = frozenset(
                replace(spelt_out(each), share=None if each.count else (each.share or 1) // unit)
                for each in rule.choices
            )
        plain = Rule(rule.action, rule.workload, rule.level, namespace=rule.namespace)
        plain = replace(plain, count=rule.count)
        if (rule.action, rule.count) == ("cap", 1) and rule.level:
            plain = replace(plain, action="spread", count=None)
        yield (plain, conditions, choices), rule
