"""Rebalancing's plans: how near a solver's bound they come, and how long they take.

Usage: python -m perf.rebalance --help
"""

import asyncio
import math
import time
from collections.abc import Iterable
from pathlib import Path
from typing import cast

import click
import highspy

from berth.config.load import load_configuration
from berth.inputs.item import Item, Manifest
from berth.testing import make_pod
from berth.tools.explain.subject import load_cluster
from berth_plugins.rebalance.names import GoalName
from berth_plugins.rebalance.objects import Request
from berth_plugins.rebalance.planner import Plan, make_plan
from berth_plugins.rebalance.plugin import Rebalance
from perf.rebalance_clusters import SHAPES, ZONES, App, Shape, make_apps, manifests
from perf.record import Record, record_option

_CONFIG = Path(__file__).parents[1] / "config" / "rebalance.yaml"
_SOLVER_SECONDS = 20


async def _plan(objects: Iterable[Manifest], request: Request) -> tuple[Plan, float]:
    """As the daemon does it, on a copy of its engine. Also the CPU seconds, with the copying."""
    host = load_cluster(load_configuration(_CONFIG), (Item.of(e, "generated") for e in objects))
    plugin = cast(Rebalance, host.engine.profiles["berth"].plugins["Rebalance"])
    began = time.process_time()
    setting = await plugin.runner.setting({})
    async with plugin.context.rehearse() as rehearsal:
        plan = await make_plan(rehearsal, request, setting)
    seconds = time.process_time() - began
    await host.close()
    return plan, seconds


def _bound(shape: Shape, apps: list[App], freed: int | None = None) -> int:
    """A lower bound on the nodes, or with `freed` on the moves that free so many."""
    solver, nodes = highspy.Highs(), range(shape.nodes)  # type: ignore[no-untyped-call]
    solver.silent()
    solver.setOptionValue("time_limit", _SOLVER_SECONDS)
    kept = [solver.addBinary() for _ in nodes]
    pods = [[solver.addIntegral(0) for _ in nodes] for _ in apps]
    leaving = []
    for app, its in zip(apps, pods, strict=True):
        count = len(app.homes)
        solver.addConstr(solver.qsum(its) == count)
        for node in nodes:
            solver.addConstr(its[node] <= kept[node] * (1 if app.keeps_apart else count))
        for zone in range(ZONES) if app.spreads else ():
            solver.addConstr(solver.qsum(its[zone::ZONES]) >= count // ZONES)
            solver.addConstr(solver.qsum(its[zone::ZONES]) <= math.ceil(count / ZONES))
        for node in set(app.homes):
            leaving.append(solver.addVariable(0))
            solver.addConstr(leaving[-1] + its[node] >= app.homes.count(node))
    for node in nodes:
        for size, asked in (
            (shape.cpu, [a.cpu for a in apps]),
            (shape.memory, [a.memory for a in apps]),
        ):
            used = solver.qsum(its[node] * n for its, n in zip(pods, asked, strict=True))
            solver.addConstr(used <= kept[node] * size)
    if freed is None:
        # Nodes of one zone are alike, and the solver would try every order of them.
        for node in nodes[ZONES:]:
            solver.addConstr(kept[node] <= kept[node - ZONES])
    else:
        solver.addConstr(solver.qsum(kept) <= shape.nodes - freed)
    solver.minimize(solver.qsum(kept if freed is None else leaving))
    return math.ceil(solver.getInfo().mip_dual_bound - 1e-6)


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@click.option("--shape", "name", type=click.Choice(["small", "medium"]), default="small")
@click.option("--seed", "first", default=0, help="The first.")
@click.option("--seeds", default=20)
@record_option
def pack(name: str, first: int, seeds: int, path: Path | None) -> None:
    """Nodes in use and moves, each against the bound."""
    shape, record = SHAPES[name], Record("rebalance", path)
    for seed in range(first, first + seeds):
        apps = make_apps(shape, seed)
        plan, seconds = asyncio.run(_plan(manifests(shape, apps), Request(GoalName.PACK)))
        used = int(plan.after["nodes_in_use"])
        figures = {
            "nodes": used,
            "fewest nodes": _bound(shape, apps),
            "moves": len(plan.course.moves),
            "fewest moves": _bound(shape, apps, shape.nodes - used),
            "CPU s": seconds,
        }
        record.add(f"seed {seed}", "berth", figures)
    record.print_table()


@main.command()
@click.option("--goal", "goals", multiple=True, default=["pack", "spread", "defragment", "drain"])
@click.option("--seed", default=0)
@record_option
def speed(goals: list[str], seed: int, path: Path | None) -> None:
    """1,000 nodes. Spread gets a zone back, defragment frees 20 nodes, and drain a tenth."""
    shape, record = SHAPES["large"], Record("rebalance speed", path)
    for goal in map(GoalName, goals):
        apps = make_apps(shape, seed, zones=ZONES - (goal is GoalName.SPREAD))
        objects, nodes = list(manifests(shape, apps)), None
        if goal is GoalName.DEFRAGMENT:
            objects += [make_pod(f"whole-{n}", requests={"cpu": 30}) for n in range(20)]
        elif goal is GoalName.DRAIN:
            nodes = tuple(f"n{number}" for number in range(shape.nodes // 10))
        plan, seconds = asyncio.run(_plan(objects, Request(goal, nodes)))
        figures = {
            "pods": sum(len(each.homes) for each in apps),
            "moves": len(plan.course.moves),
            "blocked": len(plan.blocked),
            "nodes after": plan.after["nodes_in_use"],
            "CPU s": seconds,
        }
        record.add(goal.value, "berth", figures)
    record.print_table()


if __name__ == "__main__":
    main()
