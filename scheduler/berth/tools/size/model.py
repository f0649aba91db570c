"""Turns a survey into the solver's numbers, and the solver's fleets back into nodes."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from math import floor, log

import numpy as np

from berth.inputs.limits import MAX_ADDED_NODES
from berth.state.kernel import Ints
from berth.tools.size.baseline import Baseline, LoadedNode
from berth.tools.size.catalog import zone_of
from berth.tools.size.node_pools import NodePool
from berth.tools.size.rules import Cap, Rules
from berth.tools.size.shop import Shop
from berth.tools.size.solver.problem import DomainCap, FleetLimit, Mask, Problem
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
        self._offerings, present = len(shop.offerings), len(baseline.nodes)
        #: By key, each pod that may need a node.
        self.group_of = {pod.key: group for group in survey.groups for pod in group.pods}
        self.classes = _classes(survey.groups, rules)
        self.class_of = {g: number for number, groups in enumerate(self.classes) for g in groups}
        names = sorted({name for group in self.class_of for name in group.need})
        need = _table(
            [[min(g.need.get(r, 0) for g in c) for r in names] for c in self.classes], names
        )
        # Until they are merged into bins, these are by node of the survey.
        room = _table([[max(0, each[r]) for r in names] for each in survey.room], names)
        residents = np.zeros((len(room), len(self.classes)), np.int64)
        for number, node in enumerate(baseline.nodes.values()):
            for _, pod in node.residents:
                residents[number, self.class_of[self.group_of[pod.key]]] += 1
        demand = np.array([sum(len(g.pods) for g in c) for c in self.classes], np.int64)
        conflicts = self._conflicts(rules)
        empty = np.minimum(
            self._limits(rules, room, need), np.where(conflicts.diagonal(), 1, demand)
        )
        free = np.maximum(room - residents @ need, 0)
        limit = np.minimum(empty, _fitting(free, need)) * (residents @ conflicts.astype(float) == 0)
        price = [
            *(prices.get(name, 0.0) for name in baseline.nodes),
            *(o.price for o in shop.offerings),
        ]
        nodes = [each.node for each in survey.nodes]
        usage = [np.array([p.usage(n, r) for n in nodes], float) for p in pools for r in p.limits]
        keys = sorted({cap.topology_key for cap in rules.caps})
        keys = [key for key in keys if not self._is_per_node(key)]
        alike: dict[Hashable, list[int]] = {n: [n] for n in range(present, len(nodes))}
        for n, node in enumerate(nodes[:present]):
            facts = price[n], node.name in staying, zone_of(node), *map(node.labels.get, keys)
            numbers = room[n], residents[n], empty[n], np.array([each[n] for each in usage])
            alike.setdefault((facts, *(each.tobytes() for each in numbers)), []).append(n)
        self._members = list(alike.values())
        first = np.array([each[0] for each in self._members], np.int64)
        self._first, is_present = first, first < present
        sizes = np.array([len(each) for each in self._members], np.int64)
        most = np.where(is_present, sizes, min(MAX_ADDED_NODES, 2 * demand.sum() + 3))
        most[survey.too_small] = 0
        #: What to tell of each of `problem.limits`.
        self.limit_names: list[str] = []
        #: The same for limits that the present nodes are over already.
        self.exceeded: list[str] = []
        limits = []
        ceilings = [
            (f"NodePool {p.name}'s limit on {r}", n) for p in pools for r, n in p.limits.items()
        ]
        for used, (name, ceiling) in zip(usage, ceilings, strict=True):
            if used[:present].sum() > ceiling:
                most[(used[first] > 0) & ~is_present] = 0
                self.exceeded.append(name)
            else:
                limits.append(FleetLimit(used[first], ceiling))
                self.limit_names.append(name)
        self.problem = Problem(
            demand,
            need,
            conflicts,
            price=np.array(price, float)[first],
            least=sizes * np.array([nodes[n].name in staying for n in first], bool),
            most=most,
            is_present=is_present,
            zones=[zone_of(nodes[n]) for n in first],
            room=free[first],
            residents=residents[first],
            limit=limit[first] * (most > 0)[:, None],
            caps=list(self._domain_caps(rules.caps)),
            limits=limits,
        )
        #: As if no node had residents.
        self.emptied = replace(self.problem, room=room[first], limit=empty[first])
        #: By bin and class, how many pods an empty node has the resources for.
        self.fitting = _fitting(room[first], need)

    def nodes_of(self, of_bin: int, count: int) -> list[LoadedNode]:
        if of_bin < self._offerings:
            return self._shop.nodes(of_bin, count)
        names = (self._survey.nodes[each].name for each in self._members[of_bin][:count])
        return [self._baseline.nodes[name] for name in names]

    def nodes(self, fleet: Ints) -> list[LoadedNode]:
        return [n for each, count in enumerate(fleet.tolist()) for n in self.nodes_of(each, count)]

    def limits_in_the_way(self, fleet: Ints) -> list[str]:
        """Those that leave no room for one more node of some offering."""
        limits = zip(self.problem.limits, self.limit_names, strict=True)
        new = ~self.problem.is_present
        reached = [name for (use, most), name in limits if (use @ fleet + use[new] > most).any()]
        return self.exceeded + reached

    def mask(self, groups: Collection[int]) -> Mask:
        found = (self.class_of[self._survey.groups[each]] for each in groups)
        return np.isin(np.arange(len(self.classes)), list(found))

    def _conflicts(self, rules: Rules) -> Mask:
        conflicts = np.zeros((len(self.classes),) * 2, bool)
        for these, those in rules.conflicts:
            conflicts[np.ix_(self.mask(these), self.mask(those))] = True
        return conflicts | conflicts.T

    def _limits(self, rules: Rules, room: Ints, need: Ints) -> Ints:
        limit = _fitting(room, need)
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
