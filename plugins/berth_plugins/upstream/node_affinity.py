"""`nodeSelector` and node affinity, the pod's own and the profile's."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from berth.framework import (
    NODES,
    Args,
    Attempt,
    Breach,
    Change,
    Column,
    Detail,
    Event,
    FieldError,
    Hint,
    Input,
    Node,
    NodeInfo,
    Normalize,
    OnlyNodes,
    Plugin,
    Pod,
    Point,
    Status,
    Suggestion,
)
from berth.framework.objects import NodeAffinityRules, NodeSelectorTerm
from berth_plugins.common import label_advice
from berth_plugins.common.advice import is_tied_to_node
from berth_plugins.common.kernels import first_unmet
from berth_plugins.common.node_matching import NodeRule, matching_weight
from berth_plugins.common.recent_columns import RecentColumns

_ENFORCED = Status.unresolvable("node(s) didn't match scheduler-enforced node affinity")
_POD = Status.unresolvable("node(s) didn't match Pod's node affinity/selector")

Demands = tuple[tuple[NodeRule, Status], ...]
Preferences = tuple[tuple[int, NodeSelectorTerm], ...]


class NodeAffinityArgs(Args, frozen=True):
    added_affinity: NodeAffinityRules = NodeAffinityRules()

    def __post_init__(self) -> None:
        required, preferred = self.added_affinity.required, self.added_affinity.preferred
        for index, term in enumerate(required.node_selector_terms if required else ()):
            where = f"requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms[{index}]"
            _check_term(term, f"addedAffinity.{where}")
        for index, each in enumerate(preferred):
            where = f"preferredDuringSchedulingIgnoredDuringExecution[{index}].preference"
            _check_term(each.preference, f"addedAffinity.{where}")


class NodeAffinity(Plugin):
    api_version = 1
    extension_points = {Point.PRE_FILTER, Point.FILTER, Point.PRE_SCORE, Point.SCORE}
    args_type = NodeAffinityArgs
    inputs = (Input.NODE,)
    normalize = Normalize.PROPORTIONAL
    args: NodeAffinityArgs

    def skips(self, pod: Pod) -> bool:
        return _named_nodes(pod) is None

    def pre_filter(self, attempt: Attempt) -> Status | OnlyNodes | None:
        if (names := _named_nodes(attempt.pod)) is None:
            return None
        return OnlyNodes(names) if names else Status.unresolvable("pod affinity terms conflict")

    def filter_key(self, pod: Pod) -> Demands | None:
        demands: Demands = ()
        if (added := self.args.added_affinity.required) is not None:
            demands += ((NodeRule((), added), _ENFORCED),)
        if (own := NodeRule.of(pod)) is not None:
            demands += ((own, _POD),)
        return demands or None

    def filter_column(self, demands: Demands) -> Column:
        accepted = [rule.column(self.cluster) for rule, _ in demands]
        return self.cluster.derive(first_unmet, [1] * len(accepted), accepted)

    def rejection(self, demands: Demands, code: int) -> Status:
        return demands[code - 1][1]

    def score_key(self, pod: Pod) -> Preferences | None:
        preferred = self.args.added_affinity.preferred
        if pod.spec.affinity is not None:
            preferred += pod.spec.affinity.node_affinity.preferred
        return tuple([(each.weight, each.preference) for each in preferred]) if preferred else None

    def score_column(self, preferences: Preferences) -> Column:
        return matching_weight(self.cluster, preferences)

    def breaches(self, pod: Pod) -> Iterator[Breach]:
        if demands := self.filter_key(pod):
            unmet = self._judged.values(self.filter_column(demands))
            yield Breach("its node selector or required node affinity", True, np.sign(unmet))
        if preferences := self.score_key(pod):
            weights = self._judged.values(self.score_column(preferences))
            yield Breach("its preferred node affinity", False, weights.max() - weights)

    @cached_property
    def _judged(self) -> RecentColumns:
        return self.cluster.shared(RecentColumns)

    def explain_refusal(
        self, pod: Pod, status: Status, nodes: Sequence[NodeInfo]
    ) -> Iterator[Detail]:
        for rule, refusal in self.filter_key(pod) or ():
            yield from label_advice.details(
                rule, nodes, "the pod" if refusal is _POD else "the profile"
            )

    def suggest_changes(self, pod: Pod, status: Status, node: NodeInfo) -> Iterator[Suggestion]:
        if is_tied_to_node(pod):
            return
        for rule, refusal in self.filter_key(pod) or ():
            if refusal is _POD:
                yield from label_advice.relaxing(rule, node)
            yield from label_advice.relabelling(self.cluster, label_advice.unmet(rule, node), node)

    def hints(self) -> Sequence[Hint]:
        return [Hint(NODES, Change.ADDED | Change.LABELS, self._now_matches)]

    def _now_matches(self, pod: Pod, event: Event[Node]) -> bool:
        demands = self.filter_key(pod) or ()
        return event.new is not None and all(rule.accepts(event.new) for rule, _ in demands)


def _named_nodes(pod: Pod) -> frozenset[str] | None:
    """None unless every term names its nodes, as those of a DaemonSet's pods do."""
    affinity = pod.spec.affinity
    required = affinity.node_affinity.required if affinity else None
    if required is None or not required.node_selector_terms:
        return None
    names: set[str] = set()
    for term in required.node_selector_terms:
        pins = [set(each.values) for each in term.match_fields if each.operator == "In"]
        if not pins:
            return None
        names |= set.intersection(*pins)
    return frozenset(names)


def _check_term(term: NodeSelectorTerm, path: str) -> None:
    for index, each in enumerate(term.match_expressions):
        where = f"{path}.matchExpressions[{index}].values"
        if each.operator in ("In", "NotIn") and not each.values:
            raise FieldError(where, f"{each.operator} needs values. List at least one.")
        if each.operator in ("Exists", "DoesNotExist") and each.values:
            raise FieldError(where, f"{each.operator} takes no values. Remove them.")
        if each.operator in ("Gt", "Lt") and not (
            len(each.values) == 1 and each.values[0].lstrip("+-").isdecimal()
        ):
            raise FieldError(where, f'{each.operator} compares numbers. Give one, as in ["4"].')
    for index, each in enumerate(term.match_fields):
        if each.key != "metadata.name" or each.operator not in ("In", "NotIn") or not each.values:
            raise FieldError(
                f"{path}.matchFields[{index}]",
                "only a node's name can be matched. Use metadata.name with In or NotIn.",
            )
