"""The rules that a hint stands for. Their JSON is public."""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Literal

from msgspec import Struct

Action = Literal[
    "near", "away", "spread", "together", "cap", "floor", "alone",
    "prefer", "avoid", "order", "split", "balance", "pack", "cheap",
]  # fmt: skip
Level = Literal["node", "rack", "zone", "region"]
Strength = Literal["weak", "strong"]

#: From the smallest domain to the largest.
LEVELS: tuple[Level, ...] = ("node", "rack", "zone", "region")
#: A difference in load, as a share of a node, or in price, as a share of it, too slight to matter.
SLACK = 0.05
#: No pod on a node as full as this needs a busier one.
PACKED = 0.8


class Nodes(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Those with one of the values of a label. In a split, no label means all other nodes."""

    label: str | None = None
    #: Sorted. A `*` stands for any text, so `r6i.*` is a family, future members included.
    values: tuple[str, ...] = ()
    #: In a split: a number of replicas, which is filled first, or else a weight for the others.
    count: int | None = None
    share: int | None = None

    def takes(self, value: str) -> bool:
        return any(fnmatchcase(value, each) for each in self.values)

    def selects(self, labels: Mapping[str, str]) -> bool:
        return self.label in labels and self.takes(labels[self.label or ""])

    def covers(self, other: "Nodes") -> bool:
        return self.label == other.label and all(map(self.takes, other.values))


class Rule(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """`checks.py` says which fields each action has."""

    action: Action
    workload: str | None = None
    level: Level | None = None
    #: As in `Nodes`.
    label: str | None = None
    values: tuple[str, ...] = ()
    strength: Strength | None = None
    #: The workload's, if it is not the pod's.
    namespace: str | None = None
    #: What else a node must be for `label` and `values` to mean it.
    where: tuple[Nodes, ...] = ()
    #: Of an order, best first, or of a split. A node belongs to the first that selects it.
    choices: tuple[Nodes, ...] = ()
    #: Of a cap or a floor. It counts replicas, but domains in a floor that has a level.
    count: int | None = None
    percent: int | None = None

    @property
    def conditions(self) -> tuple[Nodes, ...]:
        """The rule is about the nodes that meet all of these."""
        return (Nodes(self.label, self.values), *self.where) if self.label else ()


class Understanding(Struct, frozen=True):
    """With no rules, it is a refusal."""

    rules: tuple[Rule, ...] = ()
    #: Why it was refused. It quotes the words at fault, and says how to put them right.
    reason: str = ""


def describe(rule: Rule) -> str:
    """A few words, such as `same zone as cache (weak)`."""
    other = f"{rule.workload} in {rule.namespace}" if rule.namespace else rule.workload
    nodes = " with ".join(map(_named, rule.conditions))
    amount = f"{rule.percent}% of the replicas" if rule.percent else _replicas(rule.count or 0)
    words = {
        "near": f"same {rule.level} as {other}",
        "away": f"different {rule.level} from {other}",
        "spread": f"spread over {rule.level}s",
        "together": f"replicas in one {rule.level}",
        "cap": f"at most {amount} on {nodes}" if nodes else f"at most {amount} per {rule.level}",
        "floor": f"at least {amount} on {nodes}"
        if nodes
        else f"replicas in at least {rule.count} {rule.level}s",
        "alone": "a node to itself",
        "prefer": f"prefer {nodes}",
        "avoid": f"avoid {nodes}",
        "order": f"prefer {', then '.join(map(_named, rule.choices))}",
        "split": _described_split(rule.choices),
        "balance": "lightly loaded nodes",
        "pack": "busy nodes",
        "cheap": "cheap nodes",
    }[rule.action]
    return f"{words} ({rule.strength})" if rule.strength else words


def describe_all(rules: Iterable[Rule]) -> str:
    return "; ".join(map(describe, rules))


def _named(nodes: Nodes) -> str:
    return f"{nodes.label}={' or '.join(nodes.values)}" if nodes.label else "other nodes"


def _replicas(count: int) -> str:
    return f"{count} replica{'s' * (count != 1)}"


def _described_split(choices: tuple[Nodes, ...]) -> str:
    shared = [each.share or 1 for each in choices if each.count is None]

    def amount(choice: Nodes) -> str:
        if choice.count is not None:
            return _replicas(choice.count)
        if len(shared) == 1:
            return "the rest"
        percent = f"{100 * (choice.share or 1) / sum(shared):.3g}%"
        return percent if len(shared) == len(choices) else f"{percent} of the rest"

    return ", ".join(f"{amount(each)} on {_named(each)}" for each in choices)


def contradicts(one: Rule, other: Rule) -> bool:
    """Whether no placement could meet both."""
    return _undoes(one, other) or _undoes(other, one)


def _undoes(push: Rule, pull: Rule) -> bool:
    # Sharing a zone leaves room to be on different nodes, but not the other way round.
    is_as_wide = LEVELS.index(push.level or "node") >= LEVELS.index(pull.level or "node")
    match push.action, pull.action:
        case "away", "near":
            return (push.namespace, push.workload) == (pull.namespace, pull.workload) and is_as_wide
        case "spread", "together":
            return is_as_wide
        case "floor", "together":
            return push.level is not None and is_as_wide
        case "cap", "together":
            return push.level is not None and push.percent is not None and is_as_wide
        case "alone", "near" | "together":
            return pull.level == "node"
        case "avoid", "prefer" if not push.where:
            avoided, wanted = push.conditions[0], pull.conditions[0]
            return avoided.label == wanted.label and any(map(avoided.takes, wanted.values))
        case "avoid", "prefer" | "floor":
            return all(any(map(each.covers, pull.conditions)) for each in push.conditions)
        case "avoid", "order" | "split":
            return not push.where and any(map(push.conditions[0].covers, pull.choices))
        case "cap", "floor":
            limits = (push.count, pull.count), (push.percent, pull.percent)
            is_crossed = any(cap and floor and cap < floor for cap, floor in limits)
            return is_crossed and bool(push.label) and push.conditions == pull.conditions
        case "floor", "floor" if push.label == pull.label and not (push.where or pull.where):
            is_apart = bool(push.label) and set(push.values).isdisjoint(pull.values)
            has_family = any("*" in each for each in (*push.values, *pull.values))
            return is_apart and not has_family and (push.percent or 0) + (pull.percent or 0) > 100
        case "order", "order":
            ranks = [pull.choices.index(each) for each in push.choices if each in pull.choices]
            return ranks != sorted(ranks)
        case "split", "split":
            return push.choices != pull.choices and push.choices[0].label == pull.choices[0].label
        case "balance" | "alone", "pack":
            return True
    return False
