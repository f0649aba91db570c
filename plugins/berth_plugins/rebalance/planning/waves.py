"""Puts moves in waves, and proves each on the cluster as the waves before it leave it."""

from collections import Counter
from collections.abc import Hashable, Sequence

from berth.framework import Pod
from berth_plugins.rebalance.budgets import allowed_by
from berth_plugins.rebalance.objects import Course, Move, Room
from berth_plugins.rebalance.planning.draft import Draft, Step, follows_others


async def in_waves(draft: Draft, steps: Sequence[Step]) -> Course:
    """Roll the draft back first. This leaves it as the course would leave the cluster.

    A purpose with a move that fits in no wave loses all its moves, and `draft.blocked` says why.
    """
    while True:
        moves, failed = await _play(draft, steps)
        rooms = [] if failed else await _take_rooms(draft, failed)
        if not failed:
            sources = sorted({each.source for each in moves})
            empties = [n for n in sources if not draft.occupants(draft.cluster.nodes[n])]
            return Course(tuple(moves), tuple(empties), tuple(rooms))
        await draft.start_over()
        draft.dropped |= failed
        steps = [each for each in steps if each.purpose not in failed]
        draft.rooms = {key: each for key, each in draft.rooms.items() if key not in failed}


async def _play(draft: Draft, steps: Sequence[Step]) -> tuple[list[Move], set[str]]:
    """The moves, and the purposes of those that are left over."""
    shares = {}
    for step in steps:
        shares[step.pod.uid] = _shares(draft, step)
        await draft.rehearsal.give_way()
    moves: list[Move] = []
    most, wave, is_strict = draft.request.max_moves_per_wave, 0, True
    # Tried first, a pod finds only the company that earlier waves have brought, as it really will.
    order = sorted(_longest_first(steps, shares, most), key=lambda e: not follows_others(e.pod))
    await draft.rehearsal.give_way()
    left = {each.pod.uid: each for each in order}
    # Pods that make way for others go first, or the others could take the room that they need.
    takers = {each.to for each in steps}
    givers = {each.pod.uid for each in steps if each.pod.spec.node_name in takers}
    while left:
        used, refusals, before = Counter[Hashable](), {}, len(moves)
        urgent = {left[uid].to for uid in givers & left.keys()} if is_strict else ()
        sources: set[str] = set()
        for uid in list(left):
            pod, to, reason, purpose = left[uid]
            # A pod keeps its room while it terminates.
            if to in sources or (to in urgent and uid not in givers):
                continue
            if any(used[key] >= limit for key, limit in shares[uid]):
                continue
            refusal = await _try(draft, pod, to)
            if refusal and (is_strict or not (to := await _trade(draft, left, uid, sources))):
                refusals[pod.key] = f"{left[uid].to} would refuse it in any wave: {refusal}"
                continue
            used.update(key for key, _ in shares[uid])
            sources.add(pod.spec.node_name)
            moves.append(Move(pod.key, uid, pod.spec.node_name, to, wave + 1, reason, purpose))
            del left[uid]
            if len(moves) - before == most:
                break
        if len(moves) > before:
            wave, is_strict = wave + 1, True
        elif is_strict:
            is_strict = False
        else:
            draft.blocked |= refusals
            break
    return moves, {each.purpose for each in left.values()}


async def _try(draft: Draft, pod: Pod, node_name: str) -> str:
    """Move it, or return why not."""
    checkpoint = draft.transaction.checkpoint()
    draft.lift(pod)
    if refusal := await draft.rehearsal.place_on(draft.successor(pod), node_name):
        draft.transaction.rollback(checkpoint)
    return refusal


async def _trade(draft: Draft, left: dict[str, Step], uid: str, sources: set[str]) -> str:
    """Move it to a replica's destination, which gets its own in return. The end is the same."""
    pod, to = left[uid][:2]
    for other in left.values():
        home = other.pod.spec.node_name
        is_new = other.to not in (to, pod.spec.node_name, *sources) and home != to
        if is_new and _are_alike(draft, pod, other.pod) and not await _try(draft, pod, other.to):
            left[other.pod.uid] = other._replace(to=to)
            return other.to
    return ""


def _are_alike(draft: Draft, pod: Pod, other: Pod) -> bool:
    return draft.workload(pod) == draft.workload(other) and pod.requests == other.requests


def _shares(draft: Draft, step: Step) -> list[tuple[Hashable, int]]:
    """What the move takes one of in its wave, each with how many a wave has."""
    shares: list[tuple[Hashable, int]] = [(draft.workload(step.pod), draft.request.per_workload)]
    if (budget := draft.protections.budgets.charged(step.pod)) is not None:
        shares.append((budget.key, allowed_by(budget)))
    return shares


def _longest_first(
    steps: Sequence[Step], shares: dict[str, list[tuple[Hashable, int]]], most: int
) -> list[Step]:
    """The workloads and budgets that need the most waves start first, as they set the length."""
    asked = Counter(key for step in steps for key, _ in shares[step.pod.metadata.uid])
    # Those that need fewer waves than the size of a wave makes for keep their order, so that one
    # purpose is finished before the next is begun.
    least = len(steps) // most // 2

    def waves(step: Step) -> list[float]:
        its = shares[step.pod.metadata.uid]
        return sorted([-least, *(-max(least, asked[key] / max(limit, 1)) for key, limit in its)])[
            :2
        ]

    return sorted(steps, key=waves)


async def _take_rooms(draft: Draft, failed: set[str]) -> list[Room]:
    """The last proof: the pending pods fit, by their own filters and gang rules."""
    rooms = []
    for purpose, places in draft.rooms.items():
        for pod, node_name in places:
            draft.transaction.nominate(pod, node_name)
        for pod, node_name in places:
            if isinstance(found := await draft.rehearsal.place(pod, node_name), str):
                rooms.append(Room(pod.key, pod.uid, found, purpose))
            else:
                draft.blocked[pod.key] = f"it would not fit even after the moves: {found}"
                failed.add(purpose)
                break
    return rooms
