"""Finds a pod another node, and makes room by sending others on if none has any."""

from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from random import Random
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from berth.framework import NodeInfo, Pod
from berth.framework.objects import Resources
from berth_plugins.rebalance.planning.draft import Draft, Options
from berth_plugins.rebalance.planning.space import Flags, Floats

#: Given a lifted pod and the rows that it may take, of which there is at least one.
Pick = Callable[[Pod, Options, Flags], Awaitable[int]]

_NODES_TRIED = 16
# How many ejections may lead nowhere: in a large cluster fewer, as each costs more and gains less.
# A count bounds the time, and keeps the result the same on every machine.
_MOST_IN_VAIN, _MOST_IN_VAIN_TIMES_NODES = 3000, 400_000
# A pod that moves anyway costs 1 to send on, and 1 more for each time that it has found no room.
_EXTRA_MOVE = 4


class Effort(NamedTuple):
    #: How many pods may move only to make room.
    extras: int
    #: How often pods may be displaced.
    ejections: int


class _Homeless(NamedTuple):
    pod: Pod
    left: NodeInfo
    reason: str


@dataclass
class Relocation:
    """An ejection chain: a pod with no room displaces others, the easiest to place first.

    A pod that would have stayed, and is displaced, is an extra.
    """

    draft: Draft
    pick: Pick
    #: By row, the nodes that may get pods.
    among: Flags
    #: Whether a soft rule may get worse.
    may_harm: bool = False
    #: Whether a node has been passed over for that reason.
    has_held_back: bool = False
    _displaced: dict[str, Pod] = field(default_factory=dict)
    _failures: Counter[str] = field(default_factory=Counter)
    _random: Random = field(default_factory=lambda: Random(0))

    def __post_init__(self) -> None:
        self._free_at_first = self.draft.space.free()
        self._patience = min(_MOST_IN_VAIN, _MOST_IN_VAIN_TIMES_NODES // len(self.among))

    async def move(self, pod: Pod, reason: str, purpose: str, effort: Effort) -> bool:
        """Close its node first. If this fails, nothing has changed."""
        draft, checkpoint = self.draft, self.draft.transaction.checkpoint()
        homeless, most = [_Homeless(pod, draft.lift(pod), reason)], len(draft.steps) + effort.extras
        most += pod.uid not in draft.steps
        self._failures.clear()
        while homeless:
            pod, left, reason = homeless[-1]
            options = await draft.options(pod, left)
            if (rows := self._allowed(pod, options)).any():
                home = draft.cluster.nodes[pod.spec.node_name]
                row = home.row if rows[home.row] else await self.pick(pod, options, rows)
                draft.put(homeless.pop().pod, draft.cluster.node_at(row), reason, purpose)
                continue
            self._failures[pod.uid] += 1
            spare = most - len(draft.steps) - sum(e.pod.uid not in draft.steps for e in homeless)
            has_time = self._failures.total() <= min(effort.ejections, self._patience)
            if not (has_time and (found := await self._make_room(homeless, spare))):
                draft.transaction.rollback(checkpoint)
                self._patience -= self._failures.total() - 1
                return False
            node, displaced = found
            draft.put(homeless.pop().pod, node, reason, purpose)
            for each in displaced:
                step = draft.steps.get(each.uid)
                if step is None:
                    self._displaced[each.uid] = each
                why = step.reason if step else f"to make room for {pod.key}"
                homeless.append(_Homeless(each, node, why))
            homeless.sort(key=lambda each: draft.space.bulk(each.pod))
        return True

    async def has_a_chance(self, pod: Pod) -> bool:
        """Whether any node would do if it had room."""
        draft, checkpoint = self.draft, self.draft.transaction.checkpoint()
        options = await draft.options(pod, draft.lift(pod), weightless(draft.successor(pod)))
        draft.transaction.rollback(checkpoint)
        return bool(self._allowed(pod, options).any())

    async def spare_extras(self) -> None:
        """Put back each extra whose room can be had again with no further extra."""
        draft, self._patience = self.draft, max(self._patience, _MOST_IN_VAIN // 10)
        for pod in sorted(self._extras(), key=draft.space.bulk):
            if pod.uid not in draft.steps:
                continue
            checkpoint, home = (
                draft.transaction.checkpoint(),
                draft.cluster.nodes[pod.spec.node_name],
            )
            left = draft.lift(pod)
            guests = [each for each in draft.occupants(home) if each.uid in draft.steps]
            lack = draft.space.demand(pod) - draft.space.free()[:, home.row]
            guests = (draft.space.cheapest_cover(lack, guests, [1] * len(guests)) or (0, []))[1]
            if not await self._return_home(pod, left, guests):
                draft.transaction.rollback(checkpoint)

    async def _return_home(self, pod: Pod, left: NodeInfo, guests: list[Pod]) -> bool:
        draft, home = self.draft, self.draft.cluster.nodes[pod.spec.node_name]
        checkpoint = draft.transaction.checkpoint()
        for each in guests:
            draft.lift(each)
        if not (await draft.options(pod, left)).harmless[home.row]:
            return False
        draft.transaction.rollback(checkpoint)
        draft.put(pod, home)
        for each in guests:
            step = draft.steps.get(each.uid)
            if step and not await self.move(each, step.reason, step.purpose, Effort(0, 15)):
                return False
        return bool((draft.space.free()[:, home.row] >= 0).all())

    def _is_extra(self, pod: Pod) -> bool:
        """One whose node is being emptied by now would have moved in any case."""
        return bool(self.draft.is_open[self.draft.cluster.nodes[pod.spec.node_name].row])

    def _extras(self) -> list[Pod]:
        steps = self.draft.steps
        return [pod for uid, pod in self._displaced.items() if uid in steps and self._is_extra(pod)]

    def _allowed(self, pod: Pod, options: Options) -> Flags:
        """Extras go first. So that they cannot wait for each other, one may take a node that
        waits for its own only if that has room for it from the start."""
        draft, nodes = self.draft, self.draft.cluster.nodes
        rows: Flags = (options.fits if self.may_harm else options.harmless) & self.among
        self.has_held_back |= bool((options.fits & self.among & ~rows).any())
        if not self._is_extra(pod):
            return rows
        senders, arrivals = defaultdict(list), defaultdict[str, Floats | int](int)
        for each in self._extras():
            if each is not pod:
                senders[to := draft.steps[each.uid].to].append(each.spec.node_name)
                arrivals[to] += draft.space.demand(each)
        waiting = [home := pod.spec.node_name]
        for name in waiting:
            waiting += (each for each in dict.fromkeys(senders[name]) if each not in waiting)
        for name in waiting:
            row, asked = nodes[name].row, arrivals[name] + draft.space.demand(pod)
            rows[row] &= name == home or (asked <= self._free_at_first[:, row]).all()
        return rows

    async def _make_room(
        self, homeless: list[_Homeless], spare: int
    ) -> tuple[NodeInfo, list[Pod]] | None:
        """A node that will take the last of them, and the pods that were lifted off it for that."""
        draft, space, (pod, left, _) = self.draft, self.draft.space, homeless[-1]
        successor = draft.successor(pod)
        rows = self._allowed(pod, await draft.options(pod, left, weightless(successor)))
        lacks = space.demand(successor)[:, None] - space.free()
        rows &= lacks.max(axis=0) > 0
        nearest = np.flatnonzero(rows)[np.argsort(space.weights @ lacks[:, rows].clip(0))].tolist()
        near, far = nearest[: _NODES_TRIED // 2], nearest[_NODES_TRIED // 2 :]
        # Two lifted replicas would make their spread look better than it ever is.
        busy = {draft.workload(each.pod) for each in homeless}
        covers = []
        for row in near + self._random.sample(far, min(len(far), _NODES_TRIED // 2)):
            pods = {
                draft.workload(each): each
                for each in sorted(draft.occupants(draft.cluster.node_at(row)), key=self._cost)[
                    ::-1
                ]
                if each.uid in draft.steps or (spare > 0 and not draft.why_fixed(each))
            }
            choice = [each for workload, each in pods.items() if workload not in busy]
            cover = space.cheapest_cover(lacks[:, row], choice, [*map(self._cost, choice)])
            if cover and sum(each.uid not in draft.steps for each in cover[1]) <= max(spare, 0):
                covers.append((cover[0] + self._random.random() * 0.01, row, cover[1]))
        for _, row, displaced in sorted(covers, key=lambda each: each[:2])[:3]:
            checkpoint = draft.transaction.checkpoint()
            for each in displaced:
                draft.lift(each)
            if self._allowed(pod, await draft.options(pod, left))[row]:
                return draft.cluster.node_at(row), displaced
            draft.transaction.rollback(checkpoint)
        return None

    def _cost(self, pod: Pod) -> float:
        uid = pod.metadata.uid
        return self._failures.get(uid, 0) + (1 if uid in self.draft.steps else _EXTRA_MOVE)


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
