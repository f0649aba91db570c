"""From the command's flags to its output and its exit status."""

import asyncio

from msgspec.structs import replace

from berth.framework import Terminal
from berth.framework.commands import ClusterAccess
from berth_plugins.common.printing import print_json, print_notes
from berth_plugins.rebalance.cli import applying
from berth_plugins.rebalance.cli.planning import answer
from berth_plugins.rebalance.cli.printing import as_json, print_plan
from berth_plugins.rebalance.names import GoalName
from berth_plugins.rebalance.objects import MOST_STORED_MOVES, Phase, Request


def run_command(
    access: ClusterAccess,
    request: Request,
    nodes: tuple[str, ...],
    output: str,
    *,
    apply: bool,
    may_assume: bool,
) -> bool:
    """Returns whether all went well."""
    limit = request.max_moves
    if apply:
        request = replace(request, max_moves=min(limit or MOST_STORED_MOVES, MOST_STORED_MOVES))
    found = asyncio.run(answer(access, request, nodes, may_assume=may_assume))
    document = as_json(found)
    if output == "text":
        print_plan(found)
        print_notes(found.notes)
    is_well = not (request.goal is GoalName.DRAIN and found.plan.blocked)
    if apply and found.plan.course.moves:
        plan = applying.create(access, found, has_limit=limit is not None)
        status = applying.follow(access, plan)
        is_well = status.phase is Phase.SUCCEEDED
        document["applied"] = {
            "plan": plan.name,
            "phase": status.phase.value,
            "moved": status.moved,
            "message": status.message,
        }
        Terminal(stderr=output == "json").line(status.message, "bold")
    if output == "json":
        print_json(document, indent=2)
    return is_well
