"""Plans on the cluster that the command has read."""

from dataclasses import replace as changed
from typing import NamedTuple, cast

from msgspec.structs import replace

from berth.framework import InputError, Rehearsal
from berth.framework.commands import ClusterAccess
from berth_plugins.rebalance.descheduler.policy import read_policy
from berth_plugins.rebalance.names import GoalName
from berth_plugins.rebalance.objects import Request
from berth_plugins.rebalance.planner import Plan, make_plan
from berth_plugins.rebalance.planning.mistakes import mistake_in
from berth_plugins.rebalance.plugin import Rebalance

_KUBE_SCHEDULER = "default-scheduler"


class Answer(NamedTuple):
    request: Request
    plan: Plan
    #: That of the pods that move.
    scheduler_name: str
    notes: list[str]


async def answer(
    access: ClusterAccess, request: Request, nodes: tuple[str, ...], *, may_assume: bool
) -> Answer:
    """`nodes` are names or selectors. With `may_assume`, Berth may stand for kube-scheduler."""
    async with access.rehearse("Rebalance") as (rehearsal, plugin, profiles, select_nodes, notes):
        if nodes:
            names = dict.fromkeys(name for each in nodes for name in select_nodes(each))
            request = replace(request, nodes=tuple(names))
        if mistake := mistake_in(request, rehearsal):
            raise InputError(mistake)
        said = _hints(request, rehearsal)
        setting = await cast(Rebalance, plugin).runner.setting({})
        if request.goal is GoalName.LOAD:
            said += setting.loads.notes(rehearsal.cluster.nodes)
        if request.policy is not None:
            said += read_policy(request.policy).notes(setting.loads)
        pods = [*(each.pod for each in rehearsal.cluster.placements.values()), *rehearsal.pending]
        named = {each.spec.scheduler_name for each in pods}
        if may_assume and named.isdisjoint(profiles) and _KUBE_SCHEDULER in named:
            setting = changed(setting, profiles=[_KUBE_SCHEDULER])
            said.append(
                f"No pod names the scheduler {profiles[0]}, so this is what Berth would do in "
                f"place of {_KUBE_SCHEDULER}."
            )
        plan = await make_plan(rehearsal, request, setting)
        moving = (rehearsal.cluster.placements[each.uid].pod for each in plan.course.moves)
        name = next((each.spec.scheduler_name for each in moving), profiles[0])
        return Answer(request, plan, name, [*said, *notes()])


def _hints(request: Request, rehearsal: Rehearsal) -> list[str]:
    nodes = rehearsal.cluster.nodes.values()
    is_aimless = request.goal is GoalName.DRAIN and request.nodes is None
    if is_aimless and not any(each.node.spec.unschedulable for each in nodes):
        return ["No node is cordoned. Name the nodes to drain with --nodes."]
    return []
