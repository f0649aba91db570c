"""Turns a survey into the solver's numbers, and the solver's fleets back into nodes."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from math import floor, log

import numpy as np

from berth.inputs.limits import MAX_ADDED_NODES
from berth.inputs.node_selection import INSTANCE_TYPE
from berth.model.node import Node
from berth.state.kernel import Ints
from berth.tools.size.baseline import Baseline, LoadedNode
from berth.tools.size.catalog import is_spot, zone_of
from berth.tools.size.node_pools import NodePool
from berth.tools.size.rules import Cap, Rules
from berth.tools.size.shop import Shop
from berth.tools.size.solver.problem import DomainCap, FleetLimit, Floats, Mask, Problem
from berth.tools.size.survey import UNLIMITED, Replicas, Survey

# With more classes than this, pods within each ratio in turn count as the smallest among them.
_MAX_CLASSES, _RATIOS = 400, (1.0, 1.02, 1.05, 1.1, 1.25, 1.5)


class Model:
    """The offerings are the first bins, in the shop's order."""

    def __init__(
        self,
        baseline: Baseline,
        shop: Shop,
        survey: Survey,
        rules: Rules,
        prices: Mapping[str, float],
        staying: Collection[str],
        pools: Sequence[NodePool],
    ) -> None:
        self._baseline, self._shop, self._survey, self.rules = baseline, shop, survey, rules
        self._offerings, self._present = len(shop.offerings), len(baseline.nodes)
        self._refusals: dict[Replicas, str] = {}
        #: By key, each pod that may need a node.
        self.group_of = {pod.key: group for group in survey.groups for pod in group.pods}
        self.classes = _classes(survey.groups, rules)
        self.class_of = {g: number for number, groups in enumerate(self.classes) for g in groups}
        demand = np.array([sum(len(g.pods) for g in each) for each in self.classes], np.int64)
        conflicts, (need, room) = self._conflicts(rules), self._resources()

        # These are by node of the survey, until like nodes are merged into bins.
        residents = self._residents()
        empty = self._limits(rules, room, need, np.where(conflicts.diagonal(), 1, demand))
        free = np.maximum(room - residents @ need, 0)
        limit = np.minimum(empty, _fitting(free, need)) * (residents @ conflicts.astype(float) == 0)
        price = np.array(
            [*(prices.get(n, 0.0) for n in baseline.nodes), *(o.price for o in shop.offerings)]
        )
        stays = np.array([each.name in staying for each in survey.nodes], bool)
        has_new_daemon = [
            any(p.key in baseline.tied for p in n.pods.values()) for n in survey.nodes
        ]
        is_crowded = (residents @ need > room).any(axis=1) & np.array(has_new_daemon, bool) & ~stays
        #: The present nodes whose pods leave no room for a daemon that is pending. They must go.
        self.crowded = [survey.nodes[each].name for each in np.flatnonzero(is_crowded)]
        ceilings = {
            f"NodePool {pool.name}'s limit on {resource}": FleetLimit(
                np.array([pool.usage(each.node, resource) for each in survey.nodes], float), most
            )
            for pool in pools
            for resource, most in pool.limits.items()
        }
        usage = (each.usage for each in ceilings.values())
        figures = np.column_stack([price, stays, is_crowded, room, residents, empty, *usage])
        self._members = self._bins(figures)
        self._first = first = np.array([each[0] for each in self._members], np.int64)

        sizes, is_present = np.array([*map(len, self._members)], np.int64), first < self._present
        most = np.where(is_present, sizes, min(MAX_ADDED_NODES, 2 * demand.sum() + 3))
        most[survey.too_small] = most[is_crowded[first]] = 0
        #: The limits that the present nodes are over already.
        self.exceeded = [
            n for n, (use, top) in ceilings.items() if use[: self._present].sum() > top
        ]
        for name in self.exceeded:
            most[(ceilings.pop(name).usage[first] > 0) & ~is_present] = 0
        self._limit_names = list(ceilings)
        self.problem = Problem(
            demand,
            need,
            conflicts,
            price=price[first],
            least=sizes * stays[first],
            most=most,
            is_present=is_present,
            zones=[zone_of(survey.nodes[each].node) for each in first],
            room=free[first],
            residents=residents[first],
            limit=limit[first] * (most > 0)[:, None],
            caps=list(self._domain_caps(rules.caps)),
            limits=[FleetLimit(use[first], top) for use, top in ceilings.values()],
        )
        #: As if no node had residents.
        self.emptied = replace(self.problem, room=room[first], limit=empty[first])
        #: By bin and class, how many pods an empty node has the resources for.
        self.fitting = _fitting(room[first], need)
        #: Each an offering, and a bin of present nodes that would do as well were they empty.
        self.equals = list(self._equals())

    def nodes_of(self, of_bin: int, count: int) -> list[LoadedNode]:
        if of_bin < self._offerings:
            return self._shop.nodes(of_bin, count)
        names = (self._survey.nodes[each].name for each in self._members[of_bin][:count])
        return [self._baseline.nodes[name] for name in names]

    def nodes(self, fleet: Ints) -> list[LoadedNode]:
        return [n for each, count in enumerate(fleet.tolist()) for n in self.nodes_of(each, count)]

    def unreplaced(self, fleet: Ints) -> Ints:
        """With the present nodes that it removes in place of the equals that it buys."""
        fleet = fleet.copy()
        for offering, present in self.equals:
            count = min(fleet[offering], self.problem.most[present] - fleet[present])
            fleet[offering] -= count
            fleet[present] += count
        return fleet

    def limits_in_the_way(self, fleet: Ints) -> list[str]:
        """Those that leave no room for one more node of some offering."""
        limits = zip(self.problem.limits, self._limit_names, strict=True)
        new = ~self.problem.is_present
        reached = [name for (use, most), name in limits if (use @ fleet + use[new] > most).any()]
        return self.exceeded + reached

    async def why_no_offering(self, group: Replicas) -> str:
        """A sentence to append. Empty if an offering could take its pods, or there is none."""
        if not self._offerings or group.fits[self._present :].any():
            return ""
        if group not in self._refusals:
            reason = await self._survey.why_not(group.pods[0], without=self._baseline.nodes)
            self._refusals[group] = f" No offering could take it: {reason}"
        return self._refusals[group]

    def mask(self, groups: Collection[int]) -> Mask:
        found = (self.class_of[self._survey.groups[each]] for each in groups)
        return np.isin(np.arange(len(self.classes)), list(found))

    def _equals(self) -> Iterator[tuple[int, int]]:
        problem, limit = self.problem, self.emptied.limit
        offerings: dict[Hashable, list[int]] = defaultdict(list)
        # The emptiest are the likeliest to do in place of a new one.
        order = np.lexsort((problem.residents.sum(axis=1), problem.is_present))
        for each in order[problem.most[order] > problem.least[order]].tolist():
            alike = offerings[_make(self._survey.nodes[self._first[each]].node)]
            if not problem.is_present[each]:
                alike.append(each)
                continue
            for other in alike:
                if (
                    problem.price[each] <= problem.price[other]
                    and (limit[each] >= limit[other]).all()
                ):
                    yield other, each

    def _resources(self) -> tuple[Ints, Ints]:
        """What each class needs, and what each node has."""
        names = sorted({name for group in self.class_of for name in group.need})
        need = [[min(g.need.get(name, 0) for g in each) for name in names] for each in self.classes]
        room = [[max(0, each[name]) for name in names] for each in self._survey.room]
        return _table(need, names), _table(room, names)

    def _residents(self) -> Ints:
        counts = np.zeros((len(self._survey.nodes), len(self.classes)), np.int64)
        for number, node in enumerate(self._baseline.nodes.values()):
            for _, pod in node.residents:
                counts[number, self.class_of[self.group_of[pod.key]]] += 1
        return counts

    def _bins(self, figures: Floats) -> list[list[int]]:
        """Each offering, and then the present nodes that have the same figures and domains."""
        keys = [
            k for k in sorted({c.topology_key for c in self.rules.caps}) if not self._is_per_node(k)
        ]
        alike = defaultdict(list)
        for number, each in enumerate(self._survey.nodes[: self._present]):
            domains = _make(each.node), *map(each.labels.get, keys)
            alike[domains, figures[number].tobytes()].append(number)
        return [*([each] for each in range(self._present, len(figures))), *alike.values()]

    def _conflicts(self, rules: Rules) -> Mask:
        conflicts = np.zeros((len(self.classes),) * 2, bool)
        for these, those in rules.conflicts:
            conflicts[np.ix_(self.mask(these), self.mask(those))] = True
        return conflicts | conflicts.T

    def _limits(self, rules: Rules, room: Ints, need: Ints, most: Ints) -> Ints:
        limit = np.minimum(_fitting(room, need), most)
        for number, groups in enumerate(self.classes):
            limit[:, number] *= groups[0].fits
            if groups[0].most is not None:
                limit[:, number] = np.minimum(limit[:, number], groups[0].most)
        for cap in rules.caps:
            labelled = np.array([cap.topology_key in each.labels for each in self._survey.nodes])
            block = np.ix_(labelled, self.mask(cap.groups))
            limit[block] = np.minimum(limit[block], cap.most)
        return limit

    def _is_per_node(self, key: str) -> bool:
        samples = (each.node for each in self._shop.samples)
        return not self._shop.samples or any(each.labels.get(key) == each.name for each in samples)

    def _domain_caps(self, caps: Sequence[Cap]) -> Iterator[DomainCap]:
        for groups, key, most in caps:
            if groups and not self._is_per_node(key):
                values = np.array([self._survey.nodes[n].labels.get(key, "") for n in self._first])
                for value in sorted(set(values) - {""}):
                    yield DomainCap(self.mask(groups), values == value, most)


