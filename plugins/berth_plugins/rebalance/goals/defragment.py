"""Makes room for pending pods, gangs and deferred resizes, out of room that is free elsewhere."""

from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from berth.framework import NodeInfo, Pod
from berth_plugins.rebalance.goals.clearings import Clearing, Clearings
from berth_plugins.rebalance.goals.goal import OVER_THE_LIMIT, Goal
from berth_plugins.rebalance.objects import Course
from berth_plugins.rebalance.planning.draft import Draft, Step
from berth_plugins.rebalance.planning.relocation import Effort, Relocation, by_best_fit, weightless

_CLEARINGS_TRIED = 8
# A backlog may hold thousands of unlike pods, and a search that fails looks at each node often.
_MOST_LOOKS_IN_VAIN = 60_000
# Each clearing is tried without extra moves before any is tried with them.
_EFFORTS = Effort(extras=0, ejections=30), Effort(extras=4, ejections=30)
_RESIZE = "the resize of "


class Defragment(Goal):
    def __init__(self, draft: Draft) -> None:
        super().__init__(draft)
        self._relocation = Relocation(draft, by_best_fit(draft), draft.is_open, may_harm=True)
        self._clearings, self._looks_in_vain = Clearings(draft), 0
        asked, profiles = draft.request.pod, draft.setting.profiles
        self._pending = sorted(
            (
                pod
                for pod in draft.rehearsal.pending
                if asked in ("", pod.key)
                and pod.spec.scheduler_name in profiles
                and not (pod.spec.scheduling_gates or pod.status.nominated_node_name)
            ),
            key=lambda pod: (-pod.spec.priority, pod.metadata.creation_timestamp or "", pod.key),
        )
        self._resizing = [
            p for p in draft.pods.values() if asked in ("", p.key) and _is_deferred(p)
        ]

    async def plan(self) -> None:
        draft, failures = self.draft, dict[Hashable, str]()
        for pod in self._resizing:
            if pod.uid not in draft.steps and (reason := await self._for_resize(pod)):
                draft.blocked[pod.key] = reason
        for pod in self._pending:
            if pod.uid not in draft.cluster.placements:
                group = draft.rehearsal.group_of(pod)
                kind = group.name if group else pod.template or pod.uid
                if reason := failures.get(kind) or await self._for_pending(pod):
                    draft.blocked[pod.key] = failures[kind] = reason
        await self._relocation.spare_extras()

    async def outdated(self, rest: Sequence[Step], course: Course) -> str:
        deferred = {f"{_RESIZE}{each.key}" for each in self._resizing}
        for purpose in {each.purpose for each in rest} - deferred - self.draft.rooms.keys():
            return f"{purpose} no longer needs room"
        return ""

    async def figures(self) -> dict[str, float]:
        draft, checkpoint = self.draft, self.draft.transaction.checkpoint()
        waiting, refused = 0, set[Hashable]()
        for pod in (each for each in self._pending if each.uid not in draft.cluster.placements):
            group = draft.rehearsal.group_of(pod)
            kind = group.name if group else pod.template or pod.uid
            if kind in refused or not isinstance(await draft.rehearsal.place(pod), str):
                waiting += 1
                refused.add(kind)
        draft.transaction.rollback(checkpoint)
        over = draft.space.free().min(axis=0) < 0
        nodes, placements = draft.cluster.nodes, draft.cluster.placements
        stuck = sum(bool(over[nodes[placements[p.uid].node_name].row]) for p in self._resizing)
        return {"pods_without_room": waiting + stuck}

    async def _for_resize(self, pod: Pod) -> str:
        """Its node already counts the size that it asks for, so no new pod takes the room."""
        draft, node = self.draft, self.draft.cluster.nodes[pod.spec.node_name]
        others = [p for p in draft.occupants(node) if not (draft.why_fixed(p) or _is_deferred(p))]
        lack = -draft.space.free()[:, node.row]
        reason = "too few of its node's other pods may move"
        while (cover := draft.space.cheapest_cover(lack, others, [1] * len(others))) is not None:
            checkpoint = draft.transaction.checkpoint()
            draft.close(node)
            if (
                stuck := await self._rehouse(cover[1], f"{_RESIZE}{pod.key}", _EFFORTS[-1])
            ) is None:
                return ""
            draft.transaction.rollback(checkpoint)
            reason = stuck[1]
            others = [each for each in others if each is not stuck[0]]
        return reason

    async def _for_pending(self, pod: Pod) -> str:
        """Leaves it placed, or returns why it cannot be."""
        draft = self.draft
        if isinstance(refusal := await draft.rehearsal.place(pod), str):
            return ""
        group, free = draft.rehearsal.group_of(pod), draft.space.free().clip(0).sum(axis=1)
        least = np.min([*map(draft.space.demand, group.members if group else [pod])], axis=0)
        if (least * (group.needed if group else 1) > free + 1e-9).any():
            return "all the nodes together have too little free room for it"
        if self._looks_in_vain > _MOST_LOOKS_IN_VAIN:
            return "it was not tried, since too many before it got no room. Name it with --pod"
        looks = self._clearings.looks
        reason = f"moving the pods that may move would not help: {refusal}"
        for effort in _EFFORTS:
            if (obstacle := await self._make_room_with_least_harm(pod, effort)) is None:
                return ""
            if not obstacle:
                break
            reason = obstacle
        self._looks_in_vain += self._clearings.looks - looks
        return reason

    async def _make_room_with_least_harm(self, pod: Pod, effort: Effort) -> str | None:
        """A soft rule gets worse only once every clearing has failed without that."""
        relocation = self._relocation
        relocation.may_harm = relocation.has_held_back = False
        obstacle = await self._make_room(pod, effort)
        relocation.may_harm = True
        if obstacle is None or not relocation.has_held_back:
            return obstacle
        return await self._make_room(pod, effort)

    async def _make_room(self, pod: Pod, effort: Effort) -> str | None:
        """None if it has. Otherwise which pod could not move, or "" if none would have helped."""
        draft, group = self.draft, self.draft.rehearsal.group_of(pod)
        members, purpose = (group.members, group.name) if group else ([pod], pod.key)
        reason, stuck, placed = "", set[str](), draft.cluster.placements
        for _ in range(_CLEARINGS_TRIED):
            if (clearing := await self._clearings.cheapest(pod, group, stuck)) is None:
                break
            checkpoint = draft.transaction.checkpoint()
            if (evicted := await self._clear(pod, members, clearing)) is None:
                stuck.add(clearing.name)
            elif harmed := await self._sure_to_be_harmed(evicted, members):
                self._relocation.has_held_back = True
                stuck.add(harmed.uid)
            elif (failure := await self._rehouse(evicted, purpose, effort)) is None:
                homes = ((each, placed.get(each.uid)) for each in members)
                draft.rooms[purpose] = [(each, home.node_name) for each, home in homes if home]
                return None
            else:
                reason = reason or failure[1]
                stuck |= self._clearings.like(failure[0])
            draft.transaction.rollback(checkpoint)
        return reason

    async def _clear(
        self, pod: Pod, members: Sequence[Pod], clearing: Clearing
    ) -> list[Pod] | None:
        """Place the pod there. Returns those in its way, which are still on their nodes."""
        draft = self.draft
        for lifted in clearing.tiers:
            checkpoint = draft.transaction.checkpoint()
            homes = [draft.lift(each) for each in lifted]
            if isinstance(await draft.rehearsal.place(pod), str):
                break
            draft.transaction.rollback(checkpoint)
        else:
            return None
        in_the_way = []
        # The last tier's first pods are the cheapest to move, so the others come back first.
        for each, node in reversed(list(zip(lifted, homes, strict=True))):
            self._put_back(each, node)
            if not await self._still_fit(self._on(node, members), node):
                draft.lift(each)
                in_the_way.append((each, node))
        for each, node in in_the_way:
            self._put_back(each, node)
        for node in {draft.cluster.nodes[name] for name in self._nodes_of(members)}:
            draft.close(node)
        return [each for each, _ in in_the_way]

    async def _sure_to_be_harmed(self, pods: list[Pod], members: Sequence[Pod]) -> Pod | None:
        """It asks without the members, who may have spoilt the pods' present nodes for them."""
        draft = self.draft
        for pod in () if self._relocation.may_harm else pods:
            checkpoint = draft.transaction.checkpoint()
            left = draft.lift(pod)
            for each in self._on(left, members):
                draft.transaction.evict(each)
            options = await draft.options(pod, left, weightless(draft.successor(pod)))
            draft.transaction.rollback(checkpoint)
            if options.fits.any() and not options.harmless.any():
                return pod
        return None

    def _put_back(self, pod: Pod, node: NodeInfo) -> None:
        step = self.draft.steps.get(pod.uid)
        self.draft.put(pod, node, *((step.reason, step.purpose) if step else ()))

    def _on(self, node: NodeInfo, members: Sequence[Pod]) -> list[Pod]:
        return [each for each in members if each.uid in node.pods]

    def _nodes_of(self, members: Sequence[Pod]) -> Iterator[str]:
        placed = self.draft.cluster.placements
        return (placed[each.uid].node_name for each in members if each.uid in placed)

    async def _still_fit(self, members: list[Pod], node: NodeInfo) -> bool:
        draft = self.draft
        for member in {each.template or each.uid: each for each in members}.values():
            checkpoint = draft.transaction.checkpoint()
            draft.transaction.evict(member)
            fits = (await draft.rehearsal.feasible(member))[node.row]
            draft.transaction.rollback(checkpoint)
            if not fits:
                return False
        return True

    async def _rehouse(
        self, pods: list[Pod], purpose: str, effort: Effort
    ) -> tuple[Pod, str] | None:
        """The first that cannot be moved, and why."""
        draft, reason = self.draft, f"to make room for {purpose}"
        for pod in draft.in_moving_order(pods):
            if not await self._relocation.move(pod, reason, purpose, effort):
                why = await draft.why_nowhere(pod, np.ones_like(draft.is_open))
                return pod, f"{pod.key} would have to move, but {why}"
            if not draft.may_move():
                return pod, OVER_THE_LIMIT
        return None


def _is_deferred(pod: Pod) -> bool:
    found = pod.condition("PodResizePending")
    return found is not None and (found.status, found.reason) == ("True", "Deferred")
