"""PodTopologySpread."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from msgspec import Struct

from berth.framework import (
    NODES,
    PODS,
    Breach,
    Change,
    Column,
    Context,
    Detail,
    Event,
    Hint,
    Input,
    NodeInfo,
    Plugin,
    Pod,
    PodSelector,
    Point,
    Status,
    Suggestion,
)
from berth.framework.objects import Selector, SpreadConstraint, Toleration, equal_to, matches
from berth_plugins.common.kernels import first_unmet
from berth_plugins.common.node_keys import NodeKeys
from berth_plugins.common.node_matching import NodeRule
from berth_plugins.common.owners import OWNER_RESOURCES, Controller, Owners, controller_of
from berth_plugins.common.recent_columns import RecentColumns
from berth_plugins.common.taints import REPELLING, untolerated_column
from berth_plugins.upstream.topology_spread import kernels
from berth_plugins.upstream.topology_spread.advice import Skew
from berth_plugins.upstream.topology_spread.args import (
    HOSTNAME,
    SYSTEM_DEFAULTS,
    PodTopologySpreadArgs,
)
from berth_plugins.upstream.topology_spread.excess import excess_with_one_more

_REASON = "node(s) didn't match pod topology spread constraints"
_FEW = 8


class Spread(Struct, frozen=True):
    """A pod's hard constraints or its soft ones, and what they are read against."""

    constraints: tuple[SpreadConstraint, ...]
    are_defaults: bool
    namespace: str
    labels: tuple[tuple[str, str], ...]
    controller: Controller | None
    node_rule: NodeRule | None
    tolerations: tuple[Toleration, ...]