def _make(node: Node) -> Hashable:
    spec = node.spec
    kind = node.labels.get(INSTANCE_TYPE) or frozenset(node.allocatable.items())
    return kind, zone_of(node), is_spot(node), spec.taints, spec.unschedulable


def _classes(groups: list[Replicas], rules: Rules) -> list[list[Replicas]]:
    """Groups that the solver cannot tell apart."""
    roles = defaultdict(list)
    sets = [*(s for each in rules.conflicts for s in each), *(c.groups for c in rules.caps)]
    for number, members in enumerate(
        [*sets, *(s for t in rules.ties for s in (t.groups, t.partners or frozenset()))]
    ):
        for member in members:
            roles[groups[member]].append(number)
    classes: dict[Hashable, list[Replicas]] = {}
    for ratio in _RATIOS:
        classes = defaultdict(list)
        for group in groups:
            size = frozenset(
                (name, amount if ratio == 1 else floor(log(amount, ratio)))
                for name, amount in group.need.items()
            )
            # Another group's devices may be of another kind, so its count says nothing of these.
            own = None if group.most is None or group.most.min() == UNLIMITED else group
            classes[size, group.fits.tobytes(), tuple(roles[group]), own].append(group)
        if len(classes) <= _MAX_CLASSES + len(set(map(tuple, roles.values()))):
            break
    return list(classes.values())


def _table(rows: list[list[int]], columns: Sequence[str]) -> Ints:
    return np.array(rows, np.int64).reshape(len(rows), len(columns))


def _fitting(room: Ints, need: Ints) -> Ints:
    """By node and class."""
    most = np.full((len(room), len(need)), UNLIMITED)
    for has, wants in zip(room.T, need.T, strict=True):
        most = np.where(wants > 0, np.minimum(most, has[:, None] // np.maximum(wants, 1)), most)
    return most
