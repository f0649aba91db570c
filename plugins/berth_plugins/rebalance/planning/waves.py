"""Puts moves in waves, and proves each on the cluster as the waves before it leave it."""

from collections import Counter
from collections.abc import Hashable, Sequence

from berth_plugins.rebalance.budgets import allowed_by
from berth_plugins.rebalance.objects import Course, Move, Room
from berth_plugins.rebalance.planning.draft import Draft, Step
from berth_plugins.rebalance.workloads import workload_of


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
        draft.transaction.rollback()
        steps = [each for each in steps if each.purpose not in failed]
        draft.rooms = {key: each for key, each in draft.rooms.items() if key not in failed}


async def _play(draft: Draft, steps: Sequence[Step]) -> tuple[list[Move], set[str]]:
    """The moves, and the purposes of those that are left over."""
    shares = {step.pod.uid: _shares(draft, step) for step in steps}
    moves: list[Move] = []
    wave, left = 0, list(steps)
    while left:
        wave, used, refusals = wave + 1, Counter[Hashable](), {}
        sources: set[str] = set()
        before, most = len(moves), draft.request.max_moves_per_wave
        for pod, to, reason, purpose in _longest_first(left, shares, most):
            # A pod keeps its room while it terminates.
            if to in sources or any(used[key] >= limit for key, limit in shares[pod.uid]):
                continue
            checkpoint = draft.transaction.checkpoint()
            draft.lift(pod)
            if refusal := await draft.rehearsal.place_on(draft.successor(pod), to):
                draft.transaction.rollback(checkpoint)
                refusals[pod.key] = f"in no order of the moves would {to} take it: {refusal}"
                continue
            used.update(key for key, _ in shares[pod.uid])
            sources.add(pod.spec.node_name)
            moves.append(Move(pod.key, pod.uid, pod.spec.node_name, to, wave, reason, purpose))
            if len(moves) - before == most:
                break
        if not (done := {each.uid for each in moves[before:]}):
            draft.blocked |= refusals
            break
        left = [each for each in left if each.pod.metadata.uid not in done]
    return moves, {each.purpose for each in left}


def _shares(draft: Draft, step: Step) -> list[tuple[Hashable, int]]:
    """What the move takes one of in its wave, each with how many a wave has."""
    shares: list[tuple[Hashable, int]] = [(workload_of(step.pod), draft.request.per_workload)]
    if (budget := draft.protections.budgets.charged(step.pod)) is not None:
        shares.append((budget.key, allowed_by(budget)))
    return shares


def _longest_first(
    steps: list[Step], shares: dict[str, list[tuple[Hashable, int]]], most: int
) -> list[Step]:
    """The workloads and budgets that need the most waves start first, as they set the length."""
    if len(steps) <= 1:
        return steps
    asked = Counter(key for step in steps for key, _ in shares[step.pod.metadata.uid])
    # Those that need fewer waves than the size of a wave makes for keep their order, so that one
    # purpose is finished before the next is begun.
    least = len(steps) // most

    def waves(step: Step) -> float:
        its = shares[step.pod.metadata.uid]
        return -max(least, *(asked[key] / max(limit, 1) for key, limit in its))

    return steps if max(asked.values()) <= least else sorted(steps, key=waves)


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
