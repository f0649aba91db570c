"""Where the fewest moves would make room: on one node for a pod, in one domain for a gang."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from berth.framework import Group, Level, NodeInfo, Pod, Subgroup
from berth.framework.objects import Affinity
from berth_plugins.rebalance.planning.draft import Draft
from berth_plugins.rebalance.planning.relocation import weightless
from berth_plugins.rebalance.planning.space import Floats

_MOST_PER_NODE = 16


class Clearing(NamedTuple):
    name: str
    #: Ever larger sets of pods to lift. Counting by requests says that the first is enough.
    tiers: list[list[Pod]]


class _Offer(NamedTuple):
    """Room for one more member on a node."""

    cost: float
    node: NodeInfo
    #: All that must leave for it and the node's earlier offers.
    pods: list[Pod]


class Clearings:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        #: How often a node has been looked at.
        self.looks = 0
        self._offers: dict[tuple[object, ...], list[_Offer]] = {}

    def like(self, pod: Pod) -> set[str]:
        """The UIDs of its replicas. If it has nowhere to go, they have not either."""
        owner = pod.metadata.controller
        return {uid for uid, each in self._draft.pods.items() if each.metadata.controller == owner}

    async def cheapest(
        self, pod: Pod, group: Group | None, stuck: Collection[str]
    ) -> Clearing | None:
        """`stuck` has the names of clearings that have failed, and the UIDs of pods that stay."""
        draft, space = self._draft, self._draft.space
        largest = max(group.members, key=space.bulk) if group else pod
        demand, needed = space.demand(largest), max(group.needed, 1) if group else 1
        rows = await draft.rehearsal.feasible(_unhindered(largest)) & (demand <= space.size.T).all(
            1
        )
        free, domains = space.free(), dict[str, list[NodeInfo]]()
        level, is_for_all = _required(group.tree) if group and group.tree else (None, False)
        for node in map(draft.cluster.node_at, np.flatnonzero(rows).tolist()):
            if level is None or not is_for_all:
                domains.setdefault(group.name if group else node.name, []).append(node)
            elif level.ids.values[node.row]:
                domains.setdefault(f"domain {level.ids.values[node.row]}", []).append(node)
        best: tuple[float, str, list[_Offer]] | None = None
        for name, nodes in sorted(domains.items()):
            if name in stuck:
                continue
            offers, self.looks = [], self.looks + len(nodes)
            for node in nodes:
                offers += self._offers_of(node, demand, free[:, node.row], needed, stuck)
                await draft.rehearsal.give_way()
            taken = _cheapest(offers, needed, None if is_for_all else level)
            # Smaller members may make up for what counting by the largest finds lacking.
            cost = sum(each.cost for each in taken) + 1e6 * (needed - len(taken))
            # With no move needed by requests, something else is in the way: any pod may be.
            cost = cost or 1 + len(self._movable(nodes[0], stuck)) / 1e3
            if taken and (best is None or cost < best[0]):
                best = cost, name, taken
        return best and Clearing(best[1], self._tiers(best[2], domains[best[1]], stuck))

    def _tiers(
        self, taken: list[_Offer], domain: list[NodeInfo], stuck: Collection[str]
    ) -> list[list[Pod]]:
        by_node = {each.node.name: each for each in taken}.values()
        lifted = {pod.uid: pod for each in by_node for pod in each.pods}
        tiers = [list(lifted.values())]
        for nodes in [each.node for each in by_node], domain:
            lifted |= {pod.uid: pod for node in nodes for pod in self._movable(node, stuck)}
            tiers.append(list(lifted.values()))
        return list({len(each): each for each in tiers if each}.values())

    def _movable(self, node: NodeInfo, stuck: Collection[str]) -> list[Pod]:
        draft = self._draft
        return [p for p in draft.occupants(node) if not (p.uid in stuck or draft.why_fixed(p))]

    def _offers_of(
        self, node: NodeInfo, demand: Floats, free: Floats, needed: int, stuck: Collection[str]
    ) -> list[_Offer]:
        draft, pods = self._draft, self._movable(node, stuck)
        most = min(needed, _MOST_PER_NODE)
        key = node.row, most, demand.tobytes(), free.tobytes(), *(each.uid for each in pods)
        if (offers := self._offers.get(key)) is None:
            offers = self._offers[key] = []
            # One that moves anyway can go elsewhere for nothing.
            costs, paid = [0.01 if each.uid in draft.steps else 1 for each in pods], 0.0
            for count in range(1, most + 1):
                lack = np.where(demand > 0, count * demand - free, 0)
                if (cover := draft.space.cheapest_cover(lack, pods, costs)) is None:
                    break
                # Never below the last, so that a node's offers are taken in their order.
                cost = max(cover[0] - paid, offers[-1].cost if offers else 0)
                offers.append(_Offer(cost, node, cover[1]))
                paid = cover[0]
        return offers


def _cheapest(offers: list[_Offer], needed: int, level: Level | None) -> list[_Offer]:
    """With a level that only subgroups require, the domains that are cheapest on the whole."""
    if level is None:
        return sorted(offers, key=lambda each: each.cost)[:needed]
    by_domain: dict[int, list[_Offer]] = {}
    for offer in sorted(offers, key=lambda each: each.cost):
        by_domain.setdefault(int(level.ids.values[offer.node.row]), []).append(offer)
    by_domain.pop(0, None)
    domains = sorted(by_domain.values(), key=lambda some: np.mean([e.cost for e in some[:needed]]))
    return [offer for each in domains for offer in each][:needed]


def _required(tree: Subgroup) -> tuple[Level | None, bool]:
    """The widest level that it requires, and whether all its members share one domain of that."""
    if tree.required is not None:
        return tree.required, True
    return next((each.required for each in _parts(tree) if each.required), None), False


def _parts(tree: Subgroup) -> Iterator[Subgroup]:
    for each in tree.subgroups:
        yield each
        yield from _parts(each)


def _unhindered(pod: Pod) -> Pod:
    """With only the demands that no other pod's leaving can meet."""
    spec, affinity = weightless(pod).spec, pod.spec.affinity
    kept = affinity and Affinity(affinity.node_affinity)
    spec = replace(spec, affinity=kept, topology_spread_constraints=())
    return Pod(replace(pod.metadata, labels={}, annotations={}), spec)
