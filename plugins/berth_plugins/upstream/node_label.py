"""Filters and scores by a node's labels, whatever the pod."""

from collections.abc import Iterator, Sequence
from typing import Annotated, NamedTuple

from msgspec import Meta

from berth.framework import (
    MAX_SCORE,
    NODES,
    Args,
    Change,
    Column,
    Detail,
    FieldError,
    Hint,
    NodeInfo,
    Plugin,
    Pod,
    Point,
    Status,
    Suggestion,
    kernel,
)
from berth.framework.kernels import Ints
from berth.framework.objects import Requirement
from berth_plugins.common import label_advice
from berth_plugins.common.kernels import first_unmet
from berth_plugins.common.node_facts import label_value
from berth_plugins.common.node_matching import NodeRule


class ValuePreference(Args, frozen=True):
    label: Annotated[str, Meta(min_length=1)]
    #: By the label's value. Any other value, or none, scores 0.
    scores: dict[str, int]
    weight: Annotated[int, Meta(ge=1, le=100)] = 1


class NodeLabelArgs(Args, frozen=True):
    present_labels: tuple[str, ...] = ()
    absent_labels: tuple[str, ...] = ()
    present_labels_preference: tuple[str, ...] = ()
    absent_labels_preference: tuple[str, ...] = ()
    value_preferences: tuple[ValuePreference, ...] = ()

    def __post_init__(self) -> None:
        for index, each in enumerate(self.value_preferences):
            for value, score in each.scores.items():
                if not 0 <= score <= MAX_SCORE:
                    problem = f"{score} is not allowed. Use a whole number from 0 to 100."
                    raise FieldError(f"valuePreferences[{index}].scores.{value}", problem)
        for suffix, present, absent in (
            ("", self.present_labels, self.absent_labels),
            ("Preference", self.present_labels_preference, self.absent_labels_preference),
        ):
            for index, label in enumerate(absent):
                if label in present:
                    problem = f"{label!r} is in presentLabels{suffix} too. Keep it in one list."
                    raise FieldError(f"absentLabels{suffix}[{index}]", problem)


class Wishes(NamedTuple):
    present: tuple[str, ...]
    absent: tuple[str, ...]


class NodeLabel(Plugin):
    api_version = 1
    extension_points = {Point.FILTER, Point.SCORE}
    args_type = NodeLabelArgs
    inputs = ()
    args: NodeLabelArgs

    def filter_key(self, pod: Pod) -> Wishes | None:
        wishes = Wishes(self.args.present_labels, self.args.absent_labels)
        return wishes if any(wishes) else None

    def filter_column(self, wishes: Wishes) -> Column:
        return self.cluster.derive(first_unmet, *self._checks(wishes))

    def rejection(self, wishes: Wishes, code: int) -> Status:
        return Status.unresolvable("node(s) didn't have the requested labels")

    def score_key(self, pod: Pod) -> Wishes | None:
        wishes = Wishes(self.args.present_labels_preference, self.args.absent_labels_preference)
        return wishes if any(wishes) or self.args.value_preferences else None

    def score_column(self, wishes: Wishes) -> Column:
        if self.args.value_preferences:
            return self.cluster.per_node(self._weighted_mean)
        return self.cluster.derive(_percent_met, *self._checks(wishes))

    def _weighted_mean(self, node: NodeInfo) -> int:
        """A label that is only wanted present, or absent, has a weight of 1."""
        met = [key in node.labels for key in self.args.present_labels_preference]
        met += [key not in node.labels for key in self.args.absent_labels_preference]
        total, weights = MAX_SCORE * sum(met), len(met)
        for each in self.args.value_preferences:
            value = label_value(node.node, each.label)
            total += 0 if value is None else each.weight * each.scores.get(value, 0)
            weights += each.weight
        return total // weights

    def explain_refusal(
        self, pod: Pod, status: Status, nodes: Sequence[NodeInfo]
    ) -> Iterator[Detail]:
        return label_advice.details(self._rule(), nodes, "the profile")

    def suggest_changes(self, pod: Pod, status: Status, node: NodeInfo) -> Iterator[Suggestion]:
        return label_advice.relabelling(self.cluster, label_advice.unmet(self._rule(), node), node)

    def _rule(self) -> NodeRule:
        present = [Requirement(key, "Exists") for key in self.args.present_labels]
        absent = [Requirement(key, "DoesNotExist") for key in self.args.absent_labels]
        return NodeRule((*present, *absent), None)

    def hints(self) -> Sequence[Hint]:
        return [Hint(NODES, Change.ADDED | Change.LABELS)]

    def _checks(self, wishes: Wishes) -> tuple[list[int], list[Column]]:
        wanted = [1] * len(wishes.present) + [0] * len(wishes.absent)
        return wanted, [self.cluster.label(key) for key in wishes.present + wishes.absent]


@kernel
def _percent_met(params: Ints, store: Ints, columns: Ints, out: Ints) -> None:
    """The share of the columns that are as `params` wants them (1: not zero, 0: zero)."""
    out[:] = 0
    for index in range(columns.size):
        values, wanted = store[columns[index]], params[index] != 0
        for row in range(out.size):
            out[row] += 100 if (values[row] != 0) == wanted else 0
    for row in range(out.size):
        out[row] //= columns.size
