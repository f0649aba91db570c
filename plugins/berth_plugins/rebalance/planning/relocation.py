"""Finds a pod another node, and makes room by sending others on if none has any."""

from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace

from berth.framework import NodeInfo, Pod
from berth.framework.objects import Resources
from berth_plugins.rebalance.planning.draft import Draft, Options
from berth_plugins.rebalance.planning.space import Flags
from berth_plugins.rebalance.workloads import workload_of

#: Given a lifted pod and the rows that it may take, of which there is at least one.
Pick = Callable[[Pod, Options, Flags], Awaitable[int]]

_NODES_TRIED = 12
# For one pod, and for a whole plan.
_CHAIN_LENGTH, _ALL_CHAINS = 60, 2500
# A pod that moves anyway costs 1 to send on, and 1 more for each time that it has found no room.
_EXTRA_MOVE = 6.0


@dataclass
class Relocation:
    """An ejection chain: a pod with no room displaces others, the easiest to place first."""

    draft: Draft
    pick: Pick
    #: By row, the nodes that may get pods.
    among: Flags
    #: Whether a soft rule may get worse.
    may_harm: bool = False
    #: By UID, the pods that move only to make room for others.
    extras: dict[str, Pod] = field(default_factory=dict)
    _ejections: int = 0
    _failures: Counter[str] = field(default_factory=Counter)

    async def move(self, pod: Pod, reason: str, purpose: str, most_extras: int = 0) -> bool:
        """Close its node first. If this fails, nothing has changed."""
        draft, checkpoint = self.draft, self.draft.transaction.checkpoint()
        homeless, earlier = [(pod, draft.lift(pod), reason)], len(self._moved_extras())
        self._failures.clear()
        while homeless:
            pod, left, reason = homeless.pop()
            options = await draft.options(pod, left)
            if (rows := self._allowed(pod, options)).any():
                node = draft.cluster.node_at(await self.pick(pod, options, rows))
                draft.put(pod, node, reason, purpose)
                continue
            self._failures[pod.uid] += 1
            spare = most_extras + earlier - len(self._moved_extras())
            spare -= sum(each[0].uid not in draft.steps for each in homeless)
            waiting = [pod, *(each[0] for each in homeless)]
            if (found := await self._make_room(pod, left, waiting, spare)) is None:
                draft.transaction.rollback(checkpoint)
                return False
            node, displaced = found
            for each in sorted(displaced, key=draft.space.bulk):
                step = draft.steps.get(each.uid)
                if step is None:
                    self.extras[each.uid] = each
                homeless.append(
                    (each, node, step.reason if step else f"to make room for {pod.key}")
                )
            draft.put(pod, node, reason, purpose)
        return True

    async def spare_extras(self) -> None:
        """Put back those whose room nobody has taken in the end."""
        draft = self.draft
        for pod in self._moved_extras():
            checkpoint, home = (
                draft.transaction.checkpoint(),
                draft.cluster.nodes[pod.spec.node_name],
            )
            if (await draft.options(pod, draft.lift(pod))).harmless[home.row]:
                draft.put(pod, home)
            else:
                draft.transaction.rollback(checkpoint)

    def _moved_extras(self) -> list[Pod]:
        """Those of a node that is being emptied by now would have moved in any case."""
        draft, nodes = self.draft, self.draft.cluster.nodes
        return [
            pod
            for uid, pod in self.extras.items()
            if uid in draft.steps and draft.is_open[nodes[pod.spec.node_name].row]
        ]

    def _allowed(self, pod: Pod, options: Options) -> Flags:
        """An extra may not wait for another extra's room, or two could wait for each other."""
        rows = (options.fits if self.may_harm else options.harmless) & self.among
        nodes = self.draft.cluster.nodes
        if self.draft.is_open[nodes[home := pod.spec.node_name].row]:
            givers = {each.spec.node_name for each in self._moved_extras()} - {home}
            rows[[nodes[name].row for name in givers]] = False
        return rows

    async def _make_room(
        self, pod: Pod, left: NodeInfo, waiting: list[Pod], spare: int
    ) -> tuple[NodeInfo, list[Pod]] | None:
        """A node that will take the pod, and those that have been lifted off it for that."""
        draft, space = self.draft, self.draft.space
        self._ejections += 1
        if self._failures.total() > _CHAIN_LENGTH or self._ejections > _ALL_CHAINS:
            return None
        successor = draft.successor(pod)
        rows = self._allowed(pod, await draft.options(pod, left, weightless(successor)))
        lacks = space.demand(successor)[:, None] - space.free()
        rows &= (lacks > 0).any(axis=0)
        nearest = np.flatnonzero(rows)[np.argsort(space.weights @ lacks[:, rows].clip(0))]
        # Two lifted replicas would make their spread look better than it ever is.
        busy = set(map(workload_of, waiting))
        takers = {draft.steps[each.uid].to for each in self._moved_extras()}
        is_extra = draft.is_open[draft.cluster.nodes[pod.spec.node_name].row]
        covers = []
        for node in map(draft.cluster.node_at, nearest[:_NODES_TRIED].tolist()):
            may_give = spare > 0 and not is_extra and node.name not in takers
            pods = {
                workload_of(each): each
                for each in sorted(draft.occupants(node), key=lambda each: each.uid in draft.steps)
                if each.uid in draft.steps or (may_give and not draft.why_fixed(each))
            }
            choice = [each for workload, each in pods.items() if workload not in busy]
            cover = space.cheapest_cover(lacks[:, node.row], choice, [*map(self._cost, choice)])
            if cover and sum(each.uid not in draft.steps for each in cover[1]) <= max(spare, 0):
                covers.append((cover[0], node.row, cover[1]))
        for _, row, displaced in sorted(covers, key=lambda each: each[:2])[:3]:
            checkpoint = draft.transaction.checkpoint()
            for each in displaced:
                draft.lift(each)
            if self._allowed(pod, await draft.options(pod, left))[row]:
                return draft.cluster.node_at(row), displaced
            draft.transaction.rollback(checkpoint)
        return None

    def _cost(self, pod: Pod) -> float:
        return self._failures[pod.uid] + (1 if pod.uid in self.draft.steps else _EXTRA_MOVE)


def weightless(pod: Pod) -> Pod:
    """With no requests, and no ports."""
    spec = replace(pod.spec, containers=(), init_containers=(), overhead={}, resources=Resources())
    return Pod(pod.metadata, spec)


def by_score(draft: Draft) -> Pick:
    """The least harm, and then the node that Berth would choose."""

    async def pick(pod: Pod, options: Options, rows: Flags) -> int:
        rows = rows & (options.harm == options.harm[rows].min())
        scores = await draft.rehearsal.scores(draft.successor(pod))
        return int(np.flatnonzero(rows)[scores[rows].argmax()])

    return pick


def by_best_fit(draft: Draft) -> Pick:
    """The least harm, and then the tightest fit, so that large gaps stay whole."""

    async def pick(pod: Pod, options: Options, rows: Flags) -> int:
        rows = rows & (options.harm == options.harm[rows].min())
        return int(np.where(rows, draft.space.slack(draft.successor(pod)), np.inf).argmin())

    return pick
