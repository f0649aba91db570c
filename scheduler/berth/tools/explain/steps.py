"""The steps of a change: how to make them in a transaction, and how an operator would rank them."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

from berth.engine.engine import Engine
from berth.framework.advice import Suggestion
from berth.model.pod import Pod
from berth.state.transaction import Transaction
from berth.tools.explain.new_nodes import NewNode
from berth.tools.explain.report import Change, ChangeKind

T = TypeVar("T")

MAX_CHANGES = 5
_KINDS = list(ChangeKind)
# More than a suggestion costs, so that a search tries one kind before the next.
_KIND_COST = 5
_NEW_NODE = Suggestion("add a node", 4, adds_capacity=True)
_FIGURES = re.compile(r"(?<= )[\d.]+[A-Za-z]{0,2}\b")


class Step(NamedTuple):
    plugin: str
    suggestion: Suggestion
    #: Steps that differ only in their figures, their node or their pods have one form.
    form: str
    node: str
    #: The pods that it moves, each with its new node, once those have been found.
    moves: tuple[tuple[Pod, str], ...] = ()
    added: NewNode | None = None

    @classmethod
    def of(cls, plugin: str, suggestion: Suggestion, node: str) -> "Step":
        if suggestion.without:
            return cls(plugin, suggestion, plugin, node)
        words = [word for word in suggestion.text.split(" ") if word != node]
        return cls(plugin, suggestion, _FIGURES.sub("", " ".join(words)), node)

    @classmethod
    def adding(cls, new: NewNode) -> "Step":
        return cls("A new node", _NEW_NODE, _NEW_NODE.text, new.node.name, added=new)

    @property
    def kind(self) -> ChangeKind:
        if self.suggestion.risk:
            return ChangeKind.RISKY
        if self.suggestion.pod is not None:
            return ChangeKind.POD
        is_room = self.suggestion.adds_capacity or self.suggestion.without
        return ChangeKind.CAPACITY if is_room else ChangeKind.CLUSTER

    @property
    def cost(self) -> float:
        return self.suggestion.cost + _KIND_COST * _KINDS.index(self.kind)


Steps = tuple[Step, ...]


def cost_of(steps: Steps) -> float:
    return sum(step.cost for step in steps)


def rank_of(steps: Steps) -> tuple[list[int], float]:
    """A change is as bad as its worst kind of step, and then as its next worst."""
    return sorted({_KINDS.index(step.kind) for step in steps}, reverse=True), cost_of(steps)


def shortlist(found: Iterable[T], steps_of: Callable[[T], Steps], most: int) -> list[T]:
    """In order, and no two of one approach. The best of each kind that is safe has a place."""
    approaches: dict[Hashable, T] = {}
    for each in sorted(found, key=lambda each: rank_of(steps_of(each))):
        approaches.setdefault(frozenset(map(_approach, steps_of(each))), each)
    ranked = list(approaches.values())
    kinds = [_kind_of(steps_of(each)) for each in ranked]
    leaders = [kinds.index(kind) for kind in _KINDS[:-1] if kind in kinds]
    chosen = list(dict.fromkeys([*leaders, *range(len(ranked))]))[:most]
    return [ranked[place] for place in sorted(chosen)]


def _approach(step: Step) -> Hashable:
    change = step.suggestion
    if change.adds_capacity:
        # One more volume must not hide a new node, which may bring storage for many.
        return step.kind, bool(change.objects)
    return step.plugin, step.kind, change.pod is None, not change.without


def _kind_of(steps: Steps) -> ChangeKind:
    return max((step.kind for step in steps), key=_KINDS.index, default=ChangeKind.CLUSTER)


@contextmanager
def supposing(engine: Engine, steps: Steps) -> Iterator[Transaction]:
    with Transaction(engine.cluster) as transaction:
        apply(engine, transaction, steps)
        yield transaction


def apply(engine: Engine, transaction: Transaction, steps: Steps) -> None:
    """Make the changes to the cluster. Those to the pod are left to `edited`."""
    for step in steps:
        change = step.suggestion
        if step.added is not None:
            step.added.join(transaction)
        if change.node is not None:
            transaction.add_node(change.node(engine.cluster.nodes[step.node].node))
        for other in change.without:
            transaction.evict(other)
        for resource, item in change.objects:
            transaction.put(resource, item)
    for other, node_name in (move for step in steps for move in step.moves):
        transaction.place(other, node_name)


def edited(pod: Pod, steps: Steps) -> Pod:
    for step in steps:
        if step.suggestion.pod is not None:
            pod = step.suggestion.pod(pod)
    return pod


def change_of(steps: Steps, node: str, feasible_nodes: int) -> Change:
    added = Counter(step.added.like for step in steps if step.added)
    texts = (
        _adding(step.added.like, added[step.added.like]) if step.added else step.suggestion.text
        for step in steps
    )
    return Change(
        steps=list(dict.fromkeys(texts)),
        moved=[other.key for step in steps for other in step.suggestion.without],
        node=node,
        feasible_nodes=feasible_nodes,
        moved_to={other.key: name for step in steps for other, name in step.moves},
        kind=_kind_of(steps),
        risks=list(dict.fromkeys(filter(None, (step.suggestion.risk for step in steps)))),
    )


def _adding(like: str, count: int) -> str:
    return f"add {'a node' if count == 1 else f'{count:,} nodes'} like {like}"
