"""Makes a plan, and checks what is left of one."""

from typing import NamedTuple

from msgspec.structs import replace

from berth.framework import Rehearsal
from berth_plugins.rebalance.goals import GOALS
from berth_plugins.rebalance.goals.goal import Goal
from berth_plugins.rebalance.objects import Course, Request
from berth_plugins.rebalance.planning.draft import Draft, Setting, Step
from berth_plugins.rebalance.planning.space import Flags
from berth_plugins.rebalance.planning.waves import in_waves


class Plan(NamedTuple):
    course: Course
    #: By a pod's namespace and name, why it keeps the goal from being reached.
    blocked: dict[str, str]
    before: dict[str, float]
    after: dict[str, float]


class Checked(NamedTuple):
    #: The moves that have not been made, in waves from 1 on.
    rest: Course
    #: Why they can no longer be trusted, or "".
    problem: str = ""


async def make_plan(rehearsal: Rehearsal, request: Request, setting: Setting) -> Plan:
    """It leaves the rehearsal as the plan would leave the cluster."""
    draft, goal = await _begin(rehearsal, request, setting)
    before = await _figures(draft, goal)
    await goal.plan()
    first = list(draft.steps.values())
    steps = await _with_sequels(goal)
    blocked = dict(draft.blocked)
    await draft.start_over()
    course = await in_waves(draft, steps)
    if draft.dropped and steps != first:
        await draft.start_over()
        draft.blocked = blocked
        course = await in_waves(draft, first)
    for move in course.moves:
        draft.blocked.pop(move.pod, None)
    course = replace(course, empties=tuple(goal.empties(course)))
    return Plan(course, draft.blocked, before, await _figures(draft, goal))


async def check_rest(
    rehearsal: Rehearsal, request: Request, setting: Setting, course: Course
) -> Checked:
    """It trusts nothing in the course, which anyone who may create a plan could have written."""
    draft, goal = await _begin(rehearsal, request, setting)
    pending = {each.uid: each for each in rehearsal.pending}
    moves = {each.uid: each for each in course.moves if each.uid in draft.pods}
    steps = [Step(draft.pods[uid], m.to, m.reason, m.purpose) for uid, m in moves.items()]
    await rehearsal.give_way()
    for step in steps:
        node = draft.cluster.nodes.get(step.to)
        if reason := draft.why_fixed(step.pod):
            return Checked(Course(), f"{step.pod.key} must stay, since {reason}")
        if node is None or not draft.is_open[node.row]:
            return Checked(Course(), f"{step.to} no longer takes pods")
        await rehearsal.give_way()
    purposes = {each.purpose for each in steps}
    for room in (each for each in course.rooms if each.purpose in purposes):
        if room.uid not in pending:
            return Checked(Course(), f"{room.pod} no longer waits")
        draft.rooms.setdefault(room.purpose, []).append((pending[room.uid], room.node))
    problem = await goal.outdated(steps, course)
    await draft.start_over()
    rest = Course() if problem else await in_waves(draft, steps)
    for pod, reason in draft.blocked.items():
        problem = problem or f"{pod} cannot move ({reason})"
    return Checked(rest, problem or draft.heatmap.overheated([each.to for each in rest.moves]))


async def _with_sequels(goal: Goal) -> list[Step]:
    """With what further plans would add, so that none is needed. A pod still moves only once."""
    first = draft = goal.draft
    steps = dict(first.steps)
    while draft.steps and goal.may_find_more and len(draft.steps) != draft.request.max_moves:
        draft = await draft.sequel()
        await (goal := GOALS[draft.request.goal](draft)).plan()
        for uid, step in draft.steps.items():
            steps[uid] = steps[uid]._replace(to=step.to) if uid in steps else step
        first.blocked = draft.blocked
    return [each for each in steps.values() if each.to != each.pod.spec.node_name]


async def _begin(rehearsal: Rehearsal, request: Request, setting: Setting) -> tuple[Draft, Goal]:
    draft = Draft(rehearsal, request, setting)
    await draft.read()
    return draft, GOALS[request.goal](draft)


async def _figures(draft: Draft, goal: Goal) -> dict[str, float]:
    used, prices = draft.nodes_in_use(), draft.setting.prices
    figures: dict[str, float] = {"nodes_in_use": int(used.sum())}
    if prices:
        paid = (price for name, price in prices.items() if _is_used(draft, used, name))
        figures["hourly_price_in_use"] = round(sum(paid), 4)
    return figures | await goal.figures()


def _is_used(draft: Draft, used: Flags, name: str) -> bool:
    return (node := draft.cluster.nodes.get(name)) is not None and bool(used[node.row])