class PodTopologySpread(Plugin):
    api_version = 1
    extension_points = {Point.PRE_FILTER, Point.FILTER, Point.PRE_SCORE, Point.SCORE}
    args_type = PodTopologySpreadArgs
    watches = OWNER_RESOURCES
    inputs = (Input.NODE, *OWNER_RESOURCES)

    def __init__(self, args: PodTopologySpreadArgs, context: Context) -> None:
        super().__init__(args, context)
        self._system_defaults = args.defaulting_type == "System"
        defaults = SYSTEM_DEFAULTS if self._system_defaults else args.default_constraints
        self._defaults = {
            when: _only(defaults, when) for when in ("DoNotSchedule", "ScheduleAnyway")
        }
        self._owners = self.cluster.shared(Owners)
        self._node_keys = self.cluster.shared(NodeKeys)

    def observe(self, event: Event[Any]) -> None:
        self._owners.observe(event)

    def filter_key(self, pod: Pod) -> Spread | None:
        return self._spread(pod, "DoNotSchedule")

    def score_key(self, pod: Pod) -> Spread | None:
        return self._spread(pod, "ScheduleAnyway")

    def filter_column(self, spread: Spread) -> Column | None:
        allowed: list[int] = []
        columns: list[Column] = []
        labels = dict(spread.labels)
        for constraint, selector, (counts, domains, excluded) in self._columns(spread):
            leads = self.cluster.derive(
                kernels.lead, [constraint.min_domains], [counts, domains, excluded]
            )
            counts_itself = selector is not None and matches(selector, labels)
            allowed.append(constraint.max_skew - counts_itself)
            columns += (domains, leads)
        return self.cluster.derive(kernels.check_skew, allowed, columns) if columns else None

    def rejection(self, spread: Spread, code: int) -> Status:
        if code == kernels.UNLABELLED:
            return Status.unresolvable(f"{_REASON} (missing required label)")
        return Status.unschedulable(_REASON)

    def score_column(self, spread: Spread) -> Column | None:
        cluster = self.cluster
        # The system's defaults must also work in a cluster that has no zones.
        all_keys = not (spread.are_defaults and self._system_defaults)
        params: list[int] = []
        columns: list[Column] = []
        for constraint, _, its_columns in self._columns(spread, all_keys=all_keys):
            blank = cluster.label(constraint.topology_key).ids.get("", 0)
            params += (constraint.max_skew, constraint.topology_key == HOSTNAME, blank)
            columns += its_columns
        if not columns:
            return None
        unranked = self._lacking(self._keys_needed(spread) if all_keys else [])
        return cluster.derive(
            kernels.crowding_score, params, [cluster.feasible, unranked, *columns]
        )

    def breaches(self, pod: Pod) -> Iterator[Breach]:
        """The system's defaults are nobody's wish, so they are not judged."""
        if self._system_defaults and not pod.spec.topology_spread_constraints:
            return
        values = self.cluster.shared(RecentColumns).values
        for spread in filter(None, (self.filter_key(pod), self.score_key(pod))):
            for constraint, selector, columns in self._columns(spread):
                if selector and matches(selector, pod.labels):
                    counts, domains, excluded = map(values, columns)
                    yield Breach(
                        f"its spread over {constraint.topology_key}",
                        constraint.when_unsatisfiable == "DoNotSchedule",
                        excess_with_one_more(constraint, counts, domains * (excluded == 0)),
                    )

    def explain_refusal(
        self, pod: Pod, status: Status, nodes: Sequence[NodeInfo]
    ) -> Iterator[Detail]:
        for skew in self._skews(pod):
            yield from skew.details(nodes)

    def suggest_changes(self, pod: Pod, status: Status, node: NodeInfo) -> Iterator[Suggestion]:
        for skew in self._skews(pod):
            yield from skew.changes(pod, node)

    def _skews(self, pod: Pod) -> Iterator[Skew]:
        if (spread := self.filter_key(pod)) is None:
            return
        for constraint, selector, columns in self._columns(spread):
            counts_itself = selector is not None and matches(selector, pod.labels)
            yield Skew(self.cluster, constraint, columns, counts_itself)

    def hints(self) -> Sequence[Hint]:
        counted = Change.ADDED | Change.DELETED | Change.LABELS | Change.TERMINATING
        return [
            Hint(PODS, counted, self._changes_a_count),
            Hint(NODES, Change.ADDED | Change.DELETED | Change.LABELS | Change.TAINTS),
            *(Hint(resource, check=_uses_defaults) for resource in OWNER_RESOURCES),
        ]

    def _spread(self, pod: Pod, when: str) -> Spread | None:
        own = pod.spec.topology_spread_constraints
        constraints = _only(own, when) if own else self._defaults[when]
        if not constraints:
            return None
        return Spread(
            constraints,
            not own,
            pod.metadata.namespace,
            pod.label_pairs,
            None if own else controller_of(pod),
            NodeRule.of(pod),
            pod.spec.tolerations,
        )

    def _selectors(self, spread: Spread) -> list[tuple[SpreadConstraint, Selector | None]]:
        """Each constraint that applies, with its selector or None for one that matches nothing."""
        if spread.are_defaults:
            shared = self._owners.selector(spread.namespace, spread.labels, spread.controller)
            return [(each, shared) for each in spread.constraints if shared]
        found: list[tuple[SpreadConstraint, Selector | None]] = []
        labels = dict(spread.labels)
        for each in self._deciding(spread):
            own_values = {key: labels[key] for key in each.match_label_keys if key in labels}
            selector = each.label_selector
            found.append((each, selector.requirements + equal_to(own_values) if selector else None))
        return found

    def _deciding(self, spread: Spread) -> Sequence[SpreadConstraint]:
        """One key that no node has rules out every node, so the other constraints do not matter."""
        if len(spread.constraints) <= _FEW:
            return spread.constraints
        known = self._node_keys.labels
        absent = (each for each in spread.constraints if each.topology_key not in known)
        return list(islice(absent, _FEW)) or spread.constraints

    def _columns(
        self, spread: Spread, *, all_keys: bool = True
    ) -> Iterator[tuple[SpreadConstraint, Selector | None, tuple[Column, Column, Column]]]:
        """For each constraint: matching pods, domains, and 0 for the nodes whose pods count."""
        cluster = self.cluster
        lacking: dict[tuple[str, str], Column] = {}
        for constraint, selector in self._selectors(spread):
            policies = constraint.node_affinity_policy, constraint.node_taints_policy
            if policies not in lacking:
                needed = self._keys_needed(spread) if all_keys else []
                if policies[0] == "Honor" and spread.node_rule is not None:
                    needed.append(spread.node_rule.column(cluster))
                taints = None
                if policies[1] == "Honor":
                    taints = untolerated_column(cluster, spread.tolerations, REPELLING)
                lacking[policies] = self._lacking(needed, taints)
            # Unlike other selectors, an empty one counts no pod here.
            counts = cluster.zeros
            if selector:
                namespaces = frozenset([spread.namespace])
                counts = cluster.count(PodSelector(namespaces, selector, include_terminating=False))
            domains = cluster.label(constraint.topology_key)
            yield constraint, selector, (counts, domains, lacking[policies])

    def _keys_needed(self, spread: Spread) -> list[Column]:
        return [self.cluster.label(each.topology_key) for each in self._deciding(spread)]

    def _lacking(self, needed: list[Column], unwanted: Column | None = None) -> Column:
        columns = [*needed, unwanted or self.cluster.zeros]
        return self.cluster.derive(first_unmet, [1] * len(needed) + [0], columns)

    def _changes_a_count(self, pod: Pod, event: Event[Pod]) -> bool:
        spread = self.filter_key(pod)
        if spread is None or event.versions[0].namespace != spread.namespace:
            return False
        return any(
            selector and matches(selector, other.labels)
            for _, selector in self._selectors(spread)
            for other in event.versions
        )


def _only(constraints: tuple[SpreadConstraint, ...], when: str) -> tuple[SpreadConstraint, ...]:
    return tuple([each for each in constraints if each.when_unsatisfiable == when])


def _uses_defaults(pod: Pod, event: Event[Any]) -> bool:
    same_namespace: bool = event.versions[0].namespace == pod.namespace
    return same_namespace and not pod.spec.topology_spread_constraints
