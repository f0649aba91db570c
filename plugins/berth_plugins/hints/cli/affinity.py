"""Rules as the soft constraints that any Kubernetes scheduler knows."""

import re
from collections.abc import Sequence
from typing import Any

from berth.framework import Cluster, Terminal
from berth.framework.commands import to_yaml
from berth_plugins.hints.live import LiveVocabulary
from berth_plugins.hints.precedence import PULLS
from berth_plugins.hints.rules import Nodes, Rule, Understanding, describe
from berth_plugins.hints.weights import BASE_WEIGHTS
from berth_plugins.hints.wording import shortened

Manifest = dict[str, Any]

#: In a hint's own proportions, up to the most that Kubernetes allows.
WEIGHTS = {key: 100 * each // BASE_WEIGHTS["strong"] for key, each in BASE_WEIGHTS.items()}
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_BY_HAND = "Kubernetes can only even replicas out, so give those nodes a workload of their own."
_NO_EQUIVALENT = {
    "balance": "NodeResourcesFit's LeastAllocated does this for a whole profile.",
    "pack": "NodeResourcesFit's MostAllocated does this for a whole profile.",
    "cheap": "Kubernetes knows no prices, so prefer a label of the cheap nodes.",
    "cap": _BY_HAND,
    "floor": _BY_HAND,
    "split": _BY_HAND,
}
_FAMILY = re.compile(r"([^*]+)[-._]\*")


def print_native(
    text: str, found: Understanding, cluster: Cluster, namespace: str, workload: str | None
) -> None:
    """One YAML document, to merge into a pod's spec."""
    out, native = Terminal(), _Native(found.rules, cluster, namespace, workload)
    comments = [shortened(text), *([] if found.rules else [f"Refused: {found.reason}"])]
    for comment in dict.fromkeys([*comments, *native.comments]):
        out.line(f"# {comment}")
    for line in to_yaml(native.spec).splitlines():
        out.line(line)


class _Native:
    def __init__(
        self, rules: Sequence[Rule], cluster: Cluster, namespace: str, workload: str | None
    ) -> None:
        self._live, self._namespace = cluster.shared(LiveVocabulary), namespace
        self._workload, self._vocabulary = workload, self._live.of(namespace)
        self._nodes = [each.labels for each in cluster.nodes.values()]
        self._is_drawn = any(each.action in (*PULLS - {"balance"}, "near") for each in rules)
        self._affinity: Manifest = {}
        # The API server refuses two spreads over one key.
        self._spreads: dict[str, Manifest] = {}
        self.comments: list[str] = []
        for rule in rules:
            self._add(rule)

    @property
    def spec(self) -> Manifest:
        spec = {"affinity": self._affinity, "topologySpreadConstraints": [*self._spreads.values()]}
        return {name: value for name, value in spec.items() if value}

    def _add(self, rule: Rule) -> None:
        weight, level = WEIGHTS[rule.strength], rule.level or "node"
        key = self._vocabulary.levels.get(level, f"topology.kubernetes.io/{level}")
        match rule.action:
            case "prefer":
                self._prefer(weight, rule.conditions, [])
            case "avoid":
                # Weights add up, so a node that fails several conditions must match only one term.
                for place, each in enumerate(rule.conditions):
                    self._prefer(weight, rule.conditions[:place], [each])
            case "order":
                self._order(rule)
            case "near" | "together" | "away":
                kind = "podAntiAffinity" if rule.action == "away" else "podAffinity"
                self._term(kind, weight, podAffinityTerm={"topologyKey": key, **self._pods(rule)})
            case "alone":
                everyone = {"topologyKey": key, "labelSelector": {}, "namespaceSelector": {}}
                self._term("podAntiAffinity", weight, podAffinityTerm=everyone)
                self._roughly(rule, "the pods of DaemonSets and static pods count too.")
            case "spread":
                self._spread(rule, key)
            case "cap" if rule.level and rule.count == 1 and not self._is_drawn:
                self._spread(rule, key)
            case "cap" | "floor" if rule.level and self._is_drawn:
                self._lacks(rule, "a spread would go on pulling against the other rules.")
            case "cap" | "floor" if rule.level:
                self._spread(rule, key)
                self._roughly(rule, "a spread meets it, but goes on evening the replicas out.")
            case "split" if label := self._evenly_split(rule.choices):
                self._spread(rule, label)
                self.comments.append(f"The spread over {label} takes in values that appear later.")
            case _:
                self._lacks(rule, _NO_EQUIVALENT[rule.action])

    def _order(self, rule: Rule) -> None:
        for place, each in enumerate(rule.choices):
            # Scores are scaled by the best, so halving gives every choice the same lead.
            weight = max(WEIGHTS[rule.strength] >> place, len(rule.choices) - place)
            earlier = [other for other in rule.choices[:place] if self._may_overlap(each, other)]
            self._prefer(weight, [each], earlier)
        self._roughly(rule, "a later choice can win if its nodes score better in other ways.")

    def _may_overlap(self, one: Nodes, other: Nodes) -> bool:
        return one.label != other.label or any(map(other.takes, self._values(one)))

    def _evenly_split(self, choices: Sequence[Nodes]) -> str:
        """The label, if each of its values is a choice and they have equal shares."""
        label, values = choices[0].label or "", [self._values(each) for each in choices]
        is_even = {(each.label, each.count, each.share) for each in choices} == {
            (label, None, choices[0].share)
        }
        is_all = sorted(values) == [[each] for each in sorted(self._vocabulary.labels[label])]
        return label if is_even and is_all else ""

    def _prefer(self, weight: int, within: Sequence[Nodes], outside: Sequence[Nodes]) -> None:
        expressions = [self._expression(each, "In") for each in within]
        expressions += [self._expression(each, "NotIn") for each in outside]
        self._term("nodeAffinity", weight, preference={"matchExpressions": expressions})

    def _expression(self, nodes: Nodes, operator: str) -> Manifest:
        if families := [each for each in nodes.values if "*" in each]:
            named = f"{nodes.label}={' or '.join(families)}"
            if (same := self._by_family_label(nodes)) is not None:
                nodes = same
                self.comments.append(f"{same.label} stands for {named}. New nodes must have it.")
            else:
                self.comments.append(f"{named} is listed as the values that nodes have today.")
        return {"key": nodes.label, "operator": operator, "values": self._values(nodes)}

    def _by_family_label(self, nodes: Nodes) -> Nodes | None:
        """The same nodes by a provider's label, such as `karpenter.k8s.aws/instance-family`."""
        names = [found[1] for found in map(_FAMILY.fullmatch, nodes.values) if found]
        if len(names) < len(nodes.values):
            return None
        for label in sorted(each for each in self._vocabulary.labels if each.endswith("family")):
            same = Nodes(label, tuple(names))
            if all(same.selects(each) == nodes.selects(each) for each in self._nodes):
                return same
        return None

    def _values(self, nodes: Nodes) -> list[str]:
        return sorted(filter(nodes.takes, self._vocabulary.labels.get(nodes.label or "", ())))

    def _spread(self, rule: Rule, key: str) -> None:
        soft = {"maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway", "topologyKey": key}
        self._spreads[key] = soft | self._pods(rule)
        if rule.strength:
            self.comments.append(f"{describe(rule)!r} loses its strength: a spread has no weight.")

    def _pods(self, rule: Rule) -> Manifest:
        if (name := rule.workload or self._workload) is None:
            advice = "Replicas are the pods with the same app label. Or pass --workload NAME."
            self.comments.append(advice)
            return {"labelSelector": {}, "matchLabelKeys": ["app"]}
        label = self._live.label_of(rule.namespace or self._namespace, name)
        where = {"namespaces": [rule.namespace]} if rule.namespace else {}
        return {"labelSelector": {"matchLabels": {label: name}}, **where}

    def _term(self, kind: str, weight: int, **term: Manifest) -> None:
        self._affinity.setdefault(kind, {_PREFERRED: []})[_PREFERRED].append(
            {"weight": weight, **term}
        )

    def _roughly(self, rule: Rule, why: str) -> None:
        self.comments.append(f"Only approximate for {describe(rule)!r}: {why}")

    def _lacks(self, rule: Rule, why: str) -> None:
        self.comments.append(f"No equivalent for {describe(rule)!r}: {why}")
